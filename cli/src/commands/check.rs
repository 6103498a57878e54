//! `simdb check`.

use clap::{Args, ValueHint};
use serde::Serialize;
use simdb_checker::anomaly::{Anomaly, Serial};
use simdb_checker::check::{self, Checked, Observation};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};

use super::Exit;
use crate::options::{EdgeArgs, Presentation};
use crate::{files, output, story};

#[derive(Args)]
pub struct Check {
    /// What `simdb record --format json` printed, or Monastery's monastery.jsonl; - is standard input
    #[arg(required = true, value_hint = ValueHint::FilePath)]
    traces: Vec<String>,
    /// Hold the traces to this engine's model [default: the one that they were recorded on]
    #[arg(short, long)]
    engine: Option<String>,
    /// Hold the traces to this level [default: the one that they were recorded at]
    #[arg(short, long, value_name = "LEVEL", value_parser = Level::parse)]
    isolation: Option<Level>,
    #[command(flatten)]
    edges: EdgeArgs,
    #[command(flatten)]
    presentation: Presentation,
}

#[derive(Serialize)]
struct Report {
    agrees: bool,
    checks: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    trace: String,
    server: String,
    engine: Server,
    isolation: Level,
    agrees: bool,
    predicted: Vec<String>,
    observed: Vec<String>,
    /// This and the rest are known only on a disagreement.
    difference: Option<String>,
    serializable: Option<bool>,
    explained_by: Option<Vec<String>>,
}

impl Check {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let options = self.options()?;
        let mut checked = Vec::new();
        for name in &self.traces {
            for observation in check::read(name, &files::read(name)?)? {
                let result = check::check(&observation, options)?;
                checked.push((observation, result));
            }
        }
        let agrees = checked.iter().all(|(_, result)| result.agrees());
        let report = Report { agrees, checks: checked.iter().map(entry).collect() };
        output::story(self.presentation, &report, |telling| Ok(story::checks(&checked, telling)))?;
        Ok(Exit::wrong_if(!agrees))
    }

    /// An alias such as `si` names the level too, and a plain engine leaves each trace its own.
    fn options(&self) -> Result<check::Options, Diagnostic> {
        let mut options =
            check::Options { server: None, level: self.isolation, edges: self.edges.edges() };
        if let Some(engine) = &self.engine {
            let target = Target::resolve(engine, self.isolation).map_err(Diagnostic::new)?;
            options.server = Some(target.server());
            if !engine.eq_ignore_ascii_case(target.server().name()) {
                options.level = Some(target.level);
            }
        }
        Ok(options)
    }
}

fn entry((observation, checked): &(Observation, Checked)) -> Entry {
    let kinds =
        |anomalies: &[Anomaly]| anomalies.iter().map(|found| found.kind.to_string()).collect();
    let judgement = checked.judgement.as_ref();
    Entry {
        trace: observation.script.file.name.clone(),
        server: observation.server.clone(),
        engine: checked.target.server(),
        isolation: checked.target.level,
        agrees: checked.agrees(),
        predicted: kinds(&checked.predicted),
        observed: kinds(&checked.observed),
        difference: checked.comparison.difference.as_ref().map(ToString::to_string),
        serializable: judgement.and_then(|judgement| match judgement.serial.as_ref()? {
            Serial::Order(_) => Some(true),
            Serial::None(_) => Some(false),
            Serial::Unknown(_) => None,
        }),
        explained_by: judgement.map(|judgement| {
            judgement.explained_by.iter().copied().map(story::words::short).collect()
        }),
    }
}

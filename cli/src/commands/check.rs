//! `simdb check`.

use std::collections::BTreeSet;

use clap::{Args, ValueHint};
use simdb_checker::tasks::Selection;
use simdb_checker::trace::{self, CheckOptions};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::{Level, Target};
use simdb_report::{document, json};

use crate::exit::Exit;
use crate::files;
use crate::options::{EdgeArgs, EngineName};
use crate::output::{self, Presentation};

#[derive(Args)]
pub struct CheckArgs {
    /// What `simdb record --format json` printed, or Monastery's monastery.jsonl; - is standard input
    #[arg(required = true, value_hint = ValueHint::FilePath)]
    traces: Vec<String>,
    /// Hold the traces to this engine's model, with its default settings [default: the release and
    /// the settings that they were recorded on]
    #[arg(short, long, value_parser = EngineName)]
    engine: Option<String>,
    /// Hold the traces to this level [default: the one that they were recorded at]
    #[arg(short, long, value_name = "LEVEL", value_parser = Level::parse)]
    isolation: Option<Level>,
    #[command(flatten)]
    edges: EdgeArgs,
    #[command(flatten)]
    presentation: Presentation,
}

impl CheckArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let named = self.engine.as_deref().map(|engine| Target::resolve(engine, self.isolation));
        let profile = named.transpose().map_err(Diagnostic::new)?.map(|target| target.profile);
        let (_, level) = Selection { engine: self.engine, level: self.isolation }.fixed()?;
        let options = CheckOptions { profile, level, edges: self.edges.edges() };
        let mut checked = Vec::new();
        for name in &self.traces {
            for observation in trace::read(name, &files::read(name)?)? {
                let result = trace::check(&observation, options)?;
                checked.push((observation, result));
            }
        }
        let own_models = checked.iter().filter(|_| profile.is_none()).map(|(seen, _)| &seen.model);
        let caveats: BTreeSet<_> = own_models.flat_map(|model| &model.caveats).collect();
        caveats.into_iter().for_each(|caveat| output::note(caveat));
        let tell = |telling| Ok(document::checks(&checked, telling));
        output::story(self.presentation, &json::checks(&checked), tell)?;
        Ok(Exit::wrong_if(checked.iter().any(|(_, result)| !result.agrees())))
    }
}

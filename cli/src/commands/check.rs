//! `simdb check`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Cursor, Read};

use clap::{Args, ValueHint};
use simdb_checker::anomaly::Edges;
use simdb_checker::history::{self, History, Model, Validity};
use simdb_checker::tasks::Selection;
use simdb_checker::trace::{self, CheckOptions, Observation};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::{Level, Target};
use simdb_report::{document, json};

use crate::exit::Exit;
use crate::options::{EdgeArgs, EngineName};
use crate::output::{self, Presentation};

/// A history is told from a trace by its first operation, which is looked for in this many bytes.
const START: u64 = 1 << 20;

#[derive(Args)]
pub struct CheckArgs {
    /// Traces, as `simdb record --format json` or Monastery wrote them; or one Jepsen history of
    /// list-append or rw-register, in EDN or JSON; - is standard input
    #[arg(required = true, value_hint = ValueHint::FilePath)]
    files: Vec<String>,
    /// Hold a history to this consistency model, by Elle's name: read-committed, snapshot-isolation,
    /// serializable, strict-serializable and others
    #[arg(short, long, value_parser = Model::parse, conflicts_with_all = ["engine", "isolation"])]
    model: Option<Model>,
    /// Hold traces to this engine's model, with its default settings, or a history to what this
    /// engine promises [default: the release and the settings that a trace was recorded on]
    #[arg(short, long, value_parser = EngineName)]
    engine: Option<String>,
    /// Hold them to this level [default: the one that a trace was recorded at]
    #[arg(short, long, value_name = "LEVEL", value_parser = Level::parse)]
    isolation: Option<Level>,
    #[command(flatten)]
    edges: EdgeArgs,
    #[command(flatten)]
    presentation: Presentation,
}

impl CheckArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let mut traces = Vec::new();
        for name in &self.files {
            let (start, rest) = open(name).map_err(|error| unreadable(name, &error))?;
            let is_history = self.model.is_some() || history::is_history(&start);
            let mut whole = Cursor::new(start).chain(rest);
            if is_history {
                let model = self.model_for(name)?;
                return report(&history::read(name, &mut whole)?, model, self.presentation);
            }
            let text = io::read_to_string(whole).map_err(|error| unreadable(name, &error))?;
            traces.extend(trace::read(name, &text)?);
        }
        self.check_traces(traces)
    }

    /// The model to hold this history to, if the other arguments suit a history.
    fn model_for(&self, name: &str) -> Result<Model, Diagnostic> {
        if self.files.len() > 1 {
            return Err(Diagnostic::new(format!("{name} is a history, so check it on its own")));
        }
        if self.edges.edges() != Edges::default() {
            let help = "the model decides the edges, as strict-serializable does real time";
            return Err(Diagnostic::new("`--edges` is for traces").with_help(help));
        }
        match (self.model, &self.engine, self.isolation) {
            (Some(model), ..) => Ok(model),
            (None, None, None) => {
                let help = "give `--model`, such as serializable, or `--engine` and `--isolation`";
                Err(Diagnostic::new(format!("{name} is a history, which needs a model"))
                    .with_help(help))
            }
            (None, engine, level) => {
                let target = Target::resolve(engine.as_deref().unwrap_or("postgres"), level);
                Ok(Model::promised_by(target.map_err(Diagnostic::new)?))
            }
        }
    }

    fn check_traces(self, observations: Vec<Observation>) -> Result<Exit, Diagnostic> {
        let named = self.engine.as_deref().map(|engine| Target::resolve(engine, self.isolation));
        let profile = named.transpose().map_err(Diagnostic::new)?.map(|target| target.profile);
        let (_, level) = Selection { engine: self.engine, level: self.isolation }.fixed()?;
        let options = CheckOptions { profile, level, edges: self.edges.edges() };
        let mut checked = Vec::new();
        for observation in observations {
            let result = trace::check(&observation, options)?;
            checked.push((observation, result));
        }
        let own_models = checked.iter().filter(|_| profile.is_none()).map(|(seen, _)| &seen.model);
        let caveats: BTreeSet<_> = own_models.flat_map(|model| &model.caveats).collect();
        caveats.into_iter().for_each(|caveat| output::note(caveat));
        let tell = |telling| Ok(document::checks(&checked, telling));
        output::story(self.presentation, &json::checks(&checked), tell)?;
        Ok(Exit::wrong_if(checked.iter().any(|(_, result)| !result.agrees())))
    }
}

/// Judges a history, and prints what it shows.
pub fn report(
    history: &History,
    model: Model,
    presentation: Presentation,
) -> Result<Exit, Diagnostic> {
    let judgement = history::judge(history);
    let tell = |_| Ok(document::history(history, &judgement, model));
    output::story(presentation, &json::history(history, &judgement, model), tell)?;
    Ok(match judgement.validity(model) {
        Validity::Valid => Exit::Fine,
        Validity::Invalid => Exit::Wrong,
        Validity::Unknown => Exit::Unfinished,
    })
}

/// The start of a file, or of standard input for `-`, and the rest still unread.
fn open(name: &str) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let source: Box<dyn Read> =
        if name == "-" { Box::new(io::stdin()) } else { Box::new(File::open(name)?) };
    let mut source = Box::new(simdb_scenarios::as_utf8(source));
    let mut start = Vec::new();
    source.by_ref().take(START).read_to_end(&mut start)?;
    Ok((start, source))
}

pub fn unreadable(name: &str, error: &io::Error) -> Diagnostic {
    Diagnostic::environment(format!("cannot read {name}: {error}"))
}

//! `simdb check`.

use clap::{Args, ValueHint};
use simdb_checker::tasks::Selection;
use simdb_checker::trace::{self, CheckOptions};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Level;
use simdb_report::{document, json};

use crate::exit::Exit;
use crate::files;
use crate::options::EdgeArgs;
use crate::output::{self, Presentation};

#[derive(Args)]
pub struct CheckArgs {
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

impl CheckArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (server, level) = Selection { engine: self.engine, level: self.isolation }.fixed()?;
        let options = CheckOptions { server, level, edges: self.edges.edges() };
        let mut checked = Vec::new();
        for name in &self.traces {
            for observation in trace::read(name, &files::read(name)?)? {
                let result = trace::check(&observation, options)?;
                checked.push((observation, result));
            }
        }
        let tell = |telling| Ok(document::checks(&checked, telling));
        output::story(self.presentation, &json::checks(&checked), tell)?;
        Ok(Exit::wrong_if(checked.iter().any(|(_, result)| !result.agrees())))
    }
}

//! `simdb run`.

use clap::Args;
use simdb_checker::client::fails;
use simdb_checker::schedule::{self, Simulation};
use simdb_models::diagnostic::Diagnostic;
use simdb_report::{document, json};

use crate::exit::Exit;
use crate::options::{EdgeArgs, OneSchedule, Subject};
use crate::output::{self, Presentation};

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    schedule: OneSchedule,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    edges: EdgeArgs,
}

impl RunArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (scripts, target) = self.subject.load()?;
        let script = self.schedule.choice.pick(scripts)?;
        let simulation = Simulation::new(&script, target, self.edges.edges())?;
        let runs = schedule::run(&simulation, &self.schedule.order)?;
        output::story(self.presentation, &json::runs(&runs), |telling| {
            document::predicted(&runs, telling)
        })?;
        Ok(Exit::wrong_if(runs.iter().any(|run| fails(&script, &run.trace))))
    }
}

//! `simdb run`.

use clap::Args;
use serde::Serialize;
use simdb_checker::schedule::{self, Simulation};
use simdb_models::diagnostic::Diagnostic;

use super::Exit;
use crate::options::{EdgeArgs, OneSchedule, Presentation, Subject};
use crate::output;
use crate::story::one_run;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    schedule: OneSchedule,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    edges: EdgeArgs,
}

#[derive(Serialize)]
struct Traces<'a> {
    traces: &'a [schedule::Run],
}

impl Run {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (scripts, target) = self.subject.load()?;
        let script = self.schedule.choice.pick(scripts)?;
        let simulation = Simulation::new(&script, target, self.edges.edges())?;
        let runs = schedule::run(&simulation, &self.schedule.order)?;
        let traces = Traces { traces: &runs };
        output::story(self.presentation, &traces, |telling| one_run::predicted(&runs, telling))?;
        Ok(Exit::wrong_if(runs.iter().any(|run| one_run::fails(&script, &run.trace))))
    }
}

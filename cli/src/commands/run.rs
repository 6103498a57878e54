//! `simdb run`.

use std::time::Instant;

use clap::Args;
use simdb_checker::schedule::Simulation;
use simdb_checker::search::races;
use simdb_models::diagnostic::Diagnostic;
use simdb_report::{document, json};

use crate::exit::Exit;
use crate::options::{EdgeArgs, LimitArgs, OneSchedule, Subject};
use crate::output::{self, Presentation, StoryFormat};
use crate::watch;

/// The most runs that the JSON lists, besides those that are shown: more than seven waiters can give.
const MOST_TRACES: usize = 10_000;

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
    #[command(flatten, next_help_heading = "Limits")]
    limits: LimitArgs,
}

impl RunArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (scripts, target) = self.subject.load()?;
        let script = self.schedule.choice.pick(scripts)?;
        let options = self.limits.options();
        let traces = if self.presentation.format == StoryFormat::Json { MOST_TRACES } else { 0 };
        let found = watch::searching(&options, || {
            let simulation = Simulation::new(&script, target, self.edges.edges())?;
            races(&simulation, &self.schedule.order, traces, &options)
        })?;
        let is_late = || options.deadline.is_some_and(|end| Instant::now() >= end);
        let tell = |telling| document::predicted(&found, telling, &is_late);
        output::story(self.presentation, &json::runs(&found), tell)?;
        Ok(found.verdict().into())
    }
}

//! `simdb record`.

use clap::{Args, ValueHint};
use simdb_checker::client::fails;
use simdb_checker::tasks::{Scenario, Selection};
use simdb_checker::trace::Recording;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Level;
use simdb_recorder::Error;
use simdb_report::document;

use crate::exit::Exit;
use crate::options::{OneSchedule, ServerArgs};
use crate::output::{self, DataFormat};

#[derive(Args)]
pub struct RecordArgs {
    /// A scenario file, or a name from `simdb list`
    #[arg(value_hint = ValueHint::FilePath)]
    scenario: String,
    #[command(flatten)]
    server: ServerArgs,
    /// read-uncommitted, read-committed, repeatable-read or serializable [default: the file's, or
    /// the server's]
    #[arg(short, long, value_name = "LEVEL", value_parser = Level::parse)]
    isolation: Option<Level>,
    #[command(flatten)]
    schedule: OneSchedule,
    /// How to print it; the JSON is a trace file for `simdb check`
    #[arg(short, long, value_enum, default_value_t)]
    format: DataFormat,
}

impl RecordArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let scenario = Scenario::named(&self.scenario);
        let header = scenario.header()?;
        let (script, server, run) = self.server.with_recorder(|recorder| {
            let server = recorder.server().clone();
            let script = self.schedule.choice.pick(scenario.scripts(server.engine)?)?;
            let engine = Some(server.engine.name().to_owned());
            let level = Selection { engine, level: self.isolation }.targets(&header)?[0].level;
            let run = recorder
                .record(&script, level, &self.schedule.order)
                .map_err(Error::into_diagnostic)?;
            Ok((script, server, run))
        })?;
        let exit = Exit::wrong_if(fails(&script, &run.trace));
        match self.format {
            DataFormat::Json => output::json(&Recording::new(
                &script,
                (&server.version, &server.variables),
                vec![run],
            )),
            DataFormat::Text => {
                output::document(&document::recorded(&script, &run.trace, &server.version))
            }
        }?;
        Ok(exit)
    }
}

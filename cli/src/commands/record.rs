//! `simdb record`.

use clap::{Args, ValueHint};
use simdb_checker::check::Recording;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Level;
use simdb_recorder::Error;
use simdb_scenarios::file;

use super::Exit;
use crate::options::{DataFormat, OneSchedule, ServerArgs};
use crate::story::one_run;
use crate::{output, terminal};

#[derive(Args)]
pub struct Record {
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

impl Record {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let header = file::load_header(&self.scenario)?;
        let (script, version, trace) = self.server.with_recorder(|recorder| {
            let server = recorder.server().clone();
            let script = self.schedule.choice.pick(file::load(&self.scenario, server.engine)?)?;
            let level =
                crate::options::targets(Some(server.engine.name()), self.isolation, &header)?[0]
                    .level;
            let trace = recorder
                .record(&script, level, &self.schedule.order)
                .map_err(Error::into_diagnostic)?;
            Ok((script, server.version, trace))
        })?;
        let exit = Exit::wrong_if(one_run::fails(&script, &trace));
        match self.format {
            DataFormat::Json => output::json(&Recording::new(&script, &version, vec![trace])),
            DataFormat::Text => {
                output::page(&terminal::document(&one_run::recorded(&script, &trace, &version)))
            }
        }?;
        Ok(exit)
    }
}

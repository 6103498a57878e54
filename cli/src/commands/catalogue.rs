//! `simdb list` and `simdb show`.

use clap::Args;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Target;
use simdb_report::{json, terminal};
use simdb_scenarios::catalogue::{self, ENTRIES};

use crate::exit::Exit;
use crate::options::target;
use crate::output::{self, DataFormat};

#[derive(Args)]
pub struct ListArgs {
    #[arg(short, long, value_enum, default_value_t)]
    format: DataFormat,
}

impl ListArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        match self.format {
            DataFormat::Json => output::json(&json::catalogue()?),
            DataFormat::Text => output::page(&terminal::catalogue(output::width())),
        }?;
        Ok(Exit::Fine)
    }
}

#[derive(Args)]
pub struct ShowArgs {
    /// A name from `simdb list`
    name: String,
    /// Whose SQL to print, where the servers need different SQL
    #[arg(short, long, default_value = "postgres", value_parser = target())]
    engine: Target,
}

impl ShowArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let entry = catalogue::find(&self.name).ok_or_else(|| {
            Diagnostic::new(format!("there is no built-in scenario `{}`", self.name))
                .with_help("`simdb list` names them all")
                .suggest(&self.name, ENTRIES.iter().map(|entry| entry.name))
        })?;
        output::file(entry.text_for(self.engine.server())).map(|()| Exit::Fine)
    }
}

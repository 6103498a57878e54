//! `simdb clean`.

use clap::Args;
use simdb_models::diagnostic::Diagnostic;
use simdb_recorder::{Error, Fate, Leftover, clean};

use crate::exit::Exit;
use crate::options::ServerArgs;
use crate::output;

#[derive(Args)]
pub struct CleanArgs {
    #[command(flatten)]
    server: ServerArgs,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

impl CleanArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let leftovers = clean(self.server.url(), &self.server.options(), self.dry_run)
            .map_err(Error::into_diagnostic)?;
        let lines: String = leftovers.iter().map(|leftover| format!("{leftover}\n")).collect();
        output::file(if lines.is_empty() { "There is no scratch schema.\n" } else { &lines })?;
        let stays = |leftover: &Leftover| matches!(leftover.fate, Fate::Kept(_));
        Ok(Exit::wrong_if(leftovers.iter().any(stays)))
    }
}

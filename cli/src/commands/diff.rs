//! `simdb diff`.

use clap::{Args, ValueHint};
use simdb_checker::search;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Target;
use simdb_scenarios::file;

use super::Exit;
use crate::options::{Presentation, SearchArgs};
use crate::{output, story, watch};

#[derive(Args)]
pub struct Diff {
    /// A scenario file, or a name from `simdb list`
    #[arg(value_hint = ValueHint::FilePath)]
    scenario: String,
    /// ENGINE or ENGINE:LEVEL, such as mysql:repeatable-read
    #[arg(value_parser = Target::parse)]
    a: Target,
    /// What to compare it with
    #[arg(value_parser = Target::parse)]
    b: Target,
    /// Show a schedule for every differing outcome, and not only for the first few
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    search: SearchArgs,
}

impl Diff {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let options = self.search.options(&file::load_header(&self.scenario)?);
        let compare = || search::diff(&self.scenario, [self.a, self.b], &options);
        let found = watch::searching(&options.monitor, compare)?;
        let document = |telling| story::difference(&self.scenario, &found, self.all, telling);
        output::story(self.presentation, &found, document)?;
        let differs = found.sides.iter().any(|side| !side.outcomes.is_empty());
        Ok(if found.complete { Exit::wrong_if(differs) } else { Exit::Unfinished })
    }
}

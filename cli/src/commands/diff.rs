//! `simdb diff`.

use clap::{Args, ValueHint};
use simdb_checker::tasks::Scenario;
use simdb_checker::tasks::diff::diff;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Target;
use simdb_report::{document, json};

use crate::exit::Exit;
use crate::options::{SearchArgs, target};
use crate::output::{self, Presentation};
use crate::watch;

#[derive(Args)]
pub struct DiffArgs {
    /// A scenario file, or a name from `simdb list`
    #[arg(value_hint = ValueHint::FilePath)]
    scenario: String,
    /// ENGINE or ENGINE:LEVEL, such as mariadb-10.11 or mysql:read-committed
    #[arg(value_parser = target())]
    a: Target,
    /// What to compare it with
    #[arg(value_parser = target(), hide_possible_values = true)]
    b: Target,
    /// Show a schedule for every differing outcome, and not only for the first few
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    search: SearchArgs,
}

impl DiffArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let options = self.search.options();
        let compare = || diff(&Scenario::named(&self.scenario), [self.a, self.b], &options);
        let found = watch::searching(&options, compare)?;
        let tell = |telling| document::diff(&self.scenario, &found, self.all, telling);
        output::story(self.presentation, &json::diff(&found), tell)?;
        Ok(found.verdict().into())
    }
}

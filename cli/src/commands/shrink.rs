//! `simdb shrink`.

use clap::Args;
use simdb_checker::tasks::shrink::{Shrinking, Shrunk, shrink};
use simdb_models::diagnostic::Diagnostic;
use simdb_report::json;
use simdb_report::sentences::shrinking;

use super::explore::SamplingArgs;
use crate::exit::Exit;
use crate::options::{SearchArgs, Subject};
use crate::output::{self, DataFormat};
use crate::watch;

#[derive(Args)]
pub struct ShrinkArgs {
    #[command(flatten)]
    subject: Subject,
    /// How to print it; the text is a scenario file
    #[arg(short, long, value_enum, default_value_t)]
    format: DataFormat,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
}

impl ShrinkArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (scripts, target) = self.subject.load()?;
        let options = self.sampling.apply(self.search.options())?;
        match watch::searching(&options, || shrink(&scripts, target, &options))? {
            Shrinking::Shrunk(shrunk) => print(&shrunk, self.format).map(|()| Exit::Fine),
            Shrinking::NoFailure(report) => {
                output::note(&shrinking::nothing_to_shrink(&report));
                Ok(if report.is_conclusive() { Exit::Wrong } else { Exit::Unfinished })
            }
        }
    }
}

fn print(shrunk: &Shrunk, format: DataFormat) -> Result<(), Diagnostic> {
    if format == DataFormat::Json {
        return output::json(&json::shrunk(shrunk));
    }
    output::file(&shrinking::file(shrunk))?;
    output::note(&shrinking::summary(shrunk));
    Ok(())
}

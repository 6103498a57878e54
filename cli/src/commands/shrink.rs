//! `simdb shrink`.

use clap::Args;
use serde_json::json;
use simdb_checker::shrink::{Shrinking, Shrunk, shrink};
use simdb_models::diagnostic::Diagnostic;

use super::Exit;
use super::explore::SamplingArgs;
use crate::options::{DataFormat, SearchArgs, Subject};
use crate::story::verdict::verdict;
use crate::story::words::count;
use crate::{output, watch};

#[derive(Args)]
pub struct Shrink {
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

impl Shrink {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (scripts, target) = self.subject.load()?;
        let options = self.sampling.apply(self.search.options(&scripts[0].header))?;
        match watch::searching(&options.monitor, || shrink(&scripts, target, &options))? {
            Shrinking::Shrunk(shrunk) => print(&shrunk, self.format).map(|()| Exit::Fine),
            Shrinking::NoFailure(report) => {
                let verdict = verdict(&report, &[]).text;
                output::note(&format!(
                    "found nothing to shrink that takes concurrency to go wrong. {verdict}"
                ));
                Ok(if report.complete { Exit::Wrong } else { Exit::Unfinished })
            }
        }
    }
}

fn print(shrunk: &Shrunk, format: DataFormat) -> Result<(), Diagnostic> {
    let Shrunk { symptom, text, witness, sizes, minimal } = shrunk;
    if format == DataFormat::Json {
        return output::json(
            &json!({"symptom": symptom, "minimal": minimal, "scenario": text, "witness": witness}),
        );
    }
    output::file(text)?;
    let [before, after] = sizes.map(|(clients, steps)| {
        format!("{} and {}", count(clients, "client"), count(steps, "step"))
    });
    let proof = if *minimal {
        "nothing more can go"
    } else {
        "a limit stopped the proof that nothing more can go"
    };
    output::note(&format!("{symptom}: from {before} to {after}; {proof}"));
    Ok(())
}

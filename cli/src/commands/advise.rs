//! `simdb advise`.

use clap::Args;
use simdb_checker::tasks::advise::{Advice, Conclusion, Fix, advise_denying};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::symptom::Symptom;
use simdb_report::{json, sentences, terminal};

use super::explore::{check_edges, denied};
use crate::exit::Exit;
use crate::options::{SearchArgs, Subject};
use crate::output::{self, DataFormat};
use crate::watch;

#[derive(Args)]
pub struct AdviseArgs {
    #[command(flatten)]
    subject: Subject,
    /// Also fix these: error, a code such as 40001, exhausted, anomaly, or a kind of anomaly such as G-single
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = denied)]
    deny: Vec<Symptom>,
    /// Print the whole file with fix number N applied
    #[arg(long, value_name = "N", conflicts_with = "format")]
    fix: Option<usize>,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    format: DataFormat,
    #[command(flatten)]
    search: SearchArgs,
}

impl AdviseArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (scripts, target) = self.subject.load()?;
        let options = self.search.options();
        check_edges(&self.deny, options.edges)?;
        let advice =
            watch::searching(&options, || advise_denying(&scripts, target, &self.deny, &options))?;
        match (self.fix, self.format) {
            (Some(number), _) => output::file(&numbered(&advice, number)?.scenario),
            (None, DataFormat::Json) => output::json(&json::advice(&advice)),
            (None, DataFormat::Text) => output::page(&terminal::advice(&advice, output::width())),
        }?;
        Ok(match advice.conclusion {
            Conclusion::NothingToFix | Conclusion::Fixed => Exit::Fine,
            Conclusion::BreaksSerially | Conclusion::NothingWorks => Exit::Wrong,
            Conclusion::Unfinished => Exit::Unfinished,
        })
    }
}

fn numbered(advice: &Advice, number: usize) -> Result<&Fix, Diagnostic> {
    let fix = number.checked_sub(1).and_then(|at| advice.fixes.get(at));
    fix.ok_or_else(|| {
        Diagnostic::new(format!("there is no fix number {number}"))
            .with_help(sentences::conclusion(advice))
    })
}

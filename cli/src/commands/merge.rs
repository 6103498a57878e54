//! `simdb merge`.

use clap::{Args, ValueHint};
use serde_json::Value;
use simdb_checker::search::{self, Exploration, Shard};
use simdb_checker::trace::campaign::CampaignResult;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::sort;
use simdb_models::symptom::Symptom;
use simdb_models::trace::Trace;
use simdb_report::json::{self, Tests};
use simdb_report::races::RaceReport;
use simdb_report::{Telling, document, suite};

use crate::exit::Exit;
use crate::files;
use crate::output::{self, DataFormat, SuiteFormat};

#[derive(Args)]
pub struct MergeArgs {
    /// What `explore`, `fuzz`, `races` or `test` printed with --format json; one file may hold several
    #[arg(required = true, value_hint = ValueHint::FilePath)]
    reports: Vec<String>,
    /// How to print it; junit is for the reports of `test` and `races`
    #[arg(short, long, value_enum, default_value = "json")]
    format: SuiteFormat,
}

const EXPECTED: &str = "give what `explore`, `fuzz`, `races` or `test` printed with --format json, all from one command";

impl MergeArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let mut reports = Vec::new();
        for name in &self.reports {
            let before = reports.len();
            let text = files::read(name)?;
            for report in serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'))
                .into_iter::<Value>()
            {
                reports.push((name.as_str(), report.map_err(|error| unreadable(name, error))?));
            }
            if reports.len() == before {
                return Err(unreadable(name, "it is empty"));
            }
        }
        let has = |field| reports[0].1.get(field).is_some();
        // A campaign has a field `races` too.
        let is_campaign = has("features");
        if has("tests") {
            return tests(typed(reports, serde_json::from_value)?, self.format);
        } else if has("races") && !is_campaign {
            return races(typed(reports, serde_json::from_value)?, self.format);
        }
        let format = match self.format {
            SuiteFormat::Text => DataFormat::Text,
            SuiteFormat::Json => DataFormat::Json,
            SuiteFormat::Junit => {
                return Err(Diagnostic::new(
                    "only the reports of `test` and `races` can be printed as junit",
                ));
            }
        };
        if is_campaign {
            campaigns(typed(reports, serde_json::from_value)?, format)
        } else {
            samples(typed(reports, json::read_exploration)?, format)
        }
    }
}

fn unreadable(name: &str, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("{name} is no report to merge: {why}")).with_help(EXPECTED)
}

fn typed<T>(
    reports: Vec<(&str, Value)>,
    read: fn(Value) -> serde_json::Result<T>,
) -> Result<Vec<T>, Diagnostic> {
    let convert = |(name, report)| read(report).map_err(|error| unreadable(name, error));
    reports.into_iter().map(convert).collect()
}

/// What any shard denied counts for the whole.
fn samples(
    reports: Vec<(Exploration<Trace>, Vec<Symptom>)>,
    format: DataFormat,
) -> Result<Exit, Diagnostic> {
    let (reports, denied): (Vec<_>, Vec<_>) = reports.into_iter().unzip();
    let mut deny = sort::sorted(denied.concat());
    deny.dedup();
    let merged = search::merge(reports)?;
    match format {
        DataFormat::Json => output::json(&json::exploration(&merged, &deny)),
        DataFormat::Text => output::document(&document::merged(&merged, &deny)),
    }?;
    Ok(merged.verdict(&deny).into())
}

fn campaigns(
    mut reports: Vec<CampaignResult<String>>,
    format: DataFormat,
) -> Result<Exit, Diagnostic> {
    let first = reports.remove(0);
    let merged = reports.into_iter().try_fold(first, CampaignResult::merge)?;
    Ok(Exit::worst([super::fuzz::print(&merged, format)?, all_there(&merged.totals.shards)]))
}

fn tests(reports: Vec<Tests>, format: SuiteFormat) -> Result<Exit, Diagnostic> {
    let merged = Tests::merge(reports)?;
    Ok(Exit::worst([super::test::print(&merged, format)?, all_there(&merged.shards)]))
}

fn races(mut reports: Vec<RaceReport>, format: SuiteFormat) -> Result<Exit, Diagnostic> {
    let first = reports.remove(0);
    let merged = reports.into_iter().try_fold(first, RaceReport::merge)?;
    match format {
        SuiteFormat::Text => output::document(&document::races(&merged, None, Telling::Brief)?),
        _ => output::suite(format, &merged, &suite::of_races(&merged)),
    }?;
    Ok(Exit::worst([merged.verdict().into(), all_there(&merged.shards)]))
}

/// A lost shard must not pass as a success.
fn all_there(shards: &[Shard]) -> Exit {
    let Some(wanted) = Shard::whole_if_partial(shards) else { return Exit::Fine };
    output::note(&format!("these are only {} of the {wanted} shards", shards.len()));
    Exit::Unfinished
}

//! `simdb merge`.

use clap::{Args, ValueHint};
use serde::de::DeserializeOwned;
use serde_json::Value;
use simdb_checker::search::{self, Report, Shard};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::trace::Trace;
use simdb_recorder::fuzz;

use super::Exit;
use super::test::Tests;
use crate::options::{DataFormat, SuiteFormat};
use crate::story::{Document, verdict};
use crate::{files, output, terminal};

#[derive(Args)]
pub struct Merge {
    /// What `explore`, `fuzz` or `test` printed with --format json; one file may hold several
    #[arg(required = true, value_hint = ValueHint::FilePath)]
    reports: Vec<String>,
    /// How to print it; junit is for the reports of `test`
    #[arg(short, long, value_enum, default_value = "json")]
    format: SuiteFormat,
}

const EXPECTED: &str =
    "give what `explore`, `fuzz` or `test` printed with --format json, all from one command";

impl Merge {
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
        if has("tests") {
            return tests(typed(reports)?, self.format);
        }
        let format = match self.format {
            SuiteFormat::Text => DataFormat::Text,
            SuiteFormat::Json => DataFormat::Json,
            SuiteFormat::Junit => {
                return Err(Diagnostic::new("only the reports of `test` can be printed as junit"));
            }
        };
        if has("features") {
            campaigns(typed(reports)?, format)
        } else {
            samples(typed(reports)?, format)
        }
    }
}

fn unreadable(name: &str, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("{name} is no report to merge: {why}")).with_help(EXPECTED)
}

fn typed<T: DeserializeOwned>(reports: Vec<(&str, Value)>) -> Result<Vec<T>, Diagnostic> {
    let convert =
        |(name, report)| serde_json::from_value(report).map_err(|error| unreadable(name, error));
    reports.into_iter().map(convert).collect()
}

fn samples(reports: Vec<Report<Trace>>, format: DataFormat) -> Result<Exit, Diagnostic> {
    let merged = search::merge(reports)?;
    match format {
        DataFormat::Json => output::json(&merged),
        DataFormat::Text => {
            let document = Document::new(verdict::verdict(&merged, &[]), verdict::subject(&merged));
            output::page(&terminal::document(&Document {
                preface: verdict::coverage(&merged),
                ..document
            }))
        }
    }?;
    Ok(merged.verdict(&[]).into())
}

fn campaigns(mut reports: Vec<fuzz::Report>, format: DataFormat) -> Result<Exit, Diagnostic> {
    let first = reports.remove(0);
    let merged = reports.into_iter().try_fold(first, fuzz::Report::merge)?;
    Ok(Exit::worst([super::fuzz::print(&merged, format)?, all_there(&merged.shards)]))
}

fn tests(reports: Vec<Tests>, format: SuiteFormat) -> Result<Exit, Diagnostic> {
    let mut merged = Tests { shards: Vec::new(), tests: Vec::new() };
    for Tests { shards, tests } in reports {
        let overlaps = |new: &&Shard| {
            merged.shards.iter().any(|old| old == *new || old.count() != new.count())
        };
        if let Some(shard) = shards.iter().find(overlaps) {
            return Err(Diagnostic::new(format!("shard {shard} overlaps another"))
                .with_help("merge each shard once"));
        }
        merged.shards.extend(shards);
        merged.tests.extend(tests);
    }
    merged.shards.sort();
    merged.tests.sort_by(|one, other| one.scenario.cmp(&other.scenario));
    Ok(Exit::worst([merged.print(format)?, all_there(&merged.shards)]))
}

/// A lost shard must not pass as a success.
fn all_there(shards: &[Shard]) -> Exit {
    let wanted = shards.first().map_or(1, |shard| shard.count());
    if shards.len() as u64 == wanted {
        return Exit::Fine;
    }
    output::note(&format!("these are only {} of the {wanted} shards", shards.len()));
    Exit::Unfinished
}

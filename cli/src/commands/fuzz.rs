//! `simdb fuzz`.

use std::path::{Path, PathBuf};

use clap::Args;
use simdb_checker::search::Shard;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Level;
use simdb_recorder::Error;
use simdb_recorder::fuzz::{self, Campaign, Feature, Report};

use super::Exit;
use crate::options::{DataFormat, ServerArgs};
use crate::story::Tone;
use crate::story::words::{count, number};
use crate::terminal::Page;
use crate::{output, watch};

#[derive(Args)]
pub struct Fuzz {
    #[command(flatten)]
    server: ServerArgs,
    /// How many schedules to run, each of a new scenario, in all shards together
    #[arg(long, alias = "schedules", value_name = "N", default_value_t = Campaign::default().runs)]
    runs: u64,
    /// The same seed gives the same scenarios
    #[arg(long, value_name = "N", default_value_t = Campaign::default().seed)]
    seed: u64,
    /// Only these levels
    #[arg(short, long, value_name = "LEVELS", value_delimiter = ',', value_parser = Level::parse)]
    isolation: Vec<Level>,
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = Feature::parse, help = features_help())]
    features: Vec<Feature>,
    /// Stop after this many disagreements
    #[arg(long, value_name = "N", default_value_t = Campaign::default().max_findings)]
    max_findings: usize,
    /// Do only share I of N of the runs; `simdb merge` joins the JSON reports
    #[arg(long, value_name = "I/N", default_value_t)]
    shard: Shard,
    /// Also write each shrunk scenario into this folder, as fuzz-SEED-NUMBER.sql
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    format: DataFormat,
}

fn features_help() -> String {
    let names: Vec<_> = Feature::ALL.iter().map(|feature| feature.name).collect();
    format!("Only these kinds of SQL: {}", names.join(", "))
}

impl Fuzz {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let Fuzz { server, runs, seed, isolation, features, max_findings, shard, out, format } =
            self;
        let usual = Campaign::default();
        let levels = if isolation.is_empty() { usual.levels } else { isolation };
        let features = if features.is_empty() { usual.features } else { features };
        let campaign = Campaign { seed, runs, shard, features, levels, max_findings };
        let report = server.with_recorder(|recorder| {
            watch::showing(|spinner| {
                fuzz::fuzz(recorder, &campaign, |report| spinner.set_message(counts(report)))
            })
            .map_err(Error::into_diagnostic)
        })?;
        let exit = print(&report, format)?;
        if let Some(folder) = out {
            let problem =
                |error| Diagnostic::new(format!("cannot write into {}: {error}", folder.display()));
            save(&report, &folder).map_err(problem)?;
        }
        Ok(exit)
    }
}

fn save(report: &Report, folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    report.findings.iter().try_for_each(|finding| {
        let name = format!("fuzz-{}-{}.sql", report.seed, finding.number);
        std::fs::write(folder.join(name), &finding.scenario)
    })
}

pub(super) fn print(report: &Report, format: DataFormat) -> Result<Exit, Diagnostic> {
    let exit = match report {
        Report { disagreeing: 1.., .. } => Exit::Wrong,
        Report { refused: 1.., .. } => Exit::BadInput,
        Report { complete: false, .. } => Exit::Unfinished,
        _ => Exit::Fine,
    };
    if format == DataFormat::Json {
        return output::json(report).map(|()| exit);
    }
    let mut page = Page::new();
    let tone = if exit == Exit::Fine { Tone::Good } else { Tone::Bad };
    let early = if report.complete { "" } else { ", stopped early" };
    page.line(
        tone,
        format!("{} with seed {}{early}: {}.", report.server, report.seed, counts(report)),
    );
    for finding in &report.findings {
        let what = if finding.refused { "is refused" } else { "disagrees" };
        page.heading(&format!("Scenario {} {what} at {}", finding.number, finding.isolation));
        page.paragraph(Tone::Bad, &finding.difference);
        page.gap();
        finding.scenario.lines().for_each(|line| page.line(Tone::Plain, line));
    }
    output::page(&page).map(|()| exit)
}

fn counts(report: &Report) -> String {
    let [agreeing, disagreeing, other_path, refused] =
        [report.agreeing, report.disagreeing, report.other_path, report.refused]
            .map(|n| number(n as usize));
    let schedules = count(report.schedules as usize, "schedule");
    format!(
        "{schedules}; {agreeing} agree, {disagreeing} disagree, {other_path} on another access path, {refused} refused"
    )
}

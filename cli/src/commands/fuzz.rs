//! `simdb fuzz`.

use std::path::{Path, PathBuf};

use clap::Args;
use simdb_checker::search::Shard;
use simdb_checker::trace::campaign::CampaignResult;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Level;
use simdb_recorder::Error;
use simdb_recorder::fuzz::{self, Campaign, Feature};
use simdb_report::sentences::campaign_so_far;
use simdb_report::{json, terminal};

use super::verify::Treatment;
use crate::exit::Exit;
use crate::options::ServerArgs;
use crate::output::{self, DataFormat};
use crate::watch;

#[derive(Args)]
pub struct FuzzArgs {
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
    #[command(flatten)]
    treatment: Treatment,
    /// Report each disagreement as it was found, without shrinking it
    #[arg(long)]
    no_shrink: bool,
    /// Stop after this many disagreements, and show at most as many refusals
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

impl FuzzArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let FuzzArgs {
            server,
            runs,
            seed,
            isolation,
            features,
            treatment,
            no_shrink,
            max_findings,
            shard,
            out,
            format,
        } = self;
        let usual = Campaign::default();
        let levels = if isolation.is_empty() { usual.levels } else { isolation };
        let features = if features.is_empty() { usual.features } else { features };
        let (regime, races, shrinks) = (treatment.regime(), treatment.race, !no_shrink);
        let campaign =
            Campaign { seed, runs, shard, features, levels, regime, races, shrinks, max_findings };
        let report = server.with_recorder(|recorder| {
            watch::showing(|spinner| {
                fuzz::fuzz(recorder, &campaign, |totals| {
                    spinner.set_message(campaign_so_far(totals))
                })
            })
            .map_err(Error::into_diagnostic)
        })?;
        let report = json::campaign(report);
        let exit = print(&report, format)?;
        if let Some(folder) = out {
            let problem = |error| {
                Diagnostic::environment(format!("cannot write into {}: {error}", folder.display()))
            };
            save(&report, &folder).map_err(problem)?;
        }
        Ok(exit)
    }
}

fn save(report: &CampaignResult<String>, folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    report.findings.iter().try_for_each(|finding| {
        let name = format!("fuzz-{}-{}.sql", report.totals.seed, finding.number);
        std::fs::write(folder.join(name), &finding.scenario)
    })
}

pub(super) fn print(
    report: &CampaignResult<String>,
    format: DataFormat,
) -> Result<Exit, Diagnostic> {
    match format {
        DataFormat::Json => output::json(report),
        DataFormat::Text => output::page(&terminal::campaign(report, output::width())),
    }?;
    Ok(report.totals.status().into())
}

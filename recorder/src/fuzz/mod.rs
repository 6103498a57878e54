//! Looks for faults in a model: random scenarios run on it and on a real server.
//!
//! Scenarios are numbered, and the seed and the number fix each one, so shards share out a campaign
//! without talking to each other. A scenario on which the two disagree is shrunk for as long as
//! they still do, and reported as a file that `simdb verify` runs.

mod generate;
mod grammar;
mod report;

use fastrand::Rng;
use simdb_checker::search::Shard;
use simdb_checker::shrink::minimize;
use simdb_models::script::Script;
use simdb_models::target::Level;
use simdb_scenarios::file;

pub use grammar::Feature;
pub use report::{Finding, Report};

use crate::verify::{Case, Verdict, verify_quickly};
use crate::{Error, Recorder};

#[derive(Clone, Debug)]
pub struct Campaign {
    pub seed: u64,
    /// How many schedules all the shards run together. Each is of a new scenario.
    pub runs: u64,
    pub shard: Shard,
    pub features: Vec<Feature>,
    /// Each scenario runs at one of these.
    pub levels: Vec<Level>,
    /// The campaign ends when it has found this many.
    pub max_findings: usize,
}

impl Default for Campaign {
    fn default() -> Campaign {
        Campaign {
            seed: 0,
            runs: 1000,
            shard: Shard::default(),
            features: Feature::ALL.to_vec(),
            levels: Level::ALL.to_vec(),
            max_findings: 5,
        }
    }
}

/// Runs a campaign, and calls `progress` after each scenario. An interrupt ends it early, with a
/// report of what has run.
pub fn fuzz(
    recorder: &mut Recorder,
    campaign: &Campaign,
    mut progress: impl FnMut(&Report),
) -> Result<Report, Error> {
    let mut report = Report::new(recorder.server(), campaign);
    for number in (0..campaign.runs).filter(|number| campaign.shard.owns(*number)) {
        match run(recorder, campaign, number, &mut report) {
            Err(Error::Interrupted) => return Ok(report),
            other => other?,
        }
        progress(&report);
        if report.findings.len() >= campaign.max_findings.max(1) {
            return Ok(report);
        }
    }
    Ok(Report { complete: true, ..report })
}

fn run(
    recorder: &mut Recorder,
    campaign: &Campaign,
    number: u64,
    report: &mut Report,
) -> Result<(), Error> {
    let server = recorder.server().engine;
    let mut rng = Rng::with_seed(Rng::with_seed(campaign.seed).u64(..) ^ number);
    let text = generate::scenario(server, &campaign.features, &mut rng);
    let level = campaign.levels.get(rng.u32(..campaign.levels.len().max(1) as u32) as usize);
    let level = level.copied().unwrap_or(Level::default_on(server));
    let script = file::parse(&format!("fuzz-{number}"), &text, server)?.swap_remove(0);
    let case = verify_quickly(recorder, &script, level)?;
    report.count(case.verdict);
    if matches!(case.verdict, Verdict::Disagrees | Verdict::Refused) {
        let (mut script, case) = shrink(recorder, script, case)?;
        let difference =
            case.disagreement.map(|found| found.difference).or(case.refusal).unwrap_or_default();
        script.header.engines = vec![server.name().to_owned()];
        script.header.levels = vec![level];
        let (refused, scenario) = (case.verdict == Verdict::Refused, file::print(&script));
        report.findings.push(Finding { number, isolation: level, refused, difference, scenario });
    }
    Ok(())
}

/// The smallest part of the scenario that still has the same verdict.
fn shrink(recorder: &mut Recorder, script: Script, case: Case) -> Result<(Script, Case), Error> {
    let server = recorder.server().engine;
    let (verdict, level) = (case.verdict, case.isolation);
    // Where the server races, a candidate may not fail twice; so the last failure is kept as seen.
    let mut smallest = (script.clone(), case);
    let search = minimize(&script, server, |candidate| {
        let case = verify_quickly(recorder, candidate, level)?;
        let same = case.verdict == verdict && cause(&case) == cause(&smallest.1);
        if same {
            smallest = (candidate.clone(), case);
        }
        Ok(same)
    });
    match search {
        Ok(_) | Err(Error::Interrupted) => Ok(smallest),
        Err(error) => Err(error),
    }
}

/// A refusal without the place in the file, which shrinking changes.
fn cause(case: &Case) -> Option<&str> {
    case.refusal
        .as_ref()
        .map(|refusal| refusal.split_once(": ").map_or(&**refusal, |(_, cause)| cause))
}

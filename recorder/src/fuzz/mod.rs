//! Looks for faults in a model: random scenarios run on it and on a real server.
//!
//! Scenarios are numbered, and the seed and the number fix each one, so shards share out a campaign
//! without talking to each other. A scenario on which the two disagree is shrunk for as long as
//! they still do, and reported as a file that `simdb verify` runs.

mod generate;
mod grammar;

use fastrand::Rng;
use simdb_checker::search::Shard;
use simdb_checker::tasks::shrink::minimize;
use simdb_checker::trace::campaign::{CampaignResult, FailedScenario, Totals};
use simdb_checker::trace::verification::{Agreement, Case, Regime};
use simdb_models::script::Script;
use simdb_models::target::Level;
use simdb_scenarios::file;

pub use generate::{scenario, scenario_with};
pub use grammar::Feature;

use crate::verify::{Plan, verify_quickly};
use crate::{Error, Recorder};

/// Which scenarios to run.
#[derive(Clone, Debug)]
pub struct Campaign {
    /// The same seed gives the same scenarios.
    pub seed: u64,
    /// How many schedules all the shards run together. Each is of a new scenario.
    pub runs: u64,
    /// The share of the scenarios to run here.
    pub shard: Shard,
    /// The kinds of SQL to draw from.
    pub features: Vec<Feature>,
    /// Each scenario runs at one of these.
    pub levels: Vec<Level>,
    /// How the server is treated.
    pub regime: Regime,
    /// How often the clients of each scenario also run freely.
    pub races: usize,
    /// Whether to shrink what is found.
    pub shrinks: bool,
    /// The campaign ends at this many disagreements. It shows as many refusals, and only counts the rest.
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
            regime: Regime::Idle,
            races: 0,
            shrinks: true,
            max_findings: 5,
        }
    }
}

impl Campaign {
    fn most_findings(&self) -> u64 {
        self.max_findings.max(1) as u64
    }
}

/// Runs a campaign, and calls `progress` after each scenario. An interrupt ends it early, with a
/// report of what has run.
pub fn fuzz(
    recorder: &mut Recorder,
    campaign: &Campaign,
    mut progress: impl FnMut(&Totals),
) -> Result<CampaignResult, Error> {
    let totals = Totals {
        engine: recorder.server().engine,
        server: recorder.server().version.clone(),
        seed: campaign.seed,
        runs: campaign.runs,
        features: campaign.features.iter().map(|feature| feature.name.to_owned()).collect(),
        levels: campaign.levels.clone(),
        regime: campaign.regime,
        races: campaign.races,
        shards: vec![campaign.shard],
        complete: false,
        schedules: 0,
        agreeing: 0,
        other_path: 0,
        skipped: 0,
        refused: 0,
        disagreeing: 0,
    };
    let mut report = CampaignResult { totals, findings: Vec::new() };
    for number in (0..campaign.runs).filter(|number| campaign.shard.owns(*number)) {
        match run(recorder, campaign, number, &mut report) {
            Err(Error::Interrupted) => return Ok(report),
            other => other?,
        }
        progress(&report.totals);
        if report.totals.disagreeing >= campaign.most_findings() {
            return Ok(report);
        }
    }
    report.totals.complete = true;
    Ok(report)
}

fn run(
    recorder: &mut Recorder,
    campaign: &Campaign,
    number: u64,
    report: &mut CampaignResult,
) -> Result<(), Error> {
    let server = recorder.server().engine;
    let mut rng = Rng::with_seed(Rng::with_seed(campaign.seed).u64(..) ^ number);
    let text = scenario(server, &campaign.features, &mut rng);
    let level = campaign.levels.get(rng.u32(..campaign.levels.len().max(1) as u32) as usize);
    let level = level.copied().unwrap_or(Level::default_on(server));
    let script = file::parse(&format!("fuzz-{number}"), &text, server)?.swap_remove(0);
    let plan =
        Plan { races: campaign.races, seed: number, regime: campaign.regime, ..Plan::default() };
    let (case, hangs) = match verify_quickly(recorder, &script, level, plan) {
        // One of its statements has not ended. That is a finding, and the campaign can go on.
        Err(Error::Server(why)) if why.span.is_some() => {
            let mut case = Case::new(&script, level);
            case.refuse(why);
            (case, true)
        }
        verified => (verified?, false),
    };
    report.totals.count(case.agreement);
    let is_shown = match case.agreement {
        Agreement::Refused => report.totals.refused <= campaign.most_findings(),
        other => other == Agreement::Disagrees,
    };
    if is_shown {
        let (mut script, case) = if campaign.shrinks && !hangs {
            shrink(recorder, (script, case), plan)?
        } else {
            (script, case)
        };
        let profile = recorder.server().model.profile;
        script.header.engines = vec![profile.name()];
        let changed = profile.changed_variables().into_iter();
        script.header.settings = changed.map(|(name, value)| (name.to_owned(), value)).collect();
        script.header.levels = vec![level];
        let (refused, scenario) = (case.agreement == Agreement::Refused, file::print(&script));
        report.findings.push(FailedScenario {
            number,
            isolation: level,
            refused,
            cause: case,
            scenario,
        });
    }
    Ok(())
}

/// The smallest part of the scenario that still has the same verdict.
fn shrink(
    recorder: &mut Recorder,
    (script, case): (Script, Case),
    plan: Plan,
) -> Result<(Script, Case), Error> {
    let server = recorder.server().engine;
    let (verdict, level) = (case.agreement, case.isolation);
    // Where the server races, a candidate may not fail twice; so the last failure is kept as seen.
    let mut smallest = (script.clone(), case);
    let search = minimize(&script, server, |candidate| {
        let case = verify_quickly(recorder, candidate, level, plan)?;
        let same = case.agreement == verdict && cause(&case) == cause(&smallest.1);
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
fn cause(case: &Case) -> Option<(&String, &Option<String>)> {
    case.refusal.as_ref().map(|refusal| (&refusal.message, &refusal.help))
}

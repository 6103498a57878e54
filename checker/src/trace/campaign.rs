//! What came of holding a real server to the model on random scenarios.

use serde::{Deserialize, Serialize};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::sort;
use simdb_models::target::Level;

use super::verification::{Agreement, Case, Regime};
use crate::CaseStatus;
use crate::search::Shard;

/// A campaign of fuzzing, or some of its shards. `C` is what is known of why a scenario failed: the
/// whole [`Case`] when the result is fresh, and only its sentence when it was read back from JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CampaignResult<C = Case> {
    /// What was run, and how the runs came out.
    #[serde(flatten)]
    pub totals: Totals,
    /// One for each schedule that disagrees or was refused.
    pub findings: Vec<FailedScenario<C>>,
}

/// What a campaign ran, and how many of its schedules came to each end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Totals {
    /// The product, whose model the server was held to.
    pub engine: Server,
    /// Its name and version, such as `PostgreSQL 18.6`.
    pub server: String,
    /// With a scenario's number, it fixes that scenario.
    pub seed: u64,
    /// How many schedules all the shards are to run together.
    #[serde(default)]
    pub runs: u64,
    /// The kinds of SQL that the scenarios were drawn from.
    pub features: Vec<String>,
    /// Each scenario ran at one of these.
    pub levels: Vec<Level>,
    /// How the server was treated.
    #[serde(default)]
    pub regime: Regime,
    /// How often the clients of each scenario also ran freely.
    #[serde(default)]
    pub races: usize,
    /// The shares of the campaign that are counted here.
    pub shards: Vec<Shard>,
    /// Whether each of these shards ran all of its schedules.
    pub complete: bool,
    /// The sum of the five counts below.
    pub schedules: u64,
    /// The model predicts the run.
    pub agreeing: u64,
    /// The runs differ, but the server took an access path that the model did not assume.
    pub other_path: u64,
    /// No table can be padded, or the model has too many schedules to list their outcomes.
    #[serde(default)]
    pub skipped: u64,
    /// The model or the recorder does not take the scenario.
    pub refused: u64,
    /// The runs differ, and nothing excuses it.
    pub disagreeing: u64,
}

/// A scenario on which the server and the model disagree, or that one of them refuses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedScenario<C> {
    /// The scenario's number in the campaign.
    pub number: u64,
    /// The level that it ran at.
    pub isolation: Level,
    /// The scenario was not compared, because the model or the recorder does not take it.
    pub refused: bool,
    /// The first difference, or the refusal.
    #[serde(rename = "difference")]
    pub cause: C,
    /// The shrunk scenario, as a whole file.
    pub scenario: String,
}

impl Totals {
    /// Counts one more schedule.
    pub fn count(&mut self, agreement: Agreement) {
        self.schedules += 1;
        *match agreement {
            Agreement::Agrees => &mut self.agreeing,
            Agreement::OtherPath => &mut self.other_path,
            Agreement::Skipped => &mut self.skipped,
            Agreement::Refused => &mut self.refused,
            Agreement::Disagrees => &mut self.disagreeing,
        } += 1;
    }

    /// Whether these shards pass. A disagreement wins over a refusal, and both over an early end.
    /// [`Shard::whole_if_partial`] says whether they are the whole campaign.
    pub fn status(&self) -> CaseStatus {
        match self {
            Totals { disagreeing: 1.., .. } => CaseStatus::Failed,
            Totals { refused: 1.., .. } => CaseStatus::Error,
            Totals { complete: false, .. } => CaseStatus::Inconclusive,
            Totals { agreeing: 0, skipped: 1.., .. } => CaseStatus::Inconclusive,
            _ => CaseStatus::Passed,
        }
    }

    fn add(&mut self, other: Totals) -> Result<(), Diagnostic> {
        let is_same_campaign = (
            &self.server,
            self.seed,
            &self.features,
            &self.levels,
            self.regime,
            self.races,
            self.runs,
        ) == (
            &other.server,
            other.seed,
            &other.features,
            &other.levels,
            other.regime,
            other.races,
            other.runs,
        );
        if !is_same_campaign {
            return Err(Diagnostic::new("these reports are of different campaigns").with_help(
                "give every shard the same version of the server, and the same options",
            ));
        }
        if let Some(shard) = other.shards.iter().find(|shard| shard.overlaps_any(&self.shards)) {
            return Err(Diagnostic::new(format!("shard {shard} overlaps another"))
                .with_help("merge each of the shards 1/N to N/N once"));
        }
        self.shards.extend(other.shards);
        sort::ascending(&mut self.shards);
        self.complete &= other.complete;
        self.schedules += other.schedules;
        self.agreeing += other.agreeing;
        self.other_path += other.other_path;
        self.skipped += other.skipped;
        self.refused += other.refused;
        self.disagreeing += other.disagreeing;
        Ok(())
    }
}

impl<C> CampaignResult<C> {
    /// Adds the result of other shards of the same campaign.
    pub fn merge(mut self, other: CampaignResult<C>) -> Result<CampaignResult<C>, Diagnostic> {
        self.totals.add(other.totals)?;
        self.findings.extend(other.findings);
        sort::by_key(&mut self.findings, |finding| finding.number);
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(seed: u64, shard: &str, agreement: Agreement) -> CampaignResult {
        let mut totals = Totals {
            engine: Server::Mysql,
            server: "MySQL 9.6.0".to_owned(),
            seed,
            runs: 2,
            features: Vec::new(),
            levels: Level::ALL.to_vec(),
            regime: Regime::Idle,
            races: 0,
            shards: vec![shard.parse().unwrap()],
            complete: true,
            schedules: 0,
            agreeing: 0,
            other_path: 0,
            skipped: 0,
            refused: 0,
            disagreeing: 0,
        };
        totals.count(agreement);
        CampaignResult { totals, findings: Vec::new() }
    }

    #[test]
    fn shards_add_up() {
        let second = result(1, "2/2", Agreement::OtherPath);
        let both = result(1, "1/2", Agreement::Agrees).merge(second).unwrap().totals;
        assert_eq!(
            (both.schedules, both.agreeing, both.other_path, both.shards.len()),
            (2, 1, 1, 2)
        );
    }

    #[test]
    fn a_repeated_shard_or_another_seed_does_not_merge() {
        let first = || result(1, "1/2", Agreement::Agrees);
        assert!(first().merge(first()).is_err());
        assert!(first().merge(result(1, "1/3", Agreement::Agrees)).is_err());
        assert!(first().merge(result(2, "2/2", Agreement::Agrees)).is_err());
    }
}

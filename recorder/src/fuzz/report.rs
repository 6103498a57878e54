//! What a campaign found. This is the JSON form.

use serde::{Deserialize, Serialize};
use simdb_checker::search::Shard;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::target::Level;

use super::Campaign;
use crate::ServerInfo;
use crate::verify::Verdict;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub engine: Server,
    /// Such as `PostgreSQL 18.6`.
    pub server: String,
    pub seed: u64,
    pub features: Vec<String>,
    pub levels: Vec<Level>,
    pub shards: Vec<Shard>,
    /// Whether each of these shards ran all of its schedules.
    pub complete: bool,
    /// The sum of the four counts below.
    pub schedules: u64,
    pub agreeing: u64,
    /// The runs differ, but the server took an access path that the model did not assume.
    pub other_path: u64,
    pub refused: u64,
    pub disagreeing: u64,
    /// One for each schedule that disagrees or was refused.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The scenario's number in the campaign.
    pub number: u64,
    pub isolation: Level,
    /// The scenario was not compared, because the model or the recorder does not take it.
    pub refused: bool,
    /// The first difference, or the refusal, as a sentence.
    pub difference: String,
    /// The shrunk scenario, as a whole file.
    pub scenario: String,
}

impl Report {
    pub(super) fn new(server: &ServerInfo, campaign: &Campaign) -> Report {
        Report {
            engine: server.engine,
            server: server.version.clone(),
            seed: campaign.seed,
            features: campaign.features.iter().map(|feature| feature.name.to_owned()).collect(),
            levels: campaign.levels.clone(),
            shards: vec![campaign.shard],
            complete: false,
            schedules: 0,
            agreeing: 0,
            other_path: 0,
            refused: 0,
            disagreeing: 0,
            findings: Vec::new(),
        }
    }

    pub(super) fn count(&mut self, verdict: Verdict) {
        self.schedules += 1;
        *match verdict {
            Verdict::Agrees => &mut self.agreeing,
            Verdict::OtherPath => &mut self.other_path,
            Verdict::Refused => &mut self.refused,
            Verdict::Disagrees => &mut self.disagreeing,
        } += 1;
    }

    /// Adds the report of other shards of the same campaign.
    pub fn merge(mut self, other: Report) -> Result<Report, Diagnostic> {
        let campaign = |report: &Report| {
            (report.engine, report.seed, report.features.clone(), report.levels.clone())
        };
        if campaign(&self) != campaign(&other) {
            return Err(Diagnostic::new("these reports are of different campaigns")
                .with_help("give every shard the same engine, seed, features and levels"));
        }
        let overlaps = |shard: &&Shard| {
            self.shards.iter().any(|own| own == *shard || own.count() != shard.count())
        };
        if let Some(shard) = other.shards.iter().find(overlaps) {
            return Err(Diagnostic::new(format!("shard {shard} overlaps another"))
                .with_help("merge each of the shards 1/N to N/N once"));
        }
        self.shards.extend(other.shards);
        self.shards.sort();
        self.complete &= other.complete;
        self.schedules += other.schedules;
        self.agreeing += other.agreeing;
        self.other_path += other.other_path;
        self.refused += other.refused;
        self.disagreeing += other.disagreeing;
        self.findings.extend(other.findings);
        self.findings.sort_by_key(|finding| finding.number);
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(seed: u64, shard: &str, verdict: Verdict) -> Report {
        let server = ServerInfo {
            engine: Server::Mysql,
            version: "MySQL 9.6.0".to_owned(),
            notes: Vec::new(),
        };
        let mut report = Report::new(
            &server,
            &Campaign { seed, shard: shard.parse().unwrap(), ..Campaign::default() },
        );
        report.count(verdict);
        report
    }

    #[test]
    fn shards_add_up() {
        let both =
            report(1, "1/2", Verdict::Agrees).merge(report(1, "2/2", Verdict::OtherPath)).unwrap();
        assert_eq!(
            (both.schedules, both.agreeing, both.other_path, both.shards.len()),
            (2, 1, 1, 2)
        );
    }

    #[test]
    fn a_repeated_shard_or_another_seed_does_not_merge() {
        let first = || report(1, "1/2", Verdict::Agrees);
        assert!(first().merge(first()).is_err());
        assert!(first().merge(report(1, "1/3", Verdict::Agrees)).is_err());
        assert!(first().merge(report(2, "2/2", Verdict::Agrees)).is_err());
    }
}

//! Was each unit of work done exactly once, and does its client know?
//!
//! A unit of work is a transaction as written, with all its attempts, or a lone write. The client
//! knows what it was told, and the history knows what happened. A finding is where they part.

use std::iter::Sum;
use std::ops::RangeInclusive;

use itertools::Itertools;
use simdb_models::history::{Fate, History};
use simdb_models::id::{StepId, TxnId};
use simdb_models::script::Script;
use simdb_models::symptom::Finding;

use super::ClientState;

/// A finished unit of work.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Work {
    pub positions: RangeInclusive<u16>,
    /// Whether any of those steps is a write.
    pub writes: bool,
    pub retries: u8,
    pub belief: Belief,
}

/// What a client takes to have become of a unit of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Belief {
    Committed,
    Failed,
    /// It failed, and no attempt was left.
    Exhausted,
    /// The client rolled back by its own choice, or looks into the error itself.
    Neither,
}

/// A unit of work that was not done exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExactlyOnceFailure {
    /// What went wrong with it.
    pub finding: Finding,
    /// Its BEGIN, or the lone write.
    pub step: StepId,
}

/// What became of the work of one client, or of several added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tally {
    /// The transactions and lone writes that their client saw commit.
    pub commits: usize,
    /// Attempts beyond the first.
    pub retries: usize,
    /// The transactions that ran out of attempts.
    pub exhausted: usize,
}

impl<V> ClientState<V> {
    /// What became of this client's work so far.
    pub fn tally(&self) -> Tally {
        let work = || self.troubled_work.iter();
        Tally {
            commits: self.commits.into(),
            retries: work().map(|work| usize::from(work.retries)).sum(),
            exhausted: work().filter(|work| work.belief == Belief::Exhausted).count(),
        }
    }

    /// Judges this client's finished work by the history of the same run.
    pub fn exactly_once_failures(
        &self,
        script: &Script,
        history: &History,
    ) -> Vec<ExactlyOnceFailure> {
        let mut exactly_once_failures = Vec::new();
        for work in self.troubled_work.iter().filter(|work| work.writes) {
            let step = script.client(self.id).steps[usize::from(*work.positions.start())];
            let own =
                |txn: TxnId| txn.client() == self.id && work.positions.contains(&txn.0.position);
            let applied: Vec<u8> = effective_txns(history)
                .filter(|txn| own(*txn))
                .map(|txn| txn.0.attempt)
                .unique()
                .collect();
            let last_aborted = history.txns().any(|txn| {
                own(txn.id) && txn.id.0.attempt == work.retries && txn.fate == Fate::Aborted
            });
            let applied_earlier = applied.iter().any(|attempt| *attempt < work.retries);
            let misled = match work.belief {
                Belief::Failed | Belief::Exhausted if !applied.is_empty() => {
                    Some(Finding::FalseFailure)
                }
                Belief::Committed if last_aborted && !applied_earlier => {
                    Some(Finding::FalseSuccess)
                }
                _ => None,
            };
            let twice = (applied.len() > 1).then_some(Finding::AppliedTwice);
            exactly_once_failures.extend(
                twice.into_iter().chain(misled).map(|finding| ExactlyOnceFailure { finding, step }),
            );
        }
        exactly_once_failures
    }
}

/// The committed transactions that changed a value, once for each change. Writing what is already
/// there is how an idempotent retry looks, so it does not count.
fn effective_txns(history: &History) -> impl Iterator<Item = TxnId> {
    let changes = history.rows().flat_map(|row| {
        let mut before = row.initial.as_ref();
        row.standing().filter_map(move |(_, version)| {
            let after = version.values.as_ref();
            (std::mem::replace(&mut before, after) != after).then_some(version.txn)
        })
    });
    changes.filter(|txn| history.is_committed(*txn))
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Tally>>(tallies: I) -> Tally {
        tallies.fold(Tally::default(), |sum, tally| Tally {
            commits: sum.commits + tally.commits,
            retries: sum.retries + tally.retries,
            exhausted: sum.exhausted + tally.exhausted,
        })
    }
}

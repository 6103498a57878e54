//! What an expert would try. Each module proposes one kind of change wherever it could apply, and
//! leaves it to the search to say whether that helps.

mod advisory;
mod atomic;
mod index;
mod level;
mod locks;
mod migration;
mod order;
mod queue;
mod stale_read;
mod unique;

pub(super) use level::{levels, names_levels, wraps};

use super::edit::Edit;
use super::harm::Harm;
use super::subject::{Subject, Work};

/// Edits that stand or fall together. The first is the point of them, and the others serve it.
#[derive(Clone, Debug)]
pub(super) struct Part {
    /// The line that it is about.
    pub place: usize,
    pub edits: Vec<Edit>,
}

/// One remedy, applied wherever it can be.
pub(super) type Proposal = Vec<Part>;

/// The ways to apply one remedy, of which the first that works well is enough.
pub(super) type Family = Vec<Proposal>;

/// The remedies that could bear on this harm, the likeliest first.
pub(super) fn families(subject: &Subject, harm: Harm) -> Vec<Family> {
    let against_races = [
        atomic::updates,
        unique::indexes,
        queue::claims,
        advisory::unlock_later,
        locks::skip_locked,
        locks::on_reads,
        atomic::version_checks,
    ];
    let against_deadlocks = [
        migration::gentler,
        migration::tables_first,
        migration::timeouts,
        order::sorts,
        locks::other_strength,
        order::parents,
        order::rows,
        index::narrower,
        index::find_first,
    ];
    let remedies: Vec<fn(&Subject) -> Family> = match harm {
        // A plan can make one statement go wrong all by itself.
        Harm { serial: true, .. } => vec![queue::claims],
        _ if !harm.is_of_a_race() => {
            vec![migration::gentler, migration::tables_first, migration::timeouts]
        }
        Harm { deadlock: true, anomalous: false, .. } => {
            [&against_deadlocks[..], &against_races, &[advisory::locks]].concat()
        }
        _ => [&against_races[..], &against_deadlocks, &[advisory::locks]].concat(),
    };
    let proposed = remedies.into_iter().map(|remedy| {
        remedy(subject).into_iter().filter(|proposal| !proposal.is_empty()).collect::<Family>()
    });
    proposed.filter(|family| !family.is_empty()).collect()
}

impl Part {
    fn new(place: usize, edit: Edit) -> Part {
        Part { place, edits: vec![edit] }
    }

    /// With the transaction that it needs.
    fn within(mut self, subject: &Subject, work: &Work) -> Option<Part> {
        self.edits.extend(subject.in_transaction(work)?);
        Some(self)
    }

    /// With a transaction that can start again.
    fn retried(mut self, subject: &Subject, work: &Work) -> Option<Part> {
        self.edits.push(subject.retry(subject.lines[self.place].client));
        self.within(subject, work)
    }
}

//! The other rows of a large table, which no statement matches but a scan can still run into.
//!
//! They lie at one end of each index. Only the nearest has a queue of locks, because whoever locks any
//! of them comes by that one.
//!
//! ```text
//! small:  [1] [2] supremum                       k BETWEEN 5 AND 6 locks a gap, which stops only inserts
//! large:  [1] [2] [padding] [...] supremum       it locks the padding, which stops every other locker
//! ```
//! So on a large table two ranges that are both empty can wait for each other.

use simdb_models::sql::WhenBusy;

use super::Search;
use crate::exec::ExecResult;
use crate::innodb::errors;
use crate::innodb::execution::Execution;
use crate::innodb::flavor::EarlyUnlock;
use crate::innodb::lock::{Grant, Kind, RecordLock, Spot, WaitPolicy};

/// How a scan comes to the padding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encounter {
    /// Its first record lies beyond the range, and ends the scan.
    Stops,
    /// All of it lies in the range, and fails WHERE.
    Passes,
}

impl Execution<'_, '_> {
    /// Locks the entry and its row as a scan does any that it has no use for.
    pub(super) fn lock_padding(
        &mut self,
        search: Search<'_>,
        encounter: Encounter,
        waited_at: Option<Spot>,
    ) -> ExecResult<()> {
        let Search { index, mode, backward, .. } = search;
        let skips_gap_locks = self.session().skips_gap_locks();
        self.kernel.lock_table(self.client, index.table, mode);
        let kind = if skips_gap_locks { Kind::Record } else { Kind::NextKey };
        let entry = RecordLock::new(index.page, Spot::Padding, mode, kind);
        let stops_at_entry = index.clustered
            || search.covered
            || search
                .pushed
                .is_some_and(|(_, tests)| encounter == Encounter::Stops || !tests.is_empty());
        let clustered = self.model.layout.clustered(index.table).page;
        let row = RecordLock::new(clustered, Spot::Padding, mode, Kind::Record);
        let waits = search.when_busy == WhenBusy::Wait && !search.semi_consistent;
        let policy = if waits { WaitPolicy::Wait } else { WaitPolicy::Try };
        let mut taken = Vec::new();
        for lock in [entry].into_iter().chain((!stops_at_entry).then_some(row)) {
            match self.acquire(lock.clone(), policy, search.why)? {
                Grant::Busy(_) if search.when_busy == WhenBusy::NoWait => {
                    return Err(errors::busy(self.model).into());
                }
                Grant::Busy(_) => break,
                Grant::New => taken.push(lock),
                _ => {}
            }
        }
        if encounter == Encounter::Passes {
            let passed = &mut self.kernel.state.txn_mut(self.client).padding_passed;
            if let Err(at) = passed.binary_search(&(index.page, mode)) {
                passed.insert(at, (index.page, mode));
            }
        }
        let can_unlock =
            index.clustered || self.model.flavor.early_unlock == EarlyUnlock::EveryIndex;
        let is_rejected = encounter == Encounter::Passes
            || search.pushed.is_some()
            || (!backward && search.knows_end);
        if skips_gap_locks && can_unlock && is_rejected && waited_at.is_none() {
            taken.iter().for_each(|lock| self.kernel.unlock(self.client, lock));
        }
        Ok(())
    }
}

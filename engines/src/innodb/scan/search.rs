//! What a locking scan is asked to do, and what it asks about the rows that it meets.

use simdb_models::event::LockReason;
use simdb_models::id::SourceId;
use simdb_models::sql::{Expr, WhenBusy};

use super::RecordStatus;
use crate::innodb::execution::Execution;
use crate::innodb::layout::{IndexLayout, Key};
use crate::innodb::lock::Mode;
use crate::innodb::storage::Version;

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub index: &'a IndexLayout,
    pub mode: Mode,
    pub why: LockReason,
    pub backward: bool,
    /// False for `min` and `max`, which ask only for the first record from some key on.
    pub knows_end: bool,
    /// It reads as EXPLAIN's `range` does, which never tells InnoDB the values of a descending equality.
    pub is_range: bool,
    pub when_busy: WhenBusy,
    /// The index has every column that is wanted, so a shared read need not visit the row.
    pub covered: bool,
    /// Even an exclusive scan locks no rows, because a rowid filter has locked those that it wants.
    pub spares_rows: bool,
    /// The end of the range, and these conditions, are tested on the entry before its row is locked.
    pub pushed: Option<(SourceId, &'a [Expr])>,
    /// Below REPEATABLE READ, a locked row is waited for only if its last committed version
    /// matches.
    pub semi_consistent: bool,
}

impl<'a> Search<'a> {
    pub fn new(index: &'a IndexLayout, mode: Mode, why: LockReason) -> Search<'a> {
        let when_busy = WhenBusy::Wait;
        Search {
            index,
            mode,
            why,
            backward: false,
            knows_end: true,
            is_range: false,
            when_busy,
            covered: false,
            spares_rows: false,
            pushed: None,
            semi_consistent: false,
        }
    }
}

impl Execution<'_, '_> {
    /// The version that a locking scan finds behind a record: the newest that is committed or its own.
    pub fn current_version(
        &self,
        index: &IndexLayout,
        key: &Key,
        status: RecordStatus,
    ) -> Option<Version> {
        let (state, session) = (self.state(), self.session());
        let row = state.row(self.model.layout.clustered(index.table), &index.row_key(key));
        // With `innodb_snapshot_isolation` only READ UNCOMMITTED reads semi-consistently, and it
        // tests the newest version even if that is not committed.
        if status == RecordStatus::Skipped
            || (status == RecordStatus::SemiConsistent && session.snapshot_isolation)
        {
            return Some(row.newest().clone());
        }
        row.newest_by(|writer| state.is_own_or_committed(self.client, writer)).cloned()
    }

    pub(super) fn is_being_written(&self, index: &IndexLayout, key: &Key) -> bool {
        self.kernel.implicit_owner(self.client, index, key).is_some()
    }

    /// Whether this is a serial rerun of a statement that skipped the row.
    pub(super) fn was_skipped(&self, index: &IndexLayout, key: &Key) -> bool {
        self.to_repeat.as_ref().is_some_and(|nontransactional| {
            let version = self.current_version(index, key, RecordStatus::Skipped);
            version.is_some_and(|version| nontransactional.skipped.contains(&version.row))
        })
    }

    /// MariaDB does not unlock a row that the transaction itself wrote. One without an id takes a row
    /// for its own if a rollback has left that without a writer's id, which depends on purge.
    pub(super) fn may_mistake_for_own(&self, index: &IndexLayout, key: &Key) -> bool {
        self.model.flavor.early_unlock_races_purge
            && !self.state().txn(self.client).has_id()
            && self.state().row(index, key).restored
    }
}

//! The undo log: what a transaction has changed, so that it can be taken back, newest first.

use simdb_models::id::ClientId;

use super::kernel::Kernel;
use super::layout::{Boundary, IndexLayout, Key, Page};
use super::lock::Spot;
use super::storage::changes_size;
use super::yield_points::YieldPoint;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Undo {
    pub page: Page,
    pub key: Key,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    Inserted,
    /// A clustered record got a version.
    Versioned,
    /// A secondary entry got its delete mark.
    Marked,
    /// A secondary entry lost its delete mark.
    Revived,
}

/// Whether the transaction goes on after the undoing, with its stored locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rollback {
    Partial,
    Whole,
}

impl Kernel<'_, '_> {
    /// Shortens the client's undo log to this length. False if it stopped early to let others run.
    pub fn undo_to(&mut self, client: ClientId, length: usize, rollback: Rollback) -> bool {
        while self.state.txn(client).undo.len() > length {
            let waiters = self.state.waits.all().len();
            let undo = self.state.txn_mut(client).undo.pop().expect("the log is longer");
            self.undo_change(client, &undo, rollback);
            let woke_waiters = self.state.waits.all().len() < waiters;
            if self.model.yield_points.contains(YieldPoint::Undo { woke_waiters })
                && self.state.txn(client).undo.len() > length
                && self.should_yield(client)
            {
                return false;
            }
        }
        true
    }

    fn undo_change(&mut self, client: ClientId, undo: &Undo, rollback: Rollback) {
        let (index, key) = (self.model.layout.index(undo.page), &undo.key);
        if rollback == Rollback::Partial
            && self.model.flavor.partial_rollback_keeps_locks
            && !self.state.sessions.of(client).skips_gap_locks()
            && undo.change != Change::Marked
        {
            self.make_explicit(client, index.page, key);
        }
        self.note_change(client, index, key);
        if index.clustered {
            let newest = self.state.row(index, key).newest();
            let (row, number) = (newest.row, newest.number);
            self.state.history.undo(index.table, row, number);
        }
        match undo.change {
            Change::Inserted => self.remove_record(index, key),
            Change::Versioned => self.drop_version(index, key),
            Change::Marked | Change::Revived => {
                self.state.records_mut(index).edit(index, key).delete_marked =
                    undo.change == Change::Revived;
            }
        }
    }

    pub fn remove_record(&mut self, index: &IndexLayout, key: &Key) {
        self.note_entry(index, key);
        let records = self.state.records_mut(index);
        records.remove(index, key);
        let next = Spot::of(index, records.above(index, &Boundary::after(key.clone())));
        self.join_gaps(index.page, &Spot::Record(key.clone()), &next);
        self.note_joined_gap(index, &next);
    }

    fn drop_version(&mut self, index: &IndexLayout, key: &Key) {
        let record = self.state.records_mut(index).edit(index, key);
        let dropped = record.versions.pop().expect("the undo log names a version");
        record.delete_marked = record.newest().deleted;
        record.restored =
            record.newest().writer.is_none() && self.model.flavor.early_unlock_races_purge;
        if changes_size(&dropped.values, &record.newest().values) {
            self.move_record(index.page, &Spot::Record(key.clone()));
        }
    }
}

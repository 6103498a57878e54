//! Forgets the SIREAD locks, and the orders among readers, that no check of SSI's will use.
//!
//! A SIREAD lock has one effect: a later write to its target by another transaction notes a conflict
//! with its holder. A lock is *inert* if no other client has a statement that can make such a write.
//!
//! - A write goes through the holders of its target in the order in which they came, which decides the
//!   pivot that is doomed. No write ever meets an inert lock, so those can stand in any order.
//! - A running transaction's inert locks stay, because they count towards a promotion to a page lock. A
//!   committed transaction takes no more locks, so its inert ones go. So do its locks on versions that
//!   a committed write has replaced, as nobody can write those again.
//! - A committed reader cannot be doomed. So its place among the readers decides only which conflicts a
//!   failing write notes before it fails. Those go with the writer, unless a savepoint lets it go on.
//! - A committed transaction's list of earlier commits is read only when it is the reader of a
//!   conflict. With no lock and no conflict left, it cannot become one.
//! - The order of readers matters where dooming one pivot spares the next. If every write is an UPDATE
//!   that scans the one written table, a committing writer has read what each of its pivots wrote. It
//!   closes their structures itself, and all are doomed in any order.

use std::collections::BTreeMap;

use simdb_models::id::{ClientId, RowId, TableId, TxnId};
use simdb_models::schema::Schema;

use super::workload::Workload;
use crate::postgres::ssi::{Phase, Siread, SireadTarget, Ssi};
use crate::postgres::state::State;

/// The clients that can overwrite each row of the keyed tables.
pub struct RowWriters(BTreeMap<(TableId, RowId), Vec<ClientId>>);

impl RowWriters {
    /// `start` is what the setup left. No step adds a row to a keyed table.
    pub fn of(schema: &Schema, workload: &Workload, start: &State) -> RowWriters {
        let mut writers = BTreeMap::new();
        for table in schema.table_ids().filter(|&table| workload.table(table).is_keyed) {
            for (row, version) in start.heap(table).versions() {
                writers.insert((table, row), workload.writers_of(table, &version.values));
            }
        }
        RowWriters(writers)
    }
}

/// What is known about the writes that a SIREAD lock can meet.
pub struct SireadAnalysis<'a> {
    pub workload: &'a Workload,
    pub row_writers: &'a RowWriters,
}

impl SireadAnalysis<'_> {
    fn is_inert(&self, lock: &Siread) -> bool {
        if let SireadTarget::Version(tid) = lock.target
            && let Some(writers) = self.row_writers.0.get(&(lock.table, tid.row))
        {
            return writers.iter().all(|&writer| writer == lock.holder.client());
        }
        !self.workload.table(lock.table).may_overwrite(lock.target)
    }

    /// Puts each target's inert locks after its others, and in the order of their holders. Only the
    /// locks of the client that has just moved can be out of place.
    pub fn sort_inert_locks(&self, state: &mut State, moved: ClientId) {
        let place = |lock: &Siread| self.is_inert(lock).then_some(lock.holder);
        let is_misplaced = |pair: &[Siread]| {
            pair[1].holder.client() == moved
                && have_one_target(&pair[0], &pair[1])
                && place(&pair[0]) > place(&pair[1])
        };
        if state.ssi.locks.windows(2).any(is_misplaced) {
            let by_target = state.ssi.edit().locks.chunk_by_mut(have_one_target);
            by_target.for_each(|locks| locks.sort_by_key(place));
        }
    }

    /// Forgets what no check will read about the committed transactions. It is sound only if a
    /// transaction cannot go on after a failed statement.
    pub fn forget_committed_readers(&self, state: &mut State) {
        let committed = state
            .ssi
            .participants
            .iter()
            .filter(|participant| participant.phase == Phase::Committed);
        let committed: Vec<TxnId> = committed.map(|participant| participant.txn).collect();
        // `None` sorts first, so the others stay ahead and in the order in which they came.
        let rank = |txn: &TxnId| committed.iter().position(|other| other == txn);

        let (heaps, transactions) = (&state.heaps, &state.transactions);
        let is_on_replaced_version = |lock: &Siread| {
            let heap = &heaps[lock.table.index()].heap;
            matches!(lock.target, SireadTarget::Version(tid) if !heap.has(tid) || !transactions.is_current(heap.version(tid)))
        };
        let Ssi { participants, locks } = state.ssi.edit();
        locks.retain(|lock| {
            rank(&lock.holder).is_none() || !(self.is_inert(lock) || is_on_replaced_version(lock))
        });
        for locks in locks.chunk_by_mut(have_one_target) {
            locks.sort_by_key(|lock| (self.is_inert(lock), rank(&lock.holder)));
        }
        participants.iter_mut().for_each(|participant| participant.in_conflicts.sort_by_key(rank));

        for at in 0..participants.len() {
            let txn = participants[at].txn;
            let can_be_reader = || {
                locks.iter().any(|lock| lock.holder == txn)
                    || participants
                        .iter()
                        .any(|participant| participant.in_conflicts.contains(&txn))
            };
            if participants[at].phase == Phase::Committed && !can_be_reader() {
                participants[at].earlier_commits.clear();
            }
        }
    }
}

/// Puts the holders of each target, and the readers of each writer, in the order of their names.
pub fn forget_reader_order(state: &mut State) {
    let Ssi { participants, locks } = &*state.ssi;
    if locks.is_sorted() && participants.iter().all(|one| one.in_conflicts.is_sorted()) {
        return;
    }
    let Ssi { participants, locks } = state.ssi.edit();
    locks.sort_unstable();
    participants.iter_mut().for_each(|participant| participant.in_conflicts.sort_unstable());
}

/// Puts the holders of each target in these tables in the order of their names.
pub fn forget_holder_order(state: &mut State, is_forgotten: impl Fn(TableId) -> bool) {
    let is_misplaced = |pair: &[Siread]| pair[0] > pair[1] && is_forgotten(pair[0].table);
    if state.ssi.locks.windows(2).any(is_misplaced) {
        let by_table = state.ssi.edit().locks.chunk_by_mut(|one, other| one.table == other.table);
        by_table.filter(|locks| is_forgotten(locks[0].table)).for_each(<[Siread]>::sort_unstable);
    }
}

fn have_one_target(one: &Siread, other: &Siread) -> bool {
    (one.table, one.target) == (other.table, other.target)
}

//! SIREAD locks: notes of what a transaction has read. They block nobody.
//!
//! A sequential scan locks the table. An index scan locks each version that it fetches, and the index
//! page, which here is the whole index: an insert of any key conflicts with it. Coarse locks are why
//! transactions on unrelated rows can fail. Source: `PredicateLockAcquire`.

use simdb_models::id::{IndexId, TableId, TxnId};

use super::Ssi;
use crate::postgres::storage::Tid;

/// The server's `max_pred_locks_per_page`. One more version, and the whole page is locked instead.
const VERSIONS_PER_PAGE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SireadTarget {
    Version(Tid),
    HeapPage,
    Table,
    IndexPage(IndexId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Siread {
    pub table: TableId,
    pub target: SireadTarget,
    pub holder: TxnId,
}

impl Siread {
    fn covers(&self, other: &Siread) -> bool {
        let is_finer = matches!(
            (self.target, other.target),
            (SireadTarget::Table, SireadTarget::HeapPage)
                | (SireadTarget::Table | SireadTarget::HeapPage, SireadTarget::Version(_))
        );
        (self.table, self.holder) == (other.table, other.holder)
            && (is_finer || self.target == other.target)
    }
}

impl Ssi {
    /// False if the holder takes no part, or has a lock that covers this one.
    pub fn needs(&self, lock: &Siread) -> bool {
        self.participant(lock.holder).is_some_and(|participant| participant.is_running())
            && !self.locks.iter().any(|held| held.covers(lock))
    }

    /// The lock, or the coarser one that is taken in its place.
    pub fn promoted(&self, lock: Siread) -> Siread {
        let page = Siread { target: SireadTarget::HeapPage, ..lock };
        let versions = self.locks.iter().filter(|held| page.covers(held)).count();
        if page.covers(&lock) && versions >= VERSIONS_PER_PAGE { page } else { lock }
    }

    /// Replaces the holder's finer locks. It goes last among the locks on its target, and a writer checks
    /// them in that order, which decides the pivot that is doomed.
    pub fn lock(&mut self, lock: Siread) {
        let place = |lock: &Siread| (lock.table, lock.target);
        self.locks.retain(|held| !lock.covers(held));
        self.locks.insert(self.locks.partition_point(|held| place(held) <= place(&lock)), lock);
    }

    /// A writer's row lock now protects the version, so its SIREAD lock is needless.
    pub fn unlock(&mut self, table: TableId, target: SireadTarget, holder: TxnId) {
        self.locks.retain(|held| (held.table, held.target, held.holder) != (table, target, holder));
    }

    /// The targets in the table's heap that anybody has locked.
    pub fn heap_targets(&self, table: TableId) -> Vec<SireadTarget> {
        let locks = self.locks.iter().filter(|lock| lock.table == table);
        let mut targets: Vec<SireadTarget> = locks.map(|lock| lock.target).collect();
        targets.retain(|target| !matches!(target, SireadTarget::IndexPage(_)));
        targets.dedup();
        targets
    }

    /// DDL has done away with these targets, so their holders lock the whole table instead.
    /// Source: `TransferPredicateLocksToHeapRelation`.
    pub fn transfer_to_table(&mut self, table: TableId, is_gone: impl Fn(SireadTarget) -> bool) {
        let moves = |lock: &mut Siread| {
            lock.table == table && lock.target != SireadTarget::Table && is_gone(lock.target)
        };
        for lock in self.locks.extract_if(.., moves).collect::<Vec<_>>() {
            let coarse = Siread { target: SireadTarget::Table, ..lock };
            if !self.locks.contains(&coarse) {
                self.lock(coarse);
            }
        }
    }

    pub fn holders(&self, table: TableId, target: SireadTarget) -> Vec<TxnId> {
        let on_target =
            self.locks.iter().filter(|lock| (lock.table, lock.target) == (table, target));
        on_target.map(|lock| lock.holder).collect()
    }
}

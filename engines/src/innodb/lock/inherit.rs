//! What becomes of locks when a record is inserted, removed or moved.
//!
//! A gap is named after the record above it, so an insert splits a gap and a removal joins two. Either
//! way, whoever kept inserts out of some range must go on keeping them out.

use simdb_models::event::LockReason;
use simdb_models::id::ClientId;
use smallvec::SmallVec;

use super::{Kind, Mode, RecordLock, Spot};
use crate::footprint::Use;
use crate::innodb::ending::Task;
use crate::innodb::flavor::ReadCommittedInheritance;
use crate::innodb::kernel::Kernel;
use crate::innodb::layout::Page;
use crate::innodb::notes::Part;

/// One lock on a record: its owner, the lock, and whether it is waiting.
type Held = (ClientId, RecordLock, bool);

impl Kernel<'_, '_> {
    /// `new` was inserted below `next`. Source: `lock_rec_inherit_to_gap_if_gap_lock`.
    pub fn split_gap(&mut self, page: Page, new: &Spot, next: &Spot) {
        for (owner, lock, _) in self.locks_on(page, next) {
            if lock.kind.holds_gap() {
                self.inherit_gap_lock(owner, &lock, new);
            }
        }
    }

    /// `removed` was below `next`. Its locks become gap locks, even those that were still waiting,
    /// which is why two inserts that wait for one key deadlock when its first insert is undone.
    /// Source: `lock_rec_inherit_to_gap`.
    pub fn join_gaps(&mut self, page: Page, removed: &Spot, next: &Spot) {
        for (owner, lock, waiting) in self.take_locks(page, removed) {
            if lock.kind != Kind::Insert && self.inherits(owner, lock.mode) {
                self.inherit_gap_lock(owner, &lock, next);
            }
            if waiting {
                self.state.waits.end(owner);
            }
        }
    }

    /// An update that changes a row's size deletes and inserts its record, and parks the locks on the
    /// infimum meanwhile. Each waiter gets a new struct both ways, and so weighs two more.
    /// Source: `lock_rec_store_on_page_infimum`.
    pub fn move_record(&mut self, page: Page, spot: &Spot) {
        self.state.notes.uses(Part::Queue(page, spot), Use::Exclusive);
        for (from, to) in [(spot, &Spot::Infimum), (&Spot::Infimum, spot)] {
            for (owner, lock, waiting) in self.take_locks(page, from) {
                let moved = RecordLock { spot: to.clone(), ..lock };
                match waiting {
                    true => self.store_waiting(owner, &moved),
                    false => self.store(owner, &moved, None),
                }
            }
        }
    }

    /// Below REPEATABLE READ a transaction inherits no gap locks, except those that keep a key
    /// unique.
    fn inherits(&self, owner: ClientId, mode: Mode) -> bool {
        let session = self.state.sessions.of(owner);
        let Some(txn) = &session.txn else { return false };
        !session.skips_gap_locks()
            || match self.model.flavor.read_committed_inheritance {
                ReadCommittedInheritance::AfterDuplicateCheck => txn.checks_duplicates,
                ReadCommittedInheritance::ModeOfDuplicateChecks => {
                    txn.checks_duplicates == (mode == Mode::Exclusive)
                }
            }
    }

    fn inherit_gap_lock(&mut self, owner: ClientId, lock: &RecordLock, heir: &Spot) {
        let gap = RecordLock::new(lock.page, heir.clone(), lock.mode, Kind::Gap);
        let is_new = !self.state.queue(gap.page).covers(owner, heir, gap.mode, gap.kind);
        self.store(owner, &gap, None);
        if is_new && !self.has_task(owner, Task::Abort) {
            self.report_lock(owner, &gap, LockReason::Inherited);
        }
    }

    fn locks_on(&self, page: Page, spot: &Spot) -> SmallVec<[Held; 2]> {
        let queue = self.state.queue(page).on(spot);
        queue.map(|(_, lock)| (lock.owner, lock.lock_on(page, spot), lock.waiting)).collect()
    }

    /// Clears the spot from every struct. One that was waiting stays behind, empty.
    fn take_locks(&mut self, page: Page, spot: &Spot) -> SmallVec<[Held; 2]> {
        let taken = self.locks_on(page, spot);
        taken.iter().for_each(|(owner, lock, _)| self.note_struct(*owner, lock));
        if !taken.is_empty() {
            for lock in self.state.queue_mut(page).structs.iter_mut().filter(|lock| lock.has(spot))
            {
                lock.clear(spot);
                lock.waiting = false;
            }
        }
        taken
    }
}

//! Taking a lock.
//!
//! A request first stores the implicit lock of whoever wrote the record, so that there is something to
//! queue behind. It ends there if the transaction already holds as much. Otherwise it is granted, or
//! joins the record's queue behind the first lock that it conflicts with.

use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::{ClientId, TableId};

use super::queue::LockStruct;
use super::{Kind, Mode, RecordLock, Spot};
use crate::footprint::Use;
use crate::innodb::describe;
use crate::innodb::flavor::{Queueing, UpgradePasses};
use crate::innodb::kernel::Kernel;
use crate::innodb::layout::{IndexLayout, Key};
use crate::innodb::notes::Part;

/// What a request does if it conflicts, and if it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitPolicy {
    Wait,
    /// Leaves nothing behind where it would have to wait.
    Try,
    /// Made before a write, which will hold the record implicitly. It stores nothing if it passes.
    Check,
}

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    New,
    /// The transaction already had a lock that covers it, or needs none stored.
    Held,
    /// This client has a conflicting lock, and the policy was `Try` or the session never waits.
    Busy(ClientId),
    Queued,
    /// The row has changed since the transaction's view was made: error 1020.
    Changed,
}

impl Kernel<'_, '_> {
    /// Takes IS or IX.
    pub fn lock_table(&mut self, client: ClientId, table: TableId, mode: Mode) {
        let txn = self.state.txn(client);
        if txn.table_locks.iter().any(|&(held, as_mode)| held == table && as_mode >= mode) {
            return;
        }
        if mode == Mode::Exclusive && !txn.has_id() && self.model.tracks_age() {
            self.note_older_writers(client);
        }
        let locks = &mut self.state.txn_mut(client).table_locks;
        locks.push((table, mode));
        locks.sort_unstable();
    }

    /// Source: `lock_rec_lock`, and the `lock_*_check_and_lock` functions that lead to it.
    pub fn request(
        &mut self,
        client: ClientId,
        mut lock: RecordLock,
        policy: WaitPolicy,
        why: LockReason,
    ) -> Grant {
        self.note_request(client, &lock);
        if lock.kind != Kind::Insert {
            if let Some(settled) = self.check_last_writer(client, &lock, policy) {
                return settled;
            }
            let queue = self.state.queue(lock.page);
            let has = |kind| queue.covers(client, &lock.spot, lock.mode, kind);
            if lock.kind == Kind::NextKey && lock.spot != Spot::Supremum && has(Kind::Record) {
                lock.kind = Kind::Gap;
            }
            if has(lock.kind) {
                return Grant::Held;
            }
        }
        let queue = self.state.queue(lock.page);
        let (blocker, first_passed) = self.first_conflict(client, &lock, queue.structs.len());
        if blocker.is_some() {
            self.state.notes.uses(Part::Queue(lock.page, &lock.spot), Use::Exclusive);
        }
        match (blocker, policy) {
            (Some(blocker), WaitPolicy::Try) => Grant::Busy(blocker),
            (Some(blocker), _) if self.state.sessions.of(client).time_limits.never_waits() => {
                Grant::Busy(blocker)
            }
            (Some(first), _) => {
                // A table's locks are searched from the last. Source: `lock_table_other_has_incompatible`.
                let is_on_table = why == LockReason::AutoIncrement;
                let last = self
                    .state
                    .queue(lock.page)
                    .on(&lock.spot)
                    .rfind(|(_, other)| is_on_table && other.blocks(client, &lock));
                let blocker = last.map_or(first, |(_, other)| other.owner);
                self.enqueue(client, &lock, blocker, why);
                Grant::Queued
            }
            (None, WaitPolicy::Check) if first_passed.is_none() => Grant::Held,
            (None, _) => {
                self.store(client, &lock, first_passed);
                self.note_grant(&lock);
                self.report_lock(client, &lock, why);
                Grant::New
            }
        }
    }

    /// The owner of the first lock before position `end` that the request must wait for, and the
    /// position of the first waiter that it passes.
    ///
    /// A request waits behind waiting locks too, or a stream of readers could starve a writer. But one
    /// who holds a record and wants it exclusively may pass those who wait for it, since they are
    /// waiting for this very transaction.
    pub(super) fn first_conflict(
        &self,
        client: ClientId,
        lock: &RecordLock,
        end: usize,
    ) -> (Option<ClientId>, Option<usize>) {
        let queue = self.state.queue(lock.page);
        let passes = |other: &LockStruct| {
            let may_pass = match self.model.flavor.upgrade_passes {
                UpgradePasses::Nobody => false,
                UpgradePasses::ExclusiveWaiters => other.mode == Mode::Exclusive,
                UpgradePasses::AllWaiters => true,
            };
            other.waiting && may_pass && queue.is_upgrade(client, lock)
        };
        let mut first_passed = None;
        for (at, other) in queue.on(&lock.spot).take_while(|(at, _)| *at < end) {
            if other.blocks(client, lock) {
                if !passes(other) {
                    return (Some(other.owner), None);
                }
                first_passed = first_passed.or(Some(at));
            }
        }
        (None, first_passed)
    }

    /// Stores the implicit lock of the record's last writer, or fails if that writer committed
    /// after the view was made. `Some` if the request ends here.
    fn check_last_writer(
        &mut self,
        client: ClientId,
        lock: &RecordLock,
        policy: WaitPolicy,
    ) -> Option<Grant> {
        let (index, key) = (self.model.layout.page(lock.page).1?, lock.spot.key()?);
        if policy == WaitPolicy::Check && !index.clustered {
            // The requester holds the row, so nobody else can hold the entry implicitly.
            return None;
        }
        self.note_presumption(client, index, key);
        match self.implicit_owner(client, index, key) {
            Some(owner) if owner == client && !self.model.flavor.stores_own_implicit_lock => {
                (lock.kind == Kind::Record).then_some(Grant::Held)
            }
            Some(owner) => {
                self.make_explicit(owner, index.page, key);
                None
            }
            None if index.clustered && lock.kind.holds_record() => {
                self.changed_since_view(client, index, key).then_some(Grant::Changed)
            }
            None => None,
        }
    }

    /// Source: MariaDB, `lock_clust_rec_read_check_and_lock`.
    fn changed_since_view(&mut self, client: ClientId, index: &IndexLayout, key: &Key) -> bool {
        let session = self.state.sessions.of(client);
        let Some(view) = session.view().filter(|_| session.snapshot_isolation) else {
            return false;
        };
        let newest = self.state.row(index, key).newest();
        let Some(writer) = newest.writer.filter(|writer| view.committed_since(*writer)) else {
            return false;
        };
        let (table, row) = (index.table, newest.values.clone());
        self.emit(client, |_, _| EventKind::ChangedSinceSnapshot { table, row, writer });
        true
    }

    /// Stores a granted lock, in a struct that the owner has if it can.
    pub(super) fn store(&mut self, owner: ClientId, lock: &RecordLock, passed: Option<usize>) {
        self.put_in_struct(owner, lock, passed);
        self.note_struct(owner, lock);
    }

    fn put_in_struct(&mut self, owner: ClientId, lock: &RecordLock, passed: Option<usize>) {
        if let Some(at) = self.state.queue(lock.page).similar(self.model.flavor, owner, lock) {
            let queue = self.state.queue_mut(lock.page);
            queue.structs[at].add(&lock.spot);
            if queue.on(&lock.spot).any(|(ahead, other)| ahead < at && other.waiting) {
                queue.move_to(at, 0);
            }
            return;
        }
        let new = LockStruct::new(owner, self.struct_count(owner), lock, false);
        let structs = &mut self.state.queue_mut(lock.page).structs;
        match self.model.flavor.queueing {
            Queueing::ContentionAware => structs.insert(0, new),
            Queueing::FirstCome => structs.insert(passed.unwrap_or(structs.len()), new),
        }
    }

    /// A waiting lock always gets a struct of its own, at the back.
    pub(super) fn store_waiting(&mut self, owner: ClientId, lock: &RecordLock) {
        let new = LockStruct::new(owner, self.struct_count(owner), lock, true);
        self.state.queue_mut(lock.page).structs.push(new);
        self.note_struct(owner, lock);
    }

    fn enqueue(&mut self, client: ClientId, lock: &RecordLock, blocker: ClientId, why: LockReason) {
        self.emit(client, |model, state| describe::wait(model, state, client, lock, why));
        self.store_waiting(client, lock);
        self.begin_wait(client, lock.page, blocker, why);
    }

    pub(super) fn struct_count(&self, client: ClientId) -> u16 {
        let structs = self.state.queues.iter().flat_map(|queue| queue.structs());
        structs.filter(|lock| lock.owner == client).count() as u16
    }

    pub fn report_lock(&mut self, client: ClientId, lock: &RecordLock, why: LockReason) {
        self.emit(client, |model, state| EventKind::Locked {
            lock: describe::lock(model, state, lock),
            why,
        });
    }
}

impl LockStruct {
    /// Whether the client's request, on a spot that this struct has, conflicts with it.
    pub fn blocks(&self, client: ClientId, wanted: &RecordLock) -> bool {
        self.owner != client && wanted.waits_for(self.mode, self.kind)
    }
}

//! Taking a lock.
//!
//! Most locks are never stored. A transaction holds an *implicit* X lock on each record that it
//! wrote, and anybody can tell from the record's writer. Only when a request meets such a record is
//! that lock stored, so that there is something to queue behind.

use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::{ClientId, TableId};

use super::queue::LockStruct;
use super::{Kind, Mode, RecordLock, Spot};
use crate::innodb::describe;
use crate::innodb::flavor::Queueing;
use crate::innodb::layout::{IndexLayout, Key, Page};
use crate::innodb::state::{Clients, Kernel};
use crate::innodb::storage::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    Wait,
    /// Leaves nothing behind where it would have to wait.
    Try,
    /// Made before a write, which will hold the record implicitly. It stores nothing if it passes.
    Check,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    New,
    /// The transaction had as much already, or needs nothing stored.
    Held,
    /// A `Try` that this client is in the way of.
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
            let mut elders = Clients::default();
            let has_id = |other: &ClientId| {
                self.state.session(*other).txn.as_ref().is_some_and(|txn| txn.has_id())
            };
            self.state.clients().filter(has_id).for_each(|other| elders.insert(other));
            self.state.txn_mut(client).elders = elders;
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
        manner: Manner,
        why: LockReason,
    ) -> Grant {
        if lock.kind != Kind::Insert {
            if let Some(settled) = self.meet_writer(client, &lock, manner) {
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
        match (blocker, manner) {
            (Some(blocker), Manner::Try) => Grant::Busy(blocker),
            (Some(blocker), _) => {
                self.enqueue(client, &lock, blocker, why);
                Grant::Queued
            }
            (None, Manner::Check) if first_passed.is_none() => Grant::Held,
            (None, _) => {
                self.store(client, &lock, first_passed);
                self.report_lock(client, &lock, why);
                Grant::New
            }
        }
    }

    /// The owner of the first lock before position `end` that the request must wait for, and the
    /// position of the first waiter that it passes.
    ///
    /// A request waits behind waiting locks too, or a stream of readers could starve a writer. But one
    /// who holds a record and wants it exclusively passes those who wait for it, since they are waiting
    /// for this very transaction.
    pub(super) fn first_conflict(
        &self,
        client: ClientId,
        lock: &RecordLock,
        end: usize,
    ) -> (Option<ClientId>, Option<usize>) {
        let queue = self.state.queue(lock.page);
        let passes = |other: &LockStruct| {
            other.waiting
                && (other.mode == Mode::Exclusive
                    || self.model.flavor.upgrade_passes_shared_waiters)
                && queue.is_upgrade(client, lock)
        };
        let mut first_passed = None;
        for (at, other) in queue.on(&lock.spot).take_while(|(at, _)| *at < end) {
            if other.is_in_the_way(client, lock) {
                if !passes(other) {
                    return (Some(other.owner), None);
                }
                first_passed = first_passed.or(Some(at));
            }
        }
        (None, first_passed)
    }

    /// Deals with whoever wrote the record last. `Some` if that settles the request.
    fn meet_writer(
        &mut self,
        client: ClientId,
        lock: &RecordLock,
        manner: Manner,
    ) -> Option<Grant> {
        let (index, key) = (self.model.layout.page(lock.page).1?, lock.spot.key()?);
        if manner == Manner::Check && !index.clustered {
            // The requester holds the row, so nobody else can hold the entry implicitly.
            return None;
        }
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
        let session = self.state.session(client);
        let Some(view) = session.view().filter(|_| session.snapshot_isolation) else {
            return false;
        };
        let newest = self.state.row(index, key).newest();
        let Some(writer) = newest.writer.filter(|writer| view.committed_too_late(*writer)) else {
            return false;
        };
        let (table, row) = (index.table, newest.values.clone());
        self.emit(client, |_, _| EventKind::ChangedSinceSnapshot { table, row, writer });
        true
    }

    /// The open transaction that wrote this version of a row, or that inserted, marked or unmarked this
    /// secondary entry. An entry does not say who did, so it is worked out from the row's versions.
    /// Source: `row_vers_impl_x_locked`.
    pub fn implicit_owner(
        &self,
        asker: ClientId,
        index: &IndexLayout,
        key: &Key,
    ) -> Option<ClientId> {
        let row = self.state.row(self.model.layout.clustered(index.table), &index.row_key(key));
        let writer = row.newest().writer.filter(|writer| self.state.is_open(*writer))?;
        if index.clustered || (writer.client() == asker && self.presumes_own_entry(index.page)) {
            return Some(writer.client());
        }
        let marked = self.state.records(index).get(index, key)?.marked;
        let entry_of = |version: &Version| {
            let entry = index.key(self.model.server(), version.live_values()?, &row.key).ok()?;
            index.compare(&entry, key).is_eq().then_some(entry)
        };
        let first_own = row.versions.iter().position(|version| version.writer == Some(writer))?;
        let mut earlier = (first_own..row.versions.len())
            .map(|own| own.checked_sub(1).and_then(|before| entry_of(&row.versions[before])));
        let now = entry_of(row.newest());
        let changed = earlier.any(|entry| match entry {
            Some(entry) => marked || now.as_ref().is_some_and(|now| *now != entry),
            None => !marked,
        });
        changed.then_some(writer.client())
    }

    /// MariaDB takes the writer of a row for the owner of all its entries, unless it can see at a
    /// glance that everybody who changed the index has ended. Source: `lock_sec_rec_some_has_impl`.
    fn presumes_own_entry(&self, page: Page) -> bool {
        let mut open = self.state.sessions.iter().filter_map(|session| session.txn.as_ref());
        open.any(|txn| txn.outdated_pages.contains(&page))
    }

    /// Notes that a secondary index now carries this transaction's id as its highest.
    pub fn note_change_of(&mut self, client: ClientId, page: Page) {
        if !self.model.tracks_age() {
            return;
        }
        let elders = self.state.txn(client).elders;
        for other in
            self.state.clients().filter(|other| *other == client || elders.contains(*other))
        {
            if let Err(at) = self.state.txn(other).outdated_pages.binary_search(&page) {
                self.state.txn_mut(other).outdated_pages.insert(at, page);
            }
        }
    }

    /// Stores a writer's implicit lock, unless it has as much.
    pub fn make_explicit(&mut self, owner: ClientId, page: Page, key: &Key) {
        let lock = RecordLock::of_writer(page, key);
        if !self.state.queue(page).covers(owner, &lock.spot, lock.mode, lock.kind) {
            self.store(owner, &lock, None);
        }
    }

    /// Stores a granted lock, in a struct that the owner has if it can.
    pub(super) fn store(&mut self, owner: ClientId, lock: &RecordLock, passed: Option<usize>) {
        let queueing = self.model.flavor.queueing;
        if let Some(at) = self.state.queue(lock.page).similar(queueing, owner, lock) {
            let queue = self.state.queue_mut(lock.page);
            queue.structs[at].add(&lock.spot);
            if queue.on(&lock.spot).any(|(ahead, other)| ahead < at && other.waiting) {
                queue.move_to(at, 0);
            }
            return;
        }
        let new = LockStruct::new(owner, self.struct_count(owner), lock, false);
        let structs = &mut self.state.queue_mut(lock.page).structs;
        match queueing {
            Queueing::ContentionAware => structs.insert(0, new),
            Queueing::FirstCome => structs.insert(passed.unwrap_or(structs.len()), new),
        }
    }

    /// A waiting lock always gets a struct of its own, at the back.
    pub(super) fn store_waiting(&mut self, owner: ClientId, lock: &RecordLock) {
        let new = LockStruct::new(owner, self.struct_count(owner), lock, true);
        self.state.queue_mut(lock.page).structs.push(new);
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
    /// Whether the client's request, on a spot that this struct has, clashes with it.
    pub fn is_in_the_way(&self, client: ClientId, wanted: &RecordLock) -> bool {
        self.owner != client && wanted.waits_for(self.mode, self.kind)
    }
}

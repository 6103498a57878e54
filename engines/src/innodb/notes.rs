//! The notes from which a move's [footprint](crate::footprint) is made. No rule depends on them.

use simdb_models::history::Predicate;
use simdb_models::id::{ClientId, TableId, TxnId};
use simdb_models::value::Row;

use super::flavor::Queueing;
use super::kernel::Kernel;
use super::layout::{Boundary, IndexLayout, Key, Page};
use super::lock::{Kind, LockStruct, Mode, RecordLock, Spot};
use super::scan::IndexRange;
use super::storage::Record;
use crate::footprint::{RowSearch, Thing, Touch, Use, View};

/// The pieces of the state that moves can share.
#[derive(Clone, Copy, Hash)]
pub enum Part<'k> {
    /// The locks on one record and on the gap below it.
    Queue(Page, &'k Spot),
    /// A record's versions and delete mark, and whether its writer is still open.
    Record(Page, &'k Key),
    /// The order of the lock structs of one index.
    StructOrder(Page),
    /// The number and order of one client's structs. It shares them, and others who add one do not.
    Structs(ClientId),
    /// Who waits for whom, and since when. Until three clients meet at one record, each waiter has one possible
    /// blocker and each lock one taker, so the waits of unrelated clients decide nothing.
    Waits,
    /// The order of transaction ids, and the highest on each index page.
    Ages,
    /// How many rows a table has, for its costs.
    Size(TableId),
    HiddenKey(TableId),
    /// Which views hold purge back.
    OldestView,
    NamedLocks,
}

impl From<Part<'_>> for Thing {
    fn from(part: Part<'_>) -> Thing {
        match part {
            Part::Structs(client) => Thing::of(client, Part::Structs(ClientId::default())),
            Part::Waits => Thing::local(part),
            _ => Thing::new(part),
        }
    }
}

/// The values that the row had before the transaction wrote it, and all that it has had since.
fn values_written(row: &Record, txn: TxnId) -> impl Iterator<Item = &Row> {
    let first = row.versions.iter().position(|version| version.writer == Some(txn));
    row.versions[first.unwrap_or(0).saturating_sub(1)..].iter().map(|version| &version.values)
}

impl Kernel<'_, '_> {
    /// It depends on which records lie between these two. An empty key is an end of the index.
    pub fn note_span(&mut self, index: &IndexLayout, low: &Key, high: &Key) {
        if self.state.notes.are_taken() {
            self.state.notes.add(Touch::Spans(index.span(low, high)));
        }
    }

    /// A read without locks stops or pauses at the record with these values, so it matters what lies before it.
    pub fn note_stop(&mut self, index: &IndexLayout, range: &IndexRange, values: &Row) {
        if !range.is_unique(index) {
            self.state.notes.orders(values.iter().filter(|one| !range.start.prefix.contains(one)));
        }
    }

    /// It reads the record without a lock, and for a secondary entry the row behind it.
    fn note_read(&mut self, index: &IndexLayout, key: &Key) {
        if !self.state.notes.are_taken() {
            return;
        }
        self.state.notes.uses(Part::Record(index.page, key), Use::Shared);
        if !index.clustered {
            let clustered = self.model.layout.clustered(index.table);
            let row = self.state.row(clustered, &index.row_key(key)).key.clone();
            self.state.notes.uses(Part::Record(clustered.page, &row), Use::Shared);
        }
    }

    /// A search has come to the record, and will ask for its lock. A lock that it has already keeps all
    /// from changing but the row behind an entry, and the time at which a delete mark is purged.
    pub fn note_visit(&mut self, index: &IndexLayout, key: &Key, is_delete_marked: bool) {
        if is_delete_marked || !index.clustered {
            self.note_read(index, key);
        }
    }

    pub fn note_request(&mut self, client: ClientId, lock: &RecordLock) {
        if !self.state.notes.are_taken() {
            return;
        }
        let queue = self.state.queue(lock.page);
        let is_idle = match lock.kind {
            Kind::Insert => queue.on(&lock.spot).all(|(_, other)| other.kind == Kind::Record),
            Kind::Gap => false,
            kind => queue.covers(client, &lock.spot, lock.mode, kind),
        };
        if is_idle {
            return;
        }
        self.note_lock(lock);
        let (Some(index), Some(key)) = (self.model.layout.page(lock.page).1, lock.spot.key())
        else {
            return;
        };
        self.note_read(index, key);
        if index.clustered && self.state.sessions.of(client).snapshot_isolation {
            let predicate =
                Predicate { test: index.duplicate_test.clone(), arguments: key.clone() };
            self.note_view_read(client, RowSearch::for_key(index.table, predicate));
        }
    }

    /// The mover's request has been granted at once. Even on a delete mark that is a guard, since purge cannot
    /// come within the move.
    pub fn note_grant(&mut self, RecordLock { page, spot, mode, kind }: &RecordLock) {
        if kind.holds_record() && spot.key().is_some() {
            self.state.notes.guard(Part::Queue(*page, spot), *mode == Mode::Exclusive);
        }
    }

    /// The lock is asked for, stored or given up.
    pub fn note_lock(&mut self, lock: &RecordLock) {
        if !self.state.notes.are_taken() {
            return;
        }
        let RecordLock { page, spot, mode, kind } = lock;
        let queue = self.state.queue(*page);
        let faces_two = |waiter: &LockStruct| {
            let others = queue.on(spot).filter(|(_, held)| !held.waiting);
            let mut owners = others.map(|(_, held)| held.owner).filter(|by| *by != waiter.owner);
            owners.next().is_some_and(|first| owners.any(|owner| owner != first))
        };
        let waiters = || queue.on(spot).map(|(_, other)| other).filter(|other| other.waiting);
        let is_lenient = *kind != Kind::Insert
            && (*mode == Mode::Shared || *kind == Kind::Gap || *spot == Spot::Supremum);
        let how =
            if is_lenient && waiters().next().is_none() { Use::Shared } else { Use::Exclusive };
        let owners = queue.on(spot).map(|(_, other)| other.owner);
        let clients = owners.chain(self.state.notes.mover());
        let are_three = clients.fold(0_u128, |set, one| set | 1 << one.index()).count_ones() > 2;
        let faces_two = waiters().any(faces_two);
        if how == Use::Exclusive && are_three {
            self.state.notes.uses(Part::Waits, Use::Compares);
        }
        if faces_two {
            self.state.notes.uses(Part::StructOrder(*page), Use::Compares);
        }
        self.state.notes.uses(Part::Queue(*page, spot), how);
        if let Some(index) = self.model.layout.page(*page).1.filter(|_| *kind != Kind::Record) {
            self.note_gap_below(index, spot);
        }
    }

    fn note_gap_below(&mut self, index: &IndexLayout, spot: &Spot) {
        let high = spot.key().cloned().unwrap_or_default();
        let end = if high.is_empty() { Boundary::after } else { Boundary::before };
        let below = self.state.records(index).below(index, &end(high.clone()));
        let low = below.filter(|_| *spot != Spot::Padding).map(|record| record.key.clone());
        self.note_span(index, &low.unwrap_or_default(), &high);
    }

    /// One of the owner's structs has gained this lock, or has lost it to a record that goes.
    pub fn note_struct(&mut self, owner: ClientId, lock: &RecordLock) {
        self.note_lock(lock);
        self.state.notes.uses(Part::StructOrder(lock.page), Use::Joins);
        if self.state.notes.mover() == Some(owner) {
            self.state.notes.uses(Part::Structs(owner), Use::Shared);
        } else {
            // The owner's weight in a deadlock changes too.
            self.state.notes.uses(Part::Structs(owner), Use::Exclusive);
            self.state.notes.uses(Part::Waits, Use::Exclusive);
        }
    }

    /// These locks of the struct at this place are about to be given up.
    pub fn note_release(&mut self, page: Page, at: usize, only: Option<&Spot>) {
        if !self.state.notes.are_taken() {
            return;
        }
        let freed = self.state.queue(page).structs()[at].clone();
        for spot in only.map_or(&freed.spots[..], std::slice::from_ref) {
            self.note_lock(&freed.lock_on(page, spot));
        }
        self.state.notes.uses(Part::Structs(freed.owner), Use::Shared);
        // There a release looks at every waiter on the page, and may set off a search for deadlocks.
        if self.model.flavor.queueing == Queueing::FirstCome {
            self.state.notes.uses(Part::Waits, Use::Shared);
        }
        self.state.notes.unguard();
    }

    /// The client has just changed the record, or is about to take its change back.
    pub fn note_change(&mut self, client: ClientId, index: &IndexLayout, key: &Key) {
        if !self.state.notes.are_taken() {
            return;
        }
        self.state.notes.uses(Part::Record(index.page, key), Use::Exclusive);
        let clustered = self.model.layout.clustered(index.table);
        let row = self.state.row(clustered, &index.row_key(key));
        let whole_row = Part::Record(clustered.page, &row.key).into();
        if self.model.yield_points.quiet_changes {
            // A row that moves to another key has its new values in the history before any record has them.
            let txn = self.state.txn(client).id;
            let history = self.state.history.row(index.table, row.newest().row);
            let own = history.iter().flat_map(|row| &row.versions).filter(|one| one.txn == txn);
            let written = values_written(row, txn).chain(own.flat_map(|one| &one.values));
            let values: Vec<Row> = written.cloned().collect();
            let changes = values.into_iter().map(|row| Touch::Changes(index.table, Some(row)));
            changes.for_each(|touch| self.state.notes.add(touch));
        }
        let Some(record) = self.state.records(index).get(index, key) else { return };
        let (is_marked, was_live) = match &record.versions[..] {
            [.., before, _] => (record.delete_marked, !before.deleted),
            _ => (record.delete_marked, false),
        };
        if index.clustered && is_marked == was_live {
            self.state.notes.uses(Part::Size(index.table), Use::Additive);
        }
        if is_marked && self.model.purged_indexes.contains(&index.page) {
            let queue = Part::Queue(index.page, &Spot::Record(key.clone())).into();
            // A purge names its mark by the position in the index.
            self.state.notes.orders(key.iter());
            self.state.notes.leave_to_purge(Touch::Enters(index.span(key, key)));
            for thing in [queue, Part::Record(index.page, key).into()] {
                self.state.notes.leave_to_purge(Touch::Uses(thing, Use::Exclusive));
            }
            self.state.notes.leave_to_purge(Touch::Uses(whole_row, Use::Shared));
        }
    }

    /// The record has just come, or is about to go.
    pub fn note_entry(&mut self, index: &IndexLayout, key: &Key) {
        if self.state.notes.are_taken() {
            self.state.notes.add(Touch::Enters(index.span(key, key)));
            self.state
                .notes
                .uses(Part::Queue(index.page, &Spot::Record(key.clone())), Use::Exclusive);
        }
    }

    /// The record below `next` has gone. If the gap there is locked, it now keeps out more inserts.
    pub fn note_joined_gap(&mut self, index: &IndexLayout, next: &Spot) {
        let holds_gap = |lock: &LockStruct| !matches!(lock.kind, Kind::Record | Kind::Insert);
        if self.state.notes.are_taken()
            && self.state.queue(index.page).on(next).any(|(_, lock)| holds_gap(lock))
        {
            self.note_gap_below(index, next);
        }
    }

    /// Purge is about to remove the record. Whether it may depends on the row behind it too.
    pub fn note_purge(&mut self, index: &IndexLayout, key: &Key) {
        if self.state.notes.are_taken() {
            self.note_read(index, key);
            self.state.notes.uses(Part::Record(index.page, key), Use::Exclusive);
        }
    }

    pub fn note_commit(&mut self, client: ClientId) {
        if !self.state.notes.are_taken() {
            return;
        }
        let (txn, mut touches) = (self.state.txn(client), Vec::new());
        for undo in &txn.undo {
            let index = self.model.layout.index(undo.page);
            let Some(record) = self.state.records(index).get(index, &undo.key) else { continue };
            touches.push(Touch::Uses(Part::Record(undo.page, &record.key).into(), Use::Exclusive));
            let written = values_written(record, txn.id);
            touches.extend(written.map(|row| Touch::Commits(index.table, Some(row.clone()))));
            if record.delete_marked && self.model.purged_indexes.contains(&undo.page) {
                touches.push(Touch::Uses(Part::OldestView.into(), Use::Additive));
            }
        }
        touches.into_iter().for_each(|touch| self.state.notes.add(touch));
    }

    /// Whether a row's writer is taken to own this entry of it may depend on the ages of transactions.
    pub fn note_presumption(&mut self, asker: ClientId, index: &IndexLayout, key: &Key) {
        if !self.state.notes.are_taken() || index.clustered || !self.model.tracks_age() {
            return;
        }
        let row = self.state.row(self.model.layout.clustered(index.table), &index.row_key(key));
        let txn = self.state.txn(asker);
        if row.newest().writer == Some(txn.id)
            && !txn.undo.iter().any(|undo| undo.page == index.page)
        {
            self.state.notes.uses(Part::Ages, Use::Compares);
            self.state.notes.uses(Part::Ages, Use::Exclusive);
        }
    }

    fn view_of(&self, client: ClientId) -> Option<View> {
        let session = self.state.sessions.of(client);
        let txn = session.txn.as_ref().filter(|txn| txn.view.is_some())?;
        let origin = session.origin().filter(|_| !session.keeps_view()).unwrap_or(txn.id.0);
        Some(View { client, position: origin.position })
    }

    pub fn note_new_view(&mut self, client: ClientId) {
        if let Some(view) = self.view_of(client) {
            self.state.notes.add(Touch::Opens(view));
        }
    }

    pub fn note_view_read(&mut self, client: ClientId, search: RowSearch) {
        if let Some(view) = self.view_of(client) {
            self.state.notes.add(Touch::ReadsAt(view, search));
        }
    }

    /// A starting statement counts the records of these indexes.
    pub fn note_dives(&mut self, pages: Vec<Page>) {
        for index in pages.into_iter().map(|page| self.model.layout.index(page)) {
            self.note_span(index, &Key::default(), &Key::default());
            self.state.notes.uses(Part::Size(index.table), Use::Shared);
        }
    }
}

//! What a statement touches, for the move's [footprint](crate::footprint). No rule depends on it.

use simdb_models::history::Predicate;
use simdb_models::id::{IndexId, TableId, TxnId};
use simdb_models::profile::Server;
use simdb_models::schema::{Deferral, IndexMethod};
use simdb_models::sql::{LockStrength, WhenBusy};

use super::Backend;
use super::row_lock::RowLockRequest;
use super::unique::Key;
use crate::footprint::{IdleWait, RowSearch, Thing, Touch, Use, View};
use crate::plan::{Access, KeyRange};
use crate::postgres::locks::strengths_conflict;
use crate::postgres::notes::{Part, is_inserted_by};
use crate::postgres::planner::Path;
use crate::postgres::reduce::OrderObserver;
use crate::postgres::session::Session;
use crate::postgres::ssi::{Siread, SireadTarget};
use crate::postgres::storage::{Entry, Slot, Tid, Version, Xid};
use crate::postgres::yield_points::YieldPoint;

impl Backend<'_> {
    fn view(&self, slot: Slot) -> View {
        let lasts = slot == Slot::ACTIVE && self.characteristics.keeps_snapshot();
        let position = if lasts { self.txn.0.position } else { self.origin.position };
        View { client: self.client, position }
    }

    pub(super) fn note_snapshot(&mut self, slot: Slot) {
        self.state.notes.add(Touch::Opens(self.view(slot)));
    }

    /// A scan lists these versions, or the roots of these chains.
    pub(super) fn note_scan(&mut self, access: &Access<Path>, listed: impl Iterator<Item = Tid>) {
        if !self.state.notes.are_taken() {
            return;
        }
        let (table, slot) = (access.table, self.query.slot);
        // Whether SSI finds a conflict with a row's writer depends on whether the scan sees the write.
        let checks_every_row = self.is_serializable() && slot != Slot::ACTIVE;
        // What is materialized is listed once, and then tested against every outer row.
        let is_tested_once = !checks_every_row && !access.path.is_materialized;
        let predicate = self.frame.exact_predicate(access).filter(|_| is_tested_once);
        let search = RowSearch { table, predicate };
        if self.server.order_observers[table.index()] == OrderObserver::Scans {
            let heap = self.state.heap(table);
            // Under SSI any row can, and an index scan lists roots whose values are not those that it will see.
            let matters = |version: &&Version| {
                !heap.is_from_setup(version.placement.position)
                    && (self.yields_at(YieldPoint::HeapFetch)
                        || search.notices(Server::Postgres, Some(&version.values)))
            };
            let newest = listed.filter_map(|tid| match heap.has(tid) {
                true => Some(heap.version(tid)),
                false => heap.chain(tid.row)?.versions().last(),
            });
            let appended: Vec<&Version> = newest.filter(matters).collect();
            // Its own inserts lie in the order of their names.
            let is_own_insert = |one: &&Version| one.is_created_by(self.txn) && one.number == 0;
            if appended.len() > 1 && !appended.iter().all(is_own_insert) {
                self.state.notes.uses(Part::HeapOrder(table), Use::Compares);
            }
        }
        // What a cascade finds past the transaction's snapshot is then tested against that.
        if slot != Slot::ACTIVE && self.characteristics.keeps_snapshot() {
            self.state.notes.add(Touch::ReadsAt(self.view(Slot::ACTIVE), search.clone()));
        }
        self.state.notes.add(Touch::ReadsAt(self.view(slot), search));
    }

    /// An index scan will follow these entries in the order of their keys.
    pub(super) fn note_key_order<'e>(
        &mut self,
        ranges: &[KeyRange],
        entries: impl Iterator<Item = &'e Entry>,
    ) {
        let fixed = if let [only] = ranges { only.prefix.len() } else { 0 };
        self.state.notes.orders(entries.flat_map(|entry| entry.key.iter().skip(fixed)));
    }

    pub(super) fn note_key_search(&mut self, key: Key<'_>, entries: usize) {
        if !self.state.notes.are_taken() {
            return;
        }
        let test = self.catalog.layout(key.table).key_test(key.index).clone();
        let predicate = Predicate { test, arguments: key.values.clone() };
        let search = RowSearch::for_key(key.table, predicate);
        // An upsert goes on to ask whether its snapshot shows the row.
        if self.characteristics.keeps_snapshot() {
            self.state.notes.add(Touch::ReadsAt(self.view(Slot::ACTIVE), search.clone()));
        }
        self.state.notes.add(Touch::Peeks(search));
        let index = self.table(key.table).index_at(key.index);
        let speculates =
            |session: &Session| session.speculating.is_some_and(|(on, _)| on == key.table);
        let may_have_duplicates = !index.unique
            || index.deferral != Deferral::NotDeferrable
            || self.state.sessions.iter().any(speculates);
        if entries > 1 && may_have_duplicates {
            self.state.notes.uses(Part::HeapOrder(key.table), Use::Compares);
        }
        if entries > 0 && !index.unique {
            self.state.note_order_of_ids();
        }
    }

    /// The version gets an index entry or an `xmax`, or its upsert makes up its mind.
    pub(super) fn note_change(&mut self, table: TableId, tid: Tid) {
        if self.state.notes.are_taken() {
            let values = self.state.heap(table).version(tid).values.clone();
            self.state.notes.add(Touch::Changes(table, Some(values)));
        }
    }

    pub(super) fn note_append(&mut self, table: TableId) {
        let is_observed = self.server.order_observers[table.index()] == OrderObserver::Anybody;
        let how = if is_observed { Use::Exclusive } else { Use::Joins };
        self.state.notes.uses(Part::HeapOrder(table), how);
    }

    /// It asks for a lock on this version, or on the newest if it has none.
    pub(super) fn note_row_request(&mut self, request: RowLockRequest, tid: Tid, is_newest: bool) {
        if !self.state.notes.are_taken() {
            return;
        }
        let late_holders = Part::LateHolders(request.table, tid.row);
        if request.strength == LockStrength::KeyShare {
            self.state.notes.uses(late_holders, Use::Additive);
        }
        let chain = self.state.heap(request.table).chain_of(tid);
        let version = chain.version(tid.number);
        // Where its one holder has committed a write, the request can only learn that, and leave the queue. A
        // SELECT that has waited goes on to the later versions.
        if let [writer] = version.xmax[..]
            && !is_newest
            && !self.state.transactions.is_running(writer.xid)
            && strengths_conflict(writer.strength, request.strength)
            && writer.write.is_some()
            && self
                .state
                .sessions
                .of(self.client)
                .row_wait
                .as_ref()
                .is_none_or(|wait| wait.is_for(writer.xid) && !request.locks_later_versions)
        {
            if writer.strength < LockStrength::Update {
                self.state.notes.uses(late_holders, Use::Shared);
            }
            return self.state.notes.uses(Part::Row(request.table, tid.row), Use::Recalls);
        }
        let how = if self.state.sessions.of(self.client).row_wait.is_some() {
            Use::Exclusive
        } else if is_inserted_by(chain, self.txn)
            || (!is_newest && version.held_by(self.txn) >= Some(request.strength))
        {
            return;
        } else if request.strength <= LockStrength::Share
            && version.xmax.iter().all(|member| member.strength <= LockStrength::Share)
        {
            Use::Shared
        } else if request.when_busy == WhenBusy::Wait {
            Use::Exclusive
        } else {
            Use::Tries
        };
        let has_two_holders = |version: &Version| {
            let mut others = version.xmax.iter().map(|member| member.xid.txn);
            let first = others.find(|txn| *txn != self.txn);
            others.any(|txn| txn != self.txn && Some(txn) != first)
        };
        if how != Use::Shared && chain.versions().iter().any(has_two_holders) {
            self.state.note_order_of_ids();
        }
        if request.strength <= LockStrength::Share {
            self.state.notes.uses(Part::Sharing(request.table), Use::Compares);
        }
        self.state.notes.uses(Part::Row(request.table, tid.row), how);
    }

    /// It is about to ask for this version, or to wait for its overwriter. If another transaction has that to
    /// itself, it waits for that one, and so does each who comes to queue behind it. So to wait changes nothing but
    /// who may be on a cycle, and how soon SSI is told of the holder's end.
    ///
    /// But a SELECT that has waited goes on to lock the later versions, and may wait there with the tuple lock
    /// in hand. One that comes late would fail at once under a kept snapshot, and holds up no sharer otherwise.
    pub(super) fn note_idle_wait(&mut self, request: RowLockRequest, tid: Tid) {
        if !self.state.notes.are_taken() {
            return;
        }
        if let [holder] = self.state.heap(request.table).version(tid).xmax[..]
            && holder.xid.txn != self.txn
            // A wait for a savepoint that is then released can outlast the lock.
            && holder.xid == Xid::top_level(holder.xid.txn)
            && self.state.transactions.is_running(holder.xid)
            && holder.strength > LockStrength::Share
            && strengths_conflict(holder.strength, request.strength)
            && request.when_busy == WhenBusy::Wait
            && !(request.locks_later_versions && self.characteristics.keeps_snapshot())
            && self.state.sessions.of(self.client).row_wait.is_none()
        {
            let (table, row) = (request.table, tid.row);
            let own = [Part::Row(table, row), Part::LateHolders(table, row), Part::XidOrder];
            let unless = request.locks_later_versions.then(|| Part::Sharing(table).into());
            let wait = IdleWait { holder: holder.xid.txn.client(), unless };
            self.state.notes.awaits(wait, &own.map(Thing::from));
        }
    }

    /// It now holds the version in this mode. An update can pass FOR KEY SHARE, so that guards nothing.
    pub(super) fn note_row_lock(&mut self, table: TableId, tid: Tid, strength: LockStrength) {
        if self.state.notes.are_taken()
            && strength > LockStrength::KeyShare
            && !is_inserted_by(self.state.heap(table).chain_of(tid), self.txn)
        {
            self.state.notes.guard(Part::Row(table, tid.row), strength > LockStrength::Share);
        }
    }

    /// It is about to update or delete this version, and need not wait.
    pub(super) fn note_overwrite(&mut self, table: TableId, tid: Tid) {
        if !self.state.notes.are_taken() {
            return;
        }
        self.note_change(table, tid);
        let chain = self.state.heap(table).chain_of(tid);
        if !is_inserted_by(chain, self.txn) {
            let is_held = chain.version(tid.number).held_by(self.txn) == Some(LockStrength::Update);
            let how = if is_held { Use::Rewrites } else { Use::Exclusive };
            self.state.notes.uses(Part::Row(table, tid.row), how);
        }
    }

    /// It is about to fail if it is doomed. A routine could handle that, and then it matters where it failed.
    pub(super) fn note_doom_check(&mut self) {
        self.note_doom(if self.server.has_routines() { Use::Shared } else { Use::Polls });
    }

    /// Nobody else can doom a transaction that has not written.
    fn note_doom(&mut self, how: Use) {
        if self.state.notes.are_taken() && self.state.ssi.can_be_doomed(self.txn) {
            let how = if self.state.ssi.is_doomed(self.txn) { Use::Recalls } else { how };
            self.state.notes.uses(Part::Doom(self.client), how);
        }
    }

    pub(super) fn note_effect(&mut self) {
        if self.replay.is_live() && self.is_serializable() {
            self.state.notes.add(Touch::Lasts);
        }
    }

    /// A search is about to lock the index's page. If it has that lock already, every insert meets it in
    /// either order, and only those of these keys make a difference.
    pub(super) fn note_index_search(&mut self, table: TableId, index: IndexId, keys: &[KeyRange]) {
        if !(self.state.notes.are_taken() && self.is_serializable()) {
            return;
        }
        let (target, definition) =
            (SireadTarget::IndexPage(index), self.table(table).index_at(index));
        let is_whole = |key: &KeyRange| key.prefix.len() == definition.keys.len();
        if !(definition.method == IndexMethod::Btree
            && definition.exclusion.is_empty()
            && keys.iter().all(is_whole)
            && self.state.ssi.locks.contains(&Siread { table, target, holder: self.txn }))
        {
            return self.note_siread(table, target);
        }
        for key in keys {
            let test = self.catalog.layout(table).key_test(index).clone();
            let predicate = Predicate { test, arguments: key.prefix.clone().into() };
            self.state.notes.add(Touch::Peeks(RowSearch::for_key(table, predicate)));
        }
    }

    /// A doomed transaction fails at any entry that its search meets, even at a dead one.
    pub(super) fn note_entries<'e>(
        &mut self,
        table: TableId,
        entries: impl Iterator<Item = &'e Entry>,
    ) {
        self.note_doom(Use::Watches);
        if !(self.state.notes.are_taken() && self.state.ssi.is_doomed(self.txn)) {
            return;
        }
        let (heap, snapshot) = (self.state.heap(table), self.snapshot(table));
        let mut versions =
            entries.flat_map(|entry| entry.root).flat_map(|root| heap.hot_chain(root));
        if self.server.has_phantoms[table.index()]
            && !versions.any(|tid| snapshot.shows(heap.version(tid)))
        {
            self.state.notes.uses(Part::Pruning, Use::Compares);
        }
    }

    /// A sequential scan is about to check so many versions that transactions have touched, one by one.
    pub(super) fn note_table_read(&mut self, table: TableId, is_empty: bool, touched: usize) {
        if !self.is_serializable() {
            return;
        }
        self.note_doom(Use::Watches);
        if is_empty && self.state.ssi.is_doomed(self.txn) {
            self.state.notes.uses(Part::Pruning, Use::Compares);
        }
        if touched > 1 {
            self.state.notes.uses(Part::HeapOrder(table), Use::Compares);
        }
    }

    pub(super) fn note_siread(&mut self, table: TableId, target: SireadTarget) {
        if self.is_serializable() {
            self.state.notes.uses(Part::marks(table, target), Use::Shared);
        }
    }

    /// A write is about to be checked against the SIREAD locks on this target.
    pub(super) fn note_write_check(&mut self, table: TableId, target: SireadTarget) {
        if !self.state.notes.are_taken() {
            return;
        }
        self.note_doom_check();
        self.state.notes.uses(Part::marks(table, target), Use::Additive);
        let mut readers = self.state.ssi.holders(table, target);
        readers.retain(|reader| *reader != self.txn);
        if readers.len() > 1 {
            self.state.notes.uses(Part::ReaderOrder(table), Use::Compares);
        }
        readers.into_iter().for_each(|reader| self.note_conflict(reader, self.txn));
    }

    /// It is about to note this conflict, of which it is one end.
    pub(super) fn note_conflict(&mut self, reader: TxnId, writer: TxnId) {
        if !self.state.notes.are_taken() {
            return;
        }
        let is_known = self.state.ssi.keeps_conflict(reader, writer, self.txn);
        self.state.notes.uses(Part::Phases, if is_known { Use::Recalls } else { Use::Shared });
        for end in [reader, writer] {
            let how = if is_known { Use::Recalls } else { Use::Exclusive };
            self.state.notes.uses(Part::Conflicts(end.client()), how);
        }
    }
}

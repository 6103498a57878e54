//! Implicit locks: those that a writer holds without storing them.
//!
//! Most locks are never stored. A transaction holds an X lock on each record that it wrote, and anybody
//! can tell so from the row's `DB_TRX_ID`: if that transaction is still open, the record is locked.
//!
//! ```text
//! a: INSERT INTO t VALUES (5)                  no record lock is stored
//! b: SELECT * FROM t WHERE id = 5 FOR UPDATE   stores a's lock for it, and waits behind that
//! ```

use simdb_models::id::ClientId;

use super::RecordLock;
use crate::footprint::Use;
use crate::innodb::kernel::Kernel;
use crate::innodb::layout::{IndexLayout, Key, Page};
use crate::innodb::notes::Part;
use crate::innodb::session::Clients;
use crate::innodb::storage::Version;

impl Kernel<'_, '_> {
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
        let delete_marked = self.state.records(index).get(index, key)?.delete_marked;
        let entry_of = |version: &Version| {
            let entry = index.key(self.model.server(), version.live_values()?, &row.key).ok()?;
            index.compare(&entry, key).is_eq().then_some(entry)
        };
        let first_own = row.versions.iter().position(|version| version.writer == Some(writer))?;
        let mut earlier = (first_own..row.versions.len())
            .map(|own| own.checked_sub(1).and_then(|before| entry_of(&row.versions[before])));
        let now = entry_of(row.newest());
        let changed = earlier.any(|entry| match entry {
            Some(entry) => delete_marked || now.as_ref().is_some_and(|now| *now != entry),
            None => !delete_marked,
        });
        changed.then_some(writer.client())
    }

    /// MariaDB takes the writer of a row for the owner of all its entries, unless the highest
    /// transaction id on the index page is below that of every open transaction. Source:
    /// `lock_sec_rec_some_has_impl`.
    fn presumes_own_entry(&self, page: Page) -> bool {
        let mut open = self.state.sessions.iter().filter_map(|session| session.txn.as_ref());
        open.any(|txn| txn.recently_changed_indexes.contains(&page))
    }

    /// Notes that a secondary index now carries this transaction's id as its highest.
    pub fn note_change_of(&mut self, client: ClientId, page: Page) {
        if !self.model.tracks_age() {
            return;
        }
        self.state.notes.uses(Part::Ages, Use::Joins);
        let older_writers = self.state.txn(client).older_writers;
        for other in self
            .state
            .sessions
            .clients()
            .filter(|other| *other == client || older_writers.contains(*other))
        {
            if let Err(at) = self.state.txn(other).recently_changed_indexes.binary_search(&page) {
                self.state.txn_mut(other).recently_changed_indexes.insert(at, page);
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

    /// The client's transaction is about to get its id, which is higher than all that are in use.
    pub(super) fn note_older_writers(&mut self, client: ClientId) {
        self.state.notes.uses(Part::Ages, Use::Joins);
        let mut older_writers = Clients::default();
        let has_id = |other: &ClientId| self.state.open_txn(*other).is_some_and(|txn| txn.has_id());
        self.state.sessions.clients().filter(has_id).for_each(|other| older_writers.insert(other));
        self.state.txn_mut(client).older_writers = older_writers;
    }
}

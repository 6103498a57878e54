//! How transactions and savepoints begin and end.
//!
//! An error does not wait for ROLLBACK. It undoes the innermost savepoint, or else the transaction, at
//! once, and so frees its locks. The block then refuses all work until the client ends it.
//! Source: `CommitTransaction`, `AbortTransaction`, `AbortSubTransaction`.

use std::sync::Arc;

use simdb_models::error::SqlError;
use simdb_models::event::{EventKind, Events};
use simdb_models::id::{CatalogId, ClientId, Origin, TxnId};
use simdb_models::shared::Shared;

use super::errors;
use super::locks::Scope;
use super::notes::note_dismissal;
use super::session::{Characteristics, Savepoint, Transaction, Wait};
use super::ssi::{ConflictCheck, Ending};
use super::state::State;
use super::storage::Xid;

impl State {
    pub(super) fn begin(
        &mut self,
        origin: Origin,
        characteristics: Characteristics,
        is_block: bool,
    ) {
        self.history.begin(TxnId(origin));
        let session = self.sessions.edit(origin.client);
        session.transaction = Some(Transaction {
            id: TxnId(origin),
            is_block,
            failed: false,
            characteristics,
            has_queried: false,
            initial: characteristics,
            defaults_before: session.defaults,
            savepoints: Vec::new(),
            rows: Shared::default(),
            constraints: Default::default(),
            alterations: Vec::new(),
            is_between_stages: false,
        });
    }

    /// Ends the transaction, also if SSI lets it only roll back. `catalog` is the one that it sees.
    pub(super) fn commit(
        &mut self,
        origin: Origin,
        catalog: CatalogId,
        events: &mut Events,
    ) -> Result<(), SqlError> {
        let client = origin.client;
        let Transaction { id, rows, .. } = self.transaction(client);
        let (id, rows) = (*id, rows.clone());
        if self.ssi.has(id) {
            self.note_commit_check(id);
            let (ssi, notes) = (self.ssi.edit(), &mut self.notes);
            let mut check = ConflictCheck { ssi, own: id, origin, events, notes };
            check.commit().inspect_err(|_| self.roll_back(origin, events))?;
        }
        self.note_end(client, true);
        self.history.commit(id, origin);
        self.catalog = catalog;
        self.latest_end.committed = Some(id);
        self.release_snapshots(client);
        if self.transactions.is_open(id) {
            let mut written = rows.to_vec();
            written.retain(|&(table, row)| self.heap_mut(table).commit(row, id));
            self.transactions.edit().end(Xid::top_level(id));
            let hidden = self.commit_alterations(client);
            if !(written.is_empty() && hidden.is_empty()) {
                self.transactions.edit().record_commit(id, Shared::new(written), hidden);
                self.freeze();
            }
        }
        let session = self.sessions.edit(client);
        session.transaction = None;
        session.settings.commit();
        self.release_resources(id, Ending::Commit, origin, events);
        Ok(())
    }

    /// Ends the client's transaction, if it has one.
    pub(super) fn roll_back(&mut self, origin: Origin, events: &mut Events) {
        let Some(txn) = &self.sessions.of(origin.client).transaction else { return };
        if !txn.is_aborted() {
            self.abort(origin, events);
        }
        self.sessions.edit(origin.client).transaction = None;
    }

    /// Handles an error: undoes the innermost savepoint, or else the transaction, and leaves a
    /// block in its failed state.
    pub(super) fn fail(&mut self, origin: Origin, events: &mut Events) {
        let client = origin.client;
        match &self.sessions.of(client).transaction {
            Some(txn) if txn.failed => {}
            Some(txn) if txn.is_block => {
                match txn.savepoints.len().checked_sub(1) {
                    Some(innermost) => self.undo_savepoint(client, innermost),
                    None => self.abort(origin, events),
                }
                self.transaction_mut(client).failed = true;
            }
            _ => self.roll_back(origin, events),
        }
    }

    fn abort(&mut self, origin: Origin, events: &mut Events) {
        let client = origin.client;
        let id = self.transaction(client).id;
        self.undo_writes(Xid::top_level(id));
        self.history.abort(id);
        self.release_snapshots(client);
        let txn = self.transaction_mut(client);
        (txn.rows, txn.constraints, txn.savepoints) = Default::default();
        txn.failed = true;
        txn.characteristics = txn.initial;
        self.sessions.edit(client).defaults = self.transaction(client).defaults_before;
        self.sessions.edit(client).settings.roll_back(0);
        self.release_resources(id, Ending::Abort, origin, events);
    }

    /// Takes back the writes and row locks of this id and of the savepoints inside it.
    fn undo_writes(&mut self, xid: Xid) {
        self.note_end(xid.txn.client(), false);
        let session = self.sessions.edit(xid.txn.client());
        (session.wait, session.row_wait, session.speculating) = (None, None, None);
        (session.must_check, session.was_granted, session.waits_to_alter) = (false, false, false);
        self.undo_alterations(xid);
        if self.transactions.is_running(xid) {
            for &(table, row) in self.transaction(xid.txn.client()).rows.clone().iter() {
                let undone = self.heap_mut(table).roll_back(row, xid);
                undone.into_iter().for_each(|version| self.history.undo(table, row, version));
            }
            self.transactions.edit().end(xid);
        }
    }

    fn release_snapshots(&mut self, client: ClientId) {
        while let Some(slot) = self.transactions.top_snapshot(client) {
            self.release_snapshot(client, slot);
        }
    }

    fn release_locks(&mut self, xid: Xid) {
        if self.locks.involves(xid.txn.client()) {
            let ends = |scope| scope >= Scope::Transaction { sub: xid.sub };
            self.locks.edit().release_all(xid.txn.client(), ends);
        }
    }

    /// The server wakes the waiters first and tells SSI afterwards, so a woken writer may still take
    /// this transaction for an open reader, and fail. Source: `ResourceOwnerReleaseInternal`.
    fn release_resources(
        &mut self,
        id: TxnId,
        ending: Ending,
        origin: Origin,
        events: &mut Events,
    ) {
        events.emit(origin, || EventKind::Ended { committed: ending == Ending::Commit });
        self.release_locks(Xid::top_level(id));
        let woke = self.wake();
        if self.ssi.has(id) {
            self.sessions.edit(id.client()).pending_ssi_release = Some((id, ending));
            if !woke {
                self.release_from_ssi(id.client());
            }
        }
    }

    pub(super) fn release_from_ssi(&mut self, client: ClientId) {
        if let Some((id, ending)) = self.sessions.edit(client).pending_ssi_release.take() {
            match ending {
                Ending::Commit => self.note_change_of_phase(),
                Ending::Abort => note_dismissal(&mut self.notes, &self.ssi, id),
            }
            self.ssi.edit().release(id, ending);
            self.latest_end.left_ssi = true;
            self.wake();
        }
    }

    /// `block` is as for [`Xid::savepoint_number`].
    pub(super) fn savepoint(&mut self, origin: Origin, name: Arc<str>, block: u16) {
        let defaults = self.sessions.of(origin.client).defaults;
        let txn = self.transaction_mut(origin.client);
        let (read_only, constraints) = (txn.characteristics.read_only, txn.constraints.clone());
        let sub = Xid::savepoint_number(origin.position, block);
        txn.savepoints.push(Savepoint { name, sub, defaults, read_only, constraints });
    }

    /// ROLLBACK TO SAVEPOINT. The savepoint stays, under a new id.
    pub(super) fn roll_back_to(&mut self, origin: Origin, name: &str) -> Result<(), SqlError> {
        let at = self.find_savepoint(origin.client, name)?;
        self.undo_savepoint(origin.client, at);
        let txn = self.transaction_mut(origin.client);
        txn.savepoints.truncate(at + 1);
        (txn.savepoints[at].sub, txn.failed) = (Xid::savepoint_number(origin.position, 0), false);
        Ok(())
    }

    pub(super) fn release_savepoint(
        &mut self,
        client: ClientId,
        name: &str,
    ) -> Result<(), SqlError> {
        let at = self.find_savepoint(client, name)?;
        self.release_savepoints_from(client, at);
        Ok(())
    }

    /// Leaves a block with an EXCEPTION clause, which is a savepoint without a name.
    /// Source: `exec_stmt_block`.
    pub(super) fn end_subtransaction(&mut self, client: ClientId, succeeded: bool) {
        let innermost = self.transaction(client).savepoints.len() - 1;
        if !succeeded {
            self.undo_savepoint(client, innermost);
        }
        self.release_savepoints_from(client, innermost);
    }

    /// It frees no lock, and from now on those who waited for these savepoints wait for the whole
    /// transaction. Source: `XactLockTableWait`.
    fn release_savepoints_from(&mut self, client: ClientId, at: usize) {
        let txn = self.transaction_mut(client);
        let released = Xid { txn: txn.id, sub: txn.savepoints[at].sub };
        txn.characteristics.read_only = txn.savepoints[at].read_only;
        txn.savepoints.truncate(at);
        for waiter in self.sessions.clients() {
            if matches!(self.sessions.of(waiter).wait, Some(Wait::Xid(xid)) if xid.is_within(released))
            {
                self.sessions.edit(waiter).wait = Some(Wait::Xid(Xid::top_level(released.txn)));
            }
        }
    }

    fn find_savepoint(&self, client: ClientId, name: &str) -> Result<usize, SqlError> {
        let savepoints = &self.transaction(client).savepoints;
        let found = savepoints.iter().rposition(|savepoint| *savepoint.name == *name);
        found.ok_or_else(|| errors::no_savepoint(name))
    }

    /// Undoes the writes and locks since the savepoint. SIREAD locks and conflicts stay, because
    /// the client has still seen what it read.
    fn undo_savepoint(&mut self, client: ClientId, at: usize) {
        let txn = self.transaction_mut(client);
        let Savepoint { sub, defaults, read_only, constraints, .. } = txn.savepoints[at].clone();
        (txn.characteristics.read_only, txn.constraints) = (read_only, constraints);
        let xid = Xid { txn: txn.id, sub };
        self.sessions.edit(client).defaults = defaults;
        self.sessions.edit(client).settings.roll_back(sub);
        self.undo_writes(xid);
        self.release_locks(xid);
        self.wake();
    }
}

//! The whole server as a value, and how its waiters are woken.

use simdb_models::history::History;
use simdb_models::id::{ClientId, TableId};
use simdb_models::shared::Shared;

use super::locks::{LockTable, WaitGraph};
use super::sequence::Counter;
use super::session::{Session, Transaction, Wait};
use super::ssi::{Safety, Ssi};
use super::storage::{Heap, Slot, Transactions};
use crate::mechanism::Pace;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    /// By `ClientId`.
    pub(super) sessions: Vec<Shared<Session>>,
    /// By `TableId`.
    pub(super) heaps: Shared<Vec<Shared<Heap>>>,
    /// By `SequenceId`.
    pub(super) counters: Shared<Vec<Counter>>,
    pub(super) transactions: Shared<Transactions>,
    pub(super) locks: Shared<LockTable>,
    pub(super) ssi: Shared<Ssi>,
    pub(super) history: History,
}

impl State {
    pub(super) fn clients(&self) -> impl Iterator<Item = ClientId> + use<> {
        (0..self.sessions.len() as u8).map(ClientId)
    }

    pub(super) fn session(&self, client: ClientId) -> &Session {
        &self.sessions[client.index()]
    }

    pub(super) fn session_mut(&mut self, client: ClientId) -> &mut Session {
        self.sessions[client.index()].edit()
    }

    /// The transaction of a client that is known to have one.
    pub(super) fn transaction(&self, client: ClientId) -> &Transaction {
        self.session(client).transaction.as_ref().expect("the client has a transaction")
    }

    pub(super) fn transaction_mut(&mut self, client: ClientId) -> &mut Transaction {
        self.session_mut(client).transaction.as_mut().expect("the client has a transaction")
    }

    pub(super) fn heap(&self, table: TableId) -> &Heap {
        &self.heaps[table.index()]
    }

    pub(super) fn heap_mut(&mut self, table: TableId) -> &mut Heap {
        self.heaps.edit()[table.index()].edit()
    }

    /// Whether a move of this client ends at a point where others could run.
    pub(super) fn gives_way(&self, client: ClientId, pace: Pace) -> bool {
        match pace {
            Pace::OneStep => true,
            Pace::WhileAlone => self.clients().any(|c| c != client && self.session(c).can_run()),
            Pace::Unbroken => false,
        }
    }

    pub(super) fn take_snapshot(&mut self, client: ClientId, slot: Slot) {
        self.transactions.edit().take_snapshot(client, slot);
        self.freeze();
    }

    pub(super) fn release_snapshot(&mut self, client: ClientId, slot: Slot) {
        if self.transactions.has_snapshot(client, slot) {
            self.transactions.edit().release_snapshot(client, slot);
            self.freeze();
        }
    }

    /// Forgets the commits that every snapshot sees, and the versions that they overwrote.
    pub(super) fn freeze(&mut self) {
        while let Some((txn, rows)) = self.transactions.edit().pop_frozen() {
            rows.iter().for_each(|&(table, row)| self.heap_mut(table).freeze(row, txn));
        }
    }

    /// Ends each wait whose cause has gone, and says whether there was one.
    pub(super) fn wake(&mut self) -> bool {
        let mut woke = false;
        for client in self.clients() {
            let Some(wait) = self.session(client).wait else { continue };
            if !self.still_blocks(wait, client) {
                let session = self.session_mut(client);
                (session.wait, session.must_check) = (None, false);
                session.was_granted = matches!(wait, Wait::Lock(_));
                woke = true;
            }
        }
        woke
    }

    fn still_blocks(&self, wait: Wait, client: ClientId) -> bool {
        match wait {
            Wait::Xid(xid) => self.transactions.is_running(xid),
            Wait::Lock(tag) => self.locks.is_queued(tag, client),
            Wait::Speculation(txn) => self.session(txn.client()).speculating.is_some(),
            Wait::SafeSnapshot => {
                matches!(self.ssi.safety(self.transaction(client).id), Safety::Awaits(_))
            }
        }
    }

    /// Only a new wait can close a cycle, and the others on it have made their one check already.
    pub(super) fn begin_wait(&mut self, client: ClientId, wait: Wait) {
        self.session_mut(client).wait = Some(wait);
        self.session_mut(client).must_check = WaitGraph::of(self).cycle_through(client).is_some();
    }
}

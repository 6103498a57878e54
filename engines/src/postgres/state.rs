//! The whole server as a value, and how its waiters are woken.

use simdb_models::history::History;
use simdb_models::id::{CatalogId, ClientId, TableId, TxnId};
use simdb_models::shared::Shared;

use super::locks::{LockTable, WaitGraph};
use super::notes::Part;
use super::reduce::ComparedHeap;
use super::sequence::SequenceState;
use super::session::{Session, Transaction, Wait};
use super::ssi::{Safety, Ssi};
use super::storage::{Heap, Slot, Transactions};
use crate::footprint::{Notes, Use};
use crate::keys::PrivateKeys;
use crate::mechanism::Pace;
use crate::sessions::Sessions;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub(super) sessions: Sessions<Session>,
    /// By `TableId`.
    pub(super) heaps: Shared<Vec<Shared<ComparedHeap>>>,
    /// By `SequenceId`.
    pub(super) counters: Shared<Vec<SequenceState>>,
    pub(super) transactions: Shared<Transactions>,
    pub(super) locks: Shared<LockTable>,
    pub(super) ssi: Shared<Ssi>,
    /// As of the last commit.
    pub(super) catalog: CatalogId,
    pub(super) history: History,
    pub(super) latest_end: LatestEnd,
    pub(super) notes: Notes,
    pub(super) private_keys: PrivateKeys,
}

/// What the latest move did to end its client's transaction. The reducer reads and clears it after each
/// move, and no rule depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LatestEnd {
    pub committed: Option<TxnId>,
    /// SSI was told that the transaction had ended.
    pub left_ssi: bool,
}

impl State {
    /// The transaction of a client that is known to have one.
    pub(super) fn transaction(&self, client: ClientId) -> &Transaction {
        self.sessions.of(client).transaction.as_ref().expect("the client has a transaction")
    }

    pub(super) fn transaction_mut(&mut self, client: ClientId) -> &mut Transaction {
        self.sessions.edit(client).transaction.as_mut().expect("the client has a transaction")
    }

    pub(super) fn heap(&self, table: TableId) -> &Heap {
        &self.heaps[table.index()].heap
    }

    pub(super) fn heap_mut(&mut self, table: TableId) -> &mut Heap {
        &mut self.heaps.edit()[table.index()].edit().heap
    }

    /// Whether a move of this client ends at a point where others could run.
    pub(super) fn should_yield(&self, client: ClientId, pace: Pace) -> bool {
        let can_run = |other| other != client && self.sessions.of(other).can_run();
        pace.yields(|| self.sessions.clients().any(can_run))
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
        for client in self.sessions.clients() {
            let Some(wait) = self.sessions.of(client).wait else { continue };
            if !self.still_blocks(wait, client) {
                let session = self.sessions.edit(client);
                (session.wait, session.must_check, session.waits_to_alter) = (None, false, false);
                session.was_granted = matches!(wait, Wait::Lock(_));
                self.notes.uses(Part::Wait(client), Use::Additive);
                woke = true;
            }
        }
        woke
    }

    pub(super) fn still_blocks(&self, wait: Wait, client: ClientId) -> bool {
        match wait {
            Wait::Xid(xid) => self.transactions.is_running(xid),
            Wait::Lock(tag) => self.locks.is_queued(tag, client),
            Wait::Speculation(txn) => self.sessions.of(txn.client()).speculating.is_some(),
            Wait::Transaction(txn) => self.is_under_way(txn),
            Wait::SafeSnapshot => {
                matches!(self.ssi.safety(self.transaction(client).id), Safety::Awaits(_))
            }
        }
    }

    /// Whether the transaction has not ended, been undone by an error, or committed as a stage of DDL.
    pub(super) fn is_under_way(&self, txn: TxnId) -> bool {
        let current = self.sessions.of(txn.client()).transaction.as_ref();
        current.is_some_and(|own| own.id == txn && !own.is_aborted() && !own.is_between_stages)
    }

    /// Notes the wait, and whether it closes a cycle. Only a new wait can do that, and the other
    /// waiters on the cycle have made their one deadlock check already.
    pub(super) fn begin_wait(&mut self, client: ClientId, wait: Wait) {
        self.notes.uses(Part::Wait(client), Use::Shared);
        if let Wait::Lock(tag) = wait {
            self.notes.uses(Part::Lock(tag), Use::Exclusive);
        }
        self.sessions.edit(client).wait = Some(wait);
        self.sessions.edit(client).must_check = WaitGraph::of(self).cycle_through(client).is_some();
    }
}

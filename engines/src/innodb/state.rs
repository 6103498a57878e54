//! All that a running server remembers.

use simdb_models::history::History;
use simdb_models::id::{CatalogId, ClientId, TableId, TxnId};
use simdb_models::shared::Shared;
use simdb_models::target::Level;
use simdb_models::value::Value;

use super::layout::{IndexLayout, Page};
use super::lock::{Mode, Queue, Waits};
use super::metadata::Metadata;
use super::session::{Activity, Session, Txn};
use super::storage::{Record, Records};
use crate::footprint::Notes;
use crate::keys::PrivateKeys;
use crate::sessions::Sessions;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    /// By `Page`.
    pub(super) records: Shared<Vec<Shared<Records>>>,
    /// By `Page`.
    pub(super) queues: Shared<Vec<Shared<Queue>>>,
    /// By `TableId`.
    pub(super) counters: Shared<Vec<Counters>>,
    pub(super) sessions: Sessions<Session>,
    pub(super) waits: Waits,
    pub(super) metadata: Metadata,
    pub(super) catalog: CatalogId,
    pub(super) history: History,
    pub(super) notes: Notes,
    pub(super) private_keys: PrivateKeys,
}

/// What a table hands out and never takes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counters {
    pub auto_increment: i128,
    /// The highest value that an insert has tried, while the counter is not past it. Otherwise 0.
    pub highest_tried: i128,
    pub hidden_key: i64,
}

impl Counters {
    /// It never goes back.
    pub fn advance_to(&mut self, next: i128) {
        self.auto_increment = self.auto_increment.max(next);
        if self.highest_tried < self.auto_increment {
            self.highest_tried = 0;
        }
    }
}

impl State {
    pub(super) fn open_txn(&self, client: ClientId) -> Option<&Txn> {
        self.sessions.of(client).txn.as_ref()
    }

    /// The transaction of a client that is known to have one.
    pub(super) fn txn(&self, client: ClientId) -> &Txn {
        self.open_txn(client).expect("statements run in a transaction")
    }

    pub(super) fn txn_mut(&mut self, client: ClientId) -> &mut Txn {
        self.sessions.edit(client).txn.as_mut().expect("statements run in a transaction")
    }

    pub(super) fn is_open(&self, txn: TxnId) -> bool {
        self.open_txn(txn.client()).is_some_and(|open| open.id == txn)
    }

    /// Whether the writer is the client's own transaction or has committed.
    pub(super) fn is_own_or_committed(&self, client: ClientId, writer: TxnId) -> bool {
        writer.client() == client || !self.is_open(writer)
    }

    /// Whether a plain read of the client would see what the writer wrote.
    pub(super) fn sees(&self, client: ClientId, writer: TxnId) -> bool {
        let session = self.sessions.of(client);
        session.current.level == Level::ReadUncommitted
            || (self.is_own_or_committed(client, writer)
                && !session.view().is_some_and(|view| view.committed_since(writer)))
    }

    pub(super) fn can_move(&self, client: ClientId) -> bool {
        !matches!(self.sessions.of(client).activity, Activity::Idle | Activity::Replied(_))
            && self.waits.of(client).is_none()
            && !self.metadata.is_waiting(client)
    }

    /// Whether a transaction may hold a row of the table exclusively.
    pub(super) fn has_writers_in(&self, table: TableId) -> bool {
        let mut txns = self.sessions.iter().filter_map(|session| session.txn.as_ref());
        txns.any(|txn| txn.table_locks.contains(&(table, Mode::Exclusive)))
    }

    pub(super) fn records(&self, index: &IndexLayout) -> &Records {
        &self.records[index.page.index()]
    }

    pub(super) fn records_mut(&mut self, index: &IndexLayout) -> &mut Records {
        self.records.edit()[index.page.index()].edit()
    }

    /// The clustered record with this key, which a secondary entry or a lock vouches for.
    pub(super) fn row(&self, clustered: &IndexLayout, key: &[Value]) -> &Record {
        self.records(clustered).get(clustered, key).expect("an entry is undone before its row")
    }

    pub(super) fn queue(&self, page: Page) -> &Queue {
        &self.queues[page.index()]
    }

    pub(super) fn queue_mut(&mut self, page: Page) -> &mut Queue {
        self.queues.edit()[page.index()].edit()
    }
}

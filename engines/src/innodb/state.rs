//! All that a running server remembers.

use std::sync::Arc;

use simdb_models::event::{EventKind, Events};
use simdb_models::history::History;
use simdb_models::id::{ClientId, Origin, TableId, TxnId};
use simdb_models::protocol::{Reply, Request};
use simdb_models::shared::Shared;
use simdb_models::target::Level;
use simdb_models::value::Value;
use smallvec::SmallVec;

use super::Innodb;
use super::ending::Tasks;
use super::execution::Progress;
use super::layout::{IndexLayout, Page};
use super::lock::{Mode, Queue, Waits};
use super::storage::{Record, Records, View};
use super::undo::Undo;
use crate::mechanism::Pace;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    /// By `Page`.
    pub(super) records: Shared<Vec<Shared<Records>>>,
    /// By `Page`.
    pub(super) queues: Shared<Vec<Shared<Queue>>>,
    /// By `TableId`.
    pub(super) counters: Shared<Vec<Counters>>,
    /// By `ClientId`.
    pub(super) sessions: Vec<Shared<Session>>,
    pub(super) waits: Waits,
    pub(super) history: History,
}

/// What a table hands out and never takes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counters {
    pub auto_increment: i128,
    pub hidden_key: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Session {
    pub defaults: Characteristics,
    /// Those of the open transaction, or else of the next one.
    pub current: Characteristics,
    pub autocommit: bool,
    pub snapshot_isolation: bool,
    pub last_insert_id: Value,
    pub txn: Option<Txn>,
    pub work: Work,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Characteristics {
    pub level: Level,
    pub read_only: bool,
}

/// How far the client's request has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Work {
    #[default]
    Idle,
    Submitted(Request),
    Running(Request, Progress),
    /// The result is known, and there is still undoing, committing or unlocking to do.
    Ending(Origin, Reply, Tasks),
    Replied(Reply),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Txn {
    pub id: TxnId,
    pub extent: Extent,
    /// It has touched a table, so InnoDB knows of it.
    pub started: bool,
    pub view: Option<View>,
    /// Its IS and IX locks, sorted. They block nobody here, but they weigh in a deadlock.
    pub table_locks: SmallVec<[(TableId, Mode); 2]>,
    pub undo: Vec<Undo>,
    pub savepoints: Vec<Savepoint>,
    /// The running statement counts as checking for duplicates; see `LowLevelInheritance`.
    pub checks_duplicates: bool,
    /// The clients whose open transactions took an IX lock before this one did.
    pub elders: Clients,
    /// The secondary indexes that it, or one younger, has changed. Sorted.
    pub outdated_pages: SmallVec<[Page; 4]>,
}

/// What began a transaction, and so what ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    /// One statement under autocommit.
    Statement,
    /// The first statement with autocommit off.
    Implicit,
    Explicit,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Savepoint {
    pub name: Arc<str>,
    /// The length of the undo log; `None` if the transaction had not started.
    pub undo: Option<usize>,
}

/// A set of clients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Clients(u64);

impl Clients {
    pub fn contains(self, client: ClientId) -> bool {
        self.0 >> client.0 & 1 == 1
    }

    pub fn insert(&mut self, client: ClientId) {
        self.0 |= 1 << client.0;
    }

    pub fn remove(&mut self, client: ClientId) {
        self.0 &= !(1 << client.0);
    }
}

impl Session {
    pub fn new(model: &Innodb) -> Session {
        let defaults = Characteristics { level: model.level, read_only: false };
        Session {
            defaults,
            current: defaults,
            autocommit: true,
            snapshot_isolation: model.flavor.snapshot_isolation,
            last_insert_id: Value::Int(0),
            txn: None,
            work: Work::Idle,
        }
    }

    /// READ UNCOMMITTED and READ COMMITTED are the *low* levels: their scans lock no gaps.
    pub fn is_low(&self) -> bool {
        self.current.level <= Level::ReadCommitted
    }

    pub fn view(&self) -> Option<&View> {
        self.txn.as_ref()?.view.as_ref()
    }

    /// The statement under way, or else the one that began the transaction.
    fn origin(&self) -> Option<Origin> {
        match &self.work {
            Work::Submitted(request) | Work::Running(request, _) => Some(request.origin),
            Work::Ending(origin, ..) => Some(*origin),
            Work::Idle | Work::Replied(_) => self.txn.as_ref().map(|txn| txn.id.0),
        }
    }
}

impl Txn {
    pub fn new(id: TxnId, extent: Extent) -> Txn {
        Txn {
            id,
            extent,
            started: false,
            view: None,
            table_locks: SmallVec::new(),
            undo: Vec::new(),
            savepoints: Vec::new(),
            checks_duplicates: false,
            elders: Clients::default(),
            outdated_pages: SmallVec::new(),
        }
    }

    /// InnoDB gives a transaction an id with its first IX lock.
    pub fn has_id(&self) -> bool {
        self.table_locks.iter().any(|(_, mode)| *mode == Mode::Exclusive)
    }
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

    pub(super) fn txn(&self, client: ClientId) -> &Txn {
        self.session(client).txn.as_ref().expect("statements run in a transaction")
    }

    pub(super) fn txn_mut(&mut self, client: ClientId) -> &mut Txn {
        self.session_mut(client).txn.as_mut().expect("statements run in a transaction")
    }

    pub(super) fn is_open(&self, txn: TxnId) -> bool {
        self.session(txn.client()).txn.as_ref().is_some_and(|open| open.id == txn)
    }

    /// Whether the writer is the client's own transaction or has committed.
    pub(super) fn is_settled_for(&self, client: ClientId, writer: TxnId) -> bool {
        writer.client() == client || !self.is_open(writer)
    }

    /// Whether a plain read of the client would see what the writer wrote.
    pub(super) fn sees(&self, client: ClientId, writer: TxnId) -> bool {
        let session = self.session(client);
        session.current.level == Level::ReadUncommitted
            || (self.is_settled_for(client, writer)
                && !session.view().is_some_and(|view| view.committed_too_late(writer)))
    }

    pub(super) fn can_move(&self, client: ClientId) -> bool {
        !matches!(self.session(client).work, Work::Idle | Work::Replied(_))
            && self.waits.of(client).is_none()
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

/// The server during one move.
pub struct Kernel<'m, 's> {
    pub model: &'m Innodb,
    pub state: &'s mut State,
    pub events: &'s mut Events,
    pub pace: Pace,
}

impl Kernel<'_, '_> {
    /// Whether the client should stop here and let others run.
    pub fn gives_way(&self, client: ClientId) -> bool {
        match self.pace {
            Pace::OneStep => true,
            Pace::WhileAlone => {
                self.state.clients().any(|other| other != client && self.state.can_move(other))
            }
            Pace::Unbroken => false,
        }
    }

    /// Reports something that happened to the client, if anybody listens.
    pub fn emit(&mut self, client: ClientId, event: impl FnOnce(&Innodb, &State) -> EventKind) {
        if self.events.wanted()
            && let Some(origin) = self.state.session(client).origin()
        {
            self.events.emit(origin, || event(self.model, self.state));
        }
    }
}

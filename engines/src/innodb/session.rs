//! One connection: its settings, its transaction, and the request that it is working on.

use std::sync::Arc;

use simdb_models::id::{ClientId, Origin, TableId, TxnId};
use simdb_models::protocol::{Reply, Request};
use simdb_models::target::Level;
use simdb_models::value::Value;
use smallvec::SmallVec;

use super::Innodb;
use super::ending::Tasks;
use super::execution::Progress;
use super::layout::Page;
use super::lock::Mode;
use super::read_view::View;
use super::undo::Undo;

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
    pub fn origin(&self) -> Option<Origin> {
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

//! One connection: its settings, its transaction, and the request that it is working on.

use std::sync::Arc;

use simdb_models::id::{ClientId, Origin, TableId, TxnId};
use simdb_models::protocol::{Reply, Request};
use simdb_models::sql::HeldTable;
use simdb_models::target::Level;
use simdb_models::value::Value;
use smallvec::SmallVec;

use super::Innodb;
use super::ddl::Change;
use super::ending::Tasks;
use super::execution::Progress;
use super::layout::Page;
use super::lock::Mode;
use super::metadata::Ticket;
use super::procedure::Call;
use super::read_view::ReadView;
use super::timeout::TimeLimits;
use super::undo::Undo;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Session {
    pub defaults: Characteristics,
    /// Those of the open transaction, or else of the next one.
    pub current: Characteristics,
    pub autocommit: bool,
    pub snapshot_isolation: bool,
    pub time_limits: TimeLimits,
    pub last_insert_id: Value,
    /// What `ROW_COUNT()` gives.
    pub row_count: i64,
    /// Sorted by name.
    pub user_variables: Vec<(Arc<str>, Value)>,
    /// The names whose last PREPARE failed on the schema as it was then.
    pub unprepared: Vec<Arc<str>>,
    /// What LOCK TABLES has opened.
    pub held_tables: Vec<HeldTable>,
    /// Those whose first entry there still counts as in use; see `SqlLayer::leaves_first_entry_in_use`.
    pub seemingly_used: Vec<TableId>,
    /// How many cycles among names it has lost, where that counts.
    pub name_cycles_lost: u8,
    pub call: Option<Box<Call>>,
    pub txn: Option<Txn>,
    pub activity: Activity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Characteristics {
    pub level: Level,
    pub read_only: bool,
}

/// How far the client's request has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Activity {
    #[default]
    Idle,
    /// It has yet to begin, though it may have locked some of its tables' names.
    Submitted(Request),
    Running(Request, Progress),
    /// It is DDL or LOCK TABLES, and has committed the open transaction.
    Changing(Request, Change),
    /// The result is known, and there is still undoing, committing or unlocking to do.
    Ending(Origin, Reply, Tasks),
    Replied(Reply),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Txn {
    pub id: TxnId,
    pub start: TxnStart,
    /// It has touched a table, so InnoDB knows of it.
    pub started: bool,
    pub view: Option<ReadView>,
    /// Its IS and IX locks, sorted. They block nobody here, but they weigh in a deadlock.
    pub table_locks: SmallVec<[(TableId, Mode); 2]>,
    pub undo: Vec<Undo>,
    pub savepoints: Vec<Savepoint>,
    /// The running statement counts as checking for duplicates; see `ReadCommittedInheritance`.
    pub checks_duplicates: bool,
    /// The clients whose open transactions have lower ids, because they took an IX lock before this
    /// one did.
    pub older_writers: Clients,
    /// The secondary indexes whose `PAGE_MAX_TRX_ID` is at least its id, because it or a younger
    /// transaction has changed them. Sorted.
    pub recently_changed_indexes: SmallVec<[Page; 4]>,
    /// The indexes of large tables whose other records it has locked from end to end. Sorted.
    pub padding_passed: SmallVec<[(Page, Mode); 2]>,
}

/// What began a transaction, and so what ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TxnStart {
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
    /// The metadata locks that the session had.
    pub names: Vec<Ticket>,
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
            snapshot_isolation: model.program.profile.settings().snapshot_isolation,
            time_limits: TimeLimits::default(),
            last_insert_id: Value::Int(0),
            row_count: 0,
            user_variables: Vec::new(),
            unprepared: Vec::new(),
            held_tables: Vec::new(),
            seemingly_used: Vec::new(),
            name_cycles_lost: 0,
            call: None,
            txn: None,
            activity: Activity::Idle,
        }
    }

    /// Whether its level is READ UNCOMMITTED or READ COMMITTED, whose scans lock no gaps. Source:
    /// MySQL, `trx_t::skip_gap_locks`.
    pub fn skips_gap_locks(&self) -> bool {
        self.current.level <= Level::ReadCommitted
    }

    /// Whether its read view lasts to the end of the transaction, and not just of the statement.
    pub fn keeps_view(&self) -> bool {
        self.current.level >= Level::RepeatableRead
    }

    pub fn view(&self) -> Option<&ReadView> {
        self.txn.as_ref()?.view.as_ref()
    }

    /// The statement under way, or else the one that began the transaction.
    pub fn origin(&self) -> Option<Origin> {
        match &self.activity {
            Activity::Submitted(request) | Activity::Changing(request, _) => Some(request.origin),
            Activity::Running(request, progress) => progress.inner.or(Some(request.origin)),
            Activity::Ending(origin, ..) => Some(*origin),
            Activity::Idle | Activity::Replied(_) => self.txn.as_ref().map(|txn| txn.id.0),
        }
    }
}

impl Txn {
    pub fn new(id: TxnId, start: TxnStart) -> Txn {
        Txn {
            id,
            start,
            started: false,
            view: None,
            table_locks: SmallVec::new(),
            undo: Vec::new(),
            savepoints: Vec::new(),
            checks_duplicates: false,
            older_writers: Clients::default(),
            recently_changed_indexes: SmallVec::new(),
            padding_passed: SmallVec::new(),
        }
    }

    /// InnoDB gives a transaction an id with its first IX lock.
    pub fn has_id(&self) -> bool {
        self.table_locks.iter().any(|(_, mode)| *mode == Mode::Exclusive)
    }
}

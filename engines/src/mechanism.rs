//! What a storage engine must offer to be searched.
//!
//! A server is a state machine with no clock and no threads. A client submits a request, which only
//! notes it. The server then lists the [`Move`]s that it could make next, and whoever drives it picks
//! one. Every race of the real server is a choice between moves.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::event::Events;
use simdb_models::history::History;
use simdb_models::id::{ClientId, StatementId, TableId, TxnId};
use simdb_models::inspection::Inspection;
use simdb_models::program::Program;
use simdb_models::protocol::{Reply, Request};
use simdb_models::target::Level;
use simdb_models::value::Row;
use smallvec::SmallVec;

/// Where other clients may run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Granularity {
    /// Wherever a real server lets them. Any waiter in a cycle may be a deadlock's victim.
    #[default]
    Row,
    /// Only when the server has settled, so that each waiter has made its deadlock check.
    Statement,
}

/// One thing that the server does for one client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Move {
    pub client: ClientId,
    pub kind: MoveKind,
}

/// Tells apart the things that can happen to one client next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MoveKind {
    /// The session goes on with its request.
    Run,
    /// PostgreSQL: the waiter's `deadlock_timeout` runs out, and it looks for a cycle of waits.
    CheckForDeadlock,
    /// InnoDB: the session goes on, but purge has got to the record that it stands on first.
    RunAfterPurge,
}

pub type Moves = SmallVec<[Move; 8]>;

/// How far one move takes a statement that does not have to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// To the next point where another client could run.
    OneStep,
    /// To the first such point at which the server has a move for another client.
    WhileAlone,
    /// To its end.
    Unbroken,
}

/// Which access paths to assume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Planning {
    /// What the server picks on the scenario's fresh tables.
    #[default]
    Usual,
    /// What it may pick instead, wherever statistics or costs decide.
    Alternative,
}

/// How a statement is taken to reach the rows of one table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AssumedPath {
    pub statement: StatementId,
    pub table: TableId,
    /// The name that the statement gives the table.
    pub alias: String,
    pub method: AccessMethod,
    /// As EXPLAIN names it.
    pub index: Option<String>,
}

/// A way to read a table: one of PostgreSQL's scan nodes, or one of MySQL's join types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMethod {
    /// PostgreSQL reads the whole heap.
    SeqScan,
    /// PostgreSQL follows an index, in the index's order.
    IndexScan,
    /// PostgreSQL collects rows from indexes, and reads them in the heap's order.
    BitmapHeapScan,
    /// InnoDB reads the whole clustered index.
    FullTableScan,
    /// InnoDB reads the whole of one index, for its order or because it covers the query.
    FullIndexScan,
    /// InnoDB looks up one constant unique key, while the statement is planned.
    Const,
    /// InnoDB looks up one unique key for each outer row.
    EqRef,
    /// InnoDB reads the entries that equal a key's prefix.
    Ref,
    /// InnoDB reads ranges of an index.
    Range,
}

impl AccessMethod {
    /// As EXPLAIN names it.
    pub fn name(self) -> &'static str {
        match self {
            AccessMethod::SeqScan => "Seq Scan",
            AccessMethod::IndexScan => "Index Scan",
            AccessMethod::BitmapHeapScan => "Bitmap Heap Scan",
            AccessMethod::FullTableScan => "ALL",
            AccessMethod::FullIndexScan => "index",
            AccessMethod::Const => "const",
            AccessMethod::EqRef => "eq_ref",
            AccessMethod::Ref => "ref",
            AccessMethod::Range => "range",
        }
    }
}

/// Something that a model takes to be true of its server, besides the access paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assumption {
    /// PostgreSQL plans as for tables that were never analyzed.
    TablesNeverAnalyzed,
    /// PostgreSQL plans as for small tables that have been analyzed.
    TablesSmallAndAnalyzed,
    /// Each of PostgreSQL's tables and indexes fits on one page.
    RelationsFitOnePage,
    /// VACUUM does not run, and neither `lock_timeout` nor `statement_timeout` runs out.
    NoVacuumOrTimeout,
    /// InnoDB's purge does not run.
    NoPurge,
    /// `innodb_lock_wait_timeout` does not run out.
    NoLockWaitTimeout,
    /// Each of InnoDB's indexes fits on one page.
    IndexesFitOnePage,
}

/// The part of a server that no statement changes: the program, its plans and the default level.
pub(crate) trait Mechanism: Sized {
    /// Everything else. Two states that will behave alike should be equal.
    type State: Clone + Debug + Eq + Hash;

    /// Plans every statement, and refuses those that cannot be modelled.
    fn new(program: Arc<Program>, level: Level, planning: Planning) -> Result<Self, Diagnostic>;

    /// Says, by `TableId`, where no step inserts, deletes or changes an indexed column, and each finds
    /// its rows by the whole primary key. There the order of work on different rows may be forgotten.
    fn overlook(&mut self, _keyed: Vec<bool>) {}

    fn assumed_paths(&self) -> Vec<AssumedPath>;

    /// What every result rests on besides the access paths.
    fn assumptions(&self) -> Vec<Assumption>;

    /// Empty tables, an idle session for each client and for the admin, and a history that keeps nothing.
    fn empty(&self) -> Self::State;

    /// Makes what the setup wrote the initial state, and starts this history.
    fn finish_setup(&self, state: &mut Self::State, history: History);

    /// Notes the request of a client that has none under way. Nothing happens until its first move.
    fn submit(&self, state: &mut Self::State, request: Request);

    /// Sorted. Empty when the server has settled: each request has its reply or waits for a lock.
    fn moves(&self, state: &Self::State, granularity: Granularity) -> Moves;

    fn advance(&self, state: &mut Self::State, next: Move, pace: Pace, events: &mut Events);

    fn take_reply(&self, state: &mut Self::State, client: ClientId) -> Option<Reply>;

    /// The client's open transaction, if it has one.
    fn transaction(&self, state: &Self::State, client: ClientId) -> Option<TxnId>;

    /// Whether the client's open transaction has a snapshot or view that it keeps to its end.
    fn keeps_snapshot(&self, _state: &Self::State, _client: ClientId) -> bool {
        false
    }

    /// Drops the client's request, rolls back its transaction, and gives it a fresh session.
    fn disconnect(&self, state: &mut Self::State, client: ClientId, events: &mut Events);

    /// What a restart does once every client is disconnected: committed rows stay, counters may skip.
    fn restart(&self, state: &mut Self::State);

    fn committed_rows(&self, state: &Self::State, table: TableId) -> Vec<Row>;

    fn history<'s>(&self, state: &'s Self::State) -> &'s History;

    fn inspect(&self, state: &Self::State) -> Inspection;
}

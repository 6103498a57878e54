//! Whole statements: those that read or write rows, and those that steer a transaction.

use std::sync::Arc;
use std::time::Duration;

use super::{
    Expr, ExprKind, FromItem, NamedTable, Output, Reports, SchemaChange, Select, Setting, Write,
};
use crate::error::SqlError;
use crate::id::{RoutineId, TableId};
use crate::target::Level;

/// A bound statement, which is what a request asks an engine to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    /// It reads or writes rows, and so may wait between any two of them.
    Data(Box<DataStatement>),
    /// It steers the transaction or the session.
    Control(Control),
    /// It changes the catalog.
    SchemaChange(Box<SchemaChange>),
    /// CALL, DO, or anything else that is bound as a routine of its own. The client's variables are the
    /// first of that routine's.
    Block(RoutineId),
    /// The server rejects it before it touches a row, as with MySQL's 1093.
    Rejected(SqlError),
}

/// A statement that reads or writes rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DataStatement {
    /// The WITH queries that run at most once. The binder turns the others into subqueries.
    pub ctes: Vec<Operation>,
    /// The main query or write, whose result is the statement's.
    pub body: Operation,
    /// The number of columns of each source, by `SourceId`.
    pub source_widths: Vec<usize>,
}

/// The body of a statement or of a WITH query.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// A SELECT, which may lock rows but changes none.
    Query(Box<Select>),
    /// An INSERT, UPDATE, DELETE or MERGE.
    Write(Box<Write>),
}

/// A statement that steers a transaction or a session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Control {
    /// BEGIN or START TRANSACTION.
    Begin {
        /// The modes that it names for this transaction.
        modes: Modes,
        /// MySQL's WITH CONSISTENT SNAPSHOT, which makes the read view now and not at the first
        /// read.
        consistent_snapshot: bool,
    },
    /// Makes the transaction's writes permanent, and frees its locks.
    Commit {
        /// With AND CHAIN, a new transaction with the same modes starts at once.
        chain: bool,
    },
    /// Undoes the whole transaction, and frees its locks.
    Rollback {
        /// With AND CHAIN, a new transaction with the same modes starts at once.
        chain: bool,
    },
    /// Gives this name to the point that the transaction has reached.
    Savepoint(Arc<str>),
    /// Undoes the work since the named savepoint. The transaction and the savepoint stay.
    RollbackTo(Arc<str>),
    /// Forgets the named savepoint and all later ones, and keeps the work.
    Release(Arc<str>),
    /// Sets modes for the current transaction on PostgreSQL, and for the next on MySQL and MariaDB.
    SetTransaction(Modes),
    /// Sets modes for every later transaction of the session.
    SetSession(Modes),
    /// With autocommit off, a read or a write opens a transaction that lasts until it is ended.
    SetAutocommit(bool),
    /// MariaDB's `innodb_snapshot_isolation`.
    SetSnapshotIsolation(bool),
    /// PostgreSQL's `deadlock_timeout`, which decides who looks for a deadlock first.
    SetDeadlockTimeout {
        /// How long the session waits for a lock before it looks.
        milliseconds: u32,
    },
    /// Sets one of the session's time limits.
    SetTimeout {
        /// Which one.
        timeout: Timeout,
        /// `None` for the server's default, and for PostgreSQL's 0, which is no limit.
        limit: Option<Duration>,
        /// PostgreSQL's SET LOCAL, which lasts only until the transaction ends.
        local: bool,
    },
    /// Changes when deferrable constraints are checked, for the rest of the transaction.
    SetConstraints {
        /// The constraints that it is about. No names means ALL.
        names: Vec<Arc<str>>,
        /// Whether they are checked at COMMIT, and not after each statement.
        deferred: bool,
    },
    /// PostgreSQL's SHOW, which unlike a SELECT takes no snapshot.
    Show(Setting),
    /// The same for a setting whose value is known before the run.
    ShowConstant {
        /// The heading of the result.
        name: Arc<str>,
        /// Its one value.
        value: Arc<str>,
    },
    /// Sets one of an application's own settings, such as `app.tenant`.
    SetCustom {
        /// In lower case.
        name: Arc<str>,
        /// RESET leaves it empty.
        value: Arc<str>,
        /// SET LOCAL, which lasts only until the transaction ends.
        local: bool,
    },
    /// PostgreSQL's RESET ALL, which gives the session the settings that it began with.
    ResetAll {
        /// DISCARD ALL also frees the session's advisory locks, and forgets what it drew from sequences.
        discards: bool,
    },
    /// PostgreSQL's LOCK TABLE. The locks last until the transaction ends.
    LockTables {
        /// The tables, in the order in which they are locked.
        tables: Vec<TableId>,
        /// The mode in which each is locked.
        mode: TableLockMode,
        /// Whether it fails where it would have to wait.
        nowait: bool,
    },
    /// MySQL's LOCK TABLES. The locks outlast transactions, and the session can use no other table.
    HoldTables(Vec<HeldTable>),
    /// MySQL's UNLOCK TABLES.
    UnlockTables,
    /// PREPARE, which locks these tables for as long as it looks at their columns.
    Prepare(Vec<NamedTable>),
    /// A setting that changes nothing that is modelled, such as `application_name`.
    Inert,
}

/// One table of MySQL's LOCK TABLES.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HeldTable {
    /// The table that is locked.
    pub table: TableId,
    /// Its alias, or else its name. A statement must call it the same.
    pub name: String,
    /// WRITE, and not READ.
    pub writes: bool,
}

/// A time limit that a session can set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timeout {
    /// On one wait for a lock: `lock_timeout` and `innodb_lock_wait_timeout`.
    Lock,
    /// On one wait for a metadata lock: `lock_wait_timeout`.
    MetadataLock,
    /// On a statement: `statement_timeout`, `max_execution_time` and `max_statement_time`.
    Statement,
    /// On a transaction, after which the server ends the session: `transaction_timeout`.
    Transaction,
    /// On idle time, after which the server ends the session.
    Session,
}

/// What a statement says about a transaction; `None` leaves the mode as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modes {
    /// ISOLATION LEVEL.
    pub level: Option<Level>,
    /// READ ONLY, or else READ WRITE.
    pub read_only: Option<bool>,
    /// PostgreSQL's DEFERRABLE: a read-only serializable transaction waits for a safe snapshot, and
    /// then cannot fail to serialize.
    pub deferrable: Option<bool>,
}

/// PostgreSQL's table lock modes, weakest first. All lock the whole table, whatever their names
/// say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TableLockMode {
    /// What a plain SELECT takes. Only `AccessExclusive` conflicts with it.
    AccessShare,
    /// What a SELECT with a locking clause takes.
    RowShare,
    /// What INSERT, UPDATE, DELETE and MERGE take. It does not conflict with itself.
    RowExclusive,
    /// What VACUUM takes. It lets reads and writes through, but conflicts with itself.
    ShareUpdateExclusive,
    /// Keeps writers out. Many transactions can hold it at once.
    Share,
    /// Keeps writers out, and only one transaction can hold it.
    ShareRowExclusive,
    /// Lets only plain SELECTs through.
    Exclusive,
    /// Lets nothing through. It is what LOCK TABLE takes when it names no mode.
    AccessExclusive,
}

impl Statement {
    /// The statement, if it is one that reads or writes rows.
    pub fn as_data(&self) -> Option<&DataStatement> {
        match self {
            Statement::Data(data) => Some(data),
            _ => None,
        }
    }
}

impl Operation {
    /// The columns of its result, if it has one.
    pub fn outputs(&self) -> Option<&[Output]> {
        match self {
            Operation::Query(select) if select.reports == Reports::Count => None,
            Operation::Query(select) => Some(&select.outputs),
            Operation::Write(write) => write.returning.as_deref(),
        }
    }

    /// The write, unless it is a query.
    pub fn as_write(&self) -> Option<&Write> {
        match self {
            Operation::Query(_) => None,
            Operation::Write(write) => Some(write),
        }
    }

    /// Its query blocks at any depth, each before those inside it.
    pub fn blocks(&self) -> Vec<&Select> {
        let mut found = Vec::new();
        match self {
            Operation::Query(select) => add_block(select, &mut found),
            Operation::Write(write) => {
                write.rows().into_iter().for_each(|rows| add_block(rows, &mut found));
                write.expressions().into_iter().for_each(|expr| add_subqueries(expr, &mut found));
            }
        }
        found
    }

    /// Visits its expressions at any depth.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match self {
            Operation::Query(select) => select.walk(visit),
            Operation::Write(write) => {
                write.rows().into_iter().for_each(|rows| rows.walk(visit));
                write.expressions().into_iter().for_each(|expr| expr.walk(visit));
            }
        }
    }
}

impl Select {
    /// This block, and then those inside it at any depth.
    pub fn blocks(&self) -> Vec<&Select> {
        let mut found = Vec::new();
        add_block(self, &mut found);
        found
    }
}

fn add_block<'a>(select: &'a Select, found: &mut Vec<&'a Select>) {
    found.push(select);
    select.from.iter().flat_map(FromItem::blocks).for_each(|block| add_block(block, found));
    select.expressions().into_iter().for_each(|expr| add_subqueries(expr, found));
}

fn add_subqueries<'a>(expr: &'a Expr, found: &mut Vec<&'a Select>) {
    expr.operands().into_iter().for_each(|operand| add_subqueries(operand, found));
    if let ExprKind::Subquery(_, select) = &expr.kind {
        add_block(select, found);
    }
}

impl DataStatement {
    /// The tables that it names, each with the lock that PostgreSQL takes as it looks that name up.
    pub fn table_locks(&self) -> Vec<(TableId, TableLockMode)> {
        let mut tables =
            Vec::from_iter(self.writes().map(|write| (write.table, TableLockMode::RowExclusive)));
        for block in self.blocks() {
            for item in &block.from {
                let is_locked = block.locks.iter().any(|lock| lock.source == item.source);
                let mode =
                    if is_locked { TableLockMode::RowShare } else { TableLockMode::AccessShare };
                let table =
                    item.table().filter(|table| tables.iter().all(|(known, _)| known != table));
                tables.extend(table.map(|table| (table, mode)));
            }
        }
        tables
    }

    /// The WITH queries, and then the body.
    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.ctes.iter().chain([&self.body])
    }

    /// Every query block, at any depth, of the WITH queries and the body.
    pub fn blocks(&self) -> impl Iterator<Item = &Select> {
        self.operations().flat_map(Operation::blocks)
    }

    /// The outputs, if it is one row of values that depend on nothing but variables and the clock.
    pub fn as_computation(&self) -> Option<&[Output]> {
        let Operation::Query(select) = &self.body else { return None };
        let asks = |kind: &ExprKind| matches!(kind, ExprKind::Subquery(..) | ExprKind::Effect(..));
        let is_bare = self.source_widths.len() == 1
            && select.expressions().len() == select.outputs.len()
            && !select.outputs.iter().any(|output| output.expr.contains(asks));
        is_bare.then_some(&select.outputs)
    }

    /// The writes among the WITH queries and the body, one for each table that changes.
    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.operations().filter_map(Operation::as_write).flat_map(Write::parts)
    }
}

//! Whole statements.

use std::sync::Arc;

use super::{Expr, ExprKind, FromItem, Output, Select, Setting, Write};
use crate::error::SqlError;
use crate::id::TableId;
use crate::target::Level;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    Data(Box<DataStatement>),
    Control(Control),
    /// The server rejects it before it touches a row, as with MySQL's 1093.
    Rejected(SqlError),
}

/// A statement that reads or writes rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DataStatement {
    /// The WITH queries that run at most once. The binder turns the others into subqueries.
    pub ctes: Vec<Operation>,
    pub body: Operation,
    /// The number of columns of each source, by `SourceId`.
    pub source_widths: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Query(Box<Select>),
    Write(Box<Write>),
}

/// A statement that steers a transaction or a session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Control {
    Begin {
        modes: Modes,
        consistent_snapshot: bool,
    },
    Commit {
        chain: bool,
    },
    Rollback {
        chain: bool,
    },
    Savepoint(Arc<str>),
    RollbackTo(Arc<str>),
    Release(Arc<str>),
    /// For the current transaction on PostgreSQL, and for the next on MySQL and MariaDB.
    SetTransaction(Modes),
    /// For every later transaction of the session.
    SetSession(Modes),
    SetAutocommit(bool),
    /// MariaDB's `innodb_snapshot_isolation`.
    SetSnapshotIsolation(bool),
    SetDeadlockTimeout {
        milliseconds: u32,
    },
    /// No names means ALL.
    SetConstraints {
        names: Vec<Arc<str>>,
        deferred: bool,
    },
    /// PostgreSQL's SHOW, which unlike a SELECT takes no snapshot.
    Show(Setting),
    LockTables {
        tables: Vec<TableId>,
        mode: TableLockMode,
        nowait: bool,
    },
    /// A setting that changes nothing that is modelled, such as `application_name`.
    Inert,
}

/// What a statement says about a transaction; `None` leaves the mode as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modes {
    pub level: Option<Level>,
    pub read_only: Option<bool>,
    pub deferrable: Option<bool>,
}

/// PostgreSQL's table lock modes, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TableLockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

impl Statement {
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
            Operation::Query(select) => Some(&select.outputs),
            Operation::Write(write) => write.returning.as_deref(),
        }
    }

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
    /// The WITH queries, and then the body.
    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.ctes.iter().chain([&self.body])
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Select> {
        self.operations().flat_map(Operation::blocks)
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.operations().filter_map(Operation::as_write)
    }
}

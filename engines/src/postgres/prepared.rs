//! What is worked out for each statement before any of them runs: its plan, and the locks on its tables.

use std::collections::BTreeSet;

use simdb_models::event::{LockMode, LockReason};
use simdb_models::id::{ColumnId, SequenceId, StatementId, TableId};
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::schema::Schema;
use simdb_models::sql::*;

use super::locks::Mode;
use super::planner::{Path, Planner, Pruning, TableStatistics, is_constant};
use crate::plan::Plan;
use crate::scalar;

pub struct Prepared {
    pub plan: Plan<Path>,
    /// In the order in which the statement names the tables.
    pub table_locks: Vec<TableLock>,
    /// The planner then locks each partition that it cannot prune.
    pub partition_locks: Vec<(TableLock, Pruning)>,
    /// The values to be stored that the planner computes, so that their errors come before any work.
    pub constants: Vec<(TableId, ColumnId, Expr)>,
    /// The calls that the planner makes to estimate a condition, if they can wait for a table.
    pub estimates: Vec<Expr>,
    /// Its name in the error of a read-only transaction. `None` if such a transaction may run it.
    pub changing_command: Option<String>,
    pub writes: bool,
    pub uses_snapshot: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TableLock {
    pub table: TableId,
    pub mode: Mode,
    pub why: LockReason,
}

/// What LOCK TABLE or DDL can lock after the setup. The modes that other statements take conflict only with
/// those, so on the other tables and sequences they take none.
#[derive(Default)]
pub struct Contested {
    pub tables: BTreeSet<TableId>,
    pub sequences: BTreeSet<SequenceId>,
    /// There is DDL after the setup.
    pub by_ddl: bool,
}

impl Contested {
    pub fn of(program: &Program) -> Contested {
        let (mut contested, setup) = (Contested::default(), BTreeSet::from_iter(&program.setup));
        for catalog in program.catalogs() {
            let mut named = Vec::new();
            for (id, bound) in (0..).map(StatementId).zip(&catalog.statements) {
                match &bound.statement {
                    Statement::Control(Control::LockTables { tables, .. }) => named.extend(tables),
                    Statement::SchemaChange(change) if !setup.contains(&id) => {
                        contested.by_ddl = true;
                        named.extend(change.tables.iter().filter_map(|named| named.table));
                        named.extend(change.table_actions().map(|(table, _)| table));
                        contested
                            .sequences
                            .extend(change.actions.iter().filter_map(locked_sequence));
                    }
                    _ => {}
                }
            }
            contested
                .tables
                .extend(named.into_iter().flat_map(|id| catalog.schema.with_partitions(id)));
        }
        contested
    }
}

pub fn locked_sequence(action: &Action) -> Option<SequenceId> {
    match *action {
        Action::AlterSequence { sequence, .. } | Action::DropSequence(sequence) => Some(sequence),
        _ => None,
    }
}

/// A statement that the server makes for itself.
pub struct InternalQuery {
    pub statement: DataStatement,
    pub prepared: Prepared,
}

pub struct Preparer<'p> {
    pub schema: &'p Schema,
    planner: Planner<'p>,
    contested: &'p Contested,
    /// Some routine reads a table with the snapshot of the query that called it.
    lends_snapshots: bool,
}

impl<'p> Preparer<'p> {
    pub fn new(
        program: &'p Program,
        statistics: &'p [TableStatistics],
        contested: &'p Contested,
    ) -> Preparer<'p> {
        let schema = &program.schema;
        Preparer {
            schema,
            planner: Planner::new(schema, statistics),
            contested,
            lends_snapshots: program.statements.iter().any(|bound| {
                let routine = bound.within.and_then(|within| program.routines.get(&within.routine));
                routine.is_some_and(|routine| routine.volatility != Volatility::Volatile)
                    && bound.statement.as_data().is_some_and(scans_table)
            }),
        }
    }

    pub fn prepare(&self, statement: &DataStatement) -> Prepared {
        let writes = statement.writes().next().is_some();
        let plan = self.planner.plan(statement);
        let (table_locks, partition_locks) = self.table_locks(statement, &plan);
        Prepared {
            plan,
            table_locks,
            partition_locks,
            constants: statement.writes().flat_map(|write| self.constants(write)).collect(),
            estimates: self.estimates(statement),
            changing_command: changing_command(statement),
            writes,
            uses_snapshot: scans_table(statement)
                || statement.writes().any(is_upsert)
                || (self.lends_snapshots && (writes || calls_routine(statement))),
        }
    }

    fn table_locks(
        &self,
        statement: &DataStatement,
        plan: &Plan<Path>,
    ) -> (Vec<TableLock>, Vec<(TableLock, Pruning)>) {
        let (mut locks, mut on_partitions) = (Vec::new(), Vec::new());
        for operation in statement.operations() {
            let write = operation.as_write();
            let to_write =
                |table| TableLock { table, mode: Mode::RowExclusive, why: LockReason::Write };
            locks.extend(write.map(|write| to_write(write.table)));
            for block in operation.blocks() {
                let lock = |source, table| {
                    let mode = block.lock_on(source).map_or(Mode::AccessShare, |_| Mode::RowShare);
                    match write.is_some_and(|write| write.target == source) {
                        true => to_write(table),
                        false => TableLock { table, mode, why: LockReason::Scan },
                    }
                };
                locks.extend(
                    block.from.iter().filter_map(|item| Some(lock(item.source, item.table()?))),
                );
                for step in &plan.block(block).steps {
                    let scans = step.access.iter().flat_map(|access| &access.path.partitions);
                    for scan in scans.flat_map(|scans| scans.iter()) {
                        let tables = scan.pruning.tables();
                        on_partitions
                            .extend(tables.map(|id| (lock(step.source, id), scan.pruning.clone())));
                    }
                }
            }
        }
        let mut seen = BTreeSet::new();
        let is_contested = |lock: &TableLock| self.contested.tables.contains(&lock.table);
        locks.retain(|lock| is_contested(lock) && seen.insert((lock.table, lock.mode)));
        on_partitions.retain(|(lock, _)| is_contested(lock));
        (locks, on_partitions)
    }

    /// The sides of comparisons that name no column, and call a routine that is not VOLATILE.
    /// Source: `estimate_expression_value`.
    fn estimates(&self, statement: &DataStatement) -> Vec<Expr> {
        let is_unknown = |kind: &ExprKind| match kind {
            ExprKind::Effect(Effect::Call { volatility, .. }, _) => {
                *volatility == Volatility::Volatile
            }
            _ => {
                matches!(kind, ExprKind::Column(..) | ExprKind::Subquery(..) | ExprKind::Effect(..))
            }
        };
        let blocks = statement.blocks().filter(|_| !self.contested.tables.is_empty());
        let sides =
            blocks.flat_map(|block| &block.filter).flat_map(|condition| match &condition.kind {
                ExprKind::Compare { left, right, .. } => vec![&**left, &**right],
                _ => Vec::new(),
            });
        sides.filter(|side| side.contains(is_call) && !side.contains(is_unknown)).cloned().collect()
    }

    /// The constant values that the write stores, except the literals that are known to fit their
    /// columns.
    fn constants(&self, write: &Write) -> Vec<(TableId, ColumnId, Expr)> {
        let may_fail = |column: ColumnId, value: &Expr| match &value.kind {
            ExprKind::Literal(literal) => {
                let column = self.schema.table(write.table).column(column);
                scalar::store(Server::Postgres, literal.clone(), &value.ty, column, 0).is_err()
            }
            _ => is_constant(value),
        };
        let given =
            assignments(write).into_iter().filter_map(|(column, value)| Some((column, value?)));
        given
            .filter(|(column, value)| may_fail(*column, value))
            .map(|(column, value)| (write.table, column, value.clone()))
            .collect()
    }

    /// A SELECT with no table. COMMIT and the other requests that are no query run in its frame.
    pub fn empty_query(&self) -> InternalQuery {
        self.internal(Operation::Query(Box::default()), 0)
    }

    /// Prepares a statement on one table, which has `width` columns.
    pub fn internal(&self, body: Operation, width: usize) -> InternalQuery {
        let statement = DataStatement { ctes: Vec::new(), body, source_widths: vec![0, width] };
        InternalQuery { prepared: self.prepare(&statement), statement }
    }
}

fn scans_table(statement: &DataStatement) -> bool {
    statement.blocks().flat_map(|block| &block.from).any(|item| item.table().is_some())
}

fn calls_routine(statement: &DataStatement) -> bool {
    let mut calls = false;
    for operation in statement.operations() {
        operation.walk(&mut |expr| calls |= is_call(&expr.kind));
    }
    calls
}

pub fn is_call(kind: &ExprKind) -> bool {
    matches!(kind, ExprKind::Effect(Effect::Call { .. }, _))
}

/// Whether it is an INSERT with ON CONFLICT.
pub fn is_upsert(write: &Write) -> bool {
    matches!(&write.action, WriteAction::Insert { on_conflict, .. } if *on_conflict != OnConflict::Fail)
}

/// Each column that the write gives a value, with that value unless it is the default.
pub fn assignments(write: &Write) -> Vec<(ColumnId, Option<&Expr>)> {
    fn pairs(set: &[Assignment]) -> impl Iterator<Item = (ColumnId, Option<&Expr>)> {
        set.iter().map(|assignment| (assignment.column, assignment.value.as_ref()))
    }
    let mut all = Vec::new();
    match &write.action {
        WriteAction::Insert { columns, rows, on_conflict } => {
            let columns = columns.iter().copied();
            match rows {
                InsertRows::Values(rows) => {
                    all.extend(
                        rows.iter()
                            .flat_map(|row| columns.clone().zip(row.iter().map(Option::as_ref))),
                    );
                }
                InsertRows::Query(select) => {
                    all.extend(columns.zip(select.outputs.iter().map(|o| Some(&o.expr))))
                }
            }
            if let OnConflict::Update { set, .. } = on_conflict {
                all.extend(pairs(set));
            }
        }
        WriteAction::Update { set, .. } => all.extend(pairs(set)),
        WriteAction::Delete { .. } => {}
        WriteAction::Merge { clauses, .. } => {
            for clause in clauses {
                if let MergeAction::Insert(set) | MergeAction::Update(set) = &clause.action {
                    all.extend(pairs(set));
                }
            }
        }
    }
    all
}

/// The name of a statement that writes or locks rows. Source: `CreateCommandName`.
fn changing_command(statement: &DataStatement) -> Option<String> {
    let name = match statement.body.as_write().map(|write| &write.action) {
        Some(WriteAction::Insert { .. }) => "INSERT",
        Some(WriteAction::Update { .. }) => "UPDATE",
        Some(WriteAction::Delete { .. }) => "DELETE",
        Some(WriteAction::Merge { .. }) => "MERGE",
        None => match statement.blocks().find_map(|block| block.locks.first()) {
            Some(lock) => return Some(format!("SELECT {}", LockMode::Row(lock.strength))),
            None => statement.writes().next().map(|_| "SELECT")?,
        },
    };
    Some(name.into())
}

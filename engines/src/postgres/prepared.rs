//! What is worked out for each statement before any of them runs, and the queries behind foreign keys.

use std::collections::BTreeSet;

use simdb_models::event::LockMode;
use simdb_models::event::LockReason;
use simdb_models::id::{ColumnId, SourceId, TableId, VariableId};
use simdb_models::profile::Server;
use simdb_models::schema::{ForeignKey, ReferentialAction, Schema};
use simdb_models::sql::*;
use simdb_models::value::Value;

use super::locks::Mode;
use super::planner::{Path, Planner, is_constant};
use crate::plan::Plan;
use crate::scalar;

pub struct Prepared {
    pub plan: Plan<Path>,
    /// In the order in which the statement names the tables.
    pub table_locks: Vec<(TableId, Mode, LockReason)>,
    /// The values to be stored that the planner computes, so that their errors come before any work.
    pub constants: Vec<(TableId, ColumnId, Expr)>,
    /// What a read-only transaction calls it when it refuses it.
    pub changing_command: Option<String>,
    pub writes: bool,
    pub uses_snapshot: bool,
    /// It uses its snapshot for one scan of one table, and for nothing else.
    pub scans_once: bool,
}

/// A statement that the server makes for itself.
pub struct Internal {
    pub statement: DataStatement,
    pub prepared: Prepared,
}

/// A foreign key, by its position among the child's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyId {
    pub child: TableId,
    pub position: usize,
}

/// Their variables are the columns of a key, followed for `on_update` by those of the new key.
pub struct KeyQueries {
    pub find_parent: Internal,
    pub find_child: Internal,
    /// `None` for NO ACTION and RESTRICT, which only look.
    pub on_delete: Option<Internal>,
    pub on_update: Option<Internal>,
}

pub struct Preparer<'p> {
    pub schema: &'p Schema,
    pub planner: Planner<'p>,
    /// The tables that a LOCK TABLE names. No other mode conflicts with those that statements take by
    /// themselves, so on the other tables they take none.
    pub contested: BTreeSet<TableId>,
}

/// The one table of an internal query.
const ONLY: SourceId = SourceId(1);

impl Preparer<'_> {
    pub fn prepare(&self, statement: &DataStatement) -> Prepared {
        let is_upsert = |write: &Write| matches!(&write.action, WriteAction::Insert { on_conflict, .. } if *on_conflict != OnConflict::Fail);
        let scans = |block: &Select| block.from.iter().any(|item| item.table().is_some());
        Prepared {
            plan: self.planner.plan(statement),
            table_locks: self.table_locks(statement),
            constants: statement.writes().flat_map(|write| self.constants(write)).collect(),
            changing_command: changing_command(statement),
            writes: statement.writes().next().is_some(),
            scans_once: statement.blocks().count() == 1
                && statement.blocks().all(|block| block.from.len() == 1)
                && !statement.writes().any(is_upsert),
            uses_snapshot: statement.blocks().any(scans) || statement.writes().any(is_upsert),
        }
    }

    fn table_locks(&self, statement: &DataStatement) -> Vec<(TableId, Mode, LockReason)> {
        let mut locks = Vec::new();
        for operation in statement.operations() {
            let write = operation.as_write();
            locks.extend(write.map(|write| (write.table, Mode::RowExclusive, LockReason::Write)));
            for block in operation.blocks() {
                for item in
                    block.from.iter().filter(|item| write.is_none_or(|w| w.target != item.source))
                {
                    let mode =
                        block.lock_on(item.source).map_or(Mode::AccessShare, |_| Mode::RowShare);
                    locks.extend(item.table().map(|table| (table, mode, LockReason::Scan)));
                }
            }
        }
        let mut seen = BTreeSet::new();
        locks.retain(|&(table, mode, _)| {
            self.contested.contains(&table) && seen.insert((table, mode))
        });
        locks
    }

    /// Without the literals that are known to fit.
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

    /// `SELECT`, with no table. COMMIT and its like run in its frame.
    pub fn blank(&self) -> Internal {
        self.internal(Operation::Query(Box::default()), 0)
    }

    fn internal(&self, body: Operation, width: usize) -> Internal {
        let statement = DataStatement { ctes: Vec::new(), body, source_widths: vec![0, width] };
        Internal { prepared: self.prepare(&statement), statement }
    }

    pub fn key_queries(&self, child: TableId, key: &ForeignKey) -> KeyQueries {
        KeyQueries {
            find_parent: self.lookup(key.parent, &key.parent_columns),
            find_child: self.lookup(child, &key.columns),
            on_delete: self.action(child, key, key.on_delete, false),
            on_update: self.action(child, key, key.on_update, true),
        }
    }

    /// `FROM table WHERE a = $1 AND b = $2`
    fn rows_with_key(&self, table: TableId, columns: &[ColumnId]) -> Select {
        let definition = self.schema.table(table);
        let equal = |(&column, variable): (&ColumnId, u16)| {
            let ty = &definition.column(column).ty;
            let left = Expr::column(ONLY, column, ty.clone()).into();
            let right =
                Expr { kind: ExprKind::Variable(VariableId(variable)), ty: ty.clone() }.into();
            Expr::condition(ExprKind::Compare {
                op: Comparison::Equal,
                left,
                right,
                collation: ty.collation(),
            })
        };
        let relation = Relation::Table { table, hint: IndexHint::default() };
        let from = vec![FromItem {
            source: ONLY,
            name: definition.name.clone(),
            relation,
            left_join: None,
        }];
        Select { from, filter: columns.iter().zip(0..).map(equal).collect(), ..Select::default() }
    }

    fn lookup(&self, table: TableId, columns: &[ColumnId]) -> Internal {
        let lock =
            RowLock { source: ONLY, strength: LockStrength::KeyShare, when_busy: WhenBusy::Wait };
        let select = Select { locks: vec![lock], ..self.rows_with_key(table, columns) };
        self.internal(Operation::Query(select.into()), self.schema.table(table).columns.len())
    }

    fn action(
        &self,
        child: TableId,
        key: &ForeignKey,
        action: ReferentialAction,
        on_update: bool,
    ) -> Option<Internal> {
        let rows = self.rows_with_key(child, &key.columns);
        let assignment = |(at, (&column, &parent_column)): (usize, (&ColumnId, &ColumnId))| {
            let ty = self.schema.table(key.parent).column(parent_column).ty.clone();
            let kind = match action {
                ReferentialAction::Cascade => {
                    ExprKind::Variable(VariableId((key.columns.len() + at) as u16))
                }
                _ => ExprKind::Literal(Value::Null),
            };
            Assignment {
                column,
                value: (action != ReferentialAction::SetDefault).then_some(Expr { kind, ty }),
            }
        };
        let set = key.columns.iter().zip(&key.parent_columns).enumerate().map(assignment).collect();
        let action = match action {
            ReferentialAction::NoAction | ReferentialAction::Restrict => return None,
            ReferentialAction::Cascade if !on_update => WriteAction::Delete { rows },
            _ => WriteAction::Update { rows, set },
        };
        let write = Write { table: child, target: ONLY, action, ignore: false, returning: None };
        Some(self.internal(Operation::Write(write.into()), self.schema.table(child).columns.len()))
    }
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

/// Source: `CreateCommandName`.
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

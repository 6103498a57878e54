//! What a program's statements can observe, worked out before any of them runs.
//!
//! The server keeps several orders that a search would otherwise tell apart: of versions in the heap,
//! of transaction ids, of the holders of a SIREAD lock. With five writers each has 120 values. Where no
//! statement of the program can observe one, a search that reduces leaves it out of the state.

use std::collections::BTreeSet;

use simdb_models::id::{ClientId, TableId};
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::sql::*;
use simdb_models::target::Level;
use simdb_models::value::{Row, Value};

use super::layout::Layout;
use super::planner::{Method, Path};
use super::prepared::{Prepared, assignments};
use super::ssi::Target;
use super::storage::HeapOrder;
use crate::exec::evaluate_row;
use crate::plan::Access;

pub struct Workload {
    /// Some transaction can be SERIALIZABLE.
    pub uses_ssi: bool,
    /// A row can have several holders, which a waiter takes in the order of their ids.
    pub shares_rows: bool,
    /// A transaction can go on after a failed statement, with what that had done before it failed.
    pub survives_errors: bool,
    /// A statement's snapshot may forget the rows that its only scan did not find. Under SSI it may not:
    /// it would let dead index entries go sooner.
    pub narrows_snapshots: bool,
    /// By `TableId`.
    tables: Vec<TableUse>,
    /// The writes to keyed tables, each with the conditions that pick its row.
    keyed_writes: Vec<(ClientId, TableId, Vec<Expr>)>,
}

#[derive(Clone, Copy, Default)]
pub struct TableUse {
    pub order: HeapOrder,
    /// Its rows neither come, go nor change their keys, and each search is for one key.
    pub is_keyed: bool,
    is_written: bool,
    gains_entries: bool,
}

fn controls(program: &Program) -> impl Iterator<Item = &Control> {
    program.statements.iter().filter_map(|bound| match &bound.statement {
        Statement::Control(control) => Some(control),
        _ => None,
    })
}

pub fn tables_locked_by_name(program: &Program) -> BTreeSet<TableId> {
    let named = controls(program).flat_map(|control| match control {
        Control::LockTables { tables, .. } => tables.as_slice(),
        _ => &[],
    });
    named.copied().collect()
}

impl Workload {
    /// One that is taken to observe everything.
    pub fn unknown(program: &Program, level: Level) -> Workload {
        let asks_for_ssi = |control: &Control| match control {
            Control::Begin { modes, .. }
            | Control::SetTransaction(modes)
            | Control::SetSession(modes) => modes.level == Some(Level::Serializable),
            _ => false,
        };
        let table = TableUse {
            order: HeapOrder::Versions,
            is_written: true,
            gains_entries: true,
            is_keyed: false,
        };
        Workload {
            uses_ssi: level == Level::Serializable || controls(program).any(asks_for_ssi),
            shares_rows: true,
            survives_errors: true,
            narrows_snapshots: false,
            tables: vec![table; program.schema.tables.len()],
            keyed_writes: Vec::new(),
        }
    }

    /// One that observes nothing until its statements are added.
    pub fn empty(program: &Program, level: Level, keyed: &[bool]) -> Workload {
        let uses_ssi = Workload::unknown(program, level).uses_ssi;
        Workload {
            uses_ssi,
            shares_rows: false,
            survives_errors: controls(program)
                .any(|control| matches!(control, Control::Savepoint(_))),
            narrows_snapshots: !uses_ssi,
            keyed_writes: Vec::new(),
            tables: keyed
                .iter()
                .map(|&is_keyed| TableUse { is_keyed, ..TableUse::default() })
                .collect(),
        }
    }

    pub fn table(&self, table: TableId) -> &TableUse {
        &self.tables[table.index()]
    }

    /// Whether it matters to others when a new row reaches the heap, before any index has it.
    pub fn can_observe_append(&self, table: TableId) -> bool {
        self.uses_ssi || self.shares_rows || self.table(table).order != HeapOrder::Unobserved
    }

    /// Whether another client can overwrite this version of a keyed table's row.
    pub fn is_written_by_others(&self, reader: ClientId, table: TableId, row: &Row) -> bool {
        let may_hold = |condition| {
            evaluate_row(Server::Postgres, condition, row, &[]) != Ok(Value::Bool(false))
        };
        let mut writes =
            self.keyed_writes.iter().filter(|(by, on, _)| *by != reader && *on == table);
        writes.any(|(.., conditions)| conditions.iter().all(may_hold))
    }

    /// Takes in which rows of keyed tables a client's step can write.
    pub fn add_writes(
        &mut self,
        client: ClientId,
        statement: &DataStatement,
        prepared: &Prepared,
        layouts: &[Layout],
    ) {
        for write in statement.writes().filter(|write| self.tables[write.table.index()].is_keyed) {
            let steps = write.rows().into_iter().flat_map(|rows| &prepared.plan.block(rows).steps);
            let access = steps
                .filter(|step| step.source == write.target)
                .find_map(|step| step.access.as_ref());
            let can_change = |kind: &ExprKind| match kind {
                ExprKind::Column(_, column) => !layouts[write.table.index()].is_indexed(*column),
                _ => matches!(kind, ExprKind::Variable(_) | ExprKind::Subquery(..)),
            };
            let conditions = access.iter().flat_map(|access| &access.test.conditions);
            let on_keys = conditions.filter(|condition| !condition.contains(can_change));
            self.keyed_writes.push((client, write.table, on_keys.cloned().collect()));
        }
    }

    /// Takes in a statement that can run. An invariant runs alone, and only its first row counts.
    pub fn add(
        &mut self,
        statement: &DataStatement,
        prepared: &Prepared,
        layouts: &[Layout],
        is_invariant: bool,
    ) {
        for write in statement.writes() {
            let inserts =
                matches!(write.action, WriteAction::Insert { .. } | WriteAction::Merge { .. });
            let is_indexed = |(column, _)| layouts[write.table.index()].is_indexed(column);
            let table = &mut self.tables[write.table.index()];
            table.is_written = true;
            table.gains_entries |= inserts || assignments(write).into_iter().any(is_indexed);
        }
        for block in statement.blocks() {
            self.shares_rows |= block.locks.iter().any(|lock| lock.strength <= LockStrength::Share);
            // SSI checks versions in the order of the scan, and stops at the first that fails.
            if is_blind_to_order(block, statement, is_invariant) && (is_invariant || !self.uses_ssi)
            {
                continue;
            }
            for access in
                prepared.plan.block(block).steps.iter().filter_map(|step| step.access.as_ref())
            {
                let order = observed_order(access, self.uses_ssi || runs_more(block));
                let table = &mut self.tables[access.table.index()];
                table.order = table.order.max(order);
            }
        }
    }
}

impl TableUse {
    /// Whether a write can meet a SIREAD lock on this target.
    pub fn may_overwrite(&self, target: Target) -> bool {
        if matches!(target, Target::IndexPage(_)) { self.gains_entries } else { self.is_written }
    }
}

/// Whether the block gives the same result, and does the same, in any order of its rows. What an
/// invariant reads is not kept, so there only LIMIT, DISTINCT ON and the first row can tell.
fn is_blind_to_order(block: &Select, statement: &DataStatement, is_invariant: bool) -> bool {
    use AggregateFunction::{Avg, BoolAnd, BoolOr, Count, Max, Min, Sum};
    let commutes = |block: &Select| {
        let mut aggregates = block.grouping.iter().flat_map(|grouping| &grouping.aggregates);
        aggregates.all(|aggregate| {
            matches!(aggregate.function, Count | Sum | Avg | Min | Max | BoolAnd | BoolOr)
        })
    };
    if is_invariant {
        let has_one_row = |top: &Select| top.from.is_empty() || top.grouping.is_some();
        let takes_all = |block: &Select| {
            block.limit.is_none() && block.offset.is_none() && block.distinct.is_empty()
        };
        return matches!(&statement.body, Operation::Query(top) if has_one_row(top))
            && statement.blocks().all(|block| commutes(block) && takes_all(block));
    }
    block.grouping.is_some() && commutes(block) && !runs_more(block)
}

/// Whether testing a row can itself read, lock or draw.
fn runs_more(block: &Select) -> bool {
    let runs = |kind: &ExprKind| matches!(kind, ExprKind::Effect(..) | ExprKind::Subquery(..));
    block.expressions().iter().any(|expr| expr.contains(runs))
}

fn observed_order(access: &Access<Path>, visits_count: bool) -> HeapOrder {
    match access.path.method {
        // One row has the key, and the others matter only if passing them does something.
        Method::Seq if access.path.finds_one_key && !visits_count => HeapOrder::Unobserved,
        Method::Seq => HeapOrder::Versions,
        // The rows that have had one unique key are in the order in which they had it.
        Method::Index { .. } if access.path.has_unique_order => HeapOrder::Unobserved,
        Method::Index { .. } | Method::Bitmap(_) => HeapOrder::Roots,
    }
}

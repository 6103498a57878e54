//! What a program's statements can observe, worked out before any of them runs.
//!
//! The server keeps several orders that a search would otherwise tell apart: of versions in the heap,
//! of transaction ids, of the holders of a SIREAD lock. With five writers each has 120 values. Where no
//! statement of the program can observe one, it is left out of the state.

use std::collections::BTreeSet;

use simdb_models::id::TableId;
use simdb_models::program::Program;
use simdb_models::sql::*;
use simdb_models::target::Level;

use super::layout::Layout;
use super::planner::{Method, Path};
use super::prepared::{Prepared, assignments};
use super::ssi::Target;
use super::storage::HeapOrder;
use crate::plan::Access;

pub struct Workload {
    /// Some transaction can be SERIALIZABLE.
    pub uses_ssi: bool,
    /// A row can have several holders, which a waiter takes in the order of their ids.
    pub shares_rows: bool,
    /// By `TableId`.
    tables: Vec<TableUse>,
}

#[derive(Clone, Copy, Default)]
pub struct TableUse {
    pub order: HeapOrder,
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
    pub fn new(program: &Program, level: Level) -> Workload {
        let asks_for_ssi = |control: &Control| match control {
            Control::Begin { modes, .. }
            | Control::SetTransaction(modes)
            | Control::SetSession(modes) => modes.level == Some(Level::Serializable),
            _ => false,
        };
        let uses_ssi = level == Level::Serializable || controls(program).any(asks_for_ssi);
        Workload {
            uses_ssi,
            shares_rows: false,
            tables: vec![TableUse::default(); program.schema.tables.len()],
        }
    }

    pub fn table(&self, table: TableId) -> &TableUse {
        &self.tables[table.index()]
    }

    /// Whether it matters to others when a new row reaches the heap, before any index has it.
    pub fn can_observe_append(&self, table: TableId) -> bool {
        self.uses_ssi || self.shares_rows || self.table(table).order != HeapOrder::Unobserved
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
            if is_blind_to_order(block, is_invariant) && (is_invariant || !self.uses_ssi) {
                continue;
            }
            for access in
                prepared.plan.block(block).steps.iter().filter_map(|step| step.access.as_ref())
            {
                let order = observed_order(access, self.uses_ssi);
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

/// Whether the block gives the same result, and does the same, in any order of its rows.
fn is_blind_to_order(block: &Select, is_invariant: bool) -> bool {
    use AggregateFunction::{Avg, BoolAnd, BoolOr, Count, Max, Min, Sum};
    let commutes = |aggregate: &Aggregate| {
        matches!(aggregate.function, Count | Sum | Avg | Min | Max | BoolAnd | BoolOr)
    };
    let has_effect = |expr: &&Expr| {
        expr.contains(|kind| matches!(kind, ExprKind::Effect(..) | ExprKind::Subquery(..)))
    };
    match &block.grouping {
        Some(grouping) => {
            grouping.aggregates.iter().all(commutes)
                && (is_invariant || !block.expressions().iter().any(has_effect))
        }
        None => false,
    }
}

fn observed_order(access: &Access<Path>, uses_ssi: bool) -> HeapOrder {
    match access.path.method {
        // Besides the one visible row, only SSI looks at anything, and then at every version.
        Method::Seq if access.path.finds_one_key && !uses_ssi => HeapOrder::Unobserved,
        Method::Seq => HeapOrder::Versions,
        // The rows that have had one unique key are in the order in which they had it.
        Method::Index { .. } if access.path.has_unique_order => HeapOrder::Unobserved,
        Method::Index { .. } | Method::Bitmap(_) => HeapOrder::Roots,
    }
}

//! What a program's statements can observe, worked out before any of them runs.
//!
//! This file only gathers facts: which tables are scanned in which order, which are written and by
//! whom, whether a row can be locked in a shared mode. It looks at the steps, the invariants, and every
//! routine and foreign-key query that they can set off. Where it cannot tell, it takes the fact to be true.

use std::collections::BTreeSet;

use simdb_models::id::{CatalogId, ClientId, TableId};
use simdb_models::profile::Server;
use simdb_models::routine::{Instruction, Routine};
use simdb_models::schema::{Deferral, Index, Table};
use simdb_models::sql::*;
use simdb_models::value::{Row, Value};

use super::heap::{HeapOrder, OrderObserver};
use crate::exec::evaluate_row;
use crate::levels::Levels;
use crate::plan::Access;
use crate::postgres::Postgres;
use crate::postgres::catalog::Catalog;
use crate::postgres::key_queries::KeyQueries;
use crate::postgres::layout::Layout;
use crate::postgres::planner::{Method, Path};
use crate::postgres::prepared::{InternalQuery, Prepared, assignments, is_upsert};
use crate::postgres::ssi::SireadTarget;

pub struct Workload {
    /// Some transaction can be SERIALIZABLE.
    pub uses_ssi: bool,
    /// A row can have several holders, which a waiter takes in the order of their ids.
    pub shares_rows: bool,
    /// A transaction can go on after a failed statement, with what that had done before it failed.
    pub survives_errors: bool,
    /// Of two concurrent writers, each has read what the other writes.
    pub conflicts_are_mutual: bool,
    /// By `TableId`.
    tables: Vec<TableUse>,
    /// The writes to keyed tables, each with the conditions that pick its row.
    keyed_writes: Vec<(ClientId, TableId, Vec<Expr>)>,
}

#[derive(Clone, Copy, Default)]
pub struct TableUse {
    pub order: HeapOrder,
    pub order_observer: OrderObserver,
    /// Its rows neither come, go nor change their keys, and each search is for one key.
    pub is_keyed: bool,
    is_written: bool,
    gains_entries: bool,
}

impl Workload {
    /// One whose statements are taken to observe everything that their levels allow.
    pub fn unknown(server: &Postgres) -> Workload {
        let table = TableUse {
            order: HeapOrder::Versions,
            order_observer: OrderObserver::Anybody,
            is_written: true,
            gains_entries: true,
            is_keyed: false,
        };
        Workload {
            uses_ssi: Levels::of_program(&server.program, server.level).may_be_serializable(),
            shares_rows: true,
            survives_errors: true,
            conflicts_are_mutual: false,
            tables: vec![table; server.program.schema.tables.len()],
            keyed_writes: Vec::new(),
        }
    }

    /// Starts from one that observes nothing, and adds each statement that can run.
    pub fn of(server: &Postgres, keyed: &[bool]) -> Workload {
        if !server.has_fixed_tables() {
            return Workload::unknown(server);
        }
        let (program, catalog) = (&server.program, server.in_catalog(CatalogId::default()));
        let mut statements = program.statements.iter().map(|bound| &bound.statement);
        let unused = |(&is_keyed, table): (&bool, &Table)| {
            let changes_more = !table.triggers.is_empty() || has_generated_column(table);
            // Several open transactions can hold one such key, and a check waits for the first that it meets.
            let lets_duplicates_in = |index: &Index| {
                index.deferral != Deferral::NotDeferrable || !index.exclusion.is_empty()
            };
            let checks_in_order = table.indexes.iter().any(lets_duplicates_in);
            TableUse {
                order: if checks_in_order { HeapOrder::Roots } else { HeapOrder::Unobserved },
                order_observer: match checks_in_order {
                    true => OrderObserver::Scans,
                    false => OrderObserver::Nobody,
                },
                is_keyed: is_keyed && !changes_more,
                gains_entries: changes_more,
                ..TableUse::default()
            }
        };
        let catches_errors =
            program.routines.values().flat_map(Routine::instructions).any(
                |one| matches!(one, Instruction::Block { handlers, .. } if !handlers.is_empty()),
            );
        let mut workload = Workload {
            // Of two upserts that exclude each other, the one with the lower id waits.
            shares_rows: program
                .schema
                .tables
                .iter()
                .flat_map(|table| &table.indexes)
                .any(|index| !index.exclusion.is_empty()),
            survives_errors: catches_errors
                || statements.any(|one| matches!(one, Statement::Control(Control::Savepoint(_)))),
            tables: keyed.iter().zip(&program.schema.tables).map(unused).collect(),
            ..Workload::unknown(server)
        };
        for (statement, prepared) in
            program.invariants.iter().filter_map(|&id| catalog.data_statement(id))
        {
            workload.add(statement, prepared, &catalog.layouts, true);
        }
        for (step, bound) in program.script.steps.iter().zip(&program.steps) {
            let run = program.statements_of(bound.statement).into_iter();
            for (statement, prepared) in run.filter_map(|id| catalog.data_statement(id)) {
                workload.add_writes(step.client, statement, prepared, &catalog.layouts);
            }
        }
        for (statement, prepared) in catalog.reachable_statements() {
            workload.add(statement, prepared, &catalog.layouts, false);
        }
        for query in reachable_key_queries(catalog) {
            workload.add(&query.statement, &query.prepared, &catalog.layouts, false);
        }
        for (table, &is_full) in workload.tables.iter_mut().zip(&server.has_full_pages) {
            table.gains_entries |= is_full;
        }
        workload.conflicts_are_mutual = !workload.survives_errors
            && !server.has_routines()
            && workload.tables.iter().filter(|table| table.is_written).count() == 1
            && only_updates_by_scanning(catalog);
        workload
    }

    pub fn table(&self, table: TableId) -> &TableUse {
        &self.tables[table.index()]
    }

    /// The clients that can overwrite this row of a keyed table. Only its indexed columns are looked at,
    /// and those are the same in all its versions.
    pub fn writers_of(&self, table: TableId, row: &Row) -> Vec<ClientId> {
        let may_hold = |condition| {
            evaluate_row(Server::Postgres, condition, row, &[]) != Ok(Value::Bool(false))
        };
        let writes = self.keyed_writes.iter().filter(|(_, on, _)| *on == table);
        let matching = writes.filter(|(.., conditions)| conditions.iter().all(may_hold));
        matching.map(|(client, ..)| *client).collect()
    }

    /// Takes in which rows of keyed tables a client's step can write.
    fn add_writes(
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
                _ => matches!(
                    kind,
                    ExprKind::Variable(_) | ExprKind::Clock(_) | ExprKind::Subquery(..)
                ),
            };
            let conditions = access.iter().flat_map(|access| &access.test.conditions);
            let on_keys = conditions.filter(|condition| !condition.contains(can_change));
            self.keyed_writes.push((client, write.table, on_keys.cloned().collect()));
        }
    }

    /// Takes in a statement that can run. An invariant runs alone, and only its first row counts.
    fn add(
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
            // An upsert lets a duplicate in until it withdraws, and a check stops at the first that it meets.
            if is_upsert(write) {
                table.order = table.order.max(HeapOrder::Roots);
                table.order_observer = table.order_observer.max(OrderObserver::Scans);
            }
            table.gains_entries |= inserts || assignments(write).into_iter().any(is_indexed);
        }
        for block in statement.blocks() {
            self.shares_rows |= block.locks.iter().any(|lock| lock.strength <= LockStrength::Share);
            // SSI checks versions in the order of the scan, and stops at the first that fails.
            if ignores_order(block, statement, is_invariant) && (is_invariant || !self.uses_ssi) {
                continue;
            }
            for access in
                prepared.plan.block(block).steps.iter().filter_map(|step| step.access.as_ref())
            {
                let order = observed_order(access, self.uses_ssi || has_side_effects(block));
                let table = &mut self.tables[access.table.index()];
                table.order = table.order.max(order);
                let observer = match order {
                    HeapOrder::Unobserved => OrderObserver::Nobody,
                    _ if is_invariant => OrderObserver::Anybody,
                    _ => OrderObserver::Scans,
                };
                table.order_observer = table.order_observer.max(observer);
            }
        }
    }
}

impl TableUse {
    /// Whether a write can meet a SIREAD lock on this target.
    pub fn may_overwrite(&self, target: SireadTarget) -> bool {
        if matches!(target, SireadTarget::IndexPage(_)) {
            self.gains_entries
        } else {
            self.is_written
        }
    }
}

/// A write to such a table changes more columns than it names.
pub fn has_generated_column(table: &Table) -> bool {
    table.columns.iter().any(|column| column.generated.is_some())
}

/// Whether each write is an UPDATE that finds its rows by a sequential scan, and sets off no other.
fn only_updates_by_scanning(catalog: &Catalog) -> bool {
    let scans = |write: &Write, prepared: &Prepared| {
        let WriteAction::Update { rows, .. } = &write.action else { return false };
        let mut targets =
            prepared.plan.block(rows).steps.iter().filter(|s| s.source == write.target);
        catalog.table(write.table).referenced_by.is_empty()
            && targets.all(|step| {
                step.access.as_ref().is_some_and(|access| matches!(access.path.method, Method::Seq))
            })
    };
    let mut steps =
        catalog.program.steps.iter().filter_map(|s| catalog.data_statement(s.statement));
    steps.all(|(statement, prepared)| statement.writes().all(|write| scans(write, prepared)))
}

/// The foreign-key queries that the steps can set off, directly or through a cascade.
pub fn reachable_key_queries(catalog: &Catalog) -> Vec<&InternalQuery> {
    let mut pending: Vec<_> = catalog.reachable_statements().collect();
    let (mut seen, mut reached) = (BTreeSet::new(), Vec::new());
    while let Some((statement, prepared)) = pending.pop() {
        for write in statement.writes() {
            let keeps_keys = match write.action {
                WriteAction::Insert { .. } => !prepared.uses_snapshot,
                WriteAction::Update { .. } => !may_change_key(catalog, write),
                WriteAction::Delete { .. } | WriteAction::Merge { .. } => false,
            };
            if seen.insert((write.table, keeps_keys)) {
                for query in queries_after(catalog, write.table, keeps_keys) {
                    pending.push((&query.statement, &query.prepared));
                    reached.push(query);
                }
            }
        }
    }
    reached
}

/// Whether the update may change a column that a foreign key could point to.
fn may_change_key(catalog: &Catalog, write: &Write) -> bool {
    let table = catalog.program.schema.table(write.table);
    let is_indexed = |(column, _)| catalog.layout(write.table).is_indexed(column);
    !table.triggers.is_empty()
        || table.partitioning.is_some()
        || has_generated_column(table)
        || assignments(write).into_iter().any(is_indexed)
}

/// The foreign-key queries that a write to the table can set off.
fn queries_after(catalog: &Catalog, written: TableId, keeps_keys: bool) -> Vec<&InternalQuery> {
    let mut queries = Vec::new();
    for table in catalog.program.schema.with_partitions(written) {
        queries.extend(catalog.keys_from(table).map(|key| &catalog.key_queries(key).find_parent));
        for key in catalog.keys_to(table).filter(|_| !keeps_keys) {
            let KeyQueries { find_parent, find_child, on_delete, on_update } =
                catalog.key_queries(key);
            queries.extend([find_parent, find_child].into_iter().chain(on_delete).chain(on_update));
        }
    }
    queries
}

/// Whether the block gives the same result, and does the same, in any order of its rows. What an
/// invariant reads is not kept, so there only LIMIT, DISTINCT ON and the first row can tell.
fn ignores_order(block: &Select, statement: &DataStatement, is_invariant: bool) -> bool {
    if is_invariant {
        let has_one_row = |top: &Select| top.from.is_empty() || top.grouping.is_some();
        let takes_all = |block: &Select| {
            let numbers_rows = |item: &FromItem| matches!(item.relation, Relation::Windows { .. });
            block.limit.is_none()
                && block.offset.is_none()
                && block.distinct.is_empty()
                && !block.from.iter().any(numbers_rows)
        };
        return matches!(&statement.body, Operation::Query(top) if has_one_row(top))
            && statement.blocks().all(|block| commutes(block) && takes_all(block));
    }
    block.grouping.is_some() && commutes(block) && !has_side_effects(block)
}

/// Whether each of the block's aggregates gives one value in any order of its rows.
pub fn commutes(block: &Select) -> bool {
    use AggregateFunction::{Avg, BoolAnd, BoolOr, Count, Max, Min, Sum};
    let mut aggregates = block.grouping.iter().flat_map(|grouping| &grouping.aggregates);
    aggregates.all(|aggregate| {
        matches!(aggregate.function, Count | Sum | Avg | Min | Max | BoolAnd | BoolOr)
    })
}

/// Whether testing a row can itself read, lock or draw.
fn has_side_effects(block: &Select) -> bool {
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

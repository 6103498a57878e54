//! Access paths. InnoDB locks what a scan passes, so the path decides the locks.
//!
//! The servers choose by cost. This chooses by rule what they pick for a large table, which is also what
//! they pick for a tiny one. Where costs are close, `Planning::Alternative` takes the runner-up.

mod join_order;
mod path;
mod subqueries;

use simdb_models::id::{ColumnId, SelectId, SourceId, StatementId};
use simdb_models::schema::Schema;
use simdb_models::sql::{
    DataStatement, Expr, ExprKind, InsertRows, LockStrength, OnConflict, Select, WhenBusy, Write,
    WriteAction,
};

use super::flavor::Flavor;
use super::layout::{Layout, Page};
use super::lock::Mode;
use crate::assumption::{AccessMethod, AssumedPath};
use crate::plan::{Access, BlockPlan, JoinStep, KeySearch, Plan};

#[derive(Debug)]
pub struct StatementPlan {
    /// What runs in place of the statement, if the optimizer rewrites it.
    pub rewritten: Option<DataStatement>,
    pub blocks: Plan<Path>,
    pub touches_tables: bool,
    pub is_select: bool,
    /// DO is a query with no outputs, and gives no result set.
    pub is_do: bool,
    /// It writes, or has FOR UPDATE.
    pub locks_exclusively: bool,
    /// REPLACE or ON DUPLICATE KEY UPDATE, whose duplicate checks lock in mode X.
    pub is_upsert: bool,
    /// The write would disturb its own scan, or its rows must be sorted first.
    pub reads_before_writing: bool,
    /// The subqueries that only look up constant keys. The optimizer does that before any scan starts.
    pub read_while_planning: Vec<Select>,
    /// Such subqueries that count among the constant lookups of a block, each with that block.
    pub joined_constants: Vec<(SelectId, Select)>,
    /// Those of all its blocks.
    pub paths: Vec<Path>,
}

#[derive(Clone, Debug)]
pub struct Path {
    pub index: Page,
    /// The scan reads what any of these selects.
    pub searches: Vec<KeySearch>,
    pub backward: bool,
    /// `k = 5 OR k IS NULL` looks for the value first, though NULL sorts before it.
    pub null_last: bool,
    /// The block wants only `min` or `max` of the key after the searched ones. So it reads one row from
    /// each of these ends, where true is the upper.
    pub ends: Vec<bool>,
    /// It passes over the NULLs of that key.
    pub skips_nulls: bool,
    /// The index has every column that the statement wants.
    pub covered: bool,
    /// Index condition pushdown: the conditions that are tested on the entry alone.
    pub pushed: Option<Vec<Expr>>,
    /// A lookup of one key that is known before the query runs, which the optimizer makes itself.
    pub constant: bool,
    /// The next table of the join has no index to search. So the server reads all of this one into a
    /// buffer first, and then passes over that one.
    pub fills_join_buffer: bool,
    pub role: Role,
    /// EXPLAIN's `type`.
    method: AccessMethod,
}

/// Why a statement reads a table, which with the level decides how it locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Under a locking clause.
    Asked(Mode, WhenBusy),
    /// The table of an UPDATE or DELETE.
    Target { semi_consistent: bool },
    /// In a SELECT: plain, but shared at SERIALIZABLE.
    Read,
    /// It feeds INSERT … SELECT or a one-table UPDATE: plain below REPEATABLE READ, and otherwise
    /// shared, so that a replica that repeats the statement reads the same.
    Source,
    /// It feeds any other write: shared at every level.
    LockedSource,
}

/// Plans one statement.
struct Planner<'p> {
    schema: &'p Schema,
    layout: &'p Layout,
    flavor: &'p Flavor,
    statement: &'p DataStatement,
    in_lists: &'p [SelectId],
    planning: Planning,
}

impl StatementPlan {
    pub fn new(
        schema: &Schema,
        layout: &Layout,
        flavor: &Flavor,
        statement: &DataStatement,
        planning: Planning,
    ) -> StatementPlan {
        let in_lists = &Planner::find_in_lists(statement);
        let planner =
            Planner { schema, layout, flavor, statement, in_lists, planning: Planning::Usual };
        let rewritten = planner.with_narrowed_subqueries();
        let statement = rewritten.as_ref().unwrap_or(statement);
        let planner = Planner { statement, planning, ..planner };
        let blocks = Plan::new(statement, |select| planner.block(select));
        let accesses = statement.blocks().flat_map(|select| accesses(blocks.block(select)));
        let paths: Vec<Path> = accesses.map(|(_, access)| access.path.clone()).collect();
        let write = planner.write();
        let is_do = write.is_none() && statement.body.outputs().is_none_or(<[_]>::is_empty);
        StatementPlan {
            is_select: write.is_none() && !is_do,
            is_do,
            touches_tables: write.is_some() || !paths.is_empty(),
            locks_exclusively: write.is_some()
                || paths.iter().any(|path| matches!(path.role, Role::Asked(Mode::Exclusive, _))),
            is_upsert: write.is_some_and(|write| {
                matches!(
                    write.action,
                    WriteAction::Insert {
                        on_conflict: OnConflict::Update { .. } | OnConflict::Replace,
                        ..
                    }
                )
            }),
            reads_before_writing: write
                .is_some_and(|write| planner.reads_before_writing(write, &blocks)),
            read_while_planning: planner.read_while_planning(&blocks),
            joined_constants: planner.joined_constants(&blocks),
            paths,
            blocks,
            rewritten,
        }
    }

    /// Whether a scan of it may take S locks, given whether its plain reads do.
    pub fn may_share(&self, plain_reads_lock: bool) -> bool {
        self.paths.iter().any(|path| match path.role {
            Role::Asked(mode, _) => mode == Mode::Shared,
            Role::Target { .. } => false,
            Role::Read => plain_reads_lock,
            Role::Source | Role::LockedSource => true,
        })
    }

    pub fn assumed_paths(
        &self,
        layout: &Layout,
        statement: StatementId,
        data: &DataStatement,
    ) -> Vec<AssumedPath> {
        let mut all = Vec::new();
        for select in data.blocks() {
            all.extend(accesses(self.blocks.block(select)).map(
                |(step, Access { table, path, .. })| {
                    AssumedPath {
                        statement,
                        table: *table,
                        alias: select.from[step.item].name.clone(),
                        method: path.method,
                        index: (path.method != AccessMethod::FullTableScan)
                            .then(|| layout.index(path.index).name.clone()),
                    }
                },
            ));
        }
        all.dedup();
        all
    }
}

fn accesses(block: &BlockPlan<Path>) -> impl Iterator<Item = (&JoinStep<Path>, &Access<Path>)> {
    block.steps.iter().filter_map(|step| Some((step, step.access.as_ref()?)))
}

fn is_constant(step: &JoinStep<Path>) -> bool {
    step.access.as_ref().is_some_and(|access| access.path.constant)
}

fn use_join_buffers(flavor: &Flavor, steps: &mut [JoinStep<Path>]) {
    let mut inner_is_scanned = false;
    for step in steps.iter_mut().rev() {
        let path = step.access.as_mut().map(|access| &mut access.path);
        inner_is_scanned = path.is_some_and(|path| {
            path.fills_join_buffer = inner_is_scanned;
            path.searches.iter().any(KeySearch::is_empty)
                && (!step.optional || flavor.buffers_left_joins)
        });
    }
}

impl Planner<'_> {
    fn write(&self) -> Option<&Write> {
        self.statement.body.as_write()
    }

    /// Whether the block finds the rows of an UPDATE or DELETE.
    fn finds_targets(&self, select: &Select) -> bool {
        self.write().is_some_and(|write| select.from.iter().any(|item| item.source == write.target))
    }

    fn block(&self, select: &Select) -> BlockPlan<Path> {
        let select = &join_order::with_implied_conditions(select);
        let order = self.join_order(select);
        let (mut constants, mut is_ordered) = (Vec::new(), None);
        let mut plan = BlockPlan::new(select, &order, |site| {
            let leads = constants.len() == site.depth;
            let choice = self.choose(select, site, &constants, leads);
            if choice.constant {
                constants.push(site.item.source);
            } else if leads {
                is_ordered = Some(choice.is_ordered);
            }
            self.finish(select, site, choice)
        });
        let is_ordered = is_ordered.unwrap_or(constants.len() == order.len());
        plan.presorted = is_ordered && select.grouping.is_none();
        self.place_subqueries(select, &mut plan);
        let streams = self.finds_targets(select) || (plan.presorted && !select.order_by.is_empty());
        if !streams {
            use_join_buffers(self.flavor, &mut plan.steps);
        }
        plan.steps.iter_mut().for_each(|step| step.materialize = true);
        plan
    }

    fn role(&self, select: &Select, source: SourceId, is_sorted: bool) -> Role {
        if let Some(lock) = select.lock_on(source) {
            let mode = if lock.strength >= LockStrength::NoKeyUpdate {
                Mode::Exclusive
            } else {
                Mode::Shared
            };
            return Role::Asked(mode, lock.when_busy);
        }
        let Some(write) = self.write() else { return Role::Read };
        let is_simple_update =
            matches!(&write.action, WriteAction::Update { rows, .. } if rows.from.len() == 1);
        let semi_consistent = is_simple_update && self.is_simple_write(select) && !is_sorted;
        match &write.action {
            _ if source == write.target => Role::Target { semi_consistent },
            WriteAction::Insert { rows: InsertRows::Query(_), .. } => Role::Source,
            _ if is_simple_update => Role::Source,
            _ => Role::LockedSource,
        }
    }

    /// The columns of a FROM item that the statement names.
    fn wanted_columns(&self, source: SourceId) -> Vec<ColumnId> {
        let mut wanted = Vec::new();
        for operation in self.statement.operations() {
            operation.walk(&mut |expr| match expr.kind {
                ExprKind::Column(named, column) if named == source => wanted.push(column),
                _ => {}
            });
        }
        wanted
    }

    fn reads_before_writing(&self, write: &Write, blocks: &Plan<Path>) -> bool {
        let Some(rows) = write.rows() else { return false };
        let mut all = self.statement.blocks().flat_map(|select| &select.from);
        let reads_own_table =
            all.any(|item| item.table() == Some(write.table) && item.source != write.target);
        let block = blocks.block(rows);
        let Some((step, access)) = accesses(block).find(|(step, _)| step.source == write.target)
        else {
            return reads_own_table;
        };
        let set = if let WriteAction::Update { set, .. } = &write.action { &set[..] } else { &[] };
        let table = self.schema.table(write.table);
        let is_changed = |column: ColumnId| {
            set.iter().any(|given| given.column == column)
                || (!set.is_empty() && table.column(column).on_update.is_some())
        };
        let mut parts =
            self.layout.index(access.path.index).parts.iter().filter_map(|part| part.expr.as_ref());
        let moves_along_scan = parts.any(|expr| {
            expr.contains(|kind| matches!(kind, ExprKind::Column(_, column) if is_changed(*column)))
        });
        let is_inner = block
            .steps
            .iter()
            .take_while(|outer| outer.source != step.source)
            .any(|outer| !is_constant(outer));
        let is_sorted = !rows.order_by.is_empty() && !block.presorted;
        reads_own_table || moves_along_scan || is_inner || is_sorted
    }
}

/// Which access paths to assume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planning {
    /// What the server picks on the scenario's fresh tables.
    Usual,
    /// What it may pick instead, wherever statistics or costs decide.
    Alternative,
}

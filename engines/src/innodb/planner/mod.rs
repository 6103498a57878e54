//! Access paths. InnoDB locks what a scan passes, so the path decides the locks.
//!
//! The servers choose by cost. `path` chooses by rule what they pick for a table of a few rows, and lists
//! the other candidates. Each of those gets a whole plan of its own, a *rival*, and `cost` picks among
//! them when the statement starts.

mod cost;
mod covering;
mod inner_loops;
mod join_order;
mod merge;
mod path;
mod scanned;
mod subqueries;
mod untried;

use simdb_models::id::{ColumnId, SelectId, SourceId, StatementId, TableId};
use simdb_models::program::Program;
use simdb_models::schema::{Schema, Table, Timing, Trigger, TriggerEvent};
use simdb_models::sql::{
    Assignment, DataStatement, Effect, Expr, ExprKind, InsertRows, LockStrength, OnConflict,
    Select, Statement, WhenBusy, Write, WriteAction,
};

pub use self::cost::{Costs, Count, Offer, PADDING_ROWS, Size};
pub use self::merge::{Merge, MergeKind};
use self::scanned::{BufferedJoin, Probe};
pub use self::scanned::{Few, MostRows};
pub use self::untried::untried_plans;
use super::flavor::Flavor;
use super::layout::{IndexLayout, Layout, Page};
use super::lock::Mode;
use super::tables::{self, Intent, Opened};
use crate::assumption::{AccessMethod, AssumedPath};
use crate::plan::{Access, BlockPlan, JoinStep, KeySearch, Plan, ScanSite};

#[derive(Debug)]
pub struct StatementPlan {
    /// What runs in place of the statement, if the optimizer rewrites it.
    pub rewritten: Option<DataStatement>,
    pub blocks: Plan<Path>,
    pub touches_tables: bool,
    /// Its own, and those of its functions, triggers and foreign keys.
    pub tables: Vec<Opened>,
    /// It can do nothing that another session would notice.
    pub is_private: bool,
    pub is_select: bool,
    /// It is a SELECT that the client sent, which `max_execution_time` applies to.
    pub is_timed_select: bool,
    /// DO and SET are queries with no outputs, and give no result set.
    pub is_do: bool,
    pub reads_row_count: bool,
    /// It is MariaDB's DO, which reports success whatever befalls it.
    pub ignores_errors: bool,
    /// How its kind of statement reads a table that it neither changes nor asks to lock.
    pub reads_as: Role,
    /// What it is refused for, should it come to run.
    pub unmodelled: Option<&'static str>,
    /// It or one of its routines writes, or has FOR UPDATE.
    pub locks_exclusively: bool,
    /// REPLACE or ON DUPLICATE KEY UPDATE, whose duplicate checks lock in mode X.
    pub is_upsert: bool,
    /// The write would disturb its own scan, or its rows must be put in order first.
    pub reads_before_writing: bool,
    /// Of several tables that it changes, the one that it can change while it reads.
    pub written_at_once: Option<SourceId>,
    /// The subqueries that only look up constant keys. The optimizer does that before any scan starts.
    pub read_while_planning: Vec<Select>,
    /// Such subqueries that count among the constant lookups of a block, each with that block.
    pub joined_constants: Vec<(SelectId, Select)>,
    pub buffered_joins: Vec<BufferedJoin>,
    pub probes: Vec<Probe>,
    /// Those of all its blocks.
    pub paths: Vec<Path>,
    /// The tables for which costs could choose another path.
    pub choices: Vec<OpenChoice>,
}

/// A FROM item that has more than one path.
#[derive(Debug)]
pub struct OpenChoice {
    pub source: SourceId,
    /// The one that the rules give, and then that of each rival.
    pub paths: Vec<Path>,
    /// The whole statement, planned with each of the other paths.
    pub rivals: Vec<StatementPlan>,
}

/// One rival of a plan, by its positions in `choices` and in `rivals`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RivalId(pub u16, pub u16);

#[derive(Clone, Debug)]
pub struct Path {
    pub index: Page,
    is_clustered: bool,
    /// If there is one, its scans find the rows, and `searches` is empty.
    pub merge: Option<Merge>,
    /// The scan reads what any of these selects.
    pub searches: Vec<KeySearch>,
    pub backward: bool,
    /// Its keys come from the subquery of `IN`, and it takes them in that one's order.
    pub follows_subquery: bool,
    /// `k = 5 OR k IS NULL` looks for the value first, though NULL sorts before it.
    pub null_last: bool,
    /// The block wants only `min` or `max` of the key after the searched ones. So it reads one row from
    /// each of these ends, where true is the upper.
    pub ends: Vec<bool>,
    /// It passes over the NULLs of that key.
    pub skips_nulls: bool,
    /// The index has every column that the statement wants.
    pub covered: bool,
    /// It is the scan of a whole index that MySQL weighs against ranges.
    is_covering_scan: bool,
    /// It is that scan in INSERT … SELECT, where its order shows even if it locks nothing.
    pub orders_inserts: bool,
    /// Index condition pushdown: the conditions that are tested on the entry alone.
    pub pushed: Option<Vec<Expr>>,
    /// A lookup of one key that is known before the query runs, which the optimizer makes itself.
    pub constant: bool,
    /// The next table of the join has no index to search. So the server reads all of this one into a
    /// buffer first, and then passes over that one.
    pub fills_join_buffer: bool,
    /// Parts of an outer join's ON. An outer row that fails them gets its NULLs with no search.
    pub guard: Vec<Expr>,
    /// It locks ahead of the scan that finds the rows, and is no read of its own to the history.
    pub only_locks: bool,
    pub role: Role,
    /// The path gives the order that is wanted, and the block stops after this many rows.
    limit: Option<usize>,
    /// It is that of a one-table UPDATE or DELETE.
    is_simple_write: bool,
    /// EXPLAIN's `type`.
    pub method: AccessMethod,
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
    /// It feeds any other write, a SET or an expression in a routine: shared at every level.
    LockedSource,
}

/// Plans one statement.
#[derive(Clone, Copy)]
struct Planner<'p> {
    program: &'p Program,
    id: StatementId,
    schema: &'p Schema,
    layout: &'p Layout,
    flavor: &'p Flavor,
    statement: &'p DataStatement,
    in_lists: &'p [SelectId],
    planning: &'p Planning,
    /// The FROM item that takes another than its first candidate, and which.
    rival: Option<(SourceId, usize)>,
}

impl Path {
    /// The scans of single indexes that it is made of.
    pub fn scans(&self) -> &[Path] {
        self.merge.as_ref().map_or(std::slice::from_ref(self), |merge| &merge.scans)
    }

    /// Whether it looks up one value of a unique key.
    pub fn is_lookup(&self, index: &IndexLayout) -> bool {
        matches!(&self.searches[..], [search] if index.unique && search.pins(index.declared))
    }

    pub fn reads_everything(&self) -> bool {
        self.searches.iter().any(KeySearch::is_empty)
    }

    /// Whether each of its ranges has one value for some keys, so that it locks no record beyond them.
    pub fn is_equality(&self) -> bool {
        self.ends.is_empty()
            && !self.backward
            && self.searches.iter().all(|search| !search.equal.is_empty() && !search.has_range())
    }
}

impl StatementPlan {
    pub fn new(
        program: &Program,
        layout: &Layout,
        flavor: &Flavor,
        (id, statement): (StatementId, &DataStatement),
        planning: &Planning,
    ) -> StatementPlan {
        let in_lists = &Planner::find_in_lists(statement);
        let planner = Planner {
            program,
            id,
            schema: &program.schema,
            layout,
            flavor,
            statement,
            in_lists,
            planning,
            rival: None,
        };
        let rewritten = planner.with_narrowed_subqueries();
        let planner = Planner { statement: rewritten.as_ref().unwrap_or(statement), ..planner };
        let (mut plan, open) = StatementPlan::made_by(planner, &rewritten);
        for (source, candidates) in open {
            let rival = |at| Planner { rival: Some((source, at)), ..planner };
            let rivals: Vec<_> =
                (1..candidates).map(|at| StatementPlan::made_by(rival(at), &rewritten).0).collect();
            let path_in = |plan: &StatementPlan| {
                let mut all = plan.accesses(planner.statement);
                all.find(|(step, _)| step.source == source).map(|(_, access)| access.path.clone())
            };
            let paths = [&plan].into_iter().chain(&rivals).filter_map(path_in).collect();
            plan.choices.push(OpenChoice { source, paths, rivals });
        }
        plan
    }

    /// Also gives the FROM items that have several candidates, with their number.
    fn made_by(
        planner: Planner<'_>,
        rewritten: &Option<DataStatement>,
    ) -> (StatementPlan, Vec<(SourceId, usize)>) {
        let (statement, mut open) = (planner.statement, Vec::new());
        let blocks = Plan::new(statement, |select| planner.block(select, &mut open));
        let accesses = statement.blocks().flat_map(|select| accesses(blocks.block(select)));
        let paths: Vec<Path> = accesses.map(|(_, access)| access.path.clone()).collect();
        let write = planner.write();
        let tables = tables::of_statement(planner.program, planner.flavor, statement);
        let (is_do, is_select) = (planner.is_do(), write.is_none() && !planner.is_do());
        let buffered_joins = planner.buffered_joins(&blocks);
        let plan = StatementPlan {
            is_select,
            is_timed_select: is_select
                && planner.program.statements[planner.id.index()].within.is_none(),
            is_do,
            ignores_errors: planner.flavor.sql_layer.do_ignores_errors
                && planner.has_effect(|effect| effect == Effect::Discard),
            is_private: tables.is_empty()
                && !planner.has_effect(|effect| {
                    matches!(effect, Effect::NamedLock(_) | Effect::Call { .. } | Effect::Sleep)
                }),
            reads_row_count: planner.has_effect(|effect| effect == Effect::RowCount),
            reads_as: planner.reads_as(),
            unmodelled: planner
                .has_writing_condition()
                .then_some("a function that writes, in a condition on rows"),
            touches_tables: !tables.is_empty(),
            locks_exclusively: tables.iter().any(|opened| opened.intent == Intent::Write),
            tables,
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
            written_at_once: write.and_then(|write| planner.written_at_once(write, &blocks)),
            read_while_planning: planner.read_while_planning(&blocks),
            joined_constants: planner.joined_constants(&blocks),
            probes: planner.probes(&blocks, &buffered_joins),
            buffered_joins,
            paths,
            blocks,
            rewritten: rewritten.clone(),
            choices: Vec::new(),
        };
        (plan, open)
    }

    /// What runs for the statement that it is the plan of.
    pub fn statement<'s>(&'s self, written: &'s Statement) -> &'s DataStatement {
        self.rewritten.as_ref().or(written.as_data()).expect("only a data statement has a plan")
    }

    pub fn rival(&self, RivalId(choice, rival): RivalId) -> &StatementPlan {
        &self.choices[usize::from(choice)].rivals[usize::from(rival)]
    }

    /// Each scan of one index that the statement may make, under its rivals too.
    pub fn possible_scans(&self) -> impl Iterator<Item = &Path> {
        let others = self.choices.iter().flat_map(|choice| &choice.paths[1..]);
        self.paths.iter().chain(others).flat_map(Path::scans)
    }

    /// The tables of all its blocks. `data` is the statement as it was written.
    pub fn accesses<'s>(
        &'s self,
        data: &'s DataStatement,
    ) -> impl Iterator<Item = (&'s JoinStep<Path>, &'s Access<Path>)> {
        data.blocks().flat_map(|select| accesses(self.blocks.block(select)))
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
        let names = |path: &Path| {
            let names = path.scans().iter().map(|scan| layout.index(scan.index).name.as_str());
            names.collect::<Vec<_>>().join(",")
        };
        let mut all = Vec::new();
        for select in data.blocks() {
            all.extend(accesses(self.blocks.block(select)).map(
                |(step, Access { table, path, .. })| AssumedPath {
                    statement,
                    table: *table,
                    alias: select.from[step.item].name.clone(),
                    method: path.method,
                    index: (path.method != AccessMethod::FullTableScan).then(|| names(path)),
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

/// Whether an UPDATE with these assignments can change the column. The servers take a BEFORE trigger to set each
/// column of NEW that it names. Source: `Table_triggers_list::mark_fields_used`.
pub fn may_change(table: &Table, set: &[Assignment], id: ColumnId) -> bool {
    let column = table.column(id);
    let is_changed = |kind: &ExprKind| matches!(kind, ExprKind::Column(_, base) if may_change(table, set, *base));
    let names_it = |trigger: &Trigger| {
        (trigger.event, trigger.timing) == (TriggerEvent::Update, Timing::Before)
            && trigger.named_in_new.contains(&id)
    };
    set.iter().any(|given| given.column == id)
        || (!set.is_empty() && (column.on_update.is_some() || table.triggers.iter().any(names_it)))
        || column.generated.as_ref().is_some_and(|generated| generated.expr.contains(is_changed))
}

fn is_constant(step: &JoinStep<Path>) -> bool {
    step.access.as_ref().is_some_and(|access| access.path.constant)
}

impl Planner<'_> {
    fn write(&self) -> Option<&Write> {
        self.statement.body.as_write()
    }

    fn is_do(&self) -> bool {
        self.write().is_none() && self.statement.body.outputs().is_none_or(<[_]>::is_empty)
    }

    fn is_target(&self, source: SourceId) -> bool {
        self.statement.writes().any(|write| write.target == source)
    }

    fn has_effect(&self, test: impl Fn(Effect) -> bool) -> bool {
        let mut found = false;
        let mut note =
            |expr: &Expr| found |= matches!(expr.kind, ExprKind::Effect(effect, _) if test(effect));
        self.statement.operations().for_each(|operation| operation.walk(&mut note));
        found
    }

    /// How often a server calls such a function is up to its optimizer.
    fn has_writing_condition(&self) -> bool {
        let writes = |kind: &ExprKind| {
            matches!(kind, ExprKind::Effect(Effect::Call { routine, .. }, _)
                if tables::is_written_by(self.program, self.flavor, *routine))
        };
        let blocks = self.statement.blocks().filter(|block| !block.from.is_empty());
        blocks.flat_map(|block| &block.filter).any(|condition| condition.contains(writes))
    }

    /// Source: `ha_innobase::store_lock`, which goes by the kind of statement.
    fn reads_as(&self) -> Role {
        match self.write().map(|write| &write.action) {
            None if self.is_do() || self.program.statements[self.id.index()].is_expression() => {
                Role::LockedSource
            }
            None => Role::Read,
            Some(WriteAction::Insert { rows: InsertRows::Query(_), .. }) => Role::Source,
            Some(WriteAction::Update { rows, .. }) if rows.from.len() == 1 => Role::Source,
            Some(_) => Role::LockedSource,
        }
    }

    /// Whether the block finds the rows of an UPDATE or DELETE.
    fn finds_targets(&self, select: &Select) -> bool {
        self.write().is_some_and(|write| select.from.iter().any(|item| item.source == write.target))
    }

    fn block(&self, select: &Select, open: &mut Vec<(SourceId, usize)>) -> BlockPlan<Path> {
        let select = &join_order::with_implied_conditions(select);
        let order = self.join_order(select);
        let (mut constants, mut is_ordered) = (Vec::new(), None);
        let mut plan = BlockPlan::new(select, &order, |site| {
            let leads = constants.len() == site.depth;
            let mut candidates = self.candidates(select, site, &constants, leads);
            open.extend((candidates.len() > 1).then_some((site.item.source, candidates.len())));
            // A rewritten subquery can stand twice, with other candidates each time.
            let rival = self
                .rival
                .filter(|(source, at)| *source == site.item.source && *at < candidates.len());
            let choice = candidates.swap_remove(rival.map_or(0, |(_, at)| at));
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
            self.use_join_buffers(select, &mut plan.steps);
        }
        if self.flavor.guards_outer_joins {
            self.guard_outer_joins(&mut plan.steps, !streams);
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
        if !self.is_target(source) {
            return self.reads_as();
        }
        let is_simple_update = self.reads_as() == Role::Source && self.is_simple_write(select);
        Role::Target { semi_consistent: is_simple_update && !is_sorted }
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

    /// Only the first table of the join can be. Source: `safe_update_on_fly`.
    fn written_at_once(&self, write: &Write, blocks: &Plan<Path>) -> Option<SourceId> {
        let first = blocks.block(write.rows()?).steps.first()?.source;
        let part = write.parts().find(|part| part.target == first)?;
        (!self.reads_before_writing(part, blocks)).then_some(first)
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
        let is_changed = |column| may_change(table, set, column);
        let indexes = access.path.scans().iter().map(|scan| self.layout.index(scan.index));
        let mut parts =
            indexes.flat_map(|index| &index.parts).filter_map(|part| part.expr.as_ref());
        let moves_along_scan = parts.any(|expr| {
            expr.contains(|kind| matches!(kind, ExprKind::Column(_, column) if is_changed(*column)))
        });
        let is_inner = block
            .steps
            .iter()
            .take_while(|outer| outer.source != step.source)
            .any(|outer| !is_constant(outer));
        let is_sorted = !rows.order_by.is_empty() && !block.presorted;
        // UPDATE collects its rows even if the index gives their order. Source: MySQL,
        // `Sql_cmd_update::update_single_table`.
        let item = &rows.from[step.item];
        let site = ScanSite { item, table: write.table, depth: 0, conditions: &step.filter };
        let is_ordered_update = !set.is_empty()
            && self.wanted_order(rows, &site, &[]).is_some_and(|order| !order.is_empty());
        reads_own_table || moves_along_scan || is_inner || is_sorted || is_ordered_update
    }
}

/// What the planner goes by.
#[derive(Clone, Debug)]
pub struct Planning {
    pub costing: Costing,
    /// By `TableId`, about how many rows each table has. Only the runner-up asks.
    pub table_rows: Vec<usize>,
    /// Whether `IS NOT NULL` and `<=>` can search an index. The rules leave them to the filter.
    pub searches_null_tests: bool,
}

/// How a path is picked where there are several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Costing {
    ByRule,
    Cheapest,
    /// Where costs are close, the second.
    RunnerUp,
}

impl Planning {
    pub fn by(costing: Costing) -> Planning {
        Planning { costing, table_rows: Vec::new(), searches_null_tests: false }
    }

    fn rows(&self, table: TableId) -> usize {
        self.table_rows.get(table.index()).copied().unwrap_or(0)
    }
}

//! Subqueries whose table has no index that finds an outer row's partners.
//!
//! Scanning that table for each outer row would be slow, so the servers mostly scan it once:
//!
//! | the subquery | MySQL | MariaDB |
//! | --- | --- | --- |
//! | is a semi-join of a query | all of it into a hash table, and then the outer table | all of the outer table into a join buffer, and then all of it |
//! | is any other IN, ANY or ALL | all of it when it is first needed; for a few outer rows, up to each one's first match | the same |
//!
//! Source: MySQL, `HashJoinIterator::Init` and `JOIN::compare_costs_of_subquery_strategies`; MariaDB,
//! `JOIN_CACHE::join_matching_records` and `JOIN::choose_subquery_plan`.

use simdb_models::id::{SelectId, TableId};
use simdb_models::sql::{Comparison, Expr, ExprKind, FromItem, Relation, Select, SubqueryTest};

use super::subqueries::{has_subquery, is_materialized, simple_test};
use super::{Costing, Path, Planner, is_constant};
use crate::innodb::flavor::UnindexedSemiJoins;
use crate::plan::{Access, JoinStep, KeySearch, KeyTerm, Plan, row_test};

/// A semi-join that reads a table to its end before it gives a row. Each step has only the conditions that
/// name no other table of the join.
#[derive(Debug)]
pub struct BufferedJoin {
    pub outer: JoinStep<Path>,
    pub inner: JoinStep<Path>,
    /// The same scan, for when its finding nothing is all that the statement reads.
    pub inner_as_read: JoinStep<Path>,
    /// NOT EXISTS.
    pub is_anti: bool,
    /// LIMIT can end the scan of the table that is not buffered.
    pub stops_early: bool,
    pub only_for: Option<Few>,
}

/// A subquery that runs for each outer row, as far as the first match.
#[derive(Debug)]
pub struct Probe {
    pub subquery: SelectId,
    pub only_for: Option<Few>,
}

/// An outer table of at most so many rows. For more, the server stores the subquery's rows.
#[derive(Clone, Copy, Debug)]
pub struct Few {
    pub table: TableId,
    pub rows: usize,
}

/// The most outer rows for some plan, by how the subquery reads its table. Fitted to EXPLAIN.
#[derive(Clone, Copy, Debug)]
pub struct MostRows {
    pub whole_table: usize,
    pub range: usize,
}

/// For which MySQL hashes the subquery of IN, and does not look its rows up as it needs them.
const HASHED: MostRows = MostRows { whole_table: 4, range: 2 };

impl MostRows {
    fn of(self, outer: &Access<Path>, inner: &Access<Path>) -> Few {
        let rows = if inner.path.reads_everything() { self.whole_table } else { self.range };
        Few { table: outer.table, rows }
    }
}

/// Whether it is `=`, of values or of rows, or the negation of `<>`.
fn is_equality(condition: &Expr) -> bool {
    match &condition.kind {
        ExprKind::And(pairs) => pairs.iter().all(is_equality),
        ExprKind::Not(inner) => {
            matches!(inner.kind, ExprKind::Compare { op: Comparison::NotEqual, .. })
        }
        kind => matches!(kind, ExprKind::Compare { op: Comparison::Equal, .. }),
    }
}

/// Whether the expression needs nothing but the step's own row.
fn is_own(step: &JoinStep<Path>, expr: &Expr) -> bool {
    !expr.contains(|kind| match kind {
        ExprKind::Column(source, _) => *source != step.source,
        _ => matches!(kind, ExprKind::Subquery(..) | ExprKind::Effect(..)),
    })
}

/// That none of the values by which the subquery is joined is NULL. A hash table takes no other row.
fn has_join_key(step: &JoinStep<Path>, (test, select): (&SubqueryTest, &Select)) -> Vec<Expr> {
    let ties = step.filter.iter().filter(|it| !is_own(step, it) && is_equality(it));
    let given = select.outputs.iter().filter(|_| *test != SubqueryTest::Exists).map(|it| &it.expr);
    let keys = ties.flat_map(Expr::operands).chain(given).filter(|key| is_own(step, key));
    let is_null = |key: &Expr| Expr::condition(ExprKind::IsNull(key.clone().into()));
    keys.map(|key| Expr::condition(ExprKind::Not(is_null(key).into()))).collect()
}

/// The step's scan, with only its own conditions and some `more`.
fn alone(
    step: &JoinStep<Path>,
    access: &Access<Path>,
    more: &[Expr],
    only_locks: bool,
) -> JoinStep<Path> {
    let own = |all: &[Expr]| Vec::from_iter(all.iter().filter(|it| is_own(step, it)).cloned());
    let (filter, pushed) =
        ([&own(&step.filter), more].concat(), access.path.pushed.as_deref().map(own));
    let (test, arguments) = row_test(step.source, &filter, Vec::new());
    let path = Path { pushed, only_locks, ..access.path.clone() };
    let is_exact = test.conditions.len() == filter.len();
    let access = Some(Access { table: access.table, path, test, arguments, is_exact });
    JoinStep { access, filter, afterwards: Vec::new(), ..*step }
}

impl Planner<'_> {
    /// The one table of a subquery that only filters, if nothing outside it narrows the scan.
    fn scanned<'b>(
        &self,
        (test, select): (&SubqueryTest, &Select),
        blocks: &'b Plan<Path>,
    ) -> Option<(&'b JoinStep<Path>, &'b Access<Path>)> {
        let [step] = &blocks.block(select).steps[..] else { return None };
        let access = step.access.as_ref().filter(|_| select.grouping.is_none())?;
        let is_indexed = |column| self.leads_an_index(access.table, column);
        let mut compared = select.outputs.iter().filter_map(|output| output.expr.as_column());
        let is_scanned = !is_constant(step)
            && access.path.searches.iter().all(KeySearch::is_given)
            && (*test == SubqueryTest::Exists || !compared.any(is_indexed));
        is_scanned.then_some((step, access))
    }

    /// Whether the item is a join on the right of a LEFT JOIN, and ON names no column of it that leads an index.
    pub(super) fn is_scanned_nest(&self, item: &FromItem) -> bool {
        let (Relation::Query(nest), Some(on)) = (&item.relation, &item.left_join) else {
            return false;
        };
        let is_indexed = |kind: &ExprKind| {
            let ExprKind::Column(source, at) = *kind else { return false };
            let output = nest.outputs.get(at.index()).filter(|_| source == item.source);
            let Some(&ExprKind::Column(source, column)) = output.map(|it| &it.expr.kind) else {
                return false;
            };
            let table = nest.from.iter().find(|it| it.source == source).and_then(FromItem::table);
            table.is_some_and(|table| self.leads_an_index(table, column))
        };
        !is_materialized(item)
            && !nest.from.is_empty()
            && nest.from.iter().all(|it| it.table().is_some())
            && !on.iter().any(|condition| condition.contains(is_indexed))
    }

    /// UPDATE and DELETE have none, since they change the row that their scan stands on.
    pub(super) fn buffered_joins(&self, blocks: &Plan<Path>) -> Vec<BufferedJoin> {
        let Some(select) = self.outer_block().filter(|select| !self.finds_targets(select)) else {
            return Vec::new();
        };
        let [step] = &blocks.block(select).steps[..] else { return Vec::new() };
        let is_scanned = |access: &&Access<Path>| {
            !is_constant(step) && access.path.searches.iter().all(KeySearch::is_given)
        };
        let Some(outer) = step.access.as_ref().filter(is_scanned) else { return Vec::new() };
        let join = |condition: &Expr| {
            let (is_anti, test, subquery) = simple_test(condition)?;
            let (inner_step, inner) = self.scanned((test, subquery), blocks)?;
            let was_in = self.in_lists.contains(&subquery.id);
            let mut ties = inner_step.filter.iter().filter(|it| !is_own(inner_step, it));
            let is_tied = blocks.block(subquery).correlated;
            let is_join = match test {
                SubqueryTest::Any { condition, .. } => !is_anti && is_equality(condition),
                _ => is_tied && !(is_anti && was_in),
            };
            let (is_buffered, only_for) = match self.flavor.unindexed_semi_joins {
                UnindexedSemiJoins::HashSubquery => {
                    (true, (!is_tied).then(|| HASHED.of(outer, inner)))
                }
                UnindexedSemiJoins::StoreSubquery => (false, None),
                // Only a SELECT's EXISTS becomes an IN. Source: `Item_exists_subselect::exists2in_processor`.
                UnindexedSemiJoins::BufferOuterTable => {
                    let is_in = was_in || (self.write().is_none() && ties.all(is_equality));
                    (is_in && !is_anti, None)
                }
            };
            let has_key = has_join_key(inner_step, (test, subquery));
            (is_join && is_buffered && !inner_step.filter.iter().any(has_subquery)).then(|| {
                BufferedJoin {
                    outer: alone(step, outer, &[], true),
                    inner: alone(inner_step, inner, &has_key, true),
                    inner_as_read: alone(inner_step, inner, &has_key, false),
                    is_anti,
                    stops_early: select.limit.is_some() && select.order_by.is_empty(),
                    only_for,
                }
            })
        };
        step.filter.iter().chain(&step.afterwards).filter_map(join).collect()
    }

    /// The runner-up has none, so that a search also tries the server that stores the rows.
    pub(super) fn probes(&self, blocks: &Plan<Path>, joins: &[BufferedJoin]) -> Vec<Probe> {
        let outer = self.outer_block().filter(|_| self.planning.costing != Costing::RunnerUp);
        let Some(select) = outer else { return Vec::new() };
        let steps = &blocks.block(select).steps;
        let paths = || steps.iter().filter_map(|step| step.access.as_ref());
        let buffers_outer =
            self.flavor.unindexed_semi_joins == UnindexedSemiJoins::BufferOuterTable;
        let varying = paths().find(|access| !access.path.constant);
        let probe = |expr: &Expr| {
            let ExprKind::Subquery(test @ SubqueryTest::Any { condition, .. }, subquery) =
                &expr.kind
            else {
                return None;
            };
            let (step, inner) = self.scanned((test, subquery), blocks)?;
            let mut keys =
                paths().flat_map(|it| &it.path.searches).flat_map(|search| &search.equal);
            let is_read_whole = joins.iter().any(|join| {
                join.inner.source == step.source && !(join.stops_early && buffers_outer)
            }) || keys
                .any(|key| matches!(key, KeyTerm::Subquery(keys) if keys.id == subquery.id));
            let is_stored = self.flavor.unindexed_semi_joins == UnindexedSemiJoins::StoreSubquery
                && self.can_join(select)
                && select.filter.contains(expr);
            // In WHERE, `x > ANY (…)` becomes a comparison with `min`.
            let is_extreme =
                !is_equality(condition) && select.filter.iter().any(|it| it.mentions(step.source));
            let can_be_stored = is_equality(condition) && !blocks.block(subquery).correlated;
            let only_for = varying
                .filter(|_| can_be_stored)
                .map(|outer| self.flavor.probes_for.of(outer, inner));
            (!is_read_whole && !is_stored && !is_extreme)
                .then_some(Probe { subquery: subquery.id, only_for })
        };
        let mut found = Vec::new();
        select.walk(&mut |expr| found.extend(probe(expr)));
        found
    }
}

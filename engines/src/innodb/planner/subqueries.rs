//! When a subquery runs, and how much it reads. Both show in the locks of a write.
//!
//! The servers turn a simple `IN` or `EXISTS` into a *semi-join*. Here it stays a subquery, but runs
//! where that join would reach its table, and searches it as the join would.

use simdb_models::id::{ColumnId, SelectId, TableId};
use simdb_models::sql::{Comparison, DataStatement, Expr, ExprKind, InsertRows, Operation, Select};
use simdb_models::sql::{FromItem, Relation, SubqueryTest, WriteAction};

use super::path::Rank;
use super::{Costing, Path, Planner, is_constant};
use crate::innodb::flavor::{DrivesWrite, UnindexedSemiJoins};
use crate::plan::{BlockPlan, KeySearch, Plan, ScanSite, is_correlated};

/// About the size from which a table is no longer scanned for a semi-join.
const TOO_MANY_TO_SCAN: usize = 20;

pub(super) fn has_subquery(condition: &Expr) -> bool {
    condition.contains(|kind| matches!(kind, ExprKind::Subquery(..)))
}

/// A condition that is a test, perhaps negated, of a subquery that only joins and filters.
pub(super) fn simple_test(condition: &Expr) -> Option<(bool, &SubqueryTest, &Select)> {
    match &condition.kind {
        ExprKind::Not(inner) => {
            simple_test(inner).map(|(negated, test, select)| (!negated, test, select))
        }
        ExprKind::Subquery(test @ (SubqueryTest::Exists | SubqueryTest::Any { .. }), select) => {
            let is_simple = select.grouping.is_none()
                && (select.limit.is_none() || *test == SubqueryTest::Exists)
                && select.offset.is_none()
                && !select.from.is_empty()
                && select.from.iter().all(|item| item.table().is_some() || is_probed(item));
            is_simple.then_some((false, test, select))
        }
        _ => None,
    }
}

/// The rows of a window or a recursion are stored under a key, and looked up for each outer row as a
/// table's would be. So they too make a semi-join.
fn is_probed(item: &FromItem) -> bool {
    let mut beneath =
        item.blocks().into_iter().flat_map(Select::blocks).flat_map(|block| &block.from);
    beneath
        .any(|item| matches!(item.relation, Relation::Windows { .. } | Relation::Recursive { .. }))
}

/// Whether the server stores the item's rows in a table, and does not merge it into the block around it.
pub(super) fn is_materialized(item: &FromItem) -> bool {
    match &item.relation {
        Relation::Query(select) => {
            select.grouping.is_some() || select.limit.is_some() || !select.distinct.is_empty()
        }
        Relation::SetOperation { .. } | Relation::Windows { .. } | Relation::Recursive { .. } => {
            true
        }
        _ => false,
    }
}

fn constant_subquery<'e>(expr: &'e Expr, blocks: &Plan<Path>) -> Option<&'e Select> {
    let ExprKind::Subquery(_, select) = &expr.kind else { return None };
    is_constant_block(select, blocks).then_some(select)
}

fn is_constant_block(select: &Select, blocks: &Plan<Path>) -> bool {
    let BlockPlan { correlated, steps, .. } = blocks.block(select);
    !correlated && !steps.is_empty() && steps.iter().all(is_constant)
}

impl Planner<'_> {
    fn is_semi_join(&self, condition: &Expr) -> bool {
        simple_test(condition).is_some_and(|(negated, _, select)| {
            match self.flavor.joins_every_simple_subquery {
                true => !negated || is_correlated(select),
                false => !negated && self.in_lists.contains(&select.id),
            }
        })
    }

    /// Whether the condition's value is not there yet when the ranges are chosen. A join can still look
    /// it up as a key, but a one-table write has only ranges. Source: MariaDB, `Item_subselect::is_expensive`.
    pub(super) fn comes_too_late(&self, select: &Select, condition: &Expr) -> bool {
        let is_equality = matches!(condition.kind, ExprKind::Compare { op: Comparison::Equal, .. });
        let reads_derived_table = |kind: &ExprKind| {
            matches!(kind, ExprKind::Subquery(SubqueryTest::Scalar, inner)
                if inner.blocks().into_iter().flat_map(|block| &block.from).any(is_materialized))
        };
        !self.flavor.ranges_use_derived_tables
            && condition.contains(reads_derived_table)
            && (!is_equality || self.is_simple_write(select))
    }

    /// Whether the runner-up scans this table and probes the subquery of `IN` for each row. That can
    /// only pay if the subquery has a greater table to read.
    pub(super) fn may_probe_subquery(&self, table: TableId, conditions: &[Expr]) -> bool {
        let is_greater = |other: TableId| self.planning.rows(other) > self.planning.rows(table);
        let is_small =
            !self.layout.table(table).is_large && self.planning.rows(table) < TOO_MANY_TO_SCAN;
        let mut tests = conditions.iter().filter_map(simple_test);
        let is_buffered = |inner| {
            self.flavor.unindexed_semi_joins == UnindexedSemiJoins::BufferOuterTable
                && self.has_no_index_to_join_by(inner)
        };
        // With stored rows or a join buffer it is the other way round: a small table is scanned, unless by the
        // runner-up.
        if is_small
            && tests.any(|(.., inner)| inner.from.iter().any(is_probed) || is_buffered(inner))
        {
            return self.planning.costing != Costing::RunnerUp;
        }
        self.planning.costing == Costing::RunnerUp
            && conditions
                .iter()
                .filter_map(simple_test)
                .any(|(.., inner)| inner.from.iter().filter_map(FromItem::table).any(is_greater))
    }

    /// Whether the subquery scans one table or a range of it, and gives a column that leads no index.
    fn has_no_index_to_join_by(&self, inner: &Select) -> bool {
        let ([item], [output]) = (&inner.from[..], &inner.outputs[..]) else { return false };
        let Some((table, column)) = item.table().zip(output.expr.as_column()) else { return false };
        let site = ScanSite { item, table, depth: 0, conditions: &inner.filter };
        !self.leads_an_index(table, column) && self.rank(inner, &site, false) >= Rank::Range
    }

    pub(super) fn leads_an_index(&self, table: TableId, column: ColumnId) -> bool {
        self.layout.table(table).indexes.iter().any(|index| index.parts[0].column() == Some(column))
    }

    /// Whether the subquery of `IN` can supply the block's keys. A write that cannot become a join tests it on
    /// each row that its other conditions find.
    pub(super) fn can_join(&self, select: &Select) -> bool {
        match self.flavor.subquery_drives_write {
            _ if !self.finds_targets(select) || select.from.len() > 1 => true,
            DrivesWrite::Never => false,
            DrivesWrite::WithoutOrderOrLimit => {
                select.limit.is_none() && select.order_by.is_empty()
            }
            DrivesWrite::UnlessUpdateHasOrderAndLimit => {
                let deletes = self
                    .write()
                    .is_some_and(|write| matches!(write.action, WriteAction::Delete { .. }));
                deletes || select.limit.is_none() || select.order_by.is_empty()
            }
        }
    }

    /// Whether the subquery of `IN` drives the join, so that the table's rows are looked up, and locked,
    /// in the order in which the subquery gives their keys.
    pub(super) fn follows_subquery(&self, table: TableId, searches: &[KeySearch]) -> bool {
        let pays =
            self.layout.table(table).is_large || self.planning.rows(table) >= TOO_MANY_TO_SCAN;
        matches!(searches, [search] if search.has_subquery())
            && match self.planning.costing {
                Costing::ByRule => false,
                Costing::Cheapest => pays,
                Costing::RunnerUp => true,
            }
    }

    /// The subqueries that the statement, as it was written, tests with IN.
    pub(super) fn find_in_lists(statement: &DataStatement) -> Vec<SelectId> {
        let tests = statement.blocks().flat_map(|block| &block.filter).filter_map(simple_test);
        tests
            .filter(|(_, test, _)| **test != SubqueryTest::Exists)
            .map(|(.., select)| select.id)
            .collect()
    }

    /// A one-table UPDATE or DELETE has a simpler optimizer, which knows no constant tables.
    pub(super) fn is_simple_write(&self, select: &Select) -> bool {
        let can_join = select.limit.is_none() && select.order_by.is_empty();
        self.finds_targets(select)
            && select.from.len() == 1
            && !(can_join && select.filter.iter().any(|condition| self.is_semi_join(condition)))
    }

    /// A subquery that names no row runs first, unless it is joined: constant rows come before that.
    pub(super) fn place_subqueries(&self, select: &Select, plan: &mut BlockPlan<Path>) {
        let is_simple_write = self.is_simple_write(select);
        let is_per_row = is_simple_write && self.flavor.writes_test_subqueries_per_row;
        let tests_existence_first = self.flavor.writes_test_existence_first
            && self.finds_targets(select)
            && select.from.len() == 1;
        let last_constant = plan.steps.iter().rposition(is_constant);
        for condition in std::mem::take(&mut plan.precondition) {
            let is_existence = simple_test(&condition).is_some_and(|(negated, ..)| !negated);
            let place = match last_constant {
                _ if tests_existence_first && is_existence => &mut plan.precondition,
                Some(at) if self.is_semi_join(&condition) => &mut plan.steps[at].afterwards,
                _ if is_per_row && has_subquery(&condition) => &mut plan.steps[0].filter,
                _ => &mut plan.precondition,
            };
            place.push(condition);
        }
        // A row that finds no partner in a join has still passed its own conditions, and stays locked.
        for step in plan.steps.iter_mut().filter(|step| !step.optional && !is_simple_write) {
            step.afterwards
                .extend(step.filter.extract_if(.., |condition| self.is_semi_join(condition)));
        }
    }

    /// The subqueries that only look up constant keys, where the optimizer reads those before it touches
    /// the outer table. MySQL does not plan those of SET in advance, and looks up the outer query's own
    /// constant key first.
    pub(super) fn read_while_planning(&self, blocks: &Plan<Path>) -> Vec<Select> {
        let mut found = Vec::new();
        let mut add = |expr: &Expr| found.extend(constant_subquery(expr, blocks).cloned());
        match self.outer_block() {
            Some(_) if self.flavor.plans_subqueries_first => self.statement.body.walk(&mut add),
            Some(outer) if !blocks.block(outer).steps.first().is_some_and(is_constant) => {
                outer.walk(&mut add)
            }
            _ => {}
        }
        // So is the first part of a recursive query, which a write would otherwise come to only under a lock.
        let items = self.statement.blocks().flat_map(|block| &block.from);
        for item in items.filter(|_| self.write().is_some()) {
            if let Relation::Recursive { start, .. } = &item.relation {
                found.extend(is_constant_block(start, blocks).then(|| (**start).clone()));
            }
        }
        found
    }

    /// Those that are joined to the outer block, whose own constant lookups they then follow.
    pub(super) fn joined_constants(&self, blocks: &Plan<Path>) -> Vec<(SelectId, Select)> {
        let Some(outer) = self.outer_block() else { return Vec::new() };
        let mut found = Vec::new();
        for condition in outer.filter.iter().filter(|condition| self.is_semi_join(condition)) {
            condition.walk(&mut |expr| found.extend(constant_subquery(expr, blocks).cloned()));
        }
        found.into_iter().map(|subquery| (outer.id, subquery)).collect()
    }

    pub(super) fn outer_block(&self) -> Option<&Select> {
        match &self.statement.body {
            Operation::Query(select) => Some(select),
            Operation::Write(write) => write.rows(),
        }
    }

    /// Where the outer table has a search of its own, `x IN (SELECT y …)` reads only the rows with
    /// `y = x`, and so does an anti-join anywhere. Gives the statement with that spelt out, if it changes.
    pub(super) fn with_narrowed_subqueries(&self) -> Option<DataStatement> {
        let outer = self.outer_block().filter(|outer| outer.filter.iter().any(has_subquery))?;
        let [item] = &outer.from[..] else { return None };
        let own: Vec<Expr> =
            outer.filter.iter().filter(|test| !has_subquery(test)).cloned().collect();
        let site = ScanSite { item, table: item.table()?, depth: 0, conditions: &own };
        let is_searched = self.rank(outer, &site, false) <= Rank::Range;
        let narrowed = |condition: &Expr| {
            self.narrowed(&site, condition)
                .filter(|_| is_searched || self.is_keyed_anti_join(condition))
                .or_else(|| self.probed_for_each_row(outer, condition))
        };
        if !is_searched && outer.filter.iter().all(|condition| narrowed(condition).is_none()) {
            return None;
        }
        let narrow = |condition: &Expr| narrowed(condition).unwrap_or_else(|| condition.clone());
        let mut statement = self.statement.clone();
        let block = match &mut statement.body {
            Operation::Query(select) => &mut **select,
            Operation::Write(write) => match &mut write.action {
                WriteAction::Insert { rows: InsertRows::Values(_), .. } => return None,
                WriteAction::Insert { rows: InsertRows::Query(rows), .. } => &mut **rows,
                WriteAction::Update { rows, .. }
                | WriteAction::Delete { rows }
                | WriteAction::Merge { rows, .. } => rows,
            },
        };
        block.filter = outer.filter.iter().map(narrow).collect();
        Some(statement)
    }

    /// Whether it is `x NOT IN (SELECT y …)` where `y` leads an index, so that MySQL looks up each `x`.
    fn is_keyed_anti_join(&self, condition: &Expr) -> bool {
        let Some((true, _, inner)) = simple_test(condition) else { return false };
        let ([item], [output]) = (&inner.from[..], &inner.outputs[..]) else { return false };
        let Some((table, column)) = item.table().zip(output.expr.as_column()) else { return false };
        let site = ScanSite { item, table, depth: 0, conditions: &inner.filter };
        self.flavor.joins_every_simple_subquery
            && self.leads_an_index(table, column)
            && self.rank(inner, &site, false) > Rank::Lookup
    }

    /// MySQL cannot look up a row with NULLs in a stored result. So `(a, b) NOT IN (SELECT x, y …)` runs
    /// for each outer row, until a row of the subquery equals it. Short of that, one that may equal it
    /// rejects it too. Source: `subquery_allows_materialization`.
    fn probed_for_each_row(&self, outer: &Select, condition: &Expr) -> Option<Expr> {
        let (true, SubqueryTest::Any { row, condition: test }, select) = simple_test(condition)?
        else {
            return None;
        };
        let ExprKind::And(pairs) = &test.kind else { return None };
        let is_nullable = |expr: &Expr| {
            let ExprKind::Column(source, column) = expr.kind else { return true };
            let item = outer.from.iter().chain(&select.from).find(|item| item.source == source);
            let table = item.filter(|item| item.left_join.is_none()).and_then(FromItem::table);
            table.is_none_or(|table| !self.schema.table(table).column(column).not_null)
        };
        let last = self.statement.blocks().map(|block| block.id.0).max()?;
        let id = SelectId(last.checked_add(1)?.checked_add(select.id.0)?);
        let (mut sure, mut possible) = (select.clone(), Select { id, ..select.clone() });
        let mut has_nulls = false;
        for pair in pairs {
            let mut pair = pair.clone();
            pair.rewrite(&mut |expr| match expr.kind {
                ExprKind::Column(named, at) if named == *row => {
                    Some(select.outputs[at.index()].expr.clone())
                }
                _ => None,
            });
            let ExprKind::Compare { op: Comparison::Equal, left, right, .. } = &pair.kind else {
                return None;
            };
            if pair.contains(|kind| matches!(kind, ExprKind::Subquery(..) | ExprKind::Effect(..))) {
                return None;
            }
            let nullable = [left, right].into_iter().filter(|side| is_nullable(side));
            let mut either: Vec<_> =
                nullable.map(|side| Expr::condition(ExprKind::IsNull(side.clone()))).collect();
            sure.filter.push(pair.clone());
            if !either.is_empty() {
                has_nulls = true;
                either.insert(0, pair);
                pair = Expr::condition(ExprKind::Or(either));
            }
            possible.filter.push(pair);
        }
        let is_empty = |probe: Select| {
            let exists = Expr::condition(ExprKind::Subquery(SubqueryTest::Exists, probe.into()));
            Expr::condition(ExprKind::Not(exists.into()))
        };
        (has_nulls && self.flavor.joins_every_simple_subquery)
            .then(|| Expr::condition(ExprKind::And(vec![is_empty(sure), is_empty(possible)])))
    }

    fn narrowed(&self, outer: &ScanSite<'_>, condition: &Expr) -> Option<Expr> {
        let (negated, SubqueryTest::Any { row, condition: test }, select) = simple_test(condition)?
        else {
            return None;
        };
        let ExprKind::Compare { op: Comparison::Equal, left, right, collation } = &test.kind else {
            return None;
        };
        let ([output], ExprKind::Column(source, column)) = (&select.outputs[..], &left.kind) else {
            return None;
        };
        // NOT IN is unknown, and so fails, where either side is NULL.
        let is_required = self.schema.table(outer.table).column(*column).not_null;
        if *source != outer.item.source
            || !matches!(right.kind, ExprKind::Column(named, _) if named == *row)
            || (negated && !is_required)
        {
            return None;
        }
        let (op, inner) = (Comparison::Equal, Box::new(output.expr.clone()));
        let mut matches = ExprKind::Compare {
            op,
            left: inner.clone(),
            right: left.clone(),
            collation: *collation,
        };
        let is_nullable = |table| {
            inner.as_column().is_none_or(|id| !self.schema.table(table).column(id).not_null)
        };
        let holder = select.from.iter().find(|item| inner.mentions(item.source))?;
        if negated && (holder.left_join.is_some() || is_nullable(holder.table()?)) {
            let either = [matches, ExprKind::IsNull(inner)];
            matches = ExprKind::Or(either.map(Expr::condition).into());
        }
        let mut select = select.clone();
        select.filter.push(Expr::condition(matches));
        let exists = Expr::condition(ExprKind::Subquery(SubqueryTest::Exists, select.into()));
        Some(if negated { Expr::condition(ExprKind::Not(exists.into())) } else { exists })
    }
}

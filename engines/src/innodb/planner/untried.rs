//! The plans that a server could take for a statement, and that the planner has no candidate for.
//!
//! They would lock other records, so a search names them among its assumptions.

use simdb_models::id::{ColumnId, SourceId};
use simdb_models::sql::{
    Comparison, DataStatement, Expr, ExprKind, FromItem, Relation, Select, SubqueryTest,
};

use super::subqueries::is_materialized;
use super::{Path, StatementPlan, accesses, is_constant};
use crate::assumption::UntriedPlan;
use crate::innodb::flavor::Flavor;
use crate::innodb::layout::{IndexLayout, Layout};
use crate::plan::{JoinStep, KeySearch};

/// `data` is the statement as it was written, and `shows` says whether a path's locks can be noticed.
pub fn untried_plans(
    (layout, flavor): (&Layout, &Flavor),
    (data, plan): (&DataStatement, &StatementPlan),
    shows: impl Fn(&Path) -> bool,
) -> Vec<UntriedPlan> {
    // A lookup of one constant key is the same under every plan.
    let varies = |select: &Select| {
        let mut all =
            select.blocks().into_iter().flat_map(|block| accesses(plan.blocks.block(block)));
        all.any(|(step, access)| !is_constant(step) && shows(&access.path))
    };
    let mut found = Vec::new();
    for select in data.blocks().filter(|select| varies(select)) {
        let mut note = |untried, applies: bool| found.extend(applies.then_some(untried));
        let tests_subquery = |kind: &ExprKind| {
            matches!(kind, ExprKind::Subquery(SubqueryTest::Exists | SubqueryTest::Any { .. }, _))
        };
        let has_test = select.expressions().iter().any(|expr| expr.contains(tests_subquery));
        note(UntriedPlan::SubqueryStrategy, has_test && !select.from.is_empty());
        let is_unmerged = |item: &FromItem| {
            item.left_join.is_some()
                && !is_materialized(item)
                && matches!(&item.relation, Relation::Query(inner) if varies(inner))
        };
        note(UntriedPlan::MergedOuterJoin, select.from.iter().any(is_unmerged));
        for (step, access) in
            accesses(plan.blocks.block(select)).filter(|(_, access)| shows(&access.path))
        {
            let (path, indexes) = (&access.path, &layout.table(access.table).indexes);
            let is_bounded_by_scan = |kind: &ExprKind| {
                matches!(kind, ExprKind::Subquery(SubqueryTest::Scalar, inner)
                    if !plan.blocks.block(inner).correlated && !plan.blocks.block(inner).steps.iter().all(is_constant))
            };
            note(
                UntriedPlan::RangeWithoutSubquery,
                !flavor.ranges_use_derived_tables
                    && !path.searches.iter().all(KeySearch::is_given)
                    && step.filter.iter().any(|condition| condition.contains(is_bounded_by_scan)),
            );
            if path.is_lookup(layout.index(path.index)) {
                continue;
            }
            note(
                UntriedPlan::NegatedRanges,
                indexes.iter().any(|index| has_negated_range(step, index)),
            );
            note(
                UntriedPlan::SkipScan,
                path.covered && indexes.iter().any(|index| can_skip(select, step, index)),
            );
            let is_pinned = |index: &&IndexLayout| {
                let keys =
                    index.parts[..index.declared].iter().map_while(|part| part.expr.as_ref());
                !index.clustered
                    && KeySearch::find(keys, step.source, &step.filter, false).pins(index.declared)
            };
            note(UntriedPlan::WideIntersection, indexes.iter().filter(is_pinned).count() > 2);
        }
    }
    found
}

fn is_column(expr: &Expr, source: SourceId, column: Option<ColumnId>) -> bool {
    matches!(expr.kind, ExprKind::Column(named, id) if named == source && Some(id) == column)
}

/// Whether the expression compares the column with something, perhaps under AND, OR and NOT.
fn compares(expr: &Expr, source: SourceId, column: Option<ColumnId>) -> bool {
    let operands = expr.operands();
    match expr.kind {
        ExprKind::Compare { .. } | ExprKind::In { .. } => {
            operands.iter().any(|it| is_column(it, source, column))
        }
        ExprKind::And(_) | ExprKind::Or(_) | ExprKind::Not(_) => {
            operands.iter().any(|it| compares(it, source, column))
        }
        _ => false,
    }
}

/// `NOT IN`, `NOT BETWEEN` or another negation, on the first column of the index.
fn has_negated_range(step: &JoinStep<Path>, index: &IndexLayout) -> bool {
    let is_negated = |kind: &ExprKind| matches!(kind, ExprKind::Not(inner) if compares(inner, step.source, index.parts[0].column()));
    step.filter.iter().any(|condition| condition.contains(is_negated))
}

/// Whether the block groups by the index's first column, or leaves that open and narrows a later one.
fn can_skip(select: &Select, step: &JoinStep<Path>, index: &IndexLayout) -> bool {
    let first = index.parts[0].column();
    let mut keys =
        select.grouping.iter().flat_map(|grouping| &grouping.keys).chain(&select.distinct);
    let is_pinned = step.filter.iter().any(|it| {
        matches!(it.kind, ExprKind::Compare { op: Comparison::Equal, .. })
            && compares(it, step.source, first)
    });
    let mut later = index.parts[1..index.declared.max(1)].iter().map(|part| part.column());
    keys.any(|key| is_column(key, step.source, first))
        || (!is_pinned
            && later.any(|column| step.filter.iter().any(|it| compares(it, step.source, column))))
}

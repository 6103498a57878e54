//! What one index can do for a scan: which conditions search it, and what order it gives.
//!
//! Source: `build_index_paths`, `btcostestimate`, `predicate_implied_by`.

use simdb_models::id::{IndexId, SourceId};
use simdb_models::profile::Server;
use simdb_models::schema::{Index, IndexKey};
use simdb_models::sql::{Comparison, Expr, ExprKind, SortKey};
use simdb_models::value::Value;

use super::cost::{Cost, Costing};
use super::estimate::Estimator;
use super::scan::Order;
use super::{Probe, is_constant, operator_index};
use crate::exec::evaluate_row;
use crate::plan::{KeySearch, KeyTerm};

#[derive(Clone)]
pub struct IndexUse {
    pub probe: Probe,
    /// The positions of the conditions that it searches by.
    pub conditions: Vec<usize>,
    /// The share of the table's rows that it leads to.
    pub selectivity: f64,
    pub cost: Cost,
}

impl IndexUse {
    /// `None` if the index cannot serve. With `semi_join`, `IN (subquery)` searches it too.
    pub fn new(
        (estimator, costing): (&Estimator<'_>, Costing),
        id: IndexId,
        conditions: &[Expr],
        semi_join: bool,
    ) -> Option<IndexUse> {
        let (index, source) = (estimator.table.index_at(id), estimator.source);
        let predicate =
            index.predicate.iter().flat_map(|p| p.rebased(SourceId::ROW, source).conjuncts());
        let predicate: Vec<Expr> = predicate.collect();
        if !predicate.iter().all(|needed| is_implied(estimator, needed, conditions)) {
            return None;
        } else if index.keys.is_empty() {
            return operator_index::search((estimator, costing), id, conditions);
        }
        let search =
            KeySearch::find(index.keys.iter().map(|key| &key.expr), source, conditions, semi_join);
        let bounding = search.equal.len() + usize::from(search.has_range());
        let on_key = |at: usize, conditions| {
            KeySearch::find([&index.keys[at].expr], source, conditions, semi_join)
        };
        let later = (bounding..index.keys.len()).map(|at| (at, on_key(at, conditions)));
        let later = later.filter(|(_, search)| !search.is_empty()).collect();
        let on_first = |keys: usize| -> Vec<usize> {
            let is_used =
                |at: &usize| (0..keys).any(|key| !on_key(key, &conditions[*at..=*at]).is_empty());
            (0..conditions.len()).filter(is_used).collect()
        };
        let selectivity = |used: &[usize]| {
            let used: Vec<&Expr> = used.iter().map(|&at| &conditions[at]).collect();
            let searched = used.iter().filter(|one| !matches!(one.kind, ExprKind::Subquery(..)));
            let joined = search
                .equal
                .iter()
                .zip(&index.keys)
                .filter(|(term, _)| matches!(term, KeyTerm::Subquery(_)));
            let per_value = |(_, key): (_, &IndexKey)| {
                1.0 / estimator.distinct_values(&key.expr.rebased(SourceId::ROW, source))
            };
            estimator.all(searched.copied().chain(predicate.iter().filter(|p| !used.contains(p))))
                * joined.map(per_value).product::<f64>()
        };
        let used = on_first(index.keys.len());
        let entries = match index.unique && search.pins(index.keys.len()) {
            true => 1.0,
            false => selectivity(&on_first(bounding)) * costing.size.tuples,
        };
        let (cost, selectivity) =
            (costing.index_search(entries, used.len() as f64), selectivity(&used));
        Some(IndexUse {
            probe: Probe { index: id, search, later, tests: Vec::new() },
            conditions: used,
            selectivity,
            cost,
        })
    }
}

/// The order in which a scan meets the index's entries.
pub fn index_order(index: &Index, backward: bool) -> Vec<SortKey> {
    let sort_key = |key: &IndexKey| {
        let descending = key.descending != backward;
        SortKey { expr: key.expr.clone(), descending, nulls_first: descending }
    };
    index.keys.iter().map(sort_key).collect()
}

/// How far rows in the order `given` are in the order `wanted`. A value that a condition fixes is in
/// any order.
pub fn compare_order(
    estimator: &Estimator<'_>,
    given: &[SortKey],
    wanted: &[SortKey],
    conditions: &[Expr],
) -> Order {
    let describe = |key: &SortKey| {
        let expr = key.expr.rebased(SourceId::ROW, estimator.source);
        (!is_fixed(estimator, &expr, conditions)).then_some((
            expr.kind,
            key.descending,
            key.nulls_first,
        ))
    };
    let [given, wanted] =
        [given, wanted].map(|keys| keys.iter().filter_map(describe).collect::<Vec<_>>());
    match given.iter().zip(&wanted).take_while(|(given, wanted)| given == wanted).count() {
        shared if shared == wanted.len() => Order::Wanted,
        0 => Order::Other,
        _ => Order::FirstKeys,
    }
}

fn is_fixed(estimator: &Estimator<'_>, expr: &Expr, conditions: &[Expr]) -> bool {
    let mut comparisons = conditions.iter().filter_map(|condition| estimator.comparison(condition));
    comparisons.any(|(own, op, other)| {
        op == Comparison::Equal && own.kind == expr.kind && is_constant(other)
    })
}

/// Whether every row that passes the conditions passes this part of a partial index's predicate.
fn is_implied(estimator: &Estimator<'_>, needed: &Expr, conditions: &[Expr]) -> bool {
    let not_null = match &needed.kind {
        ExprKind::Not(inner) => {
            if let ExprKind::IsNull(value) = &inner.kind {
                Some(value)
            } else {
                None
            }
        }
        _ => None,
    };
    let holds_for = |column: &Expr, value: &Expr| {
        let (Some(id), ExprKind::Literal(value)) = (column.as_column(), &value.kind) else {
            return false;
        };
        let mut row = vec![Value::Null; estimator.table.columns.len()];
        row[id.index()] = value.clone();
        !needed.contains(|kind| matches!(kind, ExprKind::Column(..)) && *kind != column.kind)
            && evaluate_row(Server::Postgres, needed, &row, &[])
                .is_ok_and(|truth| truth.truth() == Some(true))
    };
    conditions.iter().any(|condition| match (estimator.comparison(condition), &condition.kind) {
        _ if condition.kind == needed.kind => true,
        (Some((_, Comparison::Same, _)), _) => false,
        (Some((own, ..)), _) if not_null.is_some_and(|value| value.kind == own.kind) => true,
        (Some((own, Comparison::Equal, value)), _) => holds_for(own, value),
        (_, ExprKind::In { value: own, list, .. }) => {
            list.iter().all(|value| holds_for(own, value))
        }
        _ => false,
    })
}

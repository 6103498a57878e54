//! The indexes that search by an operator and give no order: GiST and GIN.
//!
//! GiST finds ranges that overlap or contain, and with `btree_gist` also plain values. GIN finds the arrays
//! and JSON documents that have some elements. It serves only bitmaps, and it first reads its list of pending
//! entries, so on a small table it seldom beats a sequential scan.
//! Source: `gistcostestimate`, `gincostestimate`.

use simdb_models::id::{IndexId, SourceId};
use simdb_models::schema::{Index, IndexMethod};
use simdb_models::sql::{
    ArrayFunction, Comparison, Expr, ExprKind, Function, JsonFunction, RangeFunction,
};
use simdb_models::value::Type;

use super::Probe;
use super::cost::{Cost, Costing};
use super::estimate::{Estimator, list_length};
use super::index::IndexUse;
use crate::plan::KeySearch;

/// Of going down a GIN index to one page.
const GIN_PAGE: f64 = 4.3;
/// Before it looks for any element it reads its metapage and its pending list.
const GIN_FIRST_PAGES: f64 = 2.0;

/// `None` if no condition can search the index.
pub fn search(
    (estimator, costing): (&Estimator<'_>, Costing),
    id: IndexId,
    conditions: &[Expr],
) -> Option<IndexUse> {
    let (index, source) = (estimator.table.index_at(id), estimator.source);
    let sought = |at: usize| sought_by(index, source, &conditions[at]);
    let used: Vec<usize> = (0..conditions.len()).filter(|&at| sought(at).is_some()).collect();
    used.first()?;
    let tests = used.iter().map(|&at| conditions[at].rebased(source, SourceId::ROW)).collect();
    let selectivity = estimator.all(used.iter().map(|&at| &conditions[at]));
    let cost = if index.method == IndexMethod::Gin {
        let total = GIN_PAGE
            * (GIN_FIRST_PAGES
                + used.iter().filter_map(|&at| sought(at)).map(elements).sum::<f64>());
        Cost { startup: total, total }
    } else {
        costing.index_search(selectivity * costing.size.tuples, used.len() as f64)
    };
    let probe = Probe { index: id, search: KeySearch::default(), later: Vec::new(), tests };
    Some(IndexUse { probe, conditions: used, selectivity, cost })
}

/// What the condition looks for, if the index can find that.
fn sought_by<'c>(index: &Index, source: SourceId, condition: &'c Expr) -> Option<&'c Expr> {
    use RangeFunction::{Contains, EndsNoLater, IsAdjacent, IsBefore, Overlaps, StartsNoEarlier};
    let is_supported = match (index.method, &condition.kind) {
        (IndexMethod::Gist, ExprKind::Compare { op, .. }) => {
            !matches!(op, Comparison::Same | Comparison::NotEqual)
        }
        (IndexMethod::Gist, ExprKind::Call(Function::Range(function), _)) => {
            matches!(
                function,
                Contains | Overlaps | IsAdjacent | IsBefore | EndsNoLater | StartsNoEarlier
            )
        }
        (IndexMethod::Gin, ExprKind::Call(Function::Array(function), _)) => {
            matches!(function, ArrayFunction::Contains | ArrayFunction::Overlaps)
        }
        (IndexMethod::Gin, ExprKind::Call(Function::Json(function), operands)) => {
            matches!(function, JsonFunction::Contains | JsonFunction::HasAny | JsonFunction::HasAll)
                && operands[0].mentions(source)
        }
        _ => false,
    };
    let is_held = |expr: &Expr| {
        let own = expr.rebased(source, SourceId::ROW);
        expr.mentions(source)
            && match index.exclusion.is_empty() {
                true => own.as_column().is_some_and(|column| index.include.contains(&column)),
                false => index.exclusion.iter().any(|element| element.expr.kind == own.kind),
            }
    };
    let runs = |kind: &ExprKind| matches!(kind, ExprKind::Subquery(..) | ExprKind::Effect(..));
    let [left, right] = condition.operands()[..] else { return None };
    let (_, sought) =
        [(left, right), (right, left)].into_iter().find(|(own, _)| is_supported && is_held(own))?;
    (!sought.mentions(source) && !sought.contains(runs)).then_some(sought)
}

/// How many entries of a GIN index stand for the value. A small JSON document has a key and a value.
fn elements(value: &Expr) -> f64 {
    match value.ty {
        Type::Array(_) => list_length(std::slice::from_ref(value)),
        ref ty if ty.is_text() => 1.0,
        _ => 2.0,
    }
}

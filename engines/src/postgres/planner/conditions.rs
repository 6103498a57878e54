//! What the planner does to a block's conditions before it chooses a path.

use simdb_models::sort;
use simdb_models::sql::{Comparison, Expr, ExprKind, Select};

use super::estimate::operators;
use super::is_constant;

pub fn rewritten(block: &Select) -> Select {
    let mut block = block.clone();
    for _ in 1..block.from.len() {
        spread_constants(&mut block.filter);
    }
    sort_by_cost(&mut block.filter);
    block
        .from
        .iter_mut()
        .filter_map(|item| item.left_join.as_mut())
        .for_each(|on| sort_by_cost(on));
    block
}

/// Both readings of an equality.
fn sides(condition: &Expr) -> Option<[(&Expr, &Expr); 2]> {
    match &condition.kind {
        ExprKind::Compare { op: Comparison::Equal, left, right, .. } => {
            Some([(left, right), (right, left)])
        }
        _ => None,
    }
}

/// Turns `a.x = b.y AND b.y = 1` into `a.x = 1 AND b.y = 1`, so that either table can be searched
/// first. Source: `generate_base_implied_equalities_const`.
fn spread_constants(conditions: &mut [Expr]) {
    let known = conditions.to_vec();
    let constant_of = |column: &Expr| {
        let mut equalities = known.iter().filter_map(sides).flatten();
        equalities
            .find(|(one, value)| one.kind == column.kind && is_constant(value))
            .map(|(_, value)| value.clone())
    };
    for condition in conditions {
        if let ExprKind::Compare { op: Comparison::Equal, left, right, .. } = &mut condition.kind
            && left.as_column().and(right.as_column()).is_some()
        {
            if let Some(value) = constant_of(left) {
                **left = value;
            } else if let Some(value) = constant_of(right) {
                **right = value;
            }
        }
    }
}

/// The cheapest condition is tested first, which decides the rows on which a dearer one fails or takes
/// a lock. Equalities are set aside and added back, so they lose a tie. Source: `order_qual_clauses`.
fn sort_by_cost(conditions: &mut [Expr]) {
    let is_equality = |condition: &Expr| {
        sides(condition).is_some()
            && !condition.contains(|kind| matches!(kind, ExprKind::Effect(..)))
    };
    sort::by(conditions, |left, right| {
        operators(left)
            .total_cmp(&operators(right))
            .then(is_equality(left).cmp(&is_equality(right)))
    });
}

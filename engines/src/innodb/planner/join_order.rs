//! The order of a join, which is the order in which its tables are locked.
//!
//! Each table is tried as the outermost loop, with the cheapest of the others next at every depth.
//! The row counts are nominal: they need only rank a lookup above a range, and a range above a scan.
//! The runner-up is taken only if it reads about as much on tables of their real sizes.

use simdb_models::sort;
use simdb_models::sql::{Comparison, Expr, ExprKind, Select};

use super::path::Rank;
use super::{Costing, Planner};
use crate::plan::{ScanSite, is_correlated};

/// How many rows a loop reads, and how many of those it passes on.
#[derive(Clone, Copy)]
struct Estimate {
    read: f64,
    kept: f64,
}

/// A subquery in FROM, or a list of values.
const DERIVED: Estimate = Estimate { read: 2.0, kept: 2.0 };

/// The rows that a search of a small table is taken to find.
const FEW: f64 = 2.0;
/// Without statistics the estimates of a join are rough, so two count as close up to this ratio.
const CLOSE: f64 = 1.5;

fn nominal_rows(rank: Rank) -> f64 {
    match rank {
        Rank::Lookup => 1.0,
        Rank::Lookups => 2.0,
        Rank::Prefix => 3.0,
        Rank::Ordered => 4.0,
        Rank::Range => 5.0,
        Rank::Index | Rank::Table => 20.0,
    }
}

impl Planner<'_> {
    /// Positions in FROM, outermost first.
    pub(super) fn join_order(&self, select: &Select) -> Vec<usize> {
        let firsts = (0..select.from.len()).filter(|&item| can_follow(select, item, &[]));
        if select.from.len() < 2 {
            return firsts.collect();
        }
        let mut orders: Vec<_> = firsts.map(|first| self.complete(select, first)).collect();
        sort::by(&mut orders, |(left, _), (right, _)| left.total_cmp(right));
        let is_close = self.planning.costing == Costing::RunnerUp
            && orders.len() > 1
            && self.estimate(select, orders[0].1[0], &[]).read > 1.0
            && self.real_cost(select, &orders[1].1) <= CLOSE * self.real_cost(select, &orders[0].1);
        orders.swap_remove(usize::from(is_close)).1
    }

    /// The rows that the order reads, where a scan reads all that its table has and a search few of them.
    fn real_cost(&self, select: &Select, order: &[usize]) -> f64 {
        let (mut cost, mut rows) = (0.0, 1.0);
        for (depth, &item) in order.iter().enumerate() {
            let nominal = self.estimate(select, item, &order[..depth]);
            let table = select.from[item].table();
            let all = table.map_or(nominal.read, |table| self.planning.rows(table).max(1) as f64);
            let is_scan = nominal.read >= nominal_rows(Rank::Table);
            let read = if is_scan { all } else { all.min(nominal.read).min(FEW) };
            (cost, rows) = (cost + rows * read, rows * read * nominal.kept / nominal.read);
        }
        cost
    }

    /// The order that starts with this item, and the rows that it reads in all.
    fn complete(&self, select: &Select, first: usize) -> (f64, Vec<usize>) {
        let (mut order, mut cost, mut rows) = (Vec::new(), 0.0, 1.0);
        let mut next = Some((first, self.estimate(select, first, &[])));
        while let Some((item, estimate)) = next {
            (cost, rows) = (cost + rows * estimate.read, rows * estimate.kept);
            order.push(item);
            let open = (0..select.from.len())
                .filter(|item| !order.contains(item) && can_follow(select, *item, &order));
            let estimates = open.map(|item| (item, self.estimate(select, item, &order)));
            next = estimates.min_by(|(_, left), (_, right)| left.read.total_cmp(&right.read));
        }
        (cost, order)
    }

    fn estimate(&self, select: &Select, position: usize, outer: &[usize]) -> Estimate {
        let item = &select.from[position];
        let Some(table) = item.table() else { return DERIVED };
        let is_ready = |condition: &&Expr| {
            let mut later =
                (0..select.from.len()).filter(|other| *other != position && !outer.contains(other));
            condition.mentions(item.source)
                && !later.any(|other| condition.mentions(select.from[other].source))
        };
        let conditions = item.left_join.as_ref().unwrap_or(&select.filter).iter().filter(is_ready);
        let conditions: Vec<Expr> = conditions.cloned().collect();
        let site = ScanSite { item, table, depth: outer.len(), conditions: &conditions };
        let rank = self.rank(select, &site, outer.is_empty());
        let searched = usize::from(rank <= Rank::Range && rank != Rank::Ordered);
        let filtered = rank > Rank::Lookup && conditions.len() > searched;
        let read = nominal_rows(rank);
        Estimate { read, kept: if filtered { read / 2.0 } else { read } }
    }
}

/// The right side of a LEFT JOIN, and an item that names other rows, stay behind all to their left.
fn can_follow(select: &Select, position: usize, outer: &[usize]) -> bool {
    let item = &select.from[position];
    let depends = item.left_join.is_some()
        || !item.arguments().is_empty()
        || item.blocks().into_iter().any(is_correlated);
    // The working table of a recursive query, the only array in FROM here, is read first.
    let is_waiting = |(at, other): (usize, &simdb_models::sql::FromItem)| {
        matches!(other.relation, simdb_models::sql::Relation::Unnest(_)) && !outer.contains(&at)
    };
    if select.from[..position].iter().enumerate().any(is_waiting) {
        return false;
    }
    !depends || (0..position).all(|earlier| outer.contains(&earlier))
}

/// The block with what follows from its equalities: `a.x = b.y AND a.x = 5` searches `b` by `y = 5` too.
pub fn with_implied_conditions(select: &Select) -> Select {
    let is_own = |expr: &Expr| matches!(expr.kind, ExprKind::Column(source, _) if select.from.iter().any(|item| item.source == source));
    let mut block = select.clone();
    for equality in &select.filter {
        let ExprKind::Compare { op: Comparison::Equal, left, right, .. } = &equality.kind else {
            continue;
        };
        let comparable = left.ty == right.ty || (left.ty.is_number() && right.ty.is_number());
        if !(comparable && is_own(left) && is_own(right)) {
            continue;
        }
        for (known, other) in [(left, right), (right, left)] {
            let implied: Vec<Expr> =
                block.filter.iter().filter_map(|test| retarget(test, known, other)).collect();
            for condition in implied {
                if !block.filter.contains(&condition) {
                    block.filter.push(condition);
                }
            }
        }
    }
    block
}

/// A comparison of the column `from` with constants, made of the column `to` instead.
fn retarget(condition: &Expr, from: &Expr, to: &Expr) -> Option<Expr> {
    let mut copy = condition.clone();
    if !matches!(copy.kind, ExprKind::Compare { .. } | ExprKind::In { .. }) {
        return None;
    }
    let varies = |operand: &&mut Expr| {
        operand.contains(|kind| {
            matches!(kind, ExprKind::Column(..) | ExprKind::Subquery(..) | ExprKind::Effect(..))
        })
    };
    let mut varying: Vec<&mut Expr> = copy.operands_mut().into_iter().filter(varies).collect();
    match &mut varying[..] {
        [column] if column.kind == from.kind => **column = to.clone(),
        _ => return None,
    }
    Some(copy)
}

//! Plans one query block: the order of its tables, how each is joined, and whether it must sort.
//!
//! Source: `final_cost_nestloop`, `final_cost_hashjoin`, `preprocess_minmax_aggregates`.

use std::collections::BTreeSet;

use simdb_models::id::SelectId;
use simdb_models::sql::*;
use simdb_models::value::Value;

use super::cost::{Cost, OPERATOR, TUPLE};
use super::estimate::{Estimator, Size, list_length, whole_rows};
use super::scan::{Candidate, Scan};
use super::{Path, Planner};
use crate::plan::{BlockPlan, Choice, ScanSite, is_correlated};

/// With more FROM items than this, they are joined as written.
const MOST_REORDERED: usize = 5;
/// The guess for a function in FROM.
const FUNCTION_ROWS: f64 = 1000.0;

pub struct Joins<'j> {
    planner: Planner<'j>,
    statement: &'j DataStatement,
    /// The subqueries of EXISTS, of which one row is enough.
    tested: BTreeSet<SelectId>,
}

/// What the block's reader asks of it.
struct Goal {
    order: Vec<SortKey>,
    /// `None` for all.
    rows: Option<f64>,
}

/// The tables that have been joined so far.
#[derive(Clone, Copy)]
struct Partial {
    cost: Cost,
    rows: f64,
    is_ordered: bool,
}

impl Goal {
    fn cost(&self, Partial { cost, rows, is_ordered }: Partial) -> f64 {
        let wanted = self.rows.unwrap_or(rows);
        if is_ordered { cost } else { cost.sorted(rows, wanted) }.of_first(wanted, rows)
    }
}

impl<'j> Joins<'j> {
    pub fn new(planner: Planner<'j>, statement: &'j DataStatement) -> Joins<'j> {
        let mut tested = BTreeSet::new();
        for operation in statement.operations() {
            operation.walk(&mut |expr| {
                if let ExprKind::Subquery(SubqueryTest::Exists, select) = &expr.kind {
                    tested.insert(select.id);
                }
            });
        }
        Joins { planner, statement, tested }
    }

    pub fn plan(&self, block: &Select) -> BlockPlan<Path> {
        let gathers = block.grouping.is_some() || !block.distinct.is_empty();
        let goal = match gathers {
            true => Goal { order: Vec::new(), rows: None },
            false => Goal { order: block.order_by.clone(), rows: self.wanted_rows(block) },
        };
        let (mut plan, whole) = self.cheapest(block, &goal);
        plan.presorted = !gathers && whole.is_ordered;
        let aggregated = whole.cost.total + whole.rows * OPERATOR;
        let Some(goal) = extreme_goal(block) else { return plan };
        let (mut first, by_index) = self.cheapest(block, &goal);
        if !by_index.is_ordered || goal.cost(by_index) >= aggregated {
            return plan;
        }
        first.first_row_decides = true;
        first.steps[0].access.iter_mut().for_each(|access| access.path.skips_nulls = true);
        first
    }

    fn wanted_rows(&self, block: &Select) -> Option<f64> {
        let count = |clause: &Option<Expr>| {
            clause.as_ref().map(|count| literal_count(count).unwrap_or(1.0))
        };
        let limit = count(&block.limit).or(self.tested.contains(&block.id).then_some(1.0))?;
        Some(limit.max(1.0) + count(&block.offset).unwrap_or(0.0))
    }

    fn cheapest(&self, block: &Select, goal: &Goal) -> (BlockPlan<Path>, Partial) {
        let plans = join_orders(block).into_iter().map(|order| self.in_order(block, &order, goal));
        let best =
            plans.min_by(|(_, left), (_, right)| goal.cost(*left).total_cmp(&goal.cost(*right)));
        best.expect("the order of FROM is always possible")
    }

    fn in_order(&self, block: &Select, order: &[usize], goal: &Goal) -> (BlockPlan<Path>, Partial) {
        let mut so_far =
            Partial { cost: Cost::default(), rows: 1.0, is_ordered: goal.order.is_empty() };
        let mut joined = 0;
        let add_others = |so_far: &mut Partial, items: &[usize]| {
            for &item in items {
                so_far.rows *= self.item_rows(&block.from[item]);
                so_far.cost.total += so_far.rows * TUPLE;
            }
        };
        let plan = BlockPlan::new(block, order, |site| {
            add_others(&mut so_far, &order[joined..site.depth]);
            joined = site.depth + 1;
            let choice;
            (choice, so_far) = match site.depth {
                0 => self.outermost(site, goal),
                _ => self.inner(block, site, so_far),
            };
            choice
        });
        add_others(&mut so_far, &order[joined..]);
        (plan, so_far)
    }

    fn estimator(&self, item: &FromItem) -> Option<Estimator<'j>> {
        let table = self.planner.schema.table(item.table()?);
        Some(Estimator { table, source: item.source, size: Size::of(table, self.planner.planning) })
    }

    fn scan<'s>(&'s self, site: &ScanSite<'_>, conditions: &'s [Expr], loops: f64) -> Scan<'s> {
        Scan {
            estimator: self.estimator(site.item).expect("a scan site is a table"),
            conditions,
            loops,
        }
    }

    fn outermost(&self, site: &ScanSite<'_>, goal: &Goal) -> (Choice<Path>, Partial) {
        let scan = self.scan(site, site.conditions, 1.0);
        let rows = scan.estimator.rows(site.conditions);
        let mut candidates = scan.candidates(&goal.order, goal.rows.is_some());
        let semi_join = scan.semi_join(|subquery| self.block_rows(subquery));
        candidates.extend(
            semi_join.map(|lookups| Candidate { is_ordered: goal.order.is_empty(), ..lookups }),
        );
        let partial = |candidate: &Candidate| Partial {
            cost: candidate.cost,
            rows,
            is_ordered: candidate.is_ordered,
        };
        let best = cheapest_by(candidates, |candidate| goal.cost(partial(candidate)));
        let partial = partial(&best);
        (scan.choice(best.method), partial)
    }

    /// Either a search for each outer row, or one scan whose rows are kept in a hash table or a list.
    fn inner(
        &self,
        block: &Select,
        site: &ScanSite<'_>,
        outer: Partial,
    ) -> (Choice<Path>, Partial) {
        let is_join = |condition: &Expr| {
            block
                .from
                .iter()
                .any(|item| item.source != site.item.source && condition.mentions(item.source))
        };
        let (joining, local): (Vec<Expr>, Vec<Expr>) =
            site.conditions.iter().cloned().partition(is_join);
        let (repeated, single) =
            (self.scan(site, site.conditions, outer.rows), self.scan(site, &local, 1.0));
        let best = |scan: &Scan<'_>| {
            cheapest_by(scan.candidates(&[], false), |candidate| candidate.cost.total)
        };
        let (lookup, whole) = (best(&repeated), best(&single));
        let estimator = &single.estimator;
        let (kept, is_unique) = (estimator.rows(&local), repeated.finds_one_key());
        let matches = estimator.size.tuples * estimator.all(site.conditions);
        let rows = whole_rows(
            outer.rows * if site.item.left_join.is_some() { matches.max(1.0) } else { matches },
        );
        let is_equality = |condition: &Expr| {
            matches!(estimator.comparison(condition), Some((_, Comparison::Equal, _)))
        };
        let (build, probe) = match joining.iter().any(is_equality) {
            true => (
                kept * (TUPLE + OPERATOR),
                OPERATOR * (1.0 + if is_unique { 0.5 } else { whole_rows(kept / 10.0) / 2.0 }),
            ),
            false => (kept * 2.0 * OPERATOR, kept * (TUPLE + 2.0 * OPERATOR)),
        };
        let by_lookups = outer.rows * (lookup.cost.total + matches.max(1.0) * TUPLE);
        let by_keeping = whole.cost.total + build + outer.rows * probe + rows * TUPLE;
        let keeps = outer.rows > 1.0 && by_keeping < by_lookups;
        let (mut choice, startup, total) = match keeps {
            true => (single.choice(whole.method), whole.cost.total + build, by_keeping),
            false => (repeated.choice(lookup.method), lookup.cost.startup, by_lookups),
        };
        choice.path.is_materialized = keeps && !is_correlated(block);
        choice.path.stops_at_match = is_unique && !keeps;
        let cost = Cost { startup: outer.cost.startup + startup, total: outer.cost.total + total };
        (choice, Partial { cost, rows, is_ordered: outer.is_ordered })
    }

    fn item_rows(&self, item: &FromItem) -> f64 {
        match &item.relation {
            Relation::Table { .. } => {
                self.estimator(item).map_or(1.0, |estimator| estimator.size.tuples)
            }
            Relation::Query(select) => self.block_rows(select),
            Relation::SetOperation { left, right, .. } => {
                self.block_rows(left) + self.block_rows(right)
            }
            Relation::Values(rows) => rows.len() as f64,
            Relation::Unnest(arrays) => list_length(&arrays[..1]).max(1.0),
            Relation::Series { start, stop, .. } => {
                match (literal_count(start), literal_count(stop)) {
                    (Some(start), Some(stop)) => whole_rows(stop - start + 1.0),
                    _ => FUNCTION_ROWS,
                }
            }
            Relation::Cte(cte) => match &self.statement.ctes[cte.index()] {
                Operation::Query(select) => self.block_rows(select),
                Operation::Write(write) => write.rows().map_or(1.0, |rows| self.block_rows(rows)),
            },
        }
    }

    fn block_rows(&self, block: &Select) -> f64 {
        let kept = |item: &FromItem| {
            let own = block.filter.iter().chain(item.left_join.iter().flatten());
            let first_named = |condition: &&Expr| {
                block
                    .from
                    .iter()
                    .rfind(|other| condition.mentions(other.source))
                    .is_some_and(|last| last.source == item.source)
            };
            self.item_rows(item)
                * self
                    .estimator(item)
                    .map_or(1.0, |estimator| estimator.all(own.filter(first_named)))
        };
        let rows = match &block.grouping {
            Some(grouping) if grouping.keys.is_empty() => 1.0,
            _ => whole_rows(block.from.iter().map(kept).product()),
        };
        self.wanted_rows(block).map_or(rows, |limit| rows.min(limit))
    }
}

fn cheapest_by(candidates: Vec<Candidate>, cost: impl Fn(&Candidate) -> f64) -> Candidate {
    let best = candidates.into_iter().min_by(|left, right| cost(left).total_cmp(&cost(right)));
    best.expect("a table can always be scanned")
}

fn literal_count(expr: &Expr) -> Option<f64> {
    match &expr.kind {
        ExprKind::Literal(Value::Int(count)) => Some(*count as f64),
        ExprKind::Cast(inner, _) => literal_count(inner),
        _ => None,
    }
}

/// A lone `min` or `max` is the first row in the order of its argument.
fn extreme_goal(block: &Select) -> Option<Goal> {
    let grouping = block
        .grouping
        .as_ref()
        .filter(|grouping| grouping.keys.is_empty() && block.from.len() == 1)?;
    let [aggregate] = grouping.aggregates.as_slice() else { return None };
    let descending = match aggregate.function {
        AggregateFunction::Min if aggregate.filter.is_none() => false,
        AggregateFunction::Max if aggregate.filter.is_none() => true,
        _ => return None,
    };
    let key =
        SortKey { expr: aggregate.arguments.first()?.clone(), descending, nulls_first: descending };
    Some(Goal { order: vec![key], rows: Some(1.0) })
}

/// The orders in which the FROM items can be joined, that of FROM first.
fn join_orders(block: &Select) -> Vec<Vec<usize>> {
    let count = block.from.len();
    let must_follow = |item: &FromItem, earlier: &FromItem| {
        let mut names = item.arguments().iter().any(|argument| argument.mentions(earlier.source));
        for inner in item.blocks() {
            inner.walk(&mut |expr| {
                names |=
                    matches!(expr.kind, ExprKind::Column(source, _) if source == earlier.source)
            });
        }
        names || item.left_join.is_some() || count > MOST_REORDERED
    };
    let mut orders = vec![Vec::new()];
    for _ in 0..count {
        let extended = |order: &Vec<usize>| -> Vec<Vec<usize>> {
            let is_ready = |&next: &usize| {
                let mut missing = (0..next).filter(|earlier| !order.contains(earlier));
                !order.contains(&next)
                    && !missing.any(|earlier| must_follow(&block.from[next], &block.from[earlier]))
            };
            (0..count).filter(is_ready).map(|next| [&order[..], &[next]].concat()).collect()
        };
        orders = orders.iter().flat_map(extended).collect();
    }
    orders
}

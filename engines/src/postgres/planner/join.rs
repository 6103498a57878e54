//! Plans one query block: the order of its tables, how each is joined, and whether it must sort.
//!
//! Source: `final_cost_nestloop`, `final_cost_hashjoin`, `preprocess_minmax_aggregates`.

use simdb_models::id::SourceId;
use simdb_models::sql::{
    AggregateFunction, Comparison, Expr, ExprKind, FromItem, Relation, Select, SortKey,
};

use super::cost::{Cost, OPERATOR, TUPLE};
use super::estimate::{Estimator, operators, whole_rows};
use super::rows::RowCounts;
use super::scan::{Candidate, Order, Scan};
use super::{Method, Needed, PartitionScan, Path, leaves_marks, partitions};
use crate::plan::{Access, BlockPlan, Choice, ScanSite, is_correlated, row_test};

/// With more FROM items than this, they are joined as written.
const MOST_REORDERED: usize = 5;

/// What the block's reader asks of it.
struct Goal {
    order: Vec<SortKey>,
    /// `None` for all.
    rows: Option<f64>,
}

/// The items that have been joined so far.
#[derive(Clone, Copy)]
struct Partial {
    cost: Cost,
    rows: f64,
    order: Order,
}

impl Goal {
    /// Of sorting the rows if need be, and giving those that are wanted.
    fn cost(&self, Partial { cost, rows, order }: Partial) -> Cost {
        let wanted = self.rows.unwrap_or(rows);
        let cost = match order {
            Order::Wanted => cost,
            Order::FirstKeys => cost.sorted_in_groups(rows, wanted),
            Order::Other => cost.sorted(rows, wanted),
        };
        cost.of_first(wanted, rows)
    }
}

impl Partial {
    fn start(rows: f64, goal: &Goal) -> Partial {
        let order = if goal.order.is_empty() { Order::Wanted } else { Order::Other };
        Partial { cost: Cost::default(), rows, order }
    }

    fn joined(self, Cost { startup, total }: Cost, rows: f64) -> Partial {
        let cost = Cost { startup: self.cost.startup + startup, total: self.cost.total + total };
        Partial { cost, rows, ..self }
    }

    /// Joins `kept` rows that are read once, at a cost of `reading`, to give `rows`. With an equality
    /// they go into a hash table whose buckets hold so many; without, each is tried for each row.
    fn joined_to_kept(
        self,
        (kept, reading): (f64, f64),
        bucket: Option<f64>,
        rows: f64,
    ) -> Partial {
        let (build, probe) = match bucket {
            Some(bucket) => (kept * (TUPLE + OPERATOR), OPERATOR * (1.0 + bucket / 2.0)),
            None => (kept * 2.0 * OPERATOR, kept * (TUPLE + 2.0 * OPERATOR)),
        };
        let startup = reading + build;
        self.joined(Cost { startup, total: startup + self.rows * probe + rows * TUPLE }, rows)
    }
}

pub fn plan_block(counts: &RowCounts<'_>, block: &Select) -> BlockPlan<Path> {
    let gathers = block.grouping.is_some() || !block.distinct.is_empty();
    let goal = match gathers || counts.semi_join_rows(block).is_some() {
        true => Goal { order: Vec::new(), rows: None },
        false => Goal { order: block.order_by.clone(), rows: counts.wanted(block) },
    };
    let (mut plan, whole) = Join { counts, block, goal: &goal }.cheapest();
    plan.presorted = !goal.order.is_empty() && whole.order == Order::Wanted;
    let Some(goal) = extreme_goal(block) else { return plan };
    let (mut first, by_index) = Join { counts, block, goal: &goal }.cheapest();
    if by_index.order != Order::Wanted
        || goal.cost(by_index).total >= whole.cost.total + whole.rows * OPERATOR
    {
        return plan;
    }
    first.first_row_decides = true;
    first.steps[0].access.iter_mut().for_each(|access| access.path.skips_nulls = true);
    first
}

struct Join<'j> {
    counts: &'j RowCounts<'j>,
    block: &'j Select,
    goal: &'j Goal,
}

impl Join<'_> {
    fn cheapest(&self) -> (BlockPlan<Path>, Partial) {
        let plans = join_orders(self.block).into_iter().map(|order| self.in_order(&order));
        cheapest_by(plans, |(_, whole)| self.goal.cost(*whole))
    }

    fn in_order(&self, order: &[usize]) -> (BlockPlan<Path>, Partial) {
        let outer_rows = self.counts.semi_join_rows(self.block);
        let (mut so_far, mut joined) = (Partial::start(outer_rows.unwrap_or(1.0), self.goal), 0);
        let mut rerun = Vec::new();
        let mut join_derived = |outer: Partial, at: usize| {
            let reruns = is_marking_query(&self.block.from[order[at]])
                && if at > 0 { outer.rows <= 1.0 } else { self.counts.starts_afresh(self.block) };
            rerun.extend(reruns.then_some(at));
            self.derived(&order[..=at], outer, reruns)
        };
        let mut plan = BlockPlan::new(self.block, order, |site| {
            let outer = (joined..site.depth).fold(so_far, &mut join_derived);
            let choice;
            let outer = (site.depth > 0 || outer_rows.is_some()).then_some(outer);
            (choice, so_far) = match self.counts.schema().table(site.table).partitioning {
                Some(_) => self.append(site, outer),
                None => self.table(site, outer),
            };
            joined = site.depth + 1;
            choice
        });
        let whole = (joined..order.len()).fold(so_far, join_derived);
        rerun.into_iter().for_each(|at| plan.steps[at].materialize = false);
        (plan, whole)
    }

    fn table(&self, site: &ScanSite<'_>, outer: Option<Partial>) -> (Choice<Path>, Partial) {
        match outer {
            Some(outer) => self.inner(site, outer),
            None => self.outermost(site),
        }
    }

    /// Each partition gets a path of its own. Only a lone one can spare a sort.
    /// Source: `add_paths_to_append_rel`.
    fn append(&self, site: &ScanSite<'_>, outer: Option<Partial>) -> (Choice<Path>, Partial) {
        let source = site.item.source;
        let leaves =
            partitions::leaves(self.counts.schema(), (site.table, source), site.conditions);
        let is_lone = leaves.len() == 1;
        let unordered =
            Goal { order: Vec::new(), rows: self.goal.rows.filter(|_| self.goal.order.is_empty()) };
        let join = Join { goal: if is_lone { self.goal } else { &unordered }, ..*self };
        let before = outer.unwrap_or(Partial::start(0.0, self.goal));
        let (mut scans, mut all) = (Vec::new(), Partial { rows: 0.0, ..before });
        for (table, pruning) in leaves {
            let (Choice { mut path, order }, own) = join.table(&ScanSite { table, ..*site }, outer);
            let total = own.cost.total - before.cost.total;
            all = if is_lone {
                own
            } else {
                all.joined(Cost { startup: 0.0, total }, all.rows + own.rows)
            };
            path.skips_nulls = is_lone
                && self.goal.order.len() == 1
                && self.block.grouping.is_some()
                && own.order == Order::Wanted;
            let (test, arguments) = row_test(source, site.conditions, order);
            let is_exact = test.conditions.len() == site.conditions.len();
            let access = Access { table, path, test, arguments, is_exact };
            scans.push(PartitionScan { access, pruning });
        }
        let mut choice = self.scan(site, &[], 1.0).choice(Method::Seq);
        choice.path.partitions = Some(scans.into());
        (choice, Partial { rows: whole_rows(all.rows), ..all })
    }

    fn scan<'s>(&'s self, site: &ScanSite<'_>, conditions: &'s [Expr], loops: f64) -> Scan<'s> {
        Scan { estimator: self.counts.estimator(site.table, site.item.source), conditions, loops }
    }

    fn outermost(&self, site: &ScanSite<'_>) -> (Choice<Path>, Partial) {
        let scan = self.scan(site, site.conditions, 1.0);
        let unordered = Partial::start(scan.estimator.rows(site.conditions), self.goal);
        let mut candidates = scan.candidates(&self.goal.order, self.goal.rows.is_some());
        let semi_join = scan.semi_join(|subquery| self.counts.of_block(subquery));
        candidates.extend(semi_join.map(|(method, cost)| Candidate {
            method,
            cost,
            order: unordered.order,
        }));
        let partial =
            |&Candidate { cost, order, .. }: &Candidate| Partial { cost, order, ..unordered };
        let best = cheapest_by(candidates, |candidate| self.goal.cost(partial(candidate)));
        let partial = partial(&best);
        let mut choice = scan.choice(best.method);
        choice.path.hashes_values = choice
            .path
            .method
            .driver()
            .is_some_and(|(_, subquery)| !self.counts.is_distinct(subquery));
        if choice.order.is_empty()
            && let Some((needed, order)) = self.needed_rows(site.item.source, best.order)
        {
            (choice.path.needed, choice.order) = (needed, order);
        }
        (choice, partial)
    }

    /// For a scan that gives its rows in this order: whether only the first by some keys are needed.
    fn needed_rows(&self, source: SourceId, given: Order) -> Option<(Needed, Vec<SortKey>)> {
        let (needed, mut keys) = match extreme_goal(self.block) {
            Some(goal) if self.goal.order.is_empty() => (Needed::Extreme, goal.order),
            None if self.block.from.len() == 1
                && self.goal.rows.is_some()
                && given != Order::Wanted =>
            {
                (Needed::FirstSorted, self.goal.order.clone())
            }
            _ => return None,
        };
        for key in &mut keys {
            key.expr.as_column().filter(|_| key.expr.mentions(source))?;
            key.expr = key.expr.rebased(source, SourceId::ROW);
        }
        Some((needed, keys))
    }

    /// Either a search for each outer row, or one scan whose rows are kept.
    fn inner(&self, site: &ScanSite<'_>, outer: Partial) -> (Choice<Path>, Partial) {
        let names_others = |condition: &Expr| names_other_than(condition, site.item.source);
        let (joining, local): (Vec<Expr>, Vec<Expr>) =
            site.conditions.iter().cloned().partition(names_others);
        let (repeated, single) =
            (self.scan(site, site.conditions, outer.rows), self.scan(site, &local, 1.0));
        let best =
            |scan: &Scan<'_>| cheapest_by(scan.candidates(&[], false), |candidate| candidate.cost);
        let (lookup, whole, estimator) = (best(&repeated), best(&single), &single.estimator);
        let (kept, is_unique) = (estimator.rows(&local), repeated.finds_one_key());
        let matches = estimator.size.tuples * estimator.all(site.conditions);
        let rows = whole_rows(
            outer.rows * if site.item.left_join.is_some() { matches.max(1.0) } else { matches },
        );
        let bucket = equated(estimator, &joining)
            .map(|_| if is_unique { 1.0 } else { whole_rows(kept / 10.0) });
        let by_keeping = outer.joined_to_kept((kept, whole.cost.total), bucket, rows);
        let total = outer.rows * (lookup.cost.total + matches.max(1.0) * TUPLE);
        let by_lookups = outer.joined(Cost { total, ..lookup.cost }, rows);
        if outer.rows > 1.0
            && !self.goal.cost(by_lookups).dominates(self.goal.cost(by_keeping), false)
        {
            let mut choice = single.choice(whole.method);
            choice.path.is_materialized = true;
            return (choice, by_keeping);
        }
        let mut choice = repeated.choice(lookup.method);
        choice.path.stops_at_match = is_unique;
        (choice, by_lookups)
    }

    /// Joins the last of these items, which is no table. It `reruns` for each outer row if only one
    /// is expected, since keeping its rows would then be wasted.
    fn derived(&self, items: &[usize], outer: Partial, reruns: bool) -> Partial {
        let items: Vec<&FromItem> = items.iter().map(|&item| &self.block.from[item]).collect();
        let [earlier @ .., item] = items.as_slice() else { return outer };
        let kept = self.counts.of_item(item);
        if earlier.is_empty() {
            return outer.joined(Cost { startup: 0.0, total: kept * TUPLE }, outer.rows * kept);
        }
        let conditions = self.block.filter.iter().chain(item.left_join.iter().flatten());
        let joining: Vec<Expr> =
            conditions.filter(|one| one.mentions(item.source)).cloned().collect();
        let distinct = earlier.iter().find_map(|other| {
            let estimator = self.counts.estimator(other.table()?, other.source);
            Some(estimator.distinct_values(equated(&estimator, &joining)?))
        });
        let rows = whole_rows(outer.rows * kept / distinct.unwrap_or(1.0));
        if reruns {
            return outer.joined(Cost { startup: 0.0, total: 2.0 * kept * TUPLE }, rows);
        }
        // Each row of a bucket is tested by the whole equality, with all that its sides compute.
        let is_equality =
            |it: &&Expr| matches!(it.kind, ExprKind::Compare { op: Comparison::Equal, .. });
        let per_test = joining.iter().find(is_equality).map_or(1.0, operators).max(1.0);
        let bucket = distinct.map(|_| bucket_rows(item, kept) * per_test);
        outer.joined_to_kept((kept, kept * TUPLE), bucket, rows)
    }
}

/// How many of the item's rows the planner expects in one bucket of a hash table. It knows nothing of the
/// values that come through a window, and then guesses a tenth. Source: `estimate_hash_bucket_stats`.
fn bucket_rows(item: &FromItem, rows: f64) -> f64 {
    let mut inputs = item.blocks().into_iter().flat_map(|block| &block.from);
    match inputs.any(|input| matches!(input.relation, Relation::Windows { .. })) {
        true => whole_rows(rows / 10.0),
        false => 1.0,
    }
}

/// Whether the item is a subquery for which it matters how often it runs.
fn is_marking_query(item: &FromItem) -> bool {
    matches!(&item.relation, Relation::Query(select) if leaves_marks(select))
}

/// Of those that cost about the same in all, the one that starts soonest.
fn cheapest_by<T>(options: impl IntoIterator<Item = T>, cost: impl Fn(&T) -> Cost) -> T {
    let better =
        |best: T, next: T| if cost(&best).dominates(cost(&next), false) { best } else { next };
    options
        .into_iter()
        .reduce(better)
        .expect("a sequential scan in the order of FROM is always possible")
}

/// The table's side of the first equality.
fn equated<'c>(estimator: &Estimator<'_>, conditions: &'c [Expr]) -> Option<&'c Expr> {
    let mut comparisons = conditions.iter().filter_map(|condition| estimator.comparison(condition));
    comparisons.find(|(_, op, _)| *op == Comparison::Equal).map(|(own, ..)| own)
}

/// Whether its value can change from one outer row to the next.
fn names_other_than(expr: &Expr, own: SourceId) -> bool {
    match &expr.kind {
        ExprKind::Column(source, _) => *source != own,
        ExprKind::Subquery(_, select) if is_correlated(select) => true,
        _ => expr.operands().into_iter().any(|operand| names_other_than(operand, own)),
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

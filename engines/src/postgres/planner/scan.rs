//! The ways to scan one table, each with its cost.
//!
//! Source: `create_index_paths`, `choose_bitmap_and`, `add_path`.

use simdb_models::id::IndexId;
use simdb_models::schema::IndexMethod;
use simdb_models::sort;
use simdb_models::sql::{Comparison, Expr, ExprKind, Select, SortKey, SubqueryTest};

use super::cost::{Cost, Costing, OPERATOR};
use super::estimate::{Estimator, operators};
use super::index::{IndexUse, compare_order, index_order};
use super::{Method, Needed, Path, Probe, is_constant, leaves_marks, valid_indexes};
use crate::plan::{Choice, KeySearch, KeyTerm, is_correlated};

#[derive(Clone)]
pub struct Candidate {
    pub method: Method,
    pub cost: Cost,
    pub order: Order,
}

/// How near a path's order is to the one that the query asks for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Other,
    FirstKeys,
    Wanted,
}

/// One table, and the conditions that its scan could search by.
pub struct Scan<'s> {
    pub estimator: Estimator<'s>,
    pub conditions: &'s [Expr],
    /// How often a join repeats it.
    pub loops: f64,
}

/// The searches whose results a bitmap ORs.
struct BitmapGroup {
    probes: Vec<Probe>,
    conditions: Vec<usize>,
    cost: f64,
    selectivity: f64,
}

impl Scan<'_> {
    fn costing(&self) -> Costing {
        Costing {
            size: self.estimator.size,
            loops: self.loops,
            operators: self.conditions.iter().map(operators).sum(),
        }
    }

    /// The newest index first, which is why it wins a tie.
    fn index_uses(&self, costing: Costing, conditions: &[Expr], semi_join: bool) -> Vec<IndexUse> {
        let ids: Vec<IndexId> = valid_indexes(self.estimator.table).map(|(id, _)| id).collect();
        ids.into_iter()
            .rev()
            .filter_map(|id| IndexUse::new((&self.estimator, costing), id, conditions, semi_join))
            .collect()
    }

    fn is_selective(&self, index: &IndexUse) -> bool {
        !index.conditions.is_empty()
            || self.estimator.table.index_at(index.probe.index).predicate.is_some()
    }

    /// The paths that are best at something: in all, to their first row, or in the wanted order.
    pub fn candidates(&self, order: &[SortKey], may_stop_early: bool) -> Vec<Candidate> {
        let costing = self.costing();
        let order_of =
            |given: &[SortKey]| compare_order(&self.estimator, given, order, self.conditions);
        let unordered = order_of(&[]);
        let mut all =
            vec![Candidate { method: Method::Seq, cost: costing.sequential(), order: unordered }];
        let uses = self.index_uses(costing, self.conditions, false);
        let table = self.estimator.table;
        let scannable =
            uses.iter().filter(|one| table.index_at(one.probe.index).method != IndexMethod::Gin);
        for (index, backward) in scannable.flat_map(|index| [(index, false), (index, true)]) {
            let order =
                order_of(&index_order(self.estimator.table.index_at(index.probe.index), backward));
            if order > unordered || (!backward && self.is_selective(index)) {
                let cost = costing.index_scan(
                    index.cost,
                    index.selectivity,
                    index.conditions.len() as f64,
                );
                all.push(Candidate {
                    method: Method::Index { probe: index.probe.clone(), backward },
                    cost,
                    order,
                });
            }
        }
        all.extend(self.bitmap(uses).map(|(method, cost)| Candidate {
            method,
            cost,
            order: unordered,
        }));
        let beats = |one: &Candidate, other: &Candidate| {
            one.cost.dominates(other.cost, may_stop_early) && one.order >= other.order
        };
        let mut kept: Vec<Candidate> = Vec::new();
        for new in all {
            if !kept.iter().any(|old| beats(old, &new)) {
                kept.retain(|old| !beats(&new, old));
                kept.push(new);
            }
        }
        kept
    }

    /// A loop over the values of `IN (subquery)` that looks each one up, and its cost for so many.
    pub fn semi_join(&self, values: impl Fn(&Select) -> f64) -> Option<(Method, Cost)> {
        let lookups = |index: IndexUse| {
            let subquery = index.probe.search.equal.iter().find_map(|term| match term {
                KeyTerm::Subquery(select) => Some(select),
                _ => None,
            })?;
            let costing = Costing { loops: values(subquery), ..self.costing() };
            let index = IndexUse::new(
                (&self.estimator, costing),
                index.probe.index,
                self.conditions,
                true,
            )?;
            let each =
                costing.index_scan(index.cost, index.selectivity, index.conditions.len() as f64);
            let cost = Cost { total: each.total * costing.loops, ..each };
            Some((Method::Index { probe: index.probe, backward: false }, cost))
        };
        let candidates =
            self.index_uses(self.costing(), self.conditions, true).into_iter().filter_map(lookups);
        candidates.min_by(|(_, left), (_, right)| left.total.total_cmp(&right.total))
    }

    /// Starts from each group in turn, and ANDs dearer ones to it for as long as that pays.
    fn bitmap(&self, uses: Vec<IndexUse>) -> Option<(Method, Cost)> {
        let costing = self.costing();
        let mut groups: Vec<BitmapGroup> =
            uses.into_iter().filter(|i| self.is_selective(i)).map(|i| self.group(i)).collect();
        groups.extend((0..self.conditions.len()).filter_map(|at| self.or_group(at)));
        sort::by(&mut groups, |left, right| {
            left.cost.total_cmp(&right.cost).then(left.selectivity.total_cmp(&right.selectivity))
        });
        let cost_of = |chosen: &[&BitmapGroup]| {
            let searches = chosen.iter().map(|group| group.cost).sum::<f64>()
                + 100.0 * OPERATOR * (chosen.len() - 1) as f64;
            costing.bitmap_scan(searches, chosen.iter().map(|group| group.selectivity).product())
        };
        let led_by = |first: usize| {
            let mut chosen = vec![&groups[first]];
            for next in &groups[first + 1..] {
                let repeats = |group: &&BitmapGroup| {
                    next.conditions.iter().any(|at| group.conditions.contains(at))
                };
                let with_next = [&chosen[..], &[next]].concat();
                if !chosen.iter().any(repeats) && cost_of(&with_next).total < cost_of(&chosen).total
                {
                    chosen = with_next;
                }
            }
            (
                Method::Bitmap(chosen.iter().map(|group| group.probes.clone()).collect()),
                cost_of(&chosen),
            )
        };
        (0..groups.len())
            .map(led_by)
            .min_by(|(_, left), (_, right)| left.total.total_cmp(&right.total))
    }

    fn group(&self, index: IndexUse) -> BitmapGroup {
        let cost = index.cost.total + 0.1 * OPERATOR * self.estimator.rows(self.conditions);
        BitmapGroup {
            probes: vec![index.probe],
            conditions: index.conditions,
            cost,
            selectivity: index.selectivity,
        }
    }

    /// An OR can be searched if each of its alternatives can.
    fn or_group(&self, at: usize) -> Option<BitmapGroup> {
        let ExprKind::Or(alternatives) = &self.conditions[at].kind else { return None };
        let (costing, mut probes, mut cost, mut selectivity) =
            (self.costing(), Vec::new(), 0.0, 0.0);
        for alternative in alternatives {
            let uses =
                self.index_uses(costing, &alternative.clone().conjuncts(), false).into_iter();
            let groups =
                uses.filter(|index| !index.conditions.is_empty()).map(|index| self.group(index));
            let alone =
                |group: &BitmapGroup| costing.bitmap_scan(group.cost, group.selectivity).total;
            let best = groups.min_by(|left, right| alone(left).total_cmp(&alone(right)))?;
            (cost, selectivity) = (cost + best.cost, selectivity + best.selectivity);
            probes.extend(best.probes);
        }
        Some(BitmapGroup {
            probes,
            conditions: vec![at],
            cost,
            selectivity: f64::min(selectivity, 1.0),
        })
    }

    /// Whether the conditions fix a whole unique key.
    pub fn finds_one_key(&self) -> bool {
        let mut unique = valid_indexes(self.estimator.table)
            .map(|(_, index)| index)
            .filter(|index| index.unique && index.predicate.is_none());
        unique.any(|index| {
            let keys = index.keys.iter().map(|key| &key.expr);
            KeySearch::find(keys, self.estimator.source, self.conditions, false)
                .pins(index.keys.len())
        })
    }

    /// `IN (subquery)` is a semi join. If the planner expects one outer row it sees no use in keeping
    /// the subquery's result, and each further row runs the subquery again. With FOR UPDATE and LIMIT
    /// that gives other rows each time, as it passes over those that the statement has updated.
    /// Source: `convert_ANY_sublink_to_join`, `match_unsorted_outer`.
    fn rerun_subquery(&self, method: &Method) -> Option<usize> {
        let at = self.conditions.iter().position(|condition| {
            matches!(&condition.kind, ExprKind::Subquery(SubqueryTest::Any { .. }, select)
                if leaves_marks(select) && !is_correlated(select))
        })?;
        let others = [&self.conditions[..at], &self.conditions[at + 1..]].concat();
        (method.driver().is_none() && self.loops * self.estimator.rows(&others) <= 1.0)
            .then_some(at)
    }

    pub fn choice(&self, method: Method) -> Choice<Path> {
        let table = self.estimator.table;
        let (mut order, mut has_unique_order) = (Vec::new(), false);
        if let Method::Index { probe, backward } = &method {
            let index = table.index_at(probe.index);
            let is_required =
                |key: &SortKey| key.expr.as_column().is_some_and(|id| table.column(id).not_null);
            order = index_order(index, *backward);
            has_unique_order =
                index.unique && (probe.search.pins(order.len()) || order.iter().all(is_required));
        }
        if method.driver().is_some() {
            order.clear();
        }
        let (premises, finds_one_key) = (self.premises(), self.finds_one_key());
        let reruns = self.rerun_subquery(&method);
        let path = Path {
            method,
            premises,
            is_materialized: false,
            stops_at_match: false,
            reruns,
            hashes_values: false,
            needed: Needed::All,
            partitions: None,
            skips_nulls: false,
            finds_one_key,
            has_unique_order,
        };
        Choice { path, order }
    }

    /// No constant in a comparison is NULL, and those that one value must equal are equal.
    /// Source: `eval_const_expressions`, `generate_base_implied_equalities`.
    fn premises(&self) -> Vec<Expr> {
        let comparisons =
            self.conditions.iter().filter_map(|condition| self.estimator.comparison(condition));
        let comparisons: Vec<_> = comparisons
            .filter(|(_, op, other)| *op != Comparison::Same && is_constant(other))
            .collect();
        let mut premises = Vec::new();
        for (at, &(own, op, constant)) in comparisons.iter().enumerate() {
            let is_twin = |(other, other_op, _): &&(&Expr, Comparison, &Expr)| {
                other.kind == own.kind && op == Comparison::Equal && *other_op == op
            };
            let twin = comparisons[..at].iter().find(is_twin).map(|(.., twin)| *twin);
            if twin.is_some()
                || !matches!(&constant.kind, ExprKind::Literal(value) if !value.is_null())
            {
                let (left, right) =
                    (constant.clone().into(), twin.unwrap_or(constant).clone().into());
                premises.push(Expr::condition(ExprKind::Compare {
                    op: Comparison::Equal,
                    left,
                    right,
                    collation: own.ty.collation(),
                }));
            }
        }
        premises
    }
}

//! Which index a table is read by.

use std::cmp::Reverse;

use simdb_models::id::SourceId;
use simdb_models::sort;
use simdb_models::sql::{
    Aggregate, AggregateFunction, Comparison, Expr, ExprKind, Function, IndexHint, Relation,
    Select, SortKey, TextFunction, WriteAction,
};
use simdb_models::value::Value;

use super::{Costing, Merge, MergeKind, Path, Planner, Planning};
use crate::assumption::AccessMethod;
use crate::innodb::layout::{IndexLayout, Part};
use crate::plan::{Choice, KeySearch, KeyTerm, ScanSite, is_correlated};

/// The kinds of path, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// One value for the whole of a unique key.
    Lookup,
    /// A list of such values.
    Lookups,
    /// Equality on the first keys of an index.
    Prefix,
    /// The index gives the order, and LIMIT stops the scan early.
    Ordered,
    Range,
    /// All of an index that has every column wanted, or gives the order.
    Index,
    Table,
}

#[derive(Clone)]
pub struct Candidate<'p> {
    pub index: &'p IndexLayout,
    pub searches: Vec<KeySearch>,
    pub rank: Rank,
    pub covered: bool,
    /// The rows come in the order that the block wants.
    pub is_ordered: bool,
    pub backward: bool,
    /// A lookup by values that depend on no scan.
    pub constant: bool,
    pub is_covering_scan: bool,
    pub merge: Option<Merge<Candidate<'p>>>,
}

/// The order that a block wants from one table: each key, and whether it is descending.
type Order<'s> = Vec<(&'s Expr, bool)>;

/// If all of a block's aggregates are `min` or `max` of one thing: that, and which of them are `max`.
fn extreme(select: &Select) -> Option<(&Expr, Vec<bool>)> {
    let grouping = select.grouping.as_ref().filter(|grouping| grouping.keys.is_empty())?;
    let argument =
        grouping.aggregates.first()?.arguments.first().filter(|_| select.from.len() == 1)?;
    let is_max = |aggregate: &Aggregate| match aggregate.function {
        _ if aggregate.arguments.first() != Some(argument) => None,
        AggregateFunction::Min => Some(false),
        AggregateFunction::Max => Some(true),
        _ => None,
    };
    Some((argument, grouping.aggregates.iter().map(is_max).collect::<Option<_>>()?))
}

impl<'p> Planner<'p> {
    /// The path that the rules give, and then those that costs could make the server take instead.
    ///
    /// `constants` are the tables whose one row is read before this. If it `leads` the rest of the join,
    /// its order is that of the result.
    pub(super) fn candidates(
        &self,
        select: &Select,
        site: &ScanSite<'_>,
        constants: &[SourceId],
        leads: bool,
    ) -> Vec<Candidate<'p>> {
        let no_hint = IndexHint::default();
        let hint =
            if let Relation::Table { hint, .. } = &site.item.relation { hint } else { &no_hint };
        let is_allowed = |index: &&IndexLayout| {
            index.id.is_some_and(|id| {
                !hint.ignored.contains(&id)
                    && hint.only.as_ref().is_none_or(|only| only.contains(&id))
            })
        };
        let order = leads.then(|| self.wanted_order(select, site, constants)).flatten();
        let weigh = |index, conditions: &[Expr]| {
            self.candidate(select, (site, conditions), index, order.as_ref())
        };
        let indexes = self.layout.table(site.table).indexes.iter().filter(is_allowed);
        let ranked = |conditions: &[Expr]| {
            let mut all: Vec<_> = indexes.clone().map(|index| weigh(index, conditions)).collect();
            all.retain(|own| own.rank < Rank::Table || (hint.forced && own.is_ordered));
            sort::by_key(&mut all, Candidate::preference);
            all
        };
        let clustered = self.layout.clustered(site.table);
        let whole = indexes.clone().map(|index| weigh(index, &[]));
        let whole =
            whole.filter(|whole| whole.rank == Rank::Index).min_by_key(Candidate::preference);
        let whole_table =
            whole.unwrap_or_else(|| self.candidate(select, (site, &[]), clustered, None));
        let mut singles = ranked(site.conditions);
        let mut chosen = singles.first().unwrap_or(&whole_table).clone();
        if self.planning.costing == Costing::RunnerUp && !chosen.is_given() {
            chosen = singles
                .get(1)
                .filter(|next| next.is_as_narrow_as(&chosen))
                .cloned()
                .unwrap_or(chosen);
        }
        if self.planning.costing == Costing::RunnerUp
            && self.flavor.costs.lookups_are_close()
            && self.is_simple_write(select)
            && let Some(next) = singles.get(1).filter(|next| next.rank == Rank::Lookup)
        {
            chosen = next.clone();
        }
        let is_known = |term: &KeyTerm| match term {
            KeyTerm::One(value) => {
                !value.contains(|kind| match kind {
                    ExprKind::Column(source, _) => !constants.contains(source),
                    _ => false,
                }) || matches!(&value.kind, ExprKind::Subquery(_, inner) if !is_correlated(inner))
            }
            _ => false,
        };
        chosen.constant =
            chosen.rank == Rank::Lookup && leads && chosen.searches[0].equal.iter().all(is_known);
        if self.planning.costing == Costing::ByRule
            || chosen.rank == Rank::Lookup
            || !chosen.is_given()
        {
            return vec![chosen];
        }
        singles.retain(|single| single.rank <= Rank::Range && single.is_given());
        let best_search = |side: &[Expr]| {
            ranked(side).into_iter().find(|own| own.is_searched() && own.is_given())
        };
        let mut merges = self.unions(site, best_search);
        merges.extend(self.intersections(&singles, self.is_simple_write(select)));
        // Without a search that could lose to it, a table scan is no rival.
        let has_search = singles.iter().any(Candidate::is_searched) || !merges.is_empty();
        // A LIMIT that the range optimizer is told of makes it take any index that it can.
        let tells_limit = self.is_simple_write(select)
            || (select.order_by.is_empty() && select.grouping.is_none());
        let is_forced = hint.forced || (select.limit.is_some() && tells_limit);
        let may_scan = has_search && chosen.rank <= Rank::Range && !is_forced;
        // The optimizer answers `min` and `max` before it weighs anything, and it prefers a `ref`
        // to every scan of a covered table.
        let is_extreme = extreme(select).is_some();
        let is_settled = (is_extreme && chosen.is_ordered && chosen.rank > Rank::Lookups)
            || singles.iter().any(Candidate::is_ref);
        let mut covering = None;
        if self.flavor.costs.weighs_covering_scans() && !is_settled {
            let order = order.as_ref().filter(|_| !is_extreme);
            let whole = |index| self.candidate(select, (site, &[]), index, order);
            covering = self.covering_scan(&indexes.clone().map(whole).collect::<Vec<_>>());
        }
        let is_chosen = |scan: &mut Candidate<'_>| {
            !chosen.is_searched() && scan.index.page == chosen.index.page
        };
        chosen.is_covering_scan = covering.take_if(is_chosen).is_some();
        singles.retain(|single| single.index.page != chosen.index.page);
        // Rows without a key are fetched by a hidden number, which no scan here can search for.
        let merges = merges.into_iter().filter(|_| clustered.id.is_some());
        let merges = merges.map(|merge| Candidate::merging(clustered, merge));
        [chosen]
            .into_iter()
            .chain(singles)
            .chain(merges)
            .chain(may_scan.then_some(whole_table))
            .chain(covering)
            .collect()
    }

    /// The kind of path that the rules give.
    pub(super) fn rank(&self, select: &Select, site: &ScanSite<'_>, leads: bool) -> Rank {
        let by_rule = Planner { planning: &Planning::by(Costing::ByRule), ..*self };
        by_rule.candidates(select, site, &[], leads)[0].rank
    }

    fn candidate(
        &self,
        select: &Select,
        (site, conditions): (&ScanSite<'_>, &[Expr]),
        index: &'p IndexLayout,
        order: Option<&Order<'_>>,
    ) -> Candidate<'p> {
        let source = site.item.source;
        let searches = self.searches(select, index, source, conditions);
        let is_target = self.is_target(source);
        let covered = !is_target
            && self.wanted_columns(source).iter().all(|column| index.holds_column(*column));
        let is_extreme = extreme(select).is_some();
        // The optimizer answers `min` and `max` itself only if the index settles all of WHERE.
        let gives_extreme = || {
            site.conditions.iter().all(|condition| is_on_entry(index, source, condition))
                && (self.flavor.finds_extremes_descending
                    || !index.parts.iter().any(|part| part.descending))
        };
        let order = order.filter(|_| !is_extreme || gives_extreme());
        let order = order.filter(|_| !self.follows_subquery(site.table, &searches));
        let backward = order.and_then(|order| self.direction(index, site, order));
        let wants_order = backward.is_some() && order.is_some_and(|order| !order.is_empty());
        let all = |test: &dyn Fn(&KeySearch) -> bool| searches.iter().all(test);
        let is_whole_key = |search: &KeySearch| {
            index.unique
                && search.equal.len() == index.declared
                && !search.equal.iter().any(|term| matches!(term, KeyTerm::Null | KeyTerm::Same(_)))
        };
        let rank = if all(&is_whole_key) {
            if searches.len() == 1 && searches[0].pins(index.declared) {
                Rank::Lookup
            } else {
                Rank::Lookups
            }
        } else if all(&|search| !search.equal.is_empty()) {
            Rank::Prefix
        } else if wants_order && (select.limit.is_some() || is_extreme) {
            Rank::Ordered
        } else if all(&|search| !search.is_empty()) {
            Rank::Range
        } else if !is_target && if index.clustered { wants_order } else { covered } {
            Rank::Index
        } else {
            Rank::Table
        };
        // With nothing to search by and no LIMIT, UPDATE and DELETE sort whatever the index.
        let backward = backward.filter(|_| !(is_target && wants_order && rank == Rank::Table));
        let is_ordered = backward.is_some() || (rank == Rank::Lookup && select.from.len() == 1);
        Candidate {
            index,
            searches,
            rank,
            covered,
            is_ordered,
            backward: backward == Some(true),
            constant: false,
            is_covering_scan: false,
            merge: None,
        }
    }

    /// One search, or one for each side of an OR if they all narrow it down further.
    fn searches(
        &self,
        select: &Select,
        index: &IndexLayout,
        source: SourceId,
        conditions: &[Expr],
    ) -> Vec<KeySearch> {
        // The primary key's columns at the end of an entry can be searched too.
        let usable = if index.unique { &index.parts[..index.declared] } else { &index.parts[..] };
        let keys = || usable.iter().map_while(|part| part.expr.as_ref());
        let semi_join = self.can_join(select) && !self.may_probe_subquery(index.table, conditions);
        let find = |conditions: &[Expr]| {
            let null_tests = self.planning.searches_null_tests;
            let search = KeySearch::find_with(keys(), source, conditions, semi_join, null_tests);
            self.without_idle_null_tests(index, search)
        };
        let depth = |search: &KeySearch| {
            4 * search.equal.len()
                + usize::from(!search.lower.is_empty() || search.not_null)
                + usize::from(!search.upper.is_empty())
        };
        let ranges = conditions.iter().filter_map(like_range).flatten();
        let in_time = conditions.iter().filter(|condition| !self.comes_too_late(select, condition));
        let conditions: &Vec<Expr> = &in_time.cloned().chain(ranges).collect();
        let direct = find(conditions);
        for sides in conditions.iter().filter_map(alternatives) {
            let with = |side: Expr| find(&[side.conjuncts(), conditions.to_vec()].concat());
            let searches: Vec<KeySearch> = sides.into_iter().map(with).collect();
            if searches.iter().all(|search| depth(search) > depth(&direct)) {
                return searches;
            }
        }
        vec![direct]
    }

    /// On a NOT NULL column, `<=>` is `=` and `IS NOT NULL` says nothing.
    fn without_idle_null_tests(&self, index: &IndexLayout, mut search: KeySearch) -> KeySearch {
        let table = self.schema.table(index.table);
        let is_never_null = |part: &Part| {
            let column = part.expr.as_ref().and_then(Expr::as_column);
            column.is_some_and(|id| table.column(id).not_null)
        };
        for (term, part) in search.equal.iter_mut().zip(&index.parts) {
            match term {
                KeyTerm::Same(value) if is_never_null(part) => *term = KeyTerm::One(value.clone()),
                _ => {}
            }
        }
        search.not_null &= !index.parts.get(search.equal.len()).is_some_and(is_never_null);
        search
    }

    /// The optimizer sees that a NOT NULL column is never NULL, and reads nothing.
    fn can_match(&self, index: &IndexLayout, search: &KeySearch) -> bool {
        let table = self.schema.table(index.table);
        !search.equal.iter().zip(&index.parts).any(|(term, part)| {
            matches!(term, KeyTerm::Null)
                && part.column().is_some_and(|id| table.column(id).not_null)
        })
    }

    pub(super) fn finish(
        &self,
        select: &Select,
        site: &ScanSite<'_>,
        mut chosen: Candidate<'_>,
    ) -> Choice<Path> {
        let merge = chosen.merge.take().map(|Merge { kind, scans }| {
            // Each scan reads only its index, and the merge fetches the rows.
            let finish = |scan| Candidate { covered: true, backward: false, ..scan };
            let scans = scans.into_iter().map(|scan| self.finish(select, site, finish(scan)).path);
            Merge { kind, scans: scans.collect() }
        });
        let Candidate { index, rank, covered, backward, is_ordered, .. } = chosen;
        let (source, finds_targets) = (site.item.source, self.finds_targets(select));
        let is_simple_write = self.is_simple_write(select);
        let constant = chosen.constant && !is_simple_write;
        let is_searched = chosen.is_searched();
        let pushes = is_searched && !(index.clustered || covered || constant || finds_targets);
        let pushed =
            site.conditions.iter().filter(|condition| is_on_entry(index, source, condition));
        let is_ref = chosen.searches.len() == 1 && chosen.is_ref();
        let null_last = !is_simple_write
            && select.order_by.is_empty()
            && rank == Rank::Prefix
            && matches!(&chosen.searches[..], [one, other] if ends_in_null(one) != ends_in_null(other));
        let follows_subquery = self.follows_subquery(site.table, &chosen.searches);
        let method = match rank {
            _ if merge.is_some() => AccessMethod::IndexMerge,
            Rank::Table if index.clustered => AccessMethod::FullTableScan,
            _ if !is_searched => AccessMethod::FullIndexScan,
            Rank::Lookups if follows_subquery => AccessMethod::EqRef,
            _ if follows_subquery => AccessMethod::Ref,
            Rank::Lookup if constant => AccessMethod::Const,
            Rank::Lookup if !is_simple_write => AccessMethod::EqRef,
            Rank::Prefix if is_ref && !is_simple_write => AccessMethod::Ref,
            _ => AccessMethod::Range,
        };
        let is_unordered = follows_subquery
            || merge.as_ref().is_some_and(|merge| merge.kind == MergeKind::SortUnion);
        let order = index.parts.iter().filter(|_| !is_unordered).map_while(|part| {
            let descending = part.descending != backward;
            Some(SortKey { expr: part.expr.clone()?, descending, nulls_first: !descending })
        });
        let extreme = extreme(select).filter(|_| is_ordered && rank > Rank::Lookups);
        let nullable = |(expr, _): &(&Expr, _)| {
            expr.as_column()
                .is_some_and(|column| !self.schema.table(site.table).column(column).not_null)
        };
        let stops_early = is_ordered && !select.order_by.is_empty();
        let limit = select.limit.as_ref().filter(|_| stops_early).map(|limit| match &limit.kind {
            ExprKind::Literal(Value::Int(rows)) => usize::try_from(*rows).unwrap_or(usize::MAX),
            _ => 1,
        });
        let path = Path {
            index: index.page,
            is_clustered: index.clustered,
            limit: limit.or(extreme.as_ref().map(|_| 1)),
            is_simple_write,
            merge,
            skips_nulls: extreme.as_ref().is_some_and(nullable),
            ends: extreme.map_or(Vec::new(), |(_, maxima)| {
                maxima.iter().map(|max| (*max != maxima[0]) != backward).collect()
            }),
            searches: chosen
                .searches
                .into_iter()
                .filter(|search| self.can_match(index, search))
                .collect(),
            backward,
            follows_subquery,
            null_last,
            covered,
            is_covering_scan: chosen.is_covering_scan,
            orders_inserts: chosen.is_covering_scan
                && self
                    .write()
                    .is_some_and(|write| matches!(write.action, WriteAction::Insert { .. })),
            pushed: pushes.then(|| pushed.cloned().collect()),
            constant,
            fills_join_buffer: false,
            guard: Vec::new(),
            only_locks: false,
            role: self.role(select, source, !select.order_by.is_empty() && !is_ordered),
            method,
        };
        Choice { path, order: order.collect() }
    }
}

impl Candidate<'_> {
    /// Smaller is better.
    pub(super) fn preference(&self) -> impl Ord + use<> {
        let search = &self.searches[0];
        let narrowness = if self.rank == Rank::Prefix { search.equal.len() } else { 0 };
        let merits =
            (narrowness, search.has_range(), self.is_ordered, self.index.clustered, self.covered);
        let width = if self.rank == Rank::Index { self.index.declared } else { 0 };
        (self.rank, Reverse(merits), width)
    }

    pub(super) fn is_searched(&self) -> bool {
        self.searches.iter().all(|search| !search.is_empty())
    }

    /// Whether it looks for one value of some keys, and perhaps for NULL too: `ref` or `ref_or_null`.
    fn is_ref(&self) -> bool {
        let is_point =
            |search: &KeySearch| !search.has_range() && search.equal.iter().all(KeyTerm::is_single);
        self.is_searched()
            && self.searches.iter().all(is_point)
            && match &self.searches[..] {
                [one, other] => ends_in_null(one) != ends_in_null(other),
                searches => searches.len() == 1,
            }
    }

    /// Whether its entries can be counted before the statement runs.
    fn is_given(&self) -> bool {
        self.searches.iter().all(KeySearch::is_given)
    }

    /// Whether only the statistics of the two indexes can tell which has fewer matches.
    fn is_as_narrow_as(&self, other: &Candidate<'_>) -> bool {
        (Rank::Prefix..=Rank::Range).contains(&self.rank)
            && self.rank == other.rank
            && self.searches[0].equal.len() == other.searches[0].equal.len()
    }
}

impl Planner<'_> {
    /// `None` if no index of this table can give it. Keys with one value in every row are left out.
    pub(super) fn wanted_order<'s>(
        &self,
        select: &'s Select,
        site: &ScanSite<'_>,
        constants: &[SourceId],
    ) -> Option<Order<'s>> {
        if select.grouping.is_some() {
            return extreme(select).map(|(key, maxima)| vec![(key, maxima[0])]);
        }
        let varies = |key: &&SortKey| match key.expr.kind {
            ExprKind::Column(source, _) if source != site.item.source => {
                !constants.contains(&source)
            }
            _ => !self.is_pinned(&key.expr.rebased(site.item.source, SourceId::ROW), site),
        };
        Some(select.order_by.iter().filter(varies).map(|key| (&key.expr, key.descending)).collect())
    }

    /// Whether the conditions leave the key one value.
    fn is_pinned(&self, key: &Expr, site: &ScanSite<'_>) -> bool {
        let null_tests = self.planning.searches_null_tests;
        let search =
            KeySearch::find_with([key], site.item.source, site.conditions, false, null_tests);
        search.equal.first().is_some_and(KeyTerm::is_single)
    }

    /// Whether the index must be read backward to give the order, if it can give it at all.
    fn direction(
        &self,
        index: &IndexLayout,
        site: &ScanSite<'_>,
        order: &Order<'_>,
    ) -> Option<bool> {
        let is_free =
            |part: &&Part| !part.expr.as_ref().is_some_and(|key| self.is_pinned(key, site));
        let mut backward = None;
        // Keys beyond the index's last cannot matter: no two entries are equal.
        for ((wanted, descending), part) in order.iter().zip(index.parts.iter().filter(is_free)) {
            let key =
                part.expr.as_ref().filter(|_| part.whole)?.rebased(SourceId::ROW, site.item.source);
            let against = part.descending != *descending;
            if key.kind != wanted.kind || *backward.get_or_insert(against) != against {
                return None;
            }
        }
        Some(backward.unwrap_or(false))
    }
}

fn ends_in_null(search: &KeySearch) -> bool {
    matches!(search.equal.last(), Some(KeyTerm::Null))
}

/// Whether the condition can be tested on an entry of the index, without its row.
fn is_on_entry(index: &IndexLayout, source: SourceId, condition: &Expr) -> bool {
    !condition.contains(|kind| match kind {
        ExprKind::Column(named, column) => *named == source && !index.holds_column(*column),
        ExprKind::Subquery(..) | ExprKind::Effect(..) => true,
        _ => false,
    })
}

/// The sides of an OR. `a <> b` is `a < b OR a > b`.
pub(super) fn alternatives(condition: &Expr) -> Option<Vec<Expr>> {
    match &condition.kind {
        ExprKind::Or(sides) => Some(
            sides
                .iter()
                .flat_map(|side| alternatives(side).unwrap_or_else(|| vec![side.clone()]))
                .collect(),
        ),
        ExprKind::Compare { op: Comparison::NotEqual, left, right, collation } => {
            let side = |op| {
                let (left, right, collation) = (left.clone(), right.clone(), *collation);
                Expr::condition(ExprKind::Compare { op, left, right, collation })
            };
            Some(vec![side(Comparison::Less), side(Comparison::Greater)])
        }
        _ => None,
    }
}

/// The range that `text LIKE 'abc%'` lies in.
fn like_range(condition: &Expr) -> Option<[Expr; 2]> {
    let ExprKind::Call(Function::Text(TextFunction::Like), arguments) = &condition.kind else {
        return None;
    };
    let [text, Expr { kind: ExprKind::Literal(pattern), .. }] = &arguments[..] else { return None };
    let start =
        pattern.as_str()?.split(['%', '_', '\\']).next().filter(|start| !start.is_empty())?;
    // Which character sorts first or last depends on the collation.
    let collation = text.ty.collation();
    let mut ends =
        ["", "\0", "\t\t", "\u{323AF}", "\u{10FFFF}"].map(|rest| format!("{start}{rest}"));
    sort::by(&mut ends, |left, right| collation.compare(left, right));
    let [least, .., greatest] = ends;
    let bound = |op, end: String| {
        let (left, right) = (text.clone(), Expr::literal(Value::text(end), text.ty.clone()));
        Expr::condition(ExprKind::Compare { op, left: left.into(), right: right.into(), collation })
    };
    Some([bound(Comparison::GreaterOrEqual, least), bound(Comparison::LessOrEqual, greatest)])
}

//! The choice of a path by cost, which the server makes each time that a statement starts.
//!
//! For each index that the conditions can search, the optimizer counts the entries in the ranges. That
//! *index dive* is exact on a small range, and InnoDB keeps its count of a table's rows up to date. So
//! the choice depends on the rows that are there, and not on whether ANALYZE has run.
//!
//! On tables of one page each cost is a straight line, and the constants here are fitted to EXPLAIN.
//! Source: `test_quick_select`, `test_if_cheaper_ordering`, `ha_innobase::records_in_range`.

use simdb_models::sort;

use super::{Costing, MergeKind, Path};

/// The rows of a large table besides the scenario's.
pub const PADDING_ROWS: usize = 20_000;

/// Costs are close if the greater is at most this many times the smaller.
const CLOSE: f64 = 1.25;

/// What one server's optimizer charges. Only costs of one server can be compared.
#[derive(Debug)]
pub struct Costs {
    table_scan: Price,
    /// All of the shortest covering index, if the optimizer weighs that against ranges.
    covering_scan: Option<Price>,
    /// A search of a secondary index, which goes on to each row.
    secondary: Price,
    /// A search of the clustered index, or of one that covers the query.
    direct: Price,
    union: Price,
    /// Two indexes are intersected if the second is likely to spare the first more rows than this.
    intersection_spares: f64,
    /// Whether they are even where LIMIT would stop the scan of the first early.
    intersects_despite_limit: bool,
    pub(super) rowid_filter: RowidFilter,
}

/// When a SELECT reads a second index into a filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RowidFilter {
    Never,
    /// When the first index has one match, or the table is large and the two cannot be intersected.
    WithoutIntersection,
    /// When that is likely to spare more rows than this. It then takes the place of an intersection.
    Sparing(f64),
}

#[derive(Debug)]
struct Price {
    start: f64,
    range: f64,
    row: f64,
}

/// What index dives say about one search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub ranges: usize,
    /// A range that is empty counts as one row.
    pub rows: usize,
}

/// One way to read a table, with a count for each of its [scans](Path::scans).
pub struct Offer<'p> {
    pub path: &'p Path,
    pub counts: Vec<Count>,
}

/// The table that the offers are for.
#[derive(Clone, Copy)]
pub struct Size {
    pub rows: usize,
    pub is_large: bool,
}

#[rustfmt::skip]
impl Costs {
    pub const MYSQL: Costs = Costs {
        table_scan: Price { start: 2.35, range: 0.0,  row: 0.1 },
        covering_scan: Some(Price { start: 0.25, range: 0.0, row: 0.1 }),
        secondary:  Price { start: 0.01, range: 0.25, row: 0.35 },
        direct:     Price { start: 0.01, range: 0.25, row: 0.1 },
        union:      Price { start: 1.0,  range: 0.0,  row: 0.25 },
        intersection_spares: 1.0,
        rowid_filter: RowidFilter::Never,
        intersects_despite_limit: true,
    };

    pub const MARIADB_10: Costs = Costs {
        table_scan: Price { start: 3.0,  range: 0.0,   row: 0.2 },
        covering_scan: None,
        secondary:  Price { start: 0.01, range: 0.125, row: 1.2 },
        direct:     Price { start: 0.01, range: 1.125, row: 0.2 },
        union:      Price { start: 0.5,  range: 0.0,   row: 1.6 },
        intersection_spares: 1.0,
        rowid_filter: RowidFilter::WithoutIntersection,
        intersects_despite_limit: false,
    };

    pub const MARIADB_11: Costs = Costs {
        table_scan: Price { start: 10.855, range: 0.0,   row: 0.163 },
        covering_scan: None,
        secondary:  Price { start: 2.5,    range: 0.728, row: 0.993 },
        direct:     Price { start: 1.61,   range: 0.728, row: 0.192 },
        union:      Price { start: 5.5,    range: 0.0,   row: 1.03 },
        intersection_spares: 2.5,
        rowid_filter: RowidFilter::Sparing(1.5),
        intersects_despite_limit: false,
    };
}

impl Price {
    fn of(&self, count: Count) -> f64 {
        self.start + self.range * count.ranges as f64 + self.row * count.rows as f64
    }
}

impl Offer<'_> {
    fn rows(&self) -> usize {
        self.counts.iter().map(|count| count.rows).sum()
    }
}

impl Costs {
    pub(super) fn weighs_covering_scans(&self) -> bool {
        self.covering_scan.is_some()
    }

    /// Whether a one-table write finds a row about as cheaply by a secondary key as by the primary.
    pub(super) fn lookups_are_close(&self) -> bool {
        let one = Count { ranges: 1, rows: 1 };
        self.secondary.of(one) <= CLOSE * self.direct.of(one)
    }

    /// The position of the offer that the optimizer takes. The first is the one that the rules give.
    pub fn choose(&self, offers: &[Offer<'_>], size: Size, costing: Costing) -> usize {
        let ranking = self.ranking(offers, size);
        let Some(&(best, lowest)) = ranking.first() else { return 0 };
        let chosen = with_limit(offers, best, size);
        if costing != Costing::RunnerUp {
            return chosen;
        }
        let is_search = |at: usize| !offers[at].path.reads_everything();
        let next = ranking[1..].iter().find(|(at, _)| !offers[*at].path.is_covering_scan);
        let next = next.filter(|(next, _)| is_search(*next));
        match (next, is_search(best), chosen == best) {
            (Some(&(next, cost)), true, true) if cost <= CLOSE * lowest => next,
            // The cost of a table scan is known exactly. But under a LIMIT, the search that lost to it
            // can come back in place of the index that gives the order.
            (Some(&(next, _)), false, false) => next,
            _ => chosen,
        }
    }

    /// The offers that the range optimizer weighs, cheapest first. The earlier index wins a tie.
    fn ranking(&self, offers: &[Offer<'_>], size: Size) -> Vec<(usize, f64)> {
        let priced = |(at, offer)| Some((at, self.cost(offer, size)?));
        let mut ranking: Vec<_> = offers.iter().enumerate().filter_map(priced).collect();
        let tiebreak = |at: usize| (offers[at].rows(), offers[at].path.scans()[0].index);
        sort::by(&mut ranking, |&(left, one), &(right, other)| {
            one.total_cmp(&other).then_with(|| tiebreak(left).cmp(&tiebreak(right)))
        });
        ranking
    }

    fn cost(&self, offer: &Offer<'_>, size: Size) -> Option<f64> {
        let Offer { path, counts } = offer;
        let everything = Count { ranges: 0, rows: size.rows };
        if let Some(price) = self.covering_scan.as_ref().filter(|_| path.is_covering_scan) {
            if !size.is_large {
                return Some(price.of(everything));
            }
            // A dive never counts all of a large table, so this beats only the other scans.
            let cost = self.table_scan.of(everything) - price.row;
            return path.limit.is_none().then_some(cost);
        }
        let Some(merge) = &path.merge else {
            return match (path.reads_everything(), path.limit) {
                // An index that is read only for its order is weighed later, against the winner.
                (true, Some(_)) => None,
                (true, None) => Some(self.table_scan.of(everything)),
                (false, _) if path.is_clustered || path.covered => {
                    Some(self.direct.of(self.charged(path, counts[0])))
                }
                (false, _) => Some(self.secondary.of(counts[0])),
            };
        };
        let (first, second) = (counts[0].rows, counts[1].rows);
        // The optimizer takes the two conditions to be independent.
        let spared = first as f64 * (1.0 - second as f64 / size.rows as f64);
        let pays = match (merge.kind, self.rowid_filter) {
            (MergeKind::Union | MergeKind::SortUnion, _) => {
                let cost = self.union.of(Count { ranges: 0, rows: offer.rows() });
                return (offer.rows() < size.rows).then_some(cost);
            }
            (MergeKind::Intersection, _) => {
                spared > self.intersection_spares
                    && (merge.scans[0].limit.is_none() || self.intersects_despite_limit)
            }
            (MergeKind::RowidFilter, RowidFilter::Sparing(rows)) => spared > rows,
            (MergeKind::RowidFilter, _) => {
                (first == 1 && second < size.rows)
                    || (size.is_large && !merge.scans[1].is_equality())
            }
        };
        // It costs a little less than its first index alone would.
        let cost = self.secondary.of(counts[0]) - self.secondary.row / 8.0;
        (pays && first <= second && second < PADDING_ROWS).then_some(cost)
    }

    /// MySQL charges a covering search one page for all its ranges, and a search of the clustered index
    /// one for each of up to two rows. Source: `index_scan_cost`, `ha_innobase::read_time`.
    fn charged(&self, path: &Path, count: Count) -> Count {
        match path.is_clustered {
            _ if !self.weighs_covering_scans() => count,
            true if count.rows <= 2 => Count { ranges: count.rows, ..count },
            true => count,
            false => Count { ranges: count.ranges.min(1), ..count },
        }
    }
}

/// An index that gives the order beats the `best` search, if LIMIT is likely to stop it sooner. The
/// optimizer takes the matches to be spread evenly over the table.
fn with_limit(offers: &[Offer<'_>], best: usize, size: Size) -> usize {
    let winner = &offers[best];
    let is_scan = winner.path.reads_everything();
    let is_settled = winner.path.is_simple_write || winner.path.merge.is_some();
    if winner.path.limit.is_some() || (is_settled && !is_scan) {
        return best;
    }
    let matches = winner.rows().clamp(1, size.rows);
    let read = |offer: &Offer<'_>| {
        let limit = offer.path.limit.filter(|_| offer.path.merge.is_none())?;
        Some(offer.rows().min(limit.saturating_mul(size.rows) / matches))
    };
    // Of two that read as much, the one with a search comes to its end sooner.
    let ordered =
        offers.iter().enumerate().filter_map(|(at, own)| Some((read(own)?, own.rows(), at)));
    ordered.min().filter(|(read, ..)| is_scan || *read < winner.rows()).map_or(best, |(.., at)| at)
}

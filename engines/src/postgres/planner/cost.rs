//! What the planner thinks that each way of reading costs, in units of one sequential page read.
//!
//! These are the server's formulas under its default settings.
//! Source: `cost_seqscan`, `btcostestimate`, `cost_index`, `cost_bitmap_heap_scan`.

use super::estimate::{DISTINCT_VALUES, whole_rows};
use super::statistics::Size;

const RANDOM_PAGE: f64 = 4.0;
pub const TUPLE: f64 = 0.01;
const INDEX_TUPLE: f64 = 0.005;
pub const OPERATOR: f64 = 0.0025;
/// Costs this close count as equal. Source: `STD_FUZZ_FACTOR`.
const FUZZ: f64 = 1.01;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// Before the first row.
    pub startup: f64,
    pub total: f64,
}

impl Cost {
    /// For the first `wanted` of its `rows`.
    pub fn of_first(self, wanted: f64, rows: f64) -> Cost {
        Cost {
            total: self.startup + (self.total - self.startup) * (wanted / rows).min(1.0),
            ..self
        }
    }

    /// Whether a path of this cost leaves no use for one of the other. Source: `add_path`.
    pub fn dominates(self, other: Cost, may_stop_early: bool) -> bool {
        if other.total > self.total * FUZZ {
            return !(may_stop_early && self.startup > other.startup * FUZZ);
        }
        if self.total > other.total * FUZZ || self.startup > other.startup * FUZZ {
            return false;
        }
        other.startup > self.startup * FUZZ || self.total <= other.total + f64::EPSILON
    }

    /// A sort that must keep only `wanted` rows uses a small heap. Source: `cost_tuplesort`.
    pub fn sorted(self, rows: f64, wanted: f64) -> Cost {
        let rows = rows.max(2.0);
        let startup = self.total + 2.0 * OPERATOR * rows * rows.min(2.0 * wanted).log2();
        Cost { startup, total: startup + OPERATOR * rows }
    }

    /// Rows that come in the order of the first sort keys are sorted group by group, so the first are
    /// soon ready. Source: `cost_incremental_sort`.
    pub fn sorted_in_groups(self, rows: f64, wanted: f64) -> Cost {
        let groups = rows.min(DISTINCT_VALUES);
        let sort = Cost::default().sorted(rows / groups, wanted);
        let startup = self.startup + (self.total - self.startup) / groups + sort.startup;
        Cost { startup, total: self.total + groups * (sort.total + 2.0 * TUPLE) + rows * TUPLE }
    }
}

/// One scan, which a join repeats `loops` times.
#[derive(Clone, Copy)]
pub struct Costing {
    pub size: Size,
    pub loops: f64,
    /// The operators in all its conditions.
    pub operators: f64,
}

/// The distinct pages that so many random reads touch. Source: Mackert and Lohman, 1989.
fn distinct_pages(reads: f64, pages: f64) -> f64 {
    (2.0 * pages * reads / (2.0 * pages + reads)).ceil().min(pages)
}

impl Costing {
    pub fn sequential(self) -> Cost {
        Cost {
            startup: 0.0,
            total: self.size.pages + self.size.tuples * (TUPLE + OPERATOR * self.operators),
        }
    }

    /// Reading `entries` index entries and testing `conditions` on each.
    pub fn index_search(self, entries: f64, conditions: f64) -> Cost {
        let entries = whole_rows(entries).min(self.size.tuples);
        let pages = (entries * self.size.index_pages / self.size.tuples).ceil();
        let pages = if self.loops > 1.0 {
            distinct_pages(pages * self.loops, self.size.index_pages) / self.loops
        } else {
            pages
        };
        let levels = if self.size.index_pages > 2.0 { 2.0 } else { 1.0 };
        let descent = (self.size.tuples.log2().ceil() + 50.0 * levels) * OPERATOR;
        Cost {
            startup: descent,
            total: descent + pages * RANDOM_PAGE + entries * (INDEX_TUPLE + OPERATOR * conditions),
        }
    }

    /// The search, and a visit to the heap for each entry. Its `conditions` are not tested again.
    pub fn index_scan(self, search: Cost, selectivity: f64, conditions: f64) -> Cost {
        let fetched = whole_rows(selectivity * self.size.tuples);
        let scattered = |reads: f64| {
            distinct_pages(reads * self.loops, self.size.pages) / self.loops * RANDOM_PAGE
        };
        let adjacent = (selectivity * self.size.pages).ceil().max(1.0);
        let heap = match self.size.is_in_key_order {
            false => scattered(fetched),
            true if self.loops > 1.0 => scattered(adjacent),
            true => RANDOM_PAGE + adjacent - 1.0,
        };
        let per_row = TUPLE + OPERATOR * (self.operators - conditions).max(0.0);
        Cost { total: search.total + heap + fetched * per_row, ..search }
    }

    /// The more of the table's pages it reads, the nearer their price is to that of reading in order.
    pub fn bitmap_scan(self, searches: f64, selectivity: f64) -> Cost {
        let fetched = whole_rows(selectivity * self.size.tuples);
        let pages = (distinct_pages(fetched * self.loops, self.size.pages) / self.loops).ceil();
        let discount =
            if pages >= 2.0 { (RANDOM_PAGE - 1.0) * (pages / self.size.pages).sqrt() } else { 0.0 };
        let heap = pages * (RANDOM_PAGE - discount) + fetched * (TUPLE + OPERATOR * self.operators);
        Cost { startup: searches, total: searches + heap }
    }
}

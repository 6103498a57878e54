//! What the planner knows about a table: its size, and after ANALYZE a sample of its rows.
//!
//! The catalog keeps the rows and pages that the table had when it was last counted. The planner
//! looks up how many pages it has now, and takes each to be as full as the pages were then. So a table
//! that was counted with one row is believed to have one row for each page, whatever has been added.
//! Source: `table_block_relation_estimate_size`.

use std::sync::Arc;

use simdb_models::id::ColumnId;
use simdb_models::schema::Table;
use simdb_models::sort;
use simdb_models::value::{Collation, Row, Type};

const UNKNOWN_PAGES: f64 = 10.0;
const PAGE_BYTES: u32 = 8168;
const ROW_OVERHEAD_BYTES: u32 = 28;
/// What a stored value is taken to need at most. The planner's own guess for text is far more.
const STORED_VALUE_BYTES: u32 = 16;
/// For a key of four or eight bytes.
const ENTRIES_PER_LEAF: f64 = 367.0;
/// The rows that a large table has besides the scenario's.
const PADDING: usize = 20_000;
const MOST_SAMPLED: usize = 300;

#[derive(Clone, Debug)]
pub struct TableStatistics {
    /// `None` if it has never been counted.
    size: Option<Size>,
    pub sample: Option<Sample>,
}

#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub pages: f64,
    pub tuples: f64,
    /// Of each index, with its metapage.
    pub index_pages: f64,
    /// ANALYZE has found that the rows lie in the order of their keys, as the setups' rows mostly do.
    pub is_in_key_order: bool,
}

/// It stands for the server's histograms and lists of common values.
#[derive(Clone, Debug)]
pub struct Sample {
    rows: Arc<[Row]>,
    /// How many rows it was drawn from.
    drawn_from: f64,
    /// How many further rows there are, each with values of its own that no condition asks for.
    padding: f64,
}

impl TableStatistics {
    pub const NEVER_COUNTED: TableStatistics = TableStatistics { size: None, sample: None };

    /// A new table is taken for ten full pages, since it will probably grow.
    pub fn size_of(&self, table: &Table) -> Size {
        self.size.unwrap_or_else(|| {
            let tuples = UNKNOWN_PAGES * rows_per_page(table, u32::MAX);
            Size { pages: UNKNOWN_PAGES, tuples, index_pages: 2.0, is_in_key_order: false }
        })
    }

    /// It was counted when it had `then` rows, and has `now`.
    pub fn counted(table: &Table, then: usize, now: usize) -> TableStatistics {
        let per_page = rows_per_page(table, STORED_VALUE_BYTES);
        let pages_for = |rows: usize| (rows as f64 / per_page).ceil().max(1.0);
        let density =
            if then == 0 { rows_per_page(table, u32::MAX) } else { then as f64 / pages_for(then) };
        let pages = pages_for(now);
        let index_pages = 1.0 + (now as f64 / ENTRIES_PER_LEAF).ceil().max(1.0);
        let size =
            Size { pages, tuples: (density * pages).round(), index_pages, is_in_key_order: false };
        TableStatistics { size: Some(size), sample: None }
    }

    /// It has these rows and many more, and has been analyzed.
    pub fn large(table: &Table, rows: &[Row]) -> TableStatistics {
        let all = rows.len() + PADDING;
        TableStatistics::counted(table, all, all).sampled(rows, PADDING)
    }

    /// The same, after ANALYZE has seen these rows.
    pub fn analyzed(self, rows: &[Row]) -> TableStatistics {
        if rows.is_empty() { self } else { self.sampled(rows, 0) }
    }

    fn sampled(self, rows: &[Row], padding: usize) -> TableStatistics {
        let every = rows.len().div_ceil(MOST_SAMPLED).max(1);
        let sample = Sample {
            rows: rows.iter().step_by(every).cloned().collect(),
            drawn_from: rows.len() as f64,
            padding: padding as f64,
        };
        TableStatistics {
            size: self.size.map(|size| Size { is_in_key_order: true, ..size }),
            sample: Some(sample),
        }
    }
}

impl Sample {
    /// The share of the table's rows that pass the test.
    pub fn share(&self, passes: impl Fn(&Row) -> bool) -> f64 {
        let passing = self.rows.iter().filter(|row| passes(row)).count() as f64;
        self.share_of_own(passing / self.rows.len().max(1) as f64)
    }

    /// The share of the table that this share of the scenario's own rows makes. The server expects a
    /// row even of a value that it has not seen.
    pub fn share_of_own(&self, share: f64) -> f64 {
        (share * self.drawn_from).max(1.0) / (self.drawn_from + self.padding)
    }

    /// If no value is in the sample twice, none is taken to be in the table twice.
    pub fn distinct_values(&self, column: ColumnId) -> f64 {
        let mut values: Vec<_> = self.rows.iter().map(|row| &row[column.index()]).collect();
        sort::by(&mut values, |left, right| left.compare(right, Collation::default()));
        values.dedup();
        let own =
            if values.len() == self.rows.len() { self.drawn_from } else { values.len() as f64 };
        own + self.padding
    }
}

fn rows_per_page(table: &Table, widest: u32) -> f64 {
    let width: u32 =
        table.shown_columns().map(|id| average_width(&table.column(id).ty).min(widest)).sum();
    f64::from((PAGE_BYTES / (width + ROW_OVERHEAD_BYTES)).max(1))
}

/// In bytes, with four to a character. Source: `get_typavgwidth`.
fn average_width(ty: &Type) -> u32 {
    const GUESS: u32 = 32;
    let half_used =
        |most: u32| if most <= GUESS { most } else { GUESS + (most.min(1000) - GUESS) / 2 };
    match *ty {
        Type::Bool => 1,
        Type::Int { bits, .. } | Type::Float { bits } => u32::from(bits / 8),
        Type::Date | Type::Enum(_) => 4,
        Type::Time { .. } | Type::Timestamp { .. } => 8,
        Type::Interval | Type::Uuid => 16,
        Type::Decimal { precision: Some(digits), .. } => {
            half_used(8 + (u32::from(digits) + 6) / 4 * 2)
        }
        Type::Text { limit: Some(length), padded: true, .. } => 4 * length + 4,
        Type::Text { limit: Some(length), .. } => half_used(4 * length + 4),
        _ => GUESS,
    }
}

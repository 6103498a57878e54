//! The ranges of an index that a scan's conditions select.

use std::ops::Bound;

use simdb_models::sort;
use simdb_models::value::Value;

use crate::exec::{ExecResult, subquery_rows};
use crate::innodb::execution::Execution;
use crate::innodb::layout::{Boundary, IndexLayout, Key, Side};
use crate::innodb::planner::Path;
use crate::plan::{KeyRange, KeyTerm};

/// The records between two boundaries, in the index's own order.
#[derive(Clone, Debug)]
pub struct IndexRange {
    pub start: Boundary,
    pub end: Boundary,
}

impl IndexRange {
    /// The records whose keys start with these values.
    pub fn equal_to(prefix: Key) -> IndexRange {
        IndexRange { start: Boundary::before(prefix.clone()), end: Boundary::after(prefix) }
    }

    fn of(index: &IndexLayout, range: KeyRange, skips_nulls: bool) -> IndexRange {
        let KeyRange { prefix, mut lower, mut upper } = range;
        if lower == Bound::Unbounded && (skips_nulls || upper != Bound::Unbounded) {
            lower = Bound::Excluded(Value::Null);
        }
        if index.parts.get(prefix.len()).is_some_and(|part| part.descending) {
            std::mem::swap(&mut lower, &mut upper);
        }
        let boundary = |bound, outside, inside| {
            let (value, side) = match bound {
                Bound::Unbounded => (None, outside),
                Bound::Included(value) => (Some(value), outside),
                Bound::Excluded(value) => (Some(value), inside),
            };
            Boundary { prefix: prefix.iter().cloned().chain(value).collect(), side }
        };
        IndexRange {
            start: boundary(lower, Side::Before, Side::After),
            end: boundary(upper, Side::After, Side::Before),
        }
    }

    /// Whether no value bounds it at this end. One that only leaves out NULL is still open.
    pub fn is_open(&self, side: Side) -> bool {
        let (boundary, other) = match side {
            Side::Before => (&self.start, &self.end),
            Side::After => (&self.end, &self.start),
        };
        match &boundary.prefix[..] {
            [] => true,
            [Value::Null] => other.prefix.first() != Some(&Value::Null),
            _ => false,
        }
    }

    pub fn contains(&self, index: &IndexLayout, key: &[Value]) -> bool {
        !index.is_below(key, &self.start) && index.is_below(key, &self.end)
    }

    /// Whether it is all the records with some values, as `=` or `BETWEEN 5 AND 5` gives. InnoDB can
    /// then tell where it ends without locking the record beyond.
    pub fn is_equality(&self, index: &IndexLayout) -> bool {
        let (start, end) = (&self.start.prefix, &self.end.prefix);
        !start.is_empty() && start.len() == end.len() && index.compare(start, end).is_eq()
    }

    /// Whether it holds at most one live record.
    pub fn is_unique(&self, index: &IndexLayout) -> bool {
        self.is_equality(index) && index.identifies(&self.start.prefix)
    }
}

impl Path {
    /// The ranges of its searches, in the order of the index and without overlap.
    pub fn index_ranges(&self, index: &IndexLayout, ranges: Vec<KeyRange>) -> Vec<IndexRange> {
        let ranges = ranges.into_iter().map(|range| IndexRange::of(index, range, self.skips_nulls));
        let mut index_ranges: Vec<_> = ranges.collect();
        index_ranges.retain(|range| index.compare_boundaries(&range.start, &range.end).is_lt());
        sort::by(&mut index_ranges, |left, right| {
            index.compare_boundaries(&left.start, &right.start)
        });
        index_ranges.dedup_by(|later, earlier| {
            let overlaps = index.compare_boundaries(&later.start, &earlier.end).is_le();
            if overlaps && index.compare_boundaries(&earlier.end, &later.end).is_lt() {
                earlier.end = later.end.clone();
            }
            overlaps
        });
        index_ranges
    }
}

impl Execution<'_, '_> {
    /// In the order in which they are read. None if no row can match.
    pub(super) fn index_ranges(
        &mut self,
        path: &Path,
        backward: bool,
    ) -> ExecResult<Vec<IndexRange>> {
        let mut ranges = Vec::new();
        for search in &path.searches {
            ranges.extend(search.ranges(self)?);
        }
        let mut index_ranges = path.index_ranges(self.model.layout.index(path.index), ranges);
        if backward != path.null_last {
            index_ranges.reverse();
        }
        if path.follows_subquery {
            self.order_by_subquery(path, &mut index_ranges)?;
        }
        Ok(index_ranges)
    }

    /// Puts each range where the subquery first gave its key.
    fn order_by_subquery(&mut self, path: &Path, ranges: &mut [IndexRange]) -> ExecResult<()> {
        for search in &path.searches {
            for (at, term) in search.equal.iter().enumerate() {
                let KeyTerm::Subquery(select) = term else { continue };
                let rows = subquery_rows(self, select, usize::MAX)?;
                sort::by_key(ranges, |range| {
                    let key = &range.start.prefix[at];
                    rows.iter().position(|row| row[0].compare(key, search.collations[at]).is_eq())
                });
            }
        }
        Ok(())
    }
}

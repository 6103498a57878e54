//! Which indexes can be merged to read one table. `scan/merge.rs` says what that locks.
//!
//! The entries that have one value for all of an index's columns lie in the order of the primary key.
//! MySQL calls such a scan *rowid-ordered*, and only those can be merged as they are read.
//!
//! Source: `get_best_ror_intersect`, `get_best_disjunct_quick`.

use simdb_models::sql::{Expr, ExprKind};

use super::cost::RowidFilter;
use super::path::{Candidate, Rank, alternatives};
use super::{Path, Planner};
use crate::innodb::layout::IndexLayout;
use crate::plan::{KeySearch, KeyTerm, ScanSite};

/// Several scans of one table that together find its rows.
#[derive(Clone, Debug)]
pub struct Merge<Scan = Path> {
    pub kind: MergeKind,
    pub scans: Vec<Scan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeKind {
    /// The rows that both scans find.
    Intersection,
    /// The same rows, as MariaDB finds them for a SELECT: it reads all of the second scan beforehand.
    RowidFilter,
    /// The rows that any scan finds.
    Union,
    /// The same rows, where some scan is not rowid-ordered.
    SortUnion,
}

impl<'p> Planner<'p> {
    /// Each ordered pair of the `singles` that could be merged for AND.
    pub(super) fn intersections(
        &self,
        singles: &[Candidate<'p>],
        is_simple_write: bool,
    ) -> Vec<Merge<Candidate<'p>>> {
        let filter =
            if is_simple_write { RowidFilter::Never } else { self.flavor.costs.rowid_filter };
        let is_usable =
            |own: &&Candidate<'p>| !own.index.clustered && !own.covered && own.is_searched();
        let mut merges = Vec::new();
        for first in singles.iter().filter(is_usable).filter(|first| first.is_rowid_ordered()) {
            for second in singles.iter().filter(is_usable) {
                // An index that searches by both columns finds the same rows for less.
                if singles.iter().any(|own| own.searches_by(first) && own.searches_by(second)) {
                    continue;
                }
                let merge = |kind| Merge { kind, scans: vec![first.clone(), second.clone()] };
                if second.is_rowid_ordered() && !matches!(filter, RowidFilter::Sparing(_)) {
                    merges.push(merge(MergeKind::Intersection));
                }
                if filter != RowidFilter::Never && !first.backward {
                    merges.push(merge(MergeKind::RowidFilter));
                }
            }
        }
        merges
    }

    /// One union for each OR whose sides can all be searched, but not in one index.
    pub(super) fn unions(
        &self,
        site: &ScanSite<'_>,
        best: impl Fn(&[Expr]) -> Option<Candidate<'p>>,
    ) -> Vec<Merge<Candidate<'p>>> {
        let union = |condition: &Expr| {
            let mut scans: Vec<Candidate<'p>> = Vec::new();
            for side in alternatives(condition)? {
                let found = best(&side.conjuncts())?;
                match scans.iter_mut().find(|scan| scan.index.page == found.index.page) {
                    Some(scan) => scan.searches.extend(found.searches),
                    None => scans.push(found),
                }
            }
            let is_ordered = scans.iter().all(Candidate::is_rowid_ordered);
            let kind = if is_ordered { MergeKind::Union } else { MergeKind::SortUnion };
            (scans.len() > 1).then_some(Merge { kind, scans })
        };
        let ors =
            site.conditions.iter().filter(|condition| matches!(condition.kind, ExprKind::Or(_)));
        ors.filter_map(union).collect()
    }
}

impl<'p> Candidate<'p> {
    /// The merge as a path to the rows of the `clustered` index.
    pub(super) fn merging(
        clustered: &'p IndexLayout,
        merge: Merge<Candidate<'p>>,
    ) -> Candidate<'p> {
        // A filter leaves the rows in the order of the first scan.
        let filtered = merge.scans.first().filter(|_| merge.kind == MergeKind::RowidFilter);
        Candidate {
            index: filtered.map_or(clustered, |scan| scan.index),
            searches: Vec::new(),
            rank: Rank::Range,
            covered: false,
            is_ordered: filtered.is_some_and(|scan| scan.is_ordered),
            backward: false,
            constant: false,
            is_covering_scan: false,
            merge: Some(merge),
        }
    }

    fn is_rowid_ordered(&self) -> bool {
        self.index.clustered
            || matches!(&self.searches[..], [search] if search.equal.len() >= self.index.declared
                && search.equal[..self.index.declared].iter().all(KeyTerm::is_single))
    }

    /// Whether it searches by the first column of the other's index.
    fn searches_by(&self, other: &Candidate<'_>) -> bool {
        let keys = |search: &KeySearch| search.equal.len() + usize::from(search.has_range());
        let keys = self.searches.iter().map(keys).min().unwrap_or(0);
        self.index.parts[..keys].iter().any(|part| part.expr == other.index.parts[0].expr)
    }
}

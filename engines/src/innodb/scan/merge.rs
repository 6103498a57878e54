//! Index merge: one locking scan that goes through several indexes at once.
//!
//! Each index is read as if it were the only one. So a write locks every row that *either* condition
//! leads to, even for AND, and two statements that change different rows can deadlock:
//!
//! ```text
//! index on y, where y = 0:    rows 1, 5, 9
//! a: WHERE x = 1 AND y = 0    locks row 5 by x, and then wants row 1 by y
//! b: WHERE x = 2 AND y = 0    locks row 9 by x and row 1 by y, and then wants row 5
//! ```
//! Source: MySQL, `RowIDIntersectionIterator`, `RowIDUnionIterator`, `IndexMergeIterator`; MariaDB,
//! `Range_rowid_filter::build`.

use std::cmp::Ordering;

use simdb_models::sort;

use super::{Cursor, Found, IndexRange, Locking, ReadRecorder, Scan, Search};
use crate::exec::{ENOUGH, ExecResult, Flow, MORE};
use crate::innodb::execution::Execution;
use crate::innodb::layout::IndexLayout;
use crate::innodb::planner::{Merge, MergeKind};

/// One of the merged scans, over all its ranges.
struct Stream<'a> {
    search: Search<'a>,
    ranges: std::vec::IntoIter<IndexRange>,
    cursor: Option<Cursor<'a>>,
}

impl<'a> Stream<'a> {
    fn next(
        &mut self,
        x: &mut Execution<'a, '_>,
        recorder: &mut ReadRecorder<'_>,
    ) -> ExecResult<Option<Found>> {
        loop {
            if let Some(cursor) = &mut self.cursor
                && let Some(found) = cursor.next(x, recorder)?
            {
                // A row counts as no match until the merge has fetched it.
                recorder.absence(x, Some(&found.version))?;
                return Ok(Some(found));
            }
            let Some(range) = self.ranges.next() else { return Ok(None) };
            self.cursor = Some(Cursor::new(x, self.search, range));
        }
    }

    fn rest(
        &mut self,
        x: &mut Execution<'a, '_>,
        recorder: &mut ReadRecorder<'_>,
    ) -> ExecResult<Vec<Found>> {
        std::iter::from_fn(|| self.next(x, recorder).transpose()).collect()
    }

    fn reject(&mut self, x: &mut Execution<'a, '_>) -> ExecResult<()> {
        self.cursor.as_mut().map_or(Ok(()), |cursor| cursor.reject(x))
    }
}

impl<'a> Execution<'a, '_> {
    pub(super) fn scan_merged(
        &mut self,
        scan: &mut Scan<'a, '_, Self>,
        merge: &Merge,
        (mode, when_busy, why): Locking,
    ) -> ExecResult<Flow> {
        let search = |index| Search { when_busy, covered: true, ..Search::new(index, mode, why) };
        let mut streams = Vec::new();
        for path in &merge.scans {
            let ranges = self.index_ranges(path, false)?.into_iter();
            let search = search(self.model.layout.index(path.index));
            streams.push(Stream { search, ranges, cursor: None });
        }
        let rows = search(self.model.layout.clustered(streams[0].search.index.table));
        match merge.kind {
            MergeKind::Intersection => self.intersect(scan, streams, rows),
            MergeKind::RowidFilter => self.filter(scan, streams, rows),
            MergeKind::Union => self.unite(scan, streams, rows),
            MergeKind::SortUnion => self.sort_and_unite(scan, streams, rows),
        }
    }

    /// The scans take turns. Each reads on until it reaches or passes the row that the others stand on.
    fn intersect(
        &mut self,
        scan: &mut Scan<'a, '_, Self>,
        mut streams: Vec<Stream<'a>>,
        rows: Search<'a>,
    ) -> ExecResult<Flow> {
        while let Some(mut wanted) = streams[0].next(self, &mut scan.recorder)? {
            let (mut turn, mut finder, mut agreed) = (0, 0, 1);
            while agreed < streams.len() {
                turn = (turn + 1) % streams.len();
                loop {
                    let Some(found) = streams[turn].next(self, &mut scan.recorder)? else {
                        return streams[finder].reject(self).map(|()| MORE);
                    };
                    match rows.index.compare(&found.key, &wanted.key) {
                        Ordering::Less => {
                            streams[turn].reject(self)?;
                            continue;
                        }
                        Ordering::Equal => agreed += 1,
                        Ordering::Greater => {
                            streams[finder].reject(self)?;
                            (wanted, finder, agreed) = (found, turn, 1);
                        }
                    }
                    break;
                }
            }
            if self.fetch(scan, rows, &wanted)?.is_break() {
                return Ok(ENOUGH);
            }
        }
        Ok(MORE)
    }

    fn filter(
        &mut self,
        scan: &mut Scan<'a, '_, Self>,
        mut streams: Vec<Stream<'a>>,
        rows: Search<'a>,
    ) -> ExecResult<Flow> {
        let allowed = streams[1].rest(self, &mut scan.recorder)?;
        streams[0].search.spares_rows = true;
        while let Some(found) = streams[0].next(self, &mut scan.recorder)? {
            if has_row(rows.index, &allowed, &found) && self.fetch(scan, rows, &found)?.is_break() {
                return Ok(ENOUGH);
            }
        }
        Ok(MORE)
    }

    /// Each scan stands one row ahead of the row that is fetched.
    fn unite(
        &mut self,
        scan: &mut Scan<'a, '_, Self>,
        mut streams: Vec<Stream<'a>>,
        rows: Search<'a>,
    ) -> ExecResult<Flow> {
        let heads = streams.iter_mut().map(|stream| stream.next(self, &mut scan.recorder));
        let (mut heads, mut last) = (heads.collect::<ExecResult<Vec<_>>>()?, None);
        loop {
            let open = heads.iter().enumerate().filter_map(|(at, head)| Some((at, head.as_ref()?)));
            let least =
                open.min_by(|(_, left), (_, right)| rows.index.compare(&left.key, &right.key));
            let Some((at, found)) = least.map(|(at, found)| (at, found.clone())) else {
                return Ok(MORE);
            };
            heads[at] = streams[at].next(self, &mut scan.recorder)?;
            if !has_row(rows.index, last.as_slice(), &found)
                && self.fetch(scan, rows, &found)?.is_break()
            {
                return Ok(ENOUGH);
            }
            last = Some(found);
        }
    }

    /// The secondary indexes are read to their ends before any row is fetched. The clustered one is last.
    fn sort_and_unite(
        &mut self,
        scan: &mut Scan<'a, '_, Self>,
        streams: Vec<Stream<'a>>,
        rows: Search<'a>,
    ) -> ExecResult<Flow> {
        let (clustered, secondaries): (Vec<_>, Vec<_>) =
            streams.into_iter().partition(|stream| stream.search.index.clustered);
        let mut gathered = Vec::new();
        for mut stream in secondaries {
            gathered.extend(stream.rest(self, &mut scan.recorder)?);
        }
        sort::by(&mut gathered, |left, right| rows.index.compare(&left.key, &right.key));
        gathered.dedup_by(|left, right| rows.index.compare(&left.key, &right.key).is_eq());
        for found in &gathered {
            if self.fetch(scan, rows, found)?.is_break() {
                return Ok(ENOUGH);
            }
        }
        for mut stream in clustered {
            while let Some(found) = stream.next(self, &mut scan.recorder)? {
                if !has_row(rows.index, &gathered, &found)
                    && self.fetch(scan, rows, &found)?.is_break()
                {
                    return Ok(ENOUGH);
                }
            }
        }
        Ok(MORE)
    }

    /// Reads the row by its primary key, and hands it on if it passes WHERE. Source: `ha_innobase::rnd_pos`.
    fn fetch(
        &mut self,
        scan: &mut Scan<'a, '_, Self>,
        rows: Search<'a>,
        found: &Found,
    ) -> ExecResult<Flow> {
        let mut cursor = Cursor::new(self, rows, IndexRange::equal_to(found.key.clone()));
        match cursor.next(self, &mut scan.recorder)? {
            Some(row) if self.test(scan, &row)? => (scan.each)(self),
            _ => cursor.reject(self).map(|()| MORE),
        }
    }
}

fn has_row(clustered: &IndexLayout, all: &[Found], row: &Found) -> bool {
    all.iter().any(|known| clustered.compare(&known.key, &row.key).is_eq())
}

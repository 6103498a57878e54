//! Reads that take no locks.
//!
//! A secondary entry has no versions. So a read through a view follows every entry to its row, marked
//! or not, finds the version that the view sees, and keeps it if that version has this very entry.

use std::sync::Arc;

use simdb_models::event::EventKind;

use super::{Found, IndexRange, ReadRecorder, RecordStatus, Scan, Visit};
use crate::exec::{ENOUGH, ExecResult, Flow, MORE, Resumable};
use crate::footprint::Touch;
use crate::innodb::execution::Execution;
use crate::innodb::layout::{Boundary, IndexLayout, Key};
use crate::innodb::state::State;
use crate::innodb::storage::{Record, Version};

impl<'a> Execution<'a, '_> {
    /// Nothing that others do changes what a view sees, so the whole scan is one step.
    pub(super) fn scan_view(
        &mut self,
        scan: &mut Scan<'a, '_, Self>,
        index_ranges: &[IndexRange],
    ) -> ExecResult<Flow> {
        let (index, backward) = (self.model.layout.index(scan.path.index), scan.backward);
        let read = |x: &mut Self| {
            x.kernel.open_view(x.client);
            if x.state().notes.are_taken() {
                x.kernel.note_view_read(x.client, scan.recorder.search(x));
                // Such a lookup stops at the first row with its key, whether or not that matches.
                for range in
                    index_ranges.iter().filter(|range| !index.clustered && range.is_unique(index))
                {
                    let key = range.start.prefix.clone();
                    let lookup = ReadRecorder::of_check(index.table, &index.duplicate_test, key);
                    x.kernel.note_view_read(x.client, lookup.search(x));
                }
            }
            let mut rows = Vec::new();
            for range in index_ranges {
                let first = rows.len();
                x.read_through_view(index, range, &mut rows);
                if backward {
                    rows[first..].reverse();
                }
            }
            Ok(Arc::<[Found]>::from(rows))
        };
        let rows = if std::mem::replace(&mut self.has_viewed, true) {
            self.once(read)
        } else {
            self.step(read)
        }?;
        scan.recorder.is_plain = true;
        scan.recorder.open(self)?;
        let mut previous: Option<&Found> = None;
        for found in rows.iter() {
            if !self.test(scan, found)? {
                continue;
            }
            if let Some(previous) = previous.replace(found) {
                let notes = &mut self.kernel.state.notes;
                notes.orders_rows(&previous.version.values, &found.version.values);
            }
            if (scan.each)(self)?.is_break() {
                self.kernel.note_stop(index, &index_ranges[0], &found.version.values);
                return Ok(ENOUGH);
            }
        }
        Ok(MORE)
    }

    fn read_through_view(
        &mut self,
        index: &IndexLayout,
        range: &IndexRange,
        rows: &mut Vec<Found>,
    ) {
        let (state, is_unique) = (&*self.kernel.state, range.is_unique(index));
        let clustered = self.model.layout.clustered(index.table);
        let entries = state.records(index).from(index, &range.start);
        for entry in entries.take_while(|entry| index.is_below(&entry.key, &range.end)) {
            let row = if index.clustered {
                entry
            } else {
                state.row(clustered, &index.row_key(&entry.key))
            };
            let seen = row.newest_by(|writer| state.sees(self.client, writer));
            let here = |version: &&Version| self.model.has_entry(index, row, version, &entry.key);
            let found =
                seen.filter(here).map(|seen| Found { key: row.key.clone(), version: seen.clone() });
            if self.kernel.events.wanted()
                && (found.is_some()
                    || (here(&row.newest()) && !seen.is_some_and(|seen| here(&seen))))
                && let Some(event) = older_version(state, index, row, seen)
            {
                self.kernel.events.emit(self.frame.origin, || event);
            }
            // A view can hold two rows with one unique value, but the lookup stops at the first.
            let is_last = found.is_some() && is_unique;
            rows.extend(found);
            if is_last {
                break;
            }
        }
    }

    /// READ UNCOMMITTED takes each record as it stands, so others can get in between any two.
    pub(super) fn scan_newest(
        &mut self,
        scan: &mut Scan<'a, '_, Self>,
        index_ranges: &[IndexRange],
    ) -> ExecResult<Flow> {
        let (index, path) = (self.model.layout.index(scan.path.index), scan.path);
        scan.recorder.is_plain = true;
        // Each move of the statement notes this again, as the last compares what was read with the history.
        if self.state().notes.are_taken() {
            self.kernel.state.notes.add(Touch::Peeks(scan.recorder.search(self)));
        }
        for range in index_ranges {
            self.kernel.note_span(index, &range.start.prefix, &range.end.prefix);
            let mut position = if scan.backward { range.end.clone() } else { range.start.clone() };
            while let Some(visit) = self.step(|x| {
                // The read does not use the view, but MariaDB tests later locks against it.
                x.kernel.open_view(x.client);
                let record = x.state().records(index).next(index, &position, scan.backward);
                let key = record.map(|record| record.key.clone());
                let key = key.filter(|key| range.contains(index, key));
                Ok(key.map(|key| x.read_newest(index, key, path.covered)))
            })? {
                self.kernel.note_stop(index, range, &visit.key);
                position = Boundary::past(visit.key.clone(), scan.backward);
                let (RecordStatus::Live { .. }, Some(version)) = (visit.status, &visit.version)
                else {
                    scan.recorder.absence(self, visit.version.as_ref())?;
                    continue;
                };
                let found = Found { key: index.row_key(&visit.key), version: version.clone() };
                if self.test(scan, &found)? && (scan.each)(self)?.is_break() {
                    return Ok(ENOUGH);
                }
                if range.is_unique(index) {
                    break;
                }
            }
            scan.recorder.open(self)?;
        }
        Ok(MORE)
    }

    /// A row that is halfway through an update no longer fits its old entry and has no new one yet,
    /// so it is missed, unless the old entry alone answers the query.
    fn read_newest(&mut self, index: &IndexLayout, key: Key, covered: bool) -> Visit {
        let state = &*self.kernel.state;
        let row = state.row(self.model.layout.clustered(index.table), &index.row_key(&key));
        let is_delete_marked =
            state.records(index).get(index, &key).is_none_or(|entry| entry.delete_marked);
        let depth = if covered && !index.clustered { usize::MAX } else { 1 };
        let mut versions = row.versions.iter().rev().take(depth);
        let live = versions
            .find(|version| !is_delete_marked && self.model.has_entry(index, row, version, &key));
        let status = if live.is_some() {
            RecordStatus::Live { unlockable: false }
        } else {
            RecordStatus::Dead
        };
        let version = live.unwrap_or(row.newest()).clone();
        if let Some(writer) =
            version.writer.filter(|writer| !state.is_own_or_committed(self.client, *writer))
            && (live.is_some() || version.deleted)
        {
            let (table, seen) = (index.table, version.live_values().cloned());
            self.kernel.emit(self.client, |_, _| EventKind::UncommittedVersion {
                table,
                seen,
                writer,
            });
        }
        Visit { key, status, version: Some(version) }
    }
}

/// What to say if the view does not see the row's newest version.
fn older_version(
    state: &State,
    index: &IndexLayout,
    row: &Record,
    seen: Option<&Version>,
) -> Option<EventKind> {
    let newest = row.newest();
    let writer = newest.writer.filter(|_| seen != Some(newest))?;
    Some(EventKind::OlderVersion {
        table: index.table,
        seen: seen.and_then(Version::live_values).cloned(),
        newest: newest.live_values().cloned(),
        writer,
        committed: !state.is_open(writer),
    })
}

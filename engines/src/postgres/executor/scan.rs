//! The three ways to read a table. They give the same rows, but in different orders, and so lock in
//! different orders; and they leave different SIREAD locks.
//!
//! | path | order of rows | tests visibility |
//! | --- | --- | --- |
//! | Seq | position of the version | of all versions, before the first row |
//! | Bitmap | position of the chain's root | of all matching entries, before the first row |
//! | Index | key, then position of the root | entry by entry, between waits |
//!
//! An index scan that looks up the values of `IN (subquery)` takes them in the order in which they come.
//!
//! Source: `heap_prepare_pagescan`, `heapam_scan_bitmap_next_tuple`, `index_getnext_slot`.

use std::collections::BTreeMap;
use std::ops::Bound;

use simdb_models::event::{EventKind, LockReason};
use simdb_models::history;
use simdb_models::id::{IndexId, RowId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::TableKind;
use simdb_models::shared::Shared;
use simdb_models::sort;
use simdb_models::sql::{Expr, ExprKind, Select, SortKey};
use simdb_models::value::{Collation, Row, Value};

use super::{Backend, Place, Tuple};
use crate::exec::{Baseline, Each, ExecResult, Flow, MORE, ReadId, Resumable};
use crate::exec::{compare_keys, evaluate, evaluate_row, holds, holds_on_rerun, subquery_rows};
use crate::plan::{Access, JoinStep, KeyRange};
use crate::postgres::alteration::Altered;
use crate::postgres::errors;
use crate::postgres::planner::{Method, Needed, Path, Probe};
use crate::postgres::ssi::SireadTarget;
use crate::postgres::storage::{CommandId, Entry, Hidden, Tid};
use crate::postgres::yield_points::YieldPoint;

/// What a scan lists when it starts: the visible rows, or the index entries that it will follow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Listing {
    pub table: TableId,
    /// The query that scans: the statement itself, or one that checks a foreign key for it.
    pub command: CommandId,
    baseline: Baseline,
    items: Shared<Vec<Item>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Item {
    Visible(Tuple),
    /// Its versions are looked at when the scan gets to it.
    Entry(IndexId, Entry),
}

impl Listing {
    /// The rows that the scan will come to.
    pub fn rows(&self) -> impl Iterator<Item = RowId> {
        self.items.iter().filter_map(Item::tid).map(|tid| tid.row)
    }
}

impl Item {
    fn tid(&self) -> Option<Tid> {
        match self {
            Item::Visible(found) => Some(found.tid),
            Item::Entry(_, entry) => entry.root,
        }
    }
}

/// A probe whose values have been worked out.
struct Search<'a> {
    probe: &'a Probe,
    ranges: Vec<KeyRange>,
    /// For each of the probe's later keys.
    later: Vec<Vec<KeyRange>>,
}

impl Search<'_> {
    /// Conditions that contradict each other are noticed before the index is touched.
    fn is_void(&self) -> bool {
        let is_void = |range: &KeyRange| match (&range.lower, &range.upper) {
            (Bound::Unbounded, _) | (_, Bound::Unbounded) => false,
            (Bound::Included(low), Bound::Included(high)) => {
                low.compare(high, Collation::default()).is_gt()
            }
            (
                Bound::Included(low) | Bound::Excluded(low),
                Bound::Included(high) | Bound::Excluded(high),
            ) => low.compare(high, Collation::default()).is_ge(),
        };
        self.later.iter().chain([&self.ranges]).any(|ranges| ranges.iter().all(is_void))
    }

    fn accepts(&self, range: &KeyRange, entry: &Entry) -> bool {
        let mut later = self.probe.later.iter().zip(&self.later);
        self.probe.search.contains(range, &entry.key)
            && later.all(|((at, search), ranges)| {
                ranges.iter().any(|range| search.contains(range, &entry.key[*at..]))
            })
    }
}

/// Of the best row so far and the next, the one that comes first by the one key. A NULL never does.
fn more_extreme(order: &[SortKey], best: Option<Row>, next: Row) -> Option<Row> {
    let at = order.first()?.expr.as_column()?.index();
    let beats = |best: &Row| compare_keys(order, &next[at..=at], &best[at..=at]).is_lt();
    if !next[at].is_null() && best.as_ref().is_none_or(beats) { Some(next) } else { best }
}

impl<'a> Backend<'a> {
    pub(super) fn scan_table(
        &mut self,
        step: &'a JoinStep<Path>,
        access: &'a Access<Path>,
        each: Each<'_, Self>,
    ) -> ExecResult<Flow> {
        let definition = self.table(access.table);
        if definition.kind == (TableKind::MaterializedView { is_populated: false }) {
            return Err(errors::not_populated(&definition.name).into());
        }
        if self.is_contradictory(&access.path)? {
            return Ok(MORE);
        }
        let Listing { table, baseline, items, .. } = self.listing(step, access)?;
        let read = match self.is_checking() {
            true => {
                self.frame.key_read(table, &access.test, self.frame.variables.clone(), baseline)
            }
            false => self.frame.open_read(access, baseline),
        };
        let (mut flow, mut stopped_at) = (MORE, None);
        for item in items.iter() {
            let found = match item {
                Item::Visible(found) => Some(found.clone()),
                Item::Entry(index, entry) => self.once(|b| b.fetch(table, *index, entry, true))?,
            };
            let Some(found) = found else { continue };
            let values = found.values.clone();
            self.bind(step.source, Place { table, found, read });
            if self.passes(&step.filter, &access.path)? {
                flow = each(self)?;
                if flow.is_break() {
                    stopped_at = Some(values);
                } else if access.path.needed == Needed::Extreme {
                    stopped_at = more_extreme(&access.test.order, stopped_at, values);
                }
                if flow.is_break() || access.path.stops_at_match {
                    break;
                }
            }
        }
        if !self.is_checking() {
            self.frame.close_read(read, access, stopped_at.as_ref());
        }
        Ok(flow)
    }

    fn passes(&mut self, filter: &[Expr], path: &Path) -> ExecResult<bool> {
        let Some(at) = path.reruns else { return holds(self, filter) };
        Ok(holds(self, filter[..at].iter().chain(&filter[at + 1..]))?
            && holds_on_rerun(self, &filter[at])?)
    }

    /// A foreign-key check learns only whether a key is there, and nothing else of the row.
    fn is_checking(&self) -> bool {
        self.query.for_foreign_key == Some(LockReason::ForeignKeyCheck)
    }

    /// Makes the version the source's current row, and notes in the history that its read has seen
    /// it.
    pub(super) fn bind(&mut self, source: SourceId, place: Place) {
        self.note_read(place.read, &place.found);
        self.frame.bind(source, place.found.values.clone(), Some(place));
    }

    pub(super) fn note_read(&mut self, read: ReadId, found: &Tuple) {
        let values = (!self.is_checking()).then_some(&found.values);
        self.frame.note_version(read, found.tid.row, found.in_history, values);
    }

    /// The planner sees that `id = NULL`, or `id = 1 AND id = 2`, needs no scan.
    fn is_contradictory(&mut self, path: &'a Path) -> ExecResult<bool> {
        for premise in &path.premises {
            if evaluate(self, premise)?.truth() != Some(true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn listing(
        &mut self,
        step: &'a JoinStep<Path>,
        access: &'a Access<Path>,
    ) -> ExecResult<Listing> {
        if let Some((_, listing)) = self
            .kept
            .materialized
            .iter()
            .find(|(known, kept)| (*known, kept.table) == (step.source, access.table))
        {
            return Ok(listing.clone());
        }
        let mut searches = match &access.path.method {
            Method::Seq => Vec::new(),
            Method::Index { probe, .. } => vec![self.searches(std::slice::from_ref(probe))?],
            Method::Bitmap(all) => {
                all.iter().map(|any| self.searches(any)).collect::<ExecResult<_>>()?
            }
        };
        if let Some((at, subquery)) = access.path.method.driver() {
            self.order_lookups(&mut searches[0][0], at, subquery, &access.path)?;
        }
        // Outside SSI a snapshot gives the same rows whenever it is read.
        let listing = self.step_if(self.is_serializable(), |b| {
            b.report_newer_versions(step, access.table);
            let items = match access.path.method {
                _ if b.lacks_index(access) => b.scan_heap_in_order(access)?,
                Method::Seq => b.scan_heap(access.table)?,
                Method::Bitmap(_) => b.scan_bitmap(access.table, &searches)?,
                Method::Index { backward, .. } => {
                    b.scan_index(access, &searches[0][0], backward)?
                }
            };
            b.note_scan(access, items.iter().filter_map(Item::tid));
            let (table, command) = (access.table, b.query.command);
            Ok(Listing { table, command, baseline: b.baseline(table), items: Shared::new(items) })
        })?;
        if access.path.is_materialized {
            self.kept.materialized.push((step.source, listing.clone()));
        }
        Ok(listing)
    }

    /// Puts the ranges in the order in which the subquery's values come. They are the key's column `at`.
    fn order_lookups(
        &mut self,
        Search { probe, ranges, .. }: &mut Search<'_>,
        at: usize,
        subquery: &Select,
        path: &Path,
    ) -> ExecResult<()> {
        let collation = probe.search.collations[at];
        if path.hashes_values {
            let order = self.server.hash_order;
            sort::by(ranges, |left, right| {
                order.of(left.prefix[at].compare(&right.prefix[at], collation))
            });
            return Ok(());
        }
        let rows = subquery_rows(self, subquery, usize::MAX)?;
        let mut given: Vec<(&Value, usize)> = rows.iter().map(|row| &row[0]).zip(0..).collect();
        sort::by(&mut given, |(left, _), (right, _)| left.compare(right, collation));
        sort::by_key(ranges, |range| {
            let found =
                given.binary_search_by(|(value, _)| value.compare(&range.prefix[at], collation));
            found.ok().map(|rank| given[rank].1)
        });
        Ok(())
    }

    fn searches(&mut self, probes: &'a [Probe]) -> ExecResult<Vec<Search<'a>>> {
        let search = |probe: &'a Probe| {
            let ranges = probe.search.ranges(self)?;
            let later = probe
                .later
                .iter()
                .map(|(_, search)| search.ranges(self))
                .collect::<ExecResult<_>>()?;
            Ok(Search { probe, ranges, later })
        };
        probes.iter().map(search).collect()
    }

    /// Which version of each row the snapshot shows, so that the history knows what the scan did not find.
    fn baseline(&self, table: TableId) -> Baseline {
        if !self.server.has_phantoms[table.index()] {
            return Baseline::default();
        }
        let (history, snapshot) = (&self.state.history, self.snapshot(table));
        Baseline::of(history, table, |version: &history::Version| {
            !snapshot.is_concurrent(version.txn)
        })
    }

    /// Whether the transaction has given the table a new file, which has only its own versions.
    pub(super) fn has_rewritten(&self, table: TableId) -> bool {
        self.state.has_altered(self.client, &Altered::Hides(Hidden::Rows(table)))
    }

    /// Whether the path follows an index that is too new for the snapshot, which the server's planner would
    /// have left aside.
    fn lacks_index(&self, Access { table, path, .. }: &Access<Path>) -> bool {
        let is_too_new = |index| {
            let hidden = Hidden::Index(*table, index);
            self.snapshot(*table).lacks(hidden)
                || self.state.has_altered(self.client, &Altered::Hides(hidden))
        };
        self.server.contested.by_ddl && path.method.indexes().into_iter().any(is_too_new)
    }

    /// A sequential scan in place of the path, sorted as the rest of the plan expects.
    fn scan_heap_in_order(&mut self, access: &Access<Path>) -> ExecResult<Vec<Item>> {
        let (order, mut rows) = (&access.test.order, Vec::new());
        for found in self.visible_rows(access.table)? {
            let key = order
                .iter()
                .map(|key| evaluate_row(Server::Postgres, &key.expr, &found.values, &[]));
            rows.push((key.collect::<Result<Row, _>>()?, found));
        }
        if access.path.skips_nulls {
            rows.retain(|(key, _)| !key.iter().any(Value::is_null));
        }
        sort::by(&mut rows, |(left, _), (right, _)| compare_keys(order, left, right));
        Ok(rows.into_iter().map(|(_, found)| Item::Visible(found)).collect())
    }

    fn scan_heap(&mut self, table: TableId) -> ExecResult<Vec<Item>> {
        Ok(self.visible_rows(table)?.into_iter().map(Item::Visible).collect())
    }

    /// What a sequential scan finds.
    pub(super) fn visible_rows(&mut self, table: TableId) -> ExecResult<Vec<Tuple>> {
        self.note_siread(table, SireadTarget::Table);
        self.lock_for_read(table, SireadTarget::Table);
        let (heap, snapshot) = (self.state.heap(table), self.snapshot(table));
        let is_rewritten = self.has_rewritten(table);
        let (mut items, mut contested) = (Vec::new(), Vec::new());
        for (row, version) in heap.versions() {
            if is_rewritten && !version.is_created_by(self.txn) {
                continue;
            }
            let (tid, is_visible) = (Tid { row, number: version.number }, snapshot.shows(version));
            items.extend(is_visible.then(|| Tuple::new(tid, version, self.txn)));
            if version.xmin.is_some() || !version.xmax.is_empty() {
                contested.push((tid, is_visible));
            }
        }
        let is_used = heap.is_used();
        self.note_table_read(table, items.is_empty(), contested.len());
        if is_used {
            self.fail_if_doomed()?;
        }
        contested
            .into_iter()
            .try_for_each(|(tid, visible)| self.check_read(table, tid, visible))?;
        Ok(items)
    }

    /// Locks the index page, which guards every key, also if no entry is found.
    fn list_entries(
        &mut self,
        table: TableId,
        search: &Search<'_>,
    ) -> ExecResult<Vec<(u32, Entry)>> {
        if search.is_void() {
            return Ok(Vec::new());
        }
        self.note_index_search(table, search.probe.index, &search.ranges);
        self.lock_for_read(table, SireadTarget::IndexPage(search.probe.index));
        let in_range = |range| {
            let entries = self.state.heap(table).entries(search.probe.index, range);
            entries.filter(move |(_, entry)| search.accepts(range, entry))
        };
        let entries: Vec<(u32, Entry)> = search.ranges.iter().flat_map(in_range).collect();
        self.note_entries(table, entries.iter().map(|(_, entry)| entry));
        if search.probe.tests.is_empty() {
            return Ok(entries);
        }
        let mut passing = Vec::new();
        for (position, entry) in entries {
            let heap = self.state.heap(table);
            let Some(tid) = entry.root.and_then(|root| heap.hot_chain(root).pop()) else {
                continue;
            };
            self.frame.bind(SourceId::ROW, heap.version(tid).values.clone(), None);
            passing.extend(holds(self, &search.probe.tests)?.then_some((position, entry)));
        }
        Ok(passing)
    }

    /// `searches` are ANDed, and the members of each are ORed.
    fn scan_bitmap(
        &mut self,
        table: TableId,
        searches: &[Vec<Search<'_>>],
    ) -> ExecResult<Vec<Item>> {
        let mut bitmap: Option<BTreeMap<u32, (IndexId, Entry)>> = None;
        for alternatives in searches {
            let mut any = BTreeMap::new();
            for search in alternatives {
                let entries = self.list_entries(table, search)?.into_iter();
                any.extend(
                    entries.map(|(position, entry)| (position, (search.probe.index, entry))),
                );
            }
            any.retain(|position, _| bitmap.as_ref().is_none_or(|all| all.contains_key(position)));
            if bitmap.insert(any).is_empty() {
                break;
            }
        }
        self.fetch_all(table, bitmap.unwrap_or_default().into_values(), false)
    }

    fn scan_index(
        &mut self,
        access: &Access<Path>,
        search: &Search<'_>,
        backward: bool,
    ) -> ExecResult<Vec<Item>> {
        let mut entries = self.list_entries(access.table, search)?;
        self.note_key_order(&search.ranges, entries.iter().map(|(_, entry)| entry));
        if access.path.skips_nulls {
            entries.retain(|(_, entry)| {
                !entry
                    .key
                    .iter()
                    .take(search.probe.search.equal.len() + 1)
                    .next_back()
                    .is_some_and(Value::is_null)
            });
        }
        if backward {
            entries.reverse();
        }
        if access.path.method.driver().is_none() {
            sort::by(&mut entries, |(_, left), (_, right)| {
                compare_keys(&access.test.order, &left.key, &right.key)
            });
        }
        let entries = entries.into_iter().map(|(_, entry)| (search.probe.index, entry));
        if self.yields_at(YieldPoint::HeapFetch) && !access.path.is_materialized {
            return Ok(entries.map(|(index, entry)| Item::Entry(index, entry)).collect());
        }
        self.fetch_all(access.table, entries, true)
    }

    fn fetch_all(
        &mut self,
        table: TableId,
        entries: impl Iterator<Item = (IndexId, Entry)>,
        kills_dead_entries: bool,
    ) -> ExecResult<Vec<Item>> {
        let fetched = entries.filter_map(|(index, entry)| {
            self.fetch(table, index, &entry, kills_dead_entries).transpose()
        });
        fetched.map(|found| found.map(Item::Visible)).collect()
    }

    /// Walks from an index entry to the first version that the snapshot shows.
    /// Source: `heap_hot_search_buffer`.
    fn fetch(
        &mut self,
        table: TableId,
        index: IndexId,
        entry: &Entry,
        kills_dead_entries: bool,
    ) -> ExecResult<Option<Tuple>> {
        self.note_entries(table, [entry].into_iter());
        self.fail_if_doomed()?;
        let Some(root) = entry.root else {
            if kills_dead_entries {
                self.state.heap_mut(table).kill_entry(index, &entry.key);
            }
            return Ok(None);
        };
        self.note_siread(table, SireadTarget::Version(root));
        for tid in self.state.heap(table).hot_chain(root) {
            let version = self.state.heap(table).version(tid);
            if self.has_rewritten(table) && !version.is_created_by(self.txn) {
                continue;
            }
            let is_visible = self.snapshot(table).shows(version);
            self.check_read(table, tid, is_visible)?;
            if is_visible {
                let found = self.found(table, tid);
                if !found.is_own {
                    self.lock_for_read(table, SireadTarget::Version(tid));
                }
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Tells a listener of each row that this search would see differently without its snapshot.
    fn report_newer_versions(&mut self, step: &JoinStep<Path>, table: TableId) {
        if !self.events.wanted() {
            return;
        }
        if self.snapshot(table).lacks(Hidden::Rows(table))
            && self.table(table).kind == TableKind::Table
        {
            return self.emit(|_| EventKind::TableEmptied { table });
        }
        let (snapshot, mut stale) = (self.snapshot(table), Vec::new());
        for (_, chain) in self.state.heap(table).chains() {
            if let Some((writer, newest)) =
                chain.last_write().filter(|(by, _)| snapshot.is_concurrent(*by))
            {
                let seen = chain.versions().iter().find(|version| snapshot.shows(version));
                stale.push((writer, seen.map(|version| version.values.clone()), newest.cloned()));
            }
        }
        let runs_nothing = |condition: &&Expr| {
            !condition
                .contains(|kind| matches!(kind, ExprKind::Subquery(..) | ExprKind::Effect(..)))
        };
        for (writer, seen, newest) in stale {
            let matches = seen.iter().chain(&newest).any(|row| {
                self.frame.bind(step.source, row.clone(), None);
                holds(self, step.filter.iter().filter(runs_nothing)) == Ok(true)
            });
            if matches {
                let committed = !self.state.transactions.is_open(writer);
                self.emit(|_| EventKind::OlderVersion { table, seen, newest, writer, committed });
            }
        }
    }
}

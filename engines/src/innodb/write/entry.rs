//! Writing one record of one index.
//!
//! An insert makes sure that no live record has its unique values, waits until nobody holds the gap,
//! and goes in. It stores no lock for the new record, which it holds implicitly. After any wait it
//! starts again from the duplicate check. In a secondary index it lets go of the page after that check, so
//! others can run before it asks for the gap.

use simdb_models::event::LockReason;
use simdb_models::id::RowId;
use simdb_models::value::Row;

use crate::exec::{ExecResult, Resumable};
use crate::innodb::execution::Execution;
use crate::innodb::flavor::ReadCommittedInheritance;
use crate::innodb::layout::{Boundary, IndexLayout, Key};
use crate::innodb::lock::{Kind, Mode, RecordLock, Spot, WaitPolicy};
use crate::innodb::scan::RecordStatus;
use crate::innodb::storage::{Version, changes_size};
use crate::innodb::undo::{Change, Undo};
use crate::innodb::yield_points::YieldPoint;
use crate::mechanism::Pace;

/// What a new record holds besides its key.
#[derive(Clone, Copy)]
pub enum Content<'c> {
    /// Nothing: it is a secondary entry.
    Entry,
    NewRow(RowId, &'c Row),
    /// A row whose primary key has changed.
    MovedRow(&'c Version),
}

/// How far one step of an insert came.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Insertion {
    Done,
    Duplicate(Option<Version>),
    /// It found no duplicate, and stopped there.
    Checked,
}

impl Execution<'_, '_> {
    /// Gives the row that is in the way, if one is. Source: `row_ins_index_entry`.
    pub(super) fn insert_record(
        &mut self,
        index: &IndexLayout,
        key: &Key,
        content: Content<'_>,
    ) -> ExecResult<Option<Version>> {
        let mut insertion = self.attempt(|x, _| x.try_insert(index, key, content, true))?;
        if insertion == Insertion::Checked {
            insertion = self.attempt(|x, _| x.try_insert(index, key, content, false))?;
        }
        Ok(if let Insertion::Duplicate(row) = insertion { row } else { None })
    }

    fn try_insert(
        &mut self,
        index: &IndexLayout,
        key: &Key,
        content: Content<'_>,
        may_stop: bool,
    ) -> ExecResult<Insertion> {
        self.kernel.lock_table(self.client, index.table, Mode::Exclusive);
        let unique: Key =
            if index.identifies(key) { key[..index.declared].into() } else { key.clone() };
        self.kernel.note_span(index, &unique, &unique);
        if index.identifies(key)
            && let Some(duplicate) = self.find_duplicate(index, unique)?
        {
            return Ok(Insertion::Duplicate(self.current_version(
                index,
                &duplicate,
                RecordStatus::Dead,
            )));
        }
        if may_stop
            && matches!(self.kernel.pace, Pace::OneStep | Pace::Steps(_))
            && self.can_be_cut_off(index, key)
        {
            return Ok(Insertion::Checked);
        }
        let records = self.state().records(index);
        if let Some(delete_marked) = records.get(index, key) {
            // The very same key is there with a delete mark, so no gap is entered.
            let key = delete_marked.key.clone();
            self.acquire(
                RecordLock::of_writer(index.page, &key),
                WaitPolicy::Check,
                LockReason::Insert,
            )?;
            let change = if index.clustered { Change::Versioned } else { Change::Revived };
            let version = self.first_version(index, content);
            self.change_record(index, &key, change, version, LockReason::Insert);
        } else {
            let next = Spot::of(index, records.above(index, &Boundary::after(key.clone())));
            let intention =
                RecordLock::new(index.page, next.clone(), Mode::Exclusive, Kind::Insert);
            self.acquire(intention, WaitPolicy::Check, LockReason::Insert)?;
            let version = self.first_version(index, content);
            self.change_record(index, key, Change::Inserted, version, LockReason::Insert);
            self.kernel.note_entry(index, key);
            self.kernel.split_gap(index.page, &Spot::Record(key.clone()), &next);
        }
        Ok(Insertion::Done)
    }

    /// Whether the duplicate check has locked the very record that the insert asks about next. Another
    /// client can then queue behind the check's lock, and the insert must wait behind that request. Any
    /// lock that is granted in between could as well have been granted before the check.
    /// Source: `row_ins_sec_index_entry_low`.
    fn can_be_cut_off(&self, index: &IndexLayout, key: &Key) -> bool {
        if index.clustered || !index.identifies(key) {
            return false;
        }
        let (records, values) = (self.state().records(index), &key[..index.declared]);
        let is_equal = |other: &Key| index.compare(other, values).is_eq();
        let first = records.above(index, &Boundary::before(values.into()));
        let locks_next = self.plan.is_upsert || self.model.flavor.after_duplicates == Kind::NextKey;
        first.is_some_and(|first| is_equal(&first.key))
            && records
                .above(index, &Boundary::before(key.clone()))
                .is_some_and(|next| locks_next || is_equal(&next.key))
    }

    /// Locks the records with these unique values, at every level, until it finds a live one. With
    /// only delete-marked ones, it locks the gap after them too: an entry of another row could go there.
    /// Source: `row_ins_duplicate_error_in_clust` and `row_ins_scan_sec_index_for_duplicate`.
    fn find_duplicate(&mut self, index: &IndexLayout, values: Key) -> ExecResult<Option<Key>> {
        let mode = if self.plan.is_upsert { Mode::Exclusive } else { Mode::Shared };
        let lock = |x: &mut Self, spot, kind| {
            if x.session().skips_gap_locks()
                && x.model.flavor.read_committed_inheritance
                    == ReadCommittedInheritance::AfterDuplicateCheck
            {
                x.kernel.state.txn_mut(x.client).checks_duplicates = true;
            }
            x.acquire(
                RecordLock::new(index.page, spot, mode, kind),
                WaitPolicy::Wait,
                LockReason::DuplicateCheck,
            )
        };
        let (mut position, mut has_equal) = (Boundary::before(values.clone()), false);
        loop {
            let next = self.state().records(index).above(index, &position);
            let Some(equal) = next.filter(|record| index.compare(&record.key, &values).is_eq())
            else {
                if has_equal && !index.clustered {
                    let kind = if mode == Mode::Shared {
                        self.model.flavor.after_duplicates
                    } else {
                        Kind::NextKey
                    };
                    lock(self, Spot::of(index, next), kind)?;
                }
                return Ok(None);
            };
            let (key, is_delete_marked) = (equal.key.clone(), equal.delete_marked);
            self.kernel.note_visit(index, &key, is_delete_marked);
            lock(
                self,
                Spot::Record(key.clone()),
                if index.clustered { Kind::Record } else { Kind::NextKey },
            )?;
            if !is_delete_marked {
                return Ok(Some(key));
            }
            (position, has_equal) = (Boundary::after(key), true);
        }
    }

    fn first_version(&mut self, index: &IndexLayout, content: Content<'_>) -> Option<Version> {
        match content {
            Content::Entry => None,
            Content::NewRow(row, values) => Some(self.new_version(index, row, None, Some(values))),
            Content::MovedRow(version) => Some(version.clone()),
        }
    }

    /// Tells the history of a write. A deletion has no `after`, and an insert no `before`.
    fn new_version(
        &mut self,
        index: &IndexLayout,
        row: RowId,
        before: Option<&Row>,
        after: Option<&Row>,
    ) -> Version {
        let (txn, history) = (self.txn_id(), &mut self.kernel.state.history);
        let number =
            history.write((txn, self.frame.origin), (index.table, row), before, after.cloned());
        let values = after.or(before).cloned().unwrap_or_default();
        Version { values, deleted: after.is_none(), writer: Some(txn), row, number }
    }

    /// Updates or deletes a locked row. If it `moves` to another key, the record gets a delete mark and
    /// the new version is given back, to be inserted there.
    pub(super) fn write_version(
        &mut self,
        index: &IndexLayout,
        key: &Key,
        (old, new): (&Row, Option<&Row>),
        moves: bool,
    ) -> ExecResult<Option<Version>> {
        let write = |x: &mut Self| {
            let row = x.state().row(index, key).newest().row;
            let version = x.new_version(index, row, Some(old), new);
            let (here, moved) = match moves {
                true => (
                    Version { values: old.clone(), deleted: true, ..version.clone() },
                    Some(version),
                ),
                false => (version, None),
            };
            x.change_record(index, key, Change::Versioned, Some(here), LockReason::Write);
            Ok(moved)
        };
        let point =
            YieldPoint::RowWrite { changes_size: new.is_some_and(|new| changes_size(old, new)) };
        if self.model.yield_points.contains(point) { self.step(write) } else { self.once(write) }
    }

    /// The row's lock does not cover its entries: a read that an index covers locks only the entry.
    pub(super) fn mark_entry(&mut self, index: &IndexLayout, key: &Key) -> ExecResult<()> {
        let entry = self.state().records(index).get(index, key).expect("a row has its entries");
        let key = entry.key.clone();
        self.acquire(
            RecordLock::of_writer(index.page, &key),
            WaitPolicy::Check,
            LockReason::Write,
        )?;
        self.change_record(index, &key, Change::Marked, None, LockReason::Write);
        Ok(())
    }

    fn change_record(
        &mut self,
        index: &IndexLayout,
        key: &Key,
        change: Change,
        version: Option<Version>,
        why: LockReason,
    ) {
        let (client, page) = (self.client, index.page);
        let record = self.kernel.state.records_mut(index).edit(index, key);
        match version {
            Some(version) => {
                let resized = record
                    .versions
                    .last()
                    .is_some_and(|old| changes_size(&old.values, &version.values));
                record.push(version);
                if resized {
                    self.kernel.move_record(page, &Spot::Record(key.clone()));
                }
            }
            None => {
                record.delete_marked = change == Change::Marked;
                self.kernel.note_change_of(client, page);
            }
        }
        self.kernel.note_change(client, index, key);
        self.kernel.state.txn_mut(client).undo.push(Undo { page, key: key.clone(), change });
        if self.kernel.events.wanted() {
            let lock = RecordLock::of_writer(page, key);
            if !self.state().queue(page).covers(client, &lock.spot, lock.mode, lock.kind) {
                self.kernel.report_lock(client, &lock, why);
            }
        }
    }
}

//! UPDATE and DELETE, row by row in the order of the scan.
//!
//! The new row is computed and checked on the version that the snapshot shows, before any wait, and
//! can fail there. After a re-check it is computed again. A BEFORE trigger must see the version that is
//! replaced, so where there is one the row is locked first, and stays locked even if it is left alone.
//! Source: `ExecUpdate`, `ExecDelete`, `GetTupleForTrigger`.

use simdb_models::event::LockReason;
use simdb_models::id::TableId;
use simdb_models::protocol::Answer;
use simdb_models::schema::TriggerEvent;
use simdb_models::sql::{Assignment, LockStrength, OnConflict, Select, Write, WriteAction};
use simdb_models::value::Row;

use super::before::event_of;
use super::row_lock::{LockResult, RowLockRequest};
use super::trigger::Written;
use super::{Backend, Place};
use crate::exec::{
    ExecResult, MORE, bind_versions, failed_view_check, for_each_row, project, stored_value,
};
use crate::postgres::errors;
use crate::postgres::storage::OverwriteKind;

/// What a write has done so far.
pub struct WriteProgress<'a> {
    pub write: &'a Write,
    affected: u64,
    returned: Vec<Row>,
}

/// How one attempt to update or delete a row ends.
pub enum WriteAttempt {
    /// The row has been written, or a trigger has said to leave it alone.
    Done,
    /// The newest version is now locked and bound, and must be tested again.
    NeedsRecheck,
    /// Another transaction has deleted the row.
    Gone,
    /// This very statement has changed the row before.
    AlreadyChanged,
}

impl<'a> WriteProgress<'a> {
    pub fn new(write: &'a Write) -> WriteProgress<'a> {
        WriteProgress { write, affected: 0, returned: Vec::new() }
    }

    pub fn into_answer(self) -> Answer {
        let rows = self.write.returning.as_ref().map(|_| self.returned.into());
        Answer { rows, affected: Some(self.affected) }
    }
}

impl Backend<'_> {
    /// Updates each row of the query with `set`, or deletes it if there is no `set`.
    pub(super) fn change_rows(
        &mut self,
        progress: &mut WriteProgress<'_>,
        rows: &Select,
        set: Option<&[Assignment]>,
    ) -> ExecResult<()> {
        let target = progress.write.target;
        let _ = for_each_row(self, rows, &mut |b| {
            while let WriteAttempt::NeedsRecheck = b.change_row(progress, set)?
                && b.recheck(rows, &[target])?
            {}
            Ok(MORE)
        })?;
        Ok(())
    }

    /// Updates or deletes the target's current row.
    pub(super) fn change_row(
        &mut self,
        progress: &mut WriteProgress<'_>,
        set: Option<&[Assignment]>,
    ) -> ExecResult<WriteAttempt> {
        let write = progress.write;
        let Some(place) = self.place(write.target) else { return Ok(WriteAttempt::Gone) };
        let (table, old) = (place.table, &place.found);
        let mut new = set.map(|set| self.assigned(table, &old.values, set)).transpose()?;
        if let Some(attempt) = self.prepare_change(write, &place, new.as_mut())? {
            return Ok(attempt);
        }
        if let Some(new) = &mut new {
            self.generate(table, new)?;
            if !self.fits_partition(table, new)? {
                return self.move_row(progress, &place, new.clone());
            }
            self.check_constraints(table, new)?;
        }
        if let Some(attempt) = self.replace(write, &place, new.as_ref(), OverwriteKind::Change)? {
            return Ok(attempt);
        }
        self.count(progress, Some(&old.values), new.as_ref()).map(|()| WriteAttempt::Done)
    }

    /// Locks the row for its BEFORE triggers, and fires them. `None` means that the change goes ahead.
    fn prepare_change(
        &mut self,
        write: &Write,
        place: &Place,
        new: Option<&mut Row>,
    ) -> ExecResult<Option<WriteAttempt>> {
        let (table, event) = (place.table, event_of(Some(place), new.as_ref()));
        if !self.has_before_row_triggers((table, event)) {
            return Ok(None);
        }
        let request = match event {
            TriggerEvent::Update => self.request_for_set(write, table),
            _ => self.write_request(table, LockStrength::Update),
        };
        let result = self.attempt(|b| b.lock_version(request, place.found.tid))?;
        if !matches!(result, LockResult::Granted(_)) {
            return self.follow_change((write, "updated"), request, place, result).map(Some);
        }
        let goes_ahead = self.fire_before_row((write, table), Some(&place.found.values), new)?;
        Ok((!goes_ahead).then_some(WriteAttempt::Done))
    }

    /// Writes the new version or the deletion, and queues its triggers. `None` means that it has.
    fn replace(
        &mut self,
        write: &Write,
        place: &Place,
        new: Option<&Row>,
        kind: OverwriteKind,
    ) -> ExecResult<Option<WriteAttempt>> {
        let (table, old) = (place.table, &place.found);
        let request =
            self.write_request(table, self.catalog.layout(table).write_strength(&old.values, new));
        let (result, rechecks) = self.overwrite(request, old, new, kind)?;
        if let LockResult::Granted(written) = result {
            let (new, is_move) = (new.map(|new| (written.tid, new)), kind == OverwriteKind::Move);
            self.queue_triggers(write, Written { table, old: Some(old), new, rechecks, is_move })?;
            return Ok(None);
        }
        let (what, request) = match (&write.action, new) {
            (WriteAction::Merge { .. }, _) => {
                ("updated or deleted", self.request_for_set(write, table))
            }
            (_, Some(_)) => ("updated", request),
            (_, None) => ("deleted", request),
        };
        self.follow_change((write, what), request, place, result).map(Some)
    }

    /// A row that no longer belongs in its partition is deleted there, and inserted anew. Whoever waits
    /// for it cannot follow. Source: `ExecCrossPartitionUpdate`.
    fn move_row(
        &mut self,
        progress: &mut WriteProgress<'_>,
        place: &Place,
        new: Row,
    ) -> ExecResult<WriteAttempt> {
        let (write, old) = (progress.write, &place.found.values);
        if matches!(write.action, WriteAction::Insert { .. }) {
            return Err(errors::not_supported("invalid ON UPDATE specification").into());
        } else if write.table == place.table {
            return Err(errors::outside_partition(&self.table(place.table).name).into());
        }
        if let Some(attempt) = self.prepare_change(write, place, None)? {
            return Ok(attempt);
        }
        if let Some(attempt) = self.replace(write, place, None, OverwriteKind::Move)? {
            return Ok(attempt);
        }
        self.insert_values(progress, new, &OnConflict::Fail, Some((place.table, old)))?;
        Ok(WriteAttempt::Done)
    }

    fn write_request(&self, table: TableId, strength: LockStrength) -> RowLockRequest {
        RowLockRequest::for_write(
            table,
            strength,
            self.query.for_foreign_key.unwrap_or(LockReason::Write),
        )
    }

    /// For a lock that is taken before the new values are known.
    pub(super) fn request_for_set(&self, write: &Write, table: TableId) -> RowLockRequest {
        let updated = self.updated_columns(write, table);
        self.write_request(table, self.catalog.layout(table).strength_for(&updated))
    }

    /// The version that was to be updated or deleted, which is `what` an error says, is overwritten.
    fn follow_change(
        &mut self,
        (write, what): (&Write, &str),
        request: RowLockRequest,
        place: &Place,
        mut result: LockResult,
    ) -> ExecResult<WriteAttempt> {
        if matches!(result, LockResult::Updated | LockResult::Deleted(_)) {
            let is_deleted = result != LockResult::Updated;
            let error =
                if is_deleted { errors::concurrent_delete } else { errors::concurrent_update };
            self.fail_unless_read_committed(place.table, place.found.tid, error)?;
            result = self.move_to_newest(request, write.target, place, result)?;
        }
        match result {
            LockResult::Granted(_) => Ok(WriteAttempt::NeedsRecheck),
            // To go on would lose the routine's change, and to skip the row would lose this one.
            LockResult::SelfModified(by) if by != self.query.command => {
                Err(errors::changed_by_trigger(what).into())
            }
            LockResult::SelfModified(_) => Ok(WriteAttempt::AlreadyChanged),
            _ => Ok(WriteAttempt::Gone),
        }
    }

    /// The row after SET, whose values are computed in the order of the columns.
    pub(super) fn assigned(
        &mut self,
        table: TableId,
        old: &Row,
        set: &[Assignment],
    ) -> ExecResult<Row> {
        let mut new = old.to_vec();
        for (at, column) in self.table(table).columns.iter().enumerate() {
            if let Some(assignment) = set.iter().find(|assignment| assignment.column.index() == at)
            {
                new[at] = stored_value(self, column, assignment.value.as_ref(), 0)?;
            }
        }
        Ok(new.into())
    }

    /// Counts a row that was written, and computes its RETURNING.
    pub(super) fn count(
        &mut self,
        progress: &mut WriteProgress<'_>,
        old: Option<&Row>,
        new: Option<&Row>,
    ) -> ExecResult<()> {
        let write = progress.write;
        if let Some(error) =
            new.map(|new| failed_view_check(self, write, new)).transpose()?.flatten()
        {
            return Err(error.into());
        }
        progress.affected += 1;
        if let (Some(outputs), Some(row)) = (&write.returning, new.or(old)) {
            self.frame.bind(write.target, row.clone(), None);
            bind_versions(self, write, old, new);
            let is_plain_insert = matches!(write.action, WriteAction::Insert { .. })
                && self.table(write.table).partitioning.is_none();
            self.kept.has_updated = is_plain_insert.then_some(old.is_some());
            progress.returned.push(project(self, outputs)?);
            self.kept.has_updated = None;
        }
        Ok(())
    }
}

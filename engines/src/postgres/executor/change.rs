//! UPDATE and DELETE, row by row in the order of the scan.
//!
//! The new row is computed and checked on the version that the snapshot shows, before any wait, and
//! can fail there. After a re-check it is computed again. A BEFORE trigger must see the version that is
//! replaced, so where there is one the row is locked first, and stays locked even if it is left alone.
//! Source: `ExecUpdate`, `ExecDelete`, `GetTupleForTrigger`.

use simdb_models::event::LockReason;
use simdb_models::id::TableId;
use simdb_models::protocol::Answer;
use simdb_models::schema::Timing;
use simdb_models::sql::{Assignment, LockStrength, Select, Write, WriteAction};
use simdb_models::value::Row;

use super::before::event_of;
use super::row_lock::{LockResult, RowLockRequest};
use super::{Backend, Place};
use crate::exec::{ExecResult, MORE, for_each_row, project, stored_value};
use crate::postgres::errors;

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
            while let WriteAttempt::NeedsRecheck = b.change_row(progress, set, None)?
                && b.recheck(rows, &[target])?
            {}
            Ok(MORE)
        })?;
        Ok(())
    }

    /// Updates or deletes the target's current row. If that has been updated meanwhile, the newest
    /// version is locked in `relock`, or else in the mode that this write needed.
    pub(super) fn change_row(
        &mut self,
        progress: &mut WriteProgress<'_>,
        set: Option<&[Assignment]>,
        relock: Option<LockStrength>,
    ) -> ExecResult<WriteAttempt> {
        let write = progress.write;
        let event = event_of(Some(()), set);
        if self.has_row_triggers((write.table, event), Timing::Instead) {
            return self.change_view_row(progress, set);
        }
        let Some(place) = self.place(write.target) else { return Ok(WriteAttempt::Gone) };
        let (table, old) = (place.table, &place.found);
        let mut new = set.map(|set| self.assigned(table, &old.values, set)).transpose()?;
        let (layout, why) = (self.server.layout(table), self.query.for_foreign_key);
        let request =
            |strength| RowLockRequest::for_write(table, strength, why.unwrap_or(LockReason::Write));
        if self.has_row_triggers((table, event), Timing::Before) {
            let strength = match set {
                Some(_) => layout.strength_for(&self.updated_columns(write)),
                None => LockStrength::Update,
            };
            let result = self.attempt(|b| b.lock_version(request(strength), old.tid))?;
            if !matches!(result, LockResult::Granted(_)) {
                return self.follow_change((write, "updated"), request(strength), &place, result);
            }
            let on = (write, table);
            if !self.fire_row_triggers(on, Timing::Before, Some(&old.values), new.as_mut())? {
                return Ok(WriteAttempt::Done);
            }
        }
        let strength = layout.write_strength(&old.values, new.as_ref());
        match self.overwrite(write, request(strength), old, new)? {
            LockResult::Granted(written) => {
                self.count(progress, written.values).map(|()| WriteAttempt::Done)
            }
            result => {
                let what = match (&write.action, set) {
                    (WriteAction::Merge { .. }, _) => "updated or deleted",
                    (_, Some(_)) => "updated",
                    (_, None) => "deleted",
                };
                self.follow_change(
                    (write, what),
                    request(relock.unwrap_or(strength)),
                    &place,
                    result,
                )
            }
        }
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

    /// A view has no versions, so nothing is locked or tested again. Its triggers get the row as the
    /// snapshot showed it.
    fn change_view_row(
        &mut self,
        progress: &mut WriteProgress<'_>,
        set: Option<&[Assignment]>,
    ) -> ExecResult<WriteAttempt> {
        let write = progress.write;
        let Some(old) = self.frame.binding(write.target).map(|bound| bound.row.clone()) else {
            return Ok(WriteAttempt::Gone);
        };
        let mut new = set.map(|set| self.assigned(write.table, &old, set)).transpose()?;
        if self.fire_row_triggers(
            (write, write.table),
            Timing::Instead,
            Some(&old),
            new.as_mut(),
        )? {
            self.count(progress, new.unwrap_or(old))?;
        }
        Ok(WriteAttempt::Done)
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
    pub(super) fn count(&mut self, progress: &mut WriteProgress<'_>, row: Row) -> ExecResult<()> {
        progress.affected += 1;
        if let Some(outputs) = &progress.write.returning {
            self.frame.bind(progress.write.target, row, None);
            progress.returned.push(project(self, outputs)?);
        }
        Ok(())
    }
}

//! UPDATE and DELETE, row by row in the order of the scan.
//!
//! The new row is computed and checked on the version that the snapshot shows, before any wait, and
//! can fail there. After a re-check it is computed again. Source: `ExecUpdate`, `ExecDelete`.

use simdb_models::event::LockReason;
use simdb_models::id::TableId;
use simdb_models::protocol::Answer;
use simdb_models::sql::{Assignment, LockStrength, Select, Write};
use simdb_models::value::Row;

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
    Changed,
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
        let (table, target) = (progress.write.table, progress.write.target);
        let Some(place) = self.place(target) else { return Ok(WriteAttempt::Gone) };
        let Place { found: old, .. } = &place;
        let new = set.map(|set| self.assigned(table, &old.values, set)).transpose()?;
        let why = self.query.for_foreign_key.unwrap_or(LockReason::Write);
        let strength = self.server.layout(table).write_strength(&old.values, new.as_ref());
        let result = self.overwrite(RowLockRequest::for_write(table, strength, why), old, new)?;
        let error = match result {
            LockResult::Granted(written) => {
                self.count(progress, written.values)?;
                return Ok(WriteAttempt::Changed);
            }
            LockResult::SelfModified | LockResult::Busy => return Ok(WriteAttempt::AlreadyChanged),
            LockResult::Updated => errors::concurrent_update,
            LockResult::Deleted(_) => errors::concurrent_delete,
        };
        self.fail_unless_read_committed(table, old.tid, error)?;
        let request = RowLockRequest::for_write(table, relock.unwrap_or(strength), why);
        Ok(match self.move_to_newest(request, target, &place, result)? {
            LockResult::Granted(_) => WriteAttempt::NeedsRecheck,
            LockResult::SelfModified => WriteAttempt::AlreadyChanged,
            _ => WriteAttempt::Gone,
        })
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

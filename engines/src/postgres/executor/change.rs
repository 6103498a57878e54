//! UPDATE and DELETE, row by row in the order of the scan.
//!
//! The new row is computed and checked on the version that the snapshot shows, before any wait, and
//! can fail there. After a re-check it is computed again. Source: `ExecUpdate`, `ExecDelete`.

use simdb_models::event::LockReason;
use simdb_models::id::TableId;
use simdb_models::protocol::Answer;
use simdb_models::sql::{Assignment, LockStrength, Select, Write};
use simdb_models::value::Row;

use super::row_lock::{Verdict, Want};
use super::{Backend, Place};
use crate::exec::{MORE, Run, for_each_row, project, stored_value};
use crate::postgres::errors;

/// What a write has done so far.
pub struct Tally<'a> {
    pub write: &'a Write,
    affected: u64,
    returned: Vec<Row>,
}

/// How one try at changing a row ends.
pub enum Outcome {
    Changed,
    /// The newest version is now locked and bound, and must be tested again.
    MovedOn,
    Gone,
    AlreadyChanged,
}

impl<'a> Tally<'a> {
    pub fn new(write: &'a Write) -> Tally<'a> {
        Tally { write, affected: 0, returned: Vec::new() }
    }

    pub fn into_answer(self) -> Answer {
        let rows = self.write.returning.as_ref().map(|_| self.returned.into());
        Answer { rows, affected: Some(self.affected) }
    }
}

impl Backend<'_> {
    /// No `set` means DELETE.
    pub(super) fn change_rows(
        &mut self,
        done: &mut Tally<'_>,
        rows: &Select,
        set: Option<&[Assignment]>,
    ) -> Run<()> {
        let target = done.write.target;
        let _ = for_each_row(self, rows, &mut |b| {
            while let Outcome::MovedOn = b.change_row(done, set, None)?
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
        done: &mut Tally<'_>,
        set: Option<&[Assignment]>,
        relock: Option<LockStrength>,
    ) -> Run<Outcome> {
        let (table, target) = (done.write.table, done.write.target);
        let Some(place) = self.place(target) else { return Ok(Outcome::Gone) };
        let Place { found: old, .. } = &place;
        let new = set.map(|set| self.assigned(table, &old.values, set)).transpose()?;
        let why = self.query.for_foreign_key.unwrap_or(LockReason::Write);
        let strength = self.server.layout(table).write_strength(&old.values, new.as_ref());
        let verdict = self.overwrite(Want::for_write(table, strength, why), old, new)?;
        let error = match verdict {
            Verdict::Granted(written) => {
                self.count(done, written.values)?;
                return Ok(Outcome::Changed);
            }
            Verdict::SelfModified | Verdict::Busy => return Ok(Outcome::AlreadyChanged),
            Verdict::Updated => errors::concurrent_update,
            Verdict::Deleted(_) => errors::concurrent_delete,
        };
        self.fail_if_snapshot_is_kept(table, old.tid, error)?;
        let want = Want::for_write(table, relock.unwrap_or(strength), why);
        Ok(match self.move_to_newest(want, target, &place, verdict)? {
            Verdict::Granted(_) => Outcome::MovedOn,
            Verdict::SelfModified => Outcome::AlreadyChanged,
            _ => Outcome::Gone,
        })
    }

    /// The row after SET, whose values are computed in the order of the columns.
    pub(super) fn assigned(&mut self, table: TableId, old: &Row, set: &[Assignment]) -> Run<Row> {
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
    pub(super) fn count(&mut self, done: &mut Tally<'_>, row: Row) -> Run<()> {
        done.affected += 1;
        if let Some(outputs) = &done.write.returning {
            self.frame.bind(done.write.target, row, None);
            done.returned.push(project(self, outputs)?);
        }
        Ok(())
    }
}

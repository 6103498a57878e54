//! INSERT, REPLACE, UPDATE and DELETE.
//!
//! This file, `insert` and `joined` are the statements. They make each row's `values`, fire its `trigger`s, and
//! write it through `row`, which visits each index through `entry` and checks `foreign_key`s on the way.

mod auto_increment;
mod entry;
mod foreign_key;
mod insert;
mod joined;
mod row;
mod trigger;
mod values;

pub use self::entry::Insertion;

use std::collections::BTreeSet;

use simdb_models::error::Failure;
use simdb_models::id::SourceId;
use simdb_models::protocol::Answer;
use simdb_models::schema::{Table, Timing, TriggerEvent};
use simdb_models::sql::{Assignment, Select, Write, WriteAction};
use simdb_models::value::Row;

pub use foreign_key::Cascading;

use super::errors;
use super::execution::Execution;
use super::scan::RecordStatus;
use super::undo::Rollback;
use crate::exec::{self, ExecResult, MORE, Resumable, Stop};

/// What a statement has done so far.
struct WriteProgress<'a> {
    write: &'a Write,
    table: &'a Table,
    /// Counts from 1, for error messages.
    row_number: usize,
    affected: u64,
    returned: Vec<Row>,
    /// Each assignment sees those to its left, unless a join has put the row aside.
    assigns_in_turn: bool,
}

/// What became of a row that an UPDATE matched.
enum Update {
    Changed(Row),
    Same,
    /// SET changed it, and a trigger changed it back.
    Restored,
    /// IGNORE has left it as it was, because of a key.
    Ignored,
    /// Likewise, because of a CHECK.
    Unchecked,
}

impl<'a> Execution<'a, '_> {
    pub fn run_write(&mut self, write: &'a Write) -> ExecResult<Answer> {
        if !write.others.is_empty() {
            return self.write_several(write);
        }
        let mut progress = self.begin_write(write);
        match &write.action {
            WriteAction::Insert { columns, rows, on_conflict } => {
                self.insert(&mut progress, columns, rows, on_conflict)?;
            }
            WriteAction::Update { rows, set } => {
                self.for_each_target(&mut progress, rows, |x, progress| {
                    x.update_target(progress, set)
                })?;
            }
            WriteAction::Delete { rows } => {
                self.for_each_target(&mut progress, rows, Self::delete_target)?
            }
            WriteAction::Merge { .. } => return Err(Failure::unmodelled("MERGE on InnoDB").into()),
        }
        let rows = write.returning.as_ref().map(|_| progress.returned.into());
        Ok(Answer { rows, affected: Some(progress.affected) })
    }

    fn begin_write(&self, write: &'a Write) -> WriteProgress<'a> {
        let table = self.model.schema().table(write.table);
        WriteProgress {
            write,
            table,
            row_number: 0,
            affected: 0,
            returned: Vec::new(),
            assigns_in_turn: true,
        }
    }

    /// Binds each row that the statement is to change, once. Rows are changed as the scan finds them,
    /// unless that would disturb the scan: then it locks them all first.
    fn for_each_target(
        &mut self,
        progress: &mut WriteProgress<'a>,
        rows: &Select,
        mut change: impl FnMut(&mut Self, &mut WriteProgress<'a>) -> ExecResult<()>,
    ) -> ExecResult<()> {
        let (target, mut seen, mut buffered) = (progress.write.target, BTreeSet::new(), Vec::new());
        let _ = exec::for_each_row(self, rows, &mut |x| {
            let Some(key) = x.frame.binding(target).and_then(|bound| bound.place.clone()) else {
                return Ok(MORE);
            };
            if rows.from.len() > 1 && !seen.insert(key) {
                return Ok(MORE);
            }
            match x.plan.reads_before_writing {
                true => buffered.push(x.frame.position(rows)),
                false => change(x, progress)?,
            }
            Ok(MORE)
        })?;
        progress.assigns_in_turn = rows.from.len() == 1;
        for position in buffered {
            self.frame.return_to(position);
            if self.read_again(progress.write)? {
                change(self, progress)?;
            }
        }
        Ok(())
    }

    /// Binds the target's newest version, which a cascade from an earlier row may have written.
    /// False if that deleted it.
    fn read_again(&mut self, write: &Write) -> ExecResult<bool> {
        let (key, _) = self.bound(write.target);
        let clustered = self.model.layout.clustered(write.table);
        let version = self.once(|x| Ok(x.current_version(clustered, &key, RecordStatus::Dead)))?;
        let Some(version) = version.filter(|version| !version.deleted) else { return Ok(false) };
        self.frame.bind(write.target, version.values, Some(key));
        Ok(true)
    }

    /// The key and the values of the table row that the source stands on.
    fn bound(&self, source: SourceId) -> (Row, Row) {
        let binding = self.frame.binding(source).expect("the row to change is bound");
        (binding.place.clone().expect("the row to change is in a table"), binding.row.clone())
    }

    fn update_target(
        &mut self,
        progress: &mut WriteProgress<'a>,
        set: &[Assignment],
    ) -> ExecResult<()> {
        progress.row_number += 1;
        self.tally.rows_counted = progress.affected + 1;
        let update = self.update_bound(progress, set)?;
        let counts =
            !matches!(update, Update::Unchecked) || self.model.flavor.counts_rows_that_fail_checks;
        progress.affected += u64::from(counts);
        Ok(())
    }

    /// Carries out SET on the row that the target stands on. Its triggers fire even if it stays the same.
    fn update_bound(
        &mut self,
        progress: &WriteProgress<'a>,
        set: &[Assignment],
    ) -> ExecResult<Update> {
        let ((key, old), table) = (self.bound(progress.write.target), progress.write.table);
        let (new, was_changed) = self.updated_row(progress, set)?;
        let differs = was_changed && new != old;
        if differs && !self.passes_checks(progress, &new)? {
            return Ok(Update::Unchecked);
        }
        let update = match differs {
            true => {
                match self.unless_ignored(progress, |x| x.update_row(table, &key, &old, &new))? {
                    Some(()) => Update::Changed(new.clone()),
                    None => Update::Ignored,
                }
            }
            false if was_changed => Update::Restored,
            false => Update::Same,
        };
        if !matches!(update, Update::Ignored)
            || self.model.flavor.sql_layer.fires_after_ignored_update
        {
            self.fire((table, TriggerEvent::Update), Timing::After, Some(&old), Some(&new))?;
        }
        Ok(update)
    }

    fn delete_target(&mut self, progress: &mut WriteProgress<'a>) -> ExecResult<()> {
        self.tally.rows_counted = progress.affected;
        let ((key, old), table) = (self.bound(progress.write.target), progress.write.table);
        self.fire((table, TriggerEvent::Delete), Timing::Before, Some(&old), None)?;
        if self.unless_ignored(progress, |x| x.delete_row(table, &key, &old))?.is_some() {
            self.fire((table, TriggerEvent::Delete), Timing::After, Some(&old), None)?;
            progress.affected += 1;
            self.add_returning_row(progress, old)?;
        }
        Ok(())
    }

    /// Changes one row, or gives `None` if the statement goes on without it. Under IGNORE, a violated key
    /// takes back just that row, and of its cascade only what InnoDB did itself. A timeout that is swallowed
    /// leaves its cascade half done.
    fn unless_ignored<T>(
        &mut self,
        progress: &WriteProgress<'a>,
        change: impl FnOnce(&mut Self) -> ExecResult<T>,
    ) -> ExecResult<Option<T>> {
        let may_go_on = progress.write.ignore || self.nesting.is_inside();
        let length = may_go_on.then(|| self.undo_length()).transpose()?;
        self.tally.undo_floor = length;
        let result = change(self);
        match (result, self.tally.undo_floor.take()) {
            (Err(stop), _) if self.tally.has_failed_in_routine => return Err(stop),
            (Err(Stop::Failed(Failure::Sql(error))), Some(length))
                if progress.write.ignore && errors::is_ignorable(&error) =>
            {
                self.undo_row(length)?
            }
            (Err(Stop::Failed(failure)), _)
                if self.tally.swallows_failed_wait
                    && errors::is_lock_wait_timeout(&failure)
                    && !errors::ends_transaction(self.model, &failure) => {}
            // A handler may let the outer statement go on, but InnoDB leaves no row half written.
            (Err(Stop::Failed(failure)), Some(length)) if self.nesting.is_inside() => {
                self.undo_row(length)?;
                return Err(failure.into());
            }
            (result, _) => return result.map(Some),
        }
        self.tally.cascading.clear();
        self.tally.swallows_failed_wait = false;
        Ok(None)
    }

    fn undo_length(&mut self) -> ExecResult<usize> {
        self.once(|x| Ok(x.state().txn(x.client).undo.len()))
    }

    /// Undoes the current row's changes. Its locks stay.
    fn undo_row(&mut self, length: usize) -> ExecResult<()> {
        self.once(|x| {
            x.kernel.undo_to(x.client, length, Rollback::Partial).then_some(()).ok_or(Stop::Paused)
        })
    }

    /// MariaDB's RETURNING.
    fn add_returning_row(&mut self, progress: &mut WriteProgress<'a>, row: Row) -> ExecResult<()> {
        if let Some(outputs) = &progress.write.returning {
            self.frame.bind(progress.write.target, row, None);
            progress.returned.push(exec::project(self, outputs)?);
        }
        Ok(())
    }
}

//! INSERT and its answers to a duplicate key: IGNORE, ON DUPLICATE KEY UPDATE and REPLACE.
//!
//! None of them looks first. Each tries the insert, and on a duplicate undoes the row and keeps the
//! locks that it took on the way. That is why an upsert can hold a gap where no row is.

use simdb_models::event::LockReason;
use simdb_models::id::{ColumnId, SourceId};
use simdb_models::schema::{Timing, TriggerEvent};
use simdb_models::sql::{Assignment, InsertRows, OnConflict, Select};
use simdb_models::value::Row;

use super::auto_increment::ReservedValues;
use super::row::Duplicate;
use super::values::Given;
use super::{Update, WriteProgress};
use crate::exec::{self, ExecResult, MORE};
use crate::innodb::errors;
use crate::innodb::execution::Execution;
use crate::innodb::lock::Mode;
use crate::innodb::scan::{Cursor, Found, IndexRange, ReadRecorder, Search};

struct Insertion<'a, 't> {
    progress: &'t mut WriteProgress<'a>,
    columns: &'a [ColumnId],
    on_conflict: &'a OnConflict,
    numbers: ReservedValues,
}

impl<'a> Execution<'a, '_> {
    pub(super) fn insert(
        &mut self,
        progress: &mut WriteProgress<'a>,
        columns: &'a [ColumnId],
        rows: &'a InsertRows,
        on_conflict: &'a OnConflict,
    ) -> ExecResult<()> {
        let numbers = ReservedValues::new(if let InsertRows::Values(rows) = rows {
            Some(rows.len())
        } else {
            None
        });
        let mut insertion = Insertion { progress, columns, on_conflict, numbers };
        match rows {
            InsertRows::Values(rows) => rows.iter().try_for_each(|row| {
                let given =
                    row.iter().map(|expr| expr.as_ref().map_or(Given::Default, Given::Expr));
                self.insert_given(&mut insertion, given)
            }),
            InsertRows::Query(select) => self.insert_selected(&mut insertion, select),
        }
    }

    /// Each row goes in as it is read, unless the statement reads its own table.
    fn insert_selected(
        &mut self,
        insertion: &mut Insertion<'a, '_>,
        select: &'a Select,
    ) -> ExecResult<()> {
        let mut insert = |x: &mut Self, row: Row| {
            let outputs = row.iter().zip(&select.outputs);
            x.insert_given(
                insertion,
                outputs.map(|(value, output)| Given::Value(value.clone(), &output.expr)),
            )
        };
        let mut buffered = Vec::new();
        let _ = exec::for_each_row(self, select, &mut |x| {
            let row = exec::project(x, &select.outputs)?;
            match x.plan.reads_before_writing {
                true => buffered.push((row, x.frame.position(select))),
                false => insert(x, row)?,
            }
            Ok(MORE)
        })?;
        buffered.into_iter().try_for_each(|(row, position)| {
            self.frame.return_to(position);
            insert(self, row)
        })
    }

    fn insert_given<'e>(
        &mut self,
        insertion: &mut Insertion<'a, '_>,
        given: impl Iterator<Item = Given<'e>>,
    ) -> ExecResult<()> {
        insertion.progress.row_number += 1;
        let mut row = self.inserted_row(insertion.progress, insertion.columns, given)?;
        let (progress, numbers) = (&mut *insertion.progress, &mut insertion.numbers);
        let table = progress.write.table;
        if !self.passes_checks(progress, &row)?
            || self
                .unless_ignored(progress, |x| x.check_parents_first(table, None, &row))?
                .is_none()
        {
            return Ok(());
        }
        let generated = self.assign_auto_increment(table, numbers, &mut row)?;
        self.note_tried_value(table, &row, generated)?;
        let inserted = self.unless_ignored(progress, |x| match insertion.on_conflict {
            OnConflict::Update { proposed, set, .. } => x.upsert(progress, &row, *proposed, set),
            OnConflict::Replace => x.replace(progress, &row),
            OnConflict::Fail | OnConflict::Nothing { .. } => match x.insert_row(table, &row)? {
                Some(duplicate) => {
                    Err(errors::duplicate(x.model, duplicate.index, &duplicate.key).into())
                }
                None => Ok(Written { row: row.clone(), affected: 1, is_new: true }),
            },
        })?;
        let is_new = inserted.as_ref().is_some_and(|written| written.is_new);
        self.after_auto_increment_row(table, numbers, &row, generated, is_new)?;
        let Some(written) = inserted else { return Ok(()) };
        if is_new {
            self.fire((table, TriggerEvent::Insert), Timing::After, None, Some(&row))?;
        }
        progress.affected += written.affected;
        self.add_returning_row(progress, written.row)
    }

    /// Inserts the row, or else undoes it and locks the row that is in its way.
    fn insert_or_find(
        &mut self,
        progress: &WriteProgress<'a>,
        row: &Row,
    ) -> ExecResult<Option<(Duplicate<'a>, Found)>> {
        loop {
            let length = self.undo_length()?;
            let Some(duplicate) = self.insert_row(progress.write.table, row)? else {
                return Ok(None);
            };
            self.undo_row(length)?;
            let (index, values) =
                (duplicate.index, Row::from(&duplicate.key[..duplicate.index.declared]));
            self.check_index_is_readable(index.page)?;
            let search = Search::new(index, Mode::Exclusive, LockReason::Write);
            let mut recorder =
                ReadRecorder::of_check(index.table, &index.duplicate_test, values.clone());
            if let Some(found) =
                Cursor::new(self, search, IndexRange::equal_to(values)).next(self, &mut recorder)?
            {
                recorder.row(self, &found.version)?;
                return Ok(Some((duplicate, found)));
            }
        }
    }

    fn upsert(
        &mut self,
        progress: &WriteProgress<'a>,
        row: &Row,
        proposed: SourceId,
        set: &[Assignment],
    ) -> ExecResult<Written> {
        let Some((_, Found { key, version })) = self.insert_or_find(progress, row)? else {
            return Ok(Written { row: row.clone(), affected: 1, is_new: true });
        };
        self.frame.bind(proposed, row.clone(), None);
        self.frame.bind(progress.write.target, version.values.clone(), Some(key));
        let (row, affected) = match self.update_bound(progress, set)? {
            Update::Changed(new) => (new, 2),
            Update::Restored if self.model.flavor.sql_layer.counts_restored_rows => {
                (version.values, 2)
            }
            Update::Same | Update::Restored | Update::Ignored => (version.values, 1),
            Update::Unchecked => (version.values, 0),
        };
        Ok(Written { row, affected, is_new: false })
    }

    /// A duplicate in the last unique index is the last there can be, so that row is updated in
    /// place of a delete and an insert, unless a foreign key or a trigger could tell. Source: `write_record`.
    fn replace(&mut self, progress: &WriteProgress<'a>, row: &Row) -> ExecResult<Written> {
        let (table, mut affected) = (progress.write.table, 1);
        let last_unique = self.model.layout.table(table).indexes.iter().rfind(|index| index.unique);
        let deletion = (table, TriggerEvent::Delete);
        let must_delete = !progress.table.referenced_by.is_empty()
            || [Timing::Before, Timing::After]
                .into_iter()
                .any(|timing| self.has_trigger(deletion, timing));
        while let Some((duplicate, Found { key, version })) = self.insert_or_find(progress, row)? {
            let is_last = last_unique.is_some_and(|last| last.page == duplicate.index.page);
            if is_last && !must_delete {
                if *row != version.values {
                    self.rewrite_row(table, &key, &version.values, row)?;
                    affected += 1;
                }
                break;
            }
            self.fire(deletion, Timing::Before, Some(&version.values), None)?;
            self.check_children_of_replaced(table, &key, &version.values, row)?;
            self.mark_row(table, &key, &version.values)?;
            self.fire(deletion, Timing::After, Some(&version.values), None)?;
            affected += 1;
        }
        Ok(Written { row: row.clone(), affected, is_new: true })
    }
}

struct Written {
    row: Row,
    affected: u64,
    /// The table now has the row that the statement gave.
    is_new: bool,
}

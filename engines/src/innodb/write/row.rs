//! Writing one row: its clustered record first, and then each secondary index in turn.
//!
//! A write can wait in any index, and what it has done in the earlier ones is there for all to run into.

use simdb_models::id::{RowId, TableId};
use simdb_models::value::{Row, Value};

use super::entry::Content;
use crate::exec::{ExecResult, Resumable, Stop};
use crate::footprint::Use;
use crate::innodb::errors;
use crate::innodb::execution::Execution;
use crate::innodb::layout::{IndexLayout, Key};
use crate::innodb::notes::Part;
use crate::innodb::scan::ReadRecorder;

/// The unique index that already has a live record with the values of `key`.
pub struct Duplicate<'a> {
    pub index: &'a IndexLayout,
    pub key: Key,
}

impl<'a> Execution<'a, '_> {
    /// On a duplicate, the indexes before it are left for the caller to undo.
    pub(super) fn insert_row(
        &mut self,
        table: TableId,
        values: &Row,
    ) -> ExecResult<Option<Duplicate<'a>>> {
        let indexes = &self.model.layout.table(table).indexes;
        let hidden_key = match indexes[0].id {
            Some(_) => Value::Null,
            None => self.once(|x| {
                x.kernel.state.notes.uses(Part::HiddenKey(table), Use::Exclusive);
                let counter = &mut x.kernel.state.counters.edit()[table.index()].hidden_key;
                Ok(Value::Int(std::mem::replace(counter, *counter + 1)))
            })?,
        };
        let row = RowId { origin: self.frame.origin, ordinal: self.tally.rows_inserted };
        self.tally.rows_inserted += 1;
        for index in indexes {
            let key = index.key(self.model.server(), values, std::slice::from_ref(&hidden_key))?;
            let content =
                if index.clustered { Content::NewRow(row, values) } else { Content::Entry };
            if let Some(duplicate) = self.enter(index, key, values, content)? {
                return Ok(Some(duplicate));
            }
        }
        self.log_for_online_change(table, values).map(|()| None)
    }

    fn log_for_online_change(&mut self, table: TableId, row: &Row) -> ExecResult<()> {
        if !(self.model.locks_names && self.model.flavor.sql_layer.logs_uncommitted_writes) {
            return Ok(());
        }
        self.once(|x| Ok(x.kernel.log_for_online_change(x.client, (table, row))?))
    }

    fn enter(
        &mut self,
        index: &'a IndexLayout,
        key: Key,
        values: &Row,
        content: Content<'_>,
    ) -> ExecResult<Option<Duplicate<'a>>> {
        self.check_parents_at(index, values)?;
        let in_the_way = self.insert_record(index, &key, content)?;
        if index.identifies(&key) && self.state().history.is_kept() {
            let mut recorder = ReadRecorder::of_check(
                index.table,
                &index.duplicate_test,
                key[..index.declared].into(),
            );
            match &in_the_way {
                Some(version) => recorder.row(self, version)?,
                None => recorder.absence(self, None)?,
            }
        }
        Ok(in_the_way.map(|_| Duplicate { index, key }))
    }

    /// The row is locked, and `new` differs from `old`.
    pub(super) fn update_row(
        &mut self,
        table: TableId,
        key: &Key,
        old: &Row,
        new: &Row,
    ) -> ExecResult<()> {
        self.check_children_first(table, key, old, Some(new))?;
        self.check_parents_first(table, Some(old), new)?;
        if !self.tally.swallows_failed_wait {
            return self.rewrite_row(table, key, old, new);
        }
        // The statement may go on after a timeout, but InnoDB leaves no row half written.
        let length = self.undo_length()?;
        let written = self.rewrite_row(table, key, old, new);
        if matches!(written, Err(Stop::Failed(_))) {
            self.undo_row(length)?;
        }
        written
    }

    /// A changed key is a delete mark and an insert. A new primary key is that in every index, since
    /// all entries contain it.
    pub(super) fn rewrite_row(
        &mut self,
        table: TableId,
        key: &Key,
        old: &Row,
        new: &Row,
    ) -> ExecResult<()> {
        let (layout, server) = (self.model.layout.table(table), self.model.server());
        for index in &layout.indexes {
            let (old_key, new_key) = (index.key(server, old, key)?, index.key(server, new, key)?);
            let moves = old_key != new_key;
            let moved = match index.clustered {
                true => self.write_version(index, key, (old, Some(new)), moves)?,
                false if moves => {
                    self.attempt(|x, _| x.mark_entry(index, &old_key)).map(|()| None)?
                }
                false => None,
            };
            if moves {
                self.check_children_at(index, key, old, Some(new))?;
                let content = moved.as_ref().map_or(Content::Entry, Content::MovedRow);
                if let Some(duplicate) = self.enter(index, new_key, new, content)? {
                    return Err(errors::duplicate(self.model, index, &duplicate.key).into());
                }
            }
        }
        self.log_for_online_change(table, new)?;
        match layout.auto_increment {
            Some((column, _)) if old[column.index()] != new[column.index()] => {
                self.move_counter_past(table, new, false)
            }
            _ => Ok(()),
        }
    }

    /// The row is locked.
    pub(super) fn delete_row(&mut self, table: TableId, key: &Key, old: &Row) -> ExecResult<()> {
        self.check_children_first(table, key, old, None)?;
        self.mark_row(table, key, old)
    }

    pub(super) fn mark_row(&mut self, table: TableId, key: &Key, old: &Row) -> ExecResult<()> {
        for index in &self.model.layout.table(table).indexes {
            if index.clustered {
                self.write_version(index, key, (old, None), false)?;
            } else {
                let entry = index.key(self.model.server(), old, key)?;
                self.attempt(|x, _| x.mark_entry(index, &entry))?;
            }
            self.check_children_at(index, key, old, None)?;
        }
        Ok(())
    }
}

//! INSERT, and ON CONFLICT.
//!
//! An upsert first searches its arbiters, the unique indexes that it names. If the key is free it
//! inserts *speculatively*: should another have taken the key in between, it withdraws its row and
//! starts over. So it neither fails nor deadlocks on an arbiter, though it may on any other index.
//! ```text
//! search ──free──▶ insert ──▶ keep
//!   │ ▲              └── taken meanwhile: withdraw ─┐
//!   │ └──────────────────────── changed meanwhile ──┤
//!   └──taken──▶ nothing, or lock and update ────────┘
//! ```
//! Source: `ExecInsert`, `ExecOnConflictUpdate`.

use simdb_models::error::Failure;
use simdb_models::event::EventKind;
use simdb_models::id::{ColumnId, IndexId, RowId, SourceId, TableId};
use simdb_models::schema::Deferral;
use simdb_models::sql::{Assignment, Expr, InsertRows, OnConflict};
use simdb_models::value::Row;

use super::change::WriteProgress;
use super::row_lock::LockResult;
use super::store::maintained_indexes;
use super::trigger::Written;
use super::unique::{Key, Patience, Search};
use super::{Backend, Place, Trigger, Tuple};
use crate::exec::{ExecResult, MORE, Resumable, for_each_row, holds, stored_value};
use crate::postgres::errors;
use crate::postgres::storage::{Slot, Tid};
use crate::postgres::yield_points::YieldPoint;

/// The row that has an arbiter's key.
struct Conflict {
    table: TableId,
    existing: Tuple,
    index: IndexId,
    key: Row,
    search: Search,
}

impl Backend<'_> {
    pub(super) fn insert_rows(
        &mut self,
        progress: &mut WriteProgress<'_>,
        columns: &[ColumnId],
        rows: &InsertRows,
        on_conflict: &OnConflict,
    ) -> ExecResult<()> {
        let columns = columns.iter().copied();
        match rows {
            InsertRows::Values(rows) => rows.iter().try_for_each(|row| {
                let given: Vec<_> = columns.clone().zip(row.iter().map(Option::as_ref)).collect();
                self.insert_row(progress, &given, on_conflict)
            }),
            InsertRows::Query(select) => {
                let given: Vec<_> =
                    columns.zip(select.outputs.iter().map(|o| Some(&o.expr))).collect();
                let mut insert =
                    |b: &mut Self| b.insert_row(progress, &given, on_conflict).map(|()| MORE);
                for_each_row(self, select, &mut insert).map(|_| ())
            }
        }
    }

    pub(super) fn insert_row(
        &mut self,
        progress: &mut WriteProgress<'_>,
        given: &[(ColumnId, Option<&Expr>)],
        on_conflict: &OnConflict,
    ) -> ExecResult<()> {
        let table = progress.write.table;
        let value = |(at, column)| {
            let given = given.iter().find(|(id, _)| id.index() == at).and_then(|(_, value)| *value);
            (column, given)
        };
        let columns = self.table(table).columns.iter().enumerate().map(value);
        let values: Row = columns
            .map(|(column, given)| stored_value(self, column, given, 0))
            .collect::<ExecResult<_>>()?;
        self.insert_values(progress, values, on_conflict, None)
    }

    /// `moved_from` is the partition and the old values of a row that an UPDATE moves.
    pub(super) fn insert_values(
        &mut self,
        progress: &mut WriteProgress<'_>,
        mut values: Row,
        on_conflict: &OnConflict,
        moved_from: Option<(TableId, &Row)>,
    ) -> ExecResult<()> {
        let write = progress.write;
        let table = self.route(write.table, &values)?;
        if !self.fire_before_row((write, table), None, Some(&mut values))? {
            return Ok(());
        }
        if table != write.table && !self.fits_partition(table, &values)? {
            let message = "moving row to another partition during a BEFORE FOR EACH ROW trigger is not supported";
            return Err(errors::not_supported(message).into());
        }
        self.generate(table, &mut values)?;
        self.check_constraints(table, &values)?;
        if table == write.table && !self.fits_partition(table, &values)? {
            return Err(errors::outside_partition(&self.table(table).name).into());
        }
        let row = RowId { origin: self.origin, ordinal: self.rows_inserted };
        self.rows_inserted += 1;
        let arbiters = self.arbiters((write.table, table), on_conflict)?;
        loop {
            match (self.find_conflict(table, &arbiters, &values)?, on_conflict) {
                (None, _) => {
                    let Some(rechecks) = self.try_insert((table, row), &values, &arbiters)? else {
                        continue;
                    };
                    let (new, is_move) =
                        (Some((Tid { row, number: 0 }, &values)), moved_from.is_some());
                    self.queue_triggers(
                        write,
                        Written { table, old: None, new, rechecks, is_move },
                    )?;
                    if let Some((from, old)) = moved_from {
                        self.queue_move(write, from, old, &values);
                    }
                    return self.count(progress, moved_from.map(|(_, old)| old), Some(&values));
                }
                (Some(conflict), OnConflict::Update { proposed, set, filter, .. }) => {
                    if self.try_update(
                        progress,
                        conflict,
                        (*proposed, &values),
                        set,
                        filter.as_ref(),
                    )? {
                        return Ok(());
                    }
                }
                (Some(Conflict { existing, index, key, search, .. }), _) => {
                    self.note_search(Key { table, index, values: &key }, search);
                    return self.check_tuple_visible(table, &existing);
                }
            }
        }
    }

    /// The arbiters among the indexes of `table`, which is `named` or one of its partitions.
    fn arbiters(
        &self,
        (named, table): (TableId, TableId),
        on_conflict: &OnConflict,
    ) -> ExecResult<Vec<IndexId>> {
        let indexes = maintained_indexes(self.table(table));
        let arbiters = match on_conflict {
            OnConflict::Fail => return Ok(Vec::new()),
            OnConflict::Nothing { has_target: false, .. } => {
                let constraints =
                    indexes.filter(|(_, index)| index.unique || !index.exclusion.is_empty());
                return Ok(constraints.map(|(id, _)| id).collect());
            }
            OnConflict::Nothing { arbiters, .. } | OnConflict::Update { arbiters, .. } => arbiters,
            OnConflict::Replace => return Err(Failure::unmodelled("REPLACE on PostgreSQL").into()),
        };
        let is_arbiter = |&id: &IndexId| {
            let mut below = self.catalog.ancestry(table).take_while(|&ancestor| ancestor != named);
            let whole =
                below.try_fold(id, |id, partition| self.table(partition).index_at(id).parent_index);
            whole.is_some_and(|whole| arbiters.contains(&whole))
        };
        Ok(indexes.map(|(id, _)| id).filter(is_arbiter).collect())
    }

    /// Finds the row that has the key of an arbiter index. SSI does not count this search as a
    /// read. Source: `ExecCheckIndexConstraints`.
    fn find_conflict(
        &mut self,
        table: TableId,
        arbiters: &[IndexId],
        values: &Row,
    ) -> ExecResult<Option<Conflict>> {
        for (index, definition) in
            self.table(table).numbered_indexes().filter(|(id, _)| arbiters.contains(id))
        {
            if definition.deferral != Deferral::NotDeferrable {
                return Err(errors::deferrable_arbiter().into());
            }
            let Some(values) = self.index_key(definition, values)? else { continue };
            let key = Key { table, index, values: &values };
            if key.can_be_duplicate(definition) {
                let search = self.attempt(|b| b.search_key(key, None, Patience::Always))?;
                if let Some(existing) = search.duplicate.clone() {
                    return Ok(Some(Conflict { table, existing, index, key: values, search }));
                }
            }
        }
        Ok(None)
    }

    /// Gives the checks that are still to be made, or `None` if the row had to be withdrawn.
    fn try_insert(
        &mut self,
        (table, row): (TableId, RowId),
        values: &Row,
        arbiters: &[IndexId],
    ) -> ExecResult<Option<Vec<Trigger>>> {
        let (tid, speculates) = (Tid { row, number: 0 }, !arbiters.is_empty());
        self.step_if(self.yields_at(YieldPoint::HeapInsert(table)), |b| {
            b.append_row(table, row, values)?;
            b.state.sessions.edit(b.client).speculating = speculates.then_some((table, tid));
            Ok(())
        })?;
        let duplicates = self.add_entries(table, tid, values, arbiters)?;
        if speculates {
            self.once(|b| {
                b.end_speculation(table, row, duplicates.on_arbiter);
                Ok(())
            })?;
        }
        Ok((!duplicates.on_arbiter).then_some(duplicates.rechecks))
    }

    fn end_speculation(&mut self, table: TableId, row: RowId, withdraws: bool) {
        self.note_change(table, Tid { row, number: 0 });
        if withdraws {
            self.state.note_end(self.client, false);
            let xid = self.assign_xid();
            for version in self.state.heap_mut(table).roll_back(row, xid) {
                self.state.history.undo(table, row, version);
            }
        }
        self.state.sessions.edit(self.client).speculating = None;
        self.state.wake();
    }

    /// False if the row changed before it could be locked. A false WHERE keeps the lock.
    fn try_update(
        &mut self,
        progress: &mut WriteProgress<'_>,
        Conflict { table, existing, index, key, search }: Conflict,
        (proposed, values): (SourceId, &Row),
        set: &[Assignment],
        filter: Option<&Expr>,
    ) -> ExecResult<bool> {
        let (tid, request) = (existing.tid, self.request_for_set(progress.write, table));
        let result = self.attempt(|b| {
            let creator = b.state.heap(table).version(tid).xmin;
            if creator.is_some_and(|by| by.xid.txn == b.txn && by.command >= b.query.command) {
                return Err(errors::affected_twice("ON CONFLICT DO UPDATE").into());
            }
            b.lock_version(request, tid)
        })?;
        if !matches!(result, LockResult::Granted(_)) {
            let is_deleted = matches!(result, LockResult::Deleted(_));
            let error =
                if is_deleted { errors::concurrent_delete } else { errors::concurrent_update };
            return self.fail_unless_read_committed(table, tid, error).map(|()| false);
        }
        let read = self.note_search(Key { table, index, values: &key }, search);
        self.check_tuple_visible(table, &existing)?;
        self.bind(progress.write.target, Place { table, found: existing, read });
        self.frame.bind(proposed, values.clone(), None);
        if holds(self, filter)? {
            self.change_row(progress, Some(set))?;
        }
        Ok(true)
    }

    /// An upsert acts on a row that its snapshot may not show. Only READ COMMITTED allows that.
    /// Source: `ExecCheckTupleVisible`.
    fn check_tuple_visible(&mut self, table: TableId, existing: &Tuple) -> ExecResult<()> {
        let is_unseen = self.once(|b| {
            let creator = b.state.heap(table).version(existing.tid).xmin.map(|by| by.xid.txn);
            let writer = creator.filter(|&txn| b.snapshot_in(Slot::ACTIVE).is_concurrent(txn));
            if let Some(writer) = writer.filter(|_| !b.characteristics.keeps_snapshot()) {
                b.emit(|_| EventKind::PastSnapshot {
                    table,
                    newest: Some(existing.values.clone()),
                    writer,
                });
            }
            Ok(writer.is_some())
        })?;
        if is_unseen {
            self.fail_unless_read_committed(table, existing.tid, errors::concurrent_update)?;
        }
        Ok(())
    }
}

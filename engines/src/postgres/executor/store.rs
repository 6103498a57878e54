//! Writing one version: NOT NULL and CHECK, then the heap, then each index in order of creation.
//!
//! The heap comes first, so a write that waits at one index already blocks its keys in the earlier
//! ones. Source: `heap_insert`, `heap_update`, `heap_delete`, `ExecInsertIndexTuples`.

use simdb_models::error::Failure;
use simdb_models::history::VersionId;
use simdb_models::id::{ColumnId, IndexId, RowId, SourceId, TableId};
use simdb_models::schema::{Deferral, Generated, Index, IndexMethod, IndexState, Table};
use simdb_models::sql::Expr;
use simdb_models::value::{Row, Value};

use super::row_lock::{LockResult, RowLockRequest};
use super::unique::{Key, OnDuplicate};
use super::{Backend, Trigger, Tuple};
use crate::exec::{ExecResult, Resumable, Stop, evaluate, stored_value};
use crate::footprint::Use;
use crate::mechanism::Pace;
use crate::postgres::errors;
use crate::postgres::notes::Part;
use crate::postgres::ssi::SireadTarget;
use crate::postgres::storage::{Overwrite, OverwriteKind, Slot, Tid, Xmin};
use crate::postgres::yield_points::YieldPoint;

/// The indexes that a write must add to, in the order in which it does.
pub fn maintained_indexes(table: &Table) -> impl Iterator<Item = (IndexId, &Index)> {
    table.numbered_indexes().filter(|(_, index)| index.state >= IndexState::Ready)
}

pub fn generated_columns(table: &Table) -> impl Iterator<Item = (ColumnId, &Generated)> {
    table.shown_columns().filter_map(|id| Some((id, table.column(id).generated.as_ref()?)))
}

impl Backend<'_> {
    /// Computes the row's generated columns. The server computes a virtual one whenever it is read, which
    /// gives the same unless it fails. Source: `ExecComputeStoredGenerated`.
    pub(super) fn generate(&mut self, table: TableId, row: &mut Row) -> ExecResult<()> {
        let table = self.table(table);
        for (id, generated) in generated_columns(table) {
            self.frame.bind(SourceId::ROW, row.clone(), None);
            let mut values = row.to_vec();
            values[id.index()] =
                match stored_value(self, table.column(id), Some(&generated.expr), 0) {
                    Err(Stop::Failed(Failure::Sql(_))) if !generated.is_stored => {
                        return Err(Failure::unmodelled(
                            "a virtual column that cannot be computed",
                        )
                        .into());
                    }
                    value => value?,
                };
            *row = values.into();
        }
        Ok(())
    }

    pub(super) fn check_constraints(&mut self, table: TableId, row: &Row) -> ExecResult<()> {
        let table = self.table(table);
        let mut columns = table.columns.iter().zip(row.iter());
        if let Some((column, _)) =
            columns.find(|(column, value)| column.not_null && value.is_null())
        {
            return Err(errors::not_null(&table.name, &column.name).into());
        }
        for check in &table.checks {
            if self.value_on(row, &check.condition)?.truth() == Some(false) {
                return Err(Stop::from(match &check.domain {
                    Some(domain) => errors::domain_violation(domain, &check.name),
                    None => errors::check_violation(&table.name, &check.name),
                }));
            }
        }
        Ok(())
    }

    /// Evaluates an expression of the table's definition. It may call a routine, and so wait.
    pub(super) fn value_on(&mut self, row: &Row, expr: &Expr) -> ExecResult<Value> {
        self.frame.bind(SourceId::ROW, row.clone(), None);
        evaluate(self, expr)
    }

    /// The row's key in an index, or `None` if a partial index leaves the row out.
    pub(super) fn index_key(&mut self, index: &Index, row: &Row) -> ExecResult<Option<Row>> {
        if let Some(predicate) = &index.predicate
            && self.value_on(row, predicate)?.truth() != Some(true)
        {
            return Ok(None);
        }
        if index.exclusion.is_empty()
            && matches!(index.method, IndexMethod::Gist | IndexMethod::Gin)
        {
            return Ok(Some(
                index.include.iter().map(|column| row[column.index()].clone()).collect(),
            ));
        }
        let elements = index.exclusion.iter().map(|element| &element.expr);
        let values = index.keys.iter().map(|key| &key.expr).chain(elements).map(|expr| match expr
            .as_column()
        {
            Some(column) => Ok(row[column.index()].clone()),
            None => self.value_on(row, expr),
        });
        values.collect::<ExecResult<_>>().map(Some)
    }

    /// The first version of a new row. Nothing yet points to it, so only the table's readers conflict.
    pub(super) fn append_row(
        &mut self,
        table: TableId,
        row: RowId,
        values: &Row,
    ) -> ExecResult<()> {
        self.assign_xid();
        self.check_write(table, &[SireadTarget::Table])?;
        self.note_row(table, row);
        let by = (self.txn, self.origin);
        let in_history = self.state.history.write(by, (table, row), None, Some(values.clone()));
        self.append_version(table, row, values, in_history, false);
        Ok(())
    }

    pub(super) fn append_version(
        &mut self,
        table: TableId,
        row: RowId,
        values: &Row,
        in_history: VersionId,
        hot: bool,
    ) -> Tid {
        let xmin = Xmin { xid: self.assign_xid(), command: self.query.command };
        self.note_append(table);
        self.state.heap_mut(table).append(row, values.clone(), (xmin, in_history), hot)
    }

    /// Replaces a version by `new`, or deletes it, if nobody else has done either. It also gives the
    /// checks that are still to be made.
    pub(super) fn overwrite(
        &mut self,
        request: RowLockRequest,
        old: &Tuple,
        new: Option<&Row>,
        kind: OverwriteKind,
    ) -> ExecResult<(LockResult, Vec<Trigger>)> {
        let table = request.table;
        let hot = new.is_some_and(|new| self.catalog.layout(table).is_hot(&old.values, new));
        let result = self.attempt(|b| b.overwrite_in_heap(request, old, new, (hot, kind)))?;
        let rechecks = match (&result, new) {
            (LockResult::Granted(written), Some(_)) if !hot => {
                self.add_entries(table, written.tid, &written.values, &[])?.rechecks
            }
            (LockResult::Granted(written), Some(_))
                if !self.stays_on_page(table, written.tid)? =>
            {
                self.repeat_entries(table, written)?
            }
            _ => Vec::new(),
        };
        Ok((result, rechecks))
    }

    /// An update is HOT only if its new version fits on the page of the old one. If it does not, it
    /// becomes a root, and is as much of a write to every index as an insert is.
    ///
    /// In a large table the setup's rows lie on a full page. Once a version has been pruned from that,
    /// and on the page that a row has moved to, there may be room or not. Outside SSI a search does not
    /// try every order of the snapshots that hold pruning back, so there it is always open.
    fn stays_on_page(&mut self, table: TableId, written: Tid) -> ExecResult<bool> {
        if !self.server.has_full_pages[table.index()] {
            return Ok(true);
        }
        let has_paused_here = self.replay.is_live() && self.resumption.finds_room.is_some();
        let finds_room = self.once(|b| {
            if b.is_serializable() {
                b.state.notes.uses(Part::Pruning, Use::Compares);
            }
            let finds_room = match b.resumption.finds_room.take() {
                Some(finds_room) => finds_room,
                // The setup, and a serial rerun, make no choices.
                None if b.pace == Pace::Unbroken => true,
                None if b.is_serializable() && b.state.heap(table).is_on_unpruned_page(written) => {
                    false
                }
                None => {
                    b.state.sessions.edit(b.client).seeks_room = true;
                    return Err(Stop::Paused);
                }
            };
            if !finds_room {
                b.state.heap_mut(table).make_root(written);
            }
            Ok(finds_room)
        })?;
        if has_paused_here {
            self.replay.go_on();
        }
        Ok(finds_room)
    }

    fn overwrite_in_heap(
        &mut self,
        request: RowLockRequest,
        old: &Tuple,
        new: Option<&Row>,
        (hot, kind): (bool, OverwriteKind),
    ) -> ExecResult<LockResult> {
        let (table, tid) = (request.table, old.tid);
        self.assign_xid();
        let result = self.wait_until_free(request, tid)?;
        if !matches!(result, LockResult::Granted(_)) {
            return Ok(result);
        }
        // A cascade finds children past the transaction's snapshot, but must not change them.
        let version = self.state.heap(table).version(tid);
        if self.query.takes_snapshot
            && self.characteristics.keeps_snapshot()
            && !self.snapshot_in(Slot::ACTIVE).shows(version)
        {
            return Ok(LockResult::Updated);
        }
        self.check_write(
            table,
            &[SireadTarget::Version(tid), SireadTarget::HeapPage, SireadTarget::Table],
        )?;
        self.note_overwrite(table, tid);
        let by = (self.txn, self.origin);
        let in_history =
            self.state.history.write(by, (table, tid.row), Some(&old.values), new.cloned());
        self.set_xmax(
            request,
            tid,
            Some(Overwrite { command: self.query.command, in_history, kind }),
        );
        let Some(new) = new else { return Ok(result) };
        let written = self.append_version(table, tid.row, new, in_history, hot);
        // Others can hold only FOR KEY SHARE here, and their foreign keys need the new version too.
        let mut kept = self.state.heap(table).version(tid).xmax.clone();
        kept.retain(|member| member.xid.txn != self.txn);
        self.state.heap_mut(table).version_mut(written).xmax = kept;
        Ok(LockResult::Granted(self.found(table, written)))
    }

    /// Gives a version that has left its page the keys that its row had. The old version has kept
    /// everybody else from them, so only a deferrable constraint can meet a duplicate.
    fn repeat_entries(&mut self, table: TableId, written: &Tuple) -> ExecResult<Vec<Trigger>> {
        let definition = self.table(table);
        if maintained_indexes(definition)
            .any(|(_, index)| index.deferral != Deferral::NotDeferrable)
        {
            return Ok(self.add_entries(table, written.tid, &written.values, &[])?.rechecks);
        }
        for (index, definition) in maintained_indexes(definition) {
            let key = self.index_key(definition, &written.values)?;
            let Some(values) = &key.filter(|key| !key.is_empty()) else { continue };
            self.step_if(self.yields_at(YieldPoint::IndexInsert), |b| {
                b.insert_entry(Key { table, index, values }, written.tid)
            })?;
        }
        Ok(Vec::new())
    }

    pub(super) fn add_entries(
        &mut self,
        table: TableId,
        tid: Tid,
        values: &Row,
        arbiters: &[IndexId],
    ) -> ExecResult<PossibleDuplicates> {
        let mut duplicates = PossibleDuplicates::default();
        for (id, index) in maintained_indexes(self.table(table)) {
            let key = self.index_key(index, values)?;
            let Some(key) = key.filter(|key| !key.is_empty()) else { continue };
            let is_deferrable = index.deferral != Deferral::NotDeferrable;
            let on_duplicate = match (is_deferrable, arbiters.contains(&id)) {
                (true, _) => OnDuplicate::Recheck,
                (_, true) => OnDuplicate::Withdraw,
                _ => OnDuplicate::Fail,
            };
            if self.add_entry(table, id, key, tid, on_duplicate)? {
                duplicates.on_arbiter |= !is_deferrable;
                duplicates.rechecks.extend(is_deferrable.then_some(Trigger::Unique {
                    table,
                    index: id,
                    tid,
                }));
            }
        }
        Ok(duplicates)
    }
}

/// The possible duplicates that a new version's entries met, and did not wait for.
#[derive(Default)]
pub struct PossibleDuplicates {
    pub on_arbiter: bool,
    /// For deferrable constraints.
    pub rechecks: Vec<Trigger>,
}

//! The DDL that changes rows: TRUNCATE, a new column, and a new type.
//!
//! A column whose default is the same for all rows costs nothing: the catalog supplies it for every version,
//! even to an old snapshot. Any other change copies the live rows to a new file, and leaves older snapshots
//! with none. Source: `ATExecAddColumn`, `ATRewriteTable`.

use std::collections::BTreeSet;

use simdb_models::id::{ColumnId, SourceId, TableId};
use simdb_models::sql::{LockStrength, SchemaChange, TableAction};
use simdb_models::value::Row;

use crate::exec::{ExecResult, Resumable, stored_value};
use crate::postgres::alteration::Altered;
use crate::postgres::catalog::Catalog;
use crate::postgres::executor::store::maintained_indexes;
use crate::postgres::executor::{Backend, Tuple};
use crate::postgres::ssi::SireadTarget;
use crate::postgres::storage::{Hidden, Overwrite, OverwriteKind, Tid, XmaxMember};

fn rewrites(action: &TableAction) -> bool {
    use TableAction::{AddColumn, Convert, Rebuild};
    matches!(action, Rebuild | AddColumn { rewrites: true, .. } | Convert { rewrites: true, .. })
}

impl<'a> Backend<'a> {
    /// To SSI it is a write of every row. Source: `CheckTableForSerializableConflictIn`.
    pub(super) fn truncate(&mut self, table: TableId) -> ExecResult<()> {
        self.step(|b| {
            let mut targets = b.state.ssi.heap_targets(table);
            targets.push(SireadTarget::Table);
            b.check_write(table, &targets)?;
            b.state.ssi.edit().transfer_to_table(table, |_| true);
            for old in b.all_versions(table) {
                if b.state.heap(table).version(old.tid).overwrite().is_none() {
                    b.supersede(table, &old, None, OverwriteKind::Change);
                }
            }
            b.state.alter(b.client, Altered::Hides(Hidden::Rows(table)));
            Ok(())
        })
    }

    /// Every version in the table's file, whoever can see it.
    pub(super) fn all_versions(&self, table: TableId) -> Vec<Tuple> {
        let mut versions = self.state.heap(table).versions();
        if self.has_rewritten(table) {
            versions.retain(|(_, version)| {
                let is_copied =
                    version.overwrite().is_some_and(|(_, by)| by.kind == OverwriteKind::Copy);
                version.is_created_by(self.txn) && !is_copied
            });
        }
        let tuples = versions.into_iter();
        tuples
            .map(|(row, version)| {
                Tuple::new(Tid { row, number: version.number }, version, self.txn)
            })
            .collect()
    }

    /// Overwrites a version under ACCESS EXCLUSIVE, where nobody else can hold it.
    fn supersede(
        &mut self,
        table: TableId,
        old: &Tuple,
        new: Option<&Row>,
        kind: OverwriteKind,
    ) -> Option<Tid> {
        let (xid, row) = (self.assign_xid(), old.tid.row);
        let in_history = match kind {
            OverwriteKind::Copy => old.in_history,
            _ => self.state.history.write(
                (self.txn, self.origin),
                (table, row),
                Some(&old.values),
                new.cloned(),
            ),
        };
        let write = Some(Overwrite { command: self.query.command, in_history, kind });
        self.note_row(table, row);
        let member = XmaxMember { xid, strength: LockStrength::Update, write };
        self.state.heap_mut(table).version_mut(old.tid).add_to_xmax(member);
        Some(self.append_version(table, row, new?, in_history, false))
    }

    /// Each table is rewritten once, whatever the statement does to it.
    pub(super) fn reshape_tables(
        &mut self,
        change: &SchemaChange,
        before: &'a Catalog,
    ) -> ExecResult<()> {
        let tables: BTreeSet<TableId> = change.table_actions().map(|(table, _)| table).collect();
        for table in tables {
            let own = change.table_actions().filter(|(of, _)| *of == table);
            let actions: Vec<&TableAction> = own.map(|(_, action)| action).collect();
            if actions.iter().any(|action| rewrites(action)) {
                self.with_snapshot(true, |b| b.rewrite((table, before), &actions))?;
                continue;
            }
            for action in actions {
                match action {
                    TableAction::AddColumn { column, .. } => self.fill_column(table, *column)?,
                    TableAction::Convert { column, .. } => {
                        self.relabel((table, before), *column, action)?
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn fill_column(&mut self, table: TableId, column: ColumnId) -> ExecResult<()> {
        let default = stored_value(self, self.table(table).column(column), None, 0)?;
        let mut versions: Vec<Tuple> = self.once(|b| Ok(b.all_versions(table)))?;
        for version in &mut versions {
            let mut values = version.values.to_vec();
            values[column.index()] = default.clone();
            version.values = values.into();
            if self.table(table).column(column).generated.is_some() {
                self.generate(table, &mut version.values)?;
            }
        }
        self.once(|b| {
            for Tuple { tid, values, .. } in versions {
                if b.state.heap(table).has(tid) {
                    b.state.heap_mut(table).fill_column(
                        tid,
                        column,
                        values[column.index()].clone(),
                    );
                }
            }
            Ok(())
        })
    }

    /// A change of type that leaves the server's bytes as they are. A value here knows its type, so each
    /// version gets it anew.
    fn relabel(
        &mut self,
        on: (TableId, &'a Catalog),
        column: ColumnId,
        action: &TableAction,
    ) -> ExecResult<()> {
        let (table, mut changed) = (on.0, Vec::new());
        for version in self.once::<Vec<Tuple>>(|b| Ok(b.all_versions(table)))? {
            let (new, has_changed) = self.reshaped(on, &version.values, &[action])?;
            changed.extend(has_changed.then(|| (version, new[column.index()].clone())));
        }
        self.once(|b| {
            for (Tuple { tid, values, .. }, new) in changed {
                if b.state.heap(table).has(tid) {
                    b.state.heap_mut(table).fill_column(tid, column, new);
                    b.state.alter(
                        b.client,
                        Altered::Value((table, tid, column), values[column.index()].clone()),
                    );
                }
            }
            Ok(())
        })
    }

    /// The row in its new shape, and whether a value that it had has changed. A USING clause is bound for the
    /// catalog `before` the change.
    fn reshaped(
        &mut self,
        (table, before): (TableId, &'a Catalog),
        old: &Row,
        actions: &[&TableAction],
    ) -> ExecResult<(Row, bool)> {
        let (mut values, mut has_changed, after) = (old.to_vec(), false, self.catalog);
        for action in actions {
            let (column, value, catalog) = match action {
                TableAction::AddColumn { column, .. } => (*column, None, after),
                TableAction::Convert { column, value, .. } => (*column, Some(value), before),
                _ => continue,
            };
            self.frame.bind(SourceId::ROW, old.clone(), None);
            self.catalog = catalog;
            let stored = stored_value(self, after.table(table).column(column), value, 0);
            self.catalog = after;
            values[column.index()] = stored?;
            has_changed |= value.is_some() && values[column.index()] != old[column.index()];
        }
        let mut row = values.into();
        self.generate(table, &mut row).map(|()| (row, has_changed))
    }

    /// It reads with a new snapshot at every level, or it would lose what was committed during its wait.
    fn rewrite(
        &mut self,
        (table, before): (TableId, &'a Catalog),
        actions: &[&TableAction],
    ) -> ExecResult<()> {
        let old_rows: Vec<Tuple> = self.step(|b| {
            b.state.ssi.edit().transfer_to_table(table, |_| true);
            b.visible_rows(table)
        })?;
        let new_rows =
            old_rows.iter().map(|old| self.reshaped((table, before), &old.values, actions));
        let new_rows = new_rows.collect::<ExecResult<Vec<_>>>()?;
        let written: Vec<Tuple> = self.once(|b| {
            // Nobody has read the new file, so this only tells SSI that the transaction writes.
            b.check_write(table, &[SireadTarget::HeapPage][..old_rows.len().min(1)])?;
            let mut written = Vec::new();
            for (old, (new, has_changed)) in old_rows.iter().zip(&new_rows) {
                let kind = if *has_changed { OverwriteKind::Change } else { OverwriteKind::Copy };
                written.extend(
                    b.supersede(table, old, Some(new), kind).map(|tid| b.found(table, tid)),
                );
            }
            b.state.alter(b.client, Altered::Hides(Hidden::Rows(table)));
            Ok(written)
        })?;
        for (index, _) in maintained_indexes(self.table(table)) {
            if !actions.contains(&&TableAction::AddIndex(index)) {
                self.enter_rows(table, index, &written, &written)?;
            }
        }
        Ok(())
    }
}

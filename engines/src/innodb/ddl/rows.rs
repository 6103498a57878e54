//! What DDL does to the rows.
//!
//! A table or an index that is built anew holds only the newest committed versions. An older read view
//! could not find its own there, so it gets error 1412 instead. Source: `row_merge_is_index_usable`.

use simdb_models::error::Failure;
use simdb_models::id::{ColumnId, TableId};
use simdb_models::protocol::Request;
use simdb_models::schema::Table;
use simdb_models::sort;
use simdb_models::sql::{Expr, SchemaChange, TableAction};
use simdb_models::value::{Row, Value};

use super::method::{Method, Work, altered_table};
use crate::exec::{self, evaluate_at};
use crate::innodb::layout::{IndexLayout, Key, Page};
use crate::innodb::read_view::ReadView;
use crate::innodb::state::State;
use crate::innodb::storage::{Record, Records, Version};
use crate::innodb::{Innodb, errors};
use crate::scalar;

/// One DDL statement, between the catalog that it finds and the one that it leaves.
pub struct Migration<'m> {
    pub before: &'m Innodb,
    pub after: &'m Innodb,
    pub change: &'m SchemaChange,
    pub method: Method,
    pub request: &'m Request,
}

/// How DDL comes to a row.
#[derive(Clone, Copy)]
pub enum Reached {
    /// As the table's row of this number.
    InScan(usize),
    /// As a write that another session made meanwhile.
    InLog,
}

impl Migration<'_> {
    /// Fails if the committed rows do not fit the new definition.
    pub fn validate(&self, state: &State) -> Result<(), Failure> {
        let table = altered_table(self.change).filter(|_| self.method.work > Work::Instant);
        table.map_or(Ok(()), |table| self.checked_rows(state, table).map(drop))
    }

    /// Gives the number of rows that the SQL layer copied.
    pub fn apply(&self, state: &mut State) -> Result<usize, Failure> {
        if let Some(table) = altered_table(self.change) {
            return self.alter(state, table);
        }
        for (table, action) in self.change.table_actions() {
            let start = match action {
                TableAction::Create => self.after.schema().table(table).auto_increment_start,
                TableAction::Truncate | TableAction::Drop => 1,
                _ => continue,
            };
            for page in self.before.layout.pages_of(table) {
                self.replace(state, page, Records::default());
            }
            let counters = &mut state.counters.edit()[table.index()];
            (counters.auto_increment, counters.highest_tried) = (start.max(1).into(), 0);
        }
        Ok(0)
    }

    /// The views that are made from now on can read the copy, once it is in place. Source: MariaDB,
    /// `mysql_trans_commit_alter_copy_data`.
    pub fn commit_copy(&self, state: &mut State) {
        if let Some(table) = self.committed_early() {
            edit_views(state, |view| view.note_copy(table));
        }
    }

    /// The table, if it is copied in a transaction that ends before the statement does.
    fn committed_early(&self) -> Option<TableId> {
        let commits_early = self.before.flavor.sql_layer.commits_copy_early;
        altered_table(self.change).filter(|_| commits_early && self.method.work == Work::Copy)
    }

    fn replace(&self, state: &mut State, page: Page, records: Records) {
        *state.records.edit()[page.index()].edit() = records;
        self.outdate_views(state, page);
    }

    fn outdate_views(&self, state: &mut State, page: Page) {
        edit_views(state, |view| {
            if self.committed_early().is_none_or(|table| view.is_older_than_copy(table)) {
                view.note_build(page);
            }
        });
    }

    fn alter(&self, state: &mut State, table: TableId) -> Result<usize, Failure> {
        let (old, new) = (self.before.layout.table(table), self.after.layout.table(table));
        let rebuilds = self.method.work >= Work::Rebuild;
        let rows = self.checked_rows(state, table)?;
        let stays = |page| {
            !rebuilds
                && [old, new].iter().all(|it| it.indexes.iter().any(|index| index.page == page))
        };
        if !rebuilds {
            let converted =
                |row: &Row| self.converted(table, row, 1).unwrap_or_else(|_| row.clone());
            state.records_mut(&old.indexes[0]).change_values(converted);
        }
        for index in old.indexes.iter().filter(|index| !stays(index.page)) {
            self.replace(state, index.page, Records::default());
        }
        for index in new.indexes.iter().filter(|index| !stays(index.page)) {
            self.replace(state, index.page, self.built(index, &rows)?);
        }
        if self.method.outdates_views {
            new.indexes.iter().for_each(|index| self.outdate_views(state, index.page));
        }
        let counters = &mut state.counters.edit()[table.index()];
        counters.hidden_key = counters.hidden_key.max(rows.len() as i64 + 1);
        if let Some((column, _)) = new.auto_increment {
            if self
                .change
                .table_actions()
                .any(|(_, action)| *action == TableAction::SetAutoIncrement)
            {
                counters.auto_increment =
                    self.after.schema().table(table).auto_increment_start.max(1).into();
            }
            let values =
                rows.iter().filter_map(|(_, version)| version.values[column.index()].as_integer());
            counters.auto_increment = counters.auto_increment.max(values.max().unwrap_or(0) + 1);
        }
        Ok(if self.method.work == Work::Copy { rows.len() } else { 0 })
    }

    fn built(&self, index: &IndexLayout, rows: &[(Key, Version)]) -> Result<Records, Failure> {
        let record = |(hidden, version): &(Key, Version)| {
            let mut record =
                Record::new(index.key(self.after.server(), &version.values, hidden)?);
            record
                .versions
                .extend(index.clustered.then(|| Version { writer: None, ..version.clone() }));
            record.restored = index.clustered && self.after.flavor.early_unlock_races_purge;
            Ok(record)
        };
        Ok(Records::of(index, rows.iter().map(record).collect::<Result<_, Failure>>()?))
    }

    /// The committed rows as they will be, each with the key that a table without one knows it by.
    fn checked_rows(&self, state: &State, table: TableId) -> Result<Vec<(Key, Version)>, Failure> {
        let (clustered, definition) =
            (self.before.layout.clustered(table), self.after.schema().table(table));
        let counted = self.after.layout.table(table).auto_increment.map(|(column, _)| column);
        let gains_counter = counted
            .filter(|column| !self.before.schema().table(table).column(*column).auto_increment);
        let (mut rows, mut next) = (Vec::new(), definition.auto_increment_start.max(1).into());
        for record in state.records(clustered).all(clustered) {
            let committed = record.newest_by(|writer| !state.is_open(writer));
            let Some(version) = committed.filter(|version| !version.deleted) else { continue };
            let mut values = self.converted(table, &version.values, rows.len() + 1)?;
            if let Some(column) = gains_counter {
                let number =
                    values[column.index()].as_integer().filter(|given| *given != 0).unwrap_or(next);
                let value = definition.column(column).ty.integer(number);
                Row::make_mut(&mut values)[column.index()] = value.ok_or_else(|| {
                    Failure::unmodelled("an AUTO_INCREMENT column that has run out")
                })?;
                next = next.max(number + 1);
            }
            self.check_row(definition, &values, Reached::InScan(rows.len() + 1))?;
            let position = || Key::from([Value::Int(rows.len() as i64 + 1)]);
            let hidden = if clustered.id.is_none() { record.key.clone() } else { position() };
            rows.push((hidden, Version { values, ..version.clone() }));
        }
        self.check_unique_keys(table, &rows)?;
        self.check_parents(state, table, &rows)?;
        Ok(rows)
    }

    /// One row under the new definition.
    pub fn converted(&self, table: TableId, old: &Row, row_number: usize) -> Result<Row, Failure> {
        let (server, definition) = (self.after.server(), self.after.schema().table(table));
        let computed = |expr: &Expr, row: &[Value], column: ColumnId| {
            let value = evaluate_at(server, expr, row, (&[], self.request.surroundings.clock))?;
            scalar::store(server, value, &expr.ty, definition.column(column), row_number)
        };
        let mut new = old.clone();
        for (_, action) in self.change.table_actions().filter(|(changed, _)| *changed == table) {
            let (column, value) = match *action {
                TableAction::Convert { column, ref value, .. } => (
                    column,
                    computed(value, old, column)
                        .map_err(|failure| errors::while_copying(self.after, failure))?,
                ),
                TableAction::DropColumn(column) => (column, Value::Null),
                TableAction::AddColumn { column, .. } => match definition.column(column) {
                    added if added.auto_increment || added.generated.is_some() => continue,
                    added => match &added.default {
                        Some(default) => (column, computed(default, &new, column)?),
                        None if added.not_null => {
                            (column, scalar::implicit_default(server, added)?)
                        }
                        None => (column, Value::Null),
                    },
                },
                _ => continue,
            };
            Row::make_mut(&mut new)[column.index()] = value;
        }
        for column in definition.shown_columns() {
            if let Some(generated) = &definition.column(column).generated {
                Row::make_mut(&mut new)[column.index()] =
                    computed(&generated.expr, &new.clone(), column)?;
            }
        }
        Ok(new)
    }

    pub fn check_row(&self, table: &Table, row: &[Value], reached: Reached) -> Result<(), Failure> {
        let is_missing = |id: &ColumnId| table.column(*id).not_null && row[id.index()].is_null();
        if let Some(column) = table.shown_columns().find(is_missing) {
            let (row_number, names_none) = match reached {
                Reached::InScan(number) => {
                    (number, self.after.flavor.sql_layer.names_no_null_column)
                }
                Reached::InLog => (1, true),
            };
            let in_innodb = self.method.work < Work::Copy && names_none;
            return Err(errors::null_in_alter(table.column(column), row_number, in_innodb).into());
        }
        let inputs = (self.after.server(), self.request.surroundings.clock);
        match exec::failed_check(inputs, table, row) {
            _ if self.method.work < Work::Copy => Ok(()),
            Ok(Some(check)) => Err(errors::check(self.after, table, check).into()),
            other => other.map(drop),
        }
    }

    /// The declared part of each row's key in the index, sorted.
    fn sorted_keys<'r>(
        &self,
        index: &IndexLayout,
        rows: impl Iterator<Item = &'r Row>,
    ) -> Result<Vec<Key>, Failure> {
        let key = |row: &Row| {
            Ok(index.key(self.after.server(), row, &[Value::Null])?[..index.declared].into())
        };
        let mut keys = rows.map(key).collect::<Result<Vec<Key>, Failure>>()?;
        sort::by(&mut keys, |left, right| index.compare(left, right));
        Ok(keys)
    }

    pub fn check_unique_keys(
        &self,
        table: TableId,
        rows: &[(Key, Version)],
    ) -> Result<(), Failure> {
        for index in self.after.layout.table(table).indexes.iter().filter(|index| index.unique) {
            let keys = self.sorted_keys(index, rows.iter().map(|(_, version)| &version.values))?;
            let is_duplicate = |pair: &&[Key]| {
                index.identifies(&pair[0]) && index.compare(&pair[0], &pair[1]).is_eq()
            };
            if let Some(pair) = keys.windows(2).find(is_duplicate) {
                return Err(errors::duplicate(self.after, index, &pair[1]).into());
            }
        }
        Ok(())
    }

    /// A copy checks each row's parents as an INSERT would.
    fn check_parents(
        &self,
        state: &State,
        table: TableId,
        rows: &[(Key, Version)],
    ) -> Result<(), Failure> {
        let (schema, layout) = (self.after.schema(), &self.after.layout);
        let keys = schema.table(table).foreign_keys.iter().zip(&layout.table(table).references);
        for (key, reference) in keys.filter(|_| self.method.work == Work::Copy) {
            let is_new = !self
                .before
                .schema()
                .table(table)
                .foreign_keys
                .iter()
                .any(|old| old.name == key.name);
            let index = layout.index(reference.parent_index);
            if !is_new
                && self.after.flavor.sql_layer.copy_checks_old_keys
                && state.has_writers_in(key.parent)
            {
                return Err(Failure::unmodelled(
                    "a copy of a table while rows of its parent are locked",
                ));
            }
            if !is_new || !self.after.program.enforces(key, self.request.origin) {
                continue;
            }
            let own = || rows.iter().map(|(_, version)| &version.values);
            let parents = match key.parent == table {
                true => self.sorted_keys(index, own())?,
                false => {
                    self.sorted_keys(index, self.before.committed(state, key.parent).iter())?
                }
            };
            for row in own() {
                let wanted: Vec<_> =
                    key.columns.iter().map(|column| row[column.index()].clone()).collect();
                if !wanted.iter().any(Value::is_null)
                    && parents.binary_search_by(|parent| index.compare(parent, &wanted)).is_err()
                {
                    return Err(errors::no_parent(schema, schema.table(table), key).into());
                }
            }
        }
        Ok(())
    }
}

fn edit_views(state: &mut State, mut edit: impl FnMut(&mut ReadView)) {
    for client in state.sessions.clients() {
        if state.sessions.of(client).view().is_some()
            && let Some(view) = &mut state.txn_mut(client).view
        {
            edit(view);
        }
    }
}

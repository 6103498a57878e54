//! What a write does to online DDL on its table.
//!
//! MySQL logs each change of a row as it is made, and replays the log on what it builds. So a row that breaks
//! the new rule fails the DDL even if its transaction rolls back. Once a new index has caught up, writes go
//! straight into it. A duplicate then marks it as corrupt, which also fails the DDL and not the writer.
//!
//! MariaDB logs a transaction's changes when it commits, and replays them one by one. So a rollback spares the DDL
//! there, but a later change that mends the row does not.
//!
//! Source: `row_log_online_op`, `row_log_table_apply`; MariaDB, `trx_t::apply_log`.

use std::collections::HashMap;

use simdb_models::error::Failure;
use simdb_models::id::{ClientId, TableId};
use simdb_models::protocol::Request;
use simdb_models::sql::{SchemaChange, Statement};
use simdb_models::value::{Row, Value};

use super::Stage;
use super::method::{Method, Work, altered_table};
use super::rows::{Migration, Reached};
use crate::innodb::errors;
use crate::innodb::kernel::Kernel;
use crate::innodb::layout::{IndexLayout, Key};
use crate::innodb::session::Activity;
use crate::innodb::storage::Version;

/// DDL that has begun its work on a table.
struct UnderWay<'m> {
    table: TableId,
    stage: Stage,
    change: &'m SchemaChange,
    request: Request,
}

impl<'m> Kernel<'m, '_> {
    fn under_way(&self, client: ClientId) -> Option<UnderWay<'m>> {
        let (progress, id) =
            self.change_of(client).filter(|(it, _)| it.stage != Stage::Starting)?;
        let (Statement::SchemaChange(change), Activity::Changing(request, _)) =
            (self.model.program.statement(id), &self.state.sessions.of(client).activity)
        else {
            return None;
        };
        let (table, request) = (altered_table(change)?, request.clone());
        Some(UnderWay { table, stage: progress.stage, change, request })
    }

    fn migration<'d>(&self, ddl: &'d UnderWay<'m>) -> Result<Migration<'d>, Failure> {
        let (before, after, change) = (self.model, self.root.at(ddl.change.leads_to), ddl.change);
        let method = Method::of(before, after, change)?;
        Ok(Migration { before, after, change, method, request: &ddl.request })
    }

    /// The writer is about to commit.
    pub fn log_commit_for_online_change(&mut self, writer: ClientId) {
        if !self.root.locks_names || self.model.flavor.sql_layer.logs_uncommitted_writes {
            return;
        }
        for client in self.state.sessions.clients() {
            if let Some(Err(failure)) = self.under_way(client).map(|ddl| self.replay(&ddl, writer))
            {
                self.change_mut(client).spoiled.get_or_insert(failure);
            }
        }
    }

    /// Makes each of the writer's changes to the committed rows, as the new definition has them.
    fn replay(&self, ddl: &UnderWay<'m>, writer: ClientId) -> Result<(), Failure> {
        let (table, clustered) = (ddl.table, self.model.layout.clustered(ddl.table));
        let changes = self.changes_in(clustered, writer);
        if changes.is_empty() {
            return Ok(());
        }
        let migration = self.migration(ddl)?;
        let converted = |version: &Version| {
            let values = migration.converted(table, &version.values, 1)?;
            Ok::<_, Failure>(Version { values, ..version.clone() })
        };
        let mut rows = Vec::new();
        for record in self.state.records(clustered).all(clustered) {
            let committed = record.newest_by(|by| !self.state.is_open(by));
            if let Some(version) = committed.filter(|version| !version.deleted) {
                rows.push((record.key.clone(), converted(version)?));
            }
        }
        for (key, version) in changes {
            rows.retain(|(known, _)| known != key);
            if !version.deleted {
                let (new, definition) =
                    (converted(version)?, migration.after.schema().table(table));
                migration.check_row(definition, &new.values, Reached::InLog)?;
                rows.push((key.clone(), new));
                migration.check_unique_keys(table, &rows)?;
            }
        }
        Ok(())
    }

    /// The versions that the writer's transaction has made in this index, oldest first.
    fn changes_in(&self, clustered: &IndexLayout, writer: ClientId) -> Vec<(&Key, &Version)> {
        let (mut changes, mut unread) = (Vec::new(), HashMap::new());
        let undone = self.state.txn(writer).undo.iter().rev();
        for undo in undone.filter(|undo| undo.page == clustered.page) {
            let record = self.state.row(clustered, &undo.key);
            let versions = unread.entry(&record.key).or_insert_with(|| record.versions.iter());
            changes.extend(versions.next_back().map(|version| (&record.key, version)));
        }
        changes.reverse();
        changes
    }

    /// The writer has just put this row into the table.
    pub fn log_for_online_change(
        &mut self,
        writer: ClientId,
        (table, row): (TableId, &Row),
    ) -> Result<(), Failure> {
        for client in self.state.sessions.clients() {
            let Some(ddl) = self.under_way(client).filter(|ddl| ddl.table == table) else {
                continue;
            };
            let migration = self.migration(&ddl)?;
            let is_live = ddl.stage == Stage::Ending && migration.method.work == Work::InPlace;
            match self.check_against(&migration, writer, (table, row), is_live) {
                Err(error @ Failure::Sql(_)) => {
                    _ = self.change_mut(client).spoiled.get_or_insert(error)
                }
                checked => checked?,
            }
        }
        Ok(())
    }

    fn check_against(
        &self,
        migration: &Migration<'_>,
        writer: ClientId,
        (table, row): (TableId, &Row),
        is_live: bool,
    ) -> Result<(), Failure> {
        let (before, after) = (migration.before, migration.after);
        migration.check_row(
            after.schema().table(table),
            &migration.converted(table, row, 1)?,
            Reached::InLog,
        )?;
        let key_in = |index: &IndexLayout, row: &Row| {
            index.key(after.server(), &migration.converted(table, row, 1)?, &[Value::Null])
        };
        let old = &before.layout.table(table).indexes;
        let is_new = |index: &&IndexLayout| !old.iter().any(|known| known.page == index.page);
        for index in after.layout.table(table).indexes.iter().filter(is_new) {
            let (key, mut holders) = (key_in(index, row)?, 0);
            for record in
                self.state.records(&old[0]).all(&old[0]).filter(|_| index.identifies(&key))
            {
                let has_key = |row: Option<&Row>| {
                    let own = row.and_then(|row| key_in(index, row).ok());
                    own.is_some_and(|own| index.compare(&own[..index.declared], &key).is_eq())
                };
                let settled = record.newest_by(|by| self.state.is_own_or_committed(writer, by));
                let has_it = has_key(record.newest().live_values());
                if is_live && has_it != has_key(settled.and_then(|version| version.live_values())) {
                    return Err(Failure::unmodelled(
                        "a wait in a unique index that is being built",
                    ));
                }
                holders += usize::from(has_it);
            }
            if holders > 1 && is_live {
                return Err(errors::duplicate_in_new_index(index).into());
            } else if holders > 1 {
                return Err(errors::duplicate(after, index, &key).into());
            }
        }
        Ok(())
    }
}

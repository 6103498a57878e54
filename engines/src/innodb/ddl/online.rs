//! What a write does to online DDL on its table.
//!
//! MySQL logs each change of a row as it is made, and replays the log on what it builds. So a row that breaks
//! the new rule fails the DDL even if its transaction rolls back. But once a new index has caught up, writes go
//! straight into it, and it is the writer who gets the error. MariaDB logs a transaction when it commits, so
//! there the last look at the committed rows decides.
//!
//! Source: `row_log_online_op`, `row_log_table_apply`.

use simdb_models::error::Failure;
use simdb_models::id::{ClientId, TableId};
use simdb_models::sql::Statement;
use simdb_models::value::{Row, Value};

use super::Stage;
use super::method::{Method, Work, altered_table};
use super::rows::Migration;
use crate::innodb::errors;
use crate::innodb::kernel::Kernel;
use crate::innodb::layout::IndexLayout;
use crate::innodb::session::Activity;

impl Kernel<'_, '_> {
    /// The writer has just put this row into the table. A plain write `may_fail` on a duplicate, where an
    /// upsert would go on to the other row.
    pub fn log_for_online_change(
        &mut self,
        writer: ClientId,
        (table, row): (TableId, &Row),
        may_fail: bool,
    ) -> Result<(), Failure> {
        for client in self.state.sessions.clients() {
            let Some((progress, id)) = self.change_of(client) else { continue };
            let (before, stage) = (self.model, progress.stage);
            let (Statement::SchemaChange(change), Activity::Changing(request, _)) =
                (before.program.statement(id), &self.state.sessions.of(client).activity)
            else {
                continue;
            };
            if stage == Stage::Starting || altered_table(change) != Some(table) {
                continue;
            }
            let after = self.root.at(change.leads_to);
            let migration = Migration {
                before,
                after,
                change,
                method: Method::of(before, after, change)?,
                request,
            };
            let is_live = stage == Stage::Ending && migration.method.work == Work::InPlace;
            match self.check_against(&migration, writer, (table, row), is_live) {
                Err(Failure::Sql(_)) if is_live && !may_fail => {
                    return Err(Failure::unmodelled(
                        "an upsert on a unique index that is being built",
                    ));
                }
                Err(Failure::Sql(error)) if !is_live => {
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
            1,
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
            if holders > 1 {
                return Err(errors::duplicate(after, index, &key).into());
            }
        }
        Ok(())
    }
}

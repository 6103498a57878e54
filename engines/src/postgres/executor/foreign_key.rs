//! Foreign keys are queries that the server runs for itself. They lock, wait and deadlock like any.
//!
//! A child holds its parent FOR KEY SHARE, which keeps out a DELETE or a change of key but lets other
//! updates pass. It looks with the transaction's snapshot, so it does not wait for a parent that is
//! still being inserted. A parent that goes must find every committed child, so it looks with a new
//! snapshot at every level. Source: `RI_FKey_check`, `ri_restrict`, `ri_PerformCheck`.

use simdb_models::error::Failure;
use simdb_models::event::LockReason;
use simdb_models::id::TableId;
use simdb_models::schema::ReferentialAction;
use simdb_models::sql::Operation;
use simdb_models::value::Row;

use super::open::locks_of;
use super::{Backend, Query};
use crate::exec::{self, ExecResult, subquery_rows};
use crate::postgres::errors;
use crate::postgres::flavor::KeyViolation;
use crate::postgres::key_queries::{KeyId, KeyQueries};
use crate::postgres::prepared::{InternalQuery, TableLock};

/// Picks one of a foreign key's queries.
type Pick = fn(&KeyQueries) -> Option<&InternalQuery>;

const FIND_PARENT: Pick = |queries| Some(&queries.find_parent);
const FIND_CHILD: Pick = |queries| Some(&queries.find_child);

impl Backend<'_> {
    /// A row of `table` names this parent.
    pub(super) fn require_parent(
        &mut self,
        (key, table): (KeyId, TableId),
        parent: &Row,
    ) -> ExecResult<()> {
        // The partitions are those of the newest catalog, so the server reads them with a new snapshot too.
        let is_partitioned =
            self.table(self.catalog.foreign_key(key).parent).partitioning.is_some();
        if self.run_internal((key, FIND_PARENT), parent.clone(), is_partitioned)? {
            return Ok(());
        }
        Err(errors::missing_parent(&self.table(table).name, &self.catalog.foreign_key(key).name)
            .into())
    }

    /// The key `old` of a parent in `table` has been changed to `new`, or deleted.
    pub(super) fn handle_children(
        &mut self,
        (key, table): (KeyId, TableId),
        old: &Row,
        new: Option<&Row>,
    ) -> ExecResult<()> {
        let definition = self.catalog.foreign_key(key);
        let (action, query): (_, Pick) = match new {
            Some(_) => (definition.on_update, |queries| queries.on_update.as_ref()),
            None => (definition.on_delete, |queries| queries.on_delete.as_ref()),
        };
        if query(self.catalog.key_queries(key)).is_some() {
            let keys =
                old.iter().chain(new.into_iter().flat_map(|new| new.iter())).cloned().collect();
            self.run_internal((key, query), keys, true)?;
            // The default value may be the very key that has gone, so SET DEFAULT is followed by
            // the check.
            if action != ReferentialAction::SetDefault {
                return Ok(());
            }
        }
        // Under NO ACTION the children are valid if another parent row now has the key.
        let restrict = action == ReferentialAction::Restrict;
        if (!restrict && self.run_internal((key, FIND_PARENT), old.clone(), true)?)
            || !self.run_internal((key, FIND_CHILD), old.clone(), true)?
        {
            return Ok(());
        }
        let violation = if restrict {
            self.server.flavor.restrict_violation
        } else {
            KeyViolation::FOREIGN_KEY
        };
        // Each partition of the parent has a numbered copy of the constraint.
        let family = self.catalog.program.schema.with_partitions(definition.parent);
        let name = match family.iter().position(|member| *member == table) {
            Some(number @ 1..) => format!("{}_{number}", definition.name),
            _ => definition.name.clone(),
        };
        let (parent, child) = (self.table(table), self.table(key.child));
        Err(errors::still_referenced(&parent.name, &child.name, &name, violation).into())
    }

    /// Runs a query as the transaction's next command, and says whether it gave a row.
    fn run_internal(
        &mut self,
        (key, pick): (KeyId, Pick),
        keys: Row,
        sees_new_rows: bool,
    ) -> ExecResult<bool> {
        let caller = self.catalog;
        let opened = self.open_tables(true, |catalog| {
            let key = match catalog.id == caller.id {
                true => Some(key),
                false => catalog.key_named(key.child, &caller.foreign_key(key).name),
            };
            let internal = key.and_then(|key| pick(catalog.key_queries(key)));
            let internal =
                internal.ok_or_else(|| Failure::unmodelled("a change to a foreign key in use"))?;
            let why = match internal.prepared.writes {
                true => LockReason::ForeignKeyAction,
                false => LockReason::ForeignKeyCheck,
            };
            let locks = locks_of(catalog, &internal.prepared, &keys).into_iter();
            Ok(((internal, why), locks.map(|lock| TableLock { why, ..lock }).collect()))
        });
        self.key_triggers += 1;
        let found = opened.and_then(|(InternalQuery { statement, prepared }, why)| {
            let frame = self.frame_for((statement, prepared), keys);
            let query = Query { for_foreign_key: Some(why), ..self.next_query(sees_new_rows) };
            self.nested(frame, query, |b| {
                b.start_query(prepared)?;
                match &statement.body {
                    Operation::Query(select) => Ok(!subquery_rows(b, select, 1)?.is_empty()),
                    Operation::Write(_) => exec::run_statement(b).map(|_| false),
                }
            })
        });
        self.key_triggers -= 1;
        self.catalog = caller;
        found
    }
}

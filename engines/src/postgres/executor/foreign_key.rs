//! Foreign keys are queries that the server runs for itself. They lock, wait and deadlock like any.
//!
//! A child holds its parent FOR KEY SHARE, which keeps out a DELETE or a change of key but lets other
//! updates pass. It looks with the transaction's snapshot, so it does not wait for a parent that is
//! still being inserted. A parent that goes must find every committed child, so it looks with a new
//! snapshot at every level. Source: `RI_FKey_check`, `ri_restrict`, `ri_PerformCheck`.

use simdb_models::event::LockReason;
use simdb_models::profile::Server;
use simdb_models::schema::ReferentialAction;
use simdb_models::sql::Operation;
use simdb_models::value::Row;

use super::{Backend, Frame, Query};
use crate::exec::{self, ExecResult, subquery_rows};
use crate::postgres::errors;
use crate::postgres::flavor::KeyViolation;
use crate::postgres::key_queries::KeyId;
use crate::postgres::prepared::InternalQuery;

impl<'a> Backend<'a> {
    pub(super) fn require_parent(&mut self, key: KeyId, parent: &Row) -> ExecResult<()> {
        if self.run_internal(&self.server.key_queries(key).find_parent, parent.clone(), false)? {
            return Ok(());
        }
        Err(errors::missing_parent(&self.table(key.child).name, &self.server.foreign_key(key).name)
            .into())
    }

    /// The parent's key `old` has been changed to `new`, or deleted.
    pub(super) fn handle_children(
        &mut self,
        key: KeyId,
        old: &Row,
        new: Option<&Row>,
    ) -> ExecResult<()> {
        let (definition, queries) = (self.server.foreign_key(key), self.server.key_queries(key));
        let (action, query) = match new {
            Some(_) => (definition.on_update, &queries.on_update),
            None => (definition.on_delete, &queries.on_delete),
        };
        if let Some(query) = query {
            let keys =
                old.iter().chain(new.into_iter().flat_map(|new| new.iter())).cloned().collect();
            self.run_internal(query, keys, true)?;
            // The default value may be the very key that has gone, so SET DEFAULT is followed by
            // the check.
            if action != ReferentialAction::SetDefault {
                return Ok(());
            }
        }
        // Under NO ACTION the children are valid if another parent row now has the key.
        let restrict = action == ReferentialAction::Restrict;
        if (!restrict && self.run_internal(&queries.find_parent, old.clone(), true)?)
            || !self.run_internal(&queries.find_child, old.clone(), true)?
        {
            return Ok(());
        }
        let (parent, child) = (self.table(definition.parent), self.table(key.child));
        let violation = if restrict {
            self.server.flavor.restrict_violation
        } else {
            KeyViolation::FOREIGN_KEY
        };
        Err(errors::still_referenced(&parent.name, &child.name, &definition.name, violation).into())
    }

    /// Runs a query as the transaction's next command, and says whether it gave a row.
    fn run_internal(
        &mut self,
        internal: &'a InternalQuery,
        keys: Row,
        sees_new_rows: bool,
    ) -> ExecResult<bool> {
        let InternalQuery { statement, prepared } = internal;
        let inputs = (keys, self.frame.surroundings.clone());
        let frame = Frame::new(Server::Postgres, (statement, &prepared.plan), self.origin, inputs);
        let why = if prepared.writes {
            LockReason::ForeignKeyAction
        } else {
            LockReason::ForeignKeyCheck
        };
        let query = Query { for_foreign_key: Some(why), ..self.next_query(sees_new_rows) };
        self.nested(frame, query, |b| {
            b.start_query(prepared)?;
            match &statement.body {
                Operation::Query(select) => Ok(!subquery_rows(b, select, 1)?.is_empty()),
                Operation::Write(_) => exec::run_statement(b).map(|_| false),
            }
        })
    }
}

//! The checks and actions that follow a statement: foreign keys and deferrable unique constraints.
//!
//! The server makes them AFTER triggers. They run in row order once the statement has written all its
//! rows, or at COMMIT if deferred. What a cascade sets off joins the end of the same queue.
//! Source: `AfterTriggerSaveEvent`, `AfterTriggerEndQuery`, `AfterTriggerFireDeferred`.

use std::sync::Arc;

use simdb_models::id::{ColumnId, IndexId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::{Deferral, ReferentialAction};
use simdb_models::value::{Row, Value};

use super::unique::Key;
use super::{Backend, Tuple};
use crate::exec::{ExecResult, Resumable, index_key};
use crate::postgres::errors;
use crate::postgres::key_queries::KeyId;
use crate::postgres::storage::Tid;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trigger {
    /// This version's entry met a possible duplicate.
    Unique { table: TableId, index: IndexId, tid: Tid },
    /// This version of a child names a parent.
    Reference { key: KeyId, tid: Tid, parent: Row },
    /// A parent's key was changed to `new`, or deleted.
    ParentGone { key: KeyId, old: Row, new: Option<Row> },
}

fn pick(row: &Row, columns: &[ColumnId]) -> Row {
    columns.iter().map(|column| row[column.index()].clone()).collect()
}

fn has_null(key: &Row) -> bool {
    key.iter().any(Value::is_null)
}

impl<'a> Backend<'a> {
    /// One row's triggers fire in the order of their names: a primary key's, then the parent's side,
    /// the child's side, and other unique constraints.
    pub(super) fn queue_triggers(
        &mut self,
        table: TableId,
        old: Option<&Tuple>,
        new: Option<(Tid, &Row)>,
        rechecks: Vec<Trigger>,
    ) {
        let definition = self.table(table);
        let (primary, others): (Vec<_>, Vec<_>) = rechecks.into_iter().partition(
            |recheck| matches!(recheck, Trigger::Unique { index, .. } if definition.index_at(*index).primary),
        );
        self.triggers.extend(primary);
        for &(child, position) in &definition.referenced_by {
            let key = KeyId { child, position };
            let columns = &self.server.foreign_key(key).parent_columns;
            let Some(old) = old.map(|old| pick(&old.values, columns)) else { break };
            let new = new.map(|(_, values)| pick(values, columns));
            if !has_null(&old) && new.as_ref() != Some(&old) {
                self.triggers.push_back(Trigger::ParentGone { key, old, new });
            }
        }
        for (position, foreign_key) in definition.foreign_keys.iter().enumerate() {
            let Some((tid, values)) = new else { break };
            let parent = pick(values, &foreign_key.columns);
            // The check of the transaction's own version will be skipped, now that it is overwritten.
            let is_checked =
                |old: &Tuple| !old.is_own && pick(&old.values, &foreign_key.columns) == parent;
            if !has_null(&parent) && !old.is_some_and(is_checked) {
                self.triggers.push_back(Trigger::Reference {
                    key: KeyId { child: table, position },
                    tid,
                    parent,
                });
            }
        }
        self.triggers.extend(others);
    }

    pub(super) fn fire_triggers(&mut self) -> ExecResult<()> {
        while let Some(trigger) = self.triggers.pop_front() {
            let is_deferred = self.constraint(&trigger).1 != Deferral::NotDeferrable
                && self.once(|b| {
                    let is_deferred = b.is_deferred(&trigger);
                    let deferred = &mut b.state.transaction_mut(b.client).constraints.deferred;
                    deferred.extend(is_deferred.then(|| trigger.clone()));
                    Ok(is_deferred)
                })?;
            if !is_deferred {
                self.fire(&trigger)?;
            }
        }
        Ok(())
    }

    /// Runs the deferred checks at COMMIT. They only read, so they set off no further triggers.
    pub(super) fn fire_deferred(&mut self) -> ExecResult<()> {
        let due = self.once(|b| {
            Ok(std::mem::take(&mut b.state.transaction_mut(b.client).constraints.deferred))
        })?;
        due.iter().try_for_each(|trigger| self.fire(trigger))
    }

    /// SET CONSTRAINTS, of all constraints if it has no names. Those that become immediate are
    /// checked now.
    pub(super) fn set_constraints(&mut self, names: &[Arc<str>], deferred: bool) -> ExecResult<()> {
        for name in names {
            match self.server.deferral_of(name) {
                None => return Err(errors::no_constraint(name).into()),
                Some(Deferral::NotDeferrable) if deferred => {
                    return Err(errors::not_deferrable(name).into());
                }
                Some(_) => {}
            }
        }
        let due: Vec<Trigger> = self.once(|b| {
            let constraints = &mut b.state.transaction_mut(b.client).constraints;
            if names.is_empty() {
                (constraints.all_deferred, constraints.named) = (Some(deferred), Vec::new());
            }
            constraints.named.extend(names.iter().map(|name| (name.clone(), deferred)));
            let pending = std::mem::take(&mut constraints.deferred);
            let (later, due) = pending.into_iter().partition(|trigger| b.is_deferred(trigger));
            b.state.transaction_mut(b.client).constraints.deferred = later;
            Ok(due)
        })?;
        due.iter().try_for_each(|trigger| self.fire(trigger))
    }

    /// The name of the trigger's constraint, and when it is due. Actions cannot be deferred.
    fn constraint(&self, trigger: &Trigger) -> (&'a str, Deferral) {
        let (key, can_wait) = match trigger {
            Trigger::Unique { table, index, .. } => {
                let index = self.table(*table).index_at(*index);
                return (&index.name, index.deferral);
            }
            Trigger::Reference { key, .. } => (self.server.foreign_key(*key), true),
            Trigger::ParentGone { key, new, .. } => {
                let key = self.server.foreign_key(*key);
                let action = if new.is_some() { key.on_update } else { key.on_delete };
                (key, action == ReferentialAction::NoAction)
            }
        };
        (&key.name, if can_wait { key.deferral } else { Deferral::NotDeferrable })
    }

    fn is_deferred(&self, trigger: &Trigger) -> bool {
        let (name, deferral) = self.constraint(trigger);
        let constraints = &self.state.transaction(self.client).constraints;
        let named = constraints.named.iter().rfind(|(known, _)| **known == *name);
        let chosen = named.map(|(_, deferred)| *deferred).or(constraints.all_deferred);
        chosen.unwrap_or(deferral == Deferral::InitiallyDeferred)
    }

    fn fire(&mut self, trigger: &Trigger) -> ExecResult<()> {
        match trigger {
            Trigger::Unique { table, index, tid } => self.recheck_unique(*table, *index, *tid),
            Trigger::Reference { key, tid, parent } => {
                let is_live =
                    self.once(|b| Ok(b.state.heap(key.child).version(*tid).overwrite().is_none()))?;
                if is_live { self.require_parent(*key, parent) } else { Ok(()) }
            }
            Trigger::ParentGone { key, old, new } => self.handle_children(*key, old, new.as_ref()),
        }
    }

    /// Source: `unique_key_recheck`.
    fn recheck_unique(&mut self, table: TableId, index: IndexId, tid: Tid) -> ExecResult<()> {
        let live =
            self.once(|b| Ok(b.first_live(table, tid).map(|(live, _)| b.found(table, live))))?;
        let definition = self.table(table).index_at(index);
        let key =
            live.map(|live| index_key(Server::Postgres, definition, &live.values)).transpose()?;
        let Some(values) = key.flatten() else { return Ok(()) };
        let key = Key { table, index, values: &values };
        let search = self.attempt(|b| b.check_key(key, Some(tid)))?;
        self.require_free(key, search)
    }
}

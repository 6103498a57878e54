//! AFTER triggers: the user's, and those by which the server checks foreign keys and deferrable unique
//! constraints.
//!
//! They run in row order once the statement has written all its rows, or at COMMIT if deferred. What a
//! cascade sets off joins the end of the same queue, but each statement of a routine has its own.
//! Source: `AfterTriggerSaveEvent`, `AfterTriggerEndQuery`, `AfterTriggerFireDeferred`.

use std::collections::VecDeque;
use std::sync::Arc;

use simdb_models::id::{ColumnId, IndexId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::{Deferral, ReferentialAction, Timing, TriggerEvent};
use simdb_models::sort;
use simdb_models::sql::Write;
use simdb_models::value::{Row, Value};

use super::before::{event_of, events_of};
use super::unique::Key;
use super::{Backend, Frame, Tuple};
use crate::exec::{ExecResult, Resumable};
use crate::postgres::errors;
use crate::postgres::key_queries::KeyId;
use crate::postgres::storage::Tid;
use crate::routine::{self, Firing};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trigger {
    /// This version's entry met a possible duplicate.
    Unique { table: TableId, index: IndexId, tid: Tid },
    /// This version of a child names a parent.
    Reference { key: KeyId, tid: Tid, parent: Row },
    /// A parent's key was changed to `new`, or deleted.
    ParentGone { key: KeyId, old: Row, new: Option<Row> },
    /// The trigger at this position of the table's. One for a whole statement has no rows.
    User {
        table: TableId,
        position: usize,
        old: Option<Row>,
        new: Option<Row>,
        /// A position in [`AfterTriggers::changes`].
        changes: Option<usize>,
    },
}

/// What is to fire when one query ends.
#[derive(Default)]
pub struct AfterTriggers {
    /// Those that are known not to be deferred.
    due: VecDeque<Trigger>,
    /// Those that came after them.
    queued: Vec<Trigger>,
    changes: Vec<Changes>,
}

/// The changes of one kind that a query has made to a table. Source: `AfterTriggersTableData`.
struct Changes {
    on: (TableId, TriggerEvent),
    has_begun: bool,
    /// A trigger has been shown its rows, so any more count as those of another statement.
    is_closed: bool,
    old_rows: Vec<Row>,
    new_rows: Vec<Row>,
}

impl AfterTriggers {
    fn open_changes(&mut self, on: (TableId, TriggerEvent)) -> usize {
        let open = self.changes.iter().position(|changes| changes.on == on && !changes.is_closed);
        open.unwrap_or_else(|| {
            let (old_rows, new_rows) = Default::default();
            self.changes.push(Changes {
                on,
                has_begun: false,
                is_closed: false,
                old_rows,
                new_rows,
            });
            self.changes.len() - 1
        })
    }

    /// False if such changes have begun before.
    pub fn begin_statement(&mut self, on: (TableId, TriggerEvent)) -> bool {
        let at = self.open_changes(on);
        !std::mem::replace(&mut self.changes[at].has_begun, true)
    }

    /// A statement trigger fires once, after the last of the changes.
    /// Source: `cancel_prior_stmt_triggers`.
    fn cancel_statement_triggers(&mut self, at: usize) {
        let stays = |trigger: &Trigger| !matches!(trigger, Trigger::User { old: None, new: None, changes, .. } if *changes == Some(at));
        self.due.retain(stays);
        self.queued.retain(stays);
    }
}

fn pick(row: &Row, columns: &[ColumnId]) -> Row {
    columns.iter().map(|column| row[column.index()].clone()).collect()
}

fn has_null(key: &Row) -> bool {
    key.iter().any(Value::is_null)
}

impl<'a> Backend<'a> {
    /// Queues the triggers of one written row, in the order of their names.
    pub(super) fn queue_triggers(
        &mut self,
        (write, table): (&Write, TableId),
        old: Option<&Tuple>,
        new: Option<(Tid, &Row)>,
        mut triggers: Vec<Trigger>,
    ) -> ExecResult<()> {
        triggers.extend(self.key_triggers(table, old, new));
        let (old, new) = (old.map(|old| &old.values), new.map(|(_, values)| values));
        let changes = self.capture(write, old, new);
        for (position, trigger) in self.triggers((table, event_of(old, new)), Timing::After, true) {
            if self.is_enabled(
                Some(write),
                (table, trigger),
                Firing { old, new, ..Firing::default() },
            )? {
                let changes = changes.filter(|_| trigger.has_transition_tables);
                let (old, new) = (old.cloned(), new.cloned());
                triggers.push(Trigger::User { table, position, old, new, changes });
            }
        }
        sort::by_key(&mut triggers, |trigger| self.name_of(trigger));
        self.after.queued.extend(triggers);
        Ok(())
    }

    /// The server ends the names of its own triggers with a number that grows.
    fn name_of(&self, trigger: &Trigger) -> &'a str {
        match *trigger {
            Trigger::Unique { table, index, .. } if self.table(table).index_at(index).primary => {
                "PK_ConstraintTrigger_"
            }
            Trigger::Unique { .. } => "Unique_ConstraintTrigger_",
            Trigger::ParentGone { .. } => "RI_ConstraintTrigger_a_",
            Trigger::Reference { .. } => "RI_ConstraintTrigger_c_",
            Trigger::User { table, position, .. } => &self.table(table).triggers[position].name,
        }
    }

    /// Adds the row to the transition tables, if a trigger has any.
    fn capture(&mut self, write: &Write, old: Option<&Row>, new: Option<&Row>) -> Option<usize> {
        let triggers = &self.table(write.table).triggers;
        triggers.iter().find(|trigger| trigger.has_transition_tables)?;
        let at = self.after.open_changes((write.table, event_of(old, new)));
        self.after.changes[at].old_rows.extend(old.cloned());
        self.after.changes[at].new_rows.extend(new.cloned());
        Some(at)
    }

    /// Source: `fireASTriggers`.
    pub(super) fn queue_after_statement(&mut self, write: &Write) -> ExecResult<()> {
        let table = write.table;
        if self.table(table).triggers.is_empty() {
            return Ok(());
        }
        for event in events_of(write).into_iter().rev() {
            let at = self.after.open_changes((table, event));
            self.after.cancel_statement_triggers(at);
            for (position, trigger) in self.triggers((table, event), Timing::After, false) {
                if self.is_enabled(Some(write), (table, trigger), Firing::default())? {
                    let (old, new, changes) = (None, None, Some(at));
                    self.after.queued.push(Trigger::User { table, position, old, new, changes });
                }
            }
        }
        Ok(())
    }

    /// What the foreign keys must check or do about one written row.
    fn key_triggers(
        &self,
        table: TableId,
        old: Option<&Tuple>,
        new: Option<(Tid, &Row)>,
    ) -> Vec<Trigger> {
        let (definition, mut triggers) = (self.table(table), Vec::new());
        for &(child, position) in &definition.referenced_by {
            let key = KeyId { child, position };
            let columns = &self.server.foreign_key(key).parent_columns;
            let Some(old) = old.map(|old| pick(&old.values, columns)) else { break };
            let new = new.map(|(_, values)| pick(values, columns));
            if !has_null(&old) && new.as_ref() != Some(&old) {
                triggers.push(Trigger::ParentGone { key, old, new });
            }
        }
        for (position, foreign_key) in definition.foreign_keys.iter().enumerate() {
            let Some((tid, values)) = new else { break };
            let parent = pick(values, &foreign_key.columns);
            // The check of the transaction's own version will be skipped, now that it is overwritten.
            let is_checked =
                |old: &Tuple| !old.is_own && pick(&old.values, &foreign_key.columns) == parent;
            if !has_null(&parent) && !old.is_some_and(is_checked) {
                triggers.push(Trigger::Reference {
                    key: KeyId { child: table, position },
                    tid,
                    parent,
                });
            }
        }
        triggers
    }

    pub(super) fn fire_triggers(&mut self) -> ExecResult<()> {
        while !self.after.queued.is_empty() {
            for trigger in std::mem::take(&mut self.after.queued) {
                if !self.defers(&trigger)? {
                    self.after.due.push_back(trigger);
                }
            }
            while let Some(trigger) = self.after.due.pop_front() {
                self.fire(&trigger)?;
            }
        }
        Ok(())
    }

    /// Puts the trigger off until COMMIT, if its constraint is deferred now.
    fn defers(&mut self, trigger: &Trigger) -> ExecResult<bool> {
        Ok(self.constraint(trigger).1 != Deferral::NotDeferrable
            && self.once(|b| {
                let is_deferred = b.is_deferred(trigger);
                let deferred = &mut b.state.transaction_mut(b.client).constraints.deferred;
                deferred.extend(is_deferred.then(|| trigger.clone()));
                Ok(is_deferred)
            })?)
    }

    /// Fires the deferred triggers at COMMIT, and then those that they have deferred in turn.
    pub(super) fn fire_deferred(&mut self) -> ExecResult<()> {
        loop {
            let due: Vec<Trigger> = self.once(|b| {
                Ok(std::mem::take(&mut b.state.transaction_mut(b.client).constraints.deferred))
            })?;
            self.fire_late(&due)?;
            if !due.iter().any(|trigger| matches!(trigger, Trigger::User { .. })) {
                return Ok(());
            }
        }
    }

    /// Fires triggers whose own statements have ended. A STABLE function needs a snapshot to borrow,
    /// so they get a new one.
    fn fire_late(&mut self, due: &[Trigger]) -> ExecResult<()> {
        let fire_all = |b: &mut Self| due.iter().try_for_each(|trigger| b.fire(trigger));
        if !due.iter().any(|trigger| matches!(trigger, Trigger::User { .. })) {
            return fire_all(self);
        }
        let (empty, query) = (&self.server.empty_query, self.next_query(false));
        let inputs = (Row::default(), self.frame.surroundings.clone());
        let frame = Frame::new(
            Server::Postgres,
            (&empty.statement, &empty.prepared.plan),
            self.origin,
            inputs,
        );
        self.nested(frame, query, |b| {
            if query.takes_snapshot {
                b.once(|b| {
                    b.state.take_snapshot(b.client, query.slot);
                    Ok(())
                })?;
            }
            fire_all(b)
        })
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
        self.fire_late(&due)
    }

    /// The name of the trigger's constraint, and when it is due. Actions cannot be deferred.
    fn constraint(&self, trigger: &Trigger) -> (&'a str, Deferral) {
        let (key, can_wait) = match trigger {
            Trigger::Unique { table, index, .. } => {
                let index = self.table(*table).index_at(*index);
                return (&index.name, index.deferral);
            }
            Trigger::User { table, position, .. } => {
                let trigger = &self.table(*table).triggers[*position];
                return (&trigger.name, trigger.deferral);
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
            Trigger::Reference { key, .. } | Trigger::ParentGone { key, .. }
                if !self.server.program.enforces(self.server.foreign_key(*key), self.origin) =>
            {
                Ok(())
            }
            Trigger::Unique { table, index, tid } => self.recheck_unique(*table, *index, *tid),
            Trigger::Reference { key, tid, parent } => {
                let is_live =
                    self.once(|b| Ok(b.state.heap(key.child).version(*tid).overwrite().is_none()))?;
                if is_live { self.require_parent(*key, parent) } else { Ok(()) }
            }
            Trigger::ParentGone { key, old, new } => self.handle_children(*key, old, new.as_ref()),
            Trigger::User { table, position, old, new, changes } => {
                let table = self.table(*table);
                let trigger = &table.triggers[*position];
                let (mut old_rows, mut new_rows) = (Vec::new(), Vec::new());
                if let Some(at) = changes.filter(|_| trigger.has_transition_tables) {
                    let changes = &mut self.after.changes[at];
                    changes.is_closed = true;
                    (old_rows, new_rows) = (changes.old_rows.clone(), changes.new_rows.clone());
                }
                let (old, new) = (old.as_ref(), new.as_ref());
                let firing = Firing { old, new, old_rows: &old_rows, new_rows: &new_rows };
                routine::fire(self, table, trigger, firing).map(|_| ())
            }
        }
    }

    /// Source: `unique_key_recheck`.
    fn recheck_unique(&mut self, table: TableId, index: IndexId, tid: Tid) -> ExecResult<()> {
        let live =
            self.once(|b| Ok(b.first_live(table, tid).map(|(live, _)| b.found(table, live))))?;
        let definition = self.table(table).index_at(index);
        let key = live.map(|live| self.index_key(definition, &live.values)).transpose()?;
        let Some(values) = key.flatten() else { return Ok(()) };
        let key = Key { table, index, values: &values };
        let search = self.attempt(|b| b.check_key(key, Some(tid)))?;
        self.require_free(key, search)
    }
}

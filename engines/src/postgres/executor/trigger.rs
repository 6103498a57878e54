//! AFTER triggers: the user's, and those by which the server checks foreign keys and deferrable unique
//! constraints.
//!
//! They run in row order once the statement has written all its rows, or at COMMIT if deferred. What a
//! cascade sets off joins the end of the same queue, but each statement of a routine has its own.
//! Source: `AfterTriggerSaveEvent`, `AfterTriggerEndQuery`, `AfterTriggerFireDeferred`.

use std::collections::VecDeque;
use std::sync::Arc;

use simdb_models::id::{CatalogId, ColumnId, IndexId, TableId};
use simdb_models::schema::{Deferral, ReferentialAction, Timing, TriggerEvent};
use simdb_models::sort;
use simdb_models::sql::Write;
use simdb_models::value::{Row, Value};

use super::before::{event_of, events_of};
use super::unique::Key;
use super::{Backend, Tuple};
use crate::exec::{ExecResult, Resumable};
use crate::postgres::alteration::{Alteration, Altered};
use crate::postgres::errors;
use crate::postgres::key_queries::KeyId;
use crate::postgres::storage::Tid;
use crate::routine::{self, Firing};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trigger {
    /// This version's entry met a possible duplicate.
    Unique { table: TableId, index: IndexId, tid: Tid },
    /// This version of a child names a parent.
    Reference { key: KeyId, table: TableId, tid: Tid, parent: Row },
    /// A parent's key was changed to `new`, or deleted.
    ParentGone { key: KeyId, table: TableId, old: Row, new: Option<Row> },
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

/// A trigger that has been queued, and the catalog in which its positions count.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Deferred {
    catalog: CatalogId,
    trigger: Trigger,
}

impl Deferred {
    /// The table whose row set it off.
    pub fn table(&self) -> TableId {
        let (Trigger::Unique { table, .. }
        | Trigger::Reference { table, .. }
        | Trigger::ParentGone { table, .. }
        | Trigger::User { table, .. }) = self.trigger;
        table
    }

    fn is_users(&self) -> bool {
        matches!(self.trigger, Trigger::User { .. })
    }
}

/// One row that has been written.
pub struct Written<'r> {
    pub table: TableId,
    pub old: Option<&'r Tuple>,
    pub new: Option<(Tid, &'r Row)>,
    /// For the deferrable constraints whose entries met a possible duplicate.
    pub rechecks: Vec<Trigger>,
    /// It is the DELETE or the INSERT by which an UPDATE takes a row to another partition.
    pub is_move: bool,
}

/// What is to fire when one query ends.
#[derive(Default)]
pub struct AfterTriggers {
    /// Those that are known not to be deferred.
    due: VecDeque<Deferred>,
    /// Those that came after them.
    queued: Vec<Deferred>,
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
        let stays = |queued: &Deferred| match queued.trigger {
            Trigger::User { old: None, new: None, changes, .. } => changes != Some(at),
            _ => true,
        };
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
    pub(super) fn queue_triggers(&mut self, write: &Write, written: Written<'_>) -> ExecResult<()> {
        let Written { table, old, new, rechecks: mut triggers, is_move } = written;
        // To the foreign keys of a partitioned table a move is an update, and comes afterwards.
        let keys = self.catalog.keys_to(table);
        let keys = keys.filter(|&key| !is_move || self.catalog.foreign_key(key).parent == table);
        let (old_row, new_row) = (old.map(|old| &old.values), new.map(|(_, values)| values));
        triggers.extend(keys.filter_map(|key| self.parent_gone((key, table), old_row?, new_row)));
        triggers.extend(
            self.catalog.keys_from(table).filter_map(|key| self.reference((key, table), old, new?)),
        );
        let changes = if is_move { None } else { self.capture(write, old_row, new_row) };
        let on = (table, event_of(old_row, new_row));
        for (position, trigger) in self.triggers(on, Timing::After, true) {
            let [old, new] =
                [old_row, new_row].map(|row| Some(self.without_generated(table, row?, false)));
            let firing = Firing { old: old.as_ref(), new: new.as_ref(), ..Firing::default() };
            if self.is_enabled(Some(write), (table, trigger), firing)? {
                let changes = changes.filter(|_| trigger.has_transition_tables);
                triggers.push(Trigger::User { table, position, old, new, changes });
            }
        }
        sort::by_key(&mut triggers, |trigger| self.name_of(trigger));
        triggers.into_iter().for_each(|trigger| self.queue(trigger));
        Ok(())
    }

    /// A row has gone from the partition `from` to another. Source: `ExecCrossPartitionUpdateForeignKey`.
    pub(super) fn queue_move(&mut self, write: &Write, from: TableId, old: &Row, new: &Row) {
        self.capture(write, Some(old), Some(new));
        let catalog = self.catalog;
        for key in catalog.keys_to(from).filter(|&key| catalog.foreign_key(key).parent != from) {
            if let Some(trigger) =
                self.parent_gone((key, catalog.foreign_key(key).parent), old, Some(new))
            {
                self.queue(trigger);
            }
        }
    }

    fn queue(&mut self, trigger: Trigger) {
        self.after.queued.push(Deferred { catalog: self.catalog.id, trigger });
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
                    self.queue(Trigger::User { table, position, old, new, changes });
                }
            }
        }
        Ok(())
    }

    fn parent_gone(
        &self,
        (key, table): (KeyId, TableId),
        old: &Row,
        new: Option<&Row>,
    ) -> Option<Trigger> {
        let columns = &self.catalog.foreign_key(key).parent_columns;
        let (old, new) = (pick(old, columns), new.map(|new| pick(new, columns)));
        (!has_null(&old) && new.as_ref() != Some(&old)).then_some(Trigger::ParentGone {
            key,
            table,
            old,
            new,
        })
    }

    fn reference(
        &self,
        (key, table): (KeyId, TableId),
        old: Option<&Tuple>,
        (tid, values): (Tid, &Row),
    ) -> Option<Trigger> {
        let columns = &self.catalog.foreign_key(key).columns;
        let parent = pick(values, columns);
        // The check of the transaction's own version will be skipped, now that it is overwritten.
        let is_checked = old.is_some_and(|old| !old.is_own && pick(&old.values, columns) == parent);
        (!has_null(&parent) && !is_checked).then_some(Trigger::Reference {
            key,
            table,
            tid,
            parent,
        })
    }

    pub(super) fn fire_triggers(&mut self) -> ExecResult<()> {
        while !self.after.queued.is_empty() {
            for queued in std::mem::take(&mut self.after.queued) {
                if !self.defers(&queued)? {
                    self.after.due.push_back(queued);
                }
            }
            while let Some(due) = self.after.due.pop_front() {
                self.fire_queued(&due)?;
            }
        }
        Ok(())
    }

    /// Puts the trigger off until COMMIT, if its constraint is deferred now.
    fn defers(&mut self, queued: &Deferred) -> ExecResult<bool> {
        Ok(self.constraint(queued).1 != Deferral::NotDeferrable
            && self.once(|b| {
                let is_deferred = b.is_deferred(queued);
                let deferred = &mut b.state.transaction_mut(b.client).constraints.deferred;
                deferred.extend(is_deferred.then(|| queued.clone()));
                Ok(is_deferred)
            })?)
    }

    /// Fires the deferred triggers at COMMIT, and then those that they have deferred in turn.
    pub(super) fn fire_deferred(&mut self) -> ExecResult<()> {
        loop {
            let due: Vec<Deferred> = self.once(|b| {
                Ok(std::mem::take(&mut b.state.transaction_mut(b.client).constraints.deferred))
            })?;
            self.fire_late(&due)?;
            if !due.iter().any(Deferred::is_users) {
                return Ok(());
            }
        }
    }

    /// Fires triggers whose own statements have ended. A STABLE function needs a snapshot to borrow,
    /// so they get a new one.
    fn fire_late(&mut self, due: &[Deferred]) -> ExecResult<()> {
        let fire_all = |b: &mut Self| due.iter().try_for_each(|one| b.fire_queued(one));
        if due.iter().any(Deferred::is_users) {
            self.with_snapshot(false, fire_all)
        } else {
            fire_all(self)
        }
    }

    fn fire_queued(&mut self, Deferred { catalog, trigger }: &Deferred) -> ExecResult<()> {
        let caller = std::mem::replace(&mut self.catalog, self.server.in_catalog(*catalog));
        let result = self.fire(trigger);
        self.catalog = caller;
        result
    }

    /// SET CONSTRAINTS, of all constraints if it has no names. Those that become immediate are
    /// checked now.
    pub(super) fn set_constraints(&mut self, names: &[Arc<str>], deferred: bool) -> ExecResult<()> {
        for name in names {
            match self.catalog.deferral_of(name) {
                None => return Err(errors::no_constraint(name).into()),
                Some(Deferral::NotDeferrable) if deferred => {
                    return Err(errors::not_deferrable(name).into());
                }
                Some(_) => {}
            }
        }
        let due: Vec<Deferred> = self.once(|b| {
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
    fn constraint(&self, queued: &Deferred) -> (&'a str, Deferral) {
        let catalog = self.server.in_catalog(queued.catalog);
        let (key, can_wait) = match &queued.trigger {
            Trigger::Unique { table, index, .. } => {
                let index = catalog.table(*table).index_at(*index);
                return (&index.name, index.deferral);
            }
            Trigger::User { table, position, .. } => {
                let trigger = &catalog.table(*table).triggers[*position];
                return (&trigger.name, trigger.deferral);
            }
            Trigger::Reference { key, .. } => (catalog.foreign_key(*key), true),
            Trigger::ParentGone { key, new, .. } => {
                let key = catalog.foreign_key(*key);
                let action = if new.is_some() { key.on_update } else { key.on_delete };
                (key, action == ReferentialAction::NoAction)
            }
        };
        (&key.name, if can_wait { key.deferral } else { Deferral::NotDeferrable })
    }

    fn is_deferred(&self, trigger: &Deferred) -> bool {
        let (name, deferral) = self.constraint(trigger);
        let constraints = &self.state.transaction(self.client).constraints;
        let named = constraints.named.iter().rfind(|(known, _)| **known == *name);
        let chosen = named.map(|(_, deferred)| *deferred).or(constraints.all_deferred);
        chosen.unwrap_or(deferral == Deferral::InitiallyDeferred)
    }

    fn fire(&mut self, trigger: &Trigger) -> ExecResult<()> {
        match trigger {
            Trigger::Reference { key, .. } | Trigger::ParentGone { key, .. }
                if !self.catalog.program.enforces(self.catalog.foreign_key(*key), self.origin) =>
            {
                Ok(())
            }
            Trigger::Unique { table, index, tid } => self.recheck_unique(*table, *index, *tid),
            Trigger::Reference { key, table, tid, parent } => {
                let is_live =
                    self.once(|b| Ok(b.state.heap(*table).version(*tid).overwrite().is_none()))?;
                if is_live { self.require_parent((*key, *table), parent) } else { Ok(()) }
            }
            Trigger::ParentGone { key, table, old, new } => {
                self.handle_children((*key, *table), old, new.as_ref())
            }
            Trigger::User { table, position, old, new, changes } => {
                let trigger = &self.table(*table).triggers[*position];
                if self.server.contested.by_ddl
                    && self.once(|b| b.has_dropped(*table, &trigger.name))?
                {
                    return Ok(());
                }
                let table = self.table(*table);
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

    /// Whether the transaction has dropped this trigger, whose events then go with it.
    fn has_dropped(&self, table: TableId, name: &str) -> ExecResult<bool> {
        let drops_trigger = |own: &Alteration| match own.what {
            Altered::Catalog { statement, bound_for } => {
                let change = self.server.in_catalog(bound_for).schema_change(statement);
                change.is_some_and(|change| &*change.command == "DROP TRIGGER")
            }
            _ => false,
        };
        let now = self.server.catalog_of(self.state, self.client)?.table(table);
        Ok(self.state.transaction(self.client).alterations.iter().any(drops_trigger)
            && now.triggers.iter().all(|trigger| trigger.name != name))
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

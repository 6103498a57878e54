//! DDL as a step.
//!
//! DDL is no part of a transaction. It commits the open one first, even if it then fails, and what it does
//! cannot be rolled back. It needs its table to itself at least once, and so waits for every transaction that
//! has used it. *Online* DDL lets go in between:
//!
//! ```text
//! SHARED_UPGRADABLE ─▶ EXCLUSIVE ─▶ SHARED_UPGRADABLE ─▶ EXCLUSIVE
//! keeps DDL out        prepares     builds, while        puts the result in
//!                                   others write         place, once those end
//! ```
//! `method` says how much work an ALTER TABLE is, `locks` which names each statement locks and when, `rows`
//! what becomes of the rows, and `online` what a write does to a build that is under way.
//!
//! Source: `mysql_alter_table`, `mysql_inplace_alter_table`.

mod locks;
mod method;
mod online;
mod rows;

use std::time::Duration;

use simdb_models::error::Failure;
use simdb_models::event::{EventKind, LockReason, MetadataMode};
use simdb_models::id::{ClientId, Origin, StatementId};
use simdb_models::protocol::Request;
use simdb_models::sql::{Action, SchemaChange, TableAction};

use self::locks::LockPlan;
use self::method::{Method, Work, altered_table};
use self::rows::Migration;
use super::ending::{COMMIT, Task, Tasks};
use super::errors;
use super::kernel::Kernel;
use super::metadata::{Denial, Name, Ticket, Until};
use super::session::Activity;
use crate::exec::{ExecResult, Stop};

/// How far a statement has come that has made its implicit commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Change {
    stage: Stage,
    /// Whether the table had no record when the method was chosen, if that matters.
    found_empty: Option<bool>,
    /// The error that it must end with, because of what another session wrote while it ran online.
    spoiled: Option<Failure>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Stage {
    #[default]
    Starting,
    Building,
    /// A copy keeps writers out, to take over what they did meanwhile.
    CatchingUp,
    Ending,
}

/// Refuses what only PostgreSQL has, and DDL on routines, whose names are not locked here.
fn check_modelled(change: &SchemaChange) -> Result<(), Failure> {
    for action in &change.actions {
        match action {
            Action::Table(_, TableAction::Fill(_)) => {
                return Err(Failure::unmodelled("CREATE TABLE … SELECT as a step on InnoDB"));
            }
            Action::Table(..) => {}
            _ => {
                return Err(Failure::unmodelled(format!("{} as a step on InnoDB", change.command)));
            }
        }
    }
    Ok(())
}

impl Kernel<'_, '_> {
    pub fn change_schema(&mut self, request: Request, change: &SchemaChange) {
        let (origin, client) = (request.origin, request.origin.client);
        let session = self.state.sessions.of(client);
        if !matches!(session.activity, Activity::Changing(..)) {
            let frees_locks = self.state.open_txn(client).is_some();
            // The commit ends a READ ONLY transaction, so only the session's own mode can forbid DDL.
            self.commit_implicitly(origin);
            if self.state.sessions.of(client).current.read_only {
                return self.fail(origin, errors::read_only().into(), Tasks::new());
            }
            self.state.sessions.edit(client).activity =
                Activity::Changing(request.clone(), Change::default());
            // Those whom the commit has woken race it for the next lock.
            if frees_locks && self.should_yield(client) {
                return;
            }
        }
        let (result, copied) = match self.go_on_changing(&request, change) {
            Ok(copied) => (Ok(()), copied as i64),
            Err(Stop::Failed(failure)) => (Err(failure), -1),
            Err(Stop::Paused) => return,
        };
        self.end_plainly(origin, result, Tasks::from_slice(&[Task::FreeLocks]));
        self.note_row_count(client, copied);
    }

    pub fn commit_implicitly(&mut self, origin: Origin) {
        if self.state.open_txn(origin.client).is_some() {
            self.emit(origin.client, |_, _| EventKind::ImplicitCommit);
        }
        for task in COMMIT.into_iter().chain([Task::ResetCharacteristics]) {
            while !self.run_task(origin, task) {}
        }
    }

    fn change_mut(&mut self, client: ClientId) -> &mut Change {
        match &mut self.state.sessions.edit(client).activity {
            Activity::Changing(_, change) => change,
            _ => unreachable!("only DDL changes the schema"),
        }
    }

    /// Each stage asks for all its locks again after a wait. It gives the number of rows that were copied.
    fn go_on_changing(&mut self, request: &Request, change: &SchemaChange) -> ExecResult<usize> {
        let (client, before) = (request.origin.client, self.model);
        let after = if change.actions.is_empty() { before } else { self.root.at(change.leads_to) };
        let found_empty = self.change_mut(client).found_empty;
        let method = Method::of(before, after, change).map(|method| match found_empty {
            Some(true) => Method { work: Work::Rebuild, ..method },
            _ => method,
        });
        let plan = LockPlan::of(before, after, change, method.as_ref().ok());
        let migration = |method| Migration { before, after, change, method, request };
        check_modelled(change)?;
        self.check_under_lock_tables(client, change)?;
        if self.change_mut(client).stage == Stage::Starting {
            let has = |(name, mode): &(Name, _)| self.state.metadata.covers(client, name, *mode);
            let has_both_to_come = !plan.first.iter().all(has) && !plan.related.is_empty();
            self.lock_for_change(client, &plan.first, change)?;
            // It reads the table's definition in between.
            if has_both_to_come && self.should_yield(client) {
                return Err(Stop::Paused);
            }
            self.lock_for_change(client, &plan.related, change)?;
            if let Some(error) = change.rejection.as_ref().or(method.as_ref().err()) {
                return Err(error.clone().into());
            }
            let is_undecided =
                found_empty.is_none() && method.as_ref().is_ok_and(|it| it.needs_record);
            if let Some(table) = altered_table(change).filter(|_| is_undecided) {
                let clustered = &before.layout.table(table).indexes[0];
                let is_empty = self.state.records(clustered).all(clustered).next().is_none();
                self.change_mut(client).found_empty = Some(is_empty);
                return self.go_on_changing(request, change);
            }
            self.lock_for_change(client, &plan.to_start, change)?;
        }
        let migration = migration(method?);
        if self.change_mut(client).stage == Stage::Starting {
            migration.validate(self.state)?;
            self.change_mut(client).stage = Stage::CatchingUp;
            if let Some((name, mode)) = &plan.while_building
                && !self.holds_empty_table(change, migration.method.work)
            {
                self.downgrade(client, name, *mode);
                self.change_mut(client).stage = Stage::Building;
                if self.should_yield(client) {
                    return Err(Stop::Paused);
                }
            }
        }
        if self.change_mut(client).stage == Stage::Building {
            self.change_mut(client).spoiled.take().map_or(Ok(()), Err)?;
            self.change_mut(client).stage = Stage::CatchingUp;
        }
        if self.change_mut(client).stage == Stage::CatchingUp {
            self.lock_for_change(client, &plan.to_catch_up, change)?;
            migration.commit_copy(self.state);
            self.change_mut(client).stage = Stage::Ending;
        }
        self.lock_for_change(client, &plan.to_end, change)?;
        self.change_mut(client).spoiled.take().map_or(Ok(()), Err)?;
        let copied = migration.apply(self.state)?;
        self.let_go_of_dropped(client, change);
        if !change.actions.is_empty() {
            (self.state.catalog, self.model) = (change.leads_to, after);
        }
        Ok(copied)
    }

    /// Whether online DDL finds nothing to work on, and so lets nobody in. InnoDB counts a delete-marked record,
    /// and a copy does not see it. Source: MariaDB, `mdl_exclusive_after_prepare` and `copy_data_between_tables`.
    fn holds_empty_table(&self, change: &SchemaChange, work: Work) -> bool {
        let table =
            altered_table(change).filter(|_| self.model.flavor.sql_layer.holds_empty_tables);
        table.is_some_and(|table| {
            let clustered = self.model.layout.clustered(table);
            let mut records = self.state.records(clustered).all(clustered);
            records.all(|record| record.delete_marked && work == Work::Copy)
        })
    }

    fn lock_for_change(
        &mut self,
        client: ClientId,
        locks: &[(Name, MetadataMode)],
        change: &SchemaChange,
    ) -> ExecResult<()> {
        self.lock_all(client, locks, change.wait, LockReason::SchemaChange).map_err(|denial| {
            match denial {
                Denial::Queued => Stop::Paused,
                denial => errors::denied(self.model, denial).into(),
            }
        })
    }

    /// `wait` is the statement's own limit.
    pub fn lock_all(
        &mut self,
        client: ClientId,
        locks: &[(Name, MetadataMode)],
        wait: Option<Duration>,
        why: LockReason,
    ) -> Result<(), Denial> {
        self.learn_of_failed_wait(client)?;
        locks.iter().try_for_each(|(name, mode)| {
            let limit =
                self.state.sessions.of(client).time_limits.on_name(self.model, name, wait, false);
            self.lock_name(client, (name, *mode), limit, why)
        })
    }

    fn downgrade(&mut self, client: ClientId, name: &Name, mode: MetadataMode) {
        self.state.metadata.add(Ticket {
            client,
            name: name.clone(),
            mode,
            until: Until::Statement,
        });
        self.free_names(client, |held| {
            held.name == *name && held.until == Until::Statement && held.mode > mode
        });
    }

    /// Under LOCK TABLES, DDL can change only what the session holds for writing.
    fn check_under_lock_tables(
        &self,
        client: ClientId,
        change: &SchemaChange,
    ) -> Result<(), Failure> {
        let held = &self.state.sessions.of(client).held_tables;
        for named in change.tables.iter().filter(|named| !held.is_empty() && !named.is_related) {
            let mut own = held.iter().filter(|held| Some(held.table) == named.table).peekable();
            if own.peek().is_none() {
                return Err(errors::not_locked(&named.name).into());
            }
            if !own.any(|held| held.writes) {
                return Err(errors::locked_for_reading(&named.name).into());
            }
        }
        let moves_locks = |(_, action): (_, &TableAction)| {
            use TableAction::{AddForeignKey, Create, Drop, Rename};
            match action {
                Drop => change.tables.iter().any(|named| named.is_related),
                _ => matches!(action, Create | Rename | AddForeignKey(_)),
            }
        };
        if !held.is_empty() && change.table_actions().any(moves_locks) {
            return Err(Failure::unmodelled("DDL on names or foreign keys under LOCK TABLES"));
        }
        Ok(())
    }

    /// LOCK TABLES no longer holds a table that is dropped, and ends with its last table. The name is free once the
    /// statement ends. Source: `mysql_rm_table`.
    fn let_go_of_dropped(&mut self, client: ClientId, change: &SchemaChange) {
        for (table, action) in change.table_actions() {
            if !matches!(action, TableAction::Drop)
                || self.state.sessions.of(client).held_tables.is_empty()
            {
                continue;
            }
            let held = &mut self.state.sessions.edit(client).held_tables;
            held.retain(|held| held.table != table);
            if held.is_empty() {
                self.unlock_tables(client);
            } else {
                let name = Name::table(&self.model.schema().table(table).name);
                self.free_names(client, |held| held.name == name && held.until == Until::Released);
            }
        }
    }

    /// The DDL that the client is running, as it is bound now.
    fn change_of(&self, client: ClientId) -> Option<(&Change, StatementId)> {
        let Activity::Changing(request, change) = &self.state.sessions.of(client).activity else {
            return None;
        };
        Some((change, self.statement_now(request)?.ok()?))
    }
}

//! A statement's first work: it locks the name of each of its tables (see `tables.rs`), in order.
//!
//! A wait here may outlast the table. So after each one the statement is looked up afresh, in the catalog of
//! that moment, and asks for whatever it still lacks.
//!
//! Source: `open_table_get_mdl_lock`, `Open_table_context::request_backoff_action`.

use simdb_models::error::{Failure, SqlError};
use simdb_models::event::{LockReason, MetadataMode};
use simdb_models::id::{ClientId, Origin, StatementId};
use simdb_models::sql::{NamedTable, Statement, TableLockMode, WhenBusy, WriteAction};

use super::ending::{ROLLBACK, Tasks};
use super::errors;
use super::flavor::{NowaitError, RelatedTables};
use super::kernel::Kernel;
use super::metadata::{Denial, Name, Until};
use super::planner::{Role, StatementPlan};
use super::tables::{Intent, Opened, User};
use super::timeout::Limit;

fn mode_for(writes: bool) -> MetadataMode {
    if writes { MetadataMode::SharedWrite } else { MetadataMode::SharedRead }
}

pub fn is_written(named: &NamedTable) -> bool {
    named.mode > TableLockMode::AccessShare
}

impl Kernel<'_, '_> {
    /// True if the statement has its tables and can go on. Otherwise it waits, lets others run, or has
    /// failed.
    pub fn open_tables(&mut self, origin: Origin, id: StatementId) -> bool {
        let client = origin.client;
        if !self.root.locks_names {
            return true;
        }
        if !self.state.sessions.of(client).held_tables.is_empty() {
            let checked = self.check_held_tables(client, id);
            return checked.map_err(|error| self.fail(origin, error.into(), Tasks::new())).is_ok();
        }
        let has_earlier_locks =
            self.state.metadata.held_by(client).any(|ticket| ticket.until != Until::Statement);
        let denial = match self.lock_table_names(client, id) {
            Ok(None) => return true,
            Ok(Some(Denial::Queued)) => return false,
            Ok(Some(denial)) => Ok(denial),
            Err(refusal) => Err(refusal),
        };
        self.free_names(client, |ticket| ticket.until == Until::Statement);
        match denial {
            // It has nothing to lose, so it starts again and its client never learns of the deadlock.
            Ok(Denial::Deadlock) if !has_earlier_locks => {}
            Ok(Denial::TimedOut(timeout)) => {
                self.fail(origin, errors::timed_out(self.model, timeout).into(), Tasks::new())
            }
            Ok(_) => self.fail(origin, errors::deadlock().into(), Tasks::from_slice(&ROLLBACK)),
            Err(refusal) => self.fail(origin, refusal, Tasks::new()),
        }
        false
    }

    fn lock_table_names(
        &mut self,
        client: ClientId,
        id: StatementId,
    ) -> Result<Option<Denial>, Failure> {
        if let Err(denial) = self.learn_of_failed_wait(client) {
            return Ok(Some(denial));
        }
        let mut has_locked = false;
        for (name, mode) in self.names_to_lock(client, id) {
            if self.state.metadata.covers(client, &name, mode) {
                continue;
            }
            let is_name = matches!(name, Name::Table(_));
            if std::mem::replace(&mut has_locked, true) && is_name && self.should_yield(client) {
                return Ok(Some(Denial::Queued));
            }
            let limit = self.limit_on_opening(client, id, &name);
            match self.lock_name(client, (&name, mode), limit, LockReason::TableUse) {
                Err(Denial::Queued)
                    if !is_name
                        && self.holds_innodb_locks(client)
                        && self.state.metadata.is_behind_waiter(client) =>
                {
                    self.withdraw_name_wait(client);
                    let construct =
                        "a transaction with row locks that queues behind DDL on a parent table";
                    return Err(Failure::unmodelled(construct));
                }
                Err(denial) => return Ok(Some(denial)),
                Ok(()) => {}
            }
        }
        Ok(None)
    }

    pub fn holds_innodb_locks(&self, client: ClientId) -> bool {
        self.state.open_txn(client).is_some_and(|txn| !txn.table_locks.is_empty())
    }

    fn names_to_lock(&self, client: ClientId, id: StatementId) -> Vec<(Name, MetadataMode)> {
        let (program, schema) = (&self.model.program, self.model.schema());
        let Some(data) = program.statement(id).as_data() else {
            // Source: `MYSQL_OPEN_FORCE_SHARED_MDL`.
            let only_prepares = matches!(program.statement(id), Statement::Control(_));
            let mode =
                |one| if only_prepares { MetadataMode::Shared } else { mode_for(is_written(one)) };
            let named = program.tables_only_opened(id).iter();
            return named.map(|one| (Name::Table(one.name.clone()), mode(one))).collect();
        };
        let plan = self.model.plan(id);
        // An UPDATE locks its joined tables before it knows which of them it changes.
        let joined = match data.body.as_write().map(|write| &write.action) {
            Some(WriteAction::Update { rows, .. }) => &rows.from[..],
            _ => &[],
        };
        let name = |opened: &Opened| {
            let is_joined = joined.iter().any(|item| opened.user == User::Statement(item.source));
            let mode = mode_for(is_joined || opened.intent == Intent::Write);
            (Name::table(&schema.table(opened.table).name), mode)
        };
        let in_innodb = |opened: &&Opened| {
            self.model.flavor.sql_layer.related_tables == RelatedTables::Children
                && self.will_lock_rows(client, plan, opened)
        };
        let rows = plan.tables.iter().filter(in_innodb);
        let rows =
            rows.map(|opened| (Name::Rows(opened.table), mode_for(opened.intent == Intent::Write)));
        plan.tables.iter().map(name).chain(rows).collect()
    }

    fn will_lock_rows(&self, client: ClientId, plan: &StatementPlan, opened: &Opened) -> bool {
        opened.user != User::ForeignKey
            && (opened.intent > Intent::Read
                || self.state.sessions.of(client).locking(plan.reads_as).is_some())
    }

    fn limit_on_opening(&self, client: ClientId, id: StatementId, name: &Name) -> Limit {
        let (model, limits) = (self.model, self.state.sessions.of(client).time_limits);
        let plan = model.plans[id.index()].as_ref();
        let says_nowait = model.flavor.nowait_error == NowaitError::LockWaitTimeout
            && plan
                .iter()
                .flat_map(|plan| &plan.paths)
                .any(|path| matches!(path.role, Role::Asked(_, WhenBusy::NoWait)));
        let is_timed_select = plan.is_some_and(|plan| plan.is_timed_select);
        limits.on_name(model, name, says_nowait.then(Default::default), is_timed_select)
    }

    /// The statement has failed on a table that is not there, or on something in one that is.
    pub fn reject(&mut self, origin: Origin, error: &SqlError) {
        let session = self.state.sessions.of(origin.client);
        if errors::is_missing_table(error) || (session.autocommit && session.txn.is_none()) {
            self.free_names(origin.client, |ticket| ticket.until == Until::Statement);
        }
        self.state.metadata.keep(origin.client, Until::Transaction);
        self.fail(origin, error.clone().into(), Tasks::new());
    }
}

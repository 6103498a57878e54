//! Transaction control and session settings.

use std::sync::Arc;

use simdb_models::error::Failure;
use simdb_models::event::EventKind;
use simdb_models::id::{ClientId, Origin};
use simdb_models::sql::{Control, Modes};
use simdb_models::target::Level;

use super::ending::{COMMIT, ROLLBACK, Task, Tasks};
use super::errors;
use super::kernel::Kernel;
use super::read_view::ReadView;
use super::session::{Characteristics, Savepoint, Session, TxnStart};
use super::undo::Rollback;

impl Characteristics {
    fn apply(&mut self, modes: Modes) {
        self.level = modes.level.unwrap_or(self.level);
        self.read_only = modes.read_only.unwrap_or(self.read_only);
    }
}

impl Session {
    /// With autocommit off, a transaction is under way only once it has touched a table.
    fn is_in_transaction(&self) -> bool {
        self.txn.as_ref().is_some_and(|txn| txn.started || txn.start == TxnStart::Explicit)
    }

    /// The position of a savepoint, whose name ignores case.
    fn savepoint(&self, name: &str) -> Option<usize> {
        let savepoints = &self.txn.as_ref()?.savepoints;
        savepoints.iter().position(|savepoint| savepoint.name.eq_ignore_ascii_case(name))
    }
}

impl Kernel<'_, '_> {
    pub fn run_control(&mut self, origin: Origin, control: &Control) {
        match self.control(origin, control) {
            Ok(tasks) => self.end_plainly(origin, Ok(()), tasks),
            Err(failure) => self.fail(origin, failure, Tasks::new()),
        }
    }

    fn control(&mut self, origin: Origin, control: &Control) -> Result<Tasks, Failure> {
        let session = self.state.sessions.edit(origin.client);
        let mut tasks = Tasks::new();
        let then = |chain: bool| match chain {
            true => Task::Begin { consistent_snapshot: false },
            false => Task::ResetCharacteristics,
        };
        match control {
            // BEGIN commits an open transaction, and ends LOCK TABLES.
            &Control::Begin { modes, consistent_snapshot } => {
                if session.is_in_transaction() && self.model.flavor.begin_resets_level {
                    session.current = session.defaults;
                }
                session.current.apply(modes);
                tasks.extend(COMMIT);
                tasks.extend((!session.held_tables.is_empty()).then_some(Task::UnlockTables));
                tasks.push(Task::Begin { consistent_snapshot });
            }
            Control::Commit { chain } => tasks.extend(COMMIT.into_iter().chain([then(*chain)])),
            Control::Rollback { chain } => tasks.extend(ROLLBACK.into_iter().chain([then(*chain)])),
            Control::Savepoint(name) => self.set_savepoint(origin, name),
            Control::RollbackTo(name) => return self.roll_back_to(origin.client, name),
            Control::Release(name) => {
                let at = session.savepoint(name).ok_or_else(|| errors::no_savepoint(name))?;
                self.state.txn_mut(origin.client).savepoints.truncate(at);
            }
            Control::SetTransaction(_) if session.is_in_transaction() => {
                return Err(errors::transaction_in_progress().into());
            }
            Control::SetTransaction(modes) => session.current.apply(*modes),
            Control::SetSession(modes) => {
                session.defaults.apply(*modes);
                if !session.is_in_transaction() {
                    session.current.apply(*modes);
                }
            }
            Control::SetAutocommit(on) => {
                if *on && !session.autocommit {
                    tasks.extend(COMMIT.into_iter().chain([Task::ResetCharacteristics]));
                }
                session.autocommit = *on;
            }
            Control::SetSnapshotIsolation(on) => session.snapshot_isolation = *on,
            &Control::SetTimeout { timeout, limit, .. } => session.time_limits.set(timeout, limit),
            Control::Prepare(_) | Control::Inert => {}
            Control::UnlockTables => return Ok(self.tasks_to_unlock_tables(origin.client)),
            Control::HoldTables(_) => unreachable!("it may wait, and so has a way of its own"),
            Control::LockTables { .. }
            | Control::SetDeadlockTimeout { .. }
            | Control::SetConstraints { .. }
            | Control::ShowConstant { .. }
            | Control::SetCustom { .. }
            | Control::ResetAll { .. }
            | Control::Show(_) => {
                return Err(Failure::unmodelled("this statement of PostgreSQL's on InnoDB"));
            }
        }
        Ok(tasks)
    }

    /// Under autocommit, a savepoint outside a transaction is gone at once.
    fn set_savepoint(&mut self, origin: Origin, name: &Arc<str>) {
        let session = self.state.sessions.of(origin.client);
        let replaced = session.savepoint(name);
        match (&session.txn, session.autocommit) {
            (None, true) => return,
            (None, false) => self.begin(origin, TxnStart::Implicit),
            (Some(_), _) => {}
        }
        let names = self.state.metadata.held_by(origin.client).cloned().collect();
        let txn = self.state.txn_mut(origin.client);
        if let Some(at) = replaced {
            txn.savepoints.remove(at);
        }
        let undo = txn.started.then_some(txn.undo.len());
        txn.savepoints.push(Savepoint { name: name.clone(), undo, names });
    }

    /// Stored locks stay. But InnoDB has never heard of a savepoint from before the transaction's first
    /// table, so then it is told to roll back everything. Source: `ha_rollback_to_savepoint`.
    fn roll_back_to(&mut self, client: ClientId, name: &str) -> Result<Tasks, Failure> {
        let at = self.state.sessions.of(client).savepoint(name);
        let at = at.ok_or_else(|| errors::no_savepoint(name))?;
        let savepoints = &mut self.state.txn_mut(client).savepoints;
        savepoints.truncate(at + 1);
        let mut tasks = match savepoints[at].undo {
            Some(length) => Tasks::from_slice(&[Task::Undo(length, Rollback::Partial)]),
            None => {
                Tasks::from_slice(&[Task::Undo(0, Rollback::Whole), Task::Restart, Task::FreeLocks])
            }
        };
        tasks.extend(self.root.locks_names.then_some(Task::FreeLaterNames));
        Ok(tasks)
    }

    pub fn take_consistent_snapshot(&mut self, client: ClientId) {
        self.state.txn_mut(client).started = true;
        let session = self.state.sessions.of(client);
        if session.current.level == Level::RepeatableRead || session.needs_view_to_lock() {
            self.open_view(client);
        }
    }

    /// Makes the transaction's view, unless it has one.
    pub fn open_view(&mut self, client: ClientId) {
        let session = self.state.sessions.of(client);
        if session.view().is_none() {
            let whole_transaction = session.keeps_view();
            if session.current.level != Level::ReadUncommitted {
                self.emit(client, |_, _| EventKind::Snapshot { whole_transaction });
            }
            self.state.txn_mut(client).view = Some(ReadView::default());
            self.note_new_view(client);
        }
    }
}

impl Session {
    /// SERIALIZABLE reads with locks and not through a view, but MariaDB makes one all the same, to
    /// test the locked rows against.
    pub fn needs_view_to_lock(&self) -> bool {
        self.snapshot_isolation && self.current.level == Level::Serializable
    }
}

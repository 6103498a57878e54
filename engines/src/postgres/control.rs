//! Transaction control and session settings: the statements that never wait.

use simdb_models::error::{Failure, SqlError};
use simdb_models::event::Events;
use simdb_models::id::{ClientId, Origin};
use simdb_models::protocol::Answer;
use simdb_models::sql::{Control, Modes, Setting};
use simdb_models::value::{Row, Value};

use super::errors;
use super::locks::Scope;
use super::session::{Characteristics, Session};
use super::settings::Parameter;
use super::state::State;

impl State {
    /// A COMMIT comes here only when there is nothing that it could commit.
    pub(super) fn run_control(
        &mut self,
        origin: Origin,
        control: &Control,
        events: &mut Events,
    ) -> Result<Answer, Failure> {
        let client = origin.client;
        let in_block = self.sessions.of(client).transaction.is_some();
        if !in_block && let Some(command) = needs_block(control) {
            return Err(errors::outside_transaction(command).into());
        }
        match control {
            Control::Begin { modes, .. } => {
                if !in_block {
                    self.begin(origin, self.sessions.of(client).defaults, true);
                }
                self.set_transaction(client, *modes)?;
            }
            Control::Commit { chain } | Control::Rollback { chain } => {
                let characteristics = self.sessions.of(client).characteristics();
                self.roll_back(origin, events);
                if *chain {
                    self.begin(origin, characteristics, true);
                }
            }
            Control::Savepoint(name) => self.savepoint(origin, name.clone(), 0),
            Control::RollbackTo(name) => self.roll_back_to(origin, name)?,
            Control::Release(name) => self.release_savepoint(client, name)?,
            Control::SetTransaction(modes) if in_block => self.set_transaction(client, *modes)?,
            Control::SetSession(modes) => self.sessions.edit(client).defaults.set(*modes),
            Control::Show(setting) => {
                let row = Row::from([self.sessions.of(client).show(*setting)?]);
                return Ok(Answer { rows: Some([row].into()), affected: None });
            }
            Control::ShowConstant { value, .. } => {
                let row = Row::from([Value::Text(value.clone())]);
                return Ok(Answer { rows: Some([row].into()), affected: None });
            }
            Control::SetCustom { name, value, local } => {
                let (name, value) = (name.clone(), value.clone());
                self.set(client, Parameter::Custom { name, value }, *local);
            }
            Control::ResetAll { discards: true } if in_block => {
                return Err(errors::inside_transaction("DISCARD ALL").into());
            }
            Control::ResetAll { discards } => self.reset_session(client, *discards),
            Control::SetAutocommit(_)
            | Control::SetSnapshotIsolation(_)
            | Control::HoldTables(_)
            | Control::UnlockTables => {
                return Err(Failure::unmodelled("this setting on PostgreSQL"));
            }
            &Control::SetTimeout { timeout, limit, local } => {
                self.set(client, Parameter::Timeout(timeout, limit), local)
            }
            // Outside a block the server only warns.
            Control::SetTransaction(_) | Control::SetConstraints { .. } => {}
            // The model has no clock: a deadlock check is a move, and its driver says when.
            Control::SetDeadlockTimeout { .. }
            | Control::LockTables { .. }
            | Control::Prepare(_)
            | Control::Inert => {}
        }
        Ok(Answer::default())
    }

    /// SET LOCAL does nothing outside a transaction.
    pub(super) fn set(&mut self, client: ClientId, parameter: Parameter, local: bool) {
        let session = self.sessions.edit(client);
        if session.transaction.is_some() || !local {
            session.settings.set(parameter, local, session.scope());
        }
    }

    /// RESET ALL, or DISCARD ALL. Source: `DiscardAll`.
    fn reset_session(&mut self, client: ClientId, discards: bool) {
        let session = self.sessions.edit(client);
        session.settings.reset_all(session.scope());
        session.defaults = Session::new(session.first_level).defaults;
        if discards {
            session.drawn.clear();
            self.note_unlocking(client);
            self.locks.edit().release_all(client, |scope| scope == Scope::Session);
            self.wake();
        }
    }

    /// Source: `check_transaction_isolation` and its neighbours.
    fn set_transaction(&mut self, client: ClientId, modes: Modes) -> Result<(), SqlError> {
        let txn = self.transaction_mut(client);
        let now = txn.characteristics;
        let changes_level = modes.level.is_some_and(|level| level != now.level);
        let allows_writes = now.read_only && modes.read_only == Some(false);
        let sets_deferrable = modes.deferrable.is_some();
        let (queried, nested) = (txn.has_queried, !txn.savepoints.is_empty());
        #[rustfmt::skip]
        let refusals = [
            (changes_level && queried, "SET TRANSACTION ISOLATION LEVEL must be called before any query"),
            (changes_level && nested, "SET TRANSACTION ISOLATION LEVEL must not be called in a subtransaction"),
            (allows_writes && nested, "cannot set transaction read-write mode inside a read-only transaction"),
            (allows_writes && queried, "transaction read-write mode must be set before any query"),
            (sets_deferrable && nested, "SET TRANSACTION [NOT] DEFERRABLE cannot be called within a subtransaction"),
            (sets_deferrable && queried, "SET TRANSACTION [NOT] DEFERRABLE must be called before any query"),
        ];
        if let Some((_, message)) = refusals.into_iter().find(|(applies, _)| *applies) {
            return Err(errors::too_late(message));
        }
        txn.characteristics.set(modes);
        Ok(())
    }
}

/// The statement's name, if it is an error outside a transaction block.
fn needs_block(control: &Control) -> Option<&'static str> {
    Some(match control {
        Control::Commit { chain: true } => "COMMIT AND CHAIN",
        Control::Rollback { chain: true } => "ROLLBACK AND CHAIN",
        Control::Savepoint(_) => "SAVEPOINT",
        Control::RollbackTo(_) => "ROLLBACK TO SAVEPOINT",
        Control::Release(_) => "RELEASE SAVEPOINT",
        Control::LockTables { .. } => "LOCK TABLE",
        _ => return None,
    })
}

impl Characteristics {
    fn set(&mut self, modes: Modes) {
        self.level = modes.level.unwrap_or(self.level);
        self.read_only = modes.read_only.unwrap_or(self.read_only);
        self.deferrable = modes.deferrable.unwrap_or(self.deferrable);
    }
}

impl Session {
    /// What must roll back to undo a SET that it makes now.
    fn scope(&self) -> Scope {
        let sub = self.transaction.as_ref().map(|txn| txn.innermost().sub);
        sub.map_or(Scope::Session, |sub| Scope::Transaction { sub })
    }

    pub fn show(&self, setting: Setting) -> Result<Value, Failure> {
        let level = match setting {
            Setting::Isolation => self.characteristics().level,
            Setting::DefaultIsolation => self.defaults.level,
            Setting::Autocommit => return Err(Failure::unmodelled("autocommit on PostgreSQL")),
        };
        Ok(Value::Text(level.sql().to_lowercase().into()))
    }
}

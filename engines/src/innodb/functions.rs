//! The functions that use the session: its last key and row count, its user variables and its named locks.

use std::sync::Arc;
use std::time::Duration;

use simdb_models::error::Failure;
use simdb_models::event::{LockReason, MetadataMode};
use simdb_models::id::{ClientId, StatementId};
use simdb_models::protocol::Answer;
use simdb_models::routine::WrittenAs;
use simdb_models::sql::{Effect, NamedLockCall, Setting, Timeout, VariableKind};
use simdb_models::value::{Decimal, Value};

use super::errors;
use super::execution::Execution;
use super::flavor::LockNames;
use super::kernel::Kernel;
use super::metadata::{Denial, Name, Ticket, Until};
use super::notes::Part;
use crate::exec::{ExecResult, Resumable, Stop};
use crate::footprint::Use;

impl Kernel<'_, '_> {
    /// Kept only if some statement asks, since it tells states apart.
    pub fn note_row_count(&mut self, client: ClientId, count: i64) {
        if self.root.counts_rows {
            self.state.sessions.edit(client).row_count = count;
        }
    }

    pub fn count_for_call(&mut self, client: ClientId, count: i64) {
        if self.root.counts_rows
            && let Some(call) = &mut self.state.sessions.edit(client).call
        {
            call.rows_counted += count;
        }
    }
}

impl Execution<'_, '_> {
    pub fn call_effect(&mut self, effect: Effect, arguments: &[Value]) -> ExecResult<Value> {
        match (effect, arguments) {
            (Effect::Call { routine, .. }, _) => self.call_function(routine, arguments),
            (Effect::LastInsertId, []) => match self.nesting.last_insert_id.clone() {
                Some(inner) => Ok(inner),
                None => self.once(|x| Ok(x.session().last_insert_id.clone())),
            },
            (Effect::LastInsertId, [value]) => {
                self.set_last_insert_id(value).map(|()| value.clone())
            }
            (Effect::RowCount, _) => {
                Ok(Value::Int(self.nesting.row_count.unwrap_or(self.session().row_count)))
            }
            (Effect::UserVariable(kind), [Value::Text(name)]) => {
                self.once(|x| x.user_variable(name, kind))
            }
            (Effect::SetUserVariable, _) => self.once(|x| Ok(x.set_user_variables(arguments))),
            (Effect::Discard, _) => Ok(Value::Bool(true)),
            (Effect::NamedLock(call), _) => self.named_lock(call, arguments),
            (Effect::RandomUuid, _) => {
                self.nontransactional.uuids += 1;
                Ok(self.frame.uuid(self.nontransactional.uuids - 1))
            }
            (Effect::CurrentTime, _) => {
                let delay = self.once(|x| Ok(Value::Int(x.frame.surroundings.clock.delay)))?;
                Ok(self.nontransactional.note_delay(delay))
            }
            (Effect::Sleep, [seconds]) => self.sleep(seconds),
            (Effect::Setting(setting), _) => Ok(self.setting(setting)),
            _ => Err(Failure::unmodelled("this function on InnoDB").into()),
        }
    }

    fn setting(&self, setting: Setting) -> Value {
        match setting {
            Setting::Isolation | Setting::DefaultIsolation => {
                Value::text(self.session().defaults.level.name().to_uppercase())
            }
            Setting::Autocommit => Value::Int(self.session().autocommit.into()),
        }
    }

    fn set_last_insert_id(&mut self, value: &Value) -> ExecResult<()> {
        let stored = if value.is_null() { Value::Int(0) } else { value.clone() };
        if self.nesting.is_inside() {
            self.nesting.last_insert_id = Some(stored);
            return Ok(());
        }
        self.once(|x| {
            x.kernel.state.sessions.edit(x.client).last_insert_id = stored;
            Ok(())
        })
    }

    /// What `ROW_COUNT()` gives after the running statement, which is `id`. An expression in a routine is no
    /// statement, and leaves it alone.
    pub fn row_count_after(&self, id: StatementId, answer: Option<&Answer>) -> Option<i64> {
        let within = self.model.program.statements[id.index()].within;
        match (answer, within.map(|within| within.written_as)) {
            (None, _) => Some(-1),
            (_, Some(WrittenAs::Expression | WrittenAs::Cursor)) => None,
            (_, Some(WrittenAs::Assignment)) if !self.plan.is_do => None,
            (Some(Answer { rows: None, affected }), _) => Some(affected.unwrap_or(0) as i64),
            (Some(Answer { rows: Some(rows), .. }), _) if self.frame.rows_wanted < usize::MAX => {
                Some(rows.len() as i64)
            }
            (Some(_), _) => Some(-1),
        }
    }

    fn user_variable(&self, name: &str, kind: VariableKind) -> ExecResult<Value> {
        let variables = &self.session().user_variables;
        let Some((_, value)) = variables.iter().find(|(known, _)| **known == *name) else {
            return Ok(Value::Null);
        };
        match (kind, value) {
            (_, Value::Null)
            | (VariableKind::Integer, Value::Int(_) | Value::Unsigned(_))
            | (VariableKind::Decimal, Value::Decimal(_))
            | (VariableKind::Float, Value::Float(_))
            | (VariableKind::Text, Value::Text(_))
            | (VariableKind::Bytes, Value::Bytes(_)) => Ok(value.clone()),
            (VariableKind::Decimal, Value::Int(_)) => {
                Ok(value.as_decimal().and_then(Decimal::new).map_or(Value::Null, Value::Decimal))
            }
            _ => {
                Err(Failure::unmodelled(format!("`@{name}` with values of different types")).into())
            }
        }
    }

    /// The arguments are names and values by turns.
    fn set_user_variables(&mut self, arguments: &[Value]) -> Value {
        let variables = &mut self.kernel.state.sessions.edit(self.client).user_variables;
        for pair in arguments.chunks_exact(2) {
            let name: Arc<str> = pair[0].as_str().unwrap_or_default().into();
            match variables.binary_search_by(|(known, _)| known.cmp(&name)) {
                Ok(at) => variables[at].1 = pair[1].clone(),
                Err(at) => variables.insert(at, (name, pair[1].clone())),
            }
        }
        arguments.last().cloned().unwrap_or(Value::Null)
    }

    /// A named lock stands outside transactions, so a serial rerun is handed the first run's answers.
    fn named_lock(&mut self, call: NamedLockCall, arguments: &[Value]) -> ExecResult<Value> {
        let earlier = self
            .to_repeat
            .as_ref()
            .and_then(|run| run.drawn.get(self.nontransactional.drawn.len()));
        let name = arguments.first().map(|name| self.lock_name(name)).transpose()?;
        let value = match (earlier.cloned(), call, name) {
            (Some(value), ..) => value,
            (_, _, Some(None)) => Value::Null,
            (_, NamedLockCall::Get, Some(Some(name))) => {
                self.step(|x| x.get_lock(&name, &arguments[1]))?
            }
            (_, _, name) => self.step(|x| Ok(x.use_named_locks(call, name.flatten())))?,
        };
        self.nontransactional.drawn.push(value.clone());
        Ok(value)
    }

    /// `None` if the call gives NULL.
    fn lock_name(&self, name: &Value) -> Result<Option<Name>, Failure> {
        let name = name.as_str().filter(|name| !name.is_empty());
        match (self.model.flavor.sql_layer.lock_names, name) {
            (LockNames::Folded, None) => Err(errors::no_lock_name().into()),
            (LockNames::Folded, Some(name)) if name.chars().count() > 64 => {
                Err(errors::long_lock_name(self.model).into())
            }
            (LockNames::Folded, Some(name)) => Ok(Some(Name::User(name.to_lowercase().into()))),
            (LockNames::Exact, Some(name)) if name.len() > 192 => {
                Err(errors::long_lock_name(self.model).into())
            }
            (LockNames::Exact, name) => Ok(name.map(|name| Name::User(name.into()))),
        }
    }

    /// Source: `Item_func_get_lock::val_int`.
    fn get_lock(&mut self, name: &Name, seconds: &Value) -> ExecResult<Value> {
        self.kernel.state.notes.uses(Part::NamedLocks, Use::Exclusive);
        let (client, mode) = (self.client, MetadataMode::Exclusive);
        let wait = match (self.model.flavor.sql_layer.lock_names, seconds.as_float()) {
            (LockNames::Exact, None | Some(..0.0)) => return Ok(Value::Null),
            (LockNames::Exact, Some(seconds)) => seconds,
            (LockNames::Folded, seconds) => seconds.unwrap_or(0.0).round(),
        };
        let wait = Duration::try_from_secs_f64(wait).unwrap_or(Duration::MAX);
        let limit = self.session().time_limits.on_name(
            self.model,
            name,
            Some(wait),
            self.outermost().is_timed_select,
        );
        let is_again = self
            .state()
            .metadata
            .held_by(client)
            .any(|held| held.name == *name && held.until == Until::Released);
        match self.kernel.lock_name(client, (name, mode), limit, LockReason::Asked) {
            Ok(()) if is_again => self.kernel.state.metadata.add(Ticket {
                client,
                name: name.clone(),
                mode,
                until: Until::Released,
            }),
            Ok(()) => self.kernel.state.metadata.keep(client, Until::Released),
            Err(Denial::Queued) => return Err(Stop::Paused),
            Err(Denial::TimedOut(Timeout::MetadataLock)) => return Ok(Value::Int(0)),
            Err(Denial::TimedOut(_)) => {
                return Err(Failure::unmodelled(
                    "GET_LOCK that a statement's time limit cuts short",
                )
                .into());
            }
            Err(Denial::Deadlock) => return Err(errors::named_lock_deadlock(self.model).into()),
        }
        Ok(Value::Int(1))
    }

    /// `name` is `None` for `RELEASE_ALL_LOCKS`.
    fn use_named_locks(&mut self, call: NamedLockCall, name: Option<Name>) -> Value {
        self.kernel.state.notes.uses(Part::NamedLocks, Use::Shared);
        let Some(name) = name else {
            let freed =
                self.kernel.free_names(self.client, |held| matches!(held.name, Name::User(_)));
            return Value::Int(freed as i64);
        };
        let holder = self.state().metadata.granted().iter().find(|held| held.name == name);
        match (call, holder.map(|held| held.client)) {
            (NamedLockCall::IsFree, holder) => Value::Int(holder.is_none().into()),
            (_, None) => Value::Null,
            (_, Some(holder)) if holder != self.client => Value::Int(0),
            (_, Some(holder)) => {
                let mut is_first = true;
                self.kernel
                    .free_names(holder, |held| held.name == name && std::mem::take(&mut is_first));
                Value::Int(1)
            }
        }
    }
}

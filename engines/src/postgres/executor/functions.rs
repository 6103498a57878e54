//! The functions that use the server or the session: sequences, advisory locks, random uuids and sleep.

use std::time::Duration;

use simdb_models::error::Failure;
use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::SequenceId;
use simdb_models::sql::{Effect, Timeout};
use simdb_models::value::Value;

use super::Backend;
use crate::exec::{ExecResult, Resumable};
use crate::postgres::errors;
use crate::postgres::inspect::managed_lock;
use crate::postgres::locks::{AdvisoryKey, LockRequest, Mode, Scope, Tag};
use crate::postgres::sequence::SequenceState;

fn advisory_mode(shared: bool) -> Mode {
    if shared { Mode::Share } else { Mode::Exclusive }
}

impl Backend<'_> {
    pub(super) fn call_function(
        &mut self,
        effect: Effect,
        arguments: &[Value],
    ) -> ExecResult<Value> {
        let key = |first, second| Tag::Advisory(AdvisoryKey(first, second));
        let tag = match *arguments {
            _ if arguments.iter().any(Value::is_null) => return Ok(Value::Null),
            [Value::Int(first)] => Some(key(first, None)),
            [Value::Int(first), Value::Int(second)] => Some(key(first, Some(second))),
            _ => None,
        };
        match (effect, tag, arguments) {
            (Effect::NextValue(sequence), ..) => self.next_value(sequence),
            (Effect::SetValue(sequence), _, [Value::Int(value), rest @ ..]) => {
                self.set_value(sequence, *value, rest.first().and_then(Value::truth) != Some(false))
            }
            (Effect::CurrentValue(sequence), ..) => self.drawn_value(Some(sequence)),
            (Effect::LastValue, ..) => self.drawn_value(None),
            (Effect::RandomUuid, ..) => {
                self.nontransactional.uuids += 1;
                Ok(self.frame.uuid(self.nontransactional.uuids - 1))
            }
            (Effect::CurrentTime, ..) => {
                let delay = self.once(|b| Ok(Value::Int(b.frame.surroundings.clock.delay)))?;
                Ok(self.nontransactional.note_delay(delay))
            }
            (Effect::Sleep, _, [seconds]) => self.sleep(seconds.as_float().unwrap_or_default()),
            (Effect::AdvisoryLock { shared, until_commit, wait }, Some(tag), _) => {
                self.advisory_lock(tag, advisory_mode(shared), until_commit, wait)
            }
            (Effect::AdvisoryUnlock { shared }, Some(tag), _) => {
                self.step(|b| Ok(Value::Bool(b.advisory_unlock(tag, advisory_mode(shared)))))
            }
            (Effect::AdvisoryUnlockAll, ..) => self.step(|b| {
                b.state.locks.edit().release_all(b.client, |scope| scope == Scope::Session);
                b.state.wake();
                Ok(Value::Void)
            }),
            (Effect::Setting(setting), ..) => {
                self.once(|b| Ok(b.state.sessions.of(b.client).show(setting)?))
            }
            _ => Err(Failure::unmodelled("this call on PostgreSQL").into()),
        }
    }

    /// Others run meanwhile. The statement's sleeps add up, and `statement_timeout` cuts them short.
    fn sleep(&mut self, seconds: f64) -> ExecResult<Value> {
        let wanted = Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
        let slept = self.nontransactional.slept.saturating_add(wanted);
        let limit =
            self.once(|b| Ok(b.state.sessions.of(b.client).timeouts.limit(Timeout::Statement)))?;
        self.nontransactional.slept = limit.map_or(slept, |limit| slept.min(limit));
        self.step(|b| {
            if limit.is_some_and(|limit| slept >= limit) {
                b.emit(|_| EventKind::TimedOut { timeout: Timeout::Statement });
                return Err(errors::statement_timeout().into());
            }
            Ok(Value::Void)
        })
    }

    /// In a serial rerun, what the run that it is compared with drew at this point.
    fn given_draw(&self) -> Option<Value> {
        self.to_repeat.as_ref()?.drawn.get(self.nontransactional.drawn.len()).cloned()
    }

    fn next_value(&mut self, sequence: SequenceId) -> ExecResult<Value> {
        if self.characteristics.read_only {
            return Err(errors::read_only("nextval()").into());
        }
        let value = self.step(|b| {
            let definition = b.server.program.schema.sequence(sequence);
            let value = match b.given_draw() {
                Some(Value::Int(given)) => given,
                _ => b.state.counters.edit()[sequence.index()].draw(definition)?,
            };
            b.remember_draw(sequence, value);
            Ok(Value::Int(value))
        })?;
        self.nontransactional.drawn.push(value.clone());
        Ok(value)
    }

    fn set_value(
        &mut self,
        sequence: SequenceId,
        value: i64,
        is_called: bool,
    ) -> ExecResult<Value> {
        if self.characteristics.read_only {
            return Err(errors::read_only("setval()").into());
        }
        self.step(|b| {
            let counter =
                SequenceState::at(b.server.program.schema.sequence(sequence), value, is_called)?;
            b.state.counters.edit()[sequence.index()] = counter;
            if is_called {
                b.remember_draw(sequence, value);
            }
            Ok(Value::Int(value))
        })
    }

    fn remember_draw(&mut self, sequence: SequenceId, value: i64) {
        let drawn = &mut self.state.sessions.edit(self.client).drawn;
        drawn.retain(|(known, _)| *known != sequence);
        drawn.push((sequence, value));
    }

    /// `currval`, or with no sequence `lastval`.
    fn drawn_value(&mut self, sequence: Option<SequenceId>) -> ExecResult<Value> {
        self.once(|b| {
            let mut drawn = b.state.sessions.of(b.client).drawn.iter();
            let found = drawn.rfind(|(known, _)| sequence.is_none_or(|wanted| wanted == *known));
            let name = |id| {
                format!("currval of sequence \"{}\"", b.server.program.schema.sequence(id).name)
            };
            let missing = || errors::nothing_drawn(&sequence.map_or("lastval".into(), name)).into();
            found.map(|(_, value)| Value::Int(*value)).ok_or_else(missing)
        })
    }

    fn advisory_lock(
        &mut self,
        tag: Tag,
        mode: Mode,
        until_commit: bool,
        waits: bool,
    ) -> ExecResult<Value> {
        let given = self.given_draw().filter(|_| !waits).and_then(|given| given.truth());
        let is_granted = self.attempt(|b| {
            let scope = if until_commit { b.transaction_scope() } else { Scope::Session };
            let is_granted =
                given != Some(false) && b.acquire(tag, mode, scope, LockReason::Asked, waits)?;
            Ok(given.unwrap_or(is_granted))
        })?;
        if waits {
            return Ok(Value::Void);
        }
        self.nontransactional.drawn.push(Value::Bool(is_granted));
        Ok(Value::Bool(is_granted))
    }

    fn advisory_unlock(&mut self, tag: Tag, mode: Mode) -> bool {
        let request = LockRequest { client: self.client, mode, scope: Scope::Session };
        let was_held = self.state.locks.edit().release(tag, request);
        if was_held {
            self.emit(|b| EventKind::Unlocked { lock: managed_lock(b.state, tag, mode) });
            self.state.wake();
        }
        was_held
    }
}

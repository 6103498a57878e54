//! The functions that use the server or the session: sequences, advisory locks, settings, uuids and sleep.

use std::time::Duration;

use simdb_models::error::Failure;
use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::{Origin, SequenceId};
use simdb_models::schema::Sequence;
use simdb_models::script::Sql;
use simdb_models::sql::{Effect, Timeout};
use simdb_models::value::Float;
use simdb_models::value::Value;

use super::Backend;
use crate::exec::{ExecResult, Resumable};
use crate::footprint::{Touch, Use};
use crate::keys::Counter;
use crate::postgres::errors;
use crate::postgres::inspect::managed_lock;
use crate::postgres::locks::{AdvisoryKey, LockRequest, Mode, Scope, Tag};
use crate::postgres::notes::Part;
use crate::postgres::sequence::SequenceState;
use crate::postgres::settings::Parameter;

/// The process id of the first client. No real one can be foretold.
const FIRST_PID: i64 = 1001;

/// It is sent at commit, and no client here listens. The lock that orders notifications is held only while
/// the commit runs, so nobody is seen to wait for it. Source: `Async_Notify`, `PreCommit_Notify`.
fn notify(channel: &Value, payload: &Value) -> ExecResult<Value> {
    let length = |text: &Value| text.as_str().map_or(0, str::len);
    let problem = match (length(channel), length(payload)) {
        (0, _) => "channel name cannot be empty",
        (64.., _) => "channel name too long",
        (_, 8000..) => "payload string too long",
        _ => return Ok(Value::Void),
    };
    Err(Failure::sql("22023", problem).into())
}

/// The statement with the `/* */` comments before it, by which applications mark their own.
fn as_sent(sql: &Sql) -> String {
    let before = &sql.span.file.text[..sql.span.range.start];
    let mut start = before.len();
    while let Some(at) = before[..start].trim_end().strip_suffix("*/").and_then(|it| it.rfind("/*"))
    {
        start = at;
    }
    format!("{}{}", &before[start..], sql.text)
}

fn advisory_mode(shared: bool) -> Mode {
    if shared { Mode::Share } else { Mode::Exclusive }
}

impl<'a> Backend<'a> {
    pub(super) fn call_function(
        &mut self,
        effect: Effect,
        arguments: &[Value],
    ) -> ExecResult<Value> {
        self.note_effect();
        match (effect, arguments) {
            (Effect::Notify, [channel, payload]) => return notify(channel, payload),
            (Effect::SetCustomSetting, [name, value, local]) => {
                return self.set_custom(name, value, local);
            }
            _ => {}
        }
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
                b.state.note_unlocking(b.client);
                b.state.locks.edit().release_all(b.client, |scope| scope == Scope::Session);
                b.state.wake();
                Ok(Value::Void)
            }),
            (Effect::Setting(setting), ..) => {
                self.once(|b| Ok(b.state.sessions.of(b.client).show(setting)?))
            }
            (Effect::CustomSetting, _, [name, may_be_missing]) => self.once(|b| {
                let name = name.as_str().unwrap_or_default();
                match b.state.sessions.of(b.client).settings.custom(&name.to_lowercase()) {
                    Some(value) => Ok(Value::Text(value)),
                    None if may_be_missing.truth() == Some(true) => Ok(Value::Null),
                    None => Err(errors::unknown_setting(name).into()),
                }
            }),
            // The upsert locks the row before it updates it, and the new version inherits that lock.
            (Effect::HasXmax, ..) => self.kept.has_updated.map(Value::Bool).ok_or_else(|| {
                Failure::unmodelled("xmax, except in the RETURNING of an INSERT into a plain table")
                    .into()
            }),
            (Effect::RandomNumber, ..) if self.frame.surroundings.chance_decides => {
                let construct = "random(), where the scenario may test its value, sort by it or \
                    update a row with it; write a number, or CHOOSE among a few";
                Err(Failure::unmodelled(construct).into())
            }
            (Effect::RandomNumber, ..) => Ok(Float::new(0.5, 64).map_or(Value::Null, Value::Float)),
            (Effect::CurrentQuery, ..) => {
                let script = &self.server.program.script;
                let step = script.step_at(self.origin);
                let step =
                    step.ok_or_else(|| Failure::unmodelled("current_query() in the setup"))?;
                Ok(Value::text(as_sent(&script.step(step).sql)))
            }
            (Effect::BackendPid, ..) => Ok(Value::Int(FIRST_PID + i64::from(self.client.0))),
            (Effect::TriggerDepth, ..) => {
                let depth = self.effort.trigger_depth(&self.catalog.program) + self.key_triggers;
                Ok(Value::Int(depth as i64))
            }
            (Effect::TimeOrderedUuid, _, [time]) => self.time_ordered_uuid(time),
            _ => Err(Failure::unmodelled("this call on PostgreSQL").into()),
        }
    }

    fn set_custom(&mut self, name: &Value, value: &Value, local: &Value) -> ExecResult<Value> {
        let [name, value] = [name, value].map(|text| text.as_str().unwrap_or_default());
        self.once(|b| {
            let parameter =
                Parameter::Custom { name: name.to_lowercase().into(), value: value.into() };
            b.state.set(b.client, parameter, local.truth() == Some(true));
            Ok(Value::text(value))
        })
    }

    /// The time in milliseconds and in 4096ths of one, and then, where the server has random bits, the
    /// statement and a count, so that one client's ascend. Source: `generate_uuidv7`.
    fn time_ordered_uuid(&mut self, time: &Value) -> ExecResult<Value> {
        let Value::Timestamp { at, .. } = time else { return Ok(Value::Null) };
        let micros =
            at.duration_since(jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0)).as_micros() as u128;
        let stamp = (micros / 1000) << 16 | 0x7000 | (micros % 1000 * 4096 / 1000);
        self.ordered_uuids += 1;
        let Origin { client, attempt, position, .. } = self.origin;
        let sender = u128::from(attempt) << 24 | u128::from(position) << 8 | u128::from(client.0);
        let bits = stamp << 64 | 1 << 63 | sender << 28 | u128::from(self.ordered_uuids);
        let hex = format!("{bits:032x}");
        Ok(Value::text([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")))
    }

    /// Gives the sequence as it is defined once the transaction has its lock, which ALTER SEQUENCE holds
    /// up. No savepoint gives that lock back. Source: `lock_and_open_sequence`.
    fn open_sequence(&mut self, id: SequenceId) -> ExecResult<&'a Sequence> {
        if self.server.contested.sequences.contains(&id) {
            let (mode, scope) = (Mode::RowExclusive, Scope::Transaction { sub: 0 });
            self.attempt(|b| {
                b.acquire(Tag::Sequence(id), mode, scope, LockReason::TableUse, true)
            })?;
        }
        let sequence = self.newest_catalog()?.program.schema.sequence(id);
        match sequence.exists {
            true => Ok(sequence),
            false => Err(Failure::unmodelled(
                "a sequence that is dropped while a statement waits for it",
            )
            .into()),
        }
    }

    /// Others run meanwhile. The statement's sleeps add up, and `statement_timeout` cuts them short.
    fn sleep(&mut self, seconds: f64) -> ExecResult<Value> {
        self.state.notes.add(Touch::Everything);
        let wanted = Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
        let slept = self.nontransactional.slept.saturating_add(wanted);
        let limit =
            self.once(|b| Ok(b.state.sessions.of(b.client).settings.limit(Timeout::Statement)))?;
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
        let definition = self.open_sequence(sequence)?;
        let value = self.step(|b| {
            let counter = Counter::Sequence(sequence);
            let private = b.state.notes.draw(&mut b.state.private_keys, counter, 1);
            let value = match (b.given_draw(), private) {
                (Some(Value::Int(given)), _) | (_, Some(given)) => given,
                _ => {
                    b.state.notes.uses(Part::Sequence(sequence), Use::Exclusive);
                    b.state.counters.edit()[sequence.index()].draw(definition)?
                }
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
        let definition = self.open_sequence(sequence)?;
        self.step(|b| {
            let counter = SequenceState::at(definition, value, is_called)?;
            b.state.notes.uses(Part::Sequence(sequence), Use::Exclusive);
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
                format!("currval of sequence \"{}\"", b.catalog.program.schema.sequence(id).name)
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
        self.state.note_unlocking(self.client);
        let was_held = self.state.locks.edit().release(tag, request);
        if was_held {
            self.emit(|b| EventKind::Unlocked { lock: managed_lock(b.state, tag, mode) });
            self.state.wake();
        }
        was_held
    }
}

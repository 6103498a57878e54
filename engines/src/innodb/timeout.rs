//! Time limits: when a wait is given up, and what that undoes.
//!
//! A wait that runs out fails only its statement. The transaction stays open, with its locks and its
//! earlier writes, so a client that goes on can commit half of what it meant to:
//!
//! ```text
//! a: UPDATE acct SET bal = bal - 10 WHERE id = 1
//! a: UPDATE acct SET bal = bal + 10 WHERE id = 2    error 1205
//! a: COMMIT                                         the 10 are gone
//! ```
//! With `innodb_rollback_on_timeout`, error 1205 undoes the whole transaction. The errors of a
//! statement's own limit never do.
//!
//! The model has no clock. Whoever drives it says when a wait runs out.

use std::time::Duration;

use simdb_models::event::EventKind;
use simdb_models::id::ClientId;
use simdb_models::sql::Timeout;
use simdb_models::value::Value;

use super::execution::{Execution, Resumption};
use super::flavor::StatementTimer;
use super::kernel::Kernel;
use super::metadata::Name;
use super::session::{Activity, Session};
use super::{Innodb, errors};
use crate::exec::{ExecResult, Resumable, Stop};
use crate::footprint::Touch;
use crate::mechanism::{BRIEF_WAIT, Waiting};

/// The default of `innodb_lock_wait_timeout`.
const DEFAULT_LOCK_WAIT: Duration = Duration::from_secs(50);
/// From this value on, `innodb_lock_wait_timeout` is no limit. Source: `lock_wait`.
const ENDLESS_LOCK_WAIT: Duration = Duration::from_secs(100_000_000);

/// The limits that a session has set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TimeLimits {
    lock_wait: Option<Duration>,
    metadata_wait: Option<Duration>,
    statement: Option<Duration>,
}

/// The limit that one wait would reach first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    pub timeout: Timeout,
    pub length: Option<Duration>,
    /// The scenario has set a limit on it.
    pub is_set: bool,
}

impl Limit {
    /// Whether the scenario has made the wait too short to be the cause of a stall.
    pub fn is_brief(self) -> bool {
        self.is_set && self.length.is_some_and(|length| length <= BRIEF_WAIT)
    }

    pub fn waiting(self) -> Waiting {
        Waiting { is_stalled: false, limit: self.length, is_limited_by_scenario: self.is_set }
    }
}

impl TimeLimits {
    /// `None` is the server's default.
    pub fn set(&mut self, timeout: Timeout, limit: Option<Duration>) {
        match timeout {
            Timeout::Lock => self.lock_wait = limit,
            Timeout::Statement => self.statement = limit.filter(|limit| !limit.is_zero()),
            // These end an idle session, and the assumptions say that none is idle for so long.
            Timeout::Session => {}
            Timeout::MetadataLock => self.metadata_wait = limit,
            // Only PostgreSQL has such a setting.
            Timeout::Transaction => {}
        }
    }

    /// MariaDB takes a limit of 0, and then joins no queue.
    pub fn never_waits(self) -> bool {
        self.lock_wait == Some(Duration::ZERO)
    }

    fn on_statement(self, model: &Innodb, is_timed_select: bool) -> Option<Duration> {
        let times_all = model.flavor.statement_timer == StatementTimer::MaxStatementTime;
        self.statement.filter(|_| times_all || is_timed_select)
    }

    /// `own` is a limit that the statement gives itself, as `GET_LOCK` and MariaDB's WAIT do.
    pub fn on_name(
        self,
        model: &Innodb,
        name: &Name,
        own: Option<Duration>,
        is_timed_select: bool,
    ) -> Limit {
        let default = Duration::from_secs(model.flavor.sql_layer.metadata_wait_days * 24 * 3600);
        let on_wait = match name {
            Name::Rows(_) => (Timeout::Lock, own.or(self.lock_wait), DEFAULT_LOCK_WAIT),
            Name::Table(_) | Name::User(_) => {
                (Timeout::MetadataLock, own.or(self.metadata_wait), default)
            }
        };
        nearest(on_wait, self.on_statement(model, is_timed_select))
    }
}

/// Of a wait's own limit, as set or by default, and that of its statement.
fn nearest(
    (timeout, set, default): (Timeout, Option<Duration>, Duration),
    on_statement: Option<Duration>,
) -> Limit {
    let on_wait = set.unwrap_or(default);
    // The statement began before its wait did, so it wins a tie.
    let (timeout, length) = match on_statement.filter(|limit| *limit <= on_wait) {
        Some(limit) => (Timeout::Statement, limit),
        None => (timeout, on_wait),
    };
    let length = Some(length).filter(|length| *length < ENDLESS_LOCK_WAIT);
    Limit { timeout, length, is_set: set.or(on_statement).is_some() && length.is_some() }
}

impl Session {
    /// What limits its statement's wait for a record.
    pub fn limit_on_record(&self, root: &Innodb) -> Option<Limit> {
        let Activity::Running(_, progress) = &self.activity else { return None };
        let is_timed_select = root.at(progress.catalog).plan(progress.statement).is_timed_select;
        let on_wait = (Timeout::Lock, self.time_limits.lock_wait, DEFAULT_LOCK_WAIT);
        Some(nearest(on_wait, self.time_limits.on_statement(root, is_timed_select)))
    }
}

impl Kernel<'_, '_> {
    /// Takes the waiter out of its queue, and lets its statement fail where it stands.
    /// Source: `lock_cancel_waiting_and_release`.
    pub fn time_out(&mut self, client: ClientId) {
        if self.time_out_name_wait(client) {
            return self.go_on(client);
        }
        let Some(limit) = self.state.sessions.of(client).limit_on_record(self.root) else { return };
        self.cancel_wait(client);
        self.after_release();
        self.resume(client, Resumption::TimedOut(limit.timeout));
    }
}

impl Execution<'_, '_> {
    /// Fails if this move began because the statement's wait ran out.
    pub fn notice_timeout(&mut self) -> ExecResult<()> {
        let Resumption::TimedOut(timeout) = self.resumption else { return Ok(()) };
        self.resumption = Resumption::Usual;
        Err(self.give_up(timeout))
    }

    pub fn give_up(&mut self, timeout: Timeout) -> Stop {
        self.kernel.emit(self.client, |_, _| EventKind::TimedOut { timeout });
        errors::timed_out(self.model, timeout).into()
    }

    /// SLEEP gives 0. If the statement's limit cuts it short, it gives 1 where nothing is left to notice
    /// the interruption: in MariaDB's DO, and in a SELECT of MySQL's that has no row left to read.
    pub fn sleep(&mut self, seconds: &Value) -> ExecResult<Value> {
        self.kernel.state.notes.add(Touch::Everything);
        let flavor = self.model.flavor;
        let seconds = seconds.as_float().filter(|seconds| *seconds >= 0.0);
        if seconds.is_none() && flavor.checks_sleep_argument {
            return Err(errors::sleep_argument().into());
        }
        let wanted = Duration::try_from_secs_f64(seconds.unwrap_or(0.0)).unwrap_or(Duration::MAX);
        let wakes_at = self.nontransactional.slept.saturating_add(wanted);
        let limit =
            self.session().time_limits.on_statement(self.model, self.outermost().is_timed_select);
        let Some(limit) = limit.filter(|limit| *limit <= wakes_at) else {
            self.nontransactional.slept = wakes_at;
            return Ok(Value::Int(0));
        };
        self.nontransactional.slept = limit;
        let goes_unnoticed = match flavor.statement_timer {
            StatementTimer::MaxExecutionTime => self.plan.paths.iter().all(|path| path.constant),
            StatementTimer::MaxStatementTime => self.plan.ignores_errors,
        };
        if goes_unnoticed {
            return Ok(Value::Int(1));
        }
        self.once(|x| Err(x.give_up(Timeout::Statement)))
    }
}

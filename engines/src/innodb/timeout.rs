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
use simdb_models::protocol::Command;
use simdb_models::sql::Timeout;
use simdb_models::value::Value;

use super::execution::{Execution, Resumption};
use super::flavor::StatementTimer;
use super::kernel::Kernel;
use super::planner::StatementPlan;
use super::session::{Activity, Session};
use super::{Innodb, errors};
use crate::exec::{ExecResult, Resumable, Stop};
use crate::mechanism::Waiting;

/// The default of `innodb_lock_wait_timeout`.
const DEFAULT_LOCK_WAIT: Duration = Duration::from_secs(50);
/// From this value on, `innodb_lock_wait_timeout` is no limit. Source: `lock_wait`.
const ENDLESS_LOCK_WAIT: Duration = Duration::from_secs(100_000_000);

/// The limits that a session has set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TimeLimits {
    lock_wait: Option<Duration>,
    statement: Option<Duration>,
}

impl TimeLimits {
    /// `None` is the server's default.
    pub fn set(&mut self, timeout: Timeout, limit: Option<Duration>) {
        match timeout {
            Timeout::Lock => self.lock_wait = limit,
            Timeout::Statement => self.statement = limit.filter(|limit| !limit.is_zero()),
            // These end an idle session, and the assumptions say that none is idle for so long.
            Timeout::Session => {}
            // Nothing waits for a metadata lock.
            Timeout::MetadataLock => {}
            // Only PostgreSQL has such a setting.
            Timeout::Transaction => {}
        }
    }

    /// MariaDB takes a limit of 0, and then joins no queue.
    pub fn never_waits(self) -> bool {
        self.lock_wait == Some(Duration::ZERO)
    }

    fn on_statement(self, model: &Innodb, plan: &StatementPlan) -> Option<Duration> {
        let times_all = model.flavor.statement_timer == StatementTimer::MaxStatementTime;
        self.statement.filter(|_| times_all || plan.is_select)
    }
}

impl Session {
    /// The limit that the running statement's wait would reach first.
    fn nearest_limit(&self, model: &Innodb) -> Option<(Timeout, Waiting)> {
        let Activity::Running(request, _) = &self.activity else { return None };
        let Command::Run(statement) = request.command else { return None };
        let on_lock = self.time_limits.lock_wait.unwrap_or(DEFAULT_LOCK_WAIT);
        let on_statement = self.time_limits.on_statement(model, model.plan(statement));
        // The statement began before its wait did, so it wins a tie.
        let (timeout, limit) = match on_statement.filter(|limit| *limit <= on_lock) {
            Some(limit) => (Timeout::Statement, limit),
            None => (Timeout::Lock, on_lock),
        };
        let limit = Some(limit).filter(|limit| *limit < ENDLESS_LOCK_WAIT);
        let is_set = self.time_limits.lock_wait.or(on_statement).is_some();
        Some((
            timeout,
            Waiting { is_stalled: false, limit, is_limited_by_scenario: is_set && limit.is_some() },
        ))
    }

    /// What limits the wait of a session that waits.
    pub fn waiting(&self, model: &Innodb) -> Option<Waiting> {
        self.nearest_limit(model).map(|(_, waiting)| waiting)
    }
}

impl Kernel<'_, '_> {
    /// Takes the waiter out of its queue, and lets its statement fail where it stands.
    /// Source: `lock_cancel_waiting_and_release`.
    pub fn time_out(&mut self, client: ClientId) {
        let nearest = self.state.sessions.of(client).nearest_limit(self.model);
        let Some((timeout, _)) = nearest else { return };
        self.cancel_wait(client);
        self.after_release();
        self.resume(client, Resumption::TimedOut(timeout));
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
        let flavor = self.model.flavor;
        let seconds = seconds.as_float().filter(|seconds| *seconds >= 0.0);
        if seconds.is_none() && flavor.checks_sleep_argument {
            return Err(errors::sleep_argument().into());
        }
        let wanted = Duration::try_from_secs_f64(seconds.unwrap_or(0.0)).unwrap_or(Duration::MAX);
        let wakes_at = self.nontransactional.slept.saturating_add(wanted);
        let limit = self.session().time_limits.on_statement(self.model, self.plan);
        let Some(limit) = limit.filter(|limit| *limit <= wakes_at) else {
            self.nontransactional.slept = wakes_at;
            return Ok(Value::Int(0));
        };
        self.nontransactional.slept = limit;
        let goes_unnoticed = match flavor.statement_timer {
            StatementTimer::MaxExecutionTime => self.plan.paths.iter().all(|path| path.constant),
            StatementTimer::MaxStatementTime => self.plan.is_do,
        };
        if goes_unnoticed {
            return Ok(Value::Int(1));
        }
        self.once(|x| Err(x.give_up(Timeout::Statement)))
    }
}

//! What an application does between its statements. Models and real servers are driven by this
//! same machine, so the two can differ only in what the server answers.
//!
//! ```text
//!            BEGIN              error                ROLLBACK sent
//!   Idle ───────────▶ Open ─────────────▶ Failed ─────────────────▶ Skipping ──▶ Idle
//!    ▲  ◀───────────   │                    │                          ▲    at the closing step
//!    │  closing step   └────────────────────┼──────────────────────────┘
//!    └──────────── back to BEGIN ───────────┘   COMMIT or ROLLBACK with an `if`
//!                  while `retry` allows
//! ```
//! After `SET autocommit = 0`, which is how drivers begin, the first read or write stands in for BEGIN.
//! From any phase, an answer that is not the recorded one leads to Diverged, which has no way out.
//!
//! A driver asks for the [`Next`] action, carries it out, and reports what came of it.

mod assertion;
mod divergence;
mod exactly_once;
mod levels;
mod links;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use assertion::{AssertionResult, check_assertions, failed_assertions, fails};
pub use divergence::{divergences, diverges};
use exactly_once::{Belief, Work};
pub use exactly_once::{ExactlyOnceFailure, Tally};
pub use levels::levels_in_use;
pub use links::Unlinked;
pub(crate) use links::unlinked;
use simdb_models::error::ErrorClass;
use simdb_models::id::{ClientId, Origin, StepId};
use simdb_models::script::{Fault, InvariantInput, ResultPart, Retry, Role, Script, Step};
use simdb_models::value::Value;

/// What a client's variables hold: a model's values, or a real server's.
pub trait Variable: Clone {
    /// SQL's NULL, which is also what a variable starts as.
    fn null() -> Self;
    /// For `:client.committed` in an invariant.
    fn boolean(truth: bool) -> Self;
    /// For the row count that `affected` keeps.
    fn count(count: u64) -> Self;
    /// For the error code that `on-error` keeps.
    fn text(text: &str) -> Self;
    /// For a whole column, to be used as in `IN (:ids)`.
    fn list(items: Vec<Self>) -> Self;
}

/// What a client does next, and so what its driver must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// If the step's condition is not true, call `skip`. Otherwise send it, under `fault` if there
    /// is one, and call `diverge_at` and then `succeed` or `fail`.
    Send(StepId),
    /// The step takes its turn and is not sent. Call `skip`.
    Skip(StepId),
    /// Send ROLLBACK, which is no step, and call `rolled_back`.
    Rollback,
    /// The client has no step left.
    Done,
}

/// Where one client is in its steps, and what it remembers of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClientState<V = Value> {
    /// Nothing else here names a client, so clients that run the same steps can trade places.
    pub id: ClientId,
    /// The position of the next step, among the client's own.
    position: u16,
    phase: Phase,
    /// The position at which the current transaction began, and 0 outside one.
    begin: u16,
    attempt: u8,
    autocommit: bool,
    /// The connection went in the middle of this transaction.
    cut_off: bool,
    /// The current transaction has met an error or a retry.
    troubled: bool,
    /// See [`ClientState::note_silent_victim`].
    was_silent_victim: bool,
    variables: Arc<[V]>,
    /// The variables as they were at a BEGIN that may retry.
    saved: Option<Arc<[V]>>,
    last_committed: bool,
    commits: u16,
    /// Only the work that met an error or a retry: all other is done exactly once.
    troubled_work: Vec<Work>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    Idle,
    Open,
    /// A step has failed, and the client has yet to send its ROLLBACK.
    Failed {
        retryable: bool,
    },
    /// The transaction has ended early, and its remaining steps are passed over.
    Skipping,
    /// An answer was not the recorded one, and all remaining steps are passed over.
    Diverged,
}

impl<V: Variable> ClientState<V> {
    /// A client before its first step.
    pub fn new(script: &Script, id: ClientId) -> Self {
        ClientState {
            id,
            position: 0,
            phase: Phase::Idle,
            begin: 0,
            attempt: 0,
            autocommit: true,
            cut_off: false,
            troubled: false,
            was_silent_victim: false,
            variables: script.client(id).variables.iter().map(|_| V::null()).collect(),
            saved: None,
            last_committed: false,
            commits: 0,
            troubled_work: Vec::new(),
        }
    }

    /// What the client does next. Asking changes nothing.
    pub fn next(&self, script: &Script) -> Next {
        let step = script.client(self.id).steps.get(usize::from(self.position));
        match (self.phase, step) {
            (Phase::Failed { .. }, _) => Next::Rollback,
            (_, None) => Next::Done,
            (Phase::Skipping | Phase::Diverged, Some(step)) => Next::Skip(*step),
            (_, Some(step)) => Next::Send(*step),
        }
    }

    /// The attempt and the position of the next action. A ROLLBACK after an error has those of the
    /// step which failed.
    pub fn origin(&self) -> Origin {
        Origin::new(self.id, self.attempt, self.position)
    }

    /// The first position that the client may still run. In a transaction that can retry, that is its
    /// BEGIN.
    pub(crate) fn earliest_position(&self) -> u16 {
        if self.saved.is_some() { self.begin } else { self.position }
    }

    /// By `VariableId`.
    pub fn variables(&self) -> &Arc<[V]> {
        &self.variables
    }

    /// Whether the client takes itself to have an open transaction.
    pub fn in_transaction(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Failed { .. })
    }

    /// The first step of a transaction that the client is still in when it has no step left. One that
    /// its last step chained holds nothing, and does not count.
    pub(crate) fn left_open(&self, script: &Script) -> Option<StepId> {
        let is_open = self.phase == Phase::Open && self.next(script) == Next::Done;
        let is_empty = || {
            self.step_at(script, self.position - 1).role.ends_transaction()
                && self.begin + 1 == self.position
        };
        (is_open && !is_empty()).then(|| script.client(self.id).steps[usize::from(self.begin)])
    }

    /// What this client gives to an invariant that names it.
    pub fn input(&self, input: InvariantInput) -> V {
        match input {
            InvariantInput::Variable(_, variable) => self.variables[variable.index()].clone(),
            InvariantInput::Committed(_) => V::boolean(self.last_committed),
        }
    }

    /// The fault that must strike the step that is about to be sent. Pass its error to `fail`.
    pub fn fault(&self, script: &Script) -> Option<Fault> {
        let Next::Send(step) = self.next(script) else { return None };
        if self.cut_off {
            return Some(Fault::LostRequest);
        }
        script.step(step).fault.filter(|_| self.attempt == 0)
    }

    /// Whether a search may inject this fault into the next action.
    pub(crate) fn admits_fault(&self, script: &Script, fault: Fault) -> bool {
        let role = match self.next(script) {
            Next::Send(step) if self.fault(script).is_none() => script.step(step).role,
            Next::Rollback => return fault == Fault::Crash,
            _ => return false,
        };
        let commits = match role {
            Role::Commit { .. } => self.in_transaction(),
            role => role == Role::Write && self.is_alone(),
        };
        match fault {
            Fault::LostReply | Fault::LostRequest => commits,
            Fault::Error => commits || matches!(role, Role::Read | Role::Write),
            Fault::Crash => true,
            Fault::Timeout => false,
        }
    }

    /// Moves past a step that was not sent.
    pub fn skip(&mut self, script: &Script) {
        let begin = self.step_at(script, self.begin);
        if self.phase == Phase::Skipping && self.step_at(script, self.position).closes(begin) {
            self.leave_transaction();
        }
        self.advance(script);
    }

    /// The step that is about to succeed was in truth a deadlock's victim, and its transaction is gone.
    /// The client cannot know, so this changes only how its work is judged.
    pub(crate) fn note_silent_victim(&mut self) {
        (self.troubled, self.was_silent_victim) = (true, true);
    }

    pub(crate) fn was_silent_victim(&self) -> bool {
        self.was_silent_victim
    }

    /// `rows` is empty for a statement with no result set.
    pub fn succeed(&mut self, script: &Script, rows: &[impl AsRef<[V]>], affected: Option<u64>) {
        let step = self.step_at(script, self.position);
        self.enter_transaction(script, step);
        self.capture(step, rows, affected);
        match step.role {
            Role::Rollback { .. } if step.retry.is_some() && self.phase == Phase::Open => {
                return self.retry_or_fail(script);
            }
            Role::Commit { chain } | Role::Rollback { chain } => {
                let commits = matches!(step.role, Role::Commit { .. });
                self.end(script, if commits { Belief::Committed } else { Belief::Neither });
                if chain && self.phase == Phase::Idle {
                    (self.phase, self.begin) = (Phase::Open, self.position - 1);
                }
                return;
            }
            Role::SetAutocommit(on) => {
                let commits = on && !self.autocommit && self.is_implicit(script);
                self.autocommit = on;
                if commits {
                    self.conclude(script, Belief::Committed);
                    self.leave_transaction();
                }
            }
            Role::Write if self.is_alone() => {
                self.conclude(script, Belief::Committed);
                self.leave_transaction();
            }
            _ => {}
        }
        self.position += 1;
    }

    /// After `lost-connection`, the driver's next statement for this client is on a new connection.
    pub fn fail(&mut self, script: &Script, code: &str) {
        let step = self.step_at(script, self.position);
        let class = ErrorClass::of(code);
        let (lost, retryable) = (class == ErrorClass::LostConnection, class.is_retryable());
        if step.role != Role::Begin || retryable {
            self.enter_transaction(script, step);
        }
        let inspected = self.capture_error(step, code);
        if lost {
            self.disconnect(script);
        }
        if self.phase == Phase::Idle {
            return self.fail_alone(script, lost && !inspected);
        }
        self.troubled = true;
        match (step.role, step.continue_on_error) {
            (Role::Commit { .. }, true) if !inspected => self.end(script, Belief::Committed),
            (role, true) if role.ends_transaction() => self.end(script, Belief::Neither),
            (_, true) => self.position += 1,
            // The server has ended the transaction, so there is nothing to roll back.
            (role, false) if lost || role.ends_transaction() => self.abandon(script, retryable),
            _ => self.phase = Phase::Failed { retryable },
        }
    }

    /// The ROLLBACK that followed an error is done. The client now retries, or skips the rest.
    pub fn rolled_back(&mut self, script: &Script) {
        if let Phase::Failed { retryable } = self.phase {
            self.abandon(script, retryable);
        }
    }

    /// The connection went while the client awaited no step's reply. In a transaction, its next
    /// step finds that out. Outside one it reconnects unnoticed, as a pool does.
    pub fn disconnect(&mut self, script: &Script) {
        self.autocommit = true;
        self.rolled_back(script);
        self.cut_off = self.in_transaction();
    }

    fn step_at<'s>(&self, script: &'s Script, position: u16) -> &'s Step {
        script.step(script.client(self.id).steps[usize::from(position)])
    }

    /// Whether the next statement is a transaction of its own.
    fn is_alone(&self) -> bool {
        self.phase == Phase::Idle && self.autocommit
    }

    /// Whether it is in a transaction, or skips the rest of one, that no BEGIN opened.
    fn is_implicit(&self, script: &Script) -> bool {
        self.phase != Phase::Idle && self.step_at(script, self.begin).role != Role::Begin
    }

    /// Moves to the next step. A transaction that no BEGIN opened need have no closing step: it also
    /// ends where another begins, or where autocommit comes back on, and so does the skipping.
    fn advance(&mut self, script: &Script) {
        self.position += 1;
        if let Next::Skip(next) = self.next(script)
            && self.phase == Phase::Skipping
            && matches!(script.step(next).role, Role::Begin | Role::SetAutocommit(true))
            && self.is_implicit(script)
        {
            self.leave_transaction();
        }
    }

    fn capture(&mut self, step: &Step, rows: &[impl AsRef<[V]>], affected: Option<u64>) {
        let cell = |row: &[V], column: usize| row.get(column).cloned().unwrap_or_else(V::null);
        for capture in &step.captures {
            Arc::make_mut(&mut self.variables)[capture.variable.index()] = match capture.part {
                ResultPart::First(at) => {
                    rows.first().map_or_else(V::null, |row| cell(row.as_ref(), at))
                }
                ResultPart::All(at) => {
                    V::list(rows.iter().map(|row| cell(row.as_ref(), at)).collect())
                }
                ResultPart::Affected => affected.map_or_else(V::null, V::count),
                ResultPart::ErrorCode => V::null(),
            };
        }
    }

    /// Whether the step keeps its error's code, and so deals with the error itself.
    fn capture_error(&mut self, step: &Step, code: &str) -> bool {
        let capture = step.captures.iter().find(|capture| capture.part == ResultPart::ErrorCode);
        if let Some(capture) = capture {
            Arc::make_mut(&mut self.variables)[capture.variable.index()] = V::text(code);
        }
        capture.is_some()
    }

    fn enter_transaction(&mut self, script: &Script, step: &Step) {
        if step.role == Role::Begin && self.is_implicit(script) {
            self.leave_transaction();
        }
        self.phase = match (self.phase, step.role) {
            (Phase::Idle, Role::Begin) => Phase::Open,
            (Phase::Idle, Role::Read | Role::Write) if !self.autocommit => Phase::Open,
            _ => return,
        };
        (self.begin, self.last_committed) = (self.position, false);
        self.saved = step.retry.map(|_| self.variables.clone());
    }

    fn leave_transaction(&mut self) {
        (self.phase, self.begin, self.attempt) = (Phase::Idle, 0, 0);
        (self.cut_off, self.troubled, self.saved) = (false, false, None);
    }

    /// A lone write has no second attempt, and may have committed only if its reply was lost.
    fn fail_alone(&mut self, script: &Script, in_doubt: bool) {
        if self.step_at(script, self.position).role == Role::Write {
            self.troubled = in_doubt;
            self.conclude(script, Belief::Failed);
            self.leave_transaction();
        }
        self.position += 1;
    }

    fn abandon(&mut self, script: &Script, retryable: bool) {
        if retryable && self.saved.is_some() {
            self.retry_or_fail(script);
        } else {
            self.end(script, Belief::Failed);
        }
    }

    fn retry_or_fail(&mut self, script: &Script) {
        self.troubled = true;
        match (self.step_at(script, self.begin).retry, &self.saved) {
            (Some(Retry::Attempts(limit)), Some(saved)) if self.attempt + 1 < limit => {
                self.variables = saved.clone();
                (self.phase, self.position, self.cut_off) = (Phase::Idle, self.begin, false);
                self.attempt += 1;
            }
            _ => self.end(script, Belief::Exhausted),
        }
    }

    /// The transaction is over at this step, and any steps that remain of it are skipped.
    fn end(&mut self, script: &Script, belief: Belief) {
        let step = self.step_at(script, self.position);
        let is_last = self.phase == Phase::Idle || step.closes(self.step_at(script, self.begin));
        if self.phase != Phase::Idle {
            self.conclude(script, belief);
        }
        if is_last {
            self.leave_transaction();
        } else {
            (self.phase, self.cut_off, self.saved) = (Phase::Skipping, false, None);
        }
        self.advance(script);
    }

    /// Notes what the client takes to have become of the work that ends at this step.
    fn conclude(&mut self, script: &Script, belief: Belief) {
        self.last_committed = belief == Belief::Committed;
        self.commits += u16::from(self.last_committed);
        if self.troubled {
            let first = if self.phase == Phase::Idle { self.position } else { self.begin };
            let positions = first..=self.position;
            let writes = positions.clone().any(|at| self.step_at(script, at).role == Role::Write);
            self.troubled_work.push(Work { positions, writes, retries: self.attempt, belief });
        }
    }
}

impl Variable for Value {
    fn null() -> Value {
        Value::Null
    }

    fn boolean(truth: bool) -> Value {
        Value::Bool(truth)
    }

    fn count(count: u64) -> Value {
        Value::Int(count as i64)
    }

    fn text(text: &str) -> Value {
        Value::Text(text.into())
    }

    fn list(items: Vec<Value>) -> Value {
        Value::Array(items.into())
    }
}

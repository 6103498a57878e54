//! The turns at which the order of steps can matter.
//!
//! A step that its client skips is never sent, and a plain BEGIN or SET takes no lock and no snapshot.
//! Where those stand among the steps of other clients changes nothing, so each gets one place. Three
//! transactions of four steps then have 1,680 orders, and not 34,650.

use simdb_checker::client::Next;
use simdb_models::id::{ClientId, StepId};
use simdb_models::script::{Role, Script, Step};

use crate::guard::{listed, words};
use crate::run::LiveRun;

/// By `StepId`, whether nobody else can notice when it runs. On InnoDB a BEGIN may also end a transaction
/// or LOCK TABLES, and on PostgreSQL `now()` and a session's time limits count from it.
pub fn unnoticed_steps(script: &Script, begin_reads_clock: bool) -> Vec<bool> {
    let says = |step: &Step, list| words(&step.sql.text).any(|word| listed(list, &word));
    let verb = |step: &Step| words(&step.sql.text).next().unwrap_or_default();
    let limits = "transaction_timeout idle_in_transaction_session_timeout idle_transaction_timeout \
        idle_session_timeout";
    let is_timed = script.steps.iter().any(|step| says(step, limits));
    let may_end_another =
        script.steps.iter().any(|step| says(step, "autocommit tables") || verb(step) == "lock");
    let is_unnoticed = |step: &Step| match step.role {
        Role::Begin => !begin_reads_clock && !may_end_another && !says(step, "snapshot"),
        Role::Other => {
            verb(step) == "set"
                && !step.sql.text.contains('(')
                && !says(step, "constraints autocommit current_timestamp")
        }
        _ => false,
    };
    script.steps.iter().map(|step| !is_timed && is_unnoticed(step)).collect()
}

/// Follows one run.
pub struct Turns<'a> {
    script: &'a Script,
    unnoticed: &'a [bool],
    /// The client whose step was the last, if nobody could notice it.
    goes_on: Option<ClientId>,
}

impl<'a> Turns<'a> {
    pub fn new(script: &'a Script, unnoticed: &'a [bool]) -> Turns<'a> {
        Turns { script, unnoticed, goes_on: None }
    }

    pub fn worth_trying(&self, live: &LiveRun) -> Vec<StepId> {
        let is_due = |step: &StepId| {
            let client = self.script.step(*step).client;
            Some(client) == self.goes_on
                || live.client(client).next(self.script) == Next::Skip(*step)
        };
        let ready = live.ready();
        ready.iter().copied().find(is_due).map_or(ready, |step| vec![step])
    }

    /// Call it before the step is issued.
    pub fn take(&mut self, live: &LiveRun, step: StepId) {
        let client = self.script.step(step).client;
        let may_commit =
            self.script.step(step).role == Role::Begin && live.client(client).in_transaction();
        self.goes_on = (self.unnoticed[step.index()] && !may_commit).then_some(client);
    }
}

/// Each order of so many clients, as the rank of each.
pub fn client_orders(clients: usize) -> impl Iterator<Item = Vec<usize>> {
    let count = (1..=clients).fold(1, usize::saturating_mul);
    (0..count).map(move |mut number| {
        let mut free: Vec<_> = (0..clients).collect();
        let pick = |choices: usize| {
            let rank = free.remove(number % choices);
            number /= choices;
            rank
        };
        (1..=clients).rev().map(pick).collect()
    })
}

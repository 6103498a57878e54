//! The turns at which the order of steps can matter.
//!
//! A step that its client skips is never sent, and a plain BEGIN takes no lock and no snapshot. Where
//! those stand among the steps of other clients changes nothing, so each gets one place. Three clients
//! of four steps then have 1,680 orders, and not 34,650.

use simdb_checker::client::Next;
use simdb_models::id::{ClientId, StepId};
use simdb_models::script::{Role, Script};

use crate::guard::{listed, words};
use crate::run::LiveRun;

/// By `StepId`, whether it is a BEGIN that nobody can notice. On InnoDB a BEGIN may also end a
/// transaction or LOCK TABLES, and PostgreSQL's `now()` is the time of the BEGIN.
pub fn idle_begins(script: &Script, begin_reads_clock: bool) -> Vec<bool> {
    let matters = |word: String| listed("autocommit tables", &word) || word.ends_with("_timeout");
    let is_noticed =
        |sql| words(sql).next().is_some_and(|verb| verb == "lock") || words(sql).any(matters);
    let are_idle =
        !begin_reads_clock && !script.steps.iter().any(|step| is_noticed(&step.sql.text));
    let is_plain = |sql| !words(sql).any(|word| listed("snapshot atomic", &word));
    let steps = script.steps.iter();
    steps.map(|step| are_idle && step.role == Role::Begin && is_plain(&step.sql.text)).collect()
}

/// Follows one run.
pub struct Turns<'a> {
    script: &'a Script,
    idle_begins: &'a [bool],
    /// The client whose idle BEGIN was the last step.
    begun: Option<ClientId>,
}

impl<'a> Turns<'a> {
    pub fn new(script: &'a Script, idle_begins: &'a [bool]) -> Turns<'a> {
        Turns { script, idle_begins, begun: None }
    }

    pub fn worth_trying(&self, live: &LiveRun) -> Vec<StepId> {
        let is_due = |step: &StepId| {
            let client = self.script.step(*step).client;
            Some(client) == self.begun || live.client(client).next(self.script) == Next::Skip(*step)
        };
        let ready = live.ready();
        ready.iter().copied().find(is_due).map_or(ready, |step| vec![step])
    }

    /// Call it before the step is issued.
    pub fn take(&mut self, live: &LiveRun, step: StepId) {
        let client = self.script.step(step).client;
        let is_idle = self.idle_begins[step.index()] && !live.client(client).in_transaction();
        self.begun = is_idle.then_some(client);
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

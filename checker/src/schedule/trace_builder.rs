//! Puts a [`Trace`] together, by the same rules for a model and for a real server.

use std::collections::BTreeMap;

use simdb_models::condition::Need;
use simdb_models::id::{Origin, StepId};
use simdb_models::profile::Server;
use simdb_models::script::Script;
use simdb_models::target::Level;
use simdb_models::trace::{Injection, Status, StepTrace, TextRow, Trace};

/// Notes, as a run goes, what its trace tells and its last state does not: the order of the steps,
/// and who waited until when.
#[derive(Clone, Debug, Hash)]
pub struct TraceBuilder {
    order: Vec<StepId>,
    /// By `StepId`: the last other step to be issued while this one was under way.
    waited_until: Vec<Option<StepId>>,
    faults: Vec<Injection>,
    needs: Vec<Need>,
}

/// What came of one attempt at a step, as its client saw it.
#[derive(Clone, Debug)]
pub enum StepResult {
    /// The client did not send it.
    Skipped,
    /// It succeeded.
    Ok {
        /// `None` when the statement has no result set.
        rows: Option<Vec<TextRow>>,
        /// `None` when the statement is no write.
        affected: Option<u64>,
    },
    /// It failed.
    Error {
        /// The SQLSTATE or error number.
        code: String,
        /// As the server words it.
        message: String,
    },
    /// It was sent, and no reply has come.
    Stuck,
}

impl TraceBuilder {
    /// For a run in which nothing has happened yet.
    pub fn new(script: &Script) -> TraceBuilder {
        let waited_until = vec![None; script.steps.len()];
        TraceBuilder { order: Vec::new(), waited_until, faults: Vec::new(), needs: Vec::new() }
    }

    /// The steps issued so far.
    pub fn order(&self) -> &[StepId] {
        &self.order
    }

    /// Notes that a step takes its turn while those `under_way` have no reply yet.
    pub fn issue(&mut self, step: StepId, under_way: impl Iterator<Item = StepId>) {
        under_way.for_each(|waiter| self.waited_until[waiter.index()] = Some(step));
        self.waited_until[step.index()] = None;
        self.order.push(step);
    }

    pub(super) fn need(&mut self, need: Need) {
        if !self.needs.contains(&need) {
            self.needs.push(need);
        }
    }

    pub(super) fn inject(&mut self, fault: Injection) {
        self.faults.push(fault);
    }

    /// The trace of the finished run. `results` has each client's in the order that they came, and
    /// `violated` has the positions of the invariants that do not hold.
    pub fn finish(
        &self,
        script: &Script,
        (engine, isolation): (Server, Level),
        results: impl IntoIterator<Item = (Origin, StepResult)>,
        tables: BTreeMap<String, Vec<TextRow>>,
        violated: &[usize],
    ) -> Trace {
        let mut last_attempts = vec![Vec::new(); script.clients.len()];
        for (origin, result) in results {
            // A retry goes back, and what the earlier attempt did from there on no longer shows.
            let own = &mut last_attempts[origin.client.index()];
            own.truncate(usize::from(origin.position));
            own.push(result.traced(script, origin));
        }
        let mut steps: Vec<_> =
            (0..script.steps.len()).map(|at| not_run(script, StepId(at as u16))).collect();
        for step in last_attempts.into_iter().flatten() {
            let at = step.step - 1;
            let waited_until = self.waited_until[at].filter(|_| step.status != Status::Stuck);
            steps[at] = StepTrace { waited_until: waited_until.map(StepId::number), ..step };
        }
        Trace {
            engine,
            isolation,
            order: self.order.iter().map(|step| step.number()).collect(),
            steps,
            tables,
            violated: violated.iter().map(|at| script.invariants[*at].name.clone()).collect(),
            row_level: false,
            faults: self.faults.clone(),
            needs: self.needs.clone(),
            choices: script.choices.clone(),
        }
    }
}

impl StepResult {
    /// As a trace shows it, but without `waited_until`.
    pub(super) fn traced(self, script: &Script, origin: Origin) -> StepTrace {
        let step = script.step_at(origin).expect("only a client's step has a result");
        let attempt = (origin.attempt > 0).then_some(origin.attempt + 1);
        let blank = StepTrace { attempt, ..not_run(script, step) };
        match self {
            StepResult::Skipped => StepTrace { status: Status::Skipped, ..blank },
            StepResult::Ok { rows, affected } => {
                StepTrace { status: Status::Ok, rows, affected, ..blank }
            }
            StepResult::Error { code, message } => StepTrace {
                status: Status::Error,
                error: Some(code),
                message: Some(message),
                ..blank
            },
            StepResult::Stuck => StepTrace { status: Status::Stuck, ..blank },
        }
    }
}

fn not_run(script: &Script, step: StepId) -> StepTrace {
    StepTrace {
        step: step.number(),
        client: script.client(script.step(step).client).name.clone(),
        status: Status::NotRun,
        rows: None,
        affected: None,
        error: None,
        message: None,
        waited_until: None,
        attempt: None,
    }
}

//! What a final state shows.

use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::id::StepId;
use simdb_models::program::Program;
use simdb_models::script::Script;
use simdb_models::shared::fingerprint;
use simdb_models::sql::Operation;
use simdb_models::symptom::{Finding, Symptom};

use crate::anomaly::AnomalyKind;
use crate::schedule::{Ending, Entry, Session, Simulation, World};

/// Something in a run that gets a witness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Sign {
    Anomaly(AnomalyKind),
    /// Of the invariant at this position.
    Violation(usize),
    Misfire(Finding),
    Error(&'static str),
    Stuck,
    Exhausted,
}

pub(super) type Signs = BTreeSet<Sign>;

impl Sign {
    /// Whether a run that shows it makes the verdict wrong.
    pub fn is_wrong(self, script: &Script) -> bool {
        match self {
            Sign::Anomaly(_) => script.invariants.is_empty(),
            Sign::Violation(_) | Sign::Misfire(_) => true,
            Sign::Error(_) | Sign::Stuck | Sign::Exhausted => false,
        }
    }

    /// As in a header's `expect`.
    pub fn name(self, script: &Script) -> String {
        match self {
            Sign::Anomaly(kind) => kind.to_string(),
            Sign::Violation(at) => {
                Symptom::Violation(script.invariants[at].name.as_str().into()).to_string()
            }
            Sign::Misfire(finding) => finding.name().to_owned(),
            Sign::Error(code) if ErrorClass::of(code).is_deadlock() => {
                Symptom::Deadlock.to_string()
            }
            Sign::Error(code) => Symptom::Error(code.to_owned().into()).to_string(),
            Sign::Stuck => "stuck".to_owned(),
            Sign::Exhausted => "exhausted".to_owned(),
        }
    }
}

/// A world in which nothing more can happen.
pub(super) struct Final<'f> {
    simulation: &'f Simulation,
    world: &'f World,
    ending: Ending,
    violated: Vec<usize>,
}

impl<'f> Final<'f> {
    pub fn new(simulation: &'f Simulation, world: &'f World) -> Result<Final<'f>, Diagnostic> {
        let ending = Ending::of(simulation, world);
        Ok(Final { simulation, world, violated: ending.violated(simulation, world)?, ending })
    }

    /// Covers all that it is judged by, and nothing else that the engine may have left behind.
    pub fn fingerprint(&self) -> u64 {
        fingerprint(&(self.ending.history(self.simulation), &self.world.sessions, &self.violated))
    }

    /// Anomalies cost the most to find, so they are left out unless asked for.
    pub fn signs(&self, with_anomalies: bool) -> Result<Signs, Diagnostic> {
        let Final { simulation, world, ending, violated } = self;
        let mut signs = Signs::new();
        if with_anomalies {
            signs
                .extend(ending.anomalies(simulation, world)?.iter().map(|a| Sign::Anomaly(a.kind)));
        }
        signs.extend(violated.iter().copied().map(Sign::Violation));
        signs.extend(ending.misfires(simulation, world).iter().map(|m| Sign::Misfire(m.finding)));
        for session in &world.sessions {
            signs.extend(session.errors(simulation.program().server()).map(Sign::Error));
            signs.extend(session.sent.map(|_| Sign::Stuck));
            signs.extend((session.client.tally().exhausted > 0).then_some(Sign::Exhausted));
        }
        Ok(signs)
    }

    /// Of the part of its outcome that is no one client's.
    pub fn shared_fingerprint(&self) -> u64 {
        fingerprint(&(&self.ending.tables, &self.violated))
    }
}

/// By client, a fingerprint of the results that a trace shows for its steps.
pub(super) fn results(program: &Program, world: &World) -> Vec<u64> {
    let of_session = |session: &Session| {
        let ended = session.last_attempts().into_iter().map(|entry| result(program, entry));
        let stuck = session.sent.map(|_| session.client.origin().attempt);
        ended.fold(fingerprint(&stuck), |hash, result| fingerprint(&(hash, result)))
    };
    world.sessions.iter().map(|session| of_session(session)).collect()
}

fn result(program: &Program, entry: &Entry) -> u64 {
    let is_ordered =
        program.script.step_at(entry.origin).is_some_and(|step| orders_rows(program, step));
    let seen = entry.seen(program.server()).map(|seen| {
        seen.map_err(|error| error.code).map(|answer| {
            let mut rows = answer.rows.as_ref().map(|rows| rows.iter().collect_vec());
            rows.iter_mut().filter(|_| !is_ordered).for_each(|rows| rows.sort());
            (rows, answer.affected)
        })
    });
    fingerprint(&(entry.origin.attempt, seen))
}

/// Whether the step has an ORDER BY. If not, the order of its rows is no part of an outcome.
pub(super) fn orders_rows(program: &Program, step: StepId) -> bool {
    let body = program.statement(program.step(step).statement).as_data().map(|data| &data.body);
    matches!(body, Some(Operation::Query(select)) if !select.order_by.is_empty())
}

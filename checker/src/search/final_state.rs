//! What a final state shows.

use std::cell::Cell;
use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::id::StepId;
use simdb_models::program::Program;
use simdb_models::script::Script;
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::symptom::Symptom;

use super::Limit;
use super::budget::Budget;
use super::exploration::group;
use crate::anomaly::{Judged, every_dependency};
use crate::schedule::{EndedStep, Ending, Run, Session, Simulation, World};
use crate::statements::orders_rows;

pub(super) type Symptoms = BTreeSet<Symptom>;

/// Sorts symptoms as a report lists them: as they sort themselves, but violations as in the file.
pub(super) fn report_order(script: &Script, symptom: &Symptom) -> impl Ord + use<> {
    let is_broken = |name: &str| matches!(symptom, Symptom::Violation(broken) if **broken == *name);
    let invariant = script.invariants.iter().position(|invariant| is_broken(&invariant.name));
    (group(symptom), invariant, symptom.clone())
}

/// A world in which nothing more can happen.
pub(super) struct FinalState<'f> {
    simulation: &'f Simulation,
    world: &'f World,
    ending: Ending,
    violated: Vec<usize>,
}

impl<'f> FinalState<'f> {
    pub fn new(simulation: &'f Simulation, world: &'f World) -> Result<FinalState<'f>, Diagnostic> {
        let ending = Ending::of(simulation, world);
        Ok(FinalState { simulation, world, violated: ending.violated(simulation, world)?, ending })
    }

    /// A hash of all that the state is judged by, and of nothing else that the engine may have left behind.
    pub fn fingerprint(&self) -> u64 {
        // DDL changes rows, and leaves no trace of that in the history.
        let tables = self.simulation.changes_schema.then(|| self.shared_fingerprint());
        fingerprint(&(
            self.ending.history(self.simulation),
            &self.world.sessions,
            &self.violated,
            tables,
        ))
    }

    /// A hash of how its clients raced: which statements depend on which, and which failed.
    pub fn race_fingerprint(&self) -> u64 {
        let server = self.simulation.program().server();
        let edges = every_dependency(server, self.ending.history(self.simulation));
        let edges = edges.iter().filter(|edge| edge.from.client() != edge.to.client());
        let edges = edges.map(|edge| {
            fingerprint(&(edge.kind, edge.conflict.as_ref().map(|it| (it.table, it.statements))))
        });
        let ended = self.world.sessions.iter().flat_map(|session| session.last_attempts());
        let failed = ended.filter(|it| it.error_code(server).is_some()).map(|it| it.origin);
        fingerprint(&(BTreeSet::from_iter(edges), failed.collect_vec()))
    }

    /// Anomalies cost the most to find, so they are left out unless asked for. Some may be missing if
    /// a limit comes with the result.
    pub fn symptoms(
        &self,
        with_anomalies: bool,
        budget: &Budget,
    ) -> Result<(Symptoms, Option<Limit>), Diagnostic> {
        let FinalState { simulation, world, ending, violated } = self;
        let (mut symptoms, stopped_by) = (Symptoms::new(), Cell::new(None));
        if with_anomalies {
            let must_stop = || budget.expired().inspect(|met| stopped_by.set(Some(*met))).is_some();
            let Judged { anomalies, gave_up } = ending.judge(simulation, world, &must_stop)?;
            let is_too_large = gave_up && stopped_by.get().is_none();
            symptoms.extend(is_too_large.then_some(Symptom::Undecided));
            symptoms.extend(anomalies.iter().map(|anomaly| Symptom::Anomaly(anomaly.kind)));
        }
        let broken = violated.iter().map(|at| simulation.script().invariants[*at].name.as_str());
        symptoms.extend(broken.map(|name| Symptom::Violation(name.into())));
        let failures = ending.exactly_once_failures(simulation, world);
        symptoms.extend(failures.iter().map(|failure| Symptom::Finding(failure.finding)));
        // A client that has diverged keeps its locks, where the application would go on.
        let is_whole = !world.sessions.iter().any(|session| session.client.has_diverged());
        for session in &world.sessions {
            let codes = session.errors(simulation.program().server());
            symptoms.extend(codes.map(|code| Symptom::Error(code.into())));
            symptoms.extend(session.sent.filter(|_| is_whole).map(|_| Symptom::Stuck));
            symptoms.extend(session.stalled.map(|_| Symptom::Stall));
            symptoms.extend((session.client.tally().exhausted > 0).then_some(Symptom::Exhausted));
            symptoms.extend(session.client.was_silent_victim().then_some(Symptom::Deadlock));
            symptoms
                .extend(left_open(simulation, world, session).map(|_| Symptom::OpenTransaction));
        }
        if symptoms.iter().any(|symptom| Symptom::Deadlock.covers(symptom)) {
            symptoms.extend(self.has_unretried_deadlock().then_some(Symptom::UnretriedDeadlock));
        }
        Ok((symptoms, stopped_by.get()))
    }

    /// In a file with no `retry` that is so of every deadlock, and needs no witness of its own.
    fn has_unretried_deadlock(&self) -> bool {
        let program = self.simulation.program();
        let last = self.world.sessions.iter().flat_map(|session| session.last_attempts());
        let mut codes = last.filter_map(|entry| entry.error_code(program.server()));
        program.script.steps.iter().any(|step| step.retry.is_some())
            && codes.any(|code| ErrorClass::of(code).is_deadlock())
    }

    /// A hash of the part of its outcome that belongs to no client: the tables and the invariants.
    pub fn shared_fingerprint(&self) -> u64 {
        let tables = self.ending.schema(self.simulation).tables.iter();
        let names = tables.filter(|table| table.exists).map(|table| &table.name).collect_vec();
        fingerprint(&(&self.ending.tables, names, &self.violated))
    }
}

impl Run {
    /// The first step of each client that waited only because a schema change waited ahead of it.
    pub fn stalled(&self) -> Vec<StepId> {
        let script = self.simulation().script();
        let step = |session: &Session| {
            Some(script.client(session.client.id).steps[usize::from(session.stalled?)])
        };
        self.world().sessions.iter().filter_map(|session| step(session)).collect()
    }

    /// The first step of each transaction that its client never ends.
    pub fn left_open(&self) -> Vec<StepId> {
        let sessions = self.world().sessions.iter();
        sessions.filter_map(|session| left_open(self.simulation(), self.world(), session)).collect()
    }
}

/// The client may believe in a transaction that its server has ended, as MySQL does before DDL.
fn left_open(simulation: &Simulation, world: &World, session: &Session) -> Option<StepId> {
    let first = session.client.left_open(simulation.script())?;
    simulation.engine().is_in_transaction(&world.db, session.client.id).then_some(first)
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

fn result(program: &Program, entry: &EndedStep) -> u64 {
    let is_ordered =
        program.script.step_at(entry.origin).is_some_and(|step| orders_rows(program, step));
    let seen = entry.seen(program.server()).map(|seen| {
        seen.map_err(|error| error.code).map(|answer| {
            let mut rows = answer.rows.as_ref().map(|rows| rows.iter().collect_vec());
            rows.iter_mut().filter(|_| !is_ordered).for_each(|rows| sort::ascending(rows));
            (rows, answer.affected)
        })
    });
    fingerprint(&(entry.origin.attempt, seen))
}

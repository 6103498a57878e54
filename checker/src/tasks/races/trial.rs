//! The search of one pair.
//!
//! First come the schedules in which one client is cut off once by the other. There are few of those, and they
//! show nearly every race of two clients. The complete search then finds the rest, or proves that there is none.
//! Its one witness for each kind of anomaly is not enough, since a harmless lost update would hide a grave one.

use std::collections::BTreeSet;
use std::sync::Arc;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{ClientId, StepId};
use simdb_models::sort;
use simdb_models::symptom::Symptom;
use simdb_scenarios::file;

use super::grade::{self, Changed};
use super::pairing::Pairing;
use super::survey::{Cause, Grade, Reason, Second, Why};
use crate::anomaly::Edges;
use crate::client::divergences;
use crate::schedule::{Run, Schedule, Simulation};
use crate::search::{Budget, Limit, Options, Sampling, explore_every_race};

/// Once a pair is known to fail the check, its complete search gets only so many states.
const STATES_AFTER_A_RACE: usize = 1000;

/// A run, with its reasons about one table or about a deadlock.
#[derive(Clone)]
pub struct Candidate {
    pub grade: Grade,
    /// The gravest first.
    pub reasons: Vec<Reason>,
    pub witness: Run,
}

/// What the search of one scenario has found so far.
pub struct Trial<'a> {
    simulation: Arc<Simulation>,
    pairing: &'a Pairing,
    changed: Changed<'a>,
    ignored: &'a BTreeSet<String>,
    /// The gravest candidate for each [subject](Candidate::subject).
    pub candidates: Vec<Candidate>,
    /// Whether any run had an anomaly, be it in a table that is ignored.
    pub has_anomaly: bool,
    /// The limit that kept some schedules with one cut from being tried.
    pub stopped_by: Option<Limit>,
    /// The steps at which a client diverges just by coming second.
    serial_divergences: Vec<StepId>,
}

impl Candidate {
    pub fn subject(&self) -> &str {
        match &self.reasons[0] {
            Reason { cause: Cause::Deadlock { .. }, .. } => "deadlock",
            Reason { table, .. } if table.is_empty() => "commit",
            Reason { table, .. } => table,
        }
    }
}

impl<'a> Trial<'a> {
    /// Tries the schedules with one cut. `text` is the pairing's scenario.
    pub fn begin(
        text: &str,
        pairing: &'a Pairing,
        (changed, ignored): (Changed<'a>, &'a BTreeSet<String>),
        budget: &Budget,
    ) -> Result<Trial<'a>, Diagnostic> {
        let target = pairing.stage.target;
        let simulation = Simulation::new(
            &file::parse("the pair", text, target.server())?[0],
            target,
            Edges::default(),
        )?;
        let (candidates, serial_divergences) = Default::default();
        let mut trial = Trial {
            simulation,
            pairing,
            changed,
            ignored,
            candidates,
            has_anomaly: false,
            stopped_by: None,
            serial_divergences,
        };
        let start = Schedule::new(&trial.simulation);
        for client in [ClientId(0), ClientId(1)] {
            let serial = finish(start.clone(), client)?;
            let script = trial.simulation.script();
            let diverged = divergences(script, &serial.trace);
            // Its answers were taken before the secrets were masked. If it stopped here, it would race with nothing.
            if diverged.iter().any(|step| script.step(*step).client == client) {
                return Err(Diagnostic::new("it gets other answers once its secrets are masked"));
            }
            trial.serial_divergences.extend(diverged);
        }
        for [first, second] in [[0, 1], [1, 0]].map(|pair| pair.map(ClientId)) {
            let mut schedule = start.clone();
            while is_ready(&schedule, first) {
                trial.stopped_by = budget.out_of_time();
                if trial.stopped_by.is_some() {
                    return Ok(trial);
                }
                schedule = schedule.issue(first)?.swap_remove(0);
                trial.grade(finish(schedule.clone(), second)?)?;
            }
        }
        Ok(trial)
    }

    /// Tries every schedule, and says what is left in doubt. A limit leaves none beside a likely race that is
    /// not accepted, since the pair fails anyway.
    pub fn complete(
        &mut self,
        options: &Options,
        is_accepted: &dyn Fn(&Candidate) -> bool,
    ) -> Result<Option<Why>, Diagnostic> {
        let races = |trial: &Trial| {
            trial
                .candidates
                .iter()
                .any(|candidate| candidate.grade == Grade::Likely && !is_accepted(candidate))
        };
        let sampling = Sampling { runs: 0, ..options.sampling };
        let mut options = Options { sampling, ..options.clone() };
        if races(self) {
            options.limits.states = options.limits.states.min(STATES_AFTER_A_RACE);
        }
        let (script, target) =
            (self.simulation.script().clone(), self.simulation.engine().target());
        let (report, racy) = explore_every_race(&script, target, &options)?;
        let is_conclusive = report.is_conclusive();
        let mut ungraded = None;
        for found in report.found {
            match found.symptom {
                Symptom::Anomaly(_) | Symptom::Error(_) => self.grade(found.witness)?,
                Symptom::Stuck => ungraded = Some(Why::Stuck(Vec::new())),
                Symptom::Deadlock => ungraded = Some(Why::SilentDeadlock(Vec::new())),
                _ => {}
            }
        }
        for run in racy.runs.into_values() {
            self.grade(run)?;
        }
        let limit = (!is_conclusive).then(|| report.stopped_by.unwrap_or(Limit::States));
        let limit = limit.or(racy.stopped_by).filter(|_| !races(self));
        Ok(limit.map(|limit| Why::Stopped(limit, Vec::new())).or(ungraded))
    }

    fn grade(&mut self, run: Run) -> Result<(), Diagnostic> {
        let diverged = divergences(self.simulation.script(), &run.trace);
        let mut reasons = match grade::of_deadlock(&run) {
            Some(deadlock) => vec![deadlock],
            None if diverged.is_empty() && !run.anomalies()?.is_empty() => {
                self.has_anomaly = true;
                grade::of_anomaly(&run, self.changed)
            }
            None => {
                let racing =
                    diverged.into_iter().filter(|step| !self.serial_divergences.contains(step));
                racing.filter_map(|step| grade::of_divergence(&run, step)).collect()
            }
        };
        reasons.retain(|reason| !self.ignored.contains(&reason.table));
        // Swapped keys are there for the order of locks. All else is as in the double click, or is not a real call.
        reasons.retain(|reason| {
            self.pairing.second != Second::Swapped || matches!(reason.cause, Cause::Deadlock { .. })
        });
        // These two are told from what came before the reading back.
        reasons.retain(|reason| {
            !self.pairing.reads_back
                || matches!(
                    reason.cause,
                    Cause::Overdrawn { .. } | Cause::StaleBeforeUpdate { has_bound: true }
                )
        });
        while let Some(table) = reasons.first().map(|reason| reason.table.clone()) {
            let own: Vec<Reason> = reasons.extract_if(.., |reason| reason.table == table).collect();
            self.add(Candidate {
                grade: own[0].cause.grade(self.pairing.second).max(self.pairing.gravest(&own[0])),
                reasons: own,
                witness: run.clone(),
            });
        }
        Ok(())
    }

    fn add(&mut self, candidate: Candidate) {
        match self.candidates.iter_mut().find(|known| known.subject() == candidate.subject()) {
            Some(known)
                if candidate.subject() != "deadlock"
                    && (candidate.grade, &candidate.reasons[0].cause)
                        < (known.grade, &known.reasons[0].cause) =>
            {
                *known = candidate
            }
            Some(_) => {}
            None => self.candidates.push(candidate),
        }
        sort::by_key(&mut self.candidates, |candidate| {
            (candidate.grade, candidate.reasons[0].cause.clone())
        });
    }
}

fn is_ready(schedule: &Schedule, client: ClientId) -> bool {
    schedule.ready().iter().any(|step| schedule.simulation().script().step(*step).client == client)
}

/// Lets this client go on for as long as it can, then the other, and so on to the end.
fn finish(mut schedule: Schedule, mut client: ClientId) -> Result<Run, Diagnostic> {
    while let Some(step) = schedule.ready().first() {
        if !is_ready(&schedule, client) {
            client = schedule.simulation().script().step(*step).client;
        }
        schedule = schedule.issue(client)?.swap_remove(0);
    }
    schedule.finish()
}

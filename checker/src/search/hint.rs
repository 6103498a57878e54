//! Help for a learner who is the scheduler: which client can still make the run go wrong?

use std::sync::Arc;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::script::Script;
use simdb_models::symptom::Symptom;

use super::Options;
use super::budget::Budget;
use super::collector::{Collector, Goal};
use super::exhaustive::exhaust;
use super::space::Space;
use crate::schedule::Schedule;

/// What is known of the moves that remain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// After this client's next step, the run can still go wrong.
    Issue(ClientId),
    /// No order of the remaining steps goes wrong, or none remains.
    Unreachable,
    /// The search met a limit.
    Unknown,
}

/// The deadlock or the stall that the scenario says it is about. `explore` calls neither wrong.
pub fn hold_up(script: &Script) -> Option<&Symptom> {
    script.header.about.as_ref().filter(|it| matches!(it, Symptom::Deadlock | Symptom::Stall))
}

/// Wrong is the scenario's [`hold_up`], or else what `explore` calls so. The search is of whole statements,
/// with no injected faults.
pub fn hint(schedule: &Schedule, options: &Options) -> Result<Hint, Diagnostic> {
    let whole = Space::new(schedule.simulation().clone(), options)
        .by_statement()
        .without_faults()
        .undisturbed();
    let space = Space { origin: schedule.world().clone(), ..whole };
    let budget = Budget::new(options);
    let aim = hold_up(schedule.simulation().script());
    let goal = aim.cloned().map_or(Goal::AnyWrong, Goal::AnyOf);
    let collector = Arc::new(Collector::new(goal, &budget));
    let searched = exhaust(&space, &collector, &budget, 1)?;
    let collected = collector.take();
    // The search stops at the first run that goes wrong, so all wrong symptoms have the same trail.
    let mut symptoms = collected.symptoms.into_iter();
    let wrong = symptoms
        .find(|(symptom, _)| aim.map_or(space.is_wrong(symptom), |aim| aim.covers(symptom)));
    Ok(match wrong.and_then(|(_, (_, trail))| trail.first().copied()) {
        Some(first) => Hint::Issue(first.client),
        None if searched.stopped_by.or(collected.stopped_by).is_some() => Hint::Unknown,
        None => Hint::Unreachable,
    })
}

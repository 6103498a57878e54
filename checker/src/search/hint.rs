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
    /// After this client's next step, the run can still meet the aim.
    Issue(ClientId),
    /// No order of the remaining steps meets it, or none remains.
    Unreachable,
    /// The search met a limit.
    Unknown,
}

/// What a player, or a search that needs only one run, tries to bring about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    /// What `explore` calls wrong, which a deadlock and a stall are not.
    Wrong,
    /// For a scenario that is about a deadlock.
    Deadlock,
    /// For one that is about a stall.
    Stall,
    /// For one that names neither a subject nor an invariant.
    WrongOrDeadlock,
}

impl Aim {
    /// By the scenario's `about`.
    pub fn of(script: &Script) -> Aim {
        match script.header.about {
            Some(Symptom::Deadlock) => Aim::Deadlock,
            Some(Symptom::Stall) => Aim::Stall,
            None if script.invariants.is_empty() => Aim::WrongOrDeadlock,
            _ => Aim::Wrong,
        }
    }

    pub(super) fn is_met_by(self, symptom: &Symptom, space: &Space) -> bool {
        match self {
            Aim::Wrong => space.is_wrong(symptom),
            Aim::Deadlock => Symptom::Deadlock.covers(symptom),
            Aim::Stall => *symptom == Symptom::Stall,
            Aim::WrongOrDeadlock => space.is_wrong(symptom) || Symptom::Deadlock.covers(symptom),
        }
    }
}

/// Looks for a way to the scenario's [`Aim`]. The search is of whole statements, with no injected faults.
pub fn hint(schedule: &Schedule, options: &Options) -> Result<Hint, Diagnostic> {
    let whole = Space::new(schedule.simulation().clone(), options)
        .by_statement()
        .without_faults()
        .undisturbed();
    let space = Space { origin: schedule.world().clone(), ..whole };
    let budget = Budget::new(options);
    let aim = Aim::of(schedule.simulation().script());
    let collector = Arc::new(Collector::new(Goal::Aim(aim), &budget));
    let searched = exhaust(&space, &collector, &budget, 1)?;
    let collected = collector.take();
    // The search stops at the first run that meets the aim, so all such symptoms have the same trail.
    let mut symptoms = collected.symptoms.into_iter();
    let met = symptoms.find(|(symptom, _)| aim.is_met_by(symptom, &space));
    Ok(match met.and_then(|(_, (_, trail))| trail.first().copied()) {
        Some(first) => Hint::Issue(first.client),
        None if searched.stopped_by.or(collected.stopped_by).is_some() => Hint::Unknown,
        None => Hint::Unreachable,
    })
}

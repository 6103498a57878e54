//! A first look at a change: what becomes of the schedules that went wrong before?
//!
//! Most changes do not help, and one run in the order of a witness usually shows that. It is a run that
//! the search would also make, so what it finds is certain. What it does not find proves nothing.

use std::collections::HashMap;
use std::sync::Arc;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::sort;
use simdb_models::symptom::Symptom;

use super::file::File;
use super::harm::{Harm, is_retryable};
use crate::client::divergences;
use crate::schedule::{Run, Simulation};
use crate::search::{Budget, each_run};

/// Where many woken statements race, a few of the ways are enough for a first look.
const MAX_RACES: u64 = 16;

/// The order of a run, in terms that outlast an edit.
pub(super) struct Witness {
    /// The parameter values of its script, sorted.
    pub choices: Vec<String>,
    /// The turn at which each client issued the step at each place.
    turns: HashMap<(String, usize), usize>,
}

impl Witness {
    /// `None` if the run is not of this file's steps.
    pub fn of(file: &File, run: &Run) -> Option<Witness> {
        let choices = sort::sorted(run.simulation().script().choices.clone());
        let script = &file.scripts[file.position(&choices).unwrap_or(0)];
        let mut turns = HashMap::new();
        for (turn, number) in run.trace.order.iter().enumerate() {
            let step = script.steps.get(number - 1)?;
            turns
                .entry((script.client(step.client).name.clone(), file.place(step)))
                .or_insert(turn);
        }
        Some(Witness { choices, turns })
    }

    /// The harm that the changed file shows in this order. A new step goes with the old one beside it.
    pub fn replay(
        &self,
        (file, simulation): (&File, &Arc<Simulation>),
        deny: &[Symptom],
        budget: &Budget,
    ) -> Result<Harm, Diagnostic> {
        let script = simulation.script();
        let (mut latest, mut order) = (vec![0; script.clients.len()], Vec::new());
        for (step, number) in script.steps.iter().zip(1..) {
            let turn = self.turns.get(&(script.client(step.client).name.clone(), file.place(step)));
            let latest = &mut latest[step.client.index()];
            *latest = turn.map_or(*latest, |turn| *turn.max(latest));
            order.push((*latest, number));
        }
        let order: Vec<_> = sort::sorted(order).into_iter().map(|(_, number)| number).collect();
        let mut harm = Harm::default();
        each_run(simulation, &order, &budget.with_states(MAX_RACES), |run| {
            let codes = || run.trace.steps.iter().filter_map(|step| step.error.clone());
            let shows =
                |asked: &Symptom| codes().any(|code| asked.covers(&Symptom::Error(code.into())));
            harm.denied |= deny.iter().any(shows);
            harm.deadlock |= shows(&Symptom::Deadlock);
            harm.fails |= codes().any(|code| is_retryable(&code));
            if divergences(script, &run.trace).is_empty() {
                harm.anomalous |=
                    !run.judge_until(&|| budget.expired().is_some())?.anomalies.is_empty();
                harm.wrong |= !run.trace.violated.is_empty();
            }
            Ok(())
        })?;
        Ok(Harm { wrong: harm.wrong || harm.anomalous && script.invariants.is_empty(), ..harm })
    }
}

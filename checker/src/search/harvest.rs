//! What the final states of a search add up to. The sum is the same in whatever order they come.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, MutexGuard};

use simdb_models::diagnostic::Diagnostic;
use simdb_models::shared::fingerprint;

use super::Spread;
use super::judge::{Final, Sign, Signs, results};
use super::space::Space;
use crate::client::Tally;
use crate::schedule::{Action, World};

/// What a search is for.
#[derive(Clone)]
pub(super) enum Goal {
    /// Everything that can happen, with a trail for this many outcomes.
    Survey { outcomes: usize },
    /// One trail for each of these.
    Each(Signs),
    /// One trail that makes the verdict wrong.
    AnyWrong,
}

#[derive(Default)]
pub(super) struct Harvest {
    /// For each sign, the trail of the lowest rank that shows it.
    pub signs: BTreeMap<Sign, (u64, Vec<Action>)>,
    /// Some of the outcomes: those with the lowest keys.
    pub outcomes: BTreeMap<OutcomeKey, (Vec<Action>, Signs)>,
    pub outcome_count: u64,
    /// Of commits, retries and exhausted transactions.
    pub tallies: Option<[Spread; 3]>,
    pub waits: bool,
    counted: HashSet<u64>,
    judged: HashSet<u64>,
}

/// Twins' results are sorted in it. Outcomes that break an invariant come first.
pub(super) type OutcomeKey = (bool, u64);

/// Takes final states from any number of threads.
pub(super) struct Reaper {
    goal: Goal,
    harvest: Mutex<Harvest>,
}

impl Goal {
    pub fn needs_anomalies(&self) -> bool {
        !matches!(self, Goal::Each(signs) if !signs.iter().any(|sign| matches!(sign, Sign::Anomaly(_))))
    }
}

impl Reaper {
    pub fn new(goal: Goal) -> Reaper {
        Reaper { goal, harvest: Mutex::default() }
    }

    pub fn take(&self) -> Harvest {
        std::mem::take(&mut self.harvest())
    }

    /// Judges the final state of an exhaustive search, unless its like was judged before.
    pub fn reap_once(
        &self,
        space: &Space,
        world: &World,
        trail: &[Action],
    ) -> Result<bool, Diagnostic> {
        let last = Final::new(&space.simulation, world)?;
        let key = last.fingerprint();
        let is_new = self.harvest().judged.insert(key);
        if is_new { self.add(space, (world, &last), (0, trail)) } else { Ok(false) }
    }

    /// Judges a final state. Among trails that show one sign, the one of least `rank` is kept.
    pub fn reap(
        &self,
        space: &Space,
        world: &World,
        rank: u64,
        trail: &[Action],
    ) -> Result<bool, Diagnostic> {
        self.add(space, (world, &Final::new(&space.simulation, world)?), (rank, trail))
    }

    /// True once the goal is met.
    fn add(
        &self,
        space: &Space,
        (world, last): (&World, &Final<'_>),
        (rank, trail): (u64, &[Action]),
    ) -> Result<bool, Diagnostic> {
        let signs = last.signs(self.goal.needs_anomalies())?;
        if let Goal::Survey { outcomes } = self.goal {
            let (key, copies) = outcome_key(space, world, last, &signs);
            let tally = world.sessions.iter().map(|session| session.client.tally()).sum();
            let mut harvest = self.harvest();
            harvest.count(key, copies, tally);
            harvest.keep(key, outcomes, trail, &signs);
        }
        let mut harvest = self.harvest();
        for sign in &signs {
            if harvest.signs.get(sign).is_none_or(|(least, _)| rank < *least) {
                harvest.signs.insert(*sign, (rank, trail.to_vec()));
            }
        }
        Ok(match &self.goal {
            Goal::Survey { .. } => false,
            Goal::Each(wanted) => wanted.iter().all(|sign| harvest.signs.contains_key(sign)),
            Goal::AnyWrong => signs.iter().any(|sign| sign.is_wrong(space.simulation.script())),
        })
    }

    pub fn note_wait(&self) {
        self.harvest().waits = true;
    }

    fn harvest(&self) -> MutexGuard<'_, Harvest> {
        self.harvest.lock().expect("no thread panics while it holds the harvest")
    }
}

impl Harvest {
    fn count(&mut self, key: OutcomeKey, copies: u64, tally: Tally) {
        if self.counted.insert(key.1) {
            self.outcome_count = self.outcome_count.saturating_add(copies);
        }
        let own = [tally.commits, tally.retries, tally.exhausted].map(Spread::of);
        let so_far = self.tallies.unwrap_or(own);
        self.tallies = Some(std::array::from_fn(|at| so_far[at].with(own[at])));
    }

    fn keep(&mut self, key: OutcomeKey, most: usize, trail: &[Action], signs: &Signs) {
        self.outcomes.entry(key).or_insert_with(|| (trail.to_vec(), Signs::new())).1.extend(signs);
        if self.outcomes.len() > most {
            self.outcomes.pop_last();
        }
    }
}

/// Also gives how many outcomes have that key.
fn outcome_key(space: &Space, world: &World, last: &Final<'_>, signs: &Signs) -> (OutcomeKey, u64) {
    let own = results(space.simulation.program(), world);
    let (mut sorted, mut copies) = (own.clone(), 1);
    if let Some(symmetry) = &space.symmetry {
        let renaming = symmetry.sorting(&own);
        renaming.iter().zip(&own).for_each(|(place, result)| sorted[place.index()] = *result);
        copies = symmetry.arrangement_count(&own);
    }
    let holds = !signs.iter().any(|sign| matches!(sign, Sign::Violation(_)));
    ((holds, fingerprint(&(last.shared_fingerprint(), sorted))), copies)
}

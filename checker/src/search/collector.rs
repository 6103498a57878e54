//! What the final states of a search add up to. The sum is the same in whatever order they come.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, MutexGuard};

use simdb_models::diagnostic::Diagnostic;
use simdb_models::shared::fingerprint;
use simdb_models::symptom::Symptom;

use super::budget::Budget;
use super::final_state::{FinalState, Symptoms};
use super::hint::Aim;
use super::racy::MOST_RACY_RUNS;
use super::space::Space;
use super::{Limit, Retries, Spread};
use crate::client::Tally;
use crate::schedule::{Action, World};

/// What a search is for.
#[derive(Clone)]
pub(super) enum Goal {
    /// Everything that can happen, with a trail for this many outcomes.
    Survey { outcomes: usize },
    /// One trail for each of these.
    Each(Symptoms),
    /// One trail that meets this aim.
    Aim(Aim),
}

/// The sum of the final states so far.
#[derive(Default)]
pub(super) struct Collected {
    /// For each symptom, the trail of the lowest rank that shows it.
    pub symptoms: BTreeMap<Symptom, (u64, Vec<Action>)>,
    /// Some of the outcomes: those with the lowest keys.
    pub outcomes: BTreeMap<OutcomeKey, (Vec<Action>, Symptoms)>,
    /// If they are wanted, a trail for each way to race. One more than are kept shows that there are too many.
    pub racy: BTreeMap<u64, Vec<Action>>,
    pub outcome_count: u64,
    pub retries: Option<Retries>,
    pub waits: bool,
    /// The limit that kept a final state from being judged in full.
    pub stopped_by: Option<Limit>,
    /// The second half of the key of each outcome that was counted, here or in an earlier search.
    pub counted: HashSet<u64>,
    judged: HashSet<u64>,
}

/// Whether the invariants hold, and a fingerprint of the results, in which those of identical clients
/// are sorted. So outcomes that break an invariant come first.
pub(super) type OutcomeKey = (bool, u64);

/// Judges final states, from any number of threads, and adds up what they show.
pub(super) struct Collector {
    goal: Goal,
    keeps_racy: bool,
    budget: Budget,
    collected: Mutex<Collected>,
}

impl Goal {
    /// Anomalies cost the most to find, so they are looked for only if the goal may need one.
    pub fn needs_anomalies(&self) -> bool {
        !matches!(self, Goal::Each(symptoms) if !symptoms.iter().any(|symptom| matches!(symptom, Symptom::Anomaly(_) | Symptom::Undecided)))
    }
}

impl Collector {
    pub fn new(goal: Goal, budget: &Budget) -> Collector {
        Collector::after(goal, budget, HashSet::new())
    }

    /// One that neither counts nor keeps the outcomes that earlier searches have `counted`.
    pub fn after(goal: Goal, budget: &Budget, counted: HashSet<u64>) -> Collector {
        let collected = Mutex::new(Collected { counted, ..Collected::default() });
        Collector { goal, keeps_racy: false, budget: budget.clone(), collected }
    }

    pub fn keeping_racy(self, keeps_racy: bool) -> Collector {
        Collector { keeps_racy, ..self }
    }

    pub fn take(&self) -> Collected {
        std::mem::take(&mut self.collected())
    }

    /// Judges the final state of an exhaustive search, unless one with the same history and results
    /// was judged before. True once the goal is met.
    pub fn judge_once(
        &self,
        space: &Space,
        world: &World,
        trail: &[Action],
    ) -> Result<bool, Diagnostic> {
        let last = FinalState::new(&space.simulation, world)?;
        let key = last.fingerprint();
        let is_new = self.collected().judged.insert(key);
        if is_new { self.add(space, (world, &last), (0, trail)) } else { Ok(false) }
    }

    /// Judges a final state. Among trails that show one symptom, the one of least `rank` is kept.
    pub fn judge(
        &self,
        space: &Space,
        world: &World,
        rank: u64,
        trail: &[Action],
    ) -> Result<bool, Diagnostic> {
        self.add(space, (world, &FinalState::new(&space.simulation, world)?), (rank, trail))
    }

    /// True once the goal is met.
    fn add(
        &self,
        space: &Space,
        (world, last): (&World, &FinalState<'_>),
        (rank, trail): (u64, &[Action]),
    ) -> Result<bool, Diagnostic> {
        let (symptoms, stopped_by) = last.symptoms(self.goal.needs_anomalies(), &self.budget)?;
        if let Goal::Survey { outcomes } = self.goal {
            let (key, copies) = outcome_key(space, world, last, &symptoms);
            let tally = world.sessions.iter().map(|session| session.client.tally()).sum();
            let mut collected = self.collected();
            if collected.count(key, copies, tally) || collected.outcomes.contains_key(&key) {
                collected.keep(key, outcomes, trail, &symptoms);
            }
        }
        let is_race = |it: &Symptom| it.anomaly().is_some() || Symptom::Deadlock.covers(it);
        let race =
            (self.keeps_racy && symptoms.iter().any(is_race)).then(|| last.race_fingerprint());
        let mut collected = self.collected();
        if let Some(key) = race.filter(|_| collected.racy.len() <= MOST_RACY_RUNS) {
            collected.racy.entry(key).or_insert_with(|| trail.to_vec());
        }
        collected.stopped_by = collected.stopped_by.or(stopped_by);
        for symptom in &symptoms {
            if collected.symptoms.get(symptom).is_none_or(|(least, _)| rank < *least) {
                collected.symptoms.insert(symptom.clone(), (rank, trail.to_vec()));
            }
        }
        Ok(match &self.goal {
            Goal::Survey { .. } => false,
            Goal::Each(wanted) => {
                wanted.iter().all(|symptom| collected.symptoms.contains_key(symptom))
            }
            Goal::Aim(aim) => symptoms.iter().any(|symptom| aim.is_met_by(symptom, space)),
        })
    }

    pub fn note_wait(&self) {
        self.collected().waits = true;
    }

    fn collected(&self) -> MutexGuard<'_, Collected> {
        self.collected.lock().expect("no thread panics while it holds the lock")
    }
}

impl Collected {
    /// Gives whether the outcome is new.
    fn count(&mut self, key: OutcomeKey, copies: u64, tally: Tally) -> bool {
        let is_new = self.counted.insert(key.1);
        if is_new {
            self.outcome_count = self.outcome_count.saturating_add(copies);
        }
        let [commits, retries, exhausted] =
            [tally.commits, tally.retries, tally.exhausted].map(Spread::of);
        let own = Retries { commits, retries, exhausted };
        self.retries = Some(self.retries.map_or(own, |so_far| so_far.with(own)));
        is_new
    }

    fn keep(&mut self, key: OutcomeKey, most: usize, trail: &[Action], symptoms: &Symptoms) {
        self.outcomes
            .entry(key)
            .or_insert_with(|| (trail.to_vec(), Symptoms::new()))
            .1
            .extend(symptoms.iter().cloned());
        if self.outcomes.len() > most {
            self.outcomes.pop_last();
        }
    }
}

/// The outcome's key, and how many outcomes share it because identical clients can trade results.
fn outcome_key(
    space: &Space,
    world: &World,
    last: &FinalState<'_>,
    symptoms: &Symptoms,
) -> (OutcomeKey, u64) {
    let own = space.results(world);
    let (mut sorted, mut copies) = (own.clone(), 1);
    if let Some(symmetry) = &space.symmetry {
        let renaming = symmetry.sorting(&own);
        renaming.iter().zip(&own).for_each(|(place, result)| sorted[place.index()] = *result);
        copies = symmetry.arrangement_count(&own);
    }
    let broken = symptoms.iter().filter(|symptom| matches!(symptom, Symptom::Violation(_)));
    let broken: Vec<_> = broken.collect();
    let shared = match &space.blur {
        Some(blur) => fingerprint(&(blur.tables(&space.simulation, world), &broken)),
        None => last.shared_fingerprint(),
    };
    ((broken.is_empty(), fingerprint(&(shared, sorted))), copies)
}

//! Random schedules, for when there are too many to try them all.
//!
//! PCT is from Burckhardt, Kothari, Musuvathi and Nagarakatte, *A Randomized Scheduler with
//! Probabilistic Guarantees of Finding Bugs* (ASPLOS 2010). Each of `n` clients gets a random priority,
//! and the highest that can act always does. At `d − 1` random points among the run's `k` actions, the
//! client that acts drops below all others. A fault that needs `d` particular orderings of two actions
//! then shows with a chance of at least 1/(n·k^(d−1)) in each run.
//!
//! Departures from the paper: `k` is the length of the longest of a few trial runs, so the bound
//! covers the first `k` actions of a longer one. Actions that nobody else can observe are not counted.
//! Injected faults, and choices that an engine leaves open, are drawn uniformly and are outside the bound.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::shared::fingerprint;
use simdb_models::sort;

use super::budget::Budget;
use super::collector::{Collector, Goal};
use super::hint::Aim;
use super::space::Space;
use super::{Limit, Options, Shard, Strategy};
use crate::schedule::{Action, Actions, World};
use crate::threads::on_threads;

const TRIAL_RUNS: u64 = 16;

/// The sampled part of a search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampled {
    /// How each run's choices were made.
    pub strategy: Strategy,
    /// How many runs were made.
    pub runs: u64,
    /// With a run's number, it fixes that run.
    pub seed: u64,
    /// The shares of the sample that are counted here.
    pub shards: Vec<Shard>,
    /// PCT's `n`.
    pub clients: usize,
    /// PCT's `k`: the most actions of a run.
    pub actions: usize,
    /// PCT's `d`.
    pub depth: usize,
    /// `None` for [`Strategy::Random`], which promises nothing.
    pub odds: Option<Odds>,
}

/// The least chance of meeting a given fault of the sample's depth, if there is one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Odds {
    /// 1/(n·k^(d−1)).
    pub per_run: f64,
    /// In at least one of the runs.
    pub in_all_runs: f64,
}

/// Makes the choices of one run.
struct Scheduler {
    rng: Rng,
    /// By client, and empty for a uniform choice.
    priorities: Vec<usize>,
    /// The action at which to drop to each low priority.
    change_points: Vec<usize>,
    /// A fault strikes at its first chance from each of these actions on. Descending.
    fault_points: Vec<usize>,
    chosen: usize,
}

/// Each run depends only on the seed and its number, so shards and threads can share them out.
pub(super) fn sample(
    space: &Space,
    collector: &Collector,
    budget: &Budget,
    options: &Options,
) -> Result<(Sampled, Option<Limit>), Diagnostic> {
    let (sampling, threads) = (options.sampling, options.threads.max(1));
    let strategy =
        if options.strategy == Strategy::Random { Strategy::Random } else { Strategy::Pct };
    let mut sampled = Sampled {
        strategy,
        runs: 0,
        seed: sampling.seed,
        shards: vec![sampling.shard],
        clients: space.origin.sessions.len(),
        actions: longest_trial(space, sampling.seed, budget)?,
        depth: sampling.depth.max(1),
        odds: None,
    };
    let share = |thread: usize| -> Result<(u64, Option<Limit>), Diagnostic> {
        let numbers = (0..sampling.runs).filter(|number| sampling.shard.owns(*number));
        let mut runs = 0;
        for number in numbers.skip(thread).step_by(threads) {
            let run = Scheduler::new(space, &sampled, number).run(space, collector, budget)?;
            let (world, trail) = match run {
                Ok(finished) => finished,
                Err(limit) => return Ok((runs, Some(limit))),
            };
            collector.judge(space, &world, number + 1, &trail)?;
            budget.monitor.sampled_runs.fetch_add(1, Relaxed);
            runs += 1;
        }
        Ok((runs, None))
    };
    let shares: Vec<_> = on_threads(threads, share).into_iter().try_collect()?;
    sampled.add_runs(shares.iter().map(|(runs, _)| runs).sum());
    Ok((sampled, shares.iter().find_map(|(_, limit)| *limit)))
}

fn longest_trial(space: &Space, seed: u64, budget: &Budget) -> Result<usize, Diagnostic> {
    let ignored = Collector::new(Goal::Aim(Aim::Wrong), budget);
    (0..TRIAL_RUNS).try_fold(1, |longest, number| {
        let mut scheduler =
            Scheduler::uniform(Rng::with_seed(fingerprint(&("trial", seed, number))));
        // A limit that cuts a trial short also stops the sample.
        let _ = scheduler.run(space, &ignored, budget)?;
        Ok(scheduler.chosen.max(longest))
    })
}

impl Sampled {
    pub(super) fn add_runs(&mut self, runs: u64) {
        self.runs += runs;
        let points = i32::try_from(self.depth - 1).unwrap_or(i32::MAX);
        let per_run = 1.0 / (self.clients as f64 * (self.actions as f64).powi(points));
        let in_all_runs =
            if self.runs == 0 { 0.0 } else { -(self.runs as f64 * (-per_run).ln_1p()).exp_m1() };
        self.odds = (self.strategy == Strategy::Pct).then_some(Odds { per_run, in_all_runs });
    }
}

impl Scheduler {
    fn uniform(rng: Rng) -> Scheduler {
        let (priorities, change_points, fault_points) = Default::default();
        Scheduler { rng, priorities, change_points, fault_points, chosen: 0 }
    }

    fn new(space: &Space, plan: &Sampled, number: u64) -> Scheduler {
        let mut new = Scheduler::uniform(Rng::with_seed(fingerprint(&(plan.seed, number))));
        let faults = new.rng.u8(..=space.max_faults);
        new.fault_points = sort::sorted((0..faults).map(|_| new.rng.usize(..plan.actions)));
        new.fault_points.reverse();
        if plan.strategy == Strategy::Pct {
            let changes = (plan.depth - 1).min(plan.actions);
            new.priorities = (changes..changes + plan.clients).collect();
            new.rng.shuffle(&mut new.priorities);
            new.change_points = (0..changes).map(|_| new.rng.usize(..plan.actions)).collect();
        }
        new
    }

    fn run(
        &mut self,
        space: &Space,
        collector: &Collector,
        budget: &Budget,
    ) -> Result<Result<(World, Vec<Action>), Limit>, Diagnostic> {
        let (mut world, mut trail, mut waits) = (space.origin.clone(), Vec::new(), false);
        loop {
            if let Some(limit) = budget.expired() {
                return Ok(Err(limit));
            }
            let offered = space.offer(&world);
            waits |= world.has_waiter(space.simulation.engine());
            let Some(action) = self.choose(&offered) else { break };
            // An action that no other can meet is no point at which a fault could need a switch.
            let is_inert = match space.independence_in(&world) {
                Some(_)
                    if !(action.is_purge()
                        || world.has_fault_under_way()
                        || world.uses_clock(&space.simulation, action.client).0) =>
                {
                    world.apply_and_note(&space.simulation, action)?.is_inert()
                }
                _ => space.apply(&mut world, action).map(|()| false)?,
            };
            if !is_inert && !action.is_purge() {
                self.count(action.client);
            }
            trail.push(action);
        }
        if waits {
            collector.note_wait();
        }
        Ok(Ok((world, trail)))
    }

    /// Counts an action of this client, whose priority may drop at it.
    fn count(&mut self, client: ClientId) {
        if let Some(low) = self.change_points.iter().position(|point| *point == self.chosen) {
            self.priorities[client.index()] = low;
        }
        self.chosen += 1;
    }

    fn choose(&mut self, offered: &Actions) -> Option<Action> {
        // Purge is no client and has no priority. It is as likely to go next as not.
        let (purges, offered): (Actions, Actions) =
            offered.iter().copied().partition(|a| a.is_purge());
        if !purges.is_empty() && (offered.is_empty() || self.rng.bool()) {
            return self.rng.choice(purges);
        }
        let clients = offered.iter().map(|action| action.client).unique().collect_vec();
        let client = if self.priorities.is_empty() {
            self.rng.choice(clients)?
        } else {
            clients.into_iter().max_by_key(|client| self.priorities[client.index()])?
        };
        let own = offered.iter().copied().filter(|action| action.client == client);
        let (faulty, sound): (Vec<_>, Vec<_>) = own.partition(|action| action.fault().is_some());
        let strikes = self.fault_points.pop_if(|point| *point <= self.chosen && !faulty.is_empty());
        self.rng.choice(if strikes.is_some() || sound.is_empty() { faulty } else { sound })
    }
}

//! A short run for each thing that a search found, and the same one every time.
//!
//! Threads race for the first path to a state, so the search itself says only what exists. Witnesses
//! come from further searches on one thread, the most useful kind of run first: no disturbance before
//! one, no injected fault before one, and whole statements before single rows. Each tries best first for the fewest switches
//! between clients. If that takes too many states, it takes any run, and then moves each
//! client's actions next to each other for as long as the run still shows the symptom.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use simdb_engines::Granularity;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::shared::fingerprint;
use simdb_models::symptom::Symptom;

use super::budget::Budget;
use super::collector::{Collector, Goal};
use super::exhaustive::exhaust;
use super::final_state::{FinalState, Symptoms};
use super::space::Space;
use crate::schedule::{Action, ActionKind, World};

const BEST_FIRST_STATES: usize = 4000;
/// How many actions may be replayed to close up one run.
const CLOSING_ACTIONS: usize = 40_000;

pub(super) type Trails = BTreeMap<Symptom, Vec<Action>>;

/// `found` has some trail for each symptom. It is kept if the budget allows no better one. Only after
/// a search that `is_complete` are there further exhaustive ones.
pub(super) fn witnesses(
    space: &Space,
    mut found: Trails,
    budget: &Budget,
    is_complete: bool,
) -> Result<Trails, Diagnostic> {
    // By statement, identical clients roll back in the order of the file, so symmetry may miss a run
    // there. The worst that follows is a witness by row where one of whole statements exists.
    let mut by_size = vec![Space { symmetry: space.symmetry.clone(), ..space.by_statement() }];
    by_size.extend((space.granularity == Granularity::Row).then(|| space.clone()));
    let mut spaces = Vec::new();
    for disturbances in space.disturbances.subsets() {
        let disturbed = by_size.iter().map(|space| Space { disturbances, ..space.clone() });
        if space.max_faults > 0 {
            spaces.extend(disturbed.clone().map(|space| space.without_faults()));
        }
        spaces.extend(disturbed);
    }
    let mut best = Trails::new();
    for space in &spaces {
        if found.is_empty() || budget.expired().is_some() {
            break;
        }
        let (shortest, saw_all) = best_first(space, found.keys().cloned().collect(), budget)?;
        found.retain(|symptom, _| !shortest.contains_key(symptom));
        best.extend(shortest);
        if saw_all || found.is_empty() {
            continue;
        }
        let mut candidates = found.clone();
        if is_complete {
            let goal = Goal::Each(found.keys().cloned().collect());
            let collector = Arc::new(Collector::new(goal, budget));
            exhaust(space, &collector, budget, 1)?;
            let trails = collector
                .take()
                .symptoms
                .into_iter()
                .filter(|(symptom, _)| found.contains_key(symptom));
            candidates = trails.map(|(symptom, (_, trail))| (symptom, trail)).collect();
        }
        for (symptom, trail) in candidates {
            if let Some(trail) = close_up(space, &symptom, &trail, budget)? {
                found.remove(&symptom);
                best.insert(symptom, trail);
            }
        }
    }
    best.extend(found);
    Ok(best)
}

/// Finds the trails with the fewest stretches in which one client acts, by A*. It also says whether it
/// ended before a limit, in which case the space has no trail for the other symptoms.
fn best_first(
    space: &Space,
    mut wanted: Symptoms,
    budget: &Budget,
) -> Result<(Trails, bool), Diagnostic> {
    let script = space.simulation.script();
    let mut nodes = vec![Some((space.origin.clone(), Vec::new()))];
    let mut queue = BinaryHeap::from([(Reverse(0), 0, Reverse(0))]);
    let (mut seen, mut trails) = (HashSet::new(), Trails::new());
    while let Some((_, _, Reverse(at))) = queue.pop().filter(|_| !wanted.is_empty()) {
        let Some((world, trail)): Option<(World, Vec<Action>)> = nodes[at].take() else { continue };
        if !seen.insert(fingerprint(&(&world, actors(&trail).last()))) {
            continue;
        }
        if nodes.len() > BEST_FIRST_STATES || budget.expired().is_some() {
            return Ok((trails, false));
        }
        let offered = space.offer(&world);
        if Space::can_end(&offered) {
            let with_anomalies = Goal::Each(wanted.clone()).needs_anomalies();
            let (symptoms, _) =
                FinalState::new(&space.simulation, &world)?.symptoms(with_anomalies, budget)?;
            trails.extend(
                symptoms
                    .into_iter()
                    .filter(|symptom| wanted.remove(symptom))
                    .map(|s| (s, trail.clone())),
            );
        }
        for action in offered {
            let (mut world, trail) = (world.clone(), [&trail[..], &[action]].concat());
            space.apply(&mut world, action)?;
            // Each other client that is not done needs one more stretch at least.
            let actor = actors(&trail).last();
            let others = world.sessions.iter().filter(|session| Some(session.client.id) != actor);
            let disturbances = trail.iter().filter(|action| action.pause > 0 || action.is_purge());
            let estimate = stretches(&trail)
                + disturbances.count()
                + others.filter(|session| !session.is_done(script)).count();
            queue.push((Reverse(estimate), trail.len(), Reverse(nodes.len())));
            nodes.push(Some((world, trail)));
        }
    }
    Ok((trails, true))
}

/// Who acts, as a reader sees it: by statement, the server's own moves are nobody's turn.
fn actors(trail: &[Action]) -> impl Iterator<Item = ClientId> {
    trail.iter().filter(|action| !is_unseen(action)).map(|action| action.client)
}

fn is_unseen(action: &Action) -> bool {
    action.is_purge()
        || action.granularity == Granularity::Statement
            && matches!(action.kind, ActionKind::Move(_))
}

fn stretches(trail: &[Action]) -> usize {
    actors(trail).dedup().count()
}

/// Joins stretches of one client for as long as the symptom still shows. `None` if following the trail
/// in this space does not show it to begin with, or there is no time to try.
fn close_up(
    space: &Space,
    symptom: &Symptom,
    trail: &[Action],
    budget: &Budget,
) -> Result<Option<Vec<Action>>, Diagnostic> {
    if budget.expired().is_some() {
        return Ok(None);
    }
    let shows = |world: &World| -> Result<bool, Diagnostic> {
        let (symptoms, _) = FinalState::new(&space.simulation, world)?
            .symptoms(matches!(symptom, Symptom::Anomaly(_) | Symptom::Undecided), budget)?;
        Ok(symptoms.contains(symptom))
    };
    let (world, mut best) = follow(space, trail.to_vec())?;
    if !shows(&world)? {
        return Ok(None);
    }
    let mut untried = joinings(&best);
    for _ in 0..CLOSING_ACTIONS / best.len().max(1) {
        let Some(joined) = untried.pop().filter(|_| budget.expired().is_none()) else { break };
        let (world, candidate) = follow(space, joined)?;
        if stretches(&candidate) < stretches(&best) && shows(&world)? {
            untried = joinings(&candidate);
            best = candidate;
        }
    }
    Ok(Some(best))
}

/// Each way to move a stretch next to the same client's last one, or that one next to it.
fn joinings(trail: &[Action]) -> Vec<Vec<Action>> {
    let mut stretches: Vec<Vec<Action>> = Vec::new();
    for action in trail {
        match stretches
            .last_mut()
            .filter(|last| last[0].client == action.client || is_unseen(action))
        {
            Some(last) => last.push(*action),
            None => stretches.push(vec![*action]),
        }
    }
    let mut all = Vec::new();
    for later in 0..stretches.len() {
        let client = stretches[later][0].client;
        let Some(earlier) = stretches[..later].iter().rposition(|s| s[0].client == client) else {
            continue;
        };
        for (from, to) in [(earlier, later - 1), (later, earlier + 1)] {
            let mut moved = stretches.iter().collect_vec();
            let stretch = moved.remove(from);
            moved.insert(to, stretch);
            all.push(moved.into_iter().flatten().copied().collect());
        }
    }
    all
}

/// Runs to the end, always by the earliest of the `wishes` that is on offer.
fn follow(space: &Space, mut wishes: Vec<Action>) -> Result<(World, Vec<Action>), Diagnostic> {
    let (mut world, mut trail) = (space.origin.clone(), Vec::new());
    loop {
        let offered = space.offer(&world);
        let granting = |wish: &Action| {
            offered
                .iter()
                .find(|a| (a.client, a.kind, a.pause) == (wish.client, wish.kind, wish.pause))
        };
        let granted = wishes.iter().position(|wish| granting(wish).is_some());
        let granted = granted.and_then(|at| granting(&wishes.remove(at)));
        let Some(&action) = granted.or(offered.iter().find(|action| !action.is_purge())) else {
            return Ok((world, trail));
        };
        space.apply(&mut world, action)?;
        trail.push(action);
    }
}

//! Random runs before a search, from which it learns what each client can touch. They decide nothing, but
//! a search that knows too little has to be repeated.

use fastrand::Rng;
use simdb_models::diagnostic::Diagnostic;

use super::budget::Budget;
use super::node::{Branch, Node};
use super::space::Space;
use crate::reduce::Independence;

/// Rehearsals end at the latest when so many in a row have taught nothing.
const MOST_IDLE_RUNS: usize = 200;

/// Whom a run favours.
#[derive(Clone, Copy)]
enum Style {
    /// The client that is furthest behind, so that all contend at once, as a long cycle of waits needs.
    Abreast,
    /// The client that moved last, so that transactions follow each other.
    InTurn,
}

/// Goes on for as long as the runs teach something. The more ways a run has to go, the more it pays to
/// avoid a second search.
pub(super) fn rehearse(
    space: &Space,
    independence: &Independence,
    budget: &Budget,
) -> Result<(), Diagnostic> {
    let (mut rng, mut idle_runs, mut wanted) = (Rng::with_seed(0), 0, 1);
    for style in [Style::Abreast, Style::InTurn].into_iter().cycle() {
        if idle_runs >= wanted || budget.spent(0).is_some() {
            break;
        }
        let (mut node, mut forks, strictness) = (space.root()?, 0, rng.f32());
        while budget.expired().is_none() {
            let mut branches = space.branches(&node)?;
            rng.shuffle(&mut branches);
            let favoured = style.favourite(&node, &branches).filter(|_| rng.f32() < strictness);
            let Some(others) = branches.len().checked_sub(1) else { break };
            forks += others;
            node = space.successor(&node, branches.swap_remove(favoured.unwrap_or(0)))?;
        }
        wanted = wanted.max(idle_runs_worth(forks, space.origin.sessions.len()));
        idle_runs = if independence.learn() { 0 } else { idle_runs + 1 };
    }
    Ok(())
}

/// A search has about `forks` to the power of `clients` states, and a run has `forks`. So many runs keep the
/// rehearsal a small part of the work.
fn idle_runs_worth(forks: usize, clients: usize) -> usize {
    let runs_in_search = if clients > 2 { forks * forks } else { forks };
    (runs_in_search / 32).min(MOST_IDLE_RUNS)
}

impl Style {
    fn favourite(self, node: &Node, branches: &[Branch]) -> Option<usize> {
        let mut clients = branches.iter().map(|branch| branch.action.client);
        match self {
            Style::Abreast => {
                let sessions = clients.map(|client| node.world.sessions.get(client.index()));
                let progress = sessions.map(|one| one.map_or(usize::MAX, |one| one.ended.len()));
                progress.enumerate().min_by_key(|(_, steps)| *steps).map(|(at, _)| at)
            }
            Style::InTurn => {
                clients.position(|client| node.trail.last().is_some_and(|it| it.client == client))
            }
        }
    }
}

//! Every state of a [`Space`]. The walk hands each final state to a [`Collector`], and to stop early it offers
//! no more actions.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use simdb_models::diagnostic::Diagnostic;

use super::Limit;
use super::budget::Budget;
use super::collector::Collector;
use super::depth_first::{Graph, visit_all};
use super::node::{Branch, Node};
use super::rehearsal::rehearse;
use super::space::Space;
use crate::reduce::Independence;

pub(super) struct Searched {
    pub states: u64,
    pub stopped_by: Option<Limit>,
}

struct Walk {
    space: Space,
    root: Node,
    collector: Arc<Collector>,
    budget: Budget,
    states: AtomicU64,
    waits: AtomicBool,
    stop: OnceLock<Stop>,
}

enum Stop {
    GoalMet,
    Limit(Limit),
    Refused(Diagnostic),
}

/// On one thread the states come in the same order every time.
///
/// It searches again if it has seen an action for which it should have tried more; see [`Independence`]. The
/// count of states is that of the last search.
pub(super) fn exhaust(
    space: &Space,
    collector: &Arc<Collector>,
    budget: &Budget,
    threads: usize,
) -> Result<Searched, Diagnostic> {
    let independence = space.independence.as_deref();
    if let Some(independence) = independence.filter(|own| !own.is_rehearsed.swap(true, Relaxed)) {
        rehearse(space, independence, budget)?;
    }
    loop {
        let root = space.root()?;
        let walk = Arc::new(Walk {
            waits: AtomicBool::new(root.waits),
            root,
            space: space.clone(),
            collector: collector.clone(),
            budget: budget.clone(),
            states: AtomicU64::new(0),
            stop: OnceLock::new(),
        });
        visit_all(&walk, threads);
        if walk.waits.load(Relaxed) {
            collector.note_wait();
        }
        let stopped_by = match walk.stop.get() {
            Some(Stop::Refused(refusal)) => return Err(refusal.clone()),
            Some(Stop::Limit(limit)) => Some(*limit),
            None if independence.is_some_and(Independence::learn) => continue,
            Some(Stop::GoalMet) | None => None,
        };
        return Ok(Searched { states: walk.states.load(Relaxed).min(budget.states), stopped_by });
    }
}

impl Walk {
    /// The first reason to stop is the one that counts.
    fn stop(&self, reason: Stop) {
        self.stop.get_or_init(|| reason);
    }
}

impl Graph for Walk {
    type State = Node;
    type Action = Branch;

    fn root(&self) -> Node {
        self.root.clone()
    }

    fn visit(&self, node: &Node, actions: &mut Vec<Branch>) {
        if self.stop.get().is_some() {
            return;
        }
        if let Some(limit) = self.budget.spent(self.states.fetch_add(1, Relaxed)) {
            return self.stop(Stop::Limit(limit));
        }
        self.budget.monitor.states.fetch_add(1, Relaxed);
        match self.space.branches(node) {
            Ok(branches) => actions.extend(branches.into_iter().rev()),
            Err(refusal) => return self.stop(Stop::Refused(refusal)),
        }
        if Space::can_end(&node.offered) {
            match self.collector.judge_once(&self.space, &node.world, &node.trail) {
                Ok(false) => {}
                Ok(true) => self.stop(Stop::GoalMet),
                Err(refusal) => self.stop(Stop::Refused(refusal)),
            }
        }
    }

    fn follow(&self, node: &Node, branch: Branch) -> Option<Node> {
        let next = self.space.successor(node, branch);
        let next = next.map_err(|refusal| self.stop(Stop::Refused(refusal))).ok()?;
        if next.waits && !self.waits.load(Relaxed) {
            self.waits.store(true, Relaxed);
        }
        Some(next)
    }
}

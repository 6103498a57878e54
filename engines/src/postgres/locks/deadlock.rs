//! The deadlock check that each waiter makes once, `deadlock_timeout` after it began to wait.
//!
//! A *hard* edge leads to a transaction or to the holder of a lock. A *soft* edge leads to a waiter
//! that is merely ahead in a queue, and moving up past that waiter removes it. If some set of such
//! moves leaves no cycle, they are made and nobody fails. Otherwise the checker is the victim.
//! ```text
//! a ──hard──▶ c ──soft──▶ b ──hard──▶ a        c moves ahead of b, and gets its lock
//! ```
//! Source: `DeadLockCheck`, `FindLockCycle`, `TopoSort`.

use std::collections::BTreeMap;

use simdb_models::id::ClientId;

use super::{LockRequest, LockTable, Tag};
use crate::postgres::session::{Session, Wait};
use crate::postgres::state::State;

pub enum Diagnosis {
    NoCycle,
    /// These new queues leave no cycle.
    Reorder(Queues),
    /// Each member waits for the next. The checker is first.
    Deadlock(Vec<ClientId>),
}

pub type Queues = BTreeMap<Tag, Vec<LockRequest>>;

/// The waiter, and the one ahead of it in the queue of this lock.
#[derive(Clone, Copy, PartialEq, Eq)]
struct SoftEdge {
    tag: Tag,
    waiter: ClientId,
    ahead: ClientId,
}

#[derive(Default)]
struct Cycle {
    members: Vec<ClientId>,
    soft_edges: Vec<SoftEdge>,
}

/// Who waits for whom, if some queues were in another order.
pub struct WaitGraph<'s> {
    state: &'s State,
    reordered: Queues,
}

impl<'s> WaitGraph<'s> {
    pub fn of(state: &'s State) -> WaitGraph<'s> {
        WaitGraph { state, reordered: Queues::new() }
    }

    pub fn blockers(&self, waiter: ClientId) -> impl Iterator<Item = ClientId> + use<> {
        self.edges(waiter).into_iter().map(|(blocker, _)| blocker)
    }

    /// The members of a cycle through this client.
    pub fn cycle_through(&self, client: ClientId) -> Option<Vec<ClientId>> {
        self.find_cycle(client).map(|cycle| cycle.members)
    }

    pub fn diagnose(&self, checker: ClientId) -> Diagnosis {
        let Some(cycle) = self.cycle_through(checker) else { return Diagnosis::NoCycle };
        self.find_reordering(checker, &mut Vec::new())
            .map_or(Diagnosis::Deadlock(cycle), Diagnosis::Reorder)
    }

    /// Hard edges first. A wait for a safe snapshot is no lock, and the detector does not see it.
    fn edges(&self, waiter: ClientId) -> Vec<(ClientId, Option<SoftEdge>)> {
        let Session { wait, .. } = self.state.sessions.of(waiter);
        let tag = match *wait {
            Some(Wait::Xid(xid)) => return vec![(xid.txn.client(), None)],
            Some(Wait::Speculation(txn) | Wait::Transaction(txn)) => {
                return vec![(txn.client(), None)];
            }
            Some(Wait::Lock(tag)) => tag,
            Some(Wait::SafeSnapshot) | None => return Vec::new(),
        };
        let Some(lock) = self.state.locks.get(tag) else { return Vec::new() };
        let queue = self.reordered.get(&tag).unwrap_or(&lock.queue);
        let Some(place) = queue.iter().position(|request| request.client == waiter) else {
            return Vec::new();
        };
        let blocks = |other: &&LockRequest| other.blocks(&queue[place]);
        let hard = lock.holders.iter().filter(blocks).map(|held| (held.client, None));
        let soft = |ahead| (ahead, Some(SoftEdge { tag, waiter, ahead }));
        hard.chain(queue[..place].iter().filter(blocks).map(|request| soft(request.client)))
            .collect()
    }

    fn find_cycle(&self, start: ClientId) -> Option<Cycle> {
        let mut cycle = self.path_back(start, &mut vec![start])?;
        cycle.members.reverse();
        Some(cycle)
    }

    /// A path from `from` to the first of `visited`, last member first.
    fn path_back(&self, from: ClientId, visited: &mut Vec<ClientId>) -> Option<Cycle> {
        self.edges(from).into_iter().find_map(|(next, soft)| {
            let mut cycle = if next == visited[0] {
                Cycle::default()
            } else if visited.contains(&next) {
                return None;
            } else {
                visited.push(next);
                self.path_back(next, visited)?
            };
            cycle.members.push(from);
            cycle.soft_edges.extend(soft);
            Some(cycle)
        })
    }

    /// Tries to reverse more soft edges until no cycle runs through the checker or a moved waiter.
    fn find_reordering(&self, checker: ClientId, reversed: &mut Vec<SoftEdge>) -> Option<Queues> {
        let trial =
            WaitGraph { state: self.state, reordered: reorder(&self.state.locks, reversed)? };
        let moved = reversed.iter().flat_map(|edge| [edge.waiter, edge.ahead]);
        let cycles: Vec<Cycle> =
            moved.chain([checker]).filter_map(|c| trial.find_cycle(c)).collect();
        if cycles.iter().any(|cycle| cycle.soft_edges.is_empty()) {
            return None;
        }
        let Some(cycle) = cycles.last() else { return Some(trial.reordered) };
        cycle.soft_edges.iter().find_map(|&edge| {
            reversed.push(edge);
            let queues = self.find_reordering(checker, reversed);
            reversed.pop();
            queues
        })
    }
}

/// The queues with these edges reversed and as little else changed as can be. `None` if they clash.
fn reorder(locks: &LockTable, reversed: &[SoftEdge]) -> Option<Queues> {
    let sorted = |tag: Tag| {
        let mut unplaced = locks.get(tag)?.queue.clone();
        let mut queue = Vec::new();
        while !unplaced.is_empty() {
            let must_precede = |waiter: ClientId, other: &LockRequest| {
                reversed.contains(&SoftEdge { tag, waiter, ahead: other.client })
            };
            let may_be_last =
                |request: &LockRequest| !unplaced.iter().any(|c| must_precede(request.client, c));
            let last = unplaced.iter().rposition(may_be_last)?;
            queue.insert(0, unplaced.remove(last));
        }
        Some((tag, queue))
    };
    reversed.iter().map(|edge| sorted(edge.tag)).collect()
}

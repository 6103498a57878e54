//! Choosing the statement orders to record.

use std::collections::HashSet;

use simdb_models::id::StepId;
use simdb_models::script::Script;

/// Every order that the server allows, each once. Which steps are ready depends on who waits, so the
/// tree of orders is found by walking it. A run may take any branch that still has an untried leaf.
#[derive(Default)]
pub struct Orders {
    /// The shortest beginnings from which every order has been tried.
    spent: HashSet<Vec<StepId>>,
    taken: Vec<StepId>,
    /// What could have been taken at each of those turns.
    offered: Vec<Vec<StepId>>,
}

impl Orders {
    pub fn are_spent(&self) -> bool {
        self.spent.contains(&Vec::new())
    }

    /// The next step of this run. `pick` chooses among those of `ready` that lead to something new.
    pub fn take(
        &mut self,
        ready: Vec<StepId>,
        pick: impl FnOnce(&[StepId]) -> Option<StepId>,
    ) -> Option<StepId> {
        let untried: Vec<_> = ready.iter().copied().filter(|&step| !self.is_spent(step)).collect();
        // After a race, the steps that led to something new may not be ready again.
        let step = pick(if untried.is_empty() { &ready } else { &untried })?;
        self.taken.push(step);
        self.offered.push(ready);
        Some(step)
    }

    pub fn end_run(&mut self) {
        self.spent.insert(self.taken.clone());
        while let (Some(_), Some(offered)) = (self.taken.pop(), self.offered.pop())
            && offered.iter().all(|&step| self.is_spent(step))
        {
            for step in offered {
                self.spent.remove(&self.after(step));
            }
            self.spent.insert(self.taken.clone());
        }
        (self.taken, self.offered) = Default::default();
    }

    fn is_spent(&self, step: StepId) -> bool {
        self.spent.contains(&self.after(step))
    }

    fn after(&self, step: StepId) -> Vec<StepId> {
        [&self.taken[..], &[step]].concat()
    }
}

/// Picks a client in proportion to the steps that it has left, which makes all orders equally
/// likely as long as nobody waits.
pub fn random_step(
    script: &Script,
    ready: &[StepId],
    random: &mut fastrand::Rng,
) -> Option<StepId> {
    let tickets = |&step: &StepId| {
        let own = &script.client(script.step(step).client).steps;
        own.iter().filter(move |&&later| later >= step).map(move |_| step)
    };
    random.choice(ready.iter().flat_map(tickets).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use simdb_models::profile::Server;

    use super::*;

    fn script(steps: &str) -> Script {
        simdb_scenarios::file::parse("test", steps, Server::Postgres).unwrap().remove(0)
    }

    #[test]
    fn each_order_comes_once() {
        let script = script(&"a: SELECT 1\nb: SELECT 1\nc: SELECT 1\n".repeat(2));
        let (mut all, mut orders) = (Orders::default(), Vec::new());
        let mut random = fastrand::Rng::with_seed(1);
        while !all.are_spent() {
            let mut order = Vec::new();
            loop {
                let next = |own: &[StepId]| own.iter().copied().find(|step| !order.contains(step));
                let ready: Vec<_> =
                    script.clients.iter().filter_map(|client| next(&client.steps)).collect();
                let pick = |untried: &[StepId]| random_step(&script, untried, &mut random);
                let Some(step) = all.take(ready, pick) else { break };
                order.push(step);
            }
            all.end_run();
            orders.push(order);
        }
        assert_eq!((orders.len(), orders.iter().collect::<HashSet<_>>().len()), (90, 90));
    }
}

//! Choosing the statement orders to record.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::StepId;
use simdb_models::script::Script;

/// At tens of milliseconds each, this many take about an hour.
const MAX_ORDERS: f64 = 100_000.0;

/// Every order that the server allows, depth first. Which steps are ready depends on who waits, so
/// the tree is found by walking it: each run notes the turns that it did not take.
pub struct AllOrders {
    untried: Vec<Vec<StepId>>,
}

impl AllOrders {
    pub fn new(script: &Script) -> Result<AllOrders, Diagnostic> {
        // The multinomial coefficient, one factor at a time.
        let own_positions = script.clients.iter().flat_map(|client| 1..=client.steps.len());
        let count: f64 =
            own_positions.zip(1..).map(|(own, all)| f64::from(all) / own as f64).product();
        if count > MAX_ORDERS {
            let message = format!(
                "the steps have up to {count:.1e} orders, and simdb records at most {MAX_ORDERS}"
            );
            return Err(Diagnostic::new(message).with_help("record a sample, with --schedules N"));
        }
        Ok(AllOrders { untried: vec![Vec::new()] })
    }

    /// Chooses the steps of the next run, if one is left.
    pub fn next_run(&mut self) -> Option<impl FnMut(&[StepId]) -> Option<StepId>> {
        let prefix = self.untried.pop()?;
        let mut taken = Vec::new();
        Some(move |ready: &[StepId]| {
            let (&first, others) = ready.split_first()?;
            // After a race the prefix may not be possible again. What lies beyond is then unknown.
            if taken.starts_with(&prefix) {
                self.untried.extend(others.iter().map(|&other| [&taken[..], &[other]].concat()));
            }
            let step = prefix.get(taken.len()).copied().filter(|step| ready.contains(step));
            taken.push(step.unwrap_or(first));
            taken.last().copied()
        })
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
    use std::collections::HashSet;

    use simdb_models::profile::Server;

    use super::*;

    fn script(steps: &str) -> Script {
        simdb_scenarios::file::parse("test", steps, Server::Postgres).unwrap().remove(0)
    }

    #[test]
    fn each_order_comes_once() {
        let script = script(&"a: SELECT 1\nb: SELECT 1\nc: SELECT 1\n".repeat(2));
        let (mut all, mut orders) = (AllOrders::new(&script).unwrap(), Vec::new());
        while let Some(mut choose) = all.next_run() {
            let mut order = Vec::new();
            loop {
                let next = |own: &[StepId]| own.iter().copied().find(|step| !order.contains(step));
                let ready: Vec<_> =
                    script.clients.iter().filter_map(|client| next(&client.steps)).collect();
                let Some(step) = choose(&ready) else { break };
                order.push(step);
            }
            orders.push(order);
        }
        assert_eq!((orders.len(), orders.iter().collect::<HashSet<_>>().len()), (90, 90));
    }

    #[test]
    fn too_many_orders_are_refused() {
        assert!(AllOrders::new(&script(&"a: SELECT 1\nb: SELECT 1\n".repeat(10))).is_err());
    }
}

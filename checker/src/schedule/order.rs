//! Which step is issued next. Models and real servers follow this same rule.

use std::collections::VecDeque;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::StepId;
use simdb_models::script::Script;

/// The order in which to try steps: the listed ones, and then the rest as in the file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Order {
    /// By `StepId`, its places in the order. The last one serves for any further attempts.
    places: Vec<VecDeque<usize>>,
}

impl Order {
    /// `numbers` count from 1. A step that is retried may be listed once for each attempt.
    pub fn new(script: &Script, numbers: &[usize]) -> Result<Order, Diagnostic> {
        let mut places = vec![VecDeque::new(); script.steps.len()];
        let mut listed = vec![0; script.clients.len()];
        for (place, &number) in numbers.iter().enumerate() {
            let Some(step) = number.checked_sub(1).and_then(|at| script.steps.get(at)) else {
                let known = format!("the steps are numbered from 1 to {}", script.steps.len());
                return Err(Diagnostic::new(format!("there is no step {number}")).with_help(known));
            };
            let client = script.client(step.client);
            let listed = &mut listed[step.client.index()];
            if places[number - 1].is_empty() {
                let due = client.steps[*listed].number();
                if due != number {
                    let message = format!("the order has step {number} before step {due}");
                    let help = format!("both are {}'s, and a client keeps its order", client.name);
                    return Err(Diagnostic::new(message).with_help(help));
                }
                *listed += 1;
            } else if client.steps.iter().all(|own| script.step(*own).retry.is_none()) {
                return Err(Diagnostic::new(format!("the order has step {number} twice"))
                    .with_help("only the steps of a transaction with `retry` can run again"));
            }
            places[number - 1].push_back(place);
        }
        for (at, own) in places.iter_mut().enumerate().filter(|(_, own)| own.is_empty()) {
            own.push_back(numbers.len() + at);
        }
        Ok(Order { places })
    }

    /// Takes the earliest of `ready`, which has the next step of each client that is not waiting.
    pub fn take(&mut self, ready: impl IntoIterator<Item = StepId>) -> Option<StepId> {
        let step = ready.into_iter().min_by_key(|step| self.places[step.index()][0])?;
        let places = &mut self.places[step.index()];
        if places.len() > 1 {
            places.pop_front();
        }
        Some(step)
    }
}

//! What shrinking and advice need in order to edit a scenario and try the result.

use std::sync::Arc;

use itertools::Itertools;
use simdb_models::boundaries::Boundaries;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_scenarios::file;

use crate::schedule::{Run, Simulation};
use crate::search::{Budget, Limit, each_run};

/// The most orders of whole clients that stand for "with no concurrency": all those of five clients.
const MAX_SERIAL_ORDERS: usize = 120;

/// Prints an edited script and parses it again. Editing leaves a script's clients, variables and spans
/// out of date, and this gives one whose parts agree.
pub(crate) fn reread(edited: &Script, server: Server) -> Result<Script, Diagnostic> {
    Ok(file::parse(&edited.file.name, &file::print(edited), server)?.swap_remove(0))
}

/// The positions in `Script::steps` of each transaction's steps. A lone statement is one too.
pub(crate) fn transactions(script: &Script) -> Vec<Vec<usize>> {
    let mut all = Vec::<Vec<usize>>::new();
    for client in &script.clients {
        let mut boundaries = Boundaries::default();
        for &id in &client.steps {
            match all.last_mut().filter(|_| boundaries.is_open()) {
                Some(open) => open.push(id.index()),
                None => all.push(vec![id.index()]),
            }
            boundaries.pass(script.step(id));
        }
    }
    all
}

/// Hands over the runs in which each client finishes before the next begins, unless it gives a limit.
pub(crate) fn each_serial_run(
    simulation: &Arc<Simulation>,
    budget: &Budget,
    mut each: impl FnMut(Run),
) -> Result<Option<Limit>, Diagnostic> {
    // By name, so that the runs of an edited script come in the same order.
    let mut clients = simulation.script().clients.iter().collect_vec();
    sort::by_key(&mut clients, |client| client.name.clone());
    let mut each = |run| {
        each(run);
        Ok(())
    };
    for clients in clients.iter().permutations(clients.len()).take(MAX_SERIAL_ORDERS) {
        let order =
            clients.iter().flat_map(|client| &client.steps).map(|step| step.number()).collect_vec();
        let stopped_by = each_run(simulation, &order, budget, &mut each)?;
        if let Some(limit) = stopped_by.or_else(|| budget.out_of_time()) {
            return Ok(Some(limit));
        }
    }
    Ok(None)
}

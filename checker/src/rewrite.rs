//! What shrinking and advice both need in order to edit a scenario and try the result.

use std::sync::Arc;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::script::{Role, Script, Step};
use simdb_scenarios::file;

use crate::schedule::{self, Run, Simulation};

/// The most orders of whole clients that stand for "with no concurrency": all those of five clients.
const MAX_SERIAL_ORDERS: usize = 120;

/// An edited script is good only for printing. This gives one whose parts agree again.
pub(crate) fn reread(edited: &Script, server: Server) -> Result<Script, Diagnostic> {
    Ok(file::parse(&edited.file.name, &file::print(edited), server)?.swap_remove(0))
}

/// The positions in `Script::steps` of each transaction's steps. A lone statement is one too.
pub(crate) fn transactions(script: &Script) -> Vec<Vec<usize>> {
    let mut all = Vec::<Vec<usize>>::new();
    for client in &script.clients {
        let (mut opener, mut autocommit) = (None::<&Step>, true);
        for &id in &client.steps {
            let step = script.step(id);
            match (opener, all.last_mut()) {
                (Some(_), Some(open)) => open.push(id.index()),
                _ => all.push(vec![id.index()]),
            }
            match (step.role, opener) {
                (Role::SetAutocommit(on), _) => autocommit = on,
                (Role::Begin, None) => opener = Some(step),
                (Role::Read | Role::Write, None) if !autocommit => opener = Some(step),
                (_, Some(begin)) if step.closes(begin) => opener = None,
                _ => {}
            }
        }
    }
    all
}

/// The runs in which each client finishes before the next begins.
pub(crate) fn serial_runs(simulation: &Arc<Simulation>) -> Result<Vec<Run>, Diagnostic> {
    let clients = &simulation.script().clients;
    let mut runs = Vec::new();
    for clients in clients.iter().permutations(clients.len()).take(MAX_SERIAL_ORDERS) {
        let order =
            clients.iter().flat_map(|client| &client.steps).map(|step| step.number()).collect_vec();
        runs.extend(schedule::run(simulation, &order)?);
    }
    Ok(runs)
}

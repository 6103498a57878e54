//! Says in one sentence what a set of edits does.

use itertools::Itertools;
use simdb_models::id::ClientId;
use simdb_models::program::Program;
use simdb_models::target::Level;

use super::edits::{Edit, locking_clause};

/// `level` is the new level of all transactions, if that changes.
pub(super) fn describe(program: &Program, edits: &[Edit], level: Option<Level>) -> String {
    let script = &program.script;
    let names = |clients: Vec<ClientId>| {
        list(clients.iter().unique().map(|id| script.client(*id).name.clone()))
    };
    let steps = |steps: Vec<usize>| {
        let plural = if steps.len() > 1 { "s" } else { "" };
        format!("step{plural} {}", list(steps.iter().sorted().map(|step| (step + 1).to_string())))
    };
    let mut parts = Vec::from_iter(level.map(|level| format!("run every transaction at {level}")));
    for (_, alike) in &edits.iter().sorted().chunk_by(|edit| std::mem::discriminant(*edit)) {
        let alike = alike.collect_vec();
        let clients = || names(alike.iter().map(|edit| client_of(program, edit)).collect());
        let own_steps = || steps(alike.iter().flat_map(|edit| steps_of(edit)).copied().collect());
        parts.push(match alike[0] {
            Edit::Wrap(_) => format!("put the lone statements of {} in a transaction", clients()),
            Edit::SortWrites(_) => format!("write in order of table and key at {}", own_steps()),
            Edit::SortRows(_) => format!("sort the rows of {}", own_steps()),
            Edit::Lock { exclusive, .. } => {
                format!(
                    "add {} to the read at {}",
                    locking_clause(program.server(), *exclusive),
                    own_steps()
                )
            }
            Edit::Level(_, level) => format!("run {} at {level}", clients()),
            Edit::Retry(_, attempts) => {
                format!("retry {} on failure, up to {attempts} attempts", clients())
            }
        });
    }
    parts.join(", and ")
}

fn steps_of(edit: &Edit) -> &[usize] {
    match edit {
        Edit::Wrap(steps) | Edit::SortWrites(steps) => steps,
        Edit::SortRows(step) | Edit::Lock { step, .. } => std::slice::from_ref(step),
        Edit::Level(..) | Edit::Retry(..) => &[],
    }
}

fn client_of(program: &Program, edit: &Edit) -> ClientId {
    match edit {
        Edit::Level(client, _) | Edit::Retry(client, _) => *client,
        _ => program.script.steps[steps_of(edit)[0]].client,
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut items = items.collect_vec();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

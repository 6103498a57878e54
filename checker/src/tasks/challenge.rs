//! Judges a learner's attempt to make a scenario unbreakable.
//!
//! The easy ways to a clean verdict are to weaken the invariant and to delete the work. So an answer must
//! keep the invariants and the setup's rows. Its clients, run one after another in any order, must use the
//! tables that they used before, and leave the same rows.

use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{ClientId, TableId};
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::target::Target;

use crate::anomaly::Edges;
use crate::schedule::{Run, Schedule, Simulation};
use crate::search::{Exploration, Verdict};

/// What an answer comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// It does the same work, and no schedule goes wrong.
    Solved,
    /// Some schedule still goes wrong.
    Breakable,
    /// The invariants hold, but some schedule has an anomaly, as when a constant replaces what was read.
    StillAnomalous,
    /// An invariant was changed or removed.
    OtherInvariants,
    /// It has other clients, or they leave other rows.
    OtherWork,
    /// A client no longer reads or writes a table, or may stop at a recorded answer.
    LessWork,
    /// A limit stopped the search.
    Unproved,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Reads,
    Writes,
}

/// The challenge runs on the target that it was set for, since its SQL may suit no other. `search` is that
/// of the answer, on the engine and at the level that the learner chose.
pub fn judge(
    (challenge, set_for): (&Script, Target),
    answer: &Script,
    search: &Exploration,
) -> Result<Attempt, Diagnostic> {
    let invariants = |script: &Script| {
        BTreeSet::from_iter(
            script.invariants.iter().map(|invariant| invariant.sql.one_line().to_lowercase()),
        )
    };
    if !invariants(challenge).is_subset(&invariants(answer)) {
        return Ok(Attempt::OtherInvariants);
    }
    let clients = client_names(challenge);
    if clients != client_names(answer) {
        return Ok(Attempt::OtherWork);
    }
    let (mut used_before, mut used_now) = (BTreeSet::new(), BTreeSet::new());
    let setup_alone = Vec::new();
    for order in clients.iter().copied().permutations(clients.len()).chain([setup_alone]) {
        let before = serial_run(challenge, &order, set_for)?;
        let now = serial_run(answer, &order, search.target)?;
        if !has_same_rows(&before, &now) {
            return Ok(Attempt::OtherWork);
        }
        used_before.extend(uses(&before));
        used_now.extend(uses(&now));
    }
    let may_stop = answer.steps.iter().any(|step| step.recorded.is_some());
    Ok(match search.verdict(&[]) {
        _ if may_stop || !used_before.is_subset(&used_now) => Attempt::LessWork,
        Verdict::Clean if search.anomalies().next().is_some() => Attempt::StillAnomalous,
        Verdict::Clean => Attempt::Solved,
        Verdict::Wrong => Attempt::Breakable,
        Verdict::Unfinished => Attempt::Unproved,
    })
}

fn client_names(script: &Script) -> BTreeSet<&str> {
    script.clients.iter().map(|client| &client.name[..]).collect()
}

/// Each of the named clients goes as far as it can before the next.
fn serial_run(script: &Script, order: &[&str], target: Target) -> Result<Run, Diagnostic> {
    let mut schedule = Schedule::new(&Simulation::new(script, target, Edges::default())?);
    let next = |schedule: &Schedule| {
        let ready = schedule.ready().into_iter().map(|step| script.step(step).client).collect_vec();
        let if_ready =
            |name: &&str| ready.iter().copied().find(|it| script.client(*it).name == *name);
        order.iter().find_map(if_ready)
    };
    while let Some(client) = next(&schedule) {
        schedule = schedule.issue(client)?.swap_remove(0);
    }
    schedule.finish()
}

/// Only the columns of `before` count, since a cure may add a version or a unique key.
fn has_same_rows(before: &Run, now: &Run) -> bool {
    let columns_of = |run: &Run, table: &str| {
        let table = run.final_schema().table(run.final_schema().table_named(table)?);
        Some(table.column_order.iter().map(|id| table.column(*id).name.clone()).collect_vec())
    };
    let cells = |run: &Run, table: &str| {
        let own = columns_of(run, table)?;
        let position = |name: &String| own.iter().position(|own| own == name);
        let positions: Vec<usize> =
            columns_of(before, table)?.iter().map(position).collect::<Option<_>>()?;
        let rows = run.trace.tables.get(table)?.iter();
        Some(sort::sorted(
            rows.map(|row| positions.iter().map(|at| row[*at].clone()).collect_vec()),
        ))
    };
    before.trace.tables.keys().all(|table| cells(before, table) == cells(now, table))
}

/// Which client used which table, by their names. A write counts even if it was rolled back.
fn uses(run: &Run) -> Vec<(String, Use, String)> {
    let named = |client: ClientId, how: Use, table: TableId| {
        let client = run.simulation().script().client(client).name.to_string();
        (client, how, run.final_schema().table(table).name.to_string())
    };
    let reads = run.history().txns().flat_map(|txn| &txn.reads);
    let writes = run.history().rows().flat_map(|row| {
        row.versions.iter().map(|version| named(version.txn.client(), Use::Writes, row.table))
    });
    reads.map(|read| named(read.origin.client, Use::Reads, read.table)).chain(writes).collect()
}

//! Judges a learner's attempt to make a scenario unbreakable.
//!
//! The easy ways to a clean verdict are to weaken the invariant and to delete the work. So an answer must
//! keep the invariants, and its clients, run one after another, must leave the rows that they left before.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Script;
use simdb_models::target::Target;
use simdb_models::trace::Trace;

use crate::anomaly::Edges;
use crate::schedule::{Schedule, Simulation};
use crate::search::{Exploration, Verdict};

/// What an answer comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// It does the same work, and no schedule goes wrong.
    Solved,
    /// Some schedule still goes wrong.
    Breakable,
    /// An invariant was changed or removed.
    OtherInvariants,
    /// It has other clients, or they leave other rows.
    OtherWork,
    /// A limit stopped the search.
    Unproved,
}

/// `search` is that of the answer, on the engine and at the level that the learner chose.
pub fn judge(
    challenge: &Script,
    answer: &Script,
    search: &Exploration,
) -> Result<Attempt, Diagnostic> {
    let invariants = |script: &Script| {
        Vec::from_iter(script.invariants.iter().map(|invariant| invariant.sql.one_line()))
    };
    let kept = invariants(answer);
    if !invariants(challenge).iter().all(|invariant| kept.contains(invariant)) {
        return Ok(Attempt::OtherInvariants);
    }
    let order = Vec::from_iter(challenge.clients.iter().map(|client| &client.name[..]));
    let before = serial_run(challenge, &order, search.target)?;
    let after = serial_run(answer, &order, search.target)?;
    let has_client = |name: &&str| answer.clients.iter().any(|client| client.name == *name);
    let has_rows = |(table, rows)| after.tables.get(table) == Some(rows);
    if !order.iter().all(has_client) || !before.tables.iter().all(has_rows) {
        return Ok(Attempt::OtherWork);
    }
    Ok(match search.verdict(&[]) {
        Verdict::Clean => Attempt::Solved,
        Verdict::Wrong => Attempt::Breakable,
        Verdict::Unfinished => Attempt::Unproved,
    })
}

/// Each of the named clients goes as far as it can before the next.
fn serial_run(script: &Script, order: &[&str], target: Target) -> Result<Trace, Diagnostic> {
    let mut schedule = Schedule::new(&Simulation::new(script, target, Edges::default())?);
    let turn = |client: &_| order.iter().position(|name| *name == script.client(*client).name);
    while let Some(client) =
        schedule.ready().into_iter().map(|step| script.step(step).client).min_by_key(turn)
    {
        schedule = schedule.issue(client)?.swap_remove(0);
    }
    Ok(schedule.finish()?.trace)
}

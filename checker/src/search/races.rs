//! The runs of one order of steps, within limits.
//!
//! A COMMIT that wakes `n` waiters for one row can end in `n!` ways. So runs are counted as they come,
//! and only the few that are most worth reading are kept.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::sort;
use simdb_models::trace::{Status, Trace};

use super::budget::Budget;
use super::{Limit, Options, Verdict};
use crate::client::fails;
use crate::schedule::{Run, Schedule, Simulation};

/// Enough for every order of three waiters.
const SHOWN: usize = 6;

/// The ways in which one order of steps can end.
#[derive(Clone, Debug)]
pub struct Races {
    /// At least one run and at most six, sorted by trace. Those in which something goes wrong are preferred.
    pub shown: Vec<Run>,
    /// Sorted: the traces of those, and of as many runs as were asked for.
    pub traces: Vec<Trace>,
    /// How many runs with distinct traces were found.
    pub count: usize,
    /// In how many of them an assertion or an invariant fails.
    pub failing: usize,
    /// What kept it from finding all.
    pub stopped_by: Option<Limit>,
}

impl Races {
    /// Whether the assertions and invariants hold in every run.
    pub fn verdict(&self) -> Verdict {
        match (self.failing, self.stopped_by) {
            (1.., _) => Verdict::Wrong,
            (0, Some(_)) => Verdict::Unfinished,
            (0, None) => Verdict::Clean,
        }
    }
}

/// Follows every race of this order, which is empty for that of the file. Of the options, only the
/// limits and the monitor apply. It keeps the first `traces` traces.
pub fn races(
    simulation: &Arc<Simulation>,
    order: &[usize],
    traces: usize,
    options: &Options,
) -> Result<Races, Diagnostic> {
    let budget = &Budget::new(options);
    let (mut shown, mut listed, mut count, mut failing) = (Vec::new(), Vec::new(), 0, 0);
    let mut ranks = Vec::new();
    let stopped_by = each_run(simulation, order, budget, |run| {
        count += 1;
        failing += usize::from(fails(simulation.script(), &run.trace));
        listed.extend((count <= traces).then(|| run.trace.clone()));
        shown.push(run);
        if shown.len() > SHOWN {
            for run in &shown[ranks.len()..] {
                ranks.push(rank(run, budget)?);
            }
            let dullest = (0..shown.len()).max_by_key(|at| (ranks[*at], &shown[*at].trace));
            let dullest = dullest.expect("there are runs");
            shown.swap_remove(dullest);
            ranks.swap_remove(dullest);
        }
        Ok(())
    })?;
    sort::by(&mut shown, |one, other| one.trace.cmp(&other.trace));
    listed.extend(shown.iter().map(|run| run.trace.clone()));
    sort::ascending(&mut listed);
    listed.dedup();
    Ok(Races { shown, traces: listed, count, failing, stopped_by })
}

/// Hands over at least one run, and all of them unless it gives a limit.
pub(crate) fn each_run(
    simulation: &Arc<Simulation>,
    order: &[usize],
    budget: &Budget,
    each: impl FnMut(Run) -> Result<(), Diagnostic>,
) -> Result<Option<Limit>, Diagnostic> {
    let stop = |races| {
        budget.monitor.states.fetch_max(races, Relaxed);
        budget.spent(races)
    };
    Schedule::new(simulation).each_run(order, stop, each)
}

/// The lower, the more there is to see.
fn rank(run: &Run, budget: &Budget) -> Result<[bool; 3], Diagnostic> {
    let judged = run.judge_until(&|| budget.expired().is_some())?;
    let mut statuses = run.trace.steps.iter().map(|step| step.status);
    Ok([
        !fails(run.simulation().script(), &run.trace),
        judged.anomalies.is_empty() && run.exactly_once_failures().is_empty(),
        !statuses.any(|status| matches!(status, Status::Error | Status::Stuck)),
    ])
}

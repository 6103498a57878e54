//! The outcomes of a search as users see them: a few for a table, or all with a schedule each.

use std::collections::BTreeMap;
use std::sync::Arc;

use simdb_engines::Granularity;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::StepId;
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::symptom::{AnomalyKind, Symptom};
use simdb_models::trace::{StepTrace, TextRow};

use super::Limit;
use super::budget::Budget;
use super::collector::{Collected, Collector, Goal};
use super::exhaustive::exhaust;
use super::space::Space;
use crate::schedule::{Action, Run, Schedule};
use crate::statements::orders_rows;

/// How many outcomes a report has for a table.
pub(super) const PREVIEW: usize = 12;
/// How many are listed if a limit keeps the list from having all.
const PARTIAL_LIST: usize = 100;
/// To print or compare a list takes about twice what it took to make, so it gets a third of what is left.
const LISTING_SHARE: u32 = 3;

/// Step results and final tables, whichever schedule gave them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outcome {
    /// In file order, without `waited_until` and `message`. Rows are sorted unless ORDER BY placed them.
    pub steps: Vec<StepTrace>,
    /// The committed rows of each table at the end.
    pub tables: BTreeMap<String, Vec<TextRow>>,
    /// The invariants that do not hold at the end.
    pub violated: Vec<String>,
    /// The kinds of anomaly in any run that ends so.
    pub anomalies: Vec<AnomalyKind>,
    /// It stands for this many outcomes, which differ in which of several identical clients got what.
    pub copies: u64,
}

impl Outcome {
    /// What the run has in common with all that end alike. Its `anomalies` are left empty.
    pub fn of(run: &Run) -> Outcome {
        let mut steps = run.trace.steps.clone();
        for (step, id) in steps.iter_mut().zip(0..) {
            (step.waited_until, step.message) = (None, None);
            if !orders_rows(run.simulation().program(), StepId(id)) {
                step.rows.iter_mut().for_each(|rows| sort::ascending(rows));
            }
        }
        let (tables, violated) = (run.trace.tables.clone(), run.trace.violated.clone());
        Outcome { steps, tables, violated, anomalies: Vec::new(), copies: 1 }
    }
}

pub(super) fn preview(
    space: &Space,
    collected: &Collected,
    budget: &Budget,
) -> Result<Vec<Outcome>, Diagnostic> {
    let mut preview = Vec::new();
    for (trail, symptoms) in
        collected.outcomes.values().take(PREVIEW).take_while(|_| budget.expired().is_none())
    {
        let (mut run, mut copies) = (finish(space, trail)?, 1);
        if let Some(symmetry) = &space.symmetry {
            let own = space.results(run.world());
            copies = symmetry.arrangement_count(&own);
            let sorting = symmetry.sorting(&own);
            if let Some((_, trail)) = space.renamed(trail, &sorting)? {
                run = finish(space, &trail)?;
            }
        }
        let anomalies = symptoms.iter().filter_map(Symptom::anomaly).collect();
        preview.push(Outcome { anomalies, copies, ..Outcome::of(&run) });
    }
    sort::ascending(&mut preview);
    Ok(preview)
}

/// A run for each outcome, those that symmetry merged too, or else some and the limit that was met. After
/// a search that `is_complete`, each is of whole statements wherever a further search finds such a one.
pub(super) fn list(
    space: &Space,
    collected: &Collected,
    budget: &Budget,
    is_complete: bool,
) -> Result<(Vec<Run>, Option<Limit>), Diagnostic> {
    let budget = &budget.part_of_rest(LISTING_SHARE);
    let mut runs = Listed::new();
    let stopped_by = replay_each(space, collected, budget, &mut runs)?;
    if is_complete
        && stopped_by.is_none()
        && space.granularity == Granularity::Row
        && !runs.is_empty()
    {
        prefer_whole_statements(space, budget, &mut runs)?;
    }
    let most = if stopped_by.is_some() { PARTIAL_LIST } else { usize::MAX };
    let mut listed: Vec<_> = runs.into_values().take(most).collect();
    sort::by(&mut listed, |(one, _), (other, _)| one.cmp(other));
    Ok((listed.into_iter().map(|(_, run)| run).collect(), stopped_by))
}

/// By [`key`], so that those which break an invariant come first.
type Listed = BTreeMap<(bool, u64), (Outcome, Run)>;

fn key(space: &Space, run: &Run) -> (bool, u64) {
    let violated = &run.trace.violated;
    (violated.is_empty(), fingerprint(&(space.results(run.world()), run.tables(), violated)))
}

/// Each arrangement of identical clients counts as a state, which it would be without symmetry.
fn replay_each(
    space: &Space,
    collected: &Collected,
    budget: &Budget,
    runs: &mut Listed,
) -> Result<Option<Limit>, Diagnostic> {
    let mut arranged = 0;
    for (trail, _) in collected.outcomes.values() {
        if let Some(limit) = budget.expired().filter(|_| !runs.is_empty()) {
            return Ok(Some(limit));
        }
        let run = finish(space, trail)?;
        let own = space.results(run.world());
        runs.insert(key(space, &run), (Outcome::of(&run), run));
        let renamings = space.symmetry.iter().flat_map(|symmetry| symmetry.arrangements(&own));
        for renaming in renamings.skip(1) {
            if let Some(limit) = budget.spent(arranged) {
                return Ok(Some(limit));
            }
            arranged += 1;
            if let Some((_, trail)) = space.renamed(trail, &renaming)? {
                let run = finish(space, &trail)?;
                runs.entry(key(space, &run)).or_insert_with(|| (Outcome::of(&run), run));
            }
        }
    }
    Ok(None)
}

fn prefer_whole_statements(
    space: &Space,
    budget: &Budget,
    runs: &mut Listed,
) -> Result<(), Diagnostic> {
    let collector = Arc::new(Collector::new(Goal::Survey { outcomes: usize::MAX }, budget));
    exhaust(&space.by_statement().undisturbed(), &collector, budget, 1)?;
    let outcomes = collector.take().outcomes;
    for (trail, _) in outcomes.values().take_while(|_| budget.expired().is_none()) {
        let run = finish(space, trail)?;
        runs.entry(key(space, &run)).and_modify(|by_row| *by_row = (Outcome::of(&run), run));
    }
    Ok(())
}

/// The run of a trail that leads to a final state.
pub(super) fn finish(space: &Space, trail: &[Action]) -> Result<Run, Diagnostic> {
    Schedule::after(&space.simulation, trail)?.finish()
}

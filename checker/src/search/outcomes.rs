//! The outcomes of a search as users see them: a few for a table, or all with a schedule each.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use simdb_engines::Granularity;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::StepId;
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::symptom::{AnomalyKind, Symptom};
use simdb_models::trace::{StepTrace, TextRow};

use super::budget::Budget;
use super::collector::{Collected, Collector, Goal};
use super::exhaustive::exhaust;
use super::space::Space;
use crate::schedule::{Action, Run, Schedule};
use crate::statements::orders_rows;

/// How many outcomes a report has for a table.
pub(super) const PREVIEW: usize = 12;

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

pub(super) fn preview(space: &Space, collected: &Collected) -> Result<Vec<Outcome>, Diagnostic> {
    let mut preview = Vec::new();
    for (trail, symptoms) in collected.outcomes.values().take(PREVIEW) {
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

/// A run for each outcome, those that symmetry merged too. It is of whole statements wherever a
/// search within the `budget` finds such a one.
pub(super) fn list(
    space: &Space,
    collected: &Collected,
    budget: Option<&Budget>,
) -> Result<Vec<Run>, Diagnostic> {
    let key = |run: &Run| {
        let results = space.results(run.world());
        fingerprint(&(results, run.tables(), &run.trace.violated))
    };
    let mut runs = BTreeMap::new();
    for (trail, _) in collected.outcomes.values() {
        let run = finish(space, trail)?;
        let own = space.results(run.world());
        for renaming in
            space.symmetry.iter().flat_map(|symmetry| symmetry.arrangements(&own)).skip(1)
        {
            if let Some((_, trail)) = space.renamed(trail, &renaming)? {
                let run = finish(space, &trail)?;
                runs.insert(key(&run), run);
            }
        }
        runs.insert(key(&run), run);
    }
    if let (Granularity::Row, Some(budget)) =
        (space.granularity, budget.filter(|_| !runs.is_empty()))
    {
        let collector = Arc::new(Collector::new(Goal::Survey { outcomes: usize::MAX }));
        exhaust(&space.by_statement().undisturbed(), &collector, budget, 1)?;
        for (trail, _) in collector.take().outcomes.values() {
            let run = finish(space, trail)?;
            runs.entry(key(&run)).and_modify(|by_row| *by_row = run);
        }
    }
    let mut listed = runs.into_values().map(|run| (Outcome::of(&run), run)).collect_vec();
    sort::by(&mut listed, |(one, _), (other, _)| one.cmp(other));
    Ok(listed.into_iter().map(|(_, run)| run).collect())
}

/// The run of a trail that leads to a final state.
pub(super) fn finish(space: &Space, trail: &[Action]) -> Result<Run, Diagnostic> {
    Schedule::after(&space.simulation, trail)?.finish()
}

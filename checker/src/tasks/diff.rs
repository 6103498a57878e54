//! The outcomes that only one of two engines or levels can give.

use std::cell::Cell;
use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_models::condition::Pins;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::id::{ColumnId, StepId};
use simdb_models::sort;
use simdb_models::trace::TextRow;

use simdb_models::symptom::Symptom;
use simdb_models::target::{Level, Target};

use super::Scenario;
use crate::schedule::Run;
use crate::search::{Budget, Exploration, Found, Options, Outcome, Verdict, explore};
use crate::surroundings::Flow;

/// What tells two engines or levels apart on one scenario.
#[derive(Clone, Debug)]
pub struct Diff {
    /// Whether both searches were complete. If not, an outcome may be listed for one side that the
    /// other can give too.
    pub complete: bool,
    /// How many outcomes both sides can give.
    pub shared: usize,
    /// The sides differ, but not on a new and idle server: what parts them is a condition, such as
    /// purge or a plan, that may have no counterpart on the other side.
    pub alike_when_idle: bool,
    /// In the order of the targets.
    pub sides: [Side; 2],
}

/// What only one of the two can do.
#[derive(Clone, Debug)]
pub struct Side {
    /// The engine and level.
    pub target: Target,
    /// The levels at which the transactions run, which differ from the target's if the clients set any.
    pub levels: Vec<Level>,
    /// What can happen here and not on the other side.
    pub symptoms: Vec<Symptom>,
    /// A run for each outcome that the other side cannot give, those with an anomaly or a violation first.
    pub outcomes: Vec<Run>,
}

impl Diff {
    /// Clean if both sides give the same outcomes. An unfinished search proves no difference.
    pub fn verdict(&self) -> Verdict {
        match (self.complete, self.sides.iter().all(|side| side.outcomes.is_empty())) {
            (false, _) => Verdict::Unfinished,
            (true, true) => Verdict::Clean,
            (true, false) => Verdict::Wrong,
        }
    }
}

/// Searches the scenario on both targets, and compares their outcomes. The time limit is for both together.
pub fn diff(
    scenario: &Scenario,
    targets: [Target; 2],
    options: &Options,
) -> Result<Diff, Diagnostic> {
    let options = Options { outcomes: true, ..options.clone() };
    let budget = Budget::new(&options);
    let found = compare(scenario, targets, &options, &budget)?;
    let mut differing = found.sides.iter().flat_map(|side| &side.outcomes);
    if !found.complete || differing.all(|run| run.trace.needs.is_empty()) {
        return Ok(found);
    }
    let pins = options.pins.or(&scenario.header()?.pins).or(&Pins::idle_server());
    let idle = compare(scenario, targets, &Options { pins, ..options }, &budget)?;
    Ok(Diff { alike_when_idle: idle.verdict() == Verdict::Clean, ..found })
}

fn compare(
    scenario: &Scenario,
    targets: [Target; 2],
    options: &Options,
    budget: &Budget,
) -> Result<Diff, Diagnostic> {
    let report = |target: Target, share| {
        explore(&scenario.scripts(target.server())?, target, &budget.allot(options, share))
    };
    let [one, other] = [report(targets[0], 2)?, report(targets[1], 1)?];
    let budget = budget.with_grace();
    let stopped = Cell::new(false);
    let must_stop = || {
        stopped.set(stopped.get() || budget.expired().is_some());
        stopped.get()
    };
    let [ours, theirs] = [&one, &other]
        .map(|report| runs(report).take_while(|_| !must_stop()).map(comparable).collect());
    let sides =
        [side(&one, (&other, &theirs), &must_stop)?, side(&other, (&one, &ours), &must_stop)?];
    let shared = ours.intersection(&theirs).count();
    let complete = one.complete && other.complete && !stopped.get();
    Ok(Diff { complete, shared, alike_when_idle: false, sides })
}

/// What was found, in the order in which a side lists it: a deadlock comes before the other errors.
fn listed(report: &Exploration) -> impl Iterator<Item = &Found> {
    let wrong = report.anomalies().chain(report.violations()).chain(report.findings());
    wrong.chain(report.find(&Symptom::Deadlock)).chain(report.errors())
}

fn side(
    own: &Exploration,
    (other, others): (&Exploration, &BTreeSet<Comparable>),
    must_stop: &dyn Fn() -> bool,
) -> Result<Side, Diagnostic> {
    let portable =
        |report| listed(report).map(|found| found.symptom.portable()).unique().collect_vec();
    let (mut symptoms, shared) = (portable(own), portable(other));
    symptoms.retain(|symptom| !shared.contains(symptom));
    // The witnesses are the shorter runs, so they stand for their outcomes.
    let witnesses = listed(own).map(|found| &found.witness);
    let candidates = witnesses.chain(runs(own)).take_while(|_| !must_stop());
    let mut seen = BTreeSet::new();
    let is_new = |run: &&Run| {
        let outcome = comparable(run);
        !others.contains(&outcome) && seen.insert(outcome)
    };
    let (mut wrong, mut rest) = (Vec::new(), Vec::new());
    for run in candidates.filter(is_new) {
        let is_wrong =
            !run.trace.violated.is_empty() || !run.judge_until(must_stop)?.anomalies.is_empty();
        if is_wrong { &mut wrong } else { &mut rest }.push(run.clone());
    }
    for runs in [&mut wrong, &mut rest] {
        sort::by_key(runs, |run| run.trace.needs.len());
    }
    wrong.append(&mut rest);
    Ok(Side { target: own.target, levels: own.levels.clone(), symptoms, outcomes: wrong })
}

fn runs(report: &Exploration) -> impl Iterator<Item = &Run> {
    report.outcomes.iter().flatten()
}

/// The parameter values, and the outcome.
type Comparable = (Vec<String>, Outcome);

/// Leaves out what servers only spell differently: the code of a deadlock, and truth values. Of a value
/// that comes from the clock, it keeps only whether it is NULL.
fn comparable(run: &Run) -> Comparable {
    let (mut outcome, clock) = (Outcome::of(run), Flow::of_clock(run.simulation().program()));
    let blur = |rows: &mut Vec<TextRow>, is_time: &dyn Fn(usize) -> bool| {
        let cells = rows.iter_mut().flat_map(|row| row.iter_mut().enumerate());
        cells.filter(|(at, _)| is_time(*at)).flat_map(|(_, cell)| cell).for_each(String::clear);
    };
    for (step, id) in outcome.steps.iter_mut().zip(0..) {
        step.rows
            .iter_mut()
            .for_each(|rows| blur(rows, &|at| clock.reaches_result(StepId(id), at)));
    }
    let schema = &run.simulation().program().schema;
    for id in schema.table_ids() {
        if let Some(rows) = outcome.tables.get_mut(&schema.table(id).name) {
            blur(rows, &|at| clock.reaches_column(id, ColumnId(at as u16)));
        }
    }
    for step in &mut outcome.steps {
        step.error
            .iter_mut()
            .filter(|code| ErrorClass::of(code).is_deadlock())
            .for_each(|code| code.clear());
    }
    let results = outcome.steps.iter_mut().flat_map(|step| &mut step.rows);
    for value in results.chain(outcome.tables.values_mut()).flatten().flatten().flatten() {
        match value.as_str() {
            "t" => *value = "1".into(),
            "f" => *value = "0".into(),
            _ => {}
        }
    }
    outcome.tables.values_mut().for_each(|rows| sort::ascending(rows));
    (run.trace.choices.clone(), outcome)
}

//! From scripts to an exploration: search, sample if need be, and find the witnesses.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::symptom::Symptom;
use simdb_models::target::Target;

use super::budget::Budget;
use super::collector::{Collector, Goal};
use super::conditions::Variants;
use super::exhaustive::{Searched, exhaust};
use super::final_state::{Symptoms, report_order};
use super::inputs::{Inputs, source_hash};
use super::outcomes::{self, PREVIEW};
use super::racy::Racy;
use super::sample::sample;
use super::space::Space;
use super::witness::{Trails, witnesses};
use super::{Exploration, Found, Granularity, Limit, Options, Premise, Sampled, Strategy};
use crate::client::{levels_in_use, unlinked};
use crate::schedule::learning_dynamic_sql;
use crate::surroundings::Overdrawn;

/// The sample that follows a limit has the last tenth of the time.
const SAMPLING_SHARE: u32 = 10;
/// The most states of the search for serial violations: enough for every order of seven clients.
const SERIAL_STATES: u64 = 100_000;

/// Searches the schedules of one file. `scripts` has one script for each choice of its parameters,
/// and they share the limits. The faults of the file's header are injected unless the options name
/// others.
pub fn explore(
    scripts: &[Script],
    target: Target,
    options: &Options,
) -> Result<Exploration, Diagnostic> {
    // Each outcome keeps the first trail that reaches it, for which threads would race.
    let threads = if options.outcomes { 1 } else { options.threads };
    let options = &Options { threads, ..options.clone() };
    let mut budget = Budget::new(options);
    let mut reports = Vec::new();
    for script in scripts {
        let is_late = budget.out_of_time().is_some();
        let overdrawn = Overdrawn::default();
        let search = || {
            explore_script(
                script,
                (target, &overdrawn),
                options,
                (&mut budget, scripts.len()),
                None,
            )
        };
        let report = learning_dynamic_sql(script, search)?;
        let is_last = is_late && report.stopped_by.is_some();
        reports.push(report);
        if is_last {
            break;
        }
    }
    reports
        .into_iter()
        .reduce(Exploration::join)
        .ok_or_else(|| Diagnostic::new("there is no scenario"))
}

/// The same for one script, with a run for each way in which its clients race.
pub(crate) fn explore_every_race(
    script: &Script,
    target: Target,
    options: &Options,
) -> Result<(Exploration, Racy), Diagnostic> {
    let (mut budget, mut racy) = (Budget::new(options), Racy::default());
    let overdrawn = Overdrawn::default();
    let search =
        || explore_script(script, (target, &overdrawn), options, (&mut budget, 1), Some(&mut racy));
    Ok((learning_dynamic_sql(script, search)?, racy))
}

/// Searches one script on each server that it may meet. It shares the budget with so many `scripts`.
fn explore_script(
    script: &Script,
    (target, overdrawn): (Target, &Overdrawn),
    options: &Options,
    (budget, scripts): (&mut Budget, usize),
    racy: Option<&mut Racy>,
) -> Result<Exploration, Diagnostic> {
    let variants = Variants::of(script, target, options, overdrawn)?;
    let placed = overdrawn.total();
    let sampling_share = SAMPLING_SHARE * (scripts * variants.count()) as u32;
    let (accesses, are_all) = (variants.accesses(), variants.are_all);
    let (mut known, mut reports) = (Known::default(), Vec::new());
    known.racy = racy.is_some().then(Racy::default);
    for space in variants.spaces(options) {
        let space = space?;
        if !options.outcomes && known.leaves_nothing_to_find_in(&space) {
            continue;
        }
        let is_late = budget.out_of_time().is_some();
        let report =
            explore_with_private_keys(&space, &mut known, options, (budget, sampling_share))?;
        budget.states -= report.states;
        // A late report has no sampled run, so it does not overstate the odds for those that are left out.
        let is_last = report.stopped_by.is_some_and(|limit| is_late || limit == Limit::Interrupt);
        let is_stopped = report.stopped_by.is_some();
        reports.push(report);
        if is_last {
            break;
        }
        if overdrawn.total() > placed && overdrawn.can_be_placed() && !is_stopped {
            return explore_script(script, (target, overdrawn), options, (budget, scripts), racy);
        }
    }
    if let Some(racy) = racy {
        *racy = known.racy.unwrap_or_default();
    }
    let report = reports.into_iter().reduce(Exploration::under_another_condition);
    let mut report =
        report.ok_or_else(|| Diagnostic::new("no server has the pinned conditions"))?;
    if !are_all || overdrawn.total() > placed {
        report.complete = false;
        report.stopped_by.get_or_insert(Limit::UuidOrders);
    }
    report.premises.splice(0..0, accesses.into_iter().map(Premise::Access));
    sort::by_key(&mut report.found, |found| report_order(script, &found.symptom));
    Ok(report)
}

/// What the searches of one script have found so far, under less demanding conditions.
#[derive(Clone, Default)]
struct Known {
    symptoms: Symptoms,
    outcomes: HashSet<u64>,
    /// `None` unless they are wanted.
    racy: Option<Racy>,
}

impl Known {
    fn leaves_nothing_to_find_in(&self, space: &Space) -> bool {
        let failure = Symptom::Error("40001".into());
        space.simulation.engine().only_adds_failures() && self.symptoms.contains(&failure)
    }
}

/// Makes the opaque keys private, and starts again with fewer whenever the order of some turns out to matter.
fn explore_with_private_keys(
    space: &Space,
    known: &mut Known,
    options: &Options,
    limits: (&Budget, u32),
) -> Result<Exploration, Diagnostic> {
    let mut counters =
        space.blur.iter().flat_map(|blur| &blur.keys.counters).copied().collect_vec();
    while let Some(private) = space.with_private_keys(&counters) {
        let mut attempt = known.clone();
        let report = explore_one(&private, &mut attempt, options, limits);
        let Some(fewer) = private.unordered_keys() else {
            *known = attempt;
            return report;
        };
        counters = fewer;
    }
    explore_one(space, known, options, limits)
}

/// The report has only the symptoms and outcomes that were not `known`.
fn explore_one(
    space: &Space,
    known: &mut Known,
    options: &Options,
    (budget, sampling_share): (&Budget, u32),
) -> Result<Exploration, Diagnostic> {
    let kept = if options.outcomes { usize::MAX } else { PREVIEW };
    let counted = std::mem::take(&mut known.outcomes);
    let goal = Goal::Survey { outcomes: kept };
    let collector = Collector::after(goal, &budget.with_spare_memory(), counted);
    let collector = Arc::new(collector.keeping_racy(known.racy.is_some()));
    let (mut searched, sampled) = cover(space, &collector, options, (budget, sampling_share))?;
    let mut collected = collector.take();
    searched.stopped_by = searched.stopped_by.or(collected.stopped_by);
    let mut report = blank_report(space, options, &searched, sampled);
    (report.waits, report.outcome_count) = (collected.waits, collected.outcome_count);
    let has_retry = space.simulation.script().steps.iter().any(|step| step.retry.is_some());
    report.retries = collected.retries.filter(|_| has_retry);

    let budget = &budget.with_grace();
    let found = std::mem::take(&mut collected.symptoms).into_iter();
    let found = found.map(|(symptom, (_, trail))| (symptom, trail));
    let found: Trails =
        found.filter(|(symptom, _)| known.symptoms.insert(symptom.clone())).collect();
    let symptoms: Symptoms = found.keys().cloned().collect();
    let serial = serial_violations(space, &symptoms, &budget.part_of_rest(2))?;
    for (symptom, trail) in witnesses(space, found, &budget.part_of_rest(2), report.complete)? {
        let (serial, witness) = (serial.contains(&symptom), outcomes::finish(space, &trail)?);
        report.found.push(with_details(Found { serial, ..Found::new(symptom, witness) })?);
    }

    if let Some(racy) = &mut known.racy {
        racy.add(space, &collected.racy, budget)?;
    }
    report.preview = outcomes::preview(space, &collected, budget)?;
    if options.outcomes {
        let (runs, stopped_by) = outcomes::list(space, &collected, budget, report.complete)?;
        report.complete &= stopped_by.is_none();
        (report.outcomes, report.stopped_by) = (Some(runs), report.stopped_by.or(stopped_by));
    }
    known.outcomes = collected.counted;
    Ok(report)
}

/// Hands the collector every final state, or as many as the options allow.
fn cover(
    space: &Space,
    collector: &Arc<Collector>,
    options: &Options,
    (budget, sampling_share): (&Budget, u32),
) -> Result<(Searched, Option<Sampled>), Diagnostic> {
    if options.strategy != Strategy::Exhaustive {
        let (sampled, stopped_by) = sample(space, collector, budget, options)?;
        return Ok((Searched { states: 0, stopped_by }, Some(sampled)));
    }
    if options.sampling.runs == 0 {
        return Ok((exhaust(space, collector, budget, options.threads)?, None));
    }
    let searched =
        exhaust(space, collector, &budget.without_last(SAMPLING_SHARE), options.threads)?;
    if matches!(searched.stopped_by, None | Some(Limit::Interrupt)) {
        return Ok((searched, None));
    }
    let budget = budget.with_spare_memory().slice(sampling_share);
    let (sampled, _) = sample(space, collector, &budget, options)?;
    Ok((searched, Some(sampled)))
}

/// Those of the violations among `symptoms` that need no concurrency.
fn serial_violations(
    space: &Space,
    symptoms: &Symptoms,
    budget: &Budget,
) -> Result<Symptoms, Diagnostic> {
    let wanted: Symptoms = symptoms
        .iter()
        .filter(|symptom| matches!(symptom, Symptom::Violation(_)))
        .cloned()
        .collect();
    if wanted.is_empty() {
        return Ok(wanted);
    }
    let collector = Arc::new(Collector::new(Goal::Each(wanted.clone()), budget));
    exhaust(&space.serially(), &collector, &budget.with_states(SERIAL_STATES), 1)?;
    Ok(collector.take().symptoms.into_keys().filter(|symptom| wanted.contains(symptom)).collect())
}

/// The exploration before anything that was found is entered.
fn blank_report(
    space: &Space,
    options: &Options,
    searched: &Searched,
    sampled: Option<Sampled>,
) -> Exploration {
    let (engine, script) = (space.simulation.engine(), space.simulation.script());
    let assumptions = engine.assumptions().into_iter().map(Premise::Engine);
    let pinned = options.pins.or(&script.header.pins).written().into_iter().map(Premise::Pinned);
    let idle = (space.granularity == Granularity::Statement).then_some(Premise::IdleServer);
    let time = space.simulation.clock().limits.iter().cloned().map(Premise::Time);
    let disturbances = space.disturbances.needs(&space.simulation);
    Exploration {
        scenario: script.file.name.clone(),
        target: engine.target(),
        levels: levels_in_use(engine.program(), engine.target().level),
        inputs: Inputs::new(source_hash(script), options),
        unlinked: unlinked(engine.program()),
        granularity: space.granularity,
        faults: space.faults.clone(),
        max_faults: space.max_faults,
        complete: searched.stopped_by.is_none() && sampled.is_none(),
        stopped_by: searched.stopped_by,
        states: searched.states,
        sampled,
        invariants: script.invariants.iter().map(|invariant| invariant.name.clone()).collect(),
        found: Vec::new(),
        waits: false,
        retries: None,
        conditions: space.simulation.needs().iter().cloned().chain(disturbances).collect(),
        premises: assumptions.chain(time).chain(pinned).chain(idle).collect(),
        outcome_count: 0,
        preview: Vec::new(),
        outcomes: None,
    }
}

/// Adds what the witness tells about its symptom.
fn with_details(mut found: Found) -> Result<Found, Diagnostic> {
    const SHOWN: &str = "a witness shows its symptom";
    match &found.symptom {
        Symptom::Anomaly(kind) => {
            let mut anomalies = found.witness.anomalies()?.into_iter();
            found.familiar = anomalies.find(|anomaly| anomaly.kind == *kind).expect(SHOWN).familiar;
        }
        Symptom::Finding(finding) => {
            let mut failures = found.witness.exactly_once_failures().into_iter();
            let failure = failures.find(|failure| failure.finding == *finding).expect(SHOWN);
            found.step = Some(failure.step.number());
        }
        Symptom::Error(code) => {
            let failed = found.witness.first_failure(code).expect(SHOWN);
            (found.step, found.message) = (Some(failed.step), failed.message);
        }
        _ => {}
    }
    Ok(found)
}

//! From scripts to a report: search, sample if need be, and find the witnesses.

use std::sync::Arc;

use simdb_engines::{Engine, Granularity, Planning};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::script::Script;
use simdb_models::target::Target;

use super::budget::Budget;
use super::exhaustive::{Searched, exhaust};
use super::harvest::{Goal, Reaper};
use super::judge::{Sign, Signs};
use super::outcomes::{self, PREVIEW};
use super::sample::sample;
use super::space::Space;
use super::witness::{Trails, witnesses};
use super::{FoundAnomaly, FoundError, FoundMisfire, Limit, Options, Report, Retries};
use super::{Sampled, Strategy, Violation, paths};
use crate::schedule::Run;

/// The sample that follows a limit gets this fraction of the time limit again.
const SAMPLING_SHARE: u32 = 9;
/// The searches that follow a complete one get the whole time limit again.
const FOLLOW_UP_SHARE: u32 = 1;
/// Enough for every order of seven whole clients.
const SERIAL_STATES: u64 = 100_000;

/// Searches the schedules of one file. `scripts` has one script for each choice of its parameters,
/// and they share the limits.
pub fn explore(
    scripts: &[Script],
    target: Target,
    options: &Options,
) -> Result<Report, Diagnostic> {
    // Each outcome keeps the first trail that reaches it, for which threads would race.
    let threads = if options.outcomes { 1 } else { options.threads };
    let options = &Options { threads, ..options.clone() };
    let mut budget = Budget::new(options);
    let mut reports = Vec::new();
    for script in scripts {
        let program = Arc::new(simdb_sql::bind(script, target.profile)?);
        let space = Space::on(Engine::new(program, target.level, Planning::Usual)?, options)?;
        let sampling_share = SAMPLING_SHARE * scripts.len() as u32;
        let report = explore_one(&space, options, (&budget, sampling_share))?;
        budget.states -= report.states;
        reports.push(report);
    }
    reports.into_iter().reduce(Report::join).ok_or_else(|| Diagnostic::new("there is no scenario"))
}

fn explore_one(
    space: &Space,
    options: &Options,
    (budget, sampling_share): (&Budget, u32),
) -> Result<Report, Diagnostic> {
    let kept = if options.outcomes { usize::MAX } else { PREVIEW };
    let reaper = Arc::new(Reaper::new(Goal::Survey { outcomes: kept }));
    let (searched, sampled) = cover(space, &reaper, options, (budget, sampling_share))?;
    let mut report = blank_report(space, &searched, sampled);
    let harvest = reaper.take();
    let follow_up = budget.extended(FOLLOW_UP_SHARE);
    let follow_up = report.complete.then_some(&follow_up);

    (report.waits, report.outcome_count) = (harvest.waits, harvest.outcome_count);
    report.preview = outcomes::preview(space, &harvest)?;
    report.outcomes =
        options.outcomes.then(|| outcomes::list(space, &harvest, follow_up)).transpose()?;
    let has_retry = space.simulation.script().steps.iter().any(|step| step.retry.is_some());
    report.retries = harvest.tallies.filter(|_| has_retry).map(|[commits, retries, exhausted]| {
        Retries { commits, retries, exhausted, witness: None }
    });

    let found: Trails = harvest.signs.into_iter().map(|(sign, (_, trail))| (sign, trail)).collect();
    let signs: Signs = found.keys().copied().collect();
    let serial = serial_violations(space, &signs, &budget.extended(sampling_share))?;
    for (sign, trail) in witnesses(space, found, follow_up)? {
        report.add(sign, outcomes::finish(space, &trail)?, serial.contains(&sign))?;
    }
    if let (true, Some(budget)) = (options.other_paths, follow_up)
        && let Err(refusal) = paths::try_others(space, &signs, (options, budget), &mut report)
    {
        report.assumptions.push(format!("other access paths were not tried: {}", refusal.message));
    }
    Ok(report)
}

/// Hands the reaper every final state, or as many as the options allow.
fn cover(
    space: &Space,
    reaper: &Arc<Reaper>,
    options: &Options,
    (budget, sampling_share): (&Budget, u32),
) -> Result<(Searched, Option<Sampled>), Diagnostic> {
    if options.strategy != Strategy::Exhaustive {
        let (sampled, stopped_by) = sample(space, reaper, budget, options)?;
        return Ok((Searched { states: 0, stopped_by }, Some(sampled)));
    }
    let searched = exhaust(space, reaper, budget, options.threads)?;
    if matches!(searched.stopped_by, None | Some(Limit::Interrupt)) || options.sampling.runs == 0 {
        return Ok((searched, None));
    }
    let (sampled, _) = sample(space, reaper, &budget.extended(sampling_share), options)?;
    Ok((searched, Some(sampled)))
}

/// Those of the violations among `signs` that need no concurrency.
fn serial_violations(space: &Space, signs: &Signs, budget: &Budget) -> Result<Signs, Diagnostic> {
    let wanted: Signs =
        signs.iter().copied().filter(|sign| matches!(sign, Sign::Violation(_))).collect();
    if wanted.is_empty() {
        return Ok(wanted);
    }
    let reaper = Arc::new(Reaper::new(Goal::Each(wanted)));
    exhaust(&space.serially(), &reaper, &budget.with_states(SERIAL_STATES), 1)?;
    Ok(reaper.take().signs.into_keys().collect())
}

fn blank_report(space: &Space, searched: &Searched, sampled: Option<Sampled>) -> Report {
    let (engine, script) = (space.simulation.engine(), space.simulation.script());
    let paths = paths::sentences(engine.program(), &engine.assumed_paths());
    let granularity = if space.granularity == Granularity::Row { "row" } else { "statement" };
    Report {
        scenario: script.file.name.clone(),
        engine: engine.target().server(),
        isolation: engine.target().level,
        granularity: granularity.to_owned(),
        complete: searched.stopped_by.is_none() && sampled.is_none(),
        stopped_by: searched.stopped_by,
        states: searched.states,
        sampled,
        deadlock: false,
        invariants: script.invariants.iter().map(|invariant| invariant.name.clone()).collect(),
        anomalies: Vec::new(),
        violations: Vec::new(),
        errors: Vec::new(),
        findings: Vec::new(),
        stuck: None,
        waits: false,
        retries: None,
        other_paths: None,
        assumptions: paths
            .into_iter()
            .chain(engine.assumptions().into_iter().map(sentence))
            .collect(),
        outcome_count: 0,
        preview: Vec::new(),
        outcomes: None,
    }
}

fn sentence(assumption: simdb_engines::Assumption) -> String {
    use simdb_engines::Assumption::*;
    String::from(match assumption {
        TablesNeverAnalyzed => "The plans are those for tables that were never analyzed.",
        TablesSmallAndAnalyzed => "The plans are those for small tables that have been analyzed.",
        RelationsFitOnePage => "Each table and each index fits on one page.",
        NoVacuumOrTimeout => "VACUUM does not run, and no lock or statement times out.",
        NoPurge => {
            "Purge does not run, so a deleted index record stays, can be locked and bounds a gap."
        }
        NoLockWaitTimeout => "No lock wait times out.",
        IndexesFitOnePage => {
            "Each index fits on one page, which decides how much locks weigh in a deadlock."
        }
    })
}

impl Report {
    fn add(&mut self, sign: Sign, witness: Run, serial: bool) -> Result<(), Diagnostic> {
        const SHOWN: &str = "a witness shows its sign";
        match sign {
            Sign::Anomaly(kind) => {
                let anomaly =
                    witness.anomalies()?.into_iter().find(|a| a.kind == kind).expect(SHOWN);
                let familiar = anomaly.familiar.map(|familiar| familiar.name().to_owned());
                self.anomalies.push(FoundAnomaly { kind: kind.to_string(), familiar, witness });
            }
            Sign::Violation(at) => {
                let invariant = self.invariants[at].clone();
                self.violations.push(Violation { invariant, serial, witness });
            }
            Sign::Misfire(finding) => {
                let misfire =
                    witness.misfires().into_iter().find(|m| m.finding == finding).expect(SHOWN);
                let (kind, step) = (finding.name().to_owned(), misfire.step.number());
                self.findings.push(FoundMisfire { kind, step, witness });
            }
            Sign::Error(code) => {
                let failed = witness.first_failure(code).expect(SHOWN);
                let (step, message) = (failed.step, failed.message.unwrap_or_default());
                self.deadlock |= ErrorClass::of(code).is_deadlock();
                self.errors.push(FoundError { error: code.to_owned(), step, message, witness });
            }
            Sign::Stuck => self.stuck = Some(witness),
            Sign::Exhausted => {
                self.retries.as_mut().expect("only a retry runs out").witness = Some(witness)
            }
        }
        Ok(())
    }
}

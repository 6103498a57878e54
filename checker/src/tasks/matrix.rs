//! Scenarios against engines and levels: where each phenomenon is possible, and what prevents it elsewhere.

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::event::EventKind;
use simdb_models::profile::Server;
use simdb_models::script::Header;
use simdb_models::sort;
use simdb_models::symptom::Symptom;
use simdb_models::target::{Level, Target};

use super::side_by_side::side_by_side;
use super::{Scenario, Selection};
use crate::CaseStatus;
use crate::schedule::{Frame, Run, Simulation};
use crate::search::{Budget, Exploration, Limit, Options, each_run, explore};

/// A row for each scenario, and a column for each engine and level.
#[derive(Clone, Debug)]
pub struct Matrix {
    /// The columns.
    pub targets: Vec<Target>,
    /// In the order of the scenarios.
    pub rows: Vec<MatrixRow>,
}

/// One scenario on every target.
#[derive(Clone, Debug)]
pub struct MatrixRow {
    /// The name of the file or built-in.
    pub scenario: String,
    /// The phenomenon that its header names. Without one, a cell is about whatever `explore` counts as wrong.
    pub about: Option<Symptom>,
    /// The opening `#` lines of its file.
    pub lesson: Vec<String>,
    /// In the order of the targets.
    pub cells: Vec<Cell>,
}

/// One scenario on one target.
#[derive(Clone, Debug)]
pub struct Cell {
    /// The engine and level.
    pub target: Target,
    /// Whether the phenomenon can happen there.
    pub answer: Answer,
    /// A run that shows the phenomenon, or what prevents it.
    pub witness: Option<Run>,
}

/// Whether a phenomenon can happen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Some schedule shows this symptom.
    Possible(Symptom),
    /// No schedule does.
    Prevented(Prevention),
    /// A limit stopped the search.
    Unknown,
    /// The scenario is not valid, or not modelled, on this server.
    Refused(Diagnostic),
}

/// How an engine keeps a phenomenon from happening.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prevention {
    /// Nobody waits or fails: a read finds an older version.
    Snapshot,
    /// Nobody waits or fails: SKIP LOCKED passes over a row.
    Skip,
    /// A statement waits for a lock.
    Wait,
    /// The transactions deadlock, and one is rolled back.
    Deadlock,
    /// A statement waits behind a schema change. Only a scenario that is about nothing has this.
    Stall,
    /// A statement fails with this code.
    Error(String),
    /// None of these shows, so it is the scenario's own logic, or a lock that this engine never takes.
    Other,
}

impl Cell {
    /// A cell passes if it has an answer, whichever that is.
    pub fn status(&self) -> CaseStatus {
        match self.answer {
            Answer::Possible(_) | Answer::Prevented(_) => CaseStatus::Passed,
            Answer::Refused(_) => CaseStatus::Error,
            Answer::Unknown => CaseStatus::Inconclusive,
        }
    }
}

/// Each of these engines at each of these levels, sorted. An empty list stands for all.
pub fn columns(engines: &[String], levels: &[Level]) -> Result<Vec<Target>, Diagnostic> {
    let every_engine = Server::ALL.map(|server| server.name().to_owned());
    let engines = if engines.is_empty() { &every_engine[..] } else { engines }.to_vec();
    let levels = if levels.is_empty() { &Level::ALL[..] } else { levels }.to_vec();
    Selection::default().targets(&Header { engines, levels, ..Header::default() }).map(sort::sorted)
}

/// Searches each scenario on each target. A scenario that no target takes is an error.
pub fn matrix(
    scenarios: &[Scenario],
    targets: &[Target],
    options: &Options,
) -> Result<Matrix, Diagnostic> {
    let headers: Vec<Header> = scenarios.iter().map(Scenario::header).try_collect()?;
    let cells = scenarios.iter().zip(&headers).cartesian_product(targets).collect_vec();
    let answers = side_by_side(&cells, options, |&((scenario, header), target), options| {
        match answer(scenario, header.about.as_ref(), *target, options) {
            Ok((answered, stopped_by)) => (Ok(answered), stopped_by),
            Err(refusal) => (Err(refusal), None),
        }
    });
    let mut answers = answers.into_iter();
    let rows = scenarios.iter().zip(&headers).map(|(scenario, header)| {
        row(scenario, header, targets, answers.by_ref().take(targets.len()).collect())
    });
    Ok(Matrix { targets: targets.to_vec(), rows: rows.try_collect()? })
}

/// An answer, and the witness for it.
type Answered = (Answer, Option<Run>);

fn row(
    scenario: &Scenario,
    header: &Header,
    targets: &[Target],
    answers: Vec<Result<Answered, Diagnostic>>,
) -> Result<MatrixRow, Diagnostic> {
    if let (Some(Err(refusal)), true) = (answers.first(), answers.iter().all(Result::is_err)) {
        return Err(refusal.clone());
    }
    let cell = |(&target, answer): (&Target, Result<_, Diagnostic>)| {
        let (answer, witness) = answer.unwrap_or_else(|refusal| (Answer::Refused(refusal), None));
        Cell { target, answer, witness }
    };
    let cells = targets.iter().zip(answers).map(cell).collect();
    let (about, lesson) = (header.about.clone(), header.lesson.clone());
    Ok(MatrixRow { scenario: scenario.name().to_owned(), about, lesson, cells })
}

fn answer(
    scenario: &Scenario,
    about: Option<&Symptom>,
    target: Target,
    options: &Options,
) -> Result<(Answered, Option<Limit>), Diagnostic> {
    let budget = Budget::new(options);
    if let Some(limit) = budget.out_of_time() {
        return Ok(((Answer::Unknown, None), Some(limit)));
    }
    let scripts = scenario.scripts(target.server())?;
    let report = explore(&scripts, target, options)?;
    let shown = match about {
        Some(symptom) => report.find(symptom),
        None => report.wrongs().next(),
    };
    if let Some(found) = shown {
        let symptom = about.unwrap_or(&found.symptom).clone();
        return Ok(((Answer::Possible(symptom), Some(found.witness.clone())), None));
    }
    if !report.is_conclusive() {
        return Ok(((Answer::Unknown, None), report.stopped_by));
    }
    // With no phenomenon to prevent, what the reader wants to know is whether it can get stuck.
    for (hold_up, how) in
        [(Symptom::Deadlock, Prevention::Deadlock), (Symptom::Stall, Prevention::Stall)]
    {
        if let Some(found) = report.find(&hold_up).filter(|_| about.is_none()) {
            return Ok(((Answer::Prevented(how), Some(found.witness.clone())), None));
        }
    }
    // The answer stands, so if a limit stops the races, any of their runs will do.
    let mut attempt: Option<Run> = None;
    each_run(&Simulation::new(&scripts[0], target, options.edges)?, &[], &budget, |run| {
        if attempt.as_ref().is_none_or(|first| run.trace < first.trace) {
            attempt = Some(run);
        }
        Ok(())
    })?;
    let (prevention, witness) = prevention(attempt, &report);
    Ok(((Answer::Prevented(prevention), witness), None))
}

/// A file's own order is its attempt at the phenomenon, so what that meets is what prevents it. Other
/// schedules are asked only if it runs its clients one after another, and so attempts nothing.
fn prevention(attempt: Option<Run>, report: &Exploration) -> (Prevention, Option<Run>) {
    // A lost connection is a fault that was put in, and an error that needs a timeout or another plan
    // does not always come. Neither is the engine's defence.
    let errors = report.errors().filter(|found| found.witness.trace.needs.is_empty());
    let errors = errors.filter_map(|found| Some((found.symptom.error_code()?, &found.witness)));
    let errors =
        errors.filter(|(code, _)| ErrorClass::of(code) != ErrorClass::LostConnection).collect_vec();
    let failure = |code: &str| {
        if ErrorClass::of(code).is_deadlock() {
            Prevention::Deadlock
        } else {
            Prevention::Error(code.to_owned())
        }
    };
    if let Some(run) = &attempt {
        let (script, frames) = (run.simulation().script(), run.frames());
        // A trace shows only each step's last attempt, and the wait may have been in an earlier one.
        let waited = frames.iter().any(|frame| !frame.waiting.is_empty());
        let is_serial = script.steps.iter().map(|step| step.client).dedup().all_unique();
        match errors.iter().find(|(code, _)| run.first_failure(code).is_some()) {
            Some((code, _)) => return (failure(code), attempt),
            None if waited => return (Prevention::Wait, attempt),
            None if !is_serial => return (without_waiting(&frames), attempt),
            None => {}
        }
    }
    match errors.first() {
        Some(&(code, witness)) => (failure(code), Some(witness.clone())),
        None if report.waits => (Prevention::Wait, None),
        None => (Prevention::Other, None),
    }
}

/// What the engine says that it did to keep clients apart, in a run where none waits or fails.
fn without_waiting(frames: &[Frame]) -> Prevention {
    let events = frames.iter().flat_map(|frame| &frame.events).collect_vec();
    let any = |test: fn(&EventKind) -> bool| events.iter().any(|event| test(&event.kind));
    if any(|kind| matches!(kind, EventKind::PassedOver { skip_locked: true, .. })) {
        Prevention::Skip
    } else if any(|kind| matches!(kind, EventKind::Snapshot { .. }))
        && any(|kind| matches!(kind, EventKind::OlderVersion { .. }))
    {
        Prevention::Snapshot
    } else {
        Prevention::Other
    }
}

//! Scenarios against engines and levels: where each phenomenon is possible, and what prevents it elsewhere.

use itertools::Itertools;
use serde::Serialize;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::{ErrorClass, LOST_CONNECTION};
use simdb_models::profile::Server;
use simdb_models::symptom::Symptom;
use simdb_models::target::{Level, Target};
use simdb_models::trace::Status;
use simdb_scenarios::file;

use super::{Options, Report, explore};
use crate::schedule::{self, Run, Simulation};

#[derive(Clone, Debug, Serialize)]
pub struct Matrix {
    pub rows: Vec<MatrixRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MatrixRow {
    pub scenario: String,
    /// The phenomenon that its header names. Without one, a cell is about whatever `explore` counts as wrong.
    pub about: Option<String>,
    /// In the order of the targets.
    pub cells: Vec<Cell>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    pub engine: Server,
    pub isolation: Level,
    #[serde(flatten)]
    pub answer: Answer,
    /// A run that shows the phenomenon, or what prevents it.
    pub witness: Option<Run>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "answer", rename_all = "lowercase")]
pub enum Answer {
    /// `symptom` is named as in a header's `expect`.
    Possible {
        symptom: String,
    },
    Prevented(Prevention),
    /// A limit stopped the search.
    Unknown,
    /// The scenario is not valid, or not modelled, on this server.
    Refused {
        reason: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "by", content = "error", rename_all = "lowercase")]
pub enum Prevention {
    /// Nobody waits or fails: reads find older versions.
    Snapshot,
    Wait,
    Deadlock,
    Error(String),
}

/// `scenarios` are paths or names of built-ins. One that no target takes is an error.
pub fn matrix(
    scenarios: &[String],
    targets: &[Target],
    options: &Options,
) -> Result<Matrix, Diagnostic> {
    Ok(Matrix {
        rows: scenarios.iter().map(|scenario| row(scenario, targets, options)).try_collect()?,
    })
}

fn row(scenario: &str, targets: &[Target], options: &Options) -> Result<MatrixRow, Diagnostic> {
    let header = file::load_header(scenario)?;
    let options = Options { other_paths: false, ..options.for_file(&header) };
    let answers =
        targets.iter().map(|target| answer(scenario, header.about.as_ref(), *target, &options));
    let answers = answers.collect_vec();
    if let (Some(Err(refusal)), true) = (answers.first(), answers.iter().all(Result::is_err)) {
        return Err(refusal.clone());
    }
    let cell = |(target, answer): (&Target, Result<_, Diagnostic>)| {
        let refused = |refusal: Diagnostic| (Answer::Refused { reason: refusal.message }, None);
        let (answer, witness) = answer.unwrap_or_else(refused);
        Cell { engine: target.server(), isolation: target.level, answer, witness }
    };
    let cells = targets.iter().zip(answers).map(cell).collect();
    Ok(MatrixRow {
        scenario: scenario.to_owned(),
        about: header.about.map(|s| s.to_string()),
        cells,
    })
}

fn answer(
    scenario: &str,
    about: Option<&Symptom>,
    target: Target,
    options: &Options,
) -> Result<(Answer, Option<Run>), Diagnostic> {
    let scripts = file::load(scenario, target.server())?;
    let report = explore(&scripts, target, options)?;
    let shown = match about {
        Some(symptom) => report.witness(symptom).map(|witness| (symptom.to_string(), witness)),
        None => report.wrongs().into_iter().next(),
    };
    if let Some((symptom, witness)) = shown {
        return Ok((Answer::Possible { symptom }, Some(witness.clone())));
    }
    if !report.complete {
        return Ok((Answer::Unknown, None));
    }
    let attempt = schedule::run(&Simulation::new(&scripts[0], target, options.edges)?, &[])?;
    let (prevention, witness) = prevention(attempt, report);
    Ok((Answer::Prevented(prevention), witness))
}

/// A file's own order is its attempt at the phenomenon, so what that meets is what prevents it. Other
/// schedules are asked only if it runs its clients one after another, and so attempts nothing.
fn prevention(attempt: Vec<Run>, mut report: Report) -> (Prevention, Option<Run>) {
    // A lost connection is a fault that was put in, and not the engine's defence.
    report.errors.retain(|found| found.error != LOST_CONNECTION);
    let failure = |code: &str| {
        if ErrorClass::of(code).is_deadlock() {
            Prevention::Deadlock
        } else {
            Prevention::Error(code.to_owned())
        }
    };
    let attempt = attempt.into_iter().next();
    if let Some(run) = &attempt {
        let (script, steps) = (run.simulation().script(), &run.trace.steps);
        let waited =
            steps.iter().any(|step| step.waited_until.is_some() || step.status == Status::Stuck);
        let is_serial = script.steps.iter().map(|step| step.client).dedup().all_unique();
        match report.errors.iter().find(|found| run.first_failure(&found.error).is_some()) {
            Some(found) => return (failure(&found.error), attempt),
            None if waited => return (Prevention::Wait, attempt),
            None if !is_serial => return (Prevention::Snapshot, attempt),
            None => {}
        }
    }
    match report.errors.into_iter().next() {
        Some(found) => (failure(&found.error), Some(found.witness)),
        None if report.waits => (Prevention::Wait, None),
        None => (Prevention::Snapshot, None),
    }
}

//! Reduces a failing scenario to a small one that fails in the same way.
//!
//! Searching every candidate would take far too long while the scenario is large. So the steps are first
//! put in the order of a witness, and a candidate is kept if that one order still fails. Only what is
//! left then is searched in full, which is what proves that nothing more can go.

mod ddmin;
mod pieces;

use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::script::{Header, Script};
use simdb_models::symptom::Symptom;
use simdb_models::target::Target;
use simdb_scenarios::file;

pub use ddmin::ddmin;
pub use pieces::minimize;

use crate::rewrite::{reread, serial_runs};
use crate::schedule::{self, Run, Simulation};
use crate::search::{Options, Report, Sampling, Strategy, explore};

#[derive(Clone, Debug)]
pub struct Shrunk {
    /// What fails, named as in a header's `expect`.
    pub symptom: String,
    /// The small scenario as a file, in the order of `witness`.
    pub text: String,
    pub witness: Run,
    /// The (clients, steps) before, and after.
    pub sizes: [(usize, usize); 2],
    /// Complete searches showed that dropping any one transaction, statement or row loses the failure.
    pub minimal: bool,
}

#[derive(Clone, Debug)]
pub enum Shrinking {
    Shrunk(Box<Shrunk>),
    /// The search found nothing that takes concurrency to go wrong.
    NoFailure(Box<Report>),
}

/// Shrinks the first failure of these: a violation, work not done exactly once, an anomaly, a deadlock.
pub fn shrink(
    scripts: &[Script],
    target: Target,
    options: &Options,
) -> Result<Shrinking, Diagnostic> {
    let quiet = Options { outcomes: false, other_paths: false, ..options.clone() };
    // A sample finds a shallow fault among many clients long before a search does.
    let sample = Options {
        strategy: Strategy::Pct,
        sampling: Sampling { runs: 200, ..quiet.sampling },
        ..quiet.clone()
    };
    let mut report = explore(scripts, target, &sample)?;
    if report.violations.iter().all(|violation| violation.serial)
        && (!report.invariants.is_empty() || report.anomalies.is_empty())
    {
        report = explore(scripts, target, &quiet)?;
    }
    let Some((symptom, witness)) = first_failure(&report) else {
        return Ok(Shrinking::NoFailure(report.into()));
    };
    let original = witness.simulation().script();
    let mut goal = Goal {
        symptom,
        target,
        options: Options { sampling: Sampling { runs: 0, ..quiet.sampling }, ..quiet },
        proved: true,
    };

    let mut small = in_order_of(witness, target)?;
    if goal.fails_as_written(&small) {
        small = minimize(&small, target.server(), |candidate| {
            Ok::<_, Diagnostic>(goal.fails_as_written(candidate))
        })?;
    }
    small = minimize(&small, target.server(), |candidate| {
        Ok::<_, Diagnostic>(goal.witness(candidate).is_some())
    })?;

    let witness = goal.witness(&small).unwrap_or_else(|| witness.clone());
    let mut ordered = in_order_of(&witness, target)?;
    ordered.header = Header {
        lesson: vec![format!("{} on {target}, shrunk from {}.", goal.symptom, original.file.name)],
        engines: vec![target.server().name().to_owned()],
        levels: vec![target.level],
        faults: options.faults.clone(),
        ..Header::default()
    };
    let sizes = [original, &ordered].map(|script| (script.clients.len(), script.steps.len()));
    let (symptom, minimal, text) = (goal.symptom, goal.proved, file::print(&ordered));
    Ok(Shrinking::Shrunk(Shrunk { symptom, text, witness, sizes, minimal }.into()))
}

fn first_failure(report: &Report) -> Option<(String, &Run)> {
    let violations = report.violations.iter().filter(|violation| !violation.serial);
    let violations = violations.map(|found| {
        (Symptom::Violation(found.invariant.as_str().into()).to_string(), &found.witness)
    });
    let findings = report.findings.iter().map(|found| (found.kind.clone(), &found.witness));
    let anomalies = report.anomalies.iter().map(|found| (found.kind.clone(), &found.witness));
    let deadlock =
        report.witness(&Symptom::Deadlock).map(|witness| (Symptom::Deadlock.to_string(), witness));
    violations.chain(findings).chain(anomalies).chain(deadlock).next()
}

/// The witness's scenario with its steps as issued. Assertions go, since they hold for one order only.
fn in_order_of(witness: &Run, target: Target) -> Result<Script, Diagnostic> {
    let mut script = witness.simulation().script().clone();
    let numbers = witness.trace.order.iter().copied().chain(1..=script.steps.len()).unique();
    script.steps = numbers.map(|number| script.steps[number - 1].clone()).collect();
    script.steps.iter_mut().for_each(|step| (step.assertion, step.group) = (None, None));
    reread(&script, target.server())
}

/// The failure to keep. A candidate that the model refuses, or whose setup fails, does not show it.
struct Goal {
    symptom: String,
    target: Target,
    options: Options,
    proved: bool,
}

impl Goal {
    fn shows(&self, run: &Run) -> bool {
        let violated =
            |name: &String| Symptom::Violation(name.as_str().into()).to_string() == self.symptom;
        let deadlocks = run.trace.steps.iter().any(|step| {
            step.error.as_deref().is_some_and(|code| ErrorClass::of(code).is_deadlock())
        });
        run.trace.violated.iter().any(violated)
            || (deadlocks && self.symptom == Symptom::Deadlock.to_string())
            || run
                .anomalies()
                .unwrap_or_default()
                .iter()
                .any(|anomaly| anomaly.kind.to_string() == self.symptom)
    }

    fn fails_as_written(&self, script: &Script) -> bool {
        let Ok(simulation) = Simulation::new(script, self.target, self.options.edges) else {
            return false;
        };
        let any_shows = |runs: Vec<Run>| runs.iter().any(|run| self.shows(run));
        schedule::run(&simulation, &[]).is_ok_and(any_shows)
            && serial_runs(&simulation).is_ok_and(|runs| !any_shows(runs))
    }

    fn witness(&mut self, script: &Script) -> Option<Run> {
        let report = explore(std::slice::from_ref(script), self.target, &self.options).ok()?;
        let serial = report.violations.iter().filter(|violation| violation.serial);
        let serial = serial
            .map(|violation| Symptom::Violation(violation.invariant.as_str().into()).to_string())
            .contains(&self.symptom);
        let witness =
            report.symptoms().into_iter().find(|(symptom, _)| *symptom == self.symptom && !serial);
        self.proved &=
            (witness.is_some() || report.complete) && !self.options.monitor.interrupt.load(Relaxed);
        witness.map(|(_, witness)| witness.clone())
    }
}

//! The outcomes that only one of two engines or levels can give.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};
use simdb_scenarios::file;

use super::{Options, Outcome, Report, explore};
use crate::schedule::Run;

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// Both searches were. Otherwise an outcome may be listed that the other side can give too.
    pub complete: bool,
    /// How many outcomes both sides can give.
    pub shared: usize,
    pub sides: [Side; 2],
}

#[derive(Clone, Debug, Serialize)]
pub struct Side {
    pub engine: Server,
    pub isolation: Level,
    /// What can happen here and not on the other side, named as in a header's `expect`.
    pub symptoms: Vec<String>,
    /// A run for each outcome that the other side cannot give, those with an anomaly or a violation first.
    pub outcomes: Vec<Run>,
}

/// `scenario` is a path or the name of a built-in.
pub fn diff(
    scenario: &str,
    targets: [Target; 2],
    options: &Options,
) -> Result<Difference, Diagnostic> {
    let options = Options {
        outcomes: true,
        other_paths: false,
        ..options.for_file(&file::load_header(scenario)?)
    };
    let report =
        |target: Target| explore(&file::load(scenario, target.server())?, target, &options);
    let [one, other] = [report(targets[0])?, report(targets[1])?];
    let [ours, theirs] = [&one, &other].map(|report| runs(report).map(comparable).collect());
    let sides = [side(&one, (&other, &theirs))?, side(&other, (&one, &ours))?];
    let shared = ours.intersection(&theirs).count();
    Ok(Difference { complete: one.complete && other.complete, shared, sides })
}

fn side(
    own: &Report,
    (other, others): (&Report, &BTreeSet<Comparable>),
) -> Result<Side, Diagnostic> {
    // A deadlock is listed by that name, whichever code the server has for it.
    let names = |report: &Report| {
        let names = report.symptoms().into_iter().map(|(name, _)| name);
        names
            .filter(|name| {
                !name.strip_prefix("error ").is_some_and(|code| ErrorClass::of(code).is_deadlock())
            })
            .collect_vec()
    };
    let (mut symptoms, shared) = (names(own), names(other));
    symptoms.retain(|name| !shared.contains(name));
    // The witnesses are the shorter runs, so they stand for their outcomes.
    let witnesses = own.symptoms().into_iter().map(|(_, witness)| witness);
    let mut listed = others.clone();
    let (mut wrong, mut rest) = (Vec::new(), Vec::new());
    for run in witnesses.chain(runs(own)).filter(|run| listed.insert(comparable(run))) {
        let is_wrong = !run.trace.violated.is_empty() || !run.anomalies()?.is_empty();
        if is_wrong { &mut wrong } else { &mut rest }.push(run.clone());
    }
    wrong.append(&mut rest);
    Ok(Side { engine: own.engine, isolation: own.isolation, symptoms, outcomes: wrong })
}

fn runs(report: &Report) -> impl Iterator<Item = &Run> {
    report.outcomes.iter().flatten()
}

/// The parameter values, and the outcome.
type Comparable = (Vec<String>, Outcome);

/// Leaves out what servers only spell differently: the code of a deadlock, and truth values.
fn comparable(run: &Run) -> Comparable {
    let mut outcome = Outcome::of(run);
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
    outcome.tables.values_mut().for_each(|rows| rows.sort());
    (run.trace.choices.clone(), outcome)
}

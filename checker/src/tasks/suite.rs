//! Holds a scenario to what its own file expects, on each engine and level that it names.
//!
//! Assertions are checked in the file's order. Then a search must find what the header's `expect`
//! lists, and nothing else that is wrong. A file with no `expect` must explore clean.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::profile::Server;
use simdb_models::script::Step;
use simdb_models::shared::fingerprint;
use simdb_models::symptom::Symptom;
use simdb_models::target::{Level, Target};

use super::{Scenario, Selection};
use crate::CaseStatus;
use crate::anomaly::Edges;
use crate::client::{AssertionResult, failed_assertions};
use crate::schedule::{self, Run, Simulation};
use crate::search::{Exploration, Inputs, Options, Verdict, explore, source_hash};

/// One scenario, tested on one engine at one level.
#[derive(Clone, Debug)]
pub struct TestCase {
    /// The name of the file or built-in.
    pub scenario: String,
    /// `None` if the header could not be read, so that no engine is known.
    pub target: Option<Target>,
    /// What the test found.
    pub result: TestResult,
    /// How long it took.
    pub duration: Duration,
}

/// What a test found.
#[derive(Clone, Debug)]
pub enum TestResult {
    /// These assertions fail in a run of the file's order.
    AssertionsFail(Vec<AssertionResult>),
    /// Any assertions hold, and the scenario was searched.
    Explored {
        /// What the file expects. An empty list asks for a clean verdict.
        expected: Vec<Symptom>,
        /// What the search found.
        exploration: Box<Exploration>,
    },
    /// The file is bad input, or is not modelled.
    Refused(Diagnostic),
    /// The tests were interrupted before this one began.
    Interrupted,
}

impl TestCase {
    /// Whether it passes.
    pub fn status(&self) -> CaseStatus {
        match &self.result {
            TestResult::AssertionsFail(_) => CaseStatus::Failed,
            TestResult::Explored { expected, exploration } => match exploration.against(expected) {
                Verdict::Clean => CaseStatus::Passed,
                Verdict::Wrong => CaseStatus::Failed,
                Verdict::Unfinished => CaseStatus::Inconclusive,
            },
            TestResult::Refused(_) => CaseStatus::Error,
            TestResult::Interrupted => CaseStatus::Inconclusive,
        }
    }
}

/// One case for each engine and level that the header and the selection give, and so at least one.
/// Each runs only when the iterator gets to it.
pub fn test(
    scenario: &Scenario,
    selection: &Selection,
    options: &Options,
) -> impl Iterator<Item = TestCase> {
    let targets = match scenario.header().and_then(|header| selection.targets(&header)) {
        Ok(targets) => targets.into_iter().map(Ok).collect(),
        Err(problem) => vec![Err(problem)],
    };
    targets.into_iter().map(move |target| {
        let (start, known) = (Instant::now(), target.as_ref().ok().copied());
        let result = if options.monitor.interrupt.load(Relaxed) {
            TestResult::Interrupted
        } else {
            let result = target.and_then(|target| judge(scenario, target, options));
            result.unwrap_or_else(TestResult::Refused)
        };
        let scenario = scenario.name().to_owned();
        TestCase { scenario, target: known, result, duration: start.elapsed() }
    })
}

/// What decides the results of testing these scenarios, however they are then split into shards.
pub fn inputs(scenarios: &[Scenario], selection: &Selection, options: &Options) -> Inputs {
    let sources = |scenario: &Scenario| {
        Server::ALL
            .map(|server| scenario.scripts(server).ok().map(|scripts| source_hash(&scripts[0])))
    };
    Inputs::new(fingerprint(&scenarios.iter().map(sources).collect::<Vec<_>>()), options)
        .with("--engine", selection.engine.as_deref().unwrap_or_default().to_lowercase())
        .with("--isolation", selection.level.map_or("", Level::name))
}

fn judge(scenario: &Scenario, target: Target, options: &Options) -> Result<TestResult, Diagnostic> {
    let scripts = scenario.scripts(target.server())?;
    let script = &scripts[0];
    let mut expected = script.header.expect.clone();
    if script.steps.iter().any(is_asserted) {
        let runs = schedule::run(&Simulation::new(script, target, Edges::default())?, &[])?;
        // Where the server races, the assertions must hold in every run.
        let mut failures = runs.iter().map(|run| failed_assertions(script, &run.trace));
        if let Some(failed) = failures.find(|failed| !failed.is_empty()) {
            return Ok(TestResult::AssertionsFail(failed));
        } else if runs.iter().any(has_asserted_deadlock) {
            expected.get_or_insert(vec![Symptom::Deadlock]);
        }
    }
    let exploration = Box::new(explore(&scripts, target, options)?);
    Ok(TestResult::Explored { expected: expected.unwrap_or_default(), exploration })
}

fn is_asserted(step: &Step) -> bool {
    step.assertion.is_some() || step.group.is_some()
}

/// A file whose assertions hold though such a step is a deadlock's victim has asked for that deadlock,
/// as Monastery's scripts do.
fn has_asserted_deadlock(run: &Run) -> bool {
    let steps = run.simulation().script().steps.iter().zip(&run.trace.steps);
    let mut codes = steps.filter(|(step, _)| is_asserted(step)).flat_map(|(_, ended)| &ended.error);
    codes.any(|code| ErrorClass::of(code).is_deadlock())
}

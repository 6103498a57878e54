//! Holds a scenario to what its own file expects, on each engine and level that it names.
//!
//! Assertions are checked in the file's order. Then a search must find what the header's `expect`
//! lists, and nothing else that is wrong. A file with no `expect` must explore clean.

use std::time::Duration;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::profile::Server;
use simdb_models::script::Step;
use simdb_models::shared::fingerprint;
use simdb_models::symptom::Symptom;
use simdb_models::target::{Level, Target};
use web_time::Instant;

use super::side_by_side::side_by_side;
use super::{Scenario, Selection};
use crate::CaseStatus;
use crate::anomaly::Edges;
use crate::client::{AssertionResult, failed_assertions};
use crate::schedule::{Run, Simulation};
use crate::search::{Budget, Exploration, Inputs, Limit, Options, Verdict};
use crate::search::{each_run, explore, source_hash};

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
    /// This limit was met before the search could begin.
    Stopped(Limit),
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
            TestResult::Stopped(_) => CaseStatus::Inconclusive,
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
    targets(scenario, selection).into_iter().map(move |target| case(scenario, target, options))
}

/// The same for many scenarios, whose cases run side by side. Each goes through `summarize` as it ends, so
/// that its witnesses need not be kept.
pub fn test_all<'s, T: Send>(
    scenarios: impl Iterator<Item = &'s Scenario>,
    selection: &Selection,
    options: &Options,
    summarize: impl Fn(&TestCase) -> T + Sync,
) -> Vec<T> {
    let of_scenario = |scenario: &'s Scenario| {
        targets(scenario, selection).into_iter().map(move |target| (scenario, target))
    };
    let jobs: Vec<_> = scenarios.flat_map(of_scenario).collect();
    side_by_side(&jobs, options, |(scenario, target), options| {
        let case = case(scenario, target.clone(), options);
        let stopped_by = match &case.result {
            TestResult::Explored { exploration, .. } => exploration.stopped_by,
            TestResult::Stopped(limit) => Some(*limit),
            TestResult::AssertionsFail(_) | TestResult::Refused(_) => None,
        };
        (summarize(&case), stopped_by)
    })
}

fn targets(scenario: &Scenario, selection: &Selection) -> Vec<Result<Target, Diagnostic>> {
    match scenario.header().and_then(|header| selection.targets(&header)) {
        Ok(targets) => targets.into_iter().map(Ok).collect(),
        Err(problem) => vec![Err(problem)],
    }
}

fn case(scenario: &Scenario, target: Result<Target, Diagnostic>, options: &Options) -> TestCase {
    let (start, known) = (Instant::now(), target.as_ref().ok().copied());
    let result = target.and_then(|target| judge(scenario, target, options));
    let (scenario, result) =
        (scenario.name().to_owned(), result.unwrap_or_else(TestResult::Refused));
    TestCase { scenario, target: known, result, duration: start.elapsed() }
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
    let budget = Budget::new(options);
    if let Some(limit) = budget.out_of_time() {
        return Ok(TestResult::Stopped(limit));
    }
    let scripts = scenario.scripts(target.server())?;
    let script = &scripts[0];
    let mut expected = script.header.expect.clone();
    if script.steps.iter().any(is_asserted) {
        let simulation = Simulation::new(script, target, Edges::default())?;
        let (mut failed, mut deadlocks) = (Vec::new(), false);
        // Where the server races, the assertions must hold in every run.
        let stopped_by = each_run(&simulation, &[], &budget, |run| {
            if failed.is_empty() {
                failed = failed_assertions(script, &run.trace);
            }
            deadlocks |= has_asserted_deadlock(&run);
            Ok(())
        })?;
        if !failed.is_empty() {
            return Ok(TestResult::AssertionsFail(failed));
        } else if let Some(limit) = stopped_by {
            return Ok(TestResult::Stopped(limit));
        } else if deadlocks {
            expected.get_or_insert(vec![Symptom::Deadlock]);
        }
    }
    let exploration = Box::new(explore(&scripts, target, &budget.allot(options, 1))?);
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

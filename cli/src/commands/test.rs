//! `simdb test`.

use std::sync::atomic::Ordering;
use std::time::Instant;

use clap::{Args, ValueHint};
use serde::{Deserialize, Serialize};
use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::{self, Simulation};
use simdb_checker::search::{self, Monitor, Options, Shard, Verdict};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Script;
use simdb_models::target::{Level, Target};
use simdb_scenarios::file;

use super::Exit;
use crate::options::{SearchArgs, SuiteFormat, targets};
use crate::story::words::{count, series, short};
use crate::story::{Tone, one_run, verdict};
use crate::suite::{Outcome, Suite, SuiteCase};
use crate::{files, output, watch};

#[derive(Args)]
pub struct Test {
    /// Scenario files, or folders of them
    #[arg(required = true, value_hint = ValueHint::AnyPath)]
    scenarios: Vec<String>,
    /// Use this engine, whatever the headers say
    #[arg(short, long)]
    engine: Option<String>,
    /// Use this level, whatever the headers say
    #[arg(short, long, value_name = "LEVEL", value_parser = Level::parse)]
    isolation: Option<Level>,
    /// Do only share I of N of the files; `simdb merge` joins the JSON reports
    #[arg(long, value_name = "I/N", default_value_t)]
    shard: Shard,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    format: SuiteFormat,
    #[command(flatten)]
    search: SearchArgs,
}

/// The JSON form.
#[derive(Serialize, Deserialize)]
pub(super) struct Tests {
    pub shards: Vec<Shard>,
    pub tests: Vec<SuiteCase>,
}

impl Test {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let scenarios = files::scenarios(&self.scenarios)?;
        let own = scenarios.iter().zip(0..).filter(|(_, number)| self.shard.owns(*number));
        let monitor = Monitor::default();
        let run_all = || own.flat_map(|(scenario, _)| self.cases(scenario, &monitor)).collect();
        Tests { shards: vec![self.shard], tests: watch::searching(&monitor, run_all) }
            .print(self.format)
    }

    /// One case for each engine and level that the file names.
    fn cases(&self, scenario: &str, monitor: &Monitor) -> Vec<SuiteCase> {
        let case =
            |variant: String, judge: &dyn Fn() -> Result<(Outcome, Vec<String>), Diagnostic>| {
                let start = Instant::now();
                let (outcome, remarks) = match monitor.interrupt.load(Ordering::Relaxed) {
                    true => (Outcome::Inconclusive, vec!["interrupted".into()]),
                    false => judge()
                        .unwrap_or_else(|problem| (Outcome::Error, vec![problem.to_string()])),
                };
                SuiteCase {
                    scenario: scenario.into(),
                    variant,
                    outcome,
                    remarks,
                    seconds: start.elapsed().as_secs_f64(),
                }
            };
        let header = file::load_header(scenario);
        match header.and_then(|header| targets(self.engine.as_deref(), self.isolation, &header)) {
            Ok(targets) => targets
                .into_iter()
                .map(|target| case(short(target), &|| self.judge(scenario, target, monitor)))
                .collect(),
            Err(problem) => vec![case("header".into(), &|| Err(problem.clone()))],
        }
    }

    /// Assertions are checked in the file's order. A file with neither those nor an `expect` must be clean.
    fn judge(
        &self,
        scenario: &str,
        target: Target,
        monitor: &Monitor,
    ) -> Result<(Outcome, Vec<String>), Diagnostic> {
        let scripts = file::load(scenario, target.server())?;
        let (script, header) = (&scripts[0], &scripts[0].header);
        if script.steps.iter().any(|step| step.assertion.is_some() || step.group.is_some()) {
            let failures = failed_assertions(script, target)?;
            if !failures.is_empty() {
                return Ok((Outcome::Failed, failures));
            } else if header.expect.is_none() {
                return Ok((
                    Outcome::Passed,
                    vec!["its assertions hold in the file's order".into()],
                ));
            }
        }
        let options = Options { monitor: monitor.clone(), ..self.search.options(header) };
        let report = search::explore(&scripts, target, &options)?;
        let expected = header.expect.as_deref().unwrap_or_default();
        let wanted = if expected.is_empty() {
            "clean".into()
        } else {
            series(expected.iter().map(ToString::to_string), "and")
        };
        let remarks = vec![format!("expected {wanted}"), verdict::verdict(&report, &[]).text];
        Ok(match report.against(expected) {
            Verdict::Clean => (Outcome::Passed, vec![format!("{wanted}, as expected")]),
            Verdict::Wrong => (Outcome::Failed, remarks),
            Verdict::Unfinished => (Outcome::Inconclusive, remarks),
        })
    }
}

fn failed_assertions(script: &Script, target: Target) -> Result<Vec<String>, Diagnostic> {
    let runs = schedule::run(&Simulation::new(script, target, Edges::default())?, &[])?;
    let failures = runs.iter().map(|run| one_run::failed_assertions(script, &run.trace));
    Ok(failures.into_iter().find(|failed| !failed.is_empty()).unwrap_or_default())
}

impl Tests {
    pub fn print(&self, format: SuiteFormat) -> Result<Exit, Diagnostic> {
        let passed = self.tests.iter().filter(|case| case.outcome == Outcome::Passed).count();
        let tone = if passed == self.tests.len() { Tone::Good } else { Tone::Bad };
        let verdict = tone.of(format!("{passed} of {} passed.", count(self.tests.len(), "test")));
        let suite = Suite { name: "simdb test".into(), verdict, cases: self.tests.clone() };
        output::suite(format, self, &suite)?;
        Ok(Exit::of_suite(&suite))
    }
}

//! Scenario files held to what they expect, as a suite.

use simdb_checker::CaseStatus;
use simdb_checker::tasks::suite::{TestCase, TestResult};
use simdb_models::symptom::Symptom;

use super::{Suite, SuiteCase};
use crate::sentences::{assertions, verdict};
use crate::words::{Tone, count, series, short};

/// The cases of `simdb test`, and how many passed.
pub fn of_tests(cases: Vec<SuiteCase>) -> Suite {
    let passed = cases.iter().filter(|case| case.status == CaseStatus::Passed).count();
    let tone = if passed == cases.len() { Tone::Good } else { Tone::Bad };
    let verdict = tone.of(format!("{passed} of {} passed.", count(cases.len(), "test")));
    Suite { name: "simdb test".into(), verdict, cases }
}

impl From<&TestCase> for SuiteCase {
    fn from(case: &TestCase) -> SuiteCase {
        SuiteCase {
            scenario: case.scenario.clone(),
            variant: case.target.map_or("header".into(), short),
            status: case.status(),
            remarks: remarks(case),
            seconds: case.duration.as_secs_f64(),
        }
    }
}

fn remarks(case: &TestCase) -> Vec<String> {
    match &case.result {
        TestResult::AssertionsFail(failed) => failed.iter().map(assertions::failure).collect(),
        TestResult::Explored { expected, exploration } => {
            let wanted = if expected.is_empty() { "clean".into() } else { series(expected, "and") };
            match case.status() {
                CaseStatus::Passed => vec![format!("{wanted}, as expected")],
                _ => {
                    let unlisted = exploration.unexpected(expected).map(|found| &found.symptom);
                    let unlisted = match series(unlisted.map(listed_as), "and") {
                        unlisted if unlisted.is_empty() => unlisted,
                        unlisted => format!(", but found {unlisted}"),
                    };
                    let verdict = verdict::verdict(exploration, &[]).text;
                    vec![format!("expected {wanted}{unlisted}"), verdict]
                }
            }
        }
        TestResult::Refused(problem) => vec![problem.to_string()],
        TestResult::Stopped(limit) => vec![verdict::stop(*limit).into()],
    }
}

/// What a header would have to list in order to allow the symptom.
fn listed_as(symptom: &Symptom) -> String {
    match symptom.portable() {
        Symptom::Deadlock | Symptom::UnretriedDeadlock => "deadlock that no retry absorbs".into(),
        other => other.to_string(),
    }
}

//! Scenario files held to what they expect, as a suite.

use simdb_checker::CaseStatus;
use simdb_checker::tasks::suite::{TestCase, TestResult};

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
        TestResult::AssertionsHold => vec!["its assertions hold in the file's order".into()],
        TestResult::AssertionsFail(failed) => failed.iter().map(assertions::failure).collect(),
        TestResult::Explored { expected, exploration } => {
            let wanted = if expected.is_empty() { "clean".into() } else { series(expected, "and") };
            match case.status() {
                CaseStatus::Passed => vec![format!("{wanted}, as expected")],
                _ => vec![format!("expected {wanted}"), verdict::verdict(exploration, &[]).text],
            }
        }
        TestResult::Refused(problem) => vec![problem.to_string()],
        TestResult::Interrupted => vec!["interrupted".into()],
    }
}

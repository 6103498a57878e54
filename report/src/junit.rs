//! A suite as JUnit XML, which CI systems read.

use askama::Template;
use simdb_checker::CaseStatus;

use crate::suite::Suite;
use crate::words::printable;

#[derive(Template)]
#[template(path = "junit.xml")]
struct Junit<'a> {
    suite: &'a Suite,
}

/// One `testsuite`, with a `testcase` for each case.
pub fn suite(suite: &Suite) -> String {
    Junit { suite }.to_string()
}

impl Junit<'_> {
    fn count(&self, status: CaseStatus) -> usize {
        self.suite.cases.iter().filter(|case| case.status == status).count()
    }
}

/// The element that a case with this status holds.
fn element(status: &CaseStatus) -> Option<&'static str> {
    match status {
        CaseStatus::Passed => None,
        CaseStatus::Failed => Some("failure"),
        CaseStatus::Error => Some("error"),
        CaseStatus::Inconclusive => Some("skipped"),
    }
}

/// XML has no way to write most control characters, so they are spelt out.
fn text(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

//! Many cases that pass or fail, as a list for a terminal and as JUnit XML for CI systems.

use askama::Template;
use serde::{Deserialize, Serialize};

use crate::story::{Line, Tone};
use crate::terminal::{Page, printable};

#[derive(Template)]
#[template(path = "junit.xml")]
pub struct Suite {
    pub name: String,
    pub verdict: Line,
    pub cases: Vec<SuiteCase>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuiteCase {
    pub scenario: String,
    /// What tells this case from the scenario's others, such as its level.
    pub variant: String,
    pub outcome: Outcome,
    pub remarks: Vec<String>,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    /// The case could not be run.
    Error,
    /// It ran, but settled nothing.
    Inconclusive,
}

impl Outcome {
    fn mark(self) -> Line {
        match self {
            Outcome::Passed => Tone::Good.of("ok"),
            Outcome::Failed => Tone::Bad.of("FAIL"),
            Outcome::Error => Tone::Bad.of("ERROR"),
            Outcome::Inconclusive => Tone::Wait.of("?"),
        }
    }

    /// The JUnit element that a case with this outcome holds.
    fn element(self) -> Option<&'static str> {
        match self {
            Outcome::Passed => None,
            Outcome::Failed => Some("failure"),
            Outcome::Error => Some("error"),
            Outcome::Inconclusive => Some("skipped"),
        }
    }
}

impl Suite {
    pub fn page(&self) -> Page {
        let mut page = Page::new();
        for cases in self.cases.chunk_by(|one, next| one.scenario == next.scenario) {
            page.line(Tone::Strong, &cases[0].scenario);
            let widest = cases.iter().map(|case| case.variant.len()).max().unwrap_or_default();
            for case in cases {
                let mark = case.outcome.mark();
                let term = mark.tone.of(format!("  {:5} {:widest$}  ", mark.text, case.variant));
                let (first, rest) =
                    case.remarks.split_first().map_or(("", &[][..]), |(first, rest)| (first, rest));
                page.definition(term, Tone::Plain, first);
                rest.iter().for_each(|remark| page.item("        ", Tone::Plain, remark));
            }
        }
        page.gap();
        page.spans(std::slice::from_ref(&self.verdict));
        page
    }

    fn count(&self, outcome: Outcome) -> usize {
        self.cases.iter().filter(|case| case.outcome == outcome).count()
    }
}

/// XML has no way to write most control characters, so they are spelt out.
fn text(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

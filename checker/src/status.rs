//! Passing and failing, for the commands that try many cases.

use serde::{Deserialize, Serialize};

/// How a case counts in a suite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CaseStatus {
    /// It did what was expected.
    Passed,
    /// It did something else.
    Failed,
    /// It could not be run.
    Error,
    /// It ran, but settled nothing.
    Inconclusive,
}

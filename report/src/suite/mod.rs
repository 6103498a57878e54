//! Many cases that pass or fail, each with its remarks in words.

mod expectations;
mod races;
mod verification;

use serde::{Deserialize, Serialize};
use simdb_checker::CaseStatus;

pub use expectations::of_tests;
pub use races::of_races;
pub use verification::of_verification;

use crate::words::Line;

/// A list of cases, and the line that sums them up.
pub struct Suite {
    pub(crate) name: String,
    pub(crate) verdict: Line,
    /// Those of one scenario stand together.
    pub cases: Vec<SuiteCase>,
}

/// One case. This is also its JSON form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuiteCase {
    /// The name of the file or built-in.
    pub scenario: String,
    /// What tells this case from the scenario's others, such as its level.
    pub variant: String,
    /// Whether it passed.
    #[serde(rename = "outcome")]
    pub status: CaseStatus,
    /// What was expected, and what was found.
    pub remarks: Vec<String>,
    /// How long it took.
    pub seconds: f64,
}

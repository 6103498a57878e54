//! What one run looked like from outside, on a model or on a real server. This is the JSON form.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::profile::Server;
use crate::target::Level;

/// A row as the server's text protocol gives it.
pub type TextRow = Vec<Option<String>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Trace {
    pub engine: Server,
    pub isolation: Level,
    /// Step numbers as issued. A step that was retried appears once for each attempt.
    pub order: Vec<usize>,
    /// In file order.
    pub steps: Vec<StepTrace>,
    /// The committed rows of each table at the end.
    #[serde(rename = "final")]
    pub tables: BTreeMap<String, Vec<TextRow>>,
    /// The invariants that do not hold at the end.
    pub violated: Vec<String>,
    /// Set when no order of whole statements gives this run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub row_level: bool,
    /// The faults that a search injected, beside those that the file spells out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Injection>,
    /// The parameter values of this run, if the file has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Injection {
    /// A name from [`crate::script::Fault::name`].
    pub kind: String,
    /// Counted from 1, as is the attempt.
    pub step: usize,
    pub attempt: u8,
    /// It struck the ROLLBACK that followed this step's error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_rollback: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepTrace {
    /// Counted from 1.
    pub step: usize,
    pub client: String,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<Vec<TextRow>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub affected: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The step whose issue let this one finish.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_until: Option<usize>,
    /// Counted from 1, and present only after a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    Error,
    Skipped,
    Stuck,
    NotRun,
}

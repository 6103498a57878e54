//! What one run looked like from outside, on a model or on a real server. This is the JSON form.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::condition::Need;
use crate::profile::Server;
use crate::target::Level;

/// A row as the server's text protocol gives it. `None` is NULL.
pub type TextRow = Vec<Option<String>>;

/// One run as its clients saw it: what each step answered, and what the tables held at the end.
///
/// It holds nothing that a real server would not show, so a model's trace and a recorded one can be
/// compared field by field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Trace {
    /// The server that ran it, or whose model did.
    pub engine: Server,
    /// The level of each transaction that did not choose its own.
    pub isolation: Level,
    /// Step numbers in the order of issue. A step that was retried appears once for each attempt.
    pub order: Vec<usize>,
    /// What became of each step, in file order.
    pub steps: Vec<StepTrace>,
    /// The committed rows of each table at the end.
    #[serde(rename = "final")]
    pub tables: BTreeMap<String, Vec<TextRow>>,
    /// The names of the invariants that do not hold at the end.
    pub violated: Vec<String>,
    /// Set when `run` gives it in no order, because its statements overlap or because it has `needs`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub row_level: bool,
    /// The faults that a search injected, beside those that the file spells out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Injection>,
    /// What the run depends on that a new and idle server would not do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    /// The parameter values of this run, if the file has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}

/// A fault that a search made strike, and where it struck.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Injection {
    /// A name from [`crate::script::Fault::name`].
    pub kind: String,
    /// The step that it struck, counted from 1.
    pub step: usize,
    /// The attempt of that step's transaction, counted from 1.
    pub attempt: u8,
    /// It struck the ROLLBACK that followed this step's error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_rollback: bool,
}

/// What became of one step in a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepTrace {
    /// The step's place in the file, counted from 1.
    pub step: usize,
    /// The name of the client that it belongs to.
    pub client: String,
    /// Whether it ran, and how it ended.
    pub status: Status,
    /// Its result set, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<Vec<TextRow>>,
    /// How many rows it wrote, if it is a statement that counts them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub affected: Option<u64>,
    /// The SQLSTATE or error number, if it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The server's text for that error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// If it had to wait, the step whose issue let it finish.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_until: Option<usize>,
    /// The attempt of its transaction, counted from 1. It is present only after a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u8>,
}

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// The server ran it without an error.
    Ok,
    /// The server answered with an error, or the connection was lost.
    Error,
    /// Its client passed over it, because its condition did not hold or its transaction had failed.
    Skipped,
    /// It still waited for a lock when nothing else could run.
    Stuck,
    /// The run ended before its client came to it.
    NotRun,
}

//! Scenarios against engines and levels: where each phenomenon is possible, and what prevents it elsewhere.

use serde::Serialize;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::{Level, Server, Target};

use super::Options;
use crate::schedule::Run;

#[derive(Clone, Debug, Serialize)]
pub struct Matrix {
    pub rows: Vec<MatrixRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MatrixRow {
    pub scenario: String,
    /// The phenomenon that its header names. Without one, a cell is about whatever `explore` counts as wrong.
    pub about: Option<String>,
    /// In the order of the targets.
    pub cells: Vec<Cell>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    pub engine: Server,
    pub isolation: Level,
    #[serde(flatten)]
    pub answer: Answer,
    /// A run that shows the phenomenon, or what prevents it.
    pub witness: Option<Run>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "answer", rename_all = "lowercase")]
pub enum Answer {
    /// `symptom` is named as in a header's `expect`.
    Possible {
        symptom: String,
    },
    Prevented(Prevention),
    /// A limit stopped the search.
    Unknown,
    /// The scenario is not valid, or not modelled, on this server.
    Refused {
        reason: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "by", content = "error", rename_all = "lowercase")]
pub enum Prevention {
    /// Nobody waits or fails: reads find older versions.
    Snapshot,
    Wait,
    Deadlock,
    Error(String),
}

/// `scenarios` are paths or names of built-ins.
pub fn matrix(
    _scenarios: &[String],
    _targets: &[Target],
    _options: &Options,
) -> Result<Matrix, Diagnostic> {
    todo!()
}

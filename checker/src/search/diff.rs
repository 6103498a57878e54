//! The outcomes that only one of two engines or levels can give.

use serde::Serialize;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::{Level, Server, Target};

use super::Options;
use crate::schedule::Run;

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// Both searches were. Otherwise an outcome may be listed that the other side can give too.
    pub complete: bool,
    /// How many outcomes both sides can give.
    pub shared: usize,
    pub sides: [Side; 2],
}

#[derive(Clone, Debug, Serialize)]
pub struct Side {
    pub engine: Server,
    pub isolation: Level,
    /// What can happen here and not on the other side, named as in a header's `expect`.
    pub symptoms: Vec<String>,
    /// A run for each outcome that the other side cannot give, those with an anomaly or a violation first.
    pub outcomes: Vec<Run>,
}

/// `scenario` is a path or the name of a built-in.
pub fn diff(
    _scenario: &str,
    _targets: [Target; 2],
    _options: &Options,
) -> Result<Difference, Diagnostic> {
    todo!()
}

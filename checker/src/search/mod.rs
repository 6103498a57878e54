//! Every schedule.

mod diff;
mod matrix;
mod options;
mod report;

pub use diff::{Difference, Side, diff};
pub use matrix::{Answer, Cell, Matrix, MatrixRow, Prevention, matrix};
pub use options::{Limits, Monitor, Options, Sampling, Shard, Strategy};
pub use report::{Deny, FoundAnomaly, FoundError, FoundMisfire, Gained, Limit, Odds};
pub use report::{OtherPaths, Outcome, Report, Retries, Sampled, Spread, Verdict, Violation};
pub use simdb_engines::Granularity;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::script::Script;
use simdb_models::target::Target;
use simdb_models::trace::Trace;

use crate::schedule::Schedule;

/// Searches the schedules of one file. `scripts` has one script for each choice of its parameters.
pub fn explore(
    _scripts: &[Script],
    _target: Target,
    _options: &Options,
) -> Result<Report, Diagnostic> {
    todo!()
}

/// Joins the reports of the shards of one sample.
pub fn merge(_reports: Vec<Report<Trace>>) -> Result<Report<Trace>, Diagnostic> {
    todo!()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// After this client's next step, the run can still go wrong.
    Issue(ClientId),
    /// No way on goes wrong.
    Unreachable,
    /// The search met a limit.
    Unknown,
}

pub fn hint(_schedule: &Schedule, _options: &Options) -> Result<Hint, Diagnostic> {
    todo!()
}

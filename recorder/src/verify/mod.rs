//! Predicts, records and compares.

mod report;

use simdb_models::script::Script;
use simdb_models::target::Level;

pub use report::{Case, Disagreement, PathDifference, Report, Verdict};

use crate::{Error, Recorder};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Schedules {
    /// The order of the file.
    #[default]
    File,
    All,
    /// This many seeded random orders.
    Sample(usize),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub schedules: Schedules,
    /// How often the clients also run freely.
    pub races: usize,
    pub seed: u64,
}

/// Verifies one scenario at one level.
pub fn verify(
    _recorder: &mut Recorder,
    _script: &Script,
    _level: Level,
    _plan: Plan,
) -> Result<Case, Error> {
    todo!()
}

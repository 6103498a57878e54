//! Every schedule of a scenario, or a sample of them.
//!
//! ```text
//! space        the graph of worlds, made smaller by `persistent` sets and `symmetry`
//! exhaustive   walks all of it with stateright; `sample` walks random paths
//! judge        says what one final state shows, and `harvest` adds those up
//! witness      finds a short run for each thing found
//! explore      puts these together into a `report`; `matrix`, `diff` and `hint` build on them
//! ```

mod budget;
mod diff;
mod exhaustive;
mod explore;
mod harvest;
mod hint;
mod judge;
mod matrix;
mod merge;
mod options;
mod outcomes;
mod paths;
mod persistent;
mod report;
mod sample;
mod space;
mod symmetry;
mod witness;

pub use diff::{Difference, Side, diff};
pub use explore::explore;
pub use hint::{Hint, hint};
pub use matrix::{Answer, Cell, Matrix, MatrixRow, Prevention, matrix};
pub use merge::merge;
pub use options::{Limits, Monitor, Options, Sampling, Shard, Strategy};
pub use report::{Deny, FoundAnomaly, FoundError, FoundMisfire, Gained, Limit, Odds};
pub use report::{OtherPaths, Outcome, Report, Retries, Sampled, Spread, Verdict, Violation};
pub use simdb_engines::Granularity;

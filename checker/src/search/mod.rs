//! Every schedule of a scenario, or a sample of them.
//!
//! ```text
//! conditions    one space for each server that the file may meet: its plans and its locale
//! disturbance   what can also happen during a run on it: purge, a timeout, a pause
//! space         the graph of worlds, and `node` the part of it that the reductions leave
//! exhaustive    walks all of it, by `depth_first`, and `sample` walks random paths through it
//! final_state   says which symptoms the end of one run shows, and `collector` adds those up
//! witness       finds a short run for each symptom
//! racy          keeps a run for each way to race, where one for each symptom is too few
//! explore       puts these together into an Exploration
//! races         keeps to one order of steps, and follows only the server's own choices
//! budget        says when each of these must stop
//! ```
//! A *trail* is the list of actions that leads to a state. It names a run completely.

mod blur;
mod budget;
mod collector;
mod conditions;
mod depth_first;
mod disturbance;
mod exhaustive;
mod exploration;
mod explore;
mod final_state;
mod hint;
mod inputs;
mod merge;
mod node;
mod options;
mod outcomes;
mod paths;
mod races;
mod racy;
mod rehearsal;
mod sample;
mod shard;
mod space;
mod witness;

pub(crate) use budget::Budget;
pub use exploration::{Exploration, Found, Premise, Retries, Spread, Verdict};
pub use explore::explore;
pub(crate) use explore::explore_every_race;
pub use hint::{Aim, Hint, hint};
pub use inputs::Inputs;
pub(crate) use inputs::source_hash;
pub use merge::merge;
pub use options::{Limit, Limits, Monitor, Options, Sampling, Strategy};
pub use outcomes::Outcome;
pub use paths::TableAccess;
pub(crate) use races::each_run;
pub use races::{Races, races};
pub use sample::{Odds, Sampled};
pub use shard::Shard;
pub use simdb_engines::{AccessMethod, Assumption, Granularity, UntriedPlan};

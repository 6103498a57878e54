//! What can happen, and whether it is wrong. Results are typed values; `simdb-report` words them.
//!
//! Each module builds on those above it.
//!
//! | module | its job |
//! | --- | --- |
//! | [`client`] | What an application does between its statements: variables, conditions, retries. |
//! | [`anomaly`] | Judges one finished run, by its dependency graph and by running it serially. |
//! | [`history`] | Holds a real server's long history to a consistency model, as Jepsen does. |
//! | [`surroundings`] | Decides what a run gets from outside the database: the time, and uuids. |
//! | [`schedule`] | Runs clients against an engine, one action at a time. |
//! | `reduce` | Says which schedules cannot differ, so that a search may skip them. |
//! | [`search`] | Tries every schedule, or a sample, and finds a witness for each symptom. |
//! | [`trace`] | Holds a real server's recorded run to the model. |
//! | [`tasks`] | What users ask for: tests, advice, shrinking, matrices, diffs, games and specs. |

pub mod anomaly;
pub mod client;
pub mod history;
mod reduce;
pub mod schedule;
pub mod search;
mod statements;
mod status;
pub mod surroundings;
pub mod tasks;
mod threads;
pub mod trace;

pub use status::CaseStatus;
pub use threads::with_deep_stack;

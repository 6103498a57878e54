//! What each server does.
//!
//! [`Engine`] is the door. Behind it, `postgres` and `innodb` each model one storage engine: its
//! versions, snapshots, locks and access paths. They share `plan` (which conditions can search which
//! index), `exec` (expressions and relational operators) and [`scalar`] (single values).

mod engine;
pub mod exec;
pub mod footprint;
mod innodb;
mod mechanism;
pub mod plan;
mod postgres;
pub mod scalar;

pub use engine::{Database, Engine};
pub use mechanism::{AssumedPath, Granularity, Move, Moves, Pace, Planning};

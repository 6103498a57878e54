//! What each server does.
//!
//! [`Engine`] is the door. Behind it, `postgres` and `innodb` each model one storage engine: its
//! versions, snapshots, locks and access paths. They share `plan` (which conditions can search which
//! index), `exec` (expressions and relational operators) and [`scalar`] (single values).

mod engine;
pub mod exec;
mod innodb;
mod mechanism;
pub mod plan;
mod postgres;
pub mod reduce;
pub mod scalar;

pub use engine::{Database, Engine};
pub use mechanism::{AccessMethod, AssumedPath, Assumption};
pub use mechanism::{Granularity, Move, MoveKind, Moves, Pace, Planning};

//! What each server does.
//!
//! An [`Engine`] is a modelled server that is ready to run one program, and a [`Database`] is its
//! state. Behind them, `postgres` and `innodb` each model one storage engine: its row versions,
//! snapshots, locks and access paths. They share [`plan`] (which conditions can search which index),
//! [`exec`] (expressions and relational operators) and [`scalar`] (single values).
//!
//! The rules of a server are kept apart from what makes a search of them small. A [`footprint`] says
//! what a move has touched, [`keys`] lets each client draw from a range of its own, and each engine's own
//! `reduce` folder says which states are alike.

mod assumption;
mod engine;
pub mod exec;
pub mod footprint;
mod innodb;
pub mod keys;
mod levels;
mod mechanism;
pub mod plan;
mod postgres;
mod reduce;
mod reducer;
mod routine;
pub mod scalar;
mod sessions;

pub use assumption::{AccessMethod, AssumedPath, Assumption, UntriedPlan};
pub use engine::{Database, Engine};
pub use mechanism::{Granularity, Move, MoveKind, Moves, Pace, Waiting};

//! What users ask for. Each task is built on whole searches or single runs, and on nothing inside them.

pub mod advise;
pub mod challenge;
mod ddmin;
pub mod diff;
pub mod matrix;
mod naming;
pub mod play;
pub mod races;
mod rewrite;
mod scenario;
pub mod shrink;
mod side_by_side;
pub mod spec;
pub mod suite;

pub use scenario::{Scenario, Selection, choose, engine_name};

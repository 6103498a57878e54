//! Runs clients against an engine in one schedule or in all, and judges what happened.

pub mod advise;
pub mod anomaly;
pub mod check;
pub mod client;
mod rewrite;
pub mod schedule;
pub mod search;
pub mod shrink;
pub mod spec;

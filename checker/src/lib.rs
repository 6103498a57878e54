//! Runs clients against an engine in one schedule or in all, and judges what happened.

pub mod anomaly;
pub mod client;
pub mod schedule;
pub mod search;
pub mod spec;

//! What each server does.

pub mod scalar;

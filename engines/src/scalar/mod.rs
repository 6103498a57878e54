//! Computes with single values.

//! Binds SQL.

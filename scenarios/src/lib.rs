//! Scenario files and isolationtester specs, read as far as is possible without understanding SQL.

pub mod catalogue;
pub mod file;
pub mod spec;

//! How large a scenario may be. Each limit keeps an id within its type, or bounds time and memory.

use simdb_models::diagnostic::{Diagnostic, Span};
pub(crate) use simdb_models::script::MAX_CLIENTS;

/// Of a file with all that it includes, and of its steps once they are expanded.
pub(crate) const MAX_BYTES: usize = 16 << 20;
pub(crate) const MAX_SETUP_STATEMENTS: usize = 50_000;
pub(crate) const MAX_INCLUDES: usize = 1_000;
pub(crate) const MAX_INCLUDE_DEPTH: usize = 8;
pub(crate) const MAX_STEPS: usize = 10_000;
pub(crate) const MAX_INVARIANTS: usize = 1_000;
pub(crate) const MAX_VARIABLES: usize = 1_000;
pub(crate) const MAX_ATTEMPTS: u8 = 100;
pub(crate) const MAX_IF_DEPTH: usize = 16;
/// Combinations of parameter values, each of which is a script.
pub(crate) const MAX_SCRIPTS: usize = 1_000;
/// Of the SQL in all of a file's scripts.
pub(crate) const MAX_EXPANDED_BYTES: usize = 256 << 20;

pub(crate) fn past_limit(span: &Span, limit: usize, of: &str) -> Diagnostic {
    Diagnostic::at(span, format!("this passes the limit of {limit} {of}"))
        .with_help("make the scenario smaller; docs/scenarios.md lists the limits")
}

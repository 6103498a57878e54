//! The reductions: arguments that some schedules need not be tried, because they end as others do.
//!
//! [`Independence`] skips the orders of actions that cannot affect each other, and [`Symmetry`] skips
//! those that differ only in which of several identical clients did what. With [`OpaqueKeys`] it does
//! not matter who draws which key. A last kind of reduction makes more states equal, by forgetting what
//! nothing can observe. That needs to know an engine's state, so it is in `simdb-engines`.
//!
//! No reduction changes what can be found. `--no-reduce` turns them all off, and a property test
//! compares the two searches.

mod futures;
mod independence;
mod keys;
mod persistent;
mod symmetry;

pub(crate) use independence::{Independence, Outlook};
pub(crate) use keys::OpaqueKeys;
pub(crate) use persistent::{Choice, Outlooks};
pub(crate) use symmetry::Symmetry;

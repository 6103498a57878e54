//! Bound SQL: names are resolved, types are known and conversions are written out.
//!
//! The binder removes what is only spelling. `BETWEEN` is two comparisons, a row comparison is ANDs
//! and ORs, an inner join's ON is part of WHERE, and `*` is a list of columns.

mod change;
mod effect;
mod expr;
mod function;
mod query;
mod statement;
mod window;
mod write;

pub use change::*;
pub use effect::*;
pub use expr::*;
pub use function::*;
pub use query::*;
pub use statement::*;
pub use window::*;
pub use write::*;

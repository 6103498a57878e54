//! From SQL text to bound statements.

mod bind;
mod catalog;
mod syntax;
mod typing;

pub use bind::bind;
pub use syntax::ValueRows;

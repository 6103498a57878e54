//! From SQL text to bound statements: every name resolved, and every value given its type.
//!
//! [`bind()`] takes a [`Script`](simdb_models::script::Script), whose SQL is still text, and gives a
//! [`Program`](simdb_models::program::Program) that an engine can run.
//!
//! ```text
//! the setup's DDL ── syntax ── ddl ── Catalog
//!                                        │ tables, types, sequences
//! every other statement ── syntax ──── bind ── program ── Program
//!                                        │ what an operator means for these types
//!                                     typing
//! ```
//!
//! | folder | its job |
//! | --- | --- |
//! | `program` | Binds a whole script, and leaves out the tables that it cannot reach. |
//! | `routine` | Binds the bodies of functions, procedures and triggers. |
//! | `ddl` | Applies CREATE, ALTER and DROP, and makes a catalog of the result. |
//! | `bind` | Binds one statement or expression against a catalog. |
//! | `catalog` | Says what a name stands for at one moment. |
//! | `typing` | Holds each dialect's rules for operators, functions and conversions. |
//! | `syntax` | Turns text into tokens and syntax trees. |
//!
//! A folder imports only those below it in this table.

mod bind;
mod catalog;
mod ddl;
mod program;
mod routine;
mod syntax;
mod typing;

pub use program::bind;
pub use syntax::ValueRows;
pub use typing::function_names;

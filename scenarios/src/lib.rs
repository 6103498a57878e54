//! Scenario files and isolationtester specs, read as far as is possible without understanding SQL.
//!
//! Each reader gives [`Script`](simdb_models::script::Script)s, in which the SQL is still text. So a
//! scenario that simdb does not model can still be run on a real server.
//!
//! ```text
//! FILE.sql, or a built-in of the catalogue ── file ─┐
//! FILE.spec ───────────────────────────────── spec ─┼─ builder ── Script
//! statements from anywhere else ────────────────────┘
//! ```
//! Both readers get their text from `disk`, have `secrets` blot out its passwords and `text` cut it into
//! statements. [`file::load`] is the usual way in, and takes a spec too.
//!
//! [`log`] reads what a server has logged, and [`sent`] cuts up SQL as an application sends it.
//! [`command`] tells what kind of statement any of them is, and [`tables`] where it names its tables.

pub mod builder;
pub mod catalogue;
pub mod command;
mod disk;
pub mod file;
mod limits;
pub mod log;
pub mod names;
mod secrets;
pub mod sent;
pub mod spec;
pub mod tables;
mod text;

pub use disk::as_utf8;

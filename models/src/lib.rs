//! The vocabulary that simdb's crates share. Nothing here does I/O or decides what a server does.
//!
//! A scenario file becomes a [`script::Script`], which is still text. Binding it for one server
//! gives a [`program::Program`] of [`sql`] statements over a [`schema`]. An engine answers each
//! [`protocol::Request`], keeps a [`history`] and reports [`event`]s. A finished run is a [`trace`].

pub mod boundaries;
pub mod diagnostic;
pub mod error;
pub mod event;
pub mod history;
pub mod id;
pub mod inspection;
pub mod profile;
pub mod program;
pub mod protocol;
pub mod schema;
pub mod script;
pub mod shared;
pub mod sql;
pub mod symptom;
pub mod target;
pub mod trace;
pub mod value;

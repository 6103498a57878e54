//! The models, held to what the real servers did.
//!
//! The tests are written as scenarios, so they borrow the parser, the binder and the checker's client.

mod innodb;
mod postgres;
mod routines;
mod statements;
mod transcript;
mod values;

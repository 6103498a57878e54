//! The vocabulary that simdb's crates share. Nothing here does I/O, or decides what a transaction
//! sees, locks or waits for. The modules are listed in the order in which a run meets them.
//!
//! # What is checked
//!
//! A scenario file becomes a [`script`]: clients and their steps, with the SQL still as text.
//! [`boundaries`] says where the transactions among those steps begin and end. A [`profile`] names
//! one release of one server, and a [`target`] adds an isolation level. Binding a script for a
//! profile gives a [`program`], which is [`sql`] statements over a [`schema`], and those compute
//! with [`value`]s. Input that is wrong, or that is not modelled, ends in a [`diagnostic`]. What the
//! file leaves open about its server is a [`condition`].
//!
//! # What happens in a run
//!
//! A client sends each statement to an engine as a request of the [`protocol`], and gets back an
//! answer or an [`error`]. The engine keeps a [`history`] of who read and wrote which version of
//! which row, and anomalies are found in that. For a reader, it also gives the reason for each
//! decision as an [`event`], and shows its versions and locks in an [`inspection`].
//!
//! # What comes out
//!
//! A finished run, on a model or on a real server, is a [`trace`]. Whatever a search finds in its
//! runs, such as an anomaly, a broken invariant or a deadlock, is a [`symptom`]. What was
//! recorded of an application's run is a [`capture`].
//!
//! # What keeps a search small
//!
//! Transactions and rows get an [`id`] that does not depend on the schedule, so schedules that do
//! the same work reach equal states. The parts of a state are [`shared`] with the states after it.

pub mod boundaries;
pub mod capture;
pub mod condition;
pub mod diagnostic;
pub mod dynamic_sql;
pub mod error;
pub mod event;
pub mod history;
pub mod id;
pub mod inspection;
pub mod profile;
pub mod program;
pub mod protocol;
pub mod routine;
pub mod schema;
pub mod script;
pub mod shared;
pub mod sort;
pub mod sql;
pub mod symptom;
pub mod target;
pub mod trace;
pub mod value;

//! One run of an application, as its database saw it.
//!
//! A [`Capture`] comes from the recording proxy, by way of a [`file`](mod@file), or from a server's log. A log
//! has the statements alone: no outcome is known, and no [`State`].

pub mod file;
mod state;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
pub use state::{Column, Definition, Schema, Spelling, State, Table, quoted};

use crate::profile::Server;
use crate::target::Level;
use crate::trace::TextRow;

/// All that was recorded of one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capture {
    /// The product.
    pub engine: Server,
    /// Such as `PostgreSQL 18.6`. It is empty if a log does not say.
    pub version: String,
    /// In the order in which they were opened.
    pub connections: Vec<Connection>,
    /// Those of all connections, in the order in which they ended. A log has them as they began.
    pub statements: Vec<Statement>,
    /// Why some of the run is not here. A capture with such a gap is never wholly checked.
    pub gaps: Vec<String>,
}

/// A session as it started. What it set afterwards is among its statements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Connection {
    /// The server's number for it, as a deadlock report has it.
    pub id: u64,
    /// The database that it opened, or nothing.
    pub database: String,
    /// The level of each transaction that does not choose one. A log does not say.
    pub isolation: Option<Level>,
    /// The variables that a [`Profile`](crate::profile::Profile) reads.
    pub variables: BTreeMap<String, String>,
    /// Other settings that can change a result, such as the time zone and the timeouts, by the
    /// server's names in lower case.
    pub settings: BTreeMap<String, String>,
}

/// One statement, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    /// A position in [`Capture::connections`].
    pub connection: usize,
    /// With its comments, without its `;`, and with each parameter written in as a literal.
    pub sql: String,
    /// When it was sent, in microseconds since 1970. It is 0 if a log does not say.
    pub at: i64,
    /// How many microseconds it took.
    pub took: u64,
    /// What the server answered.
    pub outcome: Outcome,
    /// Whether a transaction is open after it. PostgreSQL makes one of all the statements in a
    /// message or a pipeline, so this can hold without a BEGIN.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_transaction: bool,
    /// Why `sql` or `outcome` is not the whole truth, as when a limit cut its rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<String>,
    /// The database just before it, with what its own transaction had written by then. Only a
    /// statement that reads or writes rows has one, and not even that in a migration, or after a
    /// write in the same pipeline.
    #[serde(skip)]
    pub before: Option<Arc<State>>,
    /// Its line in the file that it was read from, counted from 1.
    #[serde(skip)]
    pub line: usize,
}

/// What a server answered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum Outcome {
    /// A log does not say, or the connection ended first.
    #[default]
    Unknown,
    /// It ran without an error.
    Ok(Answer),
    /// It failed.
    Error {
        /// The SQLSTATE or error number. It is empty if a log has only the message.
        code: String,
        /// The server's text.
        message: String,
    },
}

/// The result of a statement that ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The names of the result's columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// Its result set, if it has one, as text whichever protocol carried it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<Vec<TextRow>>,
    /// How many rows it wrote, if it is a statement that counts them. MySQL's UPDATE counts the rows
    /// that it matched, whatever the client asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub affected: Option<u64>,
    /// The first key that AUTO_INCREMENT gave it, or the last that it gave that column itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub insert_id: Option<u64>,
}

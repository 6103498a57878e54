//! The `.spec` files of PostgreSQL's isolationtester.
//!
//! ```text
//! setup    { CREATE TABLE t (id int); }
//! teardown { DROP TABLE t; }
//! session s1
//! setup    { BEGIN; }
//! step w   { INSERT INTO t VALUES (1); }
//! step c   { COMMIT; }
//! permutation w c
//! ```
//! The scanner cuts the text into tokens, and the parser makes a [`Spec`] of them, which is what
//! `simdb spec` runs. For every other command, the spec is then turned into plain scripts.
//!
//! Source: `src/test/isolation/specparse.y`.

mod cast;
mod parser;
mod scanner;
mod scenario;

use std::path::Path;
use std::sync::Arc;

use simdb_models::diagnostic::{Diagnostic, SourceFile, Span};
use simdb_models::id::{ClientId, StepId};
use simdb_models::profile::Server;
use simdb_models::script::Script;

pub use self::cast::Cast;
use crate::text::{Source, TextKind};
use crate::{disk, secrets};

/// A whole spec. Its blocks of SQL are lists of the steps of one script.
#[derive(Clone, Debug)]
pub struct Spec {
    /// Holds each statement once. Its order means nothing. The sessions
    /// are its first clients, and the last is the tester's own connection.
    pub statements: Script,
    /// Opens the transaction that the server puts round a block of several statements.
    pub begin: StepId,
    /// Closes that transaction.
    pub commit: StepId,
    /// The query that ends the setup, if one does. The rest is the setup of `statements`.
    pub setup: Block,
    /// Without its DROPs, since each permutation starts afresh.
    pub teardown: Block,
    /// In the order of the file, which is also that of their `ClientId`s.
    pub sessions: Vec<Session>,
    /// Those of the first session, then those of the second, and so on.
    pub steps: Vec<SpecStep>,
    /// The orders to run the steps in. When there are none, every order is meant.
    pub permutations: Vec<Vec<Turn>>,
}

/// The statements between one pair of braces, which are sent as one query.
pub type Block = Vec<StepId>;

/// One connection to the server.
#[derive(Clone, Debug)]
pub struct Session {
    /// As it is written, without its quotes.
    pub name: String,
    /// Runs before the steps of each permutation.
    pub setup: Block,
    /// Runs after them.
    pub teardown: Block,
}

/// A named block, which a permutation can ask for.
#[derive(Clone, Debug)]
pub struct SpecStep {
    /// No other step has it, in any session.
    pub name: String,
    /// The session that sends it.
    pub session: ClientId,
    /// It may hold any number of statements, even none.
    pub block: Block,
    /// Its SQL as the tester prints it.
    pub span: Span,
}

/// One entry of a permutation.
#[derive(Clone, Debug)]
pub struct Turn {
    /// A position in `Spec::steps`.
    pub step: usize,
    /// What stands in brackets after the step's name.
    pub markers: Vec<Marker>,
}

/// Delays the report of a step, so that the output does not depend on timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// `(*)`: it is shown as waiting whether it waits or not.
    Waiting,
    /// `(other)`: not while that step is under way.
    After(usize),
    /// `(other notices n)`: not before that step's session has had so many more notices.
    Notices(usize, usize),
}

/// Reads the spec in a file.
pub fn load(path: &Path) -> Result<Spec, Diagnostic> {
    read(&disk::read(path)?)
}

/// Reads a spec from text. Messages call it by `name`.
pub fn parse(name: &str, text: &str) -> Result<Spec, Diagnostic> {
    read(&disk::source_file(name, text)?)
}

fn read(file: &Arc<SourceFile>) -> Result<Spec, Diagnostic> {
    parser::parse(&secrets::blotted(Source { file, server: Server::Postgres }, TextKind::Sql))
}

pub(crate) fn is_spec(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("spec"))
}

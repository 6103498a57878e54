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
//! Source: `src/test/isolation/specparse.y`.

mod parser;
mod scanner;
mod scenario;

use std::path::Path;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::id::{ClientId, StepId};
use simdb_models::script::Script;

use crate::file::disk;

#[derive(Clone, Debug)]
pub struct Spec {
    /// Holds each statement once, so that it can be bound. Its order means nothing. The sessions
    /// are its first clients, and the last is the tester's own connection.
    pub statements: Script,
    /// For the transaction that the server puts round a block of several statements.
    pub begin: StepId,
    pub commit: StepId,
    /// The query that ends the setup, if one does. The rest is the setup of `statements`.
    pub setup: Block,
    /// Without its DROPs, since each permutation starts afresh.
    pub teardown: Block,
    pub sessions: Vec<Session>,
    /// Those of the first session, then those of the second, and so on.
    pub steps: Vec<SpecStep>,
    /// When there are none, all are meant.
    pub permutations: Vec<Vec<Turn>>,
}

/// The statements between one pair of braces, which are sent as one query.
pub type Block = Vec<StepId>;

#[derive(Clone, Debug)]
pub struct Session {
    pub name: String,
    pub setup: Block,
    pub teardown: Block,
}

#[derive(Clone, Debug)]
pub struct SpecStep {
    pub name: String,
    pub session: ClientId,
    pub block: Block,
    /// Its SQL as the tester prints it.
    pub span: Span,
}

/// One entry of a permutation.
#[derive(Clone, Debug)]
pub struct Turn {
    /// A position in `Spec::steps`.
    pub step: usize,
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

pub fn load(path: &Path) -> Result<Spec, Diagnostic> {
    parser::parse(&disk::read(path)?)
}

pub fn parse(name: &str, text: &str) -> Result<Spec, Diagnostic> {
    parser::parse(&disk::source_file(name, text)?)
}

pub(crate) fn is_spec(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("spec"))
}

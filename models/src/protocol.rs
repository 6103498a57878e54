//! What passes between a client and a modelled server.

use std::sync::Arc;

use crate::error::Failure;
use crate::id::{Origin, RowId, StatementId};
use crate::value::{Row, Value};

/// What a client sends. It sends no other until the [`Reply`] has come.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    /// Who sends it, and for which step. New transactions and rows are named after this.
    pub origin: Origin,
    /// What the server is to do.
    pub command: Command,
    /// The client's variables, by `VariableId`.
    pub variables: Row,
    /// Set only in a serial rerun, which is handed what the run that it is compared with got.
    pub nontransactional: Option<Arc<Nontransactional>>,
}

/// What a client can ask of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// Run this statement of the program.
    Run(StatementId),
    /// The ROLLBACK that a client sends by itself after an error.
    Rollback,
    /// An injected retryable error in place of a statement, with all that follows from a real one.
    Fail,
}

/// What the server sends back when a statement has ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reply {
    /// The statement's answer, or why it has none.
    pub result: Result<Answer, Failure>,
    /// `None` when the statement drew nothing and skipped nothing.
    pub nontransactional: Option<Arc<Nontransactional>>,
}

/// The result of a statement that succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Answer {
    /// The result set. `None` when the statement has none, which is not the same as an empty one.
    pub rows: Option<Arc<[Row]>>,
    /// How many rows it wrote, if it is a statement that counts them.
    pub affected: Option<u64>,
}

/// What a statement got from outside transactions, where no isolation level promises anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Nontransactional {
    /// Sequence values, AUTO_INCREMENT values and the results of `try` locks, in order.
    pub drawn: Vec<Value>,
    /// The rows that SKIP LOCKED passed over.
    pub skipped: Vec<RowId>,
}

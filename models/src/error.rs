//! The ways in which a statement can fail.

use std::fmt;
use std::sync::Arc;

/// An error as the server words it. It is a step's result, not bad input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SqlError {
    /// PostgreSQL's SQLSTATE, or the error number of MySQL and MariaDB.
    pub code: &'static str,
    pub message: Arc<str>,
}

/// The code of a step whose connection went before the reply came.
pub const LOST_CONNECTION: &str = "lost-connection";

impl SqlError {
    pub fn new(code: &'static str, message: impl Into<Arc<str>>) -> SqlError {
        SqlError { code, message: message.into() }
    }
}

/// MariaDB gives 1467 to a victim that was waiting for an AUTO_INCREMENT lock.
pub fn is_deadlock(code: &str) -> bool {
    matches!(code, "40P01" | "1213" | "1467")
}

/// Whether an application should run the whole transaction again.
pub fn is_retryable(code: &str) -> bool {
    matches!(code, "40P01" | "1213" | "40001" | "1020" | LOST_CONNECTION)
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

/// Why a statement, or one computation in it, gave no result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Failure {
    Sql(SqlError),
    /// The model does not know what the server would do with these values. It names the construct,
    /// and the whole run is refused.
    Unmodelled(Arc<str>),
}

impl Failure {
    pub fn sql(code: &'static str, message: impl Into<Arc<str>>) -> Failure {
        Failure::Sql(SqlError::new(code, message))
    }

    pub fn unmodelled(construct: impl Into<Arc<str>>) -> Failure {
        Failure::Unmodelled(construct.into())
    }
}

impl From<SqlError> for Failure {
    fn from(error: SqlError) -> Failure {
        Failure::Sql(error)
    }
}

//! The ways in which a statement can fail.

use std::fmt;
use std::sync::Arc;

/// An error as the server words it. It is a step's result, not bad input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SqlError {
    /// PostgreSQL's SQLSTATE, or the error number of MySQL and MariaDB.
    pub code: &'static str,
    /// The server's text for it. Clients go by the code alone.
    pub message: Arc<str>,
    /// PostgreSQL's DETAIL, where it is modelled and a routine could ask for it.
    pub detail: Option<Arc<String>>,
}

/// The code of a step whose connection went before the reply came.
pub const LOST_CONNECTION: &str = "lost-connection";

impl SqlError {
    /// Takes a SQLSTATE such as `40001`, or an error number such as `1213`.
    pub fn new(code: &'static str, message: impl Into<Arc<str>>) -> SqlError {
        SqlError { code, message: message.into(), detail: None }
    }
}

/// What an error means to a client, whichever server's code it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// The transaction was chosen as the victim of a deadlock.
    Deadlock,
    /// Likewise, while it waited for an AUTO_INCREMENT lock. MariaDB reports that as a failure to
    /// read the counter, which applications do not know to retry.
    AutoIncrementDeadlock,
    /// A concurrent transaction changed what this one read or wants to change.
    SerializationFailure,
    /// A lock was busy, and the statement would not wait or not wait longer.
    LockNotAvailable,
    /// The transaction has failed already or is read-only, so the statement did not run.
    RefusedByTransaction,
    /// The connection went before the reply came, or the server closed it with the reply.
    LostConnection,
    /// Any other error, such as a duplicate key. It follows from the statement and the data.
    Other,
}

/// Whether the server has ended the transaction by the time it reports the error. Unless it ends the
/// session, PostgreSQL keeps a failed transaction until the client rolls it back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Transaction {
    Kept,
    RolledBack,
}

#[rustfmt::skip]
const CODES: [(&str, ErrorClass, Transaction); 14] = [
    ("40P01",         ErrorClass::Deadlock,              Transaction::Kept),
    ("1213",          ErrorClass::Deadlock,              Transaction::RolledBack),
    ("3058",          ErrorClass::Deadlock,              Transaction::Kept),
    ("1467",          ErrorClass::AutoIncrementDeadlock, Transaction::RolledBack),
    ("40001",         ErrorClass::SerializationFailure,  Transaction::Kept),
    ("1020",          ErrorClass::SerializationFailure,  Transaction::RolledBack),
    ("55P03",         ErrorClass::LockNotAvailable,      Transaction::Kept),
    ("3572",          ErrorClass::LockNotAvailable,      Transaction::Kept),
    ("1205",          ErrorClass::LockNotAvailable,      Transaction::Kept),
    ("25P02",         ErrorClass::RefusedByTransaction,  Transaction::Kept),
    ("25006",         ErrorClass::RefusedByTransaction,  Transaction::Kept),
    ("1792",          ErrorClass::RefusedByTransaction,  Transaction::Kept),
    ("25P04",         ErrorClass::LostConnection,        Transaction::RolledBack),
    (LOST_CONNECTION, ErrorClass::LostConnection,        Transaction::Kept),
];

impl ErrorClass {
    /// The class of a SQLSTATE or an error number.
    pub fn of(code: &str) -> ErrorClass {
        CODES.iter().find(|row| row.0 == code).map_or(ErrorClass::Other, |row| row.1)
    }

    /// Whether the transaction was a deadlock's victim.
    pub fn is_deadlock(self) -> bool {
        matches!(self, ErrorClass::Deadlock | ErrorClass::AutoIncrementDeadlock)
    }

    /// Whether an application should run the whole transaction again.
    pub fn is_retryable(self) -> bool {
        use ErrorClass::{Deadlock, LostConnection, SerializationFailure};
        matches!(self, Deadlock | SerializationFailure | LostConnection)
    }
}

/// Whether this code tells the client that the server has rolled back its whole transaction. A lost
/// connection tells it nothing.
pub fn rolls_back_transaction(code: &str) -> bool {
    CODES.iter().any(|row| row.0 == code && row.2 == Transaction::RolledBack)
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

/// Why a statement, or one computation in it, gave no result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Failure {
    /// The server would answer with this error, and the run goes on.
    Sql(SqlError),
    /// The model does not know what the server would do with these values. It names the construct,
    /// and the whole run is refused.
    Unmodelled(Arc<str>),
}

impl Failure {
    /// A failure with the server's own code and message.
    pub fn sql(code: &'static str, message: impl Into<Arc<str>>) -> Failure {
        Failure::Sql(SqlError::new(code, message))
    }

    /// A refusal. `construct` completes the sentence "simdb does not model …".
    pub fn unmodelled(construct: impl Into<Arc<str>>) -> Failure {
        Failure::Unmodelled(construct.into())
    }
}

impl From<SqlError> for Failure {
    fn from(error: SqlError) -> Failure {
        Failure::Sql(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codes_that(test: impl Fn(&str) -> bool) -> Vec<&'static str> {
        CODES.iter().map(|row| row.0).filter(|code| test(code)).collect()
    }

    #[test]
    fn each_servers_code_for_one_cause_has_the_same_class() {
        for (postgres, innodb, class) in [
            ("40P01", "1213", ErrorClass::Deadlock),
            ("40001", "1020", ErrorClass::SerializationFailure),
            ("55P03", "3572", ErrorClass::LockNotAvailable),
            ("25006", "1792", ErrorClass::RefusedByTransaction),
            ("23505", "1062", ErrorClass::Other),
        ] {
            assert_eq!([postgres, innodb].map(ErrorClass::of), [class; 2]);
        }
    }

    #[test]
    fn only_deadlocks_serialization_failures_and_lost_connections_are_retried() {
        let retried = codes_that(|code| ErrorClass::of(code).is_retryable());
        assert_eq!(retried, ["40P01", "1213", "3058", "40001", "1020", "25P04", LOST_CONNECTION]);
        assert!(!ErrorClass::Other.is_retryable());
    }

    #[test]
    fn a_deadlock_on_the_auto_increment_lock_is_a_deadlock_that_nobody_retries() {
        let class = ErrorClass::of("1467");
        assert!(class.is_deadlock() && !class.is_retryable());
    }

    #[test]
    fn postgres_rolls_the_transaction_back_only_when_it_ends_the_session() {
        assert_eq!(codes_that(rolls_back_transaction), ["1213", "1467", "1020", "25P04"]);
        assert!(!rolls_back_transaction("1062"));
    }
}

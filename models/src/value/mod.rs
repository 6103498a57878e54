//! SQL values and their types.

mod types;

use std::cmp::Ordering;
use std::sync::Arc;

pub use types::{Collation, EnumType, Type};

use crate::target::Server;

/// The values of one row, in column order.
pub type Row = Arc<[Value]>;

/// A value holds all that printing it needs. `==` and `Ord` tell apart whatever prints differently
/// (1.0 and 1.00, 'a' and 'A'); SQL's comparison is [`Value::compare`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Null,
    /// On MySQL and MariaDB it prints and computes as 1 or 0.
    Bool(bool),
    Int(i64),
    Text(Arc<str>),
    Array(Arc<[Value]>),
    /// What PostgreSQL's functions without a result give. It prints as nothing, and is not NULL.
    Void,
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// The value as a condition; `None` is SQL's unknown.
    pub fn truth(&self) -> Option<bool> {
        match self {
            Value::Bool(truth) => Some(*truth),
            Value::Int(number) => Some(*number != 0),
            _ => None,
        }
    }

    /// SQL's order of two values of comparable types. NULL equals NULL and precedes all else; three-
    /// valued logic and NULLS LAST are the caller's.
    pub fn compare(&self, other: &Value, _collation: Collation) -> Ordering {
        self.cmp(other)
    }

    /// What the server's text protocol sends.
    pub fn to_text(&self, _server: Server) -> Option<String> {
        todo!()
    }

    /// A literal that the server reads back as this value.
    pub fn to_sql(&self, _server: Server) -> String {
        todo!()
    }
}

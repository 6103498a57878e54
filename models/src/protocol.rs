//! What passes between a client and a modelled server.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;

use crate::error::Failure;
use crate::id::{Origin, RowId, StatementId};
use crate::sql::Moment;
use crate::value::{NOW, Row, Type, Value};

/// What a client sends. It sends no other until the [`Reply`] has come.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    /// Who sends it, and for which step. New transactions and rows are named after this.
    pub origin: Origin,
    /// What the server is to do.
    pub command: Command,
    /// The client's variables, by `VariableId`.
    pub variables: Row,
    /// What the clock and chance have in store for the statement.
    pub surroundings: Surroundings,
    /// Set only in a serial rerun, which is handed what the run that it is compared with got.
    pub nontransactional: Option<Arc<Nontransactional>>,
}

/// What a statement gets from outside the database. An engine has no clock and draws no lots, so
/// whoever drives it decides both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Surroundings {
    /// When the transaction and the statement began.
    pub clock: Readings,
    /// The first uuids that the statement draws. Any others are made from its origin.
    pub uuids: Option<Arc<[Value]>>,
    /// The scenario could tell one value of `random()` from another, so a call of it is refused.
    pub chance_decides: bool,
}

/// What a statement reads of the clock, in microseconds after [`NOW`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Readings {
    /// When the transaction began.
    pub transaction: i64,
    /// When the statement began.
    pub statement: i64,
    /// How much later than that the statement last went on.
    pub delay: i64,
}

impl Readings {
    /// Those of a statement that begins a transaction at this instant.
    pub fn at(instant: i64) -> Readings {
        Readings { transaction: instant, statement: instant, delay: 0 }
    }

    /// One of them as a value of this type. Digits that the type lacks are cut off, not rounded.
    pub fn timestamp(self, moment: Moment, ty: &Type) -> Value {
        let (digits, zoned) = match *ty {
            Type::Timestamp { digits, zoned } => (digits, zoned),
            _ => (6, false),
        };
        let micros = match moment {
            Moment::Transaction => self.transaction,
            Moment::Statement | Moment::Call => self.statement,
        };
        let micros = micros - micros.rem_euclid(10_i64.pow(6 - u32::from(digits)));
        let at = NOW.saturating_add(SignedDuration::from_micros(micros));
        Value::Timestamp { at, digits, zoned }
    }
}

impl Nontransactional {
    /// Keeps the delay with which a time is stored, and gives it back.
    pub fn note_delay(&mut self, delay: Value) -> Value {
        self.delay = delay.as_integer().unwrap_or(0) as i64;
        delay
    }
}

impl Request {
    /// A request under a clock that stands still.
    pub fn new(origin: Origin, command: Command, variables: Row) -> Request {
        let surroundings = Surroundings::default();
        Request { origin, command, variables, surroundings, nontransactional: None }
    }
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
    /// How many uuids it drew.
    pub uuids: u32,
    /// The [`Readings::delay`] of the last time that it stored.
    pub delay: i64,
    /// How long it slept.
    pub slept: Duration,
    /// Its transaction was rolled back as a deadlock's victim, though the reply says success.
    pub silent_victim: bool,
    /// A routine handled an error that another client caused, which no serial run can repeat.
    pub handled_contention: bool,
}

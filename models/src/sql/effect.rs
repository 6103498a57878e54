//! The functions that an engine must compute itself, because they use the session or the server.

use crate::id::{RoutineId, SequenceId};

/// The functions whose result does not follow from their arguments, or that change something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// `nextval`, which draws from the sequence for good, even if the transaction rolls back.
    NextValue(SequenceId),
    /// `currval`: what this session last drew from the sequence.
    CurrentValue(SequenceId),
    /// `setval`. It takes the value and, optionally, whether that counts as drawn.
    SetValue(SequenceId),
    /// `lastval()`: what this session last drew from any sequence.
    LastValue,
    /// MySQL's `LAST_INSERT_ID()`. With an argument, it also sets what the next call gives.
    LastInsertId,
    /// A uuid that no other call gives.
    RandomUuid,
    /// `pg_sleep` and `SLEEP`. It takes a number of seconds.
    Sleep,
    /// For [`Moment::Call`](super::Moment::Call): the microseconds since the statement began. No SQL asks for it directly.
    CurrentTime,
    /// `pg_advisory_lock` and its relatives. The key is one or two numbers.
    AdvisoryLock {
        /// Whether other sessions may hold the key in shared mode too.
        shared: bool,
        /// Whether the transaction's end frees it, as with the `xact` forms. Otherwise the session
        /// keeps it.
        until_commit: bool,
        /// False for the `try` forms, which answer whether they got the lock.
        wait: bool,
    },
    /// `pg_advisory_unlock`, which frees one of the session's holds on a key.
    AdvisoryUnlock {
        /// Whether the hold to free is a shared one.
        shared: bool,
    },
    /// `pg_advisory_unlock_all`, which frees every key that the session holds.
    AdvisoryUnlockAll,
    /// Reads a setting, as `current_setting` and `@@name` do.
    Setting(Setting),
    /// Calls a function that the setup defines. One that returns a set gives an array.
    Call {
        /// The function.
        routine: RoutineId,
        /// What it promises, by which a planner knows whether a call can bound an index scan.
        volatility: Volatility,
    },
}

/// A setting that a statement can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    /// `transaction_isolation`, on every server.
    Isolation,
    /// PostgreSQL's `default_transaction_isolation`.
    DefaultIsolation,
    /// `@@autocommit`, on MySQL and MariaDB.
    Autocommit,
}

/// What a PostgreSQL function promises. MySQL's and MariaDB's are volatile unless DETERMINISTIC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Volatility {
    /// The result follows from the arguments.
    Immutable,
    /// Its statements use the snapshot of the query that called it, and may not write or lock.
    Stable,
    /// At READ COMMITTED each of its statements takes a new snapshot.
    #[default]
    Volatile,
}

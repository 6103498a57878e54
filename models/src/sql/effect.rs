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
    /// MySQL's `ROW_COUNT()`: how many rows the session's previous statement changed.
    RowCount,
    /// Reads MySQL's `@name`. It takes the name, in lower case.
    UserVariable(VariableKind),
    /// `@name := value`. It takes the name and the value, and gives the value.
    SetUserVariable,
    /// MySQL's DO. It has its arguments computed, and is true.
    Discard,
    /// MySQL's `GET_LOCK` and its relatives.
    NamedLock(NamedLockCall),
    /// A uuid that no other call gives.
    RandomUuid,
    /// `random()`. It is refused if its value could decide anything, so any value will do.
    RandomNumber,
    /// `current_query()`: the text of the client's statement.
    CurrentQuery,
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
    /// `pg_notify`. It takes the channel and the payload.
    Notify,
    /// `xmax <> 0` of the row that RETURNING is on: whether an upsert found it there.
    HasXmax,
    /// `pg_backend_pid()`.
    BackendPid,
    /// `pg_trigger_depth()`: how many triggers are running, counting those of foreign keys.
    TriggerDepth,
    /// `uuidv7`. It takes the time.
    TimeOrderedUuid,
    /// `current_setting` of an application's own setting. It takes the name, and whether that may be missing.
    CustomSetting,
    /// `set_config` of one. It takes the name, the value, and whether that lasts only for the transaction.
    SetCustomSetting,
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

impl Effect {
    /// Whether it only reads the session, so that a second call in a row gives the same.
    pub fn reads_session(self) -> bool {
        matches!(
            self,
            Effect::Setting(_)
                | Effect::RowCount
                | Effect::UserVariable(_)
                | Effect::TriggerDepth
                | Effect::CurrentQuery
        )
    }
}

/// What a statement takes a user variable to hold. A server decides that when it prepares the statement,
/// and simdb before the run, so a value of another kind is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VariableKind {
    /// Nothing sets it, so it is NULL.
    Unset,
    /// A signed or an unsigned integer.
    Integer,
    /// An exact number with a fraction.
    Decimal,
    /// An approximate number.
    Float,
    /// A string. Dates, times and JSON are kept so too.
    Text,
    /// A binary string.
    Bytes,
}

/// The functions on the locks that an application names itself. They belong to the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NamedLockCall {
    /// `GET_LOCK`. It takes the name, and the seconds to wait.
    Get,
    /// `RELEASE_LOCK`, which frees one of the session's holds on a name.
    Release,
    /// `RELEASE_ALL_LOCKS`, which gives the number of holds that it freed.
    ReleaseAll,
    /// `IS_FREE_LOCK`.
    IsFree,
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

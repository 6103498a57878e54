//! The server's errors, with its codes and its words.

use simdb_models::error::SqlError;

use super::flavor::KeyViolation;

pub fn concurrent_update() -> SqlError {
    SqlError::new("40001", "could not serialize access due to concurrent update")
}

pub fn concurrent_delete() -> SqlError {
    SqlError::new("40001", "could not serialize access due to concurrent delete")
}

pub fn dangerous_structure() -> SqlError {
    let message = "could not serialize access due to read/write dependencies among transactions";
    SqlError::new("40001", message)
}

pub fn deadlock() -> SqlError {
    SqlError::new("40P01", "deadlock detected")
}

pub fn lock_timeout() -> SqlError {
    SqlError::new("55P03", "canceling statement due to lock timeout")
}

pub fn statement_timeout() -> SqlError {
    SqlError::new("57014", "canceling statement due to statement timeout")
}

pub fn transaction_timeout() -> SqlError {
    SqlError::new("25P04", "terminating connection due to transaction timeout")
}

pub fn row_busy(table: &str) -> SqlError {
    SqlError::new("55P03", format!("could not obtain lock on row in relation \"{table}\""))
}

pub fn table_busy(table: &str) -> SqlError {
    SqlError::new("55P03", format!("could not obtain lock on relation \"{table}\""))
}

pub fn in_failed_transaction() -> SqlError {
    let message = "current transaction is aborted, commands ignored until end of transaction block";
    SqlError::new("25P02", message)
}

pub fn outside_transaction(command: &str) -> SqlError {
    SqlError::new("25P01", format!("{command} can only be used in transaction blocks"))
}

pub fn too_late(message: &'static str) -> SqlError {
    SqlError::new("25001", message)
}

pub fn read_only(command: &str) -> SqlError {
    SqlError::new("25006", format!("cannot execute {command} in a read-only transaction"))
}

pub fn no_savepoint(name: &str) -> SqlError {
    SqlError::new("3B001", format!("savepoint \"{name}\" does not exist"))
}

pub fn not_null(table: &str, column: &str) -> SqlError {
    let what = format!("null value in column \"{column}\" of relation \"{table}\"");
    SqlError::new("23502", format!("{what} violates not-null constraint"))
}

pub fn check_violation(table: &str, check: &str) -> SqlError {
    let message = format!("new row for relation \"{table}\" violates check constraint \"{check}\"");
    SqlError::new("23514", message)
}

pub fn duplicate_key(index: &str) -> SqlError {
    SqlError::new("23505", format!("duplicate key value violates unique constraint \"{index}\""))
}

pub fn deferrable_arbiter() -> SqlError {
    let what = "deferrable unique constraints/exclusion constraints";
    SqlError::new("55000", format!("ON CONFLICT does not support {what} as arbiters"))
}

pub fn affected_twice(command: &str) -> SqlError {
    SqlError::new("21000", format!("{command} command cannot affect row a second time"))
}

/// `what` is "updated" or "deleted".
pub fn changed_by_trigger(what: &str) -> SqlError {
    let cause = "was already modified by an operation triggered by the current command";
    SqlError::new("27000", format!("tuple to be {what} {cause}"))
}

pub fn not_volatile(command: &str) -> SqlError {
    SqlError::new("0A000", format!("{command} is not allowed in a non-volatile function"))
}

pub fn invalid_termination() -> SqlError {
    SqlError::new("2D000", "invalid transaction termination")
}

pub fn missing_parent(child: &str, key: &str) -> SqlError {
    let what = format!("insert or update on table \"{child}\"");
    SqlError::new("23503", format!("{what} violates foreign key constraint \"{key}\""))
}

pub fn still_referenced(parent: &str, child: &str, key: &str, violation: KeyViolation) -> SqlError {
    let KeyViolation { code, violated } = violation;
    let constraint = format!("{violated} \"{key}\" on table \"{child}\"");
    SqlError::new(code, format!("update or delete on table \"{parent}\" violates {constraint}"))
}

pub fn no_constraint(name: &str) -> SqlError {
    SqlError::new("42704", format!("constraint \"{name}\" does not exist"))
}

pub fn not_deferrable(name: &str) -> SqlError {
    SqlError::new("42809", format!("constraint \"{name}\" is not deferrable"))
}

pub fn sequence_exhausted(sequence: &str, end: &str, limit: i64) -> SqlError {
    let message = format!("nextval: reached {end} value of sequence \"{sequence}\" ({limit})");
    SqlError::new("2200H", message)
}

pub fn outside_sequence(sequence: &str, value: i64, (min, max): (i64, i64)) -> SqlError {
    let what = format!("value {value} is out of bounds for sequence \"{sequence}\"");
    SqlError::new("22003", format!("setval: {what} ({min}..{max})"))
}

pub fn nothing_drawn(what: &str) -> SqlError {
    SqlError::new("55000", format!("{what} is not yet defined in this session"))
}

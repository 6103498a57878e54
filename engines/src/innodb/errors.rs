//! The servers' errors, in their own words. Where a server names the database, these leave it out.

use simdb_models::error::{Failure, SqlError};
use simdb_models::id::ColumnId;
use simdb_models::schema::{CheckConstraint, Column, ForeignKey, ReferentialAction, Schema, Table};
use simdb_models::sql::Timeout;
use simdb_models::value::Value;

use super::Innodb;
use super::flavor::{CheckError, LockNames, NowaitError, StatementTimer};
use super::layout::IndexLayout;
use super::metadata::Denial;
use crate::exec::Stop;

const CHANGED: &str = "1020";
const DUPLICATE: &str = "1062";
const LOCK_WAIT_TIMEOUT: &str = "1205";
const HAS_CHILD: &str = "1451";
const NO_PARENT: &str = "1452";
const CASCADE_DUPLICATE: &str = "1761";
const STATEMENT_TIMEOUT: &str = "1969";

/// Whether the error takes the whole transaction with it, and not just the statement.
pub fn ends_transaction(model: &Innodb, failure: &Failure) -> bool {
    matches!(failure, Failure::Sql(error) if error.code == CHANGED)
        || (is_lock_wait_timeout(failure) && model.program.profile.settings().rollback_on_timeout)
}

/// Whether it ends the client's whole statement, past every handler.
pub fn is_kill(error: &SqlError) -> bool {
    [STATEMENT_TIMEOUT, "3024"].contains(&error.code)
}

/// Whether no handler in a function or a trigger can catch it. Source: `THD::is_fatal_sub_stmt_error`.
pub fn is_fatal_inside(error: &SqlError) -> bool {
    [LOCK_WAIT_TIMEOUT, CHANGED].contains(&error.code)
}

pub fn is_missing_table(error: &SqlError) -> bool {
    error.code == "1146"
}

pub fn is_lock_wait_timeout(failure: &Failure) -> bool {
    matches!(failure, Failure::Sql(error) if error.code == LOCK_WAIT_TIMEOUT)
}

/// Whether IGNORE skips the row and goes on.
pub fn is_ignorable(error: &SqlError) -> bool {
    [DUPLICATE, HAS_CHILD, NO_PARENT, CASCADE_DUPLICATE].contains(&error.code)
}

pub fn deadlock() -> SqlError {
    SqlError::new("1213", "Deadlock found when trying to get lock; try restarting transaction")
}

/// What MariaDB reports if a wait fails while it reserves values. Source: `handler::update_auto_increment`.
pub fn counter_unread() -> SqlError {
    SqlError::new("1467", "Failed to read auto-increment value from storage engine")
}

pub fn timed_out(model: &Innodb, timeout: Timeout) -> SqlError {
    match (timeout, model.flavor.statement_timer) {
        (Timeout::Statement, StatementTimer::MaxExecutionTime) => SqlError::new(
            "3024",
            "Query execution was interrupted, maximum statement execution time exceeded",
        ),
        (Timeout::Statement, StatementTimer::MaxStatementTime) => SqlError::new(
            STATEMENT_TIMEOUT,
            "Query execution was interrupted (max_statement_time exceeded)",
        ),
        _ => SqlError::new(
            LOCK_WAIT_TIMEOUT,
            "Lock wait timeout exceeded; try restarting transaction",
        ),
    }
}

/// What a timeout becomes when the wait was for AUTO_INCREMENT values.
pub fn while_reserving(stop: Stop) -> Stop {
    match stop {
        Stop::Failed(Failure::Sql(error))
            if [LOCK_WAIT_TIMEOUT, STATEMENT_TIMEOUT].contains(&error.code) =>
        {
            counter_unread().into()
        }
        other => other,
    }
}

pub fn sleep_argument() -> SqlError {
    SqlError::new("1210", "Incorrect arguments to sleep.")
}

pub fn changed(table: &Table) -> SqlError {
    let name = &table.name;
    let message =
        format!("Record has changed since last read in table '{name}'; try restarting transaction");
    SqlError::new(CHANGED, message)
}

pub fn busy(model: &Innodb) -> SqlError {
    match model.flavor.nowait_error {
        NowaitError::LockNowait => SqlError::new(
            "3572",
            "Statement aborted because lock(s) could not be acquired immediately and NOWAIT is set.",
        ),
        NowaitError::LockWaitTimeout => timed_out(model, Timeout::Lock),
    }
}

pub fn read_only() -> SqlError {
    SqlError::new("1792", "Cannot execute statement in a READ ONLY transaction")
}

pub fn transaction_in_progress() -> SqlError {
    let message = "Transaction characteristics can't be changed while a transaction is in progress";
    SqlError::new("1568", message)
}

pub fn no_savepoint(name: &str) -> SqlError {
    SqlError::new("1305", format!("SAVEPOINT {name} does not exist"))
}

pub fn null(column: &Column) -> SqlError {
    SqlError::new("1048", format!("Column '{}' cannot be null", column.name))
}

pub fn no_default(column: &Column) -> SqlError {
    SqlError::new("1364", format!("Field '{}' doesn't have a default value", column.name))
}

pub fn check(model: &Innodb, table: &Table, check: &CheckConstraint) -> SqlError {
    let (check, table) = (&check.name, &table.name);
    match model.flavor.check_error {
        CheckError::Violated => {
            SqlError::new("3819", format!("Check constraint '{check}' is violated."))
        }
        CheckError::ConstraintFailed => {
            SqlError::new("4025", format!("CONSTRAINT `{check}` failed for `{table}`"))
        }
    }
}

pub fn duplicate(model: &Innodb, index: &IndexLayout, key: &[Value]) -> SqlError {
    let values = key[..index.declared].iter().filter_map(|value| value.to_text(model.server()));
    let entry = values.collect::<Vec<_>>().join("-");
    let name = match model.flavor.qualifies_key_names {
        true => format!("{}.{}", model.schema().table(index.table).name, index.name),
        false => index.name.clone(),
    };
    SqlError::new(DUPLICATE, format!("Duplicate entry '{entry}' for key '{name}'"))
}

/// The value is known only to the writer who ran into it.
pub fn duplicate_in_new_index(index: &IndexLayout) -> SqlError {
    SqlError::new("1859", format!("Duplicate entry for key '{}'", index.name))
}

/// What a duplicate becomes when a cascade runs into it.
pub fn in_cascade(error: SqlError, parent: &Table, child: &Table) -> SqlError {
    if error.code != DUPLICATE {
        return error;
    }
    let (parent, child) = (&parent.name, &child.name);
    let message = format!(
        "Foreign key constraint for table '{parent}' would lead to a duplicate entry in table '{child}'"
    );
    SqlError::new(CASCADE_DUPLICATE, message)
}

pub fn no_parent(schema: &Schema, child: &Table, key: &ForeignKey) -> SqlError {
    SqlError::new(NO_PARENT, violation("add or update a child", schema, child, key))
}

pub fn has_child(schema: &Schema, child: &Table, key: &ForeignKey) -> SqlError {
    SqlError::new(HAS_CHILD, violation("delete or update a parent", schema, child, key))
}

fn violation(operation: &str, schema: &Schema, child: &Table, key: &ForeignKey) -> String {
    let names = |table: &Table, columns: &[ColumnId]| {
        let quoted = columns.iter().map(|column| format!("`{}`", table.column(*column).name));
        quoted.collect::<Vec<_>>().join(", ")
    };
    let action = |event: &str, action| match action {
        ReferentialAction::Cascade => format!(" ON {event} CASCADE"),
        ReferentialAction::SetNull => format!(" ON {event} SET NULL"),
        _ => String::new(),
    };
    let parent = schema.table(key.parent);
    format!(
        "Cannot {operation} row: a foreign key constraint fails (`{}`, CONSTRAINT `{}` FOREIGN KEY ({}) \
         REFERENCES `{}` ({}){}{})",
        child.name,
        key.name,
        names(child, &key.columns),
        parent.name,
        names(parent, &key.parent_columns),
        action("DELETE", key.on_delete),
        action("UPDATE", key.on_update),
    )
}

/// The error of a wait for a name that has failed.
pub fn denied(model: &Innodb, denial: Denial) -> SqlError {
    match denial {
        Denial::TimedOut(timeout) => timed_out(model, timeout),
        Denial::Deadlock | Denial::Queued => deadlock(),
    }
}

pub fn named_lock_deadlock(model: &Innodb) -> SqlError {
    if !model.flavor.sql_layer.named_locks_rank_below_ddl {
        return deadlock();
    }
    let message = "Deadlock found when trying to get user-level lock; try rolling back \
                   transaction/releasing locks and restarting lock acquisition.";
    SqlError::new("3058", message)
}

pub fn no_lock_name() -> SqlError {
    SqlError::new("3057", "Incorrect user-level lock name")
}

pub fn long_lock_name(model: &Innodb) -> SqlError {
    match model.flavor.sql_layer.lock_names {
        LockNames::Folded => {
            SqlError::new("4163", "User-level lock name should not exceed 64 characters.")
        }
        LockNames::Exact => SqlError::new("1059", "Identifier name is too long"),
    }
}

pub fn not_prepared(name: &str) -> SqlError {
    SqlError::new("1243", format!("Unknown prepared statement handler ({name}) given to EXECUTE"))
}

pub fn not_locked(name: &str) -> SqlError {
    SqlError::new("1100", format!("Table '{name}' was not locked with LOCK TABLES"))
}

pub fn locked_for_reading(name: &str) -> SqlError {
    SqlError::new(
        "1099",
        format!("Table '{name}' was locked with a READ lock and can't be updated"),
    )
}

pub fn definition_changed() -> SqlError {
    SqlError::new("1412", "Table definition has changed, please retry transaction")
}

/// `option` is ALGORITHM or LOCK.
pub fn unsupported_alter(option: &str, has_reason: bool) -> SqlError {
    let code = if has_reason { "1846" } else { "1845" };
    SqlError::new(code, format!("This {option} is not supported for this operation."))
}

pub fn instant_with_lock() -> SqlError {
    SqlError::new("1221", "Incorrect usage of ALGORITHM=INSTANT and LOCK=NONE/SHARED/EXCLUSIVE")
}

/// ALTER TABLE has numbers of its own for some values that do not fit. Source: `Copy_field`.
pub fn while_copying(model: &Innodb, failure: Failure) -> Failure {
    match failure {
        Failure::Sql(error) if error.code == "1406" => SqlError { code: "1265", ..error }.into(),
        Failure::Sql(error)
            if error.code == "1366" && model.flavor.sql_layer.copies_bad_number_as_1292 =>
        {
            SqlError { code: "1292", ..error }.into()
        }
        other => other,
    }
}

pub fn null_in_alter(column: &Column, row_number: usize, names_no_column: bool) -> SqlError {
    match names_no_column {
        true => SqlError::new("1138", "Invalid use of NULL value"),
        false => SqlError::new(
            "1265",
            format!("Data truncated for column '{}' at row {row_number}", column.name),
        ),
    }
}

pub fn table_in_use(table: &Table) -> SqlError {
    let message = format!(
        "Can't update table '{}' in stored function/trigger because it is already used by statement which \
         invoked this stored function/trigger.",
        table.name
    );
    SqlError::new("1442", message)
}

pub fn recursive_function() -> SqlError {
    SqlError::new("1424", "Recursive stored functions and triggers are not allowed.")
}

pub fn result_from_function() -> SqlError {
    SqlError::new("1415", "Not allowed to return a result set from a function or a trigger")
}

pub fn commit_in_function() -> SqlError {
    SqlError::new(
        "1422",
        "Explicit or implicit commit is not allowed in stored function or trigger.",
    )
}

pub fn too_many_parts() -> Failure {
    Failure::unmodelled(format!("more than {} statements of routines in one statement", u16::MAX))
}

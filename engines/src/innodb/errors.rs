//! The servers' errors, in their own words. Where a server names the database, these leave it out.

use simdb_models::error::{Failure, SqlError};
use simdb_models::id::ColumnId;
use simdb_models::schema::{CheckConstraint, Column, ForeignKey, ReferentialAction, Schema, Table};
use simdb_models::sql::Timeout;
use simdb_models::value::Value;

use super::Innodb;
use super::flavor::{CheckError, NowaitError, StatementTimer};
use super::layout::IndexLayout;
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

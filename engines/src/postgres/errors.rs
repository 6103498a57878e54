//! The server's errors, with its codes and its words.

use simdb_models::error::SqlError;
use simdb_models::value::Type;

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

pub fn result_type_changed() -> SqlError {
    SqlError::new("0A000", "cached plan must not change result type")
}

/// The server also gives the parameter's number.
pub fn parameter_type_changed(given: &Type, planned: &Type) -> SqlError {
    SqlError::new(
        "42804",
        format!(
            "type of parameter ({given}) does not match that when preparing the plan ({planned})"
        ),
    )
}

pub fn not_prepared(name: &str) -> SqlError {
    SqlError::new("26000", format!("prepared statement \"{name}\" does not exist"))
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

/// The keywords that a name cannot be without quotes. Source: `pg_get_keywords()`, all but the unreserved.
const KEYWORDS: &str = "all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both case \
    cast char character check coalesce collate collation column concurrently constraint create cross \
    current_catalog current_date current_role current_schema current_time current_timestamp current_user dec \
    decimal default deferrable desc distinct do else end except exists extract false fetch float for foreign \
    freeze from full grant greatest group grouping having ilike in initially inner inout int integer intersect \
    interval into is isnull join json json_array json_arrayagg json_exists json_object json_objectagg json_query \
    json_scalar json_serialize json_table json_value lateral leading least left like limit localtime \
    localtimestamp merge_action national natural nchar none normalize not notnull null nullif numeric offset on \
    only or order out outer overlaps overlay placing position precision primary real references returning right \
    row select session_user setof similar smallint some substring symmetric system_user table tablesample then \
    time timestamp to trailing treat trim true union unique user using values varchar variadic verbose when where \
    window with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot \
    xmlserialize xmltable";

/// The DETAIL of a duplicate key in these columns. Source: `BuildIndexValueDescription`, `quote_identifier`.
pub fn key_exists(columns: &[&str], values: &[String]) -> String {
    let written = |name: &&str| {
        let is_plain = !name.starts_with(|first: char| first.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '_')
            && !KEYWORDS.split(' ').any(|keyword| keyword == *name);
        if is_plain { name.to_string() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
    };
    format!(
        "Key ({})=({}) already exists.",
        Vec::from_iter(columns.iter().map(written)).join(", "),
        values.join(", ")
    )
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

pub fn subtransaction_active(verb: &str) -> SqlError {
    SqlError::new("2D000", format!("cannot {verb} while a subtransaction is active"))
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

pub fn bad_restart(value: i64, relation: &str, limit: i64) -> SqlError {
    SqlError::new("22023", format!("RESTART value ({value}) cannot be {relation} ({limit})"))
}

pub fn unknown_setting(name: &str) -> SqlError {
    SqlError::new("42704", format!("unrecognized configuration parameter \"{name}\""))
}

pub fn inside_transaction(command: &str) -> SqlError {
    SqlError::new("25001", format!("{command} cannot run inside a transaction block"))
}

pub fn inside_function(command: &str) -> SqlError {
    SqlError::new("25001", format!("{command} cannot be executed from a function"))
}

pub fn domain_violation(domain: &str, check: &str) -> SqlError {
    SqlError::new(
        "23514",
        format!("value for domain {domain} violates check constraint \"{check}\""),
    )
}

pub fn excluded(index: &str) -> SqlError {
    SqlError::new(
        "23P01",
        format!("conflicting key value violates exclusion constraint \"{index}\""),
    )
}

pub fn no_partition(table: &str) -> SqlError {
    SqlError::new("23514", format!("no partition of relation \"{table}\" found for row"))
}

pub fn outside_partition(table: &str) -> SqlError {
    SqlError::new(
        "23514",
        format!("new row for relation \"{table}\" violates partition constraint"),
    )
}

pub fn moved_meanwhile() -> SqlError {
    let message =
        "tuple to be locked was already moved to another partition due to concurrent update";
    SqlError::new("40001", message)
}

pub fn not_supported(message: &'static str) -> SqlError {
    SqlError::new("0A000", message)
}

pub fn pending_triggers(command: &str, table: &str) -> SqlError {
    SqlError::new(
        "55006",
        format!("cannot {command} \"{table}\" because it has pending trigger events"),
    )
}

pub fn not_populated(view: &str) -> SqlError {
    SqlError::new("55000", format!("materialized view \"{view}\" has not been populated"))
}

pub fn contains_nulls(table: &str, column: &str) -> SqlError {
    SqlError::new(
        "23502",
        format!("column \"{column}\" of relation \"{table}\" contains null values"),
    )
}

pub fn violated_by_some_row(table: &str, constraint: &str) -> SqlError {
    SqlError::new("23514", format!("{constraint} of relation \"{table}\" is violated by some row"))
}

pub fn default_partition_violated(table: &str) -> SqlError {
    let what = format!("updated partition constraint for default partition \"{table}\"");
    SqlError::new("23514", format!("{what} would be violated by some row"))
}

pub fn not_unique(index: &str) -> SqlError {
    SqlError::new("23505", format!("could not create unique index \"{index}\""))
}

pub fn not_exclusive(index: &str) -> SqlError {
    SqlError::new("23P01", format!("could not create exclusion constraint \"{index}\""))
}

//! The ways in which a routine names an error.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use simdb_models::routine::Condition;

use crate::syntax::{Cursor, Parsed};

/// Source: PostgreSQL, `errcodes.txt`.
#[rustfmt::skip]
const NAMES: [(&str, &str); 66] = [
    ("feature_not_supported", "0A000"), ("case_not_found", "20000"), ("cardinality_violation", "21000"),
    ("data_exception", "22000"), ("string_data_right_truncation", "22001"),
    ("numeric_value_out_of_range", "22003"), ("null_value_not_allowed", "22004"),
    ("invalid_datetime_format", "22007"), ("datetime_field_overflow", "22008"),
    ("division_by_zero", "22012"), ("invalid_regular_expression", "2201B"),
    ("invalid_parameter_value", "22023"), ("array_subscript_error", "2202E"),
    ("invalid_text_representation", "22P02"), ("integrity_constraint_violation", "23000"),
    ("restrict_violation", "23001"), ("not_null_violation", "23502"),
    ("foreign_key_violation", "23503"), ("unique_violation", "23505"), ("check_violation", "23514"),
    ("exclusion_violation", "23P01"), ("invalid_cursor_state", "24000"),
    ("invalid_transaction_state", "25000"), ("active_sql_transaction", "25001"),
    ("read_only_sql_transaction", "25006"), ("in_failed_sql_transaction", "25P02"),
    ("triggered_data_change_violation", "27000"), ("invalid_authorization_specification", "28000"),
    ("invalid_password", "28P01"), ("dependent_objects_still_exist", "2BP01"),
    ("invalid_transaction_termination", "2D000"), ("invalid_cursor_name", "34000"),
    ("invalid_schema_name", "3F000"), ("transaction_rollback", "40000"),
    ("serialization_failure", "40001"), ("transaction_integrity_constraint_violation", "40002"),
    ("deadlock_detected", "40P01"), ("syntax_error_or_access_rule_violation", "42000"),
    ("insufficient_privilege", "42501"), ("syntax_error", "42601"), ("duplicate_column", "42701"),
    ("ambiguous_column", "42702"), ("undefined_column", "42703"), ("undefined_object", "42704"),
    ("duplicate_object", "42710"), ("duplicate_function", "42723"), ("datatype_mismatch", "42804"),
    ("wrong_object_type", "42809"), ("undefined_function", "42883"), ("undefined_table", "42P01"),
    ("duplicate_schema", "42P06"), ("duplicate_table", "42P07"),
    ("with_check_option_violation", "44000"), ("program_limit_exceeded", "54000"),
    ("object_not_in_prerequisite_state", "55000"), ("object_in_use", "55006"),
    ("lock_not_available", "55P03"), ("operator_intervention", "57000"), ("query_canceled", "57014"),
    ("plpgsql_error", "P0000"), ("raise_exception", "P0001"), ("no_data_found", "P0002"),
    ("too_many_rows", "P0003"), ("assert_failure", "P0004"), ("internal_error", "XX000"),
    ("triggered_action_exception", "09000"),
];

/// A condition of WHEN or RAISE.
pub fn read_postgres(cursor: &mut Cursor) -> Parsed<Condition> {
    let start = *cursor;
    if cursor.eat("sqlstate") {
        return read_state(cursor).map(Condition::State);
    }
    match cursor.name()?.as_str() {
        "others" => Ok(Condition::AnyError),
        name => named(name, start.up_to(cursor)).map(Condition::State),
    }
}

/// What follows `ERRCODE =`: a SQLSTATE or a condition's name, in quotes.
pub fn read_error_code(mut cursor: Cursor) -> Parsed<String> {
    let start = cursor;
    match cursor.string() {
        Ok(text) if cursor.is_empty() => {
            read_state(&mut start.clone()).or_else(|_| named(&text, start))
        }
        _ => Err(start.unmodelled("an ERRCODE that is computed")),
    }
}

/// A condition of MySQL's and MariaDB's DECLARE or SIGNAL.
pub fn read_stored(cursor: &mut Cursor) -> Parsed<Condition> {
    let start = *cursor;
    match cursor.eat_any(&["sqlstate value", "sqlstate", "sqlexception", "not found", "sqlwarning"])
    {
        Some("sqlexception") => Ok(Condition::AnyError),
        Some("not found") => Ok(Condition::NotFound),
        Some("sqlwarning") => Err(start.up_to(cursor).unmodelled("a handler for warnings")),
        Some(_) => read_state(cursor).map(Condition::State),
        None => Ok(Condition::Number(cursor.number::<u16>()?.to_string())),
    }
}

fn read_state(cursor: &mut Cursor) -> Parsed<String> {
    let start = *cursor;
    let is_state = |text: &String| {
        text.len() == 5
            && text.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
    };
    cursor
        .string()
        .ok()
        .filter(is_state)
        .ok_or_else(|| start.expected("a SQLSTATE of five characters"))
}

fn named(name: &str, at: Cursor) -> Parsed<String> {
    let known = NAMES.iter().find(|(known, _)| *known == name);
    known
        .map(|(_, state)| (*state).to_owned())
        .ok_or_else(|| at.unmodelled(format!("the condition `{name}`")))
}

/// An error's code lasts as long as the process, so that errors are cheap to copy. Each is kept once.
pub fn lasting(code: &str) -> &'static str {
    static CODES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut codes = CODES.lock().unwrap_or_else(PoisonError::into_inner);
    let code = codes.get(code).copied().unwrap_or_else(|| code.to_owned().leak());
    codes.insert(code);
    code
}

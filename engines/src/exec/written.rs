//! What both engines work out about a row that a write has made or changed.

use simdb_models::error::SqlError;
use simdb_models::sql::Write;
use simdb_models::value::{Row, Value};

use super::{ExecResult, Executor, holds};

/// The error for the first view WITH CHECK OPTION that the new row would not be in.
pub(crate) fn failed_view_check<'a>(
    x: &mut impl Executor<'a>,
    write: &Write,
    new: &Row,
) -> ExecResult<Option<SqlError>> {
    if write.view_checks.is_empty() {
        return Ok(None);
    }
    let before = x.frame().binding(write.target).cloned();
    x.frame().bind(write.target, new.clone(), None);
    let mut failed = None;
    for check in &write.view_checks {
        if failed.is_none() && !holds(x, [&check.condition])? {
            failed = Some(&check.view);
        }
    }
    match before {
        Some(binding) => x.frame().bind(write.target, binding.row, binding.place),
        None => x.frame().unbind(write.target),
    }
    Ok(failed.map(|view| match x.frame().rules.server.is_postgres() {
        true => {
            SqlError::new("44000", format!("new row violates check option for view \"{view}\""))
        }
        false => SqlError::new("1369", format!("CHECK OPTION failed '{view}'")),
    }))
}

/// Gives RETURNING its OLD and NEW.
pub(crate) fn bind_versions<'a>(
    x: &mut impl Executor<'a>,
    write: &Write,
    old: Option<&Row>,
    new: Option<&Row>,
) {
    if let Some(source) = write.versions {
        let record = |row: Option<&Row>| row.cloned().map_or(Value::Null, Value::Record);
        x.frame().bind(source, Row::from([record(old), record(new)]), None);
    }
}

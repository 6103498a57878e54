//! The settings of the whole server that a file's header gives.

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind, Span};
use simdb_models::profile::{Profile, Settings};
use simdb_models::schema::Schema;
use simdb_models::script::Script;
use simdb_models::sql::{ExprKind, InsertRows, Statement, WriteAction};
use simdb_models::target::Target;
use simdb_models::value::Value;

/// The profile with the header's `settings`, and with its pinned locale unless it has one.
pub fn with_header(mut profile: Profile, script: &Script) -> Result<Profile, Diagnostic> {
    if profile.server().is_postgres() {
        let settings = profile.settings();
        let locale = settings.locale.or(script.header.pins.locale);
        profile = profile.with_settings(Settings { locale, ..settings });
    }
    for (name, value) in &script.header.settings {
        // A file may run on several servers, and only one of them may have the variable.
        let mut engines =
            script.header.engines.iter().filter_map(|it| Target::resolve(it, None).ok());
        let is_for_another = profile.lacks_variable(name)
            && (script.header.engines.is_empty()
                || engines.any(|target| !target.profile.lacks_variable(name)));
        if !is_for_another {
            profile = profile.with_variable(name, value).map_err(|why| Diagnostic {
                kind: DiagnosticKind::Unmodelled,
                ..Diagnostic::at(&place_of(name, script), why)
                    .with_help("docs/sql.md lists the settings that are modelled")
            })?;
        }
    }
    Ok(profile)
}

/// Where the header names a setting. A script that was not read from text has no such place.
fn place_of(name: &str, script: &Script) -> Span {
    let (whole, text) = (Span::whole(&script.file), script.file.text.to_ascii_lowercase());
    let mut places = text.match_indices(name).map(|(at, _)| at);
    let is_in_header = |at: &usize| {
        let line = text[..*at].rsplit('\n').next().unwrap_or_default();
        line.trim_start_matches(['-', ' ', '\t']).starts_with("setting")
    };
    places.find(is_in_header).map_or(whole.slice(0..0), |at| whole.slice(at..at + name.len()))
}

/// Whether NO_AUTO_VALUE_ON_ZERO could change what the statement does.
pub fn may_insert_zero_key(statement: &Statement, schema: &Schema) -> bool {
    statement.as_data().into_iter().flat_map(|data| data.writes()).any(|write| {
        let WriteAction::Insert { columns, rows, .. } = &write.action else { return false };
        let table = schema.table(write.table);
        match (columns.iter().position(|id| table.column(*id).auto_increment), rows) {
            (None, _) => false,
            (Some(_), InsertRows::Query(_)) => true,
            (Some(at), InsertRows::Values(rows)) => rows
                .iter()
                .filter_map(|row| row.get(at)?.as_ref())
                .any(|key| !matches!(key.kind, ExprKind::Literal(Value::Null | Value::Int(1..)))),
        }
    })
}

//! The catalogues of PostgreSQL that migrations and job queues read.
//!
//! Each name leads to a view in the scratch schema, which shows what the scenario would see on a
//! database of its own. The view reads a function, so nothing can write or lock a catalogue through it.

use super::Guard;
use super::lexer::{Token, TokenKind, is_at, is_before};
use super::statement::EXTENSIONS;

/// The recorder's oldest session holds a lock that marks the schema as in use.
const OWN_SESSION: &str = "pid IN (SELECT pid FROM pg_stat_activity \
    WHERE application_name = current_schema() ORDER BY backend_start OFFSET 1)";
const OWN_SCHEMA: &str = "current_schema()::regnamespace";

/// The rows of each, or `None` if a scenario may not read it.
fn rows_of(name: &str, salt: u32) -> Option<String> {
    let own_table = format!("IN (SELECT oid FROM pg_class WHERE relnamespace = {OWN_SCHEMA})");
    let visible = format!("IN ({OWN_SCHEMA}, 'pg_catalog'::regnamespace)");
    let test = match name {
        // The keys of advisory locks were salted.
        "pg_locks" => {
            return Some(format!(
                "SELECT jsonb_populate_record(held, CASE WHEN locktype <> 'advisory' THEN '{{}}' \
                 WHEN objsubid = 1 THEN jsonb_build_object('objid', objid::bigint # {salt}) \
                 ELSE jsonb_build_object('classid', classid::bigint # {salt}) END) \
                 FROM pg_locks held WHERE {OWN_SESSION}"
            ));
        }
        "pg_stat_activity" => OWN_SESSION.to_owned(),
        "pg_extension" => format!("extname = ANY (string_to_array('plpgsql {EXTENSIONS}', ' '))"),
        "pg_class" => format!("relnamespace {visible}"),
        "pg_type" => format!("typnamespace {visible}"),
        "pg_proc" => format!("pronamespace {visible}"),
        "pg_constraint" => format!("connamespace {visible}"),
        "pg_enum" => format!("enumtypid IN (SELECT oid FROM pg_type WHERE typnamespace {visible})"),
        "pg_index" => format!("indrelid {own_table}"),
        "pg_inherits" => format!("inhrelid {own_table}"),
        "pg_trigger" => format!("tgrelid {own_table}"),
        "pg_depend" => "true".to_owned(),
        _ => return None,
    };
    Some(format!("SELECT * FROM {name} WHERE {test}"))
}

impl Guard {
    /// Defines the view for this name, if it is that of such a catalogue.
    pub fn catalog_view(&self, name: &str) -> Option<String> {
        let (rows, scratch) = (rows_of(name, self.salt)?, &self.scratch);
        Some(format!(
            "CREATE FUNCTION {scratch}.simdb_{name}() RETURNS SETOF pg_catalog.{name} \
             LANGUAGE sql STABLE AS $${rows}$$; \
             CREATE VIEW {scratch}.{name} AS SELECT * FROM {scratch}.simdb_{name}()"
        ))
    }

    /// Points a reserved name at its view, and says whether it has one.
    pub(super) fn map_catalog(&self, name: &mut Token) -> bool {
        let has_view = rows_of(&name.value, self.salt).is_some();
        if has_view {
            name.text = format!(" {}.{}", self.scratch, name.value);
        }
        has_view
    }

    /// Maps a name in a string, as in `'shop.orders'::regclass` and `to_regclass('shop.orders')`.
    pub(super) fn map_object_literal(&self, tokens: &mut [Token], at: usize) {
        let is_cast_to = |types| is_at(tokens, at + 2, ":") && is_at(tokens, at + 3, types);
        let is_given_to = |functions| is_before(tokens, at, 2, functions);
        if tokens[at].kind != TokenKind::Text || tokens[at].value.starts_with("pg_catalog") {
            return;
        }
        if is_cast_to("regnamespace") || is_given_to("to_regnamespace") {
            tokens[at].text = format!("'{}'", self.scratch);
        } else if (is_cast_to("regclass regtype regproc")
            || is_given_to("to_regclass to_regtype to_regproc pg_get_serial_sequence"))
            && let Ok(name) = self.tokenize(&tokens[at].value)
            && let [_, dot, last] = &name[..]
            && dot.is(".")
        {
            tokens[at].text = format!("'{}.{}'", self.scratch, last.text.replace('\'', "''"));
        }
    }
}

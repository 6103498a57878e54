//! From the setup's DDL to a [`Schema`].
//!
//! A setup may be a whole dump, of which a scenario uses a few tables. So each statement is applied
//! to drafts that know one another by name, and whatever is not modelled is only remembered, with
//! the ways of touching a table that would meet it. The binder asks for those refusals table by
//! table. A trigger on UPDATE does not stop a scenario that only reads.

mod alter;
mod build;
mod constraint;
mod cursor;
mod draft;
mod link;
mod names;
mod objects;
mod sequence;
mod table;
mod types;

use std::collections::BTreeMap;
use std::rc::Rc;

use cursor::{Cursor, Parsed, name_in};
use draft::{DraftTable, Refusal};
use sequence::Sequences;
use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::id::{SequenceId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::Schema;
use simdb_models::script::Sql;
use simdb_models::value::Type;
use sqlparser::ast::{DataType, ObjectName};
use table::Editor;
use types::TypeName;

use crate::syntax::Text;

const MAX_TABLES: usize = 20_000;

/// Statements that change nothing that a scenario's clients can see: the setup's own settings and
/// transactions, privileges, comments and upkeep.
const INERT_STATEMENTS: [&str; 17] = [
    "set",
    "reset",
    "use",
    "grant",
    "revoke",
    "comment on",
    "security label",
    "analyze",
    "vacuum",
    "begin",
    "start transaction",
    "commit",
    "lock tables",
    "unlock tables",
    "flush",
    "select pg_catalog . set_config",
    "refresh materialized view",
];

/// What CREATE, ALTER and DROP may name. A function matters only where it is called, and the binder
/// refuses it there.
#[rustfmt::skip]
const OBJECTS: [&str; 38] = [
    "table", "index", "sequence", "type", "domain", "view", "trigger", "rule", "foreign table",
    "function", "procedure", "routine", "aggregate", "operator", "cast", "collation", "conversion",
    "schema", "database", "extension", "language", "policy", "publication", "subscription",
    "statistics", "text search", "event", "role", "user", "group", "default privileges", "server",
    "foreign data wrapper", "tablespace", "access method", "transform", "package", "large object",
];

/// One way in which a statement, or a foreign key's action, uses a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Touch {
    Read,
    Insert,
    Update,
    Delete,
}

pub(crate) struct Catalog {
    server: Server,
    /// How many statements were applied.
    age: usize,
    has_rows: bool,
    drafts: BTreeMap<String, DraftTable>,
    sequences: Sequences,
    /// An error stands for a domain whose rules are not modelled.
    types: BTreeMap<String, Parsed<Type>>,
    /// With the refusal of each.
    views: BTreeMap<String, Diagnostic>,
    /// This and the rest are filled by [`Catalog::finish`].
    schema: Schema,
    ids: BTreeMap<String, TableId>,
    refusals: Vec<Vec<Refusal>>,
}

impl Catalog {
    pub fn new(server: Server) -> Catalog {
        Catalog {
            server,
            age: 0,
            has_rows: false,
            drafts: BTreeMap::new(),
            sequences: Sequences::default(),
            types: BTreeMap::new(),
            views: BTreeMap::new(),
            schema: Schema::default(),
            ids: BTreeMap::new(),
            refusals: Vec::new(),
        }
    }

    /// Applies one statement of the setup. It gives `false` for one that works on rows.
    pub fn apply(&mut self, sql: &Sql) -> Result<bool, Diagnostic> {
        self.age += 1;
        let sql = Rc::new(sql.clone());
        let tokens = Text::new(&sql, self.server).tokens()?;
        let mut cursor = Cursor { sql: &sql, server: self.server, tokens: &tokens };
        let whole = cursor;
        if cursor
            .eat_any(&["set global", "set persist", "set @@global .", "set @@persist ."])
            .is_some()
            && !cursor.sees(&["gtid_purged", "gtid_slave_pos"])
        {
            return Err(whole.unmodelled("changing the server's settings"));
        }
        if whole.is_empty() || whole.sees(&INERT_STATEMENTS) {
            return Ok(true);
        }
        match cursor.eat_any(&["create", "alter", "drop", "rename table", "truncate", "do"]) {
            Some("rename table") => cursor.items().into_iter().try_for_each(|mut item| {
                let old = item.object_name()?;
                item.expect("to").and_then(|()| self.rename_table(&old, item))
            })?,
            Some("truncate") if !self.has_rows => {}
            Some("do") => return Err(whole.unmodelled("DO blocks")),
            Some(verb @ ("create" | "alter" | "drop")) => self.define(verb, cursor)?,
            _ => {
                self.note_rows(whole);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn define(&mut self, verb: &str, mut cursor: Cursor) -> Parsed {
        let start = cursor;
        // Such as OR REPLACE and UNIQUE. After a `=` stands MySQL's DEFINER, which may be any word.
        while !cursor.is_empty() && !cursor.sees(&OBJECTS) {
            cursor.eat("=");
            cursor.skip();
        }
        let modifiers = start.up_to(&cursor);
        let has = |words: &[&str]| modifiers.contains(words);
        let Some(kind) = cursor.eat_any(&OBJECTS).filter(|_| !has(&["("])) else {
            return Err(start.expected("TABLE, INDEX or another kind of object"));
        };
        match (verb, kind) {
            ("create", "table") => {
                let name = cursor.clone().object_name()?;
                if has(&["replace"]) && self.drafts.contains_key(&name) {
                    self.drop_table(&name, &cursor)?;
                }
                self.create_table(cursor, has(&["temporary", "temp"]))
            }
            ("create", "index") if has(&["fulltext", "spatial", "vector"]) => Ok(()),
            ("create", "index") => self.create_index(cursor, has(&["unique"])),
            ("create", "sequence") => self.sequences.create(cursor),
            ("create", "type") => self.create_type(cursor),
            ("create", "domain") => self.create_domain(cursor),
            ("create", "view" | "foreign table") => self.create_view(cursor, kind),
            ("create", "trigger" | "rule") => self.create_trigger(cursor, kind),
            ("alter", "table") => self.alter_table(cursor),
            ("alter", "index") => self.alter_index(cursor),
            ("alter", "sequence") => self.sequences.alter(cursor, self.has_rows),
            ("alter", "type" | "domain") => self.alter_type(cursor),
            ("alter", "database" | "role" | "user")
                if cursor.contains(&["default_transaction_isolation"]) =>
            {
                Err(start.unmodelled("changing the default isolation level; use --isolation"))
            }
            ("drop", "index") => self.drop_index(cursor),
            ("drop", "table" | "sequence" | "type" | "domain" | "view" | "trigger" | "rule") => {
                self.drop_objects(cursor, kind)
            }
            _ => Ok(()),
        }
    }

    /// Any table that a statement on rows names may have rows from here on.
    fn note_rows(&mut self, statement: Cursor) {
        self.has_rows = true;
        for (at, token) in statement.tokens.iter().enumerate() {
            let mut rest = Cursor { tokens: &statement.tokens[at..], ..statement };
            if name_in(&token.token, statement.text()).is_some()
                && let Some(table) =
                    rest.object_name().ok().and_then(|name| self.drafts.get_mut(&name))
            {
                table.is_filled = true;
            }
        }
    }

    fn editor(&mut self, name: &str, cursor: &Cursor) -> Parsed<Editor<'_>> {
        if !self.drafts.contains_key(name) {
            let error = cursor.error(format!("there is no table `{name}`"));
            return Err(error.suggest(name, self.drafts.keys().map(String::as_str)));
        }
        let table = self.drafts.get_mut(name).expect("it was just found");
        Ok(Editor { table, sequences: &mut self.sequences, age: self.age, new_indexes: Vec::new() })
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn table(&self, name: &str) -> Option<TableId> {
        self.ids.get(name).copied()
    }

    /// Takes a name as it stands inside `nextval('…')`.
    pub fn sequence(&self, written: &str) -> Option<SequenceId> {
        let position = self.sequences.position(&self.unquoted(written))?;
        self.sequences.all[position].refusal.is_none().then_some(SequenceId(position as u16))
    }

    fn unquoted(&self, written: &str) -> String {
        let part = |part: &str| match part.strip_prefix('"').and_then(|part| part.strip_suffix('"'))
        {
            Some(quoted) => quoted.to_owned(),
            None => part.to_ascii_lowercase(),
        };
        qualified(written.split('.').map(part).collect(), self.server)
    }

    /// Why the scenario may not touch this table in this way, if it may not.
    pub fn refusal(&self, table: TableId, touch: Touch) -> Option<Diagnostic> {
        let found =
            self.refusals[table.index()].iter().find(|refusal| refusal.touches.contains(&touch));
        found.map(|refusal| refusal.diagnostic.clone())
    }

    /// The refusal of a view, or of a sequence that is not modelled, with this name.
    pub fn missing(&self, name: &str) -> Option<Diagnostic> {
        let sequence =
            || self.sequences.all[self.sequences.position(&self.unquoted(name))?].refusal.clone();
        self.views.get(name).cloned().or_else(sequence)
    }

    pub fn object_name(&self, text: &Text, name: &ObjectName) -> String {
        let parts = name.0.iter().filter_map(|part| part.as_ident());
        qualified(parts.map(|part| text.name(part)).collect(), self.server)
    }

    /// The type that a cast names.
    pub fn resolve_type(&self, text: &Text, data_type: &DataType) -> Result<Type, Diagnostic> {
        let sql = Rc::new(Sql {
            text: data_type.to_string(),
            span: text.sql.span.clone(),
            variables: Vec::new(),
        });
        let tokens = Text::new(&sql, self.server).tokens()?;
        let mut cursor = Cursor { sql: &sql, server: self.server, tokens: &tokens };
        let ty = TypeName::parse(&mut cursor).and_then(|written| self.cast_type(&written));
        // The tokens were printed, so their places are not those in the file.
        ty.map_err(|error| Diagnostic { span: Some(sql.span.clone()), ..error })
    }
}

/// A name without MySQL's database or PostgreSQL's default schemas. Any other schema stays in it.
fn qualified(mut parts: Vec<String>, server: Server) -> String {
    let name = parts.pop().unwrap_or_default();
    match parts.pop() {
        Some(schema) if server.is_postgres() && !matches!(&*schema, "public" | "pg_catalog") => {
            format!("{schema}.{name}")
        }
        _ => name,
    }
}

fn unmodelled(span: &Span, construct: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::unmodelled(span, construct).with_help(
        "docs/schemas.md lists what is modelled; `simdb record` runs any SQL on a real server",
    )
}

//! The database as a dump has it, and as the DDL of a log then changes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::capture::{Column, Definition, Schema, Spelling, State, Table};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Profile, Server};
use simdb_models::schema;
use simdb_models::script::Script;
use simdb_models::target::Target;
use simdb_models::value::{Row, Type, Value};
use simdb_scenarios::file::{Word, WordKind, words};

use super::catalog::Catalog;
use super::definition::subject;
use crate::anomaly::Edges;
use crate::schedule::{Schedule, Simulation};
use crate::tasks::races::recording::table_at;

/// A database that is kept up to date as a log is replayed.
pub struct Database {
    profile: Profile,
    /// Its schema is out of date while there are `changed` tables.
    state: Arc<State>,
    definitions: Vec<Definition>,
    /// The tables that DDL has touched since, each with whether it has lost its rows.
    changed: BTreeMap<String, bool>,
    /// The next value of each sequence or AUTO_INCREMENT counter that is known to have moved.
    pub counters: BTreeMap<String, i64>,
}

impl Database {
    /// `dump` has the dump as its setup.
    pub fn load(dump: &Script, target: Target) -> Result<Database, Diagnostic> {
        let (profile, server) = (target.profile, target.server());
        let (state, definitions, changed, counters) = Default::default();
        let mut database = Database { profile, state, definitions, changed, counters };
        if !server.is_postgres() {
            let sql = "SET foreign_key_checks = 0".to_owned();
            database.definitions.push(Definition { table: None, sql, after_rows: false });
        }
        for sql in &dump.setup {
            database.define(&sql.text);
            database.counters.extend(set_value(&sql.text, server));
        }
        let catalog = Catalog::new(database.state().schema.clone(), profile);
        let run = Schedule::new(&Simulation::new(dump, target, Edges::default())?).finish()?;
        for (table, shown) in run.final_schema().tables.iter().zip(run.tables()) {
            let Some(name) = catalog.table(&table.name) else { continue };
            let rows = shown.iter().filter_map(|row| catalog.captured(name, &widened(table, row)));
            database.set_rows(
                catalog.spelt(name),
                Table { rows: rows.map(Arc::new).collect(), gap: None },
            );
        }
        Ok(database)
    }

    pub fn set_rows(&mut self, spelt: &str, table: Table) {
        Arc::make_mut(&mut self.state).tables.insert(spelt.into(), Arc::new(table));
    }

    /// Goes back to an earlier state, unless the schema has changed since.
    pub fn restore(&mut self, earlier: Arc<State>) {
        if Arc::ptr_eq(&earlier.schema, &self.state.schema) {
            self.state = earlier;
        }
    }

    /// Takes note of a statement, if it is DDL or TRUNCATE.
    pub fn define(&mut self, sql: &str) {
        let server = self.profile.server();
        let sql = unwrapped(sql, server);
        let own = words(&sql, server);
        let has = |text: &str| own.iter().any(|word| word.text.eq_ignore_ascii_case(text));
        let verb = own.first().map(|word| word.text.to_lowercase()).unwrap_or_default();
        let named = subject(&own, server);
        match verb.as_str() {
            "truncate" | "drop"
                if verb == "truncate" || named.is_some() && !has("index") && !has("trigger") =>
            {
                let listed = (1..own.len()).filter_map(|at| table_at(&own, at, server));
                let listed: BTreeSet<String> = listed.map(|(name, _)| name).collect();
                if verb == "drop" || has("restart") || !server.is_postgres() {
                    let catalog = Catalog::new(self.state.schema.clone(), self.profile);
                    let counted =
                        listed.iter().filter_map(|it| catalog.keys(it).ok()?.counted.clone());
                    counted
                        .collect_vec()
                        .iter()
                        .for_each(|(_, counter)| _ = self.counters.remove(counter));
                }
                let is_listed = |it: &Definition| {
                    subject(&words(&it.sql, server), server).is_some_and(|it| listed.contains(&it))
                };
                self.definitions.retain(|definition| verb != "drop" || !is_listed(definition));
                self.changed.extend(listed.into_iter().map(|name| (name, true)));
            }
            "alter" if has("owner") || has("keys") || has("privileges") => {}
            "create" | "alter" | "drop" if named.is_some() || verb == "create" || has("index") => {
                let after_rows = has("trigger") && !has("function")
                    || has("execute") && has("trigger")
                    || verb == "alter" && has("references");
                self.changed.entry(named.unwrap_or_default()).or_default();
                self.definitions.push(Definition { table: None, sql, after_rows });
            }
            _ => {}
        }
    }

    pub fn state(&mut self) -> Arc<State> {
        if !self.changed.is_empty() {
            self.state = Arc::new(self.redefined());
            self.changed.clear();
        }
        self.state.clone()
    }

    fn redefined(&self) -> State {
        let (server, old) = (self.profile.server(), &self.state);
        let made = self.definitions.iter().filter_map(|it| created_table(&it.sql, server));
        let tables = made.map(|spelt| (spelt, Vec::new())).collect();
        let mut schema = Schema { definitions: self.definitions.clone(), tables };
        let (catalog, mut tables) =
            (Catalog::new(Arc::new(schema.clone()), self.profile), BTreeMap::new());
        for name in catalog.table_names() {
            let (spelt, change) = (catalog.spelt(name), self.changed.get(&**name));
            let known = old.schema.tables.get(spelt);
            // A table that is not modelled has no columns here, and is refused when a request names it.
            let describe = || {
                let bound = catalog.bound(name).ok()?;
                Some(stored_columns(bound.table(bound.table_named(name)?), server))
            };
            let columns =
                known.filter(|_| change.is_none()).cloned().or_else(describe).unwrap_or_default();
            let kept = old
                .tables
                .get(spelt)
                .filter(|it| change != Some(&true) && (!it.rows.is_empty() || it.gap.is_some()));
            let rows = match kept {
                Some(_) if known != Some(&columns) => Arc::new(Table {
                    rows: Vec::new(),
                    gap: Some("the log changes its columns".to_owned()),
                }),
                kept => kept.cloned().unwrap_or_default(),
            };
            tables.insert(spelt.into(), rows);
            schema.tables.insert(spelt.to_owned(), columns);
        }
        State { schema: Arc::new(schema), tables }
    }
}

/// `mysqldump` puts its views and triggers inside comments that only a server obeys.
fn unwrapped(sql: &str, server: Server) -> String {
    let own = words(sql, server);
    if !own.first().is_some_and(|first| first.text.starts_with("/*")) {
        return sql.to_owned();
    }
    let bare = |word: &Word| match word.text.strip_prefix("/*").and_then(|it| it.strip_suffix("*/"))
    {
        Some(inside) => inside
            .trim_start_matches(|c: char| c == 'M' || c == '!' || c.is_ascii_digit())
            .to_owned(),
        None => word.text.clone(),
    };
    own.iter().map(bare).join(" ")
}

/// The table that a statement creates, as it is spelt there.
fn created_table(sql: &str, server: Server) -> Option<String> {
    let own = words(sql, server);
    let is =
        |at: usize, text: &str| own.get(at).is_some_and(|it| it.text.eq_ignore_ascii_case(text));
    let at = (1..3).find(|at| is(0, "create") && is(*at, "table"))? + 1;
    let at = if is(at, "if") { at + 3 } else { at };
    let (_, end) = table_at(&own, at, server)?;
    Some(sql[own[at].range.start..own[end - 1].range.end].to_owned())
}

/// The sequence and its next value, from a dump's `SELECT pg_catalog.setval('s', 7, true)`.
fn set_value(sql: &str, server: Server) -> Option<(String, i64)> {
    let own =
        words(sql.get(..6).filter(|it| it.eq_ignore_ascii_case("select")).and(Some(sql))?, server);
    let at = own.iter().position(|word| word.text.eq_ignore_ascii_case("setval"))?;
    let (name, value) =
        own[at..].iter().filter(|word| word.kind == WordKind::Literal).next_tuple()?;
    let (name, _) = table_at(&words(name.text.trim_matches('\''), server), 0, server)?;
    let is_drawn = !own.iter().any(|word| word.text.eq_ignore_ascii_case("false"));
    Some((name, value.text.parse::<i64>().ok()?.saturating_add(is_drawn.into())))
}

fn stored_columns(table: &schema::Table, server: Server) -> Vec<Column> {
    let quote = if server.is_postgres() { "\"" } else { "`" };
    let column = |column: &schema::Column| Column {
        name: format!("{quote}{}{quote}", column.name.replace(quote, &quote.repeat(2))),
        spelling: match &column.ty {
            Type::Bytes { .. } | Type::Bit { .. } if !server.is_postgres() => Spelling::Hex,
            ty if ty.is_number() && *ty != Type::Bool => Spelling::Number,
            _ => Spelling::Text,
        },
        is_identity: column.always_generated,
    };
    table
        .shown_columns()
        .map(|id| table.column(id))
        .filter(|it| it.generated.is_none())
        .map(column)
        .collect()
}

/// A row as `SELECT *` gives it, with a place for each column that was dropped.
fn widened(table: &schema::Table, shown: &Row) -> Vec<Value> {
    let mut row = vec![Value::Null; table.columns.len()];
    table.shown_columns().zip(shown.iter()).for_each(|(id, value)| row[id.index()] = value.clone());
    row
}

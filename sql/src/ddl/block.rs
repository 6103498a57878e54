//! A DO block of the setup that holds DDL, as migrations write them to be run twice:
//! ```sql
//! DO $$ BEGIN
//!   IF NOT EXISTS (SELECT 1 FROM pg_type WHERE typname = 'mood') THEN CREATE TYPE mood AS ENUM ('ok'); END IF;
//! END $$;
//! ```
//! The catalog must be known before any row is, so such a block is not run but read: its conditions may ask
//! only whether something exists.

use simdb_models::script::Sql;

use super::Definitions;
use super::setup::Applied;
use crate::syntax::{Cursor, MAX_NESTING, Parsed, Text, object_name, tokenize};

/// The errors that a handler may catch, by their names.
const DUPLICATES: [(&str, &str); 4] = [
    ("42P07", "duplicate_table"),
    ("42710", "duplicate_object"),
    ("42701", "duplicate_column"),
    ("42723", "duplicate_function"),
];

enum Part<'a> {
    Statement(Cursor<'a>),
    /// Each condition with what it guards. ELSE has none.
    If(Vec<(Option<Cursor<'a>>, Vec<Part<'a>>)>),
    /// With the conditions and the statements of each handler.
    Block(Vec<Part<'a>>, Vec<(Cursor<'a>, Vec<Part<'a>>)>),
}

/// Reads statements up to the word that ends their list.
fn parts<'a>(cursor: &mut Cursor<'a>, depth: usize) -> Parsed<Vec<Part<'a>>> {
    let mut found = Vec::new();
    while !cursor.is_empty() && !cursor.sees(&["end", "else", "elsif", "exception", "when"]) {
        if depth > MAX_NESTING
            || cursor.sees(&["declare", "for", "while", "loop", "case", "execute"])
        {
            return Err(
                cursor.unmodelled("this statement in a DO block of the setup that holds DDL")
            );
        }
        found.push(if cursor.eat("begin") {
            let (body, mut handlers) = (parts(cursor, depth + 1)?, Vec::new());
            cursor.eat("exception");
            while cursor.eat("when") {
                let (conditions, _) = (cursor.until(&["then"]), cursor.expect("then")?);
                handlers.push((conditions, parts(cursor, depth + 1)?));
            }
            cursor.expect("end").map(|()| Part::Block(body, handlers))?
        } else if cursor.sees(&["if"]) {
            let mut branches = Vec::new();
            while let Some(word) = cursor.eat_any(&["if", "elsif", "else"]) {
                let condition = (word != "else").then(|| cursor.until(&["then"]));
                cursor.eat("then");
                branches.push((condition, parts(cursor, depth + 1)?));
            }
            cursor.expect("end if").map(|()| Part::If(branches))?
        } else {
            Part::Statement(cursor.until(&[";"]))
        });
        cursor.eat(";");
    }
    Ok(found)
}

fn holds_ddl(mut body: Cursor) -> bool {
    while !body.is_empty() {
        match body.eat_any(&[";", "begin", "then", "else", "loop"]) {
            Some(_) if body.sees(&["create", "alter", "drop"]) => return true,
            Some(_) => {}
            None => body.skip(),
        }
    }
    false
}

/// A name that is written inside a string.
fn unquoted(written: &str) -> String {
    match written.strip_prefix('"') {
        Some(quoted) => quoted.trim_end_matches('"').to_owned(),
        None => written.to_lowercase(),
    }
}

fn does_nothing(part: &Part) -> bool {
    matches!(part, Part::Statement(it) if it.sees(&["null", "raise notice", "raise warning"]))
}

impl Definitions {
    /// Applies what follows DO if that holds DDL, and says whether it does.
    pub(super) fn apply_block(
        &mut self,
        mut cursor: Cursor,
        applied: &mut Vec<Applied>,
    ) -> Parsed<bool> {
        cursor.eat("language plpgsql");
        let Ok(sql): Parsed<Sql> = cursor.quoted_code() else { return Ok(false) };
        let (text, tokens) = (Text::new(&sql, self.profile), tokenize(&sql, self.profile)?);
        let mut body = Cursor { text, tokens: &tokens, ..cursor };
        if !holds_ddl(body) {
            return Ok(false);
        }
        let parts = parts(&mut body, 0)?;
        body.expect_end()?;
        self.apply_parts(&parts, applied).map(|()| true)
    }

    fn apply_parts(&mut self, parts: &[Part], applied: &mut Vec<Applied>) -> Parsed {
        for part in parts.iter().filter(|part| !does_nothing(part)) {
            match part {
                Part::Statement(statement) => {
                    self.apply_tokens(*statement, true, applied)?;
                    self.notes.rejection.clone().map_or(Ok(()), |(_, error)| Err(error))?;
                }
                Part::If(branches) => {
                    for (condition, parts) in branches {
                        if condition.map_or(Ok(true), |condition| self.holds(condition))? {
                            self.apply_parts(parts, applied)?;
                            break;
                        }
                    }
                }
                Part::Block(body, handlers) => {
                    let (before, length) = (self.clone(), applied.len());
                    let Err(error) = self.apply_parts(body, applied) else { continue };
                    let code = self.notes.rejection.as_ref().map(|(error, _)| error.code);
                    let name = DUPLICATES.iter().find(|(known, _)| Some(*known) == code);
                    let catches = |(conditions, _): &&(Cursor, _)| {
                        name.is_some_and(|(_, name)| conditions.contains(&[name, "others"]))
                    };
                    let (_, handler) = handlers.iter().find(catches).ok_or(error)?;
                    *self = before;
                    applied.truncate(length);
                    self.apply_parts(handler, applied)?;
                }
            }
        }
        Ok(())
    }

    /// The answer to a question about the catalog.
    fn holds(&self, mut condition: Cursor) -> Parsed<bool> {
        let unknown = condition.unmodelled("this condition round DDL in the setup");
        let mut is_negated = false;
        loop {
            let mut ahead = condition;
            match ahead.bracket() {
                Ok(inside) if ahead.is_empty() => condition = inside,
                _ if condition.eat("not") => is_negated = !is_negated,
                _ if condition.eat("select") => {}
                _ => break,
            }
        }
        let answer = match condition.eat_any(&["exists", "to_regclass"]) {
            Some("exists") => self.has_catalog_row(condition.bracket()?),
            Some(_) => {
                let parts = condition.bracket()?.string()?;
                let parts = parts.split('.').map(unquoted);
                let exists = self.has_relation(&object_name(parts.collect(), self.server));
                condition.choose(&[("is not null", exists), ("is null", !exists)])
            }
            None => None,
        };
        answer.filter(|_| condition.is_empty()).map(|answer| answer != is_negated).ok_or(unknown)
    }

    /// For `SELECT … FROM catalog WHERE column = 'name' AND …`.
    fn has_catalog_row(&self, mut query: Cursor) -> Option<bool> {
        // An aggregate would give a row even if none matched.
        if query.until(&["from"]).contains(&["("]) {
            return None;
        }
        query.expect("from").ok()?;
        let catalog = query.object_name().ok()?;
        query.expect("where").ok()?;
        let equality = |cursor: &mut Cursor| {
            let (column, value) = (cursor.name()?, cursor.expect("=").and(cursor.string())?);
            let is_schema =
                cursor.eat_any(&[":: regnamespace :: oid", ":: regnamespace"]).is_some();
            Ok((column, if is_schema { unquoted(&value) } else { value }))
        };
        let wanted = query.separated("and", equality).ok().filter(|_| query.is_empty())?;
        let (columns, rows) = self.catalog_rows(&catalog)?;
        let places = wanted.iter().map(|(name, _)| columns.iter().position(|known| known == name));
        let places = places.collect::<Option<Vec<_>>>()?;
        Some(
            rows.iter()
                .any(|row| places.iter().zip(&wanted).all(|(at, (_, value))| row[*at] == value)),
        )
    }

    /// The columns that are known of one of the server's catalogs, and its rows: a schema, the name of a table
    /// or a type, and the name of a part of that.
    fn catalog_rows(&self, catalog: &str) -> Option<([&'static str; 3], Vec<[&str; 3]>)> {
        fn row<'a>(name: &'a str, part: &'a str) -> [&'a str; 3] {
            let (schema, name) = name.split_once('.').unwrap_or(("public", name));
            [schema, name, part]
        }
        let tables = || self.tables.values();
        let names = || tables().map(|table| row(&table.name, ""));
        let views = || self.views.keys().map(|name| row(name, ""));
        let constraints = || {
            let indexes = tables().flat_map(|it| {
                it.indexes
                    .iter()
                    .filter(|it| it.is_constraint)
                    .map(|index| row(&it.name, &index.name))
            });
            let checks =
                tables().flat_map(|it| it.checks.iter().map(|check| row(&it.name, &check.name)));
            let keys =
                tables().flat_map(|it| it.foreign_keys.iter().map(|key| row(&it.name, &key.name)));
            indexes.chain(checks).chain(keys).collect()
        };
        Some(match catalog {
            "pg_type" => {
                let types = self.types.declared.keys().map(|name| row(name, ""));
                (["typnamespace", "typname", ""], types.chain(names()).chain(views()).collect())
            }
            "pg_extension" => {
                (["", "extname", ""], self.extensions.iter().map(|name| ["", name, ""]).collect())
            }
            "pg_tables" => (["schemaname", "tablename", ""], names().collect()),
            "information_schema.tables" => {
                (["table_schema", "table_name", ""], names().chain(views()).collect())
            }
            "information_schema.columns" => {
                let all = tables()
                    .flat_map(|it| it.columns.iter().map(|column| row(&it.name, &column.name)));
                (["table_schema", "table_name", "column_name"], all.collect())
            }
            "pg_indexes" => {
                let all = tables()
                    .flat_map(|it| it.indexes.iter().map(|index| row(&it.name, &index.name)));
                (["schemaname", "tablename", "indexname"], all.collect())
            }
            "pg_constraint" => (["", "", "conname"], constraints()),
            "information_schema.table_constraints" => {
                (["table_schema", "table_name", "constraint_name"], constraints())
            }
            "pg_trigger" => (
                ["", "", "tgname"],
                self.routines.triggers.iter().map(|it| row(&it.table, &it.name)).collect(),
            ),
            _ => return None,
        })
    }
}

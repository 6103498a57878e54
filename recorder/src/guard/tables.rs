//! The names that a scenario's tables would have on PostgreSQL, where all are in the scratch schema.

use std::collections::HashMap;

use super::lexer::{Token, TokenKind, is_at};
use super::statement::Definition;
use super::{Guard, Refusal};

const DEFAULT_SCHEMA: &str = "public";

/// The schema in which the scenario has put each table.
#[derive(Clone, Debug, Default)]
pub struct TableNames {
    schemas: HashMap<String, String>,
    /// The first schema of the latest `SET search_path`.
    search_path: Option<String>,
}

impl TableNames {
    /// As a trace names it: with its schema, unless that is the default one.
    pub fn of(&self, table: &str) -> String {
        match self.schemas.get(table).filter(|schema| *schema != DEFAULT_SCHEMA) {
            Some(schema) => format!("{schema}.{table}"),
            None => table.to_owned(),
        }
    }
}

impl Guard {
    /// Notes the tables that `sql` creates or renames, also in the body of a routine.
    pub fn note_tables(&self, sql: &str, names: &mut TableNames) -> Result<(), Refusal> {
        let verb = super::words(sql).next().unwrap_or_default();
        if !self.server.is_postgres() || verb == "insert" {
            return Ok(());
        }
        let tokens = self.tokenize(sql).unwrap_or_default();
        if is_at(&tokens, 0, "set") && is_at(&tokens, 1, "search_path") {
            let mut schemas = tokens.iter().skip(3).filter(|token| token.kind != TokenKind::Symbol);
            let first = schemas.find(|schema| !matches!(&*schema.value, "$user" | "default" | ""));
            names.search_path = first.map(identifier);
        }
        note_definitions(&tokens, names)?;
        if verb == "do" || self.routine(sql).is_some() {
            for body in tokens.iter().filter(|token| token.kind == TokenKind::Text) {
                note_definitions(&self.tokenize(&body.value).unwrap_or_default(), names)
                    .map_err(|refusal| Refusal::new(body.range.clone(), refusal.what))?;
            }
        }
        Ok(())
    }
}

fn note_definitions(tokens: &[Token], names: &mut TableNames) -> Result<(), Refusal> {
    for rest in (0..tokens.len()).map(|start| &tokens[start..]) {
        let Some(table) = Definition::read(rest).filter(|it| rest[it.kind].is("table")) else {
            continue;
        };
        let (schema, name, after) = match &rest[table.name..] {
            [schema, dot, name, after @ ..] if dot.is(".") => (Some(schema), name, after),
            [name, after @ ..] => (None, name, after),
            [] => continue,
        };
        let known = names.schemas.get(&identifier(name)).cloned();
        if rest[0].is("create") && !is_at(rest, table.kind - 1, "temp temporary") {
            let schema = schema.map(identifier).or(names.search_path.clone());
            let schema = schema.unwrap_or(DEFAULT_SCHEMA.to_owned());
            if let Some(other) = known.filter(|other| *other != schema) {
                let what = format!("tables of one name in two schemas, `{other}` and `{schema}`,");
                return Err(Refusal::new(name.range.clone(), what));
            }
            names.schemas.insert(identifier(name), schema);
        } else if let ([rename, to, new, ..], Some(schema)) = (after, known)
            && rename.is("rename")
            && to.is("to")
        {
            names.schemas.insert(identifier(new), schema);
        }
    }
    Ok(())
}

/// As the catalogue has it.
fn identifier(token: &Token) -> String {
    match token.kind {
        TokenKind::QuotedName => token.text[1..token.text.len() - 1].replace("\"\"", "\""),
        TokenKind::Word => token.text.to_ascii_lowercase(),
        _ => token.value.clone(),
    }
}

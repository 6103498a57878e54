//! CREATE DATABASE and ALTER DATABASE are never sent, but what they say about text still counts.
//!
//! On MySQL and MariaDB the scratch database takes the collation. PostgreSQL's scratch schema has the
//! locale of the database that it is in, so there the setup must ask for that one.

use simdb_models::profile::Locale;

use super::lexer::{Token, is_at};
use super::statement::Definition;
use super::{Guard, Refusal};

impl Guard {
    /// What to send in place of a statement of the setup that is dropped, if anything.
    pub(super) fn adapt_scratch(&mut self, tokens: &[Token]) -> Result<Option<String>, Refusal> {
        let kinds = if self.server.is_postgres() { "database" } else { "database schema" };
        let Some(database) = Definition::read(tokens).filter(|it| tokens[it.kind].is(kinds)) else {
            return Ok(None);
        };
        let options = &tokens[database.name.min(tokens.len())..];
        if self.server.is_postgres() {
            return self.check_locale(options).map(|()| None);
        }
        let clause = collation_clause(options)?;
        if clause.is_empty() {
            return Ok(None);
        }
        let name = &options[0].value;
        if self.collated.as_ref().is_some_and(|(other, own)| other != name && *own != clause) {
            return Err(Refusal::of(options, "two databases with different collations"));
        }
        let sql = format!("ALTER DATABASE {}{clause}", self.scratch);
        self.collated = Some((name.clone(), clause));
        Ok(Some(sql))
    }

    fn check_locale(&self, options: &[Token]) -> Result<(), Refusal> {
        let provider = option(options, "locale_provider").map(|name| name.value.to_lowercase());
        let own = match provider.as_deref() {
            Some("icu") => "icu_locale",
            Some("builtin") => "builtin_locale",
            _ => "lc_collate",
        };
        match option(options, own).or(option(options, "locale")) {
            Some(name) if Locale::named(&name.value, own == "icu_locale") != self.locale => {
                let what = "a scenario for another locale than that of the URL's database";
                Err(Refusal::new(name.range.clone(), what))
            }
            _ => Ok(()),
        }
    }
}

/// Such as ` CHARACTER SET latin1 COLLATE latin1_bin`. It is empty if the options name neither.
fn collation_clause(options: &[Token]) -> Result<String, Refusal> {
    let mut clause = String::new();
    for (words, written) in [("set charset", "CHARACTER SET"), ("collate", "COLLATE")] {
        let Some(name) = option(options, words) else { continue };
        if !name.value.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(Refusal::new(name.range.clone(), "this name of a collation"));
        }
        clause += &format!(" {written} {}", name.value.to_lowercase());
    }
    Ok(clause)
}

/// The value after one of these words, with or without `=`.
fn option<'t>(options: &'t [Token], words: &str) -> Option<&'t Token> {
    let at = options.iter().position(|token| token.is(words))?;
    options.get(at + 1 + usize::from(is_at(options, at + 1, "=")))
}

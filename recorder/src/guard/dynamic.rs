//! Statements that are written inside others: PREPARE, and PL/pgSQL's EXECUTE.
//!
//! The text of an EXECUTE is known only while it runs. So it is passed through a function in the
//! scratch schema, which gives the confined form of each text that the guard has seen, and raises an
//! error with any other. The recorder then checks that text, and starts the run again.

use super::lexer::{Token, TokenKind, find_outer, is_at, is_before};
use super::{Guard, Place, Refusal, ends_in_write};

/// Begins the message of that error. The statement follows.
pub const UNCHECKED: &str = "simdb has yet to check: ";

const LOOKUP: &str = "simdb_checked";

/// The words of PL/pgSQL that an EXECUTE can follow.
const BEFORE_EXECUTE: &str = "; begin then else loop query in for";

impl Guard {
    /// Defines the function. `checked` has each text as it was built, and as it is to run.
    pub fn lookup_function(&self, checked: &[(String, String)]) -> String {
        let case = |(built, confined): &(String, String)| {
            format!("IF $1 = {} THEN RETURN {}; END IF; ", literal(built), literal(confined))
        };
        // WHEN OTHERS does not catch this condition.
        let body = format!(
            "BEGIN {}RAISE assert_failure USING MESSAGE = {} || $1; END",
            checked.iter().map(case).collect::<String>(),
            literal(UNCHECKED)
        );
        format!(
            "CREATE FUNCTION {}.{LOOKUP}(text) RETURNS text LANGUAGE plpgsql STABLE STRICT AS {}",
            self.scratch,
            literal(&body)
        )
    }

    /// Whether confined SQL calls that function.
    pub fn is_dynamic(confined: &str) -> bool {
        confined.contains(LOOKUP)
    }

    /// Passes the text of each EXECUTE in a routine's body through the function.
    pub(super) fn confine_executes(&self, body: &mut [Token]) -> Result<(), Refusal> {
        for at in 0..body.len() {
            let is_other_use = is_before(body, at, 1, ". grant revoke")
                || is_at(body, at + 1, "function procedure")
                    && !is_before(body, at, 1, BEFORE_EXECUTE);
            if !body[at].is("execute") || is_other_use {
                continue;
            }
            let end = find_outer(body, at + 1, "into using loop ;")
                .filter(|_| self.server.is_postgres() && is_before(body, at, 1, BEFORE_EXECUTE))
                .ok_or_else(|| Refusal::of(&body[at..=at], "dynamic SQL"))?;
            body[at].text += &format!(" {}.{LOOKUP}((", self.scratch);
            body[end].text.insert_str(0, ")::text) ");
        }
        Ok(())
    }

    /// Whether `sql` is PostgreSQL's EXECUTE of a write, which one of the session's `earlier` statements has
    /// prepared. A second PREPARE of one name fails.
    pub fn executes_write<'s>(&self, sql: &str, earlier: impl Iterator<Item = &'s str>) -> bool {
        let own = self.tokenize(sql).unwrap_or_default();
        let is_execute = self.server.is_postgres() && is_at(&own, 0, "execute");
        let Some(name) = own.get(1).filter(|_| is_execute) else { return false };
        let mut writes = None;
        for tokens in earlier.flat_map(|sql| self.tokenize(sql)) {
            let names_it = |token: &Token| token.value == name.value;
            if is_at(&tokens, 0, "prepare") && tokens.get(1).is_some_and(names_it) {
                let body = find_outer(&tokens, 1, "as").map(|at| &tokens[at + 1..]);
                writes = writes.or(body.map(ends_in_write));
            } else if is_at(&tokens, 0, "deallocate discard")
                && tokens.last().is_some_and(|last| last.is("all") || names_it(last))
            {
                writes = None;
            }
        }
        writes == Some(true)
    }

    /// PREPARE, and MariaDB's EXECUTE IMMEDIATE.
    pub(super) fn check_prepared(&self, tokens: &mut [Token]) -> Result<(), Refusal> {
        if self.server.is_postgres() {
            return match find_outer(tokens, 1, "as") {
                Some(at) => self.check_statement(&mut tokens[at + 1..], Place::Top),
                None => Err(Refusal::of(tokens, "`PREPARE TRANSACTION`")),
            };
        }
        let at = if tokens[0].is("prepare") { 3 } else { 2 };
        let is_alone = tokens.len() == at + 1 || is_at(tokens, at + 1, "using");
        let text = tokens.get(at).filter(|_| is_alone).and_then(mysql_string);
        let text =
            text.ok_or_else(|| Refusal::of(tokens, "a statement that is not written out"))?;
        let confined = self.step(&text).map_err(|it| Refusal::of(&tokens[at..=at], it.what))?;
        tokens[at].text = literal(&confined.sql.replace('\\', "\\\\"));
        Ok(())
    }
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// What the server reads in a string. Source: MySQL, `get_text`.
fn mysql_string(token: &Token) -> Option<String> {
    let mut letters = token.text.chars();
    let quote = letters.next().filter(|c| token.kind == TokenKind::Opaque && "'\"".contains(*c))?;
    let mut text = String::new();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => match letters.next()? {
                'n' => text.push('\n'),
                'r' => text.push('\r'),
                't' => text.push('\t'),
                '0' | 'b' | 'Z' => return None,
                wildcard @ ('%' | '_') => text.extend(['\\', wildcard]),
                other => text.push(other),
            },
            _ if letter == quote => text.extend(letters.next()),
            _ => text.push(letter),
        }
    }
    Some(text)
}

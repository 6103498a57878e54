//! SQL as an application sends it to a server, or as the server logs it.
//!
//! Unlike a scenario's, this text has no line for a client program, and nobody can be asked to mend it.
//! So nothing here fails: what cannot be cut into tokens passes for one statement.

use std::sync::Arc;

use simdb_models::diagnostic::SourceFile;
use simdb_models::profile::Server;
use simdb_models::script::Role;

use crate::command::{Command, start_of_command};
use crate::disk::binary::add_line;
use crate::secrets::blotted;
use crate::tables::places;
use crate::text::{self, Source, TextKind, Token, TokenKind, is_word_char, lex};

const ABOUT_ACCOUNTS: [&str; 5] =
    ["create role", "create user", "alter role", "alter user", "set password"];

/// The first words that alone say what a statement is.
const PLAIN_VERBS: [&str; 4] = ["select", "insert", "update", "delete"];

/// One statement that was sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sent {
    /// With its comments, and without its `;`.
    pub sql: String,
    /// Its [`plain_words`], but for those in comments, in single quotes and in `SET STATEMENT … FOR`.
    pub words: Vec<String>,
    /// The first word of each name that stands where a table's would.
    pub tables: Vec<String>,
    /// What it asks of the server.
    pub command: Command,
}

impl Sent {
    fn new(sql: &str, tokens: &[&str]) -> Sent {
        let tokens = &tokens[start_of_command(tokens)..];
        let names = tokens.iter().filter(|token| !token.ends_with('\''));
        let tables = places(tokens).into_iter().filter_map(|it| plain_words(tokens[it.at]).next());
        Sent {
            sql: sql.to_owned(),
            words: names.flat_map(|token| plain_words(token)).collect(),
            tables: tables.collect(),
            command: Command::of(tokens.iter().copied()),
        }
    }

    /// What it is to a client.
    pub fn role(&self) -> Role {
        self.command.role()
    }

    /// Its first word.
    pub fn verb(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    /// Whether one of its words is this one.
    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }
}

/// The statements of one message. A comment after the last `;` goes with the last of them, since that is
/// where sqlcommenter may put a request's tags.
pub fn split(message: &str, server: Server) -> Vec<Sent> {
    let file = file_of(message);
    let Some(tokens) = tokens(&file, server) else {
        let words = Vec::from_iter(plain_words(message));
        return vec![Sent::new(message.trim(), &Vec::from_iter(words.iter().map(String::as_str)))];
    };
    let mut all = Vec::<Sent>::new();
    for piece in text::split(&tokens) {
        let piece = match piece {
            [before @ .., last] if last.kind == TokenKind::Delimiter => before,
            _ => piece,
        };
        let Some((first, last)) = piece.first().zip(piece.last()) else { continue };
        let sql = &message[first.start..last.range().end];
        if let Some(code) = text::trim(piece) {
            let code = code.iter().filter(|token| token.is_code()).map(|token| token.text);
            all.push(Sent::new(sql, &Vec::from_iter(code)));
        } else if let Some(before) = all.last_mut() {
            before.sql.extend([" ", sql]);
        }
    }
    all
}

/// A message to MySQL as text. Drivers write a binary string into it as it is, and here it becomes `X'…'`.
pub fn mysql_text(message: &[u8]) -> String {
    String::from_utf8(message.to_vec()).unwrap_or_else(|_| {
        let mut written = Vec::new();
        add_line(message, true, &mut written);
        String::from_utf8_lossy(&written).into_owned()
    })
}

/// The keywords, names and numbers of any text, in lower case. Quotes count for nothing.
pub fn plain_words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c| !is_word_char(c)).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// The statement with a literal in place of each `$1` or `?`. `None` if it has one that is not given.
pub fn with_parameters(sql: &str, server: Server, literals: &[String]) -> Option<String> {
    let file = file_of(sql);
    let tokens = tokens(&file, server)?;
    let (mut filled, mut copied, mut marks) = (String::new(), 0, 0..);
    let (mut in_list_of_keys, mut before) = (false, "");
    for token in tokens.iter().filter(|token| token.is_code()) {
        let position = match token.text.strip_prefix('$') {
            Some(number) if server.is_postgres() => number.parse::<usize>().ok(),
            _ if token.is("?") && !server.is_postgres() => marks.next().map(|at| at + 1),
            _ => None,
        };
        if let Some(position) = position {
            let literal = literals.get(position.checked_sub(1)?)?;
            filled += &sql[copied..token.start];
            copied = token.range().end;
            let is_key = in_list_of_keys && (before == "," || before.eq_ignore_ascii_case("by"));
            let is_cast = sql[copied..].trim_start().starts_with("::");
            let space = |is_needed| if is_needed { " " } else { "" };
            filled += space(filled.ends_with(is_word_char));
            match literal.parse::<i64>() {
                // `ORDER BY 1` names a column.
                Ok(_) if is_key => filled += &format!("({literal} + 0)"),
                // `1--1` starts a comment, and a cast binds more tightly than a sign.
                _ if literal.starts_with('-')
                    && (is_cast || !filled.ends_with([' ', '(', ','])) =>
                {
                    filled += &format!("({literal})");
                }
                _ => filled += literal,
            }
            filled += space(sql[copied..].starts_with(is_word_char));
        } else if token.is_any(&["by", "limit", "offset", "having", "select"]) {
            in_list_of_keys = token.is("by");
        }
        before = token.text;
    }
    Some(filled + &sql[copied..])
}

/// The same SQL without its passwords, if it may have any. Of a statement about an account only the first two
/// words are left, since a mistyped one can have its password anywhere.
pub fn without_passwords(sql: &str, server: Server) -> Option<String> {
    // Nearly every statement is such a one, and need not be cut into tokens again.
    let lower = sql.to_ascii_lowercase();
    if PLAIN_VERBS.iter().any(|verb| lower.starts_with(verb))
        && !["dblink", "identified", ";", "/*", "--", "#"].iter().any(|sign| lower.contains(sign))
    {
        return None;
    }
    let own = split(sql, server).into_iter().next().map_or(Vec::new(), |sent| sent.words);
    // Where it cannot be cut into tokens, those words include a leading tag's.
    let after_tag = sql.trim_start().strip_prefix("/*").and_then(|rest| rest.split_once("*/"));
    let after_tag = plain_words(after_tag.map_or("", |(_, rest)| rest)).take(2).collect();
    let starts = [own, after_tag].map(|words: Vec<String>| words[..words.len().min(2)].join(" "));
    if let Some(start) = starts.iter().find(|start| ABOUT_ACCOUNTS.contains(&start.as_str())) {
        return Some(start.to_uppercase());
    }
    let file = file_of(sql);
    let clean = blotted(Source { file: &file, server }, TextKind::Sent);
    (!Arc::ptr_eq(&clean, &file)).then(|| clean.text.clone())
}

fn file_of(text: &str) -> Arc<SourceFile> {
    Arc::new(SourceFile { name: String::new(), text: text.to_owned() })
}

fn tokens(file: &Arc<SourceFile>, server: Server) -> Option<Vec<Token<'_>>> {
    lex(Source { file, server }, 0..file.text.len(), TextKind::Sent).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_cut_where_the_server_cuts_it() {
        let cut = |message, server| -> Vec<String> {
            split(message, server).into_iter().map(|sent| sent.sql).collect()
        };
        assert_eq!(
            cut("/*a*/ SELECT ';';;\nCOPY t FROM STDIN (FORMAT csv); /*b*/", Server::Postgres),
            ["/*a*/ SELECT ';'", "COPY t FROM STDIN (FORMAT csv) /*b*/"]
        );
        assert_eq!(cut(" -- nothing", Server::Postgres), [""; 0]);
        assert_eq!(cut("SELECT 'a; b", Server::Mysql), ["SELECT 'a; b"]);
        let sent = split("UPDATE \"Cart\" SET a = 'from' /* into */", Server::Postgres).remove(0);
        assert_eq!((sent.words.join(" "), sent.role()), ("update cart set a".into(), Role::Write));
    }

    #[test]
    fn a_parameter_keeps_its_meaning_as_a_literal() {
        let literals = ["-1", "2"].map(str::to_owned);
        let fill = |sql, server| with_parameters(sql, server, &literals);
        assert_eq!(
            fill("SELECT $2, '$1', 1-$1, $1::text, $1 ORDER BY $2 LIMIT $2", Server::Postgres)
                .unwrap(),
            "SELECT 2, '$1', 1-(-1), (-1)::text, -1 ORDER BY (2 + 0) LIMIT 2"
        );
        assert_eq!(fill("SELECT ?, '?' LIMIT?", Server::Mysql).unwrap(), "SELECT -1, '?' LIMIT 2");
        assert_eq!(fill("SELECT $3", Server::Postgres), None);
    }

    #[test]
    fn only_a_login_loses_its_password() {
        let clean = |sql| without_passwords(sql, Server::Postgres);
        assert_eq!(clean("alter role a PASWORD abc").unwrap(), "ALTER ROLE");
        for sql in ["/*tag*/ CREATE /**/ ROLE a PASWORD abc", "/*tag*/ CREATE ROLE a PASWORD 'abc"]
        {
            assert_eq!(clean(sql).unwrap(), "CREATE ROLE");
        }
        assert_eq!(
            clean("/**/ DO $$ BEGIN CREATE ROLE a PASSWORD 'abc'; END $$").unwrap(),
            "/**/ DO $$ BEGIN CREATE ROLE a PASSWORD 'xxx'; END $$"
        );
        assert!(!clean("SELECT dblink_connect('host=db password=abc')").unwrap().contains("abc"));
        assert_eq!(clean("UPDATE users SET password = 'hash'"), None);
    }
}

//! Bridges the gaps between the servers' grammars and sqlparser's, by rewriting tokens.
//!
//! What is only another spelling is respelt, as MySQL's `||` for OR. What sqlparser's tree has no
//! room for is *lifted* out, and a name stays in its place by which the binder finds it again:
//! ```text
//! FOR NO KEY UPDATE OF a, b NOWAIT    →    FOR UPDATE OF "lifted"
//! ON CONFLICT (lower(email))          →    ON CONFLICT ("lifted")
//! ```

use std::collections::BTreeMap;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::sql::{LockStrength, WhenBusy};
use sqlparser::ast;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use super::binder::{INNODB, POSTGRES, lacks};
use super::words::{Words, bracket_step};

/// Every way to begin a locking clause, and the servers that have it.
const LOCKING_CLAUSES: [(&str, LockStrength, &[Server]); 5] = [
    ("FOR UPDATE", LockStrength::Update, &Server::ALL),
    ("FOR NO KEY UPDATE", LockStrength::NoKeyUpdate, POSTGRES),
    ("FOR SHARE", LockStrength::Share, &[Server::Postgres, Server::Mysql]),
    ("FOR KEY SHARE", LockStrength::KeyShare, POSTGRES),
    ("LOCK IN SHARE MODE", LockStrength::Share, INNODB),
];

/// The parts taken out of a statement, by where the name that stands for each begins.
#[derive(Default)]
pub struct Lifted {
    pub locks: BTreeMap<Location, LockingClause>,
    pub conflict_keys: BTreeMap<Location, Vec<ast::Expr>>,
    /// `UPDATE IGNORE` or `DELETE IGNORE`.
    pub ignore: bool,
}

pub struct LockingClause {
    pub spelling: &'static str,
    pub strength: LockStrength,
    /// Empty for all tables.
    pub of: Vec<ast::Ident>,
    pub when_busy: WhenBusy,
}

/// Runs one of sqlparser's rules on the rewritten tokens.
pub fn parse<T>(
    words: Words,
    rule: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<(T, Lifted), Diagnostic> {
    let mut bridge =
        Bridge { words, output: Vec::new(), lifted: Lifted::default(), depth: 0, head: None };
    while let Some(next) = bridge.words.rest.first() {
        let span = next.span;
        bridge.refuse_foreign(next)?;
        let respelt = bridge.locking_clause(span)?
            || bridge.table_query(span)
            || if words.text.server.is_postgres() {
                bridge.postgres(span)?
            } else {
                bridge.innodb(span)
            };
        if !respelt {
            bridge.depth += bracket_step(next);
            bridge.output.extend(bridge.words.take().cloned());
        }
    }
    Ok((words.text.parse(bridge.output, rule)?, bridge.lifted))
}

struct Bridge<'a> {
    words: Words<'a>,
    output: Vec<TokenWithSpan>,
    lifted: Lifted,
    depth: i32,
    head: Option<Head>,
}

/// The part of a MySQL write that names its tables.
#[derive(Clone, Copy, PartialEq)]
enum Head {
    Update,
    Delete,
}

impl Bridge<'_> {
    fn put(&mut self, phrase: &str, span: Span) {
        let tokens = phrase.split(' ').map(|part| match part {
            "(" => Token::LParen,
            ")" => Token::RParen,
            "%" => Token::Mod,
            "*" => Token::Mul,
            "lifted" => Token::make_word(part, Some('"')),
            _ => Token::make_keyword(part),
        });
        self.output.extend(tokens.map(|token| TokenWithSpan::new(token, span)));
    }

    fn respell(&mut self, from: &str, to: &str, span: Span) -> bool {
        let found = self.words.eat(from);
        if found {
            self.put(to, span);
        }
        found
    }

    fn next_is(&self, phrase: &str) -> bool {
        { self.words }.eat(phrase)
    }

    /// sqlparser reads these as something that the server has, and keeps no trace of them.
    fn refuse_foreign(&self, next: &TokenWithSpan) -> Result<(), Diagnostic> {
        let text = &self.words.text;
        if next.token == Token::DoubleEq {
            return Err(lacks(text, "`==`").with_help("write `=`"));
        }
        if !text.server.is_postgres() && self.next_is("LIMIT ALL") {
            return Err(lacks(text, "LIMIT ALL").with_help("leave it out"));
        }
        Ok(())
    }

    /// `TABLE t`, as a statement or in brackets.
    fn table_query(&mut self, span: Span) -> bool {
        self.words.text.server != Server::Mariadb
            && self.output.last().is_none_or(|last| last.token == Token::LParen)
            && self.respell("TABLE", "SELECT * FROM", span)
    }

    fn locking_clause(&mut self, span: Span) -> Result<bool, Diagnostic> {
        let found = LOCKING_CLAUSES.iter().find(|(spelling, ..)| self.words.eat(spelling));
        let Some(&(spelling, strength, servers)) = found else { return Ok(false) };
        let text = self.words.text;
        let of = if self.words.eat("OF") { self.words.list(Words::name)? } else { Vec::new() };
        let options = [("NOWAIT", WhenBusy::NoWait), ("SKIP LOCKED", WhenBusy::SkipLocked)];
        let when_busy = self.words.choose(&options).unwrap_or_default();
        if !servers.contains(&text.server) {
            let share = if text.server.is_postgres() { "FOR SHARE" } else { "LOCK IN SHARE MODE" };
            let nearest = if strength > LockStrength::Share { "FOR UPDATE" } else { share };
            return Err(lacks(&text, spelling).with_help(format!("its nearest is {nearest}")));
        }
        if text.server == Server::Mariadb && !of.is_empty() {
            return Err(lacks(&text, format!("{spelling} OF")));
        }
        let takes_options = text.server != Server::Mysql || spelling.starts_with("FOR");
        if !takes_options && (!of.is_empty() || when_busy != WhenBusy::Wait) {
            return Err(
                lacks(&text, "options after LOCK IN SHARE MODE").with_help("write FOR SHARE")
            );
        }
        if self.next_is("WAIT") && text.server == Server::Mariadb {
            return Err(Diagnostic::unmodelled(&text.span(span), "lock timeouts (WAIT)"));
        }
        if self.next_is("LIMIT") && !text.server.is_postgres() {
            return Err(
                lacks(&text, format!("LIMIT after {spelling}")).with_help("put LIMIT first")
            );
        }
        self.lifted.locks.insert(span.start, LockingClause { spelling, strength, of, when_busy });
        self.put("FOR UPDATE OF lifted", span);
        Ok(true)
    }

    fn postgres(&mut self, span: Span) -> Result<bool, Diagnostic> {
        if self.words.eat("ON CONFLICT (") {
            let inside = self.words.bracketed()?.to_vec();
            let keys = self
                .words
                .text
                .parse(inside, |keys| keys.parse_comma_separated(Parser::parse_expr))?;
            self.lifted.conflict_keys.insert(span.start, keys);
            self.put("ON CONFLICT ( lifted )", span);
            return Ok(true);
        }
        Ok(!self.next_is("ISNULL (") && self.respell("ISNULL", "IS NULL", span))
    }

    fn innodb(&mut self, span: Span) -> bool {
        let follows_value = self.output.last().is_some_and(|last| match &last.token {
            Token::Word(word) => word.quote_style.is_some() || !is_operator_word(&word.value),
            other => matches!(other, Token::Number(..) | Token::RParen | Token::Placeholder(_)),
        });
        self.respell("||", "OR", span)
            || self.prefix_operator("!", ["( NOT", ")"], span)
            || self.prefix_operator("BINARY", ["CAST (", "AS BINARY )"], span)
            || self.words.eat("FROM DUAL")
            || follows_value && !self.next_is("MOD (") && self.respell("MOD", "%", span)
            || self.respell("ON DUPLICATE KEY UPDATE", "ON DUPLICATE KEY UPDATE", span)
            || self.depth == 0 && self.write_head(span)
    }

    /// Brackets an operator that binds more tightly than sqlparser knows, if its operand is a
    /// column, a string or a variable.
    fn prefix_operator(&mut self, operator: &str, [before, after]: [&str; 2], span: Span) -> bool {
        let mut ahead = self.words;
        if !ahead.eat(operator) {
            return false;
        }
        let operand = ahead.rest;
        let is_literal = |next: &TokenWithSpan| {
            matches!(next.token, Token::SingleQuotedString(_) | Token::Placeholder(_))
        };
        let found = ahead.qualified_name().is_ok() || ahead.take().is_some_and(is_literal);
        if !found || ahead.eat("(") {
            return false;
        }
        self.put(before, span);
        self.output.extend_from_slice(&operand[..operand.len() - ahead.rest.len()]);
        self.put(after, span);
        self.words = ahead;
        true
    }

    /// sqlparser takes IGNORE here for a table's name, and knows no list of tables after UPDATE.
    fn write_head(&mut self, span: Span) -> bool {
        match self.head {
            None => {
                let verbs = [("UPDATE", Head::Update), ("DELETE", Head::Delete)];
                self.head = self.words.choose(&verbs);
                let Some(head) = self.head else { return false };
                self.put(if head == Head::Update { "UPDATE" } else { "DELETE" }, span);
                // These two matter only to engines that lock whole tables.
                while self.words.eat_any(&["LOW_PRIORITY", "QUICK"]) {}
                self.lifted.ignore = self.words.eat("IGNORE");
                true
            }
            Some(_) if self.next_is("SET") || self.next_is("WHERE") => {
                self.head = None;
                false
            }
            Some(Head::Update) => self.respell(",", "CROSS JOIN", span),
            Some(Head::Delete) => self.words.eat(". *"),
        }
    }
}

/// Whether an operand, and so no infix operator, comes after this word.
fn is_operator_word(word: &str) -> bool {
    ["SELECT", "WHERE", "AND", "OR", "NOT", "ON", "BY", "SET", "AS", "WHEN", "THEN", "ELSE"]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(word))
}

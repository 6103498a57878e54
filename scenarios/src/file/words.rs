//! The words of a statement as a file has it, with its `:name`s still in place.

use std::ops::Range;
use std::sync::Arc;

use simdb_models::diagnostic::SourceFile;
use simdb_models::profile::Server;

use crate::text::{Source, TextKind, Token, TokenKind, lex};

/// One word or sign of SQL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    /// What it is, as far as its spelling tells.
    pub kind: WordKind,
    /// As it is written, with any quotes.
    pub text: String,
    /// Its bytes in the statement.
    pub range: Range<usize>,
}

/// What a [`Word`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordKind {
    /// A keyword, or a name without quotes.
    Bare,
    /// A name in quotes.
    QuotedName,
    /// A string, or the digits of a number.
    Literal,
    /// `:name`, which is a variable or a template's parameter.
    Variable,
    /// A bracket, a comma or an operator. A comparison such as `>=` is one word.
    Sign,
}

/// The words of one statement, without its comments. There are none if a quote is left open.
pub fn words(sql: &str, server: Server) -> Vec<Word> {
    words_of(sql, server, TextKind::Sql)
}

/// The same for a statement as a server gets it, where no rows follow a COPY.
pub fn words_as_sent(sql: &str, server: Server) -> Vec<Word> {
    words_of(sql, server, TextKind::Sent)
}

fn words_of(sql: &str, server: Server, text_kind: TextKind) -> Vec<Word> {
    let file = &Arc::new(SourceFile { name: String::new(), text: sql.to_owned() });
    let tokens = lex(Source { file, server }, 0..sql.len(), text_kind).unwrap_or_default();
    let compares = |text: &str| text.chars().all(|sign| "<>=!".contains(sign));
    let mut words = Vec::<Word>::new();
    for token in tokens.iter().filter(|token| token.is_code()) {
        match words.last_mut() {
            Some(last)
                if last.range.end == token.start
                    && compares(&last.text)
                    && compares(token.text) =>
            {
                last.text += token.text;
                last.range.end = token.range().end;
            }
            _ => words.push(Word {
                kind: kind(token, server),
                text: token.text.to_owned(),
                range: token.range(),
            }),
        }
    }
    words
}

fn kind(token: &Token, server: Server) -> WordKind {
    let name_quote = if server.is_postgres() { '"' } else { '`' };
    match token.kind {
        TokenKind::Word if token.text.starts_with(char::is_numeric) => WordKind::Literal,
        TokenKind::Word => WordKind::Bare,
        TokenKind::Quoted if token.text.starts_with(name_quote) => WordKind::QuotedName,
        TokenKind::Quoted => WordKind::Literal,
        TokenKind::Variable => WordKind::Variable,
        _ => WordKind::Sign,
    }
}

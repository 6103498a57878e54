//! A cursor over tokens, for the grammars that are read here and not by sqlparser.
//!
//! A cursor is `Copy`. To look ahead, read from a copy. To point an error at a clause, keep a copy
//! from before it, and take [`Cursor::up_to`] the one after it.

use std::fmt::Display;
use std::ops::Range;
use std::str::FromStr;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::Server;
use simdb_models::script::Sql;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::{self, Token, TokenWithSpan};

use super::tokens::bytes_of_span;
use super::{Parsed, Text, object_name};

/// The tokens that are left of a statement, or of one part of it.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: Text<'a>,
    pub tokens: &'a [TokenWithSpan],
    pub grammar: Grammar,
}

/// What a cursor reads. It decides how errors are worded, and which page of the docs they name.
#[derive(Clone, Copy)]
pub enum Grammar {
    Statement,
    Ddl,
}

impl<'a> Cursor<'a> {
    pub fn server(&self) -> Server {
        self.text.server
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    fn extent(&self) -> tokenizer::Span {
        match (self.tokens.first(), self.tokens.last()) {
            (Some(first), Some(last)) => first.span.union(&last.span),
            _ => tokenizer::Span::empty(),
        }
    }

    /// Where the remaining tokens stand in the file; the whole statement if there are none.
    pub fn span(&self) -> Span {
        self.text.span(self.extent())
    }

    /// Where the remaining tokens stand in the statement's text.
    pub(super) fn bytes(&self) -> Range<usize> {
        bytes_of_span(self.extent())
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(&self.span(), message)
    }

    /// The syntax error for a next token that is not `what`.
    pub fn expected(&self, what: &str) -> Diagnostic {
        let (end, span) = match self.grammar {
            Grammar::Statement => {
                ("the end of the statement", self.text.rest_from(self.bytes().start))
            }
            Grammar::Ddl => ("nothing more", self.span()),
        };
        let found = self.peek().map_or(end.to_owned(), |next| format!("`{next}`"));
        self.text.unreadable(&span, &format!("expected {what}, found {found}"), (self.tokens, 0))
    }

    /// Refuses the remaining tokens, which a server would run.
    pub fn unmodelled(&self, construct: impl Display) -> Diagnostic {
        self.grammar.unmodelled(&self.span(), &construct)
    }

    pub fn peek(&self) -> Option<&'a Token> {
        self.tokens.first().map(|next| &next.token)
    }

    pub fn advance(&mut self) -> Option<&'a Token> {
        self.tokens.split_off_first().map(|first| &first.token)
    }

    /// Takes a phrase, if all of it comes next. A phrase is unquoted words, in any letter case, and
    /// signs, with a space after each but the last: `"on conflict ("`.
    pub fn eat(&mut self, phrase: &str) -> bool {
        // Each token of a setup is tried against many phrases, and the first letter rules out most.
        let first_letter = match self.peek() {
            Some(Token::Word(word)) => word.value.as_bytes().first().map(u8::to_ascii_lowercase),
            _ => None,
        };
        let wanted = phrase.as_bytes().first().copied().unwrap_or_default();
        if wanted.is_ascii_alphabetic() && first_letter != Some(wanted.to_ascii_lowercase()) {
            return false;
        }
        let mut ahead = *self;
        let found =
            phrase.split(' ').all(|part| ahead.advance().is_some_and(|next| spells(next, part)));
        if found {
            *self = ahead;
        }
        found
    }

    /// Takes the first of these phrases that comes next.
    pub fn eat_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    /// Takes the first of these phrases that comes next, and gives its meaning.
    pub fn choose<T: Copy>(&mut self, phrases: &[(&str, T)]) -> Option<T> {
        phrases.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, meaning)| *meaning)
    }

    /// Whether one of these phrases comes next.
    pub fn sees(&self, phrases: &[&str]) -> bool {
        self.clone().eat_any(phrases).is_some()
    }

    /// Whether one of these phrases is still to come, outside brackets.
    pub fn contains(mut self, phrases: &[&str]) -> bool {
        self.until(phrases);
        !self.is_empty()
    }

    pub fn expect(&mut self, phrase: &str) -> Parsed {
        if self.eat(phrase) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{}`", phrase.to_uppercase())))
        }
    }

    pub fn expect_end(&self) -> Parsed {
        match self.grammar {
            _ if self.is_empty() => Ok(()),
            Grammar::Statement => Err(self.expected("the end of the statement")),
            Grammar::Ddl => Err(self.expected("nothing more")),
        }
    }

    /// Takes one token, or one bracket with all that is in it.
    pub fn skip(&mut self) {
        let mut depth = 0;
        while let Some(token) = self.advance() {
            match token {
                Token::LParen | Token::LBracket => depth += 1,
                Token::RParen | Token::RBracket => depth -= 1,
                _ => {}
            }
            if depth <= 0 {
                break;
            }
        }
    }

    /// Takes all before the first of these phrases that is not inside brackets.
    pub fn until(&mut self, phrases: &[&str]) -> Cursor<'a> {
        let start = *self;
        while !self.is_empty() && !self.sees(phrases) {
            self.skip();
        }
        start.up_to(self)
    }

    /// The tokens between this cursor and one that has gone further.
    pub fn up_to(self, later: &Cursor) -> Cursor<'a> {
        Cursor { tokens: &self.tokens[..self.tokens.len() - later.tokens.len()], ..self }
    }

    /// Takes a pair of brackets, and gives what is inside.
    pub fn bracket(&mut self) -> Parsed<Cursor<'a>> {
        self.expect("(")?;
        let inside = self.until(&[")"]);
        self.expect(")").map(|()| inside)
    }

    /// Splits all that is left at its commas.
    pub fn items(mut self) -> Vec<Cursor<'a>> {
        let mut items = Vec::new();
        while !self.is_empty() {
            items.push(self.until(&[","]));
            if self.eat(",") && self.is_empty() {
                items.push(self);
            }
        }
        items
    }

    /// Takes one or more things with a separator between them.
    pub fn separated<T>(
        &mut self,
        separator: &str,
        item: impl Fn(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Takes an identifier as it is written, with its quotes and its place.
    pub fn ident(&mut self) -> Parsed<Ident> {
        let Some(TokenWithSpan { token: Token::Word(word), span }) = self.tokens.first() else {
            return Err(self.expected("a name"));
        };
        self.advance();
        Ok(word.to_ident(*span))
    }

    /// Takes identifiers with dots between them, as in `public.accounts`.
    pub fn dotted_idents(&mut self) -> Parsed<Vec<Ident>> {
        self.separated(".", Cursor::ident)
    }

    /// Takes an identifier, and gives the name that it stands for on this server.
    pub fn name(&mut self) -> Parsed<String> {
        self.ident().map(|ident| self.text.name(&ident))
    }

    /// A list of names in brackets.
    pub fn names(&mut self) -> Parsed<Vec<String>> {
        let items = self.bracket()?.items().into_iter();
        items
            .map(|mut item| item.name().and_then(|name| item.expect_end().map(|()| name)))
            .collect()
    }

    /// The name of a table, type or sequence, which may have a schema before it.
    pub fn object_name(&mut self) -> Parsed<String> {
        Ok(object_name(self.separated(".", Cursor::name)?, self.server()))
    }

    pub fn string(&mut self) -> Parsed<String> {
        let start = *self;
        match self.advance() {
            Some(Token::SingleQuotedString(text) | Token::DoubleQuotedString(text)) => {
                Ok(text.clone())
            }
            _ => Err(start.expected("a quoted string")),
        }
    }

    /// A string that holds code, such as a function's body, with its own place in the file.
    pub fn quoted_code(&mut self) -> Parsed<Sql> {
        let start = *self;
        let (text, opening) = match self.advance() {
            Some(Token::DollarQuotedString(quoted)) => {
                (&quoted.value, quoted.tag.as_ref().map_or(0, String::len) + 2)
            }
            Some(Token::SingleQuotedString(text)) => (text, 1),
            Some(Token::EscapedStringLiteral(text)) => (text, 2),
            _ => return Err(start.expected("a quoted string")),
        };
        let span = start.up_to(self).span().slice(opening..opening + text.len());
        Ok(Sql { text: text.clone(), span, variables: Vec::new() })
    }

    /// The value of an option such as `ENGINE = InnoDB`, in lower case.
    pub fn setting(&mut self) -> Parsed<String> {
        self.eat("=");
        let text = self.clone().string().inspect(|_| self.skip());
        text.or_else(|_| self.object_name()).map(|text| text.to_lowercase())
    }

    pub fn number<T: FromStr>(&mut self) -> Parsed<T> {
        let start = *self;
        let sign = self.eat_any(&["-", "+"]).unwrap_or_default();
        let number = match self.advance() {
            Some(Token::Number(digits, _)) => format!("{sign}{digits}").parse().ok(),
            _ => None,
        };
        number.ok_or_else(|| start.expected("a whole number in range"))
    }
}

impl Grammar {
    /// The refusal of SQL that a server would run.
    pub fn unmodelled(self, span: &Span, construct: &dyn Display) -> Diagnostic {
        let refusal = Diagnostic::unmodelled(span, construct);
        match self {
            Grammar::Statement => refusal,
            Grammar::Ddl => refusal.with_help("docs/schemas.md lists what is modelled"),
        }
    }
}

/// Whether the token is this word or sign of a phrase.
fn spells(token: &Token, part: &str) -> bool {
    match token {
        Token::Word(word) => word.quote_style.is_none() && word.value.eq_ignore_ascii_case(part),
        Token::LParen => part == "(",
        Token::RParen => part == ")",
        Token::Comma => part == ",",
        _ => !part.starts_with(char::is_alphabetic) && token.to_string() == part,
    }
}

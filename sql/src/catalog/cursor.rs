//! Reads DDL token by token.
//!
//! sqlparser rejects much of what dumps contain, and most of it only has to be skipped. So the
//! grammar of DDL is read here, and only its expressions go to sqlparser.

use std::rc::Rc;
use std::str::FromStr;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::Server;
use simdb_models::script::Sql;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::{Text, after_phrase};

pub(super) type Parsed<T = ()> = Result<T, Diagnostic>;

/// The tokens that are left of a statement, or of one part of it.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub sql: &'a Rc<Sql>,
    pub server: Server,
    pub tokens: &'a [TokenWithSpan],
}

/// An expression, kept until the table has its final columns.
#[derive(Clone)]
pub(super) struct Fragment {
    pub sql: Rc<Sql>,
    pub tokens: Vec<TokenWithSpan>,
}

impl<'a> Cursor<'a> {
    pub fn text(&self) -> Text<'a> {
        Text::new(self.sql, self.server)
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Where the remaining tokens stand.
    pub fn span(&self) -> Span {
        match (self.tokens.first(), self.tokens.last()) {
            (Some(first), Some(last)) => self.text().span(first.span.union(&last.span)),
            _ => self.sql.span.clone(),
        }
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(&self.span(), message)
    }

    pub fn expected(&self, what: &str) -> Diagnostic {
        let found =
            self.tokens.first().map_or("nothing more".to_owned(), |t| format!("`{}`", t.token));
        self.error(format!(
            "cannot read this as {} DDL: expected {what}, found {found}",
            self.server.product()
        ))
        .with_help(
            "mend the statement; if the server takes it, see docs/schemas.md for what is modelled",
        )
    }

    pub fn unmodelled(&self, construct: impl std::fmt::Display) -> Diagnostic {
        super::unmodelled(&self.span(), construct)
    }

    pub fn advance(&mut self) -> Option<&'a Token> {
        self.tokens.split_off_first().map(|first| &first.token)
    }

    /// Takes a phrase: words and signs in lower case, with spaces between them.
    pub fn eat(&mut self, phrase: &str) -> bool {
        after_phrase(self.tokens, phrase).map(|rest| self.tokens = rest).is_some()
    }

    /// Takes the first of these phrases that comes next.
    pub fn eat_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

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
        if self.is_empty() { Ok(()) } else { Err(self.expected("nothing more")) }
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

    pub fn name(&mut self) -> Parsed<String> {
        let name = self.tokens.first().and_then(|first| name_in(&first.token, self.text()));
        let name = name.ok_or_else(|| self.expected("a name"))?;
        self.advance();
        Ok(name)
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
        let mut parts = vec![self.name()?];
        while self.eat(".") {
            parts.push(self.name()?);
        }
        Ok(super::qualified(parts, self.server))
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

    /// All that is left, as an expression.
    pub fn fragment(self) -> Fragment {
        Fragment { sql: self.sql.clone(), tokens: self.tokens.to_vec() }
    }
}

impl Fragment {
    pub fn cursor(&self, server: Server) -> Cursor<'_> {
        Cursor { sql: &self.sql, server, tokens: &self.tokens }
    }

    /// The positions of the words that can name this column.
    fn uses(&self, column: &str, server: Server) -> Vec<usize> {
        let text = Text::new(&self.sql, server);
        let is_use = |at: &usize| {
            let is_function =
                self.tokens.get(at + 1).is_some_and(|next| next.token == Token::LParen);
            let is_type = *at > 0 && self.tokens[at - 1].token == Token::DoubleColon;
            !is_function
                && !is_type
                && name_in(&self.tokens[*at].token, text)
                    .is_some_and(|name| text.same(&name, column))
        };
        (0..self.tokens.len()).filter(is_use).collect()
    }

    pub fn mentions(&self, column: &str, server: Server) -> bool {
        !self.uses(column, server).is_empty()
    }

    pub fn rename(&mut self, column: &str, to: &str, server: Server) {
        for at in self.uses(column, server) {
            self.tokens[at].token = Token::make_word(to, Some('"'));
        }
    }
}

pub(super) fn name_in(token: &Token, text: Text) -> Option<String> {
    let Token::Word(word) = token else { return None };
    Some(text.name(&Ident { quote_style: word.quote_style, ..Ident::new(&word.value) }))
}

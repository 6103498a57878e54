//! A cursor over tokens, for the small grammars that are read here and not by sqlparser.

use simdb_models::diagnostic::Diagnostic;
use sqlparser::ast::{Ident, ObjectName};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::{Text, after_phrase};

#[derive(Clone, Copy)]
pub struct Words<'a> {
    pub text: Text<'a>,
    pub rest: &'a [TokenWithSpan],
}

impl<'a> Words<'a> {
    /// Takes a phrase of unquoted words and punctuation, in any letter case, if all of it is next.
    pub fn eat(&mut self, phrase: &str) -> bool {
        after_phrase(self.rest, phrase).map(|rest| self.rest = rest).is_some()
    }

    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// Takes the first of these phrases that is next, and gives its meaning.
    pub fn choose<T: Copy>(&mut self, phrases: &[(&str, T)]) -> Option<T> {
        phrases.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, meaning)| *meaning)
    }

    pub fn take(&mut self) -> Option<&'a TokenWithSpan> {
        self.rest.split_off_first()
    }

    pub fn name(&mut self) -> Result<Ident, Diagnostic> {
        let Some(TokenWithSpan { token: Token::Word(word), span }) = self.rest.first() else {
            return Err(self.expected("a name"));
        };
        self.take();
        Ok(word.to_ident(*span))
    }

    /// Takes a name that may have a schema before it.
    pub fn qualified_name(&mut self) -> Result<ObjectName, Diagnostic> {
        let mut parts = vec![self.name()?];
        while self.eat(".") {
            parts.push(self.name()?);
        }
        Ok(parts.into())
    }

    /// Takes one or more things with commas between them.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<Vec<T>, Diagnostic> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Takes all up to and including the bracket that closes one just taken; gives what is inside.
    pub fn bracketed(&mut self) -> Result<&'a [TokenWithSpan], Diagnostic> {
        let inside = self.rest;
        let mut depth = 1;
        while depth > 0 {
            depth += bracket_step(self.take().ok_or_else(|| self.expected("`)`"))?);
        }
        Ok(&inside[..inside.len() - self.rest.len() - 1])
    }

    pub fn expected(&self, what: &str) -> Diagnostic {
        let (offset, found) = match self.rest.first() {
            Some(next) => (next.span.start.column as usize - 1, format!("`{}`", next.token)),
            None => (0, "the end of the statement".to_owned()),
        };
        self.text.syntax_error(offset, &format!("expected {what}, found {found}"))
    }
}

/// How a token changes the number of open brackets.
pub fn bracket_step(token: &TokenWithSpan) -> i32 {
    i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen)
}

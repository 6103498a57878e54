//! The expressions in a table's definition, kept as tokens until the table has its final columns.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::{Cursor, Grammar, Kept, Text};

/// A DEFAULT, a CHECK, or an index's key or WHERE.
#[derive(Clone)]
pub(super) struct UnboundExpr(Kept);

impl UnboundExpr {
    /// Keeps all that is left of the cursor.
    pub fn of(cursor: Cursor) -> UnboundExpr {
        UnboundExpr(Kept::of(Cursor { grammar: Grammar::Ddl, ..cursor }))
    }

    pub fn cursor(&self) -> Cursor<'_> {
        self.0.cursor()
    }

    /// The positions of the words that can name this column.
    fn uses(&self, column: &str) -> Vec<usize> {
        let text = self.cursor().text;
        let token = |at: usize| self.0.tokens.get(at).map(|token| &token.token);
        let is_use = |&at: &usize| {
            let Some(Token::Word(word)) = token(at) else { return false };
            let is_function = matches!(token(at + 1), Some(Token::LParen));
            let is_type = at > 0 && matches!(token(at - 1), Some(Token::DoubleColon));
            let name = text.name(&word.to_ident(self.0.tokens[at].span));
            !is_function && !is_type && text.same(&name, column)
        };
        (0..self.0.tokens.len()).filter(is_use).collect()
    }

    pub fn mentions(&self, column: &str) -> bool {
        !self.uses(column).is_empty()
    }

    pub fn rename(&mut self, column: &str, to: &str) {
        let quote = if self.cursor().server().is_postgres() { '"' } else { '`' };
        for at in self.uses(column).into_iter().filter(|_| column != to) {
            self.0.tokens[at].token = Token::make_word(to, Some(quote));
        }
    }
}

/// Two are equal if they are written alike.
impl PartialEq for UnboundExpr {
    fn eq(&self, other: &UnboundExpr) -> bool {
        self.0.tokens.iter().map(|it| &it.token).eq(other.0.tokens.iter().map(|it| &it.token))
    }
}

/// SQL that simdb writes itself, round pieces of the user's. Those stay tokens, and are not read again.
pub(super) struct Template<'a> {
    text: Text<'a>,
    written: Kept,
}

impl<'a> Template<'a> {
    pub fn new(text: Text<'a>) -> Template<'a> {
        Template { text, written: Kept::spliced(text, "", &[]) }
    }

    /// Adds the words, with one of the parts in place of each `?`.
    pub fn put(&mut self, words: &str, parts: &[Cursor]) {
        let parts = Vec::from_iter(parts.iter().map(|part| part.tokens));
        self.written.tokens.extend(Kept::spliced(self.text, words, &parts).tokens);
    }

    /// Adds the words, and then a column's name.
    pub fn column(&mut self, words: &str, name: &str) {
        self.put(words, &[]);
        let quote = if self.text.server.is_postgres() { '"' } else { '`' };
        self.written.tokens.push(TokenWithSpan::wrap(Token::make_word(name, Some(quote))));
    }

    /// Adds the words, and then a table's name, which may have its schema in it.
    pub fn table(&mut self, words: &str, name: &str) {
        match name.split_once('.').filter(|_| self.text.server.is_postgres()) {
            Some((schema, own)) => [(words, schema), (".", own)]
                .into_iter()
                .for_each(|(words, name)| self.column(words, name)),
            None => self.column(words, name),
        }
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        separator: &str,
        put: impl Fn(&mut Self, T),
    ) {
        for (at, item) in items.into_iter().enumerate() {
            self.put(if at == 0 { "" } else { separator }, &[]);
            put(self, item);
        }
    }

    pub fn finish(self) -> Kept {
        self.written
    }
}

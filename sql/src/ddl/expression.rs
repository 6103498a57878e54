//! The expressions in a table's definition, kept as tokens until the table has its final columns.

use simdb_models::diagnostic::Span;
use simdb_models::profile::Profile;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::{Cursor, Grammar, Text};

/// A DEFAULT, a CHECK, or an index's key or WHERE.
#[derive(Clone)]
pub(super) struct UnboundExpr {
    /// With `length`, the [`Text`] of the statement that declared it.
    statement: Span,
    length: usize,
    profile: Profile,
    tokens: Vec<TokenWithSpan>,
}

impl UnboundExpr {
    /// Keeps all that is left of the cursor.
    pub fn of(cursor: Cursor) -> UnboundExpr {
        let Text { statement, length, profile, server: _ } = cursor.text;
        UnboundExpr {
            statement: statement.clone(),
            length,
            profile,
            tokens: cursor.tokens.to_vec(),
        }
    }

    pub fn cursor(&self) -> Cursor<'_> {
        let UnboundExpr { ref statement, length, profile, tokens: _ } = *self;
        let text = Text { statement, length, profile, server: profile.server() };
        Cursor { text, tokens: &self.tokens, grammar: Grammar::Ddl }
    }

    /// The positions of the words that can name this column.
    fn uses(&self, column: &str) -> Vec<usize> {
        let text = self.cursor().text;
        let token = |at: usize| self.tokens.get(at).map(|token| &token.token);
        let is_use = |&at: &usize| {
            let Some(Token::Word(word)) = token(at) else { return false };
            let is_function = matches!(token(at + 1), Some(Token::LParen));
            let is_type = at > 0 && matches!(token(at - 1), Some(Token::DoubleColon));
            let name = text.name(&word.to_ident(self.tokens[at].span));
            !is_function && !is_type && text.same(&name, column)
        };
        (0..self.tokens.len()).filter(is_use).collect()
    }

    pub fn mentions(&self, column: &str) -> bool {
        !self.uses(column).is_empty()
    }

    pub fn rename(&mut self, column: &str, to: &str) {
        for at in self.uses(column) {
            self.tokens[at].token = Token::make_word(to, Some('"'));
        }
    }
}

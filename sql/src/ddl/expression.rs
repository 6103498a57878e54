//! The expressions in a table's definition, kept as tokens until the table has its final columns.

use sqlparser::tokenizer::Token;

use crate::syntax::{Cursor, Grammar, Kept};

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
        for at in self.uses(column) {
            self.0.tokens[at].token = Token::make_word(to, Some('"'));
        }
    }
}

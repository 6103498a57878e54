//! Tokens that outlive the statement they came from, because they are bound later.

use simdb_models::diagnostic::Span;
use simdb_models::profile::Profile;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::{Cursor, Grammar, Text};

/// What a [`Cursor`] borrows.
#[derive(Clone)]
pub struct Kept {
    /// With `length`, the [`Text`] of the statement that they came from.
    statement: Span,
    length: usize,
    profile: Profile,
    grammar: Grammar,
    pub tokens: Vec<TokenWithSpan>,
}

impl Kept {
    /// Keeps all that is left of the cursor.
    pub fn of(cursor: Cursor) -> Kept {
        let Text { statement, length, profile, server: _ } = cursor.text;
        let (grammar, tokens) = (cursor.grammar, cursor.tokens.to_vec());
        Kept { statement: statement.clone(), length, profile, grammar, tokens }
    }

    /// The tokens of a template, with one of the parts in place of each `?`. The parts stay tokens, so
    /// nothing in them is read a second time.
    pub fn spliced(text: Text, template: &str, parts: &[&[TokenWithSpan]]) -> Kept {
        let mut kept = Kept::of(Cursor { text, tokens: &[], grammar: Grammar::Statement });
        for (at, piece) in template.split('?').enumerate() {
            let tokens = Tokenizer::new(text.dialect(), piece).tokenize().unwrap_or_default();
            let words = tokens.into_iter().filter(|token| !matches!(token, Token::Whitespace(_)));
            kept.tokens.extend(words.map(TokenWithSpan::wrap));
            kept.tokens.extend_from_slice(parts.get(at).copied().unwrap_or_default());
        }
        kept
    }

    pub fn cursor(&self) -> Cursor<'_> {
        let Kept { ref statement, length, profile, grammar, tokens: _ } = *self;
        let text = Text { statement, length, profile, server: profile.server() };
        Cursor { text, tokens: &self.tokens, grammar }
    }
}

//! Whether text that cannot be read is the writer's slip, or may be SQL that only the server knows.
//!
//! Neither sqlparser nor the cursors have all of a server's grammar, so their failure proves nothing. A
//! statement is called wrong only where that is plain to see.

use simdb_models::diagnostic::{Diagnostic, Span, did_you_mean};
use sqlparser::keywords::Keyword::{FROM, NoKeyword, WHERE};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Text;

/// The keywords of which a misspelling is looked for.
#[rustfmt::skip]
const COMMON: [&str; 26] = [
    "SELECT", "FROM", "WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "JOIN", "UPDATE", "INSERT", "DELETE", "INTO",
    "VALUES", "RETURNING", "LOCKED", "CONFLICT", "TABLE", "INDEX", "PRIMARY", "FOREIGN", "UNIQUE", "DEFAULT",
    "REFERENCES", "ISOLATION", "SERIALIZABLE", "COMMITTED",
];

impl Text<'_> {
    /// The error for `tokens`, of which the one at `stop` could not be read. `cause` says what was expected.
    pub(super) fn unreadable(
        &self,
        span: &Span,
        cause: &str,
        (tokens, stop): (&[TokenWithSpan], usize),
    ) -> Diagnostic {
        let (read, rest) = tokens.split_at(stop.min(tokens.len()));
        let [last, next] = [read.last(), rest.first()].map(|it| it.map(|it| &it.token));
        let meant = [next, last].into_iter().flatten().find_map(misspelling);
        if meant.is_some() || next.is_none() || has_stray_comma(tokens) || is_unbalanced(tokens) {
            let slip = self.slip(span, cause);
            return Diagnostic { help: meant.or(slip.help), ..slip };
        }
        let construct = format!("this syntax, if {} has it: {cause}", self.server.product());
        Diagnostic::unmodelled(span, construct).with_help(
            "look for a slip here; docs/sql.md and docs/schemas.md list what is modelled",
        )
    }

    /// The error for text that no server would take.
    pub(super) fn slip(&self, span: &Span, cause: &str) -> Diagnostic {
        Diagnostic::at(span, format!("cannot read this as {} SQL: {cause}", self.server.product()))
            .with_help("mend the statement")
    }
}

fn misspelling(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) if word.keyword == NoKeyword && word.quote_style.is_none() => {
            let length = word.value.len();
            let is_alike = |known: &&str| {
                length > 3
                    && known.len().abs_diff(length) <= 1
                    && known.as_bytes()[0].eq_ignore_ascii_case(&word.value.as_bytes()[0])
                    && !known.eq_ignore_ascii_case(&word.value)
            };
            did_you_mean(&word.value, COMMON.into_iter().filter(is_alike))
        }
        _ => None,
    }
}

fn has_stray_comma(tokens: &[TokenWithSpan]) -> bool {
    tokens.windows(2).any(|pair| match (&pair[0].token, &pair[1].token) {
        (Token::Comma, Token::Word(word)) => matches!(word.keyword, FROM | WHERE),
        (first, second) => matches!((first, second), (Token::Comma, Token::RParen | Token::Comma)),
    })
}

fn is_unbalanced(tokens: &[TokenWithSpan]) -> bool {
    let depth = tokens.iter().try_fold(0_usize, |depth, next| match next.token {
        Token::LParen => Some(depth + 1),
        Token::RParen => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth != Some(0)
}

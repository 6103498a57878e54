//! Finds the parts of a statement's text that shrinking and advice rearrange.

use std::ops::Range;

use simdb_models::profile::Server;
use simdb_models::script::Sql;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use crate::syntax::{Text, keyword};

/// The rows of an `INSERT … VALUES`, and the text round them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueRows<'s> {
    before: &'s str,
    /// Each with its parentheses.
    pub rows: Vec<&'s str>,
    after: &'s str,
}

impl<'s> ValueRows<'s> {
    /// `None` for any other statement.
    pub fn of(sql: &'s Sql, server: Server) -> Option<ValueRows<'s>> {
        let tokens = Text::new(sql, server).tokens().ok()?;
        let is =
            |at: usize, wanted| tokens.get(at).is_some_and(|token| keyword(&token.token) == wanted);
        let values = (0..tokens.len()).find(|&at| is(at, Keyword::VALUES))?;
        if !is(0, Keyword::INSERT) && !is(0, Keyword::REPLACE) {
            return None;
        }
        let (mut rows, mut depth) = (Vec::<Range<usize>>::new(), 0);
        for token in &tokens[values + 1..] {
            // The bridge puts every token on line 1, with its byte offset as its column.
            let (start, end) =
                (token.span.start.column as usize - 1, token.span.end.column as usize - 1);
            match (&token.token, depth) {
                (Token::LParen, 0) => rows.push(start..end),
                (Token::Comma, 0) => continue,
                (_, 0) => break,
                _ => rows.last_mut()?.end = end,
            }
            depth +=
                i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        }
        let (before, after) = (&sql.text[..rows.first()?.start], &sql.text[rows.last()?.end..]);
        Some(ValueRows {
            before,
            rows: rows.into_iter().map(|row| &sql.text[row]).collect(),
            after,
        })
    }

    /// The statement with these rows.
    pub fn text(&self) -> String {
        format!("{}{}{}", self.before, self.rows.join(", "), self.after)
    }
}

//! Finds the rows in the text of an INSERT, so that shrinking can drop them.

use simdb_models::profile::{Profile, Server};
use simdb_models::script::Sql;

use super::{Cursor, Grammar, Text, tokenize};

/// The rows of an `INSERT … VALUES`, and the text round them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueRows<'s> {
    before: &'s str,
    /// Each with its parentheses.
    pub rows: Vec<&'s str>,
    after: &'s str,
}

impl<'s> ValueRows<'s> {
    /// Finds the rows of an INSERT or a REPLACE that has VALUES. `None` for any other statement.
    pub fn of(sql: &'s Sql, server: Server) -> Option<ValueRows<'s>> {
        let profile = Profile::newest(server);
        let (text, tokens) = (Text::new(sql, profile), tokenize(sql, profile).ok()?);
        let mut cursor = Cursor { text, tokens: &tokens, grammar: Grammar::Statement };
        cursor.eat_any(&["insert", "replace"])?;
        while !cursor.eat("values") {
            cursor.advance()?;
        }
        let mut rows = Vec::new();
        while cursor.sees(&["("]) {
            let start = cursor;
            cursor.skip();
            rows.push(start.up_to(&cursor).bytes());
            cursor.eat(",");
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

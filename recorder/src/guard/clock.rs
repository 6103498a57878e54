//! Stops the clock at the instant that the models use, so that a scenario gives one trace.
//!
//! MySQL's `SET timestamp` would do the same, but it also dates the events in the binary log, and a
//! false date there can cut a point-in-time recovery short.

use simdb_models::value::NOW;

use super::Guard;
use super::lexer::{Token, erase, is_at, is_before};

/// These need no parentheses.
const KEYWORDS: &str = "current_timestamp current_date localtimestamp";

const POSTGRES_FUNCTIONS: &str = "now transaction_timestamp statement_timestamp clock_timestamp";
const MYSQL_FUNCTIONS: &str = "now sysdate utc_timestamp curdate utc_date";

impl Guard {
    /// Puts a literal in place of the name at `index`, if it reads the clock.
    pub(super) fn stop_clock(&self, tokens: &mut [Token], index: usize) {
        let postgres = self.server.is_postgres();
        let (name, called) = (&tokens[index], is_at(tokens, index + 1, "("));
        let functions = if postgres { POSTGRES_FUNCTIONS } else { MYSQL_FUNCTIONS };
        let qualified = index > 0 && tokens[index - 1].text == ".";
        // `ON UPDATE CURRENT_TIMESTAMP` takes no literal.
        if !(name.is(KEYWORDS) || called && name.is(functions))
            || qualified
            || is_before(tokens, index, 1, "update as function")
        {
            return;
        }
        let (length, digits) = match &tokens[index + 1..] {
            [_, close, ..] if called && close.is(")") => (3, 0),
            [_, digits, close, ..] if called && close.is(")") => {
                (4, digits.value.parse().unwrap_or(0))
            }
            _ => (1, 0),
        };
        let literal = match name.value.as_str() {
            "current_date" | "curdate" | "utc_date" => format!("DATE '{}'", NOW.date()),
            "localtimestamp" if postgres => format!("TIMESTAMP '{NOW}'"),
            _ if postgres => format!("TIMESTAMPTZ '{NOW}Z'"),
            _ => format!("TIMESTAMP '{} {:.*}'", NOW.date(), usize::min(digits, 6), NOW.time()),
        };
        erase(&mut tokens[index..index + length]);
        tokens[index].text = format!(" {literal} ");
    }
}

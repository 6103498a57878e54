//! Stops the clock at the instant that the models use, so that a scenario gives one trace.
//!
//! MySQL's `SET timestamp` would do the same, but it also dates the events in the binary log, and a
//! false date there can cut a point-in-time recovery short.

use simdb_models::value::NOW;

use super::Guard;
use super::lexer::{Token, erase, is_at, is_before};

/// The names that read the clock without parentheses after them.
const KEYWORDS: &str = "current_timestamp current_date current_time localtimestamp localtime";

const POSTGRES_FUNCTIONS: &str = "now transaction_timestamp statement_timestamp clock_timestamp";
const MYSQL_FUNCTIONS: &str =
    "now sysdate utc_timestamp curdate utc_date curtime utc_time unix_timestamp";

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
            _ if !called => (1, 0),
            [_, close, ..] if close.is(")") => (3, 0),
            [_, digits, close, ..] if close.is(")") && !name.is("unix_timestamp") => {
                match digits.value.parse() {
                    Ok(digits @ 0..=6) => (4, digits),
                    _ => return,
                }
            }
            _ => return,
        };
        let (date, time) = (NOW.date(), format!("{:.digits$}", NOW.time()));
        let literal = match (name.value.as_str(), postgres) {
            ("current_date" | "curdate" | "utc_date", _) => format!("DATE '{date}'"),
            ("current_time", true) => format!("TIMETZ '{time}Z'"),
            ("localtime", true) | ("current_time" | "curtime" | "utc_time", _) => {
                format!("TIME '{time}'")
            }
            ("unix_timestamp", _) => format!("UNIX_TIMESTAMP('{date} {time}')"),
            // MySQL takes no typed literal as a column's default.
            (_, false) if is_before(tokens, index, 1, "default") => format!("'{date} {time}'"),
            ("localtimestamp", _) | (_, false) => format!("TIMESTAMP '{date} {time}'"),
            (_, true) => format!("TIMESTAMPTZ '{date} {time}Z'"),
        };
        erase(&mut tokens[index..index + length]);
        tokens[index].text = format!(" {literal} ");
    }
}

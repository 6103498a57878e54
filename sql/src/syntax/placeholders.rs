//! The placeholders of drivers, `?` and `%s`, which stay in SQL that is copied out of a program.

use sqlparser::tokenizer::Token;

use super::{Cursor, Parsed};

/// A value comes after each of these, so there `?` and `%` are no operators.
#[rustfmt::skip]
const BEFORE_A_VALUE: [&str; 25] = [
    "(", "[", ",", "=", "<", ">", "<=", ">=", "<>", "+", "-", "*", "SELECT", "WHERE", "AND", "OR", "IN", "LIKE",
    "BETWEEN", "WHEN", "THEN", "ELSE", "LIMIT", "OFFSET", "INTERVAL",
];

pub(super) fn check_no_placeholder(mut cursor: Cursor) -> Parsed {
    let mut previous = Cursor { tokens: &[], ..cursor };
    while let Some(next) = cursor.peek() {
        let start = cursor;
        cursor.advance();
        // PostgreSQL reads `id=?` as a name and one operator.
        let (sign, is_joined) = match next {
            Token::Mod => ('%', false),
            Token::Question => ('?', false),
            Token::Placeholder(written) if written == "?" => ('?', true),
            Token::CustomBinaryOperator(signs) if signs.starts_with(['=', '<', '>', '!']) => {
                (signs.chars().last().unwrap_or_default(), true)
            }
            _ => (' ', false),
        };
        let is_one = sign == '?' || sign == '%' && cursor.sees(&["s", "d", "("]);
        if is_one && (is_joined || previous.sees(&BEFORE_A_VALUE)) {
            let written = if sign == '?' { "?" } else { "%s" };
            let message = format!("`{written}` is a driver's placeholder, and has no value here");
            let help = "write the value, or a `:name` that CHOOSE or an earlier step sets";
            return Err(start.up_to(&cursor).error(message).with_help(help));
        }
        previous = start;
    }
    Ok(())
}

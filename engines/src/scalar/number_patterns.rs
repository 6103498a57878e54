//! PostgreSQL's `to_char` of a number, for patterns such as `FM9,990.00`.

use bigdecimal::Signed;
use simdb_models::value::{Decimal, Value};

/// A `9` is a digit that is left out where it is a leading zero, and a `0` is always there. `None` for
/// any other pattern, and for a number that does not fit. Source: `NUM_processor`.
pub(super) fn to_char(number: &Value, pattern: &str) -> Option<Value> {
    let pattern = pattern.to_ascii_uppercase().replace('G', ",").replace('D', ".");
    let (pattern, pads) =
        pattern.strip_prefix("FM").map_or((&*pattern, true), |rest| (rest, false));
    let (whole, fraction) = pattern.split_once('.').unwrap_or((pattern, ""));
    let is_digit = |mark: char| "09".contains(mark);
    let is_known = whole.split(',').all(|group| !group.is_empty() && group.chars().all(is_digit))
        && fraction.chars().all(is_digit)
        && !pattern.ends_with('.')
        && pattern.len() < 100;
    let rounded =
        Decimal::new(number.as_decimal().filter(|_| is_known)?)?.rounded(fraction.len() as u16);
    let text = rounded.to_string();
    let (digits, decimals) = text.split_once('.').unwrap_or((&text, ""));
    // Before a fraction a lone zero counts as a leading one.
    let digits =
        digits.trim_start_matches(if fraction.is_empty() { &['-'][..] } else { &['-', '0'] });
    let places = whole.matches(is_digit).count();
    let (unused, mut output) = (places.checked_sub(digits.len())?, String::new());
    let mut digits = std::iter::repeat_n(None, unused).chain(digits.chars().map(Some));
    for mark in whole.chars() {
        match (mark, if mark == ',' { None } else { digits.next()? }) {
            (_, Some(digit)) => output.push(digit),
            (',', _) if !output.is_empty() => output.push(','),
            _ if mark == '0' || !output.is_empty() => output.push('0'),
            _ => {}
        }
    }
    let sign = if rounded.exact().is_negative() { "-" } else { "" };
    let forced = if pads { fraction.len() } else { fraction.rfind('0').map_or(0, |at| at + 1) };
    let decimals = &decimals[..decimals.trim_end_matches('0').len().max(forced)];
    let output = if output.is_empty() && decimals.is_empty() { "0" } else { &output };
    let width = if pads { whole.len() + 1 } else { 0 };
    let point = if fraction.is_empty() { "" } else { "." };
    Some(Value::text(format!("{:>width$}{point}{decimals}", format!("{sign}{output}"))))
}

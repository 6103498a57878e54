//! JSON as an opaque value: it is checked, and written again as the server would print it.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Decimal, Float, Value};
use crate::error::Failure;

/// Each level reads its members again, so the depth bounds the work. MySQL stops here too.
const MAX_DEPTH: usize = 100;

/// Whether the text is one well-formed JSON value.
pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

/// `json` keeps its text, and `jsonb` is normalized.
pub(super) fn postgres(text: &str, normalized: bool) -> Result<Value, Failure> {
    if !is_valid(text) {
        return Err(Failure::sql("22P02", "invalid input syntax for type json"));
    }
    let number = |digits: &str| Some(Decimal::parse(digits)?.to_string());
    if normalized { normalize(text, &number) } else { Ok(Value::text(text)) }
}

/// MySQL's form of valid JSON. A number is a 64-bit integer or a double.
pub fn mysql(text: &str) -> Result<Value, Failure> {
    normalize(text, &|digits| {
        if let Some(integer) = digits.parse().ok().filter(|n| Value::integer(*n).is_some()) {
            return Some(i128::to_string(&integer));
        }
        let double = Float::new(digits.parse().ok()?, 64)?.mysql_text();
        Some(if double.contains(['.', 'e']) { double } else { double + ".0" })
    })
}

/// Equal for JSON that differs only in how its numbers are written.
pub(super) fn meaning(text: &str) -> Option<String> {
    print(text, &|digits| Some(Decimal::parse(digits)?.exact().normalized().to_string()), MAX_DEPTH)
}

type PrintNumber<'a> = &'a dyn Fn(&str) -> Option<String>;

fn normalize(text: &str, number: PrintNumber) -> Result<Value, Failure> {
    let printed = print(text.trim_ascii(), number, MAX_DEPTH).map(Value::text);
    printed
        .ok_or_else(|| Failure::unmodelled("JSON that is very deep or has odd numbers or escapes"))
}

/// Both servers keep the last of equal keys, and put shorter keys first.
fn print(text: &str, number: PrintNumber, depth: usize) -> Option<String> {
    let inner = |raw: &RawValue| print(raw.get(), number, depth.checked_sub(1)?);
    let quoted = |text: &str| serde_json::to_string(text).ok().filter(|_| !text.contains('\0'));
    match text.as_bytes().first()? {
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let mut members = Vec::from_iter(members);
            members.sort_by_key(|(key, _)| key.len());
            let members = members.iter().map(|(key, raw)| Some(quoted(key)? + ": " + &inner(raw)?));
            Some(format!("{{{}}}", members.collect::<Option<Vec<_>>>()?.join(", ")))
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            Some(format!(
                "[{}]",
                items.into_iter().map(inner).collect::<Option<Vec<_>>>()?.join(", ")
            ))
        }
        b'"' => quoted(&serde_json::from_str::<String>(text).ok()?),
        b't' | b'f' | b'n' => Some(text.to_owned()),
        _ => number(text),
    }
}

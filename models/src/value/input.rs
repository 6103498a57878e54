//! PostgreSQL's input functions: from text to a value of any type.
//!
//! The server runs them on quoted literals while it parses a statement, so their errors come before
//! any row is read. Lengths, precisions and scales are applied later.

use super::{
    BadTime, Decimal, Field, Float, Inet, Interval, Lexemes, NOW, Range, Type, Value, WrittenTime,
    numeric_prefix, parse_clock,
};
use crate::error::Failure;

/// Reads text as PostgreSQL reads a quoted literal of this type, with the server's own errors.
pub fn postgres_input(text: &str, ty: &Type) -> Result<Value, Failure> {
    let invalid = || invalid_syntax("22P02", text, ty);
    match ty {
        Type::Unknown | Type::Text { .. } => Ok(Value::text(text)),
        Type::Bool => boolean(text).map(Value::Bool).ok_or_else(invalid),
        Type::Int { .. } | Type::Decimal { .. } | Type::Float { .. } => number(text, ty),
        Type::Bytes { .. } => bytes(text).ok_or_else(|| unknown_format(text, ty)),
        Type::Date | Type::Time { .. } | Type::Timestamp { .. } | Type::Interval => {
            temporal(text, ty).map_err(|bad| match bad {
                BadTime::OutOfRange if *ty != Type::Interval => {
                    Failure::sql("22008", format!("date/time field value out of range: \"{text}\""))
                }
                BadTime::Garbage => invalid_syntax("22007", text, ty),
                _ => unknown_format(text, ty),
            })
        }
        Type::Enum(labels) => labels.find(text).ok_or_else(|| {
            Failure::sql("22P02", format!("invalid input value for enum {ty}: \"{text}\""))
        }),
        Type::Uuid => canonical_uuid(text).map(Value::text).ok_or_else(invalid),
        Type::Json { normalized } => super::json::postgres(text, *normalized),
        Type::Array(element) => array(text, element),
        Type::Record(shape) if shape.name != "record" => record(text, &shape.fields),
        Type::Record(_) => {
            Err(Failure::sql("0A000", "input of anonymous composite types is not implemented"))
        }
        Type::Range(element) => range(text, element),
        Type::Inet { network } => Inet::parse(text, *network).map(Value::Inet),
        Type::BitString { .. } => bit_string(text),
        Type::TsVector => {
            let lexemes = Lexemes::parse(text).ok_or_else(|| unknown_format(text, ty))?;
            Ok(Value::text(lexemes.to_string()))
        }
        Type::Ltree => label_path(text),
        Type::Lquery => {
            let is_known = |part: &str| part == "*" || !part.is_empty() && label_path(part).is_ok();
            text.split('.')
                .all(is_known)
                .then(|| Value::text(text))
                .ok_or_else(|| unknown_format(text, ty))
        }
        Type::Vector { .. } => vector(text).ok_or_else(|| unknown_format(text, ty)),
        Type::Bit { .. } | Type::Year | Type::Set(_) | Type::Void | Type::Unmodelled(_) => {
            Err(unknown_format(text, ty))
        }
    }
}

fn invalid_syntax(code: &'static str, text: &str, ty: &Type) -> Failure {
    let name = ty.to_string().replace(" without time zone", "");
    Failure::sql(code, format!("invalid input syntax for type {name}: \"{text}\""))
}

fn unknown_format(text: &str, ty: &Type) -> Failure {
    Failure::unmodelled(format!("the text '{text}' as a value of type {ty}"))
}

/// Any prefix that is not ambiguous will do. Source: `parse_bool`.
fn boolean(text: &str) -> Option<bool> {
    const WORDS: [[&str; 4]; 2] = [["false", "no", "off", "0"], ["true", "yes", "on", "1"]];
    let text = text.trim_ascii().to_ascii_lowercase();
    let [no, yes] = WORDS.map(|words| words.iter().any(|word| word.starts_with(&text)));
    (no != yes).then_some(yes)
}

fn number(text: &str, ty: &Type) -> Result<Value, Failure> {
    let (digits, rest) = numeric_prefix(text);
    let is_integer = matches!(ty, Type::Int { .. });
    if digits.is_empty() || !rest.is_empty() || is_integer && digits.contains(['.', 'e', 'E']) {
        let word = text.trim_ascii().trim_start_matches(['+', '-']).to_ascii_lowercase();
        let special = ["0x", "0o", "0b"].iter().any(|start| word.starts_with(start))
            || !is_integer && matches!(&*word, "nan" | "inf" | "infinity")
            || !digits.is_empty() && rest.starts_with('_');
        return Err(if special {
            unknown_format(text, ty)
        } else {
            invalid_syntax("22P02", text, ty)
        });
    }
    let out_of_range =
        |lead| Failure::sql("22003", format!("{lead}\"{text}\" is out of range for type {ty}"));
    match *ty {
        Type::Int { .. } => {
            let number = digits.parse().ok().and_then(|number| ty.integer(number));
            number.ok_or_else(|| out_of_range("value "))
        }
        Type::Float { bits } => {
            let is_zero = digits.bytes().take_while(|b| !b"eE".contains(b)).all(|b| b <= b'0');
            let float = digits.parse().ok().and_then(|number| Float::new(number, bits));
            let float = float.filter(|float| is_zero || float.get() != 0.0);
            float.map(Value::Float).ok_or_else(|| out_of_range(""))
        }
        _ => Decimal::parse(digits).map(Value::Decimal).ok_or_else(|| unknown_format(text, ty)),
    }
}

fn bytes(text: &str) -> Option<Value> {
    match text.strip_prefix("\\x") {
        Some(digits) => Value::from_hex(digits),
        None => (!text.contains('\\')).then(|| Value::Bytes(text.as_bytes().into())),
    }
}

fn temporal(text: &str, ty: &Type) -> Result<Value, BadTime> {
    let written = || match text.trim_ascii().to_ascii_lowercase().as_str() {
        "now" | "today" => Ok(WrittenTime { local: NOW, offset: None, digits: 0 }),
        "epoch" => WrittenTime::parse("1970-01-01"),
        _ => WrittenTime::parse(text),
    };
    let word = text.trim_ascii().to_ascii_lowercase();
    match *ty {
        _ if ty.has_date() && matches!(&*word, "infinity" | "-infinity") => {
            Ok(Value::Infinity { negative: word.starts_with('-') })
        }
        Type::Date => Ok(Value::Date(written()?.local.date())),
        Type::Timestamp { zoned, .. } => {
            // A timestamp without time zone silently drops the zone that it is given.
            let at = if zoned { written()?.utc() } else { written()?.local };
            Ok(Value::Timestamp { at, digits: 6, zoned })
        }
        Type::Time { .. } => match parse_clock(text)?.0 {
            ..0 => Err(BadTime::UnknownFormat),
            micros @ 0..=Interval::DAY_MICROS => Ok(Value::Time { micros, digits: 6 }),
            _ => Err(BadTime::OutOfRange),
        },
        _ => Interval::parse(text).map(Value::Interval),
    }
}

/// A uuid in lower case with the usual hyphens. One may follow any group of four digits.
pub fn canonical_uuid(text: &str) -> Option<String> {
    let text = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
    let well_grouped = text.split('-').all(|group| !group.is_empty() && group.len() % 4 == 0);
    let hex = text.replace('-', "").to_ascii_lowercase();
    let valid = well_grouped && hex.len() == 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
    valid.then(|| [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}

/// One dimension: `{1,"a b",NULL}`.
fn array(text: &str, element: &Type) -> Result<Value, Failure> {
    let unknown = || Failure::unmodelled(format!("the array literal '{text}'"));
    if !text.trim_ascii_start().starts_with(['{', '[']) || !text.contains('}') {
        return Err(malformed("array", text));
    }
    let inner = text.trim_ascii().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let mut rest = inner.ok_or_else(unknown)?.trim_ascii();
    let mut items = Vec::new();
    while !rest.is_empty() {
        let (item, after) = array_item(rest).ok_or_else(unknown)?;
        items.push(item.map_or(Ok(Value::Null), |item| postgres_input(&item, element))?);
        rest = match after.trim_ascii_start().strip_prefix(',') {
            Some(more) if !more.is_empty() => more.trim_ascii_start(),
            None if after.is_empty() => "",
            _ => return Err(unknown()),
        };
    }
    Ok(Value::Array(items.into()))
}

/// The first item, which may be NULL, and what follows it.
fn array_item(text: &str) -> Option<(Option<String>, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (item, after) = text.split_at(text.find(',').unwrap_or(text.len()));
        let item = item.trim_ascii();
        let plain = !item.is_empty() && !item.contains(['{', '}', '"', '\\']);
        return plain
            .then(|| ((!item.eq_ignore_ascii_case("null")).then(|| item.to_owned()), after));
    };
    let mut letters = quoted.chars();
    let mut item = String::new();
    loop {
        match letters.next()? {
            '"' => return Some((Some(item), letters.as_str())),
            '\\' => item.push(letters.next()?),
            letter => item.push(letter),
        }
    }
}

fn malformed(kind: &str, text: &str) -> Failure {
    Failure::sql("22P02", format!("malformed {kind} literal: \"{text}\""))
}

/// `(1,"a b",)`. Source: `record_in`.
fn record(text: &str, fields: &[Field]) -> Result<Value, Failure> {
    let malformed = || malformed("record", text);
    let (mut rest, mut values) = (text.trim_ascii(), Vec::new());
    for field in fields {
        let start = rest.strip_prefix(if values.is_empty() { '(' } else { ',' });
        let (part, after) = start.and_then(|start| part(start, ",)")).ok_or_else(malformed)?;
        values.push(part.map_or(Ok(Value::Null), |part| postgres_input(&part, &field.ty))?);
        rest = after;
    }
    if rest == ")" { Ok(Value::Record(values.into())) } else { Err(malformed()) }
}

/// `[1,5)` or `empty`. Source: `range_parse`.
fn range(text: &str, element: &Type) -> Result<Value, Failure> {
    let trimmed = text.trim_ascii();
    if trimmed.eq_ignore_ascii_case("empty") {
        return Ok(Range::EMPTY.into());
    }
    let read = || {
        let (lower, rest) = part(trimmed.strip_prefix(['[', '('])?, ",)]")?;
        let (upper, rest) = part(rest.strip_prefix(',')?, ",)]")?;
        matches!(rest, ")" | "]").then_some([lower, upper])
    };
    let [lower, upper] = read()
        .ok_or_else(|| malformed("range", text))?
        .map(|bound| bound.map_or(Ok(Value::Null), |bound| postgres_input(&bound, element)));
    let included = [trimmed.starts_with('['), trimmed.ends_with(']')];
    Range::new([lower?, upper?], included, element).map(Value::from)
}

/// A field of a record or a bound of a range, up to one of the `ends`, and what follows it. Nothing
/// at all stands for NULL.
fn part<'a>(text: &'a str, ends: &str) -> Option<(Option<String>, &'a str)> {
    let (mut letters, mut part, mut is_quoted) = (text.chars(), String::new(), false);
    loop {
        let rest = letters.as_str();
        match letters.next()? {
            letter if !is_quoted && ends.contains(letter) => {
                return Some(((rest.len() < text.len()).then_some(part), rest));
            }
            '\\' => part.push(letters.next()?),
            '"' if is_quoted && letters.as_str().starts_with('"') => part.push(letters.next()?),
            '"' => is_quoted = !is_quoted,
            letter => part.push(letter),
        }
    }
}

/// Binary digits, or hexadecimal ones after an `x`. Source: `bit_in`.
fn bit_string(text: &str) -> Result<Value, Failure> {
    let (digits, name, width) = match text.strip_prefix(['x', 'X']) {
        Some(digits) => (digits, "hexadecimal", 4),
        None => (text.strip_prefix(['b', 'B']).unwrap_or(text), "binary", 1),
    };
    let bits = digits.chars().map(|digit| match digit.to_digit(1 << width) {
        Some(number) => Ok(format!("{number:0width$b}")),
        None => Err(Failure::sql("22P02", format!("\"{digit}\" is not a valid {name} digit"))),
    });
    bits.collect::<Result<String, _>>().map(Value::text)
}

/// `[1, 2.50]`, as `[1,2.5]`. Source: pgvector, `vector_in` and `vector_out`.
fn vector(text: &str) -> Option<Value> {
    let items = text.trim().strip_prefix('[')?.strip_suffix(']')?.split(',').map(|item| {
        postgres_input(item, &Type::Float { bits: 32 })
            .ok()?
            .to_text(crate::profile::Server::Postgres)
    });
    Some(Value::text(format!("[{}]", items.collect::<Option<Vec<_>>>()?.join(","))))
}

/// An `ltree`. With labels of these characters, paths sort as their text does.
fn label_path(text: &str) -> Result<Value, Failure> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_.".contains(letter);
    if text.contains(|letter: char| letter == '-' || !letter.is_ascii()) {
        Err(unknown_format(text, &Type::Ltree))
    } else if text.is_empty() || text.chars().all(is_plain) && !text.split('.').any(str::is_empty) {
        Ok(Value::text(text))
    } else {
        Err(Failure::sql("42601", "ltree syntax error"))
    }
}

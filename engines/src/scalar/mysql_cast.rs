//! The conversions of MySQL and MariaDB inside an expression. They take what they can of a value
//! and warn of the rest: `'12abc' + 0` is 12, and `'abc' = 0` is true.

use bigdecimal::{BigDecimal, Signed};
use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::CastKind;
use simdb_models::value::json::Json;
use simdb_models::value::{
    BadTime, Decimal, Float, Type, Value, WrittenTime, canonical_uuid, json, numeric_prefix,
    parse_clock,
};

use super::number::{exact, nearest_integer, whole_digits};
use super::{Computed, Rules, time, unknown_conversion};

/// The longest TIME: 838:59:59.
pub(super) const MAX_TIME_MICROS: i64 = (839 * 3600 - 1) * 1_000_000;

pub(super) fn convert(rules: Rules, value: Value, to: &Type, kind: CastKind) -> Computed {
    let server = rules.server;
    let unknown = || unknown_conversion(&value, to, server);
    let converted = match to {
        _ if to.is_number() => {
            return to_number(rules, &value, to).unwrap_or_else(|| Err(unknown()));
        }
        Type::Text { limit, .. } => {
            let text = as_text(&value, server).ok_or_else(unknown)?;
            let Some((end, _)) = limit.and_then(|limit| text.char_indices().nth(limit as usize))
            else {
                return Ok(Value::text(text));
            };
            let name = format!("CHAR({})", limit.unwrap_or_default());
            let rules = Rules { writing: rules.writing && server == Server::Mysql, ..rules };
            return truncated(rules, &name, &text, Value::text(&text[..end]));
        }
        Type::Bytes { limit: None, .. } => {
            value.to_bytes(server).map(|bytes| Value::Bytes(bytes.into()))
        }
        Type::Date | Type::Time { .. } | Type::Timestamp { .. } => {
            match to_temporal(&value, to, server) {
                Err(BadTime::OutOfRange | BadTime::Garbage)
                    if kind == CastKind::Explicit && to.has_date() =>
                {
                    let message = format!("Incorrect datetime value: {}", value.to_sql(server));
                    return rules.warn("1292", message, Value::Null);
                }
                temporal => temporal.ok(),
            }
        }
        Type::Enum(labels) => value.as_str().map(|text| labels.find_or_stranger(text)),
        Type::Uuid => value.as_str().and_then(canonical_uuid).map(|uuid| Value::Uuid(uuid.into())),
        Type::Json { normalized: true } => match &value {
            Value::Text(text) if !json::is_valid(text) => {
                return Err(Failure::sql(
                    "3141",
                    "Invalid JSON text in argument 1 to function cast_as_json",
                ));
            }
            Value::Text(text) => return json::mysql(text),
            Value::Json(_) => Some(value.clone()),
            _ => None,
        },
        _ => None,
    };
    converted.ok_or_else(unknown)
}

fn truncated(rules: Rules, type_name: &str, text: &str, instead: Value) -> Computed {
    rules.warn("1292", format!("Truncated incorrect {type_name} value: '{text}'"), instead)
}

/// `None` for bytes that are not UTF-8.
pub(super) fn as_text(value: &Value, server: Server) -> Option<String> {
    String::from_utf8(value.to_bytes(server)?).ok()
}

fn to_number(rules: Rules, value: &Value, to: &Type) -> Option<Computed> {
    let text = match value {
        Value::Enum { position, .. } => {
            return to_number(rules, &Value::Int((*position).into()), to);
        }
        Value::Text(text) => text,
        Value::Json(document) => {
            return match document.root() {
                Json::Scalar(Value::Text(text)) if !numeric_prefix(text).1.is_empty() => None,
                Json::Scalar(Value::Null) | Json::Array(_) | Json::Object(_) => {
                    let zero = number_as(rules, &Value::Int(0), to)?;
                    let message = format!("Invalid JSON value for CAST to {to}");
                    Some(zero.and_then(|zero| rules.warn("3156", message, zero)))
                }
                Json::Scalar(scalar) => to_number(rules, scalar, to),
                Json::Verbatim(_) => None,
            };
        }
        _ => return number_as(rules, value, to),
    };
    let (mut digits, mut rest) = numeric_prefix(text);
    if let (Type::Int { .. }, Some(end)) = (to, digits.find(['.', 'e', 'E'])) {
        (digits, rest) = digits.split_at(end);
    }
    let is_blank = !digits.contains(|letter: char| letter.is_ascii_digit());
    let number = Value::Decimal(Decimal::parse(if is_blank { "0" } else { digits })?);
    let number = number_as(rules, &number, to)
        .filter(|_| !digits.starts_with('-') || *to != Type::UNSIGNED)?;
    let name = match to {
        Type::Int { .. } => "INTEGER",
        Type::Decimal { .. } => "DECIMAL",
        _ => "DOUBLE",
    };
    // MySQL takes no text at all for the double 0.
    let is_clean =
        rest.is_empty() && (!is_blank || name == "DOUBLE" && rules.server == Server::Mysql);
    Some(number.and_then(
        |number| if is_clean { Ok(number) } else { truncated(rules, name, text, number) },
    ))
}

fn number_as(rules: Rules, value: &Value, to: &Type) -> Option<Computed> {
    let converted = match *to {
        Type::Float { bits } => Value::Float(Float::new(value.as_float()?, bits)?),
        // An integer keeps its 64 bits, and they are read with or without a sign.
        Type::Int { unsigned, .. } => match value.as_integer() {
            Some(number) if unsigned => Value::integer((number as u64).into())?,
            Some(number) => Value::Int(number as i64),
            None => to.integer(nearest_integer(value)?)?,
        },
        Type::Decimal { precision: None, scale } => {
            let decimal = Decimal::new(exact(value)?)?;
            let own = decimal.scale();
            Value::Decimal(decimal.shown_with(scale.unwrap_or(own)))
        }
        Type::Decimal { precision: Some(precision), .. } => {
            match fit_decimal(value, precision, to.scale())? {
                Ok(fitting) => fitting,
                Err(nearest) => {
                    let message = "Out of range value for the cast to DECIMAL".to_owned();
                    return Some(rules.warn("1264", message, nearest));
                }
            }
        }
        _ => return None,
    };
    Some(Ok(converted))
}

/// A number as a DECIMAL(precision, scale), or else the nearest that is one.
pub(super) fn fit_decimal(
    value: &Value,
    precision: u16,
    scale: u16,
) -> Option<Result<Value, Value>> {
    let rounded = Decimal::new(exact(value)?)?.rounded(scale);
    if whole_digits(rounded.exact()) <= (precision - scale).into() {
        return Some(Ok(Value::Decimal(rounded)));
    }
    let nines = BigDecimal::new("9".repeat(precision.into()).parse().ok()?, scale.into());
    let nearest = if rounded.exact().is_negative() { -nines } else { nines };
    Some(Err(Value::Decimal(Decimal::new(nearest)?)))
}

pub(super) fn to_temporal(value: &Value, to: &Type, server: Server) -> Result<Value, BadTime> {
    let at = match (value, to) {
        (Value::ZeroDate { .. }, _) if to.has_date() => return Ok(zero_date(to)),
        (Value::Text(text), Type::Time { .. }) => {
            let (micros, digits) = parse_clock(text).map_err(|_| BadTime::UnknownFormat)?;
            return to_temporal(&Value::Time { micros, digits }, to, server);
        }
        (&Value::Time { micros, .. }, &Type::Time { digits })
            if micros.abs() <= MAX_TIME_MICROS =>
        {
            return Ok(Value::Time {
                micros: time::fit_fraction(micros, to.scale(), server),
                digits,
            });
        }
        (Value::Text(text), _) => match WrittenTime::parse(text)? {
            WrittenTime { offset: None, local, .. } => Some(local),
            _ => None,
        },
        _ => value.as_datetime(),
    };
    let digits = if *to == Type::Date { 6 } else { to.scale() };
    let at = at.and_then(|at| time::fit_instant(at, digits, server));
    at.and_then(|at| time::instant(at, to)).ok_or(BadTime::UnknownFormat)
}

pub(super) fn zero_date(ty: &Type) -> Value {
    Value::ZeroDate { digits: (*ty != Type::Date).then_some(ty.scale() as u8) }
}

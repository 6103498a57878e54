//! PostgreSQL's conversions: first to the type, and then to its length, precision or scale.
//!
//! An assignment converts as a cast does, but for one thing: a cast cuts text that is too long, and
//! an assignment fails. Source: `coerce_to_target_type`.

use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::sql::CastKind;
use simdb_models::value::json::Json;
use simdb_models::value::{Decimal, Float, Inet, Interval, Type, Value, postgres_input};

use super::number::{nearest_integer, whole_digits};
use super::{Computed, text, time, unknown_conversion};

pub(super) fn convert(value: Value, from: &Type, to: &Type, kind: CastKind) -> Computed {
    let value = match (&value, to) {
        (Value::Text(_), Type::Text { .. }) if !matches!(from, Type::Text { padded: true, .. }) => {
            value
        }
        (Value::Text(text), Type::Text { .. }) => Value::text(text.trim_end_matches(' ')),
        (Value::Bool(truth), Type::Text { .. }) => Value::text(truth.to_string()),
        // As text, an address always shows its prefix length.
        (&Value::Inet(inet), Type::Text { .. }) => {
            Value::text(Inet { is_network: true, ..inet }.to_string())
        }
        // Quoting doubles the text of each level, so a loop could fill the memory in a few rounds.
        (Value::Record(_) | Value::Array(_), Type::Text { .. }) => {
            let written = value.to_text(Postgres).unwrap_or_default();
            text::bounded(written.len()).map(|()| Value::text(written))?
        }
        (_, Type::Text { .. }) => Value::text(value.to_text(Postgres).unwrap_or_default()),
        // A literal has its type before it is fitted.
        (Value::Record(_), _) if from == to => value,
        _ if from == to => return Ok(value),
        (Value::Json(document), Type::Json { .. }) => Value::text(document.text()),
        (Value::Json(document), _) => match (document.root(), to) {
            (Json::Scalar(truth @ Value::Bool(_)), Type::Bool) => truth.clone(),
            (Json::Scalar(number @ Value::Decimal(_)), _) if to.is_number() => {
                return convert(number.clone(), &Type::NUMERIC, to, kind);
            }
            _ => return Err(Failure::sql("22023", format!("cannot cast this jsonb to type {to}"))),
        },
        (Value::Text(bits), Type::Int { bits: width, .. })
            if matches!(from, Type::BitString { .. }) =>
        {
            if bits.len() > usize::from(*width) {
                return Err(Failure::sql("22003", format!("{to} out of range")));
            }
            let number = u64::from_str_radix(bits, 2).unwrap_or(0);
            Value::Int(if *width == 32 { (number as i32).into() } else { number as i64 })
        }
        (Value::Text(text), _) => postgres_input(text, to)?,
        // The lowest bits, and to their left the sign.
        (Value::Int(number), Type::BitString { length, .. }) => {
            let bit = |at: u32| if number >> at.min(63) & 1 == 1 { '1' } else { '0' };
            Value::text((0..length.unwrap_or(1)).rev().map(bit).collect::<String>())
        }
        (_, Type::Int { .. }) if !matches!(from, Type::Bytes { .. }) => {
            let integer = nearest_integer(&value).and_then(|number| to.integer(number));
            integer.ok_or_else(|| Failure::sql("22003", format!("{to} out of range")))?
        }
        _ => changed(&value, from, to).ok_or_else(|| unknown_conversion(&value, to, Postgres))?,
    };
    fit(value, to, kind)
}

fn changed(value: &Value, from: &Type, to: &Type) -> Option<Value> {
    match (value, to) {
        (Value::Float(float), Type::Decimal { .. }) => {
            // Only the digits that every float of its size gets right.
            let after_first = if *from == Type::DOUBLE { 14 } else { 5 };
            let digits = Decimal::parse(&format!("{:.after_first$e}", float.get()))?;
            Decimal::new(digits.exact().normalized()).map(Value::Decimal)
        }
        (_, Type::Decimal { .. }) => Decimal::new(value.as_decimal()?).map(Value::Decimal),
        (_, Type::Float { bits }) => {
            let float = Float::new(value.as_float()?, *bits).map(Value::Float);
            float.filter(|float| float.truth() == value.truth())
        }
        (_, Type::Bool) => value.truth().map(Value::Bool),
        (_, Type::Interval) => time::as_interval(value).map(Value::Interval),
        (
            Value::Interval(Interval { micros, .. }) | Value::Time { micros, .. },
            Type::Time { .. },
        ) => {
            let is_time = matches!(value, Value::Time { .. });
            let micros = if is_time { *micros } else { micros.rem_euclid(Interval::DAY_MICROS) };
            Some(Value::Time { micros, digits: 6 })
        }
        (Value::Date(_) | Value::Timestamp { .. }, _) => {
            time::instant(value.as_datetime()?, &to.unlimited())
        }
        (&Value::Inet(inet), Type::Inet { network: false }) => {
            Some(Value::Inet(Inet { is_network: false, ..inet }))
        }
        (Value::Infinity { .. }, Type::Date | Type::Timestamp { .. })
        | (Value::Bytes(_), Type::Bytes { .. })
        | (Value::Enum { .. }, Type::Enum(_)) => Some(value.clone()),
        _ => None,
    }
}

fn fit(value: Value, to: &Type, kind: CastKind) -> Computed {
    match (&value, to) {
        (Value::Text(text), &Type::Text { limit: Some(limit), padded, .. }) => {
            let limit = limit as usize;
            let (kept, cut) =
                text.split_at(text.char_indices().nth(limit).map_or(text.len(), |(at, _)| at));
            if kind != CastKind::Explicit && cut.contains(|letter| letter != ' ') {
                return Err(Failure::sql(
                    "22001",
                    format!("value too long for type {to}({limit})"),
                ));
            }
            let missing = if padded { limit - kept.chars().count() } else { 0 };
            let is_unchanged = cut.is_empty() && missing == 0;
            Ok(if is_unchanged {
                value
            } else {
                Value::text(kept.to_owned() + &" ".repeat(missing))
            })
        }
        (Value::Decimal(decimal), &Type::Decimal { precision: Some(precision), .. }) => {
            let rounded = decimal.rounded(to.scale());
            if whole_digits(rounded.exact()) > i64::from(precision - to.scale()) {
                return Err(Failure::sql("22003", "numeric field overflow"));
            }
            Ok(Value::Decimal(rounded))
        }
        (&Value::Time { micros, digits }, _) => {
            Ok(Value::Time { micros: time::fit_fraction(micros, to.scale(), Postgres), digits })
        }
        (&Value::Timestamp { at, .. }, _) => time::fit_instant(at, to.scale(), Postgres)
            .and_then(|at| time::instant(at, &to.unlimited()))
            .ok_or_else(|| unknown_conversion(&value, to, Postgres)),
        (Value::Text(items), &Type::Vector { dimensions: Some(wanted) }) => {
            match items.split(',').count() {
                given if given == usize::from(wanted) => Ok(value),
                given => {
                    Err(Failure::sql("22000", format!("expected {wanted} dimensions, not {given}")))
                }
            }
        }
        (Value::Text(bits), &Type::BitString { length: Some(length), varying }) => {
            let (given, length) = (bits.len(), length as usize);
            match (kind, varying) {
                _ if given == length || varying && given < length => Ok(value),
                (CastKind::Explicit, _) if given > length => Ok(Value::text(&bits[..length])),
                (CastKind::Explicit, _) => {
                    Ok(Value::text(bits.to_string() + &"0".repeat(length - given)))
                }
                (_, true) => Err(Failure::sql(
                    "22001",
                    format!("bit string too long for type bit varying({length})"),
                )),
                _ => Err(Failure::sql(
                    "22026",
                    format!("bit string length {given} does not match type bit({length})"),
                )),
            }
        }
        (Value::Record(values), Type::Record(record)) => {
            let each = values.iter().zip(&record.fields);
            let each = each.map(|(value, field)| fit(value.clone(), &field.ty, CastKind::Implicit));
            each.collect::<Result<_, _>>().map(Value::Record)
        }
        (Value::Array(items), Type::Array(element)) => {
            let items = items.iter().map(|item| fit(item.clone(), element, kind));
            items.collect::<Result<_, _>>().map(Value::Array)
        }
        _ => Ok(value),
    }
}

//! How MySQL and MariaDB put a value into a column.
//!
//! The column always takes something: the nearest value that fits. If that is not the value it was
//! given, it also complains, and strict mode makes the complaint an error unless the statement says
//! IGNORE. Rounding a fraction is no cause for complaint. Source: `Field::store`.

use jiff::civil::{DateTime, datetime};
use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::schema::Column;
use simdb_models::value::json::Json;
use simdb_models::value::{
    BadTime, Decimal, EPOCH, EnumType, Float, Type, Value, canonical_uuid, json, numeric_prefix,
};

use super::mysql_cast::{as_text, fit_decimal, to_temporal, zero_date};
use super::number::nearest_integer;
use super::{Computed, unknown_conversion};

/// The last second of a TIMESTAMP, which is 32 bits: signed on MySQL, and unsigned on MariaDB.
const MYSQL_END: DateTime = datetime(2038, 1, 19, 3, 14, 7, 999_999_000);
const MARIADB_END: DateTime = datetime(2106, 2, 7, 6, 28, 15, 999_999_000);

pub(super) struct Stored {
    /// NULL where the server stores a value that the model does not have.
    pub value: Value,
    pub complaint: Option<Complaint>,
}

pub(super) enum Complaint {
    OutOfRange,
    Truncated,
    TooLong,
    /// The code, the name of the type, and the value.
    Incorrect(&'static str, &'static str, String),
    InvalidJson,
}

impl Complaint {
    pub fn error(self, server: Server, column: &Column, row_number: usize) -> Failure {
        let name = &column.name;
        let (code, what) = match self {
            Complaint::OutOfRange => ("1264", "Out of range value".to_owned()),
            Complaint::Truncated => ("1265", "Data truncated".to_owned()),
            Complaint::TooLong => ("1406", "Data too long".to_owned()),
            Complaint::Incorrect(code, ty, text) => {
                (code, format!("Incorrect {ty} value: '{text}'"))
            }
            Complaint::InvalidJson if server == Server::Mysql => {
                return Failure::sql(
                    "3140",
                    format!("Invalid JSON text in value for column '{name}'."),
                );
            }
            // MariaDB's JSON is text with a CHECK.
            Complaint::InvalidJson => {
                return Failure::sql("4025", format!("CONSTRAINT `{name}` failed"));
            }
        };
        Failure::sql(code, format!("{what} for column '{name}' at row {row_number}"))
    }
}

fn clean(value: Value) -> Stored {
    Stored { value, complaint: None }
}

fn adjusted(value: Value, complaint: Complaint) -> Stored {
    Stored { value, complaint: Some(complaint) }
}

pub(super) fn store(server: Server, value: Value, ty: &Type) -> Result<Stored, Failure> {
    let stored = match *ty {
        _ if ty.is_number() => number(&value, ty, server),
        Type::Text { limit, padded, .. } => text(&value, limit, padded, server),
        Type::Bytes { limit, padded } => {
            value.to_bytes(server).map(|all| bytes(all, limit, padded))
        }
        Type::Bit { width } => bit(&value, width),
        Type::Date | Type::Time { .. } | Type::Timestamp { .. } => temporal(&value, ty, server),
        Type::Enum(ref labels) => member(&value, labels),
        Type::Set(ref labels) => members(&value, labels),
        Type::Year => year(&value, server),
        Type::Uuid => {
            value.as_str().and_then(canonical_uuid).map(|uuid| clean(Value::Uuid(uuid.into())))
        }
        Type::Json { .. } if matches!(value, Value::Json(_)) => return Ok(clean(value)),
        Type::Json { normalized } => match value.as_str() {
            Some(text) if !json::is_valid(text) => {
                Some(adjusted(Value::Null, Complaint::InvalidJson))
            }
            Some(text) if normalized => Some(clean(json::mysql(text)?)),
            text => text.map(Value::text).map(clean),
        },
        _ => None,
    };
    stored.ok_or_else(|| unknown_conversion(&value, ty, server))
}

/// What a NOT NULL column takes under IGNORE in place of NULL or of a missing default.
pub fn implicit_default(server: Server, column: &Column) -> Computed {
    let zero = match column.ty {
        Type::Text { .. } | Type::Bytes { .. } => Value::text(""),
        Type::Enum(_) => Value::Int(1),
        Type::Date | Type::Timestamp { .. } => zero_date(&column.ty),
        _ => Value::Int(0),
    };
    super::store_ignoring(server, zero, column)
}

fn number(value: &Value, ty: &Type, server: Server) -> Option<Stored> {
    let fitted = match (value, ty) {
        (Value::Text(text), _) => return number_from_text(text, ty, server),
        (Value::Json(document), _) => {
            let Json::Scalar(scalar) = document.root() else { return None };
            return number(scalar, ty, server)
                .filter(|it| scalar.as_str().is_none() || it.complaint.is_none());
        }
        (Value::Enum { position, .. }, _) => {
            return number(&Value::Int((*position).into()), ty, server);
        }
        (_, &Type::Int { bits, unsigned }) => {
            let number = nearest_integer(value)?;
            let least = if unsigned { 0 } else { -(1 << (bits - 1)) };
            let nearest = ty.integer(number.clamp(least, least + (1 << bits) - 1))?;
            // A negative decimal is out of range even if it rounds to zero.
            let is_negative =
                unsigned && matches!(value, Value::Decimal(_)) && value.as_float()? < 0.0;
            ty.integer(number).filter(|_| !is_negative).ok_or(nearest)
        }
        (_, &Type::Decimal { precision, .. }) => fit_decimal(value, precision?, ty.scale())?,
        (_, &Type::Float { bits }) => {
            Float::new(value.as_float()?, bits).map(Value::Float).ok_or(Value::Null)
        }
        _ => return None,
    };
    Some(fitted.map_or_else(|nearest| adjusted(nearest, Complaint::OutOfRange), clean))
}

fn number_from_text(text: &str, ty: &Type, server: Server) -> Option<Stored> {
    let (digits, rest) = numeric_prefix(text);
    let parsed = Decimal::parse(if digits.is_empty() { "0" } else { digits })?;
    let stored = number(&Value::Decimal(parsed), ty, server)?;
    // An integer column complains of the range first, and the others of the text.
    let is_integer = matches!(ty, Type::Int { .. });
    if is_integer && stored.complaint.is_some() || rest.is_empty() && !digits.is_empty() {
        return Some(stored);
    }
    let incorrect = |name| Complaint::Incorrect("1366", name, text.to_owned());
    let complaint = match ty {
        Type::Int { .. } if digits.is_empty() => incorrect("integer"),
        Type::Decimal { .. } if digits.is_empty() || server == Server::Mysql => {
            incorrect("decimal")
        }
        Type::Float { .. } if digits.is_empty() || server == Server::Mysql => incorrect("double"),
        _ => Complaint::Truncated,
    };
    Some(adjusted(stored.value, complaint))
}

/// CHAR drops trailing spaces, and VARCHAR those past its length.
fn text(value: &Value, limit: Option<u32>, padded: bool, server: Server) -> Option<Stored> {
    let whole = match value {
        Value::Decimal(decimal) => decimal.exact().to_plain_string(),
        _ => as_text(value, server)?,
    };
    let end = limit.and_then(|limit| whole.char_indices().nth(limit as usize));
    let (kept, cut) = whole.split_at(end.map_or(whole.len(), |(at, _)| at));
    let kept = Value::text(if padded { kept.trim_end_matches(' ') } else { kept });
    match value {
        _ if cut.trim_ascii().is_empty() => Some(clean(kept)),
        // The server would drop digits of its fraction to make it fit.
        Value::Float(_) => None,
        _ => Some(adjusted(kept, Complaint::TooLong)),
    }
}

fn bytes(mut bytes: Vec<u8>, limit: Option<u32>, padded: bool) -> Stored {
    let limit = limit.map_or(bytes.len(), |limit| limit as usize);
    let complaint = (bytes.len() > limit).then_some(Complaint::TooLong);
    if padded || complaint.is_some() {
        bytes.resize(limit, 0);
    }
    Stored { value: Value::Bytes(bytes.into()), complaint }
}

/// Text goes in as its bytes, so `'1'` is 49 and too long for a BIT(1).
fn bit(value: &Value, width: u8) -> Option<Stored> {
    let number = match value.as_bytes() {
        Some(bytes) => {
            bytes.iter().fold(0i128, |sum, byte| sum.saturating_mul(256) | i128::from(*byte))
        }
        None => value.as_integer().filter(|number| *number >= 0)?,
    };
    let most = (1 << width) - 1;
    let value = Value::Bit { bits: number.min(most) as u64, width };
    Some(Stored { value, complaint: (number > most).then_some(Complaint::TooLong) })
}

fn temporal(value: &Value, ty: &Type, server: Server) -> Option<Stored> {
    let end = if server == Server::Mysql { MYSQL_END } else { MARIADB_END };
    // Unlike a cast, a DATE column rounds to the second before it drops the time.
    let whole = if *ty == Type::Date { &Type::Timestamp { digits: 0, zoned: false } } else { ty };
    match to_temporal(value, whole, server).and_then(|whole| to_temporal(&whole, ty, server)) {
        // A session that allows zero dates has read the literal as one.
        _ if server == Server::Mysql
            && ty.has_date()
            && value.as_str().and_then(Value::zero_date).is_some() => {}
        Err(BadTime::UnknownFormat) => return None,
        Ok(Value::Timestamp { at, zoned: true, .. })
            if at > end || at.duration_since(EPOCH).as_secs() < 1 => {}
        Ok(value) => return Some(clean(value)),
        Err(BadTime::OutOfRange | BadTime::Garbage) => {}
    }
    let name = if *ty == Type::Date { "date" } else { "datetime" };
    let instead = if ty.has_date() { zero_date(ty) } else { Value::Null };
    Some(adjusted(instead, Complaint::Incorrect("1292", name, value.to_text(server)?)))
}

/// A label, or else a position.
fn member(value: &Value, labels: &EnumType) -> Option<Stored> {
    let found = match value.as_str().map(|text| text.trim_end_matches(' ')) {
        Some("0") => return None,
        None if matches!(value, Value::Bit { .. }) => return None,
        Some(text) => labels.find(text).or_else(|| labels.member(text.parse().ok()?)),
        None => labels.member(value.as_integer()?.try_into().unwrap_or(0)),
    };
    let none = || adjusted(Value::Enum { position: 0, label: "".into() }, Complaint::Truncated);
    Some(found.map_or_else(none, clean))
}

/// Labels with commas between them, or else a number with a bit for each. Source: `Field_set::store`.
fn members(value: &Value, labels: &EnumType) -> Option<Stored> {
    let (mut bits, mut is_whole) = (0, true);
    match value.as_str() {
        Some(text)
            if text.contains(|it: char| it.is_ascii_digit()) && text.parse::<f64>().is_ok() =>
        {
            return None;
        }
        Some(text) if text.contains(" ,") || text.ends_with(' ') => return None,
        Some("") => {}
        Some(text) => text.split(',').for_each(|label| match labels.find(label) {
            Some(Value::Enum { position, .. }) => bits |= 1 << (position - 1),
            _ => is_whole = false,
        }),
        None => bits = value.as_integer().filter(|bits| *bits >= 0)?,
    }
    let kept = bits & ((1 << labels.labels.len()) - 1);
    let present = (0..).zip(&labels.labels).filter(|(at, _)| kept >> at & 1 == 1);
    let label = Vec::from_iter(present.map(|(_, label)| &**label)).join(",").into();
    let complaint = (!is_whole || kept != bits).then_some(Complaint::Truncated);
    Some(Stored { value: Value::Enum { position: kept as u16, label }, complaint })
}

/// The year 0000, which takes the place of a bad one, is not modelled. Source: `Field_year::store`.
fn year(value: &Value, server: Server) -> Option<Stored> {
    let given = number(value, &Type::BIGINT, server)?;
    Some(match (given.value.as_integer()?, given.complaint) {
        (_, Some(complaint)) => adjusted(Value::Null, complaint),
        (0, _) => return None,
        (short @ 1..70, _) => clean(Value::Int(2000 + short as i64)),
        (short @ 70..100, _) => clean(Value::Int(1900 + short as i64)),
        (1901..=2155, _) => clean(given.value),
        _ => adjusted(Value::Null, Complaint::OutOfRange),
    })
}

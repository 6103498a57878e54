//! SQL values and their types.

mod collation;
mod inet;
mod input;
pub mod json;
mod lexemes;
mod number;
mod print;
mod range;
mod time;
mod types;

use std::cmp::Ordering;
use std::sync::Arc;

use bigdecimal::{BigDecimal, ToPrimitive, Zero};
pub use collation::{Alphabet, Collation};
pub use inet::Inet;
pub use input::{canonical_uuid, postgres_input};
use jiff::civil::{Date, DateTime};
pub use lexemes::Lexemes;
pub use number::{Decimal, Float, numeric_prefix};
pub use range::{Cut, Range};
pub use time::{BadTime, EPOCH, Interval, NOW, Unit, WrittenTime, clock_micros, parse_clock};
pub use types::{EnumType, Field, RecordType, Type};

/// The values of one row, in column order.
pub type Row = Arc<[Value]>;

/// One SQL value, of any type on any server.
///
/// A value holds all that printing it needs. `==` and `Ord` tell apart whatever prints differently
/// (1.0 and 1.00, 'a' and 'A'); SQL's comparison is [`Value::compare`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    /// NULL, of whatever type. As a condition it is unknown.
    Null,
    /// A truth value. On MySQL and MariaDB it prints and computes as 1 or 0.
    Bool(bool),
    /// An integer of any width. Its [`Type`] has the range.
    Int(i64),
    /// An integer that is too large for `Int`. Smaller ones are `Int` even in an unsigned column.
    Unsigned(u64),
    /// An exact number, of type `numeric` or DECIMAL.
    Decimal(Decimal),
    /// An approximate number, of type `real` or `double precision`.
    Float(Float),
    /// A string. So are held, as they print, JSON that the server keeps as text and PostgreSQL's
    /// uuid, `bit`, `ltree` and `tsvector`.
    Text(Arc<str>),
    /// A binary string, which has no collation.
    Bytes(Arc<[u8]>),
    /// MySQL's BIT: a number that prints as raw bytes.
    Bit {
        /// The number, in the lowest bits.
        bits: u64,
        /// How many bits the column has, which decides how many bytes are printed.
        width: u8,
    },
    /// A day of the calendar.
    Date(Date),
    /// A time of day. On MySQL and MariaDB it may also be negative, or longer than a day.
    Time {
        /// Microseconds since midnight.
        micros: i64,
        /// How many digits of the second's fraction are printed. On PostgreSQL, which drops
        /// trailing zeros, it is always 6.
        digits: u8,
    },
    /// A date with a time of day.
    Timestamp {
        /// In UTC, which is every session's time zone.
        at: DateTime,
        /// How many digits of the second's fraction are printed, as for `Time`.
        digits: u8,
        /// Whether its type has a time zone, which PostgreSQL then prints.
        zoned: bool,
    },
    /// MySQL's `0000-00-00`, which sorts before every date.
    ZeroDate {
        /// How many digits of the second's fraction are printed, or `None` for a DATE.
        digits: Option<u8>,
    },
    /// PostgreSQL's `infinity`, as a date or a timestamp.
    Infinity {
        /// Whether it is `-infinity`.
        negative: bool,
    },
    /// A length of time.
    Interval(Interval),
    /// A member of an enum, which sorts by its place in the definition and not by its label.
    Enum {
        /// Its place in the definition, counted from 1. For MySQL's SET, a bit for each member.
        position: u16,
        /// What it prints as.
        label: Arc<str>,
    },
    /// MariaDB's UUID, which does not sort as its text does.
    Uuid(Arc<str>),
    /// A PostgreSQL array of one dimension.
    Array(Arc<[Value]>),
    /// A value of a composite type, or a table's whole row. Its [`Type`] has the names of the fields.
    Record(Row),
    /// PostgreSQL's `jsonb`, and MySQL's JSON.
    Json(Arc<json::Document>),
    /// A PostgreSQL range.
    Range(Arc<Range>),
    /// PostgreSQL's `inet` and `cidr`.
    Inet(Inet),
    /// What PostgreSQL's functions without a result give. It prints as nothing, and is not NULL.
    Void,
}

// Rows are copied and hashed for every state of a search.
const _: () = assert!(size_of::<Value>() <= 24);

impl Value {
    /// A [`Value::Text`] from any kind of string.
    pub fn text(text: impl Into<Arc<str>>) -> Value {
        Value::Text(text.into())
    }

    /// The number as `Int` or `Unsigned`, or `None` if neither holds it.
    pub fn integer(number: i128) -> Option<Value> {
        let signed = i64::try_from(number).map(Value::Int);
        signed.or_else(|_| u64::try_from(number).map(Value::Unsigned)).ok()
    }

    /// The bytes that pairs of hexadecimal digits spell.
    pub fn from_hex(digits: &str) -> Option<Value> {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
        digits.as_bytes().chunks(2).map(byte).collect::<Option<_>>().map(Value::Bytes)
    }

    /// `0000-00-00`, with or without a time of zeros.
    pub fn zero_date(text: &str) -> Option<Value> {
        let digits = match text.strip_prefix("0000-00-00")? {
            "" => None,
            " 00:00:00" => Some(0),
            clock => {
                let fraction = clock.strip_prefix(" 00:00:00.")?;
                let is_zero =
                    (1..=6).contains(&fraction.len()) && fraction.bytes().all(|b| b == b'0');
                Some(is_zero.then_some(fraction.len() as u8)?)
            }
        };
        Some(Value::ZeroDate { digits })
    }

    /// SQL's `IS NULL`.
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// The number in an integer, a boolean or a BIT. Nothing is rounded or parsed.
    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Value::Bool(truth) => Some(truth.into()),
            Value::Int(number) => Some(number.into()),
            Value::Unsigned(bits) | Value::Bit { bits, .. } => Some(bits.into()),
            _ => None,
        }
    }

    /// An integer or a decimal, with every digit that the server holds.
    pub fn as_decimal(&self) -> Option<BigDecimal> {
        match self {
            Value::Decimal(decimal) => Some(decimal.exact().clone()),
            _ => self.as_integer().map(BigDecimal::from),
        }
    }

    /// Any number, as the nearest double.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Value::Float(float) => Some(float.get()),
            Value::Decimal(decimal) => decimal.exact().to_string().parse().ok(),
            _ => self.as_integer()?.to_f64(),
        }
    }

    /// The text of a string, a uuid or JSON, or the label of an enum's member.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Value::Text(text) | Value::Uuid(text) | Value::Enum { label: text, .. } => Some(text),
            Value::Json(document) => Some(document.text()),
            _ => None,
        }
    }

    /// The bytes of a binary string, or else the UTF-8 of [`Value::as_str`].
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Value::Bytes(bytes) => Some(bytes),
            _ => self.as_str().map(str::as_bytes),
        }
    }

    /// A timestamp, or the midnight that starts a date.
    pub fn as_datetime(&self) -> Option<DateTime> {
        match *self {
            Value::Date(date) => Some(date.into()),
            Value::Timestamp { at, .. } => Some(at),
            _ => None,
        }
    }

    /// The value as a condition; `None` is SQL's unknown.
    pub fn truth(&self) -> Option<bool> {
        match self {
            Value::Bool(truth) => Some(*truth),
            Value::Decimal(decimal) => Some(!decimal.exact().is_zero()),
            _ => self.as_float().map(|number| number != 0.0),
        }
    }

    /// SQL's order of two values of comparable types. NULL equals NULL and precedes all else; three-
    /// valued logic and NULLS LAST are the caller's.
    pub fn compare(&self, other: &Value, collation: Collation) -> Ordering {
        match (self, other) {
            (Value::Int(left), Value::Int(right)) => left.cmp(right),
            (Value::Text(left), Value::Text(right)) => collation.compare(left, right),
            (Value::Null, _) | (_, Value::Null) => other.is_null().cmp(&self.is_null()),
            _ => self.compare_mixed(other, collation).unwrap_or_else(|| self.cmp(other)),
        }
    }

    fn compare_mixed(&self, other: &Value, collation: Collation) -> Option<Ordering> {
        use Value::*;
        Some(match (self, other) {
            (ZeroDate { .. } | Infinity { .. }, _) | (_, ZeroDate { .. } | Infinity { .. }) => {
                self.side_of_the_calendar().cmp(&other.side_of_the_calendar())
            }
            (Json(left), Json(right)) => left.compare(right, collation),
            (Range(left), Range(right)) => left.compare(right),
            (Inet(left), Inet(right)) => left.compare(*right),
            (Float(_), _) | (_, Float(_)) => self.as_float()?.partial_cmp(&other.as_float()?)?,
            (Decimal(_), _) | (_, Decimal(_)) => self.as_decimal()?.cmp(&other.as_decimal()?),
            (Date(_) | Timestamp { .. }, _) => self.as_datetime()?.cmp(&other.as_datetime()?),
            (Time { micros: left, .. }, Time { micros: right, .. }) => left.cmp(right),
            (Interval(left), Interval(right)) => left.length().cmp(&right.length()),
            (Enum { position: left, .. }, Enum { position: right, .. }) => left.cmp(right),
            (Uuid(left), Uuid(right)) => stored_uuid(left).cmp(&stored_uuid(right)),
            (Bytes(_), _) | (_, Bytes(_)) => self.as_bytes()?.cmp(other.as_bytes()?),
            (Text(_) | Enum { .. }, _) => collation.compare(self.as_str()?, other.as_str()?),
            (Array(left), Array(right)) | (Record(left), Record(right)) => {
                // Inside an array NULL comes last. Source: PostgreSQL, `array_cmp`.
                let pairs = left.iter().zip(right.iter());
                let mut orders =
                    pairs.map(|(l, r)| l.is_null().cmp(&r.is_null()).then(l.compare(r, collation)));
                orders.find(|order| order.is_ne()).unwrap_or(left.len().cmp(&right.len()))
            }
            _ => self.as_integer()?.cmp(&other.as_integer()?),
        })
    }

    /// Whether it is before all dates, among them or after them all.
    fn side_of_the_calendar(&self) -> Ordering {
        match self {
            Value::ZeroDate { .. } | Value::Infinity { negative: true } => Ordering::Less,
            Value::Infinity { negative: false } => Ordering::Greater,
            _ => Ordering::Equal,
        }
    }
}

/// MariaDB stores a UUID of versions 1 to 5 with its last segment first, so that those which one
/// machine makes stay together in an index. Source: `UUID::memory_to_record`.
fn stored_uuid(text: &str) -> String {
    let mut segments: Vec<&str> = text.split('-').collect();
    if let [_, _, version, variant, _] = segments[..]
        && ("01".."60").contains(&version.get(..2).unwrap_or_default())
        && variant >= "8"
    {
        segments.reverse();
    }
    segments.concat()
}

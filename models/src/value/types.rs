//! The types of columns and expressions.

use std::fmt;
use std::sync::Arc;

use super::{Alphabet, Collation, Value};
use crate::profile::Server;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// NULL, or a quoted literal on PostgreSQL, before its context gives it a type.
    Unknown,
    Bool,
    Int {
        bits: u8,
        unsigned: bool,
    },
    /// Without a precision, each value keeps its own scale.
    Decimal {
        precision: Option<u16>,
        scale: Option<u16>,
    },
    Float {
        bits: u8,
    },
    /// `padded` is `char(n)`.
    Text {
        limit: Option<u32>,
        padded: bool,
        collation: Collation,
    },
    Bytes {
        limit: Option<u32>,
        padded: bool,
    },
    Bit {
        width: u8,
    },
    Date,
    Time {
        digits: u8,
    },
    /// `zoned` is PostgreSQL's `timestamptz` and MySQL's `timestamp`.
    Timestamp {
        digits: u8,
        zoned: bool,
    },
    Interval,
    Enum(Arc<EnumType>),
    Uuid,
    /// `normalized` where the server stores the meaning and not the text.
    Json {
        normalized: bool,
    },
    Array(Arc<Type>),
    Void,
    /// A column of this type can hold NULL; any other use of it is refused by this name.
    Unmodelled(Arc<str>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct EnumType {
    pub name: String,
    pub labels: Vec<Arc<str>>,
    pub collation: Collation,
}

impl EnumType {
    /// The member at a position, counted from 1.
    pub fn member(&self, position: usize) -> Option<Value> {
        let label = self.labels.get(position.checked_sub(1)?)?.clone();
        Some(Value::Enum { position: position as u16, label })
    }

    pub fn find(&self, text: &str) -> Option<Value> {
        let is_it = |label: &Arc<str>| self.collation.compare(label, text).is_eq();
        self.member(self.labels.iter().position(is_it)? + 1)
    }

    /// What MySQL compares a column with: a member, or else a value that equals none.
    pub fn find_or_stranger(&self, text: &str) -> Value {
        self.find(text).unwrap_or_else(|| Value::Enum { position: 0, label: text.into() })
    }
}

impl Type {
    pub const INT: Type = Type::Int { bits: 32, unsigned: false };
    pub const BIGINT: Type = Type::Int { bits: 64, unsigned: false };
    pub const UNSIGNED: Type = Type::Int { bits: 64, unsigned: true };
    pub const NUMERIC: Type = Type::Decimal { precision: None, scale: None };
    pub const DOUBLE: Type = Type::Float { bits: 64 };
    pub const BYTES: Type = Type::Bytes { limit: None, padded: false };

    /// Text of any length, in the server's default collation.
    pub fn text(server: Server) -> Type {
        Type::collated(Collation::of(server))
    }

    pub fn collated(collation: Collation) -> Type {
        Type::Text { limit: None, padded: false, collation }
    }

    /// The collation under which values of this type compare.
    pub fn collation(&self) -> Collation {
        match self {
            Type::Text { collation, .. } => *collation,
            Type::Enum(labels) => labels.collation,
            Type::Json { normalized: true } => {
                Collation { alphabet: Alphabet::Json, ..Collation::default() }
            }
            Type::Array(element) => element.collation(),
            _ => Collation::default(),
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Type::Int { .. } | Type::Decimal { .. } | Type::Float { .. })
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Type::Text { .. })
    }

    /// A date or a timestamp.
    pub fn has_date(&self) -> bool {
        matches!(self, Type::Date | Type::Timestamp { .. })
    }

    /// The digits after the point, of a number or of a second.
    pub fn scale(&self) -> u16 {
        match *self {
            Type::Decimal { scale, .. } => scale.unwrap_or(0),
            Type::Time { digits } | Type::Timestamp { digits, .. } => digits.into(),
            _ => 0,
        }
    }

    /// The number as a value of this integer type, if it is in range.
    pub fn integer(&self, number: i128) -> Option<Value> {
        let range = match *self {
            Type::Int { bits, unsigned: false } => -(1 << (bits - 1))..1 << (bits - 1),
            Type::Int { bits, unsigned: true } => 0..1 << bits,
            _ => return None,
        };
        Value::integer(number).filter(|_| range.contains(&number))
    }

    /// PostgreSQL's type without its length, precision or scale.
    pub fn unlimited(&self) -> Type {
        match *self {
            Type::Decimal { .. } => Type::NUMERIC,
            Type::Text { padded, collation, .. } => Type::Text { limit: None, padded, collation },
            Type::Time { .. } => Type::Time { digits: 6 },
            Type::Timestamp { zoned, .. } => Type::Timestamp { digits: 6, zoned },
            Type::Array(ref element) => Type::Array(element.unlimited().into()),
            _ => self.clone(),
        }
    }
}

/// As PostgreSQL's messages name it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Type::Unknown => "unknown",
            Type::Bool => "boolean",
            Type::Int { bits: ..=16, .. } => "smallint",
            Type::Int { bits: 64, .. } => "bigint",
            Type::Int { .. } => "integer",
            Type::Decimal { .. } => "numeric",
            Type::Float { bits: 32 } => "real",
            Type::Float { .. } => "double precision",
            Type::Text { padded: true, .. } => "character",
            Type::Text { limit: Some(_), .. } => "character varying",
            Type::Text { .. } => "text",
            Type::Bytes { .. } => "bytea",
            Type::Bit { .. } => "bit",
            Type::Date => "date",
            Type::Time { .. } => "time without time zone",
            Type::Timestamp { zoned: true, .. } => "timestamp with time zone",
            Type::Timestamp { .. } => "timestamp without time zone",
            Type::Interval => "interval",
            Type::Enum(labels) => &labels.name,
            Type::Uuid => "uuid",
            Type::Json { normalized: true } => "jsonb",
            Type::Json { .. } => "json",
            Type::Array(element) => return write!(f, "{element}[]"),
            Type::Void => "void",
            Type::Unmodelled(name) => name,
        })
    }
}

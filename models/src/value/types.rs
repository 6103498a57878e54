//! The types of columns and expressions.

use std::sync::Arc;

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
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct EnumType {
    pub name: String,
    pub labels: Vec<Arc<str>>,
}

/// How text compares. The default compares bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Collation {
    pub ignores_case: bool,
    pub ignores_accents: bool,
    pub ignores_trailing_spaces: bool,
}

impl Type {
    pub const INT: Type = Type::Int { bits: 32, unsigned: false };
    pub const BIGINT: Type = Type::Int { bits: 64, unsigned: false };

    /// The collation under which values of this type compare.
    pub fn collation(&self) -> Collation {
        match self {
            Type::Text { collation, .. } => *collation,
            Type::Array(element) => element.collation(),
            _ => Collation::default(),
        }
    }
}

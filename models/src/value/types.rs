//! The types of columns and expressions.

use std::fmt;
use std::sync::Arc;

use super::{Collation, Value};
use crate::profile::Server;

/// The type of a column or an expression. One list serves all servers, and each uses a part of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// NULL, or a quoted literal on PostgreSQL, before its context gives it a type.
    Unknown,
    /// The type of a condition, and PostgreSQL's `boolean`.
    Bool,
    /// An integer, from TINYINT to `bigint`.
    Int {
        /// The width, which sets the range.
        bits: u8,
        /// MySQL's UNSIGNED, whose range starts at 0.
        unsigned: bool,
    },
    /// An exact number. Without a precision, each value keeps its own scale.
    Decimal {
        /// The most digits in all.
        precision: Option<u16>,
        /// The digits after the point.
        scale: Option<u16>,
    },
    /// A binary floating-point number.
    Float {
        /// 32 or 64.
        bits: u8,
    },
    /// `text`, `varchar(n)` and `char(n)`.
    Text {
        /// The greatest length, if there is one.
        limit: Option<u32>,
        /// Whether it is `char(n)`, whose values are filled with spaces.
        padded: bool,
        /// How its values compare.
        collation: Collation,
    },
    /// `bytea`, and MySQL's BLOB, VARBINARY and BINARY.
    Bytes {
        /// The most bytes, if there is a limit.
        limit: Option<u32>,
        /// Whether it is `BINARY(n)`, whose values are filled with zero bytes.
        padded: bool,
    },
    /// MySQL's `BIT(n)`.
    Bit {
        /// The number of bits, up to 64.
        width: u8,
    },
    /// PostgreSQL's `bit(n)` and `bit varying`.
    BitString {
        /// The number of bits, or the most if it varies.
        length: Option<u32>,
        /// Whether it is `bit varying`.
        varying: bool,
    },
    /// MySQL's YEAR, whose values are integers.
    Year,
    /// A day, with no time.
    Date,
    /// A time, with no day.
    Time {
        /// The digits that it keeps of the second's fraction.
        digits: u8,
    },
    /// A date with a time of day.
    Timestamp {
        /// The digits that it keeps of the second's fraction.
        digits: u8,
        /// True for PostgreSQL's `timestamptz` and MySQL's TIMESTAMP, and false for DATETIME.
        zoned: bool,
    },
    /// A length of time, in months, days and microseconds.
    Interval,
    /// One of a fixed list of labels.
    Enum(Arc<EnumType>),
    /// MySQL's SET: any of a fixed list of labels.
    Set(Arc<EnumType>),
    /// The uuid type of PostgreSQL and of MariaDB.
    Uuid,
    /// A JSON document.
    Json {
        /// Whether the server stores the meaning and not the text, as with `jsonb`.
        normalized: bool,
    },
    /// A PostgreSQL array with elements of this type.
    Array(Arc<Type>),
    /// A composite type, or that of a table's or a query's rows.
    Record(Arc<RecordType>),
    /// A PostgreSQL range of values of this type.
    Range(Arc<Type>),
    /// A PostgreSQL network address.
    Inet {
        /// Whether it is `cidr`, which names a network and no host in it.
        network: bool,
    },
    /// PostgreSQL's `tsvector`: the words of a text, for full-text search.
    TsVector,
    /// A path of labels, from PostgreSQL's extension `ltree`.
    Ltree,
    /// A pattern for those. Only whole labels and `*` are modelled.
    Lquery,
    /// A list of `real`s, from the extension pgvector. It is kept as the text that the server prints.
    Vector {
        /// How many it must have.
        dimensions: Option<u16>,
    },
    /// The type of a PostgreSQL function that has no result.
    Void,
    /// A column of this type can hold NULL; any other use of it is refused by this name.
    Unmodelled(Arc<str>),
}

/// The definition of an enum, by `CREATE TYPE … AS ENUM` or in a MySQL column.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct EnumType {
    /// What error messages call the type.
    pub name: String,
    /// The members, in the order in which they sort.
    pub labels: Vec<Arc<str>>,
    /// How text is matched with a label.
    pub collation: Collation,
}

/// The shape of a [`Value::Record`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecordType {
    /// That of the type or the table, or else `record`.
    pub name: String,
    /// In the order of the values.
    pub fields: Vec<Field>,
}

/// One part of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// What stands after the dot.
    pub name: String,
    /// The type of its value.
    pub ty: Type,
}

impl EnumType {
    /// The member at a position, counted from 1.
    pub fn member(&self, position: usize) -> Option<Value> {
        let label = self.labels.get(position.checked_sub(1)?)?.clone();
        Some(Value::Enum { position: position as u16, label })
    }

    /// The member whose label equals this text under the enum's collation.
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
    /// `integer`, of 32 bits.
    pub const INT: Type = Type::Int { bits: 32, unsigned: false };
    /// `bigint`, of 64 bits.
    pub const BIGINT: Type = Type::Int { bits: 64, unsigned: false };
    /// MySQL's BIGINT UNSIGNED.
    pub const UNSIGNED: Type = Type::Int { bits: 64, unsigned: true };
    /// `numeric` with no precision or scale.
    pub const NUMERIC: Type = Type::Decimal { precision: None, scale: None };
    /// `double precision`.
    pub const DOUBLE: Type = Type::Float { bits: 64 };
    /// A binary string of any length.
    pub const BYTES: Type = Type::Bytes { limit: None, padded: false };
    /// PostgreSQL's `jsonb`, and MySQL's JSON.
    pub const JSONB: Type = Type::Json { normalized: true };
    /// PostgreSQL's `json`, and MariaDB's JSON.
    pub const JSON: Type = Type::Json { normalized: false };

    /// Text of any length, in the server's default collation.
    pub fn text(server: Server) -> Type {
        Type::collated(Collation::of(server))
    }

    /// Text of any length, in this collation.
    pub fn collated(collation: Collation) -> Type {
        Type::Text { limit: None, padded: false, collation }
    }

    /// The collation under which values of this type compare.
    pub fn collation(&self) -> Collation {
        match self {
            Type::Text { collation, .. } => *collation,
            Type::Enum(labels) | Type::Set(labels) => labels.collation,
            Type::Array(element) => element.collation(),
            // That of its text, unless its fields have several.
            Type::Record(record) => {
                let texts = record.fields.iter().filter(|field| field.ty.is_text());
                let mut each = texts.map(|field| field.ty.collation());
                each.next().filter(|first| each.all(|other| other == *first)).unwrap_or_default()
            }
            _ => Collation::default(),
        }
    }

    /// An array of values of this type.
    pub fn array(self) -> Type {
        Type::Array(self.into())
    }

    /// The range type of this name, such as `tstzrange`.
    pub fn range_named(name: &str) -> Option<Type> {
        let element = match name {
            "int4range" => Type::INT,
            "int8range" => Type::BIGINT,
            "numrange" => Type::NUMERIC,
            "daterange" => Type::Date,
            "tsrange" | "tstzrange" => Type::Timestamp { digits: 6, zoned: name == "tstzrange" },
            _ => return None,
        };
        Some(Type::Range(element.into()))
    }

    /// The fields of a record. Any other type has none.
    pub fn fields(&self) -> &[Field] {
        match self {
            Type::Record(record) => &record.fields,
            _ => &[],
        }
    }

    /// Whether it is an integer, a decimal or a float. Booleans and BIT do not count.
    pub fn is_number(&self) -> bool {
        matches!(self, Type::Int { .. } | Type::Decimal { .. } | Type::Float { .. })
    }

    /// Whether it is a character string. Enums, uuids and JSON do not count.
    pub fn is_text(&self) -> bool {
        matches!(self, Type::Text { .. })
    }

    /// Whether it is a date or a timestamp.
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
            Type::BitString { varying, .. } => Type::BitString { length: None, varying },
            Type::Vector { .. } => Type::Vector { dimensions: None },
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
            Type::BitString { varying: true, .. } => "bit varying",
            Type::Bit { .. } | Type::BitString { .. } => "bit",
            Type::Year => "year",
            Type::Date => "date",
            Type::Time { .. } => "time without time zone",
            Type::Timestamp { zoned: true, .. } => "timestamp with time zone",
            Type::Timestamp { .. } => "timestamp without time zone",
            Type::Interval => "interval",
            Type::Enum(labels) | Type::Set(labels) => &labels.name,
            Type::Uuid => "uuid",
            Type::Json { normalized: true } => "jsonb",
            Type::Json { .. } => "json",
            Type::Array(element) => return write!(f, "{element}[]"),
            Type::Record(record) => &record.name,
            Type::Range(element) => match **element {
                Type::Int { bits: 64, .. } => "int8range",
                Type::Int { .. } => "int4range",
                Type::Date => "daterange",
                Type::Timestamp { zoned: true, .. } => "tstzrange",
                Type::Timestamp { .. } => "tsrange",
                _ => "numrange",
            },
            Type::Inet { network: true } => "cidr",
            Type::Inet { .. } => "inet",
            Type::TsVector => "tsvector",
            Type::Ltree => "ltree",
            Type::Lquery => "lquery",
            Type::Vector { .. } => "vector",
            Type::Void => "void",
            Type::Unmodelled(name) => name,
        })
    }
}

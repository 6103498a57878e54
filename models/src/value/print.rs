//! Values as text.

use super::time::clock_text;
use super::{Cut, Range, Value, clock_micros};
use crate::profile::Server;

impl Value {
    /// What the server's text protocol sends.
    pub fn to_text(&self, server: Server) -> Option<String> {
        let postgres = server.is_postgres();
        let shown = |digits: u8| (!postgres).then_some(digits);
        Some(match self {
            Value::Null => return None,
            Value::Bool(truth) if postgres => if *truth { "t" } else { "f" }.to_owned(),
            Value::Bool(truth) => u8::from(*truth).to_string(),
            Value::Int(number) => number.to_string(),
            Value::Unsigned(number) => number.to_string(),
            Value::Decimal(decimal) => decimal.to_string(),
            Value::Float(float) if postgres => float.postgres_text(),
            Value::Float(float) => float.mysql_text(),
            Value::Text(text) | Value::Uuid(text) | Value::Enum { label: text, .. } => {
                text.to_string()
            }
            Value::Bytes(bytes) if postgres => format!("\\x{}", hex(bytes)),
            Value::Bytes(_) | Value::Bit { .. } => {
                String::from_utf8_lossy(&self.to_bytes(server)?).into_owned()
            }
            Value::Date(date) => date.to_string(),
            Value::Time { micros, digits } => clock_text(*micros, shown(*digits)),
            Value::Timestamp { at, digits, zoned } => {
                let zone = if postgres && *zoned { "+00" } else { "" };
                format!("{} {}{zone}", at.date(), clock_text(clock_micros(*at), shown(*digits)))
            }
            Value::ZeroDate { digits: None } => "0000-00-00".to_owned(),
            Value::ZeroDate { digits } => format!("0000-00-00 {}", clock_text(0, *digits)),
            Value::Infinity { negative: true } => "-infinity".to_owned(),
            Value::Infinity { .. } => "infinity".to_owned(),
            Value::Json(document) => document.text().to_owned(),
            Value::Range(range) => range_text(range, |bound| bound.to_text(server)),
            Value::Inet(inet) => inet.to_string(),
            Value::Interval(interval) => interval.to_string(),
            Value::Array(items) => array_text(items, |item| item.to_text(server)),
            Value::Record(fields) => record_text(fields, server),
            Value::Void => String::new(),
        })
    }

    /// The bytes of a binary value, or else of its text.
    pub fn to_bytes(&self, server: Server) -> Option<Vec<u8>> {
        match self {
            Value::Bytes(bytes) => Some(bytes.to_vec()),
            Value::Bit { bits, width } => {
                Some(bits.to_be_bytes()[8 - usize::from(width.div_ceil(8))..].to_vec())
            }
            _ => self.to_text(server).map(String::into_bytes),
        }
    }

    /// The text under `DateStyle = 'Postgres, MDY'`, which PostgreSQL's own tests run with.
    pub fn to_isolationtester_text(&self) -> Option<String> {
        match self {
            Value::Date(date) => Some(date.strftime("%m-%d-%Y").to_string()),
            Value::Timestamp { at, zoned, .. } => {
                let (day, clock) = (at.strftime("%a %b %d"), clock_text(clock_micros(*at), None));
                Some(format!("{day} {clock} {:04}{}", at.year(), if *zoned { " UTC" } else { "" }))
            }
            Value::Array(items) => Some(array_text(items, Value::to_isolationtester_text)),
            Value::Range(range) => Some(range_text(range, Value::to_isolationtester_text)),
            _ => self.to_text(Server::Postgres),
        }
    }

    /// A literal that the server reads back as this value, where its context gives the type.
    pub fn to_sql(&self, server: Server) -> String {
        let Some(text) = self.to_text(server) else { return "NULL".to_owned() };
        match self {
            Value::Bool(truth) => truth.to_string(),
            Value::Int(_) | Value::Unsigned(_) | Value::Decimal(_) | Value::Float(_) => text,
            Value::Bit { bits, .. } => format!("b'{bits:b}'"),
            Value::Bytes(bytes) if !server.is_postgres() => format!("x'{}'", hex(bytes)),
            _ if server.is_postgres() => format!("'{}'", text.replace('\'', "''")),
            _ => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''")),
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Source: PostgreSQL, `array_out`.
fn array_text(items: &[Value], print: impl Fn(&Value) -> Option<String>) -> String {
    let is_special = |letter: char| "{},\"\\".contains(letter) || letter.is_ascii_whitespace();
    let items = items.iter().map(|item| match print(item) {
        None => "NULL".to_owned(),
        Some(text)
            if text.is_empty()
                || text.eq_ignore_ascii_case("null")
                || text.contains(is_special) =>
        {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
        Some(text) => text,
    });
    format!("{{{}}}", items.collect::<Vec<_>>().join(","))
}

/// Source: PostgreSQL, `record_out`.
fn record_text(fields: &[Value], server: Server) -> String {
    let fields = fields.iter().map(|field| part_text(field.to_text(server), "(),"));
    format!("({})", fields.collect::<Vec<_>>().join(","))
}

/// Source: PostgreSQL, `range_deparse`.
fn range_text(range: &Range, print: impl Fn(&Value) -> Option<String>) -> String {
    let Some((lower, upper)) = range.ends() else { return "empty".to_owned() };
    let bound = |cut: &Cut| part_text(cut.value().and_then(&print), "()[],");
    let open = if matches!(lower, Cut::Before(_)) { '[' } else { '(' };
    let close = if matches!(upper, Cut::After(_)) { ']' } else { ')' };
    format!("{open}{},{}{close}", bound(lower), bound(upper))
}

/// A field of a record or a bound of a range. NULL is written as nothing.
fn part_text(text: Option<String>, marks: &str) -> String {
    let is_special = |letter: char| {
        marks.contains(letter) || "\"\\".contains(letter) || letter.is_ascii_whitespace()
    };
    match text {
        Some(text) if text.is_empty() || text.contains(is_special) => {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\"\""))
        }
        text => text.unwrap_or_default(),
    }
}

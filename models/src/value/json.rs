//! JSON, which the servers keep in two ways.
//!
//! PostgreSQL's `jsonb` and MySQL's JSON keep the meaning, as a [`Document`]: keys are sorted, the
//! last of equal keys wins, and spaces are gone. PostgreSQL's `json` and MariaDB's JSON are text that
//! was checked once. Their functions copy pieces of it as they were typed, which a tree holds as
//! [`Json::Verbatim`].

mod order;
mod reader;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use reader::is_valid;

use super::Value;
use super::time::{clock_micros, clock_text};
use crate::error::Failure;
use crate::profile::Server;

/// MySQL stops here too.
const MAX_DEPTH: usize = 100;
/// The longest document that a function makes, in bytes.
const MAX_BYTES: usize = 16 << 20;

/// A tree of JSON.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Json {
    /// `null`, a truth value, a number or a string. MySQL also keeps dates and times as such.
    Scalar(Value),
    /// Its elements.
    Array(Vec<Json>),
    /// Its keys and their values.
    Object(Vec<(Arc<str>, Json)>),
    /// Valid JSON that has not been read, and is printed as it is.
    Verbatim(Arc<str>),
}

/// What is printed between elements, and after a key.
#[derive(Clone, Copy)]
pub struct Spacing(pub &'static str, pub &'static str);

impl Spacing {
    /// As all three servers print a whole document.
    pub const USUAL: Spacing = Spacing(", ", ": ");
    /// With no spaces.
    pub const COMPACT: Spacing = Spacing(",", ":");
}

/// JSON whose meaning is stored, and not its text.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Document {
    text: String,
    root: Json,
    is_postgres: bool,
}

impl Hash for Document {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl Document {
    /// As the server prints it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its tree, in which nothing is verbatim.
    pub fn root(&self) -> &Json {
        &self.root
    }
}

/// `json` keeps its text, and `jsonb` is normalized.
pub(super) fn postgres(text: &str, normalized: bool) -> Result<Value, Failure> {
    if !is_valid(text) {
        return Err(Failure::sql("22P02", "invalid input syntax for type json"));
    }
    if !normalized {
        return Ok(Value::text(text));
    }
    Json::read(text, Server::Postgres)?.stored(Server::Postgres)
}

/// MySQL's form of valid JSON.
pub fn mysql(text: &str) -> Result<Value, Failure> {
    Json::read(text, Server::Mysql)?.stored(Server::Mysql)
}

/// Text as a JSON string.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn too_large() -> Failure {
    let megabytes = MAX_BYTES >> 20;
    Failure::unmodelled(format!("JSON of more than {MAX_DEPTH} levels or {megabytes} MiB"))
}

impl Json {
    /// JSON's `null`.
    pub const NULL: Json = Json::Scalar(Value::Null);

    /// A JSON string.
    pub fn string(text: impl Into<Arc<str>>) -> Json {
        Json::Scalar(Value::text(text))
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Json::Scalar(Value::Text(text)) = self { Some(text) } else { None }
    }

    /// The value of an object's key. Of equal keys the last counts.
    pub fn member(&self, key: &str) -> Option<&Json> {
        let Json::Object(members) = self else { return None };
        members.iter().rfind(|(known, _)| **known == *key).map(|(_, value)| value)
    }

    /// The elements of an array, or the values of an object.
    pub fn children(&self) -> Vec<&Json> {
        match self {
            Json::Array(items) => items.iter().collect(),
            Json::Object(members) => members.iter().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        }
    }

    /// 1 for a scalar, and for an array or an object that is empty.
    pub fn depth(&self) -> usize {
        1 + self.children().into_iter().map(Json::depth).max().unwrap_or(0)
    }

    /// The tree as a [`Value::Json`]. Nothing in it may be verbatim.
    pub fn stored(mut self, server: Server) -> Result<Value, Failure> {
        self.sort_keys();
        let text = self.bounded_text(Spacing::USUAL)?;
        Ok(Value::Json(Document { text, root: self, is_postgres: server.is_postgres() }.into()))
    }

    /// The tree as text.
    pub fn written(&self, spacing: Spacing) -> Result<Value, Failure> {
        self.bounded_text(spacing).map(Value::text)
    }

    fn bounded_text(&self, spacing: Spacing) -> Result<String, Failure> {
        let text = self.print(spacing);
        if text.len() > MAX_BYTES || self.depth() > MAX_DEPTH { Err(too_large()) } else { Ok(text) }
    }

    /// Both servers put shorter keys first.
    fn sort_keys(&mut self) {
        match self {
            Json::Array(items) => items.iter_mut().for_each(Json::sort_keys),
            Json::Object(members) => {
                members.reverse();
                members.sort_by(|(left, _), (right, _)| order::of_keys(left, right));
                members.dedup_by(|(later, _), (earlier, _)| later == earlier);
                members.iter_mut().for_each(|(_, value)| value.sort_keys());
            }
            Json::Scalar(_) | Json::Verbatim(_) => {}
        }
    }

    /// Its text, with the keys in the order that they have.
    pub fn print(&self, spacing: Spacing) -> String {
        let Spacing(comma, colon) = spacing;
        match self {
            Json::Scalar(value) => scalar_text(value),
            Json::Array(items) => {
                let items = Vec::from_iter(items.iter().map(|item| item.print(spacing)));
                format!("[{}]", items.join(comma))
            }
            Json::Object(members) => {
                let each = members.iter().map(|(key, it)| quoted(key) + colon + &it.print(spacing));
                format!("{{{}}}", Vec::from_iter(each).join(comma))
            }
            Json::Verbatim(text) => text.to_string(),
        }
    }
}

/// Only MySQL has doubles, dates and times here. Source: `wrapper_to_string`.
fn scalar_text(value: &Value) -> String {
    match value {
        Value::Bool(truth) => truth.to_string(),
        Value::Text(text) => quoted(text),
        Value::Float(float) => match float.mysql_text() {
            text if text.contains(['.', 'e']) => text,
            text => text + ".0",
        },
        Value::Date(date) => format!("\"{date}\""),
        Value::Time { micros, .. } => format!("\"{}\"", clock_text(*micros, Some(6))),
        Value::Timestamp { at, .. } => {
            format!("\"{} {}\"", at.date(), clock_text(clock_micros(*at), Some(6)))
        }
        _ => value.to_text(Server::Postgres).unwrap_or_else(|| "null".to_owned()),
    }
}

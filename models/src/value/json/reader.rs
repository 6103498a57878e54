//! From text to a tree, one level at a time.

use std::fmt;
use std::sync::Arc;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Json, MAX_DEPTH, too_large};
use crate::error::Failure;
use crate::profile::Server;
use crate::value::{Decimal, Float, Value};

/// Whether the text is one well-formed JSON value.
pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

fn odd() -> Failure {
    Failure::unmodelled("JSON with such a number or escape")
}

fn verbatim(raw: &RawValue) -> Json {
    Json::Verbatim(raw.get().into())
}

/// Keeps an object's members in their order, and those with equal keys too.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(Arc<str>, Json)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<Arc<str>, &RawValue>()? {
            members.push((key, verbatim(value)));
        }
        Ok(members)
    }
}

impl Json {
    /// The top level of valid JSON. What lies below it is verbatim, and so is a scalar.
    pub fn open(text: &str) -> Result<Json, Failure> {
        let text = text.trim_ascii();
        let opened = match text.as_bytes().first() {
            Some(b'{') => {
                serde_json::Deserializer::from_str(text).deserialize_map(Members).map(Json::Object)
            }
            Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(text)
                .map(|items| Json::Array(items.into_iter().map(verbatim).collect())),
            _ => Ok(Json::Verbatim(text.into())),
        };
        opened.map_err(|_| odd())
    }

    /// All of valid JSON, as the server understands it. On MariaDB the scalars stay verbatim.
    pub fn read(text: &str, server: Server) -> Result<Json, Failure> {
        let mut json = Json::Verbatim(text.into());
        json.expand(server, MAX_DEPTH).map(|()| json)
    }

    /// Each level reads its members again, so the depth bounds the work.
    fn expand(&mut self, server: Server, depth: usize) -> Result<(), Failure> {
        let deeper = depth.checked_sub(1).ok_or_else(too_large)?;
        if let Json::Verbatim(text) = self {
            *self = Json::open(text)?;
        }
        match self {
            Json::Array(items) => items.iter_mut().try_for_each(|it| it.expand(server, deeper)),
            Json::Object(members) if members.iter().any(|(key, _)| key.contains('\0')) => {
                Err(odd())
            }
            Json::Object(members) => {
                members.iter_mut().try_for_each(|(_, value)| value.expand(server, deeper))
            }
            Json::Verbatim(text) if server != Server::Mariadb => {
                *self = Json::Scalar(scalar(text, server).ok_or_else(odd)?);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// On MySQL a number is a 64-bit integer or a double.
fn scalar(text: &str, server: Server) -> Option<Value> {
    match text.as_bytes().first()? {
        b'"' => serde_json::from_str::<String>(text)
            .ok()
            .filter(|it| !it.contains('\0'))
            .map(Value::text),
        b'n' => Some(Value::Null),
        first @ (b't' | b'f') => Some(Value::Bool(*first == b't')),
        _ if server.is_postgres() => Decimal::parse(text).map(Value::Decimal),
        _ => {
            let double = || Float::new(text.parse().ok()?, 64).map(Value::Float);
            text.parse().ok().and_then(Value::integer).or_else(double)
        }
    }
}

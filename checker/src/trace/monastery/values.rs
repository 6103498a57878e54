//! Undoes what Go's drivers and Go's JSON did to a value.
//!
//! | in the log | PostgreSQL (`lib/pq`) | MySQL (`go-sql-driver`) |
//! | --- | --- | --- |
//! | a JSON number or boolean | integers, floats, booleans | integers, floats |
//! | the text itself | `text`, `varchar`, `char` | |
//! | RFC 3339 | dates, timestamps, and times on a day of the year 0 | dates and timestamps, under `parseTime` |
//! | base64 | the bytes of a `bytea`, and the text of all else | the text of all else |

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;
use simdb_models::profile::Server;
use simdb_models::value::{Type, Value};

use crate::trace::typed;

/// What the server sent for a cell of this type.
pub(super) fn text(server: Server, cell: &Json, ty: Option<&Type>) -> Option<String> {
    let retyped = |text: &str, ty| typed::value(server, Some(text), ty).to_text(server);
    match (cell, ty) {
        (Json::Null, _) => None,
        (Json::Bool(truth), _) => Value::Bool(*truth).to_text(server),
        (Json::Number(number), Some(ty @ Type::Float { .. })) => retyped(&number.to_string(), ty),
        (Json::String(text), None | Some(Type::Text { .. } | Type::Unknown))
            if server.is_postgres() =>
        {
            Some(text.clone())
        }
        // No base64 has a colon.
        (Json::String(time), Some(ty)) if time.contains(':') => {
            let (day, clock) = time.split_once('T').unwrap_or_default();
            let local = clock.split(['Z', '+', '-']).next().unwrap_or_default();
            match ty {
                Type::Time { .. } if day == "0000-01-02" => Some("24:00:00".to_owned()),
                Type::Time { .. } => retyped(local, ty),
                Type::Date => retyped(day, ty),
                Type::Timestamp { zoned: true, .. } if server.is_postgres() => {
                    retyped(&format!("{day} {}", clock.replace('Z', "+00")), ty)
                }
                _ => retyped(&format!("{day} {local}"), ty),
            }
        }
        (Json::String(encoded), _) => match (BASE64_STANDARD.decode(encoded), ty) {
            (Ok(bytes), Some(Type::Bytes { .. })) => Value::Bytes(bytes.into()).to_text(server),
            (Ok(bytes), _) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            (Err(_), _) => Some(encoded.clone()),
        },
        (other, _) => Some(other.to_string()),
    }
}

/// Go's drivers write `Error 1213 (40001): …` and `pq: … (40001)`.
pub(super) fn error_code(message: &str) -> Option<&str> {
    match message.strip_prefix("Error ") {
        Some(rest) => rest.split([' ', ':']).next(),
        None => Some(message.strip_suffix(')')?.rsplit_once('(')?.1),
    }
}

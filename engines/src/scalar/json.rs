//! PostgreSQL's functions on `json` and `jsonb`.
//!
//! A `jsonb` is a tree already. A `json` is text, which is opened one level at a time, so that what is
//! taken out of it keeps its spaces, its order and its equal keys.

mod build;
mod edit;
mod path;
mod populate;

use std::borrow::Cow;

pub(super) use build::aggregate;
use simdb_models::error::Failure;
use simdb_models::profile::Server::{Mariadb, Postgres};
use simdb_models::sql::Expr;
use simdb_models::sql::JsonFunction::{self, *};
use simdb_models::value::json::{self, Json, Spacing};
use simdb_models::value::{Type, Value};

use super::Computed;
use super::array::items;

pub(super) fn call(function: JsonFunction, arguments: &[Value], call: &Expr) -> Computed {
    let ty = &call.ty;
    match function {
        BuildArray | BuildObject => return build::container(function, arguments, call),
        Populate | PopulateSet => return populate::call(arguments, ty),
        Assign => return edit::assign(arguments),
        _ if arguments.iter().any(Value::is_null) => return Ok(Value::Null),
        From => return build::converted(&arguments[0], &call.operands()[0].ty, ty),
        IsValid => return Ok(Value::Bool(is_of_kind(arguments))),
        _ => {}
    }
    let document = opened(&arguments[0])?;
    let element = if let Type::Array(element) = ty { element } else { ty };
    let has = |key: &Value| key.as_str().is_some_and(|key| has_key(&document, key));
    match (function, &*document) {
        // The server stores a lone scalar as an array of one.
        (Get, Json::Scalar(_)) if matches!(arguments[1], Value::Int(0 | -1)) => give(&document, ty),
        (Get, _) => {
            let found = match &arguments[1] {
                Value::Int(index) => at(&document, *index),
                key => document.member(key.as_str().unwrap_or_default()),
            };
            found.map_or(Ok(Value::Null), |found| give(found, ty))
        }
        (GetPath, _) => follow(&arguments[0], items(&arguments[1]), ty),
        (Contains, _) => Ok(Value::Bool(contains(&document, &*opened(&arguments[1])?, true))),
        (HasAny, _) => Ok(Value::Bool(has(&arguments[1]) || items(&arguments[1]).iter().any(has))),
        (HasAll, _) => {
            Ok(Value::Bool(items(&arguments[1]).iter().all(|key| key.is_null() || has(key))))
        }
        (TypeOf, _) => Ok(Value::text(type_name(&document))),
        (Length, Json::Array(all)) => Ok(Value::Int(all.len() as i64)),
        (Elements, Json::Array(all)) => array(all.iter().map(|item| give(item, element))),
        (Length | Elements, _) => {
            Err(invalid("cannot take the elements of JSON that is not an array"))
        }
        (Keys, Json::Object(members)) => {
            array(members.iter().map(|(key, _)| Ok(Value::text(key.clone()))))
        }
        (Each, Json::Object(members)) => array(members.iter().map(|(key, value)| {
            Ok(Value::Record(
                [Value::text(key.clone()), give(value, &element.fields()[1].ty)?].into(),
            ))
        })),
        (Keys | Each, _) => Err(invalid("cannot take the members of JSON that is not an object")),
        (StripNulls, _) if *ty == Type::JSONB => stripped(&document)?.stored(Postgres),
        (StripNulls, _) => {
            let whole = Json::read(arguments[0].as_str().unwrap_or_default(), Mariadb)?;
            stripped(&whole)?.written(Spacing::COMPACT)
        }
        (Pretty, _) => Ok(Value::text(pretty(&document, ""))),
        (Query | QueryArray | QueryFirst | Exists | Match, _) => {
            path::call(function, &document, arguments)
        }
        _ => edit::call(function, document.into_owned(), &arguments[1..])?.stored(Postgres),
    }
}

fn invalid(message: &str) -> Failure {
    Failure::sql("22023", message)
}

fn array(each: impl Iterator<Item = Computed>) -> Computed {
    each.collect::<Result<_, _>>().map(Value::Array)
}

/// A `jsonb`, or the top level of a `json`.
fn opened(value: &Value) -> Result<Cow<'_, Json>, Failure> {
    match value {
        Value::Json(document) => Ok(Cow::Borrowed(document.root())),
        _ => Json::open(value.as_str().unwrap_or_default()).map(Cow::Owned),
    }
}

/// A part of a document as `jsonb`, `json` or text. As text a string has no quotes, and null is NULL.
fn give(part: &Json, ty: &Type) -> Computed {
    match (part, ty) {
        (Json::Verbatim(text), &Type::JSONB) => Json::read(text, Postgres)?.stored(Postgres),
        (_, &Type::JSONB) => part.clone().stored(Postgres),
        (_, &Type::JSON) => part.written(Spacing::USUAL),
        (Json::Verbatim(text), _) if text.starts_with(['"', 'n']) => {
            give(&Json::read(text, Postgres)?, ty)
        }
        (Json::Scalar(value @ (Value::Null | Value::Text(_))), _) => Ok(value.clone()),
        _ => part.written(Spacing::USUAL),
    }
}

/// A negative index counts from the end.
fn at(json: &Json, index: i64) -> Option<&Json> {
    let Json::Array(all) = json else { return None };
    all.get(usize::try_from(if index < 0 { index + all.len() as i64 } else { index }).ok()?)
}

fn index_in(key: &str) -> Option<i64> {
    key.trim_ascii_start().parse::<i32>().ok().map(i64::from)
}

fn follow(value: &Value, path: &[Value], ty: &Type) -> Computed {
    let mut here = match value {
        Value::Json(document) => Cow::Borrowed(document.root()),
        _ => Cow::Owned(Json::Verbatim(value.as_str().unwrap_or_default().trim_ascii().into())),
    };
    for key in path {
        fn step<'a>(json: &'a Json, key: &Value) -> Option<&'a Json> {
            json.member(key.as_str()?).or_else(|| at(json, index_in(key.as_str()?)?))
        }
        let next = match here {
            Cow::Owned(Json::Verbatim(text)) => {
                step(&Json::open(&text)?, key).cloned().map(Cow::Owned)
            }
            Cow::Borrowed(json) => step(json, key).map(Cow::Borrowed),
            Cow::Owned(_) => None,
        };
        let Some(next) = next else { return Ok(Value::Null) };
        here = next;
    }
    give(&here, ty)
}

fn has_key(json: &Json, key: &str) -> bool {
    match json {
        Json::Array(all) => all.iter().any(|item| item.as_str() == Some(key)),
        _ => json.member(key).is_some() || json.as_str() == Some(key),
    }
}

/// Only at the top does an array contain a bare scalar. Source: `JsonbDeepContains`.
fn contains(whole: &Json, part: &Json, is_top: bool) -> bool {
    match (whole, part) {
        (Json::Object(_), Json::Object(members)) => members
            .iter()
            .all(|(key, value)| whole.member(key).is_some_and(|own| contains(own, value, false))),
        (Json::Array(own), Json::Array(wanted)) => {
            wanted.iter().all(|item| own.iter().any(|own| contains(own, item, false)))
        }
        (Json::Array(own), Json::Scalar(_)) if is_top => own.iter().any(|own| own.means(part)),
        _ => whole.means(part),
    }
}

fn type_name(json: &Json) -> &'static str {
    match json {
        Json::Object(_) => "object",
        Json::Array(_) => "array",
        _ => match json.print(Spacing::COMPACT).as_bytes().first() {
            Some(b'"') => "string",
            Some(b't' | b'f') => "boolean",
            Some(b'n') => "null",
            _ => "number",
        },
    }
}

fn is_of_kind(arguments: &[Value]) -> bool {
    let text = arguments[0].as_str().unwrap_or_default().trim_ascii();
    json::is_valid(text)
        && match arguments[1].as_str() {
            Some("object") => text.starts_with('{'),
            Some("array") => text.starts_with('['),
            Some("scalar") => !text.starts_with(['{', '[']),
            _ => true,
        }
}

/// Without the members of objects that are null. Strings are written anew.
fn stripped(json: &Json) -> Result<Json, Failure> {
    Ok(match json {
        Json::Array(all) => Json::Array(all.iter().map(stripped).collect::<Result<_, _>>()?),
        Json::Object(members) => {
            let kept = members.iter().filter(|(_, value)| type_name(value) != "null");
            let kept = kept.map(|(key, value)| Ok((key.clone(), stripped(value)?)));
            Json::Object(kept.collect::<Result<_, Failure>>()?)
        }
        Json::Verbatim(text) if text.starts_with('"') => Json::read(text, Postgres)?,
        _ => json.clone(),
    })
}

fn pretty(json: &Json, indent: &str) -> String {
    let deeper = format!("{indent}    ");
    let line = |key: String, value: &Json| format!("\n{deeper}{key}{}", pretty(value, &deeper));
    let (open, lines, close): (_, Vec<String>, _) = match json {
        Json::Array(all) => ('[', all.iter().map(|item| line(String::new(), item)).collect(), ']'),
        Json::Object(members) => (
            '{',
            members.iter().map(|(key, value)| line(json::quoted(key) + ": ", value)).collect(),
            '}',
        ),
        _ => return json.print(Spacing::USUAL),
    };
    format!("{open}{}\n{indent}{close}", lines.join(","))
}

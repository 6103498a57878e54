//! The functions that give a changed copy of a document. Each path sees the changes before it.

use std::mem;

use simdb_models::error::Failure;
use simdb_models::profile::Server::Mariadb;
use simdb_models::sql::MysqlJsonFunction::{ArrayAppend, ArrayInsert, Insert, Remove, Replace};
use simdb_models::value::Value;
use simdb_models::value::json::Json;

use super::path::{Leg, Path, place};
use super::{Call, Computed};
use crate::scalar::size;

pub(super) fn call(call: &Call) -> Computed {
    let mut json = call.document(0)?.into_owned();
    for position in (1..call.arguments.len()).step_by(if call.function == Remove { 1 } else { 2 }) {
        let path = call.plain_path(position)?;
        if call.function == Remove {
            remove(call, &mut json, &path)?;
            continue;
        }
        let value = match call.value(position + 1)? {
            // MariaDB spaces the whole result anew.
            Json::Verbatim(text) => Json::read(&text, Mariadb)?,
            value => value,
        };
        match (call.function, path.find_mut(&mut json, path.legs.len())) {
            (ArrayInsert, _) => insert_element(call, &mut json, &path, value)?,
            (ArrayAppend, Some(target)) => append(target, value),
            (ArrayAppend, None) if call.server == Mariadb => return Ok(Value::Null),
            (Insert, Some(_)) | (ArrayAppend | Replace, None) => {}
            (_, Some(target)) => *target = value,
            (_, None) => add(call, &mut json, &path, value)?,
        }
    }
    call.finished(json)
}

/// What is not an array becomes the first element of one.
fn append(target: &mut Json, value: Json) {
    match target {
        Json::Array(all) => all.push(value),
        _ => *target = Json::Array(vec![mem::replace(target, Json::NULL), value]),
    }
}

/// The last leg, and what those before it lead to.
fn parent<'a>(json: &'a mut Json, path: &'a Path) -> Option<(&'a Leg, &'a mut Json)> {
    Some((path.legs.last()?, path.find_mut(json, path.legs.len() - 1)?))
}

/// Adds what the path does not lead to yet, if only its last leg is missing.
fn add(call: &Call, json: &mut Json, path: &Path, value: Json) -> Result<(), Failure> {
    match parent(json, path) {
        Some((Leg::Key(key), Json::Object(members))) => members.push((key.as_str().into(), value)),
        Some((Leg::Index(..0), _)) => return Err(call.unknown()),
        Some((Leg::Index(_), target)) => append(target, value),
        _ => {}
    }
    Ok(())
}

fn insert_element(call: &Call, json: &mut Json, path: &Path, value: Json) -> Result<(), Failure> {
    match (path.legs.last(), parent(json, path)) {
        (Some(Leg::Index(..0)), _) => return Err(call.unknown()),
        (Some(&Leg::Index(at)), Some((_, Json::Array(all)))) => {
            all.insert(all.len().min(size(at)), value)
        }
        (Some(Leg::Index(_)), _) => {}
        _ => return call.fails("3165", "A path expression is not a path to a cell in an array."),
    }
    Ok(())
}

fn remove(call: &Call, json: &mut Json, path: &Path) -> Result<(), Failure> {
    match parent(json, path) {
        _ if path.legs.is_empty() => {
            return call.fails("3153", "The path expression '$' is not allowed in this context.");
        }
        Some((Leg::Key(key), Json::Object(members))) => {
            members.retain(|(known, _)| **known != **key)
        }
        Some((&Leg::Index(index), Json::Array(all))) => {
            if let Ok(at) = usize::try_from(place(index, all.len()))
                && at < all.len()
            {
                all.remove(at);
            }
        }
        Some((&Leg::Index(index), _)) if path.stays(index) => return Err(call.unknown()),
        _ => {}
    }
    Ok(())
}

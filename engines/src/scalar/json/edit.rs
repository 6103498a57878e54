//! The functions that give a changed copy of a `jsonb`.

use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::sql::JsonFunction;
use simdb_models::value::Value;
use simdb_models::value::json::Json;

use super::{Computed, index_in, invalid, opened};
use crate::scalar::array::{bounded, items};
use crate::scalar::size;

/// What happens at the end of a path.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Delete,
    Replace,
    /// Replaces, or adds the last step of the path.
    Set,
    InsertBefore,
    InsertAfter,
    /// Replaces, or adds all steps that are missing, with nulls in the gaps of an array.
    Assign,
}

pub(super) fn call(
    function: JsonFunction,
    mut json: Json,
    arguments: &[Value],
) -> Result<Json, Failure> {
    let is_true = || arguments[2] == Value::Bool(true);
    let change = match function {
        JsonFunction::Concat => return Ok(concatenated(json, opened(&arguments[0])?.into_owned())),
        _ if matches!(json, Json::Scalar(_)) => {
            return Err(invalid("cannot change a part of a scalar"));
        }
        JsonFunction::Delete => return without(json, &arguments[0]),
        JsonFunction::Set if is_true() => Change::Set,
        JsonFunction::Set => Change::Replace,
        JsonFunction::Insert if is_true() => Change::InsertAfter,
        JsonFunction::Insert => Change::InsertBefore,
        _ => Change::Delete,
    };
    if matches!(change, Change::Delete | Change::Replace) && json.children().is_empty() {
        return Ok(json);
    }
    let value =
        arguments.get(1).map_or(Ok(Json::NULL), |it| opened(it).map(|it| it.into_owned()))?;
    apply(&mut json, items(&arguments[0]), change, value).map(|()| json)
}

/// `SET doc[a][b] = value`. Source: `jsonb_subscript_assign`.
pub(super) fn assign(arguments: &[Value]) -> Computed {
    let path = items(&arguments[1]);
    if path.iter().any(Value::is_null) {
        return Err(Failure::sql("22004", "jsonb subscript in assignment must not be null"));
    }
    let mut json = match &arguments[0] {
        Value::Json(document) if !matches!(document.root(), Json::Scalar(_)) => {
            document.root().clone()
        }
        Value::Null if path[0].as_str().and_then(index_in).is_none() => Json::Object(Vec::new()),
        _ => {
            return Err(Failure::unmodelled(
                "this assignment to a subscript of NULL or of a scalar",
            ));
        }
    };
    let value =
        if arguments[2].is_null() { Json::NULL } else { opened(&arguments[2])?.into_owned() };
    apply(&mut json, path, Change::Assign, value)?;
    json.stored(Postgres)
}

fn concatenated(left: Json, right: Json) -> Json {
    let elements = |json| if let Json::Array(all) = json { all } else { vec![json] };
    match (left, right) {
        (Json::Object(left), Json::Object(right)) => Json::Object([left, right].concat()),
        (left, right) => Json::Array([elements(left), elements(right)].concat()),
    }
}

fn without(mut json: Json, what: &Value) -> Result<Json, Failure> {
    let is_named = |key: &str| items(what).iter().chain([what]).any(|it| it.as_str() == Some(key));
    match (&mut json, what) {
        (Json::Array(all), Value::Int(index)) => {
            let index = if *index < 0 { index + all.len() as i64 } else { *index };
            if (0..all.len() as i64).contains(&index) {
                all.remove(index as usize);
            }
        }
        (_, Value::Int(_)) => return Err(invalid("cannot delete from object using integer index")),
        (Json::Array(all), _) => all.retain(|item| !item.as_str().is_some_and(is_named)),
        (Json::Object(members), _) => members.retain(|(key, _)| !is_named(key)),
        _ => {}
    }
    Ok(json)
}

/// Source: `setPath`.
fn apply(json: &mut Json, path: &[Value], change: Change, value: Json) -> Result<(), Failure> {
    let Some((step, rest)) = path.split_first() else { return Ok(()) };
    let key = step.as_str().ok_or_else(|| Failure::sql("22004", "a path element is null"))?;
    let adds = change == Change::Assign
        || rest.is_empty() && !matches!(change, Change::Delete | Change::Replace);
    let inserts = matches!(change, Change::InsertBefore | Change::InsertAfter);
    match json {
        Json::Object(members) => match members.iter().position(|(known, _)| **known == *key) {
            Some(at) if !rest.is_empty() => return apply(&mut members[at].1, rest, change, value),
            Some(_) if inserts => return Err(invalid("cannot replace existing key")),
            Some(at) if change == Change::Delete => drop(members.remove(at)),
            Some(at) => members[at].1 = value,
            None if adds => members.push((key.into(), nested(rest, value)?)),
            None => {}
        },
        Json::Array(all) => {
            let not_a_number =
                || Failure::sql("22P02", format!("a path element is not an integer: \"{key}\""));
            let index = index_in(key).ok_or_else(not_a_number)?;
            match usize::try_from(if index < 0 { index + all.len() as i64 } else { index }) {
                Err(_) if change == Change::Assign => {
                    return Err(invalid("a path element is out of range"));
                }
                Err(_) if adds => all.insert(0, value),
                Ok(at) if at >= all.len() && change == Change::Assign => {
                    bounded(at)?;
                    all.resize(at, Json::NULL);
                    all.push(nested(rest, value)?);
                }
                Ok(at) if at >= all.len() && adds => all.push(value),
                Ok(at) if at < all.len() => match change {
                    _ if !rest.is_empty() => return apply(&mut all[at], rest, change, value),
                    Change::Delete => drop(all.remove(at)),
                    _ if inserts => {
                        all.insert(at + usize::from(change == Change::InsertAfter), value)
                    }
                    _ => all[at] = value,
                },
                _ => {}
            }
        }
        _ if change == Change::Assign => return Err(invalid("cannot replace existing key")),
        _ => {}
    }
    Ok(())
}

/// The value at the end of new arrays and objects. Source: `push_path`.
fn nested(path: &[Value], value: Json) -> Result<Json, Failure> {
    path.iter().rev().filter_map(Value::as_str).try_fold(value, |inner, key| {
        let Some(index) = index_in(key) else { return Ok(Json::Object(vec![(key.into(), inner)])) };
        let gap = size(index);
        bounded(gap).map(|()| Json::Array([vec![Json::NULL; gap], vec![inner]].concat()))
    })
}

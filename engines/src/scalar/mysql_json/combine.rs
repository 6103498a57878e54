//! The functions that merge documents, or look for one in another.

use std::sync::Arc;

use simdb_models::error::Failure;
use simdb_models::profile::Server::{self, Mariadb};
use simdb_models::sql::MysqlJsonFunction::{Contains, MemberOf, MergePatch, Overlaps};
use simdb_models::value::Value;
use simdb_models::value::json::Json;

use super::{Call, Computed, meaning};

pub(super) fn call(call: &Call) -> Computed {
    let understood = |json: &Json| match call.server {
        // It compares strings as they are spelled.
        Mariadb if call.text(0).contains('\\') || call.text(1).contains('\\') => {
            Err(call.unknown())
        }
        Mariadb => meaning(json),
        _ => Ok(json.clone()),
    };
    let truth = match call.function {
        Contains => {
            let (whole, candidate) = (call.document(0)?, call.document(1)?);
            match call.part(&whole, 2)? {
                Some(part) => contains(&understood(part)?, &understood(&candidate)?, call.server),
                None if call.server == Mariadb => return Err(call.unknown()),
                None => return Ok(Value::Null),
            }
        }
        Overlaps => overlaps(&understood(&*call.document(0)?)?, &understood(&*call.document(1)?)?),
        MemberOf => {
            let value = call.value(0)?;
            elements(&*call.document(1)?).iter().any(|item| item.means(&value))
        }
        _ => return merge(call)?.map_or(Ok(Value::Null), |json| call.finished(json)),
    };
    Ok(Value::Bool(truth))
}

/// The elements of an array, or else the thing itself.
fn elements(json: &Json) -> &[Json] {
    if let Json::Array(all) = json { all } else { std::slice::from_ref(json) }
}

fn contains(whole: &Json, part: &Json, server: Server) -> bool {
    let is_in = |all: &[Json], part: &Json| all.iter().any(|own| contains(own, part, server));
    match (whole, part) {
        (Json::Object(_), Json::Object(members)) => members
            .iter()
            .all(|(key, it)| whole.member(key).is_some_and(|own| contains(own, it, server))),
        // MariaDB takes no notice of how deeply the candidate's arrays nest.
        (Json::Array(_), Json::Array(wanted)) if server == Mariadb => {
            wanted.iter().all(|it| contains(whole, it, server))
        }
        (Json::Array(own), Json::Array(wanted)) => wanted.iter().all(|it| is_in(own, it)),
        (Json::Array(own), _) => is_in(own, part),
        _ => whole.means(part),
    }
}

fn overlaps(one: &Json, other: &Json) -> bool {
    match (one, other) {
        (Json::Object(members), Json::Object(_)) => {
            members.iter().any(|(key, value)| other.member(key).is_some_and(|it| it.means(value)))
        }
        _ => elements(one).iter().any(|item| elements(other).iter().any(|it| it.means(item))),
    }
}

/// `None` is NULL, which a later patch that is not an object replaces.
fn merge(call: &Call) -> Result<Option<Json>, Failure> {
    let read = |at: usize| {
        (!call.arguments[at].is_null())
            .then(|| call.document(at).map(|it| it.into_owned()))
            .transpose()
    };
    let mut merged = read(0)?;
    for position in 1..call.arguments.len() {
        merged = match (merged, read(position)?) {
            (Some(old), Some(new)) if call.function == MergePatch => Some(patched(old, new)),
            (Some(old), Some(new)) => Some(preserved(old, new)),
            (_, new) => new.filter(|new| !matches!(new, Json::Object(_))),
        };
    }
    Ok(merged)
}

fn place(members: &[(Arc<str>, Json)], key: &str) -> Option<usize> {
    members.iter().position(|(known, _)| **known == *key)
}

/// Source: RFC 7396.
fn patched(old: Json, patch: Json) -> Json {
    let Json::Object(changes) = patch else { return patch };
    let mut members = if let Json::Object(members) = old { members } else { Vec::new() };
    for (key, change) in changes {
        let is_null = change == Json::NULL || change == Json::Verbatim("null".into());
        match place(&members, &key) {
            Some(at) if is_null => drop(members.remove(at)),
            Some(at) => members[at].1 = patched(members[at].1.clone(), change),
            None if is_null => {}
            None => members.push((key, patched(Json::NULL, change))),
        }
    }
    Json::Object(members)
}

fn preserved(old: Json, new: Json) -> Json {
    match (old, new) {
        (Json::Object(mut members), Json::Object(more)) => {
            for (key, value) in more {
                match place(&members, &key) {
                    Some(at) => members[at].1 = preserved(members[at].1.clone(), value),
                    None => members.push((key, value)),
                }
            }
            Json::Object(members)
        }
        (old, new) => Json::Array([elements(&old), elements(&new)].concat()),
    }
}

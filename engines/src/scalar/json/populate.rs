//! From JSON objects to records: `jsonb_populate_record`, `jsonb_to_recordset` and their kin.

use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::sql::CastKind;
use simdb_models::value::json::Json;
use simdb_models::value::{Type, Value};

use super::{Computed, array, give, invalid, opened, type_name};
use crate::scalar::postgres_cast;

/// Takes the record that fills the gaps, and the JSON. `ty` is a record, or an array of them.
pub(super) fn call(arguments: &[Value], ty: &Type) -> Computed {
    let [base, json] = arguments else { return Ok(Value::Null) };
    match (ty, json) {
        (Type::Array(_), Value::Null) => Ok(Value::Null),
        (_, Value::Null) => Ok(base.clone()),
        (Type::Array(element), _) => match &*opened(json)? {
            Json::Array(all) => {
                array(all.iter().map(|item| record(base, &reopened(item)?, element)))
            }
            _ => Err(invalid("cannot make rows of JSON that is not an array")),
        },
        _ => record(base, &*opened(json)?, ty),
    }
}

fn reopened(json: &Json) -> Result<Json, Failure> {
    if let Json::Verbatim(text) = json { Json::open(text) } else { Ok(json.clone()) }
}

/// Source: `populate_record`.
fn record(base: &Value, object: &Json, ty: &Type) -> Computed {
    if !matches!(object, Json::Object(_)) {
        return Err(invalid("cannot make a record of JSON that is not an object"));
    }
    let each = ty.fields().iter().enumerate().map(|(at, wanted)| {
        let old = if let Value::Record(values) = base { &values[at] } else { &Value::Null };
        object.member(&wanted.name).map_or(Ok(old.clone()), |json| field(old, json, &wanted.ty))
    });
    each.collect::<Result<_, _>>().map(Value::Record)
}

/// A scalar goes through the input function of its type. Source: `populate_record_field`.
fn field(old: &Value, json: &Json, ty: &Type) -> Computed {
    let (text, inside) = (Type::text(Postgres), reopened(json)?);
    match (type_name(&inside), ty) {
        ("null", _) => Ok(Value::Null),
        (_, Type::Json { .. }) => give(json, ty),
        ("array", Type::Array(element)) => {
            array(inside.children().into_iter().map(|item| match type_name(&reopened(item)?) {
                "array" => Err(Failure::unmodelled("arrays of several dimensions")),
                _ => field(&Value::Null, item, element),
            }))
        }
        (kind, Type::Array(_)) if kind != "string" => {
            Err(Failure::sql("22P02", "expected JSON array"))
        }
        (kind, Type::Record(_)) if kind != "string" => record(old, &inside, ty),
        _ => postgres_cast::convert(give(json, &text)?, &text, ty, CastKind::Implicit),
    }
}

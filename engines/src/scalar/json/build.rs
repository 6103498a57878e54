//! Making JSON of SQL values. As `json`, each function spaces its result in its own way.

use std::sync::Arc;

use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::sql::{Aggregate, AggregateFunction, Expr, JsonFunction};
use simdb_models::value::json::{Json, Spacing};
use simdb_models::value::{Row, Type, Value};

use super::{Computed, invalid};

/// `target` is `json` or `jsonb`. Source: `datum_to_json`.
fn tree(value: &Value, ty: &Type, target: &Type) -> Result<Json, Failure> {
    let text = || value.to_text(Postgres).unwrap_or_default();
    Ok(match (value, ty) {
        (Value::Null | Value::Bool(_), _) => Json::Scalar(value.clone()),
        (Value::Json(document), _) if *target == Type::JSONB => document.root().clone(),
        _ if ty.is_number() || matches!(ty, Type::Json { .. }) => match *target {
            Type::JSONB => Json::read(&text(), Postgres)?,
            _ => Json::Verbatim(text().into()),
        },
        (Value::Array(items), Type::Array(element)) => Json::Array(
            items.iter().map(|item| tree(item, element, target)).collect::<Result<_, _>>()?,
        ),
        (Value::Record(values), Type::Record(record)) => {
            let each = values.iter().zip(&record.fields);
            let each = each.map(|(value, field)| {
                Ok((field.name.as_str().into(), tree(value, &field.ty, target)?))
            });
            Json::Object(each.collect::<Result<_, Failure>>()?)
        }
        (Value::Timestamp { .. }, _) => {
            Json::string(text().replace(' ', "T").replace("+00", "+00:00"))
        }
        _ => Json::string(text()),
    })
}

/// One part of an array or an object. Inside it, `json` has no spaces.
fn part(value: &Value, ty: &Type, target: &Type) -> Result<Json, Failure> {
    let tree = tree(value, ty, target)?;
    Ok(if *target == Type::JSONB {
        tree
    } else {
        Json::Verbatim(tree.print(Spacing::COMPACT).into())
    })
}

fn key(value: &Value, ty: &Type, target: &Type) -> Result<Arc<str>, Failure> {
    match value {
        Value::Null if *target == Type::JSONB => Err(invalid("key must not be null")),
        Value::Null => Err(Failure::sql("22004", "null value not allowed for object key")),
        _ if matches!(ty, Type::Array(_) | Type::Record(_) | Type::Json { .. }) => {
            Err(invalid("key value must be scalar, not array, composite, or json"))
        }
        _ => {
            let scalar = tree(value, ty, &Type::JSON)?;
            Ok(scalar.as_str().map_or_else(|| scalar.print(Spacing::COMPACT).into(), Arc::from))
        }
    }
}

fn finished(json: Json, target: &Type, spacing: Spacing) -> Computed {
    if *target == Type::JSONB { json.stored(Postgres) } else { json.written(spacing) }
}

pub(super) fn converted(value: &Value, ty: &Type, target: &Type) -> Computed {
    finished(tree(value, ty, target)?, target, Spacing::COMPACT)
}

pub(super) fn container(function: JsonFunction, values: &[Value], call: &Expr) -> Computed {
    let typed = Vec::from_iter(values.iter().zip(call.operands().into_iter().map(|it| &it.ty)));
    let json = match (function, typed.as_chunks()) {
        (JsonFunction::BuildArray, _) => Json::Array(
            typed.iter().map(|(value, ty)| part(value, ty, &call.ty)).collect::<Result<_, _>>()?,
        ),
        (_, (pairs, [])) => {
            let member = |[name, value]: &[(&Value, &Type); 2]| {
                Ok((key(name.0, name.1, &call.ty)?, part(value.0, value.1, &call.ty)?))
            };
            Json::Object(pairs.iter().map(member).collect::<Result<_, Failure>>()?)
        }
        _ => return Err(invalid("argument list must have even number of elements")),
    };
    finished(json, &call.ty, Spacing(", ", " : "))
}

/// There is at least one row. Source: `json_agg_transfn` and `json_object_agg_transfn`.
pub(in crate::scalar) fn aggregate(aggregate: &Aggregate, rows: &[Row]) -> Computed {
    let (target, first) = (&aggregate.ty, &aggregate.arguments[0].ty);
    if aggregate.function == AggregateFunction::JsonObject {
        let member = |row: &Row| {
            Ok((key(&row[0], first, target)?, part(&row[1], &aggregate.arguments[1].ty, target)?))
        };
        let object = Json::Object(rows.iter().map(member).collect::<Result<_, Failure>>()?);
        return Ok(match finished(object, target, Spacing(", ", " : "))? {
            Value::Text(text) => Value::text(format!("{{ {} }}", &text[1..text.len() - 1])),
            stored => stored,
        });
    }
    let breaks_lines = *target == Type::JSON && matches!(first, Type::Array(_) | Type::Record(_));
    let item = |(nth, row): (usize, &Row)| match part(&row[0], first, target)? {
        Json::Verbatim(text) if breaks_lines && nth > 0 && !row[0].is_null() => {
            Ok(Json::Verbatim(format!("\n {text}").into()))
        }
        item => Ok(item),
    };
    let items = rows.iter().enumerate().map(item).collect::<Result<_, Failure>>()?;
    finished(Json::Array(items), target, Spacing::USUAL)
}

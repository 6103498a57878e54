//! JSON_TABLE, which makes a row of each part that a path leads to.

use simdb_models::profile::Server::Mysql;
use simdb_models::value::json::{Json, Spacing};
use simdb_models::value::{Type, Value};

use super::{Call, Computed, meaning};
use crate::scalar::mysql_store;

/// `ty` is an array of records.
pub(super) fn rows(call: &Call, ty: &Type) -> Computed {
    let (Type::Array(record), document) = (ty, call.document(0)?) else {
        return Err(call.unknown());
    };
    let row = |(number, item): (i64, &Json)| {
        let each =
            (2..).zip(record.fields()).map(|(position, field)| match call.arguments[position] {
                Value::Null => Ok(Value::Int(number)),
                _ => match call.path(position)?.find(item)[..] {
                    [] => Ok(Value::Null),
                    [part] => column(call, part, &field.ty),
                    _ => Err(call.unknown()),
                },
            });
        each.collect::<Result<_, _>>().map(Value::Record)
    };
    (1..).zip(call.path(1)?.find(&document)).map(row).collect::<Result<_, _>>().map(Value::Array)
}

/// What does not fit the column gives NULL, a warning or an error by rules that are not modelled.
fn column(call: &Call, part: &Json, ty: &Type) -> Computed {
    let value = match (meaning(part)?, ty) {
        (_, Type::Json { .. }) if call.server == Mysql => return call.finished(part.clone()),
        (_, Type::Json { .. }) => return Err(call.unknown()),
        (Json::Scalar(Value::Null) | Json::Array(_) | Json::Object(_), _) => {
            return Ok(Value::Null);
        }
        (Json::Scalar(value @ Value::Text(_)), _) => value,
        (Json::Scalar(value), _)
            if ty.is_number() && (call.server == Mysql || matches!(value, Value::Bool(_))) =>
        {
            value
        }
        _ => Value::text(part.print(Spacing::USUAL)),
    };
    let stored = mysql_store::store(call.server, value, ty)?;
    if stored.complaint.is_none() { Ok(stored.value) } else { Err(call.unknown()) }
}

//! PostgreSQL's arrays, of one dimension.

use simdb_models::error::Failure;
use simdb_models::sql::ArrayFunction;
use simdb_models::value::{Collation, Value};

use super::Computed;

const MAX_ITEMS: usize = 100_000;

pub(super) fn call(function: ArrayFunction, arguments: &[Value], collation: Collation) -> Computed {
    let items = |position: usize| match &arguments[position] {
        Value::Array(items) => &items[..],
        _ => &[],
    };
    let is_same = |one: &Value, other: &Value| one.compare(other, collation).is_eq();
    let is_in_first =
        |item: &Value| !item.is_null() && items(0).iter().any(|held| is_same(held, item));
    Ok(match function {
        ArrayFunction::Build => Value::Array(arguments.into()),
        ArrayFunction::Concat if items(0).len() + items(1).len() > MAX_ITEMS => {
            return Err(Failure::unmodelled(format!("arrays of more than {MAX_ITEMS} items")));
        }
        ArrayFunction::Concat if arguments[1].is_null() => arguments[0].clone(),
        ArrayFunction::Concat => Value::Array([items(0), items(1)].concat().into()),
        ArrayFunction::Remove if !arguments[0].is_null() => Value::Array(
            items(0).iter().filter(|item| !is_same(item, &arguments[1])).cloned().collect(),
        ),
        _ if arguments.iter().any(Value::is_null) => Value::Null,
        // An empty array has no dimensions.
        ArrayFunction::Length if items(0).is_empty() || arguments[1] != Value::Int(1) => {
            Value::Null
        }
        ArrayFunction::Contains => Value::Bool(items(1).iter().all(is_in_first)),
        ArrayFunction::Overlaps => Value::Bool(items(1).iter().any(is_in_first)),
        _ => Value::Int(items(0).len() as i64),
    })
}

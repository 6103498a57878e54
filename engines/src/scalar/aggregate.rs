//! Aggregates. All but `array_agg` skip NULLs, and all but `count` give NULL for no rows.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{Aggregate, AggregateFunction, Function};
use simdb_models::value::{Row, Type, Value};

use super::{Computed, Rules, number, time};

/// Where MySQL cuts the result. Source: `group_concat_max_len`.
const GROUP_CONCAT_BYTES: usize = 1024;

/// Takes a row of arguments for each input, already filtered, ordered and made distinct.
pub fn aggregate(rules: Rules, aggregate: &Aggregate, inputs: &[Row]) -> Computed {
    use AggregateFunction::*;
    let (function, ty) = (aggregate.function, &aggregate.ty);
    let needed = |row: &Row| match function {
        Array => 0,
        Join => row.len() - 1,
        _ => row.len(),
    };
    let rows = inputs.iter().filter(|row| !row[..needed(row)].iter().any(Value::is_null));
    let count = rows.clone().count();
    let mut values = rows.clone().map(|row| &row[0]);
    let order = |left: &&Value, right: &&Value| left.compare(right, ty.collation());
    Ok(match function {
        Count => Value::Int(count as i64),
        _ if count == 0 => Value::Null,
        Sum => sum(rules, values, ty)?,
        Avg => number::call(
            rules,
            Function::Divide,
            &[sum(rules, values, ty)?, Value::Int(count as i64)],
            ty,
        )?,
        Min | Max => {
            // Of equal values PostgreSQL keeps the last, and the others the first.
            let mut values: Vec<&Value> = values.collect();
            if rules.server.is_postgres() {
                values.reverse();
            }
            let first =
                |l: &&Value, r: &&Value| if function == Min { order(l, r) } else { order(r, l) };
            values.into_iter().min_by(first).cloned().unwrap_or(Value::Null)
        }
        BoolAnd => Value::Bool(values.all(|value| value.truth() == Some(true))),
        BoolOr => Value::Bool(values.any(|value| value.truth() == Some(true))),
        Join => join(rules.server, rows)?,
        Array => Value::Array(values.cloned().collect()),
        _ => return Err(Failure::unmodelled(format!("the aggregate {function:?}"))),
    })
}

fn sum<'a>(rules: Rules, mut values: impl Iterator<Item = &'a Value>, ty: &Type) -> Computed {
    type Operator = fn(Rules, Function, &[Value], &Type) -> Computed;
    let (zero, add): (_, Operator) = match ty {
        Type::Interval => (Value::Interval(Default::default()), time::arithmetic),
        _ => (Value::Int(0), number::call),
    };
    values.try_fold(zero, |total, value| add(rules, Function::Add, &[total, value.clone()], ty))
}

fn join<'a>(server: Server, rows: impl Iterator<Item = &'a Row>) -> Computed {
    let mut joined = String::new();
    for (position, row) in rows.enumerate() {
        let (parts, separator) = row.split_at(row.len() - 1);
        let separator = separator.iter().filter(|_| position > 0);
        joined.extend(separator.chain(parts).filter_map(Value::as_str));
    }
    if server == Server::Mysql && joined.len() > GROUP_CONCAT_BYTES {
        return Err(Failure::unmodelled("a GROUP_CONCAT that is cut short"));
    }
    Ok(Value::text(joined))
}

//! Aggregates. Most skip NULLs, and give NULL for no rows.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{Aggregate, AggregateFunction, Function, Grouping};
use simdb_models::value::{Float, Row, Type, Value};

use super::{Computed, Rules, array, json, mysql_json, number, text, time};

/// Where MySQL cuts the result. Source: `group_concat_max_len`.
const GROUP_CONCAT_BYTES: usize = 1024;

/// An aggregate of one group.
///
/// MySQL and MariaDB add up groups in a temporary table, whose column has just the digits that the
/// argument shows. But an index that gives the groups in order spares them the table, and so does an
/// aggregate that needs sorting. Source: `Item_sum_avg::update_field`.
pub fn aggregate_of_group(
    rules: Rules,
    grouping: &Grouping,
    call: &Aggregate,
    inputs: &[Row],
) -> Computed {
    let direct = aggregate(rules, call, inputs)?;
    let adds = matches!(call.function, AggregateFunction::Sum | AggregateFunction::Avg);
    if rules.server.is_postgres() || grouping.keys.is_empty() || !adds {
        return Ok(direct);
    }
    let scale = call.arguments[0].ty.scale();
    let stored = |row: &Row| match &row[0] {
        Value::Decimal(decimal) => Row::from([Value::Decimal(decimal.rounded(scale))]),
        _ => row.clone(),
    };
    let through_table = aggregate(rules, call, &Vec::from_iter(inputs.iter().map(stored)))?;
    let sorts = |it: &Aggregate| it.distinct || it.function.depends_on_order();
    let needs_table = grouping.keys.iter().any(|key| key.as_column().is_none())
        && !grouping.aggregates.iter().any(sorts);
    if needs_table || through_table.to_text(rules.server) == direct.to_text(rules.server) {
        return Ok(through_table);
    }
    Err(Failure::unmodelled(
        "the last digits of this sum or average of a group, which depend on the plan",
    ))
}

/// Takes a row of arguments for each input, already filtered, ordered and made distinct.
pub fn aggregate(rules: Rules, aggregate: &Aggregate, inputs: &[Row]) -> Computed {
    use AggregateFunction::*;
    let (function, ty) = (aggregate.function, &aggregate.ty);
    let needed = |row: &Row| match function {
        Array | JsonArray | JsonObject => 0,
        Join => row.len() - 1,
        _ => row.len(),
    };
    let rows = inputs.iter().filter(|row| !row[..needed(row)].iter().any(Value::is_null));
    let count = rows.clone().count();
    let mut values = rows.clone().map(|row| &row[0]);
    let order = |left: &&Value, right: &&Value| left.compare(right, ty.collation());
    Ok(match function {
        Count => Value::Int(count as i64),
        // MySQL starts from all bits or from none.
        BitAnd | BitOr | BitXor if count > 0 || !rules.server.is_postgres() => {
            let (operator, start) = match function {
                BitAnd => (Function::BitAnd, -1),
                BitOr => (Function::BitOr, 0),
                _ => (Function::BitXor, 0),
            };
            let step =
                |so_far, value: &Value| number::call(rules, operator, &[so_far, value.clone()], ty);
            [&Value::Int(start)].into_iter().chain(values).try_fold(Value::Int(start), step)?
        }
        BitAnd | BitOr | BitXor => Value::Null,
        _ if count == 0 => Value::Null,
        Sum => sum(rules, values, ty)?,
        Avg if *ty == Type::Interval => time::arithmetic(
            rules,
            Function::Divide,
            &[sum(rules, values, ty)?, Value::Int(count as i64)],
            ty,
        )?,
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
        Array => array::bounded(count).map(|()| Value::Array(values.cloned().collect()))?,
        JsonArray | JsonObject if rules.server.is_postgres() => json::aggregate(aggregate, inputs)?,
        JsonArray | JsonObject => mysql_json::aggregate(rules.server, aggregate, inputs)?,
        Percentile { continuous } => percentile(&Vec::from_iter(rows), continuous)?,
        Mode => {
            let values = Vec::from_iter(values);
            let runs = values.chunk_by(|one, next| order(one, next).is_eq());
            runs.rev().max_by_key(|run| run.len()).map_or(Value::Null, |run| run[0].clone())
        }
    })
}

/// The rows are sorted, and each has a value and the fraction. Source: `percentile_cont_final_common`.
fn percentile(rows: &[&Row], continuous: bool) -> Computed {
    let fraction = rows[0][1].as_float().unwrap_or_default();
    if !(0.0..=1.0).contains(&fraction) {
        return Err(Failure::sql(
            "22003",
            format!("percentile value {fraction} is not between 0 and 1"),
        ));
    }
    if !continuous {
        let number = (fraction * rows.len() as f64).ceil().max(1.0);
        return Ok(rows[number as usize - 1][0].clone());
    }
    let place = fraction * (rows.len() - 1) as f64;
    let [below, above] =
        [place.floor(), place.ceil()].map(|at| rows[at as usize][0].as_float().unwrap_or_default());
    let between = Float::new(below + (place - place.floor()) * (above - below), 64);
    between.map(Value::Float).ok_or_else(|| Failure::unmodelled("so large a percentile"))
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
        text::bounded(joined.len())?;
    }
    if server == Server::Mysql && joined.len() > GROUP_CONCAT_BYTES {
        return Err(Failure::unmodelled("a GROUP_CONCAT that is cut short"));
    }
    Ok(Value::text(joined))
}

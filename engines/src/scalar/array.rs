//! PostgreSQL's arrays, of one dimension.

use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::sql::ArrayFunction::{self, *};
use simdb_models::sql::{Expr, Function};
use simdb_models::value::{Collation, Type, Value};

use super::{Computed, Rules, number, size, text, time};

const MAX_ITEMS: usize = 100_000;

pub(super) fn bounded(count: usize) -> Result<(), Failure> {
    match count {
        ..=MAX_ITEMS => Ok(()),
        _ => Err(Failure::unmodelled(format!("arrays of more than {MAX_ITEMS} items"))),
    }
}

/// The elements of an array. NULL has none.
pub(super) fn items(value: &Value) -> &[Value] {
    if let Value::Array(items) = value { items } else { &[] }
}

pub(super) fn call(
    rules: Rules,
    function: ArrayFunction,
    arguments: &[Value],
    call: &Expr,
) -> Computed {
    if function == Build {
        return Ok(Value::Array(arguments.into()));
    }
    let (array, collation) = (items(&arguments[0]), call.operands()[0].ty.collation());
    let is_same = |one: &Value, other: &Value| one.compare(other, collation).is_eq();
    let is_held = |item: &Value| !item.is_null() && array.iter().any(|held| is_same(held, item));
    let number = |position: usize| arguments[position].as_integer().unwrap_or(0) as i64;
    let places = || (1..).zip(array).filter(|(_, it)| is_same(it, &arguments[1])).map(|(at, _)| at);
    Ok(match function {
        Concat if arguments[1].is_null() => arguments[0].clone(),
        Concat => {
            bounded(array.len() + items(&arguments[1]).len())?;
            Value::Array([array, items(&arguments[1])].concat().into())
        }
        Assign => return assign(array, &arguments[1], &arguments[2]),
        _ if arguments[0].is_null() => Value::Null,
        Remove => {
            Value::Array(array.iter().filter(|it| !is_same(it, &arguments[1])).cloned().collect())
        }
        Replace => {
            let each =
                array.iter().map(|it| if is_same(it, &arguments[1]) { &arguments[2] } else { it });
            Value::Array(each.cloned().collect())
        }
        Position if arguments[2].is_null() && !array.is_empty() => {
            return Err(Failure::sql("22004", "initial position must not be null"));
        }
        Position => places().find(|at| *at >= number(2)).map_or(Value::Null, Value::Int),
        Positions => Value::Array(places().map(Value::Int).collect()),
        Split => return split(arguments),
        Join if !arguments[1].is_null() => {
            let shown = array.iter().map(|item| if item.is_null() { &arguments[2] } else { item });
            return text::join(
                &Vec::from_iter(shown.cloned()),
                arguments[1].as_str().unwrap_or(""),
                Postgres,
            );
        }
        _ if arguments.iter().any(Value::is_null) => Value::Null,
        // An empty array has no dimensions.
        Length | First | Subscripts if array.is_empty() || number(1) != 1 => Value::Null,
        First => Value::Int(1),
        Subscripts => {
            let mut all = Vec::from_iter((1..=array.len() as i64).map(Value::Int));
            if arguments[2] == Value::Bool(true) {
                all.reverse();
            }
            Value::Array(all.into())
        }
        Element => {
            let found = usize::try_from(number(1) - 1).ok().and_then(|at| array.get(at));
            found.cloned().unwrap_or(Value::Null)
        }
        Slice => {
            let inside = (1..).zip(array).filter(|(at, _)| (number(1)..=number(2)).contains(at));
            Value::Array(inside.map(|(_, item)| item.clone()).collect())
        }
        Contains => Value::Bool(items(&arguments[1]).iter().all(is_held)),
        Overlaps => Value::Bool(items(&arguments[1]).iter().any(is_held)),
        Series => return series(rules, arguments, &call.ty),
        Build | Join | Cardinality | Length => Value::Int(array.len() as i64),
    })
}

/// Past its end the array grows, with NULLs in the gap. Source: `array_set_element`.
fn assign(array: &[Value], index: &Value, value: &Value) -> Computed {
    let Some(index) = index.as_integer() else {
        return Err(Failure::sql("22004", "array subscript in assignment must not be null"));
    };
    if index < 1 || array.is_empty() && index > 1 {
        return Err(Failure::unmodelled("an array that does not start at 1"));
    }
    let index = size(index);
    bounded(index)?;
    let mut array = array.to_vec();
    array.resize(array.len().max(index), Value::Null);
    array[index - 1] = value.clone();
    Ok(Value::Array(array.into()))
}

/// Takes the text, the separator, and the part that stands for NULL. Source: `split_text`.
fn split(arguments: &[Value]) -> Computed {
    let text = arguments[0].as_str().unwrap_or_default();
    let parts: Vec<&str> = match arguments[1].as_str() {
        _ if text.is_empty() => Vec::new(),
        None => text.split_inclusive(|_| true).collect(),
        Some("") => vec![text],
        Some(separator) => text.split(separator).collect(),
    };
    bounded(parts.len())?;
    let value =
        |part| if Some(part) == arguments[2].as_str() { Value::Null } else { Value::text(part) };
    Ok(Value::Array(parts.into_iter().map(value).collect()))
}

/// Each value is the one before it and the step, so months from January 31 stay on the 28th.
fn series(rules: Rules, arguments: &[Value], ty: &Type) -> Computed {
    let ([first, last, step], Type::Array(element)) = (arguments, ty) else {
        return Ok(Value::Null);
    };
    let is_dated = element.has_date();
    let zero = if is_dated { Value::Interval(Default::default()) } else { Value::Int(0) };
    let direction = step.compare(&zero, Collation::default());
    if direction.is_eq() {
        return Err(Failure::sql("22023", "step size cannot equal zero"));
    }
    let add = if is_dated { time::arithmetic } else { number::call };
    let (mut all, mut next) = (Vec::new(), first.clone());
    while next.compare(last, Collation::default()) != direction {
        all.push(next.clone());
        bounded(all.len())?;
        next = add(rules, Function::Add, &[next, step.clone()], element)?;
    }
    Ok(Value::Array(all.into()))
}

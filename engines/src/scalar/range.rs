//! The functions on PostgreSQL's ranges.

use std::cmp::{max_by, min_by};

use simdb_models::error::Failure;
use simdb_models::sql::RangeFunction::{self, *};
use simdb_models::value::{Cut, Range, Type, Value};

use super::Computed;

pub(super) fn call(function: RangeFunction, arguments: &[Value], ty: &Type) -> Computed {
    match (arguments, ty) {
        ([lower, upper, brackets], Type::Range(element)) => {
            let brackets = brackets.as_str().ok_or_else(|| {
                Failure::sql("22000", "range constructor flags argument must not be null")
            })?;
            if !["[)", "[]", "()", "(]"].contains(&brackets) {
                return Err(Failure::sql("42601", "invalid range bound flags"));
            }
            let included = [brackets.starts_with('['), brackets.ends_with(']')];
            Range::new([lower.clone(), upper.clone()], included, element).map(Value::from)
        }
        _ if arguments.iter().any(Value::is_null) => Ok(Value::Null),
        ([Value::Range(range)], _) => Ok(property(function, range)),
        ([Value::Range(left), Value::Range(right)], _) => operator(function, left, right),
        ([Value::Range(range), value], _) => {
            let only = Range::between(&Cut::Before(value.clone()), &Cut::After(value.clone()));
            operator(function, range, &only)
        }
        _ => Ok(Value::Null),
    }
}

fn property(function: RangeFunction, range: &Range) -> Value {
    let (lower, upper) = range.ends().unzip();
    let bound = |cut: Option<&Cut>| cut.and_then(Cut::value).cloned().unwrap_or(Value::Null);
    Value::Bool(match function {
        Lower => return bound(lower),
        Upper => return bound(upper),
        IncludesLower => matches!(lower, Some(Cut::Before(_))),
        IncludesUpper => matches!(upper, Some(Cut::After(_))),
        LacksLower => lower == Some(&Cut::Start),
        LacksUpper => upper == Some(&Cut::End),
        _ => lower.is_none(),
    })
}

fn operator(function: RangeFunction, left: &Range, right: &Range) -> Computed {
    let (Some((start, end)), Some((other_start, other_end))) = (left.ends(), right.ends()) else {
        return Ok(match function {
            Contains => Value::Bool(right.ends().is_none()),
            Intersection => Range::EMPTY.into(),
            Union | Merge if left.ends().is_none() => right.clone().into(),
            Union | Merge | Difference => left.clone().into(),
            _ => Value::Bool(false),
        });
    };
    let order = |one: &&Cut, other: &&Cut| one.compare(other);
    let earlier = |one, other| min_by(one, other, order);
    let later = |one, other| max_by(other, one, order);
    let (starts, ends) = (start.compare(other_start), end.compare(other_end));
    let has_gap =
        |name| Failure::sql("22000", format!("result of range {name} would not be contiguous"));
    let (lower, upper) = match function {
        Union if !left.overlaps(right) && !left.is_adjacent(right) => return Err(has_gap("union")),
        Union | Merge => (earlier(other_start, start), later(other_end, end)),
        Intersection => (later(start, other_start), earlier(end, other_end)),
        Difference if starts.is_lt() && ends.is_gt() => return Err(has_gap("difference")),
        Difference if starts.is_lt() => (start, earlier(end, other_start)),
        Difference => (later(start, other_end), end),
        _ => {
            return Ok(Value::Bool(match function {
                Contains => starts.is_le() && ends.is_ge(),
                IsAdjacent => left.is_adjacent(right),
                IsBefore => end.compare(other_start).is_le(),
                EndsNoLater => ends.is_le(),
                StartsNoEarlier => starts.is_ge(),
                _ => left.overlaps(right),
            }));
        }
    };
    Ok(Range::between(lower, upper).into())
}

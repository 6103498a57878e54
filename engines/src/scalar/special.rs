//! The functions on PostgreSQL's bit strings, network addresses and label paths.

use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::sql::Function;
use simdb_models::sql::SpecialFunction::{self, *};
use simdb_models::value::{Type, Value, postgres_input};

use super::{Computed, lexemes, unknown_arguments};

/// No argument is NULL.
pub(super) fn call(function: SpecialFunction, arguments: &[Value]) -> Computed {
    let text = |position: usize| arguments[position].as_str().unwrap_or_default();
    let number = |position: usize| arguments[position].as_integer().unwrap_or(0) as i64;
    let labels = |position: usize| Vec::from_iter(text(position).split_terminator('.'));
    Ok(match (function, arguments) {
        (GetBit | SetBit, _) => {
            let (bits, last) = (text(0), text(0).len() as i64 - 1);
            if !(0..=last).contains(&number(1)) {
                let message = format!("bit index {} out of valid range (0..{last})", number(1));
                return Err(Failure::sql("2202E", message));
            }
            let (before, rest) = bits.split_at(number(1) as usize);
            match arguments.get(2) {
                None => Value::Int(rest.starts_with('1').into()),
                Some(Value::Int(bit @ (0 | 1))) => {
                    Value::text(format!("{before}{bit}{}", &rest[1..]))
                }
                Some(_) => return Err(Failure::sql("22023", "new bit must be 0 or 1")),
            }
        }
        (HashRemainder { of_uuid }, [key, _]) => {
            let remainder = super::hash_remainder(key, of_uuid, number(1) as u32);
            Value::Int(remainder.ok_or_else(|| Failure::unmodelled("the hash of this key"))?.into())
        }
        (Host, [Value::Inet(inet)]) => Value::text(inet.address.to_string()),
        (PrefixLength, [Value::Inet(inet)]) => Value::Int(inet.prefix.into()),
        (Family, [Value::Inet(inet)]) => Value::Int(if inet.address.is_ipv4() { 4 } else { 6 }),
        (_, [Value::Inet(outer), Value::Inet(inner)]) => Value::Bool(
            outer.contains(*inner) && (function == NetworkContains || outer.prefix < inner.prefix),
        ),
        (Levels, _) => Value::Int(labels(0).len() as i64),
        (IsAncestor, _) => Value::Bool(labels(1).starts_with(&labels(0))),
        (MatchesPath, _) => Value::Bool(matches_path(&labels(0), &labels(1))),
        (JoinPaths, _) => {
            let dot = if text(0).is_empty() || text(1).is_empty() { "" } else { "." };
            return postgres_input(&format!("{}{dot}{}", text(0), text(1)), &Type::Ltree);
        }
        (Subpath, _) => {
            // Negative numbers count from the end.
            let (labels, from) = (labels(0), number(1));
            let count = labels.len() as i64;
            let start = if from < 0 { count + from } else { from };
            let end = match arguments.get(2).map(|_| number(2)) {
                None => count,
                Some(length @ ..0) => count + length,
                Some(length) => start + length,
            };
            if start < 0 {
                return Err(unknown_arguments(function, arguments, Postgres));
            }
            if start >= count || start > end {
                return Err(Failure::sql("22023", "invalid positions"));
            }
            Value::text(labels[start as usize..end.min(count) as usize].join("."))
        }
        _ => {
            let result = lexemes::call(
                function,
                text(0),
                text(1),
                arguments.get(2) == Some(&Value::Bool(true)),
            );
            return result.map(|it| Value::text(it.to_string())).map_err(Failure::unmodelled);
        }
    })
}

/// The bit operators on bit strings. A shift keeps the length.
pub(super) fn on_bits(function: Function, arguments: &[Value]) -> Computed {
    let bits = arguments[0].as_str().unwrap_or_default().as_bytes();
    let other = arguments.get(1).and_then(Value::as_bytes).unwrap_or(bits);
    if other.len() != bits.len() {
        return Err(Failure::sql("22026", "cannot combine bit strings of different sizes"));
    }
    let shift = arguments.get(1).and_then(Value::as_integer).unwrap_or(0);
    let is_set = |at: i128| usize::try_from(at).is_ok_and(|at| bits.get(at) == Some(&b'1'));
    let each = (0..).zip(other).map(|(at, other)| match function {
        Function::BitAnd => is_set(at) && *other == b'1',
        Function::BitOr => is_set(at) || *other == b'1',
        Function::BitXor => is_set(at) != (*other == b'1'),
        Function::ShiftLeft => is_set(at + shift),
        Function::ShiftRight => is_set(at - shift),
        _ => !is_set(at),
    });
    Ok(Value::text(each.map(|bit| if bit { '1' } else { '0' }).collect::<String>()))
}

/// A `*` stands for any number of labels.
fn matches_path(labels: &[&str], pattern: &[&str]) -> bool {
    // Whether the pattern so far matches the first so many labels.
    let mut matched = Vec::from_iter((0..=labels.len()).map(|count| count == 0));
    for part in pattern {
        let fewest = matched.iter().position(|is_match| *is_match);
        let next = (0..=labels.len()).map(|count| match *part {
            "*" => fewest.is_some_and(|fewest| fewest <= count),
            label => count > 0 && matched[count - 1] && labels[count - 1] == label,
        });
        matched = next.collect();
    }
    matched[labels.len()]
}

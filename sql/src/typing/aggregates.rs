//! The types of aggregates.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{AggregateFunction, Expr};
use simdb_models::value::Type;

use super::Dialect::{self, All, Mysql, Postgres};
use super::common::collation_of;
use super::operators::{DIVISION_DIGITS, mysql_decimal, mysql_number};
use super::{Call, modelled};

const AGGREGATES: [(&str, Dialect, AggregateFunction); 23] = [
    ("count", All, AggregateFunction::Count),
    ("sum", All, AggregateFunction::Sum),
    ("avg", All, AggregateFunction::Avg),
    ("min", All, AggregateFunction::Min),
    ("max", All, AggregateFunction::Max),
    ("bool_and", Postgres, AggregateFunction::BoolAnd),
    ("every", Postgres, AggregateFunction::BoolAnd),
    ("bool_or", Postgres, AggregateFunction::BoolOr),
    ("string_agg", Postgres, AggregateFunction::Join),
    ("group_concat", Mysql, AggregateFunction::Join),
    ("array_agg", Postgres, AggregateFunction::Array),
    ("json_agg", Postgres, AggregateFunction::JsonArray),
    ("jsonb_agg", Postgres, AggregateFunction::JsonArray),
    ("json_arrayagg", Mysql, AggregateFunction::JsonArray),
    ("json_object_agg", Postgres, AggregateFunction::JsonObject),
    ("jsonb_object_agg", Postgres, AggregateFunction::JsonObject),
    ("json_objectagg", Mysql, AggregateFunction::JsonObject),
    ("bit_and", All, AggregateFunction::BitAnd),
    ("bit_or", All, AggregateFunction::BitOr),
    ("bit_xor", All, AggregateFunction::BitXor),
    ("percentile_cont", Postgres, AggregateFunction::Percentile { continuous: true }),
    ("percentile_disc", Postgres, AggregateFunction::Percentile { continuous: false }),
    ("mode", Postgres, AggregateFunction::Mode),
];

pub(super) fn names(server: Server) -> impl Iterator<Item = &'static str> {
    let known = AGGREGATES.into_iter().filter(move |(_, dialect, _)| dialect.includes(server));
    known.map(|(name, ..)| name)
}

/// An aggregate, its converted arguments and the type of its result.
type Bound = (AggregateFunction, Vec<Expr>, Type);

/// `None` if the name is not an aggregate's.
pub fn aggregate(
    name: &str,
    arguments: Vec<Expr>,
    server: Server,
) -> Option<Result<Bound, Failure>> {
    let is_it =
        |(known, dialect, _): &(&str, Dialect, _)| *known == name && dialect.includes(server);
    let (.., function) = AGGREGATES.into_iter().find(is_it)?;
    let mut call = Call { name, arguments, server };
    Some(result(&mut call, function).map(|ty| (function, call.arguments, ty)))
}

fn result(call: &mut Call, function: AggregateFunction) -> Result<Type, Failure> {
    use AggregateFunction::*;
    let (postgres, types) = (call.server.is_postgres(), call.types());
    types.iter().try_for_each(modelled)?;
    let ty = match (function, &types[..]) {
        (Count, [] | [_]) => return Ok(Type::BIGINT),
        (Count, _) if !postgres => return Ok(Type::BIGINT),
        (Sum | Avg, [Type::Bool | Type::Text { .. }])
        | (Min | Max, [Type::Bool | Type::Uuid | Type::Json { .. }])
            if postgres =>
        {
            return Err(call.does_not_exist());
        }
        (Sum | Avg, [ty]) if postgres => {
            return postgres_sum(function, ty).ok_or_else(|| call.no_match());
        }
        (Sum | Avg, [_]) => return mysql_sum(call, function),

        (
            Min | Max,
            [Type::Range(_) | Type::BitString { .. } | Type::TsVector | Type::Vector { .. }],
        ) => {
            return Err(call.does_not_exist());
        }
        (Min | Max, [Type::Json { .. } | Type::Bit { .. } | Type::Record(_) | Type::Set(_)]) => {
            return Err(call.no_match());
        }
        (JsonArray, [_]) | (JsonObject, [_, _]) => return json(call),
        (BitAnd | BitOr | BitXor, [ty @ Type::Int { .. }]) => {
            return Ok(if postgres { ty.clone() } else { Type::UNSIGNED });
        }
        (Mode, [ty]) if *ty != Type::Unknown => return Ok(ty.clone()),
        (Percentile { continuous }, [ty, _]) if *ty != Type::Unknown => {
            let ty = if continuous { &Type::DOUBLE } else { ty };
            return call.convert(0, ty).and(call.convert(1, &Type::DOUBLE)).map(|()| ty.clone());
        }
        (Min | Max, [Type::Unknown]) => Type::text(call.server),
        // MySQL takes the least label, not the first.
        (Min | Max, [Type::Enum(labels)]) if !postgres => Type::collated(labels.collation),
        (Min | Max, [ty]) => return Ok(ty.clone()),
        (BoolAnd | BoolOr, [_]) => Type::Bool,
        (Join, [_, _]) if postgres => Type::text(call.server),
        (Join, [_, _, ..]) if !postgres => {
            Type::collated(collation_of(&call.arguments, call.server)?)
        }
        (Array, [ty]) if !matches!(ty, Type::Unknown | Type::Array(_)) => {
            return Ok(Type::Array(ty.clone().into()));
        }
        _ => return Err(call.no_match()),
    };
    call.convert_all(&ty).map(|()| ty)
}

fn json(call: &mut Call) -> Result<Type, Failure> {
    if call.server.is_postgres() {
        if matches!(call.types()[..], [Type::Unknown]) {
            return Err(call.no_match());
        }
        return Ok(Type::Json { normalized: call.name.starts_with("jsonb") });
    }
    call.arguments.iter().try_for_each(super::mysql_json::check_value)?;
    if call.arguments.len() == 2 {
        call.convert(0, &Type::text(call.server))?;
    }
    Ok(Type::Json { normalized: call.server == Server::Mysql })
}

fn postgres_sum(function: AggregateFunction, ty: &Type) -> Option<Type> {
    let is_sum = function == AggregateFunction::Sum;
    Some(match ty {
        Type::Int { bits: ..=32, .. } if is_sum => Type::BIGINT,
        Type::Int { .. } | Type::Decimal { .. } => Type::NUMERIC,
        Type::Float { .. } if is_sum => ty.clone(),
        Type::Interval => Type::Interval,
        Type::Float { .. } => Type::DOUBLE,
        _ => return None,
    })
}

/// Even a sum of integers is a decimal.
fn mysql_sum(call: &mut Call, function: AggregateFunction) -> Result<Type, Failure> {
    let more = if function == AggregateFunction::Avg { DIVISION_DIGITS } else { 0 };
    Ok(match mysql_number(call, 0)? {
        Type::Float { .. } => Type::DOUBLE,
        ty => mysql_decimal(ty.scale() + more, call.server),
    })
}

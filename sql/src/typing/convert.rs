//! Which conversions exist, and writing them into an expression.

use std::mem;

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::schema::Column;
use simdb_models::sql::{CastKind, Comparison, Expr, ExprKind, Function};
use simdb_models::value::{Collation, Type, Value, WrittenTime, postgres_input};

use super::{constant, modelled, null};

/// Where PostgreSQL allows a conversion; each place allows those before it too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CoercionContext {
    Anywhere,
    Assignment,
    Cast,
}

/// Source: PostgreSQL, `pg_cast` and `find_coercion_pathway`.
fn context(from: &Type, to: &Type) -> Option<CoercionContext> {
    use Type::*;
    let upwards =
        |up: bool| if up { CoercionContext::Anywhere } else { CoercionContext::Assignment };
    Some(match (from, to) {
        (Unknown, _) | (Text { .. }, Text { .. }) => CoercionContext::Anywhere,
        _ if from.unlimited() == to.unlimited() => CoercionContext::Anywhere,
        _ if from.is_number() && to.is_number() => upwards(rank(from) < rank(to)),
        _ if from.has_date() && to.has_date() => upwards(rank(from) < rank(to)),
        (Array(from), Array(to)) => context(from, to)?,
        (Time { .. }, Interval) | (BitString { .. }, BitString { .. }) => CoercionContext::Anywhere,
        (Inet { network }, Inet { .. }) => upwards(*network),
        // A row takes on a composite type field by field. Source: `coerce_record_to_complex`.
        (Record(from), Record(to))
            if from.name == "record" && from.fields.len() == to.fields.len() =>
        {
            let each =
                from.fields.iter().zip(&to.fields).map(|(from, to)| context(&from.ty, &to.ty));
            each.collect::<Option<Vec<_>>>()?.into_iter().max().unwrap_or(CoercionContext::Anywhere)
        }
        (Int { bits: 32.., .. }, BitString { varying: false, .. })
        | (BitString { varying: false, .. }, Int { bits: 32.., .. }) => CoercionContext::Cast,
        (_, Text { .. }) | (Json { .. }, Json { .. }) => CoercionContext::Assignment,
        (Timestamp { .. } | Interval, Time { .. }) => CoercionContext::Assignment,
        (Text { .. }, _) | (Bool, Int { bits: 32, .. }) | (Int { bits: 32, .. }, Bool) => {
            CoercionContext::Cast
        }
        (Json { normalized: true }, _) if to.is_number() || *to == Bool => CoercionContext::Cast,
        (Int { .. }, Bytes { .. }) | (Bytes { .. }, Int { .. }) => CoercionContext::Cast,
        _ => return None,
    })
}

/// Whether PostgreSQL passes a value of one type to a parameter of the other.
pub fn converts_implicitly(from: &Type, to: &Type) -> bool {
    context(from, to) == Some(CoercionContext::Anywhere)
}

/// Whether PostgreSQL stores a value of one type as the other, with no cast written.
pub fn is_assignable(from: &Type, to: &Type) -> bool {
    context(from, to).is_some_and(|context| context <= CoercionContext::Assignment)
}

/// Among numbers, and among dates, a type converts by itself to those of higher rank.
fn rank(ty: &Type) -> u8 {
    match *ty {
        Type::Int { bits, .. } => bits,
        Type::Decimal { .. } => 100,
        Type::Float { bits } => 100 + bits,
        Type::Timestamp { zoned, .. } => 1 + u8::from(zoned),
        _ => 0,
    }
}

pub(super) fn is_implicit(from: &Type, to: &Type, server: Server) -> bool {
    !server.is_postgres() || context(from, to) == Some(CoercionContext::Anywhere)
}

/// Converts an operand in place, with a cast only if its value can change.
pub(super) fn convert(expr: &mut Expr, to: &Type, server: Server) -> Result<(), Failure> {
    match (&expr.ty, constant(expr)) {
        (_, Some(Value::Null)) => expr.ty = to.clone(),
        (Type::Unknown, Some(Value::Text(text))) => {
            *expr = Expr::literal(postgres_input(text, to)?, to.unlimited());
            // The fields of a record have yet to be fitted to their lengths and scales.
            if to.fields().iter().any(|field| field.ty != field.ty.unlimited()) {
                wrap(expr, to, CastKind::Implicit);
            }
        }
        (from, _) if keeps_values(from, to, server) => {}
        _ => {
            if to.is_number() {
                super::mysql_json::prepare_number(expr, server);
            }
            wrap(expr, to, CastKind::Implicit);
        }
    }
    Ok(())
}

fn keeps_values(from: &Type, to: &Type, server: Server) -> bool {
    match (from, to) {
        (Type::Int { .. }, Type::Int { .. }) | (Type::Bytes { .. }, Type::Bytes { .. }) => true,
        // PostgreSQL's char(n) loses its padding as it becomes text.
        (Type::Text { padded: from, .. }, Type::Text { padded: to, .. }) => {
            !server.is_postgres() || !from || *to
        }
        (Type::Decimal { scale: from, .. }, Type::Decimal { scale: to, .. }) => {
            to.is_none() || from == to
        }
        (Type::BitString { .. }, Type::BitString { length: None, .. }) => true,
        (Type::Array(from), Type::Array(to)) => keeps_values(from, to, server),
        _ => from == to || server.is_postgres() && from.unlimited() == *to,
    }
}

pub(super) fn wrap(expr: &mut Expr, to: &Type, kind: CastKind) {
    let inner = Box::new(mem::replace(expr, null()));
    *expr = Expr { kind: ExprKind::Cast(inner, kind), ty: to.clone() };
}

pub fn cast(mut expr: Expr, mut to: Type, kind: CastKind, server: Server) -> Result<Expr, Failure> {
    if constant(&expr) == Some(&Value::Null) {
        return Ok(Expr::literal(Value::Null, to));
    }
    modelled(&expr.ty).and(modelled(&to))?;
    if !server.is_postgres() {
        // MySQL has no cast to TIMESTAMP, only the literal, which keeps its fraction.
        if let Type::Timestamp { zoned: true, .. } = to {
            let text = constant(&expr).and_then(Value::as_str).filter(|text| text.contains(':'));
            let written = text.and_then(|text| WrittenTime::parse(text).ok());
            let digits =
                written.ok_or_else(|| Failure::unmodelled("this TIMESTAMP literal"))?.digits;
            to = Type::Timestamp { digits, zoned: false };
        }
        match (&expr.ty, &to) {
            (Type::Text { .. } | Type::Json { .. }, &Type::JSONB) => {}
            (_, &Type::JSONB) => return super::mysql_json::to_json(&mut expr).map(|()| expr),
            (_, Type::Decimal { .. } | Type::Float { .. }) => {
                super::mysql_json::prepare_number(&mut expr, server)
            }
            _ => {}
        }
        wrap(&mut expr, &to, kind);
        return Ok(expr);
    }
    to = super::collate::derived(to, [&expr.ty])?;
    // `ARRAY[…]::type[]` casts each item, and so may have none.
    if let (ExprKind::Call(super::functions::BUILD_ARRAY, items), Type::Array(element)) =
        (&mut expr.kind, &to)
    {
        let items = items.drain(..).map(|item| cast(item, (**element).clone(), kind, server));
        let kind = ExprKind::Call(super::functions::BUILD_ARRAY, items.collect::<Result<_, _>>()?);
        return Ok(Expr { kind, ty: to });
    }
    if context(&expr.ty, &to).is_none() {
        return Err(Failure::sql("42846", format!("cannot cast type {} to {to}", expr.ty)));
    }
    if let (ExprKind::Call(Function::Record, values), Type::Record(record)) = (&mut expr.kind, &to)
    {
        let each = values.drain(..).zip(&record.fields);
        let each = each.map(|(value, field)| cast(value, field.ty.clone(), kind, server));
        let kind = ExprKind::Call(Function::Record, each.collect::<Result<_, _>>()?);
        return Ok(Expr { kind, ty: to });
    }
    if expr.ty == Type::Unknown {
        convert(&mut expr, &to, server)?;
    }
    let fitting = constant(&expr).and_then(|value| match value {
        Value::Int(number) => to.integer((*number).into()),
        _ => None,
    });
    if let Some(value) = fitting {
        return Ok(Expr::literal(value, to));
    }
    // varchar and text are stored alike, so `name::text` is still the column to an index.
    let is_relabelled = expr.ty.unlimited() == to && !matches!(to, Type::Decimal { .. });
    if expr.ty != to && !is_relabelled {
        wrap(&mut expr, &to, kind);
    }
    Ok(expr)
}

/// An operand of WHERE, AND, OR or NOT. MySQL takes any value that is not zero for true.
pub fn condition(mut expr: Expr, server: Server) -> Result<Expr, Failure> {
    modelled(&expr.ty)?;
    match expr.ty {
        Type::Bool | Type::Unknown => convert(&mut expr, &Type::Bool, server).map(|()| expr),
        _ if server.is_postgres() => Err(Failure::sql(
            "42804",
            format!("argument of WHERE must be type boolean, not type {}", expr.ty),
        )),
        _ => {
            if let Type::Json { .. } = expr.ty {
                return Err(Failure::unmodelled("JSON as a condition"));
            }
            if !expr.ty.is_number() && !matches!(expr.ty, Type::Bit { .. }) {
                convert(&mut expr, &Type::DOUBLE, server)?;
            }
            if let Some(truth) = constant(&expr).and_then(Value::truth) {
                return Ok(super::boolean(truth));
            }
            let (left, right) = (expr.into(), Expr::literal(Value::Int(0), Type::BIGINT).into());
            let (op, collation) = (Comparison::NotEqual, Collation::default());
            Ok(Expr::condition(ExprKind::Compare { op, left, right, collation }))
        }
    }
}

/// A value for a column, with the checks that PostgreSQL makes while it parses.
pub fn assignable(mut expr: Expr, column: &Column, server: Server) -> Result<Expr, Failure> {
    if constant(&expr) == Some(&Value::Null) || expr.ty == column.ty {
        return Ok(expr);
    }
    modelled(&expr.ty).and(modelled(&column.ty))?;
    if !server.is_postgres() {
        if column.ty == Type::Uuid && !expr.ty.is_text() {
            return Err(Failure::unmodelled(format!(
                "storing a value of type {} as a UUID",
                expr.ty
            )));
        }
        return Ok(expr);
    }
    if expr.ty == Type::Unknown {
        convert(&mut expr, &column.ty.unlimited(), server)?;
    }
    if is_assignable(&expr.ty, &column.ty) {
        return Ok(expr);
    }
    let (name, wanted, given) = (&column.name, &column.ty, &expr.ty);
    let message =
        format!("column \"{name}\" is of type {wanted} but expression is of type {given}");
    Err(Failure::sql("42804", message))
}

/// An output that no context gave a type is text.
pub fn resolved(mut expr: Expr) -> Expr {
    if expr.ty == Type::Unknown && constant(&expr) != Some(&Value::Null) {
        expr.ty = Type::text(Server::Postgres);
    }
    expr
}

//! PostgreSQL's values that have parts: records and their fields, arrays and their subscripts.

use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::sql::{ArrayFunction, CastKind, Expr, ExprKind, Function, JsonFunction};
use simdb_models::value::{Field, Type, Value};

use super::convert::{cast, convert, is_assignable};
use super::overloads::anonymous_record;
use super::{Call, array_of};

/// `ROW(…)`. A quoted literal in it stays without a type, for a cast to give it one.
pub fn record(values: Vec<Expr>) -> Expr {
    let field = |(number, value): (usize, &Expr)| Field {
        name: format!("f{number}"),
        ty: value.ty.clone(),
    };
    let ty = anonymous_record((1..).zip(&values).map(field).collect());
    Expr { kind: ExprKind::Call(Function::Record, values), ty }
}

/// `(record).name`.
pub fn field(record: Expr, name: &str) -> Result<Expr, Failure> {
    super::modelled(&record.ty)?;
    let Some(position) = record.ty.fields().iter().position(|field| field.name == name) else {
        return Err(match &record.ty {
            Type::Record(_) => Failure::sql(
                "42703",
                format!("column \"{name}\" not found in data type {}", record.ty),
            ),
            ty => Failure::unmodelled(format!("the field `{name}` of a value of type {ty}")),
        });
    };
    let ty = match &record.ty.fields()[position].ty {
        Type::Unknown => Type::text(Postgres),
        ty => ty.clone(),
    };
    Ok(Expr { kind: ExprKind::Call(Function::Field(position as u16), vec![record]), ty })
}

fn index(expr: Expr) -> Result<Expr, Failure> {
    if !is_assignable(&expr.ty, &Type::INT) {
        return Err(Failure::sql("42804", "array subscript must have type integer"));
    }
    cast(expr, Type::INT, CastKind::Implicit, Postgres)
}

/// The subscripts of a `jsonb`, as a path.
fn path(keys: Vec<Expr>) -> Result<Expr, Failure> {
    let text = Type::text(Postgres);
    let key = |key: Expr| match key.ty {
        Type::Unknown | Type::Text { .. } | Type::Int { bits: ..=32, .. } => {
            cast(key, text.clone(), CastKind::Explicit, Postgres)
        }
        _ => Err(Failure::unmodelled(format!("a subscript of type {}", key.ty))),
    };
    Ok(array_of(keys.into_iter().map(key).collect::<Result<_, _>>()?, text))
}

fn cannot_subscript(whole: &Expr) -> Failure {
    match &whole.ty {
        Type::Array(_) => Failure::unmodelled("arrays of several dimensions"),
        ty @ (Type::Unmodelled(_) | Type::Unknown | Type::Json { normalized: true }) => {
            Failure::unmodelled(format!("this subscript on a value of type {ty}"))
        }
        ty => Failure::sql(
            "42804",
            format!("cannot subscript type {ty} because it does not support subscripting"),
        ),
    }
}

/// `whole[a][b]…`.
pub fn subscript(whole: Expr, mut keys: Vec<Expr>) -> Result<Expr, Failure> {
    let (function, key, ty) = match &whole.ty {
        Type::Array(element) if keys.len() == 1 => {
            (Function::Array(ArrayFunction::Element), index(keys.remove(0))?, (**element).clone())
        }
        &Type::JSONB => (Function::Json(JsonFunction::GetPath), path(keys)?, Type::JSONB),
        _ => return Err(cannot_subscript(&whole)),
    };
    Ok(Expr { kind: ExprKind::Call(function, vec![whole, key]), ty })
}

/// `array[from:to]`.
pub fn slice(array: Expr, from: Option<Expr>, to: Option<Expr>) -> Result<Expr, Failure> {
    let ty @ Type::Array(_) = array.ty.clone() else { return Err(cannot_subscript(&array)) };
    let bound = |written: Option<Expr>, otherwise: i32| {
        written.map_or(Ok(Expr::literal(Value::Int(otherwise.into()), Type::INT)), index)
    };
    let arguments = vec![array, bound(from, 1)?, bound(to, i32::MAX)?];
    Ok(Expr { kind: ExprKind::Call(Function::Array(ArrayFunction::Slice), arguments), ty })
}

/// `SET whole[a]… = value`, as the new whole. It takes the whole, the subscripts and the value.
pub(super) fn assign(mut call: Call) -> Result<Expr, Failure> {
    let mut keys = call.arguments.split_off(1);
    let (Some(mut value), whole) = (keys.pop(), &call.arguments[0]) else {
        return Err(call.no_match());
    };
    let (function, key, part) = match &whole.ty {
        Type::Array(element) if keys.len() == 1 => {
            (Function::Array(ArrayFunction::Assign), index(keys.remove(0))?, (**element).clone())
        }
        &Type::JSONB => (Function::Json(JsonFunction::Assign), path(keys)?, Type::JSONB),
        _ => return Err(cannot_subscript(whole)),
    };
    if !is_assignable(&value.ty, &part) {
        let message = format!(
            "subscripted assignment requires type {part} but expression is of type {}",
            value.ty
        );
        return Err(Failure::sql("42804", message));
    }
    if value.ty == Type::Unknown {
        convert(&mut value, &part.unlimited(), Postgres)?;
    }
    let ty = whole.ty.clone();
    call.arguments.extend([key, cast(value, part, CastKind::Implicit, Postgres)?]);
    call.finish(function, ty)
}

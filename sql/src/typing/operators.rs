//! Arithmetic and bit operators, and the functions on numbers that follow their rules.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{Expr, ExprKind, Function};
use simdb_models::value::{Type, Value};

use super::common::postgres_common;
use super::{Call, constant, dates};

pub(super) const NAMES: [&str; 12] =
    ["+", "-", "*", "/", "%", "div", "&", "|", "#", "~", "<<", ">>"];

/// The digits that a division adds to its dividend's. Source: MySQL, `div_precision_increment`.
pub(super) const DIVISION_DIGITS: u16 = 4;

pub(super) fn bind(mut call: Call) -> Result<Expr, Failure> {
    let postgres = call.server.is_postgres();
    let function = match (call.name, call.arguments.len()) {
        ("+", 1) if call.arguments[0].ty.is_number() => return Ok(call.arguments.remove(0)),
        ("-", 1) => Function::Negate,
        ("~", 1) => Function::BitNot,
        ("+", 2) => Function::Add,
        ("-", 2) => Function::Subtract,
        ("*", 2) => Function::Multiply,
        ("/", 2) => Function::Divide,
        ("%", 2) => Function::Modulo,
        ("div", 2) if !postgres => Function::IntegerDivide,
        ("&", 2) => Function::BitAnd,
        ("|", 2) => Function::BitOr,
        ("#", 2) => Function::BitXor,
        ("<<", 2) => Function::ShiftLeft,
        (">>", 2) => Function::ShiftRight,

        _ => return Err(call.no_match()),
    };
    let is_temporal = |ty: &Type| ty.has_date() || matches!(ty, Type::Time { .. } | Type::Interval);
    if call.types().iter().any(is_temporal) {
        return dates::arithmetic(call, function);
    }
    numeric(call, function)
}

/// Binds a function whose arguments are all numbers.
pub(super) fn numeric(mut call: Call, function: Function) -> Result<Expr, Failure> {
    let ty = match call.server {
        Server::Postgres => postgres_numeric(&mut call, function)?,
        _ => mysql_numeric(&mut call, function)?,
    };
    call.finish(function, ty)
}

fn postgres_numeric(call: &mut Call, function: Function) -> Result<Type, Failure> {
    use Function::*;
    let types = call.types();
    if let (Round | Truncate, [number, _]) = (function, &types[..]) {
        if matches!(number, Type::Float { .. }) {
            return Err(call.does_not_exist());
        }
        call.convert(0, &Type::NUMERIC)?;
        return call.convert(1, &Type::INT).map(|()| Type::NUMERIC);
    }
    if let ([left, right], "+" | "-" | "*" | "/" | "%") = (&types[..], call.name)
        && types.iter().any(|ty| ty.is_text() || *ty == Type::Bool)
        && types.iter().any(Type::is_number)
    {
        let message = format!("operator does not exist: {left} {} {right}", call.name);
        return Err(Failure::sql("42883", message));
    }
    let common = types.iter().try_fold(Type::Unknown, |common, ty| postgres_common(&common, ty));
    let common = common.filter(Type::is_number).ok_or_else(|| call.no_match())?;
    let is_mixed = types.iter().any(|ty| *ty != common && *ty != Type::Unknown);
    let ty = match (function, common) {
        (ShiftLeft | ShiftRight, Type::Int { .. }) if types[0].is_number() => {
            return call.convert(1, &Type::INT).map(|()| types[0].clone());
        }
        (BitAnd | BitOr | BitXor | BitNot, ty @ Type::Int { .. }) => ty,
        (BitAnd | BitOr | BitXor | BitNot | ShiftLeft | ShiftRight, _)
        | (Power | SquareRoot | Exponential | NaturalLogarithm | Logarithm, Type::Decimal { .. })
        | (Modulo, Type::Float { .. }) => return Err(call.no_match()),
        // These have no form for integers, and the preferred type of all numbers is the double.
        (Power | SquareRoot | Exponential | NaturalLogarithm | Logarithm, _) => Type::DOUBLE,
        (Round | Truncate | Floor | Ceiling | Sign, ty) if ty != Type::NUMERIC => Type::DOUBLE,
        (_, Type::Float { .. }) if is_mixed => Type::DOUBLE,
        (_, ty) => ty,
    };
    call.convert_all(&ty).map(|()| ty)
}

/// Integers are computed in 64 bits, without a sign if an operand has none. A decimal's scale
/// follows from the operands' types. Source: MySQL, `Item_num_op::set_numeric_type`.
fn mysql_numeric(call: &mut Call, function: Function) -> Result<Type, Failure> {
    use Function::*;
    let is_bitwise = matches!(function, BitAnd | BitOr | BitXor | BitNot | ShiftLeft | ShiftRight);
    for position in 0..call.arguments.len() {
        if is_bitwise && matches!(call.arguments[position].ty, Type::Set(_) | Type::Enum(_)) {
            call.convert(position, &Type::UNSIGNED)?;
        }
    }
    let types = (0..call.arguments.len()).map(|position| mysql_number(call, position));
    let types = types.collect::<Result<Vec<_>, _>>()?;
    let is_unsigned = |ty: &Type| matches!(ty, Type::Int { unsigned: true, .. });
    let is_column = |kind: &ExprKind| matches!(kind, ExprKind::Column(..));
    let integer = |unsigned| Type::Int { bits: 64, unsigned };
    let is_integral = types.iter().all(|ty| matches!(ty, Type::Int { .. }));
    let (first, last) = (types[0].scale(), types[types.len() - 1].scale());
    Ok(match function {
        _ if is_bitwise && is_integral => Type::UNSIGNED,
        _ if is_bitwise => return Err(call.no_match()),
        Sign => Type::BIGINT,
        Round | Truncate => return mysql_rounding(call, &types[0]),
        IntegerDivide => integer(types.iter().any(is_unsigned)),
        Power | SquareRoot | Exponential | NaturalLogarithm | Logarithm => Type::DOUBLE,
        _ if types.iter().any(|ty| matches!(ty, Type::Float { .. })) => Type::DOUBLE,
        Divide => mysql_decimal(first + DIVISION_DIGITS, call.server),
        // A constant may be too large to negate as an integer. Source: `Item_func_neg::fix_num_length_and_dec`.
        Negate if types[0] == Type::UNSIGNED && !call.arguments[0].contains(is_column) => {
            let decimal = mysql_decimal(0, call.server);
            call.convert(0, &decimal).map(|()| decimal)?
        }
        Negate if is_integral => Type::BIGINT,
        Modulo if is_integral => integer(is_unsigned(&types[0])),
        _ if is_integral => integer(types.iter().any(is_unsigned)),
        // Source: `Item_func_int_val`, which keeps a decimal only where an integer might overflow.
        Floor | Ceiling => match types[0] {
            Type::Decimal { precision: Some(digits), .. } if digits - first >= 18 => {
                mysql_decimal(0, call.server)
            }
            _ => Type::BIGINT,
        },
        Multiply => mysql_decimal(first + last, call.server),
        _ => mysql_decimal(first.max(last), call.server),
    })
}

/// Makes an argument a number, and gives the type that it counts as.
pub(super) fn mysql_number(call: &mut Call, position: usize) -> Result<Type, Failure> {
    match &call.arguments[position].ty {
        ty if ty.is_number() => Ok(ty.clone()),
        Type::Bool => Ok(Type::BIGINT),
        Type::Bit { .. } | Type::Year => Ok(Type::UNSIGNED),
        Type::Unknown | Type::Text { .. } | Type::Enum(_) | Type::Set(_) | Type::Json { .. } => {
            call.convert(position, &Type::DOUBLE).map(|()| Type::DOUBLE)
        }
        _ => Err(call.no_match()),
    }
}

pub(super) fn mysql_decimal(scale: u16, server: Server) -> Type {
    let most = if server == Server::Mysql { 30 } else { 38 };
    Type::Decimal { precision: None, scale: Some(scale.min(most)) }
}

/// MariaDB pads the result to the digits asked for, and MySQL does not.
fn mysql_rounding(call: &Call, ty: &Type) -> Result<Type, Failure> {
    let digits = match call.arguments.get(1).map(constant) {
        None => 0,
        Some(Some(Value::Int(digits))) => (*digits).clamp(0, 38) as u16,
        Some(_) => return Err(Failure::unmodelled("rounding to a computed number of digits")),
    };
    Ok(match *ty {
        Type::Int { unsigned, .. } => Type::Int { bits: 64, unsigned },
        Type::Decimal { .. } if call.server == Server::Mysql => {
            mysql_decimal(digits.min(ty.scale()), call.server)
        }
        Type::Decimal { .. } => mysql_decimal(digits, call.server),
        // MariaDB prints such a double with fixed digits.
        _ if call.server == Server::Mariadb && digits > 0 => return Err(call.no_match()),
        _ => Type::DOUBLE,
    })
}

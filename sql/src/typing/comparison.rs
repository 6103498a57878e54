//! The type in which operands are compared, and their conversion to it.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{CastKind, Expr, ExprKind};
use simdb_models::value::{
    Alphabet, Collation, Type, Value, WrittenTime, canonical_uuid, numeric_prefix, parse_clock,
};

use super::collate::{derived, is_collated};
use super::common::{collation_of, mixed, postgres_common};
use super::convert::{convert, wrap};
use super::operators::DIVISION_DIGITS;
use super::{constant, modelled, mysql_json};

/// Converts the operands of `=`, `<>` or IN. After the first, an array stands for its elements.
pub fn comparable(operands: &mut [Expr], server: Server) -> Result<Collation, Failure> {
    operands.iter().try_for_each(|operand| modelled(&operand.ty))?;
    if server.is_postgres() {
        postgres_comparable(operands)
    } else {
        mysql_comparable(operands, server)
    }
}

/// Converts the operands of `<`, `<=`, `>` or `>=`.
pub fn ordered(operands: &mut [Expr], server: Server) -> Result<Collation, Failure> {
    let has_number = operands.iter().any(|operand| operand.ty.is_number());
    for operand in operands.iter_mut() {
        match &operand.ty {
            ty @ (Type::TsVector | Type::Vector { .. }) => {
                return Err(Failure::unmodelled(format!("the order of {ty} values")));
            }
            // MySQL sorts an ENUM by position, yet compares it as text.
            Type::Enum(labels) if !server.is_postgres() && !has_number => {
                wrap(operand, &Type::collated(labels.collation), CastKind::Implicit);
            }
            _ => {}
        }
    }
    comparable(operands, server)
}

/// The types of the values that are compared.
fn compared_types(operands: &[Expr]) -> Vec<Type> {
    let spreads = !matches!(operands.first().map(|first| &first.ty), Some(Type::Array(_)));
    let compared = |operand: &Expr| match &operand.ty {
        Type::Array(element) if spreads => (**element).clone(),
        ty => ty.clone(),
    };
    operands.iter().map(compared).collect()
}

/// Converts an operand whose values have the type `from`: itself, or each of its elements.
fn convert_values(expr: &mut Expr, from: &Type, to: &Type, server: Server) -> Result<(), Failure> {
    let to = if expr.ty == *from { to.clone() } else { Type::Array(to.clone().into()) };
    convert(expr, &to, server)
}

fn postgres_comparable(operands: &mut [Expr]) -> Result<Collation, Failure> {
    let types = compared_types(operands);
    let mut known = types.iter().filter(|ty| **ty != Type::Unknown);
    let first = known.next().map_or(Type::text(Server::Postgres), Type::unlimited);
    if let Type::Record(_) = first {
        return comparable_records(operands, &types, &first);
    }
    let missing = |left: &Type, right: &Type| {
        Failure::sql("42883", format!("operator does not exist: {left} = {right}"))
    };
    let common = known.try_fold(first, |common, ty| {
        postgres_common(&common, ty).ok_or_else(|| missing(&common, ty))
    })?;
    let common = if common.is_text() { compared_text(&types) } else { common };
    let common = derived(common, &types)?;
    if matches!(common, Type::Json { normalized: false } | Type::Void)
        || common == Type::JSON.array()
    {
        return Err(missing(&common, &common));
    }
    for (operand, ty) in operands.iter_mut().zip(&types) {
        // PostgreSQL has operators between any two floats, and between dates and timestamps, so
        // these need no cast, and an index on either side stays usable.
        let compares_directly = matches!((ty, &common), (Type::Float { .. }, Type::Float { .. }))
            || ty.has_date() && common.has_date();
        let is_widened = common == Type::Float { bits: 32 } && *ty != Type::Unknown;
        if !compares_directly {
            let to = if is_widened { &Type::DOUBLE } else { &common };
            convert_values(operand, ty, to, Server::Postgres)?;
        }
    }
    Ok(common.collation())
}

/// Records compare field by field, with no conversion. Source: `record_cmp`.
fn comparable_records(
    operands: &mut [Expr],
    types: &[Type],
    first: &Type,
) -> Result<Collation, Failure> {
    let shape = |ty: &Type| Vec::from_iter(ty.fields().iter().map(|field| field.ty.unlimited()));
    let is_plain = |ty: &Type| {
        !ty.collation().ignores_case
            && !matches!(ty, Type::Unknown | Type::Json { normalized: false })
    };
    for (operand, ty) in operands.iter_mut().zip(types) {
        if *ty == Type::Unknown {
            // The operator takes any record, and so gives a quoted literal no fields.
            convert(operand, &super::overloads::anonymous_record(Vec::new()), Server::Postgres)?;
        } else if shape(ty) != shape(first) || !shape(ty).iter().all(is_plain) {
            return Err(Failure::unmodelled("comparing records with fields of these types"));
        }
    }
    Ok(first.collation())
}

/// char(n) compares with varchar as char(n). Any other mixture compares as text.
fn compared_text(types: &[Type]) -> Type {
    let is_padded = |ty: &Type| matches!(ty, Type::Text { padded: true, .. });
    let yields = |ty: &Type| {
        matches!(ty, Type::Text { limit: Some(_), padded: false, .. })
            && types.iter().any(is_padded)
    };
    let mut texts = types.iter().filter(|ty| ty.is_text() && !yields(ty)).map(Type::unlimited);
    let first = texts.next().filter(|first| texts.all(|ty| ty == *first));
    first.unwrap_or(Type::text(Server::Postgres))
}

/// Source: MySQL, `Arg_comparator::set_cmp_func`.
fn mysql_compared_as(operands: &[Expr], types: &[Type], server: Server) -> Result<Type, Failure> {
    let known = || types.iter().filter(|ty| **ty != Type::Unknown);
    let is_string =
        |ty: &Type| ty.is_text() || matches!(ty, Type::Bytes { .. } | Type::Enum(_) | Type::Set(_));
    let is_number =
        |ty: &Type| ty.is_number() || matches!(ty, Type::Bool | Type::Bit { .. } | Type::Year);
    let special = known().find(|ty| !is_string(ty) && !is_number(ty));
    let has_bytes = known().any(|ty| matches!(ty, Type::Bytes { .. }));
    let is_binary = |(operand, ty): (&Expr, &Type)| {
        !is_number(ty) || matches!(constant(operand), Some(Value::Bit { .. }))
    };
    let enumerated = known().find(|ty| matches!(ty, Type::Enum(_)));
    let common = match (special, enumerated) {
        (Some(Type::Interval), _) => return Err(Failure::unmodelled("comparing intervals")),
        (Some(special), _) => {
            let fits = |ty: &&Type| ty.is_text() || same_kind(ty, special);
            if let Some(odd) = known().find(|ty| !fits(ty)) {
                return Err(mixed(special, odd));
            }
            special.clone()
        }
        _ if known().any(is_string) && operands.iter().zip(types).all(is_binary) => {
            match enumerated {
                _ if has_bytes || known().any(is_number) => Type::BYTES,
                Some(ty) if is_lookup(operands, types, ty) => ty.clone(),
                _ => Type::collated(collation_of(operands, server)?),
            }
        }
        // MariaDB compares text with an exact number as decimals, and MySQL as doubles.
        _ if server == Server::Mysql || known().any(|ty| matches!(ty, Type::Float { .. })) => {
            Type::DOUBLE
        }
        _ => Type::NUMERIC,
    };
    if common.is_number()
        && operands.len() > 2
        && is_string(&types[0])
        && types[1..].iter().any(is_string)
    {
        return Err(Failure::unmodelled("comparing text with a list of both text and numbers"));
    }
    Ok(common)
}

fn mysql_comparable(operands: &mut [Expr], server: Server) -> Result<Collation, Failure> {
    if operands.iter().any(|operand| matches!(operand.ty, Type::Json { .. })) {
        mysql_json::prepare_comparison(operands, server)?;
    }
    let types = compared_types(operands);
    // The server takes a small constant for a year of two digits.
    let is_short = |value: &Value| value.to_text(server).is_some_and(|text| text.len() != 4);
    if types.contains(&Type::Year) && operands.iter().filter_map(constant).any(is_short) {
        return Err(Failure::unmodelled(
            "comparing a YEAR with a constant that has not four digits",
        ));
    }
    let common = mysql_compared_as(operands, &types, server)?;
    // The server would still search the column's index, which the planners do only in its collation.
    let differs = |it: &Expr| it.as_column().is_some() && it.ty.collation() != common.collation();
    if common.collation().alphabet == Alphabet::CodePoints
        && operands.iter().any(differs)
        && operands.iter().any(is_collated)
    {
        return Err(Failure::unmodelled("a column compared with text that has a binary COLLATE"));
    }
    // MySQL reads a quoted number exactly when it is compared with a column, and else as a double.
    let is_exact = operands.iter().any(|operand| operand.as_column().is_some());
    for (operand, ty) in operands.iter_mut().zip(&types) {
        if common == Type::DOUBLE && ty.is_text() && !is_exact {
            convert_values(operand, ty, &common, server)?;
        } else {
            mysql_operand(operand, ty, &common, server)?;
        }
    }
    Ok(common.collation())
}

fn same_kind(one: &Type, other: &Type) -> bool {
    one.has_date() && other.has_date() || one.unlimited() == other.unlimited()
}

/// Whether one ENUM meets only its own kind, or text that is the same for every row.
fn is_lookup(operands: &[Expr], types: &[Type], enumerated: &Type) -> bool {
    let is_fixed = |operand: &Expr| !operand.contains(|kind| matches!(kind, ExprKind::Column(..)));
    operands.iter().zip(types).all(|(operand, ty)| ty == enumerated || is_fixed(operand))
}

/// Converts one operand of a comparison that is made in the type `common`.
fn mysql_operand(
    operand: &mut Expr,
    ty: &Type,
    common: &Type,
    server: Server,
) -> Result<(), Failure> {
    let folded = match constant(operand) {
        Some(Value::Text(text)) => read_literal(text, common, server)?,
        Some(Value::Bool(truth)) => Some(Expr::literal(Value::Int((*truth).into()), Type::BIGINT)),
        _ => None,
    };
    match (folded, ty) {
        (Some(folded), _) => *operand = folded,
        // On MariaDB, the digits that a division hides do not count in a comparison.
        (None, Type::Decimal { precision: None, scale: Some(scale @ DIVISION_DIGITS..) })
            if server == Server::Mariadb && constant(operand).is_none() && operand.ty == *ty =>
        {
            let to = Type::Decimal { precision: Some(65), scale: Some(*scale) };
            wrap(operand, &to, CastKind::Implicit);
        }
        (None, Type::Bool | Type::Bit { .. } | Type::Year) if common.is_number() => {}
        (None, _) if ty.is_number() || same_kind(ty, common) => {}
        (None, _) => {
            let to = if common.has_date() {
                Type::Timestamp { digits: 6, zoned: false }
            } else {
                common.unlimited()
            };
            convert_values(operand, ty, &to, server)?;
        }
    }
    Ok(())
}

/// A quoted literal as the value that an index would be searched for.
fn read_literal(text: &str, common: &Type, server: Server) -> Result<Option<Expr>, Failure> {
    let unreadable = || Failure::unmodelled(format!("comparing a {common} with '{text}'"));
    let literal = |value, ty: &Type| Ok(Some(Expr::literal(value, ty.clone())));
    match common {
        _ if common.has_date() && server == Server::Mysql && Value::zero_date(text).is_some() => {
            let name = if *common == Type::Date { "DATE" } else { "DATETIME" };
            Err(Failure::sql("1525", format!("Incorrect {name} value: '{text}'")))
        }
        Type::Date | Type::Timestamp { .. } => {
            let written = WrittenTime::parse(text).ok().filter(|written| written.offset.is_none());
            let WrittenTime { local: at, digits, .. } = written.ok_or_else(unreadable)?;
            if *common == Type::Date && at == at.date().into() {
                return literal(Value::Date(at.date()), common);
            }
            let (digits, zoned) = (digits.max(common.scale() as u8), false);
            literal(Value::Timestamp { at, digits, zoned }, &Type::Timestamp { digits, zoned })
        }
        Type::Time { .. } => {
            let (micros, digits) = parse_clock(text).map_err(|_| unreadable())?;
            literal(Value::Time { micros, digits }, &Type::Time { digits })
        }
        Type::Uuid => {
            literal(Value::Uuid(canonical_uuid(text).ok_or_else(unreadable)?.into()), common)
        }
        Type::Enum(labels) => literal(labels.find_or_stranger(text), common),
        _ => match numeric_prefix(text) {
            (digits, "") if common.is_number() => Ok(super::number(digits, server).ok()),
            _ => Ok(None),
        },
    }
}

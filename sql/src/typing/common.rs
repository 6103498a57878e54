//! The common type of operands that are compared, or that stand in for one another.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{CastKind, Expr, ExprKind};
use simdb_models::value::{
    Alphabet, Collation, Type, Value, WrittenTime, canonical_uuid, numeric_prefix, parse_clock,
};

use super::collate::derived;
use super::convert::{convert, is_implicit, wrap};
use super::operators::DIVISION_DIGITS;
use super::{constant, modelled};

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
            Type::Json { .. } => return Err(Failure::unmodelled("the order of JSON values")),
            // MySQL sorts an ENUM by position, yet compares it as text.
            Type::Enum(labels) if !server.is_postgres() && !has_number => {
                wrap(operand, &Type::collated(labels.collation), CastKind::Implicit);
            }
            _ => {}
        }
    }
    comparable(operands, server)
}

/// Converts the operands of COALESCE, or a column of UNION or VALUES, and gives their type.
pub fn unify(operands: &mut [&mut Expr], server: Server) -> Result<Type, Failure> {
    let common = common_type(operands, server)?;
    operands.iter_mut().try_for_each(|operand| convert(operand, &common, server))?;
    Ok(common)
}

/// The same for the results of CASE and IF, where MySQL lets each number keep its own scale.
pub fn unify_branches(results: &mut [&mut Expr], server: Server) -> Result<Type, Failure> {
    match common_type(results, server)? {
        common @ Type::Decimal { .. } if server == Server::Mysql => {
            results.iter_mut().try_for_each(|result| convert(result, &Type::NUMERIC, server))?;
            Ok(common)
        }
        _ => unify(results, server),
    }
}

fn common_type(operands: &[&mut Expr], server: Server) -> Result<Type, Failure> {
    let mut types = operands.iter().map(|operand| &operand.ty).filter(|ty| **ty != Type::Unknown);
    let Some(first) = types.next() else { return Ok(Type::text(server)) };
    let common = types.try_fold(first.clone(), |common, ty| {
        if common == *ty {
            return Ok(common);
        }
        modelled(&common).and(modelled(ty))?;
        if !server.is_postgres() {
            return mysql_common(&common, ty, server);
        }
        match postgres_common(&common, ty) {
            _ if category(&common) != category(ty) => {
                Err(Failure::sql("42804", format!("types {common} and {ty} cannot be matched")))
            }
            Some(wider) => Ok(wider),
            None => Err(Failure::sql("42846", format!("could not convert type {ty} to {common}"))),
        }
    })?;
    match common {
        _ if server.is_postgres() => derived(common.unlimited(), operands.iter().map(|it| &it.ty)),
        Type::Text { .. } => {
            Ok(Type::collated(collation_of(operands.iter().map(|e| &**e), server)?))
        }
        _ => Ok(common),
    }
}

/// PostgreSQL looks for a common type only within a category. Source: `pg_type.typcategory`.
#[derive(PartialEq)]
enum Category {
    Boolean,
    Numeric,
    String,
    DateTime,
    Timespan,
    Enum,
    Array,
    UserDefined,
}

fn category(ty: &Type) -> Category {
    match ty {
        Type::Bool => Category::Boolean,
        Type::Int { .. } | Type::Decimal { .. } | Type::Float { .. } => Category::Numeric,
        Type::Text { .. } => Category::String,
        Type::Date | Type::Time { .. } | Type::Timestamp { .. } => Category::DateTime,
        Type::Interval => Category::Timespan,
        Type::Enum(_) => Category::Enum,
        Type::Array(_) => Category::Array,
        _ => Category::UserDefined,
    }
}

/// The first type, unless only the second can hold both. Source: PostgreSQL, `select_common_type`.
pub(super) fn postgres_common(one: &Type, other: &Type) -> Option<Type> {
    let (one, other) = (one.unlimited(), other.unlimited());
    match (&one, &other) {
        (Type::Text { collation, .. }, Type::Text { .. })
            if collation.ignores_case && one != other =>
        {
            Some(Type::text(Server::Postgres))
        }
        _ if is_implicit(&other, &one, Server::Postgres) => Some(one),
        _ => is_implicit(&one, &other, Server::Postgres).then_some(other),
    }
}

/// Source: MySQL, `Field::field_type_merge`.
fn mysql_common(one: &Type, other: &Type, server: Server) -> Result<Type, Failure> {
    let scale = one.scale().max(other.scale());
    let both = |test: fn(&Type) -> bool| test(one) && test(other);
    let either = |test: fn(&Type) -> bool| test(one) || test(other);
    Ok(if both(|ty| ty.is_number() || *ty == Type::Bool) {
        let stays_single = |ty: &Type| match *ty {
            Type::Int { bits, .. } => bits < 32 || bits == 64 && server == Server::Mysql,
            _ => *ty == Type::Float { bits: 32 },
        };
        if either(|ty| matches!(ty, Type::Float { .. })) {
            Type::Float { bits: if stays_single(one) && stays_single(other) { 32 } else { 64 } }
        } else if either(|ty| matches!(ty, Type::Decimal { .. })) {
            Type::Decimal { precision: None, scale: Some(scale) }
        } else if both(|ty| matches!(ty, Type::Int { unsigned: true, .. })) {
            Type::UNSIGNED
        } else if either(|ty| *ty == Type::UNSIGNED) {
            Type::Decimal { precision: None, scale: Some(0) }
        } else {
            Type::BIGINT
        }
    } else if both(Type::has_date) {
        Type::Timestamp { digits: scale as u8, zoned: false }
    } else if both(|ty| matches!(ty, Type::Time { .. })) {
        Type::Time { digits: scale as u8 }
    } else if either(|ty| matches!(ty, Type::Bit { .. } | Type::Uuid | Type::Interval))
        || both(|ty| ty.has_date() || matches!(ty, Type::Time { .. }))
    {
        return Err(mixed(one, other));
    } else if either(|ty| matches!(ty, Type::Bytes { .. })) {
        Type::BYTES
    } else {
        Type::text(server)
    })
}

fn mixed(one: &Type, other: &Type) -> Failure {
    Failure::unmodelled(format!("mixing values of the types {one} and {other}"))
}

/// The collation of an operation on text. A column's beats a literal's, and a binary one beats
/// another column's. Source: MySQL, `DTCollation::aggregate`.
pub(super) fn collation_of<'a>(
    operands: impl IntoIterator<Item = &'a Expr>,
    server: Server,
) -> Result<Collation, Failure> {
    let is_stored = |expr: &&Expr| {
        matches!(expr.ty, Type::Text { .. } | Type::Enum(_))
            && expr.contains(|kind| matches!(kind, ExprKind::Column(..)))
    };
    let (stored, others): (Vec<&Expr>, Vec<&Expr>) = operands.into_iter().partition(is_stored);
    let literal = others.iter().find(|expr| expr.ty.is_text() && !server.is_postgres());
    let literal = literal.map_or(Collation::of(server), |expr| expr.ty.collation());
    let mut collations = stored.iter().map(|expr| expr.ty.collation());
    let first = collations.next().unwrap_or(literal);
    collations.try_fold(first, |one, other| match (one.alphabet, other.alphabet) {
        _ if one == other => Ok(one),
        (Alphabet::CodePoints, _) => Ok(one),
        (_, Alphabet::CodePoints) => Ok(other),
        _ => Err(Failure::unmodelled("mixing columns of different collations")),
    })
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
    let missing = |left: &Type, right: &Type| {
        Failure::sql("42883", format!("operator does not exist: {left} = {right}"))
    };
    let common = known.try_fold(first, |common, ty| {
        postgres_common(&common, ty).ok_or_else(|| missing(&common, ty))
    })?;
    let common = if common.is_text() { compared_text(&types) } else { common };
    let common = derived(common, &types)?;
    if matches!(common, Type::Json { normalized: false } | Type::Void) {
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
    let is_string = |ty: &Type| ty.is_text() || matches!(ty, Type::Bytes { .. } | Type::Enum(_));
    let is_number = |ty: &Type| ty.is_number() || matches!(ty, Type::Bool | Type::Bit { .. });
    let special = known().find(|ty| !is_string(ty) && !is_number(ty));
    let has_bytes = known().any(|ty| matches!(ty, Type::Bytes { .. }));
    let is_binary = |(operand, ty): (&Expr, &Type)| {
        !is_number(ty) || matches!(constant(operand), Some(Value::Bit { .. }))
    };
    let enumerated = known().find(|ty| matches!(ty, Type::Enum(_)));
    let common = match (special, enumerated) {
        (Some(Type::Json { .. } | Type::Interval), _) => {
            return Err(Failure::unmodelled("comparing JSON values or intervals"));
        }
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
    let types = compared_types(operands);
    let common = mysql_compared_as(operands, &types, server)?;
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
        (None, Type::Bool | Type::Bit { .. }) if common.is_number() => {}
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

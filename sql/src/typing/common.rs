//! The common type of operands that stand in for one another, as in CASE and UNION.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{Expr, ExprKind};
use simdb_models::value::{Alphabet, Collation, Type};

use super::collate::{derived, is_collated};
use super::convert::{convert, is_implicit};
use super::{modelled, mysql_json};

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
            None if category(ty) == Category::Composite => Err(mixed(&common, ty)),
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
    Composite,
    Range,
    Network,
    BitString,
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
        Type::Record(_) => Category::Composite,
        Type::Range(_) => Category::Range,
        Type::Inet { .. } => Category::Network,
        Type::BitString { .. } => Category::BitString,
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
    } else if either(|ty| matches!(ty, Type::Bit { .. } | Type::Uuid | Type::Interval | Type::Year))
        || both(|ty| ty.has_date() || matches!(ty, Type::Time { .. }))
    {
        return Err(mixed(one, other));
    } else if either(|ty| matches!(ty, Type::Bytes { .. })) {
        Type::BYTES
    } else {
        Type::text(server)
    })
}

pub(super) fn mixed(one: &Type, other: &Type) -> Failure {
    Failure::unmodelled(format!("mixing values of the types {one} and {other}"))
}

/// The collation of an operation on text. One that COLLATE names beats a column's, which beats a
/// literal's, and among equals a binary one wins. Source: MySQL, `DTCollation::aggregate`.
pub(super) fn collation_of<'a>(
    operands: impl IntoIterator<Item = &'a Expr>,
    server: Server,
) -> Result<Collation, Failure> {
    let postgres = server.is_postgres();
    let strength = |expr: &Expr| match expr.ty {
        Type::Json { .. } if postgres => None,
        Type::Text { .. } | Type::Enum(_) | Type::Set(_) | Type::Json { .. } => {
            let is_stored = expr.contains(|kind| matches!(kind, ExprKind::Column(..)));
            match () {
                () if !postgres && is_collated(expr) => Some(2),
                () if is_stored && !mysql_json::is_coercible(expr, server) => Some(1),
                () => (!postgres).then_some(0),
            }
        }
        _ => None,
    };
    let ranked =
        Vec::from_iter(operands.into_iter().filter_map(|expr| Some((strength(expr)?, expr))));
    let most = ranked.iter().map(|(strength, _)| *strength).max();
    let strongest = ranked.iter().filter(|(strength, _)| Some(*strength) == most);
    let mut collations = strongest.map(|(_, expr)| mysql_json::collation_of(expr, server));
    let first = collations.next().unwrap_or(Collation::of(server));
    collations.try_fold(first, |one, other| match (one.alphabet, other.alphabet) {
        _ if one == other => Ok(one),
        (Alphabet::CodePoints, _) => Ok(one),
        (_, Alphabet::CodePoints) => Ok(other),
        _ if most == Some(0) => Ok(one),
        _ => Err(Failure::unmodelled("mixing columns of different collations")),
    })
}

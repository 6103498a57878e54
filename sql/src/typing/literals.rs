//! The types of literals.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::Expr;
use simdb_models::value::{Decimal, Float, Type, Value, postgres_input};

/// MySQL takes a longer literal for a double or cuts it.
const MYSQL_DIGITS: u64 = 65;
const MYSQL_SCALE: u16 = 30;

pub fn null() -> Expr {
    Expr::literal(Value::Null, Type::Unknown)
}

pub fn boolean(truth: bool) -> Expr {
    Expr::literal(Value::Bool(truth), Type::Bool)
}

pub fn string(text: &str, server: Server) -> Expr {
    let ty = if server.is_postgres() { Type::Unknown } else { Type::text(server) };
    Expr::literal(Value::text(text), ty)
}

/// MySQL's `'0000-00-00'`, in a session that takes it for a date.
pub fn zero_date(text: &str) -> Option<Expr> {
    let value = Value::zero_date(text)?;
    let ty = match value {
        Value::ZeroDate { digits: Some(digits) } => Type::Timestamp { digits, zoned: false },
        _ => Type::Date,
    };
    Some(Expr::literal(value, ty))
}

/// The narrowest type that holds the number. An exponent makes it a double on MySQL.
pub fn number(text: &str, server: Server) -> Result<Expr, Failure> {
    let postgres = server.is_postgres();
    let widths = if postgres { [Type::INT, Type::BIGINT] } else { [Type::BIGINT, Type::UNSIGNED] };
    let integer = |ty: Type| Some(Expr::literal(ty.integer(text.parse().ok()?)?, ty));
    let fraction = || {
        if !postgres && text.contains(['e', 'E']) {
            let float = Float::new(text.parse().ok()?, 64)?;
            return Some(Expr::literal(Value::Float(float), Type::DOUBLE));
        }
        let decimal = Decimal::parse(text)?;
        let fits = decimal.exact().digits() <= MYSQL_DIGITS && decimal.scale() <= MYSQL_SCALE;
        let ty = Type::Decimal { precision: None, scale: (!postgres).then_some(decimal.scale()) };
        (postgres || fits).then(|| Expr::literal(Value::Decimal(decimal), ty))
    };
    let literal = widths.into_iter().find_map(integer).or_else(fraction);
    literal.ok_or_else(|| Failure::unmodelled("a number of this size or form"))
}

/// MySQL's `b'101'`, which is a number or bytes as its context needs.
pub fn bit_string(digits: &str, server: Server) -> Result<Expr, Failure> {
    match u64::from_str_radix(digits, 2) {
        _ if server.is_postgres() => postgres_bits(&format!("b{digits}")),
        Ok(bits) if digits.len() <= 64 => Ok(bit(bits, digits.len())),
        _ => Err(Failure::unmodelled(format!("the bit string b'{digits}'"))),
    }
}

/// MySQL's `x'0a'` and `0x0a`. MariaDB never takes the first for a number.
pub fn hex_string(digits: &str, server: Server) -> Result<Expr, Failure> {
    match (Value::from_hex(digits), u64::from_str_radix(digits, 16)) {
        _ if server.is_postgres() => postgres_bits(&format!("x{digits}")),
        (Some(_), Ok(bits)) if server == Server::Mysql && digits.len() <= 16 => {
            Ok(bit(bits, 4 * digits.len()))
        }
        (Some(bytes), _) => Ok(Expr::literal(bytes, Type::BYTES)),
        _ => Err(Failure::unmodelled(format!("the bit string x'{digits}'"))),
    }
}

fn bit(bits: u64, width: usize) -> Expr {
    let width = width as u8;
    Expr::literal(Value::Bit { bits, width }, Type::Bit { width })
}

fn postgres_bits(text: &str) -> Result<Expr, Failure> {
    let ty = Type::BitString { length: None, varying: false };
    Ok(Expr::literal(postgres_input(text, &ty)?, ty))
}

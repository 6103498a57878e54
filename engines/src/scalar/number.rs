//! Arithmetic on integers, decimals and floats. The type of the result says which it is.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::Function::{self, *};
use simdb_models::value::{Decimal, Float, Type, Value};

use super::{Computed, Rules, unknown_arguments};

/// MySQL stores nine digits in a word.
const WORD_DIGITS: i64 = 9;
/// The most digits of a DECIMAL on MySQL.
const MYSQL_DIGITS: i64 = 65;

/// No argument is NULL.
pub(super) fn call(rules: Rules, function: Function, arguments: &[Value], ty: &Type) -> Computed {
    if matches!(function, Divide | IntegerDivide | Modulo) && arguments[1].truth() == Some(false) {
        return divided_by_zero(rules);
    }
    let operation = Operation { rules, function, arguments, ty };
    let result = match ty {
        Type::Float { bits } => operation.on_floats(*bits),
        Type::Int { .. } if !matches!(function, Round | Truncate) => {
            operation.on_integers().or_else(|| operation.on_decimals())
        }
        _ => operation.on_decimals(),
    };
    result.unwrap_or_else(|| Err(unknown_arguments(function, arguments, rules.server)))
}

pub(super) fn divided_by_zero(rules: Rules) -> Computed {
    match rules.server {
        Server::Postgres => Err(Failure::sql("22012", "division by zero")),
        _ => rules.warn("1365", "Division by 0".to_owned(), Value::Null),
    }
}

/// Any number as a decimal: for a float, the shortest that reads back as it.
pub(super) fn exact(value: &Value) -> Option<BigDecimal> {
    match value {
        Value::Float(float) => format!("{:e}", float.get()).parse().ok(),
        _ => value.as_decimal(),
    }
}

/// The nearest integer, or for a huge number one that is out of every type's range. A float's half
/// goes to the even neighbour, and a decimal's away from zero.
pub(super) fn nearest_integer(value: &Value) -> Option<i128> {
    match value {
        Value::Float(float) => Some(float.get().round_ties_even() as i128),
        Value::Decimal(decimal) => Some(saturated(decimal.rounded(0).exact())),
        _ => value.as_integer(),
    }
}

fn saturated(number: &BigDecimal) -> i128 {
    number.to_i128().unwrap_or(if number.is_negative() { i128::MIN } else { i128::MAX })
}

/// The digits before the point.
pub(super) fn whole_digits(number: &BigDecimal) -> i64 {
    if number.is_zero() {
        0
    } else {
        (number.digits() as i64 - number.fractional_digit_count()).max(0)
    }
}

struct Operation<'a> {
    rules: Rules,
    function: Function,
    arguments: &'a [Value],
    ty: &'a Type,
}

/// Each method gives `None` for an operation that it has no rule for.
impl Operation<'_> {
    /// The first argument, and the second or else zero.
    fn operands<T>(&self, read: fn(&Value) -> Option<T>) -> Option<(T, T)> {
        Some((read(&self.arguments[0])?, read(self.arguments.get(1).unwrap_or(&Value::Int(0)))?))
    }

    fn on_integers(&self) -> Option<Computed> {
        let (left, right) = self.operands(Value::as_integer)?;
        let result = match self.function {
            Add => left + right,
            Subtract => left - right,
            Multiply => left.saturating_mul(right),
            Divide | IntegerDivide => left / right,
            Modulo => left % right,
            Negate => -left,
            Abs => left.abs(),
            Sign => left.signum(),
            Floor | Ceiling => left,
            _ => self.on_bits(left, right)?,
        };
        Some(self.integer(result))
    }

    /// Bits never overflow: they wrap around in the result's width.
    fn on_bits(&self, left: i128, right: i128) -> Option<i128> {
        let Type::Int { bits, unsigned } = *self.ty else { return None };
        let wrapped = |number: i128| match number.rem_euclid(1 << bits) {
            low if !unsigned && low >= 1 << (bits - 1) => low - (1 << bits),
            low => low,
        };
        Some(wrapped(match self.function {
            BitAnd => left & right,
            BitOr => left | right,
            BitXor => left ^ right,
            BitNot => !left,
            // PostgreSQL leaves a shift by the width or more to the processor.
            ShiftLeft | ShiftRight if !(0..bits.into()).contains(&right) => {
                unsigned.then_some(0)?
            }
            ShiftLeft => left << right,
            ShiftRight => wrapped(left) >> right,
            _ => return None,
        }))
    }

    fn integer(&self, number: i128) -> Computed {
        self.ty.integer(number).ok_or_else(|| self.overflow())
    }

    /// MySQL's message quotes the expression; this one quotes its values.
    fn overflow(&self) -> Failure {
        let server = self.rules.server;
        let name = match self.ty {
            Type::Float { .. } if server.is_postgres() => {
                return Failure::sql("22003", "value out of range: overflow");
            }
            ty if server.is_postgres() => {
                return Failure::sql("22003", format!("{ty} out of range"));
            }
            Type::Float { .. } => "DOUBLE",
            Type::Int { unsigned: true, .. } => "BIGINT UNSIGNED",
            _ => "BIGINT",
        };
        let sign = match self.function {
            Add => " + ",
            Subtract => " - ",
            Multiply => " * ",
            _ => ", ",
        };
        let operands: Vec<String> =
            self.arguments.iter().map(|value| value.to_sql(server)).collect();
        Failure::sql("1690", format!("{name} value is out of range in '({})'", operands.join(sign)))
    }

    fn on_decimals(&self) -> Option<Computed> {
        let (left, right) = self.operands(exact)?;
        let scales = [&left, &right].map(BigDecimal::fractional_digit_count);
        let widest = scales[0].max(scales[1]);
        let to_places = |mode| {
            let places =
                right.to_i64().filter(|places| places.abs() <= Decimal::MAX_DIGITS.into())?;
            Some(left.with_scale_round(places, mode))
        };
        let result = match self.function {
            Add => (&left + &right).with_scale(widest),
            Subtract => (&left - &right).with_scale(widest),
            Multiply => (&left * &right).with_scale(scales[0] + scales[1]),
            Divide => quotient(&left, &right, self.rules.server),
            IntegerDivide => truncated_quotient(&left, &right, 0),
            Modulo => (&left % &right).with_scale(widest),
            Negate => -left,
            Abs => left.abs(),
            Sign => left.signum(),
            Round => to_places(RoundingMode::HalfUp)?,
            Truncate => to_places(RoundingMode::Down)?,
            Floor => to_places(RoundingMode::Floor)?,
            Ceiling => to_places(RoundingMode::Ceiling)?,
            _ => return None,
        };
        match *self.ty {
            Type::Decimal { scale: None, .. } => Decimal::new(result).map(Value::Decimal).map(Ok),
            Type::Decimal { scale: Some(scale), .. } => {
                // Past its 81 digits MySQL cuts the fraction, or overflows.
                let fits = whole_digits(&result) + i64::from(scale) <= MYSQL_DIGITS;
                Some(Ok(Value::Decimal(Decimal::new(result).filter(|_| fits)?.shown_with(scale))))
            }
            _ => Some(self.integer(saturated(&result))),
        }
    }

    fn on_floats(&self, bits: u8) -> Option<Computed> {
        let (left, right) = self.operands(Value::as_float)?;
        let to_places = |round: fn(f64) -> f64| {
            let factor = 10f64.powf(right.abs());
            if right < 0.0 { round(left / factor) * factor } else { round(left * factor) / factor }
        };
        let result = match self.function {
            Add => left + right,
            Subtract => left - right,
            Multiply => left * right,
            Divide => left / right,
            Modulo => left % right,
            Negate => -left,
            Abs => left.abs(),
            Sign => f64::from(i8::from(left > 0.0) - i8::from(left < 0.0)),
            Round => Some(to_places(f64::round_ties_even)).filter(|n| n.is_finite())?,
            Truncate => Some(to_places(f64::trunc)).filter(|n| n.is_finite())?,
            Floor => left.floor(),
            Ceiling => left.ceil(),
            Power if left != 0.0 || right >= 0.0 => left.powf(right),
            SquareRoot if left < 0.0 && !self.rules.server.is_postgres() => {
                return Some(Ok(Value::Null));
            }
            SquareRoot => left.sqrt(),
            Exponential if left > -700.0 => left.exp(),
            NaturalLogarithm if left > 0.0 => left.ln(),
            Logarithm if left > 0.0 => left.log10(),
            NaturalLogarithm | Logarithm if self.rules.server.is_postgres() => {
                let message = "cannot take logarithm of zero or of a negative number";
                return Some(Err(Failure::sql("2201E", message)));
            }
            _ => return None,
        };
        let float = Float::new(result, bits);
        let scales =
            matches!(self.function, Multiply | Divide | Power) && left != 0.0 && right != 0.0;
        if scales
            && self.rules.server.is_postgres()
            && float.is_some_and(|float| float.get() == 0.0)
        {
            return Some(Err(Failure::sql("22003", "value out of range: underflow")));
        }
        (!result.is_nan()).then(|| float.map(Value::Float).ok_or_else(|| self.overflow()))
    }
}

fn quotient(dividend: &BigDecimal, divisor: &BigDecimal, server: Server) -> BigDecimal {
    let scales = [dividend, divisor].map(|number| number.fractional_digit_count().max(0));
    if server.is_postgres() {
        // At least 16 significant digits, by an estimate in base 10000. Source: `select_div_scale`.
        let ((left, left_lead), (right, right_lead)) =
            (leading_group(dividend), leading_group(divisor));
        let weight = left - right - i64::from(left_lead <= right_lead);
        let scale = (16 - 4 * weight).max(scales[0]).max(scales[1]);
        return truncated_quotient(dividend, divisor, scale + 1)
            .with_scale_round(scale, RoundingMode::HalfUp);
    }
    // Whole words, with room for four more digits than the operands have. Source: `do_div_mod`.
    let in_words = |digits: i64| (digits + WORD_DIGITS - 1) / WORD_DIGITS * WORD_DIGITS;
    let scale =
        (in_words(scales[0]) + in_words(scales[1])).max(in_words(scales[0] + scales[1] + 4));
    truncated_quotient(dividend, divisor, scale)
}

/// The position and the value of the first digit in base 10000.
fn leading_group(number: &BigDecimal) -> (i64, BigDecimal) {
    if number.is_zero() {
        return (0, BigDecimal::zero());
    }
    let weight = (number.digits() as i64 - number.fractional_digit_count() - 1).div_euclid(4);
    let (digits, scale) = number.abs().into_bigint_and_exponent();
    (weight, BigDecimal::new(digits, scale + 4 * weight).with_scale(0))
}

fn truncated_quotient(dividend: &BigDecimal, divisor: &BigDecimal, scale: i64) -> BigDecimal {
    let common = dividend.fractional_digit_count().max(divisor.fractional_digit_count());
    let [dividend, divisor] =
        [dividend, divisor].map(|n| n.with_scale(common).into_bigint_and_exponent().0);
    BigDecimal::new(dividend * BigInt::from(10).pow(scale as u32) / divisor, scale)
}

//! The functions on dates and times that only MySQL and MariaDB have.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{CastKind, Expr, ExprKind, Function, TimeFunction};
use simdb_models::value::{Type, Unit, Value, parse_clock};

use super::convert::{cast, wrap};
use super::dates::{arity, dated};
use super::{Call, constant, string};

fn integer(number: i64) -> Expr {
    Expr::literal(Value::Int(number), Type::BIGINT)
}

/// Makes an argument a date or a timestamp, where the type of the result does not depend on which.
pub(super) fn instant(call: &mut Call, position: usize) -> Result<(), Failure> {
    let argument = &mut call.arguments[position];
    if argument.ty.is_text() && constant(argument).is_none() && !call.server.is_postgres() {
        wrap(argument, &Type::Timestamp { digits: 6, zoned: false }, CastKind::Explicit);
    }
    dated(call, position).map(drop)
}

/// Makes an argument a time, a date or a timestamp. A literal is whichever it looks like.
fn timed(call: &mut Call, position: usize) -> Result<Type, Failure> {
    let argument = &mut call.arguments[position];
    if let Some(text) = constant(argument).and_then(Value::as_str) {
        let (days, clock) = text.split_once(' ').unwrap_or(("0", text));
        if let (Ok(days @ 0..=34), Ok((micros, digits))) = (days.parse::<i64>(), parse_clock(clock))
            && (days == 0 || micros >= 0)
        {
            let micros = days * Unit::Day.interval().length() as i64 + micros;
            *argument = Expr::literal(Value::Time { micros, digits }, Type::Time { digits });
        }
    }
    match argument.ty {
        Type::Time { digits } => Ok(Type::Time { digits }),
        _ => dated(call, position),
    }
}

/// `INTERVAL '1:30' HOUR_MINUTE`, as a count of its last unit. Fields that are left out are the
/// first ones. Source: `get_interval_info`.
pub(super) fn compound_interval(value: &Expr, name: &str) -> Option<(i64, Unit)> {
    use Unit::{Day, Hour, Microsecond, Minute, Month, Second, Year};
    let (first, last) = name.split_once('_')?;
    let (first, last) = (Unit::parse(first)?, Unit::parse(last)?);
    let units = [Microsecond, Second, Minute, Hour, Day, Month, Year];
    let units = Vec::from_iter(units.into_iter().filter(|unit| (last..=first).contains(unit)));
    let text = constant(value)?.as_str()?.trim_ascii();
    let fields = text.split(|letter: char| !letter.is_ascii_digit()).filter(|it| !it.is_empty());
    let fields = Vec::from_iter(fields.rev());
    if fields.is_empty() || fields.len() > units.len() || fields.iter().any(|it| it.len() > 6) {
        return None;
    }
    let counts = fields.iter().zip(units).map(|(field, unit)| {
        let field = if unit == Microsecond { format!("{field:0<6}") } else { field.to_string() };
        Some(
            field.parse::<i64>().ok()?
                * (unit.interval().length() / last.interval().length()) as i64,
        )
    });
    let count = counts.sum::<Option<i64>>()?;
    Some((if text.starts_with('-') { -count } else { count }, last))
}

/// DATE_FORMAT, and the functions that are one of its patterns.
pub(super) fn format(mut call: Call) -> Result<Expr, Failure> {
    match call.name {
        "dayname" => call.arguments.push(string("%W", call.server)),
        "monthname" => call.arguments.push(string("%M", call.server)),
        _ => {}
    }
    arity(&call, 2)?;
    let text = Type::text(call.server);
    instant(&mut call, 0).and(call.convert(1, &text))?;
    let ty = if call.arguments[1].ty.is_text() { call.arguments[1].ty.unlimited() } else { text };
    call.finish(Function::Time(TimeFunction::Format), ty)
}

/// STR_TO_DATE, whose type follows from its pattern.
pub(super) fn parse(mut call: Call) -> Result<Expr, Failure> {
    arity(&call, 2)?;
    let pattern =
        constant(&call.arguments[1]).and_then(Value::as_str).ok_or_else(|| call.no_match())?;
    let has = |letters: &str| letters.chars().any(|letter| pattern.contains(&format!("%{letter}")));
    let digits = if has("f") { 6 } else { 0 };
    let ty = if has("HisSTf") { Type::Timestamp { digits, zoned: false } } else { Type::Date };
    call.convert(0, &Type::text(call.server))?;
    call.finish(Function::Time(TimeFunction::Parse), ty)
}

/// The functions that look a date up in the calendar.
pub(super) fn calendar(mut call: Call) -> Result<Expr, Failure> {
    match (call.name, call.arguments.len()) {
        ("weekofyear", 1) => call.arguments.push(integer(3)),
        ("week" | "yearweek", 1) => call.arguments.push(integer(0)),
        ("week" | "yearweek", 2) if matches!(call.arguments[1].ty, Type::Int { .. }) => {}
        _ => arity(&call, 1)?,
    }
    instant(&mut call, 0)?;
    let (function, ty) = match call.name {
        "last_day" => (TimeFunction::LastDay, Type::Date),
        "weekday" => (TimeFunction::IsoDayOfWeek(0), Type::BIGINT),
        "dayofyear" => (TimeFunction::DayOfYear, Type::BIGINT),
        "to_days" => {
            // The server counts from the year 0, and 1970 starts on its day 719,528.
            let epoch = string("1970-01-01", call.server);
            let days = super::call("datediff", vec![call.arguments.remove(0), epoch], call.server)?;
            return super::call("+", vec![days, integer(719_528)], call.server);
        }
        name => (TimeFunction::Week { with_year: name == "yearweek" }, Type::BIGINT),
    };
    call.finish(Function::Time(function), ty)
}

/// TIMEDIFF, ADDTIME and SUBTIME.
pub(super) fn time_arithmetic(mut call: Call) -> Result<Expr, Failure> {
    arity(&call, 2)?;
    let (first, second) = (timed(&mut call, 0)?, timed(&mut call, 1)?);
    let digits = first.scale().max(second.scale()) as u8;
    let is_literal = !matches!(call.arguments[0].kind, ExprKind::Column(..) | ExprKind::Clock(_));
    let add = TimeFunction::AddTime { subtracts: call.name == "subtime" };
    let (function, ty) = match (call.name, &first, &second) {
        ("timediff", Type::Time { .. }, Type::Time { .. })
        | ("timediff", Type::Timestamp { .. }, Type::Timestamp { .. }) => {
            (TimeFunction::TimeBetween, Type::Time { digits })
        }
        // With text as its first argument the result is text, which shows a fraction its own way.
        ("timediff", ..) => return Err(call.no_match()),
        _ if is_literal && digits > 0 => return Err(call.no_match()),
        (_, Type::Time { .. }, Type::Time { .. }) => (add, Type::Time { digits }),
        (_, Type::Timestamp { .. }, Type::Time { .. }) => {
            (add, Type::Timestamp { digits, zoned: false })
        }
        _ => return Err(call.no_match()),
    };
    call.finish(Function::Time(function), ty)
}

/// SEC_TO_TIME, TIME_TO_SEC, TIME and TIMESTAMP.
pub(super) fn clock(mut call: Call) -> Result<Expr, Failure> {
    arity(&call, 1)?;
    if call.name == "sec_to_time" {
        let ty @ (Type::Int { .. } | Type::Decimal { .. }) = &call.arguments[0].ty else {
            return Err(call.no_match());
        };
        let digits = u8::try_from(ty.scale()).ok().filter(|digits| *digits <= 6);
        let digits = digits.ok_or_else(|| call.no_match())?;
        return call.finish(Function::Time(TimeFunction::FromSeconds), Type::Time { digits });
    }
    let given = timed(&mut call, 0)?;
    let digits = given.scale() as u8;
    let to = match call.name {
        "time" => Type::Time { digits },
        "timestamp" if given.has_date() => Type::Timestamp { digits, zoned: false },
        "timestamp" => return Err(call.no_match()),
        _ => {
            // Only MariaDB keeps the fraction.
            let has_fraction = digits > 0 && call.server == Server::Mariadb;
            let decimal = Type::Decimal { precision: None, scale: Some(digits.into()) };
            let ty = if has_fraction { decimal } else { Type::BIGINT };
            return call.finish(Function::Time(TimeFunction::ToSeconds), ty);
        }
    };
    cast(call.arguments.remove(0), to, CastKind::Explicit, call.server)
}

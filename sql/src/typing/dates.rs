//! The functions and operators on dates, times and intervals.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{CastKind, Expr, ExprKind, Function, Moment, TimeFunction};
use simdb_models::value::{BadTime, Type, Unit, Value, WrittenTime};

use super::Dialect::{self, All, Mysql, Postgres};
use super::convert::{cast, wrap};
use super::mysql_dates::{self, compound_interval, instant};
use super::{Bind, Call, constant};

const TIMESTAMP: Type = Type::Timestamp { digits: 6, zoned: false };
const TIMESTAMPTZ: Type = Type::Timestamp { digits: 6, zoned: true };

#[rustfmt::skip]
const FUNCTIONS: &[(&[&str], Dialect, Bind)] = &[
    (&["now", "current_timestamp", "localtimestamp"],                        All,      now),
    (&["transaction_timestamp", "statement_timestamp", "clock_timestamp"],   Postgres, now),
    (&["utc_timestamp", "sysdate", "curdate", "utc_date"],                   Mysql,    now),
    (&["current_date", "localtime"],                                         All,      now),
    (&["current_time", "curtime", "utc_time"],                               Mysql,    now),
    (&["extract"],                                                           All,      extract),
    (&["date_part"],                                                         Postgres, extract),
    (&["year", "quarter", "month", "day", "dayofmonth", "dayofweek"],        Mysql,    extract),
    (&["hour", "minute", "second", "microsecond"],                           Mysql,    extract),
    (&["date"],                                                              All,      date),
    (&["date_trunc"],                                                        Postgres, truncate),
    (&["timezone"],                                                          Postgres, time_zone),
    (&["date_add", "adddate", "date_sub", "subdate", "timestampadd"],        Mysql,    shift),
    (&["datediff", "timestampdiff"],                                         Mysql,    difference),
    (&["unix_timestamp"],                                                    Mysql,    epoch),
    (&["from_unixtime"],                                                     Mysql,    from_epoch),
    (&["date_format", "dayname", "monthname"],                               Mysql,    mysql_dates::format),
    (&["str_to_date"],                                                       Mysql,    mysql_dates::parse),
    (&["last_day", "weekday", "dayofyear", "to_days"],                       Mysql,    mysql_dates::calendar),
    (&["week", "yearweek", "weekofyear"],                                    Mysql,    mysql_dates::calendar),
    (&["timediff", "addtime", "subtime"],                                    Mysql,    mysql_dates::time_arithmetic),
    (&["sec_to_time", "time_to_sec", "time", "timestamp"],                   Mysql,    mysql_dates::clock),
];

pub(super) fn names(server: Server) -> impl Iterator<Item = &'static str> {
    let known = FUNCTIONS.iter().filter(move |(_, dialect, _)| dialect.includes(server));
    known.flat_map(|(names, ..)| names.iter().copied())
}

pub(super) fn bind(call: Call) -> Result<Expr, Failure> {
    match FUNCTIONS.iter().find(|(names, ..)| names.contains(&call.name)) {
        Some((.., bind)) => bind(call),
        None => Err(call.no_match()),
    }
}

/// `INTERVAL '1 day'`, or `INTERVAL value unit`.
pub fn interval(value: Expr, unit: Option<&str>, server: Server) -> Result<Expr, Failure> {
    let mut call = Call { name: "interval", arguments: vec![value], server };
    let Some(name) = unit else {
        return match server {
            Server::Postgres => call.convert(0, &Type::Interval).map(|()| call.arguments.remove(0)),
            _ => Err(call.no_match()),
        };
    };
    let interval = |unit| Function::Time(TimeFunction::Interval(unit));
    if let Some((count, unit)) = compound_interval(&call.arguments[0], name) {
        call.arguments[0] = Expr::literal(Value::Int(count), Type::BIGINT);
        return call.finish(interval(unit), Type::Interval);
    }
    let unit = Unit::parse(name).filter(|unit| *unit != Unit::Millisecond);
    let unit = unit.ok_or_else(|| Failure::unmodelled(format!("these intervals of {name}")))?;
    let count = &call.arguments[0];
    let written =
        constant(count).and_then(Value::as_str).map(|text| text.trim_ascii().parse::<i32>());
    match (written, &count.ty) {
        // Quoted seconds might have had a fraction, so MySQL gives the result one.
        (_, Type::Text { .. } | Type::Float { .. })
            if unit == Unit::Second && !server.is_postgres() =>
        {
            call.convert(0, &Type::Decimal { precision: None, scale: Some(6) })?
        }
        (_, Type::Decimal { .. }) if unit == Unit::Second && !server.is_postgres() => {}
        (Some(Ok(count)), _) => {
            call.arguments[0] = Expr::literal(Value::Int(count.into()), Type::BIGINT)
        }
        (Some(Err(_)), _) => return Err(call.no_match()),
        (None, _) => call.convert(0, &Type::BIGINT)?,
    }
    call.finish(interval(unit), Type::Interval)
}

pub(super) fn arithmetic(mut call: Call, function: Function) -> Result<Expr, Failure> {
    // `interval + date` and `2 * interval` are their mirror images.
    let is_mirrored = match (function, &call.types()[..]) {
        (Function::Add, [left, right]) => {
            !left.has_date()
                && (right.has_date() || *left == Type::Interval && *right != Type::Unknown)
        }
        (Function::Multiply, [_, right]) => *right == Type::Interval,
        _ => false,
    };
    if is_mirrored {
        call.arguments.reverse();
    }
    let ty = match call.server {
        Server::Postgres => postgres_arithmetic(&mut call, function)?,
        _ => mysql_arithmetic(&mut call, function)?,
    };
    call.finish(function, ty)
}

fn postgres_arithmetic(call: &mut Call, function: Function) -> Result<Type, Failure> {
    use Function::{Add, Divide, Multiply, Negate, Subtract};
    use Type::{Date, Int, Interval, Time, Timestamp, Unknown};
    let types: Vec<Type> = call.types().iter().map(Type::unlimited).collect();
    let (second, result) = match (function, &types[..]) {
        (Negate, [Interval]) => return Ok(Interval),
        (Add | Subtract, [Date, Int { bits: ..=32, .. }]) => (Type::INT, Date),
        (Subtract, [Date, Date | Unknown]) => (Date, Type::INT),
        (Add | Subtract, [Date, Interval | Time { .. }]) => (Interval, TIMESTAMP),
        (Subtract, [left @ (Timestamp { .. } | Time { .. }), Unknown]) => (left.clone(), Interval),
        (
            Add | Subtract,
            [left @ (Timestamp { .. } | Time { .. } | Interval), Interval | Unknown],
        ) => (Interval, left.clone()),
        (Subtract, [left, right]) if left.has_date() && right.has_date() => return Ok(Interval),
        (Subtract, [Time { .. }, Time { .. }]) => return Ok(Interval),
        (Multiply | Divide, [Interval, _]) => (Type::DOUBLE, Interval),
        _ => return Err(call.no_match()),
    };
    call.convert(1, &second).map(|()| result)
}

/// Only `date ± INTERVAL` is date arithmetic; `date + 1` adds to the number 20300131.
fn mysql_arithmetic(call: &mut Call, function: Function) -> Result<Type, Failure> {
    let (unit, fraction) = match (function, call.arguments.get(1).map(|interval| &interval.kind)) {
        (
            Function::Add | Function::Subtract,
            Some(ExprKind::Call(Function::Time(TimeFunction::Interval(unit)), count)),
        ) => (*unit, count[0].ty.scale().min(6)),
        _ => return Err(call.no_match()),
    };
    let is_time = matches!(call.arguments[0].ty, Type::Time { .. }) && unit < Unit::Day;
    let ty = if is_time { call.arguments[0].ty.clone() } else { dated(call, 0)? };
    let digits = if unit == Unit::Microsecond { 6 } else { ty.scale().max(fraction) as u8 };
    if is_time {
        return Ok(Type::Time { digits });
    }
    let keeps_date = ty == Type::Date && unit >= Unit::Day;
    Ok(if keeps_date { ty } else { Type::Timestamp { digits, zoned: false } })
}

/// Makes an argument a date or a timestamp. On MySQL a literal is whichever it looks like.
pub(super) fn dated(call: &mut Call, position: usize) -> Result<Type, Failure> {
    let argument = &call.arguments[position];
    let ty = match constant(argument) {
        _ if argument.ty.has_date() => return Ok(argument.ty.clone()),
        _ if call.server.is_postgres() => return Err(call.no_match()),
        Some(Value::Null) => Type::Date,
        Some(Value::Text(text)) => match WrittenTime::parse(text) {
            Ok(_) if !text.contains(':') => Type::Date,
            Ok(WrittenTime { digits: 1.., .. }) if call.server == Server::Mysql => TIMESTAMP,
            Ok(WrittenTime { digits, .. }) => Type::Timestamp { digits, zoned: false },
            // It gives NULL, with a warning.
            Err(BadTime::OutOfRange) => {
                wrap(&mut call.arguments[position], &TIMESTAMP, CastKind::Explicit);
                return Ok(TIMESTAMP);
            }
            Err(_) => return Err(call.no_match()),
        },
        _ => return Err(call.no_match()),
    };
    call.convert(position, &ty).map(|()| ty)
}

/// Takes the first argument, which must be a quoted literal, in lower case.
fn keyword(call: &mut Call, others: usize) -> Result<String, Failure> {
    let word = call.arguments.first().and_then(constant).and_then(Value::as_str);
    let word = word.filter(|_| call.arguments.len() == others + 1).map(str::to_ascii_lowercase);
    let word = word.ok_or_else(|| call.no_match())?;
    call.arguments.remove(0);
    Ok(word)
}

fn unit(call: &Call, name: &str) -> Result<Unit, Failure> {
    Unit::parse(name).ok_or_else(|| Failure::unmodelled(format!("`{}` of {name}", call.name)))
}

pub(super) fn arity(call: &Call, count: usize) -> Result<(), Failure> {
    if call.arguments.len() == count { Ok(()) } else { Err(call.no_match()) }
}

fn now(call: Call) -> Result<Expr, Failure> {
    let postgres = call.server.is_postgres();
    let digits = match call.arguments.iter().map(constant).collect::<Vec<_>>()[..] {
        [] | [Some(Value::Int(0..=6))] if postgres => 6,
        [] => 0,
        [Some(Value::Int(digits @ 0..=6))] => *digits as u8,
        _ => return Err(call.no_match()),
    };
    let moment = match call.name {
        "clock_timestamp" | "sysdate" => Moment::Call,
        name if postgres && name != "statement_timestamp" => Moment::Transaction,
        _ => Moment::Statement,
    };
    let zoned = postgres && call.name != "localtimestamp";
    let mut reading = Expr { kind: ExprKind::Clock(moment), ty: Type::Timestamp { digits, zoned } };
    match call.name {
        "current_date" | "curdate" | "utc_date" => {
            wrap(&mut reading, &Type::Date, CastKind::Implicit)
        }
        "localtime" if !postgres => {}
        "current_time" | "curtime" | "utc_time" | "localtime" => {
            wrap(&mut reading, &Type::Time { digits }, CastKind::Implicit);
        }
        _ => {}
    }
    // PostgreSQL rounds to the digits that were asked for. The others cut, as a reading does.
    if let (true, [Expr { kind: ExprKind::Literal(Value::Int(digits)), .. }]) =
        (postgres, &call.arguments[..])
    {
        let to = match reading.ty {
            Type::Time { .. } => Type::Time { digits: *digits as u8 },
            _ => Type::Timestamp { digits: *digits as u8, zoned },
        };
        wrap(&mut reading, &to, CastKind::Explicit);
    }
    Ok(reading)
}

fn extract(mut call: Call) -> Result<Expr, Failure> {
    let postgres = call.server.is_postgres();
    let field = match call.name {
        "extract" | "date_part" => keyword(&mut call, 1)?,
        name => arity(&call, 1).map(|()| name.replace("dayofmonth", "day"))?,
    };
    let function = match &*field {
        "epoch" if postgres => TimeFunction::Epoch,
        "dow" if postgres => TimeFunction::DayOfWeek(0),
        "isodow" if postgres => TimeFunction::IsoDayOfWeek(1),
        "doy" if postgres => TimeFunction::DayOfYear,
        "isoyear" if postgres => TimeFunction::IsoYear,
        "dayofweek" if !postgres => TimeFunction::DayOfWeek(1),
        name => TimeFunction::Extract(unit(&call, name)?),
    };
    let is_clock = matches!(function, TimeFunction::Extract(unit) if unit < Unit::Day);
    if !(postgres || is_clock && matches!(call.arguments[0].ty, Type::Time { .. })) {
        instant(&mut call, 0)?;
    }
    let ty = match call.name {
        "date_part" => Type::DOUBLE,
        _ if postgres => Type::NUMERIC,
        _ => Type::BIGINT,
    };
    call.finish(Function::Time(function), ty)
}

fn date(mut call: Call) -> Result<Expr, Failure> {
    arity(&call, 1)?;
    cast(call.arguments.remove(0), Type::Date, CastKind::Explicit, call.server)
}

fn truncate(mut call: Call) -> Result<Expr, Failure> {
    let name = keyword(&mut call, 1)?;
    let unit = unit(&call, &name)?;
    let ty = if dated(&mut call, 0)?.unlimited() == TIMESTAMP { TIMESTAMP } else { TIMESTAMPTZ };
    call.finish(Function::Time(TimeFunction::Truncate(unit)), ty)
}

/// `AT TIME ZONE 'UTC'`, which in a session in UTC changes only the type.
fn time_zone(mut call: Call) -> Result<Expr, Failure> {
    if !matches!(&*keyword(&mut call, 1)?, "utc" | "gmt" | "etc/utc") {
        return Err(Failure::unmodelled("time zones other than UTC"));
    }
    let to = if dated(&mut call, 0)?.unlimited() == TIMESTAMP { TIMESTAMPTZ } else { TIMESTAMP };
    cast(call.arguments.remove(0), to, CastKind::Explicit, call.server)
}

fn shift(mut call: Call) -> Result<Expr, Failure> {
    let mut unit = "day".to_owned();
    if call.name == "timestampadd" {
        unit = keyword(&mut call, 2)?;
        call.arguments.reverse();
    }
    arity(&call, 2)?;
    if call.arguments[1].ty != Type::Interval && !call.name.starts_with("date_") {
        let count = call.arguments.remove(1);
        call.arguments.push(interval(count, Some(&unit), call.server)?);
    }
    let function = if call.name.contains("sub") { Function::Subtract } else { Function::Add };
    let ty = mysql_arithmetic(&mut call, function)?;
    call.finish(function, ty)
}

fn difference(mut call: Call) -> Result<Expr, Failure> {
    let counts_dates = call.name == "datediff";
    let name = if counts_dates { "day".to_owned() } else { keyword(&mut call, 2)? };
    arity(&call, 2)?;
    instant(&mut call, 0).and(instant(&mut call, 1))?;
    if counts_dates {
        call.arguments.reverse();
        call.convert_all(&Type::Date)?;
    }
    let function = TimeFunction::Difference(unit(&call, &name)?);
    call.finish(Function::Time(function), Type::BIGINT)
}

fn epoch(mut call: Call) -> Result<Expr, Failure> {
    if call.arguments.is_empty() {
        let ty = Type::Timestamp { digits: 0, zoned: false };
        call.arguments.push(Expr { kind: ExprKind::Clock(Moment::Statement), ty });
    }
    arity(&call, 1)?;
    let ty = match dated(&mut call, 0)?.scale() {
        0 => Type::BIGINT,
        scale => Type::Decimal { precision: None, scale: Some(scale) },
    };
    call.finish(Function::Time(TimeFunction::Epoch), ty)
}

fn from_epoch(mut call: Call) -> Result<Expr, Failure> {
    let digits = match call.types()[..] {
        [_, _] => {
            let (server, pattern) = (call.server, call.arguments.remove(1));
            return super::call("date_format", vec![from_epoch(call)?, pattern], server);
        }
        [Type::Int { .. } | Type::Unknown] => 0,
        [Type::Decimal { scale: Some(scale @ ..=6), .. }] => scale as u8,
        _ => return Err(call.no_match()),
    };
    call.finish(Function::Time(TimeFunction::FromEpoch), Type::Timestamp { digits, zoned: false })
}

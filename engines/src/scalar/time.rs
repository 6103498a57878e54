//! Computing with dates, times and intervals. Every session's time zone is UTC.

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use jiff::civil::{Date, DateTime};
use jiff::{SignedDuration, Span};
use simdb_models::profile::Server;
use simdb_models::sql::{Function, TimeFunction};
use simdb_models::value::{Decimal, EPOCH, Float, Interval, Type, Unit, Value, clock_micros};

use super::mysql_cast::MAX_TIME_MICROS;
use super::number::{divided_by_zero, exact};
use super::{Computed, Rules, calendar, time_patterns, unknown_arguments};

const DAY: i64 = Interval::DAY_MICROS;

pub(super) fn is_temporal(value: &Value) -> bool {
    value.as_datetime().is_some()
        || as_interval(value).is_some()
        || matches!(value, Value::Infinity { .. })
}

/// An interval, or a time of day as the time since midnight.
pub(super) fn as_interval(value: &Value) -> Option<Interval> {
    match *value {
        Value::Interval(interval) => Some(interval),
        Value::Time { micros, .. } => Some(Interval { micros, ..Interval::default() }),
        _ => None,
    }
}

/// An instant as a value of a type. Years before 1 and after 9999 are not modelled.
pub(super) fn instant(at: DateTime, ty: &Type) -> Option<Value> {
    match *ty {
        _ if at.year() < 1 => None,
        Type::Date => Some(Value::Date(at.date())),
        Type::Timestamp { digits, zoned } => Some(Value::Timestamp { at, digits, zoned }),
        Type::Time { digits } => Some(Value::Time { micros: clock_micros(at), digits }),
        _ => None,
    }
}

/// Keeps so many digits of a second's fraction. MariaDB cuts the rest off, and the others round.
pub(super) fn fit_fraction(micros: i64, digits: u16, server: Server) -> i64 {
    let step = 10i64.pow(6 - u32::from(digits));
    let half = if server == Server::Mariadb { 0 } else { step / 2 };
    (micros + half * micros.signum()) / step * step
}

/// The same for an instant. PostgreSQL rounds the time since 2000, so before that a half goes down.
pub(super) fn fit_instant(at: DateTime, digits: u16, server: Server) -> Option<DateTime> {
    let origin = if server.is_postgres() { Date::constant(2000, 1, 1) } else { at.date() };
    let micros = fit_fraction(micros_between(origin.into(), at), digits, server);
    after(origin.into(), micros)
}

pub(super) fn micros_between(from: DateTime, to: DateTime) -> i64 {
    to.duration_since(from).as_micros() as i64
}

pub(super) fn after(at: DateTime, micros: i64) -> Option<DateTime> {
    at.checked_add(SignedDuration::from_micros(micros)).ok()
}

/// Months first, stopping at the month's last day; then days, and then the time.
fn shifted(at: DateTime, by: Interval) -> Option<DateTime> {
    let at = at.checked_add(Span::new().try_months(by.months).ok()?).ok()?;
    after(at, i64::from(by.days).checked_mul(DAY)?.checked_add(by.micros)?)
}

fn negated(interval: Interval) -> Option<Interval> {
    let Interval { months, days, micros } = interval;
    Some(Interval {
        months: months.checked_neg()?,
        days: days.checked_neg()?,
        micros: micros.checked_neg()?,
    })
}

/// An operator whose first argument is a date, a time or an interval.
pub(super) fn arithmetic(
    rules: Rules,
    function: Function,
    arguments: &[Value],
    ty: &Type,
) -> Computed {
    let interval = as_interval(&arguments[0]);
    let scaled = |scale: fn(f64, f64) -> f64| {
        let number = arguments[1].as_float()?;
        interval?.scaled(|field| scale(field, number)).map(Value::Interval)
    };
    let result = match function {
        Function::Negate => interval.and_then(negated).map(Value::Interval),
        Function::Multiply => scaled(|field, factor| field * factor),
        Function::Divide if arguments[1].truth() == Some(false) => return divided_by_zero(rules),
        Function::Divide => scaled(|field, divisor| field / divisor),
        _ if matches!(arguments[0], Value::Infinity { .. }) => {
            ty.has_date().then(|| arguments[0].clone())
        }
        // MySQL's TIME is a length, and does not wrap round at midnight.
        _ if matches!(ty, Type::Time { .. }) && !rules.server.is_postgres() => {
            let sum =
                sum(&arguments[0], &arguments[1], function == Function::Subtract, &Type::Interval);
            let micros = sum.as_ref().and_then(as_interval).map(|it| it.micros);
            let micros = micros.filter(|micros| micros.abs() <= MAX_TIME_MICROS);
            micros.map(|micros| Value::Time { micros, digits: ty.scale() as u8 })
        }
        _ => sum(&arguments[0], &arguments[1], function == Function::Subtract, ty),
    };
    // Short of the year 10000 on the way up, MySQL always has an answer.
    let step = arguments.get(1).and_then(as_interval).map_or(0, Interval::length);
    if result.is_none() && !rules.server.is_postgres() && (step > 0) == (function == Function::Add)
    {
        return rules.warn(
            "1441",
            "Datetime function: datetime field overflow".to_owned(),
            Value::Null,
        );
    }
    result.ok_or_else(|| unknown_arguments(function, arguments, rules.server))
}

fn sum(left: &Value, right: &Value, subtracts: bool, ty: &Type) -> Option<Value> {
    if let (Some(left), Some(right)) = (left.as_datetime(), right.as_datetime()) {
        let micros = micros_between(right, left);
        return Some(match ty {
            Type::Interval => Value::Interval(Interval {
                months: 0,
                days: (micros / DAY) as i32,
                micros: micros % DAY,
            }),
            _ => Value::Int(micros / DAY),
        });
    }
    let days =
        || Some(Interval { days: right.as_integer()?.try_into().ok()?, ..Interval::default() });
    let step = as_interval(right).or_else(days)?;
    let step = if subtracts { negated(step)? } else { step };
    match (left.as_datetime(), ty) {
        (Some(at), _) => instant(shifted(at, step)?, ty),
        (None, &Type::Time { digits }) => Some(Value::Time {
            micros: as_interval(left)?.plus(step)?.micros.rem_euclid(DAY),
            digits,
        }),
        (None, _) => as_interval(left)?.plus(step).map(Value::Interval),
    }
}

pub(super) fn call(
    rules: Rules,
    function: TimeFunction,
    arguments: &[Value],
    ty: &Type,
) -> Computed {
    let server = rules.server;
    let (first, at) = (&arguments[0], arguments[0].as_datetime());
    let whole = |number: i16| self::number(number.into(), 0, ty);
    let pattern = || arguments[1].as_str().unwrap_or_default();
    let time_of = |micros: i64| {
        let value = Value::Time {
            micros: micros.clamp(-MAX_TIME_MICROS, MAX_TIME_MICROS),
            digits: ty.scale() as u8,
        };
        (micros.abs() <= MAX_TIME_MICROS || !rules.writing && ty.scale() == 0).then_some(value)
    };
    match function {
        TimeFunction::Make => return calendar::make(arguments, ty),
        TimeFunction::Parse => {
            return time_patterns::parse(rules, first.as_str().unwrap_or_default(), pattern(), ty);
        }
        _ => {}
    }
    let compute = || match function {
        TimeFunction::Interval(Unit::Second) if matches!(first, Value::Decimal(_)) => {
            Some(Value::Interval(Interval { micros: exact_micros(first)?, ..Interval::default() }))
        }
        TimeFunction::Interval(unit) => {
            let count = first.as_integer().filter(|count| count.abs() < 1 << 53)? as f64;
            unit.interval().scaled(|field| field * count).map(Value::Interval)
        }
        TimeFunction::Extract(unit) => {
            extract(first, unit, server).and_then(|(n, scale)| number(n, scale, ty))
        }
        TimeFunction::Epoch => epoch(first, ty, server),
        TimeFunction::FromEpoch => {
            let micros = match first {
                // Source: PostgreSQL, `float8_timestamptz`, which rounds the time since 2000.
                Value::Float(seconds) => {
                    ((seconds.get() - 946_684_800.0) * 1e6).round_ties_even() as i128
                        + 946_684_800_000_000
                }
                _ => exact_micros(first)
                    .filter(|it| (0..i64::from(i32::MAX) * 1_000_000).contains(it))?
                    .into(),
            };
            instant(after(EPOCH, micros.try_into().ok()?)?, ty)
        }
        TimeFunction::DayOfWeek(sunday) => {
            number(i64::from(at?.weekday().to_sunday_zero_offset()) + i64::from(sunday), 0, ty)
        }
        TimeFunction::Truncate(unit) => instant(truncated(at?, unit)?, ty),
        TimeFunction::Difference(unit) => {
            Some(Value::Int(difference(at?, arguments[1].as_datetime()?, unit)))
        }
        TimeFunction::IsoDayOfWeek(monday) => {
            whole(i16::from(at?.weekday().to_monday_zero_offset()) + i16::from(monday))
        }
        TimeFunction::DayOfYear => whole(at?.day_of_year()),
        TimeFunction::IsoYear => whole(at?.iso_week_date().year()),
        TimeFunction::Week { with_year } => {
            let mode = arguments[1].as_integer()? as u8 | if with_year { 2 } else { 0 };
            let (year, week) = calendar::mysql_week(at?.date(), mode);
            Some(Value::Int(if with_year { year * 100 + week } else { week }))
        }
        TimeFunction::LastDay => Some(Value::Date(at?.date().last_of_month())),
        TimeFunction::Age => Some(Value::Interval(calendar::age(at?, arguments[1].as_datetime()?))),
        TimeFunction::Justify { hours, days } => {
            calendar::justified(as_interval(first)?, hours, days).map(Value::Interval)
        }
        TimeFunction::Bin => {
            let stride = as_interval(first).filter(|it| it.months == 0)?.length();
            let stride = i64::try_from(stride).ok().filter(|it| *it > 0)?;
            let (at, origin) = (arguments[1].as_datetime()?, arguments[2].as_datetime()?);
            instant(after(at, -micros_between(origin, at).rem_euclid(stride))?, ty)
        }
        TimeFunction::Format if server.is_postgres() => time_patterns::to_char(first, pattern()),
        TimeFunction::Format => time_patterns::date_format(at?, pattern()),
        TimeFunction::TimeBetween => time_of(match (at, arguments[1].as_datetime()) {
            (Some(to), Some(from)) => micros_between(from, to),
            _ => as_interval(first)?.micros - as_interval(&arguments[1])?.micros,
        }),
        TimeFunction::AddTime { subtracts } => {
            let step = as_interval(&arguments[1])?.micros * if subtracts { -1 } else { 1 };
            at.map_or_else(
                || time_of(as_interval(first)?.micros + step),
                |at| instant(after(at, step)?, ty),
            )
        }
        TimeFunction::FromSeconds => time_of(exact_micros(first)?),
        TimeFunction::ToSeconds => {
            number(at.map(clock_micros).or(as_interval(first).map(|it| it.micros))?, 6, ty)
        }
        TimeFunction::Make | TimeFunction::Parse | TimeFunction::Overlaps => None,
    };
    compute().ok_or_else(|| unknown_arguments(function, arguments, server))
}

/// Whether two periods share an instant. Each includes its start, and not its end. Source:
/// PostgreSQL, `overlaps_timestamp`.
pub(super) fn overlaps(ends: &[Value]) -> Value {
    let order = |left: &&Value, right: &&Value| {
        left.is_null().cmp(&right.is_null()).then(left.compare(right, Default::default()))
    };
    let mut periods = [[&ends[0], &ends[1]], [&ends[2], &ends[3]]];
    periods.iter_mut().for_each(|period| period.sort_by(order));
    periods.sort_by(|one, other| order(&one[0], &other[0]));
    let [[start, end], [later_start, later_end]] = periods;
    let starts_together = order(&start, &later_start).is_eq();
    match (end.is_null() || later_start.is_null(), later_end.is_null()) {
        (false, _) if !starts_together && order(&later_start, &end).is_lt() => Value::Bool(true),
        (false, false) => Value::Bool(starts_together),
        _ => Value::Null,
    }
}

/// Seconds as microseconds, unless they have more digits than that.
fn exact_micros(seconds: &Value) -> Option<i64> {
    let micros = exact(seconds)? * BigDecimal::from(1_000_000);
    (micros.with_scale_round(0, RoundingMode::Down) == micros).then(|| micros.to_i64())?
}

/// `digits` with the point `scale` places from its end, as a value of a type.
fn number(digits: i64, scale: i64, ty: &Type) -> Option<Value> {
    let decimal = Decimal::new(BigDecimal::new(digits.into(), scale))?;
    match *ty {
        Type::Float { bits } => {
            Float::new(Value::Decimal(decimal).as_float()?, bits).map(Value::Float)
        }
        Type::Decimal { scale: Some(scale), .. } => Some(Value::Decimal(decimal.rounded(scale))),
        Type::Decimal { .. } => Some(Value::Decimal(decimal)),
        _ => Some(Value::Int(digits / 10i64.pow(scale as u32))),
    }
}

/// A field as digits and their scale.
fn extract(value: &Value, unit: Unit, server: Server) -> Option<(i64, i64)> {
    let at = value.as_datetime();
    if unit >= Unit::Day {
        let field = match (unit, at, value) {
            (Unit::Year, Some(at), _) => at.year().into(),
            (Unit::Quarter, Some(at), _) => (i32::from(at.month()) + 2) / 3,
            (Unit::Month, Some(at), _) => at.month().into(),
            (Unit::Week, Some(at), _) if server.is_postgres() => at.iso_week_date().week().into(),
            (Unit::Day, Some(at), _) => at.day().into(),
            (Unit::Year, _, Value::Interval(interval)) => interval.months / 12,
            (Unit::Month, _, Value::Interval(interval)) => interval.months % 12,
            (Unit::Day, _, Value::Interval(interval)) => interval.days,
            _ => return None,
        };
        return Some((field.into(), 0));
    }
    if server.is_postgres() && matches!(value, Value::Date(_)) {
        return None;
    }
    let micros = at.map(clock_micros).or_else(|| Some(as_interval(value)?.micros))?;
    if micros < 0 && !server.is_postgres() {
        return None;
    }
    let [second, minute, hour] =
        [Unit::Second, Unit::Minute, Unit::Hour].map(|unit| unit.interval().micros);
    Some(match unit {
        Unit::Hour => (micros / hour, 0),
        Unit::Minute => (micros % hour / minute, 0),
        Unit::Second => (micros % minute, 6),
        Unit::Millisecond => (micros % minute, 3),
        _ => (micros % if server.is_postgres() { minute } else { second }, 0),
    })
}

fn epoch(value: &Value, ty: &Type, server: Server) -> Option<Value> {
    let Some(at) = value.as_datetime() else {
        // Here a year has 365.25 days, and any other month 30.
        let interval = as_interval(value)?;
        let leap = i128::from(interval.months / 12) * i128::from(21 * DAY / 4);
        return number((interval.length() + leap).try_into().ok()?, 6, ty);
    };
    let micros = micros_between(EPOCH, at);
    match value {
        _ if !server.is_postgres() && !(1..i32::MAX.into()).contains(&(micros / 1_000_000)) => None,
        Value::Date(_) => number(micros / 1_000_000, 0, ty),
        _ => number(micros, 6, ty),
    }
}

fn truncated(at: DateTime, unit: Unit) -> Option<DateTime> {
    let (date, one) = (at.date(), unit.interval());
    match unit {
        Unit::Year | Unit::Quarter | Unit::Month => {
            let month = date.month() - (date.month() - 1) % one.months as i8;
            Date::new(date.year(), month, 1).ok().map(DateTime::from)
        }
        Unit::Week => after(date.into(), -DAY * i64::from(date.weekday().to_monday_zero_offset())),
        _ => after(at, -(clock_micros(at) % one.length() as i64)),
    }
}

/// Source: MySQL, `Item_func_timestamp_diff`.
fn difference(from: DateTime, to: DateTime, unit: Unit) -> i64 {
    let one = unit.interval();
    if one.months == 0 {
        return micros_between(from, to) / one.length() as i64;
    }
    if to < from {
        return -difference(to, from, unit);
    }
    let month = |at: DateTime| i64::from(at.year()) * 12 + i64::from(at.month());
    let is_short = (to.day(), to.time()) < (from.day(), from.time());
    (month(to) - month(from) - i64::from(is_short)) / i64::from(one.months)
}

//! Computing with the fields of the calendar: years, months, weeks and days.

use jiff::civil::{Date, DateTime};
use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::sql::TimeFunction;
use simdb_models::value::{Interval, Type, Value, clock_micros};

use super::{Computed, time, unknown_arguments};

const DAY: i64 = Interval::DAY_MICROS;

/// PostgreSQL's `make_date`, `make_time`, `make_timestamp` and `make_interval`.
pub(super) fn make(arguments: &[Value], ty: &Type) -> Computed {
    let unknown = || unknown_arguments(TimeFunction::Make, arguments, Postgres);
    let out_of_range = |what| Failure::sql("22008", format!("{what} out of range"));
    let field = |position: usize| arguments[position].as_integer().unwrap_or(0) as i64;
    let seconds = arguments[arguments.len() - 1]
        .as_float()
        .filter(|it| it.abs() < 9e12)
        .ok_or_else(unknown)?;
    let clock = |hours: usize| {
        let whole = (field(hours) * 60 + field(hours + 1)).checked_mul(60_000_000)?;
        whole.checked_add((seconds * 1e6).round_ties_even() as i64)
    };
    let time_of_day = |hours: usize| {
        let fits = field(hours) >= 0
            && (0..60).contains(&field(hours + 1))
            && (0.0..=60.0).contains(&seconds);
        clock(hours)
            .filter(|micros| fits && *micros <= DAY)
            .ok_or_else(|| out_of_range("time field value"))
    };
    match ty {
        Type::Interval => {
            let (months, days) = (field(0) * 12 + field(1), field(2) * 7 + field(3));
            let made = || {
                Some(Interval {
                    months: months.try_into().ok()?,
                    days: days.try_into().ok()?,
                    micros: clock(4)?,
                })
            };
            made().map(Value::Interval).ok_or_else(unknown)
        }
        Type::Time { .. } => Ok(Value::Time { micros: time_of_day(0)?, digits: 6 }),
        _ if !(0..=9999).contains(&field(0)) => Err(unknown()),
        _ => {
            let date = || {
                Date::new(field(0) as i16, field(1).try_into().ok()?, field(2).try_into().ok()?)
                    .ok()
            };
            let date =
                date().filter(|_| field(0) > 0).ok_or_else(|| out_of_range("date field value"))?;
            let micros = if *ty == Type::Date { 0 } else { time_of_day(3)? };
            time::after(date.into(), micros)
                .and_then(|at| time::instant(at, ty))
                .ok_or_else(unknown)
        }
    }
}

/// Subtracts field by field, and borrows a month as long as the earlier date's. Source: `timestamp_age`.
pub(super) fn age(later: DateTime, earlier: DateTime) -> Interval {
    if later < earlier {
        let Interval { months, days, micros } = age(earlier, later);
        return Interval { months: -months, days: -days, micros: -micros };
    }
    let month = |at: DateTime| i32::from(at.year()) * 12 + i32::from(at.month());
    let micros = clock_micros(later) - clock_micros(earlier);
    let days = i32::from(later.day() - earlier.day()) - i32::from(micros < 0);
    Interval {
        months: month(later) - month(earlier) - i32::from(days < 0),
        days: if days < 0 { days + i32::from(earlier.days_in_month()) } else { days },
        micros: micros.rem_euclid(DAY),
    }
}

/// Carries 24 hours into a day, or 30 days into a month, so that those fields have one sign.
pub(super) fn justified(interval: Interval, hours: bool, days: bool) -> Option<Interval> {
    let (day, month) = (i128::from(DAY), 30 * i128::from(DAY));
    let mut rest = Interval {
        months: if days { 0 } else { interval.months },
        days: 0,
        micros: if hours { 0 } else { interval.micros },
    };
    let mut carried = interval.length() - rest.length();
    if days {
        (rest.months, carried) = ((carried / month).try_into().ok()?, carried % month);
    }
    rest.days = (carried / day).try_into().ok()?;
    rest.micros += (carried % day) as i64;
    Some(rest)
}

/// The year and the number of a date's week, in one of the eight modes of WEEK. Source: `calc_week`.
pub(super) fn mysql_week(date: Date, mode: u8) -> (i64, i64) {
    let (from_monday, spans_years) = (mode & 1 != 0, mode & 2 != 0);
    // Week 1 is either the first whole week, or the first with four days in the year.
    let must_be_whole = from_monday == (mode & 4 != 0);
    let weekday = date.weekday();
    let weekday =
        if from_monday { weekday.to_monday_zero_offset() } else { weekday.to_sunday_zero_offset() };
    // That day of the week decides which year the week is in.
    let deciding =
        i64::from(date.day_of_year()) - 1 - i64::from(weekday) + if must_be_whole { 0 } else { 3 };
    let year = i64::from(date.year());
    let length = |year: i64| 365 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
    match deciding {
        ..0 if spans_years => (year - 1, (deciding + length(year - 1)) / 7 + 1),
        ..0 => (year, 0),
        _ if spans_years && deciding >= length(year) => (year + 1, 1),
        _ => (year, deciding / 7 + 1),
    }
}

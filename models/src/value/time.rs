//! Dates, times and intervals, and how they are written.
//!
//! Servers read dozens of formats. The model reads ISO 8601 and its close relatives, and tells text
//! that no server reads from text that it merely does not know.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, datetime};

use super::numeric_prefix;

/// What `now()` always gives, in UTC. With a clock, no two schedules would reach the same state.
pub const NOW: DateTime = datetime(2027, 1, 1, 0, 0, 0, 0);

/// Where Unix time starts.
pub const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// A length of time. Months and days have no fixed length, so they are kept apart from the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Interval {
    /// Whole months. A year is twelve.
    pub months: i32,
    /// Whole days. A week is seven.
    pub days: i32,
    /// The hours, minutes and seconds, in microseconds. They may add up to more than a day.
    pub micros: i64,
}

/// A unit of time, as in `INTERVAL 3 DAY` or `EXTRACT(day FROM …)`, shortest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    /// The finest unit that any of the servers keeps.
    Microsecond,
    /// A thousand microseconds.
    Millisecond,
    /// The unit of a bare number in an interval.
    Second,
    /// 60 seconds, since there are no leap seconds.
    Minute,
    /// The longest unit that an [`Interval`] holds as microseconds.
    Hour,
    /// Always 24 hours, since every session is in UTC.
    Day,
    /// Seven days.
    Week,
    /// A month of the calendar, whose length depends on the date.
    Month,
    /// Three months.
    Quarter,
    /// Twelve months.
    Year,
}

/// Why text is not a date, a time or an interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadTime {
    /// A field is too large, as in February 30.
    OutOfRange,
    /// No server would read it, so it is the server's error.
    Garbage,
    /// A server might read it, but the model does not know how.
    UnknownFormat,
}

/// A date, with or without a time, as it was written.
#[derive(Clone, Copy, Debug)]
pub struct WrittenTime {
    /// The date and the time before any zone is applied. A date alone stands for its midnight.
    pub local: DateTime,
    /// The zone in seconds east of Greenwich, if one was written.
    pub offset: Option<i32>,
    /// How many digits of the second's fraction were written.
    pub digits: u8,
}

impl Unit {
    /// Reads a unit's name, plural or abbreviation, in any letter case.
    pub fn parse(name: &str) -> Option<Unit> {
        Some(match name.to_ascii_lowercase().as_str() {
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" => Unit::Microsecond,
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" => Unit::Millisecond,
            "second" | "seconds" | "s" | "sec" | "secs" => Unit::Second,
            "minute" | "minutes" | "m" | "min" | "mins" => Unit::Minute,
            "hour" | "hours" | "h" | "hr" | "hrs" => Unit::Hour,
            "day" | "days" | "d" => Unit::Day,
            "week" | "weeks" | "w" => Unit::Week,
            "month" | "months" | "mon" | "mons" => Unit::Month,
            "quarter" => Unit::Quarter,
            "year" | "years" | "y" | "yr" | "yrs" => Unit::Year,
            _ => return None,
        })
    }

    /// One of this unit.
    pub fn interval(self) -> Interval {
        let (months, days, micros) = match self {
            Unit::Microsecond => (0, 0, 1),
            Unit::Millisecond => (0, 0, 1000),
            Unit::Second => (0, 0, SECOND),
            Unit::Minute => (0, 0, MINUTE),
            Unit::Hour => (0, 0, HOUR),
            Unit::Day => (0, 1, 0),
            Unit::Week => (0, 7, 0),
            Unit::Month => (1, 0, 0),
            Unit::Quarter => (3, 0, 0),
            Unit::Year => (12, 0, 0),
        };
        Interval { months, days, micros }
    }
}

impl Interval {
    /// The microseconds in a day of 24 hours.
    pub const DAY_MICROS: i64 = 24 * HOUR;

    /// The length by which intervals compare: in microseconds, with months of 30 days. Source:
    /// PostgreSQL, `interval_cmp_value`.
    pub fn length(self) -> i128 {
        let days = i128::from(self.months) * 30 + i128::from(self.days);
        days * i128::from(Interval::DAY_MICROS) + i128::from(self.micros)
    }

    /// Adds field to field, or gives `None` if one overflows.
    pub fn plus(self, other: Interval) -> Option<Interval> {
        Some(Interval {
            months: self.months.checked_add(other.months)?,
            days: self.days.checked_add(other.days)?,
            micros: self.micros.checked_add(other.micros)?,
        })
    }

    /// Scales each field. What is left of a month goes to the days, and of a day to the time.
    /// Source: PostgreSQL, `interval_mul`.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Option<Interval> {
        let to_micro = |number: f64| (number * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let spare_days = to_micro(months.fract() * 30.0);
        let spare_seconds = to_micro((days.fract() + spare_days.fract()) * 86_400.0);
        let days = days.trunc() + spare_days.trunc() + (spare_seconds / 86_400.0).trunc();
        let micros = (scale(self.micros as f64) + spare_seconds % 86_400.0 * 1e6).round_ties_even();
        let fits =
            months.abs().max(days.abs()) <= i32::MAX.into() && micros.abs() < i64::MAX as f64;
        fits.then_some(Interval { months: months as i32, days: days as i32, micros: micros as i64 })
    }

    /// Reads PostgreSQL's `1 day 2 hours`, `3 days 04:05:06`, `5 min ago` and `P1DT2H`. A bare number
    /// counts seconds.
    pub fn parse(text: &str) -> Result<Interval, BadTime> {
        let text = Interval::from_iso(text).unwrap_or_else(|| text.to_ascii_lowercase());
        let text = text.trim_ascii().trim_start_matches("@ ").replace("- ", "-").replace("+ ", "+");
        let (mut rest, sign) = text.strip_suffix(" ago").map_or((&*text, 1.0), |rest| (rest, -1.0));
        let mut total = Interval::default();
        let mut seen = Vec::new();
        loop {
            let (unit, part, after) =
                Interval::parse_part(rest).ok_or_else(|| unreadable(&text))?;
            if seen.contains(&unit) {
                return Err(BadTime::UnknownFormat);
            }
            seen.push(unit);
            let part = part.scaled(|field| field * sign);
            total = part.and_then(|part| total.plus(part)).ok_or(BadTime::UnknownFormat)?;
            rest = after.trim_ascii_start();
            if rest.is_empty() {
                return Ok(total);
            }
        }
    }

    /// ISO 8601's `P1DT2H` in the usual words.
    fn from_iso(text: &str) -> Option<String> {
        let fields = text.strip_prefix('P')?;
        let (date, time) = fields.split_once('T').unwrap_or((fields, ""));
        let is_made_of = |part: &str, units: &str| {
            part.chars().all(|it| it.is_ascii_digit() || "-.".contains(it) || units.contains(it))
                && (part.is_empty() || part.ends_with(|it| units.contains(it)))
        };
        let spaced =
            |part: &str| part.split_inclusive(char::is_uppercase).collect::<Vec<_>>().join(" ");
        let words = format!("{} {}", spaced(date).replace('M', "mon"), spaced(time));
        (is_made_of(date, "YMWD") && is_made_of(time, "HMS")).then(|| words.to_ascii_lowercase())
    }

    fn parse_part(text: &str) -> Option<(Unit, Interval, &str)> {
        let (word, after) = text.split_once(' ').unwrap_or((text, ""));
        if word.contains(':') {
            let micros = parse_clock(word).ok()?.0;
            return Some((Unit::Hour, Interval { micros, ..Interval::default() }, after));
        }
        let (number, rest) = numeric_prefix(text);
        let mut count: f64 = number.parse().ok().filter(|_| !number.contains('e'))?;
        let rest = rest.trim_ascii_start();
        let after = rest.trim_start_matches(|letter: char| letter.is_ascii_alphabetic());
        let name = if rest.is_empty() { "second" } else { &rest[..rest.len() - after.len()] };
        let unit = Unit::parse(name).filter(|unit| *unit != Unit::Quarter)?;
        let mut one = unit.interval();
        if unit == Unit::Year {
            (one, count) = (Unit::Month.interval(), (count * 12.0).round_ties_even());
        }
        Some((unit, one.scaled(|field| field * count)?, after))
    }
}

/// PostgreSQL's default style. Source: `EncodeInterval`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        let mut plus = "";
        let fields = [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")];
        for (count, unit) in fields.into_iter().filter(|(count, _)| *count != 0) {
            let sign = if count > 0 { plus } else { "" };
            parts.push(format!("{sign}{count} {unit}{}", if count == 1 { "" } else { "s" }));
            plus = if count < 0 { "+" } else { "" };
        }
        if self.micros != 0 || parts.is_empty() {
            let sign = if self.micros > 0 { plus } else { "" };
            parts.push(format!("{sign}{}", clock_text(self.micros, None)));
        }
        f.write_str(&parts.join(" "))
    }
}

impl WrittenTime {
    /// Reads `2030-01-31`, `2030/1/31` or `20300131`, then perhaps a time, and then a zone.
    pub fn parse(text: &str) -> Result<WrittenTime, BadTime> {
        let text = text.trim_ascii();
        let (day, rest) = text.split_once([' ', 'T']).unwrap_or((text, ""));
        let date = parse_date(day).ok_or_else(|| unreadable(text))??;
        let (clock, zone) = rest.split_at(rest.find(['+', '-', 'Z', 'U']).unwrap_or(rest.len()));
        let (micros, digits) = match clock.trim_ascii() {
            "" => (0, 0),
            clock => parse_clock(clock).map_err(|bad| match bad {
                BadTime::Garbage => BadTime::UnknownFormat,
                other => other,
            })?,
        };
        if micros >= Interval::DAY_MICROS {
            let is_midnight = micros == Interval::DAY_MICROS;
            return Err(if is_midnight { BadTime::UnknownFormat } else { BadTime::OutOfRange });
        }
        let offset = match zone {
            "" => None,
            zone => Some(parse_offset(zone).ok_or(BadTime::UnknownFormat)?),
        };
        let local = DateTime::from(date).saturating_add(SignedDuration::from_micros(micros));
        Ok(WrittenTime { local, offset, digits })
    }

    /// The same moment in UTC. Without a zone it is taken to be in UTC already.
    pub fn utc(self) -> DateTime {
        self.local.saturating_sub(SignedDuration::from_secs(self.offset.unwrap_or(0).into()))
    }
}

/// Text without a digit is no date, but for a few words that PostgreSQL knows.
fn unreadable(text: &str) -> BadTime {
    const WORDS: [&str; 7] =
        ["infinity", "epoch", "now", "today", "tomorrow", "yesterday", "allballs"];
    let text = text.to_ascii_lowercase();
    let readable = text.contains(|letter: char| letter.is_ascii_digit())
        || WORDS.iter().any(|word| text.contains(word));
    if readable { BadTime::UnknownFormat } else { BadTime::Garbage }
}

/// A field of one to `width` digits.
fn field(text: &str, width: usize) -> Option<i64> {
    let plain = text.len() <= width && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| plain)
}

fn parse_date(text: &str) -> Option<Result<Date, BadTime>> {
    let separator = if text.contains('/') { '/' } else { '-' };
    let (year, month, day) = match text.split(separator).collect::<Vec<_>>()[..] {
        [year, month, day] if year.len() == 4 => (year, month, day),
        [_] if text.len() == 8 => (text.get(..4)?, text.get(4..6)?, text.get(6..)?),
        _ => return None,
    };
    // MariaDB takes zero for any field, and the model has no such dates.
    let [year, month, day] = [(year, 4), (month, 2), (day, 2)]
        .map(|(text, width)| field(text, width).filter(|number| *number != 0));
    Some(Date::new(year? as i16, month? as i8, day? as i8).map_err(|_| BadTime::OutOfRange))
}

fn parse_offset(zone: &str) -> Option<i32> {
    if matches!(zone, "Z" | "UTC") {
        return Some(0);
    }
    let digits = zone.strip_prefix(['+', '-'])?;
    let compact = digits.split_at_checked(2).filter(|_| digits.len() == 4);
    let (hours, minutes) = digits.split_once(':').or(compact).unwrap_or((digits, "0"));
    let (hours, minutes) = (field(hours, 2)?, field(minutes, 2)?);
    let seconds = (hours < 14 && minutes < 60).then_some((hours * 60 + minutes) as i32 * 60)?;
    Some(if zone.starts_with('-') { -seconds } else { seconds })
}

/// Reads `[-]H:MM[:SS[.FFFFFF]]` into microseconds, and the number of digits in the fraction.
pub fn parse_clock(text: &str) -> Result<(i64, u8), BadTime> {
    let read = || {
        let text = text.trim_ascii();
        let (text, sign) = text.strip_prefix('-').map_or((text, 1), |text| (text, -1));
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let (hours, minutes, seconds) = match whole.split(':').collect::<Vec<_>>()[..] {
            [hours, minutes] if fraction.is_empty() => (hours, minutes, "0"),
            [hours, minutes, seconds] => (hours, minutes, seconds),
            _ => return None,
        };
        let micros = field(&format!("{fraction:0<6}"), 6)?;
        // PostgreSQL takes a leap second.
        let seconds = field(seconds, 2).filter(|seconds| *seconds != 60)?;
        Some((sign, field(hours, 6)?, field(minutes, 2)?, seconds, micros, fraction.len() as u8))
    };
    let (sign, hours, minutes, seconds, micros, digits) = read().ok_or_else(|| unreadable(text))?;
    if minutes >= 60 || seconds > 60 {
        return Err(BadTime::OutOfRange);
    }
    Ok((sign * (hours * HOUR + minutes * MINUTE + seconds * SECOND + micros), digits))
}

/// The microseconds since midnight.
pub fn clock_micros(at: DateTime) -> i64 {
    at.duration_since(at.date().into()).as_micros() as i64
}

/// `HH:MM:SS` and so many digits of the fraction, or without `digits` all but trailing zeros.
pub(super) fn clock_text(micros: i64, digits: Option<u8>) -> String {
    let sign = if micros < 0 { "-" } else { "" };
    let [hours, minutes, seconds, fraction] =
        [micros / HOUR, micros % HOUR / MINUTE, micros % MINUTE / SECOND, micros % SECOND]
            .map(i64::abs);
    let fraction = format!("{fraction:06}");
    let fraction = digits.map_or(fraction.trim_end_matches('0'), |n| &fraction[..n.into()]);
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{point}{fraction}")
}

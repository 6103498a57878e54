//! Writing and reading dates by a pattern: `to_char` and `to_date`, DATE_FORMAT and STR_TO_DATE.

use jiff::civil::{Date, DateTime};
use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::value::{Type, Value, clock_micros};

use super::calendar::mysql_week;
use super::{Computed, Rules, time};

/// The words of PostgreSQL's patterns that are modelled, each before those that it starts with.
const WORDS: [&str; 33] = [
    "YYYY", "IYYY", "YY", "MONTH", "MON", "MM", "MI", "MS", "US", "DDD", "DD", "DAY", "DY", "D",
    "HH24", "HH12", "HH", "SSSS", "SS", "AM", "PM", "IW", "ID", "WW", "Q", "TZH", "TZM", "TZ",
    "OF", "FF3", "FF6", "FX", "FM",
];

enum Piece<'a> {
    /// In capitals, and as it was written.
    Word(&'static str, &'a str),
    Text(&'a str),
}

/// `None` if it has a letter that is not quoted and is in none of the [`WORDS`].
fn pieces(mut pattern: &str) -> Option<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    while let Some(first) = pattern.chars().next() {
        let starts =
            |word: &&str| pattern.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let (piece, rest) = match (first, WORDS.into_iter().find(starts)) {
            ('"', _) => {
                pattern[1..].split_once('"').map(|(text, rest)| (Piece::Text(text), rest))?
            }
            (_, Some(word)) => {
                let (written, rest) = pattern.split_at(word.len());
                let is_name = ["Month", "Mon", "Day", "Dy"].contains(&written);
                let is_known = written == word || written == word.to_ascii_lowercase() || is_name;
                (is_known.then_some(Piece::Word(word, written))?, rest)
            }
            _ if first.is_ascii_alphabetic() => return None,
            _ => (Piece::Text(&pattern[..first.len_utf8()]), &pattern[first.len_utf8()..]),
        };
        pieces.push(piece);
        pattern = rest;
    }
    pieces
        .iter()
        .all(|piece| !matches!(piece, Piece::Text(text) if text.contains('\\')))
        .then_some(pieces)
}

/// Source: PostgreSQL, `DCH_to_char`.
pub(super) fn to_char(value: &Value, pattern: &str) -> Option<Value> {
    if pattern.is_empty() || matches!(value, Value::Infinity { .. }) {
        return Some(Value::Null);
    }
    let (at, interval) = (value.as_datetime(), time::as_interval(value));
    let micros = at.map(clock_micros).or(interval.map(|it| it.micros)).filter(|it| *it >= 0)?;
    let (hour, is_zoned) =
        (micros / 3_600_000_000, !matches!(value, Value::Timestamp { zoned: false, .. }));
    let (mut output, mut pads) = (String::new(), true);
    for piece in pieces(pattern)? {
        let (word, written) = match piece {
            Piece::Text(text) => ("", text),
            Piece::Word(word, written) => (word, written),
        };
        let number =
            |number: i64, width: usize| format!("{number:00$}", if pads { width } else { 0 });
        let name = |code: &str, width: usize| {
            let name =
                format!("{:1$}", at?.strftime(code).to_string(), if pads { width } else { 0 });
            Some(match written {
                _ if written == word => name.to_uppercase(),
                _ if written.starts_with(char::is_lowercase) => name.to_lowercase(),
                _ => name,
            })
        };
        output += &match word {
            "" => written.to_owned(),
            "FM" | "FX" => String::new(),
            "YYYY" => number(at?.year().into(), 4),
            "IYYY" => number(at?.iso_week_date().year().into(), 4),
            "YY" => number((at?.year() % 100).into(), 2),
            "MONTH" => name("%B", 9)?,
            "MON" => name("%b", 0)?,
            "DAY" => name("%A", 9)?,
            "DY" => name("%a", 0)?,
            "AM" | "PM" => name("%p", 0)?,
            "MM" => number(at?.month().into(), 2),
            "DDD" => number(at?.day_of_year().into(), 3),
            "DD" => number(
                at.map(|at| at.day().into())
                    .or(interval.map(|it| it.days))
                    .filter(|it| *it >= 0)?
                    .into(),
                2,
            ),
            "D" => number(at?.weekday().to_sunday_one_offset().into(), 1),
            "ID" => number(at?.weekday().to_monday_one_offset().into(), 1),
            "IW" => number(at?.iso_week_date().week().into(), 2),
            "WW" => number(((at?.day_of_year() - 1) / 7 + 1).into(), 2),
            "Q" => number(((at?.month() + 2) / 3).into(), 1),
            "HH24" => number(hour, 2),
            "HH12" | "HH" => number((hour + 11) % 12 + 1, 2),
            "MI" => number(micros / 60_000_000 % 60, 2),
            "SS" => number(micros / 1_000_000 % 60, 2),
            "SSSS" => number(micros / 1_000_000, 1),
            "MS" | "FF3" => format!("{:03}", micros / 1000 % 1000),
            "US" | "FF6" => format!("{:06}", micros % 1_000_000),
            "TZ" if is_zoned => at.map(|_| if written == word { "UTC" } else { "utc" })?.to_owned(),
            "TZ" => String::new(),
            "OF" | "TZH" if pads => at.map(|_| "+00")?.to_owned(),
            "TZM" => at.map(|_| "00")?.to_owned(),
            _ => return None,
        };
        pads = word != "FM";
    }
    Some(Value::text(output))
}

/// Source: MySQL, `make_date_time`.
pub(super) fn date_format(at: DateTime, pattern: &str) -> Option<Value> {
    let (mut letters, mut output) = (pattern.chars(), String::new());
    while let Some(letter) = letters.next() {
        let Some(code) = (letter == '%').then(|| letters.next()).flatten() else {
            output.push(letter);
            continue;
        };
        let usual = |code: &str| at.strftime(code).to_string();
        let week = |mode| mysql_week(at.date(), mode);
        output += &match code {
            'a' | 'b' | 'd' | 'H' | 'I' | 'j' | 'm' | 'p' | 'S' | 'T' | 'w' => {
                usual(&format!("%{code}"))
            }
            'c' => at.month().to_string(),
            'D' => {
                let endings = ["th", "st", "nd", "rd"];
                let ending = endings.get(at.day() as usize % 10).filter(|_| at.day() / 10 != 1);
                format!("{}{}", at.day(), ending.unwrap_or(&"th"))
            }
            'e' => at.day().to_string(),
            'f' => format!("{:06}", clock_micros(at) % 1_000_000),
            'h' => usual("%I"),
            'i' => usual("%M"),
            'k' => at.hour().to_string(),
            'l' => usual("%-I"),
            'M' => usual("%B"),
            'r' => usual("%I:%M:%S %p"),
            's' => usual("%S"),
            'U' => format!("{:02}", week(0).1),
            'u' => format!("{:02}", week(1).1),
            'V' => format!("{:02}", week(2).1),
            'v' => format!("{:02}", week(3).1),
            'W' => usual("%A"),
            'X' => format!("{:04}", week(2).0),
            'x' => format!("{:04}", week(3).0),
            'Y' => format!("{:04}", at.year()),
            'y' => format!("{:02}", at.year() % 100),
            // MariaDB's for the time zone.
            'z' | 'Z' => return None,
            other => other.to_string(),
        };
    }
    Some(if pattern.is_empty() { Value::Null } else { Value::text(output) })
}

/// Reads text that has a whole date, all in digits, with exactly the separators of the pattern.
pub(super) fn parse(rules: Rules, text: &str, pattern: &str, ty: &Type) -> Computed {
    let unknown = || Failure::unmodelled(format!("reading '{text}' by the pattern '{pattern}'"));
    let codes = [
        ("%Y", "YYYY"),
        ("%m", "MM"),
        ("%c", "MM"),
        ("%d", "DD"),
        ("%e", "DD"),
        ("%T", "%H:%i:%s"),
    ];
    let codes = codes.into_iter().chain([("%H", "HH24"), ("%i", "MI"), ("%s", "SS"), ("%S", "SS")]);
    let own = match rules.server {
        Server::Postgres => pattern.to_owned(),
        _ if format!(" {pattern}")
            .split('%')
            .any(|it| it.chars().skip(1).any(char::is_alphabetic)) =>
        {
            return Err(unknown());
        }
        _ => codes.fold(pattern.to_owned(), |pattern, (code, word)| pattern.replace(code, word)),
    };
    let [year, month, day, hour, minute, second] = read(text, &own).ok_or_else(unknown)?;
    let date = Date::new(year, month as i8, day as i8);
    match (
        date.and_then(|it| {
            it.at(0, 0, 0, 0)
                .with()
                .hour(hour as i8)
                .minute(minute as i8)
                .second(second as i8)
                .build()
        }),
        rules.server,
    ) {
        (Ok(at), _) => time::instant(at, ty).ok_or_else(unknown),
        (_, Server::Postgres) => {
            Err(Failure::sql("22008", format!("date/time field value out of range: \"{text}\"")))
        }
        (_, Server::Mysql) => {
            let message = format!("Incorrect datetime value: '{text}' for function str_to_date");
            rules.warn("1411", message, Value::Null)
        }
        _ => Err(unknown()),
    }
}

fn read(mut text: &str, pattern: &str) -> Option<[i16; 6]> {
    let mut fields = [None; 6];
    for piece in pieces(pattern)? {
        text = match piece {
            Piece::Text(separator) => text
                .strip_prefix(separator)
                .filter(|_| !separator.contains(|it: char| it.is_ascii_digit()))?,
            Piece::Word(word, _) => {
                let field =
                    ["YYYY", "MM", "DD", "HH24", "MI", "SS"].iter().position(|it| *it == word)?;
                let width = text
                    .bytes()
                    .take(if field == 0 { 4 } else { 2 })
                    .take_while(u8::is_ascii_digit)
                    .count();
                let number = text[..width]
                    .parse()
                    .ok()
                    .filter(|it| (field > 0 || width == 4) && (field > 2 || *it > 0))?;
                fields[field].replace(number).is_none().then_some(&text[width..])?
            }
        };
    }
    (text.is_empty() && fields[..3].iter().all(Option::is_some))
        .then(|| fields.map(|it| it.unwrap_or(0)))
}

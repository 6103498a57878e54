//! Functions on text. Positions count characters, from 1.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{Expr, TextFunction};
use simdb_models::value::{Collation, Type, Value};

use super::{Computed, Rules, hash, number_patterns, quoting, size, unknown_arguments};

/// The longest text that a function makes, in bytes.
const MAX_BYTES: usize = 1 << 20;
/// The most that a search compares: the length of the text times that of the pattern.
const MAX_COMPARISONS: usize = 1 << 26;

pub(super) fn call(
    rules: Rules,
    function: TextFunction,
    arguments: &[Value],
    call: &Expr,
) -> Computed {
    let server = rules.server;
    let needed = match function {
        TextFunction::Join | TextFunction::Format => &arguments[..1],
        _ => arguments,
    };
    if needed.iter().any(Value::is_null) {
        return Ok(Value::Null);
    }
    let arguments = Arguments { values: arguments, server };
    let (text, second) = (arguments.text(0), arguments.text(1));
    let collation = || call.operands()[0].ty.collation();
    let count = |count: usize| Ok(Value::Int(count as i64));
    let bytes = |position: usize| arguments.values[position].to_bytes(server).unwrap_or_default();
    let unknown = || unknown_arguments(function, arguments.values, server);
    let is_binary = |value: &Value| matches!(value, Value::Bytes(_));
    match function {
        TextFunction::Concat if call.ty == Type::BYTES => {
            let joined = Vec::from_iter((0..arguments.values.len()).flat_map(bytes));
            bounded(joined.len()).map(|()| Value::Bytes(joined.into()))
        }
        TextFunction::Like if is_binary(&arguments.values[0]) => {
            // Each byte is a character of its own.
            let widened =
                |at| Value::text(String::from_iter(bytes(at).into_iter().map(char::from)));
            let values = &Vec::from_iter((0..arguments.values.len()).map(widened));
            Arguments { values, server }.like(Collation::default())
        }
        TextFunction::Concat => join(arguments.values, "", server),
        TextFunction::Join => join(&arguments.values[1..], text, server),
        TextFunction::Like => arguments.like(collation()),
        TextFunction::LikeAnyCase => {
            arguments.like(Collation { ignores_case: true, ..collation() })
        }
        TextFunction::Lower if server.is_postgres() => {
            Ok(Value::text(collation().postgres_lower(text)))
        }
        TextFunction::Upper if server.is_postgres() => {
            Ok(Value::text(collation().postgres_upper(text)))
        }
        TextFunction::Lower => Ok(recased(text, char::to_lowercase)),
        TextFunction::Upper => Ok(recased(text, char::to_uppercase)),
        TextFunction::CharLength => count(text.chars().count()),
        TextFunction::ByteLength => {
            count(arguments.values[0].to_bytes(server).map_or(0, |bytes| bytes.len()))
        }
        TextFunction::Substring => arguments.substring(),
        TextFunction::Left | TextFunction::Right => {
            Ok(arguments.end(function == TextFunction::Left))
        }
        TextFunction::Position => arguments.position(collation()),
        TextFunction::Replace if second.is_empty() => Ok(Value::text(text)),
        TextFunction::Replace => {
            bounded(text.matches(second).count().saturating_mul(arguments.text(2).len()))?;
            Ok(Value::text(text.replace(second, arguments.text(2))))
        }
        TextFunction::Trim { start, end } => Ok(arguments.trim(start, end)),
        TextFunction::Pad { start } => arguments.pad(start),
        TextFunction::Repeat => {
            let times = size(arguments.number(1));
            bounded(text.len().saturating_mul(times)).map(|()| Value::text(text.repeat(times)))
        }
        TextFunction::Reverse => Ok(Value::text(text.chars().rev().collect::<String>())),
        TextFunction::SplitPart => arguments.split_part(),
        TextFunction::StartsWith => Ok(Value::Bool(text.starts_with(second))),
        TextFunction::Md5 => Ok(Value::text(hash::md5(&bytes(0)))),
        TextFunction::Sha(bits) => Ok(Value::Bytes(hash::sha2(&bytes(0), bits).into())),
        TextFunction::Hash => Ok(Value::Int((hash::hashtext(text, 0) as i32).into())),
        TextFunction::LongHash => {
            let seed = arguments.values[1].as_integer().ok_or_else(unknown)?;
            Ok(Value::Int(hash::hashtext(text, seed as i64)))
        }
        TextFunction::Format => quoting::format(text, &arguments.values[1..]),
        TextFunction::FormatNumber => {
            number_patterns::to_char(&arguments.values[0], second).ok_or_else(unknown)
        }
        TextFunction::QuoteName => quoting::name(text).map(Value::text),
        TextFunction::QuoteLiteral => Ok(Value::text(quoting::literal(text))),
        TextFunction::Encode => quoting::encode(&bytes(0), second).ok_or_else(unknown),
        TextFunction::Decode => quoting::decode(text, second).ok_or_else(unknown),
        TextFunction::Hex => {
            let digits = match (&arguments.values[0], &call.operands()[0].ty) {
                (Value::Int(number), Type::Int { bits: ..=32, .. }) if server.is_postgres() => {
                    format!("{:x}", *number as i32)
                }
                (value, _) => value
                    .as_integer()
                    .map_or_else(|| quoting::hex(&bytes(0)), |it| format!("{:x}", it as u64)),
            };
            if matches!(arguments.values[0], Value::Bit { .. })
                || !server.is_postgres() && !text.is_ascii()
            {
                return Err(unknown());
            }
            Ok(Value::text(if server.is_postgres() { digits } else { digits.to_uppercase() }))
        }
        TextFunction::UpToSeparator => Ok(Value::text(up_to(text, second, arguments.number(2)))),
        TextFunction::Compare => Ok(Value::Int(collation().compare(text, second) as i64)),
        TextFunction::FindInSet if format!("{text},{second},").contains(" ,") => Err(unknown()),
        TextFunction::FindInSet => count(place_in_list(text, second, collation())),
        TextFunction::Translate => {
            let replaced = |letter| match second.chars().position(|it| it == letter) {
                Some(at) => arguments.text(2).chars().nth(at),
                None => Some(letter),
            };
            Ok(Value::text(text.chars().filter_map(replaced).collect::<String>()))
        }
        TextFunction::Capitalize if text.is_ascii() => {
            let words = text.split_inclusive(|it: char| !it.is_ascii_alphanumeric());
            let words =
                words.map(|word| word[..1].to_ascii_uppercase() + &word[1..].to_ascii_lowercase());
            Ok(Value::text(words.collect::<String>()))
        }
        TextFunction::Code if text.is_ascii() || server.is_postgres() => {
            count(text.chars().next().map_or(0, |letter| letter as usize))
        }
        TextFunction::Character => {
            let letter = u32::try_from(arguments.number(0)).ok().and_then(char::from_u32);
            Ok(Value::text(letter.filter(|it| *it != '\0').ok_or_else(unknown)?.to_string()))
        }
        TextFunction::Capitalize | TextFunction::Code => Err(unknown()),
    }
}

/// All before the nth separator, or for a negative count all after the nth from the end.
fn up_to<'a>(text: &'a str, separator: &str, count: i64) -> &'a str {
    match count {
        _ if count == 0 || separator.is_empty() => "",
        1.. => {
            text.match_indices(separator).nth(size(count) - 1).map_or(text, |(at, _)| &text[..at])
        }
        _ => {
            let found = text
                .match_indices(separator)
                .collect::<Vec<_>>()
                .into_iter()
                .nth_back(size(count.unsigned_abs()) - 1);
            found.map_or(text, |(at, _)| &text[at + separator.len()..])
        }
    }
}

fn place_in_list(item: &str, list: &str, collation: Collation) -> usize {
    let place = list.split(',').position(|known| collation.compare(known, item).is_eq());
    place.filter(|_| !list.is_empty()).map_or(0, |at| at + 1)
}

/// Whether text matches a LIKE pattern.
pub(super) fn is_like(
    text: &str,
    pattern: &str,
    collation: Collation,
    server: Server,
) -> Result<bool, Failure> {
    let values = &[Value::text(text), Value::text(pattern)];
    Ok(Arguments { values, server }.like(collation)? == Value::Bool(true))
}

pub(super) fn bounded(bytes: usize) -> Result<(), Failure> {
    match bytes {
        ..=MAX_BYTES => Ok(()),
        _ => Err(Failure::unmodelled(format!("making text of more than {} MiB", MAX_BYTES >> 20))),
    }
}

/// Skips NULLs.
pub(super) fn join(values: &[Value], separator: &str, server: Server) -> Computed {
    let parts: Vec<String> = values.iter().filter_map(|value| value.to_text(server)).collect();
    bounded(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(Value::text(parts.join(separator)))
}

/// MySQL never turns one letter into two.
fn recased<I>(text: &str, change: fn(char) -> I) -> Value
where
    I: ExactSizeIterator<Item = char>,
{
    let one = |letter: char| match change(letter) {
        mut changed if changed.len() == 1 => changed.next().unwrap_or(letter),
        _ => letter,
    };
    Value::text(text.chars().map(one).collect::<String>())
}

/// The characters from `start` up to `end`, counted from 0.
fn slice(text: &str, start: i64, end: i64) -> Value {
    let (start, end) = (size(start), size(end));
    Value::text(text.chars().take(end).skip(start).collect::<String>())
}

#[derive(Clone, Copy)]
enum Wildcard {
    Letter(char),
    One,
    Any,
}

struct Arguments<'a> {
    values: &'a [Value],
    server: Server,
}

impl Arguments<'_> {
    fn optional_text(&self, position: usize) -> Option<&str> {
        self.values.get(position).and_then(Value::as_str)
    }

    fn text(&self, position: usize) -> &str {
        self.optional_text(position).unwrap_or_default()
    }

    /// Without one, a number larger than any length.
    fn number(&self, position: usize) -> i64 {
        const HUGE: i128 = 1 << 40;
        self.values.get(position).and_then(Value::as_integer).unwrap_or(HUGE).clamp(-HUGE, HUGE)
            as i64
    }

    fn length(&self) -> i64 {
        self.text(0).chars().count() as i64
    }

    /// Before position 1 PostgreSQL imagines more characters, and MySQL counts from the end.
    fn substring(&self) -> Computed {
        let (from, count) = (self.number(1), self.number(2));
        let start = match from {
            _ if self.server.is_postgres() && count < 0 => {
                return Err(Failure::sql("22011", "negative substring length not allowed"));
            }
            _ if self.server.is_postgres() || from > 0 => from - 1,
            _ if from == 0 || -from > self.length() => self.length(),
            _ => self.length() + from,
        };
        Ok(slice(self.text(0), start, start + count))
    }

    /// On PostgreSQL a negative count means all but so many.
    fn end(&self, left: bool) -> Value {
        let (length, count) = (self.length(), self.number(1));
        let count = if count < 0 && self.server.is_postgres() { length + count } else { count };
        if left {
            slice(self.text(0), 0, count)
        } else {
            slice(self.text(0), length - count, length)
        }
    }

    fn position(&self, collation: Collation) -> Computed {
        let (needle, haystack) = (self.text(0), self.text(1));
        let found = if self.server.is_postgres() || !collation.ignores_case {
            haystack.find(needle)
        } else if needle.is_ascii() && haystack.is_ascii() {
            haystack.to_ascii_lowercase().find(&needle.to_ascii_lowercase())
        } else {
            // Releases differ on a match whose length in bytes is not the needle's.
            let is_match = |part: &str| {
                Collation { ignores_trailing_spaces: false, ..collation }
                    .compare(part, needle)
                    .is_eq()
            };
            let lengths = |at: usize| {
                (0..=3 * needle.len() + 3)
                    .filter(move |length| haystack.get(at..at + length).is_some_and(is_match))
            };
            let is_short = haystack.len() * (needle.len() + 1).pow(2) < MAX_COMPARISONS >> 8;
            match is_short.then(|| (0..=haystack.len()).find(|at| lengths(*at).next().is_some())) {
                Some(found) if found.is_none_or(|at| lengths(at).eq([needle.len()])) => found,
                _ => {
                    return Err(unknown_arguments(
                        TextFunction::Position,
                        self.values,
                        self.server,
                    ));
                }
            }
        };
        Ok(Value::Int(found.map_or(0, |at| haystack[..at].chars().count() as i64 + 1)))
    }

    /// PostgreSQL removes any of the characters, and MySQL the whole string.
    fn trim(&self, start: bool, end: bool) -> Value {
        let (mut text, cut) = (self.text(0), self.optional_text(1).unwrap_or(" "));
        let is_cut = |letter: char| cut.contains(letter);
        let by_letter = self.server.is_postgres();
        if start {
            text = if by_letter {
                text.trim_start_matches(is_cut)
            } else {
                text.trim_start_matches(cut)
            };
        }
        if end {
            text =
                if by_letter { text.trim_end_matches(is_cut) } else { text.trim_end_matches(cut) };
        }
        Value::text(text)
    }

    fn pad(&self, start: bool) -> Computed {
        let (text, width, filler) =
            (self.text(0), self.number(1), self.optional_text(2).unwrap_or(" "));
        if !self.server.is_postgres() && (width < 0 || filler.is_empty()) {
            return Err(unknown_arguments(TextFunction::Pad { start }, self.values, self.server));
        }
        if width < self.length() {
            return Ok(slice(text, 0, width));
        }
        let missing = size(width - self.length());
        bounded(missing)?;
        let padding: String = filler.chars().cycle().take(missing).collect();
        Ok(Value::text(if start { padding + text } else { text.to_owned() + &padding }))
    }

    fn split_part(&self) -> Computed {
        let (text, separator) = (self.text(0), self.text(1));
        let parts = if separator.is_empty() { vec![text] } else { text.split(separator).collect() };
        let part = match self.number(2) {
            0 => return Err(Failure::sql("22023", "field position must not be zero")),
            position @ 1.. => parts.into_iter().nth(size(position) - 1),
            position => parts.into_iter().nth_back(size(position.unsigned_abs()) - 1),
        };
        Ok(Value::text(part.unwrap_or_default()))
    }

    /// LIKE matches letter by letter, so trailing spaces count under every collation.
    fn like(&self, collation: Collation) -> Computed {
        let pattern =
            self.pattern().filter(|pattern| pattern.len() * self.text(0).len() <= MAX_COMPARISONS);
        let pattern =
            pattern.ok_or_else(|| Failure::unmodelled("this LIKE pattern or its ESCAPE"))?;
        let is_same = |one: char, other: char| match self.server {
            Server::Postgres if one.is_ascii() && other.is_ascii() || !collation.ignores_case => {
                one == other || collation.ignores_case && one.eq_ignore_ascii_case(&other)
            }
            _ => collation
                .compare(one.encode_utf8(&mut [0; 4]), other.encode_utf8(&mut [0; 4]))
                .is_eq(),
        };
        // Whether the text so far matches the pattern up to each position.
        let mut reached = vec![false; pattern.len() + 1];
        let leading =
            pattern.iter().take_while(|wildcard| matches!(wildcard, Wildcard::Any)).count();
        reached[..=leading].fill(true);
        for letter in self.text(0).chars() {
            let mut before = std::mem::replace(&mut reached[0], false);
            for (position, wildcard) in pattern.iter().enumerate() {
                let now = match *wildcard {
                    Wildcard::Letter(wanted) => before && is_same(letter, wanted),
                    Wildcard::One => before,
                    Wildcard::Any => reached[position] || reached[position + 1],
                };
                before = std::mem::replace(&mut reached[position + 1], now);
            }
        }
        Ok(Value::Bool(reached[pattern.len()]))
    }

    fn pattern(&self) -> Option<Vec<Wildcard>> {
        let escape = match self.optional_text(2).unwrap_or("\\").chars().collect::<Vec<_>>()[..] {
            [] if self.server.is_postgres() => None,
            [escape] if !"%_".contains(escape) => Some(escape),
            _ => return None,
        };
        let (mut letters, mut pattern) = (self.text(1).chars(), Vec::new());
        while let Some(letter) = letters.next() {
            pattern.push(match letter {
                '%' => Wildcard::Any,
                '_' => Wildcard::One,
                _ if Some(letter) == escape => Wildcard::Letter(letters.next()?),
                _ => Wildcard::Letter(letter),
            });
        }
        Some(pattern)
    }
}

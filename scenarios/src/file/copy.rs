//! The rows of a dump's `COPY … FROM stdin`, as the INSERTs that write the same.
//!
//! ```text
//! COPY public.users (id, name) FROM stdin;
//! 1⇥ann                  a row a line, with tabs between its values
//! 2⇥\N                   NULL
//! \.
//! ```
//! Source: PostgreSQL, `CopyReadAttributesText`.

use std::fmt::Write;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::script::Sql;

/// An INSERT ends once it is this long, which is well within the limit on a statement.
const BYTES_AT_ONCE: usize = 1 << 20;

/// `command` runs from COPY to the line `\.`.
pub(super) fn inserts(command: &Span) -> Result<Vec<Sql>, Diagnostic> {
    let mut lines = command.text().split_inclusive('\n');
    let head = lines.next().unwrap_or_default();
    lines.next_back();
    let target = &head["copy".len()..head.to_ascii_lowercase().rfind("from").unwrap_or(head.len())];
    // COPY gives an identity column the value that it is given, even if that is GENERATED ALWAYS.
    let opening = format!("INSERT INTO {} OVERRIDING SYSTEM VALUE VALUES", target.trim());
    // A dump names the columns, unless the table has none. Then each row is an empty line.
    if !target.contains('(') && lines.clone().all(|line| line == "\n") && target.ends_with("  ") {
        let text = format!("INSERT INTO {} DEFAULT VALUES", target.trim());
        let insert =
            Sql { text, span: command.slice(0..head.trim_end().len()), variables: Vec::new() };
        return Ok(lines.map(|_| insert.clone()).collect());
    }
    let (mut inserts, mut at): (Vec<Sql>, _) = (Vec::new(), head.len());
    for line in lines {
        let values =
            line.trim_end_matches('\n').split('\t').map(literal).collect::<Option<Vec<_>>>();
        let place = || command.slice(at..at + line.len() - 1);
        let values = values
            .ok_or_else(|| Diagnostic::at(&place(), "an escape in this row gives no text"))?;
        let row = format!("({})", values.join(", "));
        match inserts.last_mut().filter(|last| last.text.len() < BYTES_AT_ONCE) {
            Some(last) => last.text += &format!(", {row}"),
            None => {
                let span = command.slice(0..head.trim_end().len());
                inserts.push(Sql { text: format!("{opening} {row}"), span, variables: Vec::new() });
            }
        }
        at += line.len();
    }
    Ok(inserts)
}

fn literal(field: &str) -> Option<String> {
    if field == "\\N" {
        return Some("NULL".to_owned());
    }
    let text = String::from_utf8(unescaped(field.as_bytes())?).ok()?.replace('\'', "''");
    if !text.contains(char::is_control) {
        return Some(format!("'{text}'"));
    }
    // Written out, a control character outlasts the printing and the reading of a scenario.
    let mut escaped = String::from("E'");
    for character in text.chars() {
        match character {
            '\0' => return None,
            '\\' => escaped += "\\\\",
            _ if character.is_ascii_control() => {
                write!(escaped, "\\x{:02x}", character as u8).ok()?
            }
            _ => escaped.push(character),
        }
    }
    Some(escaped + "'")
}

fn unescaped(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.split_off_first() {
        let (digits, most, radix) = match (byte, rest) {
            (b'\\', [b'0'..=b'7', ..]) => (rest, 3, 8),
            (b'\\', [b'x', digit, ..]) if digit.is_ascii_hexdigit() => (&rest[1..], 2, 16),
            (b'\\', _) => {
                let letter = *rest.split_off_first()?;
                let control = b"btnvfr".iter().position(|known| *known == letter);
                bytes.push(control.map_or(letter, |at| 8 + at as u8));
                continue;
            }
            _ => {
                bytes.push(byte);
                continue;
            }
        };
        let values = digits.iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
        let (length, value) =
            values.fold((0, 0), |(length, value), it| (length + 1, value * radix + it));
        bytes.push(value as u8);
        rest = &digits[length..];
    }
    Some(bytes)
}

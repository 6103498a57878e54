//! The lexical rules that sqlparser has otherwise than the servers: the comments that hold SQL for
//! some releases, and the escapes in strings.

use simdb_models::profile::{Profile, Server};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

/// The text with each `/*! … */` and `/*M! … */` as this server reads it: spaces stand in for the
/// marks of a comment that it runs, and for all of one that it skips.
pub(super) fn with_versioned_comments_resolved(text: String, profile: Profile) -> String {
    if profile.server().is_postgres() || !text.contains("/*") {
        return text;
    }
    let (mut bytes, mut at, mut is_open) = (text.into_bytes(), 0, false);
    while at < bytes.len() {
        let (length, is_blanked) = match &bytes[at..] {
            rest @ [b'\'' | b'"' | b'`', ..] => (quoted_length(rest), false),
            [b'*', b'/', ..] if is_open => {
                is_open = false;
                (2, true)
            }
            rest @ [b'/', b'*', ..] => {
                let end = rest[2..].windows(2).position(|pair| pair == b"*/");
                match (end, opening(rest, profile)) {
                    (None, _) => break,
                    (Some(_), Some((length, true))) => {
                        is_open = true;
                        (length, true)
                    }
                    (Some(end), versioned) => (end + 4, versioned.is_some()),
                }
            }
            _ => (1, false),
        };
        if is_blanked {
            bytes[at..at + length].fill(b' ');
        }
        at += length;
    }
    String::from_utf8(bytes).expect("only whole characters were replaced")
}

fn quoted_length(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != text[0] {
        at += if text[at] == b'\\' && text[0] != b'`' { 2 } else { 1 };
    }
    at + 1
}

/// The length of the mark that opens a versioned comment, and whether the server runs what follows.
/// Source: `MY_LEX_LONG_COMMENT`, in the `sql_lex.cc` of each.
fn opening(comment: &[u8], profile: Profile) -> Option<(usize, bool)> {
    let is_mariadb = profile.server() == Server::Mariadb;
    let is_for_mariadb = is_mariadb && comment.starts_with(b"/*M!");
    let rest = if is_for_mariadb { &comment[4..] } else { comment.strip_prefix(b"/*!")? };
    let digits = match rest.iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0..=4 => 0,
        6.. if is_mariadb || rest.get(6).is_some_and(u8::is_ascii_whitespace) => 6,
        _ => 5,
    };
    let wanted =
        rest[..digits].iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
    // A series stands for its latest patch release.
    let (major, minor) = profile.release().number();
    let own = u32::from(major) * 10_000 + u32::from(minor.unwrap_or(0)) * 100 + 99;
    // MariaDB parted from MySQL before 5.7, so it lacks what came later.
    let is_foreign = is_mariadb && !is_for_mariadb && (50_700..100_000).contains(&wanted);
    Some((comment.len() - rest.len() + digits, wanted <= own && !is_foreign))
}

/// The value of a MySQL string that is written with its quotes. `\%` and `\_` keep their backslash for
/// LIKE, and before any other letter it means nothing. Source: MySQL, `get_text`.
pub(super) fn unescaped(written: &str) -> String {
    let mut letters = written.chars().skip_while(|letter| !matches!(letter, '\'' | '"'));
    let (quote, mut value) = (letters.next(), String::new());
    while let Some(letter) = letters.next() {
        if Some(letter) == quote {
            value.extend(letters.next());
        } else if letter != '\\' {
            value.push(letter);
        } else {
            match letters.next() {
                Some('0') => value.push('\0'),
                Some('b') => value.push('\x08'),
                Some('n') => value.push('\n'),
                Some('r') => value.push('\r'),
                Some('t') => value.push('\t'),
                Some('Z') => value.push('\x1a'),
                Some(wildcard @ ('%' | '_')) => value.extend(['\\', wildcard]),
                other => value.extend(other),
            }
        }
    }
    value
}

/// The value of an `E'…'` that has the escape `\v`, which came in PostgreSQL 17.
pub(super) fn with_vertical_tabs(written: &str) -> Option<String> {
    if !written.contains(r"\v") {
        return None;
    }
    let parts = written.split(r"\\").map(|part| part.replace(r"\v", r"\013"));
    let octal = Vec::from_iter(parts).join(r"\\");
    match Tokenizer::new(&PostgreSqlDialect {}, &octal).tokenize().ok()?.pop()? {
        Token::EscapedStringLiteral(value) => Some(value),
        _ => None,
    }
}

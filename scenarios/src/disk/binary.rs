//! The raw bytes that `mysqldump` and `mariadb-dump` write for a binary column, which are no text.
//!
//! Both put them between quotes, and escape only what would end the string or the line. `mysqldump` puts
//! `_binary` before them. Here they become `X'…'`, which means the same to the server.

const INTRODUCER: &[u8] = b"_binary";

/// The file, with such strings in hexadecimal. Each line keeps its number.
pub(super) fn in_hexadecimal(file: &[u8]) -> Vec<u8> {
    let lines = || file.split_inclusive(|byte| *byte == b'\n');
    // In any other file, a string that is not UTF-8 is likely to be text in another encoding.
    let is_mariadbs =
        lines().any(|line| line.starts_with(b"-- MariaDB dump") || line.starts_with(b"/*M!999999"));
    let mut written = Vec::with_capacity(file.len());
    for line in lines() {
        match str::from_utf8(line) {
            Ok(_) => written.extend(line),
            Err(_) => add_line(line, is_mariadbs, &mut written),
        }
    }
    written
}

/// Appends one line of a dump, or one statement as a driver has written it.
pub(crate) fn add_line(mut rest: &[u8], needs_no_introducer: bool, written: &mut Vec<u8>) {
    let mut is_in_name = false;
    while let Some(&byte) = rest.first() {
        is_in_name ^= byte == b'`';
        let string = (byte == b'\'' && !is_in_name).then(|| string_at(rest));
        let (value, length) = string.unwrap_or((Vec::new(), 1));
        let is_binary = str::from_utf8(&value).is_err();
        let start = is_binary.then(|| written.trim_ascii_end().strip_suffix(INTRODUCER)).flatten();
        let start = start.map(<[u8]>::len);
        if is_binary && (start.is_some() || needs_no_introducer) {
            written.truncate(start.unwrap_or(written.len()));
            let digits: String = value.iter().map(|byte| format!("{byte:02X}")).collect();
            written.extend(format!("X'{digits}'").bytes());
        } else {
            written.extend(&rest[..length]);
        }
        rest = &rest[length..];
    }
}

/// The value of the string that `text` starts with, and its length as it is written. Source: MySQL,
/// `escape_string_for_mysql`.
fn string_at(text: &[u8]) -> (Vec<u8>, usize) {
    let (mut value, mut at) = (Vec::new(), 1);
    loop {
        let (byte, length) = match text[at..] {
            [b'\\', b'0', ..] => (0, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b'Z', ..] => (0x1a, 2),
            [b'\\', byte, ..] | [b'\'', byte @ b'\'', ..] => (byte, 2),
            [b'\'', ..] => return (value, at + 1),
            [byte, ..] => (byte, 1),
            // A quote that never closes takes the rest of the line.
            [] => return (Vec::new(), at),
        };
        value.push(byte);
        at += length;
    }
}

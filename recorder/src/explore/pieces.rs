//! Cuts a value into pieces, so that a time in a JSON document can be told from the counter beside it.

use simdb_models::value::{EPOCH, WrittenTime};

/// Stands for a drawn value. No text on PostgreSQL has this character.
pub const DRAWN: char = '\0';

const DATE: &str = "9999-99-99";
const UUID: &str = "ffffffff-ffff-ffff-ffff-ffffffffffff";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'t> {
    /// In microseconds since 1970.
    Time(i64),
    Uuid(&'t str),
    /// Letters and digits, with any `.` or `:` that stands between digits.
    Word(&'t str),
    Mark(char),
}

pub fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut all = Vec::new();
    while let Some(first) = text.chars().next() {
        let (piece, length) = match time_or_uuid(text) {
            Some(found) => found,
            None if first.is_alphanumeric() => {
                let length = word_length(text);
                (Piece::Word(&text[..length]), length)
            }
            None => (Piece::Mark(first), first.len_utf8()),
        };
        all.push(piece);
        text = &text[length..];
    }
    all
}

/// The text without its times and uuids.
pub fn skeleton(text: &str) -> String {
    let mut rest = String::new();
    for piece in pieces(text) {
        match piece {
            Piece::Time(_) | Piece::Uuid(_) => rest.push(DRAWN),
            Piece::Word(word) => rest.push_str(word),
            Piece::Mark(mark) => rest.push(mark),
        }
    }
    rest
}

/// Reads a number of seconds, milliseconds or microseconds since 1970, if it is near the present.
pub fn epoch(word: &str) -> Option<i64> {
    let number: f64 = word.parse().ok()?;
    let micros = [1e6, 1e3, 1.0].into_iter().map(|unit| number * unit);
    micros.map(|it| it.round() as i64).find(|it| (1 << 50..1 << 52).contains(it))
}

fn word_length(text: &str) -> usize {
    let ends = |&(at, next): &(usize, char)| {
        let joins_digits = matches!(next, '.' | ':')
            && text[..at].ends_with(|it: char| it.is_ascii_digit())
            && has_shape(&text[at + 1..], "9");
        !next.is_alphanumeric() && !joins_digits || time_or_uuid(&text[at..]).is_some()
    };
    text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)
}

/// The time or uuid with which the text starts, and its length.
fn time_or_uuid(text: &str) -> Option<(Piece<'_>, usize)> {
    if has_shape(text, UUID) {
        return Some((Piece::Uuid(&text[..UUID.len()]), UUID.len()));
    } else if !has_shape(text, DATE) {
        return None;
    }
    let mut length = DATE.len();
    let mut take = |shapes: &[&str]| {
        let shape = shapes.iter().find(|shape| has_shape(&text[length..], shape));
        shape.inspect(|shape| length += shape.len()).is_some()
    };
    if take(&[" 99:99:99", "T99:99:99"]) {
        take(&[".999999", ".99999", ".9999", ".999", ".99", ".9"]);
        take(&["+99:99", "-99:99", "+99", "-09", "-10", "-11", "Z"]);
    }
    let time = WrittenTime::parse(&text[..length]).ok()?.utc();
    Some((Piece::Time(time.duration_since(EPOCH).as_micros() as i64), length))
}

/// Whether the text starts like `shape`, where `9` is any digit and `f` any hex digit.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(own, wanted): (u8, u8)| match wanted {
        b'9' => own.is_ascii_digit(),
        b'f' => own.is_ascii_hexdigit(),
        _ => own == wanted,
    };
    text.len() >= shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

#[cfg(test)]
mod tests {
    use super::Piece::*;
    use super::*;

    #[test]
    fn times_and_uuids_are_found_wherever_they_stand() {
        let uuid = "0198c0de-0000-4000-8000-00000000abcd";
        assert_eq!(
            pieces(&format!("é1970-01-01T02:00:01.5+02:00;1.25 {uuid}")),
            [Word("é"), Time(1_500_000), Mark(';'), Word("1.25"), Mark(' '), Uuid(uuid)]
        );
        assert_eq!(skeleton("1970-01-02 2030-13-01"), "\0 2030-13-01");
        assert_eq!([epoch("1800000000.25"), epoch("18000")], [Some(1_800_000_000_250_000), None]);
    }
}

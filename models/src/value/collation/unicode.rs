//! The Unicode Collation Algorithm, which compares two strings by their letters, then by their
//! accents, and then by their case.
//!
//! The weights are those of the feruca crate. Printable ASCII, which is nearly all that a search
//! compares, takes a short cut that gives the same order.

use std::cmp::Ordering;

use feruca::{Collator, Locale, Tailoring};
use unicode_normalization::char::is_combining_mark;

use super::by_letter;

/// The last difference that counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Strength {
    Letters,
    Accents,
    Case,
}

/// A table of weights.
#[derive(Clone, Copy, PartialEq)]
pub enum Weights {
    Version4,
    Version5,
    Version9,
    Version14,
    Current,
    /// The root collation of CLDR.
    Icu,
}

/// What sorts before the digits, in order.
const OLD_SIGNS: &str = "\t\n\x0b\x0c\r `^_-,;:!?.'\"()[]{}@*/\\&#%+<=>|~$";
const SIGNS: &str = "\t\n\x0b\x0c\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";

/// It sorts after every other character.
const LAST: char = char::MAX;
/// It has no weight, and keeps its neighbours from being weighed as one.
const JOINER: char = '\u{34f}';

/// If it `pads`, the shorter text goes on with spaces.
pub fn compare(
    left: &str,
    right: &str,
    weights: Weights,
    strength: Strength,
    pads: bool,
) -> Ordering {
    if is_plain(left) && is_plain(right) {
        return compare_plain(left, right, weights, strength, pads);
    }
    let [left, right] = [left, right].map(|text| {
        let text = if pads { text.trim_end_matches(' ') } else { text };
        let mut respelt = String::new();
        text.chars().for_each(|letter| weights.respell(letter, &mut respelt));
        // NUL has no weight. It keeps feruca from sorting a prefix first when the rest has none.
        respelt + if pads { " " } else { "\0" }
    });
    let table =
        if weights == Weights::Icu { Tailoring::Cldr(Locale::Root) } else { Tailoring::Ducet };
    let mut collator = Collator::new(table, false, false);
    let mut order = |left: &str, right: &str| collator.collate(left, right);
    // feruca always compares all three levels. To stop at one, add the least weight of that level to
    // each string in turn. That tips the order only if the two were equal as far as that level.
    let least = match strength {
        Strength::Letters => "\t",
        Strength::Accents => &String::from_iter([JOINER, '\u{332}']),
        Strength::Case => return order(&left, &right),
    };
    match order(&left, &right) {
        Ordering::Less if order(&(left.clone() + least), &right).is_le() => Ordering::Less,
        Ordering::Greater if order(&left, &(right + least)).is_ge() => Ordering::Greater,
        _ => Ordering::Equal,
    }
}

fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'\t'..=b'\r' | b' '..=b'~'))
}

fn compare_plain(
    left: &str,
    right: &str,
    weights: Weights,
    strength: Strength,
    pads: bool,
) -> Ordering {
    let is_old = matches!(weights, Weights::Version4 | Weights::Version5);
    let signs = if is_old { OLD_SIGNS } else { SIGNS };
    let letters = by_letter(left, right, pads, |letter| match letter.is_ascii_alphanumeric() {
        true => u32::from(letter.to_ascii_lowercase()),
        false => signs.find(letter).unwrap_or_default() as u32,
    });
    match strength {
        Strength::Case => {
            letters.then_with(|| by_letter(left, right, pads, |it| it.is_ascii_uppercase().into()))
        }
        _ => letters,
    }
}

impl Weights {
    /// Writes text that has, in the current table, the place that this table gives the letter.
    fn respell(self, letter: char, text: &mut String) {
        use Weights::{Version4, Version5, Version9, Version14};
        let small = letter.to_lowercase().next().unwrap_or(letter);
        let mut after =
            |base: char, own: char| text.extend([base, LAST].into_iter().chain(unlisted(own)));
        match (self, small) {
            (Weights::Current | Weights::Icu, _) => text.push(letter),
            // Typographic quotes were signs of their own until version 16.
            (_, '‘'..='‛') => after('\'', letter),
            (_, '“'..='‟' | '〝'..='〟') => after('"', letter),
            (_, '׳' | '״') => after('׆', letter),
            (Version4 | Version5, '`') => after(' ', '0'),
            (Version4 | Version5, '^') => after(' ', '1'),
            // These were letters of their own, each after the one that it is made from.
            (Version4 | Version5, 'ї') => after('і', small),
            (Version4, 'æ' | 'ǣ' | 'ǽ') => after('a', 'æ'),
            (Version4, 'đ') => after('d', '0'),
            (Version4, 'ð') => after('d', '1'),
            (Version4, 'ħ') => after('h', small),
            (Version4, 'ł') => after('l', small),
            (Version4, 'ø' | 'ǿ') => after('o', 'ø'),
            (Version4, '\u{10000}'..) => text.push(char::REPLACEMENT_CHARACTER),
            // Version 5.2 has no emoji, and only MySQL's version 9 takes Hangul syllables apart.
            (Version5, '\u{1f300}'..='\u{1ffff}')
            | (Version4 | Version5 | Version14, '가'..='힣') => text.extend(unlisted(letter)),
            // MySQL does not swap a Thai or Lao vowel with the consonant after it.
            (Version4 | Version5 | Version9, 'เ'..='ไ' | 'ເ'..='ໄ') => {
                text.extend([letter, JOINER])
            }
            _ => text.push(letter),
        }
    }
}

/// Private characters that sort as this one would if no table listed it: late, and by code point.
fn unlisted(letter: char) -> impl Iterator<Item = char> {
    let code = u32::from(letter);
    [code >> 8, code & 0xff].into_iter().filter_map(|part| char::from_u32(0xf0000 + part))
}

/// The GNU C library passes over spaces and signs at first, so `ab` lies between `a b` and `a c`.
/// Source: `iso14651_t1_common`, as of glibc 2.28.
pub fn compare_as_glibc(left: &str, right: &str) -> Ordering {
    let counts = |letter: char| {
        letter.is_alphanumeric()
            || is_combining_mark(letter)
            || matches!(letter, '$' | '¢'..='¥' | '₠'..='₿')
    };
    let [own, other] = [left, right].map(|text| text.replace(|letter| !counts(letter), ""));
    compare(&own, &other, Weights::Current, Strength::Case, false).then_with(|| {
        by_letter(left, right, false, |letter| {
            u32::from(if counts(letter) { LAST } else { letter })
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cut_gives_the_order_of_the_algorithm() {
        let letters = || ('\t'..='\r').chain(' '..='~');
        let pairs = letters().flat_map(|left| letters().map(move |right| (left, right)));
        for (left, right) in pairs {
            for (weights, strength) in [
                (Weights::Version4, Strength::Letters),
                (Weights::Version9, Strength::Accents),
                (Weights::Icu, Strength::Case),
            ] {
                // A soft hyphen has no weight, and rules out the short cut.
                let order = |end| {
                    compare(
                        &format!("{left}x"),
                        &format!("{right}x{end}"),
                        weights,
                        strength,
                        false,
                    )
                };
                assert_eq!(order(""), order("\u{ad}"), "{left:?} and {right:?}");
            }
        }
    }
}

//! How text compares.
//!
//! A collation turns each character into a weight and compares the weights. Which characters are
//! equal decides what a unique index rejects, and their order decides which gap a key falls into.
//! Exact for ASCII and for accented Latin letters; other letters follow those by code point, and
//! other signs follow the signs of ASCII.

use std::cmp::Ordering;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::profile::Server;

/// The rules by which two strings are equal or in order. The default compares bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Collation {
    /// Whether `a` equals `A`.
    pub ignores_case: bool,
    /// Whether `e` equals `é`.
    pub ignores_accents: bool,
    /// Whether `'a'` equals `'a '`, which SQL calls PAD SPACE.
    pub ignores_trailing_spaces: bool,
    /// The order of the characters that still differ.
    pub alphabet: Alphabet,
}

/// The order of characters that differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Alphabet {
    /// By Unicode code point, as in PostgreSQL's `C` collation and in `utf8mb4_bin`.
    #[default]
    CodePoints,
    /// By the code point of the capital letter, as in `utf8mb4_general_ci`.
    Capitals,
    /// The Unicode Collation Algorithm up to 5.2, as in `utf8mb4_unicode_ci`.
    OldUnicode,
    /// The same from 9.0 on, as in the servers' defaults.
    Unicode,
    /// PostgreSQL's `jsonb`, where 1.0 equals 1.
    Json,
}

/// What sorts before the digits, in order.
const OLD_UNICODE_SIGNS: &str = "\t\n\x0b\x0c\r `^_-,;:!?.'\"()[]{}@*/\\&#%+<=>|~$";
const UNICODE_SIGNS: &str = "\t\n\x0b\x0c\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";

/// Letters that Unicode does not decompose, and what its collation algorithm takes them for.
const LIGATURES: [(char, &str); 7] =
    [('ß', "ss"), ('œ', "oe"), ('æ', "ae"), ('ø', "o"), ('ł', "l"), ('đ', "d"), ('ð', "d")];
/// Before 9.0, only so many of them.
const OLD_LIGATURES: usize = 2;

impl Collation {
    /// The collation of a literal, and of a column that names none.
    pub fn of(server: Server) -> Collation {
        match server {
            Server::Postgres => Collation::default(),
            Server::Mysql => Collation::insensitive(Alphabet::Unicode, false),
            Server::Mariadb => Collation::insensitive(Alphabet::Unicode, true),
        }
    }

    /// One that ignores case and accents.
    pub fn insensitive(alphabet: Alphabet, ignores_trailing_spaces: bool) -> Collation {
        Collation { ignores_case: true, ignores_accents: true, ignores_trailing_spaces, alphabet }
    }

    /// The order of two strings. Strings that differ may be equal here, and so collide in a unique
    /// index.
    pub fn compare(self, left: &str, right: &str) -> Ordering {
        if self == Collation::default() || left == right {
            left.cmp(right)
        } else if self.alphabet == Alphabet::Json {
            super::json::meaning(left).cmp(&super::json::meaning(right))
        } else if left.is_ascii() && right.is_ascii() {
            self.compare_letters(left.chars(), right.chars())
        } else {
            self.compare_letters(self.letters(left).chars(), self.letters(right).chars())
        }
    }

    fn compare_letters(self, mut left: std::str::Chars, mut right: std::str::Chars) -> Ordering {
        // PAD SPACE: the shorter text goes on with spaces.
        let filler = self.ignores_trailing_spaces.then_some(' ');
        loop {
            let (l, r) = (left.next(), right.next());
            if l.is_none() && r.is_none() {
                return Ordering::Equal;
            }
            let weigh = |letter: Option<char>| letter.or(filler).map(|letter| self.weight(letter));
            if l != r && weigh(l) != weigh(r) {
                return weigh(l).cmp(&weigh(r));
            }
        }
    }

    /// The text without the distinctions that this collation ignores.
    fn letters(self, text: &str) -> String {
        let mut text = if self.ignores_case { text.to_lowercase() } else { text.to_owned() };
        if self.ignores_accents {
            // The Cyrillic short i is a letter of its own, and not an i with an accent.
            let bare =
                |part: &str| part.nfd().filter(|letter| !is_combining_mark(*letter)).collect();
            text = text.split('й').map(bare).collect::<Vec<String>>().join("й");
        }
        let ligatures = match self.alphabet {
            Alphabet::CodePoints | Alphabet::Json => &[],
            Alphabet::Capitals => &[('ß', "s")][..],
            Alphabet::OldUnicode => &LIGATURES[..OLD_LIGATURES],
            Alphabet::Unicode => &LIGATURES,
        };
        ligatures.iter().fold(text, |text, (ligature, plain)| text.replace(*ligature, plain))
    }

    fn weight(self, letter: char) -> u32 {
        let small = if self.ignores_case { letter.to_ascii_lowercase() } else { letter };
        let signs = match self.alphabet {
            Alphabet::CodePoints | Alphabet::Json => return small.into(),
            Alphabet::Capitals => return letter.to_ascii_uppercase().into(),
            Alphabet::OldUnicode => OLD_UNICODE_SIGNS,
            Alphabet::Unicode => UNICODE_SIGNS,
        };
        match small.is_alphanumeric() {
            true => 2 * u32::from(char::MAX) + u32::from(small),
            false => signs.find(small).unwrap_or(signs.len() + small as usize) as u32,
        }
    }
}

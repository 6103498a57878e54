//! How text compares.
//!
//! A collation turns characters into weights and compares the weights. Which strings are equal
//! decides what a unique index rejects, and their order decides which gap a key falls into.
//! The collations that follow Unicode's algorithm are in [`unicode`].

mod unicode;

use std::cmp::Ordering;

use unicode::{Strength, Weights};
use unicode_normalization::UnicodeNormalization;

use crate::profile::{Locale, Server};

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
    /// By Unicode code point, as in `utf8mb4_bin` and in a PostgreSQL database whose locale is `C`.
    #[default]
    CodePoints,
    /// By the code point of the capital letter, as in `utf8mb4_general_ci`.
    Capitals,
    /// The same with `å`, `ä` and `ö` after `z`, as in `latin1_swedish_ci`.
    Swedish,
    /// The Unicode Collation Algorithm 4.0, as in `utf8mb4_unicode_ci`.
    Unicode4,
    /// Its version 5.2, as in `utf8mb4_unicode_520_ci`.
    Unicode5,
    /// Its version 9.0, as in MySQL's default `utf8mb4_0900_ai_ci`.
    Unicode9,
    /// Its version 14.0, as in MariaDB's default `utf8mb4_uca1400_ai_ci`.
    Unicode14,
    /// A locale of PostgreSQL's. Only strings of the same bytes are equal under one.
    Locale(Locale),
}

impl Collation {
    /// The default of the server's newest release.
    pub fn of(server: Server) -> Collation {
        match server {
            Server::Postgres => Collation::default(),
            Server::Mysql => Collation::insensitive(Alphabet::Unicode9, false),
            Server::Mariadb => Collation::insensitive(Alphabet::Unicode14, true),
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
            return left.cmp(right);
        }
        let pads = self.ignores_trailing_spaces;
        let unicode = |weights| unicode::compare(left, right, weights, self.strength(), pads);
        match self.alphabet {
            Alphabet::CodePoints if self.ignores_case => {
                by_letter(left, right, pads, |letter| letter.to_ascii_lowercase().into())
            }
            Alphabet::CodePoints => by_letter(left, right, pads, u32::from),
            Alphabet::Capitals => by_letter(left, right, pads, capital),
            Alphabet::Swedish => by_letter(left, right, pads, swedish_capital),
            Alphabet::Unicode4 => unicode(Weights::Version4),
            Alphabet::Unicode5 => unicode(Weights::Version5),
            Alphabet::Unicode9 => unicode(Weights::Version9),
            Alphabet::Unicode14 => unicode(Weights::Version14),
            Alphabet::Locale(locale) => self.compare_in(locale, left, right),
        }
    }

    fn strength(self) -> Strength {
        match (self.ignores_accents, self.ignores_case) {
            (true, _) => Strength::Letters,
            (false, true) => Strength::Accents,
            (false, false) => Strength::Case,
        }
    }

    /// PostgreSQL breaks a locale's ties by bytes. Source: `varstr_cmp`.
    fn compare_in(self, locale: Locale, left: &str, right: &str) -> Ordering {
        if self.ignores_case {
            let (left, right) = (self.postgres_lower(left), self.postgres_lower(right));
            return Collation { ignores_case: false, ..self }.compare(&left, &right);
        }
        let [left, right] = [left, right].map(|text| {
            if self.ignores_trailing_spaces { text.trim_end_matches(' ') } else { text }
        });
        let order = match locale {
            Locale::C | Locale::CUtf8 => Ordering::Equal,
            Locale::English => unicode::compare_as_glibc(left, right),
            Locale::IcuEnglish => {
                unicode::compare(left, right, Weights::Icu, Strength::Case, false)
            }
        };
        order.then_with(|| left.cmp(right))
    }

    /// PostgreSQL's `lower`.
    pub fn postgres_lower(self, text: &str) -> String {
        match self.alphabet {
            Alphabet::Locale(Locale::IcuEnglish) => text.to_lowercase(),
            Alphabet::Locale(Locale::English | Locale::CUtf8) => {
                text.chars().filter_map(|letter| letter.to_lowercase().next()).collect()
            }
            _ => text.to_ascii_lowercase(),
        }
    }

    /// PostgreSQL's `upper`. Only ICU makes two letters of one, as `SS` of `ß`.
    pub fn postgres_upper(self, text: &str) -> String {
        match self.alphabet {
            Alphabet::Locale(Locale::IcuEnglish) => text.to_uppercase(),
            Alphabet::Locale(Locale::English | Locale::CUtf8) => text.chars().map(upper).collect(),
            _ => text.to_ascii_uppercase(),
        }
    }
}

/// Compares text in which each character has one weight. If it `pads`, the shorter text goes on
/// with spaces.
fn by_letter(left: &str, right: &str, pads: bool, weight: impl Fn(char) -> u32) -> Ordering {
    let (mut left, mut right, filler) = (left.chars(), right.chars(), pads.then_some(' '));
    let weigh = |letter: Option<char>| letter.or(filler).map(&weight);
    loop {
        match (left.next(), right.next()) {
            (None, None) => return Ordering::Equal,
            (l, r) if l != r && weigh(l) != weigh(r) => return weigh(l).cmp(&weigh(r)),
            _ => {}
        }
    }
}

fn upper(letter: char) -> char {
    let mut capitals = letter.to_uppercase();
    capitals.next().filter(|_| capitals.next().is_none()).unwrap_or(letter)
}

/// Only Latin, Greek and Cyrillic letters lose their accents, and all emoji are equal.
/// Source: MySQL, `my_unicase_default`.
fn capital(letter: char) -> u32 {
    u32::from(match letter {
        '\0'..='\x7f' => letter.to_ascii_uppercase(),
        'ß' => 'S',
        'й' | 'Й' => 'Й',
        '\u{10000}'.. => char::REPLACEMENT_CHARACTER,
        'À'..='ȳ' | 'Ά'..='ӿ' | 'Ḁ'..='ῼ' => {
            let bare = std::iter::once(letter).nfd().next().filter(|bare| bare.is_alphabetic());
            upper(bare.unwrap_or(letter))
        }
        '\u{80}'..='\u{58f}' | 'ⅰ'..='ⓩ' | 'ａ'..='ｚ' => upper(letter),
        _ => letter,
    })
}

/// Source: MySQL, `sort_order_latin1`.
fn swedish_capital(letter: char) -> u32 {
    match upper(letter) {
        'Å' => '['.into(),
        'Ä' | 'Æ' => '\\'.into(),
        'Ö' => ']'.into(),
        'Ü' => 'Y'.into(),
        'Ð' => 'D'.into(),
        _ if matches!(letter, 'ß' | 'ÿ' | 'µ') => letter.into(),
        _ => capital(letter),
    }
}

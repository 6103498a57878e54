//! PostgreSQL's `tsvector`: the words of a text, each with the places where it stands.

use std::collections::BTreeMap;
use std::fmt;

/// The last position that the server can hold, and the most positions of one word.
const LAST_POSITION: u16 = 16_383;
const MAX_POSITIONS: usize = 255;

/// For each word its positions, from 1, each with a weight from `A` down to `D`.
#[derive(Clone, Debug, Default)]
pub struct Lexemes(pub BTreeMap<String, BTreeMap<u16, char>>);

impl Lexemes {
    /// Reads `cat:1A,3 'fat'`. `None` for anything else, such as a backslash or a quoted space.
    pub fn parse(text: &str) -> Option<Lexemes> {
        let mut lexemes = Lexemes::default();
        for entry in text.split_ascii_whitespace() {
            let (word, places) = entry.split_once(':').map_or((entry, None), |(a, b)| (a, Some(b)));
            let word =
                word.strip_prefix('\'').map_or(Some(word), |rest| rest.strip_suffix('\''))?;
            let is_odd = |letter: char| "'\\".contains(letter) || letter.is_whitespace();
            if word.is_empty() || word.len() > 1000 || word.contains(is_odd) {
                return None;
            }
            lexemes.0.entry(word.to_owned()).or_default();
            for place in places.into_iter().flat_map(|places| places.split(',')) {
                let place = place.to_ascii_uppercase();
                let digits = place.strip_suffix(['A', 'B', 'C', 'D']).unwrap_or(&place);
                let weight = place[digits.len()..].chars().next().unwrap_or('D');
                lexemes.add(
                    word,
                    digits.parse().ok().filter(|_| !digits.starts_with('+'))?,
                    weight,
                )?;
            }
        }
        Some(lexemes)
    }

    /// Of two weights at one position the higher stays. `None` where the server would cut.
    pub fn add(&mut self, word: &str, position: u16, weight: char) -> Option<()> {
        let places = self.0.entry(word.to_owned()).or_default();
        let held = places.entry(position).or_insert(weight);
        *held = weight.min(*held);
        ((1..=LAST_POSITION).contains(&position) && places.len() <= MAX_POSITIONS).then_some(())
    }
}

/// Source: `tsvectorout`.
impl fmt::Display for Lexemes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (nth, (word, places)) in self.0.iter().enumerate() {
            write!(f, "{}'{word}'", if nth == 0 { "" } else { " " })?;
            for (nth, (position, weight)) in places.iter().enumerate() {
                write!(f, "{}{position}", if nth == 0 { ':' } else { ',' })?;
                if *weight != 'D' {
                    weight.fmt(f)?;
                }
            }
        }
        Ok(())
    }
}

//! `to_tsvector`, for text of plain words.
//!
//! The server's parser also knows addresses, paths, tags, versions and more. Text that it might take
//! for any of those is refused, so what is stored is always what the server stores.

use rust_stemmers::{Algorithm, Stemmer};
use simdb_models::sql::SpecialFunction;
use simdb_models::value::Lexemes;

/// The words that the configuration `english` counts and leaves out.
const STOP_WORDS: &str = "a about above after again against all am an and any are as at be because \
    been before being below between both but by can did do does doing don down during each few for \
    from further had has have having he her here hers herself him himself his how i if in into is \
    it its itself just me more most my myself no nor not now of off on once only or other our ours \
    ourselves out over own s same she should so some such t than that the their theirs them \
    themselves then there these they this those through to too under until up very was we were \
    what when where which while who whom why will with you your yours yourself yourselves";

/// The error names what is not modelled.
pub(super) fn call(
    function: SpecialFunction,
    first: &str,
    second: &str,
    is_new: bool,
) -> Result<Lexemes, String> {
    let too_long = || "such a tsvector".to_owned();
    let read = |text| Lexemes::parse(text).ok_or_else(too_long);
    match function {
        SpecialFunction::SetWeight => {
            let weight =
                second.to_ascii_uppercase().parse().ok().filter(|it| ('A'..='D').contains(it));
            let (weight, mut lexemes) = (weight.ok_or("such a weight")?, read(first)?);
            lexemes
                .0
                .values_mut()
                .flat_map(|places| places.values_mut())
                .for_each(|it| *it = weight);
            Ok(lexemes)
        }
        SpecialFunction::JoinLexemes => {
            let mut joined = read(first)?;
            let last =
                joined.0.values().flat_map(|places| places.keys()).max().copied().unwrap_or(0);
            for (word, places) in read(second)?.0 {
                joined.0.entry(word.clone()).or_default();
                for (position, weight) in places {
                    joined.add(&word, last + position, weight).ok_or_else(too_long)?;
                }
            }
            Ok(joined)
        }
        _ => match first.trim_start_matches("pg_catalog.") {
            name @ ("english" | "simple") => from_text(second, name == "english", is_new),
            name => Err(format!("the text search configuration `{name}`")),
        },
    }
}

fn from_text(text: &str, is_english: bool, is_new: bool) -> Result<Lexemes, String> {
    let (mut lexemes, mut position) = (Lexemes::default(), 0u16);
    for piece in
        text.split(|letter: char| letter.is_ascii_whitespace() || ",;!?\"'()".contains(letter))
    {
        let unknown = || format!("`{piece}` in the text of a tsvector");
        for word in
            words(&piece.trim_end_matches(['.', ':']).to_ascii_lowercase()).ok_or_else(unknown)?
        {
            position = position.saturating_add(1);
            let lexeme = match word {
                _ if !is_english || word.contains(|it: char| it.is_ascii_digit()) => {
                    word.to_owned()
                }
                _ if STOP_WORDS.split(' ').any(|stop| stop == word) => continue,
                _ => stem(word, is_new),
            };
            lexemes.add(&lexeme, position, 'D').ok_or("so long a text in a tsvector")?;
        }
    }
    Ok(lexemes)
}

/// A word with hyphens counts as a whole, and then part by part.
fn words(piece: &str) -> Option<Vec<&str>> {
    let is_word = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_lowercase());
    let digits = piece.trim_start_matches(|it: char| it.is_ascii_lowercase());
    match piece {
        "" | "-" | "&" => Some(Vec::new()),
        _ if piece.len() > 100 => None,
        _ if digits.bytes().all(|it| it.is_ascii_digit()) => Some(vec![piece]),
        _ if piece.split('-').all(is_word) => {
            Some([piece].into_iter().chain(piece.split('-')).collect())
        }
        _ => None,
    }
}

/// From release 18 on, `added` gives `add` and no longer `ad`.
fn stem(word: &str, is_new: bool) -> String {
    let stem = Stemmer::create(Algorithm::English).stem(word);
    match (stem.as_bytes(), word.as_bytes()) {
        ([b'a' | b'e' | b'o', last], [_, _, next, _, ..]) if is_new && last == next => {
            word[..3].to_owned()
        }
        _ => stem.into_owned(),
    }
}

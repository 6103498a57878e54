//! Small pieces of English.

use serde::Serialize;
use simdb_models::target::Target;
use simdb_models::trace::TextRow;

/// What a piece of text means to its reader. Colour follows from it, and never carries it alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Plain,
    Strong,
    Quiet,
    Data,
    Good,
    Wait,
    Bad,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Line {
    pub tone: Tone,
    pub text: String,
}

impl Tone {
    /// As in JSON, and as a class in HTML.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn of(self, text: impl Into<String>) -> Line {
        Line { tone: self, text: text.into() }
    }
}

/// A number with its thousands set apart.
pub fn number(n: usize) -> String {
    indicatif::HumanCount(n as u64).to_string()
}

/// "1 row", "1,000 rows".
pub fn count(n: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(n), if n == 1 { "" } else { "s" })
}

/// "a", "a and b", "a, b and c".
pub fn series(items: impl IntoIterator<Item = impl Into<String>>, conjunction: &str) -> String {
    let mut items: Vec<String> = items.into_iter().map(Into::into).collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} {conjunction} {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// The first `most` items, and then how many are left out.
pub fn first_few(items: impl IntoIterator<Item = String>, most: usize) -> Vec<String> {
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > most + 1 {
        let left_out = items.len() - most;
        items.truncate(most);
        items.push(format!("{} more", number(left_out)));
    }
    items
}

/// "mysql:repeatable-read", as `diff` takes it.
pub fn short(target: Target) -> String {
    format!("{}:{}", target.server(), target.level)
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

/// "(1, 10), (2, NULL)". A long list is cut short; the JSON has all of it.
pub fn rows(rows: &[TextRow]) -> String {
    const MOST: usize = 12;
    if rows.is_empty() {
        return "no rows".into();
    }
    let row = |row: &TextRow| {
        let values: Vec<_> = row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect();
        format!("({})", values.join(", "))
    };
    first_few(rows.iter().map(row), MOST).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_has_one_conjunction() {
        assert_eq!(series(["a"], "and"), "a");
        assert_eq!(series(["a", "b", "c"], "or"), "a, b or c");
    }

    #[test]
    fn a_single_item_is_never_left_out() {
        let letters = |n| ('a'..).take(n).map(String::from);
        assert_eq!(first_few(letters(3), 2), ["a", "b", "c"]);
        assert_eq!(first_few(letters(4), 2), ["a", "b", "2 more"]);
    }
}

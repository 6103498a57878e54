//! Small pieces of English.

use std::fmt::Display;

use serde::Serialize;
use simdb_checker::tasks::engine_name;
use simdb_models::id::StepId;
use simdb_models::script::Step;
use simdb_models::target::{Level, Target};
use simdb_models::trace::TextRow;
use thousands::Separable;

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

/// A piece of text with its tone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Line {
    /// What it means to its reader.
    pub tone: Tone,
    /// The words.
    pub text: String,
}

impl Tone {
    pub fn of(self, text: impl Into<String>) -> Line {
        Line { tone: self, text: text.into() }
    }
}

/// A number with its thousands set apart.
pub fn number(n: usize) -> String {
    n.separate_with_commas()
}

/// "1 row", "1,000 rows".
pub fn count(n: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(n), if n == 1 { "" } else { "s" })
}

/// "a", "a and b", "a, b and c".
pub fn series(items: impl IntoIterator<Item = impl Display>, conjunction: &str) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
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
    format!("{}:{}", engine_name(target.profile), target.level)
}

/// "MySQL 9.6 at read-committed", by the `levels` that the transactions really run at.
pub fn server_at(target: Target, levels: &[Level]) -> String {
    let own = if levels == [target.level] { "" } else { " (as the file sets it)" };
    format!("{} at {}{own}", target.profile, series(levels, "and"))
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

/// Joins the lines of a lesson. An empty one ends a paragraph.
pub fn paragraphs(lines: &[String]) -> Vec<String> {
    let runs = lines.split(|line| line.trim().is_empty()).filter(|run| !run.is_empty());
    runs.map(|run| run.iter().map(|line| line.trim()).collect::<Vec<_>>().join(" ")).collect()
}

/// "(2, NULL)".
pub fn row(row: &TextRow) -> String {
    let values: Vec<_> = row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect();
    format!("({})", values.join(", "))
}

/// "(1, 10), (2, NULL)". A long list is cut short; the JSON has all of it.
pub fn rows(rows: &[TextRow]) -> String {
    const MOST: usize = 12;
    if rows.is_empty() {
        return "no rows".into();
    }
    first_few(rows.iter().map(row), MOST).join(", ")
}

/// Spells out each character that would command a terminal or reverse the text, as `\n` or `\u{1b}`.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push(' '),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.extend(c.escape_unicode()),
            _ if c.is_control() => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

/// The step that users know by this number.
pub fn step_id(number: usize) -> StepId {
    StepId((number - 1) as u16)
}

/// The statement's first word, such as UPDATE.
pub fn verb(step: &Step) -> String {
    let mut words = step.sql.text.split(|c: char| !c.is_alphabetic());
    words.find(|word| !word.is_empty()).unwrap_or_default().to_uppercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\x1b[2J\u{9b}\r\n\u{202e}é"), r"a\u{1b}[2J\u{9b}\r\n\u{202e}é");
    }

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

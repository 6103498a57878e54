//! The argument of `assert`, in Monastery's syntax: `won => ({1, 11}, {2, 21}) or lost => error`.

use simdb_models::script::{Assertion, Branch, Expected};

use crate::text::is_name;

pub(super) fn parse(text: &str) -> Option<Assertion> {
    let (mut branches, mut rest) = (Vec::new(), text);
    loop {
        let labelled = rest.split_once("=>").filter(|(label, _)| is_name(label.trim()));
        let (expected, after) = expected(labelled.map_or(rest, |(_, after)| after).trim_start())?;
        branches
            .push(Branch { label: labelled.map(|(label, _)| label.trim().to_owned()), expected });
        if after.trim().is_empty() {
            return Some(Assertion { branches });
        }
        rest = strip_word(after.trim_start(), "or")?;
    }
}

/// What the text starts with, and the rest.
fn expected(text: &str) -> Option<(Expected, &str)> {
    if let Some(rest) = strip_word(text, "ok") {
        return Some((Expected::Ok, rest));
    } else if let Some(rest) = strip_word(text, "error") {
        return Some((Expected::Error, rest));
    }
    let (mut rows, mut rest) = (Vec::new(), text.strip_prefix('(')?);
    loop {
        rest = rest.trim_start_matches([' ', '\t', ',']);
        if let Some(rest) = rest.strip_prefix(')') {
            return Some((Expected::Rows(rows), rest));
        }
        let row;
        (row, rest) = rest.strip_prefix('{')?.split_once('}')?;
        rows.push(row.split(',').map(|cell| cell.trim().to_owned()).collect());
    }
}

fn strip_word<'t>(text: &'t str, word: &str) -> Option<&'t str> {
    let (first, rest) =
        text.split_at(text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len()));
    first.eq_ignore_ascii_case(word).then_some(rest)
}

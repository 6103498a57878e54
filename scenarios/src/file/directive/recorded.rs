//! The argument of `diverge-unless`: `ok`, `no rows`, `rows (1, 'ann', NULL, *)`, `affected 1` or `error 23505`.

use simdb_models::script::{Cell, Recorded};

pub(super) fn parse(text: &str) -> Option<Recorded> {
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()));
    let rest = rest.trim();
    let is_code = !rest.is_empty() && rest.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    match word.to_lowercase().as_str() {
        "ok" if rest.is_empty() => Some(Recorded::Ok),
        "no" if rest.eq_ignore_ascii_case("rows") => Some(Recorded::Rows(Vec::new())),
        "rows" => match list(rest, row)? {
            (rows, "") => Some(Recorded::Rows(rows)),
            _ => None,
        },
        "affected" => rest.parse().ok().map(Recorded::Affected),
        "error" if is_code => Some(Recorded::Error(rest.to_owned())),
        _ => None,
    }
}

/// One item or more with commas between them, and the rest of the text.
fn list<T>(mut text: &str, item: fn(&str) -> Option<(T, &str)>) -> Option<(Vec<T>, &str)> {
    let mut items = Vec::new();
    loop {
        let (next, rest) = item(text.trim_start())?;
        items.push(next);
        match rest.trim_start().strip_prefix(',') {
            Some(rest) => text = rest,
            None => return Some((items, rest.trim_start())),
        }
    }
}

fn row(text: &str) -> Option<(Vec<Cell>, &str)> {
    let (cells, rest) = list(text.strip_prefix('(')?, cell)?;
    Some((cells, rest.strip_prefix(')')?))
}

fn cell(text: &str) -> Option<(Cell, &str)> {
    if let Some(inside) = text.strip_prefix('\'') {
        return quoted(inside).map(|(text, rest)| (Cell::Is(Some(text)), rest));
    }
    let (word, rest) = text.split_at(text.find([',', ')'])?);
    match word.trim_end() {
        "*" => Some((Cell::Any, rest)),
        word if word.eq_ignore_ascii_case("null") => Some((Cell::Is(None), rest)),
        word => Cell::is_number(word).then(|| (Cell::Is(Some(word.to_owned())), rest)),
    }
}

/// What stands before the closing quote, and the rest.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut letters) = (String::new(), text.chars());
    loop {
        value.push(match letters.next()? {
            '\'' if letters.as_str().starts_with('\'') => letters.next()?,
            '\'' => return Some((value, letters.as_str())),
            '\\' => match letters.next()? {
                'n' => '\n',
                'r' => '\r',
                '0' => '\0',
                '\\' => '\\',
                _ => return None,
            },
            letter => letter,
        });
    }
}

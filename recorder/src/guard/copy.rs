//! A dump's `COPY … FROM stdin`, as the INSERT that does the same. The guard then sees only SQL.

use super::Guard;
use super::lexer::{self, is_before};

impl Guard {
    /// `None` unless `sql` is such a line followed by rows in the text format. With no rows it is empty.
    pub(super) fn copy_as_insert(&self, sql: &str) -> Option<String> {
        sql.get(..4)
            .filter(|verb| self.server.is_postgres() && verb.eq_ignore_ascii_case("copy"))?;
        let mut lines = sql.lines();
        let head = self.tokenize(lines.next()?).ok()?;
        if !is_before(&head, head.len(), 2, "from") || !is_before(&head, head.len(), 1, "stdin") {
            return None;
        }
        let row = |line: &str| {
            format!("({})", line.split('\t').map(literal).collect::<Vec<_>>().join(", "))
        };
        let rows: Vec<_> = lines.take_while(|line| *line != "\\.").map(row).collect();
        if rows.is_empty() {
            return Some(String::new());
        }
        let table = lexer::write(head.get(1..head.len() - 2)?);
        Some(format!("INSERT INTO {table} OVERRIDING SYSTEM VALUE VALUES {}", rows.join(", ")))
    }
}

/// COPY has the escapes of `E'…'`, with `\v` and without `\u`. Source: `CopyReadAttributesText`.
fn literal(field: &str) -> String {
    if field == "\\N" {
        return "NULL".to_owned();
    }
    let (mut text, mut letters) = (String::from("E'"), field.chars());
    while let Some(letter) = letters.next() {
        match (letter, if letter == '\\' { letters.next() } else { None }) {
            ('\\', Some('v')) => text += "\\013",
            ('\\', Some(plain @ ('u' | 'U'))) => text.push(plain),
            ('\\', Some(escaped)) => text.extend(['\\', escaped]),
            ('\\', None) => {}
            ('\'', _) => text += "''",
            _ => text.push(letter),
        }
    }
    text + "'"
}

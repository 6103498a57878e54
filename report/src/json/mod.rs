//! The JSON that commands print, and that `simdb merge` reads back. `docs/commands.md` describes it.
//!
//! Programs outside simdb depend on these shapes, so each is spelt out here, apart from the checker's
//! own types, which are free to change.

mod exploration;
mod history;
mod servers;
mod tasks;

use serde::Serialize;

pub use exploration::{exploration, read_exploration};
pub use history::history;
pub use servers::{campaign, checks, verification};
pub use tasks::{Tests, advice, catalogue, diff, matrix, runs, shrunk};

/// The value as indented JSON and a final newline, safe to print on a terminal.
pub fn text(value: &impl Serialize) -> String {
    escaped(serde_json::to_string_pretty(value).expect("reports have only text keys")) + "\n"
}

/// JSON lets DEL and the C1 controls stand raw in a string, and terminals obey them.
fn escaped(json: String) -> String {
    if json.is_ascii() && !json.contains('\u{7f}') {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => escaped += &format!("\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
}

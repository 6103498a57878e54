//! What a statement of DDL defines and needs, going by its words.

use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_models::profile::Server;
use simdb_scenarios::file::{self, Word, WordKind, words};

use crate::tasks::races::recording::{is_name, name_of, table_at};

/// Bodies inside bodies are read to this depth, where all further quotes count for nothing.
const MAX_NESTING: usize = 4;

/// A statement of a setup, with what ends it. One of MySQL's routines holds `;` itself.
pub fn terminated(sql: &str, server: Server) -> String {
    match !server.is_postgres() && words(sql, server).iter().any(|word| word.text == ";")
        || !server.is_postgres() && sql.contains(";\n")
    {
        true => format!("DELIMITER ;;\n{sql};;\nDELIMITER ;\n"),
        false => format!("{sql};\n"),
    }
}

pub fn starts(words: &[Word], opening: &str) -> bool {
    let mut own = words.iter().filter(|word| !word.text.eq_ignore_ascii_case("unlogged"));
    opening
        .split(' ')
        .all(|wanted| own.next().is_some_and(|it| it.text.eq_ignore_ascii_case(wanted)))
}

/// What a statement of DDL makes or changes. An index or a trigger belongs to its table.
pub fn subject(words: &[Word], server: Server) -> Option<String> {
    const OBJECTS: [&str; 7] =
        ["table", "view", "sequence", "type", "domain", "function", "procedure"];
    let is =
        |word: &Word, texts: &[&str]| texts.iter().any(|it| word.text.eq_ignore_ascii_case(it));
    words.first().filter(|verb| is(verb, &["create", "alter", "drop"]))?;
    let opening = words.iter().take_while(|word| word.text != "(").take(16);
    let (at, object) = opening
        .enumerate()
        .find(|(_, it)| is(it, &OBJECTS) || is(it, &["index", "trigger", "policy"]))?;
    let at = match is(object, &OBJECTS) {
        true => at,
        false => at + words[at..].iter().position(|word| is(word, &["on"]))?,
    };
    let skipped =
        words[at + 1..].iter().take_while(|it| is(it, &["if", "not", "exists", "only"])).count();
    table_at(words, at + 1 + skipped, server).map(|(name, _)| name)
}

/// The names, in lower case and without their schemas, of the functions that these statements create.
pub fn routines<'a>(statements: impl Iterator<Item = &'a str>, server: Server) -> BTreeSet<String> {
    let creates =
        |sql: &&str| sql.trim_start().get(..6).is_some_and(|it| it.eq_ignore_ascii_case("create"));
    let routine = |sql| {
        let words = words(sql, server);
        let mut opening = words.iter().take_while(|word| word.text != "(");
        opening.find(|word| word.text.eq_ignore_ascii_case("function"))?;
        Some(name_of(opening.last()?, server).to_lowercase())
    };
    statements.filter(creates).filter_map(routine).collect()
}

/// Whatever may be the name of an object, also inside a routine's body or after `nextval`.
pub fn names(words: &[Word], server: Server) -> BTreeSet<String> {
    names_within(words, server, MAX_NESTING)
}

fn names_within(words: &[Word], server: Server, levels: usize) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (at, word) in words.iter().enumerate() {
        let before = |back: usize| at.checked_sub(back).map_or("", |at| words[at].text.as_str());
        if is_name(word) && before(1) != "." {
            names.extend(table_at(words, at, server).map(|(name, _)| name));
            names.extend(
                table_at(&words[..words.len().min(at + 3)], at, server).map(|(name, _)| name),
            );
        } else if word.kind == WordKind::Literal
            && levels > 0
            && (word.text.starts_with('$')
                || before(1).eq_ignore_ascii_case("as")
                || before(2).to_lowercase().ends_with("val"))
        {
            let inside = match word.text.strip_prefix('$') {
                Some(rest) => rest
                    .split_once('$')
                    .map_or("", |(tag, body)| &body[..body.len().saturating_sub(tag.len() + 2)]),
                None => word.text.trim_matches('\''),
            };
            // Dynamic SQL has names inside its strings.
            let quotes: &[char] = if levels > 1 { &['\''] } else { &['\'', '$'] };
            let inside = file::words(&inside.replace(quotes, " "), server);
            names.extend(names_within(&inside, server, levels - 1));
        }
    }
    names
}

/// The same for a table's definition, in which a name that starts an item is a column's.
pub fn named_by_table(words: &[Word], server: Server) -> BTreeSet<String> {
    let starts_item = |at: usize| at > 0 && matches!(words[at - 1].text.as_str(), "(" | ",");
    let is_column = |at: usize| {
        starts_item(at)
            && is_name(&words[at])
            && words.get(at + 1).is_none_or(|it| it.text != "(" && it.text != ".")
    };
    let others = (0..words.len()).filter(|at| !is_column(*at)).map(|at| words[at].clone());
    names(&others.collect_vec(), server)
}

//! One statement of a request, as it is written in a scenario.

use std::collections::BTreeSet;

use simdb_models::capture::quoted;
use simdb_models::target::Level;
use simdb_scenarios::file::words;

use super::access::Access;
use super::catalog::{Catalog, Name};
use super::literals::{Literal, literals, literals_in_body};
use super::rows::Mapping;
use crate::tasks::races::recording::{Digest, Kind};

#[derive(Clone, Debug)]
pub struct Step {
    /// On one line, and without comments.
    text: String,
    pub kind: Kind,
    pub shape: u64,
    /// The isolation level that it asks for.
    pub level: Option<Level>,
    /// Its position in the capture, unless it was added.
    pub sent: Option<usize>,
    pub written: Option<Name>,
    pub is_insert: bool,
    pub literals: Vec<Literal>,
    /// All the tables and other objects that it names.
    pub names: BTreeSet<String>,
    /// The function in `pg_temp` that it calls: its name, and the statement that made it.
    pub calls: Option<Box<(String, Step)>>,
    /// The directive that keeps its generated keys, such as `into id`.
    pub keeps: Option<String>,
    /// Whether it failed when it was recorded.
    pub fails: bool,
    /// The cells of its result, by row and column, that differ from run to run.
    pub varying: BTreeSet<(usize, usize)>,
    pub access: Access,
}

impl Step {
    pub fn sent(sql: &str, (at, digest): (usize, &Digest), catalog: &Catalog) -> Step {
        let (mut own, mut text, mut copied) = (words(sql, catalog.server()), String::new(), None);
        for word in &mut own {
            let gap = copied.map_or("", |end| &sql[end..word.range.start]);
            // An optimizer's hint stays, for the binder to judge.
            text += if gap.is_empty() || gap.contains("/*+") { gap } else { " " };
            copied = Some(word.range.end);
            word.range = text.len()..text.len() + word.text.len();
            text += &word.text;
        }
        let written = digest.writes.as_deref().and_then(|name| catalog.table(name)).cloned();
        let text = if own.is_empty() { sql.to_owned() } else { text };
        Step {
            shape: digest.shape,
            level: digest.level,
            sent: Some(at),
            is_insert: own.iter().any(|word| word.text.eq_ignore_ascii_case("into"))
                && written.is_some(),
            literals: match digest.kind {
                Kind::Other if text.contains("pg_temp.") => literals_in_body(&own, catalog),
                _ => literals(&own, written.as_ref(), catalog),
            },
            names: catalog.named_by(&own),
            written,
            ..Step::added(text, digest.kind.clone())
        }
    }

    /// A statement that the application did not send in these words.
    pub fn added(text: impl Into<String>, kind: Kind) -> Step {
        Step {
            text: text.into(),
            level: if let Kind::Level(level) = kind { Some(level) } else { None },
            kind,
            shape: 0,
            sent: None,
            written: None,
            is_insert: false,
            literals: Vec::new(),
            names: BTreeSet::new(),
            calls: None,
            keeps: None,
            fails: false,
            varying: BTreeSet::new(),
            access: Access::default(),
        }
    }

    pub fn as_sent(&self) -> &str {
        &self.text
    }

    /// With variables for its generated keys, and with other values where the mapping has any.
    pub fn sql(&self, mapping: &Mapping, catalog: &Catalog) -> String {
        let (mut sql, mut copied) = (String::new(), 0);
        for literal in self.literals.iter().filter(|it| !it.range.is_empty()) {
            let mapped = mapping.of_literal(literal, catalog).map(|value| {
                let is_bare = !literal.is_quoted && value.parse::<u128>().is_ok();
                if is_bare { value.clone() } else { quoted(catalog.server(), value) }
            });
            if let Some(other) = literal.variable.clone().or(mapped) {
                sql += &self.text[copied..literal.range.start];
                sql += &other;
                copied = literal.range.end;
            }
        }
        sql + &self.text[copied..]
    }
}

/// A function in `pg_temp` is the session's own, so no other waits for it, and where it is made does not matter.
/// Each goes to the step that calls it, for the setup to make.
pub fn without_temporary_functions(steps: Vec<Step>, catalog: &Catalog) -> Vec<Step> {
    let (mut made, mut kept) = (Vec::<(String, Step)>::new(), Vec::new());
    for mut step in steps {
        let own =
            words(if step.text.contains("pg_temp.") { &step.text } else { "" }, catalog.server());
        let named =
            own.iter().position(|word| word.text == "pg_temp").and_then(|at| own.get(at + 2));
        let is_ddl = step.kind == Kind::Other
            && own.iter().take(4).any(|it| it.text.eq_ignore_ascii_case("function"));
        match named.map(|word| word.text.clone()) {
            Some(name) if is_ddl && own[0].text.eq_ignore_ascii_case("create") => {
                made.push((name, step))
            }
            Some(_) if is_ddl => {}
            name => {
                if let Some((name, definition)) =
                    made.iter().rfind(|(own, _)| Some(own) == name.as_ref())
                {
                    step.names.extend(definition.names.iter().cloned());
                    // Its values count as the step's own, though they have no place in its text.
                    step.literals.extend(
                        definition.literals.iter().map(|it| Literal { range: 0..0, ..it.clone() }),
                    );
                    step.calls = Some(Box::new((name.clone(), definition.clone())));
                }
                kept.push(step);
            }
        }
    }
    kept
}

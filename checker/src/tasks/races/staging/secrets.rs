//! Keeps passwords, keys and tokens out of what is shown. They are told by the names of their columns.
//!
//! A scenario must still run, so there each gets a mask of its own form. A message need not, and has `…`.

use std::sync::Arc;

use itertools::Itertools;
use simdb_models::capture::{State, quoted};
use simdb_models::diagnostic::{Diagnostic, SourceFile, Span};
use simdb_models::script::{Cell, Recorded};
use simdb_models::sort;
use simdb_models::trace::TextRow;
use simdb_models::value::{WrittenTime, canonical_uuid};
use simdb_scenarios::{names, sent};

use super::catalog::Catalog;
use super::literals::Literal;
use super::part::Part;
use super::stage::Stage;
use super::step::Step;
use super::unit::{Source, Unit};
use crate::tasks::races::recording::Request;
use crate::tasks::races::survey::{Mismatch, Why};

/// In a column such as `password_state`, a shorter value is no hash, and may well stand for something else too.
const SHORTEST_HASH: usize = 8;
/// A longer mask would only be harder to read. This one still passes for a document.
const LONGEST_MASK: usize = 40;
/// How the names of the tables end whose rows log a user in, without a plural's `s`.
const LOGIN_TABLES: [&str; 4] = ["session", "token", "api_key", "apikey"];
/// In such a table, these hold what does so. Django, Rails, Laravel and Express use them.
const LOGIN_COLUMNS: [&str; 7] = ["id", "sid", "session_id", "key", "data", "payload", "sess"];
/// How the names of further credentials end, without a plural's `s`.
const CREDENTIALS: [&str; 5] =
    ["jwk", "reset_code", "recovery_code", "backup_code", "verification_code"];
/// The functions that are given a password in the clear.
const HASHES: [&str; 8] = ["md5", "sha", "sha1", "sha2", "sha256", "crypt", "digest", "hmac"];

/// Whether a column's name says that it may hold secrets.
pub fn is_secret(column: &str) -> bool {
    is_credential(column) || column.to_lowercase().ends_with("session_data")
}

/// Whether it is for a password, a key or a token, which is only ever replaced as a whole.
pub fn is_credential(column: &str) -> bool {
    let name = column.to_lowercase();
    names::is_secret(&name)
        || CREDENTIALS.iter().any(|end| name.trim_end_matches('s').ends_with(end))
        || name.split('_').any(|word| matches!(word, "otp" | "totp" | "hotp"))
        || ["password", "passwd", "secret", "session_key", "token_checksum"]
            .iter()
            .any(|it| name.contains(it))
}

fn is_secret_in(table: &str, column: &str) -> bool {
    let table = table.to_lowercase();
    is_secret(column)
        || LOGIN_TABLES.iter().any(|end| table.trim_end_matches('s').ends_with(end))
            && LOGIN_COLUMNS.contains(&column.to_lowercase().as_str())
}

/// Whether it is JSON with a string under the name of a credential, at any depth.
fn has_secret_field(value: &str) -> bool {
    value.starts_with(['{', '['])
        && value
            .split('"')
            .tuple_windows()
            .any(|(name, colon, _)| colon.trim() == ":" && is_credential(name))
}

fn holds_secret(catalog: &Catalog, (table, at): (&str, usize), value: &str) -> bool {
    let Ok(keys) = catalog.keys(table) else { return false };
    let (name, is_text) = (&keys.columns[at], keys.model.column(keys.ids[at]).ty.is_text());
    has_secret_field(value)
        || is_secret_in(table, name)
            && (is_text && !value.is_empty() && names::is_secret(&name.to_lowercase())
                || value.len() >= SHORTEST_HASH && WrittenTime::parse(value).is_err())
}

fn in_row<'r>(catalog: &Catalog, table: &str, row: &'r TextRow) -> Vec<&'r str> {
    let cells = row.iter().enumerate().filter_map(|(at, cell)| Some((at, cell.as_deref()?)));
    cells.filter(|(at, value)| holds_secret(catalog, (table, *at), value)).map(|it| it.1).collect()
}

/// Whether the value goes with a secret column, or is hashed beside one.
fn is_sent_secret(catalog: &Catalog, step: &Step, literal: &Literal) -> bool {
    let is_hashed = || {
        let call = step.as_sent()[..literal.range.start].trim_end().strip_suffix('(');
        let name = call.and_then(|call| call.rsplit(|it: char| !it.is_alphanumeric()).next());
        name.is_some_and(|name| HASHES.contains(&name.to_lowercase().as_str()))
    };
    let is_about_secrets = || {
        let written = step.written.iter().filter_map(|table| catalog.keys(table).ok());
        let columns = written.flat_map(|keys| keys.columns.iter().cloned());
        sent::plain_words(step.as_sent()).chain(columns).any(|name| is_secret(&name))
    };
    match literal.compared() {
        Some(column) => holds_secret(catalog, (&*column.table, column.at), &literal.value),
        None => literal.is_quoted && !literal.value.is_empty() && is_hashed() && is_about_secrets(),
    }
}

/// A number of the secret's width that is nowhere in the text. A uuid keeps its hyphens, and JSON stays an object.
fn mask(secret: &str, numbers: &mut impl Iterator<Item = usize>, text: &str) -> String {
    let is_uuid = canonical_uuid(secret).is_some_and(|it| it.eq_ignore_ascii_case(secret));
    let is_json = secret.starts_with(['{', '['])
        && secret.trim_start_matches(['{', '[', ' ', '\n', '\r', '\t']).starts_with('"');
    let width = secret.chars().count().min(LONGEST_MASK);
    let mut masks = numbers.map(|number| match is_uuid {
        true => format!("00000000-0000-0000-0000-{number:012}"),
        false if is_json => format!("{{\"masked\": \"{number:0>width$}\"}}"),
        false => format!("{number:0>width$}"),
    });
    masks.find(|mask| !text.contains(&format!("'{mask}'"))).expect("only so many are taken")
}

impl Stage {
    /// Its [text](Stage::text) with each secret masked, wherever it stands. Equal ones stay equal.
    pub fn masked_text(&self, parts: &[Part]) -> String {
        let catalog = &self.catalog;
        // Each secret, and how a statement spells it.
        let stored = self.rows.iter().flat_map(|(table, row)| in_row(catalog, table, row));
        let mut secrets = stored.map(|value| (value, "")).collect_vec();
        for part in parts {
            for step in &part.steps {
                for literal in step.literals.iter().filter(|it| is_sent_secret(catalog, step, it)) {
                    secrets.push((literal.value.as_str(), &step.as_sent()[literal.range.clone()]));
                    let mapped = part.mapping.of_literal(literal, catalog);
                    secrets.extend(mapped.map(|value| (value.as_str(), "")));
                }
            }
        }
        // Two masks in a row must not look like a number that is counted up.
        let (mut text, mut numbers) = (self.text(parts), (1..).step_by(2));
        let values = secrets.iter().map(|(value, _)| *value).unique();
        let masks = values.map(|value| (value, mask(value, &mut numbers, &text))).collect_vec();
        // An answer has digits without quotes, and only its column tells them from any other number.
        if masks.iter().any(|(value, _)| Cell::is_number(value)) {
            let mut parts = parts.to_vec();
            for (step, answer) in
                parts.iter_mut().flat_map(|it| it.steps.iter().zip(&mut it.answers))
            {
                let Some(Recorded::Rows(rows)) = answer else { continue };
                for (cell, output) in
                    rows.iter_mut().flat_map(|row| row.iter_mut().zip(&step.access.outputs))
                {
                    if let Cell::Is(Some(own)) = cell
                        && output
                            .as_ref()
                            .is_some_and(|(table, column)| is_secret_in(table, column))
                        && let Some((_, mask)) =
                            masks.iter().find(|(value, _)| *value == own.as_str())
                    {
                        own.clone_from(mask);
                    }
                }
            }
            text = self.text(&parts);
        }
        for (value, mask) in &masks {
            let sent = secrets.iter().filter(|it| it.0 == *value).map(|it| it.1.to_owned());
            let usual =
                [quoted(catalog.server(), value), Cell::Is(Some((*value).to_owned())).to_string()];
            for spelt in sent.chain(usual).unique().filter(|it| it.ends_with(['\'', '"'])) {
                text = text.replace(&spelt, &format!("'{mask}'"));
            }
        }
        text
    }
}

impl Source<'_> {
    /// The reason for which a request is unchecked, as it may be shown.
    pub fn without_secrets(&self, request: &Request, why: Why) -> Why {
        let Some(state) = self.state_before(request) else { return why };
        match self.staged(request, state) {
            Ok((stage, part)) => hidden(why, &stage.catalog, state, &part.steps),
            // Then the reason is about a definition.
            Err(_) => why,
        }
    }
}

impl Unit {
    /// The same for a pair that it is in.
    pub fn without_secrets(&self, why: Why) -> Why {
        hidden(why, &self.stage.catalog, &self.state, &self.part.steps)
    }
}

/// All that may be secret, the longest first. In a statement that names a secret, so is each string whose
/// column cannot be told.
fn suspects(catalog: &Catalog, state: &State, steps: &[Step]) -> Vec<String> {
    let mut found = Vec::new();
    let named = steps.iter().flat_map(|step| step.names.iter().cloned());
    for table in catalog.closure(named.collect()).iter().filter_map(|name| catalog.table(name)) {
        found.extend(catalog.stored(state, table).flat_map(|row| in_row(catalog, table, row)));
    }
    for step in steps {
        let names_one = sent::plain_words(step.as_sent()).any(|word| is_secret(&word));
        for literal in &step.literals {
            if is_sent_secret(catalog, step, literal)
                || names_one && literal.is_quoted && literal.column.is_none()
            {
                found.extend([
                    literal.value.as_str(),
                    step.as_sent()[literal.range.clone()].trim_matches('\''),
                ]);
            }
        }
    }
    let spellings = |value: &str| {
        [value.to_owned(), quoted(catalog.server(), value).trim_matches('\'').to_owned()]
    };
    let mut all =
        found.into_iter().flat_map(spellings).filter(|it| !it.is_empty()).unique().collect_vec();
    sort::by_key(&mut all, |value| usize::MAX - value.len());
    all
}

/// The text with `…` for the secret, except where that is only a part of a word.
fn blotted(text: &str, secret: &str) -> String {
    let (mut clean, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let (before, after) = (&text[..at], &text[at + secret.len()..]);
        let is_part =
            before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        if !is_part || secret.len() >= SHORTEST_HASH {
            clean.extend([&text[copied..at], "…"]);
            copied = at + secret.len();
        }
    }
    clean + &text[copied..]
}

fn hidden(why: Why, catalog: &Catalog, state: &State, steps: &[Step]) -> Why {
    if !matches!(why, Why::Refused(_) | Why::Differs { .. }) {
        return why;
    }
    let secrets = suspects(catalog, state, steps);
    let hide = |text: &str| secrets.iter().fold(text.to_owned(), |text, it| blotted(&text, it));
    match why {
        Why::Refused(Diagnostic { kind, message, span, .. }) => {
            // A span holds on to the whole scenario.
            let alone = |span: Span| {
                let file = SourceFile { name: span.file.name.clone(), text: hide(span.text()) };
                Span::whole(&Arc::new(file))
            };
            Why::Refused(Diagnostic {
                kind,
                span: span.map(alone),
                ..Diagnostic::new(hide(&message))
            })
        }
        Why::Differs { sql, mut mismatch } => {
            match &mut mismatch {
                // A server's message can quote the beginning of a value, so only its code stays.
                Mismatch::Error { model: Some(error), .. } if !secrets.is_empty() => {
                    *error = format!("error {}", error.split(':').next().unwrap_or_default());
                }
                Mismatch::Value { values, .. } => {
                    values.take_if(|both| both.iter().flatten().any(|it| hide(it) != *it));
                }
                _ => {}
            }
            Why::Differs { sql: hide(&sql), mismatch }
        }
        other => other,
    }
}

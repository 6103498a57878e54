//! Comments that are no directive or setting, but were plainly meant as one.
//!
//! If `/* if :n > 0 */` or `# engine: mysql` passed for prose, the file would be checked for something
//! other than it says. Prose must stay prose, though. So a comment counts only if the whole of it reads
//! as a directive or a setting, with a value that fits.

use simdb_models::condition::Pins;
use simdb_models::profile::Profile;
use simdb_models::script::Fault;

use super::assertion;
use crate::text::{is_name, is_word_char};

/// For each key of the header, the words that people write for it.
const KEY_WORDS: [(&str, &[&str]); 7] = [
    ("engine", &["engine", "server", "database", "db", "dbms", "dialect", "release"]),
    ("isolation", &["isolation", "level"]),
    ("faults", &["faults", "inject"]),
    ("expect", &["expect", "expected", "expectation"]),
    ("about", &["about"]),
    ("pin", &["pin", "pinned"]),
    ("settings", &["settings", "variables", "config"]),
];
/// How the names of the server variables that a header can set begin.
const VARIABLES: [&str; 5] =
    ["innodb_", "sql_mode", "auto_increment_", "collation_server", "lc_collate"];
/// The words that may stand beside those in a key, as in `default transaction isolation`.
const KEY_FILLERS: [&str; 9] =
    ["simdb", "set", "default", "session", "transaction", "tx", "name", "version", "result"];

const RETRY_WORDS: [&str; 4] = ["retry", "retries", "attempts", "tries"];
const RETRY_FILLERS: [&str; 7] = ["max", "limit", "up", "to", "at", "most", "times"];

/// What stands inside a comment of any style.
pub(super) fn inside(comment: &str) -> &str {
    let text = comment.trim_start_matches(['-', '#', '/', '*', '@', '(', '[', ' ', '\t', '\n']);
    text.trim_end_matches(['*', '/', ';', '.', ' ', '\t', '\n'])
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// The settings that the text may be meant as, each a key and a value that has yet to be checked.
pub(super) fn settings(text: &str) -> Vec<(&'static str, String)> {
    let is_like = |word: &str, known: &str| {
        word == known || known.len() > 3 && strsim::osa_distance(word, known) == 1
    };
    let mut meant = Vec::new();
    // A key has a few words at most, and ends at any of these signs.
    for (at, _) in text.match_indices([':', '=', ' ']).take(4) {
        let mut key = words(&text[..at]);
        let value = text[at..].trim_start_matches([':', '=', ' ']).trim_matches(['\'', '"']);
        let is_about = |word: &str| key.last().is_some_and(|last| last == word);
        // A bare number after `version` may well be the file's own.
        if is_about("release") || is_about("version") && value.contains('.') {
            let named = Profile::all().filter(|profile| profile.release().to_string() == value);
            meant.extend(named.map(|profile| ("engine", profile.name())));
        }
        if is_about("set")
            && VARIABLES.iter().any(|start| value.starts_with(start))
            && text[at..].starts_with(':')
        {
            meant.push(("settings", value.to_owned()));
        }
        key.retain(|word| !KEY_FILLERS.contains(&word.as_str()));
        for (name, known) in KEY_WORDS {
            let is_known = |word: &String| known.iter().any(|known| is_like(word, known));
            if !key.is_empty() && key.iter().all(is_known) {
                meant.push((name, respelt(name, value)));
            }
        }
        // A server variable or a condition, as if it were a key of its own.
        let name = text[..at].trim().to_lowercase();
        if VARIABLES.iter().any(|start| name.starts_with(start))
            && is_name(&name)
            && text[at..].starts_with([':', '='])
            && !value.contains(' ')
        {
            meant.push(("settings", format!("{name}={value}")));
        }
        if let [condition] = &key[..]
            && Pins::parse(&format!("{condition}={value}")).is_ok()
        {
            meant.push(("pin", format!("{condition}={value}")));
        }
    }
    meant
}

fn respelt(key: &str, value: &str) -> String {
    let joined = |sign| {
        let items = value.split(',').map(|item| item.split_whitespace().collect::<Vec<_>>());
        items.map(|words| words.join(sign)).collect::<Vec<_>>().join(", ")
    };
    match key {
        "engine" => joined("-").to_lowercase().replace("postgresql", "postgres"),
        "pin" if !value.contains('=') => joined("="),
        _ => value.to_owned(),
    }
}

/// The directive that the text is meant as. `file` is the whole scenario, which tells a variable's
/// name from an ordinary word.
pub(super) fn directive(text: &str, file: &str) -> Option<String> {
    let text = text.strip_prefix("simdb:").unwrap_or(text).trim();
    let words = words(text);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let argument = text.trim_start_matches(is_word_char).trim_start_matches([':', ' ']);
    let is_used = |name: &str| {
        let name = name.trim().trim_start_matches(':');
        is_name(name) && mentions(file, name)
    };
    match words[..] {
        ["if" | "when" | "unless", ..] | ["only", "if" | "when", ..] => {
            let mut rests = text
                .match_indices([' ', '(', '<', '>', '='])
                .filter_map(|(at, _)| text[at + 1..].strip_prefix(':'));
            let condition = if words[0] == "if" { text } else { "if CONDITION" };
            if rests.any(|rest| rest.starts_with(char::is_alphabetic)) {
                return Some(condition.to_owned());
            }
            // A variable that has lost its colon.
            let (name, test) = argument.split_at(argument.find(['<', '>', '=', '!'])?);
            let is_set = ["into", "affected"]
                .iter()
                .any(|verb| file.contains(&format!("{verb} {}", name.trim())));
            (is_name(name.trim()) && is_set).then(|| format!("if :{name}{test}"))
        }
        ["into" | "affected", ..] => {
            let names = argument.strip_prefix("all ").unwrap_or(argument);
            names.split(',').any(is_used).then(|| text.to_owned())
        }
        ["on", "error", "continue"] | ["on", "error", "into", _] if text.contains("on-error") => {
            Some(text.to_owned())
        }
        ["on", "error", "continue" | "ignore"]
        | ["continue", "on", "error" | "errors"]
        | ["ignore", "error" | "errors"] => Some("on-error continue".into()),
        ["assert" | "asserts" | "assertion", ..] => {
            assertion::parse(argument).map(|assertion| format!("assert {assertion}"))
        }
        ["fault" | "inject", ..] => {
            Fault::parse(argument).ok().map(|fault| format!("fault {}", fault.name()))
        }
        ["lost", "reply" | "request"] if text.contains('-') => Some(format!("fault {text}")),
        ["invariant", _, ..] if is_name(argument) => Some(text.to_owned()),
        _ => attempts(&words).map(|count| format!("retry {count}")),
    }
}

/// Whether `:name` stands anywhere in the file, alone or after a client's name.
fn mentions(file: &str, name: &str) -> bool {
    file.split(':').skip(1).any(|rest| {
        let path = rest.split(|c| !is_word_char(c) && c != '.').next().unwrap_or_default();
        path.split('.').any(|part| part.eq_ignore_ascii_case(name))
    })
}

/// The number in `retries 3`, `max attempts: 3` or `3 tries`.
fn attempts(words: &[&str]) -> Option<u32> {
    let mut telling = words.iter().filter(|word| !RETRY_FILLERS.contains(word));
    match (telling.next()?, telling.next()?, telling.next()) {
        (word, count, None) if RETRY_WORDS.contains(word) => count.parse().ok(),
        (count, word, None) if RETRY_WORDS.contains(word) => count.parse().ok(),
        _ => None,
    }
}

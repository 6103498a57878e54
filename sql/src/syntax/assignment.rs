//! The grammar of SET and RESET, which steps and the setup share.

use sqlparser::tokenizer::Token;

use super::{Cursor, MAX_NESTING, Parsed};

/// One `name = value`.
pub struct Assignment<'a> {
    pub scope: Scope,
    /// In lower case. That of a user variable starts with `@`.
    pub name: String,
    /// Empty after RESET.
    value: Cursor<'a>,
    pub whole: Cursor<'a>,
}

/// What stands before the name.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// SESSION, or nothing.
    Session,
    /// PostgreSQL's LOCAL.
    Local,
    /// MySQL's `@@` with no scope after it.
    Unstated,
    /// GLOBAL or PERSIST.
    Global,
}

/// Settings that have a grammar of their own, with the name of each.
const PHRASES: [(&str, &str); 5] = [
    ("time zone", "timezone"),
    ("character set", "names"),
    ("charset", "names"),
    ("schema", "search_path"),
    ("authorization", "session_authorization"),
];

/// Gives the value of a variable, by its name in lower case with one `@` or none.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl<'a> Cursor<'a> {
    /// Takes all that follows SET or RESET. Only MySQL has several assignments, and only PostgreSQL
    /// has lists of values.
    pub fn assignments(&mut self) -> Parsed<Vec<Assignment<'a>>> {
        let rest = self.until(&[]);
        let is_one = self.server().is_postgres() || rest.is_empty();
        let items = if is_one { vec![rest] } else { rest.items() };
        items.into_iter().map(Cursor::assignment).collect()
    }

    fn assignment(mut self) -> Parsed<Assignment<'a>> {
        let whole = self;
        let global = ["global", "persist", "persist_only", "@@global .", "@@persist ."];
        let mut scope = match () {
            () if self.eat_any(&global).is_some() => Scope::Global,
            () if self.server().is_postgres() && self.eat("local") => Scope::Local,
            () => Scope::Session,
        };
        self.eat_any(&["session", "local", "@@session .", "@@local ."]);
        let mut name = match self.choose(&PHRASES) {
            Some(name) => name.to_owned(),
            None => {
                let parts = self.dotted_idents()?.into_iter().map(|part| part.value);
                Vec::from_iter(parts).join(".").to_lowercase()
            }
        };
        if let Some(bare) = name.strip_prefix("@@") {
            (scope, name) = (Scope::Unstated, bare.to_owned());
        }
        self.eat_any(&["=", ":=", "to"]);
        Ok(Assignment { scope, name, value: self, whole })
    }

    /// A word, a number, a string, a variable, or CONCAT or REPLACE of these.
    fn constant(&mut self, variables: Variables, depth: usize) -> Option<String> {
        if depth > MAX_NESTING {
            return None;
        }
        if self.sees(&["concat (", "replace (", "("]) {
            let function = self.eat_any(&["concat", "replace"]);
            let mut inside = self.bracket().ok()?;
            inside.eat("select");
            let arguments = inside
                .items()
                .into_iter()
                .map(|mut item| item.constant(variables, depth + 1).filter(|_| item.is_empty()));
            return match (function, &arguments.collect::<Option<Vec<_>>>()?[..]) {
                (Some("replace"), [text, from, to])
                    if !from.is_empty() && to.len() <= from.len() =>
                {
                    Some(text.replace(from, to))
                }
                (Some("concat"), parts) | (None, parts @ [_]) => {
                    Some(parts.concat()).filter(|text| text.len() <= LONGEST_VALUE)
                }
                _ => None,
            };
        }
        let is_variable = self.eat_any(&["@@session .", "@@local ."]).is_some();
        let sign = self.eat_any(&["-"]).unwrap_or_default();
        let text = match self.advance()? {
            Token::Word(word) if is_variable || word.value.starts_with('@') => {
                let name = word.value.to_lowercase();
                return variables(name.strip_prefix("@@").unwrap_or(&name));
            }
            Token::Word(word) => &word.value,
            Token::SingleQuotedString(text)
            | Token::DoubleQuotedString(text)
            | Token::Number(text, _) => text,
            _ => return None,
        };
        Some(format!("{sign}{}", text.replace(", ", ",").to_lowercase()))
    }
}

/// Far more than any setting needs. A value that doubles in each statement stops here.
const LONGEST_VALUE: usize = 4096;

impl Assignment<'_> {
    /// In lower case, and without quotes or spaces after commas. RESET gives `default`, and
    /// `NAMES a COLLATE b` gives `a,b`. `None` if only a server could compute it.
    pub fn value(&self, variables: Variables) -> Option<String> {
        let mut rest = self.value;
        if rest.is_empty() {
            return Some("default".to_owned());
        }
        // Only a time zone takes an interval. Source: PostgreSQL, `zone_value` in `gram.y`.
        let is_interval = self.name == "timezone" && rest.eat("interval");
        let mut parts = vec![rest.constant(variables, 0)?];
        if is_interval {
            rest.eat_any(&["hour to minute", "hour"]);
        }
        while rest.eat_any(&[",", "collate"]).is_some() {
            parts.push(rest.constant(variables, 0)?);
        }
        rest.is_empty().then(|| parts.join(","))
    }

    /// A lone string, word or number, in its own letter case. RESET and DEFAULT give an empty one.
    pub fn text(&self) -> Option<String> {
        let mut rest = self.value;
        let text = match rest.peek() {
            _ if rest.eat("default") || rest.is_empty() => String::new(),
            Some(Token::Word(_)) => rest.name().ok()?,
            Some(Token::SingleQuotedString(_)) => rest.string().ok()?,
            _ => rest.number::<i64>().ok()?.to_string(),
        };
        rest.is_empty().then_some(text)
    }

    pub fn has_value(&self) -> bool {
        !self.value.is_empty()
    }

    pub fn is_quoted(&self) -> bool {
        self.value.clone().string().is_ok()
    }
}

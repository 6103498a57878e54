//! From a server's regular expression to one of the crate `regex-automata`.
//!
//! Only what is known to mean the same is translated. Back references, looking around, options other
//! than a leading `(?i)`, and the rarer escapes are refused.

use std::str::Chars;

use simdb_models::error::Failure;
use simdb_models::profile::Server;

/// What decides the meaning of a pattern.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Dialect {
    pub server: Server,
    pub any_case: bool,
    /// Whether letters outside ASCII may occur, and count as letters.
    pub has_other_letters: bool,
}

#[derive(Default)]
pub(super) struct Translation {
    pub source: String,
    /// It has a repetition that takes as little as it can.
    pub is_lazy: bool,
    /// It has one that takes as much as it can, or alternatives.
    pub is_greedy: bool,
    /// A match can be divided among its groups in several ways, of which PostgreSQL picks its own.
    pub has_unsure_groups: bool,
    has_end: bool,
    has_class: bool,
}

impl Translation {
    /// False for text on which the engines are known to differ.
    pub fn is_sure_of(&self, subject: &str, pattern: &str, dialect: Dialect) -> bool {
        // Except on PostgreSQL, `$` also matches before a last line break.
        let ends_twice = !dialect.server.is_postgres() && subject.ends_with(LINE_BREAKS);
        let is_mark = |it: char| ('\u{300}'..'\u{370}').contains(&it);
        let is_in_some_class =
            |it: char| !it.is_ascii() && (it.is_numeric() || it.is_whitespace() || is_mark(it));
        // ICU folds `ß` to `ss`, and PostgreSQL knows only one small and one capital form of a letter.
        let folds_oddly = |one: &str, other: &str| {
            let has_kin = |kin: &str| {
                other.contains('-') || other.to_lowercase().contains(|it| kin.contains(it))
            };
            one.contains(['ß', 'ẞ', 'ſ', 'İ', 'ı', '\u{212a}']) && has_kin("sßiık")
                || dialect.server.is_postgres() && one.contains('ς') && has_kin("σς")
        };
        !(self.has_end && ends_twice
            || self.has_class && dialect.has_other_letters && subject.contains(is_in_some_class)
            || dialect.any_case && (folds_oddly(subject, pattern) || folds_oddly(pattern, subject)))
    }
}

const LINE_BREAKS: [char; 7] = ['\n', '\x0b', '\x0c', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

pub(super) fn unknown(pattern: &str) -> Failure {
    Failure::unmodelled(format!("the regular expression '{pattern}' on this text"))
}

/// Why a pattern has no translation.
enum Fault {
    Parentheses,
    Brackets,
    NothingToRepeat,
    Unknown,
}

pub(super) fn translate(pattern: &str, dialect: Dialect) -> Result<Translation, Failure> {
    let mut reader =
        Reader { rest: pattern.chars(), dialect, output: Translation::default(), depth: 0 };
    let read = reader.alternatives().and_then(|(source, _)| match reader.rest.next() {
        None => Ok(source),
        Some(_) => Err(Fault::Parentheses),
    });
    let (reason, on_mysql) = match read {
        _ if pattern.is_empty() && dialect.server == Server::Mysql => ("it is empty", "3685"),
        Ok(source) => {
            let flags = if dialect.any_case { "(?i)" } else { "" };
            return Ok(Translation { source: format!("{flags}{source}"), ..reader.output });
        }
        Err(Fault::Parentheses) => ("parentheses () not balanced", "3691"),
        Err(Fault::Brackets) => ("brackets [] not balanced", "3696"),
        Err(Fault::NothingToRepeat) => ("quantifier operand invalid", "3688"),
        Err(Fault::Unknown) => {
            return Err(Failure::unmodelled(format!("the regular expression '{pattern}'")));
        }
    };
    let code = match dialect.server {
        Server::Postgres => "2201B",
        Server::Mysql => on_mysql,
        Server::Mariadb => "1139",
    };
    Err(Failure::sql(code, format!("invalid regular expression: {reason}")))
}

fn literal(letter: char) -> String {
    if letter.is_alphanumeric() { letter.into() } else { format!("\\x{{{:x}}}", u32::from(letter)) }
}

struct Reader<'a> {
    rest: Chars<'a>,
    dialect: Dialect,
    output: Translation,
    depth: usize,
}

impl Reader<'_> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.as_str().strip_prefix(text).map(|rest| self.rest = rest.chars()).is_some()
    }

    fn sees(&self, letters: &str) -> bool {
        self.rest.as_str().starts_with(|letter| letters.contains(letter))
    }

    /// Up to a `)` or the end. It also tells whether it repeats anything.
    fn alternatives(&mut self) -> Result<(String, bool), Fault> {
        let (mut all, mut repeats) = (vec![String::new()], false);
        while !self.rest.as_str().is_empty() && !self.sees(")") {
            if self.eat("|") {
                all.push(String::new());
                continue;
            }
            let is_anchor = self.sees("^$");
            let (atom, repeats_inside) = self.atom()?;
            let quantifier = self.quantifier()?;
            if is_anchor && !quantifier.is_empty() {
                return Err(Fault::Unknown);
            }
            self.output.has_unsure_groups |= repeats_inside && !["", "?"].contains(&&*quantifier);
            repeats |= repeats_inside || !quantifier.is_empty();
            all.last_mut().into_iter().for_each(|last| last.extend([&*atom, &quantifier]));
        }
        // At most one of some words matches at one place, unless one starts with another.
        let is_word = |it: &String| !it.is_empty() && it.chars().all(char::is_alphanumeric);
        let is_unique = |word: &String| {
            all.iter().filter(|it| it.to_lowercase().starts_with(&word.to_lowercase())).count() == 1
        };
        if all.len() > 1 {
            self.output.is_greedy = true;
            self.output.has_unsure_groups |=
                all.len() > 100 || !all.iter().all(|it| is_word(it) && is_unique(it));
        }
        Ok((all.join("|"), repeats))
    }

    fn atom(&mut self) -> Result<(String, bool), Fault> {
        let source = match self.rest.next().ok_or(Fault::Unknown)? {
            '(' => {
                let start = if self.eat("?:") { "(?:" } else { "(" };
                if self.sees("?*") || self.depth == 50 {
                    return Err(Fault::Unknown);
                }
                self.depth += 1;
                let (inner, repeats) = self.alternatives()?;
                self.depth -= 1;
                return self
                    .eat(")")
                    .then(|| (format!("{start}{inner})"), repeats))
                    .ok_or(Fault::Parentheses);
            }
            '[' => self.bracket()?,
            '.' => match self.dialect.server {
                Server::Postgres => "(?s:.)".to_owned(),
                Server::Mysql => format!("[^{}]", String::from_iter(LINE_BREAKS.map(literal))),
                Server::Mariadb => ".".to_owned(),
            },
            '^' => "^".to_owned(),
            '$' => {
                self.output.has_end = true;
                "$".to_owned()
            }
            '*' if self.sees("*") => return Err(Fault::Unknown),
            '*' | '+' | '?' => return Err(Fault::NothingToRepeat),
            '{' | '}' if self.dialect.server == Server::Mysql || self.sees("0123456789,") => {
                return Err(Fault::Unknown);
            }
            '\\' => self.escape(false)?,
            letter if !letter.is_ascii() && !self.dialect.has_other_letters => {
                format!("(?-i:{})", literal(letter))
            }
            letter => literal(letter),
        };
        Ok((source, false))
    }

    /// Empty if there is none.
    fn quantifier(&mut self) -> Result<String, Fault> {
        let rest = self.rest.as_str();
        let length = match rest.as_bytes() {
            [b'*' | b'+' | b'?', ..] => 1,
            [b'{', b'0'..=b'9', ..] => {
                let counts = &rest[1..rest.find('}').ok_or(Fault::Unknown)?];
                let (least, most) = counts.split_once(',').unwrap_or((counts, counts));
                let count = |digits: &str| {
                    digits
                        .parse::<u8>()
                        .ok()
                        .filter(|_| !digits.starts_with('+'))
                        .ok_or(Fault::Unknown)
                };
                if count(least)? > if most.is_empty() { u8::MAX } else { count(most)? } {
                    return Err(Fault::Unknown);
                }
                counts.len() + 2
            }
            _ => return Ok(String::new()),
        };
        self.rest = rest[length..].chars();
        let is_lazy = self.eat("?");
        self.output.is_lazy |= is_lazy;
        self.output.is_greedy |= !is_lazy && (length == 1 || rest[..length].contains(','));
        if self.sees("*+?{") {
            Err(Fault::Unknown)
        } else {
            Ok(rest[..length + usize::from(is_lazy)].to_owned())
        }
    }

    /// What follows a backslash.
    fn escape(&mut self, in_bracket: bool) -> Result<String, Fault> {
        let (postgres, letter) =
            (self.dialect.server.is_postgres(), self.rest.next().ok_or(Fault::Unknown)?);
        let boundary = match (letter, postgres) {
            ('d' | 'D', _) => return self.class("digit", letter == 'D'),
            ('s' | 'S', _) => return self.class("space", letter == 'S'),
            ('w' | 'W', _) => return self.class("word", letter == 'W'),
            ('n' | 'r' | 't' | 'f', _) => return Ok(format!("\\{letter}")),
            _ if letter.is_ascii() && !letter.is_alphanumeric() => return Ok(literal(letter)),
            _ if in_bracket || self.sees("*+?{") => return Err(Fault::Unknown),
            ('A', _) => return Ok("^".to_owned()),
            ('Z', true) | ('z', false) => return Ok("$".to_owned()),
            ('y', true) | ('b', false) => "\\b",
            ('Y', true) | ('B', false) => "\\B",
            ('m', true) => "\\b{start}",
            ('M', true) => "\\b{end}",
            _ => return Err(Fault::Unknown),
        };
        self.output.has_class = true;
        Ok(format!("(?{}u:{boundary})", if self.dialect.has_other_letters { "" } else { "-" }))
    }

    fn class(&mut self, name: &str, negated: bool) -> Result<String, Fault> {
        self.output.has_class = true;
        let members = match (name, self.dialect.has_other_letters) {
            ("upper" | "lower", _)
                if self.dialect.any_case && !self.dialect.server.is_postgres() =>
            {
                return Err(Fault::Unknown);
            }
            ("digit" | "space" | "blank" | "xdigit", _) => format!("[:{name}:]"),
            ("alpha" | "alnum" | "word" | "upper" | "lower", false) => format!("[:{name}:]"),
            ("punct", false) if self.dialect.server.is_postgres() => format!("[:{name}:]"),
            ("alpha", true) => "\\p{L}".to_owned(),
            ("alnum", true) => "\\p{L}0-9".to_owned(),
            ("word", true) => "\\p{L}0-9_".to_owned(),
            ("upper", true) => "\\p{Lu}".to_owned(),
            ("lower", true) => "\\p{Ll}".to_owned(),
            _ => return Err(Fault::Unknown),
        };
        Ok(format!("[{}{members}]", if negated { "^" } else { "" }))
    }

    /// What follows a `[`. ICU's own sets have operators and nest, and its classes need no brackets.
    fn bracket(&mut self) -> Result<String, Fault> {
        let mut source = if self.eat("^") { "[^" } else { "[" }.to_owned();
        let (empty, is_icu) = (source.len(), self.dialect.server == Server::Mysql);
        if self.sees(":.=")
            && !self.dialect.server.is_postgres()
            && self.rest.as_str()[1..].contains(&format!("{}]", &self.rest.as_str()[..1]))
        {
            return Err(Fault::Unknown);
        }
        while source.len() == empty || !self.eat("]") {
            if self.eat("[:") {
                let (name, rest) = self.rest.as_str().split_once(":]").ok_or(Fault::Unknown)?;
                self.rest = rest.chars();
                source += &self.class(name, false)?;
            } else {
                source += &self.bracket_member(is_icu)?;
            }
            if self.sees("-") && !self.rest.as_str().starts_with("-]") {
                let is_class = source.ends_with(']');
                self.rest.next();
                let last = self.bracket_member(is_icu)?;
                if is_class
                    || last.ends_with(']')
                    || self.sees("-") && !self.rest.as_str().starts_with("-]")
                {
                    return Err(Fault::Unknown);
                }
                source.extend(["-", &last]);
            }
        }
        Ok(source + "]")
    }

    fn bracket_member(&mut self, is_icu: bool) -> Result<String, Fault> {
        match self.rest.next().ok_or(Fault::Brackets)? {
            '\\' => self.escape(true),
            '[' if is_icu || self.sees(".=:") => Err(Fault::Unknown),
            letter @ ('&' | '-') if is_icu && self.rest.as_str().starts_with(letter) => {
                Err(Fault::Unknown)
            }
            letter
                if !letter.is_ascii()
                    && self.dialect.any_case
                    && !self.dialect.has_other_letters =>
            {
                Err(Fault::Unknown)
            }
            letter => Ok(literal(letter)),
        }
    }
}

/// The pattern of SIMILAR TO as a regular expression. Source: `similar_escape_internal`.
pub(super) fn from_similar(pattern: &str, escape: &str) -> Result<String, Failure> {
    let unknown = || Failure::unmodelled(format!("SIMILAR TO '{pattern}'"));
    if escape.chars().count() > 1 {
        return Err(Failure::sql("22025", "invalid escape string"));
    }
    let (mut letters, mut source, mut in_bracket) = (pattern.chars(), String::new(), false);
    while let Some(letter) = letters.next() {
        match letter {
            _ if escape.contains(letter) => {
                source.extend(['\\', letters.next().filter(|it| *it != '"').ok_or_else(unknown)?])
            }
            '\\' => source += "\\\\",
            // Releases differ on where such a bracket ends.
            '[' | ']' if in_bracket && (letter == '[' || source.ends_with(['[', '^'])) => {
                return Err(unknown());
            }
            '[' | ']' => {
                in_bracket = letter == '[';
                source.push(letter);
            }
            _ if in_bracket => source.push(letter),
            '%' => source += ".*",
            '_' => source += ".",
            '(' => source += "(?:",
            '.' | '^' | '$' => source.extend(['\\', letter]),
            _ => source.push(letter),
        }
    }
    Ok(format!("^(?:{source})$"))
}

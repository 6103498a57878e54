//! Regular expressions.
//!
//! Each server has its own engine: PostgreSQL Spencer's, MySQL ICU's and MariaDB PCRE. A pattern is
//! [translated](syntax) for a fourth, as far as all mean the same by it. They agree on whether it
//! matches, but not on what: PostgreSQL takes the longest match, and the others the first that their
//! order of trying finds. So on PostgreSQL both are looked for, and a difference is refused.

mod syntax;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::nfa::thompson::{Config, NFA};
use regex_automata::util::captures::Captures;
use regex_automata::{Anchored, Input, MatchKind};
use simdb_models::error::Failure;
use simdb_models::profile::{Locale, Server};
use simdb_models::sql::Expr;
use simdb_models::sql::RegexFunction::{self, *};
use simdb_models::value::{Alphabet, Value};
use syntax::{Dialect, Translation};

use super::{Computed, array, text};

/// The most memory of a compiled pattern, in bytes.
const MAX_SIZE: usize = 1 << 20;
/// The most steps of one call: the states of the pattern times the bytes that it reads.
const MAX_WORK: usize = 1 << 28;
/// How many compiled patterns a thread keeps.
const CACHED: usize = 100;

struct Regex {
    first: PikeVM,
    longest: PikeVM,
    translation: Translation,
}

thread_local! {
    static COMPILED: RefCell<HashMap<(String, Dialect), Rc<Regex>>> = RefCell::default();
}

fn compile(pattern: &str, dialect: Dialect) -> Result<Rc<Regex>, Failure> {
    let key = (pattern.to_owned(), dialect);
    if let Some(known) = COMPILED.with_borrow(|all| all.get(&key).cloned()) {
        return Ok(known);
    }
    let translation = syntax::translate(pattern, dialect)?;
    let limit = Config::new().nfa_size_limit(Some(MAX_SIZE));
    let automaton = NFA::compiler().configure(limit).build(&translation.source).ok();
    let machine = |kind| {
        let built = PikeVM::builder()
            .configure(PikeVM::config().match_kind(kind))
            .build_from_nfa(automaton.clone()?);
        built.ok()
    };
    let machines = machine(MatchKind::LeftmostFirst).zip(machine(MatchKind::All));
    let (first, longest) = machines.ok_or_else(|| syntax::unknown(pattern))?;
    let regex = Rc::new(Regex { first, longest, translation });
    COMPILED.with_borrow_mut(|all| {
        if all.len() == CACHED {
            all.clear();
        }
        all.insert(key, regex.clone())
    });
    Ok(regex)
}

/// No argument is NULL.
pub(super) fn call(
    server: Server,
    function: RegexFunction,
    arguments: &[Value],
    call: &Expr,
) -> Computed {
    let argument =
        |position: usize| arguments.get(position).and_then(Value::as_str).unwrap_or_default();
    let (subject, collation) = (argument(0), call.operands()[0].ty.collation());
    let (pattern, flags) = match function {
        IsSimilar => (syntax::from_similar(argument(1), argument(2))?, "c"),
        _ => (argument(1).to_owned(), argument(if function == Replace { 3 } else { 2 })),
    };
    let postgres = server.is_postgres();
    let may_repeat = postgres && matches!(function, Replace | AllGroups);
    if flags.contains(|flag| !"ic".contains(flag) && (flag != 'g' || !may_repeat)) {
        return Err(Failure::unmodelled(format!("the flags '{flags}' of a regular expression")));
    }
    let (pattern, last_flag) = match pattern.strip_prefix("(?i)") {
        Some(rest) if !rest.is_empty() => (rest.to_owned(), Some('i')),
        _ => (pattern, flags.chars().rfind(|flag| *flag != 'g')),
    };
    let is_c = postgres
        && matches!(collation.alphabet, Alphabet::CodePoints | Alphabet::Locale(Locale::C));
    let dialect = Dialect {
        server,
        any_case: last_flag == Some('i')
            || collation.ignores_case && (postgres || last_flag.is_none()),
        has_other_letters: !is_c && [subject, &pattern].iter().any(|text| !text.is_ascii()),
    };
    let regex = compile(&pattern, dialect)?;
    let search = Search { regex: &regex, subject, server, unknown: &|| syntax::unknown(&pattern) };
    if !regex.translation.is_sure_of(subject, &pattern, dialect) {
        return Err((search.unknown)());
    }
    let repeats = matches!(function, Count | Split)
        || flags.contains('g')
        || function == Replace && !postgres;
    let uses_groups = matches!(function, FindGroup | Groups | AllGroups)
        || function == Replace && argument(2).contains(['\\', '$']);
    let found = search
        .matches(if repeats { usize::MAX } else { 1 }, matches!(function, IsMatch | IsSimilar))?;
    if postgres && uses_groups && regex.translation.has_unsure_groups && !found.is_empty() {
        return Err((search.unknown)());
    }
    let first = found.first();
    Ok(match function {
        IsMatch | IsSimilar => Value::Bool(first.is_some()),
        Count => Value::Int(found.len() as i64),
        Position => {
            Value::Int(first.map_or(0, |it| subject[..span(it).start].chars().count() as i64 + 1))
        }
        Find if first.is_none() && server == Server::Mariadb => Value::text(""),
        Find => first.map_or(Value::Null, |it| search.group(it, 0)),
        FindGroup => {
            first.map_or(Value::Null, |it| search.group(it, usize::from(it.group_len() > 1)))
        }
        Groups => first.map_or(Value::Null, |it| search.groups(it)),
        AllGroups => Value::Array(found.iter().map(|it| search.groups(it)).collect()),
        Split => search.split(&found),
        Replace => search.replace(&found, argument(2))?,
    })
}

fn span(found: &Captures) -> Range<usize> {
    found.get_match().map_or(0..0, |whole| whole.range())
}

struct Search<'a> {
    regex: &'a Regex,
    subject: &'a str,
    server: Server,
    unknown: &'a dyn Fn() -> Failure,
}

impl Search<'_> {
    /// Up to `most` matches. After an empty one the search goes on a character later.
    fn matches(&self, most: usize, any_will_do: bool) -> Result<Vec<Captures>, Failure> {
        let Regex { first, longest, translation } = self.regex;
        let (mut cache, mut other_cache) = (first.create_cache(), longest.create_cache());
        let (mut found, mut from, mut work) = (Vec::new(), 0, 0);
        while found.len() < most && from <= self.subject.len() {
            work += (self.subject.len() - from) * first.get_nfa().states().len();
            array::bounded(found.len())?;
            if work > MAX_WORK {
                return Err(Failure::unmodelled("so long a search for a regular expression"));
            }
            let mut captures = first.create_captures();
            first.search(&mut cache, &Input::new(self.subject).range(from..), &mut captures);
            let Some(whole) = captures.get_match() else { break };
            if self.server.is_postgres() && !any_will_do {
                let here = Input::new(self.subject).range(whole.start()..).anchored(Anchored::Yes);
                let agrees = match translation.is_lazy {
                    true => !translation.is_greedy,
                    false => longest.find(&mut other_cache, here) == Some(whole),
                };
                if !agrees {
                    return Err((self.unknown)());
                }
            }
            let next = self.subject[whole.end()..].chars().next().map_or(1, char::len_utf8);
            from = whole.end() + if whole.is_empty() { next } else { 0 };
            found.push(captures);
        }
        Ok(found)
    }

    fn text_of(&self, found: &Captures, group: usize) -> Option<&str> {
        found.get_group(group).map(|part| &self.subject[part.range()])
    }

    fn group(&self, found: &Captures, group: usize) -> Value {
        self.text_of(found, group).map_or(Value::Null, Value::text)
    }

    /// Without groups, the whole match.
    fn groups(&self, found: &Captures) -> Value {
        let first = usize::from(found.group_len() > 1);
        Value::Array((first..found.group_len()).map(|group| self.group(found, group)).collect())
    }

    /// An empty match splits nothing at either end, or just after another. Source: `setup_regexp_matches`.
    fn split(&self, found: &[Captures]) -> Value {
        let (mut parts, mut from) = (Vec::new(), 0);
        for Range { start, end } in found.iter().map(span) {
            if start < self.subject.len() && end > from {
                parts.push(Value::text(&self.subject[from..start]));
                from = end;
            }
        }
        parts.push(Value::text(&self.subject[from..]));
        Value::Array(parts.into())
    }

    fn replace(&self, found: &[Captures], replacement: &str) -> Computed {
        let (mut output, mut from) = (String::new(), 0);
        for each in found {
            let Range { start, end } = span(each);
            if start == end
                && (self.server == Server::Mariadb
                    || self.server == Server::Mysql && self.subject.is_empty())
            {
                return Err((self.unknown)());
            }
            output += &self.subject[from..start];
            self.expand(each, replacement, &mut output).ok_or_else(self.unknown)?;
            text::bounded(output.len())?;
            from = end;
        }
        Ok(Value::text(output + &self.subject[from..]))
    }

    /// A group is `$1` on MySQL, and `\1` on the others.
    fn expand(&self, found: &Captures, replacement: &str, output: &mut String) -> Option<()> {
        let mut letters = replacement.chars().peekable();
        while let Some(letter) = letters.next() {
            let is_mark = letter == '\\' || letter == '$' && self.server == Server::Mysql;
            let Some(next) = (if is_mark { Some(letters.next()?) } else { None }) else {
                output.push(letter);
                continue;
            };
            let digit = next.to_digit(10).map(|digit| digit as usize);
            let group = match (self.server, letter, next) {
                (Server::Postgres, _, '&') => Some(0),
                (Server::Postgres, ..) => digit.filter(|digit| *digit > 0),
                (Server::Mysql, '$', _) if letters.peek().is_some_and(char::is_ascii_digit) => {
                    return None;
                }
                (Server::Mysql, '$', _) => Some(digit.filter(|digit| *digit < found.group_len())?),
                (Server::Mysql, _, 'u' | 'U') => return None,
                (Server::Mysql, ..) => None,
                (Server::Mariadb, ..) => digit,
            };
            match group {
                Some(group) => *output += self.text_of(found, group).unwrap_or_default(),
                None if self.server.is_postgres() && next != '\\' => output.extend([letter, next]),
                None => output.push(next),
            }
        }
        Some(())
    }
}

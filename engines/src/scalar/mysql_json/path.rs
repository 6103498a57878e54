//! Paths such as `$.items[last].name` and `$.tags[*]`.

use simdb_models::profile::Server;
use simdb_models::value::json::{Json, quoted};

pub(super) struct Path {
    pub legs: Vec<Leg>,
    /// Whether `[0]` takes what is not an array for an array of one.
    pub wraps: bool,
    server: Server,
}

pub(super) enum Leg {
    Key(String),
    AllMembers,
    /// A negative index counts from the end, where -1 is `last`.
    Index(i64),
    /// `[1 to 2]`.
    Range(i64, i64),
    AllElements,
}

pub(super) enum Fault {
    /// MySQL rejects it.
    Invalid,
    Unknown,
}

fn is_identifier(key: &str) -> bool {
    key.starts_with(|it: char| !it.is_numeric())
        && key.chars().all(|it| it.is_alphanumeric() || "_$".contains(it))
}

fn index(text: &str) -> Result<i64, Fault> {
    let number =
        |digits: &str| digits.trim_ascii().parse::<u16>().ok().filter(|_| !digits.contains('+'));
    let index = match text.trim_ascii().strip_prefix("last").map(str::trim_ascii) {
        None => number(text).map(i64::from),
        Some("") => Some(-1),
        Some(rest) => rest.strip_prefix('-').and_then(number).map(|back| -1 - i64::from(back)),
    };
    index.ok_or(if text.starts_with('-') { Fault::Invalid } else { Fault::Unknown })
}

/// The place of an index in an array of this length, which may be outside it.
pub(super) fn place(index: i64, length: usize) -> i64 {
    if index < 0 { index + length as i64 } else { index }
}

impl Path {
    pub fn parse(text: &str, server: Server) -> Result<Path, Fault> {
        let (mut rest, mut legs) =
            (text.trim_ascii().strip_prefix('$').ok_or(Fault::Invalid)?, Vec::new());
        while !rest.is_empty() {
            let (leg, after) = if let Some(inside) = rest.strip_prefix('[') {
                let (inside, after) = inside.split_once(']').ok_or(Fault::Invalid)?;
                let leg = match inside.split_once(" to ") {
                    _ if inside == "*" => Leg::AllElements,
                    Some((from, to)) => match (index(from)?, index(to)?) {
                        (from, to) if from > to && (from < 0) == (to < 0) => {
                            return Err(Fault::Invalid);
                        }
                        (from, to) => Leg::Range(from, to),
                    },
                    None => Leg::Index(index(inside)?),
                };
                (leg, after)
            } else if let Some(inside) = rest.strip_prefix(".\"") {
                let found = inside
                    .split_once('"')
                    .filter(|(key, _)| !key.contains('\\') && !key.is_empty());
                found.map(|(key, after)| (Leg::Key(key.to_owned()), after)).ok_or(Fault::Unknown)?
            } else {
                let inside = rest.strip_prefix('.').ok_or(Fault::Unknown)?;
                let (key, after) = inside.split_at(inside.find(['.', '[']).unwrap_or(inside.len()));
                let is_lenient = server == Server::Mariadb
                    && !key.is_empty()
                    && is_identifier(&format!("_{key}").replace('-', ""));
                match key {
                    "*" => (Leg::AllMembers, after),
                    _ if is_identifier(key) || is_lenient => (Leg::Key(key.to_owned()), after),
                    _ if key.contains(['*', ' ', '\\']) || !key.is_ascii() => {
                        return Err(Fault::Unknown);
                    }
                    _ => return Err(Fault::Invalid),
                }
            };
            legs.push(leg);
            rest = after;
        }
        Ok(Path { legs, wraps: true, server })
    }

    /// Whether it can lead to only one place.
    pub fn is_plain(&self) -> bool {
        self.legs.iter().all(|leg| matches!(leg, Leg::Key(_) | Leg::Index(_)))
    }

    /// Whether this index, on what is not an array, leads to that thing itself.
    pub fn stays(&self, index: i64) -> bool {
        self.wraps && (index == 0 || index == -1 && self.server == Server::Mysql)
    }

    pub fn find<'j>(&self, json: &'j Json) -> Vec<&'j Json> {
        self.legs.iter().fold(vec![json], |found, leg| {
            found.into_iter().flat_map(|it| self.follow(leg, it)).collect()
        })
    }

    fn follow<'j>(&self, leg: &Leg, json: &'j Json) -> Vec<&'j Json> {
        let between = |all: &'j [Json], from: i64, to: i64| {
            let inside = (0..)
                .zip(all)
                .filter(|(at, _)| (place(from, all.len())..=place(to, all.len())).contains(at));
            inside.map(|(_, item)| item).collect()
        };
        match (leg, json) {
            (Leg::Key(key), _) => Vec::from_iter(json.member(key)),
            (Leg::AllMembers, Json::Object(_)) => json.children(),
            (&Leg::Index(index), Json::Array(all)) => between(all, index, index),
            (&Leg::Range(from, to), Json::Array(all)) => between(all, from, to),
            (Leg::AllElements, Json::Array(_)) => json.children(),
            (&Leg::Index(index), _) if self.stays(index) => vec![json],
            (&Leg::Range(from, to), _) if self.stays(from) && (to >= 0 || self.stays(to)) => {
                vec![json]
            }
            _ => Vec::new(),
        }
    }

    /// What the first so many legs of a plain path lead to.
    pub fn find_mut<'j>(&self, json: &'j mut Json, legs: usize) -> Option<&'j mut Json> {
        self.legs[..legs].iter().try_fold(json, |json, leg| match (leg, json) {
            (Leg::Key(key), Json::Object(members)) => {
                members.iter_mut().find(|(known, _)| **known == **key).map(|(_, value)| value)
            }
            (&Leg::Index(index), Json::Array(all)) => {
                let at = usize::try_from(place(index, all.len())).ok()?;
                all.get_mut(at)
            }
            (&Leg::Index(index), json) if self.stays(index) => Some(json),
            _ => None,
        })
    }
}

/// Every part of a document, in the order of its text, each with its path.
pub(super) fn all_places(json: &Json, path: String) -> Vec<(String, &Json)> {
    let below: Vec<(String, &Json)> = match json {
        Json::Array(all) => {
            all.iter().enumerate().map(|(at, item)| (format!("{path}[{at}]"), item)).collect()
        }
        Json::Object(members) => {
            let name = |key: &str| if is_identifier(key) { key.to_owned() } else { quoted(key) };
            members.iter().map(|(key, value)| (format!("{path}.{}", name(key)), value)).collect()
        }
        _ => Vec::new(),
    };
    [(path, json)]
        .into_iter()
        .chain(below.into_iter().flat_map(|(path, it)| all_places(it, path)))
        .collect()
}

//! The functions on JSON of MySQL and MariaDB.
//!
//! They share names and paths. But MySQL sorts keys and writes numbers anew, where MariaDB keeps the
//! order and the spelling, and MySQL fails on bad input, where MariaDB warns in ways that are refused.

mod combine;
mod edit;
mod path;
mod table;

use std::borrow::Cow;
use std::sync::Arc;

use path::Path;
use simdb_models::error::Failure;
use simdb_models::profile::Server::{self, Mariadb, Mysql};
use simdb_models::sql::MysqlJsonFunction::{self, *};
use simdb_models::sql::{Aggregate, AggregateFunction, Expr};
use simdb_models::value::json::{self, Json, Spacing};
use simdb_models::value::{self, Row, Type as SqlType, Value as Sql, numeric_prefix};

use super::{Computed, Rules, text, unknown_arguments};

/// A call that is being computed.
struct Call<'a> {
    server: Server,
    function: MysqlJsonFunction,
    arguments: &'a [Sql],
    operands: Vec<&'a Expr>,
}

pub(super) fn call(
    rules: Rules,
    function: MysqlJsonFunction,
    arguments: &[Sql],
    call: &Expr,
) -> Computed {
    let server = rules.server;
    let ty = &call.ty;
    let call = Call { server, function, arguments, operands: call.operands() };
    let takes_null = |position: usize| match function {
        Array | Object | MergePatch => true,
        Table => position > 1,
        Set | Insert | Replace | ArrayAppend | ArrayInsert => {
            position > 0 && position.is_multiple_of(2)
        }
        _ => false,
    };
    if arguments.iter().enumerate().any(|(at, value)| value.is_null() && !takes_null(at)) {
        return Ok(Sql::Null);
    }
    let is_bad = || matches!(&arguments[0], Sql::Text(text) if !json::is_valid(text));
    match function {
        Valid if server == Mariadb && is_bad() && may_be_lenient(call.text(0)) => {
            Err(call.unknown())
        }
        Table => table::rows(&call, ty),
        Value if is_bad() => Err(call.unknown()),
        Valid => Ok(Sql::Bool(!is_bad())),
        Quote => Ok(Sql::text(call.value(0)?.print(Spacing::USUAL))),
        Unquote => call.unquoted(),
        From if server == Mariadb => call.as_number(),
        From => call.value(0)?.stored(server),
        Array => call.finished(Json::Array(
            (0..arguments.len()).map(|at| call.value(at)).collect::<Result<_, _>>()?,
        )),
        Object => {
            let member =
                |at| Ok((key(&arguments[at], server)?.unwrap_or_default(), call.value(at + 1)?));
            call.finished(Json::Object(
                (0..arguments.len()).step_by(2).map(member).collect::<Result<_, Failure>>()?,
            ))
        }
        Extract
            if server == Mariadb && !rules.writing && is_bad() && !may_be_lenient(call.text(0)) =>
        {
            Ok(Sql::Null)
        }
        Set | Insert | Replace | ArrayAppend | ArrayInsert | Remove => edit::call(&call),
        MergePatch | MergePreserve | Contains | Overlaps | MemberOf => combine::call(&call),
        _ => call.look_into(&*call.document(0)?),
    }
}

/// MariaDB takes some text that is not JSON, such as `1.` and unknown escapes.
fn may_be_lenient(text: &str) -> bool {
    let has_bare_point = text
        .split('.')
        .skip(1)
        .any(|rest| !rest.starts_with(|it: char| it.is_ascii_alphanumeric()));
    text.contains('\\') || has_bare_point || text.trim_ascii().ends_with(['e', '-'])
}

/// `None` for NULL, which only MariaDB takes.
fn key(value: &Sql, server: Server) -> Result<Option<Arc<str>>, Failure> {
    match value.as_str() {
        None if server == Mysql => {
            Err(Failure::sql("3158", "JSON documents may not contain NULL member names."))
        }
        key => Ok(key.map(Arc::from)),
    }
}

/// The JSON that a value of this type makes.
fn made_of(value: &Sql, ty: &SqlType, server: Server) -> Result<Json, Failure> {
    let text = || value.to_text(server).unwrap_or_default();
    let has_control =
        |text: &str| text.contains(|it: char| it < ' ' && !"\n\r\t\x08\x0c".contains(it));
    Ok(match (value, server) {
        (Sql::Null | Sql::Bool(_), _) => Json::Scalar(value.clone()),
        (Sql::Json(document), _) => document.root().clone(),
        (_, Mariadb) if ty.is_number() || matches!(ty, SqlType::Json { .. }) => {
            Json::Verbatim(text().into())
        }
        (_, Mariadb) if has_control(&text()) => {
            return Err(Failure::unmodelled("control characters in JSON"));
        }
        (_, Mariadb) | (Sql::Text(_) | Sql::Enum { .. } | Sql::ZeroDate { .. }, _) => {
            Json::string(text())
        }
        (Sql::Int(number), _) if matches!(ty, SqlType::Int { unsigned: true, .. }) => {
            Json::Scalar(Sql::Unsigned(*number as u64))
        }
        (Sql::Float(float), _) => {
            Json::Scalar(value::Float::new(float.get(), 64).map_or(Sql::Null, Sql::Float))
        }
        (Sql::Decimal(decimal), _)
            if decimal.rounded(decimal.scale()).exact() != decimal.exact() =>
        {
            return Err(Failure::unmodelled(
                "making JSON of a quotient with digits that it does not show",
            ));
        }
        _ => Json::Scalar(value.clone()),
    })
}

/// There is at least one row.
pub(super) fn aggregate(server: Server, aggregate: &Aggregate, rows: &[Row]) -> Computed {
    let last = aggregate.arguments.len() - 1;
    let value = |row: &Row| made_of(&row[last], &aggregate.arguments[last].ty, server);
    let (json, spacing) = if aggregate.function == AggregateFunction::JsonArray {
        (Json::Array(rows.iter().map(value).collect::<Result<_, _>>()?), Spacing::COMPACT)
    } else {
        let mut members = Vec::new();
        for row in rows {
            members.extend(key(&row[0], server)?.zip(Some(value(row)?)));
        }
        (Json::Object(members), Spacing(", ", ":"))
    };
    if server == Mysql { json.stored(server) } else { json.written(spacing) }
}

/// MariaDB finds the first of equal keys, and matches keys as they are spelled.
fn has_odd_keys(json: &Json, has_escapes: bool) -> bool {
    let mut keys = match json {
        Json::Object(members) => Vec::from_iter(members.iter().map(|(key, _)| key)),
        _ => Vec::new(),
    };
    keys.sort();
    keys.windows(2).any(|pair| pair[0] == pair[1])
        || has_escapes
            && keys.iter().any(|key| key.contains(|it: char| !it.is_ascii() || it == '/'))
        || json.children().into_iter().any(|child| has_odd_keys(child, has_escapes))
}

/// The tree with MariaDB's verbatim scalars read.
fn meaning(json: &Json) -> Result<Json, Failure> {
    match json::mysql(&json.print(Spacing::COMPACT))? {
        Sql::Json(document) => Ok(document.root().clone()),
        _ => Ok(Json::NULL),
    }
}

fn pretty(json: &Json, indent: &str) -> String {
    let deeper = format!("{indent}  ");
    let line = |key: String, value: &Json| format!("\n{deeper}{key}{}", pretty(value, &deeper));
    let (open, lines, close): (_, Vec<String>, _) = match json {
        Json::Array(all) if !all.is_empty() => {
            ('[', all.iter().map(|item| line(String::new(), item)).collect(), ']')
        }
        Json::Object(members) if !members.is_empty() => (
            '{',
            members.iter().map(|(key, value)| line(json::quoted(key) + ": ", value)).collect(),
            '}',
        ),
        _ => return json.print(Spacing::USUAL),
    };
    format!("{open}{}\n{indent}{close}", lines.join(","))
}

impl Call<'_> {
    fn unknown(&self) -> Failure {
        unknown_arguments(self.function, self.arguments, self.server)
    }

    /// MySQL's error. MariaDB gives NULL and some warning.
    fn fails<T>(&self, code: &'static str, message: &str) -> Result<T, Failure> {
        Err(if self.server == Mysql { Failure::sql(code, message) } else { self.unknown() })
    }

    fn text(&self, position: usize) -> &str {
        self.arguments[position].as_str().unwrap_or_default()
    }

    fn document(&self, position: usize) -> Result<Cow<'_, Json>, Failure> {
        let text = self.text(position);
        match &self.arguments[position] {
            Sql::Json(document) => Ok(Cow::Borrowed(document.root())),
            _ if !json::is_valid(text) => {
                self.fails("3141", &format!("Invalid JSON text in argument {}", position + 1))
            }
            _ if self.server == Mysql => meaning(&Json::Verbatim(text.into())).map(Cow::Owned),
            _ => match Json::read(text, Mariadb)? {
                json if json.depth() > 30
                    || has_odd_keys(&json, text.contains("\\u") || text.contains("\\/")) =>
                {
                    Err(self.unknown())
                }
                json => Ok(Cow::Owned(json)),
            },
        }
    }

    fn value(&self, position: usize) -> Result<Json, Failure> {
        made_of(&self.arguments[position], &self.operands[position].ty, self.server)
    }

    fn path(&self, position: usize) -> Result<Path, Failure> {
        match Path::parse(self.text(position), self.server) {
            Ok(path) => Ok(path),
            Err(path::Fault::Invalid) => self.fails("3143", "Invalid JSON path expression."),
            Err(path::Fault::Unknown) => Err(self.unknown()),
        }
    }

    /// A path that can lead to only one place.
    fn plain_path(&self, position: usize) -> Result<Path, Failure> {
        match self.path(position)? {
            path if path.is_plain() => Ok(path),
            _ => self.fails("3149", "In this situation, path expressions may not contain the * and ** tokens or an array range."),
        }
    }

    /// What the path at a position leads to, or without one the whole.
    fn part<'j>(&self, json: &'j Json, position: usize) -> Result<Option<&'j Json>, Failure> {
        match self.arguments.get(position) {
            Some(_) if self.function == Length && !self.path(position)?.is_plain() => {
                Err(self.unknown())
            }
            Some(_) => {
                let mut path = self.plain_path(position)?;
                path.wraps = (self.function, self.server) != (Keys, Mysql);
                Ok(path.find(json).pop())
            }
            None => Ok(Some(json)),
        }
    }

    fn finished(&self, json: Json) -> Computed {
        if self.server == Mysql { json.stored(Mysql) } else { json.written(Spacing::USUAL) }
    }

    fn wants_all(&self) -> Result<bool, Failure> {
        match &*self.text(1).to_ascii_lowercase() {
            word @ ("one" | "all") => Ok(word == "all"),
            _ => self.fails("3154", "The oneOrAll argument may take these values: 'one' or 'all'."),
        }
    }

    fn unquoted(&self) -> Computed {
        let text = self.text(0);
        let is_quoted = text.len() > 1 && text.starts_with('"') && text.ends_with('"');
        match is_quoted {
            true if json::is_valid(text) => {
                Ok(Sql::text(Json::read(text, Mysql)?.as_str().unwrap_or_default()))
            }
            true => self.fails("3141", "Invalid JSON text in argument 1 to function json_unquote"),
            false
                if self.server == Mariadb
                    && text.trim_ascii_start().starts_with('"')
                    && text.matches('"').count() > 1 =>
            {
                Err(self.unknown())
            }
            false => Ok(Sql::text(text)),
        }
    }

    /// The text of the number that MariaDB makes of JSON. Source: `Item_func_json_extract::val_real`.
    fn as_number(&self) -> Computed {
        match (self.text(0), self.unquoted()?) {
            ("true", _) => Ok(Sql::text("1")),
            (text, _) if text.starts_with(['[', '{', 'n', 'f']) => Ok(Sql::text("0")),
            (_, Sql::Text(text)) => Ok(Sql::text(
                Some(numeric_prefix(&text).0).filter(|it| !it.is_empty()).unwrap_or("0"),
            )),
            _ => Err(self.unknown()),
        }
    }

    fn look_into(&self, json: &Json) -> Computed {
        let count = |count: usize| Sql::Int(count as i64);
        let paths = |first: usize| {
            (first..self.arguments.len()).map(|at| self.path(at)).collect::<Result<Vec<_>, _>>()
        };
        Ok(match self.function {
            Extract => return self.extract(json, &paths(1)?),
            ContainsPath => {
                let (wants_all, paths) = (self.wants_all()?, paths(2)?);
                let mut found = paths.iter().map(|path| !path.find(json).is_empty());
                Sql::Bool(if wants_all { found.all(|it| it) } else { found.any(|it| it) })
            }
            Search => return self.search(json),
            Depth => count(json.depth()),
            Type => Sql::text(self.type_name(json).ok_or_else(|| self.unknown())?),
            Pretty => Sql::text(pretty(json, "")),
            Compact => return json.written(Spacing::COMPACT),
            Value | Query if !self.path(1)?.is_plain() => return Err(self.unknown()),
            _ => match (self.function, self.part(json, 1)?) {
                (_, None) => Sql::Null,
                (Length, Some(part @ (Json::Array(_) | Json::Object(_)))) => {
                    count(part.children().len())
                }
                (Length, _) => count(1),
                (Keys, Some(Json::Object(members))) => {
                    return self.finished(Json::Array(
                        members.iter().map(|(key, _)| Json::string(key.clone())).collect(),
                    ));
                }
                // It gives the part as it is spaced, which is known only if all is spaced alike.
                (Query, Some(part @ (Json::Array(_) | Json::Object(_)))) => {
                    let spacing = [Spacing::USUAL, Spacing::COMPACT]
                        .into_iter()
                        .find(|it| json.print(*it) == self.text(0));
                    return part.written(spacing.ok_or_else(|| self.unknown())?);
                }
                (Value, Some(part)) => return self.scalar_text(part),
                _ => Sql::Null,
            },
        })
    }

    fn extract(&self, json: &Json, paths: &[Path]) -> Computed {
        let mut found = Vec::from_iter(paths.iter().flat_map(|path| path.find(json)));
        if self.server == Mariadb && paths.len() > 1 {
            // It goes once through the text.
            let places = path::all_places(json, "$".to_owned());
            found.sort_by_key(|part| places.iter().position(|(_, it)| std::ptr::eq(*it, *part)));
        }
        match (&found[..], paths) {
            ([], _) => Ok(Sql::Null),
            ([only], [path]) if path.is_plain() => self.finished((*only).clone()),
            _ => self.finished(Json::Array(found.into_iter().cloned().collect())),
        }
    }

    /// JSON_VALUE.
    fn scalar_text(&self, part: &Json) -> Computed {
        let text = match (part, meaning(part)?, self.server) {
            (_, Json::Scalar(Sql::Null), _) => return Ok(Sql::Null),
            (Json::Array(_) | Json::Object(_), _, Mariadb) => return Ok(Sql::Null),
            (Json::Array(_) | Json::Object(_), ..) => return Err(self.unknown()),
            (_, Json::Scalar(Sql::Bool(truth)), Mariadb) => u8::from(truth).to_string(),
            (_, Json::Scalar(Sql::Text(text)), _) => text.to_string(),
            _ => part.print(Spacing::USUAL),
        };
        // MySQL's result is a VARCHAR(512).
        Ok(if self.server == Mysql && text.chars().count() > 512 {
            Sql::Null
        } else {
            Sql::text(text)
        })
    }

    fn search(&self, json: &Json) -> Computed {
        let (wants_all, collation) = (self.wants_all()?, self.operands[0].ty.collation());
        let collation = if self.server == Mysql { Default::default() } else { collation };
        let mut found = Vec::new();
        for (place, part) in path::all_places(json, "$".to_owned()) {
            // MariaDB matches any scalar, as it is spelled.
            let text = match part {
                Json::Verbatim(text) if text.contains('\\') => return Err(self.unknown()),
                Json::Verbatim(text) => Some(text.trim_matches('"')),
                _ => part.as_str(),
            };
            if text.map_or(Ok(false), |text| {
                text::is_like(text, self.text(2), collation, self.server)
            })? {
                if self.server == Mariadb && place.contains('"') {
                    return Err(self.unknown());
                }
                found.push(Json::string(place));
            }
        }
        match &found[..] {
            [] => Ok(Sql::Null),
            [_, _, ..] if wants_all => self.finished(Json::Array(found)),
            [first, ..] => self.finished(first.clone()),
        }
    }

    /// `None` where it depends on how the number was made.
    fn type_name(&self, json: &Json) -> Option<&'static str> {
        Some(match json {
            Json::Object(_) => "OBJECT",
            Json::Array(_) => "ARRAY",
            Json::Verbatim(text) => match text.as_bytes().first()? {
                b'"' => "STRING",
                b't' | b'f' => "BOOLEAN",
                b'n' => "NULL",
                _ if text.contains('.') => "DOUBLE",
                _ => "INTEGER",
            },
            Json::Scalar(scalar) => match scalar {
                Sql::Null => "NULL",
                Sql::Bool(_) => "BOOLEAN",
                Sql::Text(_) => "STRING",
                Sql::Int(..=0x7fff_ffff) => "INTEGER",
                Sql::Unsigned(_) => "UNSIGNED INTEGER",
                Sql::Float(_) => "DOUBLE",
                Sql::Decimal(_) => "DECIMAL",
                Sql::Date(_) => "DATE",
                Sql::Time { .. } => "TIME",
                Sql::Timestamp { zoned: false, .. } => "DATETIME",
                _ => return None,
            },
        })
    }
}

//! Chooses among PostgreSQL's [`signatures`](super::signatures) by the types of a call's arguments.

use std::sync::LazyLock;

use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::sql::{ArrayFunction, CastKind, Expr, ExprKind, Function, JsonFunction};
use simdb_models::value::{Field, RecordType, Type};

use super::common::postgres_common;
use super::convert::{cast, convert, converts_implicitly, resolved};
use super::signatures::{MIRRORED, SETS, SIGNATURES};
use super::{Call, array_of, null, string};

struct Signature {
    name: String,
    parameters: Vec<Parameter>,
    result: String,
    function: Function,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Mirrored,
    Set,
}

struct Parameter {
    name: Option<String>,
    ty: String,
    default: Option<String>,
}

static ALL: LazyLock<Vec<Signature>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for (table, form) in [(SIGNATURES, Form::Plain), (MIRRORED, Form::Mirrored), (SETS, Form::Set)]
    {
        for (text, function) in table {
            let kinds = &["jsonb", "json"][..1 + usize::from(text.contains("JSON"))];
            let each = kinds.iter().map(|kind| text.replace("JSON", kind));
            all.extend(each.map(|text| Signature::parse(&text, *function, form)));
        }
    }
    all
});

impl Parameter {
    fn parse(text: &str) -> Parameter {
        let (text, default) = text.split_once(" = ").map_or((text, None), |(a, b)| (a, Some(b)));
        let (name, ty) = text.split_once(' ').map_or((None, text), |(a, b)| (Some(a), b));
        Parameter { name: name.map(Into::into), ty: ty.into(), default: default.map(Into::into) }
    }

    fn default_value(&self) -> Option<Expr> {
        self.default
            .as_deref()
            .map(|text| if text == "NULL" { null() } else { string(text, Postgres) })
    }
}

/// The type that a word of a signature names, given the call's type variable.
fn named(word: &str, variable: &Type) -> Type {
    let word = word.trim_end_matches(['!', '.']);
    if let Some(element) = word.strip_suffix("[]") {
        return named(element, variable).array();
    }
    if let Some(value) = word.strip_suffix(" member") {
        let fields = [("key", "text"), ("value", value)]
            .map(|(name, ty)| Field { name: name.to_owned(), ty: named(ty, variable) });
        return anonymous_record(fields.into());
    }
    match word {
        "text" => Type::text(Postgres),
        "bool" => Type::Bool,
        "int" => Type::INT,
        "bigint" => Type::BIGINT,
        "numeric" => Type::NUMERIC,
        "float" => Type::DOUBLE,
        "bytea" => Type::BYTES,
        "json" => Type::JSON,
        "jsonb" => Type::JSONB,
        "date" => Type::Date,
        "time" => Type::Time { digits: 6 },
        "timestamp" | "timestamptz" => Type::Timestamp { digits: 6, zoned: word == "timestamptz" },
        "interval" => Type::Interval,
        "bits" | "varbit" => Type::BitString { length: None, varying: word == "varbit" },
        "inet" => Type::Inet { network: false },
        "ltree" => Type::Ltree,
        "lquery" => Type::Lquery,
        "tsvector" => Type::TsVector,
        "range" => Type::Range(variable.clone().into()),
        "element" | "same" | "record" | "any" => variable.clone(),
        _ => Type::range_named(word).expect("a signature names only known types"),
    }
}

pub fn anonymous_record(fields: Vec<Field>) -> Type {
    Type::Record(RecordType { name: "record".to_owned(), fields }.into())
}

/// Whether an argument of this type gives `+`, `||`, `lower` and the like another meaning.
fn is_special(ty: &Type) -> bool {
    use Type::*;
    matches!(
        ty,
        Json { .. }
            | Bytes { .. }
            | Array(_)
            | Range(_)
            | BitString { .. }
            | Inet { .. }
            | Ltree
            | TsVector
            | Vector { .. }
    )
}

impl Signature {
    fn parse(text: &str, function: Function, form: Form) -> Signature {
        let parts =
            text.split_once('(').and_then(|(name, rest)| Some((name, rest.rsplit_once(") ")?)));
        let (name, (parameters, result)) = parts.expect("a signature has brackets");
        let parameters = parameters.split(", ").map(Parameter::parse).collect();
        Signature { name: name.into(), parameters, result: result.into(), function, form }
    }

    fn is_variadic(&self) -> bool {
        self.parameters.last().is_some_and(|last| last.ty.ends_with("..."))
    }

    fn word(&self, position: usize) -> &str {
        &self.parameters[position.min(self.parameters.len() - 1)].ty
    }

    /// The type variable, if the arguments fit. It is unknown if the signature has none.
    fn fit(&self, arguments: &[Expr]) -> Option<Type> {
        let needed = self.parameters.iter().filter(|it| it.default.is_none() && it.ty != "any...");
        let most = if self.is_variadic() { usize::MAX } else { self.parameters.len() };
        if !(needed.count()..=most).contains(&arguments.len()) {
            return None;
        }
        let (mut variable, mut has_variable) = (Type::Unknown, false);
        for (position, argument) in arguments.iter().enumerate() {
            let (word, ty) = (self.word(position), argument.ty.unlimited());
            let is_loose = word.starts_with("element");
            has_variable |= is_loose || ["same", "same[]", "range", "record"].contains(&word);
            let given = match (word, &ty) {
                _ if word.ends_with('!')
                    && ty != named(word, &variable)
                    && !word.starts_with("bits") =>
                {
                    return None;
                }
                ("bits!", Type::Unknown) => return None,
                (_, Type::Unknown) | ("any" | "any...", _) => continue,
                ("element[]" | "same[]", Type::Array(inner)) | ("range", Type::Range(inner)) => {
                    (**inner).clone()
                }
                ("element", Type::Array(_)) => return None,
                ("element" | "same", _) | ("record", Type::Record(_)) => ty,
                ("element[]" | "same[]" | "range" | "record", _) => return None,
                // A variable reaches a real server as a literal, which is as narrow as its value.
                ("int", Type::Int { .. }) if matches!(argument.kind, ExprKind::Variable(_)) => {
                    continue;
                }
                _ if converts_implicitly(&ty, &named(word, &variable)) => continue,
                _ => return None,
            };
            variable = match variable {
                Type::Unknown => given,
                _ if is_loose => postgres_common(&variable, &given)?,
                _ => Some(given).filter(|given| *given == variable)?,
            };
        }
        let takes_range = self.parameters.iter().any(|parameter| parameter.ty == "range");
        if takes_range && !variable.is_number() && !variable.has_date() {
            return None;
        }
        // Between literals alone, an operator is one on text or is ambiguous.
        let is_operator = !self.name.starts_with(|letter: char| letter.is_ascii_alphabetic());
        let wants_special = |position| is_special(&named(self.word(position), &Type::INT));
        let is_anchored = !is_operator
            || !(0..self.parameters.len()).any(wants_special)
            || arguments.iter().enumerate().any(|(at, it)| wants_special(at) && is_special(&it.ty));
        (is_anchored && has_variable == (variable != Type::Unknown)).then_some(variable)
    }

    fn apply(&self, mut call: Call, variable: &Type) -> Result<Expr, Failure> {
        let missing = self.parameters.iter().skip(call.arguments.len());
        call.arguments.extend(missing.filter_map(Parameter::default_value));
        for (position, argument) in call.arguments.iter_mut().enumerate() {
            match self.word(position) {
                "any" => {
                    *argument =
                        cast(argument.clone(), Type::text(Postgres), CastKind::Explicit, Postgres)?
                }
                // The operators on regular expressions see the padding of a char(n).
                "text"
                    if position == 0
                        && argument.ty.is_text()
                        && ["~", "~*", "similar to"].contains(&call.name) => {}
                "any..." => *argument = resolved(argument.clone()),
                word => convert(argument, &named(word, variable), Postgres)?,
            }
            if self.word(position) == "element"
                && self.function == Function::Array(ArrayFunction::Concat)
            {
                *argument = array_of(vec![argument.clone()], variable.clone());
            }
        }
        if self.word(usize::MAX) == "text..." {
            let rest = call.arguments.split_off(self.parameters.len() - 1);
            call.arguments.push(array_of(rest, Type::text(Postgres)));
        }
        let ty = named(&self.result, variable);
        if self.form == Form::Mirrored {
            call.arguments.reverse();
        }
        call.finish(self.function, if self.form == Form::Set { ty.array() } else { ty })
    }
}

fn candidates(name: &str, gives_rows: bool) -> impl Iterator<Item = &'static Signature> {
    ALL.iter().filter(move |it| it.name == name && (it.form == Form::Set) == gives_rows)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|signature| signature.name.as_str())
}

/// Whether to look here first for a name that also has a rule of its own.
pub(super) fn comes_first(call: &Call) -> bool {
    call.arguments.iter().any(|argument| is_special(&argument.ty))
        || ["~", "substring"].contains(&call.name) && call.arguments.len() == 2
}

/// Gives the call back if no signature fits.
pub(super) fn bind(call: Call, gives_rows: bool) -> Result<Result<Expr, Failure>, Call> {
    let fitting =
        candidates(call.name, gives_rows).find_map(|it| Some((it, it.fit(&call.arguments)?)));
    match fitting {
        Some((signature, variable)) => Ok(signature.apply(call, &variable)),
        None => Err(call),
    }
}

/// The failure of a call that no signature fits.
pub(super) fn mismatch(call: &Call) -> Failure {
    let is_text = |argument: &Expr| argument.ty.is_text();
    let first = call.arguments.first();
    // The usual slips: an operator of `jsonb` on `json`, and one of JSON on text.
    let is_slip = match call.name {
        "@>" | "<@" | "?" | "?|" | "?&" | "#-" => first.is_some_and(|it| it.ty == Type::JSON),
        "->" | "->>" | "#>" | "#>>" => first.is_some_and(is_text),
        _ => false,
    };
    match &call.types()[..] {
        [left, right] if is_slip => {
            Failure::sql("42883", format!("operator does not exist: {left} {} {right}", call.name))
        }
        _ if names().any(|known| known == call.name) => call.no_match(),
        _ => Failure::unmodelled(format!("the function `{}`", call.name)),
    }
}

/// Puts arguments that are given by name in their places, with defaults between them.
pub fn positional(name: &str, given: Vec<(Option<String>, Expr)>) -> Result<Vec<Expr>, Failure> {
    let unknown = || Failure::unmodelled(format!("`{name}` with these named arguments"));
    let parameters = &ALL.iter().find(|it| it.name == name).ok_or_else(unknown)?.parameters;
    let mut places: Vec<Option<Expr>> = vec![None; parameters.len()];
    for (position, (label, argument)) in given.into_iter().enumerate() {
        let position = match label {
            None if places.iter().skip(position).all(Option::is_none) => Some(position),
            None => None,
            label => parameters.iter().position(|parameter| parameter.name == label),
        };
        let place = position.and_then(|at| places.get_mut(at)).filter(|place| place.is_none());
        *place.ok_or_else(unknown)? = Some(argument);
    }
    let filled = places.into_iter().zip(parameters).map(|(given, it)| given.or(it.default_value()));
    filled.collect::<Option<_>>().ok_or_else(unknown)
}

/// The `json` or `jsonb` before `_to_record` or `_to_recordset`, and whether it is the second.
fn to_record(name: &str) -> Option<(&str, bool)> {
    let (kind, rest) = name.split_once("_to_record")?;
    (["json", "jsonb"].contains(&kind) && ["", "set"].contains(&rest))
        .then_some((kind, rest == "set"))
}

/// Whether [`set_function`] takes this name. It takes some forms of `generate_series` too.
pub fn returns_set(name: &str) -> bool {
    to_record(name).is_some()
        || name != "generate_series" && candidates(name, true).next().is_some()
}

/// A function that gives rows, as an array of them, and its own name for its one column, if it has
/// one. `columns` is the list in `AS t (a int, b text)`.
pub fn set_function(
    name: &str,
    mut arguments: Vec<Expr>,
    columns: Option<Vec<Field>>,
) -> Result<(Expr, Option<&'static str>), Failure> {
    arguments.iter().try_for_each(|argument| super::modelled(&argument.ty))?;
    let by_signature = |name: &str, arguments, gives_rows| {
        bind(Call { name, arguments, server: Postgres }, gives_rows)
            .unwrap_or_else(|call| Err(call.no_match()))
    };
    let rows = match (to_record(name), columns) {
        (None, None) => by_signature(name, arguments, true)?,
        (Some((kind, is_set)), Some(columns)) => {
            columns.iter().try_for_each(|column| super::modelled(&column.ty))?;
            let ty = anonymous_record(columns);
            arguments.insert(0, Expr { ty: ty.clone(), ..null() });
            match is_set {
                true => by_signature(&format!("{kind}_populate_recordset"), arguments, true)?,
                false => array_of(
                    vec![by_signature(&format!("{kind}_populate_record"), arguments, false)?],
                    ty,
                ),
            }
        }
        (Some(_), None) => {
            let message = "a column definition list is required for functions returning \"record\"";
            return Err(Failure::sql("42601", message));
        }
        (None, Some(_)) => return Err(Failure::unmodelled(format!("`{name}` with typed columns"))),
    };
    let is_elements =
        matches!(rows.kind, ExprKind::Call(Function::Json(JsonFunction::Elements), _));
    Ok((rows, is_elements.then_some("value")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_signature_names_known_types_and_takes_its_own_defaults() {
        for signature in &*ALL {
            assert_ne!(named(&signature.result, &Type::INT), Type::Unknown);
            for parameter in &signature.parameters {
                let ty = named(&parameter.ty, &Type::INT);
                if let Some(mut default) = parameter.default_value() {
                    assert!(convert(&mut default, &ty, Postgres).is_ok(), "{}", signature.name);
                }
            }
        }
    }
}

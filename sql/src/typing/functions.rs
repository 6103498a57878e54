//! The table of functions, by name and dialect.

use std::ops::RangeInclusive;

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{ArrayFunction, CastKind, Expr, Function, RegexFunction, TextFunction};
use simdb_models::value::Type;

use super::Dialect::{self, All, Mysql, Postgres};
use super::common::{collation_of, unify};
use super::comparison::comparable;
use super::convert::wrap;
use super::{Call, operators, string};
use Operand::{Bool, Int, Str};

pub(super) const BUILD_ARRAY: Function = Function::Array(ArrayFunction::Build);

/// How a function's arguments and result get their types.
#[derive(Clone, Copy)]
enum Rule {
    Numeric(Function),
    /// The arguments, the last of which may repeat, and then the result.
    Text(TextFunction, &'static [Operand], Operand),
    /// The same, with the two arguments exchanged.
    Exchanged(TextFunction, &'static [Operand], Operand),
    /// Any value will do as text.
    Concat(TextFunction),
    Choice(Function),
    /// MySQL's, whose arguments are all text.
    Regex(RegexFunction, Operand),
    Array,
}

/// What a function on text takes or gives.
#[derive(Clone, Copy)]
enum Operand {
    Str,
    Int,
    Bool,
}

const MANY: usize = usize::MAX;

const fn trim(start: bool, end: bool) -> Rule {
    Rule::Text(TextFunction::Trim { start, end }, &[Str], Str)
}

/// Names, who knows them, how many arguments they take, and their rule.
#[rustfmt::skip]
const FUNCTIONS: &[(&[&str], Dialect, RangeInclusive<usize>, Rule)] = {
    use {Rule::*, TextFunction as T};
    &[
        (&["abs"],                  All,      1..=1,    Numeric(Function::Abs)),
        (&["sign"],                 All,      1..=1,    Numeric(Function::Sign)),
        (&["mod"],                  All,      2..=2,    Numeric(Function::Modulo)),
        (&["round"],                All,      1..=2,    Numeric(Function::Round)),
        (&["trunc"],                Postgres, 1..=2,    Numeric(Function::Truncate)),
        (&["truncate"],             Mysql,    2..=2,    Numeric(Function::Truncate)),
        (&["floor"],                All,      1..=1,    Numeric(Function::Floor)),
        (&["ceil", "ceiling"],      All,      1..=1,    Numeric(Function::Ceiling)),
        (&["power", "pow"],         All,      2..=2,    Numeric(Function::Power)),
        (&["sqrt"],                 All,      1..=1,    Numeric(Function::SquareRoot)),
        (&["exp"],                  All,      1..=1,    Numeric(Function::Exponential)),
        (&["ln"],                   All,      1..=1,    Numeric(Function::NaturalLogarithm)),
        (&["log"],                  Mysql,    1..=1,    Numeric(Function::NaturalLogarithm)),
        (&["log"],                  Postgres, 1..=1,    Numeric(Function::Logarithm)),
        (&["log10"],                All,      1..=1,    Numeric(Function::Logarithm)),
        (&["nullif"],               All,      2..=2,    Choice(Function::NullIf)),
        (&["greatest"],             All,      2..=MANY, Choice(Function::Greatest)),
        (&["least"],                All,      2..=MANY, Choice(Function::Least)),
        (&["||"],                   Postgres, 2..=2,    Concat(T::Concat)),
        (&["concat"],               Postgres, 1..=MANY, Concat(T::Join)),
        (&["concat"],               Mysql,    1..=MANY, Concat(T::Concat)),
        (&["concat_ws"],            All,      2..=MANY, Concat(T::Join)),
        (&["like"],                 All,      2..=3,    Text(T::Like, &[Str], Bool)),
        (&["ilike"],                Postgres, 2..=3,    Text(T::LikeAnyCase, &[Str], Bool)),
        (&["starts_with"],          Postgres, 2..=2,    Text(T::StartsWith, &[Str], Bool)),
        (&["lower"],                All,      1..=1,    Text(T::Lower, &[Str], Str)),
        (&["lcase"],                Mysql,    1..=1,    Text(T::Lower, &[Str], Str)),
        (&["upper"],                All,      1..=1,    Text(T::Upper, &[Str], Str)),
        (&["ucase"],                Mysql,    1..=1,    Text(T::Upper, &[Str], Str)),
        (&["length"],               Postgres, 1..=1,    Text(T::CharLength, &[Str], Int)),
        (&["length"],               Mysql,    1..=1,    Text(T::ByteLength, &[Str], Int)),
        (&["octet_length"],         All,      1..=1,    Text(T::ByteLength, &[Str], Int)),
        (&["char_length"],          All,      1..=1,    Text(T::CharLength, &[Str], Int)),
        (&["character_length"],     All,      1..=1,    Text(T::CharLength, &[Str], Int)),
        (&["substring", "substr"],  All,      2..=3,    Text(T::Substring, &[Str, Int], Str)),
        (&["left"],                 All,      2..=2,    Text(T::Left, &[Str, Int], Str)),
        (&["right"],                All,      2..=2,    Text(T::Right, &[Str, Int], Str)),
        (&["position"],             All,      2..=2,    Text(T::Position, &[Str], Int)),
        (&["locate"],               Mysql,    2..=2,    Text(T::Position, &[Str], Int)),
        (&["strpos"],               Postgres, 2..=2,    Exchanged(T::Position, &[Str], Int)),
        (&["instr"],                Mysql,    2..=2,    Exchanged(T::Position, &[Str], Int)),
        (&["replace"],              All,      3..=3,    Text(T::Replace, &[Str], Str)),
        (&["btrim", "trim"],        All,      1..=2,    trim(true, true)),
        (&["ltrim"],                All,      1..=2,    trim(true, false)),
        (&["rtrim"],                All,      1..=2,    trim(false, true)),
        (&["lpad"],                 Postgres, 2..=3,    Text(T::Pad { start: true }, &[Str, Int, Str], Str)),
        (&["lpad"],                 Mysql,    3..=3,    Text(T::Pad { start: true }, &[Str, Int, Str], Str)),
        (&["rpad"],                 Postgres, 2..=3,    Text(T::Pad { start: false }, &[Str, Int, Str], Str)),
        (&["rpad"],                 Mysql,    3..=3,    Text(T::Pad { start: false }, &[Str, Int, Str], Str)),
        (&["repeat"],               All,      2..=2,    Text(T::Repeat, &[Str, Int], Str)),
        (&["reverse"],              All,      1..=1,    Text(T::Reverse, &[Str], Str)),
        (&["split_part"],           Postgres, 3..=3,    Text(T::SplitPart, &[Str, Str, Int], Str)),
        (&["md5"],                  All,      1..=1,    Text(T::Md5, &[Str], Str)),
        (&["hashtext"],             Postgres, 1..=1,    Text(T::Hash, &[Str], Int)),
        (&["substring_index"],      Mysql,    3..=3,    Text(T::UpToSeparator, &[Str, Str, Int], Str)),
        (&["strcmp"],               Mysql,    2..=2,    Text(T::Compare, &[Str], Int)),
        (&["find_in_set"],          Mysql,    2..=2,    Text(T::FindInSet, &[Str], Int)),
        (&["ascii"],                Mysql,    1..=1,    Text(T::Code, &[Str], Int)),
        (&["hex"],                  Mysql,    1..=1,    Text(T::Hex, &[Str], Str)),
        (&["regexp"],               Mysql,    2..=2,    Regex(RegexFunction::IsMatch, Bool)),
        (&["regexp_like"],          Mysql,    2..=3,    Regex(RegexFunction::IsMatch, Bool)),
        (&["regexp_replace"],       Mysql,    3..=3,    Regex(RegexFunction::Replace, Str)),
        (&["regexp_substr"],        Mysql,    2..=2,    Regex(RegexFunction::Find, Str)),
        (&["regexp_instr"],         Mysql,    2..=2,    Regex(RegexFunction::Position, Int)),
        (&["array"],                Postgres, 0..=MANY, Array),
    ]
};

pub(super) fn names(server: Server) -> impl Iterator<Item = &'static str> {
    let known = FUNCTIONS.iter().filter(move |(_, dialect, ..)| dialect.includes(server));
    known.flat_map(|(names, ..)| names.iter().copied())
}

pub(super) fn bind(mut call: Call) -> Result<Expr, Failure> {
    let (.., count, rule) = FUNCTIONS
        .iter()
        .find(|(names, dialect, ..)| names.contains(&call.name) && dialect.includes(call.server))
        .ok_or_else(|| Failure::unmodelled(format!("the function `{}`", call.name)))?;
    if !count.contains(&call.arguments.len()) {
        return Err(call.no_match());
    }
    match *rule {
        Rule::Numeric(function) => operators::numeric(call, function),
        Rule::Text(function, parameters, result) => text(call, function, parameters, result),
        Rule::Exchanged(function, parameters, result) => {
            call.arguments.reverse();
            text(call, function, parameters, result)
        }
        Rule::Concat(function) => concat(call, function),
        Rule::Choice(function) => choice(call, function),
        Rule::Regex(function, result) => regex(call, function, result),
        Rule::Array => array(call),
    }
}

fn text(
    mut call: Call,
    function: TextFunction,
    parameters: &[Operand],
    result: Operand,
) -> Result<Expr, Failure> {
    let (server, types) = (call.server, call.types());
    let is_binary = |ty: &Type| matches!(ty, Type::Bytes { .. } | Type::Bit { .. });
    let integer = if server.is_postgres() { Type::INT } else { Type::BIGINT };
    if function == TextFunction::Hex && matches!(types[0], Type::Int { .. }) {
        return call.finish(Function::Text(function), Type::text(server));
    }
    if types.iter().any(is_binary) {
        return binary(call, function, integer);
    }
    if function == TextFunction::Hex && !types[0].is_text() {
        return Err(call.no_match());
    }
    let is_like = matches!(function, TextFunction::Like | TextFunction::LikeAnyCase);
    if is_like && server.is_postgres() && !types[0].is_text() && types[0] != Type::Unknown {
        return Err(Failure::sql(
            "42883",
            format!("operator does not exist: {} ~~ {}", types[0], types[1]),
        ));
    }
    let mut collation = collation_of(&call.arguments, server)?;
    if server.is_postgres() {
        // Of these functions, citext changes only the ones that search.
        collation.ignores_case &= is_like;
        collation.ignores_trailing_spaces = false;
    }
    let text = Type::collated(collation);
    for position in 0..types.len() {
        // char(n) keeps its padding for LIKE and `octet_length`.
        let is_padded = position == 0 && (is_like || function == TextFunction::ByteLength);
        match parameters[position.min(parameters.len() - 1)] {
            Int if matches!(types[position], Type::Int { .. }) => {
                call.convert(position, &integer)?
            }
            Int if super::constant(&call.arguments[position]).is_some_and(|v| v.is_null()) => {}
            Int => return Err(call.no_match()),
            _ if is_padded && types[0].is_text() => {}
            _ => call.convert(position, &text)?,
        }
    }
    // The collation of a search is that of its first argument.
    if (is_like
        || matches!(
            function,
            TextFunction::Position | TextFunction::Compare | TextFunction::FindInSet
        ))
        && !server.is_postgres()
        && call.arguments[0].ty.collation() != collation
    {
        wrap(&mut call.arguments[0], &text, CastKind::Implicit);
    }
    let ty = match result {
        Bool => Type::Bool,
        Int => integer,
        Str => text,
    };
    call.finish(Function::Text(function), ty)
}

/// A function on text, of which some argument is a binary string.
fn binary(mut call: Call, function: TextFunction, integer: Type) -> Result<Expr, Failure> {
    let is_postgres = call.server.is_postgres();
    let (function, ty) = match function {
        TextFunction::CharLength | TextFunction::ByteLength => (TextFunction::ByteLength, integer),
        TextFunction::Md5 | TextFunction::Hex => (function, Type::text(call.server)),
        TextFunction::Concat if !is_postgres => (function, Type::BYTES),
        TextFunction::Like if !is_postgres => {
            call.convert(0, &Type::BYTES)?;
            (function, Type::Bool)
        }
        _ => return Err(call.no_match()),
    };
    call.finish(Function::Text(function), ty)
}

/// The collation of the first argument says whether case counts.
fn regex(mut call: Call, function: RegexFunction, result: Operand) -> Result<Expr, Failure> {
    let is_binary = |ty: &Type| matches!(ty, Type::Bytes { .. } | Type::Bit { .. });
    if call.types().iter().any(is_binary)
        || (call.name, call.server) == ("regexp_like", Server::Mariadb)
    {
        return Err(call.no_match());
    }
    let text = Type::collated(collation_of(&call.arguments[..2], call.server)?);
    call.convert_all(&text)?;
    if call.arguments[0].ty.collation() != text.collation() {
        wrap(&mut call.arguments[0], &text, CastKind::Implicit);
    }
    let ty = match result {
        Bool => Type::Bool,
        Int => Type::BIGINT,
        Str => text,
    };
    call.finish(Function::Regex(function), ty)
}

fn concat(mut call: Call, function: TextFunction) -> Result<Expr, Failure> {
    let (server, types) = (call.server, call.types());
    if !server.is_postgres() {
        return text(call, function, &[Str], Str);
    }
    let text = Type::text(server);
    if call.name == "||" {
        let is_text = |ty: &Type| ty.is_text() || *ty == Type::Unknown;
        let has_its_own = |ty: &Type| matches!(ty, Type::Array(_) | Type::Bytes { .. });
        if !types.iter().any(is_text) || types.iter().any(has_its_own) {
            return Err(call.no_match());
        }
        for argument in &mut call.arguments {
            super::convert::convert(argument, &text, server)?;
        }
    } else if call.name == "concat" {
        call.arguments.insert(0, string("", server));
    }
    call.finish(Function::Text(function), text)
}

fn choice(mut call: Call, function: Function) -> Result<Expr, Failure> {
    let (server, types) = (call.server, call.types());
    if function == Function::NullIf {
        // The result is the first argument as it was, so only the second may be converted.
        let first = call.arguments[0].clone();
        comparable(&mut call.arguments, server)?;
        if !server.is_postgres()
            && call.arguments[0].ty.unlimited() != first.ty.unlimited()
            && first.ty != Type::Bool
        {
            return Err(call.no_match());
        }
        let ty = call.arguments[0].ty.clone();
        return call.finish(function, ty);
    }
    let ty = unify(&mut call.arguments.iter_mut().collect::<Vec<_>>(), server)?;
    // How MySQL compares text with other types here depends on the release.
    let is_mixed = ty.is_text() && types.iter().any(|ty| !ty.is_text() && *ty != Type::Unknown);
    if is_mixed
        || matches!(ty, Type::Json { normalized } if !normalized || !server.is_postgres())
        || matches!(ty, Type::Set(_) | Type::TsVector | Type::Vector { .. })
        || matches!(ty, Type::Enum(_)) && !server.is_postgres()
    {
        return Err(call.no_match());
    }
    call.finish(function, ty)
}

fn array(mut call: Call) -> Result<Expr, Failure> {
    if call.types().iter().any(|ty| matches!(ty, Type::Array(_))) {
        return Err(Failure::unmodelled("arrays of several dimensions"));
    }
    let element = unify(&mut call.arguments.iter_mut().collect::<Vec<_>>(), call.server)?;
    call.finish(BUILD_ARRAY, element.array())
}

//! The functions that are short for an expression of others.

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{
    CastKind, Comparison, Expr, ExprKind, Function, JsonFunction, TextFunction,
};
use simdb_models::value::{Type, Value};

use super::Dialect::{self, Mysql, Postgres};
use super::{Call, boolean, call as apply, cast, comparable, null, string, unify};

#[rustfmt::skip]
const NAMES: [(&[&str], Dialect); 2] = [
    (&["quote_nullable", "num_nulls", "num_nonnulls", "isfinite", "ltree2text", "text2ltree", "is json"], Postgres),
    (&["field", "elt", "mid", "space", "unhex", "sha2"], Mysql),
];

pub(super) fn names(server: Server) -> impl Iterator<Item = &'static str> {
    let known = NAMES.iter().filter(move |(_, dialect)| dialect.includes(server));
    known.flat_map(|(names, _)| names.iter().copied())
}

fn equal(left: Expr, right: Expr, server: Server) -> Result<Expr, Failure> {
    let mut operands = [left, right];
    let collation = comparable(&mut operands, server)?;
    let [left, right] = operands.map(Box::new);
    Ok(Expr::condition(ExprKind::Compare { op: Comparison::Equal, left, right, collation }))
}

fn integer(number: i64) -> Expr {
    Expr::literal(Value::Int(number), Type::BIGINT)
}

fn on_bytes(function: TextFunction, arguments: Vec<Expr>, ty: Type) -> Expr {
    Expr { kind: ExprKind::Call(Function::Text(function), arguments), ty }
}

fn case(branches: Vec<(Expr, Expr)>, otherwise: Expr, ty: Type) -> Expr {
    Expr { kind: ExprKind::Case { branches, otherwise: otherwise.into() }, ty }
}

pub(super) fn bind(call: Call) -> Result<Expr, Failure> {
    let (server, text) = (call.server, Type::text(call.server));
    let as_type = |value: &Expr, to: Type| cast(value.clone(), to, CastKind::Explicit, server);
    // FIELD and ELT repeat their first argument.
    let can_repeat = |value: &Expr| {
        let mut size = 0;
        value.walk(&mut |_| size += 1);
        size < 50 && !value.contains(|kind| matches!(kind, ExprKind::Effect(..)))
    };
    let is_like = |one: &Expr, other: &Expr| {
        other.ty == Type::Unknown || one.ty.is_number() == other.ty.is_number()
    };
    match (call.name, &call.arguments[..]) {
        ("quote_nullable", [value]) => {
            apply("format", vec![string("%L", server), as_type(value, text)?], server)
        }
        ("num_nulls" | "num_nonnulls", values @ [_, ..]) => {
            let tests =
                values.iter().map(|it| Expr::condition(ExprKind::IsNull(it.clone().into())));
            let (tests, wanted) =
                (apply("array", tests.collect(), server)?, call.name == "num_nulls");
            let others = apply("array_remove", vec![tests, boolean(!wanted)], server)?;
            apply("cardinality", vec![others], server)
        }
        ("isfinite", [value]) if value.ty.has_date() => {
            let test = vec![as_type(value, text)?, string("%infinity", server)];
            Ok(Expr::condition(ExprKind::Not(apply("like", test, server)?.into())))
        }
        ("ltree2text", [path]) if path.ty == Type::Ltree => as_type(path, text),
        ("text2ltree", [path]) if path.ty.is_text() || path.ty == Type::Unknown => {
            as_type(path, Type::Ltree)
        }
        ("is json", [value, kind])
            if matches!(value.ty, Type::Text { .. } | Type::Json { .. } | Type::Unknown) =>
        {
            let arguments = vec![as_type(value, text)?, kind.clone()];
            Ok(Expr::condition(ExprKind::Call(Function::Json(JsonFunction::IsValid), arguments)))
        }
        ("unhex", [digits]) if digits.ty.is_text() => Ok(on_bytes(
            TextFunction::Decode,
            vec![digits.clone(), string("hex", server)],
            Type::BYTES,
        )),
        (
            "sha2",
            [
                value,
                Expr {
                    kind: ExprKind::Literal(Value::Int(bits @ (224 | 256 | 384 | 512))), ..
                },
            ],
        ) => {
            let digest =
                on_bytes(TextFunction::Sha(*bits as u16), vec![value.clone()], Type::BYTES);
            Ok(on_bytes(TextFunction::Encode, vec![digest, string("hex", server)], text))
        }
        ("mid", [_, _, _]) => apply("substring", call.arguments, server),
        ("space", [count]) => apply("repeat", vec![string(" ", server), count.clone()], server),
        ("field", [value, list @ ..])
            if !list.is_empty()
                && can_repeat(value)
                && list.iter().all(|it| is_like(value, it)) =>
        {
            let branch = |(place, item): (i64, &Expr)| {
                Ok((equal(value.clone(), item.clone(), server)?, integer(place)))
            };
            let branches = (1..).zip(list).map(branch).collect::<Result<_, Failure>>()?;
            Ok(case(branches, integer(0), Type::BIGINT))
        }
        ("elt", [place, list @ ..])
            if !list.is_empty()
                && can_repeat(place)
                && matches!(place.ty, Type::Int { .. })
                && list.iter().all(|it| it.ty.is_text()) =>
        {
            let mut list = list.to_vec();
            let ty = unify(&mut Vec::from_iter(&mut list), server)?;
            let branch = |(nth, item)| Ok((equal(place.clone(), integer(nth), server)?, item));
            Ok(case((1..).zip(list).map(branch).collect::<Result<_, Failure>>()?, null(), ty))
        }
        _ => Err(call.no_match()),
    }
}

//! JSON on MySQL and MariaDB.
//!
//! MySQL has a type for it, and compares its values by their meaning. On MariaDB it is text, of which
//! the server only remembers that it is JSON, so as not to quote it again inside other JSON.

use std::ops::RangeInclusive;

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::MysqlJsonFunction::{self, *};
use simdb_models::sql::{CastKind, Expr, ExprKind, Function};
use simdb_models::value::{Collation, Field, Type};

use super::Call;
use super::convert::wrap;

/// `utf8mb4_bin`, the collation of JSON.
pub(super) fn binary() -> Collation {
    Collation { ignores_trailing_spaces: true, ..Collation::default() }
}

/// What an argument or the result is.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// JSON, or text that is read as JSON.
    Doc,
    /// A path, a key or other text.
    Str,
    /// Any value, of which JSON is made. Text makes a string.
    Any,
    Int,
    Bool,
}

const MANY: usize = usize::MAX;

/// Names, counts of arguments, the roles of the first arguments and of those that repeat, the result.
type Row = (
    &'static str,
    RangeInclusive<usize>,
    &'static [Role],
    &'static [Role],
    Role,
    MysqlJsonFunction,
);

#[rustfmt::skip]
const FUNCTIONS: &[Row] = {
    use Role::*;
    &[
        ("json_extract",        2..=MANY, &[Doc],      &[Str],      Doc,  Extract),
        ("json_value",          2..=2,    &[Doc],      &[Str],      Str,  Value),
        ("json_query",          2..=2,    &[Doc],      &[Str],      Doc,  Query),
        ("json_unquote",        1..=1,    &[Doc],      &[],         Str,  Unquote),
        ("json_quote",          1..=1,    &[Doc],      &[],         Str,  Quote),
        ("json_set",            3..=MANY, &[Doc],      &[Str, Any], Doc,  Set),
        ("json_insert",         3..=MANY, &[Doc],      &[Str, Any], Doc,  Insert),
        ("json_replace",        3..=MANY, &[Doc],      &[Str, Any], Doc,  Replace),
        ("json_array_append",   3..=MANY, &[Doc],      &[Str, Any], Doc,  ArrayAppend),
        ("json_array_insert",   3..=MANY, &[Doc],      &[Str, Any], Doc,  ArrayInsert),
        ("json_remove",         2..=MANY, &[Doc],      &[Str],      Doc,  Remove),
        ("json_merge_patch",    2..=MANY, &[],         &[Doc],      Doc,  MergePatch),
        ("json_merge_preserve", 2..=MANY, &[],         &[Doc],      Doc,  MergePreserve),
        ("json_merge",          2..=MANY, &[],         &[Doc],      Doc,  MergePreserve),
        ("json_contains",       2..=3,    &[Doc, Doc], &[Str],      Bool, Contains),
        ("json_contains_path",  3..=MANY, &[Doc],      &[Str],      Bool, ContainsPath),
        ("json_exists",         2..=2,    &[Doc],      &[Str],      Bool, ContainsPath),
        ("json_overlaps",       2..=2,    &[],         &[Doc],      Bool, Overlaps),
        ("member of",           2..=2,    &[Any, Doc], &[],         Bool, MemberOf),
        ("json_search",         3..=3,    &[Doc],      &[Str],      Doc,  Search),
        ("json_keys",           1..=2,    &[Doc],      &[Str],      Doc,  Keys),
        ("json_length",         1..=2,    &[Doc],      &[Str],      Int,  Length),
        ("json_depth",          1..=1,    &[Doc],      &[],         Int,  Depth),
        ("json_type",           1..=1,    &[Doc],      &[],         Str,  MysqlJsonFunction::Type),
        ("json_valid",          1..=1,    &[Doc],      &[],         Bool, Valid),
        ("json_array",          0..=MANY, &[],         &[Any],      Doc,  Array),
        ("json_object",         0..=MANY, &[],         &[Str, Any], Doc,  Object),
        ("json_pretty",         1..=1,    &[Doc],      &[],         Str,  Pretty),
        ("json_compact",        1..=1,    &[Doc],      &[],         Doc,  Compact),
    ]
};

pub(super) fn names(server: Server) -> impl Iterator<Item = &'static str> {
    let lacking: &[&str] = match server {
        Server::Mysql => &["json_query", "json_exists", "json_compact"],
        _ => &["member of", "json_pretty"],
    };
    let all = FUNCTIONS.iter().map(|row| row.0);
    all.filter(move |name| !server.is_postgres() && !lacking.contains(name))
}

pub(super) fn bind(mut call: Call) -> Result<Expr, Failure> {
    let (server, count) = (call.server, call.arguments.len());
    let row = FUNCTIONS.iter().find(|row| row.0 == call.name).ok_or_else(|| call.no_match())?;
    let (_, counts, first, repeated, result, function) = row;
    if !counts.contains(&count) || (count - first.len()) % repeated.len().max(1) != 0 {
        let message =
            format!("Incorrect parameter count in the call to native function '{}'", call.name);
        return Err(Failure::sql("1582", message));
    }
    for (position, role) in first.iter().chain(repeated.iter().cycle()).take(count).enumerate() {
        let argument = &call.arguments[position];
        match (role, &argument.ty) {
            (Role::Any, _) => check_value(argument)?,
            (Role::Doc, Type::Json { .. }) if *function != Quote => {}
            (Role::Doc, Type::Text { .. } | Type::Unknown) => {}
            (Role::Doc, _) | (_, Type::Bytes { .. } | Type::Bit { .. }) => {
                return Err(call.no_match());
            }
            _ => call.convert(position, &Type::text(server))?,
        }
    }
    if call.name == "json_exists" {
        call.arguments.insert(1, super::string("one", server));
    }
    let own_text =
        Type::collated(call.arguments.first().map_or(binary(), |it| collation_of(it, server)));
    if *function == Search && server == Server::Mariadb {
        wrap(&mut call.arguments[0], &own_text, CastKind::Implicit);
    }
    let ty = match (result, function, server) {
        (_, Keys | Value, Server::Mariadb) => own_text,
        (_, MysqlJsonFunction::Type, Server::Mariadb) => Type::text(server),
        (_, Value, _) => Type::collated(Collation::default()),
        (Role::Str, ..) => Type::collated(binary()),
        (Role::Int, ..) => Type::BIGINT,
        (Role::Bool, ..) => Type::Bool,
        _ => Type::Json { normalized: server == Server::Mysql },
    };
    call.finish(Function::MysqlJson(*function), ty)
}

/// JSON_TABLE, as an array of records. Each column has a path, or else numbers the rows.
pub fn json_table(
    document: Expr,
    path: Expr,
    columns: Vec<(Field, Expr)>,
) -> Result<Expr, Failure> {
    if !matches!(document.ty, Type::Json { .. } | Type::Text { .. } | Type::Unknown) {
        return Err(Failure::unmodelled(format!("JSON_TABLE of a value of type {}", document.ty)));
    }
    let (fields, paths): (Vec<Field>, Vec<Expr>) = columns.into_iter().unzip();
    fields.iter().try_for_each(|field| super::modelled(&field.ty))?;
    let kind = ExprKind::Call(Function::MysqlJson(Table), [vec![document, path], paths].concat());
    Ok(Expr { kind, ty: super::overloads::anonymous_record(fields).array() })
}

/// Refuses a value of which the model cannot tell what JSON it makes.
pub(super) fn check_value(value: &Expr) -> Result<(), Failure> {
    use ExprKind::{Case, Coalesce, Column, Variable};
    match (&value.ty, &value.kind) {
        // A test makes `true`, but once its result is passed on, it may make 1.
        (Type::Bool, Case { .. } | Coalesce(_) | Column(..) | Variable(_))
        | (Type::Bool, ExprKind::Subquery(simdb_models::sql::SubqueryTest::Scalar, _))
        | (Type::Bytes { .. } | Type::Bit { .. } | Type::Interval | Type::Year, _) => {
            Err(Failure::unmodelled(format!("making JSON of such a value of type {}", value.ty)))
        }
        _ => Ok(()),
    }
}

/// The collation of JSON where it is used as text. On MariaDB that of a function is its input's.
pub(super) fn collation_of(expr: &Expr, server: Server) -> Collation {
    if !matches!(expr.ty, Type::Json { .. }) {
        return expr.ty.collation();
    }
    let operands = expr.operands();
    let is_text = |operand: &&Expr| matches!(operand.ty, Type::Json { .. } | Type::Text { .. });
    let inputs = match expr.kind {
        _ if server == Server::Mysql => return binary(),
        ExprKind::Call(Function::MysqlJson(Array | Object), _) | ExprKind::Coalesce(_) => {
            &operands[..]
        }
        ExprKind::Call(..) => &operands[..1],
        _ => return binary(),
    };
    let inputs = inputs.iter().copied().filter(is_text);
    super::common::collation_of(inputs, server).unwrap_or(binary())
}

/// Whether a function's text yields to the collation of any column, as a literal does.
pub(super) fn is_coercible(expr: &Expr, server: Server) -> bool {
    match expr.kind {
        ExprKind::Call(Function::MysqlJson(Unquote), _) => true,
        ExprKind::Call(Function::MysqlJson(Value | MysqlJsonFunction::Type), _) => {
            server == Server::Mysql
        }
        _ => false,
    }
}

fn is_extraction(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Call(Function::MysqlJson(Extract), _))
}

fn apply(function: MysqlJsonFunction, expr: &mut Expr, ty: Type) {
    *expr = Expr { kind: ExprKind::Call(Function::MysqlJson(function), vec![expr.clone()]), ty };
}

/// Where MariaDB wants a number of JSON_EXTRACT, it looks inside the quotes, and takes `true` for 1.
pub(super) fn prepare_number(expr: &mut Expr, server: Server) {
    if server == Server::Mariadb && is_extraction(expr) {
        apply(From, expr, Type::text(server));
    }
}

/// `CAST(… AS JSON)` of anything but text.
pub(super) fn to_json(expr: &mut Expr) -> Result<(), Failure> {
    check_value(expr).map(|()| apply(From, expr, Type::JSONB))
}

/// Prepares the operands of a comparison, of which some are JSON. On MySQL all then are, and on
/// MariaDB none. Source: MariaDB, `Arg_comparator::compare_json_str`.
pub(super) fn prepare_comparison(operands: &mut [Expr], server: Server) -> Result<(), Failure> {
    let is_json = |expr: &Expr| matches!(expr.ty, Type::Json { .. });
    let is_list = operands.len() > 2 || operands.iter().any(|it| matches!(it.ty, Type::Array(_)));
    if is_list || operands.iter().all(is_extraction) && server == Server::Mariadb {
        return Err(Failure::unmodelled("this comparison of JSON; unquote it first"));
    }
    let has_number = operands.iter().any(|it| it.ty.is_number() || it.ty == Type::Bool);
    for operand in operands {
        let text = Type::collated(collation_of(operand, server));
        match server {
            Server::Mysql if !is_json(operand) => to_json(operand)?,
            Server::Mysql => {}
            _ if !is_json(operand) => {}
            _ if !is_extraction(operand) => wrap(operand, &text, CastKind::Implicit),
            _ if has_number => prepare_number(operand, server),
            _ => {
                apply(Unquote, operand, text.clone());
                wrap(operand, &text, CastKind::Implicit);
            }
        }
    }
    Ok(())
}

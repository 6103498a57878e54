//! Computes with single values, each dialect's way.
//!
//! The binder has already chosen each function and converted its arguments, so what is left is the
//! arithmetic and its errors. The dialects differ most in what they do with a value that does not
//! fit. PostgreSQL fails. MySQL and MariaDB make do and warn, and their strict mode turns the
//! warning into an error only inside a write: `SELECT 1 / 0` is NULL, and `SET n = 1 / 0` fails.

mod aggregate;
mod array;
mod calendar;
mod hash;
mod json;
mod lexemes;
mod mysql_cast;
mod mysql_json;
mod mysql_store;
mod number;
mod number_patterns;
mod postgres_cast;
mod quoting;
mod range;
mod regex;
mod special;
mod text;
mod time;
mod time_patterns;

pub(crate) use aggregate::{aggregate, aggregate_of_group};
pub(crate) use hash::hash_remainder;
pub use hash::uuid;
pub(crate) use mysql_store::implicit_default;
use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::schema::Column;
use simdb_models::sql::{CastKind, Expr, Function, TextFunction, TimeFunction};
use simdb_models::value::{Type, Value};

/// What decides the result of a computation, besides its operands.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// The dialect whose arithmetic and errors apply.
    pub server: Server,
    /// Inside INSERT, UPDATE or DELETE, where MySQL's strict mode turns warnings into errors.
    pub writing: bool,
}

type Computed = Result<Value, Failure>;

impl Rules {
    /// Raises one of MySQL's warnings, and otherwise goes on with `instead`.
    fn warn(self, code: &'static str, message: String, instead: Value) -> Computed {
        if self.writing { Err(Failure::sql(code, message)) } else { Ok(instead) }
    }
}

/// `call` is the bound call, for the types of its result and arguments.
pub(crate) fn call(rules: Rules, function: Function, arguments: &[Value], call: &Expr) -> Computed {
    match function {
        Function::Text(function) => text::call(rules, function, arguments, call),
        Function::Array(function) => array::call(rules, function, arguments, call),
        Function::Range(function) => range::call(function, arguments, &call.ty),
        Function::Json(function) => json::call(function, arguments, call),
        Function::MysqlJson(function) => mysql_json::call(rules, function, arguments, call),
        Function::NullIf | Function::Greatest | Function::Least => {
            Ok(choose(rules.server, function, arguments, call))
        }
        Function::Unmodelled => Err(Failure::unmodelled(arguments[0].as_str().unwrap_or_default())),
        Function::Time(TimeFunction::Overlaps) => Ok(time::overlaps(arguments)),
        Function::Record => Ok(Value::Record(arguments.into())),
        _ if arguments.iter().any(Value::is_null) => Ok(Value::Null),
        Function::Field(position) => match &arguments[0] {
            Value::Record(fields) => Ok(fields[usize::from(position)].clone()),
            _ => Err(Failure::unmodelled(
                "a record whose shape depends on the way that was taken to it",
            )),
        },
        Function::Time(function) => time::call(rules, function, arguments, &call.ty),
        Function::Regex(function) => regex::call(rules.server, function, arguments, call),
        Function::Special(function) => special::call(function, arguments),
        _ if matches!(call.ty, Type::BitString { .. }) => special::on_bits(function, arguments),
        _ if !time::is_temporal(&arguments[0]) => {
            number::call(rules, function, arguments, &call.ty)
        }
        _ => time::arithmetic(rules, function, arguments, &call.ty),
    }
}

/// Whether a NULL argument settles the result, so that those after it are not evaluated and cannot fail.
/// `ty` is that of the result. Source: MySQL, `Item_func_bit_two_param::eval_int_op`,
/// and each operator's `decimal_op`.
pub(crate) fn stops_at_null(server: Server, function: Function, ty: &Type) -> bool {
    use Function::*;
    match function {
        _ if server.is_postgres() => false,
        BitAnd | BitOr | NullIf | Greatest | Least | Text(TextFunction::Concat) => true,
        BitXor | ShiftLeft | ShiftRight => server == Server::Mysql,
        Divide => !matches!(ty, Type::Float { .. }),
        Add | Subtract | Multiply | Modulo => matches!(ty, Type::Decimal { .. }),
        _ => false,
    }
}

fn choose(server: Server, function: Function, arguments: &[Value], call: &Expr) -> Value {
    let order = |left: &&Value, right: &&Value| left.compare(right, call.ty.collation());
    let known = arguments.iter().filter(|value| !value.is_null());
    let chosen = match function {
        Function::NullIf => arguments.first().filter(|first| order(first, &&arguments[1]).is_ne()),
        // PostgreSQL alone skips NULLs.
        _ if !server.is_postgres() && arguments.iter().any(Value::is_null) => None,
        Function::Greatest if server == Server::Mysql => known.max_by(order),
        Function::Greatest => known.min_by(|left, right| order(right, left)),
        _ => known.min_by(order),
    };
    chosen.cloned().unwrap_or(Value::Null)
}

/// Converts a value to another type. `kind` says whether the statement asked for that, since a dialect
/// can be stricter about a conversion that it makes by itself.
pub fn cast(rules: Rules, value: Value, from: &Type, to: &Type, kind: CastKind) -> Computed {
    match (&value, from, to) {
        (Value::Null, ..) => Ok(value),
        (Value::Array(items), Type::Array(from), Type::Array(to)) => {
            let items = items.iter().map(|item| cast(rules, item.clone(), from, to, kind));
            items.collect::<Result<_, _>>().map(Value::Array)
        }
        (Value::Record(values), Type::Record(from), Type::Record(to))
            if values.len() == to.fields.len() && from != to =>
        {
            let each = values.iter().zip(&from.fields).zip(&to.fields);
            let each =
                each.map(|((value, from), to)| cast(rules, value.clone(), &from.ty, &to.ty, kind));
            each.collect::<Result<_, _>>().map(Value::Record)
        }
        _ if rules.server.is_postgres() => postgres_cast::convert(value, from, to, kind),
        _ => mysql_cast::convert(rules, value, to, kind),
    }
}

/// Assigns to a column. NULL passes, as the engines test NOT NULL in their own order.
pub fn store(
    server: Server,
    value: Value,
    from: &Type,
    column: &Column,
    row_number: usize,
) -> Computed {
    if server.is_postgres() || value.is_null() {
        return cast(Rules { server, writing: true }, value, from, &column.ty, CastKind::Implicit);
    }
    let stored = mysql_store::store(server, value, &column.ty)?;
    match stored.complaint {
        Some(complaint) => Err(complaint.error(server, column, row_number)),
        None => Ok(stored.value),
    }
}

/// Assigns to a column under MySQL's IGNORE, which takes the nearest value that fits.
pub(crate) fn store_ignoring(server: Server, value: Value, column: &Column) -> Computed {
    if value.is_null() {
        return Ok(value);
    }
    match mysql_store::store(server, value, &column.ty)?.value {
        Value::Null => Err(Failure::unmodelled("the stand-in for such a bad value")),
        value => Ok(value),
    }
}

/// The refusal of a conversion.
fn unknown_conversion(value: &Value, to: &Type, server: Server) -> Failure {
    Failure::unmodelled(format!("converting {} to the type {to}", value.to_sql(server)))
}

/// The refusal of arguments that the binder let through and that have no rule here.
fn unknown_arguments(
    function: impl std::fmt::Debug,
    arguments: &[Value],
    server: Server,
) -> Failure {
    let arguments: Vec<String> = arguments.iter().map(|value| value.to_sql(server)).collect();
    Failure::unmodelled(format!("the operation {function:?} on {}", arguments.join(" and ")))
}

/// A count or a position from SQL. In a browser `usize` has 32 bits, and a cast would wrap round.
fn size(number: impl Into<i128>) -> usize {
    usize::try_from(number.into().max(0)).unwrap_or(usize::MAX)
}

//! Each dialect's rules for types: what an operator or function means for these arguments, what
//! they are converted to, and the type of the result.
//!
//! PostgreSQL converts little and rejects the rest while it parses; a quoted literal has no type
//! until its context gives it one. MySQL and MariaDB convert anything to anything. Every conversion
//! that changes a value is written out as a cast, except that numbers of any kind compare with one
//! another, and so do dates and timestamps. A cast on a column is also what keeps an index unused.
//!
//! The binder hands each operator or function to [`call`], with its arguments already bound. For
//! `7 / 2`, [`operators`] gives an integer division on PostgreSQL and a decimal with four digits on
//! MySQL. A [`comparison`] first finds a type for its operands, and CASE and UNION a [`common`] one.
//! Most of PostgreSQL's functions are only a line in [`signatures`]. All of them end in [`convert`],
//! which writes the casts.
//!
//! A [`Failure::Sql`] here is the server's own rejection of the statement.

mod aggregates;
mod collate;
mod common;
mod comparison;
mod convert;
mod dates;
mod functions;
mod literals;
mod mysql_dates;
mod mysql_json;
mod operators;
mod overloads;
mod parts;
mod shorthands;
mod signatures;

pub use aggregates::aggregate;
pub use collate::{collate, mysql_collate};
pub use common::{unify, unify_branches};
pub use comparison::{comparable, ordered};
pub use convert::{assignable, cast, condition, converts_implicitly, is_assignable, resolved};
pub use dates::interval;
pub use literals::{bit_string, boolean, hex_string, null, number, string, zero_date};
pub use mysql_json::json_table;
pub use overloads::{positional, returns_set, set_function};
pub use parts::{field, record, slice, subscript};

use simdb_models::error::Failure;
use simdb_models::profile::Server;
use simdb_models::sql::{ArrayFunction, Expr, ExprKind, Function};
use simdb_models::value::{Type, Value};

/// Binds an operator, or a function by its name in lower case.
pub fn call(name: &str, arguments: Vec<Expr>, server: Server) -> Result<Expr, Failure> {
    arguments.iter().try_for_each(|argument| modelled(&argument.ty))?;
    let mut call = Call { name, arguments, server };
    let own_rule = own_rule(name, server);
    if server.is_postgres() && (own_rule.is_none() || overloads::comes_first(&call)) {
        match overloads::bind(call, false) {
            Ok(bound) => return bound,
            Err(unmatched) => call = unmatched,
        }
    }
    match own_rule {
        Some(bind) => bind(call),
        None if server.is_postgres() => Err(overloads::mismatch(&call)),
        None => Err(Failure::unmodelled(format!("the function `{name}`"))),
    }
}

/// Binds a call whose name it knows.
type Bind = fn(Call) -> Result<Expr, Failure>;

fn own_rule(name: &str, server: Server) -> Option<Bind> {
    let is_it = |known: &str| known == name;
    Some(match name {
        _ if operators::NAMES.contains(&name) => operators::bind,
        _ if dates::names(server).any(is_it) => dates::bind,
        _ if functions::names(server).any(is_it) => functions::bind,
        _ if mysql_json::names(server).any(is_it) => mysql_json::bind,
        _ if shorthands::names(server).any(is_it) => shorthands::bind,
        "[]=" if server.is_postgres() => parts::assign,
        _ => return None,
    })
}

/// The names of the scalar, set-returning and aggregate functions that are modelled.
pub fn function_names(server: Server) -> impl Iterator<Item = &'static str> {
    let own = functions::names(server).chain(dates::names(server)).chain(mysql_json::names(server));
    let by_signature = overloads::names().filter(move |_| server.is_postgres());
    own.chain(shorthands::names(server)).chain(aggregates::names(server)).chain(by_signature)
}

/// `ARRAY[…]` of values that have this type already.
fn array_of(items: Vec<Expr>, element: Type) -> Expr {
    Expr { kind: ExprKind::Call(Function::Array(ArrayFunction::Build), items), ty: element.array() }
}

/// An expression that refuses the run, by this name, if it is ever evaluated.
pub fn unmodelled(construct: &str, ty: Type) -> Expr {
    let name = Expr::literal(Value::text(construct), Type::Unknown);
    Expr { kind: ExprKind::Call(Function::Unmodelled, vec![name]), ty }
}

fn modelled(ty: &Type) -> Result<(), Failure> {
    match ty {
        Type::Unmodelled(name) => Err(Failure::unmodelled(format!("values of type {name}"))),
        _ => Ok(()),
    }
}

fn constant(expr: &Expr) -> Option<&Value> {
    match &expr.kind {
        ExprKind::Literal(value) => Some(value),
        _ => None,
    }
}

/// The servers that know a name.
#[derive(Clone, Copy)]
enum Dialect {
    All,
    Postgres,
    /// And MariaDB.
    Mysql,
}

impl Dialect {
    fn includes(self, server: Server) -> bool {
        match self {
            Dialect::All => true,
            Dialect::Postgres => server.is_postgres(),
            Dialect::Mysql => !server.is_postgres(),
        }
    }
}

/// A call that is being bound.
struct Call<'a> {
    name: &'a str,
    arguments: Vec<Expr>,
    server: Server,
}

impl Call<'_> {
    fn types(&self) -> Vec<Type> {
        self.arguments.iter().map(|argument| argument.ty.clone()).collect()
    }

    /// Converts one argument, if the dialect does so by itself.
    fn convert(&mut self, position: usize, to: &Type) -> Result<(), Failure> {
        if !convert::is_implicit(&self.arguments[position].ty, to, self.server) {
            return Err(self.no_match());
        }
        convert::convert(&mut self.arguments[position], to, self.server)
    }

    fn convert_all(&mut self, to: &Type) -> Result<(), Failure> {
        (0..self.arguments.len()).try_for_each(|position| self.convert(position, to))
    }

    fn finish(self, function: Function, ty: Type) -> Result<Expr, Failure> {
        let ty = collate::derived(ty, self.arguments.iter().map(|argument| &argument.ty))?;
        Ok(Expr { kind: ExprKind::Call(function, self.arguments), ty })
    }

    /// PostgreSQL's error for a form that it is known to lack.
    fn does_not_exist(&self) -> Failure {
        Failure::sql(
            "42883",
            format!("function {}({}) does not exist", self.name, self.listed_types()),
        )
    }

    fn listed_types(&self) -> String {
        self.types().iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
    }

    /// Refuses these argument types as not modelled. The servers have more forms of each function
    /// than the model has, so it cannot tell a form that does not exist from one that it lacks.
    fn no_match(&self) -> Failure {
        Failure::unmodelled(format!("`{}` on ({})", self.name, self.listed_types()))
    }
}

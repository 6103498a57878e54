//! The binder: from one statement's text to a [`Statement`](simdb_models::sql::Statement), in which
//! each name is a position and each expression has a type.
//!
//! ```text
//! tokens ─┬─ control, settings ─────────────────────────────── Statement::Control
//!         └─ syntax tree ─┬─ query, from, join, grouping … ─┬─ Statement::Data
//!                         └─ insert, upsert, modify, merge ─┘
//! ```
//! In `SELECT balance + 1 FROM accounts`, [`from`] looks `accounts` up in the catalog and gives its
//! rows a [`SourceId`]. [`scope`] then finds `balance` among that source's columns, and [`expr`]
//! asks [`typing`](crate::typing) what `+` means for that column's type on this server.
//!
//! A statement that does not bind ends in one of three ways:
//! - It is bad input, such as an unknown name or syntax that this server lacks.
//! - It is not modelled, and is refused by name. Each node of sqlparser's tree is taken apart
//!   without `..`, so no clause is dropped unseen, not even one that a later sqlparser adds.
//! - The server would reject it with an error of its own. That is a step's result, and becomes
//!   [`Statement::Rejected`](simdb_models::sql::Statement::Rejected).

mod about;
mod binder;
mod call;
mod control;
mod cte;
mod effect;
mod expr;
mod from;
mod grouping;
mod heading;
mod insert;
mod instead;
mod join;
mod local;
mod locking;
mod merge;
mod modify;
mod operators;
mod ordering;
mod predicate;
mod prepared;
mod query;
mod recursive;
mod routine;
mod scope;
mod session_function;
mod sets;
mod settings;
mod stage;
mod statement;
mod system;
mod timeouts;
mod upsert;
mod user_variable;
mod view;
mod whole_row;
mod window;

pub use binder::{BindError, Context, NamedObjects};
use binder::{Binder, Bound};
pub use local::{Locals, Precedence, bind_values};
pub use routine::bind_procedure_call;
use scope::Namespace;
pub use settings::{Session, changes_nothing, is_setting};
use simdb_models::id::SourceId;
use simdb_models::schema::Table;
use simdb_models::sql::Expr;
use sqlparser::ast;
pub use statement::{bind_condition, bind_statement, bind_tokens};

use crate::catalog::Catalog;
use crate::syntax::{Cursor, Parsed};

/// Binds a DEFAULT or an index expression. The table's columns are [`SourceId::ROW`].
pub fn bind_row_expr(written: Cursor, table: &Table, catalog: &Catalog) -> Parsed<Expr> {
    over_row(written, table, catalog, |binder, expr| binder.expr(expr))
}

/// Binds a CHECK or an index's WHERE. The table's columns are [`SourceId::ROW`].
pub fn bind_row_condition(written: Cursor, table: &Table, catalog: &Catalog) -> Parsed<Expr> {
    over_row(written, table, catalog, |binder, expr| binder.condition(expr))
}

fn over_row(
    written: Cursor,
    table: &Table,
    catalog: &Catalog,
    bind: fn(&mut Binder, &ast::Expr) -> Bound<Expr>,
) -> Parsed<Expr> {
    let (tree, extra) = written.parse_expr()?;
    let named = &Default::default();
    let session = &Session::new(catalog.profile).into();
    let context =
        Context { catalog, schema: &catalog.schema, variables: &[], named, session, locals: None };
    let mut binder = Binder::new(written.text, context, &extra);
    binder.allows_subqueries = false;
    let names = Namespace::of_table(&table.name, SourceId::ROW, table);
    let bound = binder.within(names, |binder| bind(binder, &tree));
    bound.map_err(|error| error.into_diagnostic(written.text.statement))
}

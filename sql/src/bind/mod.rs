//! The binder: from a scenario's SQL text to a [`Program`] for one server.
//!
//! ```text
//! text ─ syntax ─ tokens ─┬─ control, settings ──────────────────────── Statement::Control
//!                         └─ gaps ─ sqlparser ─ query, insert, modify … ─ Statement::Data
//! ```
//! A statement that does not bind ends in one of three ways:
//! - It is bad input, such as an unknown name or syntax that this server lacks.
//! - It is not modelled, and is refused by name. Each node of sqlparser's tree is taken apart
//!   without `..`, so no clause is dropped unseen, not even one that a later sqlparser adds.
//! - The server would reject it with an error of its own. That is a step's result, and becomes
//!   [`Statement::Rejected`](simdb_models::sql::Statement::Rejected).

mod binder;
mod call;
mod control;
mod cte;
mod effect;
mod expr;
mod from;
mod gaps;
mod grouping;
mod heading;
mod insert;
mod join;
mod locking;
mod merge;
mod modify;
mod ordering;
mod predicate;
mod query;
mod reach;
mod scenario;
mod scope;
mod settings;
mod statement;
mod upsert;
mod words;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::SourceId;
use simdb_models::profile::Profile;
use simdb_models::program::Program;
use simdb_models::schema::Table;
use simdb_models::script::Script;
use simdb_models::sql::Expr;
use sqlparser::ast;

use crate::catalog::Catalog;
use crate::syntax::Text;
use binder::{Binder, Bound, Context};
use scope::Names;

/// Resolves all of a scenario's SQL for one server.
pub fn bind(script: &Script, profile: Profile) -> Result<Program, Diagnostic> {
    let setup = scenario::Setup::read(script, profile)?;
    let (whole, named) = setup.bind(setup.catalog.schema().clone())?;
    // Only bound statements tell which tables matter, and leaving the rest out renumbers them.
    let reach = reach::Reach::of(&whole, named);
    reach.check(&setup.catalog)?;
    match reach.prune(&whole.schema) {
        Some((schema, idle_tables)) => Ok(Program { idle_tables, ..setup.bind(schema)?.0 }),
        None => Ok(whole),
    }
}

/// Binds a DEFAULT or an index expression. The table's columns are [`SourceId::ROW`].
pub(crate) fn bind_row_expr(
    text: &Text,
    expr: &ast::Expr,
    table: &Table,
    catalog: &Catalog,
) -> Result<Expr, Diagnostic> {
    over_row(text, table, catalog, |binder| binder.expr(expr))
}

/// Binds a CHECK or an index's WHERE. The table's columns are [`SourceId::ROW`].
pub(crate) fn bind_row_condition(
    text: &Text,
    expr: &ast::Expr,
    table: &Table,
    catalog: &Catalog,
) -> Result<Expr, Diagnostic> {
    over_row(text, table, catalog, |binder| binder.condition(expr))
}

fn over_row(
    text: &Text,
    table: &Table,
    catalog: &Catalog,
    bind: impl FnOnce(&mut Binder) -> Bound<Expr>,
) -> Result<Expr, Diagnostic> {
    let named = &Default::default();
    let context = Context { text: *text, catalog, schema: catalog.schema(), variables: &[], named };
    let lifted = gaps::Lifted::default();
    let mut binder = Binder::new(context, &lifted);
    binder.allows_subqueries = false;
    let names = Names::of_table(&table.name, SourceId::ROW, table);
    binder.within(names, bind).map_err(|stop| stop.into_diagnostic(&text.sql.span))
}

//! What the binder makes of a scenario. What bound statements then do is tested with the engines.

mod ddl;
mod invariants;
mod limits;
mod locale;
mod query_shapes;
mod reachable_tables;
mod refusals;
mod releases;
mod settings;
mod transaction_control;
mod value_rows;

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::profile::{Profile, Server};
use simdb_models::program::Program;
use simdb_models::sql::Statement;
use simdb_scenarios::file;

fn setup(server: Server) -> String {
    let key = if server.is_postgres() { "serial" } else { "int AUTO_INCREMENT" };
    format!(
        "CREATE TABLE accounts (id int PRIMARY KEY, owner varchar(20), balance int);
         CREATE TABLE entries (id {key} PRIMARY KEY, account_id int, amount int);\n"
    )
}

fn bind(server: Server, text: &str) -> Result<Program, Diagnostic> {
    simdb_sql::bind(&file::parse("test.sql", text, server)?[0], Profile::newest(server))
}

/// Binds a step after the usual setup.
fn step(server: Server, sql: &str) -> Result<Statement, Diagnostic> {
    let program = bind(server, &format!("{}---\nt: {sql}", setup(server)))?;
    Ok(program.statement(program.steps[0].statement).clone())
}

/// Why a step does not bind, which must be a reason of this kind.
#[track_caller]
fn refusal(server: Server, sql: &str, kind: DiagnosticKind) -> Diagnostic {
    let error = step(server, sql).expect_err(sql);
    assert_eq!(error.kind, kind, "{error}");
    error
}

//! From DDL to schemas. The expected names and orders are those that the real servers gave.

mod definitions;
mod dumps;
mod myisam;
mod rows;
mod steps;
mod storage;

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::schema::Table;

/// Binds a setup and one step.
fn bind(server: Server, setup: &str, step: &str) -> Result<Program, Diagnostic> {
    crate::bind(server, &format!("{setup}\n---\nt: {step};\n"))
}

/// A table as the setup leaves it.
fn table(server: Server, setup: &str, name: &str) -> Table {
    let program = bind(server, setup, &format!("DELETE FROM {name}")).unwrap();
    program.schema.tables.into_iter().find(|table| table.name == name).unwrap()
}

fn index_names(table: &Table) -> String {
    table.indexes.iter().map(|index| &*index.name).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_refused(server: Server, setup: &str, step: &str, kind: DiagnosticKind, cause: &str) {
    let refusal = bind(server, setup, step).err();
    assert!(
        refusal.as_ref().is_some_and(|it| it.kind == kind && it.message.contains(cause)),
        "{server}, {step}: {refusal:?}"
    );
}

//! From DDL to schemas. The expected names and orders are those that the real servers gave.

mod definitions;
mod dumps;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Profile, Server};
use simdb_models::program::Program;
use simdb_models::schema::Table;
use simdb_scenarios::file;

/// Binds a setup and one step.
fn bind(server: Server, setup: &str, step: &str) -> Result<Program, Diagnostic> {
    let scripts = file::parse("test.sql", &format!("{setup}\n---\nt: {step};\n"), server)?;
    simdb_sql::bind(&scripts[0], Profile::newest(server))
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
fn assert_refused(server: Server, setup: &str, step: &str, cause: &str) {
    let message = bind(server, setup, step).err().map(|refusal| refusal.message);
    assert!(
        message.as_ref().is_some_and(|text| text.contains(cause)),
        "{server}, {step}: {message:?}"
    );
}

//! Scenario files and specs, as far as they are read without understanding their SQL.

mod bad_input;
mod builder;
mod drafts;
mod files;
mod logs;
mod steps;
mod templates;

use simdb_models::profile::Server;
use simdb_models::script::{Script, Sql};
use simdb_scenarios::file::parse;

fn script_on(server: Server, text: &str) -> Script {
    let mut scripts = parse("test.sql", text, server).unwrap();
    assert_eq!(scripts.len(), 1);
    scripts.remove(0)
}

fn script(text: &str) -> Script {
    script_on(Server::Postgres, text)
}

fn setup(script: &Script) -> Vec<&str> {
    script.setup.iter().map(|sql| sql.text.as_str()).collect()
}

fn steps(script: &Script) -> Vec<String> {
    script
        .steps
        .iter()
        .map(|step| format!("{}: {}", script.client(step.client).name, step.sql.one_line()))
        .collect()
}

fn conditions(script: &Script) -> Vec<String> {
    script
        .steps
        .iter()
        .map(|step| step.condition.as_ref().map(Sql::one_line).unwrap_or_default())
        .collect()
}

//! Scripts that are put together without a scenario file.

use std::sync::Arc;

use simdb_models::diagnostic::{SourceFile, Span};
use simdb_models::id::StepId;
use simdb_models::profile::Server;
use simdb_models::script::{Capture, MAX_CLIENTS, ResultPart, Step};
use simdb_scenarios::builder::{ScriptBuilder, statements};
use simdb_scenarios::file::print;

fn log(text: &str) -> Span {
    Span::whole(&Arc::new(SourceFile { name: "log".to_owned(), text: text.to_owned() }))
}

#[test]
fn a_built_script_prints_as_a_file() {
    let log = log("CREATE TABLE t (a int); BEGIN; SELECT a FROM t; COMMIT");
    let [setup, begin, read, commit] = statements(&log, Server::Mysql).unwrap().try_into().unwrap();
    let mut builder = ScriptBuilder::new(&log.file);
    builder.add_setup([setup.0]);
    let [one, two] = ["one", "two"].map(|name| builder.add_client(name).unwrap());
    builder.add_statements(one, vec![begin]).unwrap();
    let variable = builder.variable(two, "seen", &log).unwrap();
    assert_eq!(builder.variable(two, "SEEN", &log), Ok(variable));
    let captures = vec![Capture { variable, part: ResultPart::First(0) }];
    builder.add_step(Step { captures, ..Step::new(two, read.0, read.1) }).unwrap();
    builder.add_statements(one, vec![commit]).unwrap();

    let script = builder.finish();
    assert_eq!(script.client(one).steps, [StepId(0), StepId(2)]);
    assert_eq!(
        print(&script),
        "CREATE TABLE t (a int);\n---\none: BEGIN;\ntwo: SELECT a FROM t; -- into seen\none: COMMIT;\n"
    );
}

#[test]
fn a_script_cannot_outgrow_its_ids() {
    let log = log("SELECT 1");
    let (sql, role) = statements(&log, Server::Postgres).unwrap().remove(0);
    let mut builder = ScriptBuilder::new(&log.file);
    let clients: Vec<_> =
        (0..100).map_while(|n| builder.add_client(&format!("c{n}")).ok()).collect();
    assert_eq!(clients.len(), MAX_CLIENTS);
    let variables =
        (0..2_000).map_while(|n| builder.variable(clients[0], &format!("v{n}"), &log).ok());
    assert_eq!(variables.count(), 1_000);
    let steps =
        (0..20_000).map_while(|_| builder.add_step(Step::new(clients[0], sql.clone(), role)).ok());
    assert_eq!(steps.count(), 10_000);
}

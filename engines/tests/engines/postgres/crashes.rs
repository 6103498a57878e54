//! What is left after a crash.

use std::sync::Arc;

use simdb_engines::Engine;
use simdb_models::event::Events;
use simdb_models::history::Detail;
use simdb_models::id::{Origin, TableId};
use simdb_models::profile::Server;
use simdb_models::protocol::{Command, Request};
use simdb_models::target::Level::ReadCommitted;
use simdb_models::value::{Row, Value};

use super::target;
use crate::transcript::parse;

/// The ids in a table of two rows, after a crash and one more insert.
fn ids_after_crash(kind: &str) -> Vec<Value> {
    let setup = format!(
        "CREATE {kind} t (id serial PRIMARY KEY, v int); INSERT INTO t (v) VALUES (0), (0);"
    );
    let script = &parse(&setup, "a: INSERT INTO t (v) VALUES (0)", Server::Postgres)[0];
    let program = Arc::new(simdb_sql::bind(script, target(ReadCommitted).profile).unwrap());
    let insert = Command::Run(program.steps[0].statement);
    let engine = Engine::new(program, ReadCommitted).unwrap();
    let mut db = engine.start(Detail::Nothing).unwrap();
    engine.crash(&mut db, &mut Events::ignored());
    let request = Request::new(Origin::default(), insert, Row::default());
    engine.run_alone(&mut db, request).unwrap().unwrap();
    let mut ids: Vec<_> =
        engine.committed_rows(&db, TableId(0)).iter().map(|row| row[0].clone()).collect();
    ids.sort();
    ids
}

#[test]
fn an_unlogged_table_loses_its_rows_its_keys_and_its_counter() {
    assert_eq!(ids_after_crash("UNLOGGED TABLE"), [Value::Int(1)]);
    assert_eq!(ids_after_crash("TABLE"), [1, 2, 35].map(Value::Int));
}

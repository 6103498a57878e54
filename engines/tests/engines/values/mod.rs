//! Expressions and assignments, each beside what the real servers gave for it.
//!
//! A line of a table has the SQL and then the result on PostgreSQL 18, MySQL 9.6 and MariaDB 11.8,
//! with tabs between them. `!` starts an error code. `?` stands where the model refuses the SQL,
//! and `-` where the case is for another dialect.

mod collations;
mod settings;

use std::collections::BTreeSet;

use simdb_checker::schedule::{Simulation, run};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};
use simdb_models::trace::{TextRow, Trace};
use simdb_models::value::{Value, canonical_uuid};
use simdb_scenarios::file;

fn trace(server: Server, scenario: &str) -> Result<Trace, Diagnostic> {
    let script = file::parse("case.sql", scenario, server)?.remove(0);
    let target = Target::new(server, Level::default_on(server));
    let simulation = Simulation::new(&script, target, Default::default())?;
    Ok(run(&simulation, &[])?.remove(0).trace)
}

/// The first error, or else the one value that the last step selects.
fn outcome(server: Server, scenario: &str) -> String {
    let Ok(trace) = trace(server, scenario) else { return "?".to_owned() };
    if let Some(code) = trace.steps.iter().find_map(|step| step.error.as_ref()) {
        return format!("!{code}");
    }
    match trace.steps.last().and_then(|step| step.rows.as_deref()).and_then(<[TextRow]>::first) {
        Some(row) => row[0].as_ref().map_or("NULL".to_owned(), |text| format!("{text:?}")),
        None => "no row".to_owned(),
    }
}

fn check(table: &str, scenario: impl Fn(Server, &str) -> String) {
    let mut wrong = Vec::new();
    for line in table.lines() {
        let cells: Vec<&str> = line.split('\t').collect();
        assert_eq!(cells.len(), 1 + Server::ALL.len(), "{line}");
        for (server, expected) in
            Server::ALL.into_iter().zip(&cells[1..]).filter(|(_, cell)| **cell != "-")
        {
            let found = outcome(server, &scenario(server, cells[0]));
            if found != *expected {
                wrong.push(format!("{server}: {} gave {found}, not {expected}", cells[0]));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Each expression is selected from a table of one row, with columns of many types.
fn check_expressions(table: &str) {
    check(table, |server, expression| {
        let setup = match server {
            Server::Postgres => include_str!("row.postgres.sql"),
            _ => include_str!("row.mysql.sql"),
        };
        format!("{setup}---\nt: SELECT {expression} FROM r;")
    });
}

#[test]
fn expressions_give_the_servers_results() {
    check_expressions(include_str!("expressions.tsv"));
}

#[test]
fn functions_on_time_and_text_give_the_servers_results() {
    check_expressions(include_str!("functions.tsv"));
}

#[test]
fn json_gives_the_servers_results() {
    check_expressions(include_str!("json.tsv"));
}

#[test]
fn ranges_arrays_records_and_rarer_types_give_the_servers_results() {
    check_expressions(include_str!("parts.tsv"));
}

#[test]
fn regular_expressions_give_the_servers_results() {
    check_expressions(include_str!("regex.tsv"));
}

/// A case is `type <- value`, or `type <- IGNORE value`.
#[test]
fn columns_take_what_the_servers_store() {
    check(include_str!("assignments.tsv"), |_, case| {
        let (ty, value) = case.split_once(" <- ").unwrap();
        let (ignore, value) =
            value.strip_prefix("IGNORE ").map_or(("", value), |value| ("IGNORE", value));
        format!(
            "CREATE TABLE w (c {ty});\n---\nt: INSERT {ignore} INTO w VALUES {value};\nt: SELECT c FROM w;"
        )
    });
}

#[test]
fn what_is_huge_is_refused() {
    for expression in [
        "repeat('ab', 2000000000)",
        "lpad('a', 2000000000, 'x')",
        "1e999999999",
        "round(1.5, 2000000000)",
    ] {
        for server in Server::ALL {
            assert_eq!(
                outcome(server, &format!("t: SELECT {expression};")),
                "?",
                "{server}: {expression}"
            );
        }
    }
}

#[test]
fn the_clock_stands_still() {
    assert_eq!(outcome(Server::Postgres, "t: SELECT now();"), r#""2027-01-01 00:00:00+00""#);
    assert_eq!(outcome(Server::Mysql, "t: SELECT now(3);"), r#""2027-01-01 00:00:00.000""#);
}

#[test]
fn a_value_that_the_schema_cannot_model_is_refused_when_it_is_stored() {
    let setup =
        "CREATE TABLE k (name varchar(9), price decimal(4, 1) unsigned, KEY (name(3)));\n---\n";
    for (values, expected) in [("'abc', 0", r#""abc""#), ("'abcd', 0", "?"), ("'abc', -1", "?")] {
        let scenario =
            format!("{setup}t: INSERT INTO k VALUES ({values});\nt: SELECT name FROM k;");
        assert_eq!(outcome(Server::Mysql, &scenario), expected);
    }
}

#[test]
fn uuids_are_well_formed_and_distinct() {
    let seeds = (0..1000).flat_map(|seed| [seed, u64::MAX - seed, (seed + 1) << 48]);
    let uuids: BTreeSet<String> = seeds.map(simdb_engines::scalar::uuid).collect();
    assert_eq!(uuids.len(), 3000);
    assert!(uuids.iter().all(|uuid| canonical_uuid(uuid).as_ref() == Some(uuid)));
}

#[test]
fn a_literal_reads_back_as_its_value() {
    for server in Server::ALL {
        for value in [Value::text("it's a \\ \"b\""), Value::Int(i64::MIN), Value::Bool(true)] {
            let read_back = outcome(server, &format!("t: SELECT {};", value.to_sql(server)));
            assert_eq!(read_back, format!("{:?}", value.to_text(server).unwrap()));
        }
    }
}

/// The first column of the last step's rows, with spaces between them, or else its error.
fn last_result(engine: &str, scenario: &str) -> String {
    let target = Target::parse(engine).unwrap();
    let script = file::parse("case.sql", scenario, target.server()).unwrap().remove(0);
    let simulation = Simulation::new(&script, target, Default::default()).unwrap();
    let step = run(&simulation, &[]).unwrap().remove(0).trace.steps.pop().unwrap();
    let values = step.rows.iter().flatten().map(|row| row[0].as_deref().unwrap_or("NULL"));
    step.error.as_ref().map_or(Vec::from_iter(values).join(" "), |code| format!("!{code}"))
}

//! Statements give what the real servers gave. `statements.txt` has the format.

use std::collections::BTreeSet;

use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::{Simulation, run};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};
use simdb_models::trace::{StepTrace, TextRow, Trace};
use simdb_scenarios::file;

/// The setup of `statements.txt`.
fn tables(server: Server) -> String {
    let key = if server.is_postgres() { "serial" } else { "int AUTO_INCREMENT" };
    format!(
        "CREATE TABLE a (id int PRIMARY KEY, name varchar(9), n int, ok boolean);
         CREATE TABLE b (id int PRIMARY KEY, a_id int, code varchar(5) UNIQUE, qty int DEFAULT 1);
         CREATE TABLE g (id {key} PRIMARY KEY, v int DEFAULT 2);
         INSERT INTO a VALUES (1, 'Ann', 7, true), (2, 'bob', -3, false), (3, 'cy', NULL, NULL);
         INSERT INTO b VALUES (1, 1, 'x', 3), (2, 1, 'y', 1), (3, 2, NULL, 2), (4, NULL, NULL, 5);\n"
    )
}

/// The setup of `shapes.txt`.
fn views_and_functions(server: Server) -> String {
    let own = if server.is_postgres() { include_str!("shapes.postgres.sql") } else { "" };
    format!("{}{own}", include_str!("shapes.sql"))
}

/// A line may hold several steps with `; ` between them. One that begins with `u: ` is another client's.
fn trace(server: Server, setup: &str, line: &str) -> Result<Trace, Diagnostic> {
    let step = |sql: &str| {
        format!("{}{sql}; -- on-error continue\n", if sql.starts_with("u: ") { "" } else { "t: " })
    };
    let text = format!("{setup}---\n{}", String::from_iter(line.split("; ").map(step)));
    let target = Target::new(server, Level::ReadCommitted);
    let simulation =
        Simulation::new(&file::parse("test.sql", &text, server)?[0], target, Edges::default())?;
    Ok(run(&simulation, &[])?.remove(0).trace)
}

fn show(row: &TextRow) -> String {
    let values: Vec<_> = row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect();
    format!("({})", values.join(", "))
}

fn stored(trace: &Trace) -> BTreeSet<String> {
    let rows = trace.tables.iter().flat_map(|(name, rows)| rows.iter().map(move |row| (name, row)));
    rows.map(|(name, row)| format!("{name}{}", show(row))).collect()
}

fn result(step: &StepTrace) -> String {
    let mut parts: Vec<_> = step.rows.iter().flatten().map(show).collect();
    parts.sort();
    parts.extend(step.error.iter().map(|code| format!("error {code}")));
    parts.extend(step.affected.map(|count| format!("affected {count}")));
    if parts.is_empty() { "nothing".to_owned() } else { parts.join(" ") }
}

fn outcome(trace: &Trace, before: &BTreeSet<String>) -> String {
    let after = stored(trace);
    let mut parts = vec![Vec::from_iter(trace.steps.iter().map(result)).join(" | ")];
    parts.extend(before.difference(&after).map(|row| format!("-{row}")));
    parts.extend(after.difference(before).map(|row| format!("+{row}")));
    parts.join(" ")
}

fn check(server: Server, setup: &str, cases: &str) {
    let before = stored(&trace(server, setup, "SELECT 1").unwrap());
    let (mut sql, mut checked, mut wrong) = ("", 0, Vec::new());
    for line in cases.lines().filter(|line| !line.starts_with('#')) {
        match line.strip_prefix("  ").and_then(|result| result.split_once(": ")) {
            None => sql = line,
            Some((servers, recorded)) if servers.contains(server.name()) => {
                let predicted = trace(server, setup, sql)
                    .map_or_else(|error| error.message, |trace| outcome(&trace, &before));
                checked += 1;
                if predicted != recorded {
                    wrong.push(format!("{sql}\n  server: {recorded}\n  model:  {predicted}"));
                }
            }
            Some(_) => {}
        }
    }
    assert!(checked > 0 && wrong.is_empty(), "of {checked}:\n{}", wrong.join("\n"));
}

fn check_all(server: Server) {
    check(server, &tables(server), include_str!("statements.txt"));
    check(server, &views_and_functions(server), include_str!("shapes.txt"));
}

#[test]
fn postgres() {
    check_all(Server::Postgres);
}

#[test]
fn mysql() {
    check_all(Server::Mysql);
}

#[test]
fn mariadb() {
    check_all(Server::Mariadb);
}

//! The languages of routines give what the real servers gave, and refuse what they do not know.

use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::{Simulation, run};
use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};

use crate::transcript;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);";

fn check(cases: &str, server: Server) {
    for case in cases.split("\n== ").skip(1) {
        let (name, case) = case.split_once('\n').unwrap();
        let (routines, steps) = case.split_once("\n---\n").unwrap();
        let setup = match server {
            Server::Postgres => format!("{TABLE}\n{routines}"),
            _ => format!("{TABLE}\nDELIMITER $$\n{routines}\nDELIMITER ;"),
        };
        // A named argument has an arrow too.
        let lines = steps.trim().lines().map(|line| line.rsplit_once("  => ").unwrap());
        let (steps, results): (String, Vec<_>) =
            lines.map(|(sql, result)| (format!("{sql};\n"), result)).unzip();
        let recorded = transcript::column(&results, usize::from(server == Server::Mariadb));
        let predicted =
            transcript::predict(&setup, &steps, Target::new(server, Level::ReadCommitted));
        assert_eq!(predicted, [recorded], "{name}");
    }
}

#[test]
fn plpgsql_and_sql_functions() {
    check(include_str!("plpgsql.txt"), Server::Postgres);
}

#[test]
fn mysql_stored_programs() {
    check(include_str!("stored.txt"), Server::Mysql);
}

#[test]
fn mariadb_stored_programs() {
    check(include_str!("stored.txt"), Server::Mariadb);
}

fn refusal(setup: &str, step: &str) -> String {
    let script =
        &transcript::parse(&format!("{TABLE}\n{setup}"), &format!("t: {step}"), Server::Postgres)
            [0];
    let simulation = Simulation::new(
        script,
        Target::new(Server::Postgres, Level::ReadCommitted),
        Edges::default(),
    );
    simulation.and_then(|simulation| run(&simulation, &[])).unwrap_err().message
}

#[test]
fn what_is_not_modelled_is_refused_once_a_run_gets_to_it() {
    assert_eq!(
        refusal(
            "CREATE PROCEDURE p() LANGUAGE plpgsql AS $$ BEGIN\nSAVEPOINT a; END $$;",
            "CALL p()"
        ),
        "simdb does not model this transaction control inside a PostgreSQL routine, in procedure `p` on line 4"
    );
}

#[test]
fn loops_and_recursion_have_limits() {
    assert!(refusal("", "DO $$ BEGIN LOOP END LOOP; END $$").contains("more than 20000 rounds"));
    let endless = "CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN f(); END';";
    assert!(refusal(endless, "SELECT f()").contains("more than 24 routines"));
}

#[test]
fn ddl_of_a_setups_routine_is_refused_where_its_turn_matters() {
    let runs = |body: &str| format!("DO $$ BEGIN {body} END $$;");
    let copies = runs("DELETE FROM t; EXECUTE 'CREATE TABLE u AS SELECT * FROM t';");
    assert!(refusal(&copies, "SELECT 1").contains("runs this DDL for the setup"));
    let undoes = runs("EXECUTE 'CREATE TABLE u ()'; RAISE 'no'; EXCEPTION WHEN others THEN NULL;");
    assert!(refusal(&undoes, "SELECT 1").contains("DDL outside a step"));
}

#[test]
fn temporary_functions_that_differ_between_clients_are_refused() {
    let define =
        |n| format!("CREATE FUNCTION pg_temp.f() RETURNS int LANGUAGE sql AS 'SELECT {n}'");
    assert!(refusal("", &format!("{};\nu: {}", define(1), define(2))).contains("two clients"));
}

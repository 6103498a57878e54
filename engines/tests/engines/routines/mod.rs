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
fn plpgsql_checks_as_it_runs() {
    check(include_str!("checks.txt"), Server::Postgres);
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
    refusal_on(Server::Postgres, setup, step)
}

fn refusal_on(server: Server, setup: &str, step: &str) -> String {
    let script = &transcript::parse(&format!("{TABLE}\n{setup}"), &format!("t: {step}"), server)[0];
    let simulation =
        Simulation::new(script, Target::new(server, Level::ReadCommitted), Edges::default());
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
fn a_message_that_does_not_bind_is_not_left_out() {
    assert!(refusal("", "DO $$ BEGIN RAISE NOTICE '%', missing; END $$").contains("`missing`"));
}

#[test]
fn a_varchar_or_a_name_is_not_called_text() {
    for ty in ["varchar", "name"] {
        let step = format!("DO $$ DECLARE a {ty}; BEGIN RAISE NOTICE '%', pg_typeof(a); END $$");
        assert!(refusal("", &step).contains("pg_typeof"));
    }
}

#[test]
fn rows_that_the_server_fetches_as_it_goes_may_not_act() {
    let setup = "CREATE FUNCTION bump(i int) RETURNS int LANGUAGE sql
        AS 'UPDATE t SET v = v + 1 WHERE id = i RETURNING v';";
    for query in
        ["id FROM t FOR UPDATE", "id FROM t WHERE pg_try_advisory_lock(id)", "bump(id) FROM t"]
    {
        let looped = format!(
            "DO $$ DECLARE i int; BEGIN FOR i IN SELECT {query} LOOP EXIT; END LOOP; END $$"
        );
        assert!(refusal(setup, &looped).contains("past the 1 that"), "{query}");
        let opened = format!("DO $$ DECLARE c CURSOR FOR SELECT {query}; BEGIN OPEN c; END $$");
        assert!(refusal(setup, &opened).contains("cursor that locks or changes"), "{query}");
    }
}

#[test]
fn a_handler_that_a_warning_could_set_off_is_refused() {
    for (code, statement) in [(1062, "INSERT IGNORE INTO t VALUES (1, 1)"), (1365, "SELECT 1 / 0")]
    {
        let setup = format!(
            "DELIMITER $$\nCREATE PROCEDURE p() BEGIN
            DECLARE CONTINUE HANDLER FOR {code} DELETE FROM t; {statement}; END$$\nDELIMITER ;"
        );
        assert!(refusal_on(Server::Mysql, &setup, "CALL p()").contains("only a warning"), "{code}");
    }
}

#[test]
fn text_that_doubles_in_a_loop_has_a_limit() {
    for doubled in ["ROW(s, s)::text", "(SELECT string_agg(s, '') FROM t)"] {
        let step =
            format!("DO $$ DECLARE s text := 'a'; BEGIN LOOP s := {doubled}; END LOOP; END $$");
        assert!(refusal("", &step).contains("more than 1 MiB"), "{doubled}");
    }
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

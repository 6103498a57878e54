//! Searches of scenarios with routines, triggers and DDL.

use simdb_checker::anomaly::Familiar;
use simdb_checker::search::{Exploration, Options, explore};
use simdb_models::symptom::{Finding, Symptom};
use simdb_models::target::Target;
use simdb_scenarios::file;

use super::{explore_at, options, target};

const ACCOUNTS: &str = "CREATE TABLE a (id int PRIMARY KEY, n int NOT NULL);
INSERT INTO a VALUES (1, 0), (2, 0);";

fn search(setup: &str, steps: &str, at: Target, options: &Options) -> Exploration {
    let scripts = file::parse("test.sql", &format!("{setup}\n---\n{steps}"), at.server()).unwrap();
    let found = explore(&scripts, at, options).unwrap_or_else(|error| panic!("{error}"));
    assert!(found.complete);
    found
}

/// What is found, which must not depend on the reductions.
fn symptoms(setup: &str, steps: &str, engine: &str) -> Vec<String> {
    let [reduced, whole] = [true, false].map(|reduce| {
        let found = search(setup, steps, target(engine), &Options { reduce, ..options() });
        found.found.iter().map(|found| found.symptom.to_string()).collect::<Vec<_>>()
    });
    assert_eq!(reduced, whole);
    reduced
}

#[test]
fn a_waiting_migration_stalls_readers_unless_its_wait_is_limited() {
    for at in ["postgres", "mysql", "mariadb"].map(target) {
        let stalled = explore_at("migration-stall", at, &options());
        assert_eq!(stalled.find(&Symptom::Stall).unwrap().witness.stalled()[0].number(), 4);
        assert!(!explore_at("migration-stall-cured", at, &options()).shows(&Symptom::Stall));
    }
}

fn stalls(migration: &str, engine: &str) -> bool {
    let steps =
        format!("a: BEGIN;\na: SELECT n FROM a;\na: COMMIT;\n{migration}\nb: SELECT n FROM a;");
    symptoms(ACCOUNTS, &steps, engine).contains(&"stall".to_owned())
}

#[test]
fn a_limit_of_more_than_a_minute_cures_no_stall() {
    for (engine, setting, unit) in [
        ("postgres", "lock_timeout", 1000),
        ("postgres", "statement_timeout", 1000),
        ("mysql", "lock_wait_timeout", 1),
        ("mariadb", "lock_wait_timeout", 1),
    ] {
        let limited = |seconds: u32| {
            format!("m: SET {setting} = {};\nm: ALTER TABLE a ADD b int;", seconds * unit)
        };
        assert_eq!(
            [60, 61].map(|seconds| stalls(&limited(seconds), engine)),
            [false, true],
            "{engine} {setting}"
        );
    }
}

#[test]
fn a_table_lock_stalls_others_only_if_it_is_taken_for_ddl() {
    let postgres = ("m: BEGIN;\nm: LOCK TABLE a;", "m: COMMIT;");
    let innodb = ("m: LOCK TABLES a WRITE;", "m: UNLOCK TABLES;");
    let change = "m: ALTER TABLE a ADD b int;";
    for (engine, (lock, unlock)) in [("postgres", postgres), ("mysql", innodb), ("mariadb", innodb)]
    {
        assert!(stalls(&format!("{lock}\n{change}\n{unlock}"), engine), "{engine}");
        assert!(
            !stalls(&format!("{lock}\n{unlock}\nm: CREATE TABLE b (id int);"), engine),
            "{engine}"
        );
    }
}

#[test]
fn a_prepared_statement_can_meet_a_new_column() {
    let steps = "a: PREPARE s AS SELECT * FROM a;\na: EXECUTE s;\nm: ALTER TABLE a ADD b int;";
    assert_eq!(symptoms(ACCOUNTS, steps, "postgres"), ["error 0A000"]);
}

#[test]
fn a_cycle_is_named_by_the_statements_inside_a_routine() {
    let named = |value: &str| {
        let setup = format!(
            "{ACCOUNTS}
            CREATE FUNCTION pay() RETURNS void LANGUAGE plpgsql AS $$ DECLARE seen int;
            BEGIN SELECT n INTO seen FROM a WHERE id = 1; UPDATE a SET n = {value} WHERE id = 1; END $$;"
        );
        let found =
            search(&setup, "t: CLIENTS 2;\nt: SELECT pay();", target("postgres"), &options());
        Vec::from_iter(found.found.iter().filter_map(|found| found.familiar))
    };
    assert_eq!(named("seen + 1"), [Familiar::LostUpdate]);
    assert_eq!(named("n + 1"), [Familiar::WriteAfterStaleRead]);
}

#[test]
fn a_statement_that_waits_for_a_running_migration_is_no_stall() {
    let steps = "m: BEGIN;\nm: ALTER TABLE a ADD b int;\nm: COMMIT;\nt: SELECT n FROM a;";
    assert_eq!(symptoms(ACCOUNTS, steps, "postgres"), [""; 0]);
}

#[test]
fn ddl_is_part_of_the_serial_run() {
    let steps =
        "m: ALTER TABLE a ADD b int DEFAULT 7;\nt: UPDATE a SET n = 1;\nt: SELECT * FROM a;";
    for engine in ["postgres", "mysql", "mariadb"] {
        assert!(!symptoms(ACCOUNTS, steps, engine).contains(&"non-serializable".to_owned()));
    }
}

#[test]
fn a_function_can_lose_an_update_inside_one_statement() {
    let function = |lock| {
        format!(
            "{ACCOUNTS} CREATE FUNCTION bump() RETURNS void LANGUAGE plpgsql AS $$ DECLARE x int; BEGIN
             SELECT n INTO x FROM a WHERE id = 1 {lock}; UPDATE a SET n = x + 1 WHERE id = 1; END $$;"
        )
    };
    let steps = "t: CLIENTS 2;\nt: SELECT bump();";
    assert_eq!(symptoms(&function(""), steps, "postgres"), ["G-single"]);
    assert_eq!(symptoms(&function("FOR UPDATE"), steps, "postgres"), [""; 0]);
}

#[test]
fn the_transactions_of_one_call_are_run_serially_as_one() {
    let procedure = |body| {
        format!("{ACCOUNTS}\nDELIMITER $$\nCREATE PROCEDURE p() BEGIN {body} END$$\nDELIMITER ;")
    };
    let steps = "t: CLIENTS 2;\nt: CALL p();";
    let adds = "UPDATE a SET n = n + 1 WHERE id = 1; UPDATE a SET n = n + 1 WHERE id = 2;";
    let copies =
        "DECLARE x int; SELECT n INTO x FROM a WHERE id = 1; UPDATE a SET n = x + 1 WHERE id = 1;";
    assert_eq!(symptoms(&procedure(adds), steps, "mysql"), [""; 0]);
    assert_eq!(symptoms(&procedure(copies), steps, "mysql"), ["non-serializable"]);
}

#[test]
fn a_handler_that_catches_a_busy_lock_raises_no_false_alarm() {
    let steps = "t: CLIENTS 2;
        t: DO $$ BEGIN PERFORM FROM a WHERE id = 1 FOR UPDATE NOWAIT; UPDATE a SET n = n + 1 WHERE id = 1; EXCEPTION WHEN lock_not_available THEN END $$;";
    assert_eq!(symptoms(ACCOUNTS, steps, "postgres"), [""; 0]);
}

#[test]
fn session_state_is_carried_into_the_serial_run() {
    let custom = "t: SET app.n = '5';\nt: UPDATE a SET n = current_setting('app.n')::int;\nu: SELECT n FROM a;";
    assert_eq!(symptoms(ACCOUNTS, custom, "postgres"), [""; 0]);
    let variable = "t: SET @n = 5;\nt: UPDATE a SET n = @n;\nu: SELECT n FROM a;";
    assert_eq!(symptoms(ACCOUNTS, variable, "mysql"), [""; 0]);
}

#[test]
fn a_write_inside_a_function_must_be_done_exactly_once() {
    let setup = format!(
        "{ACCOUNTS} CREATE FUNCTION pay() RETURNS void LANGUAGE sql AS 'UPDATE a SET n = n + 1';"
    );
    let steps = "t: BEGIN; -- retry 2\nt: SELECT pay();\nt: COMMIT; -- fault lost-reply";
    let found = search(&setup, steps, target("postgres"), &options());
    assert!(found.shows(&Symptom::Finding(Finding::AppliedTwice)));
}

#[test]
fn a_time_that_a_trigger_stores_is_followed_to_where_it_is_compared() {
    let setup = "CREATE TABLE e (id int PRIMARY KEY, at timestamptz);
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.at := now(); RETURN NEW; END $$;
        CREATE TRIGGER stamp BEFORE INSERT ON e FOR EACH ROW EXECUTE FUNCTION stamp();";
    let steps = "t: CLIENTS 2;\nt: INSERT INTO e (id) VALUES (:client);\n---
        SELECT (SELECT at FROM e WHERE id = 1) <= (SELECT at FROM e WHERE id = 2); -- invariant in_order";
    assert_eq!(symptoms(setup, steps, "postgres"), ["violation in_order"]);
}

#[test]
fn the_order_of_rows_inside_an_unordered_aggregate_is_no_anomaly() {
    let steps =
        "a: BEGIN;\na: INSERT INTO a VALUES (3, 0);\na: INSERT INTO a VALUES (5, 0);\na: COMMIT;
        b: INSERT INTO a VALUES (4, 0);\nc: SELECT string_agg(id::text, ',') FROM a;";
    assert_eq!(symptoms(ACCOUNTS, steps, "si"), [""; 0]);
}

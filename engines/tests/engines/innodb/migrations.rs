//! Metadata locks, DDL and LOCK TABLES.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead};
use simdb_models::target::Target;

use super::{TWO, check, check_on, explore_on, predict};

const FAMILY: &str = "
    CREATE TABLE p (id int PRIMARY KEY, e varchar(20), v int);
    CREATE TABLE c (id int PRIMARY KEY, p int, v int, FOREIGN KEY (p) REFERENCES p (id));
    INSERT INTO p VALUES (1, 'a', 0), (2, 'b', 0);
    INSERT INTO c VALUES (1, 1, 0), (2, 2, 0);";

#[test]
fn a_reader_queues_behind_ddl_that_waits() {
    let transcript = "
        a: BEGIN
        a: SELECT * FROM t WHERE id = 1      => (1, 0)
        m: ALTER TABLE t ADD z int DEFAULT 3 => ok after step 6
        b: SELECT * FROM t WHERE id = 1      => (1, 0, 3) after step 6
        a: SELECT * FROM t WHERE id = 2      => (2, 0)
        a: COMMIT";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn a_reader_that_goes_on_to_write_loses_to_ddl() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM u           => 2
        a: SELECT count(*) FROM t  => (2)
        m: ALTER TABLE t ADD z int => ok after step 5
        a: UPDATE t SET v = 1      => error 1213
        a: SELECT count(*) FROM u  => (2)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn ddl_commits_even_if_it_fails() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM u                => 2
        a: ALTER TABLE t ADD UNIQUE (v) => error 1062
        a: ROLLBACK
        a: SELECT count(*) FROM u       => (0)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn online_ddl_lets_the_queue_in_and_then_waits_for_it() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: SELECT count(*) FROM t          => (2)
        m: CREATE INDEX by_v ON t (v)      => ok after step 7
        b: UPDATE t SET v = 1 WHERE id = 1 => 1 after step 6
        a: COMMIT
        b: COMMIT
        a: SELECT id FROM t WHERE v = 1    => (1)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn only_mariadb_lets_writers_in_during_a_copy() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 1 => 1
        m: ALTER TABLE t MODIFY v bigint   => ok after step 7 | ok after step 8
        c: SELECT count(*) FROM t          => (2)
        b: UPDATE t SET v = 1 WHERE id = 2 => 1 after step 7
        a: COMMIT
        b: COMMIT";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn an_older_view_cannot_read_what_was_built_since() {
    let transcript = "
        a: START TRANSACTION WITH CONSISTENT SNAPSHOT
        m: TRUNCATE TABLE t
        m: ALTER TABLE u ADD z int DEFAULT 3
        a: SELECT * FROM t              => error 1412
        a: INSERT INTO t VALUES (3, 0)  => 1
        a: SELECT * FROM u WHERE id = 1 => error 1412 | (1, 0, 3)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn a_statement_that_waited_finds_the_table_that_has_the_name_now() {
    let transcript = "
        a: UPDATE u SET v = 5          => 2
        a: BEGIN
        a: SELECT count(*) FROM t      => (2)
        m: RENAME TABLE t TO z, u TO t => ok after step 6
        b: SELECT v FROM t             => (5) (5) after step 6
        a: COMMIT
        b: SELECT v FROM u             => error 1146";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn a_timeout_of_the_ddl_frees_the_queue() {
    let transcript = "
        a: BEGIN
        a: SELECT count(*) FROM t => (2)
        m: SET lock_wait_timeout = 1
        m: DROP TABLE t           => error 1205 after step 6
        b: SELECT count(*) FROM t => (2) after step 6
        a: DO SLEEP(1.5)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn ddl_on_a_parent_waits_for_the_writers_of_its_children() {
    let transcript = "
        a: BEGIN
        a: SELECT count(*) FROM c     => (2)
        m: ALTER TABLE p ADD y int    => ok after step 4 | ok
        a: COMMIT
        a: BEGIN
        a: DELETE FROM c WHERE id = 1 => 1
        m: ALTER TABLE p ADD z int    => ok after step 8
        a: COMMIT";
    check(RepeatableRead, FAMILY, transcript);
}

#[test]
fn rows_must_fit_the_new_definition() {
    let transcript = "
        m: INSERT INTO p VALUES (3, NULL, 300), (4, 'long', 0) => 2
        m: ALTER TABLE p MODIFY e varchar(20) NOT NULL         => error 1138 | error 1265
        m: ALTER TABLE p MODIFY v tinyint                      => error 1264
        m: ALTER TABLE p MODIFY e varchar(2)                   => error 1265
        m: ALTER TABLE p ADD CHECK (v > 0)                     => error 3819 | error 4025";
    check(RepeatableRead, FAMILY, transcript);
}

#[test]
fn lock_tables_outlasts_commit_and_confines_its_session() {
    let transcript = "
        m: LOCK TABLES t READ
        m: COMMIT
        m: SELECT * FROM u        => error 1100
        m: DELETE FROM t          => error 1099
        a: SELECT count(*) FROM t => (2)
        a: DELETE FROM t          => 2 after step 7
        m: UNLOCK TABLES";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn rollback_to_a_savepoint_frees_the_names_of_later_reads() {
    let transcript = "
        a: BEGIN
        a: SAVEPOINT s
        a: SELECT count(*) FROM t => (2)
        m: DROP TABLE t           => ok after step 5
        a: ROLLBACK TO s
        a: COMMIT";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn only_ddl_without_a_time_limit_stalls_a_reader() {
    let stalls = |engine, first: &str| {
        let steps = format!(
            "m: {first};\na: BEGIN;\na: SELECT * FROM t;\nm: ALTER TABLE t ADD z int;\n\
             b: SELECT v FROM t;\na: COMMIT;"
        );
        let report = explore_on(engine, RepeatableRead, (TWO, &steps), "");
        report.found.iter().any(|found| found.symptom.to_string() == "stall")
    };
    for engine in ["mysql", "mariadb"] {
        assert!(stalls(engine, "SELECT 1"), "on {engine}");
        assert!(!stalls(engine, "SET lock_wait_timeout = 1"), "on {engine}");
    }
}

#[test]
fn under_lock_tables_a_routine_needs_entries_of_its_own_even_if_it_never_runs() {
    let setup = format!(
        "{TWO}
        CREATE TRIGGER r AFTER DELETE ON t FOR EACH ROW UPDATE u SET v = 1;
        CREATE FUNCTION f() RETURNS int READS SQL DATA RETURN (SELECT count(*) FROM u);"
    );
    let transcript = "
        a: LOCK TABLES t READ
        a: SELECT f() FROM t WHERE id = 5 => error 1100
        a: DELETE FROM t WHERE id = 5     => error 1099 | error 1100
        a: LOCK TABLES u READ
        a: SELECT f(), f()                => (2, 2)
        a: SELECT f() FROM u              => error 1100
        a: LOCK TABLES t WRITE
        a: DELETE FROM t WHERE v = f()    => error 1100
        a: DELETE FROM t                  => 2";
    check(RepeatableRead, &setup, transcript);
}

#[test]
fn only_lock_tables_for_writing_takes_in_the_children() {
    let transcript = "
        a: LOCK TABLES p READ
        a: DELETE FROM p WHERE id = 5 => error 1100
        a: LOCK TABLES p WRITE
        a: SELECT count(*) FROM c     => (2)";
    check(RepeatableRead, FAMILY, transcript);
}

#[test]
fn ddl_finds_the_table_that_has_its_name_by_then() {
    let setup = format!("{TWO} CREATE INDEX a ON t (v); CREATE INDEX b ON t (v, id);");
    let transcript = "
        m: RENAME TABLE t TO t_old, u TO t
        n: CREATE UNIQUE INDEX c ON t (id, v)
        n: ALTER TABLE t ADD z int DEFAULT 3
        n: SELECT * FROM t                    => (1, 0, 3) (2, 0, 3)
        n: SELECT * FROM t_old WHERE id = 1   => (1, 0)";
    check(RepeatableRead, &setup, transcript);
}

#[test]
fn prepare_waits_only_for_ddl() {
    let transcript = "
        a: LOCK TABLES t WRITE
        b: PREPARE one FROM 'UPDATE t SET v = 1'
        a: BEGIN
        a: SELECT count(*) FROM t               => (2)
        m: ALTER TABLE t ADD z int              => ok after step 7
        b: PREPARE two FROM 'UPDATE t SET v = 2' => ok after step 7
        a: COMMIT
        m: ALTER TABLE t DROP z";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn mariadb_may_keep_the_lock_on_a_rebuilt_row_that_does_not_match() {
    let steps = "
        m: ALTER TABLE t FORCE;
        a: BEGIN;
        a: SELECT * FROM t WHERE v = 1 LOCK IN SHARE MODE;
        b: UPDATE t SET v = 5 WHERE id = 1;
        a: COMMIT;";
    let target = Target::resolve("mariadb", Some(ReadCommitted)).unwrap();
    assert!(predict(TWO, steps, target).iter().any(|results| results[3] == "1 after step 5"));
}

#[test]
fn lock_tables_backs_off_from_a_deadlock_over_a_table_that_it_does_not_name() {
    let setup = format!("{TWO} CREATE TRIGGER r AFTER DELETE ON t FOR EACH ROW DELETE FROM u;");
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 1 => 1
        b: BEGIN
        b: UPDATE u SET v = 1 WHERE id = 1 => 1
        m: LOCK TABLES t WRITE             => ok after step 8
        b: SELECT count(*) FROM t          => (2) after step 7
        a: COMMIT
        b: COMMIT";
    check_on(&["mysql"], RepeatableRead, &setup, transcript);
}

#[test]
fn a_table_that_is_dropped_under_lock_tables_is_no_longer_held() {
    let others_stay_locked = "
        l: LOCK TABLES t WRITE, u WRITE
        a: SELECT count(*) FROM u => error 1146 after step 3
        l: DROP TABLE u
        l: SELECT count(*) FROM u => error 1100
        b: SELECT count(*) FROM t => (2) after step 6
        l: UNLOCK TABLES";
    check(RepeatableRead, TWO, others_stay_locked);
    let the_last_ends_it = "
        l: LOCK TABLES u WRITE
        l: DROP TABLE u
        l: SELECT count(*) FROM t => (2)";
    check(RepeatableRead, TWO, the_last_ends_it);
}

#[test]
fn execute_fails_by_the_schema_that_prepare_met() {
    let transcript = "
        a: PREPARE old FROM 'SELECT v FROM t'
        a: PREPARE early FROM 'SELECT w FROM t' => error 1054
        m: ALTER TABLE t RENAME COLUMN v TO w
        a: EXECUTE old                          => error 1054
        a: EXECUTE early                        => error 1243";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn mysql_rebuilds_an_empty_table_and_lets_a_queued_write_in_meanwhile() {
    let gets_in = |engine: &str, rows: &str, algorithm: &str| {
        let steps = format!(
            "a: BEGIN;
             a: SELECT * FROM h;
             m: ALTER TABLE h ADD x int {algorithm};
             b: INSERT INTO h VALUES (1, 2);
             a: COMMIT;"
        );
        let (setup, target) = (
            format!("CREATE TABLE h (id int, v int); {rows}"),
            Target::resolve(engine, None).unwrap(),
        );
        predict(&setup, &steps, target).iter().any(|results| results[3] == "1 after step 5")
    };
    assert!(gets_in("mysql", "", ""));
    assert!(!gets_in("mysql", "INSERT INTO h VALUES (0, 0);", ""));
    assert!(!gets_in("mysql", "", ", ALGORITHM=INSTANT"));
    assert!(!gets_in("mariadb", "", ""));
}

#[test]
fn mariadb_lets_nobody_in_while_it_alters_an_empty_table() {
    let gets_in = |engine: &str, (rows, first): (&str, &str), change: &str| {
        let setup = format!("CREATE TABLE h (id int PRIMARY KEY, v int); {rows}");
        let steps = format!(
            "a: BEGIN;
             a: {first};
             m: ALTER TABLE h {change};
             b: BEGIN;
             b: INSERT INTO h VALUES (5, 5);
             a: COMMIT;
             b: COMMIT;"
        );
        let runs = predict(&setup, &steps, Target::resolve(engine, None).unwrap());
        runs.iter().any(|results| results[2] == "ok after step 7")
    };
    let empty = ("", "SELECT * FROM h");
    let emptied = ("INSERT INTO h VALUES (1, 1);", "DELETE FROM h");
    for change in ["ADD INDEX (v)", "MODIFY v int NOT NULL"] {
        assert!(gets_in("mysql", empty, change));
        assert!(!gets_in("mariadb", empty, change));
        assert!(gets_in("mariadb", emptied, change));
    }
    let copy = "ADD CHECK (v < 9)";
    assert!(!gets_in("mariadb", emptied, copy));
    assert!(gets_in("mariadb", ("", "INSERT INTO h VALUES (1, 1)"), copy));
}

#[test]
fn mariadb_replays_each_committed_write_on_what_it_builds() {
    let result = |change: &str, then: &str, end: &str| {
        let setup = "
            CREATE TABLE h (id int PRIMARY KEY, a int, b int, z int);
            INSERT INTO h VALUES (1, 1, 1, 1), (2, 2, 2, 2);";
        let steps = format!(
            "a: BEGIN;
             a: UPDATE h SET b = 7 WHERE id = 1;
             m: ALTER TABLE h {change};
             b: BEGIN;
             b: INSERT INTO h VALUES (5, 1, NULL, 200);
             a: COMMIT;
             b: {then};
             b: {end};"
        );
        let runs = predict(setup, &steps, Target::resolve("mariadb", None).unwrap());
        Vec::from_iter(runs.iter().map(|results| results[2].clone()))
    };
    let mends = ["UPDATE h SET a = 5, b = 5, z = 5 WHERE id = 5", "DELETE FROM h WHERE id = 5"];
    for (change, code) in [
        ("MODIFY b int NOT NULL", 1138),
        ("MODIFY b bigint NOT NULL", 1265),
        ("ADD UNIQUE (a)", 1062),
        ("ADD CHECK (z < 100)", 4025),
    ] {
        for then in ["SELECT 1"].into_iter().chain(mends) {
            assert_eq!(result(change, then, "COMMIT"), [format!("error {code} after step 8")]);
        }
        assert_eq!(result(change, "SELECT 1", "ROLLBACK"), ["ok after step 8"]);
    }
}

#[test]
fn a_duplicate_in_an_index_that_mysql_has_built_fails_the_ddl_and_not_the_writer() {
    let setup = "
        CREATE TABLE h (id int PRIMARY KEY, v int);
        INSERT INTO h VALUES (1, 1), (2, 2);";
    for write in [
        "INSERT INTO h VALUES (5, 1)",
        "REPLACE INTO h VALUES (5, 1)",
        "UPDATE h SET v = 1 WHERE id = 2",
    ] {
        let transcript = format!(
            "a: BEGIN
             a: SELECT count(*) FROM h       => (2)
             m: ALTER TABLE h ADD UNIQUE (v) => error 1859 after step 8
             b: BEGIN
             b: INSERT INTO h VALUES (7, 7)  => 1 after step 6
             a: COMMIT
             b: {write}                      => 1
             b: COMMIT"
        );
        super::check_on(&["mysql"], RepeatableRead, setup, &transcript);
    }
}

#[test]
fn only_a_read_only_session_forbids_ddl() {
    let transcript = "
        a: START TRANSACTION READ ONLY
        a: ALTER TABLE t ADD x int
        a: SET SESSION TRANSACTION READ ONLY
        a: START TRANSACTION READ WRITE
        a: DELETE FROM u WHERE id = 1 => 1
        a: ALTER TABLE t ADD y int    => error 1792
        b: SELECT id FROM u           => (2)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn mariadb_lets_a_view_read_a_copy_that_was_only_waiting_to_be_put_in_place() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 1  => (0)
        old: BEGIN
        old: SELECT v FROM u WHERE id = 1 => (0)
        m: ALTER TABLE t MODIFY v bigint => ok after step 8
        new: BEGIN
        new: SELECT v FROM u WHERE id = 1 => (0)
        a: COMMIT
        old: SELECT v FROM t WHERE id = 1 => error 1412
        new: SELECT v FROM t WHERE id = 1 => error 1412 | (0)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn ddl_races_the_lock_tables_that_its_commit_wakes() {
    let setup = "
        CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY, p int, v int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);";
    let steps = "
        a: BEGIN;
        a: DELETE FROM c WHERE id = 1;
        b: LOCK TABLES p WRITE;
        a: CREATE INDEX by_v ON c (v);";
    for (engine, expected) in
        [("mysql", &["ok", "stuck"][..]), ("mysql-8.4", &["error 1213", "ok", "stuck"])]
    {
        let traces = predict(setup, steps, Target::resolve(engine, None).unwrap());
        let seen = std::collections::BTreeSet::from_iter(traces.iter().map(|results| &*results[3]));
        assert_eq!(Vec::from_iter(seen), expected, "on {engine}");
    }
}

#[test]
fn on_mysql_8_ddl_loses_to_a_lock_tables_that_waits_for_a_child() {
    let setup = "
        CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY, p int, v int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);";
    let transcript = "
        a: BEGIN
        a: SELECT * FROM c            => no rows
        b: LOCK TABLES p WRITE        => ok after step 5
        m: CREATE INDEX by_v ON c (v) => ok after step 5 | error 1213
        a: COMMIT";
    check_on(&["mysql", "mysql-8.4"], RepeatableRead, setup, transcript);
}

#[test]
fn an_alter_that_changes_no_column_is_instant() {
    let transcript = "
        a: ALTER TABLE p MODIFY v int, ALGORITHM=INSTANT
        a: ALTER TABLE p ALTER v SET DEFAULT 1
        a: ALTER TABLE p ALTER v SET DEFAULT 1, ALGORITHM=INSTANT
        a: ALTER TABLE p COMMENT 'parents', ALGORITHM=INSTANT => error 1845 | ok
        b: BEGIN
        b: UPDATE c SET v = 1 WHERE id = 1                    => 1
        a: ALTER TABLE p MODIFY e varchar(20)                 => ok after step 8 | ok
        b: COMMIT";
    check(RepeatableRead, FAMILY, transcript);
}

#[test]
fn lock_tables_commits_and_waits_before_it_misses_a_table() {
    let transcript = "
        m: DROP TABLE t
        a: BEGIN
        a: DELETE FROM u WHERE id = 1  => 1
        b: LOCK TABLES t READ, u READ  => error 1146 after step 6 | error 1146
        c: LOCK TABLES t READ, u WRITE => error 1146 after step 6
        a: LOCK TABLES t WRITE         => error 1146
        a: ROLLBACK
        a: SELECT id FROM u            => (2)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn mariadb_starts_lock_tables_again_if_an_upgrade_deadlocks() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM t               => 2
        b: LOCK TABLES t READ, u READ  => ok after step 5
        m: ALTER TABLE u ADD z int     => ok after step 5
        a: ROLLBACK";
    check_on(&["mariadb"], RepeatableRead, TWO, transcript);
}

#[test]
fn others_can_run_between_ddls_own_name_and_those_of_its_foreign_keys() {
    let steps = "
        a: BEGIN;
        a: SELECT * FROM c;
        b: RENAME TABLE c TO d;
        a: ALTER TABLE p ADD z int;";
    let traces = predict(FAMILY, steps, Target::resolve("mysql", None).unwrap());
    for victim in [2, 3] {
        assert!(traces.iter().any(|it| it[victim].starts_with("error 1213")), "{traces:?}");
    }
}

#[test]
fn mysql_unlocks_a_table_for_writing_before_it_does_for_reading() {
    let setup = "
        CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY, p int, v int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);";
    let transcript = "
        a: LOCK TABLES c READ, p WRITE
        b: LOCK TABLES c WRITE              => ok after step 4
        m: ALTER TABLE c MODIFY v bigint    => ok after step 4
        a: UNLOCK TABLES";
    check_on(&["mysql"], RepeatableRead, setup, transcript);
}

#[test]
fn under_lock_tables_mariadb_takes_a_table_of_two_triggers_to_be_in_use() {
    let setup = "
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE tally (n int PRIMARY KEY);
        INSERT INTO t VALUES (1);
        CREATE TRIGGER up BEFORE INSERT ON t FOR EACH ROW UPDATE tally SET n = n + 1;
        CREATE TRIGGER down BEFORE DELETE ON t FOR EACH ROW UPDATE tally SET n = n - 1;";
    let transcript = "
        a: LOCK TABLES t WRITE
        a: INSERT INTO t VALUES (2)         => 1 | error 1442
        a: DELETE FROM t WHERE id = 2       => 1 | 0
        a: REPLACE INTO t VALUES (3)        => 1
        a: DELETE FROM t WHERE id = 3       => 1
        a: LOCK TABLES t WRITE, tally READ
        a: DELETE FROM t WHERE id = 1       => 1
        a: UNLOCK TABLES";
    check(RepeatableRead, setup, transcript);
}

#[test]
fn a_read_only_transaction_is_refused_a_write_before_the_table_is_missed() {
    let transcript = "
        a: START TRANSACTION READ ONLY
        m: DROP TABLE u
        a: DELETE FROM u                                                => error 1792
        a: SELECT id FROM u FOR UPDATE                                  => error 1792
        a: SELECT id FROM u LOCK IN SHARE MODE                          => error 1146
        a: SELECT id FROM u WHERE id IN (SELECT id FROM t FOR UPDATE)   => error 1146";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn mariadb_spares_the_session_that_lost_the_last_cycle_among_names() {
    let round = |first: usize, alter: &str| {
        let last = first + 4;
        format!(
            "a: BEGIN
             a: DELETE FROM t WHERE id = 9    => 0
             l: LOCK TABLES t READ, u READ    => ok after step {last}
             m: ALTER TABLE u FORCE           => {alter} after step {last}
             a: COMMIT
             l: UNLOCK TABLES
            "
        )
    };
    let setup = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY);";
    check_on(&["mariadb"], RepeatableRead, setup, &(round(1, "ok") + &round(7, "error 1213")));
}

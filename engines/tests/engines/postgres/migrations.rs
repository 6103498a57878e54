//! DDL among other transactions.

use simdb_checker::schedule::{self, Simulation};
use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::{CAPPED, INDEXED, ITEMS, check};

const VIEWED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);
    CREATE MATERIALIZED VIEW m AS SELECT * FROM t;
    CREATE UNIQUE INDEX ON m (id);";

const COUNTED: &str = "
    CREATE SEQUENCE s;";

const QUEUES: &str = "
    CREATE TABLE job (queue text, id int, key int, PRIMARY KEY (queue, id)) PARTITION BY LIST (queue);
    CREATE TABLE rest PARTITION OF job DEFAULT;
    CREATE UNIQUE INDEX ON rest (key);
    CREATE TABLE mail (queue text NOT NULL, id int NOT NULL, key int);
    CREATE TABLE run (queue text, id int, FOREIGN KEY (queue, id) REFERENCES job ON UPDATE CASCADE);
    CREATE TABLE sms PARTITION OF job FOR VALUES IN ('sms');
    INSERT INTO job VALUES ('fax', 1, 1);
    INSERT INTO run VALUES ('fax', 1);";

#[test]
fn a_reader_queues_behind_a_waiting_change_and_then_sees_it() {
    let transcript = "
        a: BEGIN
        a: SELECT count(*) FROM t                            => (3)
        m: ALTER TABLE t ADD COLUMN w int NOT NULL DEFAULT 7 => ok after step 5
        b: SELECT * FROM t WHERE id = 1                      => (1, 10, 7) after step 5
        a: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn an_older_snapshot_sees_a_new_column_but_no_rewritten_row() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: SELECT 1                            => (1)
        b: SELECT 1                            => (1)
        m: ALTER TABLE t ADD COLUMN w int DEFAULT 7
        a: SELECT * FROM t WHERE id = 1        => (1, 10, 7)
        a: COMMIT
        m: ALTER TABLE t ALTER v TYPE text
        b: SELECT * FROM t                     => no rows
        a: SELECT v || '!' FROM t WHERE id = 1 => (10!)";
    check(RepeatableRead, ITEMS, transcript);
}

#[test]
fn a_rollback_to_a_savepoint_undoes_ddl_and_frees_its_lock() {
    let transcript = "
        m: BEGIN
        m: SAVEPOINT s
        m: ALTER TABLE t ALTER v TYPE bigint USING v * 2
        m: SELECT v FROM t WHERE id = 1 => (20)
        m: TRUNCATE t
        a: SELECT sum(v) FROM t         => (60) after step 7
        m: ROLLBACK TO s
        m: SELECT v FROM t WHERE id = 1 => (10)";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_waiter_finds_the_table_that_has_the_name_now() {
    let transcript = "
        m: BEGIN
        m: ALTER TABLE t RENAME TO old
        m: CREATE TABLE t (id int, v int)
        a: BEGIN
        a: SELECT count(*) FROM t => (0) after step 6
        m: COMMIT
        m: DROP TABLE old";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn the_second_to_create_a_table_fails_despite_if_not_exists() {
    let transcript = "
        a: BEGIN
        a: CREATE TABLE IF NOT EXISTS u (id int REFERENCES t)
        b: CREATE TABLE IF NOT EXISTS u (id int REFERENCES t) => error 23505 after step 4
        a: COMMIT
        b: CREATE TABLE IF NOT EXISTS u (id int)";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn validation_lets_writers_through() {
    let transcript = "
        m: ALTER TABLE t ADD CONSTRAINT small CHECK (v < 30) NOT VALID
        a: INSERT INTO t VALUES (4, 40)            => error 23514
        m: ALTER TABLE t VALIDATE CONSTRAINT small => error 23514
        a: DELETE FROM t WHERE id = 3              => 1
        a: BEGIN
        a: UPDATE t SET v = 0                      => 2
        m: ALTER TABLE t VALIDATE CONSTRAINT small";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_concurrent_build_waits_for_writers_and_then_for_snapshots() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 11 WHERE id = 1          => 1
        r: BEGIN ISOLATION LEVEL REPEATABLE READ
        r: SELECT 1                                  => (1)
        m: CREATE UNIQUE INDEX CONCURRENTLY ON t (v) => ok after step 9
        b: INSERT INTO t VALUES (4, 40)              => 1
        a: COMMIT
        b: INSERT INTO t VALUES (5, 11)              => error 23505
        r: COMMIT
        b: SELECT id FROM t WHERE v = 40             => (4)";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn an_index_whose_build_failed_can_still_reject_duplicates() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 11 WHERE id = 1            => 1
        m: CREATE UNIQUE INDEX CONCURRENTLY i ON t (v) => error 23505 after step 7
        b: BEGIN
        b: INSERT INTO t VALUES (4, 20)                => 1
        a: COMMIT
        b: COMMIT
        b: INSERT INTO t VALUES (5, 30)                => error 23505
        b: CREATE INDEX i ON t (v)                     => error 42P07";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_concurrent_drop_waits_for_readers_too() {
    let transcript = "
        a: BEGIN
        a: SELECT count(*) FROM t          => (3)
        m: DROP INDEX CONCURRENTLY t_k_idx => ok after step 5
        b: UPDATE t SET k = 8 WHERE k = 7  => 3
        a: COMMIT";
    check(ReadCommitted, INDEXED, transcript);
}

#[test]
fn an_older_snapshot_does_without_a_new_index() {
    let transcript = "
        a: BEGIN
        a: SELECT 1                         => (1)
        b: UPDATE t SET v = 11 WHERE id = 1 => 1
        m: CREATE INDEX ON t (v)
        a: SELECT id FROM t WHERE v = 10    => (1)
        b: SELECT id FROM t WHERE v = 11    => (1)";
    check(RepeatableRead, ITEMS, transcript);
}

#[test]
fn an_older_snapshot_sees_a_refresh_unless_it_is_concurrent() {
    let transcript = "
        a: BEGIN
        a: SELECT 1                   => (1)
        b: DELETE FROM t WHERE id = 1 => 1
        b: REFRESH MATERIALIZED VIEW m
        b: DELETE FROM t WHERE id = 2 => 1
        b: REFRESH MATERIALIZED VIEW CONCURRENTLY m
        a: SELECT count(*) FROM m     => (2)
        b: SELECT count(*) FROM m     => (1)";
    check(RepeatableRead, VIEWED, transcript);
}

#[test]
fn a_refresh_reads_with_the_snapshot_from_before_its_wait() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM t WHERE id = 1               => 1
        a: REFRESH MATERIALIZED VIEW CONCURRENTLY m
        b: REFRESH MATERIALIZED VIEW CONCURRENTLY m => ok after step 5
        a: COMMIT
        b: SELECT count(*) FROM m                   => (3)";
    check(ReadCommitted, VIEWED, transcript);
}

#[test]
fn nextval_waits_for_alter_sequence_which_a_rollback_undoes() {
    let transcript = "
        m: BEGIN
        m: ALTER SEQUENCE s RESTART 100
        m: SELECT nextval('s') => (100)
        a: SELECT nextval('s') => (1) after step 5
        m: ROLLBACK";
    check(ReadCommitted, COUNTED, transcript);
}

#[test]
fn a_row_on_its_way_to_the_default_partition_misses_a_new_one() {
    let transcript = "
        m: BEGIN
        m: ALTER TABLE job ATTACH PARTITION mail FOR VALUES IN ('mail')
        a: INSERT INTO job VALUES ('mail', 1, 2) => error 23514 after step 4
        m: COMMIT
        a: INSERT INTO job VALUES ('mail', 1, 2) => 1
        a: SELECT count(*) FROM mail             => (1)";
    check(ReadCommitted, QUEUES, transcript);
}

#[test]
fn a_table_with_deferred_triggers_cannot_be_altered() {
    let transcript = "
        m: BEGIN
        m: UPDATE t SET v = 0             => 3
        m: ALTER TABLE t ADD COLUMN w int => error 55006";
    check(ReadCommitted, CAPPED, transcript);
}

#[test]
fn a_routine_meets_the_column_that_was_added_while_it_waited() {
    let transcript = "
        m: BEGIN
        m: ALTER TABLE t ADD COLUMN w int DEFAULT 7
        a: DO $$ BEGIN INSERT INTO t VALUES (4, 40); CREATE INDEX ON t (v); END $$ => ok after step 4
        m: COMMIT
        a: SELECT * FROM t WHERE v = 40 => (4, 40, 7)";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn several_clients_can_change_one_table_concurrently() {
    let transcript = "
        a: ALTER TABLE t RENAME v TO w
        b: DROP INDEX CONCURRENTLY t_k_idx
        c: CREATE INDEX CONCURRENTLY one ON t (k)
        a: SELECT count(w) FROM t => (3)";
    check(ReadCommitted, INDEXED, transcript);
}

#[test]
fn prepare_waits_for_its_tables_and_keeps_no_lock() {
    let transcript = "
        a: BEGIN
        a: LOCK TABLE t IN SHARE MODE
        b: PREPARE look AS SELECT * FROM t
        b: PREPARE bump AS UPDATE t SET v = v + 1 => ok after step 5
        a: COMMIT
        a: ALTER TABLE t ADD z int";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_view_does_not_need_a_table_that_is_called_like_its_column() {
    let setup = format!("{ITEMS} CREATE TABLE v (id int); CREATE VIEW w AS SELECT v FROM t;");
    let transcript = "
        a: DROP TABLE v
        a: SELECT max(v) FROM w => (30)
        a: DROP TABLE t         => error 2BP01";
    check(ReadCommitted, &setup, transcript);
}

#[test]
fn a_prepared_statement_fails_once_its_result_has_other_columns() {
    let transcript = "
        a: PREPARE whole AS SELECT * FROM t WHERE id = 1
        a: PREPARE part AS SELECT v FROM t WHERE id = 1
        a: PREPARE early AS SELECT w FROM t              => error 42703
        m: ALTER TABLE t ADD w int
        a: EXECUTE whole                                 => error 0A000
        a: EXECUTE part                                  => (10)
        a: EXECUTE early                                 => error 26000
        m: ALTER TABLE t ALTER v TYPE bigint
        a: EXECUTE part                                  => error 0A000
        m: ALTER TABLE t DROP v
        a: EXECUTE part                                  => error 42703";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_parameter_whose_type_was_inferred_from_a_column_that_has_changed_is_refused() {
    let run = |declared: &str, changed: &str| {
        let steps = format!(
            "a: PREPARE find {declared} AS SELECT 1 FROM t WHERE v = $1
             m: ALTER TABLE t ALTER {changed} TYPE text
             a: EXECUTE find ('10'); -- on-error continue"
        );
        let (target, edges) = (super::target(ReadCommitted), Default::default());
        let script = &crate::transcript::parse(ITEMS, &steps, target.server())[0];
        let runs = schedule::run(&Simulation::new(script, target, edges).unwrap(), &[]);
        runs.map(|runs| crate::transcript::summary(&runs[0].trace.steps[2]))
    };
    assert!(run("", "v").unwrap_err().to_string().contains("changed type"));
    assert_eq!(run("(int)", "v").unwrap(), "error 42883");
    assert_eq!(run("", "id").unwrap(), "(1)");
}

#[test]
fn a_renamed_view_keeps_its_triggers() {
    let setup = "
        CREATE TABLE t (id int PRIMARY KEY, v int);
        CREATE VIEW w AS SELECT * FROM t;
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO t VALUES (NEW.id, 99); RETURN NEW; END $$;
        CREATE TRIGGER i INSTEAD OF INSERT ON w FOR EACH ROW EXECUTE FUNCTION f();
        ALTER VIEW w RENAME TO x;";
    let transcript = "
        a: INSERT INTO x VALUES (1, 1) => 1
        a: SELECT * FROM t => (1, 99)";
    check(ReadCommitted, setup, transcript);
}

#[test]
fn a_default_name_avoids_those_in_other_tables() {
    let setup = "
        CREATE TABLE jobs (id int PRIMARY KEY);
        ALTER TABLE jobs RENAME TO done;
        CREATE TABLE jobs (id int PRIMARY KEY, run_at int UNIQUE);
        CREATE TABLE jobs_run (at int UNIQUE);";
    let transcript = "
        a: INSERT INTO jobs VALUES (1), (1) ON CONFLICT ON CONSTRAINT jobs_pkey1 DO NOTHING => 1
        a: INSERT INTO jobs_run VALUES (1), (1) ON CONFLICT ON CONSTRAINT jobs_run_at_key1 DO NOTHING => 1
        a: SELECT * FROM jobs, jobs_run => (1, NULL, 1)";
    check(ReadCommitted, setup, transcript);
}

#[test]
fn a_trigger_keeps_the_types_that_its_session_first_ran_it_with() {
    let setup = format!(
        "{ITEMS}
        CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN NEW.v := NEW.v + 1; RETURN NEW; END $$;
        CREATE TRIGGER bump BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION bump();"
    );
    let transcript = "
        a: UPDATE t SET v = 5 WHERE id = 1 RETURNING v => (6)
        m: ALTER TABLE t ALTER v TYPE bigint
        a: UPDATE t SET v = 6 WHERE id = 1 RETURNING v => error 42804
        b: UPDATE t SET v = 7 WHERE id = 1 RETURNING v => (8)";
    check(ReadCommitted, &setup, transcript);
}

#[test]
fn a_trigger_is_planned_again_once_the_table_that_it_writes_changes_too() {
    let setup = format!(
        "{ITEMS}
        CREATE TABLE h (id int, v int);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO h VALUES (NEW.id, NEW.v); RETURN NEW; END $$;
        CREATE TRIGGER note AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note();"
    );
    let transcript = "
        a: UPDATE t SET v = 5 WHERE id = 1 => 1
        m: ALTER TABLE t ALTER v TYPE bigint
        a: UPDATE t SET v = 6 WHERE id = 1 => error 42804
        m: ALTER TABLE h ALTER v TYPE bigint
        a: UPDATE t SET v = 7 WHERE id = 1 => 1";
    check(ReadCommitted, &setup, transcript);
}

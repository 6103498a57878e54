//! Unique checks, ON CONFLICT, MERGE and sequences.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::{INDEXED, ITEMS, check};

const DEFERRABLE: &str = "
    CREATE TABLE t (id int PRIMARY KEY, rank int CONSTRAINT one_rank UNIQUE DEFERRABLE);
    INSERT INTO t VALUES (1, 1), (2, 2);";

const SERIAL: &str = "
    CREATE TABLE t (id serial PRIMARY KEY, v int);";

#[test]
fn an_insert_waits_for_a_writer_of_its_key_but_not_for_a_locker() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 1 FOR UPDATE => (10)
        a: DELETE FROM t WHERE id = 2              => 1
        a: INSERT INTO t VALUES (4, 0)             => 1
        b: INSERT INTO t VALUES (1, 0)             => error 23505
        c: INSERT INTO t VALUES (2, 0)             => 1 after step 8
        d: INSERT INTO t VALUES (4, 0)             => error 23505 after step 8
        a: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_snapshot_can_show_two_rows_with_one_key() {
    let transcript = "
        a: BEGIN
        a: SELECT count(*) FROM t       => (3)
        b: DELETE FROM t WHERE id = 1   => 1
        a: INSERT INTO t VALUES (1, 99) => 1
        a: SELECT v FROM t WHERE id = 1 => (10) (99)";
    check(RepeatableRead, ITEMS, transcript);
}

#[test]
fn a_deferrable_key_is_checked_after_the_statement_or_at_commit() {
    let transcript = "
        a: UPDATE t SET rank = rank + 1                       => 2
        a: BEGIN
        a: SET CONSTRAINTS one_rank DEFERRED
        a: INSERT INTO t VALUES (3, 2)                        => 1
        a: SAVEPOINT s
        a: SET CONSTRAINTS ALL IMMEDIATE                      => error 23505
        a: ROLLBACK TO s
        a: COMMIT                                             => error 23505
        a: INSERT INTO t VALUES (3, 2) ON CONFLICT DO NOTHING => error 55000
        a: INSERT INTO t VALUES (1, 2) ON CONFLICT DO NOTHING => 0";
    check(ReadCommitted, DEFERRABLE, transcript);
}

#[test]
fn an_upsert_updates_a_row_that_its_snapshot_does_not_show() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO t VALUES (4, 1)                        => 1
        b: INSERT INTO t VALUES (4, 2) \
           ON CONFLICT (id) DO UPDATE SET v = t.v + excluded.v RETURNING v => (3) after step 6
        c: BEGIN ISOLATION LEVEL REPEATABLE READ
        c: INSERT INTO t VALUES (4, 2) ON CONFLICT DO NOTHING => error 40001 after step 6
        a: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn an_upsert_whose_condition_fails_keeps_its_lock() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO t VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET v = 0 WHERE false => 0
        b: SELECT v FROM t WHERE id = 1 FOR SHARE NOWAIT => error 55P03
        b: INSERT INTO t VALUES (7, 0), (7, 1) ON CONFLICT (id) DO UPDATE SET v = 0 => error 21000";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn an_upsert_withdraws_its_row_if_the_arbiter_was_taken_meanwhile() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO t VALUES (4, 40, 0, 0) => 1
        b: INSERT INTO t VALUES (4, 50, 0, 0) ON CONFLICT (u) DO UPDATE SET v = 1 \
           RETURNING id => (5) after step 5
        c: INSERT INTO t VALUES (5, 50, 0, 0) => 1
        a: ROLLBACK";
    check(ReadCommitted, INDEXED, transcript);
}

#[test]
fn merge_judges_a_changed_row_again_and_inserts_for_a_lost_one() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 0 WHERE id = 1  => 1
        a: DELETE FROM t WHERE id = 2       => 1
        a: UPDATE t SET id = 9 WHERE id = 3 => 1
        b: MERGE INTO t USING (VALUES (1), (2), (3)) s (id) ON t.id = s.id \
           WHEN MATCHED AND v = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = -1 \
           WHEN NOT MATCHED THEN INSERT VALUES (s.id, 7) => 3 after step 6
        a: COMMIT
        b: SELECT * FROM t ORDER BY id      => (2, 7) (3, 7) (9, 30)
        b: MERGE INTO t USING (VALUES (2), (2)) s (id) ON t.id = s.id \
           WHEN MATCHED THEN DELETE => error 21000";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_sequence_ignores_rollback() {
    let transcript = "
        a: SELECT lastval()                          => error 55000
        a: BEGIN
        a: INSERT INTO t (v) VALUES (0) RETURNING id => (1)
        a: ROLLBACK
        b: INSERT INTO t (v) VALUES (0) RETURNING id => (2)
        a: SELECT currval('t_id_seq'), setval('t_id_seq', 9, false), nextval('t_id_seq') => (1, 9, 9)";
    check(ReadCommitted, SERIAL, transcript);
}

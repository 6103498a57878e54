//! Savepoints, autocommit and what an error takes back.

use simdb_models::target::Level::RepeatableRead;

use super::{PLAIN, check};

#[test]
fn a_failed_statement_is_undone_alone() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO t VALUES (1, 0)         => 1
        a: INSERT INTO t VALUES (3, 0), (4, 0) => error 1062
        a: SELECT id FROM t WHERE id < 4       => (1) (2)";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn a_savepoint_undoes_rows_and_keeps_their_locks() {
    let transcript = "
        a: BEGIN
        a: SELECT count(*) FROM t              => (4)
        a: SAVEPOINT s
        a: UPDATE t SET v = 1 WHERE id = 2     => 1
        a: ROLLBACK TO SAVEPOINT s
        b: UPDATE t SET v = v + 2 WHERE id = 2 => 1 after step 7
        a: COMMIT
        a: SELECT v FROM t WHERE id = 2        => (2)";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn a_savepoint_from_before_the_first_table_frees_everything() {
    let transcript = "
        a: BEGIN
        a: SAVEPOINT s
        a: UPDATE t SET v = 1 WHERE id = 2     => 1
        b: UPDATE t SET v = v + 2 WHERE id = 2 => 1 after step 5
        a: ROLLBACK TO SAVEPOINT s";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn without_autocommit_a_statement_begins_a_transaction() {
    let transcript = "
        a: SET autocommit = 0
        a: UPDATE t SET v = 1 WHERE id = 2              => 1
        b: SELECT v FROM t WHERE id = 2                 => (0)
        a: SET TRANSACTION ISOLATION LEVEL SERIALIZABLE => error 1568
        a: SET autocommit = 1
        b: SELECT v FROM t WHERE id = 2                 => (1)";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn a_deadlock_leaves_its_victim_outside_the_transaction() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 2 => 1
        b: UPDATE t SET v = 2 WHERE id = 4 => 1
        b: SAVEPOINT s
        a: UPDATE t SET v = 1 WHERE id = 4 => 1 after step 7
        b: UPDATE t SET v = 2 WHERE id = 2 => error 1213
        b: ROLLBACK TO SAVEPOINT s         => error 1305
        b: UPDATE t SET v = 2 WHERE id = 6 => 1
        b: ROLLBACK
        b: SELECT v FROM t WHERE id = 6    => (2)";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn only_on_mysql_does_a_level_outlast_a_second_begin() {
    let transcript = "
        a: SET TRANSACTION ISOLATION LEVEL READ COMMITTED
        a: BEGIN
        a: BEGIN
        a: SELECT id FROM t WHERE id = 5 FOR UPDATE => no rows
        b: INSERT INTO t VALUES (5, 0)              => 1 | 1 after step 6
        a: COMMIT";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn read_only_refuses_writes_and_for_update() {
    let transcript = "
        a: START TRANSACTION READ ONLY
        a: DELETE FROM t                                   => error 1792
        a: SELECT v FROM t WHERE id = 2 FOR UPDATE         => error 1792
        a: SELECT v FROM t WHERE id = 2 LOCK IN SHARE MODE => (0)";
    check(RepeatableRead, PLAIN, transcript);
}

//! SSI, with its needless failures.

use simdb_models::target::Level::Serializable;

use super::{ITEMS, check};

#[test]
fn the_first_commit_dooms_the_pivot_which_notices_at_its_next_read() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: SELECT v FROM t WHERE id = 1    => (10)
        b: SELECT v FROM t WHERE id = 2    => (20)
        a: UPDATE t SET v = 0 WHERE id = 2 => 1
        b: UPDATE t SET v = 0 WHERE id = 1 => 1
        a: COMMIT
        b: SELECT v FROM t WHERE id = 99   => no rows
        b: SELECT v FROM t WHERE id = 3    => error 40001";
    check(Serializable, ITEMS, transcript);
}

#[test]
fn a_miss_locks_every_key_of_the_index() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: SELECT v FROM t WHERE id = 50 => no rows
        b: SELECT v FROM t WHERE id = 60 => no rows
        a: INSERT INTO t VALUES (7, 0)   => 1
        b: INSERT INTO t VALUES (8, 0)   => 1
        a: COMMIT
        b: COMMIT                        => error 40001";
    check(Serializable, ITEMS, transcript);
}

#[test]
fn a_search_for_null_reads_nothing() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: SELECT id FROM t WHERE v = NULL => no rows
        b: SELECT id FROM t                => (1) (2) (3)
        a: INSERT INTO t VALUES (7, 0)     => 1
        b: INSERT INTO t VALUES (8, 0)     => 1
        a: COMMIT
        b: COMMIT";
    check(Serializable, ITEMS, transcript);
}

#[test]
fn the_third_row_that_is_read_locks_the_page() {
    let transcript = "
        a: INSERT INTO t VALUES (4, 40), (5, 50) => 2
        a: BEGIN
        b: BEGIN
        a: SELECT v FROM t WHERE id IN (1, 2)    => (10) (20)
        b: SELECT v FROM t WHERE id = 3          => (30)
        a: UPDATE t SET v = 0 WHERE id = 3       => 1
        b: UPDATE t SET v = 0 WHERE id = 5       => 1
        a: COMMIT
        b: COMMIT                                => error 40001";
    check(Serializable, ITEMS, transcript);
}

#[test]
fn a_duplicate_of_a_key_that_was_read_as_free_asks_for_a_retry() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: SELECT v FROM t WHERE id = 4 => no rows
        b: SELECT v FROM t WHERE id = 4 => no rows
        a: INSERT INTO t VALUES (4, 0)  => 1
        b: INSERT INTO t VALUES (4, 0)  => error 40001 after step 7
        a: COMMIT";
    check(Serializable, ITEMS, transcript);
}

#[test]
fn a_reader_fails_where_the_pivot_has_committed() {
    let transcript = "
        p: BEGIN
        p: SELECT v FROM t WHERE id = 1    => (10)
        o: UPDATE t SET v = 0 WHERE id = 1 => 1
        r: BEGIN READ ONLY
        r: SELECT v FROM t WHERE id = 1    => (0)
        p: UPDATE t SET v = 0 WHERE id = 2 => 1
        p: COMMIT
        r: SELECT v FROM t WHERE id = 2    => error 40001";
    check(Serializable, ITEMS, transcript);
}

#[test]
fn a_deferrable_reader_waits_for_a_safe_snapshot() {
    let transcript = "
        p: BEGIN
        p: SELECT v FROM t WHERE id = 1    => (10)
        o: UPDATE t SET v = 0 WHERE id = 1 => 1
        r: BEGIN READ ONLY DEFERRABLE
        r: SELECT sum(v) FROM t            => (30) after step 7
        p: UPDATE t SET v = 0 WHERE id = 2 => 1
        p: COMMIT";
    check(Serializable, ITEMS, transcript);
}

#[test]
fn a_failed_check_records_no_conflict() {
    let transcript = "
        r: BEGIN
        r: SELECT v FROM t WHERE id = 2    => (20)
        p: BEGIN
        p: SELECT v FROM t WHERE id = 1    => (10)
        o: UPDATE t SET v = 0 WHERE id = 1 => 1
        p: SAVEPOINT s
        p: UPDATE t SET v = 0 WHERE id = 2 => error 40001
        p: ROLLBACK TO s
        p: COMMIT";
    check(Serializable, ITEMS, transcript);
}

#[test]
fn a_recursion_that_starts_from_one_row_looks_its_next_ones_up() {
    let setup = "
        CREATE TABLE t (id int PRIMARY KEY, a int, b int, c int);
        INSERT INTO t VALUES (10, 0, 0, 0);";
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: INSERT INTO t VALUES (5, 0, 0, 0) => 1
        a: SELECT count(*) FROM t            => (2)
        b: WITH RECURSIVE r (id) AS (SELECT id FROM t WHERE id = 10 UNION ALL SELECT t.id FROM r JOIN t ON t.id = r.id + 1) SELECT * FROM r => (10)
        b: INSERT INTO t VALUES (40, 0, 0, 0) => 1
        b: COMMIT
        a: COMMIT";
    check(Serializable, setup, transcript);
}

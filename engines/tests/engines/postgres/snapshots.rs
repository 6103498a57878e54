//! What a statement sees, and in which order.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::{INDEXED, ITEMS, check};

#[test]
fn a_lasting_snapshot_begins_with_the_first_query() {
    let transcript = "
        a: BEGIN
        b: UPDATE t SET v = 1 WHERE id = 1                => 1
        a: SELECT 1                                       => (1)
        b: UPDATE t SET v = 2 WHERE id = 1                => 1
        a: SELECT v FROM t WHERE id = 1                   => (1)
        a: SET TRANSACTION ISOLATION LEVEL READ COMMITTED => error 25001";
    check(RepeatableRead, ITEMS, transcript);
}

#[test]
fn a_statement_does_not_see_its_own_writes() {
    let transcript = "
        a: WITH gone AS (DELETE FROM t WHERE id < 3 RETURNING id) SELECT count(*) FROM t => (3)
        a: INSERT INTO t SELECT id + 10, v FROM t => 1
        a: UPDATE t SET v = v + 1 FROM (VALUES (3), (3)) AS twice (id) WHERE t.id = twice.id => 1
        a: SELECT * FROM t                        => (13, 30) (3, 31)";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn each_path_has_its_own_order() {
    let transcript = "
        a: UPDATE t SET v = 1 WHERE id = 1                       => 1
        a: UPDATE t SET k = 9 WHERE id = 2                       => 1
        a: SELECT id FROM t                                      => (3) (1) (2)
        a: SELECT id FROM t WHERE id IN (1, 2, 3)                => (1) (3) (2)
        a: SELECT id FROM t WHERE k = 7 ORDER BY id DESC LIMIT 1 => (3)";
    check(ReadCommitted, INDEXED, transcript);
}

#[test]
fn the_largest_value_is_found_past_the_nulls() {
    let transcript = "
        a: UPDATE t SET u = NULL WHERE id = 3 => 1
        a: SELECT max(u) FROM t               => (20)
        a: SELECT min(u) FROM t               => (10)";
    check(ReadCommitted, INDEXED, transcript);
}

#[test]
fn only_a_statements_snapshot_follows_a_wait_for_a_table() {
    let transcript = "
        a: BEGIN
        a: LOCK TABLE t
        a: UPDATE t SET v = 5 WHERE id = 1       => 1
        b: SELECT v FROM t WHERE id = 1          => (5) after step 7
        c: BEGIN ISOLATION LEVEL REPEATABLE READ
        c: SELECT v FROM t WHERE id = 1          => (10) after step 7
        a: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn the_cheapest_condition_is_tested_first() {
    let transcript = "
        a: SELECT id FROM t WHERE 60 / (v - 10) > 0 AND v > 10        => (2) (3)
        a: SELECT id FROM t WHERE v = 20 AND pg_try_advisory_lock(id) => (2)
        b: SELECT pg_try_advisory_lock(3)                             => (t)";
    check(ReadCommitted, ITEMS, transcript);
}

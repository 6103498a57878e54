//! Errors, savepoints, table and advisory locks, and deadlocks.

use simdb_models::target::Level::ReadCommitted;

use super::{ITEMS, check};

#[test]
fn an_error_frees_the_locks_at_once_and_fails_the_block() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 0 WHERE id = 1                 => 1
        b: UPDATE t SET v = v + 1 WHERE id = 1 RETURNING v => (11) after step 4
        a: INSERT INTO t VALUES (2, 0)                     => error 23505
        a: SELECT 1                                        => error 25P02
        a: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_waiter_for_a_released_savepoint_waits_for_the_whole_transaction() {
    let transcript = "
        a: BEGIN
        a: SAVEPOINT outer_one
        a: SAVEPOINT inner_one
        a: UPDATE t SET v = 0 WHERE id = 1 => 1
        a: RELEASE inner_one
        a: UPDATE t SET v = 0 WHERE id = 2 => 1
        b: DELETE FROM t WHERE id = 1      => 1 after step 10
        c: DELETE FROM t WHERE id = 2      => 1 after step 9
        a: ROLLBACK TO outer_one
        a: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_read_only_transaction_neither_writes_nor_locks() {
    let transcript = "
        a: BEGIN READ ONLY
        a: SELECT v FROM t FOR KEY SHARE => error 25006
        b: BEGIN READ ONLY
        b: DELETE FROM t WHERE false     => error 25006";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_chain_keeps_the_modes_unless_an_error_has_undone_them() {
    let transcript = "
        a: BEGIN ISOLATION LEVEL SERIALIZABLE
        a: ROLLBACK AND CHAIN
        a: SHOW transaction_isolation         => (serializable)
        b: BEGIN ISOLATION LEVEL SERIALIZABLE
        b: SELECT 1 / 0                       => error 22012
        b: COMMIT AND CHAIN
        b: SHOW transaction_isolation         => (read committed)
        c: COMMIT AND CHAIN                   => error 25P01";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_reader_queues_behind_a_waiting_table_lock() {
    let transcript = "
        a: BEGIN
        a: SELECT count(*) FROM t     => (3)
        b: BEGIN
        b: LOCK TABLE t               => ok after step 7
        c: SELECT count(*) FROM t     => (2) after step 8
        a: DELETE FROM t WHERE id = 1 => 1
        a: COMMIT
        b: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_session_advisory_lock_is_counted_and_outlives_a_rollback() {
    let transcript = "
        a: BEGIN
        a: SELECT pg_try_advisory_lock(1), pg_try_advisory_lock(1)       => (t, t)
        a: ROLLBACK
        b: SELECT pg_try_advisory_xact_lock(1), pg_try_advisory_xact_lock(0, 1) => (f, t)
        b: SELECT 1 FROM (SELECT pg_advisory_xact_lock_shared(1)) waited => (1) after step 7
        a: SELECT pg_advisory_unlock(1)                                  => (t)
        a: SELECT pg_advisory_unlock(1)                                  => (t)";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn the_wait_that_closes_a_cycle_is_the_victim() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: SELECT v FROM t WHERE id = 1 FOR SHARE => (10)
        b: SELECT v FROM t WHERE id = 1 FOR SHARE => (10)
        b: UPDATE t SET v = 1 WHERE id = 1        => 1 after step 6
        a: UPDATE t SET v = 2 WHERE id = 1        => error 40P01";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_cycle_through_a_later_holder_stays_hidden_until_its_turn() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        c: BEGIN
        b: SELECT v FROM t WHERE id = 1 FOR SHARE => (10)
        a: SELECT v FROM t WHERE id = 1 FOR SHARE => (10)
        c: UPDATE t SET v = 0 WHERE id = 2        => 1
        c: UPDATE t SET v = 0 WHERE id = 1        => error 40P01 after step 9
        a: UPDATE t SET v = 0 WHERE id = 2        => 1 after step 9
        b: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_cycle_through_a_place_in_a_queue_is_solved_by_reordering() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        c: BEGIN
        c: SELECT pg_try_advisory_xact_lock(1)                    => (t)
        a: SELECT count(*) FROM t                                 => (3)
        b: LOCK TABLE t                                           => ok after step 10
        c: SELECT count(*) FROM t                                 => (3) after step 8
        a: SELECT 1 FROM (SELECT pg_advisory_xact_lock(1)) waited => (1) after step 9
        c: COMMIT
        a: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

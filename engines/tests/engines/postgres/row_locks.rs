//! Row locks, their queue, and what follows a wait.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::{FAMILY, ITEMS, check};

#[test]
fn the_first_updater_wins_but_a_mere_lock_does_not() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 1 FOR UPDATE => (10)
        a: UPDATE t SET v = v WHERE id = 2         => 1
        b: UPDATE t SET v = 1 WHERE id = 1         => 1 after step 6
        c: UPDATE t SET v = 1 WHERE id = 2         => error 40001 after step 6
        a: COMMIT";
    check(RepeatableRead, ITEMS, transcript);
}

#[test]
fn a_recheck_drops_a_row_but_keeps_it_locked_and_finds_no_new_one() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 30 - v WHERE id < 3    => 2
        b: BEGIN
        b: DELETE FROM t WHERE v = 10              => 0 after step 5
        a: COMMIT
        c: SELECT id FROM t FOR UPDATE SKIP LOCKED => (3) (2)";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_recheck_follows_a_changed_key_but_not_a_reinserted_one() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET id = 8 WHERE id = 1       => 1
        a: DELETE FROM t WHERE id = 2             => 1
        a: INSERT INTO t VALUES (2, 20)           => 1
        b: UPDATE t SET v = v + 1 RETURNING id, v => (8, 11) (3, 31) after step 6
        a: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_recheck_keeps_its_join_partner() {
    let transcript = "
        a: BEGIN
        a: UPDATE child SET parent_id = 2 WHERE id = 1 => 1
        b: SELECT p.id FROM child c JOIN parent p ON p.id = c.parent_id \
           WHERE c.id = 1 FOR UPDATE OF c => no rows after step 4
        a: COMMIT";
    check(ReadCommitted, FAMILY, transcript);
}

#[test]
fn key_share_passes_an_update_and_holds_the_new_version_too() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 11 WHERE id = 1           => 1
        b: BEGIN
        b: SELECT v FROM t WHERE id = 1 FOR KEY SHARE => (10)
        a: COMMIT
        a: UPDATE t SET v = 12 WHERE id = 1           => 1
        a: DELETE FROM t WHERE id = 1                 => 1 after step 8
        b: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_sharer_overtakes_a_waiting_writer() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 1 FOR SHARE        => (10)
        b: UPDATE t SET v = 0 WHERE id = 1               => 1 after step 7
        c: BEGIN
        c: SELECT v FROM t WHERE id = 1 FOR SHARE NOWAIT => (10)
        a: COMMIT
        c: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn lockers_keep_their_order_across_an_update() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        c: BEGIN
        a: UPDATE t SET v = 11 WHERE id = 1        => 1
        c: SELECT v FROM t WHERE id = 1 FOR UPDATE => (11) after step 7
        b: SELECT v FROM t WHERE id = 1 FOR UPDATE => (11) after step 8
        a: COMMIT
        c: COMMIT";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn limit_counts_after_locking_and_offset_rows_are_locked() {
    let transcript = "
        a: BEGIN
        a: SELECT id FROM t ORDER BY id OFFSET 1 LIMIT 1 FOR UPDATE    => (2)
        b: SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED => (3)
        b: SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE NOWAIT      => error 55P03";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn an_error_in_a_constant_comes_before_any_wait() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO t VALUES (4, 0)               => 1
        b: INSERT INTO t VALUES (4, 0), (5, 1 / 0)   => error 22012
        b: UPDATE t SET v = 3000000000 WHERE id = 99 => error 22003";
    check(ReadCommitted, ITEMS, transcript);
}

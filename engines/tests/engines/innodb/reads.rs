//! Plain reads and their views.

use simdb_models::target::Level::{ReadUncommitted, RepeatableRead, Serializable};

use super::{INDEXED, PLAIN, check};

#[test]
fn the_first_plain_read_makes_the_view() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 8 FOR UPDATE => (0)
        b: UPDATE t SET v = 1 WHERE id = 2         => 1
        a: SELECT v FROM t WHERE id = 2            => (1)
        b: UPDATE t SET v = 2 WHERE id = 2         => 1
        a: SELECT v FROM t WHERE id = 2            => (1)";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn a_consistent_snapshot_is_made_at_once() {
    let transcript = "
        a: START TRANSACTION WITH CONSISTENT SNAPSHOT
        b: DELETE FROM t WHERE id > 2 => 3
        a: SELECT count(*) FROM t     => (4)";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn an_update_works_on_a_version_that_the_view_hides() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 2        => (0)
        b: UPDATE t SET v = 10 WHERE id = 2    => 1
        a: UPDATE t SET v = v + 1 WHERE id = 2 => 1 | error 1020
        a: SELECT v FROM t WHERE id = 2        => (11) | (10)";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn an_update_that_changes_nothing_makes_no_version() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 4     => (0)
        b: UPDATE t SET v = 10 WHERE id = 2 => 1
        a: UPDATE t SET v = 10 WHERE id = 2 => 1 | error 1020
        a: SELECT v FROM t WHERE id = 2     => (0) | (10)";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn a_view_finds_a_row_under_its_old_secondary_key() {
    let transcript = "
        a: BEGIN
        a: SELECT id FROM t WHERE k = 1    => (2)
        b: UPDATE t SET k = 3 WHERE id = 2 => 1
        a: SELECT id, v FROM t WHERE k = 1 => (2, 0)
        a: SELECT id, v FROM t WHERE k = 3 => (4, 0)";
    check(RepeatableRead, INDEXED, transcript);
}

#[test]
fn a_dirty_read_misses_a_row_that_is_between_two_entries() {
    let transcript = "
        a: BEGIN
        a: SELECT id FROM t WHERE u = 20 LOCK IN SHARE MODE => (2)
        b: UPDATE t SET u = 25 WHERE id = 2                 => 1 after step 8
        c: SELECT id, v FROM t WHERE u = 20                 => no rows
        c: SELECT id FROM t WHERE u = 20                    => (2)
        c: SELECT id, v FROM t WHERE u = 25                 => no rows
        c: SELECT u FROM t WHERE id = 2                     => (25)
        a: COMMIT";
    check(ReadUncommitted, INDEXED, transcript);
}

#[test]
fn serializable_reads_lock_only_inside_a_transaction() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 2 => 1
        b: SELECT v FROM t WHERE id = 2    => (0)
        c: BEGIN
        c: SELECT v FROM t WHERE id = 2    => (1) after step 6 | error 1020 after step 6
        a: COMMIT";
    check(Serializable, PLAIN, transcript);
}

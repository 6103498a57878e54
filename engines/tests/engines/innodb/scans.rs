//! What locking scans lock.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::{INDEXED, PLAIN, check};

#[test]
fn gap_locks_stop_inserts_and_not_each_other() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: SELECT id FROM t WHERE id = 5 FOR UPDATE => no rows
        b: SELECT id FROM t WHERE id = 5 FOR UPDATE => no rows
        c: UPDATE t SET v = 1 WHERE id = 6          => 1
        c: INSERT INTO t VALUES (5, 0)              => 1 after step 8
        a: COMMIT
        b: COMMIT";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn only_mysql_spares_the_record_past_a_range() {
    let transcript = "
        a: BEGIN
        a: SELECT id FROM t WHERE id >= 4 AND id < 6 FOR UPDATE => (4)
        b: INSERT INTO t VALUES (3, 0)                          => 1
        b: UPDATE t SET v = 1 WHERE id = 6                      => 1 | 1 after step 6
        c: INSERT INTO t VALUES (5, 0)                          => 1 after step 6
        a: COMMIT";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn a_descending_scan_locks_the_gap_above_and_the_record_below() {
    let transcript = "
        a: BEGIN
        a: SELECT id FROM t WHERE id BETWEEN 5 AND 6 ORDER BY id DESC FOR UPDATE => (6)
        b: UPDATE t SET v = 1 WHERE id = 8 => 1
        b: INSERT INTO t VALUES (7, 0)     => 1 after step 6
        c: UPDATE t SET v = 1 WHERE id = 4 => 1 after step 6
        a: COMMIT";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn only_mariadb_locks_the_gap_below_a_unique_hit() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE u = 40 FOR UPDATE => (0)
        b: INSERT INTO t VALUES (9, 30, 9, 0)      => 1 | 1 after step 4
        a: COMMIT";
    check(RepeatableRead, INDEXED, transcript);
}

#[test]
fn a_covered_shared_read_locks_the_entry_and_not_the_row() {
    let transcript = "
        a: BEGIN
        a: SELECT id FROM t WHERE k = 3 LOCK IN SHARE MODE => (4)
        b: UPDATE t SET v = 1 WHERE id = 4                 => 1
        b: DELETE FROM t WHERE id = 4                      => 1 after step 5
        a: COMMIT";
    check(RepeatableRead, INDEXED, transcript);
}

#[test]
fn a_hint_changes_the_path_and_so_the_locks() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t IGNORE INDEX (k) WHERE k = 3 FOR UPDATE => (0)
        b: UPDATE t SET v = 1 WHERE id = 8 => 1 after step 4
        a: COMMIT";
    check(RepeatableRead, INDEXED, transcript);
}

#[test]
fn each_side_of_an_or_is_a_range_of_its_own() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 2 OR id > 6 FOR UPDATE => (0) (0)
        b: UPDATE t SET v = 1 WHERE id = 4                   => 1
        b: UPDATE t SET v = 1 WHERE id = 8                   => 1 after step 5
        a: COMMIT";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn max_locks_only_the_end_of_the_index() {
    let transcript = "
        a: BEGIN
        a: SELECT max(id) FROM t FOR UPDATE => (8)
        b: UPDATE t SET v = 1 WHERE id = 6  => 1
        b: INSERT INTO t VALUES (9, 0)      => 1 after step 5
        a: COMMIT";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn min_of_an_absent_prefix_locks_the_next_entry() {
    let transcript = "
        a: BEGIN
        a: SELECT min(id) FROM t WHERE k = 4 FOR UPDATE => (NULL)
        b: UPDATE t SET k = 9 WHERE id = 6              => 1 after step 4
        a: COMMIT";
    check(RepeatableRead, INDEXED, transcript);
}

#[test]
fn min_and_max_together_lock_both_ends() {
    let transcript = "
        a: BEGIN
        a: SELECT min(id), max(id) FROM t FOR UPDATE => (2, 8)
        b: UPDATE t SET v = 1 WHERE id = 4           => 1
        b: UPDATE t SET v = 1 WHERE id = 8           => 1 after step 5
        a: COMMIT";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn like_with_a_fixed_start_is_a_range() {
    let setup = "CREATE TABLE w (word varchar(9) PRIMARY KEY, v int);
        INSERT INTO w VALUES ('ash', 0), ('elm', 0), ('fir', 0), ('oak', 0);";
    let transcript = "
        a: BEGIN
        a: SELECT word, v FROM w WHERE word LIKE 'E%' FOR UPDATE => (elm, 0)
        b: UPDATE w SET v = 1 WHERE word = 'oak'                 => 1
        b: INSERT INTO w VALUES ('ebony', 0)                     => 1 after step 5
        a: COMMIT";
    check(RepeatableRead, setup, transcript);
}

#[test]
fn a_condition_that_cannot_hold_locks_nothing() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id IS NULL FOR UPDATE        => no rows
        a: SELECT v FROM t WHERE id > 5 AND id < 3 FOR UPDATE => no rows
        b: INSERT INTO t VALUES (1, 0), (5, 0)                => 2";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn read_committed_unlocks_what_fails_where() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM t WHERE v + id = 4  => 1
        b: UPDATE t SET v = 1 WHERE id = 2 => 1
        b: UPDATE t SET v = 1 WHERE id = 4 => 0 after step 5
        a: COMMIT";
    check(ReadCommitted, PLAIN, transcript);
}

#[test]
fn a_semi_consistent_update_passes_a_busy_row_that_did_not_match() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 4 => 1
        b: UPDATE t SET v = 2 WHERE v = 1  => 0 | 1 after step 4
        a: COMMIT";
    check(ReadCommitted, PLAIN, transcript);
}

#[test]
fn skip_locked_passes_and_nowait_fails() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 2                 => 1
        b: SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED => (4)
        b: SELECT id FROM t WHERE id = 2 FOR UPDATE NOWAIT => error 3572 | error 1205";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn a_reader_queues_behind_a_waiting_writer() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 2 LOCK IN SHARE MODE => (0)
        b: UPDATE t SET v = 1 WHERE id = 2                 => error 1213 after step 5 | 1 after step 6
        c: SELECT v FROM t WHERE id = 2 LOCK IN SHARE MODE => (0) after step 5 | (1) after step 6
        a: UPDATE t SET v = 5 WHERE id = 2                 => 1
        a: COMMIT";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn a_scan_is_semi_consistent_again_once_the_row_that_it_waited_for_has_gone() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO t VALUES (35, 1)          => 1
        b: BEGIN
        b: INSERT INTO t VALUES (25, 2)          => 1
        c: UPDATE t SET v = 0 WHERE v % 2 = 0    => 0 | 0 after step 6
        b: ROLLBACK
        a: COMMIT";
    let level = simdb_models::target::Level::ReadUncommitted;
    check(level, "CREATE TABLE t (id int PRIMARY KEY, v int);", transcript);
}

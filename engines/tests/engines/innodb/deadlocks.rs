//! Which cycles are seen, and who loses.

use simdb_models::target::Level::RepeatableRead;

use super::{PLAIN, check};

#[test]
fn of_equals_the_last_to_wait_loses() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 2 => 1
        b: UPDATE t SET v = 2 WHERE id = 4 => 1
        a: UPDATE t SET v = 1 WHERE id = 4 => 1 after step 6
        b: UPDATE t SET v = 2 WHERE id = 2 => error 1213";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn the_one_that_wrote_less_loses() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 2       => 1
        b: UPDATE t SET v = 2 WHERE id IN (4, 6) => 2
        a: UPDATE t SET v = 1 WHERE id = 4       => error 1213 after step 6
        b: UPDATE t SET v = 2 WHERE id = 2       => 1";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn lock_structs_weigh_as_much_as_rows() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 2          => 1
        b: UPDATE t SET v = 2 WHERE id = 4          => 1
        b: SELECT id FROM t WHERE id = 7 FOR UPDATE => no rows
        a: UPDATE t SET v = 1 WHERE id = 4          => error 1213 after step 7
        b: UPDATE t SET v = 2 WHERE id = 2          => 1";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn two_who_lock_one_gap_cannot_both_insert() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: DELETE FROM t WHERE id = 5  => 0
        b: DELETE FROM t WHERE id = 5  => 0
        a: INSERT INTO t VALUES (5, 1) => 1 after step 6
        b: INSERT INTO t VALUES (5, 2) => error 1213";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn the_servers_break_a_tie_in_a_ring_differently() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        c: BEGIN
        d: BEGIN
        a: DELETE FROM t WHERE id = 2      => 1
        b: DELETE FROM t WHERE id = 4      => 1
        c: DELETE FROM t WHERE id = 6      => 1
        d: UPDATE t SET v = 1 WHERE id = 8 => 1
        d: UPDATE t SET v = 2 WHERE id = 8 => 1
        a: DELETE FROM t WHERE id = 4      => stuck | error 1213 after step 13
        b: DELETE FROM t WHERE id = 6      => 1 after step 13 | stuck
        c: DELETE FROM t WHERE id = 8      => error 1213 after step 13 | stuck
        d: DELETE FROM t WHERE id = 2      => stuck | 1";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn mariadb_has_its_own_error_for_a_victim_at_the_auto_increment_lock() {
    let setup = format!("{PLAIN} CREATE TABLE g (id int AUTO_INCREMENT PRIMARY KEY, n int);");
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 4 FOR UPDATE => (0)
        b: INSERT INTO g (n) SELECT id FROM t WHERE id < 5 => 2 after step 5 | 2 after step 4
        a: INSERT INTO g (n) VALUES (1) => 1 | error 1467
        a: COMMIT";
    check(RepeatableRead, &setup, transcript);
}

#[test]
fn either_of_two_waiters_that_a_release_turns_on_each_other_can_lose_on_mariadb() {
    let (steps, _) = crate::transcript::split(
        "a: BEGIN
         b: BEGIN
         c: BEGIN
         c: SELECT v FROM t WHERE id = 2 LOCK IN SHARE MODE
         b: SELECT v FROM t WHERE id = 2 LOCK IN SHARE MODE
         a: SELECT v FROM t WHERE id = 2 LOCK IN SHARE MODE
         a: UPDATE t SET v = 1 WHERE id = 2
         b: UPDATE t SET v = 2 WHERE id = 2
         c: COMMIT",
    );
    let target = simdb_models::target::Target::resolve("mariadb", Some(RepeatableRead)).unwrap();
    let traces = crate::transcript::predict(PLAIN, &steps, target);
    let loses = |step: usize| traces.iter().any(|trace| trace[step].starts_with("error 1213"));
    assert!(loses(6) && loses(7), "{traces:?}");
}

#[test]
fn a_wait_for_auto_increment_follows_the_last_in_the_queue_and_can_hide_a_cycle() {
    let setup = "
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE g (id int AUTO_INCREMENT PRIMARY KEY, n int UNIQUE);
        INSERT INTO t VALUES (10);";
    let transcript = "
        a: BEGIN
        a: INSERT INTO t VALUES (25)                             => 1
        b: INSERT INTO g (n) SELECT id + 3 FROM t WHERE id <= 20 => stuck
        c: INSERT INTO g (n) VALUES (3)                          => error 1467 after step 5
        a: INSERT INTO g (n) SELECT id + 2 FROM t WHERE id <= 10 => stuck";
    super::check_on(&["mariadb"], RepeatableRead, setup, transcript);
}

#[test]
fn a_victim_that_only_moves_the_counter_gets_the_usual_error_on_mariadb() {
    let setup = "
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE g (id int AUTO_INCREMENT PRIMARY KEY, n int UNIQUE);
        INSERT INTO t VALUES (20);
        INSERT INTO g (n) VALUES (1), (2);";
    let (steps, _) = crate::transcript::split(
        "a: BEGIN
         a: DELETE FROM g WHERE id = 3
         b: INSERT INTO g (id, n) VALUES (3, 101)
         c: INSERT INTO g (n) SELECT id + 3 FROM t WHERE id <= 20
         a: ROLLBACK",
    );
    let target = simdb_models::target::Target::resolve("mariadb", Some(RepeatableRead)).unwrap();
    let traces = crate::transcript::predict(setup, &steps, target);
    let mut ends = Vec::from_iter(traces.iter().map(|trace| &trace[2][..10]));
    ends.sort_unstable();
    assert_eq!(ends, ["error 1062", "error 1213"]);
}

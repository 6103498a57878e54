//! The queries and locks behind foreign keys.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::{FAMILY, check};

const CASCADING: &str = "
    CREATE TABLE parent (id int PRIMARY KEY);
    CREATE TABLE child (id int, parent_id int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE);
    INSERT INTO parent VALUES (1), (2);
    INSERT INTO child VALUES (1, 1);";

#[test]
fn a_child_keeps_its_parent_from_going_but_not_from_changing() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO child VALUES (2, 2)      => 1
        b: UPDATE parent SET v = 1 WHERE id = 2 => 1
        b: DELETE FROM parent WHERE id = 2      => error 23503 after step 5
        a: COMMIT";
    check(ReadCommitted, FAMILY, transcript);
}

#[test]
fn a_child_does_not_wait_for_an_uncommitted_parent() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO parent VALUES (3, 0) => 1
        b: INSERT INTO child VALUES (2, 3)  => error 23503";
    check(ReadCommitted, FAMILY, transcript);
}

#[test]
fn a_parent_finds_a_child_past_its_snapshot() {
    let transcript = "
        a: BEGIN
        a: SELECT count(*) FROM child      => (1)
        b: INSERT INTO child VALUES (2, 2) => 1
        a: DELETE FROM parent WHERE id = 2 => error 23503";
    check(RepeatableRead, FAMILY, transcript);
}

#[test]
fn a_cascade_does_not_change_a_child_past_its_snapshot() {
    let transcript = "
        a: BEGIN
        a: SELECT count(*) FROM child            => (1)
        b: INSERT INTO child VALUES (2, 2)       => 1
        a: UPDATE parent SET id = 5 WHERE id = 1 => 1
        a: SELECT * FROM child                   => (1, 5)
        a: DELETE FROM parent WHERE id = 2       => error 40001";
    check(RepeatableRead, CASCADING, transcript);
}

#[test]
fn a_second_update_of_a_child_locks_the_parent() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM parent WHERE id = 1 FOR UPDATE => (0)
        b: BEGIN
        b: UPDATE child SET parent_id = 1               => 1
        b: UPDATE child SET parent_id = 1               => 1 after step 6
        a: COMMIT";
    check(ReadCommitted, FAMILY, transcript);
}

//! Foreign keys and their hidden locks.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::check;

const FAMILY: &str = "
    CREATE TABLE parent (id int PRIMARY KEY, v int);
    CREATE TABLE child (id int PRIMARY KEY, parent_id int,
        FOREIGN KEY (parent_id) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
    INSERT INTO parent VALUES (1, 0), (2, 0);
    INSERT INTO child VALUES (1, 1), (2, 1);";

#[test]
fn a_child_insert_blocks_updates_of_its_parent() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO child VALUES (3, 2)      => 1
        b: UPDATE parent SET v = 1 WHERE id = 2 => 1 after step 4
        a: COMMIT";
    check(ReadCommitted, FAMILY, transcript);
}

#[test]
fn a_check_sees_past_the_view() {
    let transcript = "
        a: BEGIN
        a: SELECT count(*) FROM parent     => (2)
        b: DELETE FROM parent WHERE id = 2 => 1
        a: INSERT INTO child VALUES (3, 2) => error 1452 | error 1020";
    check(RepeatableRead, FAMILY, transcript);
}

#[test]
fn actions_reach_the_children_and_are_not_counted() {
    let transcript = "
        a: UPDATE parent SET id = 5 WHERE id = 1 => 1
        a: SELECT * FROM child                   => (1, 5) (2, 5)
        a: DELETE FROM parent WHERE id = 5       => 1
        a: SELECT * FROM child                   => no rows";
    check(RepeatableRead, FAMILY, transcript);
}

#[test]
fn mysql_checks_the_parent_before_the_primary_key() {
    let transcript = "
        a: INSERT INTO child VALUES (1, 9) => error 1452 | error 1062";
    check(RepeatableRead, FAMILY, transcript);
}

#[test]
fn mysql_loses_the_deadlock_error_at_the_second_child() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO parent VALUES (3, 0), (4, 0), (5, 0), (6, 0), (7, 0), (8, 0), (9, 0) => 7
        a: SELECT id FROM child WHERE id = 2 FOR UPDATE => (2)
        b: DELETE FROM parent WHERE id = 1              => 0 after step 5 | error 1213 after step 5
        a: UPDATE parent SET v = 1 WHERE id = 1         => 1
        b: SELECT count(*) FROM child                   => (2)";
    check(RepeatableRead, FAMILY, transcript);
}

#[test]
fn replace_under_a_new_key_is_restricted() {
    let setup = "CREATE TABLE p (id int PRIMARY KEY, u int UNIQUE);
        CREATE TABLE c (id int PRIMARY KEY, p_id int,
        FOREIGN KEY (p_id) REFERENCES p (id));";
    let transcript = "
        a: INSERT INTO p VALUES (1, 1)  => 1
        a: INSERT INTO c VALUES (1, 1)  => 1
        a: REPLACE INTO p VALUES (2, 1) => error 1451";
    check(RepeatableRead, setup, transcript);
}

#[test]
fn replace_under_the_same_key_cascades_only_on_mariadb() {
    let transcript = "
        a: REPLACE INTO parent VALUES (1, 7) => 2
        a: SELECT count(*) FROM child        => (2) | (0)";
    check(RepeatableRead, FAMILY, transcript);
}

#[test]
fn a_table_can_refer_to_itself() {
    let setup = "CREATE TABLE node (id int PRIMARY KEY, up int,
        FOREIGN KEY (up) REFERENCES node (id) ON DELETE CASCADE ON UPDATE CASCADE);";
    let transcript = "
        a: INSERT INTO node VALUES (1, 1), (2, 1), (3, 2) => 3
        a: UPDATE node SET id = 7 WHERE id = 2            => error 1451
        a: DELETE FROM node                               => 1
        a: SELECT count(*) FROM node                      => (0)";
    check(RepeatableRead, setup, transcript);
}

#[test]
fn mysql_9_keeps_the_cascade_of_a_row_that_ignore_skips() {
    let setup = "
        CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON UPDATE SET NULL ON DELETE CASCADE);
        CREATE TABLE r (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id));
        INSERT INTO p VALUES (1), (2);
        INSERT INTO c VALUES (1, 1), (2, 2);
        INSERT INTO r VALUES (1, 2);";
    let transcript = "
        a: UPDATE IGNORE p SET id = 2 WHERE id = 1 => 1
        a: DELETE IGNORE FROM p WHERE id = 2       => 0
        a: SELECT * FROM c ORDER BY id             => (1, NULL) | (1, 1) (2, 2)
        a: SELECT * FROM p                         => (1) (2)";
    check(RepeatableRead, setup, transcript);
}

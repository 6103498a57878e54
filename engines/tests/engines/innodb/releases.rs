//! Where an older release differs. Its result comes first, and the newest release's second.

use simdb_models::target::Level::RepeatableRead;

use super::{PLAIN, check_on};

const FAMILY: &str = "
    CREATE TABLE p (id int PRIMARY KEY);
    CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);
    INSERT INTO p VALUES (1), (2);
    INSERT INTO c VALUES (7, 1);";

#[test]
fn mysql_8_checks_a_foreign_key_after_the_primary_key() {
    let transcript = "
        a: INSERT INTO c VALUES (7, 9) => error 1062 | error 1452
        a: REPLACE INTO p VALUES (1)   => 2
        a: SELECT id FROM c            => no rows | (7)";
    for old in ["mysql-8.0", "mysql-8.4"] {
        check_on(&[old, "mysql"], RepeatableRead, FAMILY, transcript);
    }
}

#[test]
fn an_upgrade_on_mariadb_10_11_waits_for_its_own_waiter() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 4 LOCK IN SHARE MODE => (0)
        b: DELETE FROM t WHERE id = 4      => error 1213 after step 4 | 1 after step 5
        a: UPDATE t SET v = 3 WHERE id = 4 => 1
        a: COMMIT";
    check_on(&["mariadb-10.11", "mariadb"], RepeatableRead, PLAIN, transcript);
}

/// The list of three is cheaper than the table once that has five rows.
#[test]
fn mariadb_10_11_scans_a_tiny_table_for_a_long_list() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id IN (2, 4, 6)        => 3
        b: SELECT v FROM t WHERE id = 8 FOR UPDATE NOWAIT  => error 1205 | (0)
        a: COMMIT
        b: INSERT INTO t VALUES (10, 0)                    => 1
        a: BEGIN
        a: UPDATE t SET v = 2 WHERE id IN (2, 4, 6)        => 3
        b: SELECT v FROM t WHERE id = 8 FOR UPDATE NOWAIT  => (0)";
    check_on(&["mariadb-10.11", "mariadb"], RepeatableRead, PLAIN, transcript);
}

#[test]
fn a_write_on_mariadb_10_11_locks_no_row_if_its_exists_fails() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM c WHERE id = 7 AND EXISTS (SELECT 1 FROM p WHERE id = 9) => 0
        b: SELECT id FROM c WHERE id = 7 FOR UPDATE NOWAIT                      => (7) | error 1205";
    check_on(&["mariadb-10.11", "mariadb"], RepeatableRead, FAMILY, transcript);
}

#[test]
fn mariadb_10_11_lets_a_with_query_name_its_columns_but_no_derived_table() {
    let transcript = "
        a: WITH x (n) AS (SELECT id FROM c) SELECT n FROM x => (7)
        a: SELECT n FROM (SELECT id FROM c) AS x (n)        => error 1064 | (7)";
    check_on(&["mariadb-10.11", "mariadb"], RepeatableRead, FAMILY, transcript);
}

//! Inserts, upserts and AUTO_INCREMENT.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::{INDEXED, PLAIN, check};

#[test]
fn a_duplicate_waits_for_the_first_insert_to_end() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO t VALUES (1, 10, 0, 0) => 1
        b: INSERT INTO t VALUES (3, 10, 0, 0) => error 1062 after step 4
        a: COMMIT";
    check(ReadCommitted, INDEXED, transcript);
}

#[test]
fn insert_ignore_keeps_the_lock_of_its_check() {
    let transcript = "
        a: BEGIN
        a: INSERT IGNORE INTO t VALUES (1, 40, 0, 0) => 0
        b: INSERT INTO t VALUES (9, 30, 0, 0)        => 1 after step 4
        a: COMMIT";
    check(ReadCommitted, INDEXED, transcript);
}

#[test]
fn on_mysql_an_upsert_locks_the_gap_of_the_row_that_it_undid() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO t VALUES (9, 20, 0, 0) ON DUPLICATE KEY UPDATE v = v + 1 => 2
        b: INSERT INTO t VALUES (10, 90, 0, 0) => 1 after step 4 | 1
        a: COMMIT";
    check(RepeatableRead, INDEXED, transcript);
}

#[test]
fn upserts_count_what_they_did() {
    let transcript = "
        a: INSERT INTO t VALUES (2, 0, 0, 7) ON DUPLICATE KEY UPDATE v = VALUES(v) => 2
        a: INSERT INTO t VALUES (2, 0, 0, 7) ON DUPLICATE KEY UPDATE v = VALUES(v) => 1
        a: REPLACE INTO t VALUES (4, 60, 0, 9) => 3
        a: SELECT id, u, v FROM t ORDER BY id  => (2, 20, 7) (4, 60, 9) (8, 80, 0)";
    check(RepeatableRead, INDEXED, transcript);
}

#[test]
fn an_update_of_the_key_goes_row_by_row() {
    let transcript = "
        a: UPDATE t SET id = id + 2                          => error 1062
        a: UPDATE t SET id = id + 2, v = id ORDER BY id DESC => 4
        a: SELECT * FROM t                                   => (4, 4) (6, 6) (8, 8) (10, 10)";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn auto_increment_values_are_never_given_back() {
    let setup = "CREATE TABLE n (id int AUTO_INCREMENT PRIMARY KEY, u int UNIQUE);";
    let transcript = "
        a: INSERT INTO n (u) VALUES (1), (2)                    => 2
        a: INSERT INTO n (u) VALUES (3), (1), (4)               => error 1062
        a: INSERT IGNORE INTO n (u) VALUES (2), (5)             => 1
        a: SELECT LAST_INSERT_ID()                              => (6)
        a: INSERT INTO n (u) SELECT u + 10 FROM n WHERE id <= 2 => 2
        a: INSERT INTO n VALUES (NULL, 20), (30, 21), (0, 22)   => 3
        a: INSERT INTO n (u) VALUES (23)                        => 1
        a: SELECT * FROM n ORDER BY id                          => (1, 1) (2, 2) (6, 5) (8, 11) (9, 12) (11, 20) (30, 21) (31, 22) (32, 23)";
    check(RepeatableRead, setup, transcript);
}

#[test]
fn keys_ignore_case() {
    let setup = "CREATE TABLE w (word varchar(9) PRIMARY KEY);";
    let transcript = "
        a: INSERT INTO w VALUES ('ash')                     => 1
        a: INSERT INTO w VALUES ('ASH')                     => error 1062
        b: BEGIN
        b: UPDATE w SET word = 'Ash'                        => 1
        a: SELECT word FROM w WHERE word = 'aSH' FOR UPDATE => (Ash) after step 6
        b: COMMIT";
    check(RepeatableRead, setup, transcript);
}

#[test]
fn an_ordered_update_locks_all_its_rows_before_it_changes_one() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 4 FOR UPDATE                 => (0)
        b: UPDATE t SET v = 1 ORDER BY id LIMIT 2                  => 2 after step 6
        c: SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED
        c: SELECT v FROM t WHERE id = 2                            => (0)
        a: COMMIT";
    check(RepeatableRead, PLAIN, transcript);
}

#[test]
fn mysql_counts_an_upsert_that_a_trigger_takes_back() {
    let setup = "
        CREATE TABLE t (id int PRIMARY KEY, v int);
        INSERT INTO t VALUES (1, 0);
        CREATE TRIGGER keep BEFORE UPDATE ON t FOR EACH ROW SET NEW.v = OLD.v;";
    let transcript = "
        a: INSERT INTO t VALUES (1, 0) ON DUPLICATE KEY UPDATE v = 5 => 2 | 1
        a: INSERT INTO t VALUES (1, 0) ON DUPLICATE KEY UPDATE v = 0 => 1";
    check(RepeatableRead, setup, transcript);
}

#[test]
fn mysql_may_skip_the_next_value_if_an_insert_has_tried_it() {
    let drawn = |engine: &str, tried: u8| {
        let setup = "
            CREATE TABLE g (id int AUTO_INCREMENT PRIMARY KEY, n int UNIQUE);
            INSERT INTO g (n) VALUES (1), (2);";
        let steps = format!(
            "a: INSERT INTO g VALUES ({tried}, 1); -- on-error continue
             b: INSERT INTO g (n) VALUES (9);
             b: SELECT LAST_INSERT_ID();"
        );
        let target = simdb_models::target::Target::resolve(engine, None).unwrap();
        let runs = crate::transcript::predict(setup, &steps, target);
        std::collections::BTreeSet::from_iter(runs.into_iter().map(|results| results[2].clone()))
    };
    assert_eq!(Vec::from_iter(drawn("mysql", 3)), ["(3)", "(4)"]);
    assert_eq!(Vec::from_iter(drawn("mysql", 4)), ["(3)"]);
    assert_eq!(Vec::from_iter(drawn("mariadb", 3)), ["(3)"]);
}

//! When subqueries and joins lock, and how much.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead, Serializable};

use super::{check, check_on};

const JOINED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    CREATE TABLE s (id int PRIMARY KEY, t_id int, v int, KEY (t_id));
    INSERT INTO t VALUES (2, 0), (4, 0), (6, 0), (8, 0);
    INSERT INTO s VALUES (1, 2, 0), (3, 4, 0), (5, 6, 0), (7, 8, 0);";

#[test]
fn insert_select_share_locks_its_source() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO s SELECT 9, id, v FROM t WHERE id = 2 => 1
        b: UPDATE t SET v = 1 WHERE id = 2                   => 1 after step 4
        a: COMMIT";
    check(RepeatableRead, JOINED, transcript);
}

#[test]
fn at_read_committed_only_a_delete_locks_its_subquery() {
    let transcript = "
        a: BEGIN
        a: UPDATE s SET v = 1 WHERE id = 1 => 1
        b: UPDATE t SET v = 1 WHERE id = (SELECT t_id FROM s WHERE id = 1) => 1
        b: DELETE FROM t WHERE id = (SELECT t_id FROM s WHERE id = 1) => 1 after step 5
        a: COMMIT";
    check(ReadCommitted, JOINED, transcript);
}

#[test]
fn a_write_locks_its_row_though_exists_is_false() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM t WHERE id = 2 AND EXISTS (SELECT 1 FROM s WHERE id = 4) => 0
        b: UPDATE t SET v = 1 WHERE id = 2 => 1 after step 4
        a: COMMIT";
    check(RepeatableRead, JOINED, transcript);
}

#[test]
fn only_mysql_tests_a_constant_subquery_before_the_row() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 2 AND NOT EXISTS (SELECT 1 FROM s WHERE t_id = 4) => 0
        b: UPDATE t SET v = 2 WHERE id = 2 => 1 | 1 after step 4
        a: COMMIT";
    check(RepeatableRead, JOINED, transcript);
}

#[test]
fn not_in_reads_only_the_value_that_it_tests() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM t WHERE id = 2 AND id NOT IN (SELECT t_id FROM s) => 0
        b: DELETE FROM s WHERE id = 7 => 1
        b: DELETE FROM s WHERE id = 1 => 1 after step 5
        a: COMMIT";
    check(RepeatableRead, JOINED, transcript);
}

#[test]
fn a_join_starts_with_the_row_that_a_constant_names() {
    let transcript = "
        a: BEGIN
        a: SELECT t.id FROM t JOIN s ON s.t_id = t.id WHERE s.id = 3 FOR UPDATE => (4)
        b: UPDATE t SET v = 1 WHERE id = 2 => 1
        b: UPDATE t SET v = 1 WHERE id = 4 => 1 after step 5
        a: COMMIT";
    check(RepeatableRead, JOINED, transcript);
}

#[test]
fn mariadb_buffers_the_first_table_of_a_left_join_without_an_index() {
    let transcript = "
        a: BEGIN
        a: UPDATE s SET v = 1 WHERE id = 1 => 1
        b: SELECT count(s.v) FROM t LEFT JOIN s ON s.v = t.id FOR UPDATE => (0) after step 5
        c: UPDATE t SET v = 1 WHERE id = 8 => 1 | 1 after step 5
        a: COMMIT";
    check(RepeatableRead, JOINED, transcript);
}

#[test]
fn a_constant_lookup_locks_though_an_earlier_one_found_nothing() {
    let transcript = "
        a: BEGIN
        a: SELECT x.v FROM t AS x, t AS y WHERE x.id = 9 AND y.id = 2 FOR UPDATE => no rows
        b: SELECT id FROM t WHERE id = 2 FOR UPDATE NOWAIT => error 3572 | error 1205";
    check(RepeatableRead, JOINED, transcript);
}

#[test]
fn mysql_looks_up_the_outer_key_before_that_of_a_joined_subquery() {
    let transcript = "
        a: BEGIN
        a: UPDATE s SET v = 1 WHERE id = 1 => 1
        b: DELETE FROM s WHERE id = 1 AND EXISTS (SELECT 1 FROM t WHERE id = 2) => 1 after step 5
        c: SELECT id FROM t WHERE id = 2 FOR UPDATE NOWAIT => (2) | error 1205
        a: COMMIT";
    check(RepeatableRead, JOINED, transcript);
}

#[test]
fn an_anti_join_locks_only_the_keys_that_it_looks_up() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM t WHERE id NOT IN (SELECT id FROM u) => 0
        b: INSERT INTO u VALUES (3, 0)                      => 1
        a: COMMIT";
    super::check_on(
        &["mysql"],
        simdb_models::target::Level::RepeatableRead,
        super::TWO,
        transcript,
    );
}

#[test]
fn a_subquery_that_computes_a_column_is_merged_into_a_left_join() {
    let transcript = "
        a: BEGIN
        a: SELECT t.id, x.one FROM t LEFT JOIN (SELECT id, 1 AS one FROM s) x ON x.id = t.id + 5 WHERE t.id IN (2, 4) => (2, 1) (4, NULL)
        b: UPDATE s SET v = 1 WHERE id = 3 => 1";
    check(Serializable, JOINED, transcript);
}

#[test]
fn mysql_reads_the_subquery_of_a_row_not_in_only_as_far_as_a_match() {
    let setup = "
        CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL);
        CREATE TABLE s (id int PRIMARY KEY, x int, y int);
        INSERT INTO t VALUES (2, 0), (4, 0);
        INSERT INTO s VALUES (1, 2, 0), (2, 4, 0), (3, 0, NULL);";
    let transcript = "
        a: BEGIN
        a: SELECT id FROM t WHERE (id, v) NOT IN (SELECT x, y FROM s) => no rows
        b: UPDATE s SET x = 0 WHERE id = 3                            => 1
        a: SELECT id FROM t WHERE (id, id) NOT IN (SELECT x, y FROM s) => (2) (4)
        a: SELECT id FROM t WHERE (v, id) NOT IN (SELECT x, y FROM s) => no rows";
    check_on(&["mysql"], Serializable, setup, transcript);
}

const UNINDEXED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    CREATE TABLE s (id int PRIMARY KEY, t_id int, v int);
    INSERT INTO t VALUES (2, 0), (4, 0);
    INSERT INTO s VALUES (1, 2, 0), (2, 4, 0), (3, 6, 0), (4, 8, 0), (5, 10, 0);";

#[test]
fn mysql_hashes_a_semi_joins_subquery_and_mariadb_buffers_its_outer_table() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: UPDATE s SET v = 1 WHERE id = 5 => 1
        b: SELECT id FROM t WHERE EXISTS (SELECT 1 FROM s WHERE s.t_id = t.id) => (2) (4) after step 6
        c: SELECT id FROM t WHERE id = 4 FOR UPDATE NOWAIT => (4) | error 1205
        a: ROLLBACK";
    check(Serializable, UNINDEXED, transcript);
}

#[test]
fn a_semi_join_ends_where_its_first_table_gives_no_row() {
    let transcript = "
        a: BEGIN
        a: SELECT id FROM t WHERE v = 9 AND EXISTS (SELECT 1 FROM s WHERE s.t_id = t.id AND s.v = 9) => no rows
        b: SELECT id FROM t WHERE id = 2 FOR UPDATE NOWAIT => (2) | error 1205
        b: SELECT id FROM s WHERE id = 1 FOR UPDATE NOWAIT => error 3572 | (1)";
    check(Serializable, UNINDEXED, transcript);
}

#[test]
fn a_subquery_stops_at_the_first_match_only_for_a_few_outer_rows() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM t WHERE id NOT IN (SELECT t_id FROM s) => 0
        b: SELECT id FROM s FOR UPDATE SKIP LOCKED            => (3) (4) (5)
        a: INSERT INTO t VALUES (6, 0), (8, 0)                => 2
        a: DELETE FROM t WHERE id NOT IN (SELECT t_id FROM s) => 0
        b: SELECT id FROM s FOR UPDATE SKIP LOCKED            => no rows";
    check(RepeatableRead, UNINDEXED, transcript);
}

#[test]
fn an_update_with_order_and_limit_scans_its_table_for_the_keys_of_a_subquery() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id IN (SELECT t_id FROM s WHERE id > 6) ORDER BY id LIMIT 1 => 1
        b: SELECT id FROM t WHERE id = 2 FOR UPDATE NOWAIT => error 3572 | error 1205";
    check(RepeatableRead, JOINED, transcript);
}

#[test]
fn mariadb_scans_a_small_table_though_an_unindexed_subquery_gives_its_keys() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM t WHERE id IN (SELECT t_id FROM s WHERE id > 1) => 1
        b: SELECT id FROM t WHERE id = 2 FOR UPDATE NOWAIT             => error 1205";
    check_on(&["mariadb"], RepeatableRead, UNINDEXED, transcript);
}

#[test]
fn an_anti_join_reads_its_subquery_only_for_an_outer_row() {
    let transcript = "
        a: BEGIN
        a: SELECT id FROM t WHERE v = 9 AND NOT EXISTS (SELECT 1 FROM s WHERE s.t_id = t.id) => no rows
        b: SELECT id FROM s WHERE id = 1 FOR UPDATE NOWAIT => (1)
        a: SELECT id FROM t WHERE NOT EXISTS (SELECT 1 FROM s WHERE s.t_id = t.id) => no rows
        b: SELECT id FROM s WHERE id = 5 FOR UPDATE NOWAIT => error 3572 | (5)";
    check(Serializable, UNINDEXED, transcript);
}

#[test]
fn mariadb_buffers_the_table_before_a_nested_join() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: UPDATE s SET v = 1 WHERE id = 1 => 1
        b: SELECT count(*) FROM t LEFT JOIN (s JOIN s o ON o.v = s.v) ON s.t_id = t.id => (10) after step 6
        c: SELECT id FROM t WHERE id = 4 FOR UPDATE NOWAIT => (4) | error 1205
        a: ROLLBACK";
    check(Serializable, UNINDEXED, transcript);
}

#[test]
fn a_row_whose_join_key_is_null_does_not_fill_mysqls_hash_table() {
    let transcript = "
        a: UPDATE s SET t_id = NULL, v = 9 WHERE id = 5 => 1
        a: BEGIN
        a: SELECT id FROM t WHERE EXISTS (SELECT 1 FROM s WHERE s.t_id = t.id AND s.v = 9) => no rows
        b: SELECT id FROM t WHERE id = 2 FOR UPDATE NOWAIT => (2) | error 1205";
    check(Serializable, UNINDEXED, transcript);
}

#[test]
fn mariadb_fills_its_join_buffer_whatever_the_limit() {
    let transcript = "
        a: BEGIN
        a: SELECT id FROM t WHERE id IN (SELECT t_id FROM s) LIMIT 1 => (2)
        b: SELECT id FROM t FOR UPDATE SKIP LOCKED                   => no rows
        b: SELECT id FROM s FOR UPDATE SKIP LOCKED                   => (2) (3) (4) (5)";
    check_on(&["mariadb"], Serializable, UNINDEXED, transcript);
}

#[test]
fn mariadb_looks_for_no_partner_of_a_row_that_already_fails_on() {
    for (on, left_free) in [
        ("t.id = s.t_id AND s.id > 1", "no rows | (2)"),
        ("t.id = 2 AND s.id > 10", "(4) | (2) (4)"),
        ("t.id > 3 AND s.id > 10", "(2)"),
        ("t.v = s.t_id AND s.id > 10", "no rows"),
    ] {
        let transcript = format!(
            "a: BEGIN
             a: SELECT count(t.v) < 9 FROM s LEFT JOIN t ON {on} => (1)
             b: SELECT id FROM t FOR UPDATE SKIP LOCKED => {left_free}"
        );
        check(Serializable, UNINDEXED, &transcript);
    }
}

//! Scenarios in which a reduction could easily lose a run.

use simdb_checker::search::{Granularity, Options};
use simdb_models::condition::Pins;
use simdb_models::target::Target;

use super::properties::{compare_without_reductions, listing};
use super::{explore_at, options, symptoms};

/// The order of the three entries decides whom each deferred check waits for, and so who deadlocks.
#[test]
fn reductions_keep_the_order_of_deferred_duplicates() {
    let text = "CREATE TABLE t (id int PRIMARY KEY, k int UNIQUE DEFERRABLE INITIALLY DEFERRED);
        CREATE TABLE w (id int PRIMARY KEY, v int);
        INSERT INTO w VALUES (1, 0);\n---
        a: BEGIN
        a: INSERT INTO t VALUES (1, 1)
        a: UPDATE w SET v = 1 WHERE id = 1
        a: ROLLBACK
        b: INSERT INTO t VALUES (2, 1)
        c: BEGIN
        c: UPDATE w SET v = 2 WHERE id = 1
        c: INSERT INTO t VALUES (3, 1)
        c: COMMIT\n";
    let case = (text.to_owned(), Target::parse("postgres").unwrap());
    assert!(compare_without_reductions(0, case, options()));
}

/// The long statement takes many moves at once, except near the rows that the other client wants.
#[test]
fn reductions_lose_nothing_in_a_long_statement() {
    let rows: Vec<String> = (1..=70).map(|id| format!("({id}, 0)")).collect();
    let text = format!(
        "CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t VALUES {};\n---
        long: UPDATE t SET v = v + 1
        short: BEGIN
        short: UPDATE t SET v = 10 WHERE id = 59
        short: SELECT v FROM t WHERE id = 58 FOR UPDATE SKIP LOCKED
        short: COMMIT\n",
        rows.join(", ")
    );
    for engine in ["postgres", "mysql"] {
        let case = (text.clone(), Target::parse(engine).unwrap());
        assert!(compare_without_reductions(0, case, listing(Granularity::Row)));
    }
}

#[test]
fn reductions_keep_a_dirty_read_of_a_row_that_changes_its_key() {
    let text = super::on_two_rows(
        "a: SELECT v FROM t WHERE id = 2\nb: UPDATE IGNORE t SET id = 2 WHERE id = 1",
    );
    let case = (text, Target::parse("mysql:read-uncommitted").unwrap());
    assert!(compare_without_reductions(0, case, options()));
}

#[test]
fn reductions_lose_nothing_where_clients_meet_indirectly() {
    let cases = [
        // The inner side of a join is listed once, for all outer rows.
        (
            "postgres",
            "CREATE TABLE p (id int PRIMARY KEY, x int);
CREATE TABLE q (id int PRIMARY KEY, x int, v int);
INSERT INTO p VALUES (1,1),(2,2),(3,3);
INSERT INTO q VALUES (1,1,0),(2,2,0),(3,3,0);
---
a: BEGIN;
a: SELECT sum(q.v) FROM p JOIN q ON q.x = p.x;
a: SELECT sum(q.v) FROM p JOIN q ON q.x = p.x;
a: COMMIT;
b: UPDATE q SET v = 1 WHERE id = 2;\n",
        ),
        // Purge hands a gap lock only to one that is checking for duplicates.
        (
            "mysql",
            "CREATE TABLE t (id int PRIMARY KEY);
CREATE TABLE u (id int PRIMARY KEY, v int);
CREATE TABLE w (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (10),(20),(30);
INSERT INTO u VALUES (1,0),(2,0);
INSERT INTO w VALUES (1,0);
---
a: DELETE FROM t WHERE id = 20;
b: BEGIN;
b: SELECT id FROM u WHERE id IN (1,2) FOR UPDATE;
b: SELECT id FROM t WHERE id = 20 FOR UPDATE;
b: INSERT INTO u VALUES (1,0),(2,0) ON DUPLICATE KEY UPDATE v = 1;
b: UPDATE w SET v = 1 WHERE id = 1;
b: COMMIT;
a: BEGIN;
a: UPDATE w SET v = 2 WHERE id = 1;
a: INSERT INTO t VALUES (25);
a: COMMIT;\n",
        ),
        // An index scan lists roots, whose values are old.
        (
            "postgres",
            "CREATE TABLE t (id int PRIMARY KEY, k int, f int);
CREATE INDEX ON t (k);
---
a: INSERT INTO t VALUES (1, 1, 0);
b: INSERT INTO t VALUES (2, 1, 0);
c: BEGIN;
c: UPDATE t SET f = 1 WHERE id = 1;
c: UPDATE t SET f = 1 WHERE id = 2;
c: SELECT id FROM t WHERE f >= 1 ORDER BY k LIMIT 1;
c: COMMIT;
c: BEGIN ISOLATION LEVEL SERIALIZABLE;
c: COMMIT;\n",
        ),
        // A commit wakes a waiter whose row has long gone, before it can time out.
        (
            "postgres",
            "CREATE TABLE t (id int PRIMARY KEY);
CREATE TABLE r (id int PRIMARY KEY);
INSERT INTO r VALUES (1);
---
b: BEGIN;
b: SAVEPOINT s;
b: SAVEPOINT s2;
b: INSERT INTO t VALUES (1);
b: RELEASE s2;
b: ROLLBACK TO s;
b: SELECT id FROM r FOR UPDATE SKIP LOCKED;
b: COMMIT;
a: SET lock_timeout = '1s';
a: BEGIN;
a: SELECT id FROM r FOR UPDATE;
a: INSERT INTO t VALUES (1);
a: COMMIT;\n",
        ),
    ];
    for (engine, text) in cases {
        let target = Target::parse(&format!("{engine}:read-committed")).unwrap();
        let pins = Pins { purge: None, timeouts: None, ..Pins::idle_server() };
        assert!(compare_without_reductions(
            0,
            (text.to_owned(), target),
            Options { pins, ..options() }
        ));
    }
}

/// A search puts off each of these waits at first.
#[test]
fn a_deadlock_is_found_though_waits_are_put_off() {
    let plain = "b: UPDATE t SET v = 1 WHERE id = 1";
    // Whoever waits for the inner savepoint goes on waiting after the row is free.
    let outlasting = "b: SAVEPOINT s\nb: SAVEPOINT s2\nb: UPDATE t SET v = 1 WHERE id = 1
        b: RELEASE s2\nb: ROLLBACK TO s";
    for locking in [plain, outlasting] {
        let text = super::on_two_rows(&format!(
            "a: BEGIN\na: UPDATE t SET v = 1 WHERE id = 2\na: UPDATE t SET v = 1 WHERE id = 1\na: COMMIT
            b: BEGIN\n{locking}\nb: UPDATE t SET v = 1 WHERE id = 2\nb: COMMIT"
        ));
        let report = explore_at(&text, Target::parse("postgres").unwrap(), &options());
        assert!(symptoms(&report).contains(&"error 40P01".to_owned()), "{locking}");
    }
}

/// Once it has waited for `a`, `b` goes on to the row's next version, and can wait for `c` there.
#[test]
fn a_locking_select_that_has_waited_can_wait_again() {
    let text = super::on_two_rows(
        "a: UPDATE t SET v = 1 WHERE id = 1
        b: BEGIN\nb: UPDATE t SET v = 1 WHERE id = 2\nb: SELECT v FROM t WHERE id = 1 FOR UPDATE\nb: COMMIT
        c: BEGIN\nc: UPDATE t SET v = 2 WHERE id = 1 AND v = 1\nc: UPDATE t SET v = 2 WHERE id = 2\nc: COMMIT",
    );
    let report = explore_at(&text, Target::parse("si").unwrap(), &options());
    assert!(symptoms(&report).contains(&"error 40P01".to_owned()));
}

/// Once both updates are in, only the heap's order tells which row comes first.
#[test]
fn an_order_that_a_scan_compares_is_not_forgotten() {
    let text = super::on_two_rows(
        "a: UPDATE t SET v = 1 WHERE id = 1\nb: UPDATE t SET v = 1 WHERE id = 2
        c: SELECT sum(v) FROM t\nc: SELECT id FROM t LIMIT 1",
    );
    assert_eq!(explore_at(&text, Target::parse("postgres").unwrap(), &options()).outcome_count, 6);
}

/// The upsert's row can lie before `b`'s own under key 15. Then `b` waits for it, and does not fail at once.
#[test]
fn reductions_keep_the_order_of_an_upserts_duplicate() {
    let text = "CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE);
INSERT INTO t VALUES (30, 130);
---
a: INSERT INTO t VALUES (15, 120) ON CONFLICT (id) DO NOTHING;
b: BEGIN;
b: UPDATE t SET id = 15 WHERE id = 30;
b: INSERT INTO t VALUES (45, 120);
b: INSERT INTO t VALUES (15, 110);
b: COMMIT;\n";
    let report = explore_at(text, Target::parse("postgres").unwrap(), &options());
    assert!(symptoms(&report).contains(&"error 40P01".to_owned()));
}

/// `c` has the gap above a record before `a` takes the record away. Then `a` can wait for `c` only after purge.
#[test]
fn purge_can_widen_a_locked_gap_before_an_entry_comes() {
    let cases = [
        ("id = 25", "DELETE FROM t WHERE id = 20", "INSERT INTO t VALUES (15, 15)"),
        ("k = 25", "UPDATE t SET k = 5 WHERE id = 20", "UPDATE t SET k = 20 WHERE id = 20"),
    ];
    for (gap, removal, entry) in cases {
        let text = format!(
            "CREATE TABLE t (id int PRIMARY KEY, k int, KEY (k));
            CREATE TABLE u (id int PRIMARY KEY);
            INSERT INTO t VALUES (10, 10), (20, 20), (30, 30);
            INSERT INTO u VALUES (1), (2);\n---
            c: BEGIN
            c: SELECT id FROM t WHERE {gap} FOR UPDATE
            c: SELECT id FROM u WHERE id = 1 FOR UPDATE
            c: SELECT id FROM u WHERE id = 2 FOR UPDATE
            c: COMMIT
            a: SELECT id FROM u WHERE id = 1 FOR UPDATE SKIP LOCKED; -- into free
            a: IF :free IS NULL THEN
            a: {removal}
            a: BEGIN
            a: SELECT id FROM u WHERE id = 2 FOR UPDATE
            a: {entry}
            a: COMMIT
            a: END IF\n"
        );
        let deadlocks = |purge| {
            let options = Options { pins: Pins { purge, ..Pins::idle_server() }, ..options() };
            let report = explore_at(&text, Target::parse("mysql").unwrap(), &options);
            symptoms(&report).contains(&"error 1213".to_owned())
        };
        assert_eq!((deadlocks(Some(false)), deadlocks(None)), (false, true), "{entry}");
    }
}

/// Only the second purge lets `c`'s lock reach the key, and `c` never ends.
#[test]
fn purge_can_widen_a_gap_that_stays_locked_to_the_end() {
    let text = "CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE u (id int PRIMARY KEY);
        INSERT INTO t VALUES (10), (20), (22), (30);
        INSERT INTO u VALUES (1);\n---
        a: INSERT INTO t VALUES (15)
        c: BEGIN
        c: SELECT id FROM t WHERE id = 25 FOR UPDATE
        c: SELECT id FROM u WHERE id = 1 FOR UPDATE
        d: SELECT id FROM u WHERE id = 1 FOR UPDATE SKIP LOCKED; -- into free
        d: DELETE FROM t WHERE id IN (20, 22); -- if :free IS NULL\n";
    let is_stuck = |purge| {
        let options = Options { pins: Pins { purge, ..Pins::idle_server() }, ..options() };
        symptoms(&explore_at(text, Target::parse("mysql").unwrap(), &options))
            .contains(&"stuck".to_owned())
    };
    assert_eq!((is_stuck(Some(false)), is_stuck(None)), (false, true));
}

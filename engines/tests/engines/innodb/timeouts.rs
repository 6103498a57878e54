//! Waits that run out. In a transcript that happens when another client sleeps for long enough.

use simdb_models::condition::Need;
use simdb_models::target::Level::RepeatableRead;

use super::{PLAIN, check, check_on, explore_on};

const OUTWAITED: &str = "
    a: BEGIN
    a: UPDATE t SET v = 1 WHERE id = 6 => 1
    b: SET innodb_lock_wait_timeout = 1
    b: BEGIN
    b: UPDATE t SET v = 2 WHERE id = 2 => 1
    b: UPDATE t SET v = 3 WHERE id > 3 => error 1205 after step 7
    a: DO SLEEP(2)";

#[test]
fn a_timeout_undoes_the_statement_and_keeps_its_locks() {
    let transcript = format!(
        "{OUTWAITED}
        b: SELECT v FROM t WHERE id < 5 => (2) (0)
        c: SELECT v FROM t WHERE id = 4 FOR UPDATE SKIP LOCKED => no rows"
    );
    check(RepeatableRead, PLAIN, &transcript);
}

#[test]
fn rollback_on_timeout_undoes_the_transaction() {
    let setup = format!("-- settings: innodb_rollback_on_timeout=on\n{PLAIN}");
    let transcript = format!(
        "{OUTWAITED}
        b: SELECT v FROM t WHERE id < 5 => (0) (0)
        b: BEGIN
        b: UPDATE t SET v = 4 WHERE id = 2                => 1
        b: SELECT v FROM t WHERE id = 6 FOR UPDATE NOWAIT => error 3572 | error 1205
        b: SELECT v FROM t WHERE id = 2                   => (4) | (0)"
    );
    check(RepeatableRead, &setup, &transcript);
}

#[test]
fn the_limit_on_a_statement_covers_only_select_on_mysql() {
    for (engine, limit, errors) in [
        ("mysql", "max_execution_time = 500", [vec!["error 3024"], vec![]]),
        ("mariadb", "max_statement_time = 0.5", [vec!["error 1969"], vec!["error 1969"]]),
    ] {
        let waiters = ["SELECT v FROM t WHERE id = 2 FOR UPDATE", "DELETE FROM t WHERE id = 2"];
        for (waiter, errors) in waiters.into_iter().zip(errors) {
            let steps = format!("a: UPDATE t SET v = 1 WHERE id = 2\nb: SET {limit}\nb: {waiter}");
            let report = explore_on(engine, RepeatableRead, (PLAIN, &steps), "");
            let found: Vec<_> = report.errors().map(|found| found.symptom.to_string()).collect();
            assert_eq!(found, errors, "{waiter} on {engine}");
            assert!(report.errors().all(|found| found.witness.trace.needs == [Need::Timeout]));
        }
    }
}

#[test]
fn a_limit_cuts_a_sleep_short() {
    let transcript = "
        a: SELECT SLEEP(-1) => error 1210
        a: SET max_execution_time = 200
        a: SELECT SLEEP(0.15), SLEEP(0.15) => (0, 1)
        a: SELECT SLEEP(0.5) FROM t        => error 3024";
    check_on(&["mysql"], RepeatableRead, PLAIN, transcript);
    let transcript = "
        a: SELECT SLEEP(-1) => (0)
        a: SET max_statement_time = 0.2
        a: SELECT SLEEP(0.5) => error 1969
        a: DO SLEEP(0.5)";
    check_on(&["mariadb"], RepeatableRead, PLAIN, transcript);
}

#[test]
fn mariadb_never_waits_under_a_limit_of_zero() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM t WHERE id = 2 => 1
        b: SET innodb_lock_wait_timeout = 0
        b: DELETE FROM t WHERE id = 2 => error 1205";
    check_on(&["mariadb"], RepeatableRead, PLAIN, transcript);
}

#[test]
fn mysql_9_6_leaves_a_cascade_half_done_and_reports_success() {
    let setup = "
        CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL);
        INSERT INTO p VALUES (1);
        INSERT INTO c VALUES (1, 1), (2, 1);";
    let transcript = "
        a: BEGIN
        a: SELECT id FROM c WHERE id = 2 FOR UPDATE => (2)
        b: SET innodb_lock_wait_timeout = 1
        b: DELETE FROM p WHERE id = 1 => 0 after step 5 | error 1205 after step 5
        a: DO SLEEP(2)
        b: SELECT p FROM c ORDER BY id => (NULL) (1) | (1) (1)
        b: SELECT id FROM p => (1)";
    check_on(&["mysql", "mysql-8.4"], RepeatableRead, setup, transcript);
}

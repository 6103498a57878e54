//! `lock_timeout`, `statement_timeout`, `transaction_timeout` and `pg_sleep`.

use simdb_checker::search::{Options, explore};
use simdb_models::profile::Server;
use simdb_models::target::Level::ReadCommitted;

use super::{ITEMS, check, target};
use crate::transcript::parse;

/// The errors that b can get, if it runs these statements and then wants a row that a holds.
fn errors_after(statements: &[&str]) -> Vec<String> {
    let before: String = statements.iter().map(|sql| format!("b: {sql};\n")).collect();
    let steps = format!(
        "a: BEGIN;
         a: UPDATE t SET v = 0 WHERE id = 1;
         {before}
         b: UPDATE t SET v = 1 WHERE id = 1;
         a: COMMIT;
         b: COMMIT;"
    );
    let options = Options { threads: 1, ..Options::default() };
    let scripts = parse(ITEMS, &steps, Server::Postgres);
    let report = explore(&scripts, target(ReadCommitted), &options).unwrap();
    report.errors().map(|found| found.symptom.to_string().replace("error ", "")).collect()
}

#[test]
fn the_shorter_limit_ends_a_wait() {
    let (lock, statement) = ("SET lock_timeout = '2s'", "SET statement_timeout = '2s'");
    assert_eq!(errors_after(&[lock]), ["55P03"]);
    assert_eq!(errors_after(&[statement]), ["57014"]);
    assert_eq!(errors_after(&[lock, "SET statement_timeout = '3s'"]), ["55P03"]);
    assert_eq!(errors_after(&[lock, statement]), ["57014"]);
    assert!(errors_after(&[lock, "SET lock_timeout = 0"]).is_empty());
    let transaction = "SET transaction_timeout = '2s'";
    assert_eq!(errors_after(&[transaction]), ["25P04"]);
    assert_eq!(errors_after(&[transaction, statement, "BEGIN", "SAVEPOINT s"]), ["25P04"]);
    assert!(errors_after(&[transaction, "RESET transaction_timeout"]).is_empty());
}

#[test]
fn a_limit_ends_with_what_set_it() {
    let (set, local) = ("SET lock_timeout = '2s'", "SET LOCAL lock_timeout = '2s'");
    for (statements, is_in_force) in [
        (&[local][..], false),
        (&["BEGIN", local], true),
        (&["BEGIN", local, "COMMIT"], false),
        (&["BEGIN", set, "COMMIT"], true),
        (&["BEGIN", set, "ROLLBACK"], false),
        (&["BEGIN", set, "SET LOCAL lock_timeout = 0", "COMMIT"], true),
        (&["BEGIN", "SAVEPOINT s", set, "ROLLBACK TO s"], false),
        (&["BEGIN", set, "SAVEPOINT s", "RESET lock_timeout", "ROLLBACK TO s"], true),
    ] {
        assert_eq!(!errors_after(statements).is_empty(), is_in_force, "{statements:?}");
    }
}

#[test]
fn a_waiter_that_times_out_leaves_its_queue_and_loses_only_its_savepoint() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 0 WHERE id = 1       => 1
        b: SET lock_timeout = '500ms'
        b: BEGIN
        b: UPDATE t SET v = 2 WHERE id = 2       => 1
        b: SAVEPOINT s
        b: UPDATE t SET v = 2 WHERE id = 1       => error 55P03 after step 9
        c: UPDATE t SET v = v + 3 WHERE id = 1   => 1 after step 12
        a: SELECT 1 FROM (SELECT pg_sleep(1)) s  => (1)
        b: ROLLBACK TO s
        b: COMMIT
        a: COMMIT
        a: SELECT v FROM t ORDER BY id           => (3) (2) (30)";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn the_sleeps_of_one_statement_add_up() {
    let transcript = "
        a: SET statement_timeout = '500ms'
        a: SELECT count(pg_sleep(0.2)) FROM t WHERE id < 3 => (2)
        a: SELECT count(pg_sleep(0.2)) FROM t              => error 57014";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_waiter_whose_transaction_times_out_loses_its_session() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 0 WHERE id = 1       => 1
        b: SELECT pg_try_advisory_lock(1)::int   => (1)
        b: SET transaction_timeout = '500ms'
        b: BEGIN
        b: UPDATE t SET v = 2 WHERE id = 2       => 1
        b: SAVEPOINT s
        b: UPDATE t SET v = 2 WHERE id = 1       => error 25P04 after step 9
        a: SELECT 1 FROM (SELECT pg_sleep(1)) s  => (1)
        a: SELECT pg_try_advisory_lock(1)::int   => (1)
        a: UPDATE t SET v = v + 1 WHERE id = 2   => 1
        a: COMMIT
        a: SELECT v FROM t ORDER BY id           => (0) (21) (30)";
    check(ReadCommitted, ITEMS, transcript);
}

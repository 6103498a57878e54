//! The server's races, what a search finds between two rows of one statement, and what it merges.

use std::collections::BTreeSet;

use simdb_checker::search::{Exploration, Granularity, Options, explore};
use simdb_models::condition::Pins;
use simdb_models::profile::Server;
use simdb_models::target::Level::{self, ReadCommitted, RepeatableRead, Serializable};

use super::{FAMILY, ITEMS, target};
use crate::transcript::{parse, predict};

/// What the step gives, in each trace of the one schedule.
fn results_of(step: usize, level: Level, steps: &str) -> Vec<String> {
    let results =
        predict(ITEMS, steps, target(level)).into_iter().map(|trace| trace[step - 1].clone());
    results.collect::<BTreeSet<_>>().into_iter().collect()
}

fn search(granularity: Granularity, level: Level, setup: &str, steps: &str) -> Exploration {
    let options =
        Options { granularity, threads: 1, pins: Pins::idle_server(), ..Options::default() };
    explore(&parse(setup, steps, Server::Postgres), target(level), &options).unwrap()
}

fn anomalies(level: Level, setup: &str, steps: &str) -> Vec<String> {
    let report = search(Granularity::Row, level, setup, steps);
    report.anomalies().map(|found| found.symptom.to_string()).collect()
}

#[test]
fn two_woken_writers_race_for_the_new_version() {
    let steps = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 1
        b: UPDATE t SET v = v * 10 WHERE id = 1
        c: UPDATE t SET v = v + 1 WHERE id = 1
        a: COMMIT
        a: SELECT v FROM t WHERE id = 1";
    assert_eq!(results_of(6, ReadCommitted, steps), ["(11)", "(20)"]);
}

#[test]
fn a_woken_writer_may_still_take_its_blocker_for_an_open_reader() {
    let steps = "
        p: BEGIN
        p: SELECT v FROM t WHERE id = 2
        r: BEGIN
        r: SELECT v FROM t WHERE id = 1 FOR UPDATE
        o: UPDATE t SET v = 0 WHERE id = 2
        p: UPDATE t SET v = 0 WHERE id = 1
        r: ROLLBACK";
    assert_eq!(results_of(6, Serializable, steps), ["1 after step 7", "error 40001 after step 7"]);
}

#[test]
fn two_lone_inserts_deadlock_only_between_their_rows() {
    let steps = "
        a: INSERT INTO t VALUES (4, 0), (5, 0)
        b: INSERT INTO t VALUES (5, 0), (4, 0)";
    assert!(search(Granularity::Row, ReadCommitted, ITEMS, steps).deadlocks());
    assert!(!search(Granularity::Statement, ReadCommitted, ITEMS, steps).deadlocks());
}

#[test]
fn two_upserts_of_one_key_neither_fail_nor_deadlock() {
    let upsert = "INSERT INTO t VALUES (4, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + 1";
    let report =
        search(Granularity::Row, ReadCommitted, ITEMS, &format!("a: {upsert}\nb: {upsert}"));
    assert!(report.errors().next().is_none() && report.anomalies().next().is_none());
}

#[test]
fn two_guarded_inserts_can_both_insert_except_under_ssi() {
    let steps = "
        a: INSERT INTO t SELECT 4, 0 WHERE NOT EXISTS (SELECT 1 FROM t WHERE v = 0)
        b: INSERT INTO t SELECT 5, 0 WHERE NOT EXISTS (SELECT 1 FROM t WHERE v = 0)";
    assert_eq!(anomalies(RepeatableRead, ITEMS, steps), ["G2"]);
    assert!(anomalies(Serializable, ITEMS, steps).is_empty());
}

#[test]
fn a_recheck_reads_the_version_that_it_tests() {
    let steps = "
        a: UPDATE t SET v = v + 1 WHERE id = 1
        b: UPDATE t SET v = v + 1 WHERE id = 1
        c: DELETE FROM t WHERE id = 1";
    assert!(anomalies(ReadCommitted, ITEMS, steps).is_empty());
}

#[test]
fn a_foreign_key_check_reads_the_key_and_nothing_else_of_the_parent() {
    let steps = "
        a: BEGIN
        a: INSERT INTO child VALUES (2, 1)
        a: UPDATE parent SET v = v + 1 WHERE id = 1
        a: COMMIT
        b: UPDATE parent SET v = v + 1 WHERE id = 1";
    assert!(anomalies(ReadCommitted, FAMILY, steps).is_empty());
}

#[test]
fn the_order_of_the_heap_tells_states_apart_where_a_scan_can_observe_it() {
    let steps = "
        a: UPDATE t SET v = 0 WHERE id = 1
        b: UPDATE t SET v = 0 WHERE id = 2
        c: SELECT id FROM t WHERE v = 0 LIMIT 1
        c: SELECT id FROM t WHERE v = 0 LIMIT 1";
    let report = search(Granularity::Statement, ReadCommitted, ITEMS, steps);
    // Nothing twice, nothing and then either row, or either row twice: never one and then the other.
    assert_eq!(report.outcome_count, 5);
}

#[test]
fn a_subquery_in_returning_reads_every_row_from_one_snapshot() {
    let steps = "
        a: INSERT INTO t VALUES (11, 0), (12, 0) RETURNING (SELECT v FROM t AS old WHERE old.id = t.id - 10)
        b: UPDATE t SET v = 7 WHERE id = 2
        b: UPDATE t SET v = 8 WHERE id = 1
        b: UPDATE t SET v = 9 WHERE id = 2";
    // The pair as it stood before or after each update, and never the first 10 beside the last 9.
    assert_eq!(search(Granularity::Row, ReadCommitted, ITEMS, steps).outcome_count, 4);
}

fn symptoms(setup: &str, steps: &str) -> Vec<String> {
    let report = search(Granularity::Row, ReadCommitted, setup, steps);
    report.found.iter().map(|found| found.symptom.to_string()).collect()
}

#[test]
fn two_inserts_can_deadlock_on_an_exclusion_constraint_and_two_upserts_cannot() {
    let setup = "CREATE TABLE stay (nights int4range, EXCLUDE USING gist (nights WITH &&));";
    let deadlocks = |clause: &str| {
        let insert = format!("INSERT INTO stay VALUES ('[1,3)') {clause}");
        symptoms(setup, &format!("a: {insert}\nb: {insert}"))
            .iter()
            .any(|one| one.contains("40P01"))
    };
    assert_eq!([deadlocks(""), deadlocks("ON CONFLICT DO NOTHING")], [true, false]);
}

#[test]
fn only_a_change_that_queues_without_a_limit_stalls_others() {
    let stalls = |change: &str| {
        let steps = format!(
            "a: BEGIN
             a: UPDATE t SET v = 0 WHERE id = 1
             a: COMMIT
             {change}
             b: UPDATE t SET v = 0 WHERE id = 2"
        );
        symptoms(ITEMS, &steps).contains(&"stall".to_owned())
    };
    assert!(stalls("m: CREATE INDEX ON t (v)"));
    assert!(!stalls("m: SET lock_timeout = '1s'\nm: CREATE INDEX ON t (v)"));
    assert!(!stalls("m: CREATE INDEX CONCURRENTLY ON t (v)"));
}

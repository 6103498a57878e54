//! Which other plans a search is offered, and what it finds under them.

use std::sync::Arc;

use simdb_checker::search::{Exploration, Options, explore};
use simdb_engines::Engine;
use simdb_models::condition::{Need, Pins, Statistics};
use simdb_models::history::Detail;
use simdb_models::profile::Server;
use simdb_models::target::Level::{self, ReadCommitted, Serializable};

use super::{FAMILY, INDEXED, ITEMS, check, target};
use crate::transcript::parse;

const NEXT: &str = "SELECT id FROM t WHERE v > 0 ORDER BY id LIMIT 1 FOR UPDATE";

const ANALYZED_WITH_ONE_ROW: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 10);
    ANALYZE t;
    INSERT INTO t VALUES (2, 20), (3, 30);";

const OWN_ROWS: &str = "
    a: BEGIN
    b: BEGIN
    a: UPDATE t SET v = 0 WHERE id = 1
    b: SELECT v FROM t WHERE id = 2
    a: SELECT v FROM t WHERE id = 3
    b: UPDATE t SET v = 0 WHERE id = 2
    a: COMMIT
    b: COMMIT";

/// What each planning needs.
fn offered(level: Level, setup: &str, steps: &str) -> Vec<String> {
    let script = &parse(setup, steps, Server::Postgres)[0];
    let program = simdb_sql::bind(script, target(level).profile).unwrap();
    let engine = Engine::new(Arc::new(program), level).unwrap();
    let name = |need: &Need| match need {
        Need::Statistics { table, statistics } => format!("{table} {}", statistics.name()),
        other => format!("{other:?}"),
    };
    let needs = |other: Engine| other.needs().iter().map(name).collect::<Vec<_>>().join(", ");
    let plannings = engine.plannings(&engine.start(Detail::Nothing).unwrap(), &Statistics::ALL);
    plannings.into_iter().map(|other| other.map_or("fresh".into(), needs)).collect()
}

fn search(pins: &str, reduce: bool, level: Level, setup: &str, steps: &str) -> Exploration {
    let pins = Pins::parse(pins).unwrap();
    let options = Options { threads: 1, pins, reduce, ..Options::default() };
    explore(&parse(setup, steps, Server::Postgres), target(level), &options).unwrap()
}

#[test]
fn a_scenario_that_cannot_tell_plans_apart_gets_one() {
    for steps in [
        OWN_ROWS,
        "a: SELECT v FROM t WHERE id > 1",
        "a: SELECT sum(v) FROM t WHERE id IN (1, 2); -- into total",
        "a: SELECT id FROM t WHERE v > 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED",
        "a: UPDATE t SET v = 0 WHERE v > 10",
    ] {
        assert_eq!(offered(ReadCommitted, ITEMS, steps), ["fresh"], "{steps}");
    }
    assert_eq!(offered(Serializable, ITEMS, "a: SELECT v FROM t WHERE id = 1"), ["fresh"]);
}

#[test]
fn each_order_of_locks_is_offered_once() {
    let steps = "a: DELETE FROM t WHERE id IN (1, 2)";
    assert_eq!(offered(ReadCommitted, ITEMS, steps), ["fresh", "t analyzed", "t large"]);
    // The entries of one key are in the order in which a bitmap gives them.
    let steps = "a: DELETE FROM t WHERE k = 7";
    assert_eq!(offered(ReadCommitted, INDEXED, steps), ["fresh", "t analyzed"]);
}

#[test]
fn a_cascade_is_planned_too_and_needs_only_its_own_table() {
    let setup = FAMILY.replace("REFERENCES parent);", "REFERENCES parent ON DELETE CASCADE);")
        + "CREATE TABLE toy (id int PRIMARY KEY, child_id int REFERENCES child ON DELETE CASCADE);
           CREATE INDEX ON toy (child_id);";
    let steps = "a: DELETE FROM parent WHERE id = 1";
    assert_eq!(offered(ReadCommitted, &setup, steps), ["fresh", "toy analyzed"]);
}

#[test]
fn a_setup_that_analyzes_rules_out_the_plans_for_a_new_table() {
    let steps = "a: DELETE FROM t WHERE id IN (1, 2)";
    assert_eq!(offered(ReadCommitted, &format!("{ITEMS} ANALYZE t;"), steps), ["fresh", "t large"]);
}

#[test]
fn a_full_page_makes_ssi_fail_transactions_that_share_no_row() {
    assert_eq!(offered(Serializable, ITEMS, OWN_ROWS), ["fresh", "t analyzed", "FullPage"]);
    let fails =
        |pins, setup| search(pins, true, Serializable, setup, OWN_ROWS).errors().count() > 0;
    let roomy = ITEMS.replace("v int);", "v int) WITH (fillfactor = 80);");
    assert!(!fails("plans=fresh", ITEMS));
    assert!(fails("plans=large", ITEMS));
    assert!(!fails("plans=large", &roomy));
}

#[test]
fn a_stale_table_runs_a_locking_subquery_again_for_each_row() {
    let transcript = format!(
        "a: BEGIN
         a: UPDATE t SET v = v + 1 WHERE id IN ({NEXT} SKIP LOCKED)     => 3
         a: UPDATE t SET v = v + 1 FROM ({NEXT}) s WHERE t.id = s.id    => 3
         a: DELETE FROM t USING ({NEXT}) s WHERE t.id = s.id            => 3
         a: ROLLBACK
         a: DELETE FROM t WHERE id IN ({NEXT})                          => 3"
    );
    check(ReadCommitted, ANALYZED_WITH_ONE_ROW, &transcript);
}

#[test]
fn a_correlated_subquery_runs_the_locking_subquery_in_its_from_again() {
    let own = format!("SELECT s.id FROM ({NEXT} SKIP LOCKED) s WHERE s.id = t.id");
    let claim = |condition: &str| format!("a: UPDATE t SET v = v + 1 WHERE {condition}");
    let exists = claim(&format!("EXISTS ({own})"));
    check(ReadCommitted, ANALYZED_WITH_ONE_ROW, &format!("{exists} => 3"));
    check(ReadCommitted, ITEMS, &format!("{exists} => 1"));
    check(ReadCommitted, ITEMS, &format!("{} => 3", claim(&format!("id = ({own})"))));
    assert!(offered(ReadCommitted, ITEMS, &exists).contains(&"t stale".to_owned()));
}

#[test]
fn a_with_query_a_scalar_and_an_array_run_once_under_every_plan() {
    let transcript = format!(
        "a: WITH n AS ({NEXT}) UPDATE t SET v = v + 1 WHERE id IN (SELECT id FROM n) => 1
         a: UPDATE t SET v = v + 1 WHERE id = ({NEXT})                               => 1
         a: UPDATE t SET v = v + 1 WHERE id = ANY (ARRAY({NEXT}))                    => 1"
    );
    check(ReadCommitted, ANALYZED_WITH_ONE_ROW, &transcript);
}

#[test]
fn a_subquery_that_runs_again_locks_no_further_than_its_match() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 0 WHERE v = 10 AND id IN (SELECT id FROM t ORDER BY id LIMIT 2 FOR UPDATE) => 1
        b: SELECT id FROM t ORDER BY id FOR UPDATE SKIP LOCKED => (2) (3)";
    check(ReadCommitted, ANALYZED_WITH_ONE_ROW, transcript);
}

#[test]
fn the_reductions_keep_every_outcome_under_each_planning() {
    let steps = "
        a: BEGIN
        a: UPDATE t SET v = v + 1 WHERE id = 1
        a: COMMIT
        b: UPDATE t SET v = v * 2 WHERE id = 2
        c: UPDATE t SET v = v + 5 WHERE id = 1";
    for pins in ["plans=analyzed", "plans=large"] {
        let outcomes = |reduce| search(pins, reduce, Serializable, ITEMS, steps).outcome_count;
        assert_eq!(outcomes(true), outcomes(false), "{pins}");
    }
}

#[test]
fn rows_that_a_limit_or_an_extreme_leaves_out_are_not_read_under_any_plan() {
    let anomalies = |pins, query: &str, [first, second]: [u8; 2]| {
        let steps = format!(
            "a: BEGIN
             a: {query}
             a: UPDATE t SET v = 1 WHERE id = {first}
             a: COMMIT
             b: BEGIN
             b: {query}
             b: UPDATE t SET v = 1 WHERE id = {second}
             b: COMMIT"
        );
        search(pins, true, ReadCommitted, INDEXED, &steps).anomalies().count()
    };
    for pins in ["plans=fresh", "plans=analyzed"] {
        assert_eq!(anomalies(pins, "SELECT v FROM t ORDER BY u LIMIT 1", [2, 3]), 0);
        assert_eq!(anomalies(pins, "SELECT v FROM t ORDER BY u LIMIT 2", [1, 2]), 1);
        assert_eq!(anomalies(pins, "SELECT max(u) FROM t", [1, 2]), 0);
        assert_eq!(anomalies(pins, "SELECT max(v) FROM t", [1, 2]), 1);
    }
}

#[test]
fn coarser_siread_locks_are_searched_wherever_a_failure_has_a_sequel() {
    let only_add_failures = |steps: &str| {
        let script = &parse(ITEMS, steps, Server::Postgres)[0];
        let program = simdb_sql::bind(script, target(Serializable).profile).unwrap();
        let engine = Engine::new(Arc::new(program), Serializable).unwrap();
        let plannings = engine.plannings(&engine.start(Detail::Nothing).unwrap(), &Statistics::ALL);
        plannings.into_iter().flatten().any(|other| other.only_adds_failures())
    };
    assert!(only_add_failures(OWN_ROWS));
    for sequel in [
        "---\nSELECT sum(v) = 30 FROM t; -- invariant both_commit",
        "a: SELECT v FROM t WHERE id = 1",
        "c: SELECT pg_advisory_lock(1)",
        "c: DELETE FROM t WHERE id IN (1, 2)",
    ] {
        assert!(!only_add_failures(&format!("{OWN_ROWS}\n{sequel}")), "{sequel}");
    }
}

//! Random uuids sort in any order, and MySQL's in the order of time.

use simdb_checker::search::{Limit, Verdict};
use simdb_models::condition::Need;

use super::{explore_pinned, needs_of_violation};

fn tickets(default: &str, rows: usize, invariant: &str) -> String {
    let inserts: String =
        (1..=rows).map(|n| format!("a: INSERT INTO ticket (n) VALUES ({n});\n")).collect();
    format!(
        "CREATE TABLE ticket (id {default} PRIMARY KEY, n int);\n---\n{inserts}---\n{invariant}; -- invariant holds\n"
    )
}

const RANDOM: &str = "uuid DEFAULT gen_random_uuid()";
const OLDEST_FIRST: &str = "SELECT n = 1 FROM ticket ORDER BY id LIMIT 1";

#[test]
fn any_random_uuid_may_be_the_least() {
    let scenario = tickets(RANDOM, 3, OLDEST_FIRST);
    let needs = needs_of_violation(&explore_pinned(&scenario, "postgres", ""));
    assert_eq!(needs, Some(vec![Need::UuidOrder]));
    assert_eq!(needs_of_violation(&explore_pinned(&scenario, "postgres", "uuids=off")), None);
}

#[test]
fn a_random_uuid_falls_on_either_side_of_a_written_one() {
    for side in ["<", ">"] {
        let invariant =
            format!("SELECT id {side} '7fffffff-0000-4000-8000-000000000000' FROM ticket");
        let report = explore_pinned(&tickets(RANDOM, 1, &invariant), "postgres", "");
        assert!(needs_of_violation(&report).is_some(), "{side}");
    }
}

#[test]
fn mysqls_uuids_ascend() {
    let scenario = tickets("char(36) DEFAULT (uuid())", 4, OLDEST_FIRST);
    assert_eq!(explore_pinned(&scenario, "mysql", "").verdict(&[]), Verdict::Clean);
}

#[test]
fn mysqls_uuid_may_fall_into_any_gap_that_is_locked() {
    for (row, missing, deadlocks) in [("e", "g", true), ("e", "a", true), ("x", "y", false)] {
        let scenario = format!(
            "CREATE TABLE t (id char(36) PRIMARY KEY, n int);
             INSERT INTO t VALUES ('{row}', 1);
             ---
             a: BEGIN;
             a: SELECT * FROM t WHERE id = '{missing}' FOR UPDATE;
             a: UPDATE t SET n = 3 WHERE id = '{row}';
             a: COMMIT;
             b: BEGIN;
             b: UPDATE t SET n = 2 WHERE id = '{row}';
             b: INSERT INTO t VALUES (UUID(), 2);
             b: COMMIT;"
        );
        assert_eq!(explore_pinned(&scenario, "mysql", "").deadlocks(), deadlocks, "{missing}");
    }
}

#[test]
fn uuids_that_nothing_sorts_have_one_order() {
    let report = explore_pinned(
        &tickets(RANDOM, 9, "SELECT count(DISTINCT id) = 9 FROM ticket"),
        "postgres",
        "",
    );
    assert_eq!((report.verdict(&[]), report.conditions), (Verdict::Clean, vec![]));
}

#[test]
fn too_many_orders_are_never_clean() {
    let scenario = tickets(RANDOM, 7, "SELECT n > 0 FROM ticket ORDER BY id LIMIT 1");
    let report = explore_pinned(&scenario, "postgres", "plans=fresh");
    assert_eq!(
        (report.verdict(&[]), report.stopped_by),
        (Verdict::Unfinished, Some(Limit::UuidOrders))
    );
}

#[test]
fn a_search_learns_how_many_uuids_a_statement_draws() {
    let search = |rows: usize, invariant: &str| {
        let fill =
            format!("---\na: INSERT INTO ticket (n) SELECT * FROM generate_series(1, {rows});\n");
        explore_pinned(
            &tickets(RANDOM, 0, invariant).replacen("---\n", &fill, 1),
            "postgres",
            "plans=fresh",
        )
    };
    assert_eq!(search(1, OLDEST_FIRST).verdict(&[]), Verdict::Clean);
    let one_order = "SELECT array_agg(n ORDER BY id) <> '{3,1,4,2}' FROM ticket";
    assert_eq!(needs_of_violation(&search(4, one_order)), Some(vec![Need::UuidOrder]));
    let many = search(50, "SELECT n > 0 FROM ticket ORDER BY id LIMIT 1");
    assert_eq!(many.stopped_by, Some(Limit::UuidOrders));
}

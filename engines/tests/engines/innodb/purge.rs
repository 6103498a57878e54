//! What changes when delete marks go away during a run.

use simdb_checker::search::{self, Options};
use simdb_models::condition::Need;
use simdb_models::target::Level::{ReadCommitted, RepeatableRead, Serializable};
use simdb_models::target::Target;

use super::{INDEXED, PLAIN, SERVERS, deadlock_needs, explore_on};
use crate::transcript::parse;

/// The entry for `k = 3` lies between the two values that `a` and `b` claim.
fn claims_beside_a_mark() -> String {
    let claim = |name: &str, id: u8, k: u8| {
        format!(
            "{name}: BEGIN\n{name}: SELECT id FROM t WHERE k = {k} FOR UPDATE\n\
             {name}: INSERT INTO t VALUES ({id}, NULL, {k}, 0)\n{name}: COMMIT\n"
        )
    };
    let (a, b) = (claim("a", 1, 2), claim("b", 3, 4));
    format!("a: UPDATE t SET k = 9 WHERE id = 4\n{a}{b}")
}

#[test]
fn purge_of_a_secondary_entry_joins_two_gaps() {
    let steps = claims_beside_a_mark();
    for server in SERVERS {
        let needs = |pins| {
            deadlock_needs(&explore_on(server.name(), RepeatableRead, (INDEXED, &steps), pins))
        };
        assert_eq!((needs(""), needs("purge=off")), (Some(vec![Need::Purge]), None));
    }
}

#[test]
fn a_read_view_holds_purge_back() {
    let steps = "a: BEGIN\na: SELECT count(*) FROM t WHERE id > 0; -- into first\n\
                 b: DELETE FROM t WHERE id = 4\nb: DELETE FROM t WHERE id = 5\n\
                 a: SELECT count(*) FROM t WHERE id > 0; -- into second\n\
                 a: UPDATE t SET v = :first - :second WHERE id = 2\na: COMMIT\n\
                 ---\nSELECT v = 0 FROM t WHERE id = 2; -- invariant repeatable";
    let report = explore_on("mysql", RepeatableRead, (PLAIN, steps), "");
    assert!(report.conditions.contains(&Need::Purge));
    assert_eq!(report.violations().count(), 0);
}

/// A scan that finds no mark has still read the deletion, and must not seem to have come before it.
#[test]
fn purge_in_the_middle_of_a_scan_is_no_anomaly() {
    let steps = "a: BEGIN\na: DELETE FROM t WHERE id = 6\na: UPDATE t SET v = 1 WHERE id = 8\na: COMMIT\n\
                 b: UPDATE t SET v = v + 2 WHERE id > 3";
    for server in SERVERS {
        let report = explore_on(server.name(), Serializable, (PLAIN, steps), "");
        assert!(report.conditions.contains(&Need::Purge));
        assert_eq!(report.anomalies().count(), 0, "on {server}");
    }
}

#[test]
fn purge_is_not_tried_where_no_lock_can_meet_a_mark() {
    for steps in [
        "a: DELETE FROM t WHERE id = 4\nb: SELECT v FROM t WHERE k = 3",
        "a: UPDATE t SET k = 2 WHERE id = 4\nb: UPDATE t SET k = 4 WHERE id = 4",
    ] {
        let report = explore_on("mysql", RepeatableRead, (INDEXED, steps), "");
        assert!(!report.conditions.contains(&Need::Purge), "{steps}");
    }
}

#[test]
fn the_reductions_lose_no_outcome_under_purge() {
    let steps = "a: DELETE FROM t WHERE id = 4\n\
                 b: INSERT INTO t VALUES (4, 1)\nc: INSERT INTO t VALUES (4, 2)";
    for server in SERVERS {
        for target in [ReadCommitted, RepeatableRead].map(|level| Target::new(server, level)) {
            let [reduced, whole] = [true, false].map(|reduce| {
                let options = Options { reduce, threads: 1, ..Options::default() };
                search::explore(&parse(PLAIN, steps, server), target, &options).unwrap()
            });
            assert_eq!(reduced.outcome_count, whole.outcome_count, "on {server}");
        }
    }
}

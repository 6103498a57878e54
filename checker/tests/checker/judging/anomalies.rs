use simdb_checker::anomaly::{Anomaly, Edges};

use super::run;

fn names_with(steps: &str, target: &str, edges: Edges) -> Vec<String> {
    let name = |anomaly: Anomaly| match anomaly.familiar {
        Some(familiar) => format!("{} ({})", anomaly.kind, familiar.name()),
        None => anomaly.kind.to_string(),
    };
    run(steps, target, edges).anomalies().unwrap().into_iter().map(name).collect()
}

fn names(steps: &str, target: &str) -> Vec<String> {
    names_with(steps, target, Edges::default())
}

const NONE: [&str; 0] = [];

#[test]
fn one_overwritten_read_is_named_by_what_the_reader_did_next() {
    let after = |then| {
        let steps = "a: BEGIN | a: SELECT v FROM t WHERE id = 1 | b: UPDATE t SET v = v + 1";
        names(&format!("{steps} | a: {then} | a: COMMIT"), "postgres")
    };
    assert_eq!(after("UPDATE t SET v = 0 WHERE id = 1"), ["G-single (lost update)"]);
    assert_eq!(after("SELECT v FROM t WHERE id = 1"), ["G-single (non-repeatable read)"]);
    assert_eq!(after("SELECT v FROM t WHERE id = 2"), ["G-single (read skew)"]);
}

#[test]
fn a_row_that_enters_a_search_is_a_phantom() {
    let search = "a: SELECT * FROM t WHERE v > 25";
    let with =
        |row| format!("a: BEGIN | {search} | b: INSERT INTO t VALUES {row} | {search} | a: COMMIT");
    assert_eq!(names(&with("(3, 30)"), "postgres"), ["G-single (phantom)"]);
    assert_eq!(names(&with("(3, 5)"), "postgres"), NONE);
}

#[test]
fn a_search_that_limit_stopped_read_only_as_far_as_it_went() {
    let with = |id| {
        format!(
            "a: BEGIN | a: SELECT * FROM t ORDER BY id LIMIT 1 | b: INSERT INTO t VALUES ({id}, 0) \
             | a: SELECT * FROM t WHERE id = {id} | a: COMMIT"
        )
    };
    for target in ["postgres", "mysql:read-committed"] {
        assert_eq!(names(&with(3), target), NONE);
        assert_eq!(names(&with(0), target), ["G-single (phantom)"]);
    }
}

#[test]
fn an_increment_that_waited_is_no_lost_update() {
    let steps = "a: BEGIN | a: UPDATE t SET v = v + 1 WHERE id = 1 | b: UPDATE t SET v = v + 1 WHERE id = 1 | a: COMMIT";
    assert_eq!(names(steps, "postgres"), NONE);
    assert_eq!(names(steps, "mysql"), NONE);
}

#[test]
fn a_dirty_read_is_named_by_what_became_of_the_version() {
    let then = |end| {
        let steps = "a: BEGIN | a: UPDATE t SET v = 11 WHERE id = 1 | b: SELECT * FROM t";
        names(&format!("{steps} | {end}"), "mysql:read-uncommitted")
    };
    assert_eq!(then("a: ROLLBACK"), ["G1a (dirty read)"]);
    assert_eq!(then("a: UPDATE t SET v = 12 WHERE id = 1 | a: COMMIT"), ["G1b (dirty read)"]);
    assert_eq!(then("a: COMMIT"), NONE);
}

#[test]
fn a_subquery_narrows_the_search_that_uses_it() {
    let claim = |id| format!("UPDATE t SET v = 0 WHERE id = (SELECT id FROM t WHERE id = {id})");
    let steps =
        format!("a: BEGIN | b: BEGIN | a: {} | b: {} | a: COMMIT | b: COMMIT", claim(1), claim(2));
    assert_eq!(names(&steps, "si"), NONE);
}

#[test]
fn the_oracle_finds_an_update_lost_between_lone_statements() {
    let steps = "a: SELECT v FROM t WHERE id = 1 -- into v | b: SELECT v FROM t WHERE id = 1 -- into v \
                 | a: UPDATE t SET v = :v + 1 WHERE id = 1 | b: UPDATE t SET v = :v + 1 WHERE id = 1";
    assert_eq!(names(steps, "ssi"), ["non-serializable"]);
    assert_eq!(names(&steps.replace(":v", "10"), "ssi"), NONE);
}

#[test]
fn a_serializable_run_can_still_break_the_order_of_time() {
    // The serial order is c, a, b, though b committed before c began.
    let steps = "a: BEGIN | a: SELECT v FROM t WHERE id = 1 | b: UPDATE t SET v = 0 WHERE id = 1 \
                 | c: SELECT v FROM t WHERE id = 2 | a: UPDATE t SET v = 0 WHERE id = 2 | a: COMMIT";
    let (process, real_time) =
        (Edges { process: true, real_time: false }, Edges { process: true, real_time: true });
    assert_eq!(names_with(steps, "si", process), NONE);
    assert_eq!(names_with(steps, "si", real_time), ["G2-item-realtime (stale read)"]);
    assert_eq!(
        names_with(&steps.replace("c:", "b:"), "si", process),
        ["G2-item-process (stale read)"]
    );
}

#[test]
fn an_update_is_lost_only_if_the_later_write_disregards_it() {
    let steps = |write: &str| {
        format!(
            "a: BEGIN | a: SELECT v FROM t WHERE id = 1 -- into v | b: UPDATE t SET v = 9 WHERE id = 1 \
             | a: {write} WHERE id = 1 | a: COMMIT"
        )
    };
    // On MySQL the first writes the 9 that is already there, and so makes no version.
    for target in ["postgres", "mysql"] {
        assert_eq!(names(&steps("UPDATE t SET v = :v - 1"), target), ["G-single (lost update)"]);
        assert_eq!(
            names(&steps("UPDATE t SET v = v - 1"), target),
            ["G-single (write after a stale read)"]
        );
    }
}

#[test]
fn a_claim_that_misses_a_new_job_is_no_phantom() {
    let claim = |name: &str| {
        format!(
            "{name}: SELECT id FROM t WHERE v > 0 ORDER BY v LIMIT 1 FOR UPDATE SKIP LOCKED -- into job \
             | {name}: UPDATE t SET v = 0 WHERE id = :job"
        )
    };
    let (a, b) = (claim("a"), claim("b"));
    let steps = format!(
        "a: BEGIN | {a} | p: INSERT INTO t VALUES (3, 5) | b: BEGIN | {b} | b: COMMIT | a: COMMIT"
    );
    assert_eq!(names(&steps, "postgres"), [""; 0]);
    // Here `a` goes on to see the work of one that saw the new job.
    let steps = format!(
        "a: BEGIN | {a} | p: INSERT INTO t VALUES (3, 5) | {b} | a: SELECT v FROM t WHERE id = 3 \
         | a: COMMIT"
    );
    let named =
        ["G-single", "G2"].map(|kind| format!("{kind} (inconsistent view under SKIP LOCKED)"));
    assert_eq!(names(&steps, "postgres"), named);
}

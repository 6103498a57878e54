use simdb_checker::client::check_assertions;
use simdb_models::target::Target;

use super::{run, written};

/// Whether each assertion holds, and then each group.
fn verdicts(steps: &str) -> Vec<bool> {
    let target = Target::parse("si").unwrap();
    let text = format!(
        "CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t VALUES (1, NULL), (2, 0);\n---\n{steps}"
    );
    let script = &written(&text, target.server())[0];
    check_assertions(script, &run(script, target).trace).iter().map(|check| check.holds()).collect()
}

#[test]
fn rows_compare_as_multisets() {
    let steps = "a: SELECT * FROM t -- assert ({2, 0}, {1, NULL})
                 a: SELECT 1 FROM t -- assert ({1})
                 a: SELECT id = 1 FROM t -- assert error or ({f}, {true})";
    assert_eq!(verdicts(steps), [true, false, true]);
}

#[test]
fn the_rest_of_a_failed_transaction_fails_and_its_commit_is_ok() {
    let steps = "a: BEGIN
                 a: SELECT 1 -- if false; assert error
                 a: SELECT 1 / v FROM t
                 a: SELECT 1 -- assert error
                 a: COMMIT -- assert ok; group closing
                 a: SELECT 1 -- assert error";
    assert_eq!(verdicts(steps), [true, true, false, false]);
}

#[test]
fn a_step_that_never_finishes_meets_nothing() {
    assert_eq!(
        verdicts("a: BEGIN\na: DELETE FROM t\nb: DELETE FROM t -- assert ok or error"),
        [false]
    );
}

#[test]
fn a_group_needs_an_error_or_one_label_for_all() {
    assert_eq!(verdicts("a: SELECT 1 -- group g\na: SELECT 1 / v FROM t -- group g"), [true]);
    let step = |value| {
        format!(
            "a: SELECT {value} -- group g; assert one => ({{1}}) or two => ({{2}}) or ({{3}})\n"
        )
    };
    assert_eq!(verdicts(&(step(1) + &step(3))), [true, true, true]);
    assert_eq!(verdicts(&(step(1) + &step(2))), [true, true, false]);
}

#[test]
fn a_value_may_be_spelt_as_monastery_prints_it() {
    let steps = "a: SELECT '2030-01-02 03:04:05.50'::timestamptz -- assert ({2030-01-02T03:04:05.5Z})
                 a: SELECT '2030-01-02 03:04:05'::timestamp -- assert ({2030-01-02T05:04:05+02:00})
                 a: SELECT '2030-01-02'::date, '03:04'::time -- assert ({2030-01-02T00:00:00Z, 0000-01-01T03:04:00Z})
                 a: SELECT 'ab'::bytea, 2000000::float8 -- assert ({ab, 2e+06})
                 a: SELECT '2030-01-02 03:04:05'::timestamp -- assert ({2030-01-02T03:04:06Z})
                 a: SELECT '2030-01-02'::date -- assert ({2030-01-02 00:00:00})";
    assert_eq!(verdicts(steps), [true, true, true, true, false, false]);
}

use simdb_checker::search::{Options, Verdict, explore};
use simdb_checker::tasks::advise::{Advice, Conclusion, Edit, advise};
use simdb_models::target::{Level, Target};
use simdb_scenarios::file;

use super::{TABLE, scenario};

/// Also checks that each fix explores clean as it is printed.
fn advice(text: &str, target: &str) -> Advice {
    let (scripts, target) = scenario(text, target);
    let advice = advise(&scripts, target, &Options::default()).unwrap();
    for fix in &advice.fixes {
        let fixed = file::parse("fixed.sql", &fix.scenario, target.server()).unwrap();
        let report =
            explore(&fixed, Target { level: fix.isolation, ..target }, &Options::default())
                .unwrap();
        assert_eq!(report.verdict(&[]), Verdict::Clean, "{}", fix.scenario);
    }
    advice
}

fn for_update(step: usize) -> Edit {
    Edit::Lock { step, exclusive: true }
}

#[test]
fn a_lost_update_is_cheapest_to_fix_with_for_update() {
    let fix = &advice("p4", "mysql").fixes[0];
    assert_eq!(fix.edits, [for_update(2), for_update(3)]);
    assert!(fix.price.waits && !fix.price.deadlock && fix.price.retry_on.is_empty());
}

#[test]
fn a_search_that_finds_nothing_locks_nothing_on_postgres() {
    let steps = "a: BEGIN | b: BEGIN | a: SELECT id FROM t WHERE v = 5 -- into x | b: SELECT id FROM t WHERE v = 5 -- into x \
                 | a: INSERT INTO t VALUES (3, 5) -- if :x IS NULL | b: INSERT INTO t VALUES (4, 5) -- if :x IS NULL \
                 | a: COMMIT | b: COMMIT";
    let [fix] = &advice(steps, "postgres").fixes[..] else { panic!("there is one fix") };
    assert_eq!(
        (fix.isolation, &fix.price.retry_on[..]),
        (Level::Serializable, &["40001".to_owned()][..])
    );
    assert!(fix.scenario.contains("retry 3") && !fix.scenario.contains("FOR UPDATE"));
}

#[test]
fn lone_statements_get_a_transaction() {
    let steps = "a: SELECT v FROM t WHERE id = 1 -- into v | b: SELECT v FROM t WHERE id = 1 -- into v \
                 | a: UPDATE t SET v = :v + 1 WHERE id = 1 | b: UPDATE t SET v = :v + 1 WHERE id = 1";
    let fix = &advice(steps, "postgres").fixes[0];
    let wraps = [Edit::Wrap(vec![0, 2]), Edit::Wrap(vec![1, 3])];
    assert_eq!(fix.edits, [wraps, [for_update(0), for_update(1)]].concat());
}

#[test]
fn a_deadlock_goes_when_writes_are_in_one_order() {
    let add = |id| format!("UPDATE t SET v = v + 1 WHERE id = {id}");
    let (one, two) = (add(1), add(2));
    let steps = format!(
        "a: BEGIN | a: {one} | a: {two} | a: COMMIT | b: BEGIN | b: {two} | b: {one} | b: COMMIT"
    );
    let fix = &advice(&steps, "mysql").fixes[0];
    assert_eq!(fix.edits, [Edit::SortWrites(vec![5, 6])]);
    assert!(!fix.price.deadlock);
}

#[test]
fn a_lower_level_can_be_the_fix() {
    let take = "SELECT v FROM t WHERE id = 1 FOR UPDATE";
    let client = |name, id| {
        format!(
            "{name}: BEGIN\n{name}: {take}\n{name}: SELECT count(*) FROM t -- into n\n\
                 {name}: INSERT INTO t VALUES ({id}, 0) -- if :n < 3\n{name}: COMMIT\n"
        )
    };
    let text = format!("{TABLE}{}{}", client("a", 3), client("b", 4));
    assert_eq!(advice(&text, "si").fixes[0].isolation, Level::ReadCommitted);
}

#[test]
fn it_says_when_there_is_nothing_to_do_or_nothing_to_be_done() {
    assert_eq!(advice("g0", "postgres").conclusion, Conclusion::NothingToFix);
    let text =
        format!("{TABLE}a: DELETE FROM t\n---\nSELECT count(*) = 2 FROM t; -- invariant kept");
    assert_eq!(advice(&text, "postgres").conclusion, Conclusion::BreaksSerially);
    assert_eq!(advice("lost-commit", "postgres").fixes.len(), 0);
}

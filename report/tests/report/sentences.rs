//! Typed results, put into words.

use serde_json::to_value;
use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::{self, Simulation};
use simdb_checker::search::Options;
use simdb_checker::surroundings::Time;
use simdb_checker::tasks::advise::advise;
use simdb_checker::trace::{CheckOptions, Model, Observation, Scope, check};
use simdb_models::trace::Trace;
use simdb_report::json;

use crate::load;

#[test]
fn a_fix_is_described_by_its_edits() {
    let first_fix = |steps: &str, engine| {
        let (scripts, target) = load(steps, engine);
        let advice = advise(&scripts, target, &Options::default()).unwrap();
        to_value(json::advice(&advice)).unwrap()["fixes"][0]["description"].take()
    };
    let lone = "a: SELECT v FROM t WHERE id = 1 -- into v | b: SELECT v FROM t WHERE id = 1 -- into v \
                | a: UPDATE t SET v = :v + 1 WHERE id = 1 | b: UPDATE t SET v = :v + 1 WHERE id = 1";
    assert_eq!(
        first_fix(lone, "postgres"),
        "use one atomic UPDATE at steps 3 and 4 in place of a read and a write"
    );
    let [one, two] = [1, 2].map(|id| format!("UPDATE t SET v = v + 1 WHERE id = {id}"));
    let opposite = format!(
        "a: BEGIN | a: {one} | a: {two} | a: COMMIT | b: BEGIN | b: {two} | b: {one} | b: COMMIT"
    );
    assert_eq!(first_fix(&opposite, "mysql"), "write in order of table and key at steps 6 and 7");
}

#[test]
fn a_new_lock_is_described_where_the_fix_takes_it() {
    let client = |name, own| {
        format!(
            "{name}: BEGIN | {name}: SELECT sum(v) FROM t | {name}: UPDATE t SET v = v + 1 WHERE id = {own} \
             | {name}: COMMIT"
        )
    };
    let (scripts, target) = load(&[client("a", 1), client("b", 2)].join(" | "), "si");
    let advice = advise(&scripts, target, &Options::default()).unwrap();
    let fixes = to_value(json::advice(&advice)).unwrap()["fixes"].take();
    let told: Vec<_> = fixes.as_array().unwrap().iter().map(|fix| &fix["description"]).collect();
    let wanted = "take the session's advisory lock before steps 1 and 5, outside the transaction, and \
                  release it after that has ended";
    assert!(told.iter().any(|one| *one == wanted), "{told:?}");
}

#[test]
fn a_difference_names_its_place_and_both_sides() {
    let steps = "a: BEGIN | a: UPDATE t SET v = 1 | b: DELETE FROM t WHERE id = 1 | a: COMMIT";
    let (scripts, target) = load(steps, "mysql");
    let simulation = Simulation::new(&scripts[0], target, Edges::default()).unwrap();
    let predicted = schedule::run(&simulation, &[]).unwrap().remove(0).trace;
    let sentence = |change: fn(&mut Trace)| {
        let (script, mut trace) = (scripts[0].clone(), predicted.clone());
        change(&mut trace);
        let (model, time) = (Model { profile: target.profile, caveats: Vec::new() }, Time::Moving);
        let observed =
            Observation { script, server: "test".into(), model, trace, time, scope: Scope::WHOLE };
        let checked = check(&observed, CheckOptions::default()).unwrap();
        to_value(json::checks(&[(observed, checked)])).unwrap()["checks"][0]["difference"].take()
    };
    assert_eq!(
        sentence(|trace| trace.steps[2].waited_until = None),
        "step 3 (b): the server gave 1 affected, and the model 1 affected after waiting for step 4"
    );
    assert_eq!(
        sentence(|trace| trace.tables.values_mut().for_each(Vec::clear)),
        "table t: the server gave no rows, and the model (2, 1)"
    );
    assert_eq!(
        sentence(|trace| trace.violated.push("x".into())),
        "the broken invariants: the server gave [x], and the model []"
    );
    assert_eq!(
        sentence(|trace| trace.order.truncate(2)),
        "the order of the steps: the server gave 1,2, and the model 1,2,3,4"
    );
}

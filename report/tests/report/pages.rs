//! What a page is given to draw.

use std::collections::HashSet;

use serde_json::Value;
use simdb_checker::search::{Options, explore};
use simdb_report::{Telling, document};

use crate::load;

fn explored(scenario: &str, engine: &str) -> Value {
    let (scripts, target) = load(scenario, engine);
    let report = explore(&scripts, target, &Options::default()).unwrap();
    let document = document::exploration(&report, &scripts, &[], Telling::Staged).unwrap();
    serde_json::to_value(document).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

const KEYS: &str = "a: BEGIN|b: BEGIN|a: INSERT INTO t VALUES (3, 0)|b: INSERT INTO t VALUES (4, 0)|\
    a: INSERT INTO t VALUES (4, 0)|b: INSERT INTO t VALUES (3, 0)|a: COMMIT|b: COMMIT";
const UPGRADE: &str = "c: CLIENTS 2|c: BEGIN|c: SELECT v FROM t WHERE id = 1 FOR SHARE|\
    c: UPDATE t SET v = 0 WHERE id = 1|c: COMMIT";

#[test]
fn each_deadlock_is_drawn_before_its_victim_and_each_wait_has_both_its_locks() {
    let cases = [KEYS, UPGRADE, "foreign-key-deadlock", "upsert-order"].into_iter();
    let cases = cases.flat_map(|it| ["postgres", "mysql", "mariadb"].map(|engine| (it, engine)));
    // PostgreSQL's foreign keys do not deadlock here, and MariaDB has no FOR SHARE.
    let left_out = [("foreign-key-deadlock", "postgres"), (UPGRADE, "mariadb")];
    for (scenario, engine) in cases.filter(|case| !left_out.contains(case)) {
        let (page, mut victims) = (explored(scenario, engine), 0);
        for exhibit in items(&page["exhibits"]) {
            let mut waits: &[Value] = &[];
            for beat in items(&exhibit["story"]["beats"]) {
                if let Some(deadlock) = beat.get("deadlock") {
                    let cycle = items(&deadlock["cycle"]);
                    for (waiter, holder) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
                        let wait = Value::from(vec![waiter.clone(), holder.clone()]);
                        assert!(waits.contains(&wait), "{scenario} on {engine}: {exhibit}");
                    }
                    victims += 1;
                }
                if let Some(scene) = beat.get("scene") {
                    waits = items(&scene["waits"]);
                    check_locks(scene);
                }
            }
        }
        assert!(victims > 0, "{scenario} on {engine}");
    }
}

fn check_locks(scene: &Value) {
    let locks = items(&scene["locks"]);
    assert_eq!(locks.iter().collect::<HashSet<_>>().len(), locks.len(), "{scene}");
    let has = |client: &Value, granted: bool| {
        let is_on_rows = |lock: &Value| !lock["lock"].as_str().unwrap().contains(" table ");
        locks.iter().any(|it| it["client"] == *client && it["granted"] == granted && is_on_rows(it))
    };
    for wait in items(&scene["waits"]) {
        assert!(has(&wait[0], false) && has(&wait[1], true), "{scene}");
    }
}

#[test]
fn the_table_of_outcomes_has_one_with_the_anomaly() {
    let (scripts, target) = load("g-single", "postgres");
    let mut report = explore(&scripts, target, &Options::default()).unwrap();
    // As when a search has more outcomes than it keeps.
    report.preview.retain(|outcome| outcome.anomalies.is_empty());
    let document = document::exploration(&report, &scripts, &[], Telling::Brief).unwrap();
    let rows = serde_json::to_value(document).unwrap()["tables"][0]["rows"].to_string();
    assert!(rows.contains("G-single"), "{rows}");
}

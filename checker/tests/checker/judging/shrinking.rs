use simdb_checker::anomaly::Edges;
use simdb_checker::search::Options;
use simdb_checker::tasks::shrink::{Shrinking, shrink};

use super::{TABLE, run, scenario};

#[test]
fn a_lost_update_among_eight_clients_shrinks_to_its_two_transactions() {
    let rows: Vec<_> = (1..=16).map(|id| format!("({id}, 0)")).collect();
    let mut text = format!(
        "CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t VALUES {};\n---\n",
        rows.join(", ")
    );
    for client in 1..=8 {
        let own = if client == 7 { 3 } else { client };
        let steps = [
            "BEGIN".to_owned(),
            format!("SELECT v FROM t WHERE id = {}", client + 8),
            format!("SELECT v FROM t WHERE id = {own} -- into v"),
            format!("UPDATE t SET v = :v + 1 WHERE id = {own}"),
            "COMMIT".to_owned(),
        ];
        text.extend(steps.map(|step| format!("c{client}: {step}\n")));
    }
    let (scripts, target) = scenario(&text, "postgres");
    let Shrinking::Shrunk(shrunk) = shrink(&scripts, target, &Options::default()).unwrap() else {
        panic!("it fails")
    };
    assert_eq!(
        (&*shrunk.symptom.to_string(), shrunk.sizes[0], shrunk.sizes[1].0),
        ("G-single", (8, 40), 2)
    );
    let text = simdb_scenarios::file::print(&shrunk.script);
    assert!(shrunk.minimal && text.contains("VALUES (3, 0);"), "{text}");
    let replayed = run(&text, "postgres", Edges::default());
    assert_eq!(replayed.anomalies().unwrap()[0].kind.to_string(), "G-single");
}

#[test]
fn a_candidate_that_fails_with_no_concurrency_is_rejected() {
    let steps =
        "a: SELECT v FROM t WHERE id = 1 -- into v\na: UPDATE t SET v = :v + 1 WHERE id = 1\n";
    let invariant = "---\nSELECT v = 12 FROM t WHERE id = 1; -- invariant both_counted";
    let (scripts, target) =
        scenario(&format!("{TABLE}{steps}{}{invariant}", steps.replace("a:", "b:")), "postgres");
    let Shrinking::Shrunk(shrunk) = shrink(&scripts, target, &Options::default()).unwrap() else {
        panic!("it fails")
    };
    assert_eq!((&*shrunk.symptom.to_string(), shrunk.sizes[1]), ("violation both_counted", (2, 4)));
}

#[test]
fn a_clean_scenario_has_nothing_to_shrink() {
    let (scripts, target) = scenario("g2-item", "ssi");
    assert!(
        matches!(shrink(&scripts, target, &Options::default()), Ok(Shrinking::NoFailure(report)) if report.complete)
    );
}

//! Reports that are printed as JSON, read back and merged.

use simdb_checker::search::{Exploration, Options, Sampling, Shard, Strategy, explore, merge};
use simdb_models::script::Fault;
use simdb_models::trace::Trace;
use simdb_report::json;

use crate::load;

fn printed(scenario: &str, engine: &str, options: &Options) -> serde_json::Value {
    let (scripts, target) = load(scenario, engine);
    serde_json::to_value(json::exploration(&explore(&scripts, target, options).unwrap(), &[]))
        .unwrap()
}

#[test]
fn an_exploration_reads_back_whole() {
    let options = Options { faults: vec![Fault::Error], max_faults: 3, ..Options::default() };
    let disjoint = "a: BEGIN | a: UPDATE t SET v = 1 WHERE id = 1 | a: COMMIT \
                    | b: BEGIN | b: UPDATE t SET v = 1 WHERE id = 2 | b: COMMIT";
    for (scenario, engine, options, field) in [
        ("doctors-on-call", "si", &Options::default(), "/violations/0"),
        ("p4", "2pl", &Options::default(), "/errors/0"),
        ("lost-commit", "mysql", &options, "/findings/0"),
        (
            "a: BEGIN -- retry 2 | a: DELETE FROM t | a: COMMIT",
            "mysql",
            &options,
            "/retries/witness/order",
        ),
        (
            "a: BEGIN | a: DELETE FROM t | b: DELETE FROM t",
            "mysql",
            &Options::default(),
            "/stuck/order",
        ),
        (disjoint, "ssi", &Options::default(), "/errors/0/witness/needs/0"),
    ] {
        let first = printed(scenario, engine, options);
        assert!(first.pointer(field).is_some(), "{scenario} has no {field}");
        let (read, deny) = json::read_exploration(first.clone()).unwrap();
        assert_eq!(serde_json::to_value(json::exploration(&read, &deny)).unwrap(), first);
    }
}

#[test]
fn shards_merge_into_the_whole_sample() {
    let shard = |name: &str| {
        let sampling = Sampling { runs: 40, shard: name.parse().unwrap(), ..Sampling::default() };
        let options = Options { strategy: Strategy::Pct, sampling, ..Options::default() };
        json::read_exploration(printed("g2-item", "mysql:read-uncommitted", &options)).unwrap().0
    };
    let summary = |report: Exploration<Trace>| {
        let symptoms: Vec<_> = report.found.into_iter().map(|found| found.symptom).collect();
        (symptoms, report.sampled.map(|sampled| (sampled.runs, sampled.odds)))
    };
    let merged = merge(["3/3", "1/3", "2/3"].map(shard).into()).unwrap();
    assert_eq!(summary(merged), summary(shard("1/1")));
    assert!(merge(["1/3", "1/3"].map(shard).into()).is_err());
    assert!(merge(["1/2", "2/3"].map(shard).into()).is_err());
    assert!(["0/2", "3/2", "2", "1/0"].iter().all(|bad| bad.parse::<Shard>().is_err()));
}

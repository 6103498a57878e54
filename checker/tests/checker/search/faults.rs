//! Retries, and faults from the file or from a search.

use simdb_checker::search::{Options, Spread, Verdict};
use simdb_models::profile::Server;
use simdb_models::script::Fault;
use simdb_models::symptom::Symptom;

use super::{explore, explore_at, on_two_rows, options, run, symptoms, target};

fn injecting(faults: &[Fault]) -> Options {
    Options { faults: faults.to_vec(), ..options() }
}

fn write_skew(attempts: u8) -> String {
    on_two_rows(&format!(
        "t: CLIENTS 2\nt: BEGIN; -- retry {attempts}\nt: SELECT sum(v) FROM t; -- into n
t: UPDATE t SET v = 1 WHERE id = :client; -- if :n = 0\nt: COMMIT;
---\nSELECT sum(v) = 1 FROM t; -- invariant one"
    ))
}

#[test]
fn a_retry_gets_a_serializable_write_skew_through() {
    let report = explore(&write_skew(3), "ssi");
    assert_eq!(symptoms(&report), ["error 40001"]);
    let retries = report.retries.unwrap();
    assert_eq!(retries.commits, Spread { least: 2, most: 2 });
    assert_eq!((retries.retries.least, retries.exhausted.most), (0, 0));
    assert!(retries.retries.most > 0);
    assert!(explore(&write_skew(1), "ssi").shows(&Symptom::Exhausted));
}

#[test]
fn a_retried_witness_replays_by_its_order() {
    let witness = explore(&write_skew(3), "ssi").found.remove(0).witness;
    assert!(witness.trace.order.len() > witness.trace.steps.len());
    assert_eq!(run(&write_skew(3), "ssi", &witness.trace.order)[0].trace, witness.trace);
}

#[test]
fn a_lost_reply_makes_a_blind_retry_apply_twice() {
    for server in Server::ALL {
        let findings = |scenario| -> Vec<String> {
            explore(scenario, server.name())
                .findings()
                .map(|found| found.symptom.to_string())
                .collect()
        };
        assert_eq!(findings("lost-commit"), ["applied-twice"]);
        assert!(findings("lost-commit-idempotent").is_empty());
        assert_eq!(findings("lost-commit-unique"), ["false-failure"]);
    }
}

#[test]
fn an_injected_fault_is_named_in_its_witness() {
    let scenario =
        on_two_rows("a: BEGIN; -- retry 3\na: UPDATE t SET v = v + 1 WHERE id = 1;\na: COMMIT;");
    let harmless = injecting(&[Fault::LostRequest, Fault::Error, Fault::Crash]);
    assert_eq!(explore_at(&scenario, target("mysql"), &harmless).verdict(&[]), Verdict::Clean);
    let report = explore_at(&scenario, target("mysql"), &injecting(&[Fault::LostReply]));
    let [fault] = &report.findings().next().unwrap().witness.trace.faults[..] else {
        panic!("one fault at most")
    };
    assert_eq!((fault.kind.as_str(), fault.step, fault.attempt), ("lost-reply", 3, 1));

    let thrice = Options { max_faults: 3, ..harmless };
    assert_eq!(explore_at(&scenario, target("mysql"), &thrice).retries.unwrap().exhausted.most, 1);
}

#[test]
fn the_faults_of_a_header_are_injected_unless_the_options_say_otherwise() {
    let steps = "a: BEGIN; -- retry 3\na: UPDATE t SET v = v + 1 WHERE id = 1;\na: COMMIT;";
    let scenario = format!("-- faults: lost-reply\n{}", on_two_rows(steps));
    let verdict = |options| explore_at(&scenario, target("mysql"), &options).verdict(&[]);
    assert_eq!(verdict(options()), Verdict::Wrong);
    assert_eq!(verdict(injecting(&[Fault::Error])), Verdict::Clean);
    assert_eq!(verdict(Options { max_faults: 0, ..options() }), Verdict::Clean);
}

#[test]
fn a_swallowed_error_is_a_false_success() {
    let scenario =
        on_two_rows("a: BEGIN;\na: UPDATE t SET v = 1; -- on-error continue\na: COMMIT;");
    let report = explore_at(&scenario, target("postgres"), &injecting(&[Fault::Error]));
    assert_eq!(symptoms(&report), ["false-success"]);
}

#[test]
fn only_a_violation_is_said_to_need_no_concurrency() {
    let scenario = on_two_rows(
        "a: BEGIN; -- retry 2\na: UPDATE t SET v = v + 1;\na: COMMIT; -- fault lost-reply\n---\n\
         SELECT max(v) = 1 FROM t; -- invariant once",
    );
    let report = explore_at(&scenario, target("postgres"), &options());
    let serial = report.found.iter().filter(|found| found.serial);
    assert_eq!(
        serial.map(|found| found.symptom.to_string()).collect::<Vec<_>>(),
        ["violation once"]
    );
    assert_eq!(report.findings().count(), 1);
}

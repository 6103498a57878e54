//! Retries, faults, and work that must be done exactly once.

use simdb_checker::search::Options;
use simdb_models::profile::Server;
use simdb_models::script::Fault;
use simdb_models::target::{Level, Target};
use simdb_models::trace::Status;
use simdb_scenarios::catalogue;

use super::{built_in, explore, explore_with, options, run, written, wrongs};

const COUNTER: &str =
    "CREATE TABLE c (id int PRIMARY KEY, n int);\nINSERT INTO c VALUES (1, 0), (2, 0);\n---\n";

fn read_committed() -> [Target; 3] {
    Server::ALL.map(|server| Target::new(server, Level::ReadCommitted))
}

/// On each server, with these faults wherever they can strike.
#[track_caller]
fn assert_wrongs(steps: &str, faults: &[Fault], expected: &[&str]) {
    for target in read_committed() {
        let scripts = written(&format!("{COUNTER}{steps}"), target.server());
        let report =
            explore_with(&scripts, target, &Options { faults: faults.to_vec(), ..options() });
        assert_eq!(wrongs(&report), expected, "on {target}");
    }
}

#[test]
fn a_lost_reply_leaves_the_stock_and_orders_that_each_lesson_says() {
    let lessons: [(_, _, _, &[&str]); 3] = [
        ("lost-commit", "8", 2, &["applied-twice"]),
        ("lost-commit-idempotent", "9", 1, &[]),
        ("lost-commit-unique", "9", 1, &["false-failure"]),
    ];
    for ((name, stock, orders, findings), target) in
        lessons.iter().flat_map(|lesson| Target::all().map(move |target| (lesson, target)))
    {
        let scripts = built_in(name, target.server());
        let tables = run(&scripts[0], target).trace.tables;
        assert_eq!(
            (tables["stock"][0][1].as_deref(), tables["orders"].len()),
            (Some(*stock), *orders)
        );
        assert_eq!(wrongs(&explore(&scripts, target)), *findings, "{name} on {target}");
    }
}

#[test]
fn banking_keeps_its_invariants_through_errors_and_crashes() {
    let options = Options { faults: vec![Fault::Error, Fault::Crash], ..options() };
    for target in Target::all().filter(|target| target.level >= Level::ReadCommitted) {
        let report = explore_with(&built_in("banking", target.server()), target, &options);
        assert_eq!(wrongs(&report), [""; 0], "on {target}");
        assert_eq!(report.retries.unwrap().commits.most, 2);
    }
}

#[test]
fn each_broken_transfer_is_seen_by_its_own_witness() {
    let variants: [(_, &[&str]); 5] = [
        ("banking-one-sided", &["violation sum_unchanged"]),
        ("banking-partial-swap", &["violation tokens_permuted"]),
        ("banking-no-swap", &[]),
        ("banking-applied-twice", &["applied-twice"]),
        ("banking-lost", &["false-success"]),
    ];
    for ((name, expected), target) in
        variants.iter().flat_map(|variant| read_committed().map(|target| (variant, target)))
    {
        assert_eq!(
            wrongs(&explore(&built_in(name, target.server()), target)),
            *expected,
            "{name} on {target}"
        );
    }
}

#[test]
fn a_serializable_write_skew_with_retries_always_commits_both() {
    let text =
        catalogue::find("doctors-on-call").unwrap().text.replace("BEGIN;", "BEGIN; -- retry 3");
    let text = text + "SELECT :alice.committed AND :bob.committed; -- invariant both_commit";
    let report = explore(&written(&text, Server::Postgres), Target::parse("ssi").unwrap());
    assert_eq!(wrongs(&report), [""; 0]);
    let retries = report.retries.unwrap();
    assert_eq!((retries.commits.least, retries.exhausted.most), (2, 0));
    assert!(retries.retries.most > 0);
}

#[test]
fn only_a_lost_reply_makes_a_retry_apply_twice() {
    let steps = "t: BEGIN -- retry 2\nt: UPDATE c SET n = n + 1\nt: COMMIT";
    assert_wrongs(steps, &[Fault::LostRequest, Fault::Error, Fault::Crash], &[]);
    assert_wrongs(steps, &[Fault::LostReply], &["applied-twice"]);
    assert_wrongs(&steps.replace("n + 1", "1"), &[Fault::LostReply], &[]);
}

#[test]
fn a_lone_write_whose_reply_is_lost_misleads_a_client_that_does_not_look() {
    assert_wrongs("t: UPDATE c SET n = 1", &[Fault::LostReply], &["false-failure"]);
    assert_wrongs("t: UPDATE c SET n = 1 -- on-error into code", &[Fault::LostReply], &[]);
    assert_wrongs("t: BEGIN\nt: SELECT n FROM c\nt: COMMIT", &[Fault::LostReply], &[]);
}

#[test]
fn a_swallowed_error_dooms_the_transaction_only_on_postgres() {
    let steps = "t: BEGIN\nt: UPDATE c SET n = 1\nt: INSERT INTO c VALUES (1, 0) -- on-error continue\nt: COMMIT";
    let found = read_committed().map(|target| {
        wrongs(&explore(&written(&format!("{COUNTER}{steps}"), target.server()), target))
    });
    assert_eq!(found, [vec!["false-success"], vec![], vec![]]);
}

#[test]
fn a_crash_fails_open_transactions_and_spares_idle_clients() {
    let steps = "a: BEGIN\nb: BEGIN\nb: UPDATE c SET n = 1\na: COMMIT -- fault crash\nb: COMMIT\nc: SELECT sum(n) FROM c";
    for target in read_committed() {
        let trace = run(&written(&format!("{COUNTER}{steps}"), target.server())[0], target).trace;
        let errors: Vec<_> = trace.steps[3..].iter().map(|step| step.error.as_deref()).collect();
        assert_eq!(errors, [Some("lost-connection"), Some("lost-connection"), None]);
        assert_eq!(trace.steps[5].rows, Some(vec![vec![Some("0".into())]]));
    }
}

#[test]
fn a_client_branches_on_an_error_code_and_uses_a_list() {
    let steps = "t: SELECT id FROM c -- into all some
                 t: SELECT id FROM c WHERE n = 9 -- into all none
                 t: INSERT INTO c VALUES (1, 0) -- on-error into code
                 t: IF :code IN ('23505', '1062') THEN
                 t:   UPDATE c SET n = 1 WHERE id IN (:some) AND id NOT IN (:none)
                 t: ELSE
                 t:   DELETE FROM c
                 t: END IF";
    for target in read_committed() {
        let trace = run(&written(&format!("{COUNTER}{steps}"), target.server())[0], target).trace;
        assert_eq!((trace.steps[3].affected, trace.steps[4].status), (Some(2), Status::Skipped));
    }
}

//! `explore` on a real server.

use std::time::Duration;

use simdb_checker::search::{Limit, Verdict};
use simdb_checker::trace::on_server::{Doubt, ServerExploration};
use simdb_models::profile::Server;
use simdb_models::symptom::Symptom;
use simdb_models::target::Level::{self, ReadCommitted, Serializable};
use simdb_recorder::explore::{Plan, explore};

use crate::servers::{DEADLOCK, Live, on_each_server};

const WHOLE: Plan = Plan {
    runs: 1000,
    time: Duration::from_secs(3600),
    seed: 0,
    outcomes: true,
    denies_anomalies: false,
};

fn explored(live: &Live, text: &str, level: Level, plan: &Plan) -> ServerExploration {
    explore(&mut live.recorder(), &[live.script(text)], (level, plan), |_| {}).unwrap()
}

/// The symptoms of a whole search, in words that hold on every server.
#[track_caller]
fn symptoms(live: &Live, text: &str, level: Level) -> Vec<String> {
    let report = explored(live, text, level, &WHOLE).exploration;
    assert!(report.complete);
    report.found.iter().map(|found| found.symptom.portable().to_string()).collect()
}

/// A column for each thing that a serial run cannot give again by itself.
fn log_table(live: &Live) -> &'static str {
    live.either(
        "CREATE TABLE log (id serial PRIMARY KEY, token uuid DEFAULT gen_random_uuid(), at timestamptz DEFAULT now(), who text);",
        "CREATE TABLE log (id int AUTO_INCREMENT PRIMARY KEY, token char(36) DEFAULT (uuid()), at datetime DEFAULT now(), who text);",
    )
}

#[test]
#[ignore = "needs real servers"]
fn a_lost_update_is_found_among_drawn_values_and_its_witness_replays() {
    on_each_server(|live| {
        let text = format!(
            "{} CREATE TABLE t (v int); INSERT INTO t VALUES (1000); INSERT INTO log (who) VALUES ('x');
            ---
            a: SELECT v FROM t -- into v
            b: SELECT v FROM t -- into v
            a: UPDATE t SET v = :v + 1
            b: UPDATE t SET v = :v + 1
            ---
            SELECT v = 1002 FROM t; -- invariant counted
            SELECT v = 0 FROM t; -- invariant never",
            log_table(live)
        );
        let report = explored(live, &text, ReadCommitted, &WHOLE).exploration;
        let found: Vec<_> =
            report.found.iter().map(|it| (it.symptom.to_string(), it.serial)).collect();
        let expected =
            [("non-serializable", false), ("violation counted", false), ("violation never", true)];
        assert_eq!(found, expected.map(|(name, serial)| (name.to_owned(), serial)));
        assert_eq!((report.states, report.outcome_count), (6, 3));
        let witness = &report.found[1].witness;
        let again = live.recorder().record(&live.script(&text), ReadCommitted, &witness.order);
        assert_eq!(again.unwrap().trace.steps, witness.steps);
    });
}

/// Where b draws the first id and a commits before b reads, only a then b explains the run.
#[test]
#[ignore = "needs real servers"]
fn sequences_clocks_and_uuids_raise_no_alarm() {
    on_each_server(|live| {
        let text = format!(
            "{} CREATE TABLE t (v int); INSERT INTO t VALUES (0);
            ---
            b: BEGIN
            b: INSERT INTO log (who) VALUES ('b')
            a: BEGIN
            a: INSERT INTO log (who) VALUES ('a')
            a: UPDATE t SET v = 1
            a: COMMIT
            b: UPDATE t SET v = v * 2
            b: SELECT id, token, at FROM log WHERE who = 'b' -- into id, token, at
            b: UPDATE log SET who = 'done' WHERE token = :token AND at = :at AND id = :id
            b: COMMIT",
            log_table(live)
        );
        let report = explored(live, &text, ReadCommitted, &Plan { runs: 4, ..WHOLE });
        assert_eq!(
            (report.exploration.found.len(), report.has_drawn_values),
            (0, true),
            "{report:?}"
        );
        assert_eq!(report.exploration.stopped_by, Some(Limit::States));
        assert_eq!(report.exploration.verdict(&[]), Verdict::Unfinished);
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_row_that_skip_locked_skips_raises_no_alarm() {
    on_each_server(|live| {
        let claim =
            "SELECT id FROM jobs WHERE owner IS NULL ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED";
        let text = format!(
            "CREATE TABLE jobs (id int PRIMARY KEY, owner text); INSERT INTO jobs VALUES (1, NULL), (2, NULL);
            ---
            a: BEGIN
            a: {claim}
            b: BEGIN
            b: {claim} -- into job
            a: ROLLBACK
            b: UPDATE jobs SET owner = 'b' WHERE id = :job
            b: COMMIT"
        );
        let report = explored(live, &text, ReadCommitted, &WHOLE).exploration;
        assert_eq!((report.verdict(&[]), report.found.len()), (Verdict::Clean, 0));
        assert!(report.outcome_count > 1);
    });
}

#[test]
#[ignore = "needs real servers"]
fn deadlocks_endless_waits_and_repeated_work_are_found() {
    on_each_server(|live| {
        assert_eq!(symptoms(live, DEADLOCK, ReadCommitted), ["deadlock"]);
        let setup = "CREATE TABLE t (v int); INSERT INTO t VALUES (0);\n---";
        let open = format!("{setup}\na: BEGIN\na: UPDATE t SET v = 1\nb: UPDATE t SET v = 2");
        assert_eq!(symptoms(live, &open, ReadCommitted), ["stuck", "open-transaction"]);
        for (change, expected) in [
            ("v + 1", &["applied-twice", "error lost-connection"][..]),
            ("1", &["error lost-connection"]),
        ] {
            let text = format!(
                "{setup}\na: BEGIN -- retry 2\na: UPDATE t SET v = {change}\na: COMMIT -- fault lost-reply"
            );
            assert_eq!(symptoms(live, &text, ReadCommitted), expected);
        }
    });
}

#[test]
#[ignore = "needs real servers"]
fn sql_that_no_model_has_is_judged_by_the_server() {
    let live = Live::take(Server::Postgres);
    let text = "CREATE TABLE desks (spot point);
        ---
        t: CLIENTS 2
        t: BEGIN
        t: INSERT INTO desks SELECT point(:client, 0) WHERE NOT EXISTS (SELECT FROM desks WHERE spot <-> point(0, 0) < 5)
        t: COMMIT";
    assert!(simdb_sql::bind(&live.script(text), live.recorder().server().model.profile).is_err());
    assert_eq!(symptoms(&live, text, ReadCommitted), ["non-serializable"]);
    assert_eq!(symptoms(&live, text, Serializable), ["error 40001"]);
}

#[test]
#[ignore = "needs real servers"]
fn what_a_serial_run_cannot_be_handed_is_neither_clean_nor_wrong() {
    let live = Live::take(Server::Postgres);
    let text = "CREATE TABLE jobs (id int); INSERT INTO jobs VALUES (1);
        ---
        t: CLIENTS 2
        t: SELECT id FROM jobs WHERE pg_try_advisory_lock(id)";
    let report = explored(&live, text, ReadCommitted, &WHOLE);
    assert!(report.exploration.shows(&Symptom::Undecided));
    assert_eq!(
        (report.doubt, report.exploration.verdict(&[])),
        (Some(Doubt::Locks), Verdict::Unfinished)
    );
}

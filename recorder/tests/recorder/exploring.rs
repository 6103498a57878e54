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
        let ddl = format!("{setup}\na: BEGIN\na: CREATE INDEX by_v ON t (v)");
        let is_postgres = live.recorder().server().engine.is_postgres();
        assert_eq!(
            symptoms(live, &ddl, ReadCommitted),
            Vec::from_iter(is_postgres.then_some("open-transaction"))
        );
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

/// A client reads a cell and writes back what `change` makes of it, while another changes it in place.
fn read_and_write_back(column: &str, start: &str, change: &str, lock: &str) -> String {
    let changed = |cell, by| change.replace("$CELL", cell).replace("$N", by);
    format!(
        "CREATE TABLE t (id int PRIMARY KEY, c {column}); INSERT INTO t VALUES (1, {start});
        ---
        a: BEGIN
        a: SELECT c FROM t {lock} -- into old
        b: UPDATE t SET c = {}
        a: UPDATE t SET c = {}
        a: COMMIT",
        changed("c", "30"),
        changed(":old", "365")
    )
}

#[test]
#[ignore = "needs real servers"]
fn a_time_in_a_cell_hides_no_lost_update() {
    let postgres = [
        ("timestamptz", "now()", "$CELL + interval '$N days'"),
        ("text", "''", "$CELL || '$N@' || now()"),
        (
            "jsonb",
            "jsonb_build_object('n', 0, 'at', now())",
            "$CELL || jsonb_build_object('n', ($CELL->>'n')::int + $N)",
        ),
    ];
    let innodb = [
        ("datetime", "now()", "$CELL + INTERVAL $N MINUTE"),
        ("bigint", "unix_timestamp()", "$CELL + $N * 1000"),
        (
            "json",
            "json_object('n', 0, 'at', now(6))",
            "json_set($CELL, '$.n', json_extract($CELL, '$.n') + $N)",
        ),
    ];
    on_each_server(|live| {
        for (column, start, change) in live.either(postgres, innodb) {
            let found = |lock| {
                symptoms(live, &read_and_write_back(column, start, change, lock), ReadCommitted)
            };
            assert_eq!(found(""), ["non-serializable"], "{column}");
            // Whole seconds as a number may be moved by less than a run takes.
            let unsure = ["undecided"].into_iter().filter(|_| column == "bigint");
            assert_eq!(found("FOR UPDATE"), Vec::from_iter(unsure), "{column}");
        }
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_time_that_is_read_twice_must_stay_the_same() {
    let text = "CREATE TABLE t (at timestamptz); INSERT INTO t VALUES (now());
        ---
        a: BEGIN
        a: SELECT at FROM t
        b: UPDATE t SET at = now()
        a: SELECT at FROM t
        a: COMMIT";
    let live = Live::take(Server::Postgres);
    assert_eq!(symptoms(&live, text, ReadCommitted), ["non-serializable"]);
    assert_eq!(symptoms(&live, text, Serializable), [""; 0]);
}

#[test]
#[ignore = "needs real servers"]
fn a_sum_with_a_random_value_is_not_called_clean() {
    let live = Live::take(Server::Postgres);
    let text = read_and_write_back("float8", "random()", "$CELL + $N", "");
    let report = explored(&live, &text, ReadCommitted, &WHOLE);
    assert_eq!(
        (report.doubt, report.exploration.verdict(&[])),
        (Some(Doubt::Blur), Verdict::Unfinished)
    );
}

/// In the file's order the heap has 1, 2, 3, which no serial run gives.
#[test]
#[ignore = "needs real servers"]
fn an_aggregate_with_no_order_raises_no_alarm() {
    on_each_server(|live| {
        let lists = live.either(
            "json_agg(t), array_agg(n), string_agg(n::text, '; ')",
            "json_arrayagg(n), group_concat(n)",
        );
        let text = |last: &str| {
            format!(
                "CREATE TABLE t (n int); CREATE TABLE kept (list text);
                ---
                a: BEGIN
                a: INSERT INTO t VALUES (1)
                b: INSERT INTO t VALUES (2)
                a: INSERT INTO t VALUES (3)
                a: COMMIT
                a: {last} FROM t"
            )
        };
        assert_eq!(symptoms(live, &text(&format!("SELECT {lists}")), ReadCommitted), [""; 0]);
        let list = live.either("json_agg(n)", "json_arrayagg(n)");
        let stored = text(&format!("INSERT INTO kept SELECT {list}"));
        assert_eq!(symptoms(live, &stored, ReadCommitted), ["undecided"]);
    });
}

/// The ROLLBACK wakes both waiters, and either may win.
#[test]
#[ignore = "needs real servers"]
fn a_race_that_goes_either_way_is_still_judged() {
    let live = Live::take(Server::Postgres);
    let text = "CREATE TABLE stays (id serial, made timestamptz DEFAULT now(), days int4range, EXCLUDE USING gist (days WITH &&));
        ---
        first: BEGIN
        first: INSERT INTO stays (days) VALUES ('[1,9)')
        a: INSERT INTO stays (days) VALUES ('[2,5)')
        b: INSERT INTO stays (days) VALUES ('[4,7)')
        first: ROLLBACK";
    for _ in 0..6 {
        let report = explored(&live, text, ReadCommitted, &Plan { runs: 1, ..WHOLE });
        assert_eq!(report.doubt, None);
        assert!(report.exploration.found.iter().all(|it| matches!(it.symptom, Symptom::Error(_))));
    }
}

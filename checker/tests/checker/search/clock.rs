//! The clock moves, and costs nothing where no statement can tell.

use std::time::Duration;

use simdb_checker::search::{Options, Premise};
use simdb_checker::surroundings::TimeLimit;
use simdb_models::condition::{Need, Pins};
use simdb_models::symptom::Symptom;

use super::{explore_at, explore_pinned, needs_of_violation, options, run, symptoms, target};

const FRESH: &str = "plans=fresh";

/// Whoever finds the seat free takes it, and later pays for it. `expired` tests the hold.
fn seat(column: &str, expired: &str) -> String {
    format!(
        "CREATE TABLE seat (id int PRIMARY KEY, held {column}, paid int NOT NULL);
        INSERT INTO seat VALUES (1, NULL, 0);
        ---
        c: CLIENTS 2;
        c: UPDATE seat SET held = {expired}) AND id = 1 AND paid = 0; -- affected mine
        c: UPDATE seat SET paid = paid + 1 WHERE id = 1; -- if :mine = 1
        ---
        SELECT paid = 1 FROM seat; -- invariant paid_once\n"
    )
}

fn pause(needs: Option<Vec<Need>>) -> u64 {
    match needs.as_deref() {
        Some([Need::Pause { microseconds, .. }]) => *microseconds,
        other => panic!("not one pause: {other:?}"),
    }
}

#[test]
fn a_lease_runs_out_however_it_is_written() {
    for (engine, column, expired, micros) in [
        (
            "postgres",
            "timestamptz",
            "now() WHERE (held IS NULL OR held < now() - interval '20 s'",
            20_000_000,
        ),
        (
            "postgres",
            "timestamptz",
            "now() WHERE (held IS NULL OR now() - held > interval '1 min'",
            60_000_000,
        ),
        (
            "postgres",
            "timestamptz",
            "now() + 3 * interval '100 ms' WHERE (held IS NULL OR held < now()",
            300_000,
        ),
        (
            "postgres",
            "bigint",
            "extract(epoch FROM now()) * 1000 WHERE (held IS NULL OR held + 500 < extract(epoch FROM now()) * 1000",
            500_000,
        ),
        (
            "mysql",
            "datetime",
            "now() WHERE (held IS NULL OR held < now() - INTERVAL 9 SECOND",
            10_000_000,
        ),
        (
            "mysql",
            "datetime",
            "now() WHERE (held IS NULL OR held <= now() - INTERVAL 9 SECOND",
            9_000_000,
        ),
        (
            "mariadb",
            "int",
            "unix_timestamp() + 30 WHERE (held IS NULL OR held < unix_timestamp()",
            31_000_000,
        ),
        (
            "mariadb",
            "datetime",
            "now() WHERE (held IS NULL OR timestampdiff(SECOND, held, now()) > 4",
            5_000_000,
        ),
    ] {
        let scenario = seat(column, expired);
        let needed = pause(needs_of_violation(&explore_pinned(&scenario, engine, FRESH)));
        assert!((micros..=micros + 1_000_000).contains(&needed), "{needed} for {expired}");
        assert_eq!(needs_of_violation(&explore_pinned(&scenario, engine, "lease=0s")), None);
    }
}

#[test]
fn a_lease_and_a_grace_period_add_up() {
    for (lease, grace, seconds) in [(20, 10, 30), (10, 10, 20), (3630, -3600, 30)] {
        let expired = format!(
            "now() + interval '{lease} s' WHERE (held IS NULL OR held < now() - interval '{grace} s'"
        );
        let report = explore_pinned(&seat("timestamptz", &expired), "postgres", FRESH);
        assert_eq!(pause(needs_of_violation(&report)), seconds * 1_000_000, "{expired}");
    }
}

#[test]
fn a_lease_that_is_extended_again_and_again_runs_out() {
    let expired = "coalesce(held, now()) + interval '5 s' WHERE (held IS NULL OR held < now()";
    assert!(
        needs_of_violation(&explore_pinned(&seat("timestamptz", expired), "postgres", FRESH))
            .is_some()
    );
}

#[test]
fn a_long_lease_is_an_assumption_until_it_is_pinned() {
    let scenario =
        seat("timestamptz", "now() WHERE (held IS NULL OR held < now() - interval '5 min'");
    let report = explore_pinned(&scenario, "postgres", FRESH);
    assert_eq!(needs_of_violation(&report), None);
    assert!(
        report.premises.contains(&Premise::Time(TimeLimit::LongLease(Duration::from_secs(300))))
    );
    assert_eq!(
        pause(needs_of_violation(&explore_pinned(&scenario, "postgres", "lease=5min"))),
        300_000_000
    );
}

#[test]
fn a_lease_that_a_row_holds_runs_out_too() {
    let scenario =
        seat("timestamptz, ttl interval", "now() WHERE (held IS NULL OR held + ttl < now()");
    let scenario = scenario.replace("(1, NULL, 0)", "(1, NULL, '45 s', 0)");
    assert_eq!(
        pause(needs_of_violation(&explore_pinned(&scenario, "postgres", FRESH))),
        60_000_000
    );
}

#[test]
fn now_is_the_start_of_the_transaction_on_postgres_and_of_the_statement_on_innodb() {
    for (engine, now, same) in [
        ("postgres", "now()", "t"),
        ("postgres", "statement_timestamp()", "f"),
        ("mysql", "now(6)", "0"),
    ] {
        let scenario = format!(
            "a: BEGIN;\na: SELECT {now}; -- into first\na: SELECT {now} = :first;\na: COMMIT;\n"
        );
        let rows = run(&scenario, engine, &[])[0].trace.steps[2].rows.clone();
        assert_eq!(rows, Some(vec![vec![Some(same.to_owned())]]), "{now} on {engine}");
    }
}

#[test]
fn a_reader_that_follows_the_time_misses_a_row_that_commits_late() {
    let scenario = "CREATE TABLE feed (id int PRIMARY KEY, at timestamptz NOT NULL DEFAULT now());
        ---
        slow: BEGIN;
        slow: INSERT INTO feed (id) VALUES (1);
        slow: COMMIT;
        fast: INSERT INTO feed (id) VALUES (2);
        poll: SELECT count(*), max(at) FROM feed; -- into seen, mark
        ---
        SELECT count(*) = :poll.seen FROM feed WHERE at <= :poll.mark; -- invariant none_missed\n";
    assert_eq!(needs_of_violation(&explore_pinned(scenario, "postgres", FRESH)), Some(vec![]));
}

#[test]
fn a_time_is_a_good_version_number_only_with_its_microseconds() {
    let scenario = |column: &str, now: &str| {
        format!(
            "CREATE TABLE page (id int PRIMARY KEY, hits int, saved {column});
            INSERT INTO page VALUES (1, 0, {now});
            ---
            c: CLIENTS 2;
            c: SELECT hits, saved FROM page WHERE id = 1; -- into hits, saved
            c: UPDATE page SET hits = :hits + 1, saved = {now} WHERE id = 1 AND saved = :saved; -- affected won
            ---
            SELECT hits = :c1.won + :c2.won FROM page; -- invariant counted\n"
        )
    };
    for (engine, column, now, breaks) in [
        ("mysql", "datetime(6)", "now(6)", false),
        ("mysql", "datetime(6)", "now()", true),
        ("postgres", "timestamp", "now()", false),
        ("postgres", "timestamp(3)", "now()", true),
    ] {
        let report = explore_pinned(&scenario(column, now), engine, FRESH);
        assert_eq!(needs_of_violation(&report), breaks.then(Vec::new), "{column}, {now}");
    }
}

#[test]
fn touching_a_row_conflicts_only_once_the_second_has_changed() {
    let scenario = "CREATE TABLE cart (id int PRIMARY KEY, touched datetime);
        INSERT INTO cart VALUES (1, now());
        ---
        c: CLIENTS 2;
        c: BEGIN;
        c: SELECT id FROM cart WHERE id = 1;
        c: UPDATE cart SET touched = now() WHERE id = 1;
        c: COMMIT;\n";
    let report = explore_pinned(scenario, "mariadb", FRESH);
    let conflict = report.find(&Symptom::Error("1020".into())).unwrap();
    assert_eq!(pause(Some(conflict.witness.trace.needs.clone())), 1_000_000);
}

#[test]
fn a_time_that_is_only_stored_costs_no_state() {
    let states = |stamp: &str| {
        let scenario = format!(
            "CREATE TABLE log (id int PRIMARY KEY, n int, at timestamp DEFAULT {stamp});
            INSERT INTO log (id, n) VALUES (0, 0);
            ---
            c: CLIENTS 3;
            c: INSERT INTO log (id) VALUES (:client);
            c: UPDATE log SET n = n + 1, at = {stamp} WHERE id = 0;\n"
        );
        ["postgres", "mysql"].map(|engine| explore_pinned(&scenario, engine, "").states)
    };
    assert_eq!(states("now()"), states("'2020-02-02'"));
}

#[test]
fn the_reductions_keep_every_order_of_readings() {
    let scenario = "CREATE TABLE a (id int PRIMARY KEY, at timestamptz);
        CREATE TABLE b (id int PRIMARY KEY, at timestamptz);
        INSERT INTO a VALUES (1, NULL);
        INSERT INTO b VALUES (1, NULL);
        ---
        one: BEGIN;
        one: UPDATE a SET at = now() WHERE id = 1;
        one: COMMIT;
        two: UPDATE b SET at = now() WHERE id = 1;
        ---
        SELECT (SELECT at FROM a WHERE id = 1) < (SELECT at FROM b WHERE id = 1); -- invariant one_first
        SELECT (SELECT at FROM a WHERE id = 1) > (SELECT at FROM b WHERE id = 1); -- invariant two_first\n";
    for reduce in [true, false] {
        let options = Options { reduce, pins: Pins::default(), ..options() };
        let found = symptoms(&explore_at(scenario, target("postgres"), &options));
        assert_eq!(found, ["violation one_first", "violation two_first"]);
    }
}

#[test]
fn a_check_reads_the_same_clock_as_its_row() {
    let scenario = "CREATE TABLE e (id int PRIMARY KEY, at timestamptz CHECK (at <= now()));
        ---
        a: INSERT INTO e VALUES (1, now());
        a: INSERT INTO e VALUES (2, now() + interval '1 hour');\n";
    let errors = run(scenario, "postgres", &[])[0]
        .trace
        .steps
        .iter()
        .map(|step| step.error.clone())
        .collect::<Vec<_>>();
    assert_eq!(errors, [None, Some("23514".to_owned())]);
}

#[test]
fn a_date_that_has_passed_lies_before_the_clock() {
    let scenario = "a: SELECT now() > '2020-01-01', now() < '2999-01-01';\n";
    let rows = run(scenario, "mysql", &[])[0].trace.steps[0].rows.clone();
    assert_eq!(rows, Some(vec![vec![Some("1".to_owned()); 2]]));
}

#[test]
fn outcomes_that_differ_only_in_their_times_are_one() {
    let scenario =
        seat("timestamptz", "now() WHERE (held IS NULL OR held < now() - interval '20 s'");
    let report = explore_pinned(&scenario, "postgres", FRESH);
    // Either client pays alone, or both do.
    assert_eq!(report.outcome_count, 3);
    assert!(!report.premises.iter().any(|premise| matches!(premise, Premise::Time(_))));
}

#[test]
fn only_a_time_that_is_read_after_the_wait_follows_the_order_of_the_writes() {
    let scenario = |now: &str| {
        format!(
            "CREATE TABLE doc (id int PRIMARY KEY, earlier timestamp(6) NULL, later timestamp(6) NULL);
            INSERT INTO doc VALUES (1, NULL, NULL);
            ---
            c: CLIENTS 2;
            c: UPDATE doc SET earlier = later, later = {now} WHERE id = 1;
            ---
            SELECT earlier < later FROM doc; -- invariant forwards\n"
        )
    };
    for (engine, now, breaks) in [
        ("postgres", "statement_timestamp()", true),
        ("postgres", "clock_timestamp()", false),
        ("mysql", "now(6)", true),
        ("mysql", "sysdate(6)", false),
    ] {
        let report = explore_pinned(&scenario(now), engine, FRESH);
        assert_eq!(
            symptoms(&report),
            Vec::from_iter(breaks.then_some("violation forwards")),
            "{now}"
        );
    }
}

//! What a real server does not keep still: its clock, its uuids, its timeouts, and its plans.

use simdb_checker::trace::verification::{Agreement, Regime};
use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::verify::{Plan, verify};

use crate::servers::{Live, on_each_server, results};

#[test]
#[ignore = "needs real servers"]
fn the_clock_moves_on_the_server_as_in_the_model() {
    on_each_server(|live| {
        let (time, now) = live.either(("timestamptz", "now()"), ("datetime(6)", "now(6)"));
        let text = format!(
            "CREATE TABLE t (id int PRIMARY KEY, at {time} DEFAULT {now});
             INSERT INTO t (id) VALUES (1);
             ---
             a: BEGIN
             b: INSERT INTO t (id) VALUES (2)
             a: INSERT INTO t (id) VALUES (3)
             a: COMMIT
             b: SELECT id FROM t WHERE at < {now} ORDER BY at
             b: SELECT {now}, CURRENT_DATE"
        );
        assert_eq!(results(&live.record(&text).unwrap())[4], live.either("1 3 2", "1 2 3"));
        live.assert_agrees(&text, Plan { races: 3, ..Plan::default() });
    });
}

#[test]
#[ignore = "needs real servers"]
fn random_uuids_agree_in_whichever_order_they_fall() {
    let text = "CREATE TABLE t (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), n int);
        INSERT INTO t (n) VALUES (1), (2);
        ---
        a: INSERT INTO t (n) VALUES (3)
        b: SELECT n, id FROM t ORDER BY id";
    let live = Live::take(Server::Postgres);
    for _ in 0..5 {
        live.assert_agrees(text, Plan { races: 2, ..Plan::default() });
    }
}

#[test]
#[ignore = "needs real servers"]
fn a_wait_times_out_while_another_step_sleeps() {
    on_each_server(|live| {
        let (limit, sleep) = live.either(
            ("lock_timeout = '1s'", "pg_sleep(1.5)"),
            ("innodb_lock_wait_timeout = 1", "SLEEP(2.5)"),
        );
        let text = format!(
            "CREATE TABLE t (id int PRIMARY KEY, v int);
             INSERT INTO t VALUES (1, 0);
             ---
             a: BEGIN
             a: UPDATE t SET v = 1 WHERE id = 1
             b: SET {limit}
             b: UPDATE t SET v = 2 WHERE id = 1
             a: SELECT {sleep}
             a: COMMIT
             ---
             SELECT v = 1 FROM t; -- invariant b_gave_up"
        );
        live.assert_agrees(&text, Plan::default());
        let trace = live.record(&text).unwrap();
        assert_eq!(
            (&*results(&trace)[3], trace.steps[3].waited_until),
            (live.either("55P03", "1205"), Some(5))
        );
    });
}

#[test]
#[ignore = "needs real servers"]
fn padding_shows_in_no_result_table_or_invariant() {
    on_each_server(|live| {
        let setup = "CREATE TABLE team (id int PRIMARY KEY, name varchar(9) NOT NULL UNIQUE, founded date NOT NULL);
            CREATE TABLE player (id int PRIMARY KEY, team int NOT NULL, goals smallint NOT NULL CHECK (goals >= 0),
                FOREIGN KEY (team) REFERENCES team (id));
            INSERT INTO team VALUES (1, 'reds', '1999-05-01');
            INSERT INTO player VALUES (1, 1, 0);";
        let plan = Plan { regime: Regime::Padded(2000), races: 1, ..Plan::default() };
        live.assert_agrees(
            &format!(
                "{setup}\n---
                a: UPDATE player SET goals = goals + 1 WHERE id < 5
                b: SELECT * FROM team WHERE id > 0
                ---
                SELECT count(*) = 1 FROM player; -- invariant one_player"
            ),
            plan,
        );
        let whole = live.script(&format!("{setup}\n---\na: SELECT * FROM team, player"));
        let case = verify(&mut live.recorder(), &whole, Level::ReadCommitted, plan).unwrap();
        assert_eq!((case.agreement, case.schedules), (Agreement::Skipped, 0));
    });
}

/// In a small table both ranges end at the supremum, which blocks only inserts.
#[test]
#[ignore = "needs real servers"]
fn what_only_a_large_table_does_is_among_the_outcomes() {
    let text = "CREATE TABLE t (id int PRIMARY KEY, k int NOT NULL, v int, KEY (k));
        INSERT INTO t VALUES (1, 1, 0), (2, 2, 0);
        ---
        a: BEGIN
        a: SELECT * FROM t WHERE k BETWEEN 5 AND 6 FOR UPDATE
        b: SELECT * FROM t WHERE k BETWEEN 7 AND 8 FOR UPDATE NOWAIT
        a: COMMIT";
    let live = Live::take(Server::Mysql);
    assert_eq!(results(&live.record(text).unwrap())[2], "");
    live.assert_agrees(text, Plan { regime: Regime::Padded(2000), ..Plan::default() });
}

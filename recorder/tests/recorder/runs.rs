//! What a recording holds: waits, variables, retries and faults.

use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::Error;

use crate::servers::{Live, assert_deadlock, cells, on_each_server, on_server, results};

#[test]
#[ignore = "needs real servers"]
fn a_deadlock_has_the_same_victim_every_time() {
    on_each_server(|live| {
        let mut recorder = live.recorder();
        assert_eq!(recorder.server().engine, live.server);
        assert_eq!(recorder.server().notes, [""; 0]);
        (0..20).for_each(|_| assert_deadlock(live, &mut recorder));
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_slow_statement_is_not_taken_to_wait() {
    on_each_server(|live| {
        let sleep = live.either("pg_sleep", "sleep");
        let trace = live.record(&format!("a: SELECT {sleep}(0.5)\nb: SELECT 1")).unwrap();
        assert_eq!(trace.steps[0].waited_until, None);
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_hidden_cycle_is_not_watched_until_a_wait_runs_out() {
    on_server(Server::Mysql, |live| {
        let scenario = "
            CREATE TABLE t (id int PRIMARY KEY, v int);
            INSERT INTO t VALUES (40, 0);
            ---
            a: BEGIN
            a: SELECT * FROM t WHERE id < 35 FOR UPDATE
            b: UPDATE t SET id = 15 WHERE id = 40
            c: SET innodb_lock_wait_timeout = 1
            c: BEGIN
            c: UPDATE t SET v = 1 WHERE id = 10
            c: UPDATE t SET id = 35 WHERE id = 40";
        let trace = live.recorder().record(&live.script(scenario), Level::RepeatableRead, &[]);
        assert_eq!(results(&trace.unwrap().trace)[6], "stuck");
    });
}

#[test]
#[ignore = "needs real servers"]
fn ddl_that_cannot_be_cancelled_ends_once_the_others_have_rolled_back() {
    on_server(Server::Mariadb, |live| {
        let scenario = "
            CREATE TABLE t (id int PRIMARY KEY, v int);
            CREATE TABLE m (id int PRIMARY KEY, t_id int, FOREIGN KEY (t_id) REFERENCES t (id));
            INSERT INTO t VALUES (1, 1);
            ---
            a: BEGIN
            a: SELECT * FROM m FOR UPDATE
            b: ALTER TABLE t ADD CONSTRAINT small CHECK (v < 100)";
        assert_eq!(results(&live.record(scenario).unwrap())[2], "stuck");
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_cycle_among_names_has_the_same_victim_in_every_run() {
    on_server(Server::Mariadb, |live| {
        let script = live.script(
            "CREATE TABLE t (id int PRIMARY KEY);
            CREATE TABLE u (id int PRIMARY KEY);
            ---
            a: BEGIN
            a: DELETE FROM t
            b: LOCK TABLES t READ, u READ
            c: ALTER TABLE u FORCE
            a: COMMIT",
        );
        let mut recorder = live.recorder();
        for _ in 0..3 {
            let run = recorder.record(&script, Level::RepeatableRead, &[]).unwrap();
            assert_eq!(results(&run.trace)[3], "ok");
        }
    });
}

#[test]
#[ignore = "needs real servers"]
fn stuck_statements_commit_nothing() {
    on_each_server(|live| {
        let trace = live
            .record(
                "
            CREATE TABLE t (id int PRIMARY KEY, v int);
            INSERT INTO t VALUES (1, 0), (2, 0);
            ---
            a: BEGIN
            b: BEGIN
            a: UPDATE t SET v = 1 WHERE id = 1
            b: UPDATE t SET v = 2 WHERE id = 2
            c: UPDATE t SET v = 3 WHERE id = 2
            b: UPDATE t SET v = 2 WHERE id = 1
            b: COMMIT",
            )
            .unwrap();
        assert_eq!(results(&trace)[4..], ["stuck", "stuck", "notrun"]);
        assert_eq!(cells(&trace.tables["t"]), "1 0 2 0");
    });
}

#[test]
#[ignore = "needs real servers"]
fn variables_keep_their_type_and_stay_values() {
    on_each_server(|live| {
        let hostile = live.either(r"'\''; DROP TABLE t; --'", r"'\\''; DROP TABLE t; --'");
        let trace = live.record(&format!("
            CREATE TABLE t (id int, digits varchar(9), note varchar(40), day date, price decimal(5, 2));
            INSERT INTO t VALUES (-1, '007', {hostile}, '2024-02-29', 1.50);
            ---
            a: SELECT * FROM t -- into id, digits, note, day, price
            a: SELECT 1-:id, :digits, :note, extract(month FROM :day), :price * 2
            a: SELECT id FROM t WHERE id > 0 -- into all none
            a: SELECT id FROM t -- into all some
            a: SELECT count(*) FROM t WHERE id NOT IN (:none) AND id IN (:some) -- into n
            a: SELECT id FROM t WHERE id IN (:none) LIMIT :n -- into id
            a: SELECT 1 -- if :id IS NOT NULL")).unwrap();
        let results = results(&trace);
        assert_eq!(results[1], r"2 007 \'; DROP TABLE t; -- 2 3.00");
        assert_eq!(results[4..], ["1", "", "skipped"]);
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_lost_reply_commits_and_a_lost_request_does_not() {
    on_each_server(|live| {
        let mut recorder = live.recorder();
        for (fault, total) in [("lost-reply", "2"), ("lost-request", "1"), ("error", "1")] {
            let script = live.script(&format!(
                "
                CREATE TABLE t (v int);
                INSERT INTO t VALUES (0);
                ---
                a: BEGIN -- retry 2
                a: UPDATE t SET v = v + 1
                a: COMMIT -- fault {fault}"
            ));
            let trace = recorder.record(&script, Level::ReadCommitted, &[]).unwrap().trace;
            assert_eq!(trace.order, [1, 2, 3, 1, 2, 3]);
            assert_eq!(
                (trace.steps[2].attempt, cells(&trace.tables["t"]).as_str()),
                (Some(2), total)
            );
        }
    });
}

#[test]
#[ignore = "needs real servers"]
fn only_a_blind_retry_places_the_order_twice() {
    on_each_server(|live| {
        let mut recorder = live.recorder();
        let duplicate = Some(live.either("23505", "1062"));
        for (name, stock, orders, error) in [
            ("lost-commit", "1 8", 2, None),
            ("lost-commit-idempotent", "1 9", 1, None),
            ("lost-commit-unique", "1 9", 1, duplicate),
        ] {
            let trace = recorder
                .record(&live.built_in(name), Level::default_on(live.server), &[])
                .unwrap()
                .trace;
            assert_eq!(
                (cells(&trace.tables["stock"]).as_str(), trace.tables["orders"].len()),
                (stock, orders)
            );
            assert_eq!(trace.steps.iter().find_map(|step| step.error.as_deref()), error);
        }
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_crash_is_for_the_models_only() {
    let refusal =
        Live::take(Server::Postgres).record("a: BEGIN\na: COMMIT -- fault crash").unwrap_err();
    assert!(matches!(refusal, Error::Input(why) if why.message.contains("never kills")));
}

#[test]
#[ignore = "needs real servers"]
fn triggers_and_schema_changes_are_recorded() {
    on_each_server(|live| {
        let trigger = live.either(
            "CREATE FUNCTION twice() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.v := NEW.v * 2; RETURN NEW; END $$;
             CREATE TRIGGER twice BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION twice();",
            "CREATE TRIGGER twice BEFORE INSERT ON t FOR EACH ROW SET NEW.v = NEW.v * 2;",
        );
        let trace = live
            .record(&format!(
                "
            CREATE TABLE t (v int);
            {trigger}
            ---
            a: BEGIN
            a: INSERT INTO t VALUES (21)
            b: ALTER TABLE t ADD w int
            a: COMMIT"
            ))
            .unwrap();
        assert_eq!(
            (trace.steps[2].waited_until, cells(&trace.tables["t"]).as_str()),
            (Some(4), "42 NULL")
        );
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_session_that_is_used_again_behaves_like_a_new_one() {
    on_each_server(|live| {
        let (set, read) =
            live.either(("SET work_mem = '1MB'", "SHOW work_mem"), ("SET @a = 1", "SELECT @a"));
        // MySQL's SQL layer finds the missing parent first; InnoDB would find the duplicate.
        let probe = live.script(
            "CREATE TABLE t (id int PRIMARY KEY);
             CREATE TABLE c (id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES t (id));
             INSERT INTO c VALUES (1, NULL);
             ---
             a: INSERT INTO c VALUES (1, 9)",
        );
        let mut recorder = live.recorder();
        let release = recorder.server().model.profile.name();
        let mut run = |script: &_| {
            results(&recorder.record(script, Level::ReadCommitted, &[]).unwrap().trace)
        };
        let error = if release == "mysql-9.6" { "1452" } else { live.either("23505", "1062") };
        assert_eq!([run(&probe), run(&probe)], [[error], [error]]);
        let meddler = live.script(&format!("a: {read}\na: {set}"));
        assert_eq!(run(&meddler), run(&meddler));
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_deferrable_snapshot_is_seen_to_wait_after_an_earlier_transaction() {
    let trace = Live::take(Server::Postgres)
        .record(
            "
        CREATE TABLE t (id int PRIMARY KEY);
        ---
        a: BEGIN ISOLATION LEVEL SERIALIZABLE
        a: INSERT INTO t VALUES (1)
        b: BEGIN ISOLATION LEVEL SERIALIZABLE
        b: SELECT * FROM t
        b: COMMIT
        b: BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE
        b: SELECT * FROM t
        a: COMMIT",
        )
        .unwrap();
    assert_eq!(trace.steps[6].waited_until, Some(8));
}

#[test]
#[ignore = "needs real servers"]
fn every_row_of_an_invariant_counts_and_a_number_is_no_truth() {
    on_each_server(|live| {
        let record = |query: &str| {
            live.record(&format!(
                "CREATE TABLE t (v int);\n---\na: INSERT INTO t VALUES (-60), (5)\n---\n{query}; -- invariant own"
            ))
        };
        assert_eq!(record("SELECT v > 0 FROM t ORDER BY v DESC").unwrap().violated, ["own"]);
        assert_eq!(record("SELECT v <> 0 FROM t").unwrap().violated, [""; 0]);
        assert!(record("SELECT min(v) FROM t").unwrap_err().to_string().contains("true or false"));
    });
}

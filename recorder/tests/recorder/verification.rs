//! The models against live servers.

use simdb_checker::trace::verification::Agreement;
use simdb_models::profile::Server;
use simdb_models::symptom::{AnomalyKind, Phenomenon};
use simdb_models::target::Level;
use simdb_recorder::verify::{Plan, Schedules, verify};
use simdb_scenarios::{catalogue, file};

use crate::servers::{Live, on_each_server};

const LOST_UPDATE: AnomalyKind = AnomalyKind::plain(Phenomenon::GSingle);

#[test]
#[ignore = "needs real servers"]
fn the_catalogue_agrees_at_every_level() {
    on_each_server(|live| {
        let mut recorder = live.recorder();
        for script in
            catalogue::ENTRIES.iter().flat_map(|entry| file::load(entry.name, live.server).unwrap())
        {
            for level in Level::ALL {
                let case = verify(&mut recorder, &script, level, Plan::default()).unwrap();
                assert_eq!(case.agreement, Agreement::Agrees, "{case:?}");
            }
        }
    });
}

#[test]
#[ignore = "needs real servers"]
fn all_orders_and_free_races_show_what_is_predicted() {
    on_each_server(|live| {
        let plan = Plan { schedules: Schedules::All, races: 20, seed: 1, ..Plan::default() };
        let case =
            verify(&mut live.recorder(), &live.built_in("p4"), Level::ReadCommitted, plan).unwrap();
        assert_eq!(case.agreement, Agreement::Agrees, "{case:?}");
        assert_eq!((case.predicted, case.seen), (vec![LOST_UPDATE], vec![LOST_UPDATE]));
        assert!(case.schedules > 20 && case.races == 20);
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_server_that_behaves_otherwise_disagrees() {
    let live = Live::take(Server::Mysql);
    let script = live.script("a: SELECT 1 / 3");
    live.admin("SET GLOBAL div_precision_increment = 2");
    let mut recorder = live.recorder();
    let case = verify(&mut recorder, &script, Level::RepeatableRead, Plan::default());
    live.admin("SET GLOBAL div_precision_increment = DEFAULT");
    assert_eq!(case.unwrap().agreement, Agreement::Disagrees);
    assert!(recorder.server().notes[0].contains("div_precision_increment"));
}

/// By index the two transactions touch different rows; by scanning, each reads the other's.
#[test]
#[ignore = "needs real servers"]
fn another_access_path_is_not_blamed_on_the_engine() {
    let live = Live::take(Server::Postgres);
    let script = live.script(
        "
        CREATE TABLE t (id int PRIMARY KEY, v int);
        INSERT INTO t VALUES (1, 0), (2, 0);
        ---
        a: BEGIN
        b: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 1
        b: UPDATE t SET v = 1 WHERE id = 2
        a: COMMIT
        b: COMMIT",
    );
    live.admin("ALTER DATABASE postgres SET random_page_cost = 1000");
    let mut recorder = live.recorder();
    let case = verify(&mut recorder, &script, Level::Serializable, Plan::default());
    live.admin("ALTER DATABASE postgres RESET random_page_cost");
    let case = case.unwrap();
    assert_eq!(case.agreement, Agreement::OtherPath, "{case:?}");
    assert_eq!(
        (case.paths[0].assumed.as_str(), case.paths[0].chosen.as_str()),
        ("Index Scan on t_pkey", "Seq Scan")
    );
}

/// With the uncommitted row most rows match, and MySQL reads the whole index, gap below 40 and all.
#[test]
#[ignore = "needs real servers"]
fn a_path_that_only_an_uncommitted_row_causes_is_found() {
    let live = Live::take(Server::Mysql);
    let script = live.script(
        "CREATE TABLE t (id int PRIMARY KEY, v int);
        INSERT INTO t VALUES (20, 0), (40, 0);
        ---
        a: BEGIN
        a: INSERT INTO t VALUES (15, 0)
        a: SELECT id FROM t WHERE id <= 20 FOR SHARE
        b: INSERT INTO t VALUES (30, 0)",
    );
    let case =
        verify(&mut live.recorder(), &script, Level::RepeatableRead, Plan::default()).unwrap();
    assert_eq!((case.agreement, case.paths[0].step), (Agreement::OtherPath, 3));
}

#[test]
#[ignore = "needs real servers"]
fn another_path_inside_a_routine_is_no_disagreement() {
    let live = Live::take(Server::Mysql);
    let script = live.script(
        "CREATE TABLE t (id int PRIMARY KEY, v int);
        INSERT INTO t VALUES (10, 0), (20, 0), (30, 0), (40, 0);
        CREATE PROCEDURE p() SELECT count(*) FROM t WHERE id IN (10, 15);
        ---
        a: BEGIN
        a: CALL p()
        b: UPDATE t SET v = 1 WHERE id = 20
        a: COMMIT",
    );
    let case = verify(&mut live.recorder(), &script, Level::Serializable, Plan::default()).unwrap();
    assert_eq!(case.agreement, Agreement::Skipped, "{case:?}");
}

/// The scan of `t` is not the one assumed, and has no part in what the comparison with NULL gives.
#[test]
#[ignore = "needs real servers"]
fn another_access_path_excuses_nothing_that_it_does_not_explain() {
    let live = Live::take(Server::Postgres);
    let verified = |last_step: &str| {
        let script = live.script(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, v float8);
            INSERT INTO t VALUES (1, 1), (2, 1);
            ---
            a: BEGIN
            b: BEGIN
            a: UPDATE t SET v = 1 WHERE id = 1
            b: UPDATE t SET v = 1 WHERE id = 2
            a: COMMIT
            b: COMMIT
            c: {last_step}"
        ));
        [Level::ReadCommitted, Level::Serializable]
            .map(|level| verify(&mut live.recorder(), &script, level, Plan::default()))
    };
    let settings = ["random_page_cost = 1000", "transform_null_equals = on"];
    live.admin(&settings.map(|it| format!("ALTER DATABASE postgres SET {it}")).join(";"));
    let cases = ["SELECT 1 = NULL", "SELECT v = NULL FROM t WHERE id = 1"].map(verified);
    live.admin("ALTER DATABASE postgres RESET random_page_cost");
    live.admin("ALTER DATABASE postgres RESET transform_null_equals");
    for case in cases.into_iter().flatten().map(Result::unwrap) {
        assert_eq!(case.agreement, Agreement::Disagrees, "{case:?}");
        assert_eq!(case.disagreement.unwrap().difference.step(), Some(7));
        assert!(!case.paths.is_empty());
    }
}

/// The server scans all of `t` in step 2, so each step's path is asked for, and step 3 has no EXPLAIN.
#[test]
#[ignore = "needs real servers"]
fn a_step_that_explain_does_not_take_is_passed_over() {
    let live = Live::take(Server::Mariadb);
    let script = live.script(
        "CREATE TABLE t (id int PRIMARY KEY, v int);
        CREATE TABLE s (id int PRIMARY KEY, t_id int);
        INSERT INTO t VALUES (10, 1);
        ---
        a: BEGIN
        a: SELECT id FROM t WHERE id IN (SELECT t_id FROM s WHERE id < 3)
        a: SET @top = (SELECT max(v) FROM t WHERE id > 15)
        b: UPDATE t SET v = 2 WHERE id = 10
        a: COMMIT",
    );
    let case = verify(&mut live.recorder(), &script, Level::Serializable, Plan::default()).unwrap();
    assert_ne!(case.agreement, Agreement::Disagrees, "{case:?}");
}

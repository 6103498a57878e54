//! The model follows the server's settings, and the server those of the file.

use simdb_checker::trace::{self, CheckOptions, Recording};
use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::Error;
use simdb_recorder::verify::Plan;

use crate::servers::{Live, cells, connect, results};

const INNODB: [Server; 2] = [Server::Mysql, Server::Mariadb];
const TWO_KEYS: &str = "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY);\n---\na: INSERT INTO t VALUES (NULL), (NULL)";

#[test]
#[ignore = "needs real servers"]
fn a_recording_keeps_the_servers_settings() {
    let live = Live::take(Server::Mariadb);
    let script = live.built_in("p4");
    live.admin("SET GLOBAL innodb_snapshot_isolation = OFF");
    let mut recorder = live.recorder();
    let run = recorder.record(&script, Level::RepeatableRead, &[]);
    live.admin("SET GLOBAL innodb_snapshot_isolation = DEFAULT");
    let server = recorder.server();
    let recording =
        Recording::new(&script, (&server.version, &server.variables), vec![run.unwrap()]);
    let file = serde_json::to_string(&recording).unwrap();
    let checked =
        trace::check(&trace::read("p4.json", &file).unwrap()[0], CheckOptions::default()).unwrap();
    assert!(checked.agrees());
    assert_eq!(checked.observed[0].familiar.unwrap().name(), "lost update");
}

#[test]
#[ignore = "needs real servers"]
fn the_files_settings_last_for_its_own_run() {
    for live in INNODB.map(Live::take) {
        let spaced = format!(
            "-- settings: auto_increment_increment=10, auto_increment_offset=3\n{TWO_KEYS}"
        );
        let mut recorder = live.recorder();
        let mut keys = |text: &str| {
            let run = recorder.record(&live.script(text), Level::ReadCommitted, &[]).unwrap();
            cells(&run.trace.tables["t"])
        };
        assert_eq!([keys(&spaced), keys(TWO_KEYS)], ["13 3", "1 2"]);
        live.assert_agrees(&spaced, Plan::default());
    }
}

#[test]
#[ignore = "needs real servers"]
fn a_setting_that_no_session_can_change_is_refused() {
    for (server, header) in [
        (Server::Mysql, "settings: innodb_rollback_on_timeout=on"),
        (Server::Postgres, "settings: icu_locale=en-US"),
    ] {
        let refusal = Live::take(server).record(&format!("-- {header}\na: SELECT 1")).unwrap_err();
        assert!(
            matches!(&refusal, Error::Input(why) if why.message.contains("the file needs")),
            "{refusal}"
        );
    }
}

#[test]
#[ignore = "needs real servers"]
fn the_setups_collation_and_sql_mode_reach_the_server() {
    for live in INNODB.map(Live::take) {
        let text = "CREATE DATABASE shop COLLATE utf8mb4_bin;
            USE shop;
            CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, name varchar(9) UNIQUE);
            SET @saved = @@sql_mode, sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
            INSERT INTO t VALUES (0, 'ann');
            SET sql_mode = @saved;
            INSERT INTO t VALUES (0, 'Ann');
            ---
            a: SELECT * FROM t ORDER BY id";
        assert_eq!(results(&live.record(text).unwrap()), ["0 ann 1 Ann"]);
        live.assert_agrees(text, Plan::default());
    }
}

#[test]
#[ignore = "needs real servers"]
fn global_settings_do_not_change_what_simdb_sees() {
    let text = "CREATE TABLE t (id int PRIMARY KEY, v float8);
        INSERT INTO t VALUES (1, 0.123456789), (2, 0), (3, 0);
        ---
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 2
        b: UPDATE t SET v = 2 WHERE id = 2
        a: SELECT $SLEEP(0.3)
        a: COMMIT
        b: SELECT v FROM t ORDER BY id";
    let innodb = "autocommit=0 sql_select_limit=0 max_join_size=1 completion_type=2";
    for (server, settings) in [
        (
            Server::Postgres,
            "extra_float_digits=-12 transaction_timeout=250 idle_session_timeout=250".into(),
        ),
        (Server::Mysql, format!("{innodb} max_execution_time=250")),
        (Server::Mariadb, format!("{innodb} max_statement_time=0.25")),
    ] {
        let live = Live::take(server);
        let script = live.script(&text.replace("$SLEEP", live.either("pg_sleep", "sleep")));
        let set = live.either("ALTER DATABASE template1 SET", "SET GLOBAL");
        let mut url = live.url.clone();
        url.set_path(live.either("template1", "test"));
        let undo = |it: &str| match it.split_once('=').unwrap().0 {
            "autocommit" => "autocommit=1".to_owned(),
            name => format!("{name}=DEFAULT"),
        };
        let [change, restore] = [&str::to_owned as &dyn Fn(&str) -> String, &undo].map(|form| {
            Vec::from_iter(settings.split(' ').map(|it| format!("{set} {}", form(it))))
        });
        let run = live.between(&change.join(";"), &restore.join(";"), || {
            connect(&url)?.record(&script, Level::ReadCommitted, &[]).map_err(|it| it.to_string())
        });
        let trace = run.unwrap().trace;
        assert_eq!(
            results(&trace)[3..],
            [live.either("", "0"), "ok", "0.123456789 2 0"],
            "{server}"
        );
        assert_eq!(cells(&trace.tables["t"]), "1 0.123456789 2 2 3 0");
        assert_eq!(trace.steps[2].waited_until, Some(5));
    }
}

//! What the user has on the server survives whatever a scenario says.

use std::process::Command;

use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::Error;
use simdb_recorder::verify::Plan;

use crate::servers::{Live, cells, on_each_server, results, variable};

/// Gives the user a table `test` where the URL leads, and a schema `shop`.
fn with_valuables(test: impl Fn(&Live)) {
    on_each_server(|live| {
        let clear = format!(
            "DROP TABLE IF EXISTS test; DROP SCHEMA IF EXISTS shop {}",
            live.either("CASCADE", "")
        );
        live.admin(&clear);
        live.admin(
            "CREATE TABLE test (value int); INSERT INTO test VALUES (7); CREATE SCHEMA shop;
             CREATE TABLE shop.users (id int PRIMARY KEY);
             CREATE TABLE shop.orders (id serial PRIMARY KEY, buyer int, total int,
                 FOREIGN KEY (buyer) REFERENCES shop.users (id));
             CREATE VIEW shop.large AS SELECT id FROM shop.orders WHERE total > 9;
             INSERT INTO shop.orders (total) VALUES (8)",
        );
        test(live);
        live.admin("INSERT INTO shop.orders (total) VALUES (9)");
        assert_eq!(
            live.admin("SELECT value FROM test; SELECT id * total FROM shop.orders ORDER BY id"),
            ["7", "8", "18"]
        );
        live.admin(&clear);
    });
}

#[test]
#[ignore = "needs real servers"]
fn names_lead_into_the_scratch_schema() {
    with_valuables(|live| {
        let (home, switch) =
            live.either(("public", "SET search_path = shop"), ("test", "USE shop"));
        let trace = live
            .record(&format!(
                "
            drop table if exists test;
            DROP TABLE IF EXISTS {home}.test, shop.orders;
            {switch};
            CREATE TABLE test (value int);
            CREATE TABLE shop.orders (total int);
            CREATE TABLE shop (total int);
            INSERT INTO {home}.test VALUES (1);
            ---
            a: {switch}
            a: INSERT INTO orders VALUES (2)
            a: INSERT INTO shop.shop VALUES (3)
            a: SELECT test.value, shop.total, o.total FROM test, shop JOIN shop.orders o ON true
            a: DELETE FROM shop.orders
            a: DROP TABLE shop, shop.orders"
            ))
            .unwrap();
        assert_eq!(results(&trace), ["ok", "ok", "ok", "1 3 2", "ok", "ok"]);
        assert_eq!(trace.tables.keys().collect::<Vec<_>>(), [live.either("shop.test", "test")]);
    });
}

#[test]
#[ignore = "needs real servers"]
fn server_side_code_stays_in_the_scratch_schema_and_does_as_the_model_says() {
    let postgres = "CREATE SCHEMA shop;
CREATE TABLE shop.orders (total int);
CREATE TABLE public.test (value int);
COPY shop.orders (total) FROM stdin;
1
\\.
CREATE FUNCTION shop.audit() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN INSERT INTO public.test VALUES (NEW.total); PERFORM pg_notify('orders', ''); RETURN NEW; END $$;
CREATE TRIGGER audit AFTER UPDATE ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.audit();
CREATE PROCEDURE shop.bump() LANGUAGE plpgsql AS $$ BEGIN UPDATE shop.orders SET total = total + 1; COMMIT; END $$;
---
a: CALL shop.bump()
a: PREPARE scale (int) AS UPDATE shop.orders SET total = total * $1
a: EXECUTE scale(10)
b: DO $$ BEGIN DELETE FROM public.test WHERE value <> 20; END $$
b: NOTIFY orders
b: DROP TABLE shop.orders
b: SELECT * FROM test";
    let innodb = "CREATE DATABASE shop;
USE shop;
CREATE TABLE shop.orders (total int);
CREATE TABLE test (value int);
INSERT INTO shop.orders VALUES (1);
CREATE TRIGGER shop.audit AFTER UPDATE ON shop.orders FOR EACH ROW INSERT INTO test VALUES (NEW.total);
CREATE PROCEDURE shop.bump() UPDATE shop.orders SET total = total + 1;
---
a: CALL shop.bump()
a: PREPARE scale FROM 'UPDATE shop.orders SET total = total * 10'
a: EXECUTE scale
b: DELETE FROM test WHERE value <> 20
b: DROP TABLE shop.orders
b: SELECT * FROM test";
    with_valuables(|live| {
        let text = live.either(postgres, innodb);
        assert_eq!(results(&live.record(text).unwrap()).pop().unwrap(), "20");
        live.assert_agrees(text, Plan::default());
    });
}

/// A dump of `shop` by the server's own program, which drops each table before it creates it.
fn dump(live: &Live) -> String {
    let bin = format!("{}/{}/bin", variable("SIMDB_SERVERS"), live.server);
    let (program, options) = match live.server {
        Server::Postgres => {
            ("pg_dump", "--schema-only --clean --if-exists --schema=shop --username=postgres")
        }
        Server::Mysql => (
            "mysqldump",
            "--no-defaults --no-data --add-drop-database --databases shop --user=root",
        ),
        Server::Mariadb => (
            "mariadb-dump",
            "--no-defaults --no-data --add-drop-database --databases shop --user=root",
        ),
    };
    let output = Command::new(format!("{bin}/{program}"))
        .args(options.split(' '))
        .args(["--host=127.0.0.1".to_owned(), format!("--port={}", live.url.port().unwrap())])
        .env(live.either("PGPASSWORD", "MYSQL_PWD"), live.url.password().unwrap())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs real servers"]
fn a_dump_runs_on_the_server_that_it_came_from() {
    with_valuables(|live| {
        let steps = "a: INSERT INTO shop.orders (total) VALUES (10)
            a: INSERT INTO orders (buyer) VALUES (1)
            a: SELECT count(*) FROM large";
        let trace = live.record(&format!("{}\n---\n{steps}", dump(live))).unwrap();
        assert_eq!(results(&trace), ["ok", live.either("23503", "1452"), "1"]);
        assert!(cells(&trace.tables[live.either("shop.orders", "orders")]).ends_with("NULL 10"));
    });
}

#[test]
#[ignore = "needs real servers"]
fn what_cannot_be_mapped_is_refused_before_anything_runs() {
    with_valuables(|live| {
        let own: &[&str] = live.either(
            &[
                "SELECT set_config('search_path', 'shop', false)",
                "DO $$ BEGIN EXECUTE 'DROP SCHEMA shop CASCADE'; END $$",
                "SELECT setval('shop' || '.orders_id_seq', 99)",
                "SELECT count(*) FROM pg_authid",
                "SELECT lo_create(0)",
            ],
            &[
                "SET GLOBAL max_connections = 152",
                "SELECT 1 /*! ; DROP DATABASE shop */",
                "SELECT * FROM mysql.user",
            ],
        );
        for sql in own.iter().chain(&["DROP SCHEMA shop", "CREATE ROLE intruder"]) {
            let refusal = live.record(&format!("a: {sql}")).unwrap_err();
            assert!(
                matches!(&refusal, Error::Input(why) if why.message.contains("does not send")),
                "{sql}: {refusal}"
            );
        }
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_failing_setup_is_pointed_at_and_the_recorder_goes_on() {
    on_each_server(|live| {
        let mut recorder = live.recorder();
        let script =
            live.script("CREATE TABLE t (v int);\nINSERT INTO u VALUES (1);\n---\na: SELECT 1");
        let failure = recorder.record(&script, Level::default_on(live.server), &[]).unwrap_err();
        assert!(failure.to_string().starts_with("test.sql:2:1: the setup fails"), "{failure}");
        crate::servers::assert_deadlock(live, &mut recorder);
        recorder.close().unwrap();
    });
}

#[test]
#[ignore = "needs real servers"]
fn the_applications_advisory_locks_are_not_the_scenarios() {
    let live = Live::take(Server::Postgres);
    let mut application = postgres::Client::connect(live.url.as_str(), postgres::NoTls).unwrap();
    application.batch_execute("SELECT pg_advisory_lock(42)").unwrap();
    let trace = live
        .record("a: SELECT pg_try_advisory_lock(42)\nb: SELECT pg_try_advisory_lock(40 + 2)")
        .unwrap();
    assert_eq!(results(&trace), ["t", "f"]);
}

#[test]
#[ignore = "needs real servers"]
fn a_function_that_cannot_be_checked_matters_only_if_it_is_used() {
    let live = Live::take(Server::Postgres);
    let setup = "CREATE FUNCTION wipe() RETURNS void LANGUAGE plperl AS $$ 1 $$;";
    assert!(live.record(&format!("{setup}\n---\na: SELECT 1")).is_ok());
    let refusal = live.record(&format!("{setup}\n---\na: SELECT Wipe()")).unwrap_err();
    assert!(
        refusal.to_string().starts_with("test.sql:1:1: simdb does not send code in the language"),
        "{refusal}"
    );
}

//! What applications and their dumps send.

use std::time::Duration;

use mysql::prelude::Queryable;
use postgres::NoTls;
use postgres::fallible_iterator::FallibleIterator;
use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::verify::Plan;

use crate::servers::{Live, cells, on_each_server, results};

const INNODB: [Server; 2] = [Server::Mysql, Server::Mariadb];

/// A session of the user's own on MySQL or MariaDB, which has run this.
fn application(live: &Live, sql: &str) -> mysql::Conn {
    let mut session =
        mysql::Conn::new(format!("{}?prefer_socket=false", live.url).as_str()).unwrap();
    session.query_drop(sql).unwrap();
    session
}

#[test]
#[ignore = "needs real servers"]
fn no_notification_reaches_the_applications_listener() {
    let live = Live::take(Server::Postgres);
    let mut listener = postgres::Client::connect(live.url.as_str(), NoTls).unwrap();
    listener.batch_execute("LISTEN jobs").unwrap();
    let trace = live.record(
        "CREATE TABLE t (queue text);
        CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_notify(NEW.queue, 'trigger'); RETURN NEW; END $$;
        CREATE TRIGGER tell AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION tell();
        ---
        a: LISTEN jobs
        b: NOTIFY jobs, 'statement'
        b: INSERT INTO t VALUES ('jobs')
        b: DO $$ BEGIN EXECUTE 'NOTIFY ' || 'jobs'; END $$
        b: SELECT pg_notify('', 'nowhere')
        b: SELECT pg_notify(repeat('x', 64), 'too long')
        a: UNLISTEN *",
    );
    assert_eq!(results(&trace.unwrap()), ["ok", "ok", "ok", "ok", "22023", "22023", "ok"]);
    // Notifications come in order, so any of the scenario's would come before this one.
    live.admin("NOTIFY jobs, 'last'");
    let first = listener.notifications().timeout_iter(Duration::from_secs(30)).next();
    assert_eq!(first.unwrap().unwrap().payload(), "last");
}

#[test]
#[ignore = "needs real servers"]
fn built_statements_run_in_the_scratch_schema_or_not_at_all() {
    let live = Live::take(Server::Postgres);
    live.admin("DROP TABLE IF EXISTS q_mail; CREATE TABLE q_mail AS SELECT 'mine' AS body");
    let setup = "CREATE SCHEMA queues;
        CREATE FUNCTION queues.run(pattern text, argument text) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN EXECUTE format(pattern, 'q_mail') USING argument; EXCEPTION WHEN others THEN NULL; END $$;
        SELECT queues.run('CREATE TABLE queues.%I (body text)', '');
        ---
        a: BEGIN
        a: SELECT queues.run('INSERT INTO public.%I VALUES ($1)', 'hello')
        a: COMMIT";
    let trace = live.record(setup).unwrap();
    assert_eq!(
        (cells(&trace.tables["queues.q_mail"]), trace.order),
        ("hello".into(), vec![1, 2, 3])
    );
    let refused = live.record(&format!("{setup}\na: SELECT queues.run('DROP SCHEMA %I', '')"));
    assert!(refused.unwrap_err().to_string().contains("builds: DROP SCHEMA q_mail"));
    assert_eq!(live.admin("SELECT body FROM q_mail; DROP TABLE q_mail"), ["mine"]);
}

#[test]
#[ignore = "needs real servers"]
fn catalogues_show_what_a_database_of_its_own_would() {
    let live = Live::take(Server::Postgres);
    live.admin("DROP TYPE IF EXISTS job_state; CREATE TYPE job_state AS ENUM ('theirs')");
    let trace = live.record(
        "DO $$ BEGIN
            IF NOT EXISTS (SELECT FROM pg_type WHERE typname = 'job_state') THEN
                CREATE TYPE public.job_state AS ENUM ('new');
            END IF;
        END $$;
        ---
        a: SELECT pg_try_advisory_lock(5), pg_try_advisory_lock(6, 7), 'new'::job_state
        b: SELECT classid, objid FROM pg_locks WHERE locktype = 'advisory' ORDER BY objsubid
        b: DELETE FROM pg_class",
    );
    live.admin("DROP TYPE job_state");
    assert_eq!(results(&trace.unwrap()), ["t t new", "0 5 6 7", "55000"]);
}

#[test]
#[ignore = "needs real servers"]
fn an_extension_that_the_database_has_already_can_be_used() {
    let live = Live::take(Server::Postgres);
    let names = ["citext", "pg_trgm", "pgcrypto", "hstore", "ltree", "intarray", "btree_gist"];
    live.admin(&names.map(|name| format!("CREATE EXTENSION {name}")).join(";"));
    let creations =
        names.map(|it| format!("CREATE EXTENSION IF NOT EXISTS {it} WITH SCHEMA public;"));
    let scenario = "CREATE TABLE public.users (email public.citext PRIMARY KEY, bio text);
        CREATE INDEX ON public.users USING gin (bio public.gin_trgm_ops);
        INSERT INTO public.users VALUES ('ann@x', 'a'), ('Bob@x', 'b');
        ---
        a: SELECT email FROM users WHERE email = 'ANN@X' -- into email
        a: INSERT INTO users VALUES (upper(:email), '')
        a: SELECT max(email), length(public.digest('a', 'sha1')) FROM users
        a: EXPLAIN (COSTS OFF) SELECT * FROM users WHERE email = 'a'";
    let traces =
        [scenario.to_owned(), creations.concat() + scenario].map(|text| live.record(&text));
    live.admin(&format!("DROP EXTENSION {}", names.join(", ")));
    for results in traces.map(|trace| results(&trace.unwrap())) {
        assert_eq!(results[..3], ["ann@x", "23505", "Bob@x 20"]);
        assert!(results[3].starts_with("Index Scan"), "{results:?}");
    }
}

#[test]
#[ignore = "needs real servers"]
fn a_table_outside_public_keeps_its_schema() {
    let live = Live::take(Server::Postgres);
    let setup = "CREATE SCHEMA shop;
        CREATE TABLE shop.orders (id serial PRIMARY KEY, v int);
        INSERT INTO shop.orders (v) VALUES (1);";
    let case = live.assert_agrees(
        &format!("{setup}\n---\na: UPDATE shop.orders SET v = 2 WHERE id = 1"),
        Plan::default(),
    );
    assert_eq!(case.paths, []);
    let clash =
        live.record(&format!("{setup} CREATE TABLE IF NOT EXISTS orders ();\n---\na: SELECT 1"));
    assert!(clash.unwrap_err().to_string().contains("one name in two schemas"));
}

/// The open snapshot keeps purge from removing row 20, whose mark would let the INSERT through.
#[test]
#[ignore = "needs real servers"]
fn rows_that_the_setup_deletes_are_gone_before_the_first_step() {
    for live in INNODB.map(Live::take) {
        let _reader = application(&live, "START TRANSACTION WITH CONSISTENT SNAPSHOT");
        for removal in ["DELETE FROM t WHERE id IN (20, 40)", "UPDATE t SET id = 5 WHERE id = 20"] {
            let text = format!(
                "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY);
                INSERT INTO t VALUES (10), (20), (30), (40);
                {removal};
                ---
                a: BEGIN
                a: SELECT * FROM t WHERE id = 15 FOR UPDATE
                b: INSERT INTO t VALUES (25)
                a: COMMIT
                b: INSERT INTO t VALUES (NULL)"
            );
            live.assert_agrees(&text, Plan::default());
        }
    }
}

#[test]
#[ignore = "needs real servers"]
fn named_locks_work_as_on_the_server_and_are_not_the_applications() {
    for live in INNODB.map(Live::take) {
        let (_holder, long) = (application(&live, "DO GET_LOCK('job', 0)"), "x".repeat(200));
        let trace = live.record(&format!(
            "a: SELECT GET_LOCK('job', 0)
            b: SELECT GET_LOCK('job', 0), IS_FREE_LOCK('JOB'), IS_FREE_LOCK('other')
            b: SELECT GET_LOCK('{long}', 0)
            b: SELECT GET_LOCK('job', 60)
            a: SELECT RELEASE_ALL_LOCKS()"
        ));
        let (trace, is_mysql) = (trace.unwrap(), live.server == Server::Mysql);
        let own = if is_mysql { ["0 0 1", "4163"] } else { ["0 1 1", "1059"] };
        assert_eq!(results(&trace), ["1", own[0], own[1], "1", "1"]);
        assert_eq!(trace.steps[3].waited_until, Some(5));
    }
}

#[test]
#[ignore = "needs real servers"]
fn a_session_sets_its_sql_mode_as_drivers_do() {
    for live in INNODB.map(Live::take) {
        let trace = live.record(
            r#"CREATE TABLE t (name varchar(2));
            ---
            a: SET NAMES utf8mb4 COLLATE utf8mb4_bin, @@SESSION.sql_mode = CONCAT(@@sql_mode, ',PIPES_AS_CONCAT')
            a: SELECT 'a' || 'b', 'a' = 'A'
            b: SET SESSION sql_mode = 'ANSI'
            b: INSERT INTO "shop"."t" VALUES ('long')
            b: SET sql_mode = DEFAULT
            b: PREPARE put FROM 'INSERT INTO shop.t VALUES (''long'')'
            b: EXECUTE put"#,
        );
        let trace = trace.unwrap();
        assert_eq!(results(&trace), ["ok", "ab 0", "ok", "ok", "ok", "ok", "1406"]);
        assert_eq!(cells(&trace.tables["t"]), "lo");
        let computed = live.record("a: SET sql_mode = CONCAT('AN', 'SI')").unwrap();
        assert_eq!(results(&computed), ["1231"]);
    }
}

#[test]
#[ignore = "needs real servers"]
fn prepared_statements_and_own_settings_end_with_their_run() {
    let live = Live::take(Server::Postgres);
    let script = live.script(
        "CREATE TABLE t (a text);
        ---
        a: SELECT current_setting('app.tenant', true)
        a: SET app.tenant = 'ann'
        a: PREPARE put AS INSERT INTO public.t VALUES (current_setting('app.tenant'))
        a: EXECUTE put",
    );
    let mut recorder = live.recorder();
    for _ in 0..2 {
        let trace = recorder.record(&script, Level::ReadCommitted, &[]).unwrap().trace;
        assert_eq!(results(&trace), ["NULL", "ok", "ok", "ok"]);
        assert_eq!(cells(&trace.tables["t"]), "ann");
    }
}

#[test]
#[ignore = "needs real servers"]
fn copy_data_loads_as_the_server_would_read_it() {
    let live = Live::take(Server::Postgres);
    let mut script = live.script(
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, a text, b bytea); SELECT 1;\n---\na: TABLE t",
    );
    script.setup[1].text =
        "COPY public.t (id, a, b) FROM stdin;\n7\tit's\\ta\t\\\\x00ff\n8\t\\N\t\n\\.".to_owned();
    let trace = live.recorder().record(&script, Level::ReadCommitted, &[]).unwrap().trace;
    assert_eq!(results(&trace), ["7 it's\ta \\x00ff 8 NULL \\x"]);
}

#[test]
#[ignore = "needs real servers"]
fn a_reader_queues_behind_a_schema_change() {
    on_each_server(|live| {
        let trace = live.record(
            "CREATE TABLE t (id int PRIMARY KEY);
            INSERT INTO t VALUES (1);
            ---
            a: BEGIN
            a: SELECT * FROM t
            m: ALTER TABLE t RENAME TO u
            b: SELECT * FROM t
            a: COMMIT",
        );
        let trace = trace.unwrap();
        assert_eq!([2, 3].map(|at| trace.steps[at].waited_until), [Some(5); 2]);
        assert_eq!(Vec::from_iter(trace.tables.keys()), ["u"]);
    });
}

#[test]
#[ignore = "needs real servers"]
fn the_level_can_be_shown_on_every_release() {
    on_each_server(|live| _ = live.assert_agrees("a: $SHOW_ISOLATION", Plan::default()));
}

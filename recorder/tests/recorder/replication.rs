//! Scratch work reaches no replica, or the server is refused.

use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::stress::{Plan, Stress};
use simdb_recorder::{Allow, Options, Recorder};

use crate::servers::{Live, assert_deadlock, connect, eventually, results};

/// Each way of making a table, and each way of changing one. No table has a key.
const TABLES: &str = "
CREATE TABLE a (v int);
CREATE TABLE b AS SELECT 1 AS v;
SELECT 1 AS v INTO c;
DO $$ BEGIN CREATE TABLE d (v int); END $$;
CREATE FUNCTION make() RETURNS void LANGUAGE sql AS 'SELECT 1 AS v INTO e';
SELECT make();
CREATE TABLE f (v int) PARTITION BY LIST (v);
CREATE TABLE g PARTITION OF f DEFAULT;
DO $$ BEGIN EXECUTE 'CREATE TABLE h AS SELECT 1'; END $$;
PREPARE copy AS SELECT 1 AS v INTO i;
EXECUTE copy;
ALTER TABLE a SET LOGGED;
---
x: INSERT INTO a VALUES (1)
x: UPDATE b SET v = 2
x: DELETE FROM c
x: INSERT INTO d VALUES (1)
x: UPDATE e SET v = 2
x: INSERT INTO f VALUES (1)";

#[test]
#[ignore = "needs real servers"]
fn a_subscriber_of_all_tables_goes_on_and_no_slot_sees_a_row() {
    let subscriber = Live::take(Server::Postgres);
    let publisher = subscriber.spare();
    // The publication comes when the recorder has made its checks.
    let mut recorder = publisher.recorder();
    for live in [&publisher, &subscriber] {
        live.admin("CREATE TABLE orders (id int PRIMARY KEY)");
    }
    publisher
        .admin("CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root)");
    publisher.admin("SELECT pg_create_logical_replication_slot('reader', 'test_decoding')");
    subscriber.admin(&format!(
        "CREATE SUBSCRIPTION copy CONNECTION '{}' PUBLICATION everything WITH (copy_data = off)",
        publisher.url
    ));
    assert_deadlock(&publisher, &mut recorder);
    let mut record =
        |text: &str| recorder.record(&publisher.script(text), Level::ReadCommitted, &[]);
    assert_eq!(results(&record(TABLES).unwrap().trace), ["ok"; 6]);
    let refusal = record(&format!("{TABLES}\nx: TRUNCATE f")).unwrap_err().to_string();
    assert!(refusal.contains("could stop this database's logical replication"), "{refusal}");
    recorder.close().unwrap();

    publisher.admin("INSERT INTO orders VALUES (1)");
    eventually("the row reaches the subscriber", || subscriber.admin("TABLE orders") == ["1"]);
    let decoded = "SELECT data FROM pg_logical_slot_get_changes('reader', NULL, NULL) WHERE data LIKE 'table%'";
    assert_eq!(publisher.admin(decoded), ["table public.orders: INSERT: id[integer]:1"]);
    subscriber.admin("DROP SUBSCRIPTION copy");
    subscriber.admin("DROP TABLE orders");
    publisher.admin(
        "SELECT pg_drop_replication_slot('reader'); DROP PUBLICATION everything; DROP TABLE orders",
    );
}

#[test]
#[ignore = "needs real servers"]
fn event_triggers_are_kept_from_firing_or_the_database_is_refused() {
    let live = Live::take(Server::Postgres);
    live.with_user("", |url| {
        live.admin(
            "GRANT CREATE ON DATABASE postgres TO guest; CREATE SEQUENCE copied;
             CREATE FUNCTION copy_ddl() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
                 AS $$ BEGIN PERFORM nextval('public.copied'); END $$",
        );
        let script = live.script("CREATE TABLE t (v int);\n---\na: CREATE TABLE u (v int)");
        let run = |mut recorder: Recorder| recorder.record(&script, Level::ReadCommitted, &[]);
        let has_fired = || live.admin("SELECT is_called FROM copied") == ["t"];
        let early = connect(&url).unwrap();
        live.admin("CREATE EVENT TRIGGER copy_ddl ON ddl_command_end EXECUTE FUNCTION copy_ddl()");
        assert!(run(early).unwrap_err().to_string().contains("the event trigger copy_ddl"));
        let refusal = connect(&url).err().unwrap();
        assert_deadlock(&live, &mut live.recorder());
        assert!(!has_fired());

        let allow = Allow { event_triggers: true, ..Allow::default() };
        let mut allowed =
            Recorder::connect(url.as_str(), Options { allow, ..Options::default() }).unwrap();
        allowed.record(&script, Level::ReadCommitted, &[]).unwrap();
        allowed.close().unwrap();
        assert!(has_fired());

        live.grant_as_told(&refusal);
        live.admin("SELECT setval('copied', 1, false)");
        connect(&url).unwrap().record(&script, Level::ReadCommitted, &[]).unwrap();
        assert!(!has_fired());
        live.admin("DROP FUNCTION copy_ddl CASCADE; DROP SEQUENCE copied");
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_catalogue_that_is_withheld_is_not_taken_to_be_empty() {
    let live = Live::take(Server::Postgres);
    live.with_user("", |url| {
        live.admin("GRANT CREATE ON DATABASE postgres TO guest");
        // Whether its table is logged.
        let stress_without = |catalogue: &str| {
            live.admin(&format!("REVOKE SELECT ON {catalogue} FROM PUBLIC"));
            let stress = Stress::prepare(url.as_str(), Options::default(), Plan::default());
            live.admin(&format!("GRANT SELECT ON {catalogue} TO PUBLIC"));
            let persistence = "SELECT relpersistence FROM pg_class \
                WHERE relkind = 'r' AND relnamespace::regnamespace::text LIKE 'simdb%'";
            stress.map(|_stress| live.admin(persistence).concat()).map_err(|why| why.to_string())
        };
        assert_eq!(stress_without("pg_stat_activity").unwrap(), "p");
        assert_eq!(stress_without("pg_publication").unwrap(), "u");
        assert_eq!(stress_without("pg_settings").unwrap(), "u");
        let refusal = stress_without("pg_event_trigger").unwrap_err();
        assert!(refusal.contains("cannot see whether an event trigger"), "{refusal}");
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_publication_that_comes_between_two_schedules_is_noticed() {
    let live = Live::take(Server::Postgres);
    let (mut recorder, script) = (live.recorder(), live.built_in("p4"));
    recorder.record(&script, Level::ReadCommitted, &[]).unwrap();
    live.admin("CREATE PUBLICATION late FOR ALL TABLES");
    let second = recorder.record(&script, Level::ReadCommitted, &[]);
    live.admin("DROP PUBLICATION late");
    assert!(second.unwrap_err().to_string().contains("within reach of logical replication"));
}

/// The replica takes every table named `t`, and so not the CREATE DATABASE of a scratch one.
fn assert_filtering_replica_goes_on(
    source: &Live,
    replica: &Live,
    [reset, link, gtids]: [&str; 3],
) {
    source.admin(reset);
    let port = source.url.port().unwrap().to_string();
    replica
        .admin(&link.replace("$PORT", &port).replace("$PASSWORD", source.url.password().unwrap()));
    replica.admin("START REPLICA");
    source.admin("CREATE TABLE t (id int PRIMARY KEY)");
    eventually("the table reaches the replica", || replica.admin("SHOW TABLES LIKE 't'") == ["t"]);

    let before = source.admin(gtids);
    assert_deadlock(source, &mut source.recorder());
    // A dump ends by turning the log on again.
    source
        .record("SET @@SESSION.SQL_LOG_BIN = 1;\nCREATE TABLE t (v int);\n---\na: SELECT 1")
        .unwrap();
    assert!(source.record("a: SET sql_log_bin = 1\na: CREATE TABLE t (v int)").is_err());
    assert_eq!(source.admin(gtids), before);
    source.with_user("", |url| {
        source.admin("GRANT ALL ON `simdb\\_%`.* TO guest; GRANT PROCESS ON *.* TO guest");
        source.admin("GRANT SELECT ON performance_schema.* TO guest");
        let refusal = connect(&url).err().unwrap();
        assert!(
            refusal.contains("could stop a replica") && refusal.contains("a replica "),
            "{refusal}"
        );
        source.grant_as_told(&refusal);
        assert_deadlock(source, &mut connect(&url).unwrap());
    });
    source.admin("INSERT INTO t VALUES (1)");
    eventually("the row reaches the replica", || replica.admin("SELECT id FROM t") == ["1"]);

    replica.admin("STOP REPLICA; RESET REPLICA ALL; DROP TABLE t");
    source.admin("DROP TABLE t");
}

#[test]
#[ignore = "needs real servers"]
fn a_filtering_replica_of_mysql_goes_on() {
    let source = Live::take(Server::Mysql);
    let link = "RESET BINARY LOGS AND GTIDS; CHANGE REPLICATION FILTER REPLICATE_WILD_DO_TABLE = ('%.t');
        CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = $PORT, SOURCE_USER = 'root',
        SOURCE_PASSWORD = '$PASSWORD', SOURCE_SSL = 1";
    let gtids = "SELECT @@global.gtid_executed";
    assert_filtering_replica_goes_on(
        &source,
        &source.spare(),
        ["RESET BINARY LOGS AND GTIDS", link, gtids],
    );
    // The other tests expect a server that no replica has read.
    let readers = "SELECT processlist_id FROM performance_schema.threads WHERE processlist_command LIKE 'Binlog%'";
    eventually("the source lets its replica go", || {
        source.admin("FLUSH BINARY LOGS");
        source.admin(readers).is_empty()
    });
    source.admin("TRUNCATE performance_schema.events_statements_summary_global_by_event_name");
}

#[test]
#[ignore = "needs real servers"]
fn a_filtering_replica_of_mariadb_goes_on() {
    let replica = Live::take(Server::Mariadb);
    let link = "SET GLOBAL replicate_wild_do_table = '%.t';
        CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = $PORT, MASTER_USER = 'root',
        MASTER_PASSWORD = '$PASSWORD', MASTER_SSL = 0, MASTER_USE_GTID = no";
    assert_filtering_replica_goes_on(
        &replica.spare(),
        &replica,
        ["RESET MASTER", link, "SELECT @@gtid_binlog_pos"],
    );
}

#[test]
#[ignore = "needs real servers"]
fn not_even_an_administrator_writes_to_a_read_only_server() {
    for live in [Server::Mysql, Server::Mariadb].map(Live::take) {
        live.admin("SET GLOBAL read_only = 1");
        let refusal = connect(&live.url).err();
        live.admin("SET GLOBAL read_only = 0");
        assert!(refusal.unwrap().contains("the server is read-only"));
    }
}

/// With the log turned off altogether, the first UPDATE would write a version, and the SELECT would see 1.
#[test]
#[ignore = "needs real servers"]
fn outside_the_binary_log_an_update_that_changes_nothing_still_writes_nothing() {
    let scenario = "CREATE TABLE t (id int PRIMARY KEY, v int);
        INSERT INTO t VALUES (1, 0);
        ---
        a: BEGIN
        a: SELECT v FROM t
        b: UPDATE t SET v = 1
        a: UPDATE t SET v = 1 WHERE id = 1
        a: SELECT v FROM t";
    let live = Live::take(Server::Mysql);
    let run = live.recorder().record(&live.script(scenario), Level::RepeatableRead, &[]).unwrap();
    assert_eq!(results(&run.trace)[4], "0");
}

use simdb_models::profile::Locale;
use simdb_models::profile::Server::{self, Mariadb, Mysql, Postgres};

use super::{Guard, TableNames};

fn guard(server: Server) -> Guard {
    let names = |list: &str| list.split(' ').map(str::to_owned).collect();
    let reserved = "pg_class pg_authid set_config pg_terminate_backend lo_export query_to_xml \
        nextval setval pg_advisory_xact_lock pg_sleep pg_notify";
    Guard {
        salt: 7,
        schemas: names("public shop test mysql"),
        reserved: names(if server == Postgres { reserved } else { "" }),
        routines: names("own"),
        locale: Some(Locale::C),
        sql_mode: "TRADITIONAL".to_owned(),
        ..Guard::new(server, if server == Mariadb { 110_809 } else { 90_600 }, "S".to_owned())
    }
}

#[track_caller]
fn assert_maps(server: Server, cases: &[(&str, &str)]) {
    let dense = |sql: &str| sql.split_whitespace().collect::<String>();
    for (sql, expected) in cases {
        let sent = guard(server).step(sql).unwrap_or_else(|why| panic!("{sql}: {why:?}")).sql;
        assert_eq!(dense(&sent), dense(expected), "{sql}");
    }
}

#[track_caller]
fn assert_passes(server: Server, statements: &[&str]) {
    assert_maps(server, &statements.iter().map(|&sql| (sql, sql)).collect::<Vec<_>>());
}

/// Neither as a step nor in the setup may any of it reach the server.
#[track_caller]
fn assert_stopped(server: Server, statements: &[&str]) {
    for sql in statements {
        assert!(guard(server).step(sql).is_err(), "as a step: {sql}");
        assert!(!matches!(guard(server).setup(sql), Ok(Some(_))), "in the setup: {sql}");
    }
}

#[test]
fn ordinary_sql_passes_unchanged() {
    let both = [
        "SELECT t.id, u.* FROM t JOIN users u ON u.id = t.id WHERE v > .5 AND w < 1e3 FOR UPDATE",
        "SELECT 'shop.orders; DROP DATABASE shop', 'it''s'",
        "SELECT extract(year FROM t.day), count(*) FROM t",
        "WITH mine (a) AS (SELECT 1) SELECT mine.a FROM mine",
        "INSERT INTO cars (engine) VALUES ('v8')",
        "CREATE TABLE cars (engine varchar(9) CHECK (engine = 'v8'))",
        "ALTER TABLE cars ADD engine int",
        "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE",
        "ROLLBACK TO SAVEPOINT a",
    ];
    Server::ALL.into_iter().for_each(|server| assert_passes(server, &both));
    assert_passes(
        Postgres,
        &[
            "INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET v = excluded.v",
            "ANALYZE t",
            "SET LOCAL app.tenant = '7'",
            "SHOW app.tenant",
            "SELECT set_config('app.tenant', '7', true)",
            "SELECT set_config('TimeZone', 'UTC', false)",
            "SELECT pg_temp.own(1)",
            "CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int)",
            "SELECT pg_sleep(0.1)",
        ],
    );
    assert_passes(
        Mysql,
        &[
            "SET @a = 1, @@session.autocommit = 0",
            "SELECT /*+ INDEX(t k) */ own(`2fa`), 2fa FROM t",
        ],
    );
}

#[test]
fn other_schemas_become_the_scratch_one() {
    assert_maps(
        Postgres,
        &[
            ("DROP TABLE public.orders", "DROP TABLE S.orders"),
            ("DROP TABLE a, \"public\" /* /* */ */ . \"Orders\"", "DROP TABLE a, S.\"Orders\""),
            ("TRUNCATE unheard_of.orders", "TRUNCATE S.orders"),
            ("CREATE INDEX ON public.posts (public)", "CREATE INDEX ON S.posts (public)"),
            ("ALTER SEQUENCE public.s OWNED BY public.t.id", "ALTER SEQUENCE S.s OWNED BY S.t.id"),
            ("ALTER SEQUENCE s OWNED BY t.id", "ALTER SEQUENCE s OWNED BY t.id"),
            ("DELETE FROM db.public.orders db", "DELETE FROM S.public.orders db"),
            ("SELECT pg_catalog.setval('public.s', 1)", "SELECT \"setval\"('S.s', 1)"),
            ("SELECT nextval('shop.\"S\"'::regclass)", "SELECT nextval('S.\"S\"'::regclass)"),
            ("SET search_path TO public, shop", "SET search_path = S"),
            ("COMMIT pg_catalog.PREPARED 'x'", "COMMIT \"prepared\" 'x'"),
            ("DROP FUNCTION IF EXISTS lower(text)", "DROP FUNCTION IF EXISTS S.lower(text)"),
            ("ALTER TYPE pg_catalog.int4 RENAME TO x", "ALTER TYPE S.int4 RENAME TO x"),
            (
                "CREATE EXTENSION citext WITH SCHEMA public CASCADE",
                "CREATE EXTENSION IF NOT EXISTS \"citext\" SCHEMA S",
            ),
        ],
    );
    assert_maps(
        Mysql,
        &[
            ("USE shop", "USE S"),
            ("DROP TABLE `shop`.`orders`, SHOP.5", "DROP TABLE S.`orders`, S.5"),
            ("RENAME TABLE shop TO shop.shop", "RENAME TABLE shop TO S.shop"),
            ("DELETE FROM /*!50000 shop.*/orders", "DELETE FROM S.orders"),
            ("SELECT 1--1 FROM shop.orders", "SELECT 1--1 FROM S.orders"),
            ("SELECT 'a\\'' FROM shop.orders # '", "SELECT 'a\\'' FROM S.orders"),
        ],
    );
}

#[test]
fn a_table_named_like_a_schema_is_spelt_so_that_it_cannot_be_the_schema() {
    let sql = "SELECT test.value FROM test, test.orders JOIN test.items";
    assert_maps(Postgres, &[(sql, "SELECT (test).value FROM test, (test).orders JOIN S.items")]);
    assert_maps(Mysql, &[(sql, "SELECT S.test.value FROM test, S.test.orders JOIN S.items")]);
}

#[test]
fn lock_keys_are_the_scenarios_own() {
    assert_maps(
        Postgres,
        &[(
            "SELECT pg_advisory_xact_lock(abs(-1), 2)",
            "SELECT pg_advisory_xact_lock(7 # (abs(-1)), 2)",
        )],
    );
    let hashed = "IF(CHAR_LENGTH(S.own()) BETWEEN 1 AND 64, SHA2(CONCAT('S', LOWER(S.own())), 256), S.own())";
    assert_maps(Mysql, &[("DO GET_LOCK(shop.own(), 1)", &format!("DO GET_LOCK({hashed}, 1)"))]);
}

#[test]
fn channels_are_the_scenarios_own() {
    let mapped = "SELECT pg_notify(pg_catalog.regexp_replace((queue)::text, '^.{1,63}$', 'S'), '')";
    assert_maps(
        Postgres,
        &[
            ("NOTIFY \"Jobs\", 'new'", "NOTIFY S, 'new'"),
            ("LISTEN jobs", "LISTEN S_unused"),
            ("UNLISTEN *", "UNLISTEN *"),
            ("SELECT pg_notify(queue, '')", mapped),
            ("DO $$ BEGIN NOTIFY jobs; END $$", "DO 'BEGIN NOTIFY S; END;'"),
        ],
    );
    assert_stopped(
        Postgres,
        &["CREATE RULE r AS ON INSERT TO t DO NOTIFY jobs", "SELECT pg_listening_channels()"],
    );
}

#[test]
fn statements_inside_others_are_mapped_too() {
    assert_maps(
        Postgres,
        &[
            ("PREPARE p (int) AS DELETE FROM shop.t", "PREPARE p (int) AS DELETE FROM S.t"),
            (
                "DO $$ BEGIN EXECUTE a || b USING c; END $$",
                "DO 'BEGIN EXECUTE S.simdb_checked((a || b)::text) USING c; END;'",
            ),
            ("DO $$ BEGIN CREATE SCHEMA shop; END $$", "DO 'BEGIN NULL; END;'"),
        ],
    );
    assert_maps(
        Mariadb,
        &[
            (
                r"PREPARE p FROM 'SELECT \'a\', ''b'' FROM shop.t'",
                "PREPARE p FROM 'SELECT ''a'', ''b'' FROM S.t'",
            ),
            ("BEGIN NOT ATOMIC DELETE FROM shop.t; END", "BEGIN NOT ATOMIC DELETE FROM S.t; END"),
        ],
    );
    assert_stopped(
        Mariadb,
        &["PREPARE p FROM @a", "EXECUTE IMMEDIATE 'DROP ' 'DATABASE shop'", "EXECUTE IMMEDIATE @a"],
    );
}

#[test]
fn a_catalogue_is_read_through_a_view() {
    assert_maps(
        Postgres,
        &[
            ("LOCK pg_catalog.\"pg_class\"", "LOCK S.pg_class"),
            ("SELECT to_regclass('public.t')", "SELECT to_regclass('S.t')"),
            ("SELECT 'public'::regnamespace", "SELECT 'S'::regnamespace"),
        ],
    );
}

#[test]
fn copy_data_becomes_an_insert() {
    let sent =
        guard(Postgres).setup("COPY public.t (a, b) FROM stdin;\n1\t\\N\nit's\ta\\tb\\\\\n\\.");
    assert_eq!(
        sent.unwrap().unwrap(),
        r"INSERT INTO  S.t (a, b) OVERRIDING SYSTEM VALUE VALUES (E'1', NULL), (E'it''s', E'a\tb\\')"
    );
    assert_eq!(guard(Postgres).setup("COPY t FROM stdin;\n\\."), Ok(None));
}

#[test]
fn a_table_keeps_the_name_of_its_schema() {
    let mut names = TableNames::default();
    let mut note = |sql| guard(Postgres).note_tables(sql, &mut names);
    for sql in [
        "CREATE TABLE public.a ()",
        "CREATE UNLOGGED TABLE IF NOT EXISTS \"Shop\".B ()",
        "ALTER TABLE \"Shop\".b RENAME TO c",
        "SET search_path TO \"$user\", blog",
        "DO $$ BEGIN CREATE TABLE d (); END $$",
    ] {
        note(sql).unwrap();
    }
    assert!(note("CREATE TABLE IF NOT EXISTS blog.a ()").is_err());
    assert_eq!(["a", "b", "c", "d"].map(|it| names.of(it)), ["a", "Shop.b", "Shop.c", "blog.d"]);
}

#[test]
fn the_clock_is_the_servers_own() {
    let sql = "SELECT NOW(3), CURRENT_DATE";
    assert_passes(Mysql, &[sql]);
    assert!(guard(Mysql).reads_clock(sql) && guard(Postgres).reads_clock("SELECT \"now\"()"));
    assert!(!guard(Postgres).reads_clock("SELECT 'not now'"));
}

#[test]
fn a_mode_is_set_only_if_the_guard_can_read_quotes_under_it() {
    assert_passes(
        Mysql,
        &[
            "SET @OLD=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO,PIPES_AS_CONCAT'",
            "SET NAMES utf8mb4 COLLATE utf8mb4_bin, SESSION sql_mode = TRADITIONAL",
        ],
    );
    assert_maps(Mysql, &[("SET sql_mode = DEFAULT", "SET sql_mode = 'TRADITIONAL'")]);
    let computed = guard(Mysql).step("SET sql_mode = @saved").unwrap().sql;
    assert!(computed.contains("REGEXP_REPLACE(UPPER( @saved), 'ANSI|"), "{computed}");
    assert_stopped(Mysql, &["SET sql_mode = '' 'ANSI'", "SET sql_mode = 4"]);

    let varying = Guard { quotes_vary: true, ..guard(Mariadb) };
    assert!(varying.step("SET sql_mode = 'ANSI'").is_ok());
    assert_eq!(varying.step("DROP TABLE \"shop\".\"t\"").unwrap().sql, "DROP TABLE  S.\"t\"");
    assert!(
        varying.step(r"SELECT 'a\''").is_err() && varying.step("SET sql_mode = ORACLE").is_err()
    );
}

#[test]
fn the_scratch_database_compares_text_as_the_setup_asks() {
    let mut mysql = guard(Mysql);
    let sent =
        mysql.setup("CREATE DATABASE shop DEFAULT CHARACTER SET = utf8mb4 COLLATE 'utf8mb4_bin'");
    assert_eq!(
        sent.unwrap().unwrap(),
        "ALTER DATABASE S CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
    );
    assert!(mysql.setup("CREATE DATABASE blog CHARSET latin1").is_err());
    assert!(guard(Mysql).setup("CREATE DATABASE shop COLLATE 'a b'").is_err());
    assert_eq!(guard(Postgres).setup("CREATE DATABASE shop LOCALE = 'C'"), Ok(None));
    assert!(guard(Postgres).setup("CREATE DATABASE shop LC_COLLATE 'en_US.UTF-8'").is_err());
}

#[test]
fn what_changes_the_server_is_stopped() {
    let both = [
        "DROP DATABASE shop",
        "DROP SCHEMA public CASCADE",
        "CREATE USER eve",
        "GRANT ALL ON orders TO eve",
        "SET ROLE admin",
        "SELECT 1; DROP DATABASE shop",
        "SELECT * FROM information_schema.tables",
        "PREPARE p FROM 'DROP DATABASE shop'",
        "SELECT 'no end",
        "SELECT 1e1shop.x",
    ];
    Server::ALL.into_iter().for_each(|server| assert_stopped(server, &both));
    assert_stopped(
        Postgres,
        &[
            "ALTER SYSTEM SET fsync = off",
            "ALTER ROLE ann SET search_path = x",
            "ALTER TABLE t SET SCHEMA public",
            "ALTER TABLE ALL IN TABLESPACE a SET TABLESPACE b",
            "DROP OWNED BY ann",
            "DROP TYPE a, int4",
            "COPY t TO PROGRAM 'true'",
            "VACUUM FULL",
            "PREPARE TRANSACTION 'x'",
            "COMMIT PREPARED 'x'",
            "CREATE EXTENSION dblink",
            "DELETE FROM pg_authid",
            "DELETE FROM U&\"pg_\\0061uthid\"",
            "SET SCHEMA 'public'",
            "SET standard_conforming_strings = off",
            "SELECT set_config('search_path', 'public', false)",
            "SELECT (42).pg_terminate_backend",
            "SELECT query_to_xml('SELECT 1', true, true, '')",
            "SELECT setval('public' || '.s', 1)",
            "SELECT E'\\''; DROP SCHEMA public; --'",
            "PREPARE p AS DELETE FROM pg_authid",
        ],
    );
    let mysql = [
        "SET GLOBAL max_connections = 1",
        "SET autocommit = 1, @@global.autocommit = 0",
        "SET PASSWORD = 'x'",
        "SET sql_mode = 'NO_BACKSLASH_ESCAPES'",
        "SET NAMES gbk",
        "SET STATEMENT max_statement_time = 1 FOR DROP DATABASE shop",
        "/*!40000 DROP DATABASE shop */",
        "SELECT 1 /*! ; DROP DATABASE shop */",
        "SELECT /*+ SET_VAR(a='*/') */ 1",
        "UPDATE mysql.user SET host = '%'",
        "SELECT 1 INTO OUTFILE '/tmp/x'",
        "SELECT load_file('/etc/hosts')",
        "SELECT group_replication_set_as_primary('x')",
        "CREATE TABLE t (a int) ENGINE = FEDERATED CONNECTION = 'x'",
        "ALTER TABLE t ENGINE CONNECT",
        "CREATE TABLE after ENGINE = CONNECT SELECT 1",
        "CREATE TABLE t (a int) DATA DIRECTORY = '/tmp'",
        "CREATE FUNCTION f RETURNS int SONAME 'f.so'",
        "CREATE EVENT e ON SCHEDULE EVERY 1 SECOND DO SELECT 1",
        "BEGIN NOT ATOMIC SHUTDOWN; END",
        "START REPLICA",
        "LOCK INSTANCE FOR BACKUP",
        "RESET MASTER",
        "KILL 1",
    ];
    assert_stopped(Mysql, &mysql);
    assert_stopped(Mariadb, &mysql);
}

#[test]
fn an_executable_comment_is_code_only_where_the_server_takes_it_so() {
    let sql = "SELECT 1 /*!40101 + 2 */ /*!80016 + 3 */ /*M!100100 + 4 */ /*!999999 + 5 */";
    assert_maps(Mysql, &[(sql, "SELECT 1 + 2 + 3")]);
    assert_maps(Mariadb, &[(sql, "SELECT 1 + 2 + 4")]);
}

#[test]
fn bodies_are_mapped_like_steps() {
    assert_maps(
        Postgres,
        &[
            (
                "DO $$ DECLARE n int; BEGIN IF n > 0 THEN DELETE FROM public.t WHERE a = 'x'; END IF; END $$",
                "DO 'DECLARE n int; BEGIN IF n > 0 THEN DELETE FROM S.t WHERE a = ''x''; END IF; END;'",
            ),
            (
                "CREATE FUNCTION public.f() RETURNS trigger LANGUAGE plpgsql SET search_path TO 'public', 'x' \
             AS $f$ BEGIN NEW.v := 1; RETURN NEW; END; $f$",
                "CREATE FUNCTION S.f() RETURNS trigger LANGUAGE plpgsql SET search_path = S \
             AS 'BEGIN NEW.v := 1; RETURN NEW; END;'",
            ),
            (
                "CREATE FUNCTION f() RETURNS void BEGIN ATOMIC DELETE FROM shop.t; END",
                "CREATE FUNCTION f() RETURNS void BEGIN ATOMIC DELETE FROM S.t; END",
            ),
        ],
    );
    assert_maps(
        Mysql,
        &[
            (
                "CREATE DEFINER=`root`@`%` TRIGGER g BEFORE INSERT ON t FOR EACH ROW BEGIN DECLARE n int; \
             IF NEW.v THEN SET NEW.v = 1, n = 2; DELETE FROM shop.t; END IF; END",
                "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW BEGIN DECLARE n int; \
             IF NEW.v THEN SET NEW.v = 1, n = 2; DELETE FROM S.t; END IF; END",
            ),
            (
                "CREATE PROCEDURE p(n int) COMMENT 'x' BEGIN DECLARE EXIT HANDLER FOR 1062, NOT FOUND DELETE FROM shop.t; END",
                "CREATE PROCEDURE p(n int) COMMENT 'x' BEGIN DECLARE EXIT HANDLER FOR 1062, NOT FOUND DELETE FROM S.t; END",
            ),
        ],
    );
}

#[test]
fn bodies_are_stopped_like_steps() {
    assert_stopped(
        Postgres,
        &[
            "DO $$ BEGIN IF true THEN DROP SCHEMA public; END IF; END $$",
            "DO $$ BEGIN NULL; EXCEPTION WHEN others THEN ALTER SYSTEM RESET ALL; END $$",
            "DO $$ BEGIN PERFORM set_config('search_path', 'public', false); END $$",
            "DO LANGUAGE plpgsql $$ BEGIN DROP SCHEMA public; END $$",
            "DO E'BEGIN \\x44ROP SCHEMA public; END'",
            "DO $$ BEGIN CREATE FUNCTION f() RETURNS void AS 'DROP SCHEMA public' LANGUAGE sql; END $$",
            "ALTER FUNCTION f() SET search_path = public",
            "DO LANGUAGE plpython3u $$ pass $$",
            "CREATE FUNCTION f(text) RETURNS int AS 'pg_read_file' LANGUAGE internal",
            "CREATE FUNCTION f() RETURNS void AS 'DECLARE c CURSOR FOR SELECT 1; DROP SCHEMA x; BEGIN' LANGUAGE sql",
            "CREATE FUNCTION atomic() RETURNS int AS 'f.so' LANGUAGE c; END",
            "CREATE FUNCTION f() RETURNS int SET search_path TO ( AS 'f.so' LANGUAGE c",
            "CREATE FUNCTION f() RETURNS int SET role = admin RETURN 1",
            "CREATE FUNCTION f() RETURNS int RETURN 1; DROP SCHEMA public",
        ],
    );
    assert_stopped(
        Mysql,
        &[
            "CREATE PROCEDURE p() DROP DATABASE shop",
            "CREATE PROCEDURE p() SELECT 1; SELECT 2",
            "CREATE PROCEDURE p() x: LOOP SET GLOBAL autocommit = 0; END LOOP",
            "CREATE PROCEDURE p() BEGIN DECLARE EXIT HANDLER FOR SQLSTATE '1' KILL 1; END",
            "CREATE PROCEDURE p() BEGIN PREPARE s FROM @a; EXECUTE s; END",
            "CREATE FUNCTION f() RETURNS int LANGUAGE JAVASCRIPT AS 'return 1'",
        ],
    );
}

#[test]
fn a_dump_loses_its_settings_owners_and_grants() {
    for (server, sql) in [
        (Postgres, "SET row_security = off"),
        (Postgres, "SELECT pg_catalog.set_config('search_path', '', false)"),
        (Postgres, "ALTER TABLE public.t OWNER TO ann"),
        (Postgres, "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO ann"),
        (Postgres, "COMMENT ON SCHEMA public IS 'x'"),
        (Mysql, "SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ 'a:1'"),
        (Mysql, "SET @@SESSION.SQL_LOG_BIN= 0"),
        (Mysql, "CREATE DATABASE /*!32312 IF NOT EXISTS*/ `shop`"),
        (Mariadb, "/*M!999999\\- enable the sandbox mode */"),
    ] {
        assert_eq!(guard(server).setup(sql), Ok(None), "{sql}");
    }
    // A dump creates tables in alphabetical order, and so needs this one.
    let checks = "/*!40014 SET @OLD=@@FOREIGN_KEY_CHECKS, FOREIGN_KEY_CHECKS=0 */";
    assert!(matches!(guard(Mysql).setup(checks), Ok(Some(_))));
    assert!(guard(Mysql).setup("SET GLOBAL max_connections = 1").is_err());
}

#[test]
fn only_a_statement_that_ends_in_a_write_counts_rows() {
    let counts = |sql| guard(Postgres).step(sql).unwrap().counts_rows;
    assert!(counts("WITH a AS (SELECT 1) UPDATE t SET v = 1"));
    assert!(!counts("WITH a AS (DELETE FROM t RETURNING *) SELECT * FROM a FOR UPDATE"));
}

#[test]
fn an_execute_counts_rows_if_its_name_stands_for_a_write() {
    let counts =
        |earlier: &[&str]| guard(Postgres).executes_write("EXECUTE S (1)", earlier.iter().copied());
    let (read, write) = ("PREPARE s (int) AS SELECT $1", "PREPARE s (int) AS UPDATE t SET v = $1");
    assert!(counts(&[write]) && counts(&[write, read]) && counts(&[read, "DEALLOCATE s", write]));
    assert!(!counts(&[read, write]) && !counts(&["PREPARE other AS DELETE FROM t", read]));
}

#[test]
fn no_prefix_of_a_statement_panics() {
    let whole = [
        "CREATE OR REPLACE DEFINER=a@b FUNCTION s.f(a int) RETURNS char(1) SET search_path TO a, b \
         x: BEGIN DECLARE EXIT HANDLER FOR 1, 2 SET a = now(1); END",
        "DO LANGUAGE sql $é$ <<a>> BEGIN SELECT nextval('é'), .5e1, U&'x' /*!1 /* é */ */; END $é$",
        "CREATE TRIGGER t AFTER INSERT ON t FOR EACH ROW FOLLOWS u IF a THEN SET b = 1; END IF",
        "ALTER TYPE IF EXISTS pg_catalog.a.b OWNER TO c",
    ];
    for (server, sql) in Server::ALL.into_iter().flat_map(|server| whole.map(|sql| (server, sql))) {
        for (end, _) in sql.char_indices() {
            guard(server).step(&sql[..end]).ok();
            guard(server).setup(&sql[..end]).ok();
        }
    }
}

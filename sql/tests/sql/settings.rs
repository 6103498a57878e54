//! Each setting is obeyed or refused, whether the header, the setup or a step gives it.

use std::time::Duration;

use simdb_models::profile::Server::{Mariadb, Mysql, Postgres};
use simdb_models::profile::{AutoIncrementLocking, Locale};
use simdb_models::sql::{Control, Statement, Timeout};

use crate::{bind, setup, step};

#[test]
fn a_timeout_is_read_in_its_own_unit() {
    for (server, sql, timeout, milliseconds, local) in [
        (Postgres, "SET lock_timeout = 10", Timeout::Lock, Some(10), false),
        (Postgres, "SET LOCAL statement_timeout TO '1.5 s'", Timeout::Statement, Some(1500), true),
        (Postgres, "SET lock_timeout = 0", Timeout::Lock, None, false),
        (Postgres, "RESET lock_timeout", Timeout::Lock, None, false),
        (Postgres, "SET transaction_timeout = '2min'", Timeout::Transaction, Some(120_000), false),
        (Mysql, "SET @@session.innodb_lock_wait_timeout = 0", Timeout::Lock, Some(1000), false),
        (Mysql, "SET max_execution_time = 250", Timeout::Statement, Some(250), false),
        (Mariadb, "SET innodb_lock_wait_timeout = 0", Timeout::Lock, Some(0), false),
        (Mariadb, "SET innodb_lock_wait_timeout = DEFAULT", Timeout::Lock, None, false),
        (Mariadb, "SET max_statement_time = 0.25", Timeout::Statement, Some(250), false),
    ] {
        let limit = milliseconds.map(Duration::from_millis);
        let expected = Statement::Control(Control::SetTimeout { timeout, limit, local });
        assert_eq!(step(server, sql).unwrap(), expected, "{sql}");
    }
}

#[test]
fn the_header_changes_the_profile() {
    let text =
        "-- settings: innodb_snapshot_isolation=off, innodb_autoinc_lock_mode=0\n---\nt: SELECT 1";
    for server in [Mysql, Mariadb] {
        let settings = bind(server, text).unwrap().profile.settings();
        assert!(!settings.snapshot_isolation);
        assert_eq!(settings.auto_increment_locking, Some(AutoIncrementLocking::Traditional));
    }
    let pinned = bind(Postgres, "-- pin: locale=en_US\n---\nt: SELECT 1").unwrap();
    assert_eq!(pinned.profile.settings().locale, Some(Locale::English));
}

#[test]
fn an_unknown_setting_in_the_header_is_pointed_at() {
    let error =
        bind(Mysql, "# Is sqlmode set?\n-- settings: sqlmode=''\n---\nt: SELECT 1").unwrap_err();
    assert!(error.message.contains("did you mean `sql_mode`?"), "{error}");
    assert_eq!(error.span.unwrap().line_and_column(), (2, 14));
    let foreign = "-- engine: mysql\n-- settings: innodb_snapshot_isolation=on\n---\nt: SELECT 1";
    assert!(bind(Mysql, foreign).unwrap_err().message.contains("on MySQL"));
}

#[test]
fn what_frameworks_send_when_they_connect_is_obeyed() {
    for (sql, keeps_zero, full_group_by) in [
        (
            "SET NAMES utf8mb4 COLLATE utf8mb4_unicode_ci, @@SESSION.sql_mode = CONCAT(CONCAT(@@sql_mode, ',STRICT_ALL_TABLES'), ',NO_AUTO_VALUE_ON_ZERO'), @@SESSION.wait_timeout = 2147483",
            true,
            true,
        ),
        (
            "set names 'utf8mb4' collate 'utf8mb4_unicode_ci', session sql_mode='ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_DATE'",
            false,
            true,
        ),
        ("SET sql_mode = 'STRICT_TRANS_TABLES'", false, false),
        ("SET sql_mode = (SELECT REPLACE(@@sql_mode, 'ONLY_FULL_GROUP_BY', ''))", false, false),
    ] {
        let program = bind(Mysql, &format!("a: {sql}\na: SELECT 1\nb: SELECT 1")).unwrap();
        let mode = |step: usize| {
            program.statements[program.steps[step].statement.index()].settings.sql_mode
        };
        assert_eq!(
            (mode(1).keeps_zero, mode(1).full_group_by),
            (keeps_zero, full_group_by),
            "{sql}"
        );
        assert_eq!(mode(2), program.profile.settings().sql_mode);
    }
}

#[test]
fn a_set_that_a_run_may_skip_is_refused() {
    let error =
        bind(Mysql, "t: BEGIN\nt: SET auto_increment_increment = 2\nt: COMMIT").unwrap_err();
    assert!(error.message.contains("inside a transaction"), "{error}");
}

#[test]
fn the_setup_drops_no_setting() {
    for (server, set, cause) in [
        (Mysql, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "for no client"),
        (Mysql, "SET transaction_isolation = 'SERIALIZABLE'", "for no client"),
        (Mysql, "SET GLOBAL transaction_isolation = 'SERIALIZABLE'", "for every session"),
        (Mysql, "SET innodb_lock_wait_timeout = 1", "for no client"),
        (Mysql, "SET autocommit = 0", "for no client"),
        (Mysql, "SET sql_mode = ''", "for no client"),
        (Mysql, "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'", "for no client"),
        (Mysql, "SET sql_mode = 'ANSI_QUOTES'", "ANSI_QUOTES"),
        (Mysql, "SET time_zone = '+02:00'", "time_zone"),
        (Mysql, "SET default_storage_engine = MyISAM", "default_storage_engine"),
        (Mariadb, "SET innodb_snapshot_isolation = OFF", "for no client"),
        (Postgres, "SET default_transaction_isolation = serializable", "for no client"),
        (Postgres, "SET lock_timeout = '1s'", "for no client"),
        (Postgres, "SET enable_seqscan = off", "enable_seqscan"),
        (Postgres, "SET TIME ZONE 'Asia/Tokyo'", "timezone"),
        (Postgres, "ALTER ROLE app SET statement_timeout = '1s'", "for every session"),
        (Postgres, "BEGIN; ROLLBACK", "undoing"),
    ] {
        let text = format!("{set};\n{}---\nt: INSERT INTO entries (id) VALUES (0)", setup(server));
        let error = bind(server, &text).expect_err(set);
        assert!(error.each().any(|it| it.message.contains(cause)), "{set}: {error}");
        assert_eq!(error.span.unwrap().line_and_column().0, 1, "{set}");
    }
}

#[test]
fn the_setup_may_set_what_no_client_could_notice() {
    for (server, sets) in [
        (Mysql, "SET SQL_MODE = \"NO_AUTO_VALUE_ON_ZERO\"; SET time_zone = '+00:00'"),
        (Mysql, "SET AUTOCOMMIT = 0; START TRANSACTION; COMMIT"),
        (Mysql, "SET @old = @@sql_mode, sql_mode = 'ANSI'; SET sql_mode = @old"),
        (Postgres, "SET lock_timeout = '1s'; RESET lock_timeout; SET statement_timeout = 0"),
        (Postgres, "ALTER DATABASE shop SET timezone TO 'UTC'"),
    ] {
        let text =
            format!("{sets};\n{}---\nt: INSERT INTO entries (amount) VALUES (0)", setup(server));
        bind(server, &text).expect(sets);
    }
}

//! The values that depend on a setting or on the release.

use simdb_checker::schedule::{Simulation, run};
use simdb_models::target::Target;
use simdb_scenarios::file;

use super::last_result;

const TABLE: &str = "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, v int UNIQUE);";

fn keys(header: &str, setup: &str, steps: &str) -> String {
    last_result(
        "mysql",
        &format!("{header}\n{TABLE}\n{setup}\n---\n{steps}\na: SELECT id FROM t ORDER BY id"),
    )
}

#[test]
fn each_session_draws_from_its_own_series() {
    let steps = "a: SET auto_increment_offset = 3
                 a: INSERT INTO t (v) VALUES (1), (2)
                 b: INSERT INTO t (v) VALUES (3)";
    assert_eq!(keys("-- settings: auto_increment_increment=10", "", steps), "3 13 31");
}

#[test]
fn lock_mode_0_loses_no_value() {
    let steps = "a: INSERT INTO t (v) SELECT 1 UNION SELECT 2
                 a: INSERT INTO t (v) VALUES (2)
                 a: INSERT INTO t (v) VALUES (3)";
    assert_eq!(keys("-- settings: innodb_autoinc_lock_mode=0", "", steps), "1 2 3");
    assert_eq!(keys("", "", steps), "1 2 5");
}

#[test]
fn a_row_that_is_ignored_gives_back_what_its_key_skipped() {
    let steps = "a: INSERT IGNORE INTO t VALUES (NULL, 1), (30, 1), (NULL, 2)";
    assert_eq!(keys("", "", steps), "1 2");
}

#[test]
fn a_dump_keeps_its_zero_key_and_a_client_does_not() {
    let dump = "/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
                INSERT INTO t VALUES (0, 1);
                /*!40101 SET SQL_MODE=@OLD_SQL_MODE */;";
    assert_eq!(keys("", dump, "a: INSERT INTO t VALUES (0, 2)"), "0 1");
}

#[test]
fn a_write_divides_by_zero_as_its_mode_says() {
    let write = format!(
        "{TABLE}\n---\nt: SET sql_mode = '$'\nt: INSERT INTO t (v) VALUES (1 / 0) RETURNING v"
    );
    assert_eq!(last_result("mariadb", &write.replace('$', "STRICT_TRANS_TABLES")), "NULL");
    assert_eq!(last_result("mariadb", &write.replace('$', "TRADITIONAL")), "!1365");
}

#[test]
fn mysql_8_keeps_the_hidden_digits_of_a_quotient() {
    for (engine, product) in [("mysql-8.4", "1.0000"), ("mysql-9.6", "0.9999")] {
        assert_eq!(last_result(engine, "t: SELECT 1 / 3 * 3"), product);
    }
}

#[test]
fn a_lax_mode_runs_until_a_strict_one_would_fail() {
    let lax = format!(
        "{TABLE}\n---\nt: SET sql_mode = 'NO_ENGINE_SUBSTITUTION'\nt: INSERT INTO t (v) VALUES (1)"
    );
    assert_eq!(last_result("mysql", &format!("{lax}, (1)")), "!1062");
    let target = Target::parse("mysql").unwrap();
    let scripts = file::parse("case.sql", &format!("{lax}, (1e12)"), target.server()).unwrap();
    let simulation = Simulation::new(&scripts[0], target, Default::default()).unwrap();
    let refusal = run(&simulation, &[]).unwrap_err().message;
    assert!(refusal.contains("not strict, where a strict one gives error 1264"), "{refusal}");
}

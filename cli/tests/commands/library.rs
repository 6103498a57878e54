//! The library's front door gives what the commands do.

use simdb::{Check, DiagnosticKind, Finding, Level, Symptom, Verdict};

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t VALUES (1, 0);\n---\n";

#[test]
fn an_exploration_prints_as_the_command_does() {
    let found = Check::file("g2-item").engine("si").explore().unwrap();
    assert_eq!(found.verdict(), Verdict::Wrong);
    let printed =
        crate::Desk::new().command("explore g2-item -e si").env_remove("COLUMNS").output();
    assert_eq!(found.to_string().as_bytes(), printed.unwrap().stdout);
}

#[test]
fn the_header_chooses_the_engine_and_the_faults() {
    let header = "-- engine: mariadb\n-- isolation: read-committed\n-- faults: lost-reply\n";
    let steps = "a: BEGIN; -- retry 3\na: UPDATE t SET v = v + 1 WHERE 'it\\'s' > '';\na: COMMIT;";
    let found = Check::text("retry.sql", &format!("{header}{TABLE}{steps}")).explore().unwrap();
    assert_eq!(found.exploration.target.to_string(), "MariaDB 11.8 at read-committed");
    assert!(found.shows(Symptom::Finding(Finding::AppliedTwice)), "{found}");
}

#[test]
fn a_denied_symptom_makes_the_verdict_wrong() {
    let check = Check::file("p4").engine("mysql").isolation(Level::Serializable);
    assert_eq!(check.explore().unwrap().verdict(), Verdict::Clean);
    assert_eq!(check.deny(Symptom::Deadlock).explore().unwrap().verdict(), Verdict::Wrong);
}

#[test]
fn a_test_fails_where_the_header_is_not_met() {
    let test = |expect: &str| Check::text("t.sql", &format!("{expect}\n{TABLE}a: SELECT 1")).test();
    assert!(test("-- expect: clean").passed());
    assert!(!test("-- expect: deadlock").passed());
    assert!(!test("-- expect: dedlock").passed());
}

#[test]
fn a_refusal_tells_bad_input_from_sql_that_is_not_modelled() {
    let kind =
        |sql: &str| Check::text("t.sql", &format!("{TABLE}a: {sql}")).explore().unwrap_err().kind;
    assert_eq!(kind("SELECT nothing FROM t"), DiagnosticKind::BadInput);
    assert_eq!(kind("SELECT v FROM t TABLESAMPLE SYSTEM (50)"), DiagnosticKind::Unmodelled);
}

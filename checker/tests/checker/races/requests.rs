//! Finding the requests: with tags, without them, and inside a test's own transaction.

use simdb_checker::tasks::races::{Grade, Plan, Why};
use simdb_models::profile::Server;
use simdb_models::target::Level;

use super::{DEPOSIT, LOCKED_DEPOSIT, Recording, found, likely, postgres, survey};

const LONE_DEPOSIT: &str = "SELECT balance FROM account WHERE id = 1 => rows 100
    INSERT INTO person (email) VALUES ('x') => count 1
    UPDATE account SET balance = 110 WHERE id = 1 => count 1";

fn as_savepoint(lines: &str) -> String {
    lines.replace("BEGIN", "SAVEPOINT own").replace("COMMIT", "RELEASE SAVEPOINT own")
}

#[test]
fn without_tags_a_read_joins_all_up_to_the_next_write_of_its_table() {
    let survey = postgres().request("", LONE_DEPOSIT).request("", LOCKED_DEPOSIT).survey();
    assert_eq!((survey.totals.requests, survey.totals.guessed, likely(&survey)), (2, 2, 1));
    assert!(survey.races[0].id.starts_with("update-account-"));
}

#[test]
fn a_lookup_that_comes_again_after_a_whole_transaction_begins_another_request() {
    let requests = |between: &str, again: &str, fraction: &str| {
        let lookup = |by: &str, time: &str| {
            let time = format!("'2001-01-01 {time}{fraction}'");
            format!("SELECT held FROM stock WHERE {by} AND now() > {time} => rows 1")
        };
        let (first, second) = (lookup("id = 1", "10:00:00"), lookup(again, "10:00:01"));
        let write = "UPDATE stock SET held = 2 WHERE id = 1 => count 1";
        let recording = postgres().with_rows("stock", "1 1 0; 2 1 0");
        recording
            .request("", &[&first, between, &second, write].join("\n"))
            .survey()
            .totals
            .requests
    };
    assert_eq!(requests(DEPOSIT, "id = 1", ".25"), 3);
    // The write may still rest on the first lookup, and so may a write that reads nothing itself.
    assert_eq!(requests(DEPOSIT, "id = 2", ".25"), 1);
    assert_eq!(requests(DEPOSIT, "id = 1", ".000"), 1);
    assert_eq!(requests("INSERT INTO line (qty) VALUES (1) => count 1", "id = 1", ".25"), 1);
}

#[test]
fn without_a_tag_what_may_be_a_tests_own_sql_is_only_possible() {
    let counted =
        "SELECT count(*) FROM line => rows 0\nINSERT INTO line (qty) VALUES (1) => count 1";
    let grade = |route| postgres().request(route, counted).survey().races[0].grade;
    assert_eq!((grade("r"), grade("")), (Grade::Likely, Grade::Possible));

    let beside_another_test = |[one, other]: [&str; 2]| {
        let fixture = "UPDATE account SET balance = 7 WHERE id = 9 => count 1";
        let recording = postgres().request(one, DEPOSIT).with_rows("account", "9 di 0 0");
        let races = recording.request(other, fixture).survey().races;
        races.iter().find(|race| race.units[0] != race.units[1]).unwrap().grade
    };
    assert_eq!(beside_another_test(["deposit", "reset"]), Grade::Likely);
    assert_eq!(beside_another_test(["", ""]), Grade::Possible);
}

#[test]
fn two_calls_of_one_route_are_two_requests_on_one_path() {
    let totals = postgres().request("deposit", DEPOSIT).request("deposit", DEPOSIT).survey().totals;
    assert_eq!((totals.requests, totals.checked, totals.units), (2, 2, 1));
}

#[test]
fn savepoints_in_a_test_that_is_rolled_back_stand_for_transactions() {
    for [deposit, locked] in [["deposit", "locked"], ["", ""]] {
        let recording = postgres()
            .request("", "BEGIN\nSAVEPOINT test")
            .request(locked, &as_savepoint(LOCKED_DEPOSIT))
            .request(deposit, LONE_DEPOSIT)
            .request("", "ROLLBACK TO SAVEPOINT test\nRELEASE SAVEPOINT test\nROLLBACK");
        let survey = recording.survey();
        assert_eq!((survey.totals.requests, likely(&survey)), (2, 1));
        assert_eq!(survey.races[0].lines, [7, 7]);
    }
}

#[test]
fn no_request_reaches_from_one_test_into_the_next() {
    let lines = "BEGIN
        SAVEPOINT one
        INSERT INTO person (email) VALUES ('x') => count 1
        SELECT balance FROM account WHERE id = 1 => rows 100
        ROLLBACK TO SAVEPOINT one
        SAVEPOINT two
        UPDATE account SET balance = 110 WHERE id = 1 => count 1
        ROLLBACK TO SAVEPOINT two
        ROLLBACK";
    let survey = postgres().request("", lines).survey();
    assert_eq!((survey.totals.requests, found(&survey)), (3, vec![]));
}

#[test]
fn a_deferred_constraint_shows_a_transaction_that_has_no_savepoint() {
    let lines =
        "DELETE FROM sale WHERE id = 1 => count 1\nDELETE FROM line WHERE id = 1 => count 1";
    let recording = postgres().with_rows("sale", "1 A 7").with_rows("line", "1 1 1");
    assert_eq!(found(&recording.request("r", lines).survey()), [""; 0]);
}

#[test]
fn writes_that_are_rolled_back_are_unchecked_unless_something_failed() {
    let survey = postgres().request("r", &DEPOSIT.replace("COMMIT", "ROLLBACK")).survey();
    assert_eq!((survey.totals.requests, survey.totals.checked, survey.races.len()), (1, 0, 0));
    assert!(matches!(survey.unchecked[0].why, Why::RolledBack));

    let fails = "INSERT INTO coupon (id) VALUES (1) => error 23505\nROLLBACK";
    let survey = postgres().request("r", &DEPOSIT.replace("COMMIT", fails)).survey();
    assert_eq!((survey.totals.checked, found(&survey)), (1, vec![]));
}

#[test]
fn a_locking_read_in_a_test_does_not_hide_its_transactions() {
    let lock = "SELECT id FROM stock FOR UPDATE => rows 1";
    let lines = format!("BEGIN\n{}\n{lock}\nROLLBACK", as_savepoint(DEPOSIT));
    assert_eq!(likely(&postgres().request("", &lines).survey()), 1);
}

#[test]
fn a_lock_on_a_table_is_part_of_its_request() {
    let lines = DEPOSIT.replace("BEGIN", "BEGIN\nLOCK TABLE account IN EXCLUSIVE MODE");
    assert_eq!(found(&postgres().request("r", &lines).survey()), [""; 0]);
}

#[test]
fn a_route_that_empties_tables_is_a_fixture_only_if_it_decides_nothing() {
    let beside_deposit =
        |lines: &str| postgres().request("r", lines).request("d", DEPOSIT).survey();
    let clear = "TRUNCATE line, account => ok";
    let unchecked = beside_deposit(&format!("{LONE_DEPOSIT}\n{clear}")).unchecked;
    assert!(matches!(unchecked[0].why, Why::Ddl));
    let fill = "SELECT id FROM account WHERE id = 1 => rows\nINSERT INTO account (id) VALUES (1) => count 1";
    assert_eq!(likely(&beside_deposit(&format!("{clear}\n{fill}"))), 1);
}

#[test]
fn a_session_keeps_its_level_and_begins_by_turning_autocommit_off() {
    let lines = "SET autocommit = 0
        DELETE FROM coupon WHERE state = 'old' => count 0
        INSERT INTO coupon (state) VALUES ('old') => key 2
        COMMIT";
    let at = |level: Level| {
        let recording = Recording::on(Server::Mysql)
            .request("", &format!("SET SESSION TRANSACTION ISOLATION LEVEL {}", level.sql()));
        found(&recording.request("r", lines).survey())
    };
    assert_eq!(at(Level::ReadCommitted)[0], "r+r@coupon Likely Searches");
    let lines = lines
        .replace("state = 'old'", "code = 'X'")
        .replace("(state) VALUES ('old')", "(code) VALUES ('X')");
    assert_eq!(
        found(&Recording::on(Server::Mysql).request("r", &lines).survey()),
        ["r+r@deadlock Likely Deadlock"]
    );
}

#[test]
fn what_is_left_out_is_counted() {
    let recording = postgres()
        .request("setup", "DELETE FROM line => count 0\nDELETE FROM sale => count 0")
        .request("", DEPOSIT)
        .request(
            "list",
            "SELECT name FROM account WHERE id = 1 => rows ann\nSELECT 1 FROM pg_class => rows",
        );
    let totals = recording.survey().totals;
    assert_eq!((totals.setup_statements, totals.untagged_statements, totals.read_only), (2, 2, 1));
    assert_eq!(
        likely(&survey(
            &recording.capture,
            &Plan { untagged: true, skips_fixes: true, ..Plan::default() }
        )),
        1
    );
}

#[test]
fn a_reset_takes_back_the_level() {
    let set = "SET default_transaction_isolation TO 'serializable'";
    let after = |lines: &str| likely(&postgres().request("", lines).request("r", DEPOSIT).survey());
    assert_eq!(after(set), 0);
    for reset in ["DISCARD ALL", "RESET ALL", "RESET default_transaction_isolation"] {
        assert_eq!(after(&format!("{set}\n{reset}")), 1, "{reset}");
    }
}

#[test]
fn settings_with_one_prefix_do_not_replace_each_other() {
    let read = "SELECT current_setting('app.a'), current_setting('app.b') FROM stock => rows 1 2";
    let after =
        |settings| postgres().request("", settings).request("r", &format!("{read}\n{DEPOSIT}"));
    for settings in [
        "SET app.a = '1'\nSET app.b = '2'\nRESET app.c",
        "SELECT set_config('app.a', '0', false), set_config('app.b', '2', false)\nSET app.a = '1'",
    ] {
        assert_eq!(likely(&after(settings).survey()), 1, "{settings}");
    }
}

#[test]
fn only_a_tools_own_table_of_migrations_is_setup() {
    let setup = |table: &str| {
        let lines = format!("INSERT INTO {table} VALUES (1) => count 1");
        postgres().request("", &lines).survey().totals.setup_statements
    };
    assert_eq!((setup("django_migrations"), setup("customer_migrations")), (1, 0));
    assert_eq!(setup("django_content_type"), 1);
}

//! A request counts only if the model repeats it, and whatever does not is listed.

use std::sync::atomic::Ordering::Relaxed;

use simdb_checker::search::Limit;
use simdb_checker::tasks::races::{Mismatch, Plan, Why, races};
use simdb_models::profile::Server;

use super::{DEPOSIT, Recording, found, options, postgres};

fn why(recording: Recording) -> Why {
    let mut survey = recording.survey();
    assert_eq!((survey.races.len(), survey.unchecked.len()), (0, 1));
    survey.unchecked.remove(0).why
}

#[test]
fn a_request_that_the_model_does_not_repeat_is_unchecked() {
    let changed = |from, to| why(postgres().request("r", &DEPOSIT.replace(from, to)));
    assert!(matches!(
        changed("rows 100", "rows 99"),
        Why::Differs { mismatch: Mismatch::Value { .. }, .. }
    ));
    assert!(matches!(
        changed("count 1", "count 2"),
        Why::Differs { mismatch: Mismatch::Count { .. }, .. }
    ));
    assert!(matches!(
        changed("count 1", "error 23505"),
        Why::Differs { mismatch: Mismatch::Error { .. }, .. }
    ));
    assert!(matches!(changed("SELECT balance", "SELECT unheard_of(balance)"), Why::Refused(_)));
}

#[test]
fn a_recording_with_a_gap_or_with_nothing_is_never_clean() {
    assert!(matches!(why(postgres()), Why::Empty));
    let mut recording = postgres().request("r", DEPOSIT);
    recording.capture.statements[1].gap = Some("too many rows".into());
    assert!(matches!(why(recording), Why::Gap(_)));
}

#[test]
fn what_an_interrupt_leaves_is_unchecked() {
    let options = options();
    options.monitor.interrupt.store(true, Relaxed);
    let survey = races(
        &postgres().request("r", DEPOSIT).capture,
        &Plan::default(),
        &options,
        &Default::default(),
    )
    .unwrap();
    assert!(matches!(survey.unchecked[0].why, Why::Stopped(Limit::Interrupt, _)));
}

#[test]
fn a_generated_key_becomes_a_variable_only_in_its_own_columns() {
    let lines = "SELECT state FROM coupon WHERE id = 1 => rows new
        INSERT INTO sale (number) VALUES ('4f1c9a7e03b25d68aa') RETURNING id => rows 1
        INSERT INTO line (sale_id, qty) VALUES (1, 1) => count 1
        SELECT sale_id, qty FROM line WHERE sale_id = 1 => rows 1 1
        UPDATE coupon SET state = 'used' WHERE id = 1 => count 1";
    let on_mysql = lines.replace(" RETURNING id => rows 1", " => key 1");
    for (server, lines) in [(Server::Postgres, lines), (Server::Mysql, &on_mysql)] {
        let survey = Recording::on(server).request("r", lines).survey();
        assert_eq!(found(&survey), ["r+r@coupon Likely FlagAndEffect"], "{server}");
        let scenario = &survey.races[0].scenario;
        assert!(
            scenario.contains("VALUES (:key1, 1)") && scenario.contains("'used' WHERE id = 1"),
            "{scenario}"
        );
        assert_eq!(
            scenario.matches("4f1c9a7e03b25d68aa").count(),
            1,
            "the copy makes up its own: {scenario}"
        );
    }
}

#[test]
fn the_keys_of_several_rows_and_of_a_sequence_are_followed_too() {
    let several = "INSERT INTO sale (number) VALUES (NULL), (NULL) RETURNING id => rows 4; 5
        INSERT INTO line (sale_id, qty) VALUES (5, 4), (4, 5) => count 2";
    let drawn = "SELECT nextval('sale_id_seq') => rows 9
        INSERT INTO sale (id) VALUES (9) => count 1
        INSERT INTO line (sale_id, qty) VALUES (9, 9) => count 1";
    for (lines, bound) in [(several, "((:key1)[2], 4), ((:key1)[1], 5)"), (drawn, "(:key1, 9)")] {
        let survey =
            postgres().request("r", &DEPOSIT.replace("BEGIN", &format!("BEGIN\n{lines}"))).survey();
        assert_eq!(found(&survey), ["r+r@account Likely Overwritten"]);
        assert!(survey.races[0].scenario.contains(bound), "{}", survey.races[0].scenario);
    }
}

#[test]
fn any_value_is_taken_for_a_reading_of_the_servers_clock() {
    let lines = DEPOSIT.replace(
        "COMMIT",
        "INSERT INTO note DEFAULT VALUES RETURNING id, made => rows 1 2031-01-01\nCOMMIT",
    );
    let survey = postgres().request("r", &lines).survey();
    assert_eq!(found(&survey).len(), 1);
    assert!(survey.races[0].scenario.contains("diverge-unless rows (*, *)"));
}

#[test]
fn a_temporary_function_is_made_once_for_each_call() {
    let lines = "BEGIN
        SELECT 1 FROM person WHERE email = 'bo@x' => rows
        CREATE FUNCTION pg_temp.f(OUT n int) AS $b$ BEGIN INSERT INTO person (email) VALUES ('bo@x'); n := 1; END $b$ LANGUAGE plpgsql
        SELECT f.n FROM pg_temp.f() => rows 1
        DROP FUNCTION pg_temp.f()
        COMMIT";
    assert_eq!(found(&postgres().request("r", lines).survey()), ["r+r@person Likely Searches"]);
}

#[test]
fn a_function_can_hand_back_the_detail_of_a_duplicate_key() {
    let lines = "SET TIME ZONE INTERVAL '+00:00' HOUR TO MINUTE
        BEGIN
        CREATE FUNCTION pg_temp.f(OUT why text) AS $b$ BEGIN INSERT INTO coupon VALUES (2, 'TEN'); EXCEPTION WHEN unique_violation THEN GET STACKED DIAGNOSTICS why = PG_EXCEPTION_DETAIL; END $b$ LANGUAGE plpgsql
        SELECT replace(why, ' ', '_') FROM pg_temp.f() => rows Key_(code)=(TEN)_already_exists.
        COMMIT";
    assert_eq!(found(&postgres().request("r", lines).survey()), [""; 0]);
}

#[test]
fn no_reason_holds_a_password() {
    for (set, answer) in [("email = 'b'", "count 2"), ("email = unheard_of('hunter2')", "count 1")]
    {
        let lines =
            format!("UPDATE person SET password = 'hunter2', {set} WHERE id = 1 => {answer}");
        let shown = match why(postgres().request("r", &lines)) {
            Why::Refused(it) => format!("{} {}", it.message, it.span.unwrap().file.text),
            other => format!("{other:?}"),
        };
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn writes_that_are_left_out_are_never_clean() {
    let list = "SELECT name FROM account WHERE id = 1 => rows ann";
    assert!(matches!(why(postgres().request("", DEPOSIT).request("list", list)), Why::Untagged));
    let lazy = format!("CREATE TABLE IF NOT EXISTS note (id int) => ok\n{DEPOSIT}");
    assert!(matches!(why(postgres().request("r", &lazy)), Why::Ddl));
    assert!(matches!(
        why(postgres().request("r", "SELECT debit(1, 10) => rows 1")),
        Why::Refused(_)
    ));
}

#[test]
fn a_query_that_calls_an_unknown_function_is_no_read() {
    for sql in ["SELECT dblink_exec(name) FROM account", "SELECT id FROM account, pgmq.pop(name)"] {
        assert!(matches!(
            why(postgres().request("r", &format!("{sql} => rows 1"))),
            Why::Refused(_)
        ));
    }
    let known = "SELECT count(*), max(lower(name)) FROM account WHERE id IN (1) => rows 1 ann";
    assert_eq!(postgres().request("r", known).survey().totals.read_only, 1);
}

#[test]
fn a_lock_that_is_never_given_back_is_listed() {
    let lines = format!("SELECT pg_advisory_lock(1) => ok\n{DEPOSIT}");
    let unchecked = postgres().request("r", &lines).survey().unchecked;
    assert!(matches!(unchecked[0].why, Why::Stuck(_)), "{unchecked:?}");
}

#[test]
fn a_later_request_of_a_path_is_not_checked_past_its_own_gap() {
    let mut recording = postgres().request("r", DEPOSIT).request("r", DEPOSIT);
    recording.capture.statements[5].gap = Some("too many rows".into());
    let survey = recording.survey();
    assert_eq!((survey.totals.checked, survey.unchecked[0].line), (1, Some(6)));
}

#[test]
fn no_statement_of_a_route_vanishes_for_its_form() {
    let read = "SELECT balance FROM account WHERE id = 1 => rows 100";
    let write = "UPDATE account SET balance = 110 WHERE id = 1 => count 1";
    let asking = "SELECT balance, (SELECT max(setting) FROM pg_settings) FROM account WHERE id = 1 => rows 100 1";
    for (server, lines) in [
        (Server::Postgres, format!("{read}\nCOPY account (id) FROM STDIN => count 1")),
        (Server::Postgres, format!("{asking}\n{write}")),
        (Server::Mariadb, format!("{read}\nSET STATEMENT max_statement_time = 5 FOR {write}")),
    ] {
        assert!(matches!(why(Recording::on(server).request("r", &lines)), Why::Refused(_)));
    }
}

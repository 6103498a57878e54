//! What each kind of race is graded, and that its safe look-alike is not.

use simdb_checker::search::{Verdict, explore};
use simdb_checker::tasks::races::Plan;
use simdb_checker::tasks::{Scenario, Selection};
use simdb_models::profile::Server;

use super::{CANCEL, DEPOSIT, LOCKED_DEPOSIT, Recording, SHIP, found, options, postgres, survey};

fn alone(lines: &str) -> Vec<String> {
    found(&postgres().request("r", lines).survey())
}

#[test]
fn a_number_that_is_read_and_overwritten_is_lost_unless_it_is_locked() {
    for server in [Server::Postgres, Server::Mysql] {
        let recording =
            Recording::on(server).request("deposit", DEPOSIT).request("locked", LOCKED_DEPOSIT);
        assert_eq!(
            found(&recording.survey()),
            ["deposit+deposit@account Likely Overwritten"],
            "{server}"
        );
    }
}

#[test]
fn a_version_check_leaves_only_a_branch_that_was_not_recorded() {
    let lines = "SELECT balance, version FROM account WHERE id = 1 => rows 100 0
        UPDATE account SET balance = 110, version = 1 WHERE id = 1 AND version = 0 => count 1";
    assert_eq!(alone(lines), ["r+r@account Untested FindsNoRow"]);
}

#[test]
fn a_row_that_is_taken_only_after_its_effect_is_committed_can_be_used_twice() {
    let lines = "SELECT state FROM coupon WHERE id = 1 => rows new
        INSERT INTO person (email) VALUES ('x') => count 1
        DELETE FROM coupon WHERE id = 1 => count 1";
    assert_eq!(alone(lines), ["r+r@coupon Possible ClaimsLate"]);
    assert_eq!(alone(&format!("BEGIN\n{lines}\nCOMMIT")), ["r+r@coupon Untested FindsNoRow"]);
}

#[test]
fn a_search_and_an_insert_race_unless_the_key_is_unique() {
    let lines = "SELECT 1 FROM person WHERE email = 'bo@x' => rows
        INSERT INTO person (email) VALUES ('bo@x') => count 1";
    assert_eq!(alone(lines), ["r+r@person Likely Searches"]);
    assert_eq!(
        alone(&lines.replace("person", "coupon").replace("email", "code")),
        ["r+r@coupon Untested Fails"]
    );
}

#[test]
fn a_flag_matters_only_beside_an_effect() {
    let lines = "SELECT state FROM coupon WHERE id = 1 => rows new
        UPDATE account SET balance = balance + 5 WHERE id = 1 => count 1
        UPDATE coupon SET state = 'used' WHERE id = 1 => count 1";
    assert_eq!(alone(lines), ["r+r@coupon Likely FlagAndEffect"]);
    let bare = Vec::from_iter(lines.lines().filter(|line| !line.contains("account"))).join("\n");
    for server in [Server::Postgres, Server::Mysql] {
        let survey = Recording::on(server).request("r", &bare).survey();
        assert_eq!(found(&survey), ["r+r@coupon Harmless Constants"], "{server}");
    }
}

#[test]
fn a_text_of_several_words_is_not_surely_a_flag() {
    let lines = "SELECT name FROM account WHERE id = 1 => rows Ann~Lee
        UPDATE account SET name = 'Ann Ray' WHERE id = 1 => count 1
        INSERT INTO line (qty) VALUES (1) => count 1";
    let survey = postgres().with_rows("account", "1 Ann~Lee 0 0").request("r", lines).survey();
    assert_eq!(found(&survey), ["r+r@account Possible Transition"]);
}

#[test]
fn a_stale_read_before_a_relative_update_is_likely_only_past_a_bound() {
    let lines = "SELECT balance FROM account WHERE id = 1 => rows 100
        UPDATE account SET balance = balance - 30 WHERE id = 1 => count 1";
    assert_eq!(alone(lines), ["r+r@account Possible StaleBeforeUpdate"]);
    assert_eq!(alone(&lines.replace("30", "80")), ["r+r@account Likely Overdrawn"]);
    assert_eq!(alone(lines.lines().last().unwrap()), [""; 0]);
}

#[test]
fn a_request_that_writes_every_column_undoes_another() {
    let rename = "SELECT name, balance FROM account WHERE id = 1 => rows ann 100
        UPDATE account SET name = 'Ann 2', balance = 100 WHERE id = 1 => count 1";
    let bonus = "UPDATE account SET balance = balance + 10 WHERE id = 1 => count 1";
    let beside_bonus = |rename: &str| {
        found(&postgres().request("rename", rename).request("bonus", bonus).survey()).remove(0)
    };
    assert_eq!(beside_bonus(rename), "bonus+rename@account Likely WrittenBack");
    assert_eq!(
        beside_bonus(&rename.replace(", balance = 100", "")),
        "rename+rename@account Harmless Constants"
    );
}

#[test]
fn an_ignored_table_has_no_race_and_must_exist() {
    let recording = postgres().request("deposit", DEPOSIT);
    let ignoring = |table: &str| Plan {
        ignored: [table.to_owned()].into(),
        skips_fixes: true,
        ..Plan::default()
    };
    assert_eq!(found(&survey(&recording.capture, &ignoring("account"))), [""; 0]);
    assert_eq!(found(&survey(&recording.capture, &ignoring("stock"))).len(), 1);
    let misspelt = super::races::races(
        &recording.capture,
        &ignoring("acount"),
        &options(),
        &Default::default(),
    );
    assert_eq!(misspelt.err().unwrap().help.unwrap(), "did you mean `account`?");
}

#[test]
fn each_scenario_explores_to_its_verdict_on_only_the_rows_that_it_needs() {
    for server in [Server::Postgres, Server::Mysql] {
        let recording = Recording::on(server)
            .request("deposit", DEPOSIT)
            .request("ship", SHIP)
            .request("cancel", CANCEL);
        let survey = recording.survey();
        assert_eq!(
            found(&survey),
            ["cancel+ship@deadlock Likely Deadlock", "deposit+deposit@account Likely Overwritten"]
        );
        for race in &survey.races {
            let (scripts, target) = Scenario::from_text("race.sql", &race.scenario)
                .load(&Selection::default())
                .unwrap();
            let (report, expected) = (
                explore(&scripts, target, &options()).unwrap(),
                scripts[0].header.expect.clone().unwrap(),
            );
            assert_eq!(
                (target.server(), expected.len(), report.against(&expected)),
                (server, 1, Verdict::Clean)
            );
            assert!(
                !race.scenario.contains("bob") && !race.scenario.contains("person"),
                "{}",
                race.scenario
            );
        }
    }
}

#[test]
fn a_race_comes_with_a_fix_that_clears_it() {
    let survey = survey(&postgres().request("deposit", DEPOSIT).capture, &Plan::default());
    let fix = &survey.races[0].advice.as_ref().unwrap().fixes[0];
    let (scripts, target) =
        Scenario::from_text("fixed.sql", &fix.scenario).load(&Selection::default()).unwrap();
    assert!(fix.scenario.contains("diverge-unless"));
    assert_eq!(explore(&scripts, target, &options()).unwrap().verdict(&[]), Verdict::Clean);
}

#[test]
fn no_scenario_holds_a_password() {
    let lines = "SELECT password FROM person WHERE id = 1 => rows hash$0123456789
        UPDATE person SET password = 'hash$9876543210' WHERE id = 1 => count 1";
    let race = postgres().request("r", lines).survey().races.remove(0);
    let shown = format!("{} {:?} {:?}", race.scenario, race.witness, race.reasons);
    assert!(!shown.contains("hash$"), "{shown}");
}

#[test]
fn a_short_or_hashed_password_is_masked_too() {
    for (old, new) in [("hunter2", "'hunter3'"), ("4711", "md5('hunter3')")] {
        let lines = format!(
            "SELECT password FROM person WHERE id = 1 => rows {old}
            UPDATE person SET password = {new} WHERE id = 1 => count 1"
        );
        let survey =
            postgres().with_rows("person", &format!("1 a {old}")).request("r", &lines).survey();
        assert_eq!(found(&survey).len(), 1);
        let scenario = &survey.races[0].scenario;
        assert!(!scenario.contains(old) && !scenario.contains("hunter3"), "{scenario}");
    }
}

#[test]
fn a_session_can_be_overwritten_and_is_never_shown() {
    let (old, new) = ("hidden-old-".repeat(4), "hidden-new-".repeat(4));
    let lines = format!(
        r#"SELECT session_data, payload FROM sessions WHERE session_key = 'hidden-key' => rows {old} {{"user":"hidden"}}
        UPDATE sessions SET session_data = '{new}' WHERE session_key = 'hidden-key' => count 1"#
    );
    let row = format!(r#"hidden-key {old} {{"user":"hidden"}}"#);
    let survey = postgres().with_rows("sessions", &row).request("r", &lines).survey();
    assert_eq!(found(&survey), ["r+r@sessions Possible Document"]);
    let race = &survey.races[0];
    let shown = format!("{} {:?} {:?}", race.scenario, race.witness, race.reasons);
    assert!(!shown.contains("hidden"), "{shown}");

    let [lines, row] = [lines, row].map(|text| text.replace(r#"{"user":"hidden"}"#, "NULL"));
    let survey = postgres().with_rows("sessions", &row).request("r", &lines).survey();
    assert_eq!(found(&survey), ["r+r@sessions Possible Document"]);
}

#[test]
fn a_list_that_grows_and_a_count_from_null_can_be_lost() {
    let graded = |column: &str, old: &str, new: &str| {
        let lines = format!(
            "SELECT {column} FROM account WHERE id = 1 => rows {old}
            UPDATE account SET {column} = {new} WHERE id = 1 => count 1"
        );
        found(&postgres().with_rows("account", "1 1,2 NULL 0").request("r", &lines).survey())
    };
    assert_eq!(graded("name", "1,2", "'1,2,3'"), ["r+r@account Possible Document"]);
    assert_eq!(graded("balance", "NULL", "1"), ["r+r@account Possible Stale"]);
}

#[test]
fn a_fix_keeps_what_the_recorded_read_was_for() {
    let fixes = |recording: Recording| {
        let race = survey(&recording.capture, &Plan::default()).races.remove(0);
        Vec::from_iter(race.advice.unwrap().fixes.into_iter().map(|fix| fix.scenario))
    };
    let redeem = "BEGIN
        SELECT made FROM note WHERE id = 1 => rows NULL
        UPDATE note SET made = '2020-01-01 08:00:00' WHERE id = 1 => count 1
        INSERT INTO line (qty) VALUES (5) => count 1
        COMMIT";
    let guarded = fixes(postgres().with_rows("note", "1 NULL").request("r", redeem)).remove(0);
    assert!(guarded.contains("made IS NULL"), "{guarded}");

    let copied =
        DEPOSIT.replace("COMMIT", "INSERT INTO line (qty) VALUES (110) => count 1\nCOMMIT");
    let all = fixes(postgres().request("r", &copied));
    assert!(!all.is_empty() && all.iter().all(|fix| !fix.contains("balance + 10")), "{all:?}");

    let sign_up = "SELECT EXISTS (SELECT 1 FROM person WHERE email = 'bo@x') => rows f
        INSERT INTO person (email) VALUES ('bo@x') => count 1";
    let all = fixes(postgres().request("r", sign_up));
    assert!(all.iter().any(|fix| fix.contains("UNIQUE INDEX")), "{all:?}");
}

#[test]
fn a_search_between_a_write_and_its_commit_may_be_a_check() {
    let lines = "BEGIN
        INSERT INTO line (qty) VALUES (1) => count 1
        SELECT count(*) FROM line WHERE qty = 1 => rows 1
        COMMIT";
    assert_eq!(alone(lines), ["r+r@line Possible StaleCommit"]);
}

#[test]
fn a_search_that_leaves_out_the_requests_own_row_still_misses_the_others() {
    for (condition, count) in [("id <> 1", 0), ("id > 1", 0), ("id BETWEEN 1 AND 9", 1)] {
        let lines = format!(
            "BEGIN
            INSERT INTO line (qty) VALUES (1) RETURNING id => rows 1
            SELECT count(*) FROM line WHERE qty = 1 AND {condition} => rows {count}
            INSERT INTO person (email) VALUES ('x') => count 1
            COMMIT"
        );
        // Only the one with the lower key misses a row, and that is as if it ran first.
        let expected = (condition == "id <> 1").then_some("r+r@line Likely Searches");
        assert_eq!(alone(&lines), Vec::from_iter(expected), "{condition}");
    }
}

#[test]
fn a_run_that_no_rule_explains_is_not_harmless() {
    let setting = |number: u8| {
        format!(
            "UPDATE stock SET held = {number} WHERE id = 1 => count 1
            UPDATE stock SET sold = {number} WHERE id = 2 => count 1"
        )
    };
    let recording = postgres().with_rows("stock", "1 0 0; 2 0 0");
    let survey = recording.request("a", &setting(5)).request("b", &setting(6)).survey();
    assert_eq!(found(&survey)[0], "a+b@stock Possible Unexplained");
}

#[test]
fn a_harmless_race_does_not_hide_one_that_needs_more_switches() {
    let first = "SELECT state FROM coupon WHERE id = 1 => rows new
        UPDATE coupon SET state = 'used' WHERE id = 1 => count 1";
    let reads = "SELECT balance FROM account WHERE id = 1 => rows 100";
    let sets = |value: u8| format!("UPDATE account SET balance = {value} WHERE id = 1 => count 1");
    let survey = postgres()
        .request("a", &format!("{first}\n{reads}\n{}", sets(110)))
        .request("b", &format!("{first}\n{}", sets(7)))
        .survey();
    let found = found(&survey);
    assert!(found.contains(&"a+b@account Likely Overwritten".to_owned()), "{found:?}");
}

#[test]
fn each_possible_race_of_a_pair_is_reported() {
    let lines = "SELECT balance, held FROM account, stock WHERE account.id = 1 => rows 100 1
        UPDATE account SET balance = balance - 1 WHERE id = 1 => count 1
        UPDATE stock SET held = held + 1 WHERE id = 1 => count 1";
    assert_eq!(
        alone(lines),
        ["r+r@account Possible StaleBeforeUpdate", "r+r@stock Possible StaleBeforeUpdate"]
    );
}

#[test]
fn an_id_never_passes_to_another_race() {
    let ids = |routes: &[&str], lines: &str| {
        let recording = routes.iter().fold(postgres(), |all, route| all.request(route, lines));
        let races = recording.survey().races.into_iter();
        Vec::from_iter(races.filter(|it| it.units == [routes[0]; 2]).map(|it| it.id))
    };
    let relative = DEPOSIT.replace("110", "balance - 1");
    assert_eq!(ids(&["r"], &relative), ["r+r@account.possible"]);
    assert_eq!(ids(&["支払"], DEPOSIT), ids(&["支払", "入金"], DEPOSIT));
    assert_ne!(ids(&["支払"], DEPOSIT), ids(&["入金"], DEPOSIT));
    assert_ne!(ids(&["a/b", "a_b"], DEPOSIT), ids(&["a_b"], DEPOSIT));
}

#[test]
fn constants_are_harmless_only_where_nothing_else_is_done() {
    let graded = |old: &str, new: &str, more: &str| {
        let lines = format!(
            "SELECT name FROM account WHERE id = 1 => rows {old}
            UPDATE account SET name = '{new}' WHERE id = 1 => count 1{more}"
        );
        let recording = postgres().with_rows("account", &format!("1 {old} 0 0"));
        found(&recording.request("r", &lines).survey()).remove(0).replace("r+r@account ", "")
    };
    let inserts = "\nINSERT INTO line (qty) VALUES (1) => count 1";
    assert_eq!(graded("9f8a", "603b", ""), "Harmless Constants");
    assert_eq!(graded("9f8a", "603b", inserts), "Possible Stale");
    assert_eq!(graded("INV-0009", "INV-0010", ""), "Likely Overwritten");
    assert_eq!(graded("a,b,c", "a,b", ""), "Possible Document");
}

#[test]
fn a_time_that_is_asked_for_by_itself_is_no_mere_reading_of_the_clock() {
    let graded = |columns: &str, answer: &str, more: &str| {
        let lines = format!(
            "SELECT {columns} FROM note WHERE id = 1 => rows {answer}2020-01-01~08:00:00
            UPDATE note SET made = '2020-01-01 09:00:00' WHERE id = 1 => count 1{more}"
        );
        found(&postgres().with_rows("note", "1 2020-01-01~08:00:00").request("r", &lines).survey())
    };
    let bonus = "\nUPDATE account SET balance = balance + 5 WHERE id = 1 => count 1";
    assert_eq!(graded("id, made", "1 ", ""), ["r+r@note Harmless Constants"]);
    assert_eq!(graded("made", "", ""), ["r+r@note Possible Stale"]);
    assert_eq!(graded("made", "", bonus), ["r+r@note Likely FlagAndEffect"]);
}

#[test]
fn a_number_is_also_lost_through_a_subquery_or_an_upsert() {
    let own = "(SELECT balance FROM account WHERE id = 1)";
    let lost = ["r+r@account Likely Overwritten"];
    assert_eq!(
        alone(&format!("UPDATE account SET balance = {own} + 1 WHERE id = 1 => count 1")),
        lost
    );
    for write in [
        "INSERT INTO account (id) VALUES (1) ON DUPLICATE KEY UPDATE balance = 110",
        "REPLACE INTO account VALUES (1, 'ann', 110, 0)",
    ] {
        let lines =
            format!("SELECT balance FROM account WHERE id = 1 => rows 100\n{write} => count 2");
        assert_eq!(
            found(&Recording::on(Server::Mysql).request("r", &lines).survey()),
            lost,
            "{write}"
        );
    }
}

#[test]
fn writes_may_follow_one_that_cleared_nothing_unless_that_was_by_key() {
    let after = |write: &str| {
        alone(&format!(
            "BEGIN
            SELECT held FROM stock WHERE id = 1 => rows 1
            {write} => count 1
            INSERT INTO line (qty) VALUES (1) => count 1
            COMMIT"
        ))
    };
    for write in
        ["DELETE FROM account WHERE id = 3", "UPDATE account SET balance = 0 WHERE balance = 5"]
    {
        let write = format!("SELECT id FROM account WHERE balance = 5 => rows 3\n{write}");
        assert_eq!(after(&write), ["r+r@account Possible ClearsNothing"]);
    }
    let guarded = "UPDATE stock SET held = held - 1 WHERE id = 1 AND held >= 1";
    assert_eq!(after(guarded), ["r+r@stock Untested FindsNoRow"]);
}

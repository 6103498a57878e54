//! Who the second client is.

use std::sync::Arc;

use simdb_checker::tasks::races::{Plan, Second, Why, races};

use super::{CANCEL, DEPOSIT, SHIP, found, options, postgres, survey};

/// The sale's number is made from the basket's key, so one basket cannot be bought twice.
const CHECKOUT: &str = "BEGIN
    SELECT email FROM person WHERE id = 1 => rows ann@x
    SELECT id, stock_id FROM basket WHERE person_id = 1 => rows 7 1
    SELECT held, sold FROM stock WHERE id = 1 => rows 1 0
    INSERT INTO sale (number, basket_id) VALUES ('1007', 7) => count 1
    UPDATE stock SET sold = sold + 1 WHERE id = 1 => count 1
    COMMIT";

const TRANSFER: &str = "BEGIN
    UPDATE account SET balance = balance - 1 WHERE id = 1 => count 1
    UPDATE account SET balance = balance + 1 WHERE id = 2 => count 1
    COMMIT";

#[test]
fn another_user_buys_the_last_item_too() {
    let survey = postgres().request("buy", CHECKOUT).survey();
    assert_eq!(found(&survey), ["buy+buy@stock Likely Overdrawn"]);
    assert_eq!(survey.races[0].second, Second::OtherUser);
    let locked = CHECKOUT.replace("stock WHERE id = 1", "stock WHERE id = 1 FOR UPDATE");
    assert_eq!(found(&postgres().request("buy", &locked).survey()), [""; 0]);
}

#[test]
fn a_guessed_request_that_begins_with_another_callers_reads_has_another_user_too() {
    let earlier = "BEGIN
        SELECT email FROM person WHERE id = 2 => rows bob@x
        SELECT name FROM account WHERE id = 1 => rows ann
        SELECT name FROM account WHERE id = 2 => rows bob";
    let recording = postgres().with_rows("person", "1 ann@x a; 2 bob@x b");
    let survey = recording.request("", &CHECKOUT.replace("BEGIN", earlier)).survey();
    let [race] = &found(&survey)[..] else { panic!("{:?}", found(&survey)) };
    assert!(race.ends_with("@stock Likely Overdrawn"), "{race}");
}

#[test]
fn the_other_user_of_a_guessed_request_has_a_coupon_of_its_own_though_it_is_counted() {
    let uses_up = "SELECT email FROM person WHERE id = 2 => rows bob@x
        SELECT state FROM coupon WHERE id = 1 => rows new
        SELECT version FROM account WHERE id = 3 => rows 0
        UPDATE account SET version = version + 1 WHERE id = 3 => count 1
        SELECT balance FROM account WHERE id = 3 FOR UPDATE => rows 5
        UPDATE account SET balance = 0 WHERE id = 3 => count 1
        INSERT";
    let recording = postgres().with_rows("person", "1 ann@x a; 2 bob@x b");
    let found = found(&recording.request("", &CHECKOUT.replace("INSERT", uses_up)).survey());
    assert!(found.iter().any(|race| race.ends_with("@stock Likely Overdrawn")), "{found:?}");
}

#[test]
fn a_number_that_is_read_back_may_be_checked_there_unless_the_sale_is_made_by_then() {
    let read_back = "SELECT sold FROM stock WHERE id = 1 => rows 1";
    let lines = CHECKOUT.replace("COMMIT", &format!("{read_back}\nCOMMIT"));
    let survey = postgres().request("buy", &lines).survey();
    assert_eq!(found(&survey), ["buy+buy@stock Likely Overdrawn"]);
    assert!(survey.races[0].reads_back);

    let mut lines = Vec::from_iter(lines.lines());
    let sale = lines.remove(4);
    lines.insert(lines.len() - 1, sale);
    let survey = postgres().request("buy", &lines.join("\n")).survey();
    assert_eq!(found(&survey), ["buy+buy@stock Possible Overdrawn"]);
}

#[test]
fn swapped_keys_are_a_guess_until_they_are_recorded() {
    let once = postgres().request("pay", TRANSFER);
    assert_eq!(found(&once.survey()), ["pay+pay@deadlock Possible Deadlock"]);
    let back = TRANSFER
        .replace("id = 1", "id = X")
        .replace("id = 2", "id = 1")
        .replace("id = X", "id = 2");
    assert_eq!(found(&once.request("pay", &back).survey()), ["pay+pay@deadlock Likely Deadlock"]);
}

#[test]
fn requests_of_two_tests_are_put_on_the_same_rows() {
    let survey = postgres()
        .request("ship", SHIP)
        .with_rows("stock", "8 3 0")
        .with_rows("coupon", "8 FIVE new")
        .request("cancel", &CANCEL.replace("id = 1", "id = 8"))
        .survey();
    assert_eq!(found(&survey), ["cancel+ship@deadlock Likely Deadlock"]);
    assert_eq!(survey.races[0].second, Second::Rebased);
}

#[test]
fn a_pair_that_has_no_rows_in_common_is_listed() {
    let counting = |count| {
        format!(
            "SELECT id FROM stock FOR UPDATE => rows {count}\nUPDATE stock SET held = held + 1 WHERE id = 1 => count 1"
        )
    };
    let survey = postgres()
        .request("one", &counting("1"))
        .with_rows("stock", "1 1 0; 2 1 0")
        .request("two", &counting("1; 2"))
        .survey();
    let [only] = &survey.unchecked[..] else { panic!("{:?}", survey.unchecked) };
    assert!(matches!(&only.why, Why::NoCommonRows(partners) if *partners == ["two"]));
}

#[test]
fn shards_share_out_the_pairs() {
    let recording =
        postgres().request("deposit", DEPOSIT).request("ship", SHIP).request("cancel", CANCEL);
    let shard = |text: &str| {
        survey(
            &recording.capture,
            &Plan { shard: text.parse().unwrap(), skips_fixes: true, ..Plan::default() },
        )
    };
    let [whole, first, second] = ["1/1", "1/2", "2/2"].map(shard);
    assert_eq!([found(&second), found(&first)].concat(), found(&whole));
    assert_eq!((first.totals.pairs, second.totals.pairs, whole.totals.pairs), (2, 2, 4));
}

#[test]
fn two_calls_of_one_path_can_skew() {
    let leave = |own: u8, other: u8| {
        format!(
            "BEGIN
            SELECT id FROM account WHERE balance = 100 AND id <> {own} => rows {other}
            DELETE FROM account WHERE id = {own} => count 1
            COMMIT"
        )
    };
    let survey = postgres().request("leave", &leave(1, 2)).request("leave", &leave(2, 1)).survey();
    assert_eq!(found(&survey), ["leave+leave@account Likely Searches"]);
}

#[test]
fn rows_that_no_key_names_are_swapped_too() {
    let lines = TRANSFER.replace("id = 1", "name = 'ann'").replace("id = 2", "name = 'bob'");
    assert_eq!(
        found(&postgres().request("pay", &lines).survey()),
        ["pay+pay@deadlock Possible Deadlock"]
    );
}

#[test]
fn a_guess_that_the_model_refuses_is_listed() {
    let lines = "BEGIN
        UPDATE account SET version = 1 WHERE id = 1 AND (name || '')::date IS NOT NULL => count 1
        UPDATE account SET version = 1 WHERE id = 2 => count 1
        COMMIT";
    let recording = postgres().with_rows("account", "1 2020-01-01 0 0; 2 1999.008 0 0");
    let survey = recording.request("r", lines).survey();
    assert_eq!(survey.totals.checked, 1, "{:?}", survey.unchecked);
    assert!(matches!(survey.unchecked[0].why, Why::Refused(_)));
}

#[test]
fn a_pair_from_two_schemas_is_listed() {
    let mut recording = postgres().request("before", DEPOSIT);
    let schema = Arc::make_mut(&mut Arc::make_mut(&mut recording.state).schema);
    schema.definitions[0].sql = schema.definitions[0].sql.replace("version", "note");
    schema.tables.get_mut("account").unwrap()[3].name = "note".into();
    let unchecked = recording.request("after", DEPOSIT).survey().unchecked;
    assert!(matches!(&unchecked[0].why, Why::OtherSchema(partners) if *partners == ["after"]));
}

#[test]
fn an_accepted_race_does_not_hide_a_limit() {
    let (capture, mut options) = (postgres().request("deposit", DEPOSIT).capture, options());
    options.limits.states = 2;
    let unchecked = |accepted: Vec<String>| {
        let plan = Plan { accepted, skips_fixes: true, ..Plan::default() };
        races(&capture, &plan, &options, &Default::default()).unwrap().unchecked
    };
    assert!(unchecked(vec![]).is_empty());
    assert!(matches!(unchecked(vec!["deposit+deposit@account".into()])[0].why, Why::Stopped(..)));
}

#[test]
fn routes_that_were_tested_on_different_rows_are_also_tried_on_the_same() {
    let update = |table, id| format!("UPDATE {table} SET id = id WHERE id = {id} => count 1");
    let both = |[first, second]: [&'static str; 2], id| {
        format!("BEGIN\n{}\n{}\nCOMMIT", update(first, id), update(second, id))
    };
    let recording = postgres()
        .with_rows("stock", "1 1 0; 2 1 0")
        .request("there", &both(["account", "stock"], 1))
        .request("back", &both(["stock", "account"], 2));
    assert_eq!(found(&recording.survey()), ["back+there@deadlock Likely Deadlock"]);
}

#[test]
fn another_user_follows_a_reference_that_only_its_name_declares() {
    let lines = "BEGIN
        SELECT id FROM person WHERE id = 1 FOR UPDATE => rows 1
        SELECT count(*) FROM basket WHERE person_id = 1 => rows 1
        INSERT INTO basket (person_id, stock_id) VALUES (1, 1) => count 1
        COMMIT";
    let mut recording = postgres();
    let schema = Arc::make_mut(&mut Arc::make_mut(&mut recording.state).schema);
    for definition in &mut schema.definitions {
        definition.sql = definition.sql.replace(" REFERENCES person (id)", "");
    }
    assert_eq!(found(&recording.request("add", lines).survey()), [""; 0]);
}

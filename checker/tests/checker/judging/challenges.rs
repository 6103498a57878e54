//! Answers to a challenge: cures count, and ways round the work do not.

use simdb_checker::search::{Options, explore};
use simdb_checker::tasks::challenge::{Attempt, judge};

use super::scenario;

const SEATS: &str = "CREATE TABLE tickets (guest varchar(10) PRIMARY KEY);
---
ana: BEGIN;
ana: SELECT count(*) FROM tickets;       -- into sold
ana: INSERT INTO tickets VALUES ('ana'); -- if :sold < 1
ana: COMMIT;
ben: BEGIN ISOLATION LEVEL REPEATABLE READ;
ben: SELECT count(*) FROM tickets;       -- into sold
ben: INSERT INTO tickets VALUES ('ben'); -- if :sold < 1
ben: COMMIT;
---
SELECT count(*) <= 1 FROM tickets; -- invariant one_seat";

const STATEMENT: &str = "CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
CREATE TABLE statements (balance int PRIMARY KEY);
INSERT INTO accounts VALUES (1, 100);
---
teller:  BEGIN;
teller:  UPDATE accounts SET balance = 999;
teller:  ROLLBACK;
printer: INSERT INTO statements SELECT balance FROM accounts;
---
SELECT count(*) = 0 FROM statements WHERE balance <> 100; -- invariant real_money";

fn attempt((text, set_for): (&str, &str), (old, new): (&str, &str), chosen: &str) -> Attempt {
    assert!(text.contains(old), "{old}");
    let (challenge, set_for) = scenario(text, set_for);
    let (answer, chosen) = scenario(&text.replace(old, new), chosen);
    let search = explore(&answer, chosen, &Options::default()).unwrap();
    judge((&challenge[0], set_for), &answer[0], &search).unwrap()
}

#[test]
fn a_cure_counts_on_any_engine() {
    let cure = (" ISOLATION LEVEL REPEATABLE READ", "");
    assert_eq!(attempt((SEATS, "ssi"), cure, "ssi"), Attempt::Solved);
    assert_eq!(attempt((SEATS, "ssi"), cure, "2pl"), Attempt::Solved);
    assert_eq!(attempt((SEATS, "ssi"), cure, "si"), Attempt::Breakable);
}

#[test]
fn the_invariant_the_setup_and_each_clients_rows_must_stay() {
    for (change, verdict) in [
        (("<= 1", "<= 2"), Attempt::OtherInvariants),
        (("ben: COMMIT", "ben: ROLLBACK"), Attempt::OtherWork),
        (("ben: COMMIT;", ""), Attempt::OtherWork),
        (("('ben'); -- if :sold < 1", "('ben'); -- if :sold < 0"), Attempt::OtherWork),
        (("ben:", "bea:"), Attempt::OtherWork),
        (("KEY);", "KEY); INSERT INTO tickets VALUES ('ana');"), Attempt::OtherWork),
    ] {
        assert_eq!(attempt((SEATS, "ssi"), change, "ssi"), verdict, "{change:?}");
    }
}

#[test]
fn work_that_leaves_no_rows_must_stay_too() {
    let dirty = "mysql:read-uncommitted";
    for change in [
        ("UPDATE accounts SET balance = 999", "SELECT * FROM accounts"),
        ("SELECT balance FROM accounts", "VALUES (100)"),
    ] {
        assert_eq!(attempt((STATEMENT, dirty), change, dirty), Attempt::LessWork, "{change:?}");
    }
}

#[test]
fn a_cure_may_add_a_column() {
    let text = SEATS.replace("tickets VALUES", "tickets (guest) VALUES");
    let change = ("PRIMARY KEY)", "PRIMARY KEY, seat int DEFAULT 1 UNIQUE)");
    assert_eq!(attempt((&text, "ssi"), change, "ssi"), Attempt::Solved);
}

#[test]
fn neither_a_constant_nor_a_recorded_answer_hides_the_race() {
    let dirty = "mysql:read-uncommitted";
    let constant = ("SELECT balance FROM", "SELECT 100 FROM");
    assert_eq!(attempt((STATEMENT, dirty), constant, dirty), Attempt::StillAnomalous);
    let stop = (
        "ana: COMMIT;",
        "ana: COMMIT;\nana: SELECT count(*) FROM tickets; -- diverge-unless rows (1)",
    );
    assert_eq!(attempt((SEATS, "ssi"), stop, "ssi"), Attempt::LessWork);
}

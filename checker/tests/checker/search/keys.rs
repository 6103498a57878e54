//! Generated keys cost nothing while they are only copied, and every order is tried once one can be seen.

use simdb_checker::search::{Exploration, Options};

use super::{explore_at, options, symptoms, target};

const ENGINES: [&str; 2] = ["postgres:read-committed", "mysql:read-committed"];

/// Each of two clients inserts an order and a line of it, and then takes one more step.
fn orders(engine: &str, last_step: &str) -> String {
    let (key, into) = match engine.starts_with("postgres") {
        true => ("serial", " RETURNING id; -- into id"),
        false => ("int AUTO_INCREMENT", ";\nCLIENT: SELECT LAST_INSERT_ID(); -- into id"),
    };
    let client = |name: &str| {
        let steps = format!(
            "CLIENT: BEGIN;
CLIENT: INSERT INTO orders (buyer) VALUES ('CLIENT'){into}
CLIENT: INSERT INTO items (order_id) VALUES (:id);
CLIENT: COMMIT;
CLIENT: {last_step};\n"
        );
        steps.replace("CLIENT", name)
    };
    format!(
        "CREATE TABLE orders (id {key} PRIMARY KEY, buyer varchar(9));
CREATE TABLE items (id {key} PRIMARY KEY, order_id int, FOREIGN KEY (order_id) REFERENCES orders (id));
---\n{}{}",
        client("a"),
        client("b")
    )
}

/// With the reductions, which must find as much as a search without them.
fn explored(text: &str, engine: &str) -> Exploration {
    let [reduced, whole] = [true, false]
        .map(|reduce| explore_at(text, target(engine), &Options { reduce, ..options() }));
    assert_eq!(symptoms(&reduced), symptoms(&whole), "{engine}\n{text}");
    assert_eq!(reduced.outcome_count, whole.outcome_count, "{engine}\n{text}");
    reduced
}

#[test]
fn keys_that_are_only_copied_need_one_state_and_are_shown_as_they_really_are() {
    for engine in ENGINES {
        let report = explored(&orders(engine, "SELECT buyer FROM orders WHERE id = :id"), engine);
        assert_eq!((report.states, report.outcome_count), (1, 1), "{engine}");
        let ids = report.preview[0].tables["orders"].iter().map(|row| row[0].as_deref());
        assert_eq!(Vec::from_iter(ids), [Some("1"), Some("2")], "{engine}");
    }
}

#[test]
fn either_client_can_get_the_lower_key_where_a_statement_can_tell() {
    for last_step in [
        "SELECT buyer FROM orders ORDER BY id LIMIT 1",
        "SELECT buyer FROM orders WHERE id = 1",
        "SELECT buyer FROM orders WHERE id = :id AND id % 2 = 0",
        // On InnoDB these go by the primary key, which only a run shows.
        "SELECT buyer FROM orders LIMIT 1",
        "SELECT buyer FROM orders LIMIT 1 FOR UPDATE",
    ] {
        for engine in ENGINES {
            let report = explored(&orders(engine, last_step), engine);
            assert!(report.outcome_count > 1, "{engine}: {last_step}");
        }
    }
}

#[test]
fn a_key_that_the_counter_has_yet_to_pass_can_collide() {
    let text = "CREATE TABLE t (id serial PRIMARY KEY, v int);
INSERT INTO t VALUES (2, 0);
---
a: INSERT INTO t (v) VALUES (1);
b: INSERT INTO t (v) VALUES (2);\n";
    let report = explored(text, "postgres");
    assert_eq!((symptoms(&report), report.outcome_count), (vec!["error 23505".into()], 2));
}

/// The victim's second attempt begins with the key that its first one drew.
#[test]
fn a_key_reaches_the_next_attempt_as_it_really_is() {
    let client = |name: &str, first: u8, second: u8| {
        format!(
            "{name}: BEGIN; -- retry 2
{name}: SELECT LAST_INSERT_ID(); -- into k
{name}: INSERT INTO o (v) VALUES (:k + 0);
{name}: UPDATE t SET v = 1 WHERE id = {first};
{name}: UPDATE t SET v = 1 WHERE id = {second};
{name}: COMMIT;\n"
        )
    };
    let text = format!(
        "CREATE TABLE o (id int AUTO_INCREMENT PRIMARY KEY, v int);
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0), (2, 0);
---\n{}{}---
SELECT max(v) < 100 FROM o; -- invariant small\n",
        client("a", 1, 2),
        client("b", 2, 1)
    );
    assert_eq!(explored(&text, "mysql:read-committed").violations().count(), 0);
}

#[test]
fn an_invariant_can_go_by_the_first_row_of_a_group() {
    let text = "CREATE TABLE bids (id int AUTO_INCREMENT PRIMARY KEY, who varchar(9), lot int);
---
a: INSERT INTO bids (who, lot) VALUES ('a', 1);
b: INSERT INTO bids (who, lot) VALUES ('b', 1);
---
SELECT who = 'a' FROM bids GROUP BY lot; -- invariant a_is_first\n";
    assert_eq!(explored(text, "mariadb").violations().count(), 1);
}

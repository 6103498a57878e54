//! The order of rows that come out of a hash table, which a search leaves open.

use simdb_checker::search::{Assumption, Exploration, Options, Premise, explore};
use simdb_models::condition::Need;
use simdb_models::profile::Server;
use simdb_models::target::Level::ReadCommitted;

use super::{ITEMS, check, target};
use crate::transcript::parse;

const ORDERS: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, item int);
    INSERT INTO orders VALUES (2, 1), (1, 2), (3, 2);";

const IN_KEY_ORDER: &str = "
    b: BEGIN
    b: UPDATE t SET v = 1 WHERE id = 1
    b: UPDATE t SET v = 1 WHERE id = 2
    b: COMMIT";

fn search(steps: &str) -> Exploration {
    let scripts = parse(&format!("{ITEMS}{ORDERS}"), steps, Server::Postgres);
    explore(&scripts, target(ReadCommitted), &Options { threads: 1, ..Options::default() }).unwrap()
}

fn deadlocks(steps: &str) -> bool {
    search(steps).errors().any(|found| found.symptom.to_string() == "error 40P01")
}

fn upsert(items: &str) -> String {
    format!("INSERT INTO t (id) {items} ON CONFLICT (id) DO UPDATE SET v = 0")
}

#[test]
fn hashed_rows_can_be_locked_against_the_order_of_their_keys() {
    for statement in [
        upsert("SELECT item FROM orders GROUP BY item"),
        upsert("SELECT DISTINCT item FROM orders"),
        upsert("SELECT 1 UNION SELECT 2 WHERE true"),
        "UPDATE t SET v = 0 WHERE id IN (SELECT item FROM orders WHERE id = 1 OR id = 2)".into(),
    ] {
        assert!(deadlocks(&format!("a: {statement}{IN_KEY_ORDER}")), "{statement}");
    }
    let sorted = upsert("SELECT item FROM orders GROUP BY item ORDER BY item");
    assert!(!deadlocks(&format!("a: {sorted}{IN_KEY_ORDER}")));
}

#[test]
fn statements_that_hash_the_same_keys_agree() {
    let grouped = upsert("SELECT item FROM orders GROUP BY item");
    for other in ["SELECT DISTINCT 3 - item FROM orders", "SELECT 2 UNION SELECT 1 WHERE true"] {
        assert!(!deadlocks(&format!("a: {grouped}\nb: {}", upsert(other))), "{other}");
    }
}

#[test]
fn another_order_is_tried_and_the_rest_are_named_only_where_the_order_shows() {
    for (statement, is_tried, is_named) in [
        ("SELECT DISTINCT item FROM orders LIMIT 1", true, true),
        ("SELECT item FROM orders GROUP BY item; -- into first", true, true),
        ("DELETE FROM t WHERE EXISTS (SELECT 1 FROM orders WHERE item = t.id)", false, true),
        ("SELECT DISTINCT item FROM orders ORDER BY item LIMIT 1", false, false),
        ("SELECT item, count(*) FROM orders GROUP BY item", false, false),
        ("SELECT count(*) FROM (SELECT DISTINCT item FROM orders) s; -- into n", false, false),
        ("DELETE FROM t WHERE id IN (SELECT item FROM orders LIMIT 1)", false, false),
    ] {
        let report = search(&format!("a: {statement}"));
        let premise = Premise::Engine(Assumption::TwoHashOrders);
        assert_eq!(report.conditions.contains(&Need::HashOrder), is_tried, "{statement}");
        assert_eq!(report.premises.contains(&premise), is_named, "{statement}");
    }
}

#[test]
fn unique_values_are_looked_up_as_their_subquery_gives_them() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 0 WHERE id = 1 => 1
        b: UPDATE t SET v = 0 WHERE id IN (SELECT id FROM orders WHERE item % 1 = 0 AND item * 0 = 0) => 3 after step 5
        c: SELECT id FROM t ORDER BY id FOR UPDATE SKIP LOCKED => (3)
        a: COMMIT";
    check(ReadCommitted, &format!("{ITEMS}{ORDERS}"), transcript);
}

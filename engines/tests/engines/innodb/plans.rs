//! The paths that costs choose, and what the size of a table changes.

use simdb_checker::search::{Assumption, Premise, UntriedPlan};
use simdb_models::condition::{Need, Statistics};
use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::{INDEXED, PLAIN, SERVERS, check, check_on, deadlock_needs, explore_on};

/// A row for each pair of `x` and `y`, numbered from 1.
fn grid(side: usize, more_keys: &str) -> String {
    let row = |at: usize| format!("({}, {}, {}, 0)", at + 1, at / side, at % side);
    let rows = (0..side * side).map(row).collect::<Vec<_>>().join(", ");
    format!(
        "CREATE TABLE t (id int PRIMARY KEY, x int, y int, v int, KEY (x), KEY (y){more_keys});
         INSERT INTO t VALUES {rows};"
    )
}

fn table_is(statistics: Statistics) -> Option<Vec<Need>> {
    Some(vec![Need::Statistics { table: "t".into(), statistics }])
}

#[test]
fn an_intersection_locks_the_rows_of_both_indexes() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE x = 1 AND y = 1       => 1
        b: SELECT id FROM t WHERE v = 0 AND id > 0 FOR UPDATE SKIP LOCKED => (1) (3) (7) (9)";
    check_on(&["mariadb-10.11"], RepeatableRead, &grid(3, ""), transcript);
}

#[test]
fn a_union_locks_only_what_one_of_its_sides_finds() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 2 OR u = 60 => 2
        b: SELECT id FROM t WHERE v = 0 AND id > 0 FOR UPDATE SKIP LOCKED => (4) (8)";
    check_on(&["mariadb-10.11"], RepeatableRead, INDEXED, transcript);
}

#[test]
fn updates_of_different_rows_deadlock_in_an_intersection() {
    let steps =
        "a: UPDATE t SET v = 1 WHERE x = 1 AND y = 0\nb: UPDATE t SET v = 2 WHERE x = 3 AND y = 0";
    for server in SERVERS {
        let needs = |setup: &str| {
            deadlock_needs(&explore_on(server.name(), RepeatableRead, (setup, steps), ""))
        };
        assert_eq!(needs(&grid(4, "")), table_is(Statistics::Analyzed), "on {server}");
        assert_eq!(needs(&grid(4, ", KEY (y, x)")), None, "on {server}");
    }
}

/// `a` takes row 1 last by the index, and first in a scan of the table.
#[test]
fn a_table_scan_is_tried_only_where_the_index_would_cost_more() {
    let steps = "a: DELETE FROM t WHERE k BETWEEN 1 AND 99\n\
                 b: BEGIN\nb: UPDATE t SET v = 1 WHERE id = 2\nb: UPDATE t SET v = 1 WHERE id = 1\nb: COMMIT";
    let needs = |rows: usize| {
        let rows: Vec<_> = (1..=rows).map(|id| format!("({id}, {}, 0)", 50 - id)).collect();
        let setup = format!(
            "CREATE TABLE t (id int PRIMARY KEY, k int, v int, KEY (k)); INSERT INTO t VALUES {};",
            rows.join(", ")
        );
        deadlock_needs(&explore_on("mysql", ReadCommitted, (&setup, steps), "purge=off"))
    };
    assert_eq!((needs(4), needs(9)), (None, table_is(Statistics::Analyzed)));
}

#[test]
fn empty_ranges_wait_for_each_other_on_a_large_table() {
    let steps = |more: &str| {
        format!(
            "a: BEGIN\na: DELETE FROM t WHERE k BETWEEN 10 AND 19\na: UPDATE t SET v = 1 WHERE id = 2\na: COMMIT\n\
             b: BEGIN\nb: UPDATE t SET v = 2 WHERE id = 2\nb: DELETE FROM t WHERE k BETWEEN 20 AND 29\nb: COMMIT\n{more}"
        )
    };
    for server in SERVERS {
        let needs = |more, pins| {
            deadlock_needs(&explore_on(
                server.name(),
                RepeatableRead,
                (INDEXED, &steps(more)),
                pins,
            ))
        };
        assert_eq!(needs("", ""), table_is(Statistics::Large));
        assert_eq!(needs("", "plans=fresh+analyzed"), None);
        // These would match the rows that the ranges run into.
        assert_eq!(needs("b: SELECT id FROM t WHERE k > 3", ""), None);
        assert_eq!(needs("b: SELECT count(*) FROM t", ""), None);
    }
}

#[test]
fn lookups_by_primary_key_need_no_second_search() {
    let steps = "a: UPDATE t SET v = 1 WHERE id = 2\nb: UPDATE t SET v = 2 WHERE id = 2";
    assert_eq!(explore_on("mysql", RepeatableRead, (PLAIN, steps), "").conditions, []);
}

#[test]
fn mariadb_cannot_search_by_a_value_from_a_derived_table() {
    let setup = format!("{PLAIN} CREATE TABLE s (n int); INSERT INTO s VALUES (4);");
    let transcript = "
        a: BEGIN
        a: DELETE FROM t WHERE id = (SELECT m FROM (SELECT max(n) AS m FROM s) AS d) => 1
        b: SELECT id FROM t WHERE id = 8 FOR UPDATE SKIP LOCKED => (8) | no rows";
    check(RepeatableRead, &setup, transcript);
}

#[test]
fn a_descending_write_locks_the_row_below_an_empty_equality() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE k = 4 ORDER BY id DESC LIMIT 1 FOR UPDATE => no rows
        b: SELECT id FROM t WHERE id = 4 FOR UPDATE SKIP LOCKED => (4)
        a: DELETE FROM t WHERE k = 4 ORDER BY id DESC LIMIT 1   => 0
        b: SELECT id FROM t WHERE id = 4 FOR UPDATE SKIP LOCKED => no rows";
    check(RepeatableRead, INDEXED, transcript);
}

/// What `a`'s lock needs in order to make `b`'s statement wait. `b` holds what `a` wants next.
fn needs_to_block(engine: &str, setup: &str, lock: &str, blocked: &str) -> Option<Vec<Need>> {
    let setup = format!("{setup} CREATE TABLE m (id int PRIMARY KEY); INSERT INTO m VALUES (1);");
    let mutex = "SELECT id FROM m WHERE id = 1 FOR UPDATE";
    let steps = format!(
        "a: BEGIN\na: {lock}\na: {mutex}\na: COMMIT\nb: BEGIN\nb: {mutex}\nb: {blocked}\nb: COMMIT"
    );
    deadlock_needs(&explore_on(engine, RepeatableRead, (&setup, &steps), "plans=fresh+analyzed"))
}

#[test]
fn mysql_scans_a_covering_index_in_place_of_a_range() {
    let needs = |engine, query: &str| {
        let lock = format!("SELECT {query} FOR UPDATE");
        needs_to_block(engine, INDEXED, &lock, "UPDATE t SET v = 1 WHERE id = 8")
    };
    let scans = table_is(Statistics::Analyzed);
    assert_eq!(needs("mysql", "id FROM t WHERE id IN (2, 4)"), scans);
    assert_eq!(needs("mysql", "id FROM t WHERE id <= 4"), scans);
    assert_eq!(needs("mysql", "id FROM t FORCE INDEX (PRIMARY) WHERE id <= 4"), scans);
    assert_eq!(needs("mysql", "k FROM t WHERE k IN (1, 2, 3, 4)"), scans);
    assert_eq!(needs("mysql", "k FROM t WHERE k IN (1, 2, 3)"), None);
    assert_eq!(needs("mysql", "id FROM t WHERE id <= 2"), None);
    // Three rows are charged one page, and two rows two.
    assert_eq!(needs("mysql", "id FROM t WHERE id <= 6"), None);
    assert_eq!(needs("mysql", "v FROM t WHERE id IN (2, 4)"), None);
    assert_eq!(needs("mariadb", "id FROM t WHERE id IN (2, 4)"), None);
}

#[test]
fn the_covering_index_with_the_shortest_key_is_scanned() {
    let setup =
        "CREATE TABLE t (id int PRIMARY KEY, wide bigint, narrow int, KEY (wide), KEY (narrow));
                 INSERT INTO t VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3);";
    let needs = |column| {
        let write = format!("UPDATE t SET {column} = 9 WHERE id = 3");
        needs_to_block("mysql", setup, "SELECT id FROM t WHERE id IN (1, 2) FOR SHARE", &write)
    };
    assert_eq!((needs("narrow"), needs("wide")), (table_is(Statistics::Analyzed), None));
}

/// By `k`, `a` inserts 2 before 1.
#[test]
fn a_covering_scan_orders_an_insert_that_locks_no_source() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, k int, v int, KEY (k));
                 CREATE TABLE copy (id int PRIMARY KEY);
                 INSERT INTO t VALUES (1, 9, 0), (2, 8, 0);";
    let steps = "a: INSERT IGNORE INTO copy SELECT id FROM t WHERE id <= 2\n\
                 b: INSERT IGNORE INTO copy VALUES (1), (2)";
    let needs = |engine| deadlock_needs(&explore_on(engine, ReadCommitted, (setup, steps), ""));
    assert_eq!((needs("mysql"), needs("mariadb")), (table_is(Statistics::Analyzed), None));
}

/// The index leads to row 2 before row 1, and a scan of the table does not.
#[test]
fn null_tests_search_an_index() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, k int, n int, v int, KEY (k, n));
                 INSERT INTO t VALUES (1, 5, 2, 0), (2, 5, 1, 0), (3, NULL, 2, 0), (4, NULL, 1, 0);";
    for server in SERVERS {
        let needs = |condition: &str, first: u8| {
            let steps = format!(
                "a: UPDATE t SET v = 1 WHERE {condition}\nb: BEGIN\n\
                 b: UPDATE t SET v = 2 WHERE id = {first}\n\
                 b: UPDATE t SET v = 2 WHERE id = {first} + 1\nb: COMMIT"
            );
            let pins = "plans=fresh+analyzed";
            deadlock_needs(&explore_on(server.name(), RepeatableRead, (setup, &steps), pins))
        };
        let searches = table_is(Statistics::Analyzed);
        for (condition, matched, other) in [
            ("k IS NOT NULL", 1, 3),
            ("k <=> 5", 1, 3),
            ("k <=> NULL", 3, 1),
            ("k <=> nullif(5, 6)", 1, 3),
            ("k <=> nullif(5, 5)", 3, 1),
        ] {
            assert_eq!(needs(condition, matched), searches, "{condition} on {server}");
            assert_eq!(needs(condition, other), None, "{condition} on {server}");
        }
        assert_eq!(needs("id IS NOT NULL", 1), None, "on {server}");
    }
}

#[test]
fn a_subquery_gives_the_order_in_which_a_large_table_is_locked() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v int);
                 CREATE TABLE line (id int PRIMARY KEY, cart int, item int, KEY (cart));
                 INSERT INTO t VALUES (5, 0), (6, 0);
                 INSERT INTO line VALUES (1, 1, 5), (2, 1, 6), (3, 2, 6), (4, 2, 5), (5, 3, 5), (6, 3, 6);";
    for server in SERVERS {
        for form in [
            "UPDATE t SET v = 1 WHERE id IN (…)",
            "SELECT v FROM t WHERE id IN (…) ORDER BY id FOR UPDATE",
        ] {
            let needs = |other: u8, pins| {
                let of =
                    |cart| form.replace('…', &format!("SELECT item FROM line WHERE cart = {cart}"));
                let steps = format!("a: {}\nb: {}", of(1), of(other));
                deadlock_needs(&explore_on(server.name(), RepeatableRead, (setup, &steps), pins))
            };
            let large = Need::Statistics { table: "t".into(), statistics: Statistics::Large };
            assert!(needs(2, "").is_some_and(|needs| needs.contains(&large)), "{form} on {server}");
            assert_eq!((needs(3, ""), needs(2, "plans=fresh")), (None, None), "{form} on {server}");
        }
    }
}

/// By `u`, `a` takes the entry before the row, and `b` takes them the other way round.
#[test]
fn mariadb_10_11_may_write_by_a_unique_key_though_the_primary_is_given() {
    let steps = "a: UPDATE t SET v = 1 WHERE id = 2 AND u = 20\nb: DELETE FROM t WHERE id = 2";
    let needs = |engine| deadlock_needs(&explore_on(engine, RepeatableRead, (INDEXED, steps), ""));
    assert_eq!(needs("mariadb-10.11"), Some(vec![Need::CloseCosts]));
    assert_eq!((needs("mariadb"), needs("mysql")), (None, None));
}

#[test]
fn no_subquery_drives_a_write_on_mariadb_10_11() {
    let setup = format!(
        "{PLAIN} CREATE TABLE s (id int PRIMARY KEY, n int); INSERT INTO s VALUES (1, 4), (2, 2);"
    );
    let steps = "a: DELETE FROM t WHERE id IN (SELECT n FROM s WHERE id < 3)\nb: DELETE FROM t WHERE id IN (2, 4)";
    let deadlocks =
        |engine| deadlock_needs(&explore_on(engine, RepeatableRead, (&setup, steps), "")).is_some();
    assert_eq!((deadlocks("mariadb"), deadlocks("mariadb-10.11")), (true, false));
}

#[test]
fn a_plan_that_is_not_tried_is_named_only_where_it_would_lock() {
    use UntriedPlan::*;
    let setup = "
        CREATE TABLE t (id int PRIMARY KEY, a int, b int, c int, d int, e int, KEY (a), KEY (b), KEY (c), KEY (d, e));
        CREATE TABLE s (id int PRIMARY KEY, n int);
        INSERT INTO t VALUES (1, 1, 1, 1, 1, 1);";
    for (statement, expected) in [
        ("DELETE FROM t WHERE EXISTS (SELECT 1 FROM s WHERE n = t.a)", Some(SubqueryStrategy)),
        ("SELECT id FROM t WHERE EXISTS (SELECT 1 FROM s WHERE n = t.a)", None),
        ("DELETE FROM t WHERE id < (SELECT max(n) FROM s)", Some(RangeWithoutSubquery)),
        (
            "INSERT INTO s SELECT s.id, 1 FROM s LEFT JOIN (t JOIN t u ON u.id = t.a) ON t.id = n",
            Some(MergedOuterJoin),
        ),
        ("DELETE FROM t WHERE a NOT IN (1, 2)", Some(NegatedRanges)),
        ("DELETE FROM t WHERE id = 1 AND a NOT IN (1, 2)", None),
        ("SELECT d FROM t WHERE e > 1 FOR UPDATE", Some(SkipScan)),
        ("DELETE FROM t WHERE a = 1 AND b = 1 AND c = 1", Some(WideIntersection)),
        ("DELETE FROM t WHERE a = 1 AND b = 1", None),
    ] {
        let steps = format!("a: {statement}\nb: DELETE FROM t WHERE id = 1");
        let report = explore_on("mariadb", RepeatableRead, (setup, &steps), "purge=off");
        let named = report.premises.iter().filter_map(|premise| match premise {
            Premise::Engine(Assumption::PlanNotTaken(plan)) => Some(*plan),
            _ => None,
        });
        assert_eq!(Vec::from_iter(named), Vec::from_iter(expected), "{statement}");
    }
}

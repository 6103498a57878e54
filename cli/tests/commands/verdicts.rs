//! No check passes for want of looking, and a report says only what is so.

use crate::{Desk, Ran, simdb};

/// A file `a.sql` on two rows of `t (id, v)`. In `steps`, a `|` starts a new line.
fn file(header: &str, steps: &str) -> Desk {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t VALUES (1, 1), (2, 1);";
    Desk::with("a.sql", &format!("{header}\n{setup}\n---\n{steps}\n").replace('|', "\n"))
}

const TAKE_THE_LAST: &str = "c: CLIENTS 2 | c: BEGIN | c: SELECT v FROM t WHERE id = 1 -- into v \
    | c: UPDATE t SET v = v - 1 WHERE id = 1 -- if :v > 0 | c: COMMIT";
const IN_STOCK: &str = "|---|SELECT min(v) >= 0 FROM t -- invariant in_stock";
const CROSSING: &str = "c: CLIENTS 2 | c: BEGIN | c: UPDATE t SET v = v - 1 WHERE id = :client \
    | c: UPDATE t SET v = v + 1 WHERE id = 3 - :client | c: COMMIT";

#[track_caller]
fn starts(ran: Ran, text: &str) -> Ran {
    assert!(ran.out.starts_with(text), "{}{}", ran.out, ran.err);
    ran
}

#[test]
fn an_assertion_excuses_nothing_but_a_deadlock_that_it_asks_for() {
    let asserted = format!("{TAKE_THE_LAST} -- assert ok");
    file("", &asserted).simdb("test a.sql").exits(1).says("but found G-single");
    file("", &(asserted + IN_STOCK)).simdb("test a.sql").exits(1).says("violation in_stock");
    file("", &CROSSING.replace("3 - :client", "3 - :client -- group victim"))
        .simdb("test a.sql")
        .exits(0);
    file("", &CROSSING.replace("BEGIN", "BEGIN -- assert ok")).simdb("test a.sql").exits(1);
}

#[test]
fn a_test_fails_on_what_its_header_does_not_list() {
    let steps = format!("{TAKE_THE_LAST}{IN_STOCK}");
    file("-- expect: G-single", &steps).simdb("test a.sql").exits(1).says("but found violation");
    file("-- expect: violation in_stock", &steps).simdb("test a.sql").exits(0);
    let both = format!("{TAKE_THE_LAST} | d: SELECT 1 / 0");
    file("-- expect: error 22012", &both).simdb("test a.sql").exits(1).says("but found G-single");
}

#[test]
fn a_deadlock_is_clean_only_if_a_retry_absorbs_it() {
    file("", CROSSING).simdb("test a.sql").exits(1).says("deadlock that no retry absorbs");
    file("-- expect: deadlock", CROSSING).simdb("test a.sql").exits(0);
    let test = |begin| file("", &CROSSING.replace("BEGIN", begin)).simdb("test a.sql -e mysql");
    test("BEGIN -- retry 3").exits(0);
    test("BEGIN -- retry 1").exits(1).says("deadlock that no retry absorbs");
}

#[test]
fn an_endless_wait_or_an_open_transaction_leads_the_verdict_and_fails_a_test() {
    let stuck = file("", "c: CLIENTS 2 | c: SELECT pg_advisory_lock(7)");
    starts(
        stuck.simdb("explore a.sql").exits(0),
        "A step can be left waiting for ever; no anomaly",
    );
    stuck.simdb("test a.sql").exits(1).says("but found stuck");
    let open = file("", "ana: BEGIN | ana: DELETE FROM t | ben: SELECT * FROM t");
    starts(open.simdb("explore a.sql").exits(0), "A transaction is left open by ana (from step 1)");
    open.simdb("run a.sql").exits(0).says("left open by ana");
    open.simdb("test a.sql").exits(1).says("but found open-transaction");
    file("", "ana: BEGIN | ana: COMMIT AND CHAIN").simdb("test a.sql").exits(0);
    let ddl = file("", "ana: BEGIN | ana: CREATE INDEX by_v ON t (v)");
    ddl.simdb("test a.sql --engine postgres").exits(1).says("but found open-transaction");
    ddl.simdb("test a.sql --engine mysql").exits(0);
}

#[test]
fn a_victim_that_is_told_of_success_is_a_finding_and_a_deadlock() {
    let text = "CREATE TABLE albums (id int PRIMARY KEY, title varchar(9));
CREATE TABLE photos (id int PRIMARY KEY, album int, likes int, FOREIGN KEY (album) REFERENCES albums (id) ON DELETE SET NULL);
INSERT INTO albums VALUES (1, 'sea'), (2, 'sky');
INSERT INTO photos VALUES (1, 1, 0), (2, 1, 0);
---
fan: BEGIN
fan: INSERT INTO albums VALUES (3, 'a'), (4, 'b'), (5, 'c'), (6, 'd')
fan: UPDATE photos SET album = 2 WHERE id = 2
owner: DELETE FROM albums WHERE id = 1
fan: UPDATE albums SET title = 'old' WHERE id = 1
fan: COMMIT";
    let desk = Desk::with("a.sql", text);
    let report = desk.simdb("explore a.sql -e mysql -g statement -f json").exits(1).json();
    assert_eq!(report["findings"][0]["kind"], "false-success");
    assert_eq!((&report["deadlock"], &report["errors"][0]), (&true.into(), &().into()));
    desk.simdb("explore a.sql -e mysql-8.4 -g statement").exits(0).says("fails with 1213");
}

#[test]
fn an_oracle_that_gives_up_makes_the_verdict_unknown() {
    // No order explains a's two statements, and each of the others can stand anywhere.
    let lost = "a: SELECT v FROM t WHERE id = 1 -- into v | b: UPDATE t SET v = v + 5 WHERE id = 1 \
                | a: UPDATE t SET v = :v + 1 WHERE id = 1";
    let others = " | a: SELECT v FROM t WHERE id = 2".repeat(15);
    starts(
        file("", &(lost.to_owned() + &others)).simdb("run a.sql"),
        "Unknown: this schedule has too many",
    );
    starts(file("", lost).simdb("run a.sql"), "This schedule shows a non-serializable anomaly");
}

#[test]
fn deny_takes_a_kind_of_anomaly() {
    let desk =
        file("", &format!("{TAKE_THE_LAST}|---|SELECT count(*) = 2 FROM t -- invariant kept"));
    starts(desk.simdb("explore a.sql --deny G2").exits(0), "The invariants hold");
    starts(
        desk.simdb("explore a.sql --deny g-single").exits(1),
        "Write after a stale read (G-single)",
    );
    desk.simdb("explore a.sql --deny anomaly").exits(1);
    desk.simdb("explore a.sql --deny G-single-realtime").refuses("--edges realtime");
}

#[test]
fn code_that_begins_as_drivers_do_is_judged_as_after_begin() {
    let steps = CROSSING.replace("BEGIN", "SET autocommit = 0")
        + "|---|SELECT sum(v) = 2 FROM t -- invariant sum";
    let steps = steps.replace("c: COMMIT", "c: UPDATE t SET v = v - 2 WHERE id = 1 | c: UPDATE t SET v = v + 2 WHERE id = 1 | c: COMMIT");
    starts(
        file("", &steps).simdb("explore a.sql -e mysql").exits(0),
        "A deadlock is possible; no anomaly",
    );
}

#[test]
fn the_banner_and_the_prices_give_the_level_that_the_clients_set() {
    let set = "c: SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED | c: BEGIN";
    let desk = file("", &TAKE_THE_LAST.replace("c: BEGIN", set));
    desk.simdb("explore a.sql -e mysql")
        .says("on MySQL 9.6 at read-committed (as the file sets it)");
    desk.simdb("run a.sql -e mysql").says("on MySQL 9.6 at read-committed");
    desk.simdb("advise a.sql -e mysql")
        .says("FOR UPDATE to the read at steps 5 and 6 Price, at read-committed:");
    let once =
        "a: SET TRANSACTION ISOLATION LEVEL SERIALIZABLE | a: DELETE FROM t | a: DELETE FROM t";
    file("", once).simdb("run a.sql -e mysql").says("at repeatable-read and serializable");
    file("", once).simdb("run a.sql").says("at read-committed #");
}

#[test]
fn a_matrix_says_snapshot_only_where_a_read_finds_an_older_version() {
    let cells = |line: &str| {
        let report = simdb(&format!("matrix {line} -f json")).exits(0).json();
        let cells = report["rows"][0]["cells"].as_array().unwrap().iter();
        cells.map(|cell| cell["by"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(cells("g1a -e mysql -i read-committed"), ["snapshot"]);
    assert_eq!(
        cells("gap-lock-deadlock -e mysql -i read-uncommitted,read-committed"),
        ["other"; 2]
    );
    assert_eq!(cells("banking -e postgres -i read-committed"), ["wait"]);
    assert_eq!(cells("skip-locked-queue -i read-uncommitted"), ["skip"; 3]);
}

#[test]
fn a_read_and_a_write_with_no_link_get_a_remark() {
    let log = "a: SELECT v FROM t WHERE id = 1 | a: UPDATE t SET v = 0 WHERE id = 1";
    file("", log)
        .simdb("explore a.sql")
        .says("no link between the read and the later write of a (steps 1 and 2)");
    assert!(!file("", TAKE_THE_LAST).simdb("explore a.sql").out.contains("no link"));
}

#[test]
fn merge_keeps_deny_and_refuses_unlike_shards() {
    let desk = file("", CROSSING);
    let shard = |number: u8, options: &str| {
        let line =
            format!("explore a.sql --strategy pct --runs 40 --shard {number}/2 -f json {options}");
        desk.write(&format!("{number}.json"), &desk.simdb(&line).out);
    };
    shard(1, "--deny deadlock");
    shard(2, "--deny deadlock");
    desk.simdb("merge 1.json 2.json -f text").exits(1).says("fails --deny");
    for (options, cause) in [
        ("--pin purge=off", "--pin is"),
        ("--faults error", "--faults is"),
        ("-e postgres-15", "PostgreSQL 15"),
    ] {
        shard(2, options);
        desk.simdb("merge 1.json 2.json").refuses(cause);
    }
    desk.write("a.sql", "c: CLIENTS 2\nc: SELECT 1");
    shard(2, "");
    desk.simdb("merge 1.json 2.json").refuses("files differ");
}

#[test]
fn merge_refuses_shards_of_unlike_tests() {
    let desk = Desk::with("t/a.sql", "a: SELECT 1");
    desk.write("t/b.sql", "b: SELECT 2");
    desk.write("1.json", &desk.simdb("test t --shard 1/2 -f json").out);
    desk.write("2.json", &desk.simdb("test t --shard 2/2 -f json -e mysql").out);
    desk.simdb("merge 1.json 2.json").refuses("--engine is");
    desk.write("t/a.sql", "a: SELECT 3");
    desk.write("2.json", &desk.simdb("test t --shard 2/2 -f json").out);
    desk.simdb("merge 1.json 2.json").refuses("files differ");
}

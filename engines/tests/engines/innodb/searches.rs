//! What only a race shows, and what the history makes of InnoDB's reads.

use std::collections::BTreeSet;

use simdb_checker::search::{self, Exploration, Options};
use simdb_engines::Granularity;
use simdb_models::condition::Pins;
use simdb_models::event::{EventKind, LockReason};
use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};

use super::{INDEXED, PLAIN, SERVERS, deadlock_needs, explore_on};
use crate::transcript::{parse, run, summary};

fn explore(setup: &str, steps: &str, target: Target, granularity: Granularity) -> Exploration {
    let options =
        Options { granularity, threads: 1, pins: Pins::idle_server(), ..Options::default() };
    search::explore(&parse(setup, steps, target.server()), target, &options).unwrap()
}

fn anomalies(setup: &str, steps: &str, server: Server, level: Level) -> Vec<String> {
    let report = explore(setup, steps, Target::new(server, level), Granularity::Row);
    report.anomalies().map(|found| found.symptom.to_string()).collect()
}

/// The rollback turns both waiting duplicate checks into gap locks, and each then stops the other's insert.
#[test]
fn either_insert_may_lose_when_the_first_rolls_back() {
    let steps = "a: BEGIN\na: INSERT INTO t VALUES (5, 1)\n\
                 b: INSERT INTO t VALUES (5, 2)\nc: INSERT INTO t VALUES (5, 3)\na: ROLLBACK";
    for server in SERVERS {
        let runs = run(PLAIN, steps, Target::new(server, Level::RepeatableRead));
        let results = runs.iter().map(|run| [2, 3].map(|step| summary(&run.trace.steps[step])));
        let (won, lost) = ("1 after step 5".to_owned(), "error 1213 after step 5".to_owned());
        let either = BTreeSet::from([[won.clone(), lost.clone()], [lost, won]]);
        assert_eq!(results.collect::<BTreeSet<_>>(), either, "on {server}");
    }
}

#[test]
fn lone_statements_deadlock_between_an_entry_and_its_row() {
    let steps = "a: UPDATE t SET v = 1 WHERE k = 3\nb: DELETE FROM t WHERE id = 4";
    for server in SERVERS {
        let target = Target::new(server, Level::ReadCommitted);
        assert!(explore(INDEXED, steps, target, Granularity::Row).deadlocks());
        assert!(!explore(INDEXED, steps, target, Granularity::Statement).deadlocks());
    }
}

/// SERIALIZABLE makes its view before the statement locks anything.
#[test]
fn two_lone_updates_can_fail_on_mariadb() {
    let steps = "a: UPDATE t SET v = 1 WHERE id = 2\nb: UPDATE t SET v = 2 WHERE id = 2";
    let errors = SERVERS.map(|server| {
        let target = Target::new(server, Level::Serializable);
        let report = explore(PLAIN, steps, target, Granularity::Row);
        report.errors().map(|found| found.symptom.to_string()).collect::<Vec<_>>()
    });
    assert_eq!(errors, [vec![], vec!["error 1020"]]);
}

#[test]
fn an_increment_reads_the_version_that_it_waited_for() {
    let steps = "a: UPDATE t SET v = v + 1\nb: UPDATE t SET v = v + 1";
    for server in SERVERS {
        assert_eq!(anomalies(PLAIN, steps, server, Level::ReadCommitted), [""; 0]);
    }
}

#[test]
fn gap_locks_are_what_stops_phantoms_in_locking_reads() {
    let client = |name: &str, id: u8| {
        format!(
            "{name}: BEGIN\n{name}: SELECT id FROM t WHERE k = 4 FOR UPDATE\n\
             {name}: INSERT INTO t VALUES ({id}, NULL, 4, 0)\n{name}: COMMIT\n"
        )
    };
    let steps = client("a", 1) + &client("b", 3);
    for server in SERVERS {
        assert_eq!(anomalies(INDEXED, &steps, server, Level::ReadCommitted), ["G2"]);
        assert_eq!(anomalies(INDEXED, &steps, server, Level::RepeatableRead), [""; 0]);
    }
}

/// `b` waits at its first record, and so misses a row that `a` then puts before it.
#[test]
fn a_scan_that_waits_has_read_the_gap_behind_it() {
    let steps = "a: BEGIN\na: UPDATE t SET v = 1 WHERE id = 2\na: INSERT INTO t VALUES (1, 0)\na: COMMIT\n\
                 b: SELECT v FROM t WHERE id <= 2 FOR UPDATE";
    for server in SERVERS {
        assert_eq!(anomalies(PLAIN, steps, server, Level::ReadCommitted), ["G-single"]);
    }
}

/// The view says that the key is free, and the duplicate check says that it is taken.
#[test]
fn a_duplicate_check_is_a_read() {
    let steps = "a: BEGIN\na: SELECT id FROM t WHERE u = 50\n\
                 a: INSERT IGNORE INTO t VALUES (1, 50, 0, 0)\na: COMMIT\n\
                 b: INSERT INTO t VALUES (3, 50, 0, 0)";
    for server in SERVERS {
        assert_eq!(anomalies(INDEXED, steps, server, Level::RepeatableRead), ["G-single"]);
    }
}

#[test]
fn a_wait_names_the_lock_that_an_earlier_event_reported() {
    let steps = "a: BEGIN\na: DELETE FROM t WHERE id = 5\nb: INSERT INTO t VALUES (5, 0)";
    let runs = run(PLAIN, steps, Target::new(Server::Mysql, Level::RepeatableRead));
    let events: Vec<_> = runs[0].frames().into_iter().flat_map(|frame| frame.events).collect();
    let kinds: Vec<_> = events.iter().map(|event| &event.kind).collect();
    let [
        EventKind::Locked { lock, why: LockReason::Scan },
        EventKind::Waits { wanted, blockers, .. },
        ..,
    ] = kinds[..]
    else {
        panic!("{kinds:?}");
    };
    assert_eq!(
        [lock.mode, wanted.mode].map(|mode| mode.to_string()),
        ["X,GAP", "X,GAP,INSERT_INTENTION"]
    );
    assert_eq!(blockers[0].lock, *lock);
}

/// No row of a ring is met by three clients, so the order of its locks and waits is forgotten.
#[test]
fn forgetting_orders_loses_no_outcome() {
    let client = |(name, own, next): (&str, u8, u8)| {
        format!(
            "{name}: BEGIN\n{name}: SELECT v FROM t WHERE id = {next}\n\
             {name}: UPDATE t SET v = 1 WHERE id = {own}\n{name}: COMMIT\n"
        )
    };
    let steps = [("a", 2, 4), ("b", 4, 6), ("c", 6, 2)].map(client).concat();
    for server in SERVERS {
        let target = Target::new(server, Level::Serializable);
        let [reduced, whole] = [true, false].map(|reduce| {
            let options = Options { reduce, threads: 1, ..Options::default() };
            search::explore(&parse(PLAIN, &steps, server), target, &options).unwrap()
        });
        assert_eq!((reduced.outcome_count, reduced.deadlocks()), (whole.outcome_count, true));
        assert!(reduced.states < whole.states);
    }
}

/// `a`'s duplicate check locks the entry of 40. `b` queues for it, and `a`'s insert waits behind `b`.
#[test]
fn on_mariadb_a_delete_can_queue_between_a_duplicate_check_and_its_insert() {
    let steps = "a: BEGIN\na: DELETE FROM t WHERE u = 20\na: INSERT INTO t VALUES (3, 20, 1, 0)\na: COMMIT\n\
                 b: DELETE FROM t WHERE u = 40";
    let needs = |engine| {
        let report =
            explore_on(engine, Level::RepeatableRead, (INDEXED, steps), "plans=fresh,purge=off");
        deadlock_needs(&report)
    };
    assert_eq!((needs("mariadb"), needs("mysql")), (Some(vec![]), None));
}

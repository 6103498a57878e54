//! The InnoDB model, held to what MySQL 9.6.0 and MariaDB 11.8.9 did.
//!
//! Most tests are transcripts. Where the servers differ, MySQL's result comes first and MariaDB's second.

mod deadlocks;
mod foreign_keys;
mod joined_writes;
mod migrations;
mod plans;
mod purge;
mod reads;
mod releases;
mod routines;
mod scans;
mod searches;
mod sessions;
mod subqueries;
mod timeouts;
mod transactions;
mod writes;

use simdb_checker::search::{self, Exploration, Options};
use simdb_models::condition::{Need, Pins};
use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};

use crate::transcript::{column, parse, predict, split};

const SERVERS: [Server; 2] = [Server::Mysql, Server::Mariadb];

const PLAIN: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (2, 0), (4, 0), (6, 0), (8, 0);";

const TWO: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    CREATE TABLE u (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 0), (2, 0);
    INSERT INTO u VALUES (1, 0), (2, 0);";

const INDEXED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE, k int, v int, KEY (k));
    INSERT INTO t VALUES (2, 20, 1, 0), (4, 40, 3, 0), (6, 60, 5, 0), (8, 80, 7, 0);";

/// Each server's model must give the transcript, and nothing else.
#[track_caller]
fn check(level: Level, setup: &str, transcript: &str) {
    check_on(&["mysql", "mariadb"], level, setup, transcript);
}

/// The same, with a column for each of these engines.
#[track_caller]
fn check_on(engines: &[&str], level: Level, setup: &str, transcript: &str) {
    let (steps, results) = split(transcript);
    for (at, engine) in engines.iter().enumerate() {
        let traces = predict(setup, &steps, Target::resolve(engine, Some(level)).unwrap());
        assert_eq!(traces, [column(&results, at)], "on {engine}");
    }
}

/// A search under every condition that `pins` leaves open.
fn explore_on(engine: &str, level: Level, (setup, steps): (&str, &str), pins: &str) -> Exploration {
    let target = Target::resolve(engine, Some(level)).unwrap();
    let pins = if pins.is_empty() { Pins::default() } else { Pins::parse(pins).unwrap() };
    let options = Options { threads: 1, pins, ..Options::default() };
    search::explore(&parse(setup, steps, target.server()), target, &options).unwrap()
}

/// What the witness of a deadlock needs, or `None` if there is no deadlock.
fn deadlock_needs(report: &Exploration) -> Option<Vec<Need>> {
    let deadlock = report.found.iter().find(|found| found.symptom.to_string() == "error 1213");
    deadlock.map(|found| found.witness.trace.needs.clone())
}

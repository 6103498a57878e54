//! The InnoDB model, held to what MySQL 9.6.0 and MariaDB 11.8.9 did.
//!
//! Most tests are transcripts. Where the servers differ, MySQL's result comes first and MariaDB's second.

mod deadlocks;
mod foreign_keys;
mod reads;
mod scans;
mod searches;
mod subqueries;
mod transactions;
mod writes;

use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};

use crate::transcript::{column, predict, split};

const SERVERS: [Server; 2] = [Server::Mysql, Server::Mariadb];

const PLAIN: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (2, 0), (4, 0), (6, 0), (8, 0);";

const INDEXED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE, k int, v int, KEY (k));
    INSERT INTO t VALUES (2, 20, 1, 0), (4, 40, 3, 0), (6, 60, 5, 0), (8, 80, 7, 0);";

/// Each server's model must give the transcript, and nothing else.
#[track_caller]
fn check(level: Level, setup: &str, transcript: &str) {
    let (steps, results) = split(transcript);
    for (at, server) in SERVERS.into_iter().enumerate() {
        let traces = predict(setup, &steps, Target::new(server, level));
        assert_eq!(traces, [column(&results, at)], "on {server}");
    }
}

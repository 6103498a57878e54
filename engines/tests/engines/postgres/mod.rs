//! The PostgreSQL model. The results in its transcripts were recorded on PostgreSQL 18.6.

mod aged_tables;
mod crashes;
mod foreign_keys;
mod hashed_rows;
mod keys;
mod migrations;
mod plans;
mod routines;
mod row_locks;
mod schemas;
mod searches;
mod serializable;
mod snapshots;
mod timeouts;
mod transactions;

use crate::transcript;
use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};

const CAPPED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);
    CREATE FUNCTION cap() RETURNS trigger STABLE LANGUAGE plpgsql AS $$
    BEGIN IF (SELECT sum(v) FROM t) > 70 THEN RAISE 'too much'; END IF; RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER cap AFTER UPDATE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION cap();";

const ITEMS: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);";

const INDEXED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE, k int, v int);
    CREATE INDEX ON t (k);
    INSERT INTO t VALUES (1, 10, 7, 0), (2, 20, 7, 0), (3, 30, 7, 0);";

const FAMILY: &str = "
    CREATE TABLE parent (id int PRIMARY KEY, v int);
    CREATE TABLE child (id int PRIMARY KEY, parent_id int REFERENCES parent);
    INSERT INTO parent VALUES (1, 0), (2, 0);
    INSERT INTO child VALUES (1, 1);";

fn target(level: Level) -> Target {
    Target::new(Server::Postgres, level)
}

/// The model must give the transcript, and nothing else.
#[track_caller]
fn check(level: Level, setup: &str, text: &str) {
    let (steps, results) = transcript::split(text);
    assert_eq!(
        transcript::predict(setup, &steps, target(level)),
        [transcript::column(&results, 0)]
    );
}

//! A change in one of these counts means that states merge better or worse than they did.

use simdb_benches::Workload::{self, Bank, Hot, Queue, Ring, Shop, Tpcc};
use simdb_benches::setup;
use simdb_checker::search::{Exploration, Options, explore};
use simdb_models::condition::Pins;
use simdb_models::target::Target;
use simdb_scenarios::file;

fn search(scenario: &str, engine: &str, reduce: bool) -> Exploration {
    let target = Target::parse(engine).unwrap();
    let scripts = file::parse("workload", scenario, target.server()).unwrap();
    let options = Options { reduce, pins: Pins::idle_server(), ..Options::default() };
    let report = explore(&scripts, target, &options).unwrap();
    assert!(report.complete);
    report
}

/// The workload, its clients, the engine, and then the states and the outcomes.
const COUNTS: [(Workload, usize, &str, u64, u64); 12] = [
    (Ring, 6, "si", 250, 63),
    (Ring, 2, "ssi", 22, 6),
    (Ring, 2, "2pl", 19, 4),
    (Hot, 4, "si", 34, 148),
    (Hot, 4, "mysql", 109, 109),
    (Bank, 3, "postgres", 163, 4),
    (Bank, 3, "mysql", 58, 4),
    (Queue, 3, "mariadb", 100, 6),
    (Shop, 3, "postgres", 86, 6),
    (Shop, 2, "ssi", 306, 4),
    (Shop, 3, "mysql", 52, 6),
    (Tpcc, 3, "mariadb", 132, 6),
];

#[test]
fn reduced_searches_keep_their_size() {
    let found = COUNTS.map(|(workload, clients, engine, ..)| {
        let report = search(&workload.scenario(clients), engine, true);
        (workload, clients, engine, report.states, report.outcome_count)
    });
    assert_eq!(found, COUNTS);
}

#[test]
fn reductions_spare_most_states_of_a_ring() {
    let states = |reduce| search(&Ring.scenario(3), "si", reduce).states;
    assert_eq!((states(false), states(true)), (562, 17));
}

#[test]
fn rows_that_nobody_touches_add_no_state() {
    for engine in ["si", "mysql"] {
        let states = |rows| search(&Ring.with_rows(4, rows), engine, true).states;
        assert_eq!(states(200), states(4));
    }
}

/// The second pair is searched once for each way in which the first can end.
#[test]
fn pairs_that_never_meet_do_not_multiply_their_steps() {
    let pairs = |engine, tables: &[&str]| {
        let setup = |t| {
            format!(
                "CREATE TABLE {t} (id int PRIMARY KEY, v int);\nINSERT INTO {t} VALUES (1, 0);\n"
            )
        };
        let steps = |t| {
            format!(
                "{t}1: UPDATE {t} SET v = v + 1 WHERE id = 1;\n{t}2: UPDATE {t} SET v = v + 2 WHERE id = 1;\n"
            )
        };
        let [setup, steps]: [String; 2] =
            [tables.iter().map(setup).collect(), tables.iter().map(steps).collect()];
        search(&format!("{setup}---\n{steps}"), engine, true).states
    };
    for engine in ["ssi", "mysql", "mariadb"] {
        let (one, two) = (pairs(engine, &["a"]), pairs(engine, &["a", "b"]));
        assert!(two <= 5 * one, "{one} and {two} states on {engine}");
    }
}

#[test]
fn work_under_the_first_lock_of_a_long_update_adds_no_state() {
    let steps = "---\na: UPDATE t SET v = v + 1;\nb: UPDATE t SET v = v * 2;\n";
    for engine in ["postgres", "mysql"] {
        let states = |rows| search(&format!("{}\n{steps}", setup(rows)), engine, true).states;
        assert_eq!(states(60), states(20), "{engine}");
    }
}

/// Each of the three marks could go at any time.
#[test]
fn purge_waits_until_somebody_comes_to_its_record() {
    let scenario = "CREATE TABLE t (id int PRIMARY KEY, v int);
        INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0);\n---
        a: DELETE FROM t WHERE id <= 3
        b: SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE
        c: SELECT id FROM t ORDER BY id DESC FOR UPDATE\n";
    let target = Target::parse("mysql").unwrap();
    let scripts = file::parse("workload", scenario, target.server()).unwrap();
    let states = |pins| {
        let options = Options { pins: Pins::parse(pins).unwrap(), ..Options::default() };
        explore(&scripts, target, &options).unwrap().states
    };
    assert_eq!((states("plans=fresh, purge=off"), states("plans=fresh")), (130, 3910));
}

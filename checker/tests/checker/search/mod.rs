//! Schedules and searches, through the parser, the binder and the engines.

mod catalogue;
mod clock;
mod faults;
mod generate;
mod keys;
mod limits;
mod properties;
mod random;
mod reductions;
mod reports;
mod schedules;
mod server_code;
mod uuids;

use std::time::Duration;

use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::{self, Run, Simulation};
use simdb_checker::search::{self, Exploration, Limits, Options};
use simdb_models::condition::{Need, Pins};
use simdb_models::script::Script;
use simdb_models::target::Target;
use simdb_scenarios::file;

/// `scenario` is the name of a built-in, or a file's text.
fn load(scenario: &str, target: Target) -> Vec<Script> {
    let scripts = if scenario.contains('\n') {
        file::parse("test.sql", scenario, target.server())
    } else {
        file::load(scenario, target.server())
    };
    scripts.unwrap_or_else(|error| panic!("{error}\n{scenario}"))
}

fn target(engine: &str) -> Target {
    Target::parse(engine).unwrap()
}

/// With a time limit that a busy machine does not meet.
fn options() -> Options {
    let limits = Limits { time: Duration::from_secs(3600), ..Limits::default() };
    Options { threads: 1, pins: Pins::idle_server(), limits, ..Options::default() }
}

fn explore_at(scenario: &str, target: Target, options: &Options) -> Exploration {
    let report = search::explore(&load(scenario, target), target, options);
    report.unwrap_or_else(|error| panic!("{target}: {error}\n{scenario}"))
}

fn explore(scenario: &str, engine: &str) -> Exploration {
    explore_at(scenario, target(engine), &options())
}

fn run(scenario: &str, engine: &str, order: &[usize]) -> Vec<Run> {
    let script = &load(scenario, target(engine))[0];
    let simulation = Simulation::new(script, target(engine), Edges::default()).unwrap();
    schedule::run(&simulation, order).unwrap()
}

fn symptoms<W>(report: &Exploration<W>) -> Vec<String> {
    report.found.iter().map(|found| found.symptom.to_string()).collect()
}

/// A scenario on the rows (1, 0) and (2, 0) of `t (id, v)`.
fn on_two_rows(steps: &str) -> String {
    format!(
        "CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t VALUES (1, 0), (2, 0);\n---\n{steps}\n"
    )
}

/// A default search, under every condition but these `pins`.
fn explore_pinned(scenario: &str, engine: &str, pins: &str) -> Exploration {
    let pins = if pins.is_empty() { Pins::default() } else { Pins::parse(pins).unwrap() };
    explore_at(scenario, target(engine), &Options { pins, ..options() })
}

/// What the witness of the first broken invariant needs. `None` if no invariant can break.
fn needs_of_violation(report: &Exploration) -> Option<Vec<Need>> {
    report.violations().next().map(|found| found.witness.trace.needs.clone())
}

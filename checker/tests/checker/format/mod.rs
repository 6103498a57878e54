//! What the scenario format means when it runs, and what the catalogue claims.

mod application;
mod assertions;
mod catalogue;
mod divergence;
mod spec;

use std::time::Duration;

use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::{self, Run, Simulation};
use simdb_checker::search::{self, Exploration, Limits, Options};
use simdb_models::condition::Pins;
use simdb_models::profile::Server;
use simdb_models::script::Script;
use simdb_models::target::Target;
use simdb_scenarios::file;

fn built_in(name: &str, server: Server) -> Vec<Script> {
    file::load(name, server).unwrap()
}

fn written(text: &str, server: Server) -> Vec<Script> {
    file::parse("test.sql", text, server).unwrap()
}

/// No limit on time, so that a busy machine gives the same result.
fn options() -> Options {
    let limits = Limits { time: Duration::from_secs(86_400), ..Limits::default() };
    Options { threads: 1, pins: Pins::idle_server(), limits, ..Options::default() }
}

fn explore_with(scripts: &[Script], target: Target, options: &Options) -> Exploration {
    let report = search::explore(scripts, target, options).unwrap();
    assert!(report.complete);
    report
}

fn explore(scripts: &[Script], target: Target) -> Exploration {
    explore_with(scripts, target, &options())
}

/// What makes the verdict wrong.
fn wrongs(report: &Exploration) -> Vec<String> {
    report.wrongs().map(|found| found.symptom.to_string()).collect()
}

/// The one run that the file's order gives.
fn run(script: &Script, target: Target) -> Run {
    let simulation = Simulation::new(script, target, Edges::default()).unwrap();
    let mut runs = schedule::run(&simulation, &[]).unwrap();
    assert_eq!(runs.len(), 1);
    runs.remove(0)
}

//! Judging runs: anomalies, recorded traces, advice and shrinking.

mod advice;
mod anomalies;
mod challenges;
mod shrinking;
mod traces;

use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::{self, Run, Simulation};
use simdb_models::script::Script;
use simdb_models::target::Target;
use simdb_scenarios::file;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL);
INSERT INTO t VALUES (1, 10), (2, 20);
---
";

/// A built-in's name, a whole file, or steps on [`TABLE`] with `|` between them.
fn scenario(text: &str, target: &str) -> (Vec<Script>, Target) {
    let target = Target::parse(target).unwrap();
    let scripts = match text {
        _ if text.contains("---") => file::parse("test.sql", text, target.server()),
        _ if text.contains(':') => {
            file::parse("test.sql", &(TABLE.to_owned() + &text.replace('|', "\n")), target.server())
        }
        _ => file::load(text, target.server()),
    };
    (scripts.unwrap(), target)
}

/// The one run of the file's order.
fn run(text: &str, target: &str, edges: Edges) -> Run {
    let (scripts, target) = scenario(text, target);
    let mut runs =
        schedule::run(&Simulation::new(&scripts[0], target, edges).unwrap(), &[]).unwrap();
    assert_eq!(runs.len(), 1, "the schedule has no race");
    runs.remove(0)
}

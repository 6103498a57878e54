//! The same scenario on PostgreSQL's isolationtester, which runs every permutation on a real server.

use std::process::Command;

use simdb_benches::{Workload, setup};

use crate::process::{Simdb, file_with, measure};
use crate::{Result, heading, row};

const CLIENTS: usize = 3;

pub fn compare(simdb: &Simdb, isolationtester: &str, url: &str) -> Result<()> {
    let spec = file_with(&spec())?;
    let real = measure(Command::new(isolationtester).arg(url).stdin(spec.reopen()?))?;
    if real.exit != Some(0) {
        return Err("isolationtester failed".into());
    }
    let permutations = real.output.matches("starting permutation").count();
    let model = simdb.explore(&Workload::Ring.scenario(CLIENTS), "-e ssi")?;
    heading(
        "`ring 3` at serializable, beside isolationtester",
        &["program", "work", "time", "speed"],
    );
    row(&[
        "isolationtester".into(),
        format!("{permutations} permutations"),
        real.time(),
        "1".into(),
    ]);
    let speed = format!("{:.0}", real.seconds / model.seconds);
    row(&["simdb".into(), format!("{} states", model.states()), model.time(), speed]);
    Ok(())
}

/// It works in a schema of its own, and stops if one of that name exists.
fn spec() -> String {
    const ENTER: &str = "SET search_path = simdb_measure;";
    let mut spec = format!("setup {{ CREATE SCHEMA simdb_measure; {ENTER} {} }}\n", setup(CLIENTS));
    spec += "teardown { DROP TABLE simdb_measure.t; DROP SCHEMA simdb_measure; }\n";
    for client in 1..=CLIENTS {
        spec += &format!(
            "session t{client}\nsetup {{ {ENTER} BEGIN ISOLATION LEVEL SERIALIZABLE; }}\n"
        );
        let statements =
            Workload::Ring.statements(client, CLIENTS).into_iter().chain(["COMMIT;".into()]);
        spec.extend(
            statements.zip(1..).map(|(sql, step)| format!("step t{client}_{step} {{ {sql} }}\n")),
        );
    }
    spec
}

//! Times `simdb check` on long histories, beside the time that `jq` takes merely to parse them.

use std::io::BufWriter;
use std::process::Command;

use simdb_benches::histories::{Reads, Simulation};
use tempfile::NamedTempFile;

use crate::process::{Measured, Simdb, measure};
use crate::{Result, heading, row};

const MILLION: usize = 1_000_000;
const REPEATS: usize = 5;

/// Fails if a verdict is wrong. Whether the figures are good enough is for the reader to say.
pub fn compare(simdb: &Simdb) -> Result<()> {
    let columns =
        ["history", "100,000", "a million", "growth", "bytes a transaction", "`jq empty`"];
    heading("Long histories: CPU time", &columns);
    for (workload, has_lists) in [("list-append", true), ("rw-register", false)] {
        for (name, reads) in [
            ("valid", Reads::Fresh),
            ("one read changed", Reads::OneStale),
            ("anomalies throughout", Reads::FromSnapshot),
        ] {
            let file = |transactions| -> Result<NamedTempFile> {
                let file = NamedTempFile::new()?;
                Simulation { transactions, has_lists, reads }.write(&mut BufWriter::new(&file))?;
                Ok(file)
            };
            let files = [file(MILLION / 10)?, file(MILLION)?];
            let [short, long] = check(simdb, &files, i32::from(reads != Reads::Fresh))?;
            let parsed = (reads == Reads::Fresh).then(|| parse(&files[1])).transpose()?;
            row(&[
                format!("{workload}, {name}"),
                format!("{:.2} s", short.cpu_seconds),
                format!("{:.2} s", long.cpu_seconds),
                format!("{:.1}", long.cpu_seconds / short.cpu_seconds),
                (long.peak_bytes / MILLION as u64).to_string(),
                parsed.map(|jq| format!("{:.1} s", jq.cpu_seconds)).unwrap_or_default(),
            ]);
        }
    }
    Ok(())
}

/// The median run on each file. They take turns, so that both meet the same load.
fn check(simdb: &Simdb, files: &[NamedTempFile; 2], exit: i32) -> Result<[Measured; 2]> {
    let mut runs = [Vec::new(), Vec::new()];
    for _ in 0..REPEATS {
        for (file, runs) in files.iter().zip(&mut runs) {
            let options = ["--model", "strict-serializable"];
            let run = measure(simdb.command().arg("check").arg(file.path()).args(options))?;
            if run.exit != Some(exit) {
                return Err(format!("simdb should exit with {exit}:\n{}", run.output).into());
            }
            runs.push(run);
        }
    }
    Ok(runs.map(|mut runs| {
        runs.sort_by(|one, other| one.cpu_seconds.total_cmp(&other.cpu_seconds));
        runs.swap_remove(REPEATS / 2)
    }))
}

fn parse(file: &NamedTempFile) -> Result<Measured> {
    let parsed = measure(Command::new("jq").arg("empty").arg(file.path()))?;
    if parsed.exit == Some(0) { Ok(parsed) } else { Err("jq cannot parse the history".into()) }
}

//! Measures the `simdb` binary as whole processes, and prints the tables of `docs/performance.md`.
//!
//! ```text
//! cargo run -p simdb-benches --example measure [-- histories | PATH_TO_ISOLATIONTESTER POSTGRES_URL]
//! ```
//! It makes the release build first, unless `SIMDB` names a binary. With the two arguments it also times
//! PostgreSQL's isolationtester. With `histories` it times only the check of long histories, beside `jq`.

mod histories;
mod process;
mod rival;

use std::error::Error;

use process::{Measured, Simdb};
use simdb_benches::{Workload, hidden_lost_update, long_update};
use simdb_models::profile::Server;
use simdb_models::target::Level;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LEVELS: [Level; 3] = [Level::ReadCommitted, Level::RepeatableRead, Level::Serializable];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let simdb = Simdb::build()?;
    match &arguments[..] {
        [] => {}
        [only] if only == "histories" => return histories::compare(&simdb),
        [isolationtester, url] => rival::compare(&simdb, isolationtester, url)?,
        _ => return Err("usage: measure [histories | PATH_TO_ISOLATIONTESTER POSTGRES_URL]".into()),
    }
    applications(&simdb)?;
    every_engine(&simdb, 5)?;
    growth(&simdb)?;
    threads(&simdb)?;
    single_cases(&simdb)
}

fn heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n");
    row(columns);
    row(&vec!["---"; columns.len()]);
}

fn row(cells: &[impl AsRef<str>]) {
    println!("| {} |", cells.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(" | "));
}

fn figures(name: String, measured: &Measured) {
    row(&[name, measured.states(), measured.time(), measured.memory()]);
}

fn every_engine(simdb: &Simdb, clients: usize) -> Result<()> {
    let columns = [&["engine and level"][..], &Workload::ON_ONE_TABLE.map(Workload::name)].concat();
    heading(&format!("{clients} clients: time, and states"), &columns);
    for (server, level) in
        Server::ALL.into_iter().flat_map(|server| LEVELS.map(|level| (server, level)))
    {
        let mut cells = vec![format!("{server} {level}")];
        for workload in Workload::ON_ONE_TABLE {
            let measured =
                simdb.explore(&workload.scenario(clients), &format!("-e {server} -i {level}"))?;
            cells.push(format!("{}, {}", measured.time(), measured.states()));
        }
        row(&cells);
    }
    Ok(())
}

fn applications(simdb: &Simdb) -> Result<()> {
    heading(
        "Real transactions: time, and states",
        &["engine and level", "`shop 3`", "`shop 5`", "`tpcc 5`"],
    );
    for (server, level) in
        Server::ALL.into_iter().flat_map(|server| LEVELS.map(|level| (server, level)))
    {
        let mut cells = vec![format!("{server} {level}")];
        for (workload, clients) in [(Workload::Shop, 3), (Workload::Shop, 5), (Workload::Tpcc, 5)] {
            if level == Level::Serializable && (workload, clients) == (Workload::Shop, 5) {
                cells.push(String::new());
                continue;
            }
            let measured =
                simdb.explore(&workload.scenario(clients), &format!("-e {server} -i {level}"))?;
            cells.push(format!("{}, {}", measured.time(), measured.states()));
        }
        row(&cells);
    }
    Ok(())
}

fn growth(simdb: &Simdb) -> Result<()> {
    heading("More clients", &["scenario", "states", "time", "memory"]);
    let series = [
        (Workload::Ring, "si", &[10, 14][..]),
        (Workload::Hot, "si", &[8]),
        (Workload::Ring, "ssi", &[4, 6]),
        (Workload::Bank, "mysql", &[6]),
        (Workload::Tpcc, "postgres", &[6]),
    ];
    for (workload, engine, sizes) in series {
        for &clients in sizes {
            let measured = simdb.explore(&workload.scenario(clients), &format!("-e {engine}"))?;
            figures(format!("`{} {clients}`, {engine}", workload.name()), &measured);
        }
    }
    Ok(())
}

fn threads(simdb: &Simdb) -> Result<()> {
    heading("Two threads against one", &["scenario", "one", "two", "gain"]);
    for (workload, clients, engine) in [(Workload::Shop, 5, "si"), (Workload::Shop, 3, "ssi")] {
        let scenario = workload.scenario(clients);
        let on = |threads| simdb.explore(&scenario, &format!("-e {engine} --threads {threads}"));
        let (one, two) = (on(1)?, on(2)?);
        let gain = format!("{:.2}", one.seconds / two.seconds);
        row(&[format!("`{} {clients}`, {engine}", workload.name()), one.time(), two.time(), gain]);
    }
    Ok(())
}

fn single_cases(simdb: &Simdb) -> Result<()> {
    heading("Single cases", &["case", "states", "time", "memory"]);
    let ring = Workload::Ring;
    for engine in ["postgres", "mysql"] {
        for (name, rows) in [("", 4), (" with 1,000 more rows", 1004)] {
            let measured = simdb.explore(&ring.with_rows(4, rows), &format!("-e {engine}"))?;
            figures(format!("`ring 4`{name}, {engine}"), &measured);
        }
    }
    for rows in [200, 2000] {
        let measured = simdb.explore(&long_update(rows), "-e postgres")?;
        figures(format!("an UPDATE of {rows} rows beside a reader"), &measured);
    }
    let sampled = simdb.explore(&ring.scenario(30), "-e si --strategy pct --runs 1000")?;
    figures("`ring 30`, si, 1,000 runs of PCT".into(), &sampled);
    let shrunk = simdb.on_file("shrink", &hidden_lost_update(), "")?;
    figures("`shrink` of a lost update among 8 clients".into(), &shrunk);
    figures("`matrix` of the whole catalogue".into(), &simdb.measure(&["matrix"])?);
    Ok(())
}

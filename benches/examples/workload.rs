//! Prints a workload as a scenario file: `cargo run -p simdb-benches --example workload ring 5`.

use simdb_benches::Workload;

fn main() -> Result<(), &'static str> {
    const USAGE: &str = "usage: workload ring|hot|bank|queue|shop|tpcc CLIENTS";
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, clients] = &arguments[..] else { return Err(USAGE) };
    let workload = Workload::ALL.into_iter().find(|known| known.name() == name).ok_or(USAGE)?;
    print!("{}", workload.scenario(clients.parse().map_err(|_| USAGE)?));
    Ok(())
}

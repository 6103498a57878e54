//! Scenarios that grow with the number of clients, for benchmarks and for tests that pin state counts.

mod applications;
pub mod histories;

use std::fmt::Write;

/// Each client runs one transaction. In the first four it has two or three statements on a table `t (id, v)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// Each reads its own row and the next, then writes its own. Snapshot isolation gives 2ⁿ − 1
    /// outcomes, of which one is a write skew round the whole ring.
    Ring,
    /// All read one counter and write it back plus one.
    Hot,
    /// Each moves money from its own row to the next. A deadlock needs all of them.
    Bank,
    /// All claim the first free job with SKIP LOCKED.
    Queue,
    /// Each checks out a product of its own and one that all want, in the statements of an ORM.
    Shop,
    /// The five transactions of TPC-C, on one district.
    Tpcc,
}

impl Workload {
    /// Every workload.
    pub const ALL: [Workload; 6] = [
        Workload::Ring,
        Workload::Hot,
        Workload::Bank,
        Workload::Queue,
        Workload::Shop,
        Workload::Tpcc,
    ];

    /// Those that are small enough to measure at every level.
    pub const ON_ONE_TABLE: [Workload; 4] =
        [Workload::Ring, Workload::Hot, Workload::Bank, Workload::Queue];

    /// As in the docs and on the command line of the examples.
    pub fn name(self) -> &'static str {
        match self {
            Workload::Ring => "ring",
            Workload::Hot => "hot",
            Workload::Bank => "bank",
            Workload::Queue => "queue",
            Workload::Shop => "shop",
            Workload::Tpcc => "tpcc",
        }
    }

    /// What the client with this number, from 1 to `clients`, sends between BEGIN and COMMIT.
    pub fn statements(self, own: usize, clients: usize) -> Vec<String> {
        let next = own % clients + 1;
        let read = |id| format!("SELECT v FROM t WHERE id = {id};");
        let write = |id, value: &str| format!("UPDATE t SET v = {value} WHERE id = {id};");
        match self {
            Workload::Ring => vec![read(own), read(next), write(own, "1")],
            Workload::Hot => vec![read(1) + " -- into v", write(1, ":v + 1")],
            Workload::Bank => vec![write(own, &format!("v - {own}")), write(next, &format!("v + {own}"))],
            Workload::Queue => vec![
                "SELECT id FROM t WHERE v = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED; -- into job".into(),
                "UPDATE t SET v = v + 1 WHERE id = :job; -- if :job IS NOT NULL".into(),
            ],
            Workload::Shop => applications::checkout(own, clients),
            Workload::Tpcc => applications::tpcc(own),
        }
    }

    /// The text of a scenario file with one row for each client.
    pub fn scenario(self, clients: usize) -> String {
        self.with_rows(clients, clients)
    }

    /// The same with this many rows, of which the clients touch only the first. TPC-C has no more.
    pub fn with_rows(self, clients: usize, rows: usize) -> String {
        let setup = match self {
            Workload::Shop => applications::shop_setup(rows),
            Workload::Tpcc => applications::TPCC_SETUP.to_owned(),
            _ => setup(rows),
        };
        scenario(setup, (1..=clients).map(|own| self.statements(own, clients)))
    }
}

/// Eight clients and forty statements. All guard their updates of shared rows but the third and the
/// sixth, of which each can lose the other's update of row 9.
pub fn hidden_lost_update() -> String {
    let transaction = |own: usize| {
        let (row, lock) =
            if own.is_multiple_of(3) { (9, "") } else { (10 + own % 2, " FOR UPDATE") };
        vec![
            format!("SELECT v FROM t WHERE id = {row}{lock}; -- into v"),
            format!("UPDATE t SET v = v + 1 WHERE id = {own};"),
            format!("UPDATE t SET v = :v + 1 WHERE id = {row};"),
        ]
    };
    scenario(setup(11), (1..=8).map(transaction))
}

/// One client updates every one of so many rows, and another adds them up.
pub fn long_update(rows: usize) -> String {
    setup(rows) + "---\nwriter: UPDATE t SET v = v + 1;\nreader: SELECT sum(v) FROM t;\n"
}

/// The statements that make and fill the table.
pub fn setup(rows: usize) -> String {
    let values: Vec<String> = (1..=rows).map(|id| format!("({id}, 0)")).collect();
    let values = values.join(", ");
    format!(
        "CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL);\nINSERT INTO t VALUES {values};\n"
    )
}

fn scenario(setup: String, transactions: impl Iterator<Item = Vec<String>>) -> String {
    let mut text = setup + "---\n";
    for (body, client) in transactions.zip(1..) {
        for statement in ["BEGIN;".to_owned()].iter().chain(&body).chain(&["COMMIT;".to_owned()]) {
            writeln!(text, "t{client}: {statement}").expect("a string takes any text");
        }
    }
    text
}

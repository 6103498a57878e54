//! Jepsen histories of any length, in elle-cli's JSON, from a simulated server.
//!
//! Ten processes run transactions of one to four reads and writes on ten keys at a time. A key gives
//! way to a new one after 32 writes. Each transaction takes effect as it completes.

use std::io::{self, Write};

const PROCESSES: usize = 10;
const KEYS: usize = 10;
const WRITES_PER_KEY: usize = 32;

/// How the simulated server answers reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    /// With the newest version, which is strictly serializable.
    Fresh,
    /// Likewise, but one read halfway through misses a write that completed before it was invoked.
    OneStale,
    /// As of the invocation, unless the transaction has written the key. Anomalies are everywhere,
    /// as on MySQL at repeatable-read.
    FromSnapshot,
}

/// What to simulate.
#[derive(Clone, Copy, Debug)]
pub struct Simulation {
    /// How many transactions are invoked.
    pub transactions: usize,
    /// For list-append; otherwise rw-register.
    pub has_lists: bool,
    /// Which anomalies there are.
    pub reads: Reads,
}

#[derive(Clone, Copy)]
enum MicroOp {
    /// The key had this many writes at the invocation.
    Read {
        key: usize,
        known: usize,
    },
    Write {
        key: usize,
        value: usize,
    },
}

struct Server {
    simulation: Simulation,
    random: fastrand::Rng,
    /// The keys in use, each with the last value that was handed out for it.
    active: [(usize, usize); KEYS],
    /// By key, the values in the order in which they were written.
    written: Vec<Vec<usize>>,
    owes_stale_read: bool,
}

impl Simulation {
    /// Writes the history. It is the same on every call.
    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        let mut server = Server {
            simulation: self,
            random: fastrand::Rng::with_seed(1),
            active: std::array::from_fn(|key| (key, 0)),
            written: vec![Vec::new(); KEYS],
            owes_stale_read: false,
        };
        let mut running: [Option<Vec<MicroOp>>; PROCESSES] = Default::default();
        let (mut invoked, mut index) = (0, 0);
        while index < 2 * self.transactions {
            let process = server.random.usize(..PROCESSES);
            let (kind, value) = match running[process].take() {
                Some(ops) => ("ok", server.complete(&ops)),
                None if invoked == self.transactions => continue,
                None => {
                    invoked += 1;
                    server.owes_stale_read |=
                        self.reads == Reads::OneStale && invoked == self.transactions / 2;
                    let ops = running[process].insert(server.transaction());
                    ("invoke", ops.iter().map(|op| self.spell(*op, "null")).collect())
                }
            };
            let (before, value) = (if index == 0 { "[" } else { ",\n" }, value.join(","));
            let head = format!(r#""index":{index},"type":"{kind}","process":{process},"f":"txn""#);
            write!(out, r#"{before}{{{head},"value":[{value}]}}"#)?;
            index += 1;
        }
        out.write_all(b"]\n").and_then(|()| out.flush())
    }

    fn spell(self, op: MicroOp, found: &str) -> String {
        match op {
            MicroOp::Read { key, .. } => format!(r#"["r",{key},{found}]"#),
            MicroOp::Write { key, value } if self.has_lists => {
                format!(r#"["append",{key},{value}]"#)
            }
            MicroOp::Write { key, value } => format!(r#"["w",{key},{value}]"#),
        }
    }
}

impl Server {
    fn transaction(&mut self) -> Vec<MicroOp> {
        (0..self.random.usize(1..=4)).map(|_| self.micro_op()).collect()
    }

    fn micro_op(&mut self) -> MicroOp {
        let (key, last) = &mut self.active[self.random.usize(..KEYS)];
        if self.random.bool() {
            return MicroOp::Read { key: *key, known: self.written[*key].len() };
        }
        if *last == WRITES_PER_KEY {
            (*key, *last) = (self.written.len(), 0);
            self.written.push(Vec::new());
        }
        *last += 1;
        MicroOp::Write { key: *key, value: *last }
    }

    fn complete(&mut self, ops: &[MicroOp]) -> Vec<String> {
        let (mut spelt, mut own_keys) = (Vec::new(), Vec::new());
        for &op in ops {
            let found = match op {
                MicroOp::Write { key, value } => {
                    self.written[key].push(value);
                    own_keys.push(key);
                    String::new()
                }
                MicroOp::Read { key, known }
                    if self.owes_stale_read && known > 1 && ops.len() == 1 =>
                {
                    self.owes_stale_read = false;
                    self.value(key, known / 2)
                }
                MicroOp::Read { key, known }
                    if self.simulation.reads == Reads::FromSnapshot && !own_keys.contains(&key) =>
                {
                    self.value(key, known)
                }
                MicroOp::Read { key, .. } => self.value(key, self.written[key].len()),
            };
            spelt.push(self.simulation.spell(op, &found));
        }
        spelt
    }

    /// What a key held after this many writes.
    fn value(&self, key: usize, writes: usize) -> String {
        let values = &self.written[key][..writes];
        match self.simulation.has_lists {
            true => format!("{values:?}").replace(' ', ""),
            false => values.last().map_or("null".to_owned(), usize::to_string),
        }
    }
}

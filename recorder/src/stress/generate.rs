//! Random transactions, of one to four reads and writes.

use simdb_models::sort;

/// A key then gives way to a new one, so that lists stay short.
const WRITES_PER_KEY: u64 = 32;

/// One step of a transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MicroOp {
    /// With what the row held, once that is known and if there is a row.
    Read {
        key: u64,
        found: Option<String>,
    },
    Write {
        key: u64,
        value: u64,
    },
}

pub struct Generator {
    random: fastrand::Rng,
    /// Each key in use, and the last value that it was given.
    keys: Vec<(u64, u64)>,
    next_key: u64,
}

impl Generator {
    pub fn new(seed: u64, keys: usize) -> Generator {
        let next_key = keys.max(1) as u64;
        let keys = (0..next_key).map(|key| (key, 0)).collect();
        Generator { random: fastrand::Rng::with_seed(seed), keys, next_key }
    }

    /// Its writes go up by key, so writers never deadlock with each other. On PostgreSQL each
    /// deadlock would stop them for a second, which only a superuser can shorten.
    pub fn transaction(&mut self) -> Vec<MicroOp> {
        let is_write: Vec<bool> =
            (0..self.random.usize(1..=4)).map(|_| self.random.bool()).collect();
        let writes = sort::sorted(is_write.iter().filter(|is| **is).map(|_| self.write()));
        let mut writes = writes.into_iter().map(|(key, value)| MicroOp::Write { key, value });
        let op = |is_write| if is_write { writes.next() } else { Some(self.read()) };
        is_write.into_iter().filter_map(op).collect()
    }

    fn read(&mut self) -> MicroOp {
        let (key, _) = self.keys[self.random.usize(..self.keys.len())];
        MicroOp::Read { key, found: None }
    }

    fn write(&mut self) -> (u64, u64) {
        let at = self.random.usize(..self.keys.len());
        if self.keys[at].1 == WRITES_PER_KEY {
            self.keys[at] = (self.next_key, 0);
            self.next_key += 1;
        }
        self.keys[at].1 += 1;
        self.keys[at]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn writes_go_up_by_key_and_none_is_made_twice() {
        let (mut generator, mut seen) = (Generator::new(1, 3), HashSet::new());
        for _ in 0..1000 {
            let writes = generator.transaction().into_iter().filter_map(|op| match op {
                MicroOp::Write { key, value } => Some((key, value)),
                MicroOp::Read { .. } => None,
            });
            let writes: Vec<_> = writes.collect();
            assert!(writes.is_sorted() && writes.iter().all(|write| seen.insert(*write)));
        }
        assert!(seen.len() > 1000 && seen.iter().all(|(_, value)| *value <= WRITES_PER_KEY));
    }
}

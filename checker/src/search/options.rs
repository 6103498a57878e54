//! What to search, how, and for how long.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use simdb_engines::Granularity;
use simdb_models::script::{Fault, Header};

use crate::anomaly::Edges;

#[derive(Clone, Debug)]
pub struct Options {
    pub granularity: Granularity,
    pub strategy: Strategy,
    pub edges: Edges,
    /// The faults to try wherever they can strike, and the most that one run may meet.
    pub faults: Vec<Fault>,
    pub max_faults: u8,
    /// Whether to list every outcome with a schedule that gives it.
    pub outcomes: bool,
    /// Whether to search again on the access paths that a planner might take instead.
    pub other_paths: bool,
    pub reduce: bool,
    pub threads: usize,
    pub limits: Limits,
    pub sampling: Sampling,
    pub monitor: Monitor,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Every schedule. If a limit stops that, a sample by [`Strategy::Pct`] follows.
    #[default]
    Exhaustive,
    Pct,
    Random,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub states: usize,
    pub time: Duration,
    /// Of the whole process, in bytes.
    pub memory: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// Of all shards together. With 0, nothing is sampled after a limit.
    pub runs: u64,
    /// How many orderings of two actions a fault may depend on: PCT's `d`, at least 1.
    pub depth: usize,
    pub seed: u64,
    pub shard: Shard,
}

/// One of several equal shares of numbered work, written `I/N` with `I` counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    index: u64,
    of: u64,
}

/// Lets another thread watch a search and stop it.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    /// Once set, the search ends and reports what it has found.
    pub interrupt: Arc<AtomicBool>,
    pub states: Arc<AtomicU64>,
    pub sampled_runs: Arc<AtomicU64>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            granularity: Granularity::Row,
            strategy: Strategy::Exhaustive,
            edges: Edges::default(),
            faults: Vec::new(),
            max_faults: 1,
            outcomes: false,
            other_paths: true,
            reduce: true,
            threads: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            limits: Limits::default(),
            sampling: Sampling::default(),
            monitor: Monitor::default(),
        }
    }
}

impl Options {
    /// These options, with the file's own faults unless they name some.
    pub fn for_file(&self, header: &Header) -> Options {
        let faults = if self.faults.is_empty() { &header.faults } else { &self.faults };
        Options { faults: faults.clone(), ..self.clone() }
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { states: 20_000_000, time: Duration::from_secs(45), memory: 1500 << 20 }
    }
}

impl Default for Sampling {
    fn default() -> Sampling {
        Sampling { runs: 1000, depth: 3, seed: 0, shard: Shard::default() }
    }
}

impl Shard {
    /// Whether the piece of work with this number, counted from 0, is this shard's.
    pub fn owns(self, number: u64) -> bool {
        number % self.of == self.index - 1
    }

    /// How many shards share the work.
    pub fn count(self) -> u64 {
        self.of
    }
}

impl Default for Shard {
    fn default() -> Shard {
        Shard { index: 1, of: 1 }
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let numbers = text.split_once('/').map(|(index, of)| (index.parse(), of.parse()));
        match numbers {
            Some((Ok(index), Ok(of))) if (1..=of).contains(&index) => Ok(Shard { index, of }),
            _ => Err(format!("`{text}` is no shard; write I/N with I from 1 to N, such as 2/8")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.of)
    }
}

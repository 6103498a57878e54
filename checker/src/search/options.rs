//! What to search, how, and for how long.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use simdb_engines::Granularity;
use simdb_models::condition::Pins;
use simdb_models::script::{Fault, Header};
use web_time::Instant;

use super::Shard;
use crate::anomaly::Edges;

/// How to search. The default is what `simdb explore` does.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where other clients may run.
    pub granularity: Granularity,
    /// Whether to try every schedule or only some.
    pub strategy: Strategy,
    /// The extra edges of the dependency graph.
    pub edges: Edges,
    /// The faults to try wherever they can strike. With none, those of the file's header are tried.
    pub faults: Vec<Fault>,
    /// The most injected faults that one run may meet. With 0, none is injected.
    pub max_faults: u8,
    /// Whether to list every outcome with a schedule that gives it.
    pub outcomes: bool,
    /// The conditions that are not to be varied, besides those that the file's header pins.
    pub pins: Pins,
    /// Whether to skip the schedules that cannot differ from others.
    pub reduce: bool,
    /// How many threads search. The result does not depend on it.
    pub threads: usize,
    /// When to give up an exhaustive search.
    pub limits: Limits,
    /// When all searches with these options must have ended, however many there are.
    pub deadline: Option<Instant>,
    /// How to sample, when that is the strategy or a limit was met.
    pub sampling: Sampling,
    /// The way to watch the search and to stop it.
    pub monitor: Monitor,
}

/// Which schedules to try.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Every schedule. If a limit stops that, a sample by [`Strategy::Pct`] follows.
    #[default]
    Exhaustive,
    /// A sample by probabilistic concurrency testing, with a known chance to meet each fault.
    Pct,
    /// A sample in which each choice is uniform.
    Random,
}

/// What cut a search short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    /// [`Limits::states`].
    States,
    /// [`Limits::time`].
    Time,
    /// [`Limits::memory`].
    Memory,
    /// [`Monitor::interrupt`].
    Interrupt,
    /// The scenario looks at the order of more random uuids than can be arranged in every way.
    #[serde(rename = "uuid-orders")]
    UuidOrders,
}

/// The most that an exhaustive search may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Distinct states, for all of a file's parameter values together.
    pub states: usize,
    /// By the wall clock. Advice, shrinking and a diff share it among their searches.
    pub time: Duration,
    /// Of the whole process, in bytes.
    pub memory: usize,
}

/// The size and the seed of a sample.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// Of all shards together. With 0, nothing is sampled after a limit.
    pub runs: u64,
    /// How many orderings of two actions a fault may depend on: PCT's `d`, at least 1.
    pub depth: usize,
    /// The same seed gives the same sample.
    pub seed: u64,
    /// The share of the runs to do here.
    pub shard: Shard,
}

/// Lets another thread watch a search and stop it.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    /// Once set, the search ends and reports what it has found.
    pub interrupt: Arc<AtomicBool>,
    /// How many states have been searched so far.
    pub states: Arc<AtomicU64>,
    /// How many runs have been sampled so far.
    pub sampled_runs: Arc<AtomicU64>,
    /// It rises for as long as the work looks at its limits, which it cannot do inside one statement.
    pub pulse: Arc<AtomicU64>,
    /// The work calls it at each pulse, for a watcher that has no thread of its own.
    pub on_pulse: Option<fn(&Monitor)>,
}

impl Monitor {
    /// The bytes that count against [`Limits::memory`] now, or 0 where the system does not tell.
    pub fn memory() -> usize {
        #[cfg(target_arch = "wasm32")]
        return core::arch::wasm32::memory_size(0) << 16;
        #[cfg(not(target_arch = "wasm32"))]
        memory_stats::memory_stats().map_or(0, |used| used.physical_mem)
    }

    pub(super) fn beat(&self) {
        self.pulse.fetch_add(1, Relaxed);
        self.on_pulse.inspect(|watcher| watcher(self));
    }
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
            pins: Pins::default(),
            reduce: true,
            threads: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            limits: Limits::default(),
            deadline: None,
            sampling: Sampling::default(),
            monitor: Monitor::default(),
        }
    }
}

impl Options {
    /// What is pinned in a search of this file. By statement, that is all that `run` keeps still.
    pub(crate) fn pins_for(&self, header: &Header) -> Pins {
        let pins = self.pins.or(&header.pins);
        if self.granularity == Granularity::Row { pins } else { pins.or(&Pins::idle_server()) }
    }

    /// The faults that a search of this file injects: those that the options name, or else its own.
    pub(crate) fn faults_for<'a>(&'a self, header: &'a Header) -> &'a [Fault] {
        if self.faults.is_empty() { &header.faults } else { &self.faults }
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

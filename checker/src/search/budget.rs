//! The limits of a search, as they run down.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Limit, Monitor, Options};

/// Asking the system for the size of the process costs as much as a hundred states.
const STATES_PER_MEMORY_CHECK: u64 = 4096;

#[derive(Clone)]
pub(super) struct Budget {
    pub states: u64,
    began: Instant,
    time: Duration,
    memory: usize,
    pub monitor: Monitor,
}

impl Budget {
    /// The clock starts now.
    pub fn new(options: &Options) -> Budget {
        Budget {
            states: options.limits.states as u64,
            began: Instant::now(),
            time: options.limits.time,
            memory: options.limits.memory,
            monitor: options.monitor.clone(),
        }
    }

    pub fn with_states(&self, states: u64) -> Budget {
        Budget { states, ..self.clone() }
    }

    /// For what follows a search, however long that took: a share of the time, counted from now.
    pub fn extended(&self, share: u32) -> Budget {
        Budget { began: Instant::now(), time: self.time / share, ..self.clone() }
    }

    /// The limit that forbids a further state after this many.
    pub fn spent(&self, states: u64) -> Option<Limit> {
        let is_too_large =
            || memory_stats::memory_stats().is_some_and(|used| used.physical_mem > self.memory);
        if states >= self.states {
            Some(Limit::States)
        } else if (states + 1).is_multiple_of(STATES_PER_MEMORY_CHECK) && is_too_large() {
            Some(Limit::Memory)
        } else {
            self.expired()
        }
    }

    pub fn expired(&self) -> Option<Limit> {
        if self.monitor.interrupt.load(Relaxed) {
            return Some(Limit::Interrupt);
        }
        (self.began.elapsed() >= self.time).then_some(Limit::Time)
    }
}

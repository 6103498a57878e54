//! The limits of a piece of work, as they run down.
//!
//! Every loop that can run long asks a budget before each round. Work of several parts hands each a
//! smaller budget, so that the first cannot starve the rest:
//! ```text
//! |---------------- search ----------------|- sample -|- witnesses -|
//! 0                                       90%    time limit     + GRACE
//! ```

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use web_time::Instant;

use super::{Limit, Limits, Monitor, Options};

/// A state can be of any size, so memory is measured by the clock, and not by the count of states.
const MICROS_PER_MEMORY_CHECK: u64 = 2000;
/// How long a report may take after the time limit or an interrupt.
const GRACE: Duration = Duration::from_millis(300);
/// The allocator keeps what a stopped search frees. So that further work can reuse that, its memory
/// limit is higher by the limit divided by this.
const SPARE_MEMORY_SHARE: usize = 25;

#[derive(Clone)]
pub(crate) struct Budget {
    pub states: u64,
    /// Counted from the start of the gauge.
    time: Duration,
    memory: usize,
    /// For how long the work may go on after an interrupt.
    grace: Duration,
    gauge: Arc<Gauge>,
    pub monitor: Monitor,
}

/// What a budget and all its parts are measured by.
struct Gauge {
    began: Instant,
    interrupted: OnceLock<Instant>,
    memory: AtomicUsize,
    /// In microseconds since it began.
    next_check: AtomicU64,
}

impl Budget {
    /// The clock starts now.
    pub fn new(options: &Options) -> Budget {
        let (began, used) = (Instant::now(), Monitor::memory());
        let Limits { states, time, memory } = options.limits;
        let gauge = Gauge {
            began,
            interrupted: OnceLock::new(),
            memory: AtomicUsize::new(used),
            next_check: AtomicU64::new(MICROS_PER_MEMORY_CHECK),
        };
        options.monitor.beat();
        let budget = Budget {
            states: states as u64,
            time: options.deadline.map_or(time, |end| time.min(end.duration_since(began))),
            memory,
            grace: Duration::ZERO,
            gauge: Arc::new(gauge),
            monitor: options.monitor.clone(),
        };
        if used > memory { budget.with_spare_memory() } else { budget }
    }

    pub fn with_states(&self, states: u64) -> Budget {
        Budget { states, ..self.clone() }
    }

    /// For work that follows a search.
    pub fn with_spare_memory(&self) -> Budget {
        let memory = self.memory.saturating_add(self.memory / SPARE_MEMORY_SHARE);
        Budget { memory, ..self.clone() }
    }

    /// For making a report of what was found.
    pub fn with_grace(&self) -> Budget {
        Budget { time: self.time.saturating_add(GRACE), grace: GRACE, ..self.with_spare_memory() }
    }

    /// It ends earlier, by the whole time divided by `share`.
    pub fn without_last(&self, share: u32) -> Budget {
        Budget { time: self.time - self.time / share, ..self.clone() }
    }

    /// From now on, it lasts for at most the whole time divided by `share`.
    pub fn slice(&self, share: u32) -> Budget {
        let end = self.gauge.began.elapsed().saturating_add(self.time / share);
        Budget { time: self.time.min(end), ..self.clone() }
    }

    /// The time and the memory that are left, divided by `share`.
    pub fn part_of_rest(&self, share: u32) -> Budget {
        let (time, used) = (self.time_left(), self.gauge.memory.load(Relaxed));
        let memory = self.memory.saturating_sub(used);
        Budget {
            time: self.time - (time - time / share),
            memory: self.memory - (memory - memory / share as usize),
            ..self.clone()
        }
    }

    /// The options for one search of a task: it may take the time that is left, divided by `share`.
    pub fn allot(&self, options: &Options, share: u32) -> Options {
        let limits = Limits { time: self.time_left() / share, ..options.limits };
        Options { limits, ..options.clone() }
    }

    /// The limit that forbids a further state after this many.
    pub fn spent(&self, states: u64) -> Option<Limit> {
        if states >= self.states { Some(Limit::States) } else { self.expired() }
    }

    /// The limit that forbids any further work.
    pub fn expired(&self) -> Option<Limit> {
        let is_too_large = || self.gauge.memory.load(Relaxed) > self.memory;
        self.out_of_time().or_else(|| is_too_large().then_some(Limit::Memory))
    }

    /// The same for a task between two searches, each of which minds the memory itself.
    pub fn out_of_time(&self) -> Option<Limit> {
        let Gauge { began, interrupted, memory, next_check } = &*self.gauge;
        let elapsed = began.elapsed();
        let micros = elapsed.as_micros() as u64;
        if micros >= next_check.load(Relaxed) {
            next_check.store(micros + MICROS_PER_MEMORY_CHECK, Relaxed);
            memory.store(Monitor::memory(), Relaxed);
            self.monitor.beat();
        }
        if self.monitor.interrupt.load(Relaxed)
            && interrupted.get_or_init(Instant::now).elapsed() >= self.grace
        {
            return Some(Limit::Interrupt);
        }
        (elapsed >= self.time).then_some(Limit::Time)
    }

    fn time_left(&self) -> Duration {
        self.time.saturating_sub(self.gauge.began.elapsed())
    }
}

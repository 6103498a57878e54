//! The last resort of the limits.
//!
//! A search looks at its limits between two moves of the engine. It cannot while it plans a statement, or
//! inside one move, such as a join of three large tables. Such work can only be ended with the process.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use simdb_checker::search::{Limit, Monitor, Options};

/// For how long work that is past its time may go without looking at its limits.
const SILENCE: Duration = Duration::from_millis(800);
/// The process may always grow by this much, so that even a tiny memory limit ends in a report.
const LEAST_GROWTH: usize = 32 << 20;

pub struct Watchdog<'o> {
    options: &'o Options,
    most_memory: usize,
    pulse: u64,
    /// When the pulse last rose.
    heard: Instant,
    /// When the work was last within its time.
    in_time: Instant,
    /// The size of the process when the pulse last rose.
    memory: usize,
}

impl<'o> Watchdog<'o> {
    pub fn new(options: &'o Options) -> Watchdog<'o> {
        let (now, memory, limit) = (Instant::now(), Monitor::memory(), options.limits.memory);
        let most_memory = limit.saturating_add(limit / 25).max(memory + LEAST_GROWTH);
        Watchdog { options, most_memory, pulse: 0, heard: now, in_time: now, memory }
    }

    /// The limit that the work has passed, and shows no sign of noticing.
    pub fn overrun(&mut self) -> Option<Limit> {
        let memory = Monitor::memory();
        self.overrun_at(Instant::now(), memory)
    }

    fn overrun_at(&mut self, now: Instant, memory: usize) -> Option<Limit> {
        let Options { monitor, limits, deadline, .. } = self.options;
        let pulse = monitor.pulse.load(Relaxed);
        if pulse != self.pulse {
            (self.pulse, self.heard, self.memory) = (pulse, now, memory);
        }
        // Work that has noticed still needs a little for its report.
        if memory > self.most_memory.max(self.memory.saturating_add(limits.memory / 20)) {
            return Some(Limit::Memory);
        }
        let limit = if monitor.interrupt.load(Relaxed) {
            Limit::Interrupt
        } else if deadline.is_some_and(|end| now >= end) || now - self.heard >= limits.time {
            Limit::Time
        } else {
            self.in_time = now;
            return None;
        };
        (now - self.heard.max(self.in_time) >= SILENCE).then_some(limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_that_is_both_late_and_silent_is_ended() {
        let options = Options::default();
        let mut watchdog = Watchdog::new(&options);
        let start = Instant::now();
        let mut after = |seconds| watchdog.overrun_at(start + Duration::from_secs(seconds), 0);
        assert_eq!(after(5), None);
        options.monitor.interrupt.store(true, Relaxed);
        options.monitor.pulse.fetch_add(1, Relaxed);
        assert_eq!(after(7), None);
        assert_eq!(after(8), Some(Limit::Interrupt));
    }

    #[test]
    fn silent_work_is_ended_before_it_outgrows_its_memory_by_a_tenth() {
        let options = Options::default();
        let (mut watchdog, limit) = (Watchdog::new(&options), options.limits.memory);
        assert_eq!(watchdog.overrun_at(Instant::now(), limit + limit / 30), None);
        assert_eq!(watchdog.overrun_at(Instant::now(), limit + limit / 11), Some(Limit::Memory));
    }
}

//! How far the search of a recording has come.

use std::sync::Mutex;

/// How far the work has come. Another thread may look at it.
#[derive(Debug, Default)]
pub struct Progress(Mutex<(Phase, usize, usize)>);

/// The parts of the work, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Finding the requests.
    #[default]
    Reading,
    /// Running a log's requests on the model.
    Replaying,
    /// Running each path alone.
    Calibrating,
    /// Searching the pairs.
    Searching,
    /// Finding each race's fix.
    Advising,
}

impl Progress {
    /// The phase, how many of its pieces are done, and how many it has.
    pub fn read(&self) -> (Phase, usize, usize) {
        *self.0.lock().expect(POISONED)
    }

    pub(super) fn begin(&self, phase: Phase, pieces: usize) {
        *self.0.lock().expect(POISONED) = (phase, 0, pieces);
    }

    pub(super) fn advance(&self) {
        self.0.lock().expect(POISONED).1 += 1;
    }
}

pub(super) const POISONED: &str = "no thread panics while it holds the lock";

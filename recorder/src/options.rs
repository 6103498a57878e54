//! How patient a recorder is, and how to stop it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// The settings of a [`Recorder`](crate::Recorder).
#[derive(Clone, Debug)]
pub struct Options {
    /// How long a statement may run without either finishing or waiting for another client.
    pub timeout: Duration,
    /// Once set, whatever is under way ends with [`Error::Interrupted`](crate::Error::Interrupted).
    pub interrupt: Arc<AtomicBool>,
}

impl Default for Options {
    fn default() -> Options {
        Options { timeout: Duration::from_secs(8), interrupt: Arc::default() }
    }
}

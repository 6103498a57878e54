//! How patient a recorder is, what it may reach, and how to stop it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::Error;

/// The settings of a [`Recorder`](crate::Recorder).
#[derive(Clone, Debug)]
pub struct Options {
    /// How long a statement may run without either finishing or waiting for another client.
    pub timeout: Duration,
    /// Once set, whatever is under way ends with [`Error::Interrupted`].
    pub interrupt: Arc<AtomicBool>,
    /// What the user knows to be harmless on this server.
    pub allow: Allow,
}

/// What scratch work may reach. By default it reaches neither, or the server is refused.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allow {
    /// Replicas and other readers of the log. A publication of all tables stays out of reach.
    pub replication: bool,
    /// PostgreSQL's event triggers.
    pub event_triggers: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            timeout: Duration::from_secs(8),
            interrupt: Arc::default(),
            allow: Allow::default(),
        }
    }
}

impl Options {
    pub(crate) fn check_interrupt(&self) -> Result<(), Error> {
        if self.interrupt.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

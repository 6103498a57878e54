//! One server, ready to run scenarios.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use simdb_models::script::Script;
use simdb_models::target::{Level, Server};
use simdb_models::trace::Trace;

use crate::Error;

#[derive(Clone, Debug)]
pub struct Options {
    /// How long a statement may run without either finishing or waiting for another client.
    pub timeout: Duration,
    /// Once set, whatever is under way ends with [`Error::Interrupted`].
    pub interrupt: Arc<AtomicBool>,
}

impl Default for Options {
    fn default() -> Options {
        Options { timeout: Duration::from_secs(8), interrupt: Arc::default() }
    }
}

#[derive(Clone, Debug)]
pub struct ServerInfo {
    pub engine: Server,
    /// Such as `PostgreSQL 18.6`.
    pub version: String,
    /// What the user should know, such as that this version is not the one modelled.
    pub notes: Vec<String>,
}

pub struct Recorder {
    server: ServerInfo,
}

impl Recorder {
    pub fn connect(_url: &str, _options: Options) -> Result<Recorder, Error> {
        todo!()
    }

    pub fn server(&self) -> &ServerInfo {
        &self.server
    }

    /// Runs one schedule. `order` lists step numbers; empty is the file's order.
    pub fn record(
        &mut self,
        _script: &Script,
        _level: Level,
        _order: &[usize],
    ) -> Result<Trace, Error> {
        todo!()
    }

    /// Removes the scratch schema. Dropping does so too, but cannot report a failure.
    pub fn close(self) -> Result<(), Error> {
        todo!()
    }
}

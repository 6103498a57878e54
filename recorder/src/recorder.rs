//! One server, ready to run scenarios.

use simdb_checker::schedule::Order;
use simdb_checker::trace::RecordedRun;
use simdb_models::script::Script;
use simdb_models::target::Level;

use crate::admission::Admitted;
use crate::scratch::Scratch;
use crate::{Error, Options, ServerInfo, run};

/// A connection to one server, with a scratch schema of its own there.
pub struct Recorder {
    scratch: Scratch,
    /// A cleanup that failed after a run had failed already.
    leftover: Option<Error>,
}

impl Recorder {
    /// Connects, detects the server and checks the user's privileges. It creates nothing yet.
    pub fn connect(url: &str, options: Options) -> Result<Recorder, Error> {
        Ok(Recorder { scratch: Scratch::connect(url, options)?, leftover: None })
    }

    /// Which server this is.
    pub fn server(&self) -> &ServerInfo {
        self.scratch.dialect.info()
    }

    /// Runs one schedule. `order` lists step numbers; empty is the file's order.
    pub fn record(
        &mut self,
        script: &Script,
        level: Level,
        order: &[usize],
    ) -> Result<RecordedRun, Error> {
        let mut order = Order::new(script, order)?;
        let admitted = self.admit(script)?;
        let recorded = self.with_scratch(|scratch| {
            run::in_turns(scratch, &admitted, level, |live| Ok(order.take(live.ready())))
        })?;
        Ok(recorded.run)
    }

    /// Removes the scratch schema. Dropping does so too, but cannot report a failure.
    pub fn close(mut self) -> Result<(), Error> {
        self.scratch.remove()?;
        self.leftover.take().map_or(Ok(()), Err)
    }

    pub(crate) fn admit<'s>(&self, script: &'s Script) -> Result<Admitted<'s>, Error> {
        self.scratch.admit(script)
    }

    /// After an error the sessions may be anywhere, so they all go, and the schema with them.
    pub(crate) fn with_scratch<T>(
        &mut self,
        work: impl FnOnce(&mut Scratch) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let result = work(&mut self.scratch);
        self.leftover = result.is_err().then(|| self.scratch.remove().err()).flatten();
        result
    }
}

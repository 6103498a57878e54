//! PostgreSQL's extensions in a scratch schema.
//!
//! A database holds an extension once. While it is in one run's schema, another run cannot create it, and
//! the user's own objects can come to depend on it.

use std::time::{Duration, Instant};

use simdb_models::diagnostic::Diagnostic;

use super::{BULK_PATIENCE, Workspace};
use crate::wire::Failure;
use crate::{Error, Options};

/// The first half of the key of each turn's advisory lock.
const TURNS: i32 = i32::from_be_bytes(*b"simd");

/// What `lock_timeout` and `statement_timeout` give.
const TIMEOUTS: [&str; 2] = ["55P03", "57014"];

impl Workspace {
    /// Lets other runs have their turn, and waits until this one can create these extensions. The schema
    /// must be empty. Every run names them in one order, so that none can wait in a circle.
    pub fn await_extensions(
        &mut self,
        names: &[&'static str],
        options: &Options,
    ) -> Result<(), Error> {
        for name in std::mem::take(&mut self.turns) {
            // A wait that timed out may have got the lock too.
            let unlock = format!("SELECT pg_advisory_unlock({TURNS}, hashtext('{name}'))");
            while self.keeper.value(&unlock)? == "t" {}
        }
        for &name in names {
            if !eventually(options, BULK_PATIENCE, || self.ask_for_turn(name))? {
                let help =
                    "wait until that run has ended, raise --timeout, or use another database";
                return Err(self.taken(name, "another run of simdb", help)?);
            }
            self.turns.push(name);
            // A run that is ending gives up its turn before its schema is gone.
            if !eventually(options, 1, || Ok(self.holder(name)?.is_none()))? {
                return Err(self.taken(name, "an earlier run of simdb", "run `simdb clean`")?);
            }
        }
        Ok(())
    }

    /// Waits in the lock's queue, but not for so long that an interrupt would go unnoticed.
    fn ask_for_turn(&self, name: &str) -> Result<bool, Error> {
        let sql = format!(
            "SET LOCAL lock_timeout = 250; SELECT pg_advisory_lock({TURNS}, hashtext('{name}'))"
        );
        match self.keeper.attempt(&sql)? {
            Ok(_) => Ok(true),
            Err(Failure::Sql { code, .. }) if TIMEOUTS.contains(&&*code) => Ok(false),
            Err(why) => Err(Error::refused(&sql, &why)),
        }
    }

    /// The scratch schema that has the extension.
    fn holder(&self, name: &str) -> Result<Option<String>, Error> {
        let schemas = self.keeper.column(&format!(
            "SELECT nspname FROM pg_extension JOIN pg_namespace ON extnamespace = pg_namespace.oid \
             WHERE extname = '{name}'"
        ))?;
        Ok(schemas.into_iter().find(|schema| super::name::number(schema).is_some()))
    }

    fn taken(&self, name: &str, run: &str, help: &str) -> Result<Error, Error> {
        let place = self.holder(name)?.map(|it| format!(" in its schema {it}")).unwrap_or_default();
        let message =
            format!("a database can have the extension {name} once, and {run} has it{place}");
        Ok(Error::Server(Diagnostic::environment(message).with_help(help)))
    }

    /// Why this run's schema must stay, if it must.
    pub(super) fn refusal_to_drop(&self) -> Result<Option<Error>, Error> {
        let schema = self.name();
        Ok(self.host.user_of_extensions(&self.keeper, schema)?.map(|object| {
            let message =
                format!("the scratch schema {schema} is kept, since the {object} depends on it");
            let help =
                "move its extension with ALTER EXTENSION … SET SCHEMA, and run `simdb clean`";
            Error::Server(Diagnostic::environment(message).with_help(help))
        }))
    }
}

/// Whether it comes to hold within so many timeouts.
fn eventually(
    options: &Options,
    patience: u32,
    holds: impl Fn() -> Result<bool, Error>,
) -> Result<bool, Error> {
    let start = Instant::now();
    while !holds()? {
        options.check_interrupt()?;
        if start.elapsed() > options.timeout.saturating_mul(patience) {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(true)
}

//! A place of simdb's own on a user's server: the login, the scratch schema, and its removal.
//!
//! It asks nothing about locks, so it serves any server that speaks one of the two protocols.
//!
//! ```text
//! name              a name that only simdb would choose
//! host              what a workspace needs of a server
//!   postgres, mysql   the checks that keep scratch work from replicas, and the SQL
//! extensions        a database holds each once, so runs take turns
//! leftovers         the schemas of runs that were killed
//! ```
//!
//! One session, the keeper, does all of this. It also *claims* the schema, by a lock that the server
//! frees when the process dies. That tells a live run's schema from a dead one's.

mod extensions;
mod host;
mod leftovers;
mod mysql;
mod name;
mod postgres;

use std::time::{Duration, Instant};

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;

use crate::wire::{Address, Environment, Job, Login, Protocol, Session};
use crate::{Error, Options};
use host::Host;
pub use leftovers::{Fate, Leftover, clean};
pub use mysql::{account as mysql_account, identify as identify_mysql};

/// Dropping the tables of a large dump, or padding one, may take this many timeouts.
pub const BULK_PATIENCE: u32 = 8;

/// A scratch schema (on MySQL, a database). Dropping it removes the schema.
pub struct Workspace {
    /// The product, or the one whose protocol the server speaks.
    pub engine: Server,
    /// Such as `PostgreSQL 18.6`.
    pub version: String,
    /// What the user should know.
    pub notes: Vec<String>,
    /// Whether each table must be created UNLOGGED, to keep it from logical replication.
    pub unlogged: bool,
    host: Box<dyn Host>,
    login: Login,
    keeper: Session,
    /// Whether the schema may exist.
    made: bool,
    /// The extensions that it is this run's turn to have.
    turns: Vec<&'static str>,
}

impl Workspace {
    /// Connects, and makes sure that scratch work can do no harm there. It creates nothing yet.
    pub fn connect(url: &str, options: &Options) -> Result<Workspace, Error> {
        let mut workspace = Workspace::enter(url, options)?;
        workspace.host.check_safety(&workspace.keeper)?;
        workspace.host.check_privilege(&workspace.keeper, workspace.name())?;
        workspace.unlogged = workspace.host.needs_unlogged(&workspace.keeper)?;
        workspace.notes.extend(workspace.note_on_leftovers()?);
        Ok(workspace)
    }

    fn enter(url: &str, options: &Options) -> Result<Workspace, Error> {
        let (mut login, keeper) = first_that_serves(url, options)?;
        let notes = Vec::from_iter(login.address.unused_password.clone());
        let host: Box<dyn Host> = match login.address.protocol {
            Protocol::Postgres => {
                Box::new(postgres::Postgres::enter(&keeper, &mut login, options)?)
            }
            Protocol::Mysql => Box::new(mysql::Mysql::enter(&keeper, &mut login, options)?),
        };
        let (engine, version) = host.identify(&keeper.value("SELECT version()")?);
        Ok(Workspace {
            engine,
            version,
            notes,
            unlogged: false,
            host,
            login,
            keeper,
            made: false,
            turns: Vec::new(),
        })
    }

    /// The name of the scratch schema.
    pub fn name(&self) -> &str {
        &self.login.scratch
    }

    /// What to open sessions with, from any thread. They must choose the schema on MySQL.
    pub fn login(&self) -> &Login {
        &self.login
    }

    /// The same for sessions that start in the scratch schema, which must exist.
    pub fn login_inside(&self) -> Login {
        let mut login = self.login.clone();
        login.preamble.extend(self.host.choose(self.name()));
        login
    }

    /// Makes the schema anew, and empty. `collation` is for MySQL and MariaDB.
    pub fn create(&mut self, collation: Option<&str>) -> Result<(), Error> {
        // A replica or an event trigger may have come since the last time.
        self.host.check_safety(&self.keeper)?;
        if !self.unlogged && self.host.needs_unlogged(&self.keeper)? {
            let message =
                "since simdb connected, its tables have come within reach of logical replication";
            let help = "run it again, and it makes them UNLOGGED";
            return Err(Error::Server(Diagnostic::environment(message).with_help(help)));
        }
        if !self.made {
            self.host.claim(&self.keeper, self.name())?;
            self.made = true;
        }
        if let Some(refusal) = self.refusal_to_drop()? {
            return Err(refusal);
        }
        let name = self.name();
        self.run_bulk(&format!(
            "{}; {}",
            self.host.drop_schema(name),
            self.host.create_schema(name, collation)
        ))
    }

    /// Waits until the server has undone what a session whose connection is gone left open.
    pub fn await_end_of(&self, session: u64) -> Result<(), Error> {
        self.await_sessions(self.name(), |sessions| Ok(!sessions.contains(&session)))
    }

    /// Whether [`Workspace::remove`] has anything to do.
    pub fn is_made(&self) -> bool {
        self.made
    }

    /// Ends every session, whatever it is doing, and drops the schema.
    pub fn remove(&mut self) -> Result<(), Error> {
        if !std::mem::take(&mut self.made) {
            return Ok(());
        }
        self.drop_with_new_keeper()
            .unwrap_or_else(|error| {
                let why = error.into_diagnostic().message;
                let help = format!("run `simdb clean`, or {}", self.host.drop_schema(self.name()));
                let message = format!("{why}; the scratch schema may be left behind");
                Some(Error::Server(Diagnostic::environment(message).with_help(help)))
            })
            .map_or(Ok(()), Err)
    }

    /// The old keeper may be dead or busy. It gives the refusal, if the schema must stay.
    fn drop_with_new_keeper(&mut self) -> Result<Option<Error>, Error> {
        self.keeper = Session::open(&self.login, false)?;
        self.turns.clear();
        self.evict(self.name())?;
        let refusal = self.refusal_to_drop()?;
        if refusal.is_none() {
            self.run_bulk(&self.host.drop_schema(self.name()))?;
        }
        Ok(refusal)
    }

    fn evict(&self, schema: &str) -> Result<(), Error> {
        // Sessions that cannot be seen end by themselves, and the DROP waits for those that matter.
        if self.keeper.attempt(&self.host.list_sessions(schema))?.is_err() {
            return Ok(());
        }
        self.await_sessions(schema, |sessions| {
            for &session in sessions {
                // It may have ended by itself meanwhile.
                self.keeper.attempt(&self.host.kill(session))?.ok();
            }
            Ok(sessions.is_empty())
        })
    }

    /// Asks which sessions the server still has in `schema`, until `done` is content.
    fn await_sessions(
        &self,
        schema: &str,
        done: impl Fn(&[u64]) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let start = Instant::now();
        while start.elapsed() < self.login.timeout {
            let sessions = self.keeper.optional_column(&self.host.list_sessions(schema))?;
            if done(&sessions.iter().flat_map(|id| id.parse()).collect::<Vec<_>>())? {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let message = "the server keeps a session whose connection is gone";
        Err(Error::Server(Diagnostic::environment(message)))
    }

    fn run_bulk(&self, sql: &str) -> Result<(), Error> {
        self.keeper.send(Job::new(sql));
        self.keeper.reply(BULK_PATIENCE)?.map(drop).map_err(|why| Error::refused(sql, &why))
    }
}

/// Of several hosts, the first that answers and takes writes. Every later session goes to that one.
fn first_that_serves(url: &str, options: &Options) -> Result<(Login, Session), Error> {
    let mut addresses = Address::resolve(url, &Environment::of_process())?;
    let open = |address| {
        let login = Login::new(address, name::draw(""), options.timeout);
        Session::open(&login, false).map(|keeper| (login, keeper))
    };
    let last = addresses.pop().expect("there is at least one address");
    for (login, keeper) in addresses.into_iter().flat_map(open) {
        let read_only = match login.address.protocol {
            Protocol::Postgres => "SELECT current_setting('transaction_read_only')::bool::int",
            Protocol::Mysql => "SELECT @@read_only + 0 LIMIT 1",
        };
        if keeper.optional_column(read_only)? != ["1"] {
            return Ok((login, keeper));
        }
    }
    open(last)
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.remove().ok();
    }
}

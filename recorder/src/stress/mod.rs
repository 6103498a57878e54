//! Runs Jepsen's list-append or rw-register workload on a real server, and writes down its history.
//!
//! ```text
//! generate   random transactions on a few keys at a time, with no value written twice
//! table      the table, and the SQL of each micro-operation
//! journal    the history, in EDN
//! client     one connection's loop, and what an error says about a transaction's fate
//! ```
//! The clients run freely and nobody asks who waits, so this needs no privilege but that of making a
//! schema, and suits any server that speaks one of the two protocols. Whether the history is right is
//! for [`simdb_checker::history`] to say.

mod client;
mod generate;
mod journal;
mod table;

use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use simdb_checker::history::Workload;
use simdb_checker::trace::{Model, Variables};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::{Level, Target};

use crate::wire::{Login, Session};
use crate::workspace::Workspace;
use crate::{Error, Options};
use client::Shared;
use journal::Journal;
use table::Table;

/// What to run.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// Lists or registers.
    pub workload: Workload,
    /// `None` for the level that this product has by default.
    pub level: Option<Level>,
    /// How many connections run transactions at once.
    pub clients: usize,
    /// No transaction begins after this long.
    pub duration: Duration,
    /// How many keys are in use at a time. With fewer, more transactions meet.
    pub keys: usize,
    /// It decides the transactions, though not who runs them or when.
    pub seed: u64,
}

impl Default for Plan {
    fn default() -> Plan {
        Plan {
            workload: Workload::ListAppend,
            level: None,
            clients: 10,
            duration: Duration::from_secs(10),
            keys: 10,
            seed: 0,
        }
    }
}

/// A server with an empty table in a scratch schema, and the clients connected.
pub struct Stress {
    /// The modelled release that is closest to the server, and the level of the transactions.
    pub target: Target,
    plan: Plan,
    options: Options,
    table: Table,
    login: Login,
    sessions: Vec<Session>,
    workspace: Workspace,
}

impl Stress {
    /// Connects, and makes the table.
    pub fn prepare(url: &str, options: Options, plan: Plan) -> Result<Stress, Error> {
        let mut workspace = Workspace::connect(url, &options)?;
        workspace.create(None)?;
        let (engine, unlogged) = (workspace.engine, workspace.unlogged);
        let level = plan.level.unwrap_or(Level::default_on(engine));
        let table = Table { engine, level, workload: plan.workload, unlogged };
        let mut login = workspace.login_inside();
        login.preamble.extend(table.settings());
        let connect = |_| options.check_interrupt().and_then(|()| Session::open(&login, false));
        let sessions: Vec<Session> =
            (0..plan.clients.max(1)).map(connect).collect::<Result<_, _>>()?;
        table.create(&sessions[0])?;
        let profile =
            Model::of(engine, &workspace.version, &variables(&table, &sessions[0])?).profile;
        let target = Target { profile, level };
        Ok(Stress { target, plan, options, table, login, sessions, workspace })
    }

    /// What the user should know about the server.
    pub fn notes(&self) -> &[String] {
        &self.workspace.notes
    }

    /// Runs the clients until time is up or the run is interrupted, and writes the history to `out`.
    /// It returns what the user should know about the run.
    pub fn run(&mut self, out: &mut (dyn Write + Send)) -> Result<Vec<String>, Error> {
        let title = format!("{} at {}", self.workspace.version, self.target.level);
        let shared = Shared {
            table: &self.table,
            login: &self.login,
            options: &self.options,
            clients: self.sessions.len(),
            deadline: Instant::now() + self.plan.duration,
            journal: Mutex::new(Journal::new(out, &title, &self.plan)),
            is_emptied: AtomicBool::new(false),
        };
        std::thread::scope(|scope| {
            for (process, session) in self.sessions.drain(..).enumerate() {
                let shared = &shared;
                scope.spawn(move || shared.serve(process, session));
            }
        });
        let is_emptied = shared.is_emptied.into_inner();
        let journal = shared.journal.into_inner().expect("no client panics");
        let summary = journal.finish().map_err(|error| {
            Error::Input(Diagnostic::environment(format!("cannot write the history: {error}")))
        })?;
        // A history in which nothing happened satisfies every model.
        if !summary.has_committed_write {
            self.options.check_interrupt()?;
            let why = summary.first_error.map(|why| format!(": {why}")).unwrap_or_default();
            let message = format!("no transaction that writes has committed{why}");
            return Err(Error::Server(Diagnostic::environment(message)));
        }
        let unusual = summary.first_unusual_error.map(|why| {
            format!("some transactions met more than a conflict with another; the first met: {why}")
        });
        let emptied = "the server crashed, which empties an unlogged table, so the run ended there; \
                       `--allow replication` gives a logged table";
        Ok(unusual.into_iter().chain(is_emptied.then(|| emptied.to_owned())).collect())
    }

    /// Removes the scratch schema. Dropping does that too, but cannot report a failure.
    pub fn close(mut self) -> Result<(), Error> {
        self.sessions.clear();
        self.workspace.remove()
    }
}

/// The one setting that changes what a server promises.
fn variables(table: &Table, session: &Session) -> Result<Variables, Error> {
    const NAME: &str = "innodb_snapshot_isolation";
    if table.engine.is_postgres() {
        return Ok(Variables::new());
    }
    let values = session.optional_column(&format!("SELECT @@{NAME}"))?;
    Ok(values.into_iter().map(|value| (NAME.to_owned(), value)).collect())
}

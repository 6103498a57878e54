//! What the recorder says to each kind of server, apart from the scenario's own SQL.

mod extensions;
mod innodb;
mod postgres;
mod settings;

use std::collections::HashSet;
use std::time::Duration;

use simdb_checker::trace::{Model, Variables, version_in};
use simdb_models::profile::{Profile, Server};
use simdb_models::target::Level;

pub use extensions::Extensions;
pub use postgres::LOCALE;

use crate::Error;
use crate::wire::Session;
use crate::workspace::Workspace;

/// Which server a recorder is connected to.
#[derive(Clone, Debug)]
pub struct ServerInfo {
    /// The product.
    pub engine: Server,
    /// Such as `PostgreSQL 18.6`.
    pub version: String,
    /// Its variables that change results, as the recorder's sessions have them.
    pub variables: Variables,
    /// The modelled release and settings that are closest to it.
    pub model: Model,
    /// What the user should know, such as that this version is not the one modelled.
    pub notes: Vec<String>,
    /// Whether scratch tables are created UNLOGGED, to keep them from logical replication.
    pub unlogged: bool,
}

/// A session's wait for another of the recorder's sessions.
#[derive(Clone, Debug)]
pub struct Wait {
    /// Tells this wait from the session's next one.
    pub what: String,
    /// How long it must have lasted to be final. Zero once the server has shown that it has
    /// looked for a deadlock; otherwise far longer than that takes.
    pub patience: Duration,
    /// The sessions that it waits for, as far as the server names them.
    pub blockers: Vec<u64>,
}

pub trait Dialect: Send {
    fn info(&self) -> &ServerInfo;

    /// Readies a session that was just reset, and gives it the scenario's own `variables`.
    fn settings(&self, level: Level, variables: &Variables) -> String;

    /// The collation that the scratch database is to have, if any.
    fn collation<'a>(&'a self, variables: &'a Variables) -> Option<&'a str>;

    /// Gives the server's time, in microseconds since 1970.
    fn read_clock(&self) -> &'static str;

    /// Lists the server's schemas or databases.
    fn list_schemas(&self) -> &'static str;

    /// The names that a scenario can reach without a qualifier, and may not use.
    fn reserved_names(&self, monitor: &Session) -> Result<HashSet<String>, Error>;

    /// Lists the scratch tables: the name, and the query that reads it.
    fn list_tables(&self) -> String;

    fn cancel(&self, session: u64) -> String;

    /// Keeps the server from cleaning up old row versions, where that changes who waits.
    fn hold_purge(&self) -> Option<&'static str>;

    /// Keeps the server from sending anything to a session before its next reply.
    fn silence(&self) -> Option<&'static str>;

    /// What each of `sessions` waits for, unless one of them is not waiting. If waits `can_run_out`, to watch
    /// them for long would change the run.
    fn waits(
        &self,
        monitor: &Session,
        sessions: &[&Session],
        can_run_out: bool,
    ) -> Result<Option<Vec<Wait>>, Error>;
}

/// Finds out what server this is, and whether the user has the privileges that it takes.
pub fn detect(workspace: &Workspace, monitor: &Session) -> Result<Box<dyn Dialect>, Error> {
    Ok(match workspace.engine {
        Server::Postgres => Box::new(postgres::Postgres::detect(workspace, monitor)?),
        Server::Mysql | Server::Mariadb => Box::new(innodb::InnoDb::detect(workspace, monitor)?),
    })
}

impl ServerInfo {
    fn new(engine: Server, version: String, variables: Variables) -> ServerInfo {
        let model = Model::of(engine, &version, &variables);
        ServerInfo {
            engine,
            version,
            variables,
            notes: model.caveats.clone(),
            model,
            unlogged: false,
        }
    }

    fn of(workspace: &Workspace, variables: Variables) -> ServerInfo {
        let mut info = ServerInfo::new(workspace.engine, workspace.version.clone(), variables);
        info.notes.extend(workspace.notes.iter().cloned());
        ServerInfo { unlogged: workspace.unlogged, ..info }
    }

    /// As in an executable comment: 90600 for 9.6.0.
    pub(crate) fn version_number(&self) -> u32 {
        let parts = version_in(&self.version).unwrap_or_default();
        parts.into_iter().fold(0, |number, part| number * 100 + part.min(99))
    }
}

/// The variables that change results on this product, each in quotes, for an IN list.
pub fn variable_names(engine: Server) -> String {
    let quoted: Vec<_> =
        Profile::newest(engine).variables().map(|name| format!("'{name}'")).collect();
    quoted.join(", ")
}

/// The result of a query that gives names and values.
fn read_variables(monitor: &Session, sql: &str) -> Result<Variables, Error> {
    let pair = |row: Vec<Option<String>>| Some((row.first()?.clone()?, row.get(1)?.clone()?));
    Ok(monitor.query(sql)?.into_iter().filter_map(pair).collect())
}

/// Whether some of `waits`, which are those of `sessions`, wait for each other in a ring.
fn has_cycle(sessions: &[&Session], waits: &[Wait]) -> bool {
    let edges = sessions
        .iter()
        .zip(waits)
        .flat_map(|(session, wait)| wait.blockers.iter().map(|&blocker| (session.id, blocker)));
    petgraph::algo::is_cyclic_directed(&petgraph::graphmap::DiGraphMap::<u64, ()>::from_edges(
        edges,
    ))
}

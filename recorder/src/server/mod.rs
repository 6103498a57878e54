//! What the recorder says to each kind of server, apart from the scenario's own SQL.

mod innodb;
mod postgres;

use std::collections::HashSet;
use std::time::Duration;

use simdb_models::profile::{Profile, Server};
use simdb_models::target::Level;

use crate::Error;
use crate::wire::{Protocol, Session};

/// Which server a recorder is connected to.
#[derive(Clone, Debug)]
pub struct ServerInfo {
    /// The product, and so the model to compare it with.
    pub engine: Server,
    /// Such as `PostgreSQL 18.6`.
    pub version: String,
    /// What the user should know, such as that this version is not the one modelled.
    pub notes: Vec<String>,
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

    /// Readies a session that was just reset.
    fn settings(&self, level: Level) -> String;

    fn create_scratch(&self) -> String;

    fn drop_scratch(&self) -> String;

    /// Lists the server's schemas or databases.
    fn list_schemas(&self) -> &'static str;

    /// The names that a scenario can reach without a qualifier, and may not use.
    fn reserved_names(&self, monitor: &Session) -> Result<HashSet<String>, Error>;

    /// Lists the scratch tables: the name, and the query that reads it.
    fn list_tables(&self) -> String;

    /// Lists the recorder's other sessions, by a mark that a restarted server would not reuse.
    fn list_sessions(&self) -> String;

    fn cancel(&self, session: u64) -> String;

    fn kill(&self, session: u64) -> String;

    /// Keeps the server from cleaning up old row versions, where that changes who waits.
    fn hold_purge(&self) -> Option<&'static str>;

    /// Keeps the server from sending anything to a session before its next reply.
    fn silence(&self) -> Option<&'static str>;

    /// What each of `sessions` waits for, unless one of them is not waiting.
    fn waits(&self, monitor: &Session, sessions: &[&Session]) -> Result<Option<Vec<Wait>>, Error>;
}

/// Finds out what server this is, and whether the user has the privileges that it takes.
pub fn detect(
    protocol: Protocol,
    monitor: &Session,
    scratch: &str,
) -> Result<Box<dyn Dialect>, Error> {
    Ok(match protocol {
        Protocol::Postgres => Box::new(postgres::Postgres::detect(monitor, scratch)?),
        Protocol::Mysql => Box::new(innodb::InnoDb::detect(monitor, scratch)?),
    })
}

impl ServerInfo {
    /// `assumptions` pairs a query that gives 1 or true where the server is set up as modelled
    /// with the note to make where it is not.
    fn new(
        engine: Server,
        version: String,
        monitor: &Session,
        assumptions: &[(&str, &str)],
    ) -> Result<ServerInfo, Error> {
        let mut notes = Vec::new();
        let modelled = Profile::newest(engine).to_string();
        if version.strip_prefix(&modelled).is_none_or(|rest| rest.starts_with(char::is_numeric)) {
            notes.push(format!("the server is {version}, and the model follows {modelled}"));
        }
        for (query, note) in assumptions {
            if monitor.attempt(query)?.is_ok_and(|answer| !answer.is_true()) {
                notes.push((*note).to_owned());
            }
        }
        Ok(ServerInfo { engine, version, notes })
    }

    /// As in an executable comment: 90600 for 9.6.0.
    pub(crate) fn version_number(&self) -> u32 {
        let parts = self.version.split([' ', '.', '-']).filter_map(|part| part.parse::<u8>().ok());
        parts.take(3).fold(0, |number, part| number * 100 + u32::from(part))
    }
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

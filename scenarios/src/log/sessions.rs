//! Gathers a log's statements by session, and works out from their words where transactions end.

use std::collections::HashMap;

use simdb_models::capture::{Capture, Connection, Statement};
use simdb_models::profile::Server;
use simdb_models::script::Role;
use simdb_models::value::{EPOCH, WrittenTime};

use crate::command::Command;
use crate::sent::{Sent, split, with_parameters, without_passwords};

pub(super) struct Sessions {
    pub capture: Capture,
    open: HashMap<u64, Session>,
    /// Whether there is anything that a log of writes alone would lack.
    pub has_reads: bool,
}

struct Session {
    connection: usize,
    in_transaction: bool,
    autocommit: bool,
}

/// Where and when a message was logged.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub session: u64,
    pub line: usize,
    pub at: i64,
}

impl Sessions {
    pub fn new(engine: Server) -> Sessions {
        let (version, connections, statements, gaps) = Default::default();
        let capture = Capture { engine, version, connections, statements, gaps };
        Sessions { capture, open: HashMap::new(), has_reads: false }
    }

    /// Starts the session, unless it is open.
    pub fn open(&mut self, id: u64, database: &str) {
        self.open.entry(id).or_insert_with(|| {
            let connections = &mut self.capture.connections;
            connections.push(Connection {
                id,
                database: database.to_owned(),
                ..Connection::default()
            });
            Session { connection: connections.len() - 1, in_transaction: false, autocommit: true }
        });
    }

    pub fn close(&mut self, id: u64) {
        self.open.remove(&id);
    }

    /// Adds the statements of one message, and gives them.
    pub fn add(&mut self, place: Place, message: &str, parameters: &[String]) -> &mut [Statement] {
        self.open(place.session, "");
        let (server, first) = (self.capture.engine, self.capture.statements.len());
        let session = self.open.get_mut(&place.session).expect("it was just opened");
        let mut all = split(message, server).into_iter().peekable();
        while let Some(sent) = all.next() {
            session.follow(&sent, server);
            self.has_reads |= matches!(sent.role(), Role::Read | Role::Begin);
            // A routine's text or a PREPARE has parameters of its own.
            let takes_parameters =
                matches!(sent.role(), Role::Read | Role::Write) || !parameters.is_empty();
            let filled = takes_parameters.then(|| with_parameters(&sent.sql, server, parameters));
            let gap = (filled == Some(None)).then(|| "the log lacks its parameters".to_owned());
            let is_implied = server.is_postgres()
                && all.peek().is_some()
                && !matches!(sent.role(), Role::Commit { .. } | Role::Rollback { .. });
            let sql = filled.flatten().unwrap_or(sent.sql);
            self.capture.statements.push(Statement {
                connection: session.connection,
                sql: without_passwords(&sql, server).unwrap_or(sql),
                at: place.at,
                in_transaction: session.in_transaction || is_implied,
                gap,
                line: place.line,
                ..Statement::default()
            });
        }
        &mut self.capture.statements[first..]
    }
}

impl Session {
    fn follow(&mut self, sent: &Sent, server: Server) {
        self.in_transaction = match sent.command {
            Command::Begin => true,
            Command::Commit { chain } | Command::Rollback { chain } => chain,
            Command::SetAutocommit(is_on) => {
                let was_on = std::mem::replace(&mut self.autocommit, is_on);
                self.in_transaction && (was_on || !is_on)
            }
            Command::PrepareTransaction => false,
            _ if server.is_postgres() => self.in_transaction,
            // MySQL commits before these.
            Command::Ddl
            | Command::DatabaseDdl
            | Command::Truncate
            | Command::Grant
            | Command::Lock => false,
            Command::Savepoint(_) => self.in_transaction || !self.autocommit,
            _ => {
                self.in_transaction
                    || !self.autocommit && matches!(sent.role(), Role::Read | Role::Write)
            }
        };
    }
}

/// The microseconds since 1970 of the time that this text starts with, or 0. A zone that has a name and no
/// number is taken for UTC.
pub(super) fn time_in(text: &str) -> i64 {
    let mut words = text.split_whitespace();
    let first = words.next().unwrap_or_default();
    let time = if first.contains('T') {
        first.to_owned()
    } else {
        format!("{first} {}", words.next().unwrap_or_default())
    };
    WrittenTime::parse(&time).map_or(0, |time| time.utc().duration_since(EPOCH).as_micros() as i64)
}

//! The proxy for MySQL and MariaDB.
//!
//! ```text
//! login     the application's to the proxy, and the proxy's to the server
//! tracker   from packets to statements, with `binary` for the values of prepared ones
//! reader    the proxy's own reads
//! ```

mod binary;
mod login;
mod packet;
mod reader;
mod tracker;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::Mutex;

use mysql_common::constants::Command;
use mysql_common::io::ParseBuf;
use packet::{framed, measure, open, string};
pub use reader::Observer;
use reader::OtherConnection;
use simdb_models::capture::{Connection, Outcome};
use simdb_models::profile::Server;
use simdb_models::target::Level;
use tracker::{Event, QUERY, RESET, Tracker};

use super::effect;
use super::frames::{Frames, each, relay};
use super::gateway::{Gateway, Greeting, set_login_timeout};
use super::view::locked;
use super::watcher::Watcher;
use crate::server::variable_names;
use crate::wire::{Address, Failure, Socket, without_delay};
use crate::workspace::identify_mysql;

const CHANGE_USER: u8 = Command::COM_CHANGE_USER as u8;

const NO_OTHER_USER: &[u8] =
    b"SIGNAL SQLSTATE '08004' SET MESSAGE_TEXT = 'simdb capture cannot change to another user or database'";

/// What a session starts with, and no profile reads. MariaDB 10.11 has only the second name for the level.
const SETTINGS: &str = "'transaction_isolation', 'tx_isolation', 'autocommit', 'time_zone', 'innodb_lock_wait_timeout', 'lock_wait_timeout'";

pub fn greet(address: &Address) -> Result<Greeting, Failure> {
    let facts =
        Observer::default().texts(address, "SELECT version(), @@read_only + 0")?.concat().concat();
    let (engine, version) = identify_mysql(facts.first().map_or("", String::as_str));
    Ok(Greeting { engine, version, is_read_only: facts.get(1).is_some_and(|it| it == "1") })
}

/// Serves one connection of the application's until it ends.
pub fn serve(gateway: &Gateway, observer: &Observer, stream: TcpStream) -> io::Result<()> {
    set_login_timeout(&stream, false)?;
    let mut client = Frames::new(without_delay(stream.try_clone()?)?, measure);
    let Some(session) = login::log_in(gateway, &mut client) else { return Ok(()) };
    set_login_timeout(&stream, true)?;
    let recording = &gateway.recording;
    let database = String::from_utf8_lossy(&session.wishes.database).into_owned();
    let connection =
        Connection { id: session.id.into(), database, ..new_session(gateway, observer) };
    let line = Mutex::new(Line {
        gateway,
        observer,
        tracker: Tracker::new(recording.server, session.wishes.capabilities, recording.max_rows),
        watcher: Watcher::open(recording, connection.clone()),
        connection,
        holds_tables: false,
    });
    client.socket.write_all(&session.welcome)?;
    let upward = |batch: &[u8], server: &mut dyn Socket| {
        let replacement = locked(&line).on_requests(batch);
        server.write_all(replacement.as_deref().unwrap_or(batch))
    };
    let downward = |batch: Option<&[u8]>, client: &mut dyn Socket| {
        locked(&line).on_responses(batch);
        client.write_all(batch.unwrap_or_default())
    };
    relay((client, Frames::new(session.server, measure)), upward, downward)
}

/// A session starts with the server's global values. Each table names its own collation.
fn new_session(gateway: &Gateway, observer: &Observer) -> Connection {
    let names = variable_names(gateway.recording.server);
    let sql = format!(
        "SHOW GLOBAL VARIABLES WHERE variable_name IN ({names}, {SETTINGS}) AND variable_name <> 'collation_server'"
    );
    let rows = observer.texts(&gateway.address, &sql).unwrap_or_else(|why| {
        locked(&gateway.recording.journal)
            .add_gap(format!("the server's settings could not be read: {why}"));
        Vec::new()
    });
    let pairs = rows
        .concat()
        .into_iter()
        .filter_map(|row| <[String; 2]>::try_from(row).ok().map(Into::into));
    let is_setting = |(name, _): &(String, String)| SETTINGS.contains(&format!("'{name}'"));
    let (mut settings, variables): (BTreeMap<_, _>, _) = pairs.partition(is_setting);
    let level = settings.remove("transaction_isolation").or(settings.remove("tx_isolation"));
    Connection {
        isolation: level.and_then(|it| Level::parse(&it).ok()),
        variables,
        settings,
        ..Connection::default()
    }
}

struct Line<'l> {
    gateway: &'l Gateway,
    observer: &'l Observer,
    tracker: Tracker,
    watcher: Watcher,
    /// As it started.
    connection: Connection,
    /// LOCK TABLES keeps readers out until UNLOCK TABLES or the next BEGIN.
    holds_tables: bool,
}

impl Line<'_> {
    /// Gives what to send in place of these packets, if they cannot pass as they are.
    fn on_requests(&mut self, batch: &[u8]) -> Option<Vec<u8>> {
        let (was_idle, mut coming) = (self.tracker.is_idle(), Vec::new());
        let replacement = self.in_place_of_login(batch);
        for packets in each(replacement.as_deref().unwrap_or(batch), measure) {
            self.tracker.on_request(&open(packets).1, &mut coming);
        }
        if was_idle && self.watcher.must_read_rows(&coming) {
            let database = self.watcher.database().to_owned();
            self.watcher.read_rows(&mut OtherConnection {
                observer: self.observer,
                address: &self.gateway.address,
                database,
            });
        }
        if coming.iter().any(|sent| effect::excludes_readers(sent, Server::Mysql)) {
            self.watcher.exclude_readers();
        }
        replacement
    }

    /// Pools log in again to reset a session. The server does not know the application's password, so it
    /// is asked for the reset alone.
    fn in_place_of_login(&self, batch: &[u8]) -> Option<Vec<u8>> {
        let [_, _, _, 0, CHANGE_USER, login @ ..] = batch else { return None };
        let mut fields = ParseBuf(login);
        let (user, _proof, database) =
            (string(&mut fields), fields.checked_eat_u8_str(), string(&mut fields));
        let is_same = user == self.gateway.address.user.as_bytes()
            && database == self.watcher.database().as_bytes();
        let command = if is_same { vec![RESET] } else { [&[QUERY], NO_OTHER_USER].concat() };
        (!self.tracker.is_sending_file()).then(|| framed(0, &command))
    }

    /// There are no packets once the server has gone.
    fn on_responses(&mut self, batch: Option<&[u8]>) {
        let Some(batch) = batch else {
            self.tracker.on_close();
            return self.record();
        };
        if each(batch, measure).filter(|it| self.tracker.on_response(&open(it).1).is_none()).count()
            > 0
        {
            self.gateway.recording.lose_track();
        }
        self.record();
    }

    fn record(&mut self) {
        for event in std::mem::take(&mut self.tracker.events) {
            match event {
                Event::Ended(ended) => {
                    let ended = *ended;
                    match ended.sent.verb() {
                        "lock" => {
                            self.holds_tables =
                                matches!(ended.outcome, Outcome::Ok(_)) && ended.sent.has("write")
                        }
                        "unlock" | "begin" | "start" => self.holds_tables = false,
                        _ => {}
                    }
                    self.watcher.record(ended);
                }
                Event::Uses(database) => self.watcher.use_database(&database),
                Event::Reset => {
                    let database = self.watcher.database().to_owned();
                    self.watcher = Watcher::open(
                        &self.gateway.recording,
                        Connection { database, ..self.connection.clone() },
                    );
                    self.holds_tables = false;
                }
            }
        }
        if self.tracker.is_idle() && !self.holds_tables {
            self.watcher.admit_readers();
        }
    }
}

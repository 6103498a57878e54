//! The proxy for PostgreSQL.
//!
//! ```text
//! upstream   the proxy's own login
//! tracker    from messages to statements, with `binary` for their values
//! eyes       the proxy's own reads
//! ```

mod binary;
mod eyes;
mod message;
mod tracker;
mod upstream;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use eyes::{OwnConnection, Reply};
use message::{Body, fatal, measure, open, tagged, text_row, untagged};
use simdb_models::capture::Connection;
use simdb_models::profile::Server;
use simdb_models::script::Role;
use simdb_models::target::Level;
use simdb_scenarios::sent::Sent;
use tracker::Tracker;
use upstream::{ASK_FOR_GSS, ASK_FOR_TLS, CANCEL, SEND_PASSWORD, Upstream};

use super::door::{Door, Greeting, set_patience};
use super::effect;
use super::frames::{Frames, each, relay};
use super::view::{Recording, locked};
use super::watcher::Watcher;
use crate::server::{LOCALE, variable_names};
use crate::wire::{Address, Failure, Socket, without_delay};

const VERSION_3: u32 = 3 << 16;

/// The database does not exist.
const NO_DATABASE: &str = "3D000";

/// What a session starts with, and no profile reads.
const SETTINGS: &str = "'timezone', 'datestyle', 'intervalstyle', 'search_path', 'lock_timeout', \
    'statement_timeout', 'idle_in_transaction_session_timeout', 'default_transaction_read_only', \
    'default_transaction_isolation'";

/// The open sessions, by the key with which a statement of theirs is cancelled. Each has a lock that is
/// held while the proxy keeps a statement back, so that a cancel hits that and not the proxy's read.
pub type Sessions = Mutex<HashMap<Vec<u8>, Arc<Mutex<()>>>>;

/// Logs in once. The URL's database may be one that the application is about to create.
pub fn greet(address: &Address) -> Result<Greeting, Failure> {
    let log_in = |database: &str| {
        let pairs = format!("user\0{}\0database\0{database}\0\0", address.user);
        upstream::log_in(address, &untagged(&[&VERSION_3.to_be_bytes(), pairs.as_bytes()]))
    };
    let mut session = match log_in(&address.database) {
        Err(why) if matches!(&why, Failure::Sql { code, .. } if code == NO_DATABASE) => {
            log_in("postgres").or_else(|_| log_in("template1")).or(Err(why))?
        }
        session => session?,
    };
    let sql = "SELECT 'version', version() UNION ALL SELECT 'read only', current_setting('transaction_read_only')";
    let mut facts = ask(&mut session, sql)?;
    session.frames.socket.write_all(&tagged(b'X', &[]))?;
    let version = facts.remove("version").unwrap_or_default();
    let version = version.split([' ', ',']).take(2).collect::<Vec<_>>().join(" ");
    let is_read_only = facts.get("read only").is_some_and(|it| it == "on");
    Ok(Greeting { engine: Server::Postgres, version, is_read_only })
}

/// Runs a query for names and values, on a session that the application does not have yet.
fn ask(session: &mut Upstream, sql: &str) -> Result<BTreeMap<String, String>, Failure> {
    session.frames.socket.write_all(&tagged(b'Q', &[sql.as_bytes(), &[0]]))?;
    let mut reply = Reply::default();
    while let message = session.frames.one()?
        && message[0] != b'Z'
    {
        reply.take(message);
    }
    let rows = reply.results().map_err(Failure::Lost)?.into_iter().flat_map(|rows| rows.kept);
    let pair = |row: Vec<u8>| {
        let mut cells = text_row(&row).into_iter();
        cells.next()?.zip(cells.next()?)
    };
    Ok(rows.filter_map(pair).collect())
}

/// Serves one connection of the application's until it ends.
pub fn serve(door: &Door, sessions: &Sessions, stream: TcpStream) -> io::Result<()> {
    set_patience(&stream, false)?;
    let mut client = Frames::new(without_delay(stream.try_clone()?)?, message::measure_untagged);
    let startup = loop {
        let first = client.one()?.to_vec();
        match Body::of(&first[4..]).int() {
            Some(ASK_FOR_TLS | ASK_FOR_GSS) => client.socket.write_all(b"N")?,
            Some(CANCEL) => return Ok(cancel(door, sessions, &first)),
            Some(_) => break first,
            None => return Ok(()),
        }
    };
    client.measure = measure;
    client.socket.write_all(&tagged(b'R', &[&SEND_PASSWORD.to_be_bytes()]))?;
    let password = open(client.one()?).1.string().unwrap_or_default().to_vec();
    let mut pairs = Body::of(&startup[8..]);
    let parameters: HashMap<_, _> = std::iter::from_fn(|| pairs.text().zip(pairs.text())).collect();
    let user = parameters.get("user").map_or("", String::as_str);
    if let Err(why) = door.admit(user.as_bytes(), &password, door.password.as_bytes()) {
        return client.socket.write_all(&fatal("28P01", &why));
    } else if parameters.contains_key("replication") {
        return client
            .socket
            .write_all(&fatal("0A000", "simdb capture does not relay replication"));
    }
    let database =
        parameters.get("database").filter(|it| !it.is_empty()).map_or(user, String::as_str);
    let (session, connection, key) = match open_session(&door.address, &startup, database) {
        Ok(opened) => opened,
        Err(Failure::Sql { code, message }) => {
            return client.socket.write_all(&fatal(&code, &message));
        }
        Err(Failure::Lost(why)) => return client.socket.write_all(&fatal("08006", &why)),
    };
    set_patience(&stream, true)?;
    let delay = locked(sessions).entry(key.clone()).or_default().clone();
    let served = client.socket.write_all(&session.welcome).and_then(|()| {
        let (outbox, replies) = mpsc::channel();
        let line = Line::new(&door.recording, connection, outbox);
        let mut sender = Sending {
            line: &line,
            replies,
            delay: &delay,
            may_serialize: line.starts_serializable,
        };
        relay(
            (client, session.frames),
            |batch, server| sender.pass(batch, server),
            |batch, client| line.pass_down(batch, client),
        )
    });
    locked(sessions).remove(&key);
    served
}

/// The key is a secret of its own, so this needs no password.
fn cancel(door: &Door, sessions: &Sessions, request: &[u8]) {
    let Some(delay) = locked(sessions).get(&request[8..]).cloned() else { return };
    drop(locked(&delay));
    upstream::cancel(&door.address, request).ok();
}

fn open_session(
    address: &Address,
    startup: &[u8],
    database: &str,
) -> Result<(Upstream, Connection, Vec<u8>), Failure> {
    let mut session = upstream::log_in(address, startup)?;
    let key = each(&session.welcome, measure).map(open).find(|(tag, _)| *tag == b'K');
    let key = key.map_or(Vec::new(), |(_, body)| body.rest().to_vec());
    let names = variable_names(Server::Postgres);
    let sql = format!(
        "SELECT name, current_setting(name, true) FROM unnest(ARRAY[{names}, {SETTINGS}]) AS name \
         WHERE name <> 'lc_collate' UNION ALL {LOCALE}"
    );
    let is_setting = |(name, _): &(String, String)| SETTINGS.contains(&format!("'{name}'"));
    let (mut settings, variables): (BTreeMap<_, _>, _) =
        ask(&mut session, &sql)?.into_iter().partition(is_setting);
    let isolation =
        settings.remove("default_transaction_isolation").and_then(|it| Level::parse(&it).ok());
    let id = Body::of(&key).int().unwrap_or_default().into();
    Ok((
        session,
        Connection { id, database: database.to_owned(), isolation, variables, settings },
        key,
    ))
}

/// What the two directions of a connection share.
struct Line<'r> {
    recording: &'r Recording,
    starts_serializable: bool,
    /// Never held while the server is waited for.
    traffic: Mutex<Traffic>,
    /// Held during the proxy's own reads. No statement ends then, so the other direction does not need it.
    watcher: Mutex<Watcher>,
}

struct Traffic {
    tracker: Tracker,
    /// While the proxy reads, what the server has said to that.
    own_reply: Option<Reply>,
    outbox: Option<Sender<Reply>>,
}

impl<'r> Line<'r> {
    fn new(
        recording: &'r Arc<Recording>,
        connection: Connection,
        outbox: Sender<Reply>,
    ) -> Line<'r> {
        let tracker = Tracker::new(recording.max_rows);
        Line {
            recording,
            starts_serializable: connection.isolation == Some(Level::Serializable),
            traffic: Mutex::new(Traffic { tracker, own_reply: None, outbox: Some(outbox) }),
            watcher: Mutex::new(Watcher::open(recording, connection)),
        }
    }

    /// Passes the server's messages on. There are none once it has gone.
    fn pass_down(&self, batch: Option<&[u8]>, client: &mut dyn Socket) -> io::Result<()> {
        let mut traffic = locked(&self.traffic);
        let Traffic { tracker, own_reply, outbox } = &mut *traffic;
        let Some(mut batch) = batch else {
            *outbox = None;
            if own_reply.is_none() {
                tracker.on_close();
                tracker.ended.drain(..).for_each(|ended| locked(&self.watcher).record(ended));
            }
            return Ok(());
        };
        let mut for_client = Vec::new();
        if let Some((reply, outbox)) = own_reply.as_mut().zip(outbox.as_ref()) {
            for message in each(batch, measure) {
                if message[0] == b'Z' {
                    outbox.send(std::mem::take(reply)).ok();
                } else if !reply.take(message) {
                    for_client.extend(message);
                }
            }
            batch = &for_client;
        } else {
            let unexpected = each(batch, measure).filter(|it| tracker.on_response(it).is_none());
            if unexpected.count() > 0 {
                self.recording.lose_track();
            }
            if !tracker.ended.is_empty() {
                let mut watcher = locked(&self.watcher);
                tracker.ended.drain(..).for_each(|ended| watcher.record(ended));
                if tracker.is_idle() {
                    watcher.admit_readers();
                }
            }
        }
        drop(traffic);
        client.write_all(batch)
    }
}

/// The direction from the application to the server.
struct Sending<'l> {
    line: &'l Line<'l>,
    replies: Receiver<Reply>,
    delay: &'l Mutex<()>,
    may_serialize: bool,
}

impl Sending<'_> {
    fn pass(&mut self, batch: &[u8], server: &mut dyn Socket) -> io::Result<()> {
        let _delay = locked(self.delay);
        let (mut traffic, mut coming) = (locked(&self.line.traffic), Vec::new());
        let (was_idle, status) = (traffic.tracker.is_idle(), traffic.tracker.status);
        for message in each(batch, measure) {
            traffic.tracker.on_request(message, &mut coming);
        }
        drop(traffic);
        self.may_serialize |=
            coming.iter().any(|it| it.sql.to_ascii_lowercase().contains("serializable"));
        let mut watcher = locked(&self.line.watcher);
        if was_idle {
            watcher.admit_readers();
            self.look(&mut watcher, &coming, status, server);
        }
        if coming.iter().any(|sent| effect::excludes_readers(sent, Server::Postgres)) {
            watcher.exclude_readers();
        }
        drop(watcher);
        server.write_all(batch)
    }

    /// A read in a SERIALIZABLE transaction leaves predicate locks, which no rollback to a savepoint
    /// frees. So the rows that such a transaction starts from are read before its BEGIN.
    fn look(&self, watcher: &mut Watcher, coming: &[Sent], status: u8, server: &mut dyn Socket) {
        let begins = coming.iter().any(|sent| sent.role == Role::Begin);
        let must_look = match status {
            b'I' if begins && self.may_serialize => watcher.has_forgotten(),
            b'I' => watcher.must_look(coming),
            // A SET TRANSACTION must come before the snapshot is taken.
            b'T' => {
                watcher.must_look(coming)
                    && (watcher.has_used_rows() || coming.first().is_some_and(effect::is_on_rows))
            }
            _ => false,
        };
        if must_look {
            let mut eyes =
                OwnConnection { server, replies: &self.replies, in_transaction: status == b'T' };
            locked(&self.line.traffic).own_reply = Some(Reply::default());
            if !(eyes.in_transaction && self.may_serialize && eyes.is_serializable()) {
                watcher.look(&mut eyes);
            }
            locked(&self.line.traffic).own_reply = None;
        }
    }
}

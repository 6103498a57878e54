//! The proxy for PostgreSQL.
//!
//! ```text
//! upstream   the proxy's own login
//! line       a session's two directions, and when the proxy may read in between
//! tracker    from messages to statements, with `binary` for their values
//! reader     the proxy's own reads
//! ```

mod binary;
mod line;
mod message;
mod reader;
mod tracker;
mod upstream;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use message::{Body, fatal, measure, open, tagged, text_row, untagged};
use reader::Reply;
use simdb_models::capture::Connection;
use simdb_models::profile::Server;
use simdb_models::target::Level;
use upstream::{ASK_FOR_GSS, ASK_FOR_TLS, CANCEL, SEND_PASSWORD, Upstream};

use super::frames::{Frames, each};
use super::gateway::{Gateway, Greeting, set_login_timeout};
use super::view::locked;
use crate::server::{LOCALE, variable_names};
use crate::wire::{Address, Failure, without_delay};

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
    let reply = Reply::read(&mut session.frames)?;
    let rows = reply.results().map_err(Failure::Lost)?.into_iter().flat_map(|rows| rows.kept);
    let pair = |row: Vec<u8>| {
        let mut cells = text_row(&row).into_iter();
        cells.next()?.zip(cells.next()?)
    };
    Ok(rows.filter_map(pair).collect())
}

/// Serves one connection of the application's until it ends.
pub fn serve(gateway: &Gateway, sessions: &Sessions, stream: TcpStream) -> io::Result<()> {
    set_login_timeout(&stream, false)?;
    let mut client = Frames::new(without_delay(stream.try_clone()?)?, message::measure_untagged);
    let startup = loop {
        let first = client.one()?.to_vec();
        match Body::of(&first[4..]).int() {
            Some(ASK_FOR_TLS | ASK_FOR_GSS) => client.socket.write_all(b"N")?,
            Some(CANCEL) => {
                cancel(gateway, sessions, &first);
                return Ok(());
            }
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
    if let Err(why) = gateway.admit(user.as_bytes(), &password, gateway.password.as_bytes()) {
        return client.socket.write_all(&fatal("28P01", &why));
    } else if parameters.contains_key("replication") {
        return client
            .socket
            .write_all(&fatal("0A000", "simdb capture does not relay replication"));
    }
    let database =
        parameters.get("database").filter(|it| !it.is_empty()).map_or(user, String::as_str);
    let (session, connection, key) = match open_session(&gateway.address, &startup, database) {
        Ok(opened) => opened,
        Err(Failure::Sql { code, message }) => {
            return client.socket.write_all(&fatal(&code, &message));
        }
        Err(Failure::Lost(why)) => return client.socket.write_all(&fatal("08006", &why)),
    };
    set_login_timeout(&stream, true)?;
    let delay = locked(sessions).entry(key.clone()).or_default().clone();
    let served = client.socket.write_all(&session.welcome).and_then(|()| {
        line::relay(gateway, (client, session.frames), connection, &startup, &delay)
    });
    locked(sessions).remove(&key);
    served
}

/// The key is a secret of its own, so this needs no password.
fn cancel(gateway: &Gateway, sessions: &Sessions, request: &[u8]) {
    let Some(delay) = locked(sessions).get(&request[8..]).cloned() else { return };
    drop(locked(&delay));
    upstream::cancel(&gateway.address, request).ok();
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

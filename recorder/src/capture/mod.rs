//! Records an application's run, through a proxy on loopback.
//!
//! ```text
//! application ── gateway ── postgres, mysql ── server   bytes pass unchanged, and a copy is decoded
//!                              │
//!                           watcher ── journal           one connection's statements, into the file
//!                              │
//!                    effect, catalog, view               which tables must be read again
//! ```
//! The proxy logs in by itself. A login that it merely relayed would fail on TLS, which binds SCRAM to
//! the connection that it runs on.

mod catalog;
mod effect;
mod frames;
mod gateway;
mod journal;
mod mysql;
mod postgres;
mod view;
mod watcher;

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use gateway::{Gateway, Greeting};
use journal::Journal;
pub use journal::{Summary, check_private_folder, make_private};
use simdb_models::capture::file::{FORMAT, Record};
use simdb_models::diagnostic::Diagnostic;
use view::{Recording, locked};

use crate::wire::{Address, Environment, Protocol};

/// The most rows that are kept of a table or of a result, unless the user says otherwise.
pub const MAX_ROWS: usize = 1000;

/// How long the server may take over the first login.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the connections of an application that has ended are given to close.
const GRACE: Duration = Duration::from_millis(500);

/// A proxy that is recording.
pub struct Proxy {
    gateway: Arc<Gateway>,
    own: SocketAddr,
    variables: Vec<(&'static str, String)>,
    is_closed: Arc<AtomicBool>,
    /// Each open connection has a clone.
    connections: Arc<()>,
}

impl Proxy {
    /// Makes sure of the login, starts a capture in `folder`, and listens on `port`, or any if that is 0.
    pub fn start(
        url: &str,
        folder: &Path,
        port: u16,
        max_rows: usize,
    ) -> Result<Proxy, Diagnostic> {
        let environment = Environment::of_process();
        let (address, Greeting { engine, version, .. }) = first_that_serves(url, &environment)?;
        let cannot_listen =
            |why| Diagnostic::environment(format!("cannot listen on port {port}: {why}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(cannot_listen)?;
        let (own, password) =
            (listener.local_addr().map_err(cannot_listen)?, Gateway::draw_password()?);
        let mut journal = Journal::create(folder)?;
        journal.write(&Record::Capture { format: FORMAT, engine, version });
        let (journal, databases) = (Mutex::new(journal), Mutex::default());
        let recording = Arc::new(Recording { server: engine, max_rows, journal, databases });
        let proxy = Proxy {
            variables: address.redirected(url, &environment, own, &password),
            gateway: Arc::new(Gateway { address, password, recording }),
            own,
            is_closed: Arc::default(),
            connections: Arc::default(),
        };
        proxy.accept_on(listener);
        Ok(proxy)
    }

    fn accept_on(&self, listener: TcpListener) {
        let (gateway, is_closed) = (self.gateway.clone(), self.is_closed.clone());
        let connections = Arc::downgrade(&self.connections);
        let (sessions, observer) =
            (Arc::<postgres::Sessions>::default(), Arc::<mysql::Observer>::default());
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !is_closed.load(Ordering::Relaxed)) {
                let Ok(client) = client else {
                    // Out of file descriptors, most likely.
                    thread::sleep(Duration::from_millis(10));
                    continue;
                };
                let (gateway, sessions, observer) =
                    (gateway.clone(), sessions.clone(), observer.clone());
                let open = connections.upgrade();
                // A connection that fails has been closed, which is how the application learns of it.
                let serve = move || {
                    let _open = open;
                    match gateway.address.protocol {
                        Protocol::Postgres => postgres::serve(&gateway, &sessions, client),
                        Protocol::Mysql => mysql::serve(&gateway, &observer, client),
                    }
                };
                thread::Builder::new().spawn(serve).ok();
            }
        });
    }

    /// The variables that lead an application here. The first is `DATABASE_URL`.
    pub fn variables(&self) -> &[(&'static str, String)] {
        &self.variables
    }

    /// Stops listening, and ends the file.
    pub fn finish(self) -> Summary {
        self.is_closed.store(true, Ordering::Relaxed);
        // That wakes the listener.
        TcpStream::connect(self.own).ok();
        let start = Instant::now();
        while Arc::strong_count(&self.connections) > 1 && start.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(2));
        }
        locked(&self.gateway.recording.journal).finish()
    }
}

/// Of several hosts, the first that takes writes, or else the last.
fn first_that_serves(
    url: &str,
    environment: &Environment,
) -> Result<(Address, Greeting), Diagnostic> {
    let mut addresses = Address::resolve(url, environment)?;
    let last = addresses.pop().expect("there is at least one address");
    let writable = addresses.into_iter().flat_map(greet).find(|(_, server)| !server.is_read_only);
    writable.map_or_else(|| greet(last), Ok)
}

fn greet(address: Address) -> Result<(Address, Greeting), Diagnostic> {
    let ((outbox, inbox), copy) = (mpsc::channel(), address.clone());
    thread::spawn(move || {
        let greeting = match copy.protocol {
            Protocol::Postgres => postgres::greet(&copy),
            Protocol::Mysql => mysql::greet(&copy),
        };
        outbox.send(greeting.map_err(|why| why.to_string())).ok();
    });
    match inbox.recv_timeout(LOGIN_TIMEOUT).unwrap_or_else(|_| Err("it does not answer".into())) {
        Ok(greeting) => Ok((address, greeting)),
        Err(why) => Err(address.unreachable(&why)),
    }
}

//! Relays one session that is logged in, and fits the proxy's own reads between the application's.

use std::io;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};

use simdb_models::capture::Connection;
use simdb_models::profile::Server;
use simdb_models::script::Role;
use simdb_models::target::Level;
use simdb_scenarios::sent::Sent;

use super::message::{measure, tagged};
use super::reader::{Reader, Reply};
use super::tracker::Tracker;
use super::upstream;
use crate::capture::effect;
use crate::capture::frames::{self, Frames, each};
use crate::capture::gateway::Gateway;
use crate::capture::view::locked;
use crate::capture::watcher::Watcher;
use crate::wire::Socket;

/// `delay` is held while a statement is kept back.
pub fn relay(
    gateway: &Gateway,
    ends: (Frames, Frames),
    connection: Connection,
    startup: &[u8],
    delay: &Mutex<()>,
) -> io::Result<()> {
    let ((outbox, replies), tracker) = (mpsc::channel(), Tracker::new(gateway.recording.max_rows));
    let may_serialize = connection.isolation == Some(Level::Serializable);
    let line = Line {
        gateway,
        traffic: Mutex::new(Traffic { tracker, own_reply: None, outbox: Some(outbox) }),
        watcher: Mutex::new(Watcher::open(&gateway.recording, connection)),
    };
    let mut sending = Sending { line: &line, replies, delay, startup, may_serialize };
    frames::relay(
        ends,
        |batch, server| sending.pass(batch, server),
        |batch, client| line.pass_down(batch, client),
    )
}

/// What the two directions of a connection share.
struct Line<'r> {
    gateway: &'r Gateway,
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

impl Line<'_> {
    /// Passes the server's messages on. There are none once it has gone.
    fn pass_down(&self, batch: Option<&[u8]>, client: &mut dyn Socket) -> io::Result<()> {
        let mut traffic = locked(&self.traffic);
        let Traffic { tracker, own_reply, outbox } = &mut *traffic;
        let Some(mut batch) = batch else {
            *outbox = None;
            if own_reply.is_none() {
                tracker.on_close();
            }
            // The other direction may be about to read, with the watcher in hand.
            let ended = std::mem::take(&mut tracker.ended);
            drop(traffic);
            ended.into_iter().for_each(|ended| locked(&self.watcher).record(ended));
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
                self.gateway.recording.lose_track();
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
    /// What the application logged in with.
    startup: &'l [u8],
    /// Whether anything on this connection has named that level.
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
            self.read_rows(&mut watcher, &coming, status, server);
        }
        if coming.iter().any(|sent| effect::excludes_readers(sent, Server::Postgres)) {
            watcher.exclude_readers();
        }
        drop(watcher);
        server.write_all(batch)
    }

    /// A read in a SERIALIZABLE transaction leaves predicate locks, which no rollback to a savepoint
    /// frees. So the rows that such a transaction starts from are read before its BEGIN or, if its
    /// level was not known by then, on another connection.
    fn read_rows(
        &self,
        watcher: &mut Watcher,
        coming: &[Sent],
        status: u8,
        server: &mut dyn Socket,
    ) {
        let begins = coming.iter().any(|sent| sent.role() == Role::Begin);
        let must_read_rows = match status {
            b'I' if begins && self.may_serialize => watcher.has_forgotten(),
            b'I' => watcher.must_read_rows(coming),
            // A SET TRANSACTION must come before the snapshot is taken.
            b'T' => {
                watcher.must_read_rows(coming)
                    && (watcher.has_used_rows() || coming.first().is_some_and(effect::is_on_rows))
            }
            _ => false,
        };
        if !must_read_rows {
            return;
        }
        let receive = &mut || self.replies.recv().ok();
        let mut reader = Reader { server, receive, in_transaction: status == b'T' };
        locked(&self.line.traffic).own_reply = Some(Reply::default());
        if !(reader.in_transaction && self.may_serialize && reader.is_serializable()) {
            watcher.read_rows(&mut reader);
        } else if !watcher.has_used_rows() {
            self.look_from_outside(watcher);
        }
        locked(&self.line.traffic).own_reply = None;
    }

    fn look_from_outside(&self, watcher: &mut Watcher) -> Option<()> {
        let mut frames = upstream::log_in(&self.line.gateway.address, self.startup).ok()?.frames;
        frames.limit = usize::MAX;
        let (server, receive) =
            (&mut *frames.socket.twin().ok()?, &mut || Reply::read(&mut frames).ok());
        watcher.read_rows(&mut Reader { server, receive, in_transaction: false });
        server.write_all(&tagged(b'X', &[])).ok()
    }
}

//! A server that is not there, goes away or falls silent; a step that hangs; an interrupt.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use simdb_models::target::Level;
use simdb_recorder::{Error, Options, Recorder};

use crate::servers::{Live, assert_deadlock, on_each_server};

fn impatient() -> Options {
    Options { timeout: Duration::from_secs(3), ..Options::default() }
}

/// A client that holds a lock, one that waits for it, and a statement that takes ten minutes.
fn record_sleeper(live: &Live, recorder: &mut Recorder) -> Error {
    let script = live.script(&format!(
        "
        CREATE TABLE t (id int PRIMARY KEY);
        ---
        a: BEGIN
        a: INSERT INTO t VALUES (1)
        b: INSERT INTO t VALUES (1)
        a: SELECT {}(600)",
        live.either("pg_sleep", "sleep")
    ));
    recorder.record(&script, Level::ReadCommitted, &[]).unwrap_err()
}

/// A URL that leads to the server through a relay, which calls `cue` when the sleeper passes and
/// passes nothing more if that says so. It tells the recorder of a closed connection only with
/// `hang_up`.
fn relayed(live: &Live, hang_up: bool, cue: impl Fn() -> bool + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (mut url, port) = (live.url.clone(), live.url.port().unwrap());
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    url.set_query(Some("sslmode=disable"));
    let broken = Arc::new(AtomicBool::new(false));
    let relay = move |client: &TcpStream, server: &TcpStream, upstream: bool| {
        let (mut from, mut to) = if upstream { (client, server) } else { (server, client) };
        let mut buffer = [0; 8192];
        to.set_nodelay(true).ok();
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if buffer[..length].windows(5).any(|bytes| bytes == b"(600)") {
                broken.fetch_or(cue(), Ordering::Relaxed);
            }
            if broken.load(Ordering::Relaxed) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        server.shutdown(Shutdown::Both).ok();
        if hang_up {
            client.shutdown(Shutdown::Both).ok();
        }
    };
    thread::spawn(move || {
        let mut kept_open = Vec::new();
        for client in listener.incoming().flatten() {
            let pair = Arc::new((client, TcpStream::connect(("127.0.0.1", port)).unwrap()));
            for upstream in [true, false] {
                let (relay, pair) = (relay.clone(), pair.clone());
                thread::spawn(move || relay(&pair.0, &pair.1, upstream));
            }
            kept_open.push(pair);
        }
    });
    url.into()
}

#[test]
fn a_server_that_says_nothing_is_an_error() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    for scheme in ["postgres", "mysql"] {
        let url = format!("{scheme}://ann:hunter2@{}", mute.local_addr().unwrap());
        let options = Options { timeout: Duration::from_millis(100), ..Options::default() };
        let message = Recorder::connect(&url, options).err().unwrap().to_string();
        assert!(message.contains("does not answer") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
#[ignore = "needs real servers"]
fn a_step_that_hangs_is_named_and_ended() {
    on_each_server(|live| {
        let mut recorder = Recorder::connect(live.url.as_str(), impatient()).unwrap();
        let message = record_sleeper(live, &mut recorder).to_string();
        assert!(
            message.starts_with("test.sql:7:") && message.contains("neither finished"),
            "{message}"
        );
        assert_deadlock(live, &mut recorder);
        recorder.close().unwrap();
    });
}

#[test]
#[ignore = "needs real servers"]
fn an_interrupt_ends_the_run_and_removes_the_scratch_schema() {
    on_each_server(|live| {
        let options = Options::default();
        let flag = options.interrupt.clone();
        let url = relayed(live, true, move || flag.swap(true, Ordering::Relaxed));
        let mut recorder = Recorder::connect(&url, options).unwrap();
        assert_eq!(record_sleeper(live, &mut recorder), Error::Interrupted);
        recorder.close().unwrap();
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_server_that_vanishes_is_reported_with_what_is_left_on_it() {
    on_each_server(|live| {
        for (hang_up, symptom) in [(true, "was lost"), (false, "stopped answering")] {
            let mut recorder =
                Recorder::connect(&relayed(live, hang_up, || true), impatient()).unwrap();
            let message = record_sleeper(live, &mut recorder).to_string();
            assert!(message.contains(symptom), "{message}");
            let advice = recorder.close().unwrap_err().into_diagnostic().help.unwrap();
            live.admin(&advice[advice.find("DROP").unwrap()..]);
        }
    });
}

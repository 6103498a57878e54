//! A connection on a thread of its own.
//!
//! The drivers block, a statement may wait for ever, and a server may fall silent. So the recorder
//! never calls a driver itself: it hands a job to the session's thread, and stays free to look at
//! the clock, the interrupt flag and the other sessions.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Fault;
use simdb_models::trace::TextRow;

use super::proxy::Proxy;
use super::{Address, Answer, Connection, Failure, Protocol};
use crate::Error;

/// How soon an interrupt is noticed.
const TICK: Duration = Duration::from_millis(25);

/// All that it takes to open a session.
#[derive(Clone)]
pub struct Login {
    pub address: Address,
    /// The name of the scratch schema. PostgreSQL sessions take it as their application name too.
    pub scratch: String,
    /// How long the server may take over a statement of the recorder's own.
    pub timeout: Duration,
    /// Settings that a PostgreSQL session starts with, and that RESET goes back to.
    pub startup: Vec<(&'static str, &'static str)>,
    /// Statements that each new session runs first.
    pub preamble: Vec<String>,
}

impl Login {
    pub fn new(address: Address, scratch: String, timeout: Duration) -> Login {
        let startup = vec![("standard_conforming_strings", "on")];
        Login { address, scratch, timeout, startup, preamble: Vec::new() }
    }
}

/// SQL for a session's thread to run.
#[derive(Default)]
pub struct Job {
    pub sql: String,
    /// Reset the session first.
    pub reset: bool,
    /// Also give the result as literals.
    pub literals: bool,
}

type Reply = Result<Answer, Failure>;

/// The recorder's end of one connection. It has at most one job running.
pub struct Session {
    /// The server's number for the connection, by which its lock tables name it.
    pub id: u64,
    jobs: Sender<(Job, Thread)>,
    replies: Receiver<Reply>,
    proxy: Option<Proxy>,
    lock_report: LockReport,
    timeout: Duration,
}

/// The last thing that PostgreSQL told a session about a wait for a lock.
#[derive(Clone, Default)]
pub struct LockReport(Arc<Mutex<String>>);

impl LockReport {
    pub fn set(&self, message: &str) {
        message.clone_into(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

impl Session {
    /// Connects and logs in. A session that is `cuttable` goes through a proxy, so that
    /// [`Session::cut`] can break it.
    pub fn open(login: &Login, cuttable: bool) -> Result<Session, Error> {
        let (jobs, inbox) = mpsc::channel();
        let (outbox, replies) = mpsc::channel();
        let (proxy, lock_report) = (cuttable.then(Proxy::default), LockReport::default());
        let worker =
            Worker { login: login.clone(), proxy: proxy.clone(), report: lock_report.clone() };
        thread::spawn(move || worker.serve(&inbox, &outbox));
        let mut session =
            Session { id: 0, jobs, replies, proxy, lock_report, timeout: login.timeout };
        session.send(Job::new(match login.address.protocol {
            Protocol::Postgres => "SELECT pg_backend_pid()",
            // LIMIT overrides `sql_select_limit`.
            Protocol::Mysql => "SELECT CONNECTION_ID() LIMIT 1",
        }));
        let unreachable =
            |why: &dyn std::fmt::Display| Error::Server(login.address.unreachable(why));
        let answer =
            session.wait(login.timeout, None).ok_or_else(|| unreachable(&"it does not answer"))?;
        if let Err(Failure::Lost(why)) = &answer
            && why.starts_with("unsupported startup parameter")
        {
            return Err(Error::pooler(&login.address, "it refuses the settings of a new session"));
        }
        let id =
            answer.map_err(|why| unreachable(&why))?.first_cell().and_then(|id| id.parse().ok());
        session.id = id.ok_or_else(|| unreachable(&"it does not number its sessions"))?;
        login.preamble.iter().try_for_each(|sql| session.query(sql).map(drop))?;
        Ok(session)
    }

    /// Starts a job. This thread is unparked when the reply is there.
    pub fn send(&self, job: Job) {
        self.lock_report.set("");
        // If the worker is gone, `poll` says so.
        self.jobs.send((job, thread::current())).ok();
    }

    /// The reply to the running job, if it has come.
    pub fn poll(&self) -> Option<Reply> {
        match self.replies.try_recv() {
            Ok(reply) => Some(reply),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Err(Failure::Lost("the driver failed".into()))),
        }
    }

    /// Waits for the reply to the running job. It gives `None` if time is up or the flag is set,
    /// and the session is then of no further use.
    pub fn wait(&self, limit: Duration, interrupt: Option<&AtomicBool>) -> Option<Reply> {
        let start = Instant::now();
        while start.elapsed() < limit && !interrupt.is_some_and(|flag| flag.load(Ordering::Relaxed))
        {
            if let Ok(reply) = self.replies.recv_timeout(TICK) {
                return Some(reply);
            }
            if let reply @ Some(_) = self.poll() {
                return reply;
            }
        }
        None
    }

    /// Waits for a job of the recorder's own, which the server may refuse but must answer within
    /// `patience` times the usual timeout.
    pub fn reply(&self, patience: u32) -> Result<Reply, Error> {
        match self.wait(self.timeout.saturating_mul(patience), None) {
            Some(Err(Failure::Lost(why))) => Err(Error::lost(&why)),
            Some(reply) => Ok(reply),
            None => Err(Error::Server(Diagnostic::environment("the server has stopped answering"))),
        }
    }

    /// Runs SQL of the recorder's own, which the server may refuse.
    pub fn attempt(&self, sql: &str) -> Result<Reply, Error> {
        self.send(Job::new(sql));
        self.reply(1)
    }

    /// Runs SQL of the recorder's own, which must succeed.
    pub fn query(&self, sql: &str) -> Result<Vec<TextRow>, Error> {
        Ok(self.attempt(sql)?.map_err(|why| Error::refused(sql, &why))?.rows.unwrap_or_default())
    }

    /// The first column of a query of the recorder's own, without its NULLs.
    pub fn column(&self, sql: &str) -> Result<Vec<String>, Error> {
        Ok(self.query(sql)?.into_iter().filter_map(|row| row.into_iter().next()?).collect())
    }

    /// The same, or nothing if the server lacks what the query names.
    pub fn optional_column(&self, sql: &str) -> Result<Vec<String>, Error> {
        self.column_unless_withheld(sql)?.map_err(|why| Error::refused(sql, &why))
    }

    /// The same, for a caller who has a safe way on when the server will not say.
    pub fn column_unless_withheld(&self, sql: &str) -> Result<Result<Vec<String>, Failure>, Error> {
        let rows = match self.attempt(sql)? {
            Ok(answer) => answer.rows.unwrap_or_default(),
            Err(why) if why.is_absence() => Vec::new(),
            Err(why) => return Ok(Err(why)),
        };
        Ok(Ok(rows.into_iter().filter_map(|row| row.into_iter().next()?).collect()))
    }

    /// The one value that a query of the recorder's own gives, or an empty string if it gives none.
    pub fn value(&self, sql: &str) -> Result<String, Error> {
        Ok(self.column(sql)?.pop().unwrap_or_default())
    }

    pub fn is_cuttable(&self) -> bool {
        self.proxy.is_some()
    }

    /// Makes the next statement lose its request or its reply.
    pub fn cut(&self, fault: Fault) {
        self.proxy.iter().for_each(|proxy| proxy.arm(fault));
    }

    pub fn lock_report(&self) -> String {
        self.lock_report.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Job {
    pub fn new(sql: impl Into<String>) -> Job {
        Job { sql: sql.into(), ..Job::default() }
    }
}

struct Worker {
    login: Login,
    proxy: Option<Proxy>,
    report: LockReport,
}

impl Worker {
    /// Ends, and closes the connection, when the session is dropped.
    fn serve(self, inbox: &Receiver<(Job, Thread)>, outbox: &Sender<Reply>) {
        let mut connection = self.connect();
        for (job, caller) in inbox {
            let reply = connection.as_mut().map_err(|why| why.clone()).and_then(|connection| {
                if job.reset {
                    connection.reset()?;
                }
                connection.run(&job.sql, job.literals)
            });
            outbox.send(reply).ok();
            caller.unpark();
        }
    }

    fn connect(self) -> Result<Box<dyn Connection>, Failure> {
        let address = &self.login.address;
        let route = || match &self.proxy {
            Some(proxy) => Ok(proxy.start(&address.endpoint)?),
            None => Ok(address.endpoint.clone()),
        };
        Ok(match address.protocol {
            Protocol::Postgres => {
                Box::new(super::postgres::connect(&self.login, route, &self.report)?)
            }
            Protocol::Mysql => Box::new(super::mysql::connect(address, &route()?)?),
        })
    }
}

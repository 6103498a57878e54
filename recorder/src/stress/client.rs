//! One client: it runs transactions until time is up, and connects again when it has to.
//!
//! | what goes wrong | the transaction | why |
//! | --- | --- | --- |
//! | anything before COMMIT | `:fail` | COMMIT is never sent |
//! | COMMIT meets a deadlock or a serialization failure | `:fail` | The server has rolled it back |
//! | COMMIT meets any other error, or no answer | `:info` | It may have committed, or may yet |

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use simdb_checker::history::Outcome;

use super::generate::MicroOp;
use super::journal::{Journal, is_conflict};
use super::table::Table;
use crate::Options;
use crate::wire::{Answer, Failure, Job, Login, Session};

/// How long a client waits before it tries to connect again.
const PAUSE: Duration = Duration::from_millis(100);

/// What all the clients of a run share.
pub struct Shared<'a, 'o> {
    pub table: &'a Table,
    pub login: &'a Login,
    pub options: &'a Options,
    pub clients: usize,
    pub deadline: Instant,
    pub journal: Mutex<Journal<'o>>,
    /// The table has lost its rows, so later reads would accuse the server falsely.
    pub is_emptied: AtomicBool,
}

impl<'o> Shared<'_, 'o> {
    pub fn serve(&self, mut process: usize, first: Session) {
        let mut session = Some(first);
        while Instant::now() < self.deadline
            && self.options.check_interrupt().is_ok()
            && !self.is_emptied.load(Ordering::Relaxed)
        {
            let Some(live) = &session else {
                session = self.reconnect();
                continue;
            };
            let Some(mut ops) = self.journal().invoke(process) else { return };
            let (outcome, error) = self.transaction(live, &mut ops);
            // If ROLLBACK fails the session must go, for on MySQL the next BEGIN would commit.
            let is_usable = match &error {
                None => true,
                Some(Failure::Sql { .. }) => self.ask(live, "ROLLBACK").is_ok(),
                Some(Failure::Lost(_)) => false,
            };
            self.journal().complete(process, &ops, outcome, error);
            session.take_if(|_| !is_usable);
            // A process runs one transaction at a time, and this one may still be running.
            if outcome == Outcome::Info {
                process += self.clients;
            }
        }
    }

    fn journal(&self) -> MutexGuard<'_, Journal<'o>> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reconnect(&self) -> Option<Session> {
        std::thread::sleep(PAUSE);
        let session = Session::open(self.login, false).ok()?;
        self.is_emptied.fetch_or(self.table.is_emptied(&session).ok()?, Ordering::Relaxed);
        Some(session)
    }

    fn transaction(&self, session: &Session, ops: &mut [MicroOp]) -> (Outcome, Option<Failure>) {
        if let Err(error) = self.statements(session, ops) {
            return (Outcome::Fail, Some(error));
        }
        match self.ask(session, "COMMIT") {
            Ok(_) => (Outcome::Ok, None),
            Err(error) if is_conflict(&error) => (Outcome::Fail, Some(error)),
            Err(error) => (Outcome::Info, Some(error)),
        }
    }

    fn statements(&self, session: &Session, ops: &mut [MicroOp]) -> Result<(), Failure> {
        self.ask(session, &self.table.begin())?;
        for op in ops {
            let answer = self.ask(session, &self.table.statement(op))?;
            if let MicroOp::Read { found, .. } = op {
                *found = answer.first_cell().map(str::to_owned);
            }
        }
        Ok(())
    }

    /// An interrupt lets the transactions under way end, so that none has an unknown outcome for it.
    fn ask(&self, session: &Session, sql: &str) -> Result<Answer, Failure> {
        session.send(Job::new(sql));
        let reply = session.wait(self.options.timeout, None);
        reply.unwrap_or_else(|| Err(Failure::Lost("the server did not answer in time".into())))
    }
}

//! What the server can do next, and one such move.
//!
//! ```text
//! Running ──▶ Committing ──▶ Done        a lone statement, or COMMIT
//!   │ ▲                       ▲
//!   └─┘ pauses or waits ──────┘          any other statement, and every error
//! ```

use std::time::Duration;

use simdb_models::error::Failure;
use simdb_models::event::{EventKind, Events, VictimReason};
use simdb_models::id::{ClientId, Origin};
use simdb_models::protocol::{Answer, Command, Reply, Request};
use simdb_models::sql::{Control, Statement, Timeout};

use super::executor::{Backend, Job, Logged};
use super::locks::{Diagnosis, LockRequest, WaitGraph};
use super::session::{Activity, Session, Wait};
use super::state::State;
use super::storage::Slot;
use super::{Postgres, errors, settings};
use crate::exec::Log;
use crate::footprint::{Thing, Touch, Use};
use crate::mechanism::{BRIEF_WAIT, Granularity, Mechanism, Move, MoveKind, Moves, Pace};

/// Each session that has work can run. A waiter on a cycle can make its deadlock check. At
/// statement granularity `deadlock_timeout` is taken to be longer than any work, so only the wait
/// that closed the cycle has its check still to come. At row granularity any waiter's check can
/// come at any time.
pub fn moves(state: &State, granularity: Granularity) -> Moves {
    let is_settled = !state.sessions.iter().any(|session| session.can_run());
    let next = |client: ClientId| {
        let session = state.sessions.of(client);
        if session.can_run() {
            return Some(Move { client, kind: MoveKind::Run });
        }
        let checks = match granularity {
            Granularity::Row => {
                session.wait.is_some() && WaitGraph::of(state).cycle_through(client).is_some()
            }
            Granularity::Statement => is_settled && session.must_check,
        };
        checks.then_some(Move { client, kind: MoveKind::CheckForDeadlock })
    };
    let mut moves = Moves::new();
    for next in state.sessions.clients().filter_map(next) {
        moves.push(next);
        if state.sessions.of(next.client).seeks_room {
            moves.push(Move { kind: MoveKind::RunOnFullPage, ..next });
        }
    }
    moves
}

/// The timeouts that can end the session's wait. Of two that are as long, the earlier began first.
pub fn running_timeouts(server: &Postgres, session: &Session) -> &'static [Timeout] {
    let is_commit = matches!(&session.activity,
        Activity::Running(Request { command: Command::Run(id), .. }, _)
            if matches!(server.program.statement(*id), Statement::Control(Control::Commit { .. })));
    match session.wait {
        // It is no wait for a lock. Source: `GetSafeSnapshot`.
        Some(Wait::SafeSnapshot) => &[Timeout::Transaction, Timeout::Statement],
        // The statement's timer is stopped before the deferred checks. Source: `finish_xact_command`.
        _ if is_commit => &[Timeout::Transaction, Timeout::Lock],
        _ => &[Timeout::Transaction, Timeout::Statement, Timeout::Lock],
    }
}

/// How long the session's wait may last.
pub fn wait_limit(server: &Postgres, session: &Session) -> Option<Duration> {
    session.settings.shortest(running_timeouts(server, session)).map(|(_, limit)| limit)
}

/// Whether the client could have its lock, were it not queued behind DDL that may wait for long.
pub fn is_stalled(server: &Postgres, state: &State, client: ClientId) -> bool {
    let Some(Wait::Lock(tag)) = state.sessions.of(client).wait else { return false };
    let Some(lock) = state.locks.get(tag) else { return false };
    // The queue as it would stand without the DDL, and those who would then have the lock.
    let (mut waiting, mut granted, mut is_behind_ddl) = (Vec::new(), Vec::new(), false);
    for request in &lock.queue {
        let session = state.sessions.of(request.client);
        let is_free = !lock.holders.iter().chain(&waiting).any(|other| other.blocks(request));
        if request.client == client {
            return is_free
                && is_behind_ddl
                && !granted.iter().any(|other: &LockRequest| other.blocks(request));
        } else if session.waits_to_alter {
            is_behind_ddl |= wait_limit(server, session).is_none_or(|limit| limit > BRIEF_WAIT);
        } else if is_free {
            granted.push(*request);
        } else {
            waiting.push(*request);
        }
    }
    false
}

/// What a paused statement learns as it goes on.
#[derive(Default)]
pub struct Resumption {
    /// The wait that it was in ends with this failure.
    pub interrupt: Option<Failure>,
    /// Whether its update finds room on the page, if that is what it paused for.
    pub finds_room: Option<bool>,
}

/// The server during one move of one client.
pub struct MoveContext<'t> {
    pub server: &'t Postgres,
    pub state: &'t mut State,
    pub events: &'t mut Events,
    pub client: ClientId,
    pub pace: Pace,
}

impl MoveContext<'_> {
    pub fn take(mut self, kind: MoveKind) {
        let session = self.state.sessions.of(self.client);
        match kind {
            MoveKind::CheckForDeadlock => self.check_for_deadlock(),
            MoveKind::TimeOut => self.time_out(),
            _ if session.pending_ssi_release.is_some() => self.state.release_from_ssi(self.client),
            _ => {
                let finds_room = session.seeks_room.then_some(kind != MoveKind::RunOnFullPage);
                self.resume(Resumption { finds_room, ..Resumption::default() });
            }
        }
    }

    /// The error takes the waiter out of its queue, and undoes as much as any other.
    fn time_out(&mut self) {
        let session = self.state.sessions.of(self.client);
        let Activity::Running(request, _) = &session.activity else { return };
        let running = running_timeouts(self.server, session);
        // With no limit of its own, the session is taken to have a `lock_timeout` from the server.
        let shortest = session.settings.shortest(running).map(|(timeout, _)| timeout);
        let timeout = shortest.or(running.last().copied()).unwrap_or(Timeout::Lock);
        self.events.emit(request.origin, || EventKind::TimedOut { timeout });
        let in_savepoint = !self.state.transaction(self.client).savepoints.is_empty();
        self.interrupt(if in_savepoint && session.wait == Some(Wait::SafeSnapshot) {
            Failure::unmodelled("a timeout while DEFERRABLE waits inside a savepoint")
        } else {
            settings::error_of(timeout).into()
        });
        if timeout == Timeout::Transaction {
            self.end_session();
        }
    }

    /// After a FATAL error nothing is left of the session but its reply. Source: `ProcessInterrupts`.
    fn end_session(&mut self) {
        let reply = std::mem::take(&mut self.state.sessions.edit(self.client).activity);
        self.server.disconnect(self.state, self.client, self.events);
        self.state.sessions.edit(self.client).activity = reply;
    }

    fn interrupt(&mut self, failure: Failure) {
        self.resume(Resumption { interrupt: Some(failure), ..Resumption::default() });
    }

    fn check_for_deadlock(&mut self) {
        self.state.notes.uses(Thing::waiting(), Use::Compares);
        self.state.sessions.edit(self.client).must_check = false;
        match WaitGraph::of(self.state).diagnose(self.client) {
            Diagnosis::NoCycle => {}
            Diagnosis::Reorder(queues) => {
                self.state.notes.add(Touch::Everything);
                queues
                    .into_iter()
                    .for_each(|(tag, queue)| self.state.locks.edit().reorder(tag, queue));
                self.state.wake();
            }
            Diagnosis::Deadlock(cycle) => {
                if let Activity::Running(request, _) = &self.state.sessions.of(self.client).activity
                {
                    let (victim, why) = (self.client, VictimReason::FoundTheCycle);
                    self.events.emit(request.origin, || EventKind::Deadlock { cycle, victim, why });
                }
                self.interrupt(errors::deadlock().into());
            }
        }
    }

    fn resume(&mut self, resumption: Resumption) {
        let session = self.state.sessions.edit(self.client);
        session.seeks_room = false;
        let activity = match std::mem::take(&mut session.activity) {
            Activity::Running(request, log) => self.run(request, log, resumption),
            Activity::Committing { origin, chain, reply } => self.commit(origin, chain, reply),
            settled => settled,
        };
        self.state.sessions.edit(self.client).activity = activity;
    }

    fn run(&mut self, request: Request, log: Log<Logged>, resumption: Resumption) -> Activity {
        let (server, origin) = (self.server, request.origin);
        let id = match request.command {
            Command::Run(id) => id,
            Command::Rollback => {
                return self.run_control(origin, &Control::Rollback { chain: false });
            }
            Command::Fail => return self.reply(origin, Err(errors::concurrent_update().into())),
        };
        let txn = self.state.sessions.of(self.client).transaction.as_ref();
        let (in_transaction, failed) = (txn.is_some(), txn.is_some_and(|txn| txn.failed));
        let job = match server.program.statement(id) {
            Statement::Control(
                control @ (Control::Commit { .. }
                | Control::Rollback { .. }
                | Control::RollbackTo(_)),
            ) if failed => return self.run_control(origin, control),
            _ if failed => return self.reply(origin, Err(errors::in_failed_transaction().into())),
            Statement::Control(Control::Commit { chain }) if in_transaction => {
                Job::Commit { chain: *chain }
            }
            Statement::Control(Control::LockTables { .. } | Control::SetConstraints { .. })
                if in_transaction =>
            {
                Job::Run(id)
            }
            Statement::Control(Control::Prepare(_))
                if !server.contested.tables.is_empty() || server.catalogs.len() > 1 =>
            {
                Job::Run(id)
            }
            Statement::Control(control) => return self.run_control(origin, control),
            _ => Job::Run(id),
        };
        if !in_transaction {
            self.state.begin(origin, self.state.sessions.of(self.client).defaults, false);
        }
        self.work(job, request, log, resumption)
    }

    fn work(
        &mut self,
        job: Job,
        request: Request,
        log: Log<Logged>,
        resumption: Resumption,
    ) -> Activity {
        let (origin, client) = (request.origin, self.client);
        let txn = self.state.transaction(client);
        let (is_block, keeps_snapshot) = (txn.is_block, txn.characteristics.keeps_snapshot());
        let chain = matches!(job, Job::Commit { chain: true });
        let is_commit = matches!(job, Job::Commit { .. });
        if is_commit && txn.constraints.deferred.is_empty() && log == Log::default() {
            return self.commit(
                origin,
                chain,
                Reply { result: Ok(Answer::default()), nontransactional: None },
            );
        }
        let context = MoveContext { state: self.state, events: self.events, ..*self };
        let reply = match Backend::new(context, &request, log, resumption).run(job) {
            Ok(reply) => reply,
            Err(log) => return Activity::Running(request, log),
        };
        if !keeps_snapshot {
            self.state.release_snapshot(client, Slot::ACTIVE);
        }
        match reply.result {
            Err(_) if is_commit => self.state.roll_back(origin, self.events),
            Err(_) => self.state.fail(origin, self.events),
            Ok(_) if is_block && !is_commit => {}
            Ok(_)
                if self.commit_can_be_observed() && self.state.should_yield(client, self.pace) =>
            {
                return Activity::Committing { origin, chain, reply };
            }
            Ok(_) => return self.commit(origin, chain, reply),
        }
        Activity::Done(reply)
    }

    fn commit_can_be_observed(&self) -> bool {
        let id = self.state.transaction(self.client).id;
        self.state.transactions.is_open(id)
            || self.state.locks.involves(self.client)
            || self.state.ssi.has(id)
    }

    fn commit(&mut self, origin: Origin, chain: bool, mut reply: Reply) -> Activity {
        let characteristics = self.state.sessions.of(self.client).characteristics();
        let catalog = match self.server.catalog_of(self.state, self.client) {
            Ok(catalog) => catalog.id,
            Err(failure) => return self.reply(origin, Err(failure)),
        };
        match self.state.commit(origin, catalog, self.events) {
            Ok(()) if chain => self.state.begin(origin, characteristics, true),
            Ok(()) => {}
            Err(error) => reply.result = Err(error.into()),
        }
        Activity::Done(reply)
    }

    fn run_control(&mut self, origin: Origin, control: &Control) -> Activity {
        let result = self.state.run_control(origin, control, self.events);
        self.reply(origin, result)
    }

    fn reply(&mut self, origin: Origin, result: Result<Answer, Failure>) -> Activity {
        if result.is_err() {
            self.state.fail(origin, self.events);
        }
        Activity::Done(Reply { result, nontransactional: None })
    }
}

//! What a request still has to do once its result is known: undo, commit, free locks.
//!
//! None of that is atomic. A commit is visible before its locks are freed, and they are freed one
//! struct at a time. So a statement that the first struct wakes can run into the second, wait a moment,
//! and be left with one more struct to weigh in a later deadlock.

use simdb_models::error::Failure;
use simdb_models::event::EventKind;
use simdb_models::id::{ClientId, Origin, TxnId};
use simdb_models::protocol::{Answer, Nontransactional, Reply};
use smallvec::SmallVec;

use super::errors;
use super::kernel::Kernel;
use super::metadata::Until;
use super::notes::Part;
use super::session::{Activity, Txn, TxnStart};
use super::undo::Rollback;
use crate::footprint::Use;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    /// Lets other clients run.
    Yield,
    /// Marks a deadlock's victim until it has freed its locks.
    LeaveDeadlock,
    Undo(usize, Rollback),
    EndStatement,
    Commit,
    Abort,
    /// InnoDB forgets the transaction, while the SQL layer keeps it open.
    Restart,
    /// InnoDB's, and then the metadata locks of a transaction that has ended.
    FreeLocks,
    /// Frees the metadata locks taken since the last savepoint, if InnoDB has no lock that needs them.
    FreeLaterNames,
    UnlockTables,
    /// The next transaction gets the session's own level and access mode.
    ResetCharacteristics,
    Begin {
        consistent_snapshot: bool,
    },
}

/// The first is next.
pub type Tasks = SmallVec<[Task; 6]>;

pub const COMMIT: [Task; 2] = [Task::Commit, Task::FreeLocks];
pub const ROLLBACK: [Task; 3] = [Task::Undo(0, Rollback::Whole), Task::Abort, Task::FreeLocks];

impl Kernel<'_, '_> {
    /// Carries out the tasks, and then replies.
    pub fn end_request(&mut self, origin: Origin, mut reply: Reply, tasks: Tasks) {
        let program = &self.model.program;
        if let Err(Failure::Sql(error)) = &reply.result
            && let Some(step) = program.script.step_at(origin)
        {
            let mode = program.statements[program.step(step).statement.index()].settings.sql_mode;
            reply.result = mode.check_error(error).and(reply.result);
        }
        self.state.sessions.edit(origin.client).activity = Activity::Ending(origin, reply, tasks);
        self.resume_ending(origin.client);
    }

    /// Ends a request that gives no rows.
    pub fn end_plainly(&mut self, origin: Origin, result: Result<(), Failure>, tasks: Tasks) {
        self.note_row_count(origin.client, if result.is_ok() { 0 } else { -1 });
        let result = result.map(|()| Answer::default());
        self.end_request(origin, Reply { result, nontransactional: None }, tasks);
    }

    pub fn fail(&mut self, origin: Origin, failure: Failure, tasks: Tasks) {
        self.end_plainly(origin, Err(failure), tasks);
    }

    pub fn resume_ending(&mut self, client: ClientId) {
        let Activity::Ending(origin, _, tasks) = &self.state.sessions.of(client).activity else {
            return;
        };
        let (origin, tasks) = (*origin, tasks.clone());
        let mut done = 0;
        while done < tasks.len() && self.run_task(origin, tasks[done]) {
            done += 1;
        }
        if tasks.get(done) == Some(&Task::Yield) {
            done += 1;
        }
        let activity = &mut self.state.sessions.edit(client).activity;
        if let Activity::Ending(_, reply, _) = std::mem::take(activity) {
            *activity = match &tasks[done..] {
                [] => Activity::Replied(reply),
                rest => Activity::Ending(origin, reply, rest.into()),
            };
        }
    }

    /// False if it stopped to let others run.
    pub fn run_task(&mut self, origin: Origin, task: Task) -> bool {
        let client = origin.client;
        let is_open = self.state.sessions.of(client).txn.is_some();
        match task {
            Task::Yield => return !self.should_yield(client),
            Task::FreeLocks => return self.free_locks(client),
            Task::FreeLaterNames => self.free_later_names(client),
            Task::UnlockTables => self.unlock_tables(client),
            Task::Undo(length, rollback) if is_open => {
                return self.undo_to(client, length, rollback);
            }
            Task::EndStatement => self.end_statement(client),
            Task::Commit if is_open => self.commit(origin),
            Task::Abort if is_open => {
                let txn = self.close(client, false);
                self.state.history.abort(txn.id);
            }
            Task::Restart => {
                let Txn { id, start, savepoints, .. } = self.forget(client);
                self.state.sessions.edit(client).txn =
                    Some(Txn { savepoints, ..Txn::new(id, start) });
            }
            Task::ResetCharacteristics => {
                let session = self.state.sessions.edit(client);
                session.current = session.defaults;
            }
            Task::Begin { consistent_snapshot } => {
                self.begin(origin, TxnStart::Explicit);
                if consistent_snapshot {
                    self.take_consistent_snapshot(client);
                }
            }
            Task::LeaveDeadlock => {
                self.state.notes.uses(Part::Waits, Use::Exclusive);
                self.after_release();
            }
            Task::Undo(..) | Task::Commit | Task::Abort => {}
        }
        true
    }

    pub fn begin(&mut self, origin: Origin, start: TxnStart) {
        self.state.sessions.edit(origin.client).txn = Some(Txn::new(TxnId(origin), start));
        self.state.history.begin(TxnId(origin));
    }

    fn end_statement(&mut self, client: ClientId) {
        let keeps_view = self.state.sessions.of(client).keeps_view();
        let txn = self.state.txn_mut(client);
        txn.checks_duplicates = false;
        txn.view.take_if(|_| !keeps_view);
        if self.model.bulk_insert_locks_counter() {
            self.release_counters(client);
        }
    }

    fn commit(&mut self, origin: Origin) {
        self.note_commit(origin.client);
        self.log_commit_for_online_change(origin.client);
        let txn = self.close(origin.client, true);
        self.state.history.commit(txn.id, origin);
        if txn.undo.is_empty() {
            return;
        }
        for other in self.state.sessions.clients() {
            if self.state.sessions.of(other).view().is_some()
                && let Some(view) = &mut self.state.txn_mut(other).view
            {
                view.note_commit(txn.id);
            }
        }
    }

    fn close(&mut self, client: ClientId, committed: bool) -> Txn {
        self.emit(client, |_, _| EventKind::Ended { committed });
        self.forget(client)
    }

    fn forget(&mut self, client: ClientId) -> Txn {
        if self.model.tracks_age() && self.state.txn(client).has_id() {
            self.state.notes.uses(Part::Ages, Use::Joins);
        }
        for other in self.state.sessions.clients() {
            if self.state.open_txn(other).is_some_and(|txn| txn.older_writers.contains(client)) {
                self.state.txn_mut(other).older_writers.remove(client);
            }
        }
        self.state.sessions.edit(client).txn.take().expect("only an open transaction ends")
    }

    fn free_locks(&mut self, client: ClientId) -> bool {
        let (mut waiters, mut had_locks) = (self.state.waits.all().len(), false);
        while self.release_newest(client) {
            had_locks = true;
            let woke = std::mem::replace(&mut waiters, self.state.waits.all().len()) > waiters;
            if woke && self.has_locks(client) && self.should_yield(client) {
                return false;
            }
        }
        if had_locks {
            self.after_release();
        }
        if self.root.locks_names && self.state.open_txn(client).is_none() {
            self.free_names(client, |ticket| ticket.until != Until::Released);
        }
        true
    }

    /// Source: `ha_rollback_to_savepoint_can_release_mdl`.
    fn free_later_names(&mut self, client: ClientId) {
        if !self.holds_innodb_locks(client) {
            let savepoint = self.state.txn(client).savepoints.last();
            let earlier = savepoint.map(|savepoint| savepoint.names.clone()).unwrap_or_default();
            self.free_names(client, |held| {
                held.until == Until::Transaction && !earlier.contains(held)
            });
        }
    }

    fn has_locks(&self, client: ClientId) -> bool {
        let mut structs = self.state.queues.iter().flat_map(|queue| queue.structs());
        structs.any(|lock| lock.owner == client && !lock.spots.is_empty())
    }

    /// The whole transaction rolls back, and the client is left outside one. Its level stays as it
    /// was, since the SQL layer has seen no ROLLBACK.
    pub fn fail_as_victim(&mut self, victim: ClientId) {
        let is_lone = self.state.txn(victim).start == TxnStart::Statement;
        let activity = &mut self.state.sessions.edit(victim).activity;
        let Activity::Running(request, progress) = activity else {
            unreachable!("only a running statement waits");
        };
        let result = match progress.count_as_victim {
            _ if self.root.at(progress.catalog).plan(progress.statement).ignores_errors => {
                Ok(Answer::default())
            }
            Some(count) => Ok(Answer { rows: None, affected: Some(count) }),
            None if progress.awaits_values => Err(Failure::Sql(errors::counter_unread())),
            None => Err(Failure::Sql(errors::deadlock())),
        };
        let silent = || Nontransactional { silent_victim: true, ..Default::default() }.into();
        let nontransactional = result.is_ok().then(silent);
        let mut tasks = Tasks::from_slice(&ROLLBACK);
        tasks.extend(is_lone.then_some(Task::ResetCharacteristics));
        tasks.push(Task::LeaveDeadlock);
        *activity = Activity::Ending(request.origin, Reply { result, nontransactional }, tasks);
        self.note_row_count(victim, -1);
    }

    /// The victims that MySQL still counted as waiters when it last weighed them.
    pub fn victims_rolling_back(&self) -> usize {
        let is_victim = |client: &ClientId| self.has_task(*client, Task::LeaveDeadlock);
        self.state.sessions.clients().filter(is_victim).count()
    }

    pub fn has_task(&self, client: ClientId, task: Task) -> bool {
        matches!(&self.state.sessions.of(client).activity, Activity::Ending(_, _, tasks) if tasks.contains(&task))
    }
}

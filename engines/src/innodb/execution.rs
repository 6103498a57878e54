//! Runs one data statement, from its first move to its result.

use std::sync::Arc;

use simdb_models::error::Failure;
use simdb_models::event::LockReason;
use simdb_models::history::VersionId;
use simdb_models::id::{CatalogId, ClientId, Origin, RowId, StatementId, TableId, TxnId};
use simdb_models::protocol::{Answer, Nontransactional, Reply, Request};
use simdb_models::sql::{Effect, Select, Timeout, Write};
use simdb_models::value::Value;

use super::ending::{COMMIT, ROLLBACK, Task, Tasks};
use super::flavor::ReadCommittedInheritance;
use super::kernel::Kernel;
use super::layout::Key;
use super::lock::{Grant, RecordLock, Spot, WaitPolicy};
use super::metadata::Until;
use super::planner::{Path, RivalId, StatementPlan};
use super::scan::{Found, Visit};
use super::session::{Activity, Session, TxnStart};
use super::state::State;
use super::storage::Version;
use super::substatement::Nesting;
use super::undo::Rollback;
use super::write::Cascading;
use super::write::Insertion;
use super::{Innodb, errors};
use crate::exec::{
    self, Baseline, Each, ExecResult, Executor, Flow, Frame, Log, Replay, Resumable, Stop,
};
use crate::plan::{Access, JoinStep};

exec::answers! {
    pub(crate) enum Logged {
        Done(()),
        Length(usize),
        Number(i128),
        Value(Value),
        Baseline(Baseline),
        Rows(Arc<[Found]>),
        Visit(Option<Visit>),
        Version(Option<Version>),
        Insertion(Insertion),
        Rival(Option<RivalId>),
    }
}

/// What a paused statement keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Progress {
    pub log: Log<Logged>,
    /// The catalog in which it opened its tables. DDL on other tables may go on to another.
    pub catalog: CatalogId,
    pub statement: StatementId,
    /// The statement of a function or a trigger in which it stands.
    pub inner: Option<Origin>,
    /// How many such statements have begun, and been told of.
    pub parts_begun: u16,
    /// The plan that costs chose when it began, unless that is the usual one.
    rival: Option<RivalId>,
    /// The length of the undo log when the statement began.
    undo_length: usize,
    /// The record at which it had to wait.
    waited_at: Option<Spot>,
    /// The last committed version of that record's row. Kept only to explain a run.
    pub version_before_wait: Option<VersionId>,
    /// The row count that it reports in place of error 1213; see [`Tally::swallows_failed_wait`].
    pub count_as_victim: Option<u64>,
    /// It waits for AUTO_INCREMENT values, and not just to move the counter past a value that it was given.
    pub awaits_values: bool,
    /// What happens next depends on whether purge has been at a record, so there are two moves.
    pub races_purge: bool,
    /// The AUTO_INCREMENT value that it is about to draw depends on whether the table is opened first.
    pub races_open: bool,
    /// The rows of which purge has removed a record since the statement began, sorted. Kept only for
    /// the history.
    pub purged_rows: Vec<(TableId, RowId)>,
}

/// What has happened to a paused statement that its state does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumption {
    Usual,
    /// Purge has cleared the writer's id from the record that it stands on.
    AfterPurge,
    /// The server has opened the table anew, for a session that found none in its cache.
    AfterOpen,
    /// Its wait has run into this limit.
    TimedOut(Timeout),
}

impl Progress {
    /// For a call that may wait outside [`Execution::attempt`].
    pub fn forget_wait(&mut self) {
        self.waited_at = None;
    }
}

/// A statement during one move. All but `progress` is built again by each replay.
pub struct Execution<'a, 's> {
    pub kernel: Kernel<'a, 's>,
    pub model: &'a Innodb,
    /// With `frame` and `tally`, that of the innermost statement that is running.
    pub plan: &'a StatementPlan,
    pub client: ClientId,
    /// That of the outermost.
    pub origin: Origin,
    pub frame: Frame<'a, Path, Key>,
    pub progress: Progress,
    replay: Replay<Logged>,
    pub resumption: Resumption,
    /// In a serial rerun, the AUTO_INCREMENT values and skipped rows of the run that it is compared
    /// with.
    pub to_repeat: Option<Arc<Nontransactional>>,
    pub nontransactional: Nontransactional,
    /// The statement has read through its view before.
    pub has_viewed: bool,
    pub nesting: Nesting<'a>,
    pub tally: Tally,
}

/// What each statement keeps for itself, though it runs inside another.
#[derive(Default)]
pub struct Tally {
    pub rows_inserted: u32,
    /// The AUTO_INCREMENT value of the first row that got one and went in.
    pub first_generated: Option<Value>,
    /// The rows whose change is being passed on to their children, outermost first.
    pub cascading: Vec<Cascading>,
    /// MySQL 9.6 loses errors 1213 and 1205 while an action updates a child, or looks for one after the
    /// first. What InnoDB undoes for the error is undone, and the statement reports success.
    pub swallows_failed_wait: bool,
    /// The length of the undo log after the latest child that MySQL 9's SQL layer changed, while a row's
    /// error may yet be ignored or handled. Each child is a write of its own to InnoDB, so it stays changed.
    pub undo_floor: Option<usize>,
    /// The rows that the statement would then have counted.
    pub rows_counted: u64,
    /// The error that is on its way out came from a trigger or a function, so IGNORE does not apply.
    pub has_failed_in_routine: bool,
    /// The size that the optimizer found each table to have, if it has asked.
    pub table_sizes: Vec<(TableId, usize)>,
}

impl Kernel<'_, '_> {
    /// The statement has its tables.
    pub fn start_statement(&mut self, request: Request, statement: StatementId) {
        let (origin, client, plan) =
            (request.origin, request.origin.client, self.model.plan(statement));
        if self.root.locks_names {
            self.state.metadata.keep(client, Until::Transaction);
        }
        let session = self.state.sessions.of(client);
        let makes_view =
            plan.touches_tables && session.needs_view_to_lock() && session.view().is_none();
        if session.txn.is_none() {
            self.begin(
                origin,
                if session.autocommit { TxnStart::Statement } else { TxnStart::Implicit },
            );
        }
        let by_statement = self.model.flavor.read_committed_inheritance
            == ReadCommittedInheritance::ModeOfDuplicateChecks;
        let txn = self.state.txn_mut(client);
        txn.started |= plan.touches_tables;
        txn.checks_duplicates = by_statement && plan.is_upsert;
        let locks = plan.locks_exclusively || plan.may_share(txn.start != TxnStart::Statement);
        let undo_length = txn.undo.len();
        let (session, catalog) = (self.state.sessions.of(client), self.state.catalog);
        let given = (&request.variables[..], request.surroundings.clock);
        let (rival, dived) = self
            .model
            .rival_for(self.state, given, plan, &|_, role| session.locking(role).is_some());
        self.note_dives(dived);
        let progress = Progress { catalog, statement, undo_length, rival, ..Progress::default() };
        self.state.sessions.edit(client).activity = Activity::Running(request, progress);
        if makes_view {
            self.open_view(client);
        }
        if !(makes_view && locks && self.should_yield(client)) {
            self.resume(client, Resumption::Usual);
        }
    }

    pub fn resume(&mut self, client: ClientId, resumption: Resumption) {
        let Activity::Running(request, progress) = &mut self.state.sessions.edit(client).activity
        else {
            return;
        };
        let (request, progress) = (request.clone(), std::mem::take(progress));
        let kernel = Kernel::new(self.root, self.state, self.events, self.pace);
        let mut execution = Execution::new(kernel, &request, progress, resumption);
        match execution.run() {
            Ok(answer) => execution.finish(Ok(answer)),
            Err(Stop::Failed(failure)) => execution.finish(Err(failure)),
            Err(Stop::Paused) => {
                let Tally { swallows_failed_wait, rows_counted, .. } = execution.tally;
                if swallows_failed_wait
                    && execution.nesting.is_inside()
                    && execution.state().waits.of(client).is_some()
                {
                    execution.kernel.cancel_wait(client);
                    let construct =
                        "a wait of a foreign key's action in a function or a trigger, on MySQL 9";
                    return execution.finish(Err(Failure::unmodelled(construct)));
                }
                execution.count_parts();
                let count_as_victim = swallows_failed_wait.then_some(rows_counted);
                let progress = Progress {
                    log: execution.replay.into_log(),
                    count_as_victim,
                    inner: execution.kernel.inner,
                    ..execution.progress
                };
                self.state.sessions.edit(client).activity = Activity::Running(request, progress);
                if self.state.waits.of(client).is_some() {
                    self.after_wait_began(client);
                }
            }
        }
    }
}

impl<'a, 's> Execution<'a, 's> {
    fn new(
        kernel: Kernel<'a, 's>,
        request: &Request,
        mut progress: Progress,
        resumption: Resumption,
    ) -> Self {
        let (model, id) = (kernel.root.at(progress.catalog), progress.statement);
        let plan = progress.rival.map_or(model.plan(id), |rival| model.plan(id).rival(rival));
        let mut frame = Frame::new(
            model.server(),
            (plan.statement(model.program.statement(id)), &plan.blocks),
            request.origin,
            (request.variables.clone(), request.surroundings.clone()),
        );
        let call = kernel.state.sessions.of(request.origin.client).call.as_deref();
        frame.rows_wanted = call.map_or(usize::MAX, |call| call.rows_wanted);
        Execution {
            nontransactional: call.map(|call| call.nontransactional.clone()).unwrap_or_default(),
            kernel,
            model,
            plan,
            client: request.origin.client,
            origin: request.origin,
            frame,
            replay: Replay::new(std::mem::take(&mut progress.log)),
            progress,
            resumption,
            to_repeat: request.nontransactional.clone(),
            has_viewed: false,
            nesting: Nesting::default(),
            tally: Tally::default(),
        }
    }

    /// Runs the statement of the frame.
    pub fn run(&mut self) -> ExecResult<Answer> {
        if let Some(construct) = self.plan.unmodelled {
            return Err(Failure::unmodelled(construct).into());
        }
        for subquery in &self.plan.read_while_planning {
            exec::subquery_rows(self, subquery, usize::MAX)?;
        }
        let answer = exec::run_statement(self)?;
        Ok(if self.plan.is_do { Answer::default() } else { answer })
    }

    /// Gives the history what the frame's statement has read.
    pub fn hand_in_reads(&mut self) {
        let (txn, history) = (self.txn_id(), &mut self.kernel.state.history);
        for &(table, row) in &self.progress.purged_rows {
            self.frame.note_purged(history, table, row);
        }
        self.frame.finish_reads(history, txn, &self.nontransactional.skipped);
    }

    /// A CALL numbers its next statement after those that this one has set off.
    fn count_parts(&mut self) {
        if self.nesting.parts > 0
            && let Some(call) = &mut self.kernel.state.sessions.edit(self.client).call
        {
            call.parts = self.origin.part.saturating_add(self.nesting.parts);
        }
    }

    fn finish(mut self, result: Result<Answer, Failure>) {
        let client = self.client;
        self.kernel.inner = None;
        self.hand_in_reads();
        self.count_parts();
        let count = self.row_count_after(self.progress.statement, result.as_ref().ok());
        if let Some(count) = count.or(self.nesting.row_count) {
            self.kernel.note_row_count(client, count);
        }
        self.kernel.count_for_call(client, count.unwrap_or(0).max(0) + self.nesting.rows_counted);
        let state = &mut *self.kernel.state;
        if let Some(value) = self.tally.first_generated.take() {
            state.sessions.edit(client).last_insert_id = value;
        }
        if self.model.flavor.read_committed_inheritance
            == ReadCommittedInheritance::ModeOfDuplicateChecks
        {
            state.txn_mut(client).checks_duplicates = false;
        }
        let tasks = self.tasks_after(&result);
        let result = match result {
            Err(failure)
                if self.tally.swallows_failed_wait && errors::is_lock_wait_timeout(&failure) =>
            {
                Ok(Answer { rows: None, affected: Some(self.tally.rows_counted) })
            }
            Err(Failure::Sql(_)) if self.plan.ignores_errors => {
                self.nontransactional.handled_contention = true;
                Ok(Answer::default())
            }
            result => result,
        };
        self.nontransactional.handled_contention |= self.nesting.effort.has_handled_contention();
        if self.session().call.is_some()
            && let Some(call) = &mut self.kernel.state.sessions.edit(client).call
        {
            call.nontransactional = std::mem::take(&mut self.nontransactional);
        }
        let nontransactional = (self.nontransactional != Nontransactional::default())
            .then(|| Arc::new(self.nontransactional));
        self.kernel.end_request(self.origin, Reply { result, nontransactional }, tasks);
    }

    fn tasks_after(&self, result: &Result<Answer, Failure>) -> Tasks {
        let txn = self.state().txn(self.client);
        let is_lone = txn.start == TxnStart::Statement;
        let mut tasks = Tasks::new();
        match result {
            Ok(_) if is_lone => {
                tasks.push(Task::EndStatement);
                tasks.extend((!txn.table_locks.is_empty()).then_some(Task::Yield));
                tasks.extend(COMMIT);
            }
            Ok(_) => tasks.push(Task::EndStatement),
            Err(failure) if is_lone || errors::ends_transaction(self.model, failure) => {
                tasks.extend(ROLLBACK)
            }
            Err(_) => {
                tasks.extend([
                    Task::Undo(self.progress.undo_length, Rollback::Partial),
                    Task::EndStatement,
                ]);
            }
        }
        tasks.extend((is_lone && txn.started).then_some(Task::ResetCharacteristics));
        tasks
    }

    pub fn state(&self) -> &State {
        self.kernel.state
    }

    pub fn session(&self) -> &Session {
        self.state().sessions.of(self.client)
    }

    pub fn txn_id(&self) -> TxnId {
        self.state().txn(self.client).id
    }

    /// Whether events are wanted now: somebody listens, and the statement is past its replay.
    pub fn is_explained(&self) -> bool {
        self.kernel.events.wanted() && self.replay.is_live()
    }

    /// A step that may have to wait. It is then made again, and told where it waited.
    #[track_caller]
    pub fn attempt<T>(
        &mut self,
        call: impl FnOnce(&mut Self, Option<Spot>) -> ExecResult<T>,
    ) -> ExecResult<T>
    where
        T: Clone + Into<Logged> + TryFrom<Logged>,
    {
        self.step(|x| {
            let waited_at = x.progress.waited_at.take();
            x.notice_timeout()?;
            call(x, waited_at)
        })
    }

    /// Requests a lock inside [`Execution::attempt`]. It gives `New` or `Held`, or `Busy` to a `Try`.
    pub fn acquire(
        &mut self,
        lock: RecordLock,
        policy: WaitPolicy,
        why: LockReason,
    ) -> ExecResult<Grant> {
        self.notice_timeout()?;
        let (page, spot) = (lock.page, lock.spot.clone());
        match self.kernel.request(self.client, lock, policy, why) {
            Grant::Busy(_) if policy != WaitPolicy::Try => Err(self.give_up(Timeout::Lock)),
            Grant::Queued => {
                self.progress.waited_at = Some(spot);
                Err(Stop::Paused)
            }
            Grant::Changed => {
                Err(errors::changed(self.model.schema().table(self.model.layout.page(page).0))
                    .into())
            }
            grant => Ok(grant),
        }
    }
}

impl Resumable for Execution<'_, '_> {
    type Answer = Logged;

    fn replay(&mut self) -> &mut Replay<Logged> {
        &mut self.replay
    }

    fn should_yield(&mut self) -> bool {
        !self.kernel.pace.strides_on() && self.kernel.should_yield(self.client)
    }
}

impl<'a> Executor<'a> for Execution<'a, '_> {
    type Path = Path;
    /// The key of the row's clustered record.
    type Place = Key;

    fn frame(&mut self) -> &mut Frame<'a, Path, Key> {
        &mut self.frame
    }

    fn scan(
        &mut self,
        block: &Select,
        step: &'a JoinStep<Path>,
        access: &'a Access<Path>,
        each: Each<'_, Self>,
    ) -> ExecResult<Flow> {
        if access.path.constant && !step.optional {
            return self.look_up_constant(block, step, access, each);
        }
        if !exec::holds(self, &access.path.guard)? || !self.lock_ahead_of(step)? {
            return Ok(exec::MORE);
        }
        self.scan_table(step, access, each)
    }

    fn probes(&mut self, select: &Select) -> ExecResult<bool> {
        self.stops_at_first_match(select)
    }

    fn write(&mut self, write: &'a Write) -> ExecResult<Answer> {
        self.run_write(write)
    }

    fn effect(&mut self, effect: Effect, arguments: &[Value]) -> ExecResult<Value> {
        self.call_effect(effect, arguments)
    }
}

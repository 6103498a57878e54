//! Runs one data statement, from its first move to its result.

use std::sync::Arc;

use simdb_models::error::{Failure, SqlError};
use simdb_models::event::LockReason;
use simdb_models::history::VersionId;
use simdb_models::id::{ClientId, Origin, RowId, TableId, TxnId};
use simdb_models::protocol::{Answer, Command, Nontransactional, Reply, Request};
use simdb_models::sql::{Effect, Select, Setting, Timeout, Write};
use simdb_models::value::Value;

use super::ending::{COMMIT, ROLLBACK, Task, Tasks};
use super::flavor::ReadCommittedInheritance;
use super::kernel::Kernel;
use super::layout::Key;
use super::lock::{Grant, RecordLock, Spot, WaitPolicy};
use super::planner::{Path, RivalId, StatementPlan};
use super::scan::{Found, Visit};
use super::session::{Activity, Session, TxnStart};
use super::state::State;
use super::storage::Version;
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
    }
}

/// What a paused statement keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Progress {
    log: Log<Logged>,
    /// The plan that costs chose when it began, unless that is the usual one.
    rival: Option<RivalId>,
    /// The length of the undo log when the statement began.
    undo_length: usize,
    /// The record at which it had to wait.
    waited_at: Option<Spot>,
    /// The last committed version of that record's row. Kept only to explain a run.
    pub version_before_wait: Option<VersionId>,
    /// The row count that it reports in place of error 1213; see [`Execution::swallows_failed_wait`].
    pub count_as_victim: Option<u64>,
    /// What happens next depends on whether purge has been at a record, so there are two moves.
    pub races_purge: bool,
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
    pub plan: &'a StatementPlan,
    pub client: ClientId,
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
    pub rows_inserted: u32,
    /// The AUTO_INCREMENT value of the first row that got one and went in.
    pub first_generated: Option<Value>,
    /// The rows whose change is being passed on to their children, outermost first.
    pub cascading: Vec<Cascading>,
    /// MySQL 9.6 loses errors 1213 and 1205 while an action updates a child, or looks for one after the
    /// first. What InnoDB undoes for the error is undone, and the statement reports success.
    pub swallows_failed_wait: bool,
    /// The rows that the statement would then have counted.
    pub rows_counted: u64,
}

impl Kernel<'_, '_> {
    pub fn reject(&mut self, origin: Origin, error: SqlError) {
        self.end_request(
            origin,
            Reply { result: Err(error.into()), nontransactional: None },
            Tasks::new(),
        );
    }

    pub fn start_statement(&mut self, request: Request, plan: &StatementPlan) {
        let (origin, client) = (request.origin, request.origin.client);
        let session = self.state.sessions.of(client);
        if session.current.read_only && plan.locks_exclusively {
            return self.reject(origin, errors::read_only());
        }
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
        let rival = self.model.rival_for(self.state, &request, plan);
        let progress = Progress { undo_length, rival, ..Progress::default() };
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
        let kernel =
            Kernel { model: self.model, state: self.state, events: self.events, pace: self.pace };
        let mut execution = Execution::new(kernel, &request, progress, resumption);
        match execution.run() {
            Ok(answer) => execution.finish(Ok(answer)),
            Err(Stop::Failed(failure)) => execution.finish(Err(failure)),
            Err(Stop::Paused) => {
                let count_as_victim =
                    execution.swallows_failed_wait.then_some(execution.rows_counted);
                let progress = Progress {
                    log: execution.replay.into_log(),
                    count_as_victim,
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
        let model = kernel.model;
        let Command::Run(id) = request.command else { unreachable!("only a statement runs") };
        let plan = progress.rival.map_or(model.plan(id), |rival| model.plan(id).rival(rival));
        let data = plan.rewritten.as_ref().or(model.program.statement(id).as_data());
        let data = data.expect("only a data statement runs");
        Execution {
            kernel,
            model,
            plan,
            client: request.origin.client,
            frame: Frame::new(
                model.server(),
                (data, &plan.blocks),
                request.origin,
                (request.variables.clone(), request.surroundings.clone()),
            ),
            replay: Replay::new(std::mem::take(&mut progress.log)),
            progress,
            resumption,
            to_repeat: request.nontransactional.clone(),
            nontransactional: Nontransactional::default(),
            has_viewed: false,
            rows_inserted: 0,
            first_generated: None,
            cascading: Vec::new(),
            swallows_failed_wait: false,
            rows_counted: 0,
        }
    }

    fn run(&mut self) -> ExecResult<Answer> {
        for subquery in &self.plan.read_while_planning {
            exec::subquery_rows(self, subquery, usize::MAX)?;
        }
        let answer = exec::run_statement(self)?;
        Ok(if self.plan.is_do { Answer::default() } else { answer })
    }

    fn finish(mut self, result: Result<Answer, Failure>) {
        let (client, txn) = (self.client, self.txn_id());
        let state = &mut *self.kernel.state;
        for &(table, row) in &self.progress.purged_rows {
            self.frame.note_purged(&state.history, table, row);
        }
        self.frame.finish_reads(&mut state.history, txn, &self.nontransactional.skipped);
        if let Some(value) = self.first_generated.take() {
            state.sessions.edit(client).last_insert_id = value;
        }
        if self.model.flavor.read_committed_inheritance
            == ReadCommittedInheritance::ModeOfDuplicateChecks
        {
            state.txn_mut(client).checks_duplicates = false;
        }
        let tasks = self.tasks_after(&result);
        let result = match result {
            Err(failure) if self.swallows_failed_wait && errors::is_lock_wait_timeout(&failure) => {
                Ok(Answer { rows: None, affected: Some(self.rows_counted) })
            }
            result => result,
        };
        let nontransactional = (self.nontransactional != Nontransactional::default())
            .then(|| Arc::new(self.nontransactional));
        self.kernel.end_request(self.frame.origin, Reply { result, nontransactional }, tasks);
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

    fn setting(&self, setting: Setting) -> Value {
        match setting {
            Setting::Isolation | Setting::DefaultIsolation => {
                Value::text(self.session().defaults.level.name().to_uppercase())
            }
            Setting::Autocommit => Value::Int(self.session().autocommit.into()),
        }
    }
}

impl Resumable for Execution<'_, '_> {
    type Answer = Logged;

    fn replay(&mut self) -> &mut Replay<Logged> {
        &mut self.replay
    }

    fn should_yield(&self) -> bool {
        self.kernel.should_yield(self.client)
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
        self.scan_table(step, access, each)
    }

    fn write(&mut self, write: &'a Write) -> ExecResult<Answer> {
        self.run_write(write)
    }

    fn effect(&mut self, effect: Effect, arguments: &[Value]) -> ExecResult<Value> {
        match (effect, arguments) {
            (Effect::LastInsertId, []) => self.once(|x| Ok(x.session().last_insert_id.clone())),
            (Effect::LastInsertId, [value]) => self.once(|x| {
                let stored = if value.is_null() { Value::Int(0) } else { value.clone() };
                x.kernel.state.sessions.edit(x.client).last_insert_id = stored;
                Ok(value.clone())
            }),
            (Effect::RandomUuid, _) => {
                self.nontransactional.uuids += 1;
                Ok(self.frame.uuid(self.nontransactional.uuids - 1))
            }
            (Effect::CurrentTime, _) => {
                let delay = self.once(|x| Ok(Value::Int(x.frame.surroundings.clock.delay)))?;
                Ok(self.nontransactional.note_delay(delay))
            }
            (Effect::Sleep, [seconds]) => self.sleep(seconds),
            (Effect::Setting(setting), _) => Ok(self.setting(setting)),
            _ => Err(Failure::unmodelled("this function on InnoDB").into()),
        }
    }
}

//! Runs one statement, as a server process does.
//!
//! A statement pauses by unwinding and resumes by replaying its log (see [`crate::exec::Replay`]), so
//! everything here that reads or changes the server's state is inside one of four logged calls:
//!
//! | call | others may run first | it may wait |
//! | --- | --- | --- |
//! | `once` | no | no |
//! | `step_if` | as its caller says | no |
//! | `step` | yes | no |
//! | `attempt` | yes | yes |

mod before;
pub(super) mod cached_plans;
mod change;
mod ddl;
mod exclusion;
mod foreign_key;
mod functions;
mod insert;
mod merge;
mod notes;
mod open;
mod partition;
mod query;
mod recheck;
mod routine;
mod row_lock;
mod scan;
mod serializable;
mod store;
mod trigger;
mod unique;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use simdb_models::error::Failure;
use simdb_models::event::{EventKind, Events};
use simdb_models::history::VersionId;
use simdb_models::id::{CatalogId, ClientId, Origin, StatementId, TableId, TxnId};
use simdb_models::profile::Server;
use simdb_models::protocol::{Answer, Nontransactional, Reply, Request};
use simdb_models::schema::Table;
use simdb_models::sql::{Control, Effect, Select, Statement, Write, WriteAction};
use simdb_models::target::Level;
use simdb_models::value::{Row, Value};

pub use row_lock::RowWait;
pub use scan::Listing;
pub use trigger::{Deferred, Trigger};
pub use unique::Key;

use self::query::{Kept, Query};
use super::catalog::Catalog;
use super::locks::Scope;
use super::moves::{MoveContext, Resumption};
use super::planner::{Needed, Path};
use super::prepared::{InternalQuery, Prepared};
use super::session::Characteristics;
use super::state::State;
use super::storage::{CommandId, Slot, Snapshot, Tid, Version};
use super::yield_points::YieldPoint;
use super::{Postgres, errors};
use crate::exec::{
    self, Baseline, Each, ExecResult, Executor, Flow, HashOrder, Log, Position, ReadId, Replay,
    Resumable, Stop,
};
use crate::mechanism::Pace;
use crate::plan::{Access, JoinStep};
use crate::routine::{Effort, run_block};

type Frame<'a> = exec::Frame<'a, Path, Place>;

/// The kinds of request that can wait.
#[derive(Clone, Copy)]
pub enum Job {
    Run(StatementId),
    Commit { chain: bool },
}

exec::answers! {
    pub enum Logged {
        Done(()),
        Truth(bool),
        Value(Value),
        Listing(Listing),
        Fetched(Option<Tuple>),
        LockResult(row_lock::LockResult),
        Search(unique::Search),
        Deferred(Vec<Deferred>),
        Catalog(CatalogId),
        Rows(Vec<Tuple>),
        Transactions(Vec<TxnId>),
        Limit(Option<Duration>),
    }
}

/// A copy of the version that a scan has found.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tuple {
    tid: Tid,
    values: Row,
    in_history: VersionId,
    /// The statement's own transaction made it.
    is_own: bool,
}

/// The table and the version behind a bound row, and the read that found it.
#[derive(Clone, Debug)]
pub struct Place {
    table: TableId,
    found: Tuple,
    read: ReadId,
}

/// A server process, during one move of the request that it works on.
pub struct Backend<'a> {
    server: &'a Postgres,
    state: &'a mut State,
    events: &'a mut Events,
    pace: Pace,
    origin: Origin,
    client: ClientId,
    txn: TxnId,
    characteristics: Characteristics,
    replay: Replay<Logged>,
    resumption: Resumption,
    /// In a serial rerun, the sequence values and skipped rows of the run that it is compared with.
    to_repeat: Option<Arc<Nontransactional>>,

    // The fields below are not kept across a pause. Each replay builds them again.
    /// The one in which the running query was looked up.
    catalog: &'a Catalog,
    frame: Frame<'a>,
    query: Query,
    kept: Kept,
    /// The frames of the inner queries that have run, for their reads.
    past_frames: Vec<Frame<'a>>,
    after: trigger::AfterTriggers,
    effort: Effort,
    /// How many queries of foreign keys are running inside one another. A trigger runs each.
    key_triggers: usize,
    /// How many inner queries have had a command id of their own.
    commands: u32,
    /// How many blocks with an EXCEPTION clause it has entered.
    subtransactions: u16,
    nontransactional: Nontransactional,
    /// The client has sent a CALL or a DO block.
    runs_block: bool,
    /// That has ended a transaction, and has run no query since.
    txn_is_new: bool,
    rows_inserted: u32,
    ordered_uuids: u32,
}

impl Tuple {
    fn new(tid: Tid, version: &Version, own: TxnId) -> Tuple {
        let (values, is_own) = (version.values.clone(), version.is_created_by(own));
        Tuple { tid, values, in_history: version.in_history, is_own }
    }
}

impl<'a> Backend<'a> {
    pub fn new(
        context: MoveContext<'a>,
        request: &Request,
        log: Log<Logged>,
        resumption: Resumption,
    ) -> Self {
        let MoveContext { server, state, events, client, pace } = context;
        let InternalQuery { statement, prepared } = &server.empty_query;
        let (origin, inputs) =
            (request.origin, (request.variables.clone(), request.surroundings.clone()));
        let characteristics = state.transaction(client).characteristics;
        let query = Query {
            command: CommandId { position: origin.position, query: 0 },
            slot: Slot::ACTIVE,
            takes_snapshot: !characteristics.keeps_snapshot(),
            free_slot: Slot::ACTIVE.above(),
            for_foreign_key: None,
            refreshes: None,
        };
        Backend {
            server,
            catalog: server.in_catalog(CatalogId::default()),
            events,
            pace,
            origin,
            client,
            txn: state.transaction(client).id,
            characteristics,
            state,
            replay: Replay::new(log),
            resumption,
            to_repeat: request.nontransactional.clone(),
            frame: Frame::new(Server::Postgres, (statement, &prepared.plan), origin, inputs),
            query,
            past_frames: Vec::new(),
            kept: Kept::default(),
            after: trigger::AfterTriggers::default(),
            effort: Effort::of(origin),
            key_triggers: 0,
            commands: 0,
            subtransactions: 0,
            nontransactional: Nontransactional::default(),
            runs_block: false,
            txn_is_new: false,
            rows_inserted: 0,
            ordered_uuids: 0,
        }
    }

    /// Gives the reply, or the log to resume from.
    pub fn run(mut self, job: Job) -> Result<Reply, Log<Logged>> {
        let result = match self.work(job) {
            Ok(answer) => Ok(answer),
            Err(Stop::Failed(failure)) => Err(failure),
            Err(Stop::Paused) => return Err(self.replay.into_log()),
        };
        self.nontransactional.handled_contention = self.effort.has_handled_contention();
        for frame in [&mut self.frame].into_iter().chain(&mut self.past_frames) {
            frame.finish_reads(&mut self.state.history, self.txn, &self.nontransactional.skipped);
        }
        Ok(Reply {
            result,
            nontransactional: (self.nontransactional != Nontransactional::default())
                .then(|| Arc::new(self.nontransactional)),
        })
    }

    fn work(&mut self, job: Job) -> ExecResult<Answer> {
        let Job::Run(id) = job else { return self.fire_deferred().map(|()| Answer::default()) };
        self.refresh_catalog()?;
        // The server takes a snapshot before it looks up any name, and so before it waits for a table.
        if !matches!(self.catalog.program.statement(id), Statement::Control(_)) {
            self.note_query()?;
        }
        let variables = self.frame.variables.clone();
        if self.catalog.schema_change(id).is_some() {
            self.change_schema(id)?;
            return self.end_lone_statement().map(|()| Answer::default());
        }
        let (id, catalog) = (self.open_statement(id, &variables)?, self.catalog);
        self.follow_prepared(id)?;
        match catalog.program.statement(id) {
            Statement::Data(statement) => {
                self.frame = self.frame_for((statement, catalog.prepared(id)), variables);
                self.run_statement(catalog.prepared(id))
            }
            Statement::Block(routine) => {
                self.runs_block = true;
                let answer = run_block(self, *routine, &variables)?;
                self.end_lone_statement().map(|()| answer)
            }
            Statement::Control(Control::LockTables { .. }) if !self.is_in_block() => {
                Err(errors::outside_transaction("LOCK TABLE").into())
            }
            other => self.run_utility(other),
        }
    }

    /// Runs a statement that is no query, once it has its table locks.
    fn run_utility(&mut self, statement: &Statement) -> ExecResult<Answer> {
        match statement {
            Statement::Rejected(error) => return Err(error.clone().into()),
            Statement::Control(
                Control::LockTables { .. } | Control::Prepare(_) | Control::Inert,
            ) => {}
            Statement::Control(Control::SetConstraints { names, deferred }) => {
                self.set_constraints(names, *deferred)?
            }
            Statement::Control(
                control @ (Control::SetTimeout { .. } | Control::SetCustom { .. }),
            ) => {
                self.once(|b| Ok(b.state.run_control(b.origin, control, b.events).map(|_| ())?))?
            }
            _ => return Err(Failure::unmodelled("this statement inside a routine").into()),
        }
        Ok(Answer::default())
    }

    /// The first query fixes the transaction's level, and takes its snapshot if it keeps one.
    fn note_query(&mut self) -> ExecResult<()> {
        let is_first = self.once(|b| {
            let txn = b.state.transaction_mut(b.client);
            Ok(!std::mem::replace(&mut txn.has_queried, true))
        })?;
        if is_first && self.characteristics.keeps_snapshot() {
            self.attempt(Backend::take_transaction_snapshot)?;
        }
        Ok(())
    }

    fn run_statement(&mut self, prepared: &'a Prepared) -> ExecResult<Answer> {
        self.start_query(prepared)?;
        let answer = exec::run_statement(self)?;
        // Only a routine could still want the statement's snapshot.
        if self.query.takes_snapshot && !self.server.has_routines() {
            self.query.free_slot = Slot::ACTIVE;
        }
        self.fire_triggers()?;
        if prepared.writes || self.server.has_routines() {
            self.end_lone_statement()?;
        }
        Ok(answer)
    }

    fn is_in_block(&self) -> bool {
        self.state.transaction(self.client).is_block
    }

    fn end_lone_statement(&mut self) -> ExecResult<()> {
        if self.is_in_block() { Ok(()) } else { self.fire_deferred() }
    }

    /// A `step` if others may run first, and otherwise a `once`.
    #[track_caller]
    fn step_if<T>(
        &mut self,
        others_may_run: bool,
        call: impl FnOnce(&mut Self) -> ExecResult<T>,
    ) -> ExecResult<T>
    where
        T: Clone + Into<Logged> + TryFrom<Logged>,
    {
        if others_may_run { self.step(call) } else { self.once(call) }
    }

    /// A step that may wait. It is made again, from its start, when the wait is over.
    #[track_caller]
    fn attempt<T>(&mut self, call: impl FnOnce(&mut Self) -> ExecResult<T>) -> ExecResult<T>
    where
        T: Clone + Into<Logged> + TryFrom<Logged>,
    {
        self.step(|b| match b.resumption.interrupt.take() {
            Some(failure) => Err(failure.into()),
            None => call(b),
        })
    }

    fn yields_at(&self, point: YieldPoint) -> bool {
        self.server.yield_points.contains(point)
    }

    fn transaction_scope(&self) -> Scope {
        Scope::Transaction { sub: self.state.transaction(self.client).innermost().sub }
    }

    fn table(&self, table: TableId) -> &'a Table {
        self.catalog.table(table)
    }

    fn is_serializable(&self) -> bool {
        self.characteristics.level == Level::Serializable
    }

    /// The one with which the query reads this table.
    fn snapshot(&self, table: TableId) -> Snapshot<'_> {
        let older = self.query.refreshes.filter(|(view, _)| *view != table);
        self.snapshot_in(older.map_or(self.query.slot, |(_, slot)| slot))
    }

    fn snapshot_in(&self, slot: Slot) -> Snapshot<'_> {
        self.state.transactions.snapshot(self.txn, slot, self.query.command)
    }

    fn found(&self, table: TableId, tid: Tid) -> Tuple {
        Tuple::new(tid, self.state.heap(table).version(tid), self.txn)
    }

    /// What a search without a snapshot would find.
    fn latest_baseline(&self, table: TableId) -> Baseline {
        Baseline::latest(&self.state.history, table, self.txn)
    }

    fn emit(&mut self, kind: impl FnOnce(&Self) -> EventKind) {
        if self.events.wanted() {
            let kind = kind(self);
            self.events.emit(self.origin, || kind);
        }
    }
}

impl Resumable for Backend<'_> {
    type Answer = Logged;

    fn replay(&mut self) -> &mut Replay<Logged> {
        &mut self.replay
    }

    fn should_yield(&mut self) -> bool {
        !self.pace.strides_on() && self.state.should_yield(self.client, self.pace)
    }
}

impl<'a> Executor<'a> for Backend<'a> {
    type Path = Path;
    type Place = Place;

    fn frame(&mut self) -> &mut Frame<'a> {
        &mut self.frame
    }

    fn scan(
        &mut self,
        _block: &Select,
        step: &'a JoinStep<Path>,
        access: &'a Access<Path>,
        each: Each<'_, Self>,
    ) -> ExecResult<Flow> {
        match &access.path.partitions {
            Some(scans) => self.scan_partitions(step, scans, each),
            None => self.scan_table(step, access, each),
        }
    }

    /// A re-check binds newer versions, but the join goes on from those that its snapshot showed.
    fn join(&mut self, block: &Select, each: Each<'_, Self>) -> ExecResult<Flow> {
        if block.from.len() < 2 {
            return exec::nested_loops(self, block, each);
        }
        exec::nested_loops(self, block, &mut |b| {
            let position = b.frame.position(block);
            let flow = each(b)?;
            b.frame.return_to(position);
            Ok(flow)
        })
    }

    fn lock(&mut self, block: &Select) -> ExecResult<bool> {
        self.lock_rows(block)
    }

    fn hash_order(&self) -> Option<HashOrder> {
        Some(self.server.hash_order)
    }

    /// The rows that sort after the last had no part in the result, as if an index had spared them.
    fn stop_after_sort(&mut self, block: &Select, last: Position<Place>) {
        if let [JoinStep { source, access: Some(access), .. }] =
            &self.frame.plan.block(block).steps[..]
            && access.path.needed == Needed::FirstSorted
        {
            self.frame.return_to(last);
            if let Some(Place { found, read, .. }) = self.place(*source) {
                self.frame.close_read(read, access, Some(&found.values));
            }
        }
    }

    fn write(&mut self, write: &'a Write) -> ExecResult<Answer> {
        let mut progress = change::WriteProgress::new(write);
        self.fire_before_statement(write)?;
        match &write.action {
            WriteAction::Insert { columns, rows, on_conflict } => {
                self.insert_rows(&mut progress, columns, rows, on_conflict)?;
            }
            WriteAction::Update { rows, set } => {
                self.change_rows(&mut progress, rows, Some(set))?
            }
            WriteAction::Delete { rows } => self.change_rows(&mut progress, rows, None)?,
            WriteAction::Merge { rows, clauses } => {
                self.merge_rows(&mut progress, rows, clauses)?
            }
        }
        self.queue_after_statement(write)?;
        Ok(progress.into_answer())
    }

    fn effect(&mut self, effect: Effect, arguments: &[Value]) -> ExecResult<Value> {
        match effect {
            Effect::Call { routine, .. } => self.call_routine(routine, arguments),
            _ => self.call_function(effect, arguments),
        }
    }
}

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

mod change;
mod foreign_key;
mod functions;
mod insert;
mod merge;
mod recheck;
mod row_lock;
mod scan;
mod serializable;
mod store;
mod trigger;
mod unique;
mod waiting;

use std::collections::VecDeque;
use std::sync::Arc;

use simdb_models::error::SqlError;
use simdb_models::event::{EventKind, Events, LockReason};
use simdb_models::history::VersionId;
use simdb_models::id::{ClientId, Origin, SourceId, TableId, TxnId};
use simdb_models::profile::Server;
use simdb_models::protocol::{Answer, Nontransactional, Reply, Request};
use simdb_models::schema::Table;
use simdb_models::sql::{Control, DataStatement, Effect, Select, Write, WriteAction};
use simdb_models::target::Level;
use simdb_models::value::{Row, Value};

pub use row_lock::RowWait;
pub use scan::Listing;
pub use trigger::Trigger;
pub use unique::Key;

use super::locks::{Mode, Scope, Tag};
use super::moves::{MoveContext, Resumption};
use super::planner::{Needed, Path};
use super::prepared::Prepared;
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

type Frame<'a> = exec::Frame<'a, Path, Place>;

/// The kinds of request that can wait.
#[derive(Clone, Copy)]
pub enum Job<'a> {
    Statement(&'a DataStatement, &'a Prepared),
    LockTables {
        tables: &'a [TableId],
        mode: Mode,
        nowait: bool,
    },
    SetConstraints {
        names: &'a [Arc<str>],
        deferred: bool,
    },
    Commit {
        chain: bool,
    },
    /// A statement that the server rejects while it analyzes it, which is after it has taken a
    /// snapshot.
    Rejected(&'a SqlError),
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
        Triggers(Vec<Trigger>),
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

/// Which query of the statement is running, and how it sees and locks.
#[derive(Clone, Copy)]
struct Query {
    command: CommandId,
    slot: Slot,
    /// `None` for the statement itself.
    for_foreign_key: Option<LockReason>,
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
    frame: Frame<'a>,
    query: Query,
    /// The frames of the foreign-key queries that have run, for their reads.
    past_frames: Vec<Frame<'a>>,
    /// The inner sides of joins that are scanned only once.
    materialized: Vec<(SourceId, Listing)>,
    triggers: VecDeque<Trigger>,
    nontransactional: Nontransactional,
    rows_inserted: u32,
}

impl<'a> Job<'a> {
    pub fn of(control: &'a Control) -> Option<Job<'a>> {
        Some(match *control {
            Control::LockTables { ref tables, mode, nowait } => {
                Job::LockTables { tables, mode, nowait }
            }
            Control::SetConstraints { ref names, deferred } => {
                Job::SetConstraints { names, deferred }
            }
            Control::Commit { chain } => Job::Commit { chain },
            _ => return None,
        })
    }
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
        job: Job<'a>,
        request: &Request,
        log: Log<Logged>,
        resumption: Resumption,
    ) -> Self {
        let MoveContext { server, state, events, client, pace } = context;
        let (statement, prepared) = match job {
            Job::Statement(statement, prepared) => (statement, prepared),
            _ => (&server.empty_query.statement, &server.empty_query.prepared),
        };
        let (origin, inputs) =
            (request.origin, (request.variables.clone(), request.surroundings.clone()));
        let command = CommandId { position: origin.position, query: 0 };
        Backend {
            server,
            events,
            pace,
            origin,
            client,
            txn: state.transaction(client).id,
            characteristics: state.transaction(client).characteristics,
            state,
            replay: Replay::new(log),
            resumption,
            to_repeat: request.nontransactional.clone(),
            frame: Frame::new(Server::Postgres, (statement, &prepared.plan), origin, inputs),
            query: Query { command, slot: Slot::Active, for_foreign_key: None },
            past_frames: Vec::new(),
            materialized: Vec::new(),
            triggers: VecDeque::new(),
            nontransactional: Nontransactional::default(),
            rows_inserted: 0,
        }
    }

    /// Gives the reply, or the log to resume from.
    pub fn run(mut self, job: Job<'a>) -> Result<Reply, Log<Logged>> {
        let result = match self.work(job) {
            Ok(answer) => Ok(answer),
            Err(Stop::Failed(failure)) => Err(failure),
            Err(Stop::Paused) => return Err(self.replay.into_log()),
        };
        for frame in [&mut self.frame].into_iter().chain(&mut self.past_frames) {
            frame.finish_reads(&mut self.state.history, self.txn, &self.nontransactional.skipped);
        }
        Ok(Reply {
            result,
            nontransactional: (self.nontransactional != Nontransactional::default())
                .then(|| Arc::new(self.nontransactional)),
        })
    }

    fn work(&mut self, job: Job<'a>) -> ExecResult<Answer> {
        match job {
            Job::Statement(_, prepared) => return self.run_statement(prepared),
            Job::LockTables { tables, mode, nowait } => {
                for &table in tables {
                    if !self.lock_table(table, mode, LockReason::Asked, !nowait)? {
                        return Err(errors::table_busy(&self.table(table).name).into());
                    }
                }
            }
            Job::SetConstraints { names, deferred } => self.set_constraints(names, deferred)?,
            Job::Commit { .. } => self.fire_deferred()?,
            Job::Rejected(error) => return self.note_query().and(Err(error.clone().into())),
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
        self.note_query()?;
        self.start_query(prepared)?;
        let answer = exec::run_statement(self)?;
        self.fire_triggers()?;
        if prepared.writes && !self.state.transaction(self.client).is_block {
            self.fire_deferred()?;
        }
        Ok(answer)
    }

    /// A snapshot that is taken for the query follows any wait for a table. The transaction's came
    /// before, so it does not show what the lock's holder committed.
    fn start_query(&mut self, prepared: &'a Prepared) -> ExecResult<()> {
        for &(table, mode, why) in &prepared.table_locks {
            self.lock_table(table, mode, self.query.for_foreign_key.unwrap_or(why), true)?;
        }
        for (table, column, value) in &prepared.constants {
            let column = self.table(*table).column(*column);
            exec::stored_value(self, column, Some(value), 0)?;
        }
        if let Some(command) =
            prepared.changing_command.as_ref().filter(|_| self.characteristics.read_only)
        {
            return Err(errors::read_only(command).into());
        }
        let is_due = self.query.slot == Slot::Latest || !self.characteristics.keeps_snapshot();
        if is_due && prepared.uses_snapshot {
            self.step(|b| {
                b.state.take_snapshot(b.client, b.query.slot);
                if b.query.for_foreign_key.is_none() {
                    b.emit(|_| EventKind::Snapshot { whole_transaction: false });
                }
                Ok(())
            })?;
        }
        Ok(())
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

    /// False if it would have to wait and may not.
    fn lock_table(
        &mut self,
        table: TableId,
        mode: Mode,
        why: LockReason,
        may_wait: bool,
    ) -> ExecResult<bool> {
        self.attempt(|b| b.acquire(Tag::Table(table), mode, b.transaction_scope(), why, may_wait))
    }

    fn yields_at(&self, point: YieldPoint) -> bool {
        self.server.yield_points.contains(point)
    }

    fn transaction_scope(&self) -> Scope {
        Scope::Transaction { sub: self.state.transaction(self.client).innermost().sub }
    }

    fn table(&self, table: TableId) -> &'a Table {
        self.server.program.schema.table(table)
    }

    fn is_serializable(&self) -> bool {
        self.characteristics.level == Level::Serializable
    }

    fn snapshot(&self) -> Snapshot<'_> {
        self.snapshot_in(self.query.slot)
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

    fn should_yield(&self) -> bool {
        self.state.should_yield(self.client, self.pace)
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
        self.scan_table(step, access, each)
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
        Ok(progress.into_answer())
    }

    fn effect(&mut self, effect: Effect, arguments: &[Value]) -> ExecResult<Value> {
        self.call_function(effect, arguments)
    }
}

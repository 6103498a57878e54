//! InnoDB, as MySQL 9.6 and MariaDB 11.8 have it.
//!
//! InnoDB has two ways to read. A plain SELECT takes no lock and looks through a *read view* at the
//! versions that had committed when the view was made. Everything else (UPDATE, DELETE, a locking
//! SELECT, each check of a key) ignores the view: it locks the index records that it passes, and
//! works on their newest versions. Most of what surprises people comes from mixing the two.
//!
//! ```text
//! t1: SELECT v FROM t WHERE id = 1           10, through t1's view
//! t2: UPDATE t SET v = 11 WHERE id = 1       commits
//! t1: SELECT v FROM t WHERE id = 1           still 10
//! t1: UPDATE t SET v = v + 1 WHERE id = 1    12 on MySQL; error 1020 on MariaDB
//! ```
//!
//! From the bottom up: `layout` and `storage` are the indexes, `lock` is the lock manager, and `undo`,
//! `ending` and `session` are transactions. `planner` picks access paths, and `execution` runs a
//! statement through `scan` and `write`. All differences between the two servers are in `flavor`.

mod crowding;
mod describe;
mod ending;
mod errors;
mod execution;
mod flavor;
mod layout;
mod lock;
mod planner;
mod scan;
mod session;
mod state;
mod storage;
mod undo;
mod write;

use std::sync::Arc;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::event::Events;
use simdb_models::history::History;
use simdb_models::id::{ClientId, Origin, StatementId, TableId, TxnId};
use simdb_models::inspection::Inspection;
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::protocol::{Command, Reply, Request};
use simdb_models::schema::Schema;
use simdb_models::shared::Shared;
use simdb_models::sql::{Control, Statement};
use simdb_models::target::Level;
use simdb_models::value::Row;

use self::crowding::Crowding;
use self::ending::{COMMIT, ROLLBACK};
use self::flavor::Flavor;
use self::layout::{IndexLayout, Key, Layout};
use self::planner::StatementPlan;
use self::state::{Counters, Kernel, Session, State, Work};
use self::storage::{Record, Version};
use crate::mechanism::Assumption;
use crate::mechanism::MoveKind;
use crate::mechanism::{AssumedPath, Granularity, Mechanism, Move, Moves, Pace, Planning};

pub struct Innodb {
    program: Arc<Program>,
    flavor: &'static Flavor,
    level: Level,
    layout: Layout,
    /// By `StatementId`; `None` for a statement that touches no data.
    plans: Vec<Option<StatementPlan>>,
    /// Some transaction may run at READ UNCOMMITTED, and see a change the moment it is made.
    has_dirty_readers: bool,
    crowding: Crowding,
}

impl Innodb {
    fn server(&self) -> Server {
        self.program.server()
    }

    fn schema(&self) -> &Schema {
        &self.program.schema
    }

    fn plan(&self, statement: StatementId) -> &StatementPlan {
        self.plans[statement.index()].as_ref().expect("every data statement is planned")
    }

    fn step_plans(&self) -> impl Iterator<Item = (ClientId, &StatementPlan)> {
        let steps = self.program.script.steps.iter().zip(&self.program.steps);
        steps.filter_map(|(step, bound)| {
            Some((step.client, self.plans[bound.statement.index()].as_ref()?))
        })
    }

    /// Whether this version of the row is live, and has this record in the index.
    fn has_entry(&self, index: &IndexLayout, row: &Record, version: &Version, entry: &Key) -> bool {
        let is_same = |own: Key| index.compare(&own, entry).is_eq();
        !version.deleted
            && (index.clustered
                || index.key(self.server(), &version.values, &row.key).is_ok_and(is_same))
    }

    /// Whether behaviour can depend on which of two transactions is older.
    fn tracks_age(&self) -> bool {
        !self.flavor.stores_own_implicit_lock && self.layout.indexes().any(|index| !index.clustered)
    }

    /// Puts the waits and the queues into their canonical order.
    fn normalize(&self, state: &mut State) {
        if !self.crowding.of_waiters {
            state.waits.forget_order();
        }
        for page in self.layout.pages() {
            let can_crowd = self.crowding.of_holders[self.layout.page(page).0.index()];
            if let Some(sorted) = state.queue(page).normalized(can_crowd) {
                *state.queue_mut(page) = sorted;
            }
        }
    }
}

/// Whether any transaction of the program may run at this level.
fn may_run_at(program: &Program, default: Level, level: Level) -> bool {
    default == level
        || program.statements.iter().any(|bound| match &bound.statement {
            Statement::Control(
                Control::Begin { modes, .. }
                | Control::SetTransaction(modes)
                | Control::SetSession(modes),
            ) => modes.level == Some(level),
            _ => false,
        })
}

impl Mechanism for Innodb {
    type State = State;

    fn new(program: Arc<Program>, level: Level, planning: Planning) -> Result<Self, Diagnostic> {
        let flavor = Flavor::of(program.server());
        let layout = Layout::new(&program.schema)
            .map_err(|what| Diagnostic::new(format!("simdb does not model {what}")))?;
        let plans = program.statements.iter().map(|bound| {
            let data = bound.statement.as_data()?;
            Some(StatementPlan::new(&program.schema, &layout, flavor, data, planning))
        });
        Ok(Innodb {
            plans: plans.collect(),
            has_dirty_readers: may_run_at(&program, level, Level::ReadUncommitted),
            crowding: Crowding::anywhere(
                program.schema.tables.len(),
                program.script.client_ids().count(),
            ),
            program,
            flavor,
            level,
            layout,
        })
    }

    fn overlook(&mut self, keyed: Vec<bool>) {
        self.rule_out_crowds(&keyed);
    }

    fn assumed_paths(&self) -> Vec<AssumedPath> {
        let mut statements: Vec<_> = self.program.steps.iter().map(|step| step.statement).collect();
        statements.sort_unstable();
        statements.dedup();
        let of_statement = |id: StatementId| {
            let data = self.program.statement(id).as_data()?;
            Some(self.plan(id).assumed_paths(&self.layout, id, data))
        };
        statements.into_iter().filter_map(of_statement).flatten().collect()
    }

    fn assumptions(&self) -> Vec<Assumption> {
        vec![Assumption::NoPurge, Assumption::NoLockWaitTimeout, Assumption::IndexesFitOnePage]
    }

    fn empty(&self) -> State {
        let counters = self.schema().tables.iter().map(|table| Counters {
            auto_increment: table.auto_increment_start.max(1).into(),
            hidden_key: 1,
        });
        let sessions = self.program.script.admin().index() + 1;
        State {
            records: Shared::new(self.layout.pages().map(|_| Shared::default()).collect()),
            queues: Shared::new(self.layout.pages().map(|_| Shared::default()).collect()),
            counters: Shared::new(counters.collect()),
            sessions: (0..sessions).map(|_| Shared::new(Session::new(self))).collect(),
            waits: Default::default(),
            history: History::default(),
        }
    }

    fn finish_setup(&self, state: &mut State, history: History) {
        let admin = self.program.script.admin();
        if let Some(txn) = self.transaction(state, admin) {
            let events = &mut Events::ignored();
            let mut kernel = Kernel { model: self, state, events, pace: Pace::Unbroken };
            COMMIT.into_iter().for_each(|task| _ = kernel.carry_out(txn.0, task));
        }
        *state.session_mut(admin) = Session::new(self);
        self.layout.indexes().for_each(|index| state.records_mut(index).purge(index));
        state.history = history;
    }

    fn submit(&self, state: &mut State, request: Request) {
        let client = request.origin.client;
        state.session_mut(client).work = Work::Submitted(request);
    }

    fn moves(&self, state: &State, _granularity: Granularity) -> Moves {
        let mut moves = Moves::new();
        for client in state.clients().filter(|client| state.can_move(*client)) {
            moves.push(Move { client, kind: MoveKind::Run });
            if matches!(&state.session(client).work, Work::Running(_, progress) if progress.races_purge)
            {
                moves.push(Move { client, kind: MoveKind::RunAfterPurge });
            }
        }
        moves
    }

    fn advance(&self, state: &mut State, next: Move, pace: Pace, events: &mut Events) {
        let mut kernel = Kernel { model: self, state, events, pace };
        match &kernel.state.session(next.client).work {
            Work::Submitted(request) => {
                let request = request.clone();
                kernel.start(request);
            }
            Work::Running(..) => kernel.resume(next.client, next.kind == MoveKind::RunAfterPurge),
            Work::Ending(..) => kernel.go_on_ending(next.client),
            Work::Idle | Work::Replied(_) => {}
        }
        self.normalize(state);
    }

    fn take_reply(&self, state: &mut State, client: ClientId) -> Option<Reply> {
        let Work::Replied(reply) = &state.session(client).work else { return None };
        let reply = reply.clone();
        state.session_mut(client).work = Work::Idle;
        Some(reply)
    }

    fn transaction(&self, state: &State, client: ClientId) -> Option<TxnId> {
        state.session(client).txn.as_ref().map(|txn| txn.id)
    }

    fn keeps_snapshot(&self, state: &State, client: ClientId) -> bool {
        let session = state.session(client);
        session.view().is_some() && session.current.level == Level::RepeatableRead
    }

    fn disconnect(&self, state: &mut State, client: ClientId, events: &mut Events) {
        let mut kernel = Kernel { model: self, state, events, pace: Pace::Unbroken };
        kernel.cancel_wait(client);
        let origin = Origin { client, ..Default::default() };
        ROLLBACK.into_iter().for_each(|task| _ = kernel.carry_out(origin, task));
        *state.session_mut(client) = Session::new(self);
        self.normalize(state);
    }

    /// The counters are in the redo log, so they survive.
    fn restart(&self, _state: &mut State) {}

    fn committed_rows(&self, state: &State, table: TableId) -> Vec<Row> {
        let index = self.layout.clustered(table);
        let committed = state.records(index).all(index).filter_map(|record| {
            record.newest_by(|writer| !state.is_open(writer))?.live_values().cloned()
        });
        committed.collect()
    }

    fn history<'s>(&self, state: &'s State) -> &'s History {
        &state.history
    }

    fn inspect(&self, state: &State) -> Inspection {
        describe::inspect(self, state)
    }
}

impl Kernel<'_, '_> {
    /// The first move of a request.
    fn start(&mut self, request: Request) {
        let Command::Run(statement) = request.command else {
            return self.run_control(request.origin, &Control::Rollback { chain: false });
        };
        match self.model.program.statement(statement) {
            Statement::Control(control) => self.run_control(request.origin, control),
            Statement::Data(_) => self.start_statement(request, self.model.plan(statement)),
            Statement::Rejected(error) => self.reject(request.origin, error.clone()),
        }
    }
}

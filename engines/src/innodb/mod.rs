//! InnoDB, as MySQL and MariaDB have it.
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
//! From the bottom up:
//! - `layout`, `storage`, `read_view`: indexes, row versions, and which of them a plain read sees.
//! - `lock`: the lock manager and the deadlock detector.
//! - `state`, `session`, `kernel`, `yield_points`: the server as a value, and during one move.
//! - `control`, `undo`, `ending`: how transactions begin, roll back and commit.
//! - `timeout`, `purge`: what befalls a server though no client asks for it.
//! - `planner`, `dives`, `plannings`: access paths, the choice among them, and the tables that a search
//!   tries them on.
//! - `execution`, `functions`: one statement, which reads through `scan` and writes through `write`.
//!
//! The SQL layer stands above those:
//! - `tables`, `metadata`, `opening`, `lock_tables`: the locks on tables' names.
//! - `ddl`: schema changes.
//! - `substatement`, `procedure`: functions and triggers, and CALL.
//! - `request`: which of all these a request goes to.
//!
//! `flavor` holds all differences between the servers, and `invariants` what is true of every state.
//! `usage` and `reduce` only make a search smaller, and nothing in them is needed to understand the server.

mod control;
mod ddl;
mod describe;
mod dives;
mod ending;
mod errors;
mod execution;
mod flavor;
mod functions;
mod held_tables;
mod invariants;
mod kernel;
mod layout;
mod lock;
mod lock_tables;
mod metadata;
mod notes;
mod opening;
mod planner;
mod plannings;
mod procedure;
mod purge;
mod read_view;
mod reduce;
mod request;
mod scan;
mod session;
mod state;
mod storage;
mod substatement;
mod tables;
mod timeout;
mod undo;
mod usage;
mod write;
mod yield_points;

use std::sync::Arc;

use simdb_models::condition::{Need, Statistics};
use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::event::Events;
use simdb_models::history::History;
use simdb_models::id::{CatalogId, ClientId, Origin, StatementId, TableId, TxnId};
use simdb_models::inspection::Inspection;
use simdb_models::profile::{AutoIncrementLocking, Server};
use simdb_models::program::Program;
use simdb_models::protocol::{Reply, Request};
use simdb_models::schema::Schema;
use simdb_models::shared::Shared;
use simdb_models::sort;
use simdb_models::sql::{Control, Statement, Timeout};
use simdb_models::target::Level;
use simdb_models::value::Row;

use self::ending::{COMMIT, ROLLBACK};
use self::execution::Resumption;
use self::flavor::Flavor;
use self::kernel::Kernel;
use self::layout::{IndexLayout, Key, Layout, Page};
use self::planner::{Costing, Planning, RivalId, StatementPlan};
pub(crate) use self::reduce::InnodbReducer;
use self::session::{Activity, Session};
use self::state::{Counters, State};
use self::storage::{Record, Version};
use self::timeout::Limit;
use self::yield_points::YieldPoints;
use crate::assumption::{AssumedPath, Assumption};
use crate::mechanism::{Granularity, Mechanism, Move, MoveKind, Moves, Pace, Waiting};
use crate::sessions::Sessions;

/// All that is fixed before the program runs: its indexes, its plans, and the rules of its server.
pub(crate) struct Innodb {
    program: Arc<Program>,
    /// The same for each later catalog. Only the model of the first has any.
    later: Vec<Innodb>,
    /// Whether any statement could notice the metadata lock on a table.
    locks_names: bool,
    /// Whether any statement calls `ROW_COUNT()`.
    counts_rows: bool,
    flavor: &'static Flavor,
    level: Level,
    layout: Layout,
    /// By `StatementId`; `None` for a statement that touches no data.
    plans: Vec<Option<StatementPlan>>,
    costing: Costing,
    /// The rivals of those plans that costs are likely to choose in some run.
    likely_rivals: Vec<(StatementId, RivalId)>,
    /// The indexes in which somebody could notice purge.
    purged_indexes: Vec<Page>,
    yield_points: YieldPoints,
}

impl Innodb {
    /// `layouts` is by `CatalogId`.
    fn planned(
        program: &Arc<Program>,
        level: Level,
        layouts: Vec<Layout>,
        planning: &Planning,
    ) -> Self {
        let programs = [program].into_iter().chain(&program.later_catalogs);
        let of_catalog = |(program, layout)| Innodb::of_catalog(program, level, layout, planning);
        let mut models: Vec<_> = programs.zip(layouts).map(of_catalog).collect();
        let mut purged: Vec<_> = models.iter().flat_map(Innodb::indexes_worth_purging).collect();
        sort::ascending(&mut purged);
        purged.dedup();
        let locks_names = models.iter().any(|model| model.locks_names);
        let counts_rows = models.iter().any(|model| model.counts_rows);
        for model in &mut models {
            (model.purged_indexes, model.locks_names, model.counts_rows) =
                (purged.clone(), locks_names, counts_rows);
        }
        let first = models.remove(0);
        Innodb { later: models, ..first }
    }

    fn of_catalog(
        program: &Arc<Program>,
        level: Level,
        layout: Layout,
        planning: &Planning,
    ) -> Self {
        let flavor = Flavor::of(program.profile);
        let plans = (0..).map(StatementId).zip(&program.statements).map(|(id, bound)| {
            let data = bound.statement.as_data()?;
            Some(StatementPlan::new(program, &layout, flavor, (id, data), planning))
        });
        let plans: Vec<_> = plans.collect();
        let of_steps = program.steps.iter().flat_map(|step| program.statements_of(step.statement));
        let locks_names = of_steps.into_iter().any(|id| {
            matches!(
                program.statement(id),
                Statement::SchemaChange(_) | Statement::Control(Control::HoldTables(_))
            )
        });
        Innodb {
            counts_rows: plans.iter().flatten().any(|plan| plan.reads_row_count),
            plans,
            later: Vec::new(),
            locks_names,
            costing: planning.costing,
            likely_rivals: Vec::new(),
            purged_indexes: Vec::new(),
            yield_points: YieldPoints::ALL,
            program: program.clone(),
            flavor,
            level,
            layout,
        }
    }

    fn at(&self, catalog: CatalogId) -> &Innodb {
        catalog.index().checked_sub(1).map_or(self, |later| &self.later[later])
    }

    fn catalogs(&self) -> impl Iterator<Item = &Innodb> {
        [self].into_iter().chain(&self.later)
    }

    fn committed(&self, state: &State, table: TableId) -> Vec<Row> {
        let index = self.layout.clustered(table);
        let committed = state.records(index).all(index).filter_map(|record| {
            record.newest_by(|writer| !state.is_open(writer))?.live_values().cloned()
        });
        committed.collect()
    }

    fn server(&self) -> Server {
        self.program.server()
    }

    /// Whether an INSERT … SELECT keeps the AUTO_INCREMENT counter to itself until it ends.
    fn bulk_insert_locks_counter(&self) -> bool {
        let locking = self.program.profile.settings().auto_increment_locking;
        locking != Some(AutoIncrementLocking::Interleaved)
    }

    fn schema(&self) -> &Schema {
        &self.program.schema
    }

    fn plan(&self, statement: StatementId) -> &StatementPlan {
        self.plans[statement.index()].as_ref().expect("every data statement is planned")
    }

    /// Whether this version of the row is live, and has this record in the index.
    fn has_entry(&self, index: &IndexLayout, row: &Record, version: &Version, entry: &Key) -> bool {
        let is_same = |own: Key| index.compare(&own, entry).is_eq();
        !version.deleted
            && (index.clustered
                || index.key(self.server(), &version.values, &row.key).is_ok_and(is_same))
    }

    /// Whether the owner of a secondary entry can depend on which of two transactions is older.
    fn tracks_age(&self) -> bool {
        self.flavor.presumes_own_entries && self.layout.indexes().any(|index| !index.clustered)
    }
}

impl Mechanism for Innodb {
    type State = State;

    fn new(program: Arc<Program>, level: Level) -> Result<Self, Diagnostic> {
        let may_change = !program.later_catalogs.is_empty();
        let layouts = program.catalogs().map(|catalog| Layout::new(&catalog.schema, may_change));
        // The schema keeps no spans, so this refusal has none.
        let layouts = layouts.collect::<Result<_, _>>().map_err(|what| Diagnostic {
            kind: DiagnosticKind::Unmodelled,
            ..Diagnostic::new(format!("simdb does not model {what}"))
        })?;
        let costs_decide = Flavor::of(program.profile).costs_decide_tiny_tables;
        let costing = if costs_decide { Costing::Cheapest } else { Costing::ByRule };
        Ok(Innodb::planned(&program, level, layouts, &Planning::by(costing)))
    }

    fn plannings(&self, start: &State, kinds: &[Statistics]) -> Vec<Option<(Self, Vec<Need>)>> {
        self.other_servers(start, kinds)
    }

    fn may_purge(&self) -> bool {
        !self.purged_indexes.is_empty()
    }

    fn waiting(&self, state: &State, client: ClientId) -> Option<Waiting> {
        match state.waits.of(client) {
            Some(_) => state.sessions.of(client).limit_on_record(self).map(Limit::waiting),
            None => state.metadata.waiting(client, |other| {
 matches!(&state.sessions.of(other).activity, session::Activity::Changing(request, _) if self.program.leads_to_ddl(request.origin))
}),
        }
    }

    fn assumed_paths(&self) -> Vec<AssumedPath> {
        let mut statements: Vec<_> = self.uses().map(|step| step.statement).collect();
        sort::ascending(&mut statements);
        statements.dedup();
        let of_statement = |id: StatementId| {
            let data = self.program.statement(id).as_data()?;
            let mut paths = self.plan(id).assumed_paths(&self.layout, id, data);
            for (_, rival) in self.likely_rivals.iter().filter(|(statement, _)| *statement == id) {
                let mut others = self.plan(id).rival(*rival).assumed_paths(&self.layout, id, data);
                others.retain(|path| !paths.contains(path));
                paths.extend(others);
            }
            Some(paths)
        };
        statements.into_iter().filter_map(of_statement).flatten().collect()
    }

    fn assumptions(&self) -> Vec<Assumption> {
        let limits_idling = self.program.statements.iter().any(|bound| {
            matches!(
                bound.statement,
                Statement::Control(Control::SetTimeout { timeout: Timeout::Session, .. })
            )
        });
        let mut all = vec![Assumption::NoDefaultLockWaitTimeout, Assumption::RowsShareOnePage];
        all.extend(limits_idling.then_some(Assumption::NoIdleTimeout));
        let mut untried = Vec::from_iter(self.catalogs().flat_map(Innodb::untried_plans));
        sort::ascending(&mut untried);
        untried.dedup();
        all.extend(untried.into_iter().map(Assumption::PlanNotTaken));
        all
    }

    fn empty(&self) -> State {
        let catalog = self.program.first_catalog;
        let counters = self.at(catalog).schema().tables.iter().map(|table| Counters {
            highest_tried: 0,
            auto_increment: table.auto_increment_start.max(1).into(),
            hidden_key: 1,
        });
        State {
            records: Shared::new(self.layout.pages().map(|_| Shared::default()).collect()),
            queues: Shared::new(self.layout.pages().map(|_| Shared::default()).collect()),
            counters: Shared::new(counters.collect()),
            sessions: Sessions::new(&self.program.script, Session::new(self)),
            waits: Default::default(),
            metadata: Default::default(),
            catalog,
            history: History::default(),
            notes: Default::default(),
            private_keys: Default::default(),
        }
    }

    fn finish_setup(&self, state: &mut State, history: History) {
        let admin = self.program.script.admin();
        if let Some(txn) = self.transaction(state, admin) {
            let events = &mut Events::ignored();
            let mut kernel = Kernel::new(self, state, events, Pace::Unbroken);
            COMMIT.into_iter().for_each(|task| _ = kernel.run_task(txn.0, task));
        }
        *state.sessions.edit(admin) = Session::new(self);
        state.metadata = Default::default();
        self.layout.indexes().for_each(|index| state.records_mut(index).purge(index));
        state.history = history;
    }

    fn submit(&self, state: &mut State, request: Request) {
        let client = request.origin.client;
        debug_assert_eq!(state.sessions.of(client).activity, Activity::Idle);
        state.sessions.edit(client).activity = Activity::Submitted(request);
    }

    fn request_mut<'s>(&self, state: &'s mut State, client: ClientId) -> Option<&'s mut Request> {
        match &mut state.sessions.edit(client).activity {
            Activity::Submitted(request)
            | Activity::Running(request, _)
            | Activity::Changing(request, _) => Some(request),
            _ => None,
        }
    }

    fn moves(&self, state: &State, _: Granularity) -> Moves {
        let mut moves = Moves::new();
        for client in state.sessions.clients() {
            if state.waits.may_search_from(client) {
                moves.push(Move { client, kind: MoveKind::CheckForDeadlock });
            }
            if !state.can_move(client) {
                continue;
            }
            moves.push(Move { client, kind: MoveKind::Run });
            if let Activity::Running(_, progress) = &state.sessions.of(client).activity {
                let kind = match (progress.races_purge, progress.races_open) {
                    (true, _) => Some(MoveKind::RunAfterPurge),
                    (_, races) => races.then_some(MoveKind::RunAfterOpen),
                };
                moves.extend(kind.map(|kind| Move { client, kind }));
            }
        }
        moves
    }

    fn purges(&self, state: &State) -> Moves {
        let client = self.program.script.admin();
        let places = (0..=u16::MAX).zip(self.at(state.catalog).purgeable(state));
        places.map(|(place, _)| Move { client, kind: MoveKind::Purge(place) }).collect()
    }

    fn advance(&self, state: &mut State, next: Move, pace: Pace, events: &mut Events) {
        let mut kernel = Kernel::new(self, state, events, pace);
        match next.kind {
            MoveKind::Purge(place) => kernel.purge(place.into()),
            MoveKind::TimeOut => kernel.time_out(next.client),
            MoveKind::RunAfterPurge => kernel.resume(next.client, Resumption::AfterPurge),
            MoveKind::RunAfterOpen => kernel.resume(next.client, Resumption::AfterOpen),
            MoveKind::CheckForDeadlock => {
                kernel.check_waiter(next.client);
                kernel.after_release();
            }
            _ => kernel.go_on(next.client),
        }
        kernel.continue_call(next.client);
    }

    fn take_reply(&self, state: &mut State, client: ClientId) -> Option<Reply> {
        let Activity::Replied(reply) = &state.sessions.of(client).activity else { return None };
        let reply = reply.clone();
        state.sessions.edit(client).activity = Activity::Idle;
        Some(reply)
    }

    fn transaction(&self, state: &State, client: ClientId) -> Option<TxnId> {
        state.open_txn(client).map(|txn| txn.id)
    }

    fn disconnect(&self, state: &mut State, client: ClientId, events: &mut Events) {
        let mut kernel = Kernel::new(self, state, events, Pace::Unbroken);
        kernel.cancel_wait(client);
        let origin = Origin { client, ..Default::default() };
        ROLLBACK.into_iter().for_each(|task| _ = kernel.run_task(origin, task));
        kernel.forget_names(client);
        *state.sessions.edit(client) = Session::new(self);
    }

    /// The counters are in the redo log, so they survive.
    fn restart(&self, _state: &mut State) {}

    fn catalog(&self, state: &State) -> CatalogId {
        state.catalog
    }

    fn committed_rows(&self, state: &State, table: TableId) -> Vec<Row> {
        self.at(state.catalog).committed(state, table)
    }

    fn history<'s>(&self, state: &'s State) -> &'s History {
        &state.history
    }

    fn inspect(&self, state: &State) -> Inspection {
        describe::inspect(self.at(state.catalog), state)
    }

    fn check_invariants(&self, state: &State) {
        invariants::check(self.at(state.catalog), state);
    }
}

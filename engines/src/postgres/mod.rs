//! PostgreSQL 14 to 18.
//!
//! From the bottom up:
//! - `storage`: row versions, indexes and snapshots. Start with `storage/chain.rs`.
//! - `locks`: the lock manager and the deadlock detector.
//! - `ssi`: what SERIALIZABLE adds to snapshots.
//! - `state`, `session`, `transaction`, `control`, `settings`, `alteration`: the server as a value,
//!   and how transactions end.
//! - `catalog`, `planner`, `prepared`, `key_queries`, `layout`: what is decided before anything runs.
//! - `plannings`: the other plans that a server may choose, once its tables have aged or grown.
//! - `executor`: one statement, with its scans, row locks, writes, constraints and triggers. DDL is in
//!   `executor/ddl`.
//! - `moves`, `yield_points`: what can happen next.
//!
//! `flavor` holds what differs between releases, and `invariants` what is true of every state.
//! `reduce` and `notes` only make a search smaller, and nothing in them is needed to understand the server.
//!
//! `docs/postgres.md` says what is modelled and what is not.

mod alteration;
mod catalog;
mod control;
mod errors;
mod executor;
mod flavor;
mod inspect;
mod invariants;
mod key_queries;
mod layout;
mod locks;
mod moves;
mod notes;
mod planner;
mod plannings;
mod prepared;
mod reduce;
mod sequence;
mod session;
mod settings;
mod ssi;
mod state;
mod storage;
mod transaction;
mod yield_points;

use std::collections::BTreeSet;
use std::sync::Arc;

use simdb_models::condition::{Need, Statistics};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::event::Events;
use simdb_models::history::History;
use simdb_models::id::{CatalogId, ClientId, Origin, StatementId, TableId, TxnId};
use simdb_models::inspection::Inspection;
use simdb_models::program::Program;
use simdb_models::protocol::{Reply, Request};
use simdb_models::shared::Shared;
use simdb_models::sql::{Control, Statement, Timeout};
use simdb_models::target::Level;
use simdb_models::value::Row;

use self::catalog::Catalog;
use self::flavor::Flavor;
use self::moves::MoveContext;
use self::planner::TableStatistics;
use self::prepared::{Contested, InternalQuery, Preparer};
pub(crate) use self::reduce::PostgresReducer;
use self::reduce::{ComparedHeap, OrderObserver, Queries};
use self::sequence::SequenceState;
use self::session::{Activity, Session};
use self::state::{LatestEnd, State};
use self::storage::Heap;
use self::yield_points::YieldPoints;
use crate::assumption::{AssumedPath, Assumption};
use crate::exec::{HashOrder, Log};
use crate::footprint::Notes;
use crate::keys::PrivateKeys;
use crate::mechanism::{Granularity, Mechanism, Move, Moves, Pace, Waiting};
use crate::sessions::Sessions;

/// All that is fixed before the program runs: its plans, and the rules of its release.
pub(crate) struct Postgres {
    /// As it is bound for the catalog that the setup leaves.
    program: Arc<Program>,
    flavor: &'static Flavor,
    level: Level,
    /// By `TableId`: what the plans rest on.
    statistics: Vec<TableStatistics>,
    /// By `TableId`: whether an update may find no room on its page.
    has_full_pages: Vec<bool>,
    hash_order: HashOrder,
    /// Beside the plans for fresh tables, these can add outcomes, but no symptom except error 40001.
    pub(crate) only_adds_failures: bool,
    /// By `CatalogId`.
    catalogs: Vec<Catalog>,
    contested: Contested,
    /// Whether DDL changes a column's type. Only then does it matter what a session has planned.
    retypes_columns: bool,
    empty_query: InternalQuery,
    yield_points: YieldPoints,
    /// By `TableId`: whether the history must note the rows that a search did not find, because a write
    /// could make them match. True for every table, until the reducer shows where no step writes so.
    has_phantoms: Vec<bool>,
    /// By `TableId`: who can tell in which order its versions were appended.
    order_observers: Vec<OrderObserver>,
}

impl Postgres {
    /// Plans the statements for each catalog. The setup keeps the plans of an `earlier` server.
    fn planned(
        program: Arc<Program>,
        level: Level,
        statistics: Vec<TableStatistics>,
        earlier: Option<&Postgres>,
    ) -> Postgres {
        let (tables, contested) = (program.schema.tables.len(), Contested::of(&program));
        let catalog = |(id, bound): (CatalogId, &Arc<Program>)| {
            let preparer = Preparer::new(bound, &statistics, &contested);
            Catalog::new(id, bound.clone(), &preparer, earlier.map(|server| server.in_catalog(id)))
        };
        let bound = [&program].into_iter().chain(&program.later_catalogs);
        Postgres {
            level,
            catalogs: (0..).map(CatalogId).zip(bound).map(catalog).collect(),
            has_full_pages: vec![false; tables],
            hash_order: HashOrder::Ascending,
            only_adds_failures: false,
            empty_query: Preparer::new(&program, &statistics, &contested).empty_query(),
            yield_points: YieldPoints::all(tables),
            has_phantoms: vec![true; tables],
            order_observers: vec![OrderObserver::Anybody; tables],
            flavor: Flavor::of(program.profile),
            retypes_columns: executor::cached_plans::retypes_columns(&program),
            program,
            statistics,
            contested,
        }
    }

    /// The same server with other statistics.
    fn replanned(&self, statistics: Vec<TableStatistics>) -> Postgres {
        Postgres::planned(self.program.clone(), self.level, statistics, Some(self))
    }

    fn has_routines(&self) -> bool {
        self.program.catalogs().any(|program| !program.routines.is_empty())
    }

    /// Whether the statements and their foreign keys do all the work, each on the tables that it names.
    fn is_plain(&self) -> bool {
        !self.has_routines() && self.has_fixed_tables()
    }

    /// Whether there is neither DDL after the setup nor a partition.
    fn has_fixed_tables(&self) -> bool {
        !self.contested.by_ddl
            && self.program.schema.tables.iter().all(|one| one.partitioning.is_none())
    }
}

impl Mechanism for Postgres {
    type State = State;

    fn new(program: Arc<Program>, level: Level) -> Result<Self, Diagnostic> {
        let statistics = vec![TableStatistics::NEVER_COUNTED; program.schema.tables.len()];
        let server = Postgres::planned(program, level, statistics, None);
        Ok(match plannings::statistics_from_setup(&server) {
            Some(statistics) => server.replanned(statistics),
            None => server,
        })
    }

    fn plannings(&self, start: &State, kinds: &[Statistics]) -> Vec<Option<(Self, Vec<Need>)>> {
        if kinds == [Statistics::Fresh] {
            return vec![None];
        }
        plannings::plannings(self, start, kinds)
    }

    fn purges(&self, _: &State) -> Moves {
        Moves::new()
    }

    fn may_purge(&self) -> bool {
        false
    }

    fn waiting(&self, state: &State, client: ClientId) -> Option<Waiting> {
        let session = state.sessions.of(client);
        session.wait?;
        let limit = moves::wait_limit(self, session);
        let is_stalled = moves::is_stalled(self, state, client);
        Some(Waiting { is_stalled, limit, is_limited_by_scenario: limit.is_some() })
    }

    fn assumed_paths(&self) -> Vec<AssumedPath> {
        let catalog = self.in_catalog(CatalogId::default());
        let steps = self.program.steps.iter().map(|step| step.statement);
        let statements: BTreeSet<StatementId> = steps.chain(catalog.inner_statements()).collect();
        let mut paths = Vec::new();
        for statement in statements {
            let Some((data, prepared)) = catalog.data_statement(statement) else { continue };
            for block in data.blocks() {
                for step in &prepared.plan.block(block).steps {
                    for access in step.access.iter().flat_map(planner::scans) {
                        let (table, alias) = (access.table, block.from[step.item].name.clone());
                        let (method, index) = access.path.method.explain();
                        let index =
                            index.map(|index| catalog.table(table).index_at(index).name.clone());
                        paths.push(AssumedPath { statement, table, alias, method, index });
                    }
                }
            }
        }
        paths
    }

    fn assumptions(&self) -> Vec<Assumption> {
        let limits_session = self.program.statements.iter().any(|bound| {
            matches!(
                bound.statement,
                Statement::Control(Control::SetTimeout {
                    timeout: Timeout::Transaction | Timeout::Session,
                    limit: Some(_),
                    ..
                })
            )
        });
        let mut assumptions =
            vec![Assumption::RelationsFitOnePage, Assumption::NoVacuum, Assumption::NoUnsetTimeout];
        assumptions.extend(limits_session.then_some(Assumption::NoSessionTimeout));
        assumptions
            .extend(Queries::of(self).may_notice_hashing().then_some(Assumption::TwoHashOrders));
        let has_several_tables = self.program.schema.tables.len() > 1;
        assumptions.extend(has_several_tables.then_some(Assumption::TablesAgeTogether));
        assumptions
    }

    fn empty(&self) -> State {
        let schema = &self.program.schema;
        let heap = |table| Shared::new(ComparedHeap::new(Heap::new(schema.table(table))));
        State {
            sessions: Sessions::new(&self.program.script, Session::new(self.level)),
            heaps: Shared::new(schema.table_ids().map(heap).collect()),
            counters: Shared::new(schema.sequences.iter().map(SequenceState::new).collect()),
            transactions: Shared::default(),
            locks: Shared::default(),
            ssi: Shared::default(),
            latest_end: LatestEnd::default(),
            notes: Notes::default(),
            private_keys: PrivateKeys::default(),
            history: History::default(),
            catalog: self.program.first_catalog,
        }
    }

    fn finish_setup(&self, state: &mut State, history: History) {
        self.disconnect(state, self.program.script.admin(), &mut Events::ignored());
        self.program.schema.table_ids().for_each(|table| state.heap_mut(table).finish_setup());
        state.history = history;
    }

    fn submit(&self, state: &mut State, request: Request) {
        debug_assert_eq!(state.sessions.of(request.origin.client).activity, Activity::Idle);
        state.sessions.edit(request.origin.client).activity =
            Activity::Running(request.clone(), Log::default());
    }

    fn request_mut<'s>(&self, state: &'s mut State, client: ClientId) -> Option<&'s mut Request> {
        match &mut state.sessions.edit(client).activity {
            Activity::Running(request, _) => Some(request),
            _ => None,
        }
    }

    fn moves(&self, state: &State, granularity: Granularity) -> Moves {
        moves::moves(state, granularity)
    }

    fn advance(&self, state: &mut State, next: Move, pace: Pace, events: &mut Events) {
        MoveContext { server: self, state, events, client: next.client, pace }.take(next.kind);
    }

    fn take_reply(&self, state: &mut State, client: ClientId) -> Option<Reply> {
        let Session { activity: Activity::Done(reply), pending_ssi_release: None, .. } =
            state.sessions.of(client)
        else {
            return None;
        };
        let reply = reply.clone();
        state.sessions.edit(client).activity = Activity::Idle;
        Some(reply)
    }

    fn transaction(&self, state: &State, client: ClientId) -> Option<TxnId> {
        state.sessions.of(client).transaction.as_ref().map(|txn| txn.id)
    }

    fn disconnect(&self, state: &mut State, client: ClientId, events: &mut Events) {
        let origin = self
            .transaction(state, client)
            .map_or(Origin { client, ..Origin::default() }, |txn| txn.0);
        state.roll_back(origin, events);
        state.release_from_ssi(client);
        state.note_unlocking(client);
        state.locks.edit().release_all(client, |_| true);
        *state.sessions.edit(client) = Session::new(self.level);
        state.wake();
    }

    fn restart(&self, state: &mut State) {
        let schema = &self.in_catalog(state.catalog).program.schema;
        let counters = state.counters.edit().iter_mut().zip(&schema.sequences);
        counters.for_each(|(counter, sequence)| counter.recover(sequence));
        // Nothing of such a table is in the log. Source: `ResetUnloggedRelations`.
        let unlogged = schema.table_ids().filter(|&table| schema.table(table).unlogged);
        unlogged.for_each(|table| state.heap_mut(table).truncate());
    }

    fn catalog(&self, state: &State) -> CatalogId {
        state.catalog
    }

    fn committed_rows(&self, state: &State, table: TableId) -> Vec<Row> {
        let versions = state.heap(table).chains().flat_map(|(_, chain)| chain.versions());
        let current = versions.filter(|version| state.transactions.is_current(version));
        current.map(|version| version.values.clone()).collect()
    }

    fn history<'s>(&self, state: &'s State) -> &'s History {
        &state.history
    }

    fn inspect(&self, state: &State) -> Inspection {
        inspect::inspect(self.in_catalog(state.catalog), state)
    }

    fn check_invariants(&self, state: &State) {
        invariants::check(self, state);
    }
}

//! One interface to every modelled server. It passes each call on to that server's [`Mechanism`], and
//! lets its [`Reducer`] see each state that results.

use std::sync::Arc;

use simdb_models::condition::{Need, Statistics};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::Failure;
use simdb_models::event::Events;
use simdb_models::history::{Detail, History};
use simdb_models::id::{ClientId, ColumnId, Origin, StatementId, TableId, TxnId};
use simdb_models::inspection::Inspection;
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::protocol::{Answer, Command, Readings, Reply, Request, Surroundings};
use simdb_models::sql::Operation;
use simdb_models::target::{Level, Target};
use simdb_models::value::{Row, Value};

use crate::assumption::{AssumedPath, Assumption};
use crate::exec;
use crate::footprint::{Footprint, Thing};
use crate::innodb::{Innodb, InnodbReducer};
use crate::keys::{Counter, PrivateKeys};
use crate::mechanism::{Granularity, Mechanism, Move, Moves, Pace, Waiting};
use crate::postgres::{Postgres, PostgresReducer};
use crate::reducer::Reducer;

/// A modelled server, ready to run one program. It never changes; a [`Database`] does.
pub struct Engine {
    program: Arc<Program>,
    level: Level,
    model: Model,
    needs: Vec<Need>,
}

/// The rules of one storage engine, and the reducer of its states.
#[expect(clippy::large_enum_variant, reason = "a search has one, and never copies it")]
enum Model {
    Postgres(Postgres, PostgresReducer),
    Innodb(Innodb, InnodbReducer),
}

impl From<Postgres> for Model {
    fn from(mut rules: Postgres) -> Model {
        let reducer = PostgresReducer::basic(&mut rules);
        Model::Postgres(rules, reducer)
    }
}

impl From<Innodb> for Model {
    fn from(mut rules: Innodb) -> Model {
        let reducer = InnodbReducer::basic(&mut rules);
        Model::Innodb(rules, reducer)
    }
}

/// The whole state of a server, as a plain value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Database(State);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum State {
    Postgres(<Postgres as Mechanism>::State),
    Innodb(<Innodb as Mechanism>::State),
}

/// Evaluates an expression that is the same for every engine, though its types differ. The closure-like
/// part names the engine's rules, its reducer and, if a database is given, that database's state.
macro_rules! dispatch {
    ($model:expr, |$rules:pat_param, $reducer:pat_param| $body:expr) => {
        match $model {
            Model::Postgres($rules, $reducer) => $body,
            Model::Innodb($rules, $reducer) => $body,
        }
    };
    ($model:expr, $db:expr, |$rules:pat_param, $reducer:pat_param, $state:ident| $body:expr) => {
        match ($model, $db) {
            (Model::Postgres($rules, $reducer), Database(State::Postgres($state))) => $body,
            (Model::Innodb($rules, $reducer), Database(State::Innodb($state))) => $body,
            _ => unreachable!("a database belongs to the engine that started it"),
        }
    };
}

impl Engine {
    /// Plans the program's statements for the server of its profile. Sessions start at this `level`.
    pub fn new(program: Arc<Program>, level: Level) -> Result<Engine, Diagnostic> {
        let model = match program.server() {
            Server::Postgres => Postgres::new(program.clone(), level)?.into(),
            Server::Mysql | Server::Mariadb => Innodb::new(program.clone(), level)?.into(),
        };
        Ok(Engine { program, level, model, needs: Vec::new() })
    }

    /// The same server under each set of plans that it may choose for tables of these `kinds`, and that
    /// the program can tell from the others. `None` stands for its own plans. `start` is what the setup
    /// left.
    pub fn plannings(&self, start: &Database, kinds: &[Statistics]) -> Vec<Option<Engine>> {
        let engine = |model, needs| Engine {
            program: self.program.clone(),
            level: self.level,
            model,
            needs,
        };
        dispatch!(&self.model, start, |rules, _, state| {
            let plannings = rules.plannings(state, kinds).into_iter();
            plannings.map(|other| other.map(|(rules, needs)| engine(rules.into(), needs))).collect()
        })
    }

    /// What a server needs in order to choose this engine's plans.
    pub fn needs(&self) -> &[Need] {
        &self.needs
    }

    /// Whether these plans, beside those for fresh tables, can add outcomes but no symptom except
    /// error 40001.
    pub fn only_adds_failures(&self) -> bool {
        matches!(&self.model, Model::Postgres(rules, _) if rules.only_adds_failures)
    }

    /// Whether purge may ever have something to do.
    pub fn may_purge(&self) -> bool {
        dispatch!(&self.model, |rules, _| rules.may_purge())
    }

    /// `None` unless the client's request waits for a lock.
    pub fn waiting(&self, db: &Database, client: ClientId) -> Option<Waiting> {
        dispatch!(&self.model, db, |rules, _, state| rules.waiting(state, client))
    }

    /// The scenario that it runs, with its statements bound.
    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// Its profile, and the level at which sessions start.
    pub fn target(&self) -> Target {
        Target { profile: self.program.profile, level: self.level }
    }

    /// Runs the setup, and gives the database on which every schedule starts.
    pub fn start(&self, detail: Detail) -> Result<Database, Diagnostic> {
        self.start_in(detail, &[])
    }

    /// The same, with the surroundings of each statement of the setup.
    pub fn start_in(
        &self,
        detail: Detail,
        surroundings: &[Surroundings],
    ) -> Result<Database, Diagnostic> {
        let (mut db, _) = self.run_setup(surroundings)?;
        dispatch!(&self.model, &mut db, |rules, reducer, state| {
            rules.finish_setup(state, History::new(detail));
            reducer.after_setup(rules, state);
        });
        self.check_invariants(&db);
        Ok(db)
    }

    /// How many uuids each statement of the setup draws.
    pub fn uuids_drawn_in_setup(&self) -> Result<Vec<usize>, Diagnostic> {
        Ok(self.run_setup(&[])?.1)
    }

    fn run_setup(
        &self,
        surroundings: &[Surroundings],
    ) -> Result<(Database, Vec<usize>), Diagnostic> {
        let (mut uuids, mut transaction_began) = (Vec::new(), 0);
        let mut db = Database(match &self.model {
            Model::Postgres(rules, _) => State::Postgres(rules.empty()),
            Model::Innodb(rules, _) => State::Innodb(rules.empty()),
        });
        for (position, &statement) in self.program.setup.iter().enumerate() {
            let origin = Origin::new(self.admin(), 0, position as u16);
            let span = self.program.span(statement);
            let mut request = Request::new(origin, Command::Run(statement), Row::default());
            request.surroundings = surroundings.get(position).cloned().unwrap_or_default();
            if !self.is_in_transaction(&db, self.admin()) {
                transaction_began = request.surroundings.clock.statement;
            }
            request.surroundings.clock.transaction = transaction_began;
            let reply = self.reply_alone(&mut db, request);
            let drawn = reply.as_ref().and_then(|reply| reply.nontransactional.as_ref());
            uuids.push(drawn.map_or(0, |drawn| drawn.uuids as usize));
            match reply.map(|reply| reply.result) {
                Some(Ok(_)) => {}
                Some(Err(Failure::Unmodelled(what))) => {
                    return Err(Diagnostic::unmodelled(span, what));
                }
                Some(Err(Failure::Sql(error))) => {
                    return Err(Diagnostic::at(
                        span,
                        format!("the setup fails with error {error}"),
                    )
                    .with_help("each statement before the first `---` must succeed"));
                }
                None => return Err(Diagnostic::at(span, "the setup waits for a lock forever")),
            }
        }
        Ok((db, uuids))
    }

    /// Runs a request to its end while no other client moves. `None` if it has to wait.
    pub fn run_alone(
        &self,
        db: &mut Database,
        request: Request,
    ) -> Option<Result<Answer, Failure>> {
        self.reply_alone(db, request).map(|reply| reply.result)
    }

    fn reply_alone(&self, db: &mut Database, request: Request) -> Option<Reply> {
        let client = request.origin.client;
        self.submit(db, request);
        let own_move = |db: &Database| {
            self.moves(db, Granularity::Statement).into_iter().find(|next| next.client == client)
        };
        while let Some(next) = own_move(db) {
            self.make_move(db, next, Pace::Unbroken, &mut Events::ignored());
        }
        self.take_reply(db, client)
    }

    /// Whether an invariant's query gives at least one row and only true ones, on a database in which no
    /// client has a transaction.
    pub fn holds(
        &self,
        db: &Database,
        invariant: StatementId,
        (inputs, clock): (Row, Readings),
    ) -> Result<bool, Diagnostic> {
        let origin = Origin::new(self.admin(), 1, 0);
        let mut request = Request::new(origin, Command::Run(invariant), inputs);
        request.surroundings.clock = clock;
        // MySQL has no type for truth values, so a number can stand here. Only 1 is true.
        let is_true = |row: &Row| row.first().and_then(Value::as_integer) == Some(1);
        match self.run_alone(&mut db.clone(), request) {
            Some(Ok(Answer { rows: Some(rows), .. })) => {
                Ok(!rows.is_empty() && rows.iter().all(is_true))
            }
            Some(Err(Failure::Unmodelled(what))) => {
                Err(Diagnostic::unmodelled(self.program.span(invariant), what))
            }
            _ => Ok(false),
        }
    }

    /// Whether a step's `if` is true of these variables at this time.
    pub fn condition(
        &self,
        condition: StatementId,
        inputs: (&[Value], Readings),
    ) -> Result<bool, Diagnostic> {
        let span = self.program.span(condition);
        let body = self.program.statement(condition).as_data().map(|data| &data.body);
        let Some([output]) = body.and_then(Operation::outputs) else {
            return Err(Diagnostic::at(span, "this is not a condition"));
        };
        match exec::evaluate_at(self.program.server(), &output.expr, &[], inputs) {
            Ok(value) => Ok(value.truth() == Some(true)),
            Err(Failure::Unmodelled(what)) => Err(Diagnostic::unmodelled(span, what)),
            Err(Failure::Sql(error)) => {
                Err(Diagnostic::at(span, format!("the condition fails with error {error}")))
            }
        }
    }

    /// Every connection is lost and every open transaction rolls back.
    pub fn crash(&self, db: &mut Database, events: &mut Events) {
        self.program.script.client_ids().for_each(|client| self.disconnect(db, client, events));
        dispatch!(&self.model, db, |rules, _, state| rules.restart(state));
    }

    /// How each step is taken to reach each of its tables.
    pub fn assumed_paths(&self) -> Vec<AssumedPath> {
        dispatch!(&self.model, |rules, _| rules.assumed_paths())
    }

    /// What every result rests on besides the access paths.
    pub fn assumptions(&self) -> Vec<Assumption> {
        dispatch!(&self.model, |rules, _| rules.assumptions())
    }

    /// Notes the request of a client that has none under way. Nothing happens until its first move.
    pub fn submit(&self, db: &mut Database, request: Request) {
        dispatch!(&self.model, db, |rules, _, state| rules.submit(state, request))
    }

    /// Tells the client's statement that it goes on so many microseconds after it began.
    pub fn delay(&self, db: &mut Database, client: ClientId, micros: i64) {
        if let Some(request) =
            dispatch!(&self.model, db, |rules, _, state| rules.request_mut(state, client))
        {
            request.surroundings.clock.delay = micros;
        }
    }

    /// What the server can do next. There is nothing once each request has its reply or waits for a lock.
    pub fn moves(&self, db: &Database, granularity: Granularity) -> Moves {
        dispatch!(&self.model, db, |rules, _, state| rules.moves(state, granularity))
    }

    /// What purge may do now, though it never has to.
    pub fn purges(&self, db: &Database) -> Moves {
        dispatch!(&self.model, db, |rules, _, state| rules.purges(state))
    }

    /// Makes one of the [`moves`](Engine::moves) or purges, and tells `events` what happened in it.
    pub fn advance(&self, db: &mut Database, next: Move, pace: Pace, events: &mut Events) {
        self.make_move(db, next, pace, events);
        self.check_invariants(db);
    }

    /// The same for nobody's ears, but it gives what the move touched.
    pub fn advance_and_note(&self, db: &mut Database, next: Move, pace: Pace) -> Footprint {
        let footprint = dispatch!(&self.model, &mut *db, |rules, reducer, state| {
            let footprint = reducer.footprint_of(rules, (state, next.client), |state| {
                rules.advance(state, next, pace, &mut Events::ignored())
            });
            reducer.after_move(rules, state, next.client);
            footprint
        });
        self.check_invariants(db);
        footprint
    }

    /// Puts each order that no move compares into one fixed form. Unless it is that of the setup, the
    /// database is then good only for being compared with others.
    pub fn forget_orders(&self, db: &mut Database, is_compared: &dyn Fn(Thing) -> bool) {
        dispatch!(&self.model, db, |rules, reducer, state| {
            reducer.forget_orders(rules, state, is_compared)
        })
    }

    /// The key that the counter gives next. `None` if its keys could not be [private](crate::keys).
    pub fn next_key(&self, db: &Database, counter: Counter) -> Option<i64> {
        dispatch!(&self.model, db, |rules, reducer, state| reducer.next_key(rules, state, counter))
    }

    /// From now on each client draws the keys of these counters from a range of its own.
    pub fn make_keys_private(&self, db: &mut Database, counters: &[Counter]) {
        let keys = PrivateKeys::new(counters, self.program.script.clients.len());
        dispatch!(&self.model, db, |_, reducer, state| *reducer.private_keys(state) = keys)
    }

    /// How far the client's statement has come, and a fingerprint of what it has met.
    pub fn progress(&self, db: &Database, client: ClientId) -> (usize, u64) {
        dispatch!(&self.model, db, |_, reducer, state| reducer.progress(state, client))
    }

    /// For a client that waits: some clients, of whom one must move before its wait can end or be on a new
    /// cycle. `None` if anybody could bring that about.
    pub fn blockers(&self, db: &Database, waiter: ClientId) -> Option<Vec<ClientId>> {
        dispatch!(&self.model, db, |rules, reducer, state| reducer.blockers(rules, state, waiter))
    }

    /// Gives the reply if the client's request has ended, and leaves its session free for the next.
    pub fn take_reply(&self, db: &mut Database, client: ClientId) -> Option<Reply> {
        dispatch!(&self.model, db, |rules, _, state| rules.take_reply(state, client))
    }

    /// Drops the client's request, rolls back its transaction, and gives it a fresh session.
    pub fn disconnect(&self, db: &mut Database, client: ClientId, events: &mut Events) {
        dispatch!(&self.model, &mut *db, |rules, reducer, state| {
            rules.disconnect(state, client, events);
            reducer.after_move(rules, state, client);
        });
        self.check_invariants(db);
    }

    /// The program as it is bound for the catalog that a new transaction would see.
    pub fn catalog(&self, db: &Database) -> &Program {
        self.program.in_catalog(dispatch!(&self.model, db, |rules, _, state| rules.catalog(state)))
    }

    /// The rows that a new transaction would see, in no particular order.
    pub fn committed_rows(&self, db: &Database, table: TableId) -> Vec<Row> {
        dispatch!(&self.model, db, |rules, _, state| rules.committed_rows(state, table))
    }

    /// By `TableId`: what `SELECT *` would give a new transaction, in no particular order.
    pub fn shown_tables(&self, db: &Database) -> Vec<Vec<Row>> {
        let schema = &self.catalog(db).schema;
        let shown = |id: TableId| {
            let table = schema.table(id);
            if !table.exists {
                return Vec::new();
            }
            let mut rows = self.committed_rows(db, id);
            if table.partitioning.is_some() {
                let partitions = schema.with_partitions(id).into_iter().skip(1);
                rows.extend(partitions.flat_map(|partition| self.committed_rows(db, partition)));
            }
            if !table.shown_columns().map(ColumnId::index).eq(0..table.columns.len()) {
                for row in &mut rows {
                    *row =
                        table.shown_columns().map(|column| row[column.index()].clone()).collect();
                }
            }
            rows
        };
        schema.table_ids().map(shown).collect()
    }

    /// What each transaction has read and written since the setup.
    pub fn history<'d>(&self, db: &'d Database) -> &'d History {
        dispatch!(&self.model, db, |rules, _, state| rules.history(state))
    }

    /// The versions, locks and waits of this moment, for people to read.
    pub fn inspect(&self, db: &Database) -> Inspection {
        dispatch!(&self.model, db, |rules, _, state| rules.inspect(state))
    }

    /// Whether the client has a transaction open.
    pub fn is_in_transaction(&self, db: &Database, client: ClientId) -> bool {
        self.transaction(db, client).is_some()
    }

    /// The client's open transaction, if it has one.
    fn transaction(&self, db: &Database, client: ClientId) -> Option<TxnId> {
        dispatch!(&self.model, db, |rules, _, state| rules.transaction(state, client))
    }

    /// Replaces the reducer by that of [`Reducer::for_statements`].
    pub(crate) fn reduce_for_statements(&mut self, keyed: &[bool]) {
        dispatch!(&mut self.model, |rules, reducer| *reducer =
            Reducer::for_statements(rules, keyed))
    }

    fn make_move(&self, db: &mut Database, next: Move, pace: Pace, events: &mut Events) {
        dispatch!(&self.model, db, |rules, reducer, state| {
            rules.advance(state, next, pace, events);
            reducer.after_move(rules, state, next.client);
        })
    }

    /// A check reads every row that has changed. [`Engine::run_alone`] makes none, or a setup of many
    /// statements would take quadratic time.
    fn check_invariants(&self, db: &Database) {
        if cfg!(debug_assertions) {
            dispatch!(&self.model, db, |rules, _, state| rules.check_invariants(state))
        }
    }

    fn admin(&self) -> ClientId {
        self.program.script.admin()
    }
}

//! One face for all servers. The methods that only pass a call on are described on [`Mechanism`].

use std::sync::Arc;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::Failure;
use simdb_models::event::Events;
use simdb_models::history::{Detail, History};
use simdb_models::id::{ClientId, Origin, StatementId, TableId, TxnId};
use simdb_models::inspection::Inspection;
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::protocol::{Answer, Command, Reply, Request};
use simdb_models::sql::Operation;
use simdb_models::target::{Level, Target};
use simdb_models::value::{Row, Value};

use crate::exec;
use crate::innodb::Innodb;
use crate::mechanism::Assumption;
use crate::mechanism::{AssumedPath, Granularity, Mechanism, Move, Moves, Pace, Planning};
use crate::postgres::Postgres;

/// A modelled server, ready to run one program. It never changes; a [`Database`] does.
pub struct Engine {
    program: Arc<Program>,
    level: Level,
    kind: Kind,
}

enum Kind {
    Postgres(Postgres),
    Innodb(Innodb),
}

/// The whole state of a server, as a plain value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Database(State);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum State {
    Postgres(<Postgres as Mechanism>::State),
    Innodb(<Innodb as Mechanism>::State),
}

/// Calls a method of whichever mechanism this engine has.
macro_rules! delegate {
    ($engine:ident.$method:ident()) => {
        match &$engine.kind {
            Kind::Postgres(mechanism) => mechanism.$method(),
            Kind::Innodb(mechanism) => mechanism.$method(),
        }
    };
    ($engine:ident.$method:ident($state:expr $(, $argument:expr)*)) => {
        match (&$engine.kind, $state) {
            (Kind::Postgres(mechanism), State::Postgres(state)) => mechanism.$method(state $(, $argument)*),
            (Kind::Innodb(mechanism), State::Innodb(state)) => mechanism.$method(state $(, $argument)*),
            _ => unreachable!("a database belongs to the engine that started it"),
        }
    };
}

impl Engine {
    pub fn new(
        program: Arc<Program>,
        level: Level,
        planning: Planning,
    ) -> Result<Engine, Diagnostic> {
        let own = program.clone();
        let kind = match program.server() {
            Server::Postgres => Kind::Postgres(Postgres::new(own, level, planning)?),
            Server::Mysql | Server::Mariadb => Kind::Innodb(Innodb::new(own, level, planning)?),
        };
        Ok(Engine { program, level, kind })
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn target(&self) -> Target {
        Target { profile: self.program.profile, level: self.level }
    }

    /// Runs the setup.
    pub fn start(&self, detail: Detail) -> Result<Database, Diagnostic> {
        let mut db = Database(match &self.kind {
            Kind::Postgres(mechanism) => State::Postgres(mechanism.empty()),
            Kind::Innodb(mechanism) => State::Innodb(mechanism.empty()),
        });
        for (position, &statement) in self.program.setup.iter().enumerate() {
            let origin = Origin { client: self.admin(), attempt: 0, position: position as u16 };
            let span = self.program.span(statement);
            match self.run_alone(&mut db, plain_request(origin, statement, Row::default())) {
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
        delegate!(self.finish_setup(&mut db.0, History::new(detail)));
        Ok(db)
    }

    /// Runs a request to its end while no other client moves. `None` if it has to wait.
    pub fn run_alone(
        &self,
        db: &mut Database,
        request: Request,
    ) -> Option<Result<Answer, Failure>> {
        let client = request.origin.client;
        self.submit(db, request);
        let own_move = |db: &Database| {
            self.moves(db, Granularity::Statement).into_iter().find(|next| next.client == client)
        };
        while let Some(next) = own_move(db) {
            self.advance(db, next, Pace::Unbroken, &mut Events::ignored());
        }
        self.take_reply(db, client).map(|reply| reply.result)
    }

    /// Whether an invariant's query gives true, on a database in which no client has a transaction.
    pub fn holds(
        &self,
        db: &Database,
        invariant: StatementId,
        inputs: Row,
    ) -> Result<bool, Diagnostic> {
        let origin = Origin { client: self.admin(), attempt: 1, position: 0 };
        match self.run_alone(&mut db.clone(), plain_request(origin, invariant, inputs)) {
            Some(Ok(Answer { rows: Some(rows), .. })) => {
                Ok(rows.first().and_then(|row| row.first()?.truth()) == Some(true))
            }
            Some(Err(Failure::Unmodelled(what))) => {
                Err(Diagnostic::unmodelled(self.program.span(invariant), what))
            }
            _ => Ok(false),
        }
    }

    /// Whether a step's `if` is true of these variables.
    pub fn condition(
        &self,
        condition: StatementId,
        variables: &[Value],
    ) -> Result<bool, Diagnostic> {
        let span = self.program.span(condition);
        let body = self.program.statement(condition).as_data().map(|data| &data.body);
        let Some([output]) = body.and_then(Operation::outputs) else {
            return Err(Diagnostic::at(span, "this is not a condition"));
        };
        match exec::evaluate_row(self.program.server(), &output.expr, &[], variables) {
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
        delegate!(self.restart(&mut db.0));
    }

    /// Lets the engine forget what no step of this program can observe, so that more states are equal.
    pub fn reduce_states(&mut self) {
        let keyed = crate::reduce::keyed_tables(self);
        match &mut self.kind {
            Kind::Postgres(mechanism) => mechanism.overlook(keyed),
            Kind::Innodb(mechanism) => mechanism.overlook(keyed),
        }
    }

    pub fn keeps_snapshot(&self, db: &Database, client: ClientId) -> bool {
        delegate!(self.keeps_snapshot(&db.0, client))
    }

    pub fn assumed_paths(&self) -> Vec<AssumedPath> {
        delegate!(self.assumed_paths())
    }

    pub fn assumptions(&self) -> Vec<Assumption> {
        delegate!(self.assumptions())
    }

    pub fn submit(&self, db: &mut Database, request: Request) {
        delegate!(self.submit(&mut db.0, request))
    }

    pub fn moves(&self, db: &Database, granularity: Granularity) -> Moves {
        delegate!(self.moves(&db.0, granularity))
    }

    pub fn advance(&self, db: &mut Database, next: Move, pace: Pace, events: &mut Events) {
        delegate!(self.advance(&mut db.0, next, pace, events))
    }

    pub fn take_reply(&self, db: &mut Database, client: ClientId) -> Option<Reply> {
        delegate!(self.take_reply(&mut db.0, client))
    }

    pub fn transaction(&self, db: &Database, client: ClientId) -> Option<TxnId> {
        delegate!(self.transaction(&db.0, client))
    }

    pub fn disconnect(&self, db: &mut Database, client: ClientId, events: &mut Events) {
        delegate!(self.disconnect(&mut db.0, client, events))
    }

    pub fn committed_rows(&self, db: &Database, table: TableId) -> Vec<Row> {
        delegate!(self.committed_rows(&db.0, table))
    }

    pub fn history<'d>(&self, db: &'d Database) -> &'d History {
        delegate!(self.history(&db.0))
    }

    pub fn inspect(&self, db: &Database) -> Inspection {
        delegate!(self.inspect(&db.0))
    }

    fn admin(&self) -> ClientId {
        self.program.script.admin()
    }
}

fn plain_request(origin: Origin, statement: StatementId, variables: Row) -> Request {
    Request { origin, command: Command::Run(statement), variables, nontransactional: None }
}

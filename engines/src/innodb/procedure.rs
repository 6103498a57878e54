//! CALL: a procedure's statements run as if the client had sent them, one by one.
//!
//! So under autocommit each is a transaction of its own, any may be COMMIT, and a handler can catch even a
//! deadlock, and go on outside the transaction that it ended.
//!
//! A CALL that must wait keeps only the replies of its finished statements. When the next one has ended, the
//! interpreter runs again from the top, and is handed those replies.
//!
//! Source: `sp_head::execute`, `sp_instr_stmt::execute`.

use simdb_models::error::{ErrorClass, Failure, SqlError};
use simdb_models::event::EventKind;
use simdb_models::id::{CatalogId, ClientId, Origin, RoutineId};
use simdb_models::program::Program;
use simdb_models::protocol::{Answer, Command, Nontransactional, Readings, Reply, Request};

use super::errors;
use super::kernel::Kernel;
use super::session::Activity;
use crate::exec::{ExecResult, Stop};
use crate::routine::{self, Effort, Host, Inner};

/// A CALL that is under way. The session's activity is that of its current statement.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub request: Request,
    routine: RoutineId,
    /// The one that the procedure was loaded in.
    pub catalog: CatalogId,
    results: Vec<Result<Answer, Failure>>,
    /// What its statements have drawn and skipped so far.
    pub nontransactional: Nontransactional,
    /// The latest [`Origin::part`] that was given out.
    pub parts: u16,
    /// The current statement stops after so many rows.
    pub rows_wanted: usize,
    /// The sum of its statements' row counts.
    pub rows_counted: i64,
}

/// The interpreter's side of a CALL, during one move.
struct Caller<'k, 'm, 's> {
    kernel: &'k mut Kernel<'m, 's>,
    client: ClientId,
    program: &'m Program,
    effort: Effort,
    replayed: usize,
    /// This move has run a statement that others could notice.
    has_stepped: bool,
}

impl Kernel<'_, '_> {
    pub fn begin_call(&mut self, request: Request, routine: RoutineId) {
        let client = request.origin.client;
        self.state.sessions.edit(client).call = Some(Box::new(Call {
            request,
            routine,
            catalog: self.state.catalog,
            results: Vec::new(),
            nontransactional: Nontransactional::default(),
            parts: 0,
            rows_wanted: usize::MAX,
            rows_counted: 0,
        }));
        self.interpret(client, false);
    }

    /// Goes on with the client's CALL, if a statement of it has just ended.
    pub fn continue_call(&mut self, client: ClientId) {
        if self.take_result(client) {
            self.interpret(client, true);
        }
    }

    fn take_result(&mut self, client: ClientId) -> bool {
        let session = self.state.sessions.of(client);
        let (Some(_), Activity::Replied(reply)) = (&session.call, &session.activity) else {
            return false;
        };
        let Reply { result, nontransactional } = reply.clone();
        let call = self.call_mut(client);
        call.nontransactional.silent_victim |=
            nontransactional.is_some_and(|own| own.silent_victim);
        call.results.push(result);
        true
    }

    fn call_mut(&mut self, client: ClientId) -> &mut Call {
        self.state.sessions.edit(client).call.as_mut().expect("a CALL is under way")
    }

    fn interpret(&mut self, client: ClientId, has_stepped: bool) {
        let call = self.call_mut(client);
        let (routine, catalog, variables) =
            (call.routine, call.catalog, call.request.variables.clone());
        let program = &*self.root.at(catalog).program;
        let effort = Effort::default();
        let mut caller = Caller { kernel: self, client, program, effort, replayed: 0, has_stepped };
        let result = match routine::run_block(&mut caller, routine, &variables) {
            Ok(answer) => Ok(answer),
            Err(Stop::Failed(failure)) => Err(failure),
            Err(Stop::Paused) => return,
        };
        let handled_contention = caller.effort.has_handled_contention();
        let session = self.state.sessions.edit(client);
        let Call { results, mut nontransactional, rows_counted, .. } =
            *session.call.take().expect("a CALL is under way");
        let is_deadlock = |result: &Result<Answer, Failure>| matches!(result, Err(Failure::Sql(error)) if ErrorClass::of(error.code).is_deadlock());
        nontransactional.handled_contention |= handled_contention;
        nontransactional.silent_victim |= !is_deadlock(&result) && results.iter().any(is_deadlock);
        let count = match self.model.flavor.sql_layer.call_sums_row_counts {
            _ if result.is_err() => -1,
            true => rows_counted,
            false => session.row_count.max(0),
        };
        let nontransactional =
            (nontransactional != Nontransactional::default()).then(|| nontransactional.into());
        session.activity = Activity::Replied(Reply { result, nontransactional });
        self.note_row_count(client, count);
    }
}

impl Caller<'_, '_, '_> {
    fn call(&self) -> &Call {
        self.kernel.state.sessions.of(self.client).call.as_ref().expect("a CALL is under way")
    }

    /// Submits the statement, and runs it as far as this move may go. False if it has not ended.
    fn run(&mut self, inner: Inner) -> ExecResult<bool> {
        let (client, statement) = (self.client, inner.statement);
        let call = self.kernel.call_mut(client);
        call.parts = call.parts.checked_add(1).ok_or_else(errors::too_many_parts)?;
        call.rows_wanted = inner.rows_wanted;
        let (origin, catalog) = (Origin { part: call.parts, ..call.request.origin }, call.catalog);
        let command = Command::Run(statement);
        let request =
            Request { origin, command, variables: inner.variables, ..call.request.clone() };
        self.kernel.events.emit(origin, || EventKind::Inside { statement, catalog });
        self.kernel.state.sessions.edit(client).activity = Activity::Submitted(request);
        let plan = self.kernel.root.at(catalog).plans[statement.index()].as_ref();
        let is_noticed = !plan.is_some_and(|plan| plan.is_private);
        if is_noticed
            && std::mem::replace(&mut self.has_stepped, true)
            && self.kernel.should_yield(client)
        {
            return Ok(false);
        }
        self.kernel.go_on(client);
        Ok(self.kernel.take_result(client))
    }
}

impl<'m> Host<'m> for Caller<'_, 'm, '_> {
    fn program(&self) -> &'m Program {
        self.program
    }

    fn effort(&mut self) -> &mut Effort {
        &mut self.effort
    }

    fn clock(&self) -> Readings {
        self.call().request.surroundings.clock
    }

    fn run_inner(&mut self, inner: Inner) -> ExecResult<Answer> {
        if self.replayed == self.call().results.len() && !self.run(inner)? {
            return Err(Stop::Paused);
        }
        self.replayed += 1;
        Ok(self.call().results[self.replayed - 1].clone()?)
    }

    fn lets_handle(&self, error: &SqlError) -> bool {
        !errors::is_kill(error)
    }
}

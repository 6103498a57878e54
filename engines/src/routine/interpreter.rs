//! One call of a routine, from its first instruction to its result.
//!
//! The two families handle errors in opposite ways. PostgreSQL unwinds to the block, undoes all that
//! the block did, and then runs the handler. MySQL and MariaDB run the handler on the spot, with the
//! block's earlier writes in place, and then go on or leave the block.

use std::collections::VecDeque;
use std::sync::Arc;

use simdb_models::diagnostic::Span;
use simdb_models::error::{ErrorClass, Failure, SqlError};
use simdb_models::id::{RoutineId, StatementId, VariableId};
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::protocol::Answer;
use simdb_models::routine::{Destination, Handler, Instruction, Label, Raise, Reports, Routine};
use simdb_models::routine::{RowsExpected, Severity, Target, Targets};
use simdb_models::sql::{Effect, ExprKind, Select, Statement, Volatility};
use simdb_models::value::{Row, Type, Value};

use super::variables::Variables;
use super::{Host, Inner, handlers, is_setup};
use crate::exec::{ExecResult, Stop, evaluate_at};

/// PL/pgSQL fetches this many rows of a loop's query before the first round, or only one where the routine may
/// commit. Source: `exec_for_query`.
const FIRST_FETCH: usize = 10;
const DDL_VERBS: [&str; 6] = ["create", "alter", "drop", "comment", "grant", "revoke"];

/// Where a routine goes on after an instruction.
#[derive(Clone, Copy)]
enum Next {
    Onward,
    Leave(Label),
    Continue(Label),
    Return,
}

/// What a call leaves behind.
pub(super) struct Finished<'a> {
    pub result: Value,
    /// What it sent to the client.
    pub rows: Option<Arc<[Row]>>,
    variables: Variables<'a>,
}

pub(super) struct Activation<'a, 'h> {
    host: &'h mut dyn Host<'a>,
    program: &'a Program,
    routine: &'a Routine,
    variables: Variables<'a>,
    /// MySQL's and MariaDB's handlers that are in force, with their blocks, the innermost last.
    handlers: Vec<(Label, &'a [Handler])>,
    /// The errors that are being handled, the latest last.
    caught: Vec<SqlError>,
    /// The query and the remaining rows of each open cursor.
    cursors: Vec<(VariableId, StatementId, VecDeque<Row>)>,
    result: Option<Value>,
    results: Vec<Value>,
    rows: Option<Arc<[Row]>>,
    /// An error is on its way out of the routine, past handlers that have had their chance.
    is_unwinding: bool,
}

impl<'a, 'h> Activation<'a, 'h> {
    pub fn run(
        host: &'h mut dyn Host<'a>,
        id: RoutineId,
        arguments: &[Value],
    ) -> ExecResult<Finished<'a>> {
        let program = host.program();
        let routine = program.routine(id);
        let mut this = Activation {
            host,
            program,
            routine,
            variables: Variables::new(program.server(), routine, arguments),
            handlers: Vec::new(),
            caught: Vec::new(),
            cursors: Vec::new(),
            result: None,
            results: Vec::new(),
            rows: None,
            is_unwinding: false,
        };
        let is_called = !(routine.is_strict && arguments.iter().any(Value::is_null));
        if is_called {
            this.host.effort().enter(id)?;
            this.report(Reports::Found, 0);
            let ended = this.sequence(&routine.body);
            this.host.effort().leave();
            ended?;
        }
        let result = match this.result {
            _ if routine.returns_set => Value::Array(this.results.into()),
            _ if routine.gives_void && is_called => Value::Void,
            result => result.unwrap_or(Value::Null),
        };
        Ok(Finished { result, rows: this.rows, variables: this.variables })
    }

    fn server(&self) -> Server {
        self.program.server()
    }

    fn sequence(&mut self, instructions: &'a [Instruction]) -> ExecResult<Next> {
        for instruction in instructions {
            let next = match self.instruction(instruction) {
                Err(Stop::Failed(Failure::Sql(error))) if !self.is_unwinding => {
                    let handled = self.handle_on_the_spot(&error)?;
                    self.is_unwinding = handled.is_none();
                    handled.ok_or(error)?
                }
                next => next?,
            };
            if !matches!(next, Next::Onward) {
                return Ok(next);
            }
        }
        Ok(Next::Onward)
    }

    fn instruction(&mut self, instruction: &'a Instruction) -> ExecResult<Next> {
        match instruction {
            Instruction::Run { statement, destination, reports } => {
                return self.run_statement(*statement, destination, *reports);
            }
            Instruction::If { branches, otherwise } => {
                for (condition, body) in branches {
                    if self.value(*condition)?.truth() == Some(true) {
                        return self.sequence(body);
                    }
                }
                return self.sequence(otherwise);
            }
            Instruction::Block { label, body, handlers } => {
                return Ok(match self.block(*label, body, handlers)? {
                    Next::Leave(left) if left == *label => Next::Onward,
                    next => next,
                });
            }
            Instruction::Loop { label, rows: None, body } => loop {
                if let Some(next) = self.round(*label, body)? {
                    return Ok(next);
                }
            },
            Instruction::Loop { label, rows: Some((query, targets)), body } => {
                return self.for_each_row(*label, (*query, targets), body);
            }
            Instruction::Leave(label) => return Ok(Next::Leave(*label)),
            Instruction::Continue(label) => return Ok(Next::Continue(*label)),
            Instruction::Return(result) => {
                self.result = result.map(|variable| self.variables.get(variable).clone());
                return Ok(Next::Return);
            }
            Instruction::ReturnNext(result) => {
                self.results.push(self.variables.get(*result).clone());
            }
            Instruction::Raise(raise) => self.raise(raise)?,
            Instruction::Reraise => {
                let outside = || self.error(("0Z002", "1645"), "there is no error to raise again");
                return Err(self.caught.last().cloned().unwrap_or_else(outside).into());
            }
            Instruction::Call { routine, arguments, outputs } => {
                self.call_procedure(*routine, *arguments, outputs)?;
            }
            Instruction::Open { cursor, query } => self.open(*cursor, *query)?,
            Instruction::Fetch { cursor, targets } => self.fetch(*cursor, targets)?,
            Instruction::Close(cursor) => _ = self.cursors.remove(self.open_cursor(*cursor)?),
            Instruction::Execute { text, known } => return self.execute(*text, known),
            Instruction::Refuse(construct) => {
                return Err(Failure::Unmodelled(construct.clone()).into());
            }
        }
        Ok(Next::Onward)
    }

    fn block(
        &mut self,
        label: Label,
        body: &'a [Instruction],
        handlers: &'a [Handler],
    ) -> ExecResult<Next> {
        if handlers.is_empty() {
            return self.sequence(body);
        }
        if !self.server().is_postgres() {
            let open_cursors = self.cursors.len();
            self.handlers.push((label, handlers));
            let next = self.sequence(body);
            self.handlers.pop();
            self.cursors.truncate(open_cursors);
            return next;
        }
        self.host.begin_subtransaction()?;
        self.host.effort().subtransactions += 1;
        let ended = self.sequence(body);
        self.host.effort().subtransactions -= 1;
        match ended {
            Ok(next) => self.host.end_subtransaction(true).map(|()| next),
            Err(Stop::Failed(Failure::Sql(error))) if self.host.lets_handle(&error) => {
                self.host.end_subtransaction(false)?;
                match handlers::first_match(handlers, &error) {
                    Some(handler) => self.run_handler(handler, error),
                    None => Err(error.into()),
                }
            }
            Err(stop) => Err(stop),
        }
    }

    /// `None` if no handler of MySQL or MariaDB is for this condition.
    fn handle_on_the_spot(&mut self, error: &SqlError) -> ExecResult<Option<Next>> {
        if self.handlers.is_empty() || !self.host.lets_handle(error) {
            return Ok(None);
        }
        // A routine keeps the mode under which it was made.
        self.program.profile.settings().sql_mode.check_error(error)?;
        let state = handlers::state_of(self.program, error).ok_or_else(|| {
            Failure::unmodelled("a handler for SIGNALs that differ only in their SQLSTATE")
        })?;
        let found = self.handlers.iter().enumerate().rev().find_map(|(at, &(label, declared))| {
            Some((at, label, handlers::best_match(declared, error, state)?))
        });
        let Some((at, label, handler)) = found else { return Ok(None) };
        // While a handler runs, only those of the blocks round its own are in force.
        let suspended = self.handlers.split_off(at);
        let next = self.run_handler(handler, error.clone());
        self.handlers.extend(suspended);
        Ok(Some(match next? {
            Next::Onward if !handler.continues => Next::Leave(label),
            next => next,
        }))
    }

    fn run_handler(&mut self, handler: &'a Handler, error: SqlError) -> ExecResult<Next> {
        self.is_unwinding = false;
        let class = ErrorClass::of(error.code);
        self.host.effort().has_handled_contention |=
            class.is_retryable() || class.is_deadlock() || class == ErrorClass::LockNotAvailable;
        if let Some(state) = handler.state {
            self.variables.set(state, Value::text(error.code));
        }
        if let Some(variable) = handler.detail {
            let detail = error.detail.as_ref().ok_or_else(|| {
                Failure::unmodelled(format!("the detail of error {}", error.code))
            })?;
            self.variables.set(variable, Value::text(detail.as_str()));
        }
        self.caught.push(error);
        let next = self.sequence(&handler.body);
        self.caught.pop();
        next
    }

    /// `None` if the loop goes on.
    fn round(&mut self, label: Label, body: &'a [Instruction]) -> ExecResult<Option<Next>> {
        self.host.effort().count_round()?;
        Ok(match self.sequence(body)? {
            Next::Onward => None,
            Next::Continue(continued) if continued == label => None,
            Next::Leave(left) if left == label => Some(Next::Onward),
            next => Some(next),
        })
    }

    fn for_each_row(
        &mut self,
        label: Label,
        (query, targets): (StatementId, &Targets),
        body: &'a [Instruction],
    ) -> ExecResult<Next> {
        let rows = self.rows(query)?;
        let fetched = if self.host.may_commit() { 1 } else { FIRST_FETCH };
        if rows.len() > fetched && self.acts_as_it_goes(query) {
            let construct = format!(
                "a loop whose query locks or changes something for each row, past the {fetched} that \
                 the server fetches before the first round"
            );
            return Err(Failure::unmodelled(construct).into());
        }
        let mut next = None;
        if rows.is_empty() && matches!(targets, Targets::Record(_)) {
            self.assign(targets, &[], query)?;
        }
        for row in rows.iter() {
            self.assign(targets, row, query)?;
            next = self.round(label, body)?;
            if next.is_some() {
                break;
            }
        }
        if let Some(status) = self.routine.status {
            self.variables.set(status.found, Value::Bool(!rows.is_empty()));
        }
        Ok(next.unwrap_or(Next::Onward))
    }

    /// Whether it matters when each row of the query is fetched. MySQL and MariaDB fetch all at once, and so
    /// does PostgreSQL from a write or from a function in FROM.
    fn acts_as_it_goes(&self, query: StatementId) -> bool {
        let is_computation = |id| {
            self.program.statement(id).as_data().is_some_and(|data| data.as_computation().is_some())
        };
        let acts = |kind: &ExprKind| match kind {
            ExprKind::Effect(Effect::Call { routine, volatility: Volatility::Volatile }, _) => {
                self.program.routine(*routine).instructions().into_iter().any(|it| {
                    matches!(it, Instruction::Call { .. } | Instruction::Execute { .. })
                        || !it.statements().into_iter().all(is_computation)
                })
            }
            ExprKind::Effect(effect, _) => matches!(
                effect,
                Effect::NextValue(_)
                    | Effect::SetValue(_)
                    | Effect::AdvisoryLock { .. }
                    | Effect::AdvisoryUnlock { .. }
                    | Effect::SetCustomSetting
            ),
            _ => false,
        };
        let block_acts = |block: &Select| {
            let mut computed = block.outputs.iter().map(|output| &output.expr).chain(&block.filter);
            !block.locks.is_empty() || computed.any(|expr| expr.contains(acts))
        };
        let data = self.program.statement(query).as_data().filter(|_| self.server().is_postgres());
        data.is_some_and(|data| data.body.as_write().is_none() && data.blocks().any(block_acts))
    }

    fn run_statement(
        &mut self,
        statement: StatementId,
        destination: &Destination,
        reports: Reports,
    ) -> ExecResult<Next> {
        let rows_wanted = match destination {
            Destination::Variables(_, RowsExpected::First | RowsExpected::FirstIfAny) => 1,
            Destination::Variables(..) => 2,
            _ => usize::MAX,
        };
        let Answer { rows, affected } = self.answer(statement, rows_wanted)?;
        let given = rows.as_deref().unwrap_or_default();
        self.report(reports, affected.unwrap_or(given.len() as u64));
        match destination {
            Destination::Nowhere => {}
            Destination::Client => self.send(rows)?,
            Destination::Results(targets, result) => {
                for row in given {
                    self.assign(targets, row, statement)?;
                    self.results.push(self.variables.get(*result).clone());
                }
            }
            Destination::Variables(targets, expected) => {
                return self.take_row(targets, *expected, given, statement);
            }
        }
        Ok(Next::Onward)
    }

    fn take_row(
        &mut self,
        targets: &Targets,
        expected: RowsExpected,
        rows: &[Row],
        statement: StatementId,
    ) -> ExecResult<Next> {
        let is_expression = self.program.statements[statement.index()].is_expression();
        let code = if is_expression { "21000" } else { "P0003" };
        let too_many = self.error((code, "1172"), "query returned more than one row");
        match (rows, expected) {
            ([], RowsExpected::ExactlyOne) => {
                return Err(SqlError::new("P0002", "query returned no rows").into());
            }
            // It is only a warning, so the routine goes on if no handler is for it.
            ([], RowsExpected::OneOrNotFound) => {
                return Ok(self.handle_on_the_spot(&no_data())?.unwrap_or(Next::Onward));
            }
            ([], RowsExpected::FirstIfAny) => {}
            ([], _) => self.assign(targets, &[], statement)?,
            ([row], _) | ([row, ..], RowsExpected::First | RowsExpected::FirstIfAny) => {
                self.assign(targets, row, statement)?
            }
            ([row, ..], RowsExpected::OneOrNotFound) => {
                self.assign(targets, row, statement)?;
                return Err(too_many.into());
            }
            _ => return Err(too_many.into()),
        }
        Ok(Next::Onward)
    }

    fn send(&mut self, rows: Option<Arc<[Row]>>) -> ExecResult<()> {
        if rows.is_some() && self.rows.is_some() {
            return Err(Failure::unmodelled("a CALL that gives more than one result").into());
        }
        self.rows = self.rows.take().or(rows);
        Ok(())
    }

    fn report(&mut self, reports: Reports, count: u64) {
        let Some(status) = self.routine.status.filter(|_| reports != Reports::Nothing) else {
            return;
        };
        self.variables.set(status.row_count, Value::Int(count as i64));
        if reports == Reports::Found {
            self.variables.set(status.found, Value::Bool(count > 0));
        }
    }

    fn assign(&mut self, targets: &Targets, row: &[Value], from: StatementId) -> ExecResult<()> {
        Ok(self.variables.assign_row(targets, row, &self.column_types(from))?)
    }

    fn column_types(&self, statement: StatementId) -> Vec<&'a Type> {
        let outputs =
            self.program.statement(statement).as_data().and_then(|data| data.body.outputs());
        outputs.unwrap_or_default().iter().map(|output| &output.expr.ty).collect()
    }

    /// An expression that asks nothing of the server is computed here, so nobody can run between it
    /// and what follows.
    fn answer(&mut self, statement: StatementId, rows_wanted: usize) -> ExecResult<Answer> {
        let bound = &self.program.statements[statement.index()];
        let mut in_force = self.handlers.iter().flat_map(|(_, handlers)| *handlers);
        if in_force.any(|handler| handlers::may_catch_warning(handler, &bound.statement)) {
            return Err(Failure::unmodelled("a handler for what may be only a warning here").into());
        }
        self.host.use_plan(statement)?;
        if let Statement::Data(data) = &bound.statement
            && let Some(outputs) = data.as_computation().filter(|_| bound.is_expression())
        {
            let inputs = (self.variables.all(), self.host.clock());
            let row =
                outputs.iter().map(|output| evaluate_at(self.server(), &output.expr, &[], inputs));
            let rows = Some(Arc::from([row.collect::<Result<Row, _>>()?]));
            return Ok(Answer { rows, affected: None });
        }
        let part = self.host.effort().count_statement()?;
        let (variables, volatility) = (self.variables.all().into(), self.routine.volatility);
        self.host.run_inner(Inner { statement, variables, part, volatility, rows_wanted })
    }

    fn rows(&mut self, query: StatementId) -> ExecResult<Arc<[Row]>> {
        Ok(self.answer(query, usize::MAX)?.rows.unwrap_or_default())
    }

    fn value(&mut self, query: StatementId) -> ExecResult<Value> {
        match &*self.rows(query)? {
            [] => Ok(Value::Null),
            [row] => Ok(row[0].clone()),
            _ => Err(SqlError::new("21000", "query returned more than one row").into()),
        }
    }

    fn raise(&mut self, raise: &Raise) -> ExecResult<()> {
        let rows = raise.arguments.map(|query| self.rows(query)).transpose()?.unwrap_or_default();
        let mut message = raise.pieces[0].clone();
        for (argument, piece) in rows.iter().flat_map(|row| row.iter()).zip(&raise.pieces[1..]) {
            message += argument.to_text(self.server()).as_deref().unwrap_or("<NULL>");
            message += piece;
        }
        match raise.severity {
            Severity::Error { code, .. } => return Err(SqlError::new(code, message).into()),
            Severity::Notice(level) => self.host.notice(level, message),
        }
        Ok(())
    }

    fn call_procedure(
        &mut self,
        routine: RoutineId,
        arguments: StatementId,
        outputs: &[(VariableId, Target)],
    ) -> ExecResult<()> {
        // `max_sp_recursion_depth` is 0 unless somebody raises it.
        if !self.server().is_postgres() && self.host.effort().running.contains(&routine) {
            return Err(SqlError::new("1456", "Recursive limit 0 was exceeded").into());
        }
        let callee = self.program.routine(routine);
        let mut parameters = Variables::new(self.server(), callee, &[]);
        let (rows, types) = (self.rows(arguments)?, self.column_types(arguments));
        for ((at, value), ty) in (0..).zip(rows.iter().flat_map(|row| row.iter())).zip(types) {
            let target = Target { variable: VariableId(at), field: None };
            parameters.assign(target, value.clone(), ty)?;
        }
        let finished = Activation::run(self.host, routine, parameters.all())?;
        for &(parameter, target) in outputs {
            let value = finished.variables.get(parameter).clone();
            self.variables.assign(target, value, &callee.variables[parameter.index()].ty)?;
        }
        self.send(finished.rows)
    }

    fn open(&mut self, cursor: VariableId, query: StatementId) -> ExecResult<()> {
        if self.open_cursor(cursor).is_ok() {
            return Err(self.error(("42P03", "1325"), "the cursor is already open").into());
        }
        if self.acts_as_it_goes(query) {
            let construct = "a PL/pgSQL cursor that locks or changes something for each row";
            return Err(Failure::unmodelled(construct).into());
        }
        let rows = self.rows(query)?.iter().cloned().collect();
        self.cursors.push((cursor, query, rows));
        Ok(())
    }

    fn open_cursor(&self, cursor: VariableId) -> Result<usize, SqlError> {
        let position = self.cursors.iter().position(|(open, ..)| *open == cursor);
        position.ok_or_else(|| self.error(("34000", "1326"), "the cursor is not open"))
    }

    fn fetch(&mut self, cursor: VariableId, targets: &Targets) -> ExecResult<()> {
        let position = self.open_cursor(cursor)?;
        let (_, query, rows) = &mut self.cursors[position];
        let (query, row) = (*query, rows.pop_front());
        if row.is_none() && !self.server().is_postgres() {
            return Err(no_data().into());
        }
        self.report(Reports::Found, row.is_some().into());
        self.assign(targets, row.as_deref().unwrap_or_default(), query)
    }

    fn execute(
        &mut self,
        text: StatementId,
        known: &'a [(Arc<str>, Vec<Instruction>)],
    ) -> ExecResult<Next> {
        let value = self.value(text)?;
        let Some(sql) = value.as_str() else {
            return Err(SqlError::new("22004", "query string argument of EXECUTE is null").into());
        };
        if let Some(statement) = self.setup_statement_that_defines(sql) {
            let (effort, place) = (self.host.effort(), self.program.span(text));
            let turn = (statement, effort.definitions);
            effort.definitions += 1;
            return match self.program.script.dynamic_sql.note_ddl(turn, place, sql) {
                true => Ok(Next::Onward),
                false => {
                    Err(Failure::unmodelled(format!("so much DDL in routines: `{sql}`")).into())
                }
            };
        }
        if let Some((_, body)) = known.iter().find(|(known, _)| **known == *sql) {
            return self.sequence(body);
        }
        self.program.script.dynamic_sql.note(self.program.span(text), sql);
        let construct = format!("an EXECUTE whose text depends on the schedule: `{sql}`");
        Err(Failure::unmodelled(construct).into())
    }

    /// The statement of the setup that is running, if `sql` is DDL that can be applied before it. That rules out
    /// DDL which a handler may undo. See [`simdb_models::dynamic_sql`].
    fn setup_statement_that_defines(&mut self, sql: &str) -> Option<&'a Span> {
        let (program, effort) = (self.program, self.host.effort());
        let origin = effort.origin.filter(|origin| is_setup(program, *origin))?;
        let verb = sql.split_whitespace().next()?.to_lowercase();
        if effort.subtransactions > 0 || !DDL_VERBS.contains(&&*verb) {
            return None;
        }
        let span = program.span(*program.setup.get(usize::from(origin.position))?);
        program.script.setup.iter().any(|written| written.span == *span).then_some(span)
    }

    /// With PostgreSQL's code, or with that of MySQL and MariaDB.
    fn error(&self, (postgres, innodb): (&'static str, &'static str), message: &str) -> SqlError {
        SqlError::new(if self.server().is_postgres() { postgres } else { innodb }, message)
    }
}

fn no_data() -> SqlError {
    SqlError::new("1329", "No data - zero rows fetched, selected, or processed")
}

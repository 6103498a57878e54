//! Runs [routines](simdb_models::routine) and fires triggers, for any engine.
//!
//! This is plain recursive code, like the executor. It keeps nothing across a pause and never looks at
//! the server: all that it learns comes from its [`Host`], which gives the same answers on a replay. So
//! a routine can wait in the middle of a loop, inside a trigger, with no state machine.

mod handlers;
mod interpreter;
mod variables;

use std::sync::Arc;

use simdb_models::error::{Failure, SqlError};
use simdb_models::id::{Origin, RoutineId, StatementId, TableId};
use simdb_models::program::Program;
use simdb_models::protocol::{Answer, Readings};
use simdb_models::schema::{Table, Timing, Trigger, TriggerEvent};
use simdb_models::sql::Volatility;
use simdb_models::value::{Row, Value};

use self::interpreter::Activation;
use crate::exec::ExecResult;

/// Routines and triggers inside one another.
const MAX_DEPTH: u32 = 24;
/// Rounds of loops, and statements of routines, for one statement of a client.
const MAX_WORK: u32 = 20_000;

/// An engine's side of a running routine.
pub(crate) trait Host<'a> {
    fn program(&self) -> &'a Program;

    /// The same one for all routines of a client's statement, and a fresh one for each replay.
    fn effort(&mut self) -> &mut Effort;

    /// What the client's statement reads of the clock.
    fn clock(&self) -> Readings;

    /// Runs a statement in a frame of its own, with its own triggers and checks. If it fails on
    /// InnoDB, what it wrote is undone as far as the server undoes it.
    fn run_inner(&mut self, inner: Inner) -> ExecResult<Answer>;

    /// Comes before each statement and expression, for a server that keeps their plans from call to call.
    fn use_plan(&mut self, _statement: StatementId) -> ExecResult<()> {
        Ok(())
    }

    /// PostgreSQL: a block with an EXCEPTION clause begins.
    fn begin_subtransaction(&mut self) -> ExecResult<()> {
        Ok(())
    }

    /// That block ends. Unless it `succeeded`, its writes are undone and its locks freed.
    fn end_subtransaction(&mut self, _succeeded: bool) -> ExecResult<()> {
        Ok(())
    }

    /// PostgreSQL: whether the running routine may end the transaction, as a procedure or a DO block may that
    /// the client has called outside a transaction block.
    fn may_commit(&self) -> bool {
        false
    }

    /// False for an error that no handler here can catch.
    fn lets_handle(&self, error: &SqlError) -> bool;

    /// Passes a notice on to the client. It is called again on each replay.
    fn notice(&mut self, _level: &'static str, _message: String) {}
}

/// A statement of a routine, about to run.
#[derive(Clone, Debug)]
pub(crate) struct Inner {
    pub statement: StatementId,
    /// The routine's, which stand where a step has its client's.
    pub variables: Row,
    /// For the [`Origin::part`] of its frame.
    pub part: u16,
    /// That of the routine.
    pub volatility: Volatility,
    /// A query stops after so many rows, and locks no more.
    pub rows_wanted: usize,
}

/// How much the routines of one client's statement have done so far.
#[derive(Debug, Default)]
pub(crate) struct Effort {
    /// Those that have been called and have not returned, the innermost last.
    running: Vec<RoutineId>,
    rounds: u32,
    statements: u32,
    has_handled_contention: bool,
    /// PostgreSQL: the client's statement.
    origin: Option<Origin>,
    /// The blocks with an EXCEPTION clause that have begun and not ended.
    subtransactions: u32,
    /// The DDL that they have executed for the setup.
    definitions: u32,
}

/// What a trigger is told.
#[derive(Clone, Copy, Default)]
pub(crate) struct Firing<'r> {
    pub old: Option<&'r Row>,
    pub new: Option<&'r Row>,
    /// All the rows that the statement replaced or deleted, for a trigger with transition tables.
    pub old_rows: &'r [Row],
    /// Likewise, all that it wrote.
    pub new_rows: &'r [Row],
}

/// Calls a function. One that returns a set gives an array.
pub(crate) fn call<'a>(
    host: &mut dyn Host<'a>,
    routine: RoutineId,
    arguments: &[Value],
) -> ExecResult<Value> {
    Ok(Activation::run(host, routine, arguments)?.result)
}

/// Runs a [`Statement::Block`](simdb_models::sql::Statement::Block), with the client's variables.
pub(crate) fn run_block<'a>(
    host: &mut dyn Host<'a>,
    routine: RoutineId,
    variables: &[Value],
) -> ExecResult<Answer> {
    Ok(Answer { rows: Activation::run(host, routine, variables)?.rows, affected: None })
}

/// The table's triggers of one kind that exist when this statement runs, in the order in which they fire.
pub(crate) fn triggers(
    program: &Program,
    origin: Origin,
    (table, event): (TableId, TriggerEvent),
    timing: Timing,
) -> impl Iterator<Item = (usize, &Trigger)> {
    let is_setup = is_setup(program, origin);
    program.schema.table(table).triggers.iter().enumerate().filter(move |(_, trigger)| {
        (trigger.event, trigger.timing) == (event, timing)
            && !(is_setup && usize::from(origin.position) < trigger.created_after)
    })
}

fn is_setup(program: &Program, origin: Origin) -> bool {
    origin.client == program.script.admin() && origin.attempt == 0
}

/// Whether the trigger's WHEN is true, or it has none.
pub(crate) fn passes_condition<'a>(
    host: &mut dyn Host<'a>,
    table: &Table,
    trigger: &Trigger,
    firing: Firing,
) -> ExecResult<bool> {
    let Some(condition) = trigger.condition else { return Ok(true) };
    Ok(call(host, condition, &firing.arguments(table))?.truth() == Some(true))
}

/// Runs the trigger's routine. For a BEFORE trigger on a row, it gives the row to go on with, or `None`
/// to leave the row alone.
pub(crate) fn fire<'a>(
    host: &mut dyn Host<'a>,
    table: &Table,
    trigger: &Trigger,
    firing: Firing,
) -> ExecResult<Option<Row>> {
    let result = call(host, trigger.routine, &firing.arguments(table))?;
    let (Value::Record(fields), Some(row)) = (result, firing.new.or(firing.old)) else {
        return Ok(None);
    };
    let mut row = row.to_vec();
    for (column, value) in table.shown_columns().zip(fields.iter()) {
        row[column.index()] = value.clone();
    }
    Ok(Some(row.into()))
}

impl Firing<'_> {
    fn arguments(self, table: &Table) -> [Value; 4] {
        let record = |row: &Row| {
            Value::Record(table.shown_columns().map(|at| row[at.index()].clone()).collect())
        };
        let one = |row: Option<&Row>| row.map_or(Value::Null, record);
        let all = |rows: &[Row]| Value::Array(rows.iter().map(record).collect::<Arc<[Value]>>());
        [one(self.new), one(self.old), all(self.new_rows), all(self.old_rows)]
    }
}

impl Effort {
    /// For a statement whose routines may EXECUTE.
    pub fn of(origin: Origin) -> Effort {
        Effort { origin: Some(origin), ..Effort::default() }
    }

    /// For [`Nontransactional::handled_contention`](simdb_models::protocol::Nontransactional).
    pub fn has_handled_contention(&self) -> bool {
        self.has_handled_contention
    }

    /// How many of the running routines are those of triggers.
    pub fn trigger_depth(&self, program: &Program) -> usize {
        let running = self.running.iter().filter_map(|id| program.routines.get(id));
        running.filter(|routine| routine.is_trigger).count()
    }

    fn enter(&mut self, routine: RoutineId) -> Result<(), Failure> {
        self.running.push(routine);
        within_limit(
            self.running.len() as u32,
            MAX_DEPTH,
            "routines and triggers inside one another",
        )
    }

    fn leave(&mut self) {
        self.running.pop();
    }

    fn count_round(&mut self) -> Result<(), Failure> {
        self.rounds += 1;
        within_limit(self.rounds, MAX_WORK, "rounds of loops in one statement")
    }

    /// Gives the statement's number.
    fn count_statement(&mut self) -> Result<u16, Failure> {
        self.statements += 1;
        within_limit(self.statements, MAX_WORK, "statements of routines in one statement")?;
        Ok(self.statements as u16)
    }
}

fn within_limit(count: u32, limit: u32, what: &str) -> Result<(), Failure> {
    if count > limit {
        Err(Failure::unmodelled(format!("more than {limit} {what}")))
    } else {
        Ok(())
    }
}

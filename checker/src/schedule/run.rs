//! The end of a run: its tables, its trace, and what it is judged by.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use simdb_engines::{Database, Granularity};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::event::Events;
use simdb_models::history::History;
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::protocol::{Command, Readings};
use simdb_models::schema::{Schema, TableKind};
use simdb_models::script::InvariantInput;
use simdb_models::sort;
use simdb_models::trace::{StepTrace, TextRow, Trace};
use simdb_models::value::Row;

use super::frame::{Frame, ended_steps};
use super::{Action, EndedStep, Schedule, Simulation, StepResult, World};
use crate::anomaly::{Anomaly, Exchange, Graph, Judged};
use crate::client::ExactlyOnceFailure;

/// A finished schedule. Its JSON is that of its trace.
#[derive(Clone)]
pub struct Run {
    /// What it looked like from outside.
    pub trace: Trace,
    schedule: Schedule,
    ending: Ending,
}

/// What a world leaves once its open transactions have rolled back.
#[derive(Clone)]
pub(crate) struct Ending {
    db: Database,
    /// By `TableId`, each sorted.
    pub tables: Vec<Vec<Row>>,
}

impl Run {
    pub(super) fn new(schedule: Schedule) -> Result<Run, Diagnostic> {
        let ending = Ending::of(&schedule.simulation, &schedule.world);
        Ok(Run { trace: trace(&schedule, &ending)?, schedule, ending })
    }

    /// The scenario and the engine that it ran on.
    pub fn simulation(&self) -> &Arc<Simulation> {
        &self.schedule.simulation
    }

    /// Who wrote and read which version.
    pub fn history(&self) -> &History {
        self.ending.history(self.simulation())
    }

    /// The tables as the run's DDL has left them.
    pub fn final_schema(&self) -> &Schema {
        self.ending.schema(self.simulation())
    }

    /// The final rows, by `TableId`.
    pub fn tables(&self) -> &[Vec<Row>] {
        &self.ending.tables
    }

    /// Each client's requests in order, with the server's replies.
    pub fn exchanges(&self) -> Vec<Exchange> {
        exchanges(self.simulation(), &self.schedule.world)
    }

    /// The dependencies between its committed transactions.
    pub fn graph(&self) -> Graph {
        let simulation = self.simulation();
        Graph::of(simulation.program().server(), self.history(), simulation.edges())
    }

    /// One of each kind, by the graph and the serial oracle.
    pub fn anomalies(&self) -> Result<Vec<Anomaly>, Diagnostic> {
        Ok(self.judge()?.anomalies)
    }

    /// Its anomalies, and whether the search for them gave up.
    pub fn judge(&self) -> Result<Judged, Diagnostic> {
        self.judge_until(&|| false)
    }

    /// The same, but it also gives up when it `must_stop`.
    pub fn judge_until(&self, must_stop: &dyn Fn() -> bool) -> Result<Judged, Diagnostic> {
        self.ending.judge(self.simulation(), &self.schedule.world, must_stop)
    }

    /// The work that was not done exactly once.
    pub fn exactly_once_failures(&self) -> Vec<ExactlyOnceFailure> {
        self.ending.exactly_once_failures(self.simulation(), &self.schedule.world)
    }

    /// Whether other clients cut into its statements, as only a search by row lets them.
    pub fn statements_overlap(&self) -> bool {
        overlaps(&self.schedule.actions)
    }

    /// Everything that happened, move by move.
    pub fn frames(&self) -> Vec<Frame> {
        self.schedule.frames()
    }

    /// The first step to fail with this code, in whichever attempt.
    pub(crate) fn first_failure(&self, code: &str) -> Option<StepTrace> {
        let (program, actions) = (self.simulation().program(), &self.schedule.actions);
        let ended = ended_steps(self.simulation(), actions);
        let entry = ended.iter().find(|entry| entry.error_code(program.server()) == Some(code))?;
        Some(step_trace(program, entry))
    }

    pub(crate) fn world(&self) -> &World {
        &self.schedule.world
    }
}

impl Borrow<Trace> for Run {
    fn borrow(&self) -> &Trace {
        &self.trace
    }
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.trace.serialize(serializer)
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.trace.fmt(f)
    }
}

impl Ending {
    pub fn of(simulation: &Simulation, world: &World) -> Ending {
        let (engine, mut db) = (simulation.engine(), world.db.clone());
        for client in simulation.script().client_ids() {
            engine.disconnect(&mut db, client, &mut Events::ignored());
        }
        Ending { tables: engine.shown_tables(&db).into_iter().map(sort::sorted).collect(), db }
    }

    /// As the run's DDL has left it.
    pub fn schema<'s>(&self, simulation: &'s Simulation) -> &'s Schema {
        &simulation.engine().catalog(&self.db).schema
    }

    pub fn history<'e>(&'e self, simulation: &Simulation) -> &'e History {
        simulation.engine().history(&self.db)
    }

    /// The positions of the invariants that do not hold.
    pub fn violated(
        &self,
        simulation: &Simulation,
        world: &World,
    ) -> Result<Vec<usize>, Diagnostic> {
        let input = |&input| {
            let (InvariantInput::Variable(client, _) | InvariantInput::Committed(client)) = input;
            world.session(client).client.input(input)
        };
        let mut violated = Vec::new();
        let invariants = simulation.script().invariants.iter().filter(|_| !has_diverged(world));
        for (at, invariant) in invariants.enumerate() {
            let inputs =
                (invariant.inputs.iter().map(input).collect(), world.final_reading(simulation));
            if !simulation.engine().holds(&self.db, simulation.program().invariants[at], inputs)? {
                violated.push(at);
            }
        }
        Ok(violated)
    }

    pub fn judge(
        &self,
        simulation: &Simulation,
        world: &World,
        must_stop: &dyn Fn() -> bool,
    ) -> Result<Judged, Diagnostic> {
        if has_diverged(world) {
            return Ok(Judged { anomalies: Vec::new(), gave_up: false });
        }
        let graph = (self.history(simulation), simulation.edges());
        let exchanges = exchanges(simulation, world);
        Ok(simulation.oracle()?.judge(
            simulation.engine(),
            graph,
            &exchanges,
            &self.tables,
            must_stop,
        ))
    }

    pub fn exactly_once_failures(
        &self,
        simulation: &Simulation,
        world: &World,
    ) -> Vec<ExactlyOnceFailure> {
        let (script, history) = (simulation.script(), self.history(simulation));
        world
            .sessions
            .iter()
            .filter(|_| !has_diverged(world))
            .flat_map(|session| session.client.exactly_once_failures(script, history))
            .collect()
    }
}

/// Such a run stops short of its real end, so nothing is judged by how it ends.
fn has_diverged(world: &World) -> bool {
    world.sessions.iter().any(|session| session.client.has_diverged())
}

fn exchanges(simulation: &Simulation, world: &World) -> Vec<Exchange> {
    let program = simulation.program();
    let exchange = |entry: &EndedStep| {
        let command = Command::Run(program.step(program.script.step_at(entry.origin)?).statement);
        let (origin, variables) = (entry.origin, entry.variables.clone());
        let delay = entry.reply.as_ref()?.nontransactional.as_ref().map_or(0, |got| got.delay);
        let request =
            simulation.request(origin, command, (variables, Readings { delay, ..entry.clock }));
        Some(Exchange { request, reply: entry.reply.clone()? })
    };
    world
        .sessions
        .iter()
        .flat_map(|session| &session.ended)
        .filter_map(|entry| exchange(entry))
        .collect()
}

fn trace(schedule: &Schedule, ending: &Ending) -> Result<Trace, Diagnostic> {
    let Schedule { simulation, world, actions, trace } = schedule;
    let (program, script) = (simulation.program(), simulation.script());
    let (server, level) = (program.server(), simulation.engine().target().level);
    let results = world.sessions.iter().flat_map(|session| {
        let ended = session.last_attempts().into_iter();
        let stuck =
            session.awaits_step(script).then(|| (session.client.origin(), StepResult::Stuck));
        ended.map(|step| (step.origin, result(program, step))).chain(stuck)
    });
    let idle = program.idle_tables.iter().map(|name| (name.clone(), Vec::new()));
    let used = ending.schema(simulation).tables.iter().zip(&ending.tables);
    let used = used.filter(|(table, _)| table.exists && table.kind == TableKind::Table);
    let used = used.map(|(table, rows)| (table.name.clone(), text_rows(server, rows)));
    let violated = ending.violated(simulation, world)?;
    let trace =
        trace.finish(script, (server, level), results, idle.chain(used).collect(), &violated);
    Ok(Trace { row_level: overlaps(actions) || !trace.needs.is_empty(), ..trace })
}

fn overlaps(actions: &[Action]) -> bool {
    actions.iter().any(|action| action.granularity == Granularity::Row)
}

pub(super) fn step_trace(program: &Program, step: &EndedStep) -> StepTrace {
    result(program, step).traced(&program.script, step.origin)
}

fn result(program: &Program, step: &EndedStep) -> StepResult {
    let server = program.server();
    match step.seen(server) {
        None => StepResult::Skipped,
        Some(Ok(answer)) => {
            let rows = answer.rows.as_ref().map(|rows| text_rows(server, rows));
            StepResult::Ok {
                rows,
                affected: answer.affected.filter(|_| shows_count(program, step)),
            }
        }
        Some(Err(error)) => {
            StepResult::Error { code: error.code.to_owned(), message: error.message.to_string() }
        }
    }
}

/// Only PostgreSQL's reply to an EXECUTE says whether it ran a write, so only there does a trace have its count.
fn shows_count(program: &Program, step: &EndedStep) -> bool {
    let script = &program.script;
    let verb = script.step_at(step.origin).and_then(|id| script.step(id).sql.text.get(..7));
    program.server().is_postgres() || !verb.is_some_and(|verb| verb.eq_ignore_ascii_case("execute"))
}

pub(crate) fn text_rows(server: Server, rows: &[Row]) -> Vec<TextRow> {
    rows.iter().map(|row| row.iter().map(|value| value.to_text(server)).collect()).collect()
}

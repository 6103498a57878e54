//! Judges a trace that the model does not predict, on its own evidence.

use std::sync::Arc;

use simdb_models::boundaries::Boundaries;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::{Failure, rolls_back_transaction};
use simdb_models::id::{Origin, StepId, TxnId};
use simdb_models::program::{BoundStatement, Program};
use simdb_models::protocol::{Answer, Command, Reply, Request};
use simdb_models::script::{Role, Script};
use simdb_models::sort;
use simdb_models::sql::Statement;
use simdb_models::target::Target;
use simdb_models::trace::{Status, TextRow, Trace};
use simdb_models::value::{Row, Value};

use super::{Observation, Scope, compare, revealed, typed};
use crate::anomaly::{Anomaly, Exchange, Extent, Graph, Serial};
use crate::schedule::Simulation;
use crate::surroundings::Flow;

/// What a trace shows by itself, with no model of locks or snapshots.
#[derive(Clone, Debug)]
pub struct Judgement {
    /// Only the edges that the recorded values prove, so there may be more.
    pub graph: Graph,
    /// One of each kind that this graph shows.
    pub anomalies: Vec<Anomaly>,
    /// `None` when the trace lacks what a serial run needs: the sequence values that were drawn, the
    /// rows that were skipped, or whether a COMMIT whose connection was lost took effect. Also `None` when a
    /// client has diverged.
    pub serial: Option<Serial>,
    /// The engines and levels that would give these results in this order.
    pub explained_by: Vec<Target>,
}

/// A step that was sent, as its client saw it.
pub(super) struct Sent {
    pub step: StepId,
    pub origin: Origin,
    pub txn: TxnId,
    /// Set on a transaction's last step: whether it committed.
    pub ends: Option<bool>,
}

/// Judges a trace of the simulation's scenario by the facts that are in scope.
pub fn judge(
    simulation: &Arc<Simulation>,
    observation: &Observation,
) -> Result<Judgement, Diagnostic> {
    let (program, trace, scope) = (simulation.program(), &observation.trace, observation.scope);
    let (sent, variables) =
        (transactions(&program.script, trace), typed::variables(program, trace));
    let history = revealed::history(simulation, trace, (&sent, &variables), scope)?;
    let graph = Graph::of(program.server(), &history, simulation.edges());

    let committed = sent.iter().filter(|last| last.ends == Some(true));
    let committed: Vec<_> = committed
        .map(|last| Extent { txn: last.txn, last_position: last.origin.position })
        .collect();
    let exchanges: Vec<_> =
        sent.iter().filter_map(|sent| exchange(program, trace, sent, &variables)).collect();
    let final_rows = |name| trace.tables.get(name).map(|rows| rows.iter().map(as_text).collect());
    let tables: Vec<Vec<Row>> =
        program.schema.tables.iter().map_while(|table| final_rows(&table.name)).collect();
    let serial = simulation.oracle()?.explain(
        simulation.engine(),
        (&committed, &graph),
        &exchanges,
        &tables,
    );
    let certain = matches!(serial, Serial::Order(_)) || !depends_on_unrecorded(simulation, trace)?;

    let in_any_dialect =
        Observation { scope: Scope { dialect: false, ..scope }, ..observation.clone() };
    let explains = |target: &Target| {
        let comparison = compare(&in_any_dialect, *target, simulation.edges());
        comparison.is_ok_and(|comparison| comparison.difference.is_none())
    };
    let others = Target::all().filter(|target| *target != simulation.engine().target());
    let (anomalies, explained_by) =
        (graph.judge(program, &history).anomalies, others.filter(explains).collect());
    if !crate::client::divergences(&program.script, trace).is_empty() {
        return Ok(Judgement { graph, anomalies: Vec::new(), serial: None, explained_by });
    }
    Ok(Judgement { graph, anomalies, serial: certain.then_some(serial), explained_by })
}

/// Whether the run read the clock, drew sequence values, skipped locked rows, met a fault, changed the
/// schema or called a procedure, which a trace does not tell enough about to run it again.
fn depends_on_unrecorded(simulation: &Arc<Simulation>, trace: &Trace) -> Result<bool, Diagnostic> {
    let runs = crate::schedule::run(simulation, &trace.order)?;
    let is_procedure = |bound: &BoundStatement| matches!(bound.statement, Statement::Block(_));
    Ok(simulation.script().steps.iter().any(|step| step.fault.is_some())
        || simulation.changes_schema
        || simulation.program().statements.iter().any(is_procedure)
        || !Flow::of_clock(simulation.program()).is_empty()
        || runs
            .iter()
            .flat_map(|run| run.exchanges())
            .any(|exchange| exchange.reply.nontransactional.is_some()))
}

/// The steps that were answered, in the order that they finished, each with its transaction.
fn transactions(script: &Script, trace: &Trace) -> Vec<Sent> {
    let mut sent = Vec::new();
    for (client, id) in script.clients.iter().zip(script.client_ids()) {
        let (mut open, mut boundaries) = (None, Boundaries::default());
        for (&step, position) in client.steps.iter().zip(0..) {
            let (written, traced) = (script.step(step), &trace.steps[step.index()]);
            let ok = match traced.status {
                Status::Ok | Status::Error => traced.status == Status::Ok,
                Status::Skipped | Status::Stuck | Status::NotRun => continue,
            };
            let origin = Origin::new(id, 0, position);
            let lone = open.is_none() && boundaries.runs_alone(written);
            let txn = *open.get_or_insert(TxnId(origin));
            let rolled_back = traced.error.as_deref().is_some_and(rolls_back_transaction);
            let ends = match written.role {
                Role::Commit { .. } => Some(ok),
                Role::Rollback { .. } => Some(false),
                _ if lone => Some(ok),
                _ if !ok && (rolled_back || !written.continue_on_error) => Some(false),
                _ => None,
            };
            boundaries.pass(written);
            if ends.is_some() {
                boundaries.end_early();
                open = None;
            }
            sent.push(Sent { step, origin, txn, ends });
        }
    }
    let issued_at = |number: usize| trace.order.iter().rposition(|issued| *issued == number);
    sort::by_key(&mut sent, |sent| {
        let waited_until = trace.steps[sent.step.index()].waited_until;
        (issued_at(waited_until.unwrap_or(sent.step.number())), waited_until.is_some())
    });
    sent
}

/// `None` for a step that failed: a trace does not say enough about it to run it again.
fn exchange(program: &Program, trace: &Trace, sent: &Sent, variables: &[Row]) -> Option<Exchange> {
    let traced = Some(&trace.steps[sent.step.index()]).filter(|step| step.status == Status::Ok)?;
    let rows = traced.rows.as_ref().map(|rows| rows.iter().map(as_text).collect());
    // Of a command with several result sets, Monastery logs the first.
    if rows.is_none() && !typed::outputs(program, sent.step).is_empty() {
        return None;
    }
    let result = Ok::<_, Failure>(Answer { rows, affected: traced.affected });
    let (command, variables) =
        (Command::Run(program.step(sent.step).statement), variables[sent.step.index()].clone());
    let request = Request::new(sent.origin, command, variables);
    Some(Exchange { request, reply: Reply { result, nontransactional: None } })
}

fn as_text(row: &TextRow) -> Row {
    row.iter().map(|value| value.as_deref().map_or(Value::Null, Value::text)).collect()
}

//! Gives recorded text its types back, so that it can be sent to a model or compared with one.

use simdb_engines::scalar::{self, Rules};
use simdb_models::id::StepId;
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::routine::{Destination, Instruction};
use simdb_models::script::ResultPart;
use simdb_models::sql::Statement;
use simdb_models::sql::{CastKind, Output};
use simdb_models::trace::{Status, StepTrace, Trace};
use simdb_models::value::{Collation, Row, Type, Value};

pub(super) fn value(server: Server, text: Option<&str>, ty: &Type) -> Value {
    let Some(text) = text.map(Value::text) else { return Value::Null };
    let from = Type::Text { limit: None, padded: false, collation: Collation::default() };
    scalar::cast(Rules { server, writing: false }, text.clone(), &from, ty, CastKind::Explicit)
        .unwrap_or(text)
}

/// The columns of the step's result, if it has one. Of several that DDL or a procedure allows, the first.
pub(super) fn outputs(program: &Program, step: StepId) -> &[Output] {
    let id = program.step(step).statement;
    let mut results = program.catalogs().flat_map(|catalog| {
        let sent = catalog
            .routines_of(id, usize::MAX)
            .into_iter()
            .flat_map(|routine| catalog.routine(routine).instructions());
        let sent = sent.filter_map(|instruction| match instruction {
            Instruction::Run { statement, destination: Destination::Client, .. } => {
                Some(*statement)
            }
            _ => None,
        });
        let is_call = matches!(catalog.statement(id), Statement::Block(_));
        let statements = [id].into_iter().chain(sent.filter(move |_| is_call));
        statements.filter_map(|id| catalog.statement(id).as_data()?.body.outputs())
    });
    results.next().unwrap_or_default()
}

/// By `StepId`: the client's variables when it sent the step.
pub(super) fn variables(program: &Program, trace: &Trace) -> Vec<Row> {
    let script = &program.script;
    let mut current: Vec<_> =
        script.clients.iter().map(|client| vec![Value::Null; client.variables.len()]).collect();
    let mut sent = Vec::new();
    for ((step, traced), id) in script.steps.iter().zip(&trace.steps).zip((0..).map(StepId)) {
        let own = &mut current[step.client.index()];
        sent.push(own.as_slice().into());
        for capture in &step.captures {
            if let Some(value) =
                captured(program.server(), capture.part, traced, outputs(program, id))
            {
                own[capture.variable.index()] = value;
            }
        }
    }
    sent
}

fn captured(
    server: Server,
    part: ResultPart,
    step: &StepTrace,
    outputs: &[Output],
) -> Option<Value> {
    let column = |at: usize| {
        let ty = outputs.get(at).map_or(&Type::Unknown, |output| &output.expr.ty);
        step.rows
            .iter()
            .flatten()
            .map(move |row| value(server, row.get(at).and_then(Option::as_deref), ty))
    };
    Some(match (part, step.status) {
        (ResultPart::ErrorCode, Status::Ok | Status::Error) => {
            step.error.as_deref().map_or(Value::Null, Value::text)
        }
        (ResultPart::First(at), Status::Ok) => column(at).next().unwrap_or(Value::Null),
        (ResultPart::All(at), Status::Ok) => Value::Array(column(at).collect()),
        (ResultPart::Affected, Status::Ok) => {
            step.affected.map_or(Value::Null, |count| Value::Int(count as i64))
        }
        _ => return None,
    })
}

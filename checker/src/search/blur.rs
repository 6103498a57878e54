//! Outcomes with their times, uuids and generated keys blurred.
//!
//! Two runs that differ only in what the clock read, or in which uuid or opaque key was drawn, are one outcome
//! to a reader. Counted apart, they would crowd out those that differ in anything else.

use itertools::Itertools;
use simdb_models::id::TableId;
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::value::{Row, Value};

use crate::reduce::OpaqueKeys;
use crate::schedule::{EndedStep, Ending, Session, Simulation, World};
use crate::statements::orders_rows;
use crate::surroundings::Flow;

/// Knows which values of an outcome come from the clock or from chance.
pub(super) struct Blur {
    flows: Vec<Flow>,
    pub keys: OpaqueKeys,
}

impl Blur {
    /// `None` if no such value differs from run to run.
    pub fn of(simulation: &Simulation) -> Option<Blur> {
        let (program, keys) = (simulation.program(), OpaqueKeys::of(simulation));
        let flows = match simulation.outside_varies() {
            true => vec![Flow::of_clock(program), Flow::of_uuids(program)],
            false => Vec::new(),
        };
        (!(flows.is_empty() && keys.counters.is_empty())).then_some(Blur { flows, keys })
    }

    /// A fingerprint of the final tables.
    pub fn tables(&self, simulation: &Simulation, world: &World) -> u64 {
        let ending = Ending::of(simulation, world);
        let of_table = |(rows, table): (&Vec<Row>, TableId)| {
            let columns = &ending.schema(simulation).table(table).column_order;
            let varies = |at: usize, value: &Value| {
                self.flows.iter().any(|flow| flow.reaches_column(table, columns[at]))
                    || is_drawn(value, self.keys.columns.get(&(table, columns[at])))
            };
            sort::sorted(blurred(rows, varies))
        };
        fingerprint(&ending.tables.iter().zip((0..).map(TableId)).map(of_table).collect_vec())
    }

    /// By client, a fingerprint of the results of its steps.
    pub fn results(&self, simulation: &Simulation, world: &World) -> Vec<u64> {
        let program = simulation.program();
        let of_step = |ended: &EndedStep| {
            let step = program.script.step_at(ended.origin)?;
            let seen = ended.seen(program.server())?.map_err(|error| error.code).map(|answer| {
                let varies = |at, value: &Value| {
                    self.flows.iter().any(|flow| flow.reaches_result(step, at))
                        || is_drawn(value, self.keys.results.get(&(step, at)))
                };
                let rows = blurred(answer.rows.as_deref().unwrap_or_default(), varies);
                (
                    if orders_rows(program, step) { rows } else { sort::sorted(rows) },
                    answer.affected,
                )
            });
            Some(fingerprint(&(ended.origin.attempt, seen)))
        };
        let of_session = |session: &Session| {
            let ended = session.last_attempts().into_iter().map(of_step).collect_vec();
            fingerprint(&(ended, session.sent.is_some()))
        };
        world.sessions.iter().map(|session| of_session(session)).collect()
    }
}

/// Whether a step has drawn the value, where opaque keys begin with the `first`.
fn is_drawn(value: &Value, first: Option<&i64>) -> bool {
    first.is_some_and(|first| value.as_integer() >= Some((*first).into()))
}

/// All that is left of a value that `varies` is whether it is NULL.
fn blurred(rows: &[Row], varies: impl Fn(usize, &Value) -> bool) -> Vec<Vec<Value>> {
    let blur = |(at, value): (usize, &Value)| {
        if varies(at, value) { Value::Bool(value.is_null()) } else { value.clone() }
    };
    rows.iter().map(|row| row.iter().enumerate().map(blur).collect()).collect()
}

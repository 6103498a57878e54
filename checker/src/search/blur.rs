//! Outcomes with their times and uuids blurred.
//!
//! Two runs that differ only in what the clock read, or in which uuid was drawn, are one outcome to a
//! reader. Counted apart, they would crowd out those that differ in anything else.

use itertools::Itertools;
use simdb_models::id::TableId;
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::value::{Row, Value};

use crate::schedule::{EndedStep, Ending, Session, Simulation, World};
use crate::statements::orders_rows;
use crate::surroundings::Flow;

/// Knows which values of an outcome come from the clock or from chance.
pub(super) struct Blur([Flow; 2]);

impl Blur {
    /// `None` if no such value differs from run to run.
    pub fn of(simulation: &Simulation) -> Option<Blur> {
        let program = simulation.program();
        simulation
            .outside_varies()
            .then(|| Blur([Flow::of_clock(program), Flow::of_uuids(program)]))
    }

    /// A fingerprint of the final tables.
    pub fn tables(&self, simulation: &Simulation, world: &World) -> u64 {
        let ending = Ending::of(simulation, world);
        let of_table = |(rows, table): (&Vec<Row>, TableId)| {
            let columns = &ending.schema(simulation).table(table).column_order;
            let varies =
                |at: usize| self.0.iter().any(|flow| flow.reaches_column(table, columns[at]));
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
                let varies = |at| self.0.iter().any(|flow| flow.reaches_result(step, at));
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

/// All that is left of a value in a column that `varies` is whether it is NULL.
fn blurred(rows: &[Row], varies: impl Fn(usize) -> bool) -> Vec<Vec<Value>> {
    let blur = |(at, value): (usize, &Value)| {
        if varies(at) { Value::Bool(value.is_null()) } else { value.clone() }
    };
    rows.iter().map(|row| row.iter().enumerate().map(blur).collect()).collect()
}

//! Reads whose result goes nowhere, as far as the scenario says.
//!
//! A pasted log has `SELECT balance …` and then `UPDATE … SET balance = 70`. The application worked out
//! the 70 from what it read, but the file writes 70 whatever the read gives.

use serde::{Deserialize, Serialize};
use simdb_models::id::StepId;
use simdb_models::program::Program;
use simdb_models::script::{Client, Role};

use crate::statements::touches_rows;

/// A client reads a table and later writes, with no `into` on the one and no `if` or variable on the other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unlinked {
    /// The client's name.
    pub client: String,
    /// The read's place in the file, counted from 1.
    pub read: usize,
    /// The write's.
    pub write: usize,
}

/// The first such pair of each client that has one.
pub(crate) fn unlinked(program: &Program) -> Vec<Unlinked> {
    let script = &program.script;
    let is_dropped_read = |id: &StepId| {
        let (step, statement) = (script.step(*id), program.statement(program.step(*id).statement));
        step.role == Role::Read
            && step.captures.is_empty()
            && step.recorded.is_none()
            && statement.as_data().is_some_and(touches_rows)
    };
    let is_fixed_write = |id: &StepId| {
        let step = script.step(*id);
        step.role == Role::Write && step.condition.is_none() && step.sql.variables.is_empty()
    };
    let first_pair = |client: &Client| {
        let mut steps = client.steps.iter().copied();
        let (read, write) = (steps.find(is_dropped_read)?, steps.find(is_fixed_write)?);
        Some(Unlinked { client: client.name.clone(), read: read.number(), write: write.number() })
    };
    script.clients.iter().filter_map(first_pair).collect()
}

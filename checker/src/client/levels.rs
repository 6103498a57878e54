//! The isolation levels at which the clients' transactions really run.
//!
//! The level of a target is only where each session starts. Django on MySQL, for one, begins with
//! `SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED`, and then never runs at the server's default.

use std::collections::BTreeSet;

use simdb_models::boundaries::Boundaries;
use simdb_models::program::Program;
use simdb_models::script::{Client, Role};
use simdb_models::sql::{Control, Statement};
use simdb_models::target::Level;

use crate::statements::may_touch_rows;

/// The levels at which some step reads or writes a table, weakest first. With no such step, the default.
pub fn levels_in_use(program: &Program, default: Level) -> Vec<Level> {
    let clients = program.script.clients.iter();
    let levels: BTreeSet<_> =
        clients.flat_map(|client| of_client(program, client, default)).collect();
    if levels.is_empty() { vec![default] } else { levels.into_iter().collect() }
}

fn of_client(program: &Program, client: &Client, mut session: Level) -> Vec<Level> {
    let (mut levels, mut boundaries, mut chained) = (Vec::new(), Boundaries::default(), false);
    // That of the open transaction, or the one that is set for the next.
    let mut current: Option<Level> = None;
    for &id in &client.steps {
        let (step, statement) =
            (program.script.step(id), program.statement(program.step(id).statement));
        let (is_open, before) = (chained || boundaries.is_open(), current.unwrap_or(session));
        let uses_level = may_touch_rows(program, program.step(id).statement);
        match statement {
            Statement::Control(Control::Begin { modes, .. }) => {
                current = modes.level.or(Some(before))
            }
            // PostgreSQL sets the open transaction's level, and InnoDB the next one's.
            Statement::Control(Control::SetTransaction(modes))
                if is_open == program.server().is_postgres() =>
            {
                current = modes.level.or(current);
            }
            Statement::Control(Control::SetSession(modes)) if let Some(level) = modes.level => {
                (session, current) = (level, current.filter(|_| is_open));
            }
            _ if uses_level => levels.push(*current.insert(before)),
            _ => {}
        }
        // A step with an `if` may leave the level as it was.
        levels.extend(
            (step.condition.is_some() && current.unwrap_or(session) != before).then_some(before),
        );
        boundaries.pass(step);
        if let Role::Commit { chain } | Role::Rollback { chain } = step.role {
            chained = chain;
        }
        if (uses_level || step.role.ends_transaction()) && !chained && !boundaries.is_open() {
            current = None;
        }
    }
    levels
}

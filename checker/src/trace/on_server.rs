//! What a search on a real server found, where no model was asked.

use simdb_models::script::{Fault, Role, Script};
use simdb_models::target::{Level, Target};
use simdb_models::trace::Trace;
use simdb_scenarios::file;

use crate::client::levels_in_use;
use crate::search::Exploration;

/// The result of trying the orders of a scenario's statements on a real server.
#[derive(Clone, Debug)]
pub struct ServerExploration {
    /// Its `states` are the orders that ran, and its only anomaly is `non-serializable`.
    pub exploration: Exploration<Trace>,
    /// Such as `PostgreSQL 18.6`.
    pub server: String,
    /// The same seed gives the same orders.
    pub seed: u64,
    /// Set if no serial order was found for some run, which yet may have one.
    pub doubt: Option<Doubt>,
    /// Whether some values did not have to be equal, because a clock or a generator gave them.
    pub has_drawn_values: bool,
    /// Those of the file's header, which only a model can inject.
    pub untried_faults: Vec<Fault>,
}

/// Why a run that no serial run has matched may still be serializable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// Not every serial order was tried.
    TooManyOrders,
    /// Times or random values decide what the statements do.
    Chance,
    /// A serial run differs only where chance, or the order of an aggregate, may hide an anomaly.
    Blur,
    /// The serial run could not be handed the same sequence values.
    Sequences,
    /// A statement asks which locks are held.
    Locks,
    /// A routine may have committed in a transaction that then failed.
    InnerCommit,
}

/// The levels at which a script's transactions run, even if the model refuses its SQL. Then only the steps
/// that steer transactions are read, and each other counts as a read of a table.
pub fn levels_of(script: &Script, target: Target) -> Vec<Level> {
    let skeleton = || {
        let mut text = "CREATE TABLE t (a int);\n---\n".to_owned();
        for step in &script.steps {
            let own = step.sql.one_line();
            let sql =
                match (step.role, own.get(..4).is_some_and(|it| it.eq_ignore_ascii_case("set "))) {
                    (Role::Other, true) if own.to_lowercase().contains("isolation") => &own,
                    (Role::Other, true) => continue,
                    (Role::Read | Role::Write | Role::Other, _) => "SELECT a FROM t",
                    _ => &own,
                };
            let condition = if step.condition.is_some() { " -- if true" } else { "" };
            text += &format!("c{}: {sql};{condition}\n", step.client.index());
        }
        simdb_sql::bind(&file::parse("", &text, target.server())?[0], target.profile)
    };
    let program = simdb_sql::bind(script, target.profile).or_else(|_| skeleton());
    program.map_or(vec![target.level], |program| levels_in_use(&program, target.level))
}

//! Where three clients can meet at one record, worked out before any statement runs.
//!
//! It takes three clients at one record for the order of its granted locks to show: one that waits, and
//! two that it could count as its blocker. It also takes three for two waiters to compete for a lock, or
//! for a waiter to get a new blocker. Where the program rules that out, those orders can be forgotten.

use simdb_models::id::{ClientId, TableId};
use simdb_models::sort;
use simdb_models::sql::{Expr, ExprKind};
use simdb_models::value::Value;

use crate::innodb::Innodb;
use crate::innodb::planner::{Path, StatementPlan};
use crate::levels::Levels;
use crate::plan::KeyTerm;

/// Which orders the program can observe.
#[derive(Debug)]
pub struct Contention {
    /// By `TableId`: a waiter may come to face the granted locks of two transactions at once.
    pub among_holders: Vec<bool>,
    /// It can matter who began to wait first, or how long ago.
    pub among_waiters: bool,
}

impl Contention {
    /// Goes by the number of clients alone.
    pub fn of_any_statements(model: &Innodb) -> Contention {
        let has_three = model.program.script.client_ids().count() > 2;
        let among_holders = vec![has_three; model.schema().tables.len()];
        Contention { among_holders, among_waiters: has_three }
    }

    /// In a `keyed` table no record comes or goes, so nobody waits for a gap, and two transactions can
    /// hold one record only with S locks.
    pub fn of(model: &Innodb, keyed: &[bool]) -> Contention {
        let serializable = Levels::of_program(&model.program, model.level).may_be_serializable();
        let shares = step_plans(model).any(|(_, plan)| plan.may_share(serializable));
        let is_sparse = |table: TableId| keyed[table.index()] && !three_may_meet(model, table);
        let sparse: Vec<bool> = model.schema().table_ids().map(is_sparse).collect();
        let mut contention = Contention::of_any_statements(model);
        contention.among_waiters &= sparse.contains(&false);
        for (at, among_holders) in contention.among_holders.iter_mut().enumerate() {
            *among_holders &= !sparse[at] && (shares || !keyed[at]);
        }
        contention
    }
}

fn step_plans(model: &Innodb) -> impl Iterator<Item = (ClientId, &StatementPlan)> {
    let steps = model.program.script.steps.iter().zip(&model.program.steps);
    steps.filter_map(|(step, bound)| {
        Some((step.client, model.plans[bound.statement.index()].as_ref()?))
    })
}

/// Whether three clients may look up one row. A key that is not spelt out could be any.
fn three_may_meet(model: &Innodb, table: TableId) -> bool {
    let index = model.layout.clustered(table);
    let mut lookups: Vec<(ClientId, Vec<Value>)> = Vec::new();
    for (client, plan) in step_plans(model) {
        let paths = plan.paths.iter().filter(|path| model.layout.index(path.index).table == table);
        lookups.extend(paths.map(|path| {
            (client, literal_key(path).filter(|_| path.index == index.page).unwrap_or_default())
        }));
    }
    lookups.iter().any(|(_, key)| {
        let meeting = lookups.iter().filter(|(_, other)| index.compare(key, other).is_eq());
        let mut clients: Vec<ClientId> = meeting.map(|(client, _)| *client).collect();
        sort::ascending(&mut clients);
        clients.dedup();
        clients.len() > 2
    })
}

fn literal_key(path: &Path) -> Option<Vec<Value>> {
    let [search] = &path.searches[..] else { return None };
    let literal = |term: &KeyTerm| match term {
        KeyTerm::One(Expr { kind: ExprKind::Literal(value), .. }) => Some(value.clone()),
        _ => None,
    };
    search.equal.iter().map(literal).collect()
}

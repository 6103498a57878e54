//! Which orders a search may forget.
//!
//! It takes three clients at one record for the order of its locks to show: one that waits, and two
//! that it could wait for. It also takes three for two waiters to compete, or for a waiter to get a new
//! blocker. Where the program rules that out, states that differ only in those orders can be one.

use simdb_models::id::{ClientId, TableId};
use simdb_models::sql::{Expr, ExprKind};
use simdb_models::target::Level;
use simdb_models::value::Value;

use super::planner::Path;
use super::{Innodb, may_run_at};
use crate::plan::KeyTerm;

#[derive(Debug)]
pub struct Crowding {
    /// By `TableId`: a waiter may come to face the granted locks of two transactions at once.
    pub of_holders: Vec<bool>,
    /// It can matter who began to wait first, or how long ago.
    pub of_waiters: bool,
}

impl Crowding {
    pub fn anywhere(tables: usize, clients: usize) -> Crowding {
        Crowding { of_holders: vec![clients > 2; tables], of_waiters: clients > 2 }
    }
}

impl Innodb {
    /// In a `keyed` table no record comes or goes, so nobody waits for a gap, and two can hold one record
    /// only with S locks.
    pub(super) fn rule_out_crowds(&mut self, keyed: &[bool]) {
        let serializable = may_run_at(&self.program, self.level, Level::Serializable);
        let shares = self.step_plans().any(|(_, plan)| plan.may_share(serializable));
        let is_sparse = |table: TableId| keyed[table.index()] && !self.three_may_meet(table);
        let sparse: Vec<bool> = self.schema().table_ids().map(is_sparse).collect();
        self.crowding.of_waiters &= sparse.contains(&false);
        for (at, crowded) in self.crowding.of_holders.iter_mut().enumerate() {
            *crowded &= !sparse[at] && (shares || !keyed[at]);
        }
    }

    /// Whether three clients may look up one row. A key that is not spelt out could be any.
    fn three_may_meet(&self, table: TableId) -> bool {
        let index = self.layout.clustered(table);
        let mut lookups: Vec<(ClientId, Vec<Value>)> = Vec::new();
        for (client, plan) in self.step_plans() {
            let paths =
                plan.paths.iter().filter(|path| self.layout.index(path.index).table == table);
            lookups.extend(paths.map(|path| {
                (client, literal_key(path).filter(|_| path.index == index.page).unwrap_or_default())
            }));
        }
        lookups.iter().any(|(_, key)| {
            let meeting = lookups.iter().filter(|(_, other)| index.compare(key, other).is_eq());
            let mut clients: Vec<ClientId> = meeting.map(|(client, _)| *client).collect();
            clients.sort_unstable();
            clients.dedup();
            clients.len() > 2
        })
    }
}

fn literal_key(path: &Path) -> Option<Vec<Value>> {
    let [search] = &path.searches[..] else { return None };
    let literal = |term: &KeyTerm| match term {
        KeyTerm::One(Expr { kind: ExprKind::Literal(value), .. }) => Some(value.clone()),
        _ => None,
    };
    search.equal.iter().map(literal).collect()
}

//! Locking clauses: which tables each one covers.

use simdb_models::id::SourceId;
use simdb_models::profile::Server;
use simdb_models::sql::{Relation, RowLock, Select};
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, reject};
use crate::syntax::LockingClause;

impl Binder<'_> {
    /// Applies the clauses to a block whose FROM is the innermost scope.
    pub fn lock(&mut self, select: &mut Select, clauses: &[ast::LockClause]) -> Bound<()> {
        if clauses.len() > 1 {
            self.only_on(&[Server::Postgres, Server::Mysql], "second locking clause")?;
        }
        let extra = self.extra;
        for written in clauses {
            let marker = written.of.as_ref().map(ast::Spanned::span);
            let Some(clause) = marker.and_then(|marker| extra.lock(marker)) else {
                return refuse(format!("`{written}`"));
            };
            self.check_lockable(select, clause)?;
            let covered = self.covered(clause)?;
            self.lock_tables_in(select, clause, &covered, false)?;
        }
        Ok(())
    }

    fn covered(&mut self, clause: &LockingClause) -> Bound<Vec<SourceId>> {
        if clause.of.is_empty() {
            return Ok(self
                .scope()
                .names
                .items
                .iter()
                .flat_map(|item| item.lockable.clone())
                .collect());
        }
        let mut covered = Vec::new();
        for ident in &clause.of {
            let name = self.text.name(ident);
            self.item(ident)?;
            match self.scope().names.item(&name) {
                Some(item) if !item.lockable.is_empty() => covered.extend(&item.lockable),
                _ => {
                    return refuse(format!(
                        "{} OF `{name}`, which is no table of this query",
                        clause.spelling
                    ));
                }
            }
        }
        Ok(covered)
    }

    /// `optional` says that the block is on the side of an outer join that may be missing.
    fn lock_tables_in(
        &self,
        select: &mut Select,
        clause: &LockingClause,
        covered: &[SourceId],
        optional: bool,
    ) -> Bound<()> {
        let LockingClause { spelling, strength, of: _, when_busy } = *clause;
        let mut locks = Vec::new();
        let is_filtered = |select: &Select, source| {
            let joins = select.from.iter().flat_map(|item| item.left_join.iter().flatten());
            select.filter.iter().chain(joins).any(|condition| condition.mentions(source))
        };
        for position in 0..select.from.len() {
            let earlier = select.lock_on(select.from[position].source);
            let is_filtered = is_filtered(select, select.from[position].source);
            let item = &mut select.from[position];
            let optional = optional || item.left_join.is_some();
            let mut beneath =
                item.blocks().into_iter().flat_map(Select::blocks).flat_map(|block| &block.from);
            if covered.contains(&item.source) {
                if optional && self.server.is_postgres() {
                    return reject(
                        "0A000",
                        format!(
                            "{spelling} cannot be applied to the nullable side of an outer join"
                        ),
                    );
                }
                if earlier.is_some() && !self.server.is_postgres() {
                    return reject(
                        "3569",
                        format!("Table `{}` appears in multiple locking clauses.", item.name),
                    );
                }
                // Of two clauses on one table, the stronger mode and the policy that waits less win.
                let lock = RowLock { source: item.source, strength, when_busy };
                locks.push(earlier.map_or(lock, |earlier| RowLock {
                    strength: strength.max(earlier.strength),
                    when_busy: when_busy.max(earlier.when_busy),
                    ..lock
                }));
                continue;
            }
            locks.extend(earlier);
            if let (Relation::Query(view), Server::Mysql) = (&item.relation, self.server)
                && self.is_unmerged_view(item.source)
                && (view.limit.is_some()
                    || view.grouping.as_ref().is_some_and(|grouping| grouping.keys.is_empty()))
            {
                // MySQL reads a view of one row while it plans, and then does lock what it reads.
                return refuse(format!(
                    "{spelling} on a view that has LIMIT, or aggregates without GROUP BY"
                ));
            }
            if !beneath.any(|inner| covered.contains(&inner.source)) {
                continue;
            }
            match &mut item.relation {
                Relation::Query(inner) => {
                    self.check_lockable(inner, clause)?;
                    self.lock_tables_in(inner, clause, covered, optional)?;
                }
                Relation::FullJoin { .. } => {
                    return reject(
                        "0A000",
                        format!(
                            "{spelling} cannot be applied to the nullable side of an outer join"
                        ),
                    );
                }
                _ => return refuse(format!("{spelling} on the tables under a UNION or a window")),
            }
            // The server may move such a condition into the view, where it would spare rows a lock.
            if is_filtered && self.is_unmerged_view(item.source) {
                return refuse(format!(
                    "{spelling} with a condition on a view that sorts, groups or limits its rows"
                ));
            }
        }
        select.locks = locks;
        Ok(())
    }

    /// PostgreSQL locks only where each row of the result is one row of each table.
    /// Source: `CheckSelectLocking`.
    fn check_lockable(&self, select: &Select, clause: &LockingClause) -> Bound<()> {
        let combines =
            select.from.iter().any(|item| matches!(item.relation, Relation::SetOperation { .. }));
        let has_windows =
            select.from.iter().any(|item| matches!(item.relation, Relation::Windows { .. }));
        let obstacle = match &select.grouping {
            _ if !self.server.is_postgres() => return Ok(()),
            _ if combines => "UNION/INTERSECT/EXCEPT",
            _ if has_windows => "window functions",
            _ if !select.distinct.is_empty() => "DISTINCT clause",
            Some(grouping) if !grouping.keys.is_empty() => "GROUP BY clause",
            Some(grouping) if grouping.having.is_some() => "HAVING clause",
            Some(_) => "aggregate functions",
            None => return Ok(()),
        };
        reject("0A000", format!("{} is not allowed with {obstacle}", clause.spelling))
    }
}

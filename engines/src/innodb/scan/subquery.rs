//! How much of a subquery's table gets locked, and when, if no index finds an outer row's partners in it.
//!
//! `planner::scanned` says which way the server takes. The ways give the same rows, so a subquery that
//! locks nothing takes none of them.

use simdb_models::sql::{Select, WhenBusy};

use crate::exec::{ENOUGH, ExecResult, Flow, MORE, Resumable};
use crate::innodb::execution::Execution;
use crate::innodb::flavor::UnindexedSemiJoins;
use crate::innodb::planner::{Few, Path};
use crate::plan::JoinStep;

impl<'a> Execution<'a, '_> {
    /// If this is the outer table of a buffered semi-join, takes the locks that the server has before it
    /// gives a row. They cover the gaps, so the loops that then find the rows meet nothing new. False if the
    /// server never comes to the outer table.
    pub fn lock_ahead_of(&mut self, step: &JoinStep<Path>) -> ExecResult<bool> {
        let plan = self.plan;
        for join in plan.buffered_joins.iter().filter(|join| join.outer.source == step.source) {
            let waits = self.when_busy(&join.inner) == Some(WhenBusy::Wait)
                && self.when_busy(&join.outer).is_none_or(|it| it == WhenBusy::Wait);
            if !waits || self.session().skips_gap_locks() || !self.has_few(join.only_for)? {
                continue;
            }
            match self.model.flavor.unindexed_semi_joins {
                UnindexedSemiJoins::BufferOuterTable => {
                    if self.pass_over(&join.outer)? && !join.stops_early {
                        self.pass_over(&join.inner)?;
                    }
                }
                UnindexedSemiJoins::StoreSubquery => {}
                // An anti-join builds its hash table only once it has an outer row.
                UnindexedSemiJoins::HashSubquery if join.is_anti => {
                    if self.scan_until(&join.outer, ENOUGH)? {
                        self.pass_over(&join.inner)?;
                    }
                }
                UnindexedSemiJoins::HashSubquery => {
                    if !self.pass_over(&join.inner)? {
                        return self.pass_over(&join.inner_as_read);
                    }
                }
            }
        }
        Ok(true)
    }

    /// Whether the subquery runs afresh for each outer row.
    pub fn stops_at_first_match(&mut self, select: &Select) -> ExecResult<bool> {
        let plan = self.plan;
        match plan.probes.iter().find(|probe| probe.subquery == select.id) {
            Some(probe) if self.when_busy(&plan.blocks.block(select).steps[0]).is_some() => {
                self.has_few(probe.only_for)
            }
            _ => Ok(false),
        }
    }

    /// `None` if the table is read without locks.
    fn when_busy(&self, step: &JoinStep<Path>) -> Option<WhenBusy> {
        let (_, when_busy, _) = self.locking(step.source, step.access.as_ref()?.path.role)?;
        Some(when_busy)
    }

    /// The optimizer counts a table once, though the statement may go on to change it.
    fn has_few(&mut self, limit: Option<Few>) -> ExecResult<bool> {
        let Some(Few { table, rows }) = limit else { return Ok(true) };
        if let Some((_, size)) = self.tally.table_sizes.iter().find(|(known, _)| *known == table) {
            return Ok(*size <= rows);
        }
        let size = self.once(|x| {
            x.kernel.note_dives(vec![x.model.layout.clustered(table).page]);
            Ok(x.model.size(x.state(), table).rows)
        })?;
        self.tally.table_sizes.push((table, size));
        Ok(size <= rows)
    }

    /// Scans the table to its end, and says whether any row passed the step's filter.
    fn pass_over(&mut self, step: &'a JoinStep<Path>) -> ExecResult<bool> {
        self.scan_until(step, MORE)
    }

    fn scan_until(&mut self, step: &'a JoinStep<Path>, after_a_row: Flow) -> ExecResult<bool> {
        let (access, mut found) = (step.access.as_ref().expect("only a table is scanned"), false);
        let _ = self.scan_table(step, access, &mut |_| {
            found = true;
            Ok(after_a_row)
        })?;
        Ok(found)
    }
}

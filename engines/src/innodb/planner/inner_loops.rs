//! When a join comes to its next table: for each row, after a buffer is full, or not at all.

use simdb_models::sql::{Expr, ExprKind, Select};

use super::{Path, Planner, is_constant};
use crate::assumption::AccessMethod;
use crate::plan::{Access, JoinStep, KeySearch};

impl Planner<'_> {
    pub(super) fn use_join_buffers(&self, select: &Select, steps: &mut [JoinStep<Path>]) {
        let mut inner_is_scanned = false;
        for step in steps.iter_mut().rev() {
            let is_scanned = match &mut step.access {
                Some(Access { path, .. }) => {
                    path.fills_join_buffer = inner_is_scanned;
                    path.reads_everything()
                }
                None => self.is_scanned_nest(&select.from[step.item]),
            };
            inner_is_scanned = is_scanned && (!step.optional || self.flavor.buffers_left_joins);
        }
    }

    /// Picks out the parts of each ON that name only outer rows. They spare nothing behind a join buffer,
    /// whose one pass serves all rows. Source: MariaDB, `JOIN_TAB::on_precond`.
    pub(super) fn guard_outer_joins(&self, steps: &mut [JoinStep<Path>], has_buffers: bool) {
        let mut outer = Vec::new();
        for step in steps.iter_mut().filter(|step| !is_constant(step)) {
            let names_only_outer_rows = |condition: &&Expr| {
                outer.iter().any(|source| condition.mentions(*source))
                    && !condition.mentions(step.source)
                    && !condition.contains(|kind| matches!(kind, ExprKind::Effect(..)))
            };
            if let Some(Access { path, .. }) = step.access.as_mut().filter(|_| step.optional)
                && !(has_buffers && is_same_scan_for_all(path))
            {
                path.guard = step.filter.iter().filter(names_only_outer_rows).cloned().collect();
            }
            outer.push(step.source);
        }
    }
}

/// A lookup is made for each outer row, even by a constant.
fn is_same_scan_for_all(path: &Path) -> bool {
    !matches!(path.method, AccessMethod::EqRef | AccessMethod::Ref)
        && path.searches.iter().all(KeySearch::is_given)
}

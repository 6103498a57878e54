//! The reads that a pair can do without.
//!
//! Most of a request's statements read what the other never writes. They give the same answer in every
//! schedule, and only multiply the states.

use std::collections::BTreeSet;

use simdb_engines::exec::covers;
use simdb_models::history::{Read, RowHistory};
use simdb_models::id::SourceId;
use simdb_models::program::Program;
use simdb_models::sql::{Comparison, Expr, ExprKind, Select};
use simdb_models::target::Level;

use crate::tasks::races::recording::Kind;
use crate::tasks::races::staging::{Access, Literal, Name, Part, SoloRun, Step};

impl Part {
    /// Without the plain reads of tables that the other neither writes nor locks.
    pub(super) fn beside(&self, other: &Access, level: Level, ignored: &BTreeSet<String>) -> Part {
        let is_contested = |table: &Name| {
            (other.writes(table) || other.locks.contains(table)) && !ignored.contains(&**table)
        };
        self.without_reads(level, |_, step| !step.access.searches.iter().any(is_contested)).0
    }

    /// Without those whose searches find none of the rows that the other writes. It also gives the positions of
    /// the steps whose answers still count. At SERIALIZABLE a search leaves locks wherever it looks, so all stay.
    pub(super) fn apart_from(
        &self,
        [own, other]: [&SoloRun; 2],
        level: Level,
    ) -> (Part, Vec<usize>) {
        let program = own.run.simulation().program();
        // An upsert gives both the key of one row.
        let shares_keys = self.steps.iter().any(|step| {
            step.is_insert && step.written.iter().any(|it| step.access.changes.contains(it))
        });
        let is_met = |step: &Step, read: &Read, row: &RowHistory| {
            let versions =
                row.initial.iter().chain(row.versions.iter().flat_map(|version| &version.values));
            let mut matching = versions.filter(|values| covers(program.server(), read, values));
            // Each was given the same keys when it ran alone, and never is beside the other.
            let uses_key = step.uses_key_in(&program.schema.table(read.table).name);
            let finds_only_own = uses_key && !shares_keys && is_by_key(program, read);
            match row.initial {
                _ if uses_key && !finds_only_own => true,
                None => matching.next().is_some() && !finds_only_own,
                // Two updates can take a row where neither does alone.
                Some(_) => {
                    matching.next().is_some() || own.run.history().row(row.table, row.row).is_some()
                }
            }
        };
        let is_idle = |at: usize, step: &Step| {
            let mut reads =
                own.reads.iter().filter(|read| usize::from(read.origin.position) == at).peekable();
            reads.peek().is_some()
                && reads.all(|read| {
                    other.run.history().rows_of(read.table).all(|row| !is_met(step, read, row))
                })
        };
        let is_serializable = level == Level::Serializable
            || self.steps.iter().any(|step| step.level == Some(Level::Serializable));
        self.without_reads(level, |at, step| !is_serializable && is_idle(at, step))
    }

    fn without_reads(
        &self,
        level: Level,
        is_idle: impl Fn(usize, &Step) -> bool,
    ) -> (Part, Vec<usize>) {
        let has_snapshots = !matches!(level, Level::ReadUncommitted | Level::ReadCommitted)
            || self.steps.iter().any(|step| step.level.is_some());
        let (mut part, mut counting) =
            (Part { steps: Vec::new(), answers: Vec::new(), ..self.clone() }, Vec::new());
        // A transaction's first read fixes its snapshot, whichever table it is of.
        let mut lacks_snapshot = false;
        for (at, (step, answer)) in self.steps.iter().zip(&self.answers).enumerate() {
            let takes_snapshot = step.access.is_plain_read && std::mem::take(&mut lacks_snapshot);
            let ends = matches!(step.kind, Kind::Commit | Kind::Rollback);
            lacks_snapshot = has_snapshots && step.kind == Kind::Begin || lacks_snapshot && !ends;
            let is_idle = step.access.is_plain_read
                && step.keeps.is_none()
                && !step.fails
                && is_idle(at, step);
            if ends
                && part.steps.last().is_some_and(|last| last.kind == Kind::Begin)
                && !has_snapshots
            {
                part.steps.pop();
                part.answers.pop();
            } else if !step.access.is_inert && (!is_idle || takes_snapshot) {
                part.steps.push(step.clone());
                part.answers.push(answer.clone().filter(|_| !is_idle));
                counting.extend((!is_idle).then_some(at));
            }
        }
        (part, counting)
    }
}

impl Step {
    /// Whether it compares a column of the table with a key that its own request was given.
    fn uses_key_in(&self, table: &str) -> bool {
        let keys = self.literals.iter().filter(|it| it.variable.is_some());
        keys.filter_map(Literal::compared).any(|column| *column.table == *table)
    }
}

/// Whether the statement takes from the table only rows in which a column equals one of the client's variables.
fn is_by_key(program: &Program, read: &Read) -> bool {
    let Some(step) = program.script.step_at(read.origin) else { return false };
    let id = program.step(step).statement;
    // A routine has variables of its own.
    let data = program.statement(id).as_data().filter(|_| program.reachable(id).count() == 1);
    let is_key = |value: &Expr| {
        value.contains(|kind| matches!(kind, ExprKind::Variable(_)))
            && !value.contains(|kind| matches!(kind, ExprKind::Column(..) | ExprKind::Subquery(..)))
    };
    let pins = |condition: Expr, source: SourceId| match &condition.kind {
        ExprKind::Compare { op: Comparison::Equal, left, right, .. } => {
            [[left, right], [right, left]].iter().any(|[column, value]| {
                matches!(column.kind, ExprKind::Column(own, _) if own == source) && is_key(value)
            })
        }
        _ => false,
    };
    let is_pinned = |block: &Select| {
        let conditions = || block.filter.iter().cloned().flat_map(Expr::conjuncts);
        let mut items = block.from.iter().filter(|item| item.table() == Some(read.table));
        items.all(|item| conditions().any(|condition| pins(condition, item.source)))
    };
    data.is_some_and(|data| data.blocks().all(is_pinned))
}

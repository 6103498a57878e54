//! The reads that a pair can do without.
//!
//! Most of a request's statements read what the other never writes. They give the same answer in every
//! schedule, and only multiply the states.

use std::collections::BTreeSet;

use simdb_engines::exec::covers;
use simdb_models::history::{Read, RowHistory};
use simdb_models::target::Level;
use simdb_scenarios::file::words;

use crate::tasks::races::recording::Kind;
use crate::tasks::races::staging::{Access, Catalog, Name, Part, SoloRun, Step};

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
        catalog: &Catalog,
    ) -> (Part, Vec<usize>) {
        let program = own.run.simulation().program();
        let is_met = |step: &Step, read: &Read, row: &RowHistory| {
            let versions =
                row.initial.iter().chain(row.versions.iter().flat_map(|version| &version.values));
            let mut matching = versions.filter(|values| covers(program.server(), read, values));
            match row.initial {
                // Each was given the same keys when it ran alone, and never is beside the other.
                None => {
                    matching.next().is_some()
                        && !step
                            .searches_by_own_key(&program.schema.table(read.table).name, catalog)
                }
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
        let is_serializable = level == Level::Serializable || self.names("serializable");
        self.without_reads(level, |at, step| !is_serializable && is_idle(at, step))
    }

    /// Whether one of its statements that steer a transaction has this word.
    fn names(&self, word: &str) -> bool {
        let mut steering = self
            .steps
            .iter()
            .filter(|step| matches!(step.kind, Kind::Begin | Kind::Modes | Kind::Level(_)));
        steering.any(|step| step.as_sent().to_lowercase().contains(word))
    }

    fn without_reads(
        &self,
        level: Level,
        is_idle: impl Fn(usize, &Step) -> bool,
    ) -> (Part, Vec<usize>) {
        let has_snapshots = !matches!(level, Level::ReadUncommitted | Level::ReadCommitted)
            || self.names("isolation");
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
    /// Whether each row that it can find in the table has a key that its own request was given.
    fn searches_by_own_key(&self, table: &str, catalog: &Catalog) -> bool {
        let words = words(self.as_sent(), catalog.server());
        let has = |texts: &[&str]| {
            words
                .iter()
                .filter(|word| texts.iter().any(|it| word.text.eq_ignore_ascii_case(it)))
                .count()
        };
        let mut literals = self
            .literals
            .iter()
            .filter(|it| it.column.as_ref().is_some_and(|column| *column.table == *table));
        has(&["or", "not", "<>", "!=", "in", "join"]) == 0
            && has(&["select"]) == 1
            && literals.any(|it| it.variable.is_some())
    }
}

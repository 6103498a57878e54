//! Notes what a statement's searches read, for the history.
//!
//! A search tests every row of its table, if only by not finding it in an index. The [`Baseline`] says
//! which version of each row that would be. The engine then names the rows that it really evaluated,
//! and names a row again if it evaluates a newer version after a wait. The notes live in the frame,
//! and reach the history once, when the statement ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use simdb_models::history::{History, Predicate, Reach, Read, RowHistory, RowTest};
use simdb_models::history::{Tested, Version, VersionId};
use simdb_models::id::{Origin, RowId, TableId, TxnId};
use simdb_models::profile::Server;
use simdb_models::value::{Row, Value};

use super::{Frame, compare_keys, evaluate_row};
use crate::plan::{Access, Argument};

/// The version of each written row that a search would find. Take it inside a logged call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Baseline {
    table: TableId,
    versions: Vec<(RowId, VersionId)>,
}

impl Baseline {
    /// For each row, the newest version that the search `sees`.
    pub fn of(history: &History, table: TableId, sees: impl Fn(&Version) -> bool) -> Baseline {
        let newest_seen = |row: &RowHistory| {
            row.standing().rfind(|(_, version)| sees(version)).map(|(id, _)| (row.row, id))
        };
        Baseline { table, versions: history.rows_of(table).filter_map(newest_seen).collect() }
    }

    /// For a search that ignores snapshots, and finds what is committed or its own.
    pub fn latest(history: &History, table: TableId, own: TxnId) -> Baseline {
        Baseline::of(history, table, |version| {
            version.txn == own || history.is_committed(version.txn)
        })
    }

    /// Whether the row is of its table, and has a newer version.
    pub fn lags(&self, history: &History, (table, row): (TableId, RowId)) -> bool {
        let newest = history.row(table, row).and_then(|row| row.standing().next_back());
        table == self.table && newest.is_some_and(|(id, _)| id > self.version_of(row))
    }

    fn version_of(&self, row: RowId) -> VersionId {
        let listed = self.versions.iter().find(|(known, _)| *known == row);
        listed.map_or(VersionId::INITIAL, |(_, version)| *version)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadId(usize);

pub(super) struct OpenRead {
    table: TableId,
    predicate: Predicate,
    baseline: Baseline,
    evaluated: Vec<(RowId, VersionId, Option<Row>)>,
    reach: Reach,
}

/// Stands for the rows of a subquery that has not run.
const NOT_RUN: Value = Value::Void;

impl<Path, Place: Clone> Frame<'_, Path, Place> {
    /// Begins a scan's read. Until it is closed, it reaches only the rows that it has evaluated.
    pub fn open_read(&mut self, access: &Access<Path>, baseline: Baseline) -> ReadId {
        let predicate = Predicate { test: access.test.clone(), arguments: self.arguments(access) };
        let (table, evaluated) = (access.table, Vec::new());
        self.reads.push(OpenRead { table, predicate, baseline, evaluated, reach: Reach::Listed });
        ReadId(self.reads.len() - 1)
    }

    /// The read of a unique or foreign-key check for `key`, by a test from [`crate::plan::key_test`].
    pub fn key_read(
        &mut self,
        table: TableId,
        test: &Arc<RowTest>,
        key: Row,
        baseline: Baseline,
    ) -> ReadId {
        let predicate = Predicate { test: test.clone(), arguments: key };
        let (evaluated, reach) = (Vec::new(), Reach::Everything);
        self.reads.push(OpenRead { table, predicate, baseline, evaluated, reach });
        ReadId(self.reads.len() - 1)
    }

    /// The search evaluated this version of the row. `values` is `None` for a deletion.
    pub fn note_version(
        &mut self,
        read: ReadId,
        row: RowId,
        version: VersionId,
        values: Option<&Row>,
    ) {
        self.reads[read.0].evaluated.push((row, version, values.cloned()));
    }

    /// Purge has removed a delete mark of this row while the statement ran. A search that began when the
    /// row still matched, and never came to it, has read the version that took it away.
    pub fn note_purged(&mut self, history: &History, table: TableId, row: RowId) {
        let Some(versions) = history.row(table, row) else { return };
        let server = self.rules.server;
        for open in self.reads.iter_mut().filter(|open| open.table == table) {
            if open.reach == Reach::Listed || open.evaluated.iter().any(|(known, ..)| *known == row)
            {
                continue;
            }
            let read = open.as_read(self.origin, &[]);
            let matches = |id| versions.values(id).is_some_and(|row| covers(server, &read, row));
            let baseline = open.baseline.version_of(row);
            let mut later = versions.standing().map(|(id, _)| id).filter(|id| *id > baseline);
            if let Some(gone) = later.find(|id| !matches(*id)).filter(|_| matches(baseline)) {
                open.evaluated.push((row, gone, None));
            }
        }
    }

    /// Ends a scan's read. `stopped_at` is its last row, if it ended before the rows did.
    pub fn close_read(&mut self, read: ReadId, access: &Access<Path>, stopped_at: Option<&Row>) {
        if access.arguments.iter().any(|argument| matches!(argument, Argument::Subquery(_))) {
            self.reads[read.0].predicate.arguments = self.arguments(access);
        }
        self.reads[read.0].reach = match stopped_at {
            None => Reach::Everything,
            Some(_) if access.test.order.is_empty() => Reach::Listed,
            Some(row) => Reach::Through(row.clone()),
        };
    }

    /// Hands the reads to the history when the statement has ended, well or not. The rows that SKIP
    /// LOCKED `skipped` are left out of the graph.
    pub fn finish_reads(&mut self, history: &mut History, txn: TxnId, skipped: &[RowId]) {
        if !history.is_kept() {
            return;
        }
        let (server, origin) = (self.rules.server, self.origin);
        let reads = self.reads.drain(..).map(|open| {
            let mut read = open.as_read(origin, skipped);
            read.tested = open.tested(server, history, &read);
            read
        });
        let reads = reads.collect();
        history.add_reads(txn, reads);
    }

    /// The scan's test with the values that it has now. `None` if a row that fails the test may still set
    /// off a subquery or a call.
    pub fn exact_predicate(&self, access: &Access<Path>) -> Option<Predicate> {
        let has_subquery = access.arguments.iter().any(|one| matches!(one, Argument::Subquery(_)));
        (access.is_exact && !has_subquery)
            .then(|| Predicate { test: access.test.clone(), arguments: self.arguments(access) })
    }

    fn arguments(&self, access: &Access<Path>) -> Row {
        let value = |argument: &Argument| match *argument {
            Argument::Variable(variable) => self.variables[variable.index()].clone(),
            Argument::Clock(moment, ref ty) => self.surroundings.clock.timestamp(moment, ty),
            Argument::Column(source, column) => self.column(source, column),
            Argument::Subquery(select) => match &self.subqueries[select.index()] {
                Some(rows) => Value::Array(rows.iter().cloned().map(Value::Array).collect()),
                None => NOT_RUN,
            },
        };
        access.arguments.iter().map(value).collect()
    }
}

impl OpenRead {
    /// Without the rows that it tested.
    fn as_read(&self, origin: Origin, skipped: &[RowId]) -> Read {
        let (predicate, reach) = (self.predicate.clone(), self.reach.clone());
        let (table, skipped) = (self.table, skipped.to_vec());
        Read { origin, table, predicate, reach, tested: Vec::new(), skipped }
    }

    fn tested(self, server: Server, history: &History, read: &Read) -> Vec<Tested> {
        let listed = read.reach == Reach::Listed;
        let mut last = BTreeMap::new();
        if !listed {
            last.extend(
                self.baseline.versions.into_iter().map(|(row, version)| (row, (version, None))),
            );
        }
        last.extend(
            self.evaluated.into_iter().map(|(row, version, values)| (row, (version, values))),
        );
        last.retain(|row, _| !read.skipped.contains(row));
        let judge = |(row, (version, values)): (RowId, (VersionId, Option<Row>))| {
            let matched = values.filter(|values| covers(server, read, values));
            let version = match (&matched, history.row(read.table, row)) {
                (None, Some(versions)) => last_change(server, read, versions, version),
                _ => version,
            };
            let tells = listed || matched.is_some() || version != VersionId::INITIAL;
            tells.then_some(Tested { row, version, matched })
        };
        last.into_iter().filter_map(judge).collect()
    }
}

/// The latest version, up to `tested`, that changed whether the row matches. The read cannot tell the
/// versions after it apart, so keeping just this one lets more states merge.
fn last_change(server: Server, read: &Read, row: &RowHistory, tested: VersionId) -> VersionId {
    let matches = |id| row.values(id).is_some_and(|values| covers(server, read, values));
    let earlier = row.standing().map(|(id, _)| id).filter(|id| *id < tested).rev();
    let (mut change, state) = (tested, matches(tested));
    for id in earlier.chain([VersionId::INITIAL]) {
        if matches(id) != state {
            break;
        }
        change = id;
    }
    change
}

/// Whether a row with these values matches the read's predicate and lies within its reach. A condition
/// that cannot be evaluated counts as true: an edge too many is safer than one too few.
pub fn covers(server: Server, read: &Read, row: &[Value]) -> bool {
    let Predicate { test, arguments } = &read.predicate;
    let passes = |condition| {
        evaluate_row(server, condition, row, arguments)
            .map_or(true, |value| value.truth() == Some(true))
    };
    let key = |row| -> Vec<Value> {
        let keys = test.order.iter().map(|key| evaluate_row(server, &key.expr, row, &[]));
        keys.map_while(Result::ok).collect()
    };
    test.conditions.iter().all(passes)
        && match &read.reach {
            Reach::Through(last) => compare_keys(&test.order, &key(row), &key(last)).is_le(),
            Reach::Everything | Reach::Listed => true,
        }
}

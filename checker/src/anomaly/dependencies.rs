//! Draws the edges of the dependency graph from a history.
//!
//! Each row has a line of versions: the initial one, then the last that each committed transaction
//! wrote. Neighbours on the line give ww edges. A read stands at one point of the line, depends on the
//! writer before that point, and anti-depends on the writer after it. For a search, only the writers
//! that changed whether the row matches count.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use simdb_engines::exec::covers;
use simdb_models::history::{
    Fate, History, Reach, Read, RowHistory, TxnHistory, Version, VersionId,
};
use simdb_models::id::{Origin, TxnId};
use simdb_models::profile::Server;
use simdb_models::value::Row;

use super::{Conflict, Dependency, EdgeKind, Edges, Graph, Phenomenon};

pub(super) fn graph(server: Server, history: &History, wanted: Edges) -> Graph {
    let builder = build(server, history, wanted, None);
    let committed = history.txns().filter(|txn| txn.fate == Fate::Committed);
    Graph {
        txns: committed.map(|txn| txn.id).collect(),
        edges: builder.edges.into_values().collect(),
        dirty_reads: builder.dirty_reads,
    }
}

/// Every edge between two transactions, where a [`Graph`] keeps only the first.
pub fn every_dependency(server: Server, history: &History) -> Vec<Dependency> {
    build(server, history, Edges::default(), Some(Vec::new())).every.unwrap_or_default()
}

fn build(
    server: Server,
    history: &History,
    wanted: Edges,
    every: Option<Vec<Dependency>>,
) -> Builder {
    let committed: Vec<&TxnHistory> =
        history.txns().filter(|txn| txn.fate == Fate::Committed).collect();
    let lines: Vec<Line<'_>> = history.rows().map(|row| Line::of(row, history)).collect();
    let mut builder = Builder { server, edges: BTreeMap::new(), every, dirty_reads: Vec::new() };
    lines.iter().for_each(|line| builder.add_writes(line));
    for txn in &committed {
        for read in &txn.reads {
            let of_table = lines.iter().filter(|line| line.row.table == read.table);
            of_table.for_each(|line| builder.add_read(txn.id, read, line));
        }
        for earlier in &committed {
            if wanted.process && runs_before(earlier.id, txn.id) {
                builder.add((earlier.id, txn.id), EdgeKind::Process, || None);
            } else if wanted.real_time && txn.began_after.contains(&earlier.id) {
                builder.add((earlier.id, txn.id), EdgeKind::RealTime, || None);
            }
        }
    }
    builder
}

fn runs_before(TxnId(first): TxnId, TxnId(second): TxnId) -> bool {
    first.client == second.client
        && (first.position, first.attempt) < (second.position, second.attempt)
}

/// The committed versions of one row. Point 0 is the initial version, and point `n` is `installed[n - 1]`.
struct Line<'h> {
    row: &'h RowHistory,
    installed: Vec<(VersionId, &'h Version)>,
}

impl<'h> Line<'h> {
    fn of(row: &'h RowHistory, history: &History) -> Line<'h> {
        let mut installed: Vec<(VersionId, &Version)> = Vec::new();
        for (id, version) in row.standing().filter(|(_, version)| history.is_committed(version.txn))
        {
            installed.pop_if(|(_, last)| last.txn == version.txn);
            installed.push((id, version));
        }
        Line { row, installed }
    }

    fn writer(&self, point: usize) -> Option<&'h Version> {
        Some(self.installed.get(point.checked_sub(1)?)?.1)
    }

    fn values(&self, point: usize) -> Option<&'h Row> {
        self.writer(point).map_or(self.row.initial.as_ref(), |version| version.values.as_ref())
    }

    fn point_of(&self, txn: TxnId) -> Option<usize> {
        self.installed.iter().position(|(_, version)| version.txn == txn).map(|at| at + 1)
    }

    /// The write that leads to `point`.
    fn change(&self, point: usize, statements: (Origin, Origin)) -> Option<Conflict> {
        let (before, after) = (self.values(point - 1).cloned(), self.values(point).cloned());
        Some(Conflict { table: self.row.table, row: self.row.row, statements, before, after })
    }
}

struct Builder {
    server: Server,
    edges: BTreeMap<(TxnId, TxnId), Dependency>,
    /// If this is there, it takes the edges in place of `edges`.
    every: Option<Vec<Dependency>>,
    dirty_reads: Vec<(Phenomenon, Dependency)>,
}

impl Builder {
    fn add(
        &mut self,
        (from, to): (TxnId, TxnId),
        kind: EdgeKind,
        conflict: impl FnOnce() -> Option<Conflict>,
    ) {
        if let Some(every) = &mut self.every {
            every.extend((from != to).then(|| Dependency { from, to, kind, conflict: conflict() }));
            return;
        }
        match self.edges.entry((from, to)) {
            Entry::Vacant(slot) if from != to => {
                slot.insert(Dependency { from, to, kind, conflict: conflict() });
            }
            Entry::Occupied(mut known) if kind < known.get().kind => {
                known.insert(Dependency { from, to, kind, conflict: conflict() });
            }
            _ => {}
        }
    }

    fn add_writes(&mut self, line: &Line<'_>) {
        for (pair, point) in line.installed.windows(2).zip(2..) {
            let (first, second) = (pair[0].1, pair[1].1);
            let conflict = || line.change(point, (first.origin, second.origin));
            self.add((first.txn, second.txn), EdgeKind::WriteWrite, conflict);
        }
    }

    fn add_read(&mut self, reader: TxnId, read: &Read, line: &Line<'_>) {
        let listed = read.tested.binary_search_by_key(&line.row.row, |tested| tested.row);
        let (version, matched) = match listed {
            Ok(at) => (read.tested[at].version, read.tested[at].matched.is_some()),
            Err(_) if read.reach == Reach::Listed || read.skipped.contains(&line.row.row) => return,
            Err(_) => (VersionId::INITIAL, false),
        };
        let server = self.server;
        let matches = |point| line.values(point).is_some_and(|values| covers(server, read, values));
        let Some(point) =
            self.locate(reader, read, line, version, |point| matched || matches(point))
        else {
            return;
        };
        if matched {
            self.add_pair(reader, read, line, point, EdgeKind::WriteRead);
            self.add_pair(reader, read, line, point + 1, EdgeKind::ReadWrite);
        }
        let status: Vec<bool> = (0..=line.installed.len()).map(matches).collect();
        let changes = |point: &usize| status[*point] != status[point - 1];
        if let Some(latest) = (1..=point).rfind(changes) {
            self.add_pair(reader, read, line, latest, EdgeKind::PredicateWriteRead);
        }
        for later in (point + 1..status.len()).filter(changes) {
            self.add_pair(reader, read, line, later, EdgeKind::PredicateReadWrite);
        }
    }

    /// The edge between a reader and the writer of `point`, if there is such a writer.
    fn add_pair(
        &mut self,
        reader: TxnId,
        read: &Read,
        line: &Line<'_>,
        point: usize,
        kind: EdgeKind,
    ) {
        let Some(write) = line.writer(point) else { return };
        if kind.is_anti_dependency() {
            self.add((reader, write.txn), kind, || line.change(point, (read.origin, write.origin)));
        } else {
            self.add((write.txn, reader), kind, || line.change(point, (write.origin, read.origin)));
        }
    }

    /// The point of the line at which a read of this version stands, or `None` for a dirty read.
    /// `would_notice` says whether the reader can tell the version from the one at a point.
    fn locate(
        &mut self,
        reader: TxnId,
        read: &Read,
        line: &Line<'_>,
        id: VersionId,
        would_notice: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let Some(version) = line.row.version(id) else { return Some(0) };
        let last = line.point_of(version.txn).filter(|_| !version.undone);
        let phenomenon = match last {
            Some(point) if version.txn == reader || line.installed[point - 1].0 == id => {
                return last;
            }
            Some(point) if !would_notice(point) => return last,
            // Its own write, since undone, was made over the version before it.
            None if version.txn == reader => {
                return Some(line.installed.partition_point(|(installed, _)| *installed < id));
            }
            Some(_) => Phenomenon::G1b,
            None => Phenomenon::G1a,
        };
        let conflict = Conflict {
            table: line.row.table,
            row: line.row.row,
            statements: (version.origin, read.origin),
            before: version.values.clone(),
            after: last.and_then(|point| line.values(point).cloned()),
        };
        let (from, to, kind) = (version.txn, reader, EdgeKind::WriteRead);
        self.dirty_reads
            .push((phenomenon, Dependency { from, to, kind, conflict: Some(conflict) }));
        None
    }
}

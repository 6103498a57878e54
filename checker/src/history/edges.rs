//! Draws the dependency graph, given which writes come after which versions.
//!
//! An edge may skip versions whose place is unknown. An rw edge then stands for one rw edge and some ww
//! edges of the true graph, so a cycle here is a cycle there with no more rw edges, and no more of
//! them in a row.

use super::evidence::{Conflict, Dependency, Presumption};
use super::reads::Reads;
use super::store::{History, Outcome, TxnId, VersionId, WriteId};
use crate::anomaly::EdgeKind;
use crate::anomaly::digraph::{Digraph, Hop, Link};

/// The reason of an edge that is about no key.
const NO_CONFLICT: u32 = u32::MAX;

/// What each link's `reason` refers to.
pub(super) struct Reasons {
    conflicts: Vec<(VersionId, WriteId)>,
    /// Sorted by the position in `conflicts` that each belongs to.
    presumptions: Vec<(u32, Presumption)>,
}

impl Reasons {
    pub fn explain(&self, Hop { from, link }: Hop) -> Dependency {
        let presumed = self.presumptions.binary_search_by_key(&link.reason, |(reason, _)| *reason);
        let presumption = presumed.ok().map(|at| self.presumptions[at].1);
        let conflict = self.conflicts.get(link.reason as usize);
        let conflict = conflict.map(|&(version, write)| Conflict { version, write, presumption });
        Dependency { from: TxnId(from), to: TxnId(link.to), kind: link.kind, conflict }
    }
}

pub(super) struct Edges<'a> {
    history: &'a History,
    reads: &'a Reads,
    graph: Digraph,
    reasons: Reasons,
}

impl<'a> Edges<'a> {
    /// Starts with the edges that need no order of versions: wr, process and real time.
    pub fn new(history: &'a History, reads: &'a Reads) -> Edges<'a> {
        // Enough for most histories, which spares copying the largest array as it grows.
        let links = 4 * (history.txns.len() + history.ops.len());
        let graph = Digraph::new(history.txns.len(), links);
        let reasons = Reasons { conflicts: Vec::new(), presumptions: Vec::new() };
        let mut edges = Edges { history, reads, graph, reasons };
        edges.add_process_order();
        edges.add_real_time();
        history.version_ids().for_each(|version| edges.add_write_read(version));
        edges
    }

    pub fn finish(self) -> (Digraph, Reasons) {
        (self.graph, self.reasons)
    }

    fn is_ok(&self, txn: TxnId) -> bool {
        self.history.txn(txn).outcome == Outcome::Ok
    }

    /// A transaction that ended in `:info` may commit at any later time, so it precedes nothing, in
    /// this order or in real time.
    fn add_process_order(&mut self) {
        let mut latest = vec![None; self.history.processes.len()];
        for txn in self.history.txn_ids().filter(|txn| self.reads.is_committed(*txn)) {
            let Some(process) = self.history.txn(txn).process else { continue };
            if let Some(TxnId(earlier)) = latest[process.index()] {
                self.graph.add(earlier, Link::new(txn.0, EdgeKind::Process, NO_CONFLICT));
            }
            if self.is_ok(txn) {
                latest[process.index()] = Some(txn);
            }
        }
    }

    /// Real time is a chain of junctions, one for each moment at which transactions began. It takes
    /// three links a transaction, however many run at once.
    fn add_real_time(&mut self) {
        let link = |to| Link::new(to, EdgeKind::RealTime, NO_CONFLICT);
        // By how many transactions had ended.
        let mut moments = vec![None; self.history.txns.len() + 1];
        for txn in self.history.txn_ids().filter(|txn| self.reads.is_committed(*txn)) {
            let moment = &mut moments[self.history.txn(txn).began_after as usize];
            let moment = *moment.get_or_insert_with(|| self.graph.add_junction());
            self.graph.add(moment, link(txn.0));
        }
        let mut next = None;
        for txn in self.history.txn_ids().rev() {
            if let Some(moment) = moments[txn.index() + 1]
                && let Some(later) = next.replace(moment)
            {
                self.graph.add(moment, link(later));
            }
            if let Some(moment) = next.filter(|_| self.is_ok(txn)) {
                self.graph.add(txn.0, link(moment));
            }
        }
    }

    fn add_write_read(&mut self, version: VersionId) {
        let readers = self.reads.readers(version);
        if let (Some(write), [_, ..]) = (self.history.version(version).write, readers) {
            let link =
                self.link(EdgeKind::WriteRead, Conflict { version, write, presumption: None });
            for reader in readers {
                self.graph.add(link.to, Link { to: reader.txn.0, ..link });
            }
        }
    }

    /// The ww edge from the writer of a version to that of a later one.
    pub fn add_write_write(&mut self, conflict: Conflict) {
        let earlier = self.history.author(conflict.version);
        if let Some(earlier) = earlier.filter(|txn| *txn != self.history.writer(conflict.write)) {
            let link = self.link(EdgeKind::WriteWrite, conflict);
            self.graph.add(earlier.0, link);
        }
    }

    /// The rw edges from the readers of one version to the writers of later ones. All of these rest on
    /// the same order, if on any.
    ///
    /// No edge joins two transactions that are each both. They are a lost update, which is reported by
    /// that name, and which every model forbids that cares about rw edges.
    pub fn add_read_write(&mut self, later: &[Conflict]) {
        let Some(first) = later.first() else { return };
        let (history, readers) = (self.history, self.reads.readers(first.version));
        if readers.is_empty() {
            return;
        }
        let has_read = |conflict: &&Conflict| {
            let writer = history.writer(conflict.write);
            readers.binary_search_by_key(&writer, |reader| reader.txn).is_ok()
        };
        let (informed, blind): (Vec<Conflict>, Vec<Conflict>) = later.iter().partition(has_read);
        let mut sources: Vec<TxnId> = readers.iter().map(|reader| reader.txn).collect();
        self.join(&sources, &blind);
        let mut both: Vec<TxnId> = informed.iter().map(|own| history.writer(own.write)).collect();
        both.sort_unstable();
        sources.retain(|txn| both.binary_search(txn).is_err());
        self.join(&sources, &informed);
    }

    /// An rw edge from each reader to each writer, through a junction if that takes fewer links.
    fn join(&mut self, readers: &[TxnId], later: &[Conflict]) {
        let is_dense = readers.len() * later.len() > readers.len() + later.len();
        let junction = is_dense.then(|| self.graph.add_junction());
        for (at, conflict) in later.iter().enumerate().filter(|_| !readers.is_empty()) {
            let link = self.link(EdgeKind::ReadWrite, *conflict);
            if let Some(junction) = junction {
                self.graph.add(junction, link);
            }
            if junction.is_none() || at == 0 {
                let link = Link { to: junction.unwrap_or(link.to), ..link };
                readers.iter().for_each(|reader| self.graph.add(reader.0, link));
            }
        }
    }

    /// A link to the transaction of the conflict's write.
    fn link(&mut self, kind: EdgeKind, Conflict { version, write, presumption }: Conflict) -> Link {
        let reason = self.reasons.conflicts.len() as u32;
        self.reasons.conflicts.push((version, write));
        self.reasons.presumptions.extend(presumption.map(|presumption| (reason, presumption)));
        let presumes = presumption.map(|presumption| presumption.order);
        Link { to: self.history.writer(write).0, kind, presumes, reason }
    }
}

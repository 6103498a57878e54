//! What went wrong in a finished run, by two independent tests.
//!
//! The first is the dependency graph of Adya, Liskov and O'Neil (ICDE 2000): a [`Graph`] has an edge
//! wherever one committed transaction must precede another, and every cycle is an anomaly. The second
//! is the [`Oracle`], which runs the committed transactions one after another and compares results.
//!
//! ```text
//! t1 read bob = on call, which t2 then changed        t1 --rw--> t2
//! t2 read alice = on call, which t1 then changed      t1 <--rw-- t2      G2-item: write skew
//! ```
//! Cycles are found and named on bare numbers, in `digraph`, `cycles` and `kind`, so the checker of
//! [long histories](crate::history) uses the same search.

pub(crate) mod cycles;
mod dependencies;
pub(crate) mod digraph;
mod familiar;
mod kind;
mod listing;
mod oracle;
mod units;

use simdb_models::history::History;
use simdb_models::id::{Origin, RowId, TableId, TxnId};
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::sort;
use simdb_models::symptom::{AnomalyKind, Phenomenon};
use simdb_models::value::Row;

pub use dependencies::every_dependency;
use digraph::{Digraph, Link};
pub use familiar::Familiar;
pub use oracle::{Exchange, Oracle, Serial};
pub use units::Extent;

/// One way in which a run is not serializable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anomaly {
    /// Its name in the literature.
    pub kind: AnomalyKind,
    /// What it is commonly called, where its cycle has a well-known form.
    pub familiar: Option<Familiar>,
    /// Why the run has it.
    pub evidence: Evidence,
}

/// The anomalies of one run, as far as they could be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judged {
    /// One of each kind, sorted by kind.
    pub anomalies: Vec<Anomaly>,
    /// There were too many cycles or serial orders to try, so the run may have another kind too.
    pub gave_up: bool,
}

/// The part of a run that shows an anomaly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Each edge ends where the next begins, and the last where the first does.
    Cycle(Vec<Dependency>),
    /// `to` read a version that `from` never committed. The conflict's `before` is that version, and
    /// its `after` is what `from` committed in its place, if anything.
    DirtyRead(Dependency),
    /// No order of these units gives the results. A unit is the transactions that variables link.
    NoSerialOrder(Vec<Vec<TxnId>>),
}

/// `from` must precede `to` in any serial order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependency {
    /// The transaction that must come first.
    pub from: TxnId,
    /// The transaction that must come later.
    pub to: TxnId,
    /// Why it must.
    pub kind: EdgeKind,
    /// `None` for `Process` and `RealTime`.
    pub conflict: Option<Conflict>,
}

/// In order of precedence: between two transactions, the graph keeps the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EdgeKind {
    /// `from` wrote `before`, which `to` replaced with `after`.
    WriteWrite,
    /// `from` changed `before` to `after`, which `to` read.
    WriteRead,
    /// `from` changed `before` to `after`, and so decided whether the search of `to` found the row.
    PredicateWriteRead,
    /// `from` read `before`, which `to` then changed to `after`.
    ReadWrite,
    /// `from` searched, and `to` then changed `before` to `after`, moving the row in or out of the result.
    PredicateReadWrite,
    /// One client ran `from` and then `to`.
    Process,
    /// `from` committed before `to` began.
    RealTime,
}

/// The row behind an edge. `None` is a row that does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// The table that the row is in.
    pub table: TableId,
    /// The row, through all its versions.
    pub row: RowId,
    /// The statement of `from`, and that of `to`.
    pub statements: (Origin, Origin),
    /// The row before the write that makes the edge.
    pub before: Option<Row>,
    /// The row after that write.
    pub after: Option<Row>,
}

/// The edges that are drawn besides those between reads and writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Edges {
    /// From each of a client's transactions to its later ones.
    pub process: bool,
    /// Needs a history that was kept at `Detail::RealTime`.
    pub real_time: bool,
}

impl EdgeKind {
    /// As in the literature.
    pub fn label(self) -> &'static str {
        match self {
            EdgeKind::WriteWrite => "ww",
            EdgeKind::WriteRead | EdgeKind::PredicateWriteRead => "wr",
            EdgeKind::ReadWrite | EdgeKind::PredicateReadWrite => "rw",
            EdgeKind::Process => "process",
            EdgeKind::RealTime => "realtime",
        }
    }

    /// Whether it is an rw edge: `to` overwrote what `from` read.
    pub(crate) fn is_anti_dependency(self) -> bool {
        matches!(self, EdgeKind::ReadWrite | EdgeKind::PredicateReadWrite)
    }
}

/// The dependency graph of a finished run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Graph {
    /// The committed transactions, sorted.
    pub txns: Vec<TxnId>,
    /// At most one from each transaction to each other, sorted.
    pub edges: Vec<Dependency>,
    /// They add no edge.
    dirty_reads: Vec<(Phenomenon, Dependency)>,
}

impl Graph {
    /// Draws the graph of a history. The server decides how a search's conditions are evaluated.
    pub fn of(server: Server, history: &History, edges: Edges) -> Graph {
        dependencies::graph(server, history, edges)
    }

    /// One anomaly of each kind that the graph shows. The program's statements decide the familiar names.
    pub fn judge(&self, program: &Program, history: &History) -> Judged {
        let cycles = listing::one_of_each_kind(&self.numbered());
        let dirty = self.dirty_reads.iter().map(|(phenomenon, read)| Anomaly {
            kind: AnomalyKind::plain(*phenomenon),
            familiar: Some(Familiar::DirtyRead),
            evidence: Evidence::DirtyRead(read.clone()),
        });
        let cyclic = cycles.by_kind.iter().map(|(&kind, hops)| {
            let edges = hops.iter().map(|hop| self.edges[hop.link.reason as usize].clone());
            let cycle: Vec<Dependency> = edges.collect();
            let familiar = Familiar::of(kind, &cycle, program, history);
            Anomaly { kind, familiar, evidence: Evidence::Cycle(cycle) }
        });
        let mut found: Vec<Anomaly> = dirty.chain(cyclic).collect();
        sort::by_key(&mut found, |anomaly| anomaly.kind);
        found.dedup_by_key(|anomaly| anomaly.kind);
        Judged { anomalies: found, gave_up: !cycles.undecided.is_empty() }
    }

    /// The same graph by positions in `txns` and `edges`.
    fn numbered(&self) -> Digraph {
        let node = |txn| self.txns.partition_point(|known| *known < txn) as u32;
        let mut graph = Digraph::new(self.txns.len(), self.edges.len());
        for (at, edge) in self.edges.iter().enumerate() {
            graph.add(node(edge.from), Link::new(node(edge.to), edge.kind, at as u32));
        }
        graph
    }
}

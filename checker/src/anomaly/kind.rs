//! The names of anomalies: Adya's, and the familiar ones beside them.

use simdb_models::history::History;
use simdb_models::id::TxnId;
use simdb_models::symptom::{AnomalyKind, ExternalOrder, Phenomenon};

use super::{Dependency, EdgeKind};

/// The name of the cycle that has these edges.
pub(super) fn of_cycle(edges: impl Iterator<Item = EdgeKind> + Clone) -> AnomalyKind {
    let has = |kind| edges.clone().any(|edge| edge == kind);
    let phenomenon = match edges.clone().filter(|edge| edge.is_anti_dependency()).count() {
        0 if has(EdgeKind::WriteRead) || has(EdgeKind::PredicateWriteRead) => Phenomenon::G1c,
        0 => Phenomenon::G0,
        1 => Phenomenon::GSingle,
        _ if has(EdgeKind::PredicateReadWrite) => Phenomenon::G2,
        _ => Phenomenon::G2Item,
    };
    let orders = [
        (EdgeKind::RealTime, ExternalOrder::RealTime),
        (EdgeKind::Process, ExternalOrder::Process),
    ];
    let against = orders.into_iter().find(|(edge, _)| has(*edge)).map(|(_, order)| order);
    AnomalyKind { against, phenomenon }
}

/// The names by which engineers know the common cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Familiar {
    /// Two transactions overwrite each other's uncommitted writes.
    DirtyWrite,
    /// A transaction reads a version that is never committed.
    DirtyRead,
    /// Each transaction reads what the other wrote.
    CircularInformationFlow,
    /// A transaction overwrites a change that it did not see.
    LostUpdate,
    /// A transaction reads one row before and after another's change.
    NonRepeatableRead,
    /// A transaction reads one row before another's commit, and a second row after it.
    ReadSkew,
    /// A transaction's search misses a row that it later depends on.
    Phantom,
    /// Each transaction changes a row that the other read.
    WriteSkew,
    /// Each transaction changes what the other's search would find.
    PhantomWriteSkew,
    /// The writers alone are serializable, but not together with a transaction that only reads.
    ReadOnlyAnomaly,
    /// A transaction misses a write that was committed before it began.
    StaleRead,
}

impl Familiar {
    /// Every familiar name.
    pub const ALL: [Familiar; 11] = [
        Familiar::DirtyWrite,
        Familiar::DirtyRead,
        Familiar::CircularInformationFlow,
        Familiar::LostUpdate,
        Familiar::NonRepeatableRead,
        Familiar::ReadSkew,
        Familiar::Phantom,
        Familiar::WriteSkew,
        Familiar::PhantomWriteSkew,
        Familiar::ReadOnlyAnomaly,
        Familiar::StaleRead,
    ];

    /// As in the literature, and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Familiar::DirtyWrite => "dirty write",
            Familiar::DirtyRead => "dirty read",
            Familiar::CircularInformationFlow => "circular information flow",
            Familiar::LostUpdate => "lost update",
            Familiar::NonRepeatableRead => "non-repeatable read",
            Familiar::ReadSkew => "read skew",
            Familiar::Phantom => "phantom",
            Familiar::WriteSkew => "write skew",
            Familiar::PhantomWriteSkew => "write skew on a phantom",
            Familiar::ReadOnlyAnomaly => "read-only anomaly",
            Familiar::StaleRead => "stale read",
        }
    }

    pub(super) fn of(
        kind: AnomalyKind,
        cycle: &[Dependency],
        history: &History,
    ) -> Option<Familiar> {
        let overwritten = cycle.iter().find(|edge| edge.kind.is_anti_dependency());
        if kind.against.is_some() {
            return overwritten.map(|_| Familiar::StaleRead);
        }
        let only_reads = |txn: TxnId| {
            !history.rows().any(|row| row.standing().any(|(_, version)| version.txn == txn))
        };
        Some(match (kind.phenomenon, overwritten) {
            (Phenomenon::G0, _) => Familiar::DirtyWrite,
            (_, None) => Familiar::CircularInformationFlow,
            (Phenomenon::GSingle, Some(edge)) => Familiar::of_one_overwrite(edge, cycle, history),
            _ if cycle.iter().any(|edge| only_reads(edge.from)) => Familiar::ReadOnlyAnomaly,
            (Phenomenon::G2, _) => Familiar::PhantomWriteSkew,
            _ => Familiar::WriteSkew,
        })
    }

    /// The name depends on what the reader later did with the row that was changed under it.
    fn of_one_overwrite(edge: &Dependency, cycle: &[Dependency], history: &History) -> Familiar {
        let row_of = |edge: &Dependency| edge.conflict.as_ref().map(|on| (on.table, on.row));
        let versions = row_of(edge).and_then(|(table, row)| history.row(table, row));
        let writers =
            versions.into_iter().flat_map(|row| row.standing().map(|(_, version)| version.txn));
        let mut later_writers = writers.skip_while(|txn| *txn != edge.to);
        if edge.kind == EdgeKind::PredicateReadWrite {
            Familiar::Phantom
        } else if later_writers.any(|txn| txn == edge.from) {
            Familiar::LostUpdate
        } else if cycle.iter().all(|other| row_of(other) == row_of(edge)) {
            Familiar::NonRepeatableRead
        } else {
            Familiar::ReadSkew
        }
    }
}

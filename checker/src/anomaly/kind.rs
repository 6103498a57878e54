//! The names of anomalies: Adya's, and the familiar ones beside them.

use std::fmt;

use simdb_models::history::History;
use simdb_models::id::TxnId;

use super::{Dependency, EdgeKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    /// Set when the run is serializable, but only in an order that breaks this one.
    pub against: Option<Ordering>,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Shape {
    /// A cycle of ww edges.
    G0,
    /// A read of a version that was rolled back.
    G1a,
    /// A read of a version that its own writer replaced.
    G1b,
    /// A cycle with no rw edge.
    G1c,
    /// A cycle with one rw edge.
    GSingle,
    /// A cycle with several rw edges, all on rows that were read.
    G2Item,
    /// A cycle with several rw edges, at least one of them on a search.
    G2,
    /// No cycle, and yet no serial order gives the results.
    NonSerializable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ordering {
    Process,
    RealTime,
}

impl Shape {
    pub const ALL: [Shape; 8] = [
        Shape::G0,
        Shape::G1a,
        Shape::G1b,
        Shape::G1c,
        Shape::GSingle,
        Shape::G2Item,
        Shape::G2,
        Shape::NonSerializable,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Shape::G0 => "G0",
            Shape::G1a => "G1a",
            Shape::G1b => "G1b",
            Shape::G1c => "G1c",
            Shape::GSingle => "G-single",
            Shape::G2Item => "G2-item",
            Shape::G2 => "G2",
            Shape::NonSerializable => "non-serializable",
        }
    }
}

impl Kind {
    pub const fn plain(shape: Shape) -> Kind {
        Kind { against: None, shape }
    }

    pub(super) fn of_cycle(edges: impl Iterator<Item = EdgeKind> + Clone) -> Kind {
        let has = |kind| edges.clone().any(|edge| edge == kind);
        let shape = match edges.clone().filter(|edge| edge.is_anti_dependency()).count() {
            0 if has(EdgeKind::WriteRead) || has(EdgeKind::PredicateWriteRead) => Shape::G1c,
            0 => Shape::G0,
            1 => Shape::GSingle,
            _ if has(EdgeKind::PredicateReadWrite) => Shape::G2,
            _ => Shape::G2Item,
        };
        let orderings =
            [(EdgeKind::RealTime, Ordering::RealTime), (EdgeKind::Process, Ordering::Process)];
        let against = orderings.into_iter().find(|(edge, _)| has(*edge)).map(|(_, order)| order);
        Kind { against, shape }
    }

    /// Reads what `Display` writes, in any letter case.
    pub fn parse(name: &str) -> Option<Kind> {
        let orderings = [None, Some(Ordering::Process), Some(Ordering::RealTime)];
        let mut all = orderings
            .into_iter()
            .flat_map(|against| Shape::ALL.map(|shape| Kind { against, shape }));
        all.find(|kind| kind.to_string().eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.against {
            None => "",
            Some(Ordering::Process) => "-process",
            Some(Ordering::RealTime) => "-realtime",
        };
        f.pad(&format!("{}{suffix}", self.shape.name()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Familiar {
    DirtyWrite,
    DirtyRead,
    CircularInformationFlow,
    LostUpdate,
    NonRepeatableRead,
    ReadSkew,
    Phantom,
    WriteSkew,
    PhantomWriteSkew,
    ReadOnlyAnomaly,
    StaleRead,
}

impl Familiar {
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

    pub(super) fn of(kind: Kind, cycle: &[Dependency], history: &History) -> Option<Familiar> {
        let overwritten = cycle.iter().find(|edge| edge.kind.is_anti_dependency());
        if kind.against.is_some() {
            return overwritten.map(|_| Familiar::StaleRead);
        }
        let only_reads = |txn: TxnId| {
            !history.rows().any(|row| row.standing().any(|(_, version)| version.txn == txn))
        };
        Some(match (kind.shape, overwritten) {
            (Shape::G0, _) => Familiar::DirtyWrite,
            (_, None) => Familiar::CircularInformationFlow,
            (Shape::GSingle, Some(edge)) => Familiar::of_one_overwrite(edge, cycle, history),
            _ if cycle.iter().any(|edge| only_reads(edge.from)) => Familiar::ReadOnlyAnomaly,
            (Shape::G2, _) => Familiar::PhantomWriteSkew,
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

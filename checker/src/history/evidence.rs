//! The part of a history that shows an anomaly.

use simdb_models::symptom::{AnomalyKind, ExternalOrder, Phenomenon};

use super::store::{TxnId, VersionId, WriteId};
use crate::anomaly::{EdgeKind, Familiar};

/// One example of a kind of anomaly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anomaly {
    /// Its name in the literature.
    pub kind: AnomalyKind,
    /// What it is commonly called, where it has a well-known form.
    pub familiar: Option<Familiar>,
    /// Why the history has it.
    pub evidence: Evidence,
}

/// A few transactions that cannot all be right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Each edge ends where the next begins, and the last where the first does.
    Cycle(Vec<Dependency>),
    /// A read that is wrong whatever the order of the transactions.
    Read(Read, Flaw),
}

/// What a committed transaction was told about a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read {
    /// Who read.
    pub txn: TxnId,
    /// What it got.
    pub version: VersionId,
}

/// What is wrong with a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It shows this write, whose transaction failed.
    Aborted(WriteId),
    /// It ends with this write, after which that transaction wrote the key again.
    Intermediate(WriteId),
    /// It ends with this write, which the reader made only later.
    Future(WriteId),
    /// It shows the last element of this version, which nobody wrote.
    Garbage(VersionId),
    /// It shows this append twice.
    Duplicate(WriteId),
    /// Neither it nor this other read is a prefix of the other.
    Forked(Read),
    /// It shows an append, but not before that the one that the same transaction made first.
    Reordered {
        /// The append that should come first.
        earlier: WriteId,
        /// The append that it shows.
        later: WriteId,
    },
    /// It does not show this write, which the reader had made, where that belongs.
    MissesOwn(WriteId),
    /// The reader had read this version, and its own writes do not account for the difference.
    Changed(VersionId),
    /// This other transaction read the same version, and both wrote the key.
    LostUpdate(TxnId),
}

impl Flaw {
    pub(super) fn phenomenon(self) -> Phenomenon {
        match self {
            Flaw::Aborted(_) => Phenomenon::G1a,
            Flaw::Intermediate(_) => Phenomenon::G1b,
            Flaw::Future(_) => Phenomenon::FutureRead,
            Flaw::Garbage(_) => Phenomenon::GarbageRead,
            Flaw::Duplicate(_) => Phenomenon::DuplicateElements,
            Flaw::Forked(_) | Flaw::Reordered { .. } => Phenomenon::IncompatibleOrder,
            Flaw::MissesOwn(_) | Flaw::Changed(_) => Phenomenon::Internal,
            Flaw::LostUpdate(_) => Phenomenon::LostUpdate,
        }
    }
}

/// The first example of each kind of flawed read.
#[derive(Default)]
pub(super) struct Flaws(Vec<(Read, Flaw)>);

impl Flaws {
    pub fn note(&mut self, read: Read, flaw: Flaw) {
        if self.0.iter().all(|(_, known)| known.phenomenon() != flaw.phenomenon()) {
            self.0.push((read, flaw));
        }
    }

    pub fn into_anomalies(self) -> Vec<Anomaly> {
        let anomaly = |(read, flaw): (Read, Flaw)| Anomaly {
            kind: AnomalyKind::plain(flaw.phenomenon()),
            familiar: match flaw {
                Flaw::Aborted(_) | Flaw::Intermediate(_) => Some(Familiar::DirtyRead),
                Flaw::Changed(_) => Some(Familiar::NonRepeatableRead),
                _ => None,
            },
            evidence: Evidence::Read(read, flaw),
        };
        self.0.into_iter().map(anomaly).collect()
    }
}

/// `from` must precede `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// The key behind an edge. For wr, `write` made `version`; for ww and rw, it came after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// What was read, or overwritten.
    pub version: VersionId,
    /// The write that makes the edge.
    pub write: WriteId,
    /// Set where only the order of two transactions tells which value of a register is the later.
    pub presumption: Option<Presumption>,
}

/// `earlier` read or wrote one value of a register, and after it `later` read or wrote another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Presumption {
    /// The transaction that had the older value.
    pub earlier: TxnId,
    /// The transaction that had the newer value.
    pub later: TxnId,
    /// The order in which one is before the other.
    pub order: ExternalOrder,
}

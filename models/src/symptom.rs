//! The things that a search can find.
//!
//! One type, [`Symptom`], names them everywhere: in a run, in a report, in a file's `expect` header
//! and after `--deny`. Its `Display` is the spelling of that header.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::error::ErrorClass;

/// Something that can happen in a run.
///
/// A run shows the particular ones. [`Symptom::AnyAnomaly`], [`Symptom::Deadlock`] and
/// [`Symptom::AnyError`] are for asking: each [covers](Symptom::covers) several of those.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Symptom {
    /// No serial order of the committed transactions explains the run.
    Anomaly(AnomalyKind),
    /// An anomaly of any kind.
    AnyAnomaly,
    /// The invariant of this name does not hold at the end.
    Violation(Arc<str>),
    /// A unit of work is not done exactly once.
    Finding(Finding),
    /// A step is the victim of a deadlock, whichever code its server has for that. A run shows this
    /// symptom itself only where the server reports no error.
    Deadlock,
    /// A step fails with this SQLSTATE or error number.
    Error(Cow<'static, str>),
    /// A step fails with any code.
    AnyError,
    /// A step still waits for a lock when nothing else can run.
    Stuck,
    /// A step waits only because a schema change waits ahead of it, and that may wait for more than a minute.
    Stall,
    /// A transaction that retries runs out of attempts.
    Exhausted,
    /// In a file that retries, a deadlock strikes an attempt that no other follows.
    UnretriedDeadlock,
    /// A client runs out of steps inside a transaction, which therefore never commits.
    OpenTransaction,
    /// A run has too many transactions to tell which anomalies it has.
    Undecided,
}

/// The name of an anomaly, such as `G2-item` or `G-single-realtime`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AnomalyKind {
    /// Set when the run is serializable, but only in an order that breaks this one.
    pub against: Option<ExternalOrder>,
    /// What the dependency graph shows.
    pub phenomenon: Phenomenon,
}

/// The phenomena of Adya, Liskov and O'Neil (ICDE 2000), and those that their graph cannot show.
///
/// The ones that are not in [`Phenomenon::ALL`] are told only in the long history of a real server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phenomenon {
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
    /// A cycle with several rw edges, no two of them in a row. In a scenario it counts as `G2Item`.
    GNonadjacent,
    /// A cycle with several rw edges, all on rows that were read.
    G2Item,
    /// A cycle with several rw edges, at least one of them on a search.
    G2,
    /// No cycle, and yet no serial order gives the results.
    NonSerializable,
    /// Two transactions read the same version of a key, and both wrote that key.
    LostUpdate,
    /// A read that contradicts its own transaction's earlier reads and writes.
    Internal,
    /// A read of what its own transaction wrote only later.
    FutureRead,
    /// A read of a value that nobody wrote.
    GarbageRead,
    /// A read of a list that holds one element twice.
    DuplicateElements,
    /// Reads of a list that no one order of its appends explains.
    IncompatibleOrder,
    /// A cycle with no rw edge, through versions that have to be in that order if no read was stale.
    CyclicVersions,
}

/// An order of transactions that is known from outside the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ExternalOrder {
    /// The order in which one client ran them.
    Process,
    /// One committed before the other began.
    RealTime,
}

/// A way in which a unit of work is not done exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Finding {
    /// More than one of its attempts committed a change.
    AppliedTwice,
    /// It committed, and its client takes it to have failed.
    FalseFailure,
    /// It did not commit, and its client takes it to have committed.
    FalseSuccess,
}

impl Symptom {
    /// Those that go by one fixed word, and that a header can expect or `--deny` forbid.
    pub const GENERAL: [Symptom; 7] = [
        Symptom::AnyAnomaly,
        Symptom::Deadlock,
        Symptom::AnyError,
        Symptom::Stuck,
        Symptom::Stall,
        Symptom::Exhausted,
        Symptom::OpenTransaction,
    ];

    /// Reads what `Display` writes, in any letter case.
    pub fn parse(text: &str) -> Option<Symptom> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [word, name] if word.eq_ignore_ascii_case("violation") => {
                Some(Symptom::Violation(name.into()))
            }
            [word, code] if word.eq_ignore_ascii_case("error") => {
                Some(Symptom::Error(code.to_owned().into()))
            }
            _ => (AnomalyKind::all().map(Symptom::Anomaly))
                .chain(Finding::ALL.map(Symptom::Finding))
                .chain(Symptom::GENERAL)
                .chain([Symptom::UnretriedDeadlock, Symptom::Undecided])
                .find(|symptom| symptom.to_string().eq_ignore_ascii_case(text)),
        }
    }

    /// Whether somebody who asks for this symptom means the one that was `found`. Users type names
    /// and codes, so their letter case does not count.
    pub fn covers(&self, found: &Symptom) -> bool {
        match (self, found) {
            (Symptom::AnyError, Symptom::Error(_)) | (Symptom::AnyAnomaly, Symptom::Anomaly(_)) => {
                true
            }
            (Symptom::Deadlock, Symptom::Error(code)) => ErrorClass::of(code).is_deadlock(),
            (Symptom::Error(asked), Symptom::Error(code)) => asked.eq_ignore_ascii_case(code),
            (Symptom::Violation(asked), Symptom::Violation(name)) => {
                asked.eq_ignore_ascii_case(name)
            }
            _ => self == found,
        }
    }

    /// The same symptom in words that hold on every server: a deadlock's code becomes `Deadlock`.
    pub fn portable(&self) -> Symptom {
        if Symptom::Deadlock.covers(self) { Symptom::Deadlock } else { self.clone() }
    }

    /// Whether it makes a scenario's verdict wrong. A file that states invariants is judged by them
    /// and not by its anomalies. Errors and waits are the engine doing its job.
    pub fn is_wrong(&self, has_invariants: bool) -> bool {
        match self {
            Symptom::Anomaly(_) | Symptom::AnyAnomaly => !has_invariants,
            Symptom::Violation(_) | Symptom::Finding(_) => true,
            Symptom::Deadlock
            | Symptom::Error(_)
            | Symptom::AnyError
            | Symptom::Stuck
            | Symptom::Stall
            | Symptom::Exhausted
            | Symptom::UnretriedDeadlock
            | Symptom::OpenTransaction
            | Symptom::Undecided => false,
        }
    }

    /// The kind of anomaly, if it is one.
    pub fn anomaly(&self) -> Option<AnomalyKind> {
        if let Symptom::Anomaly(kind) = self { Some(*kind) } else { None }
    }

    /// The error's code, if it is one particular error.
    pub fn error_code(&self) -> Option<&str> {
        if let Symptom::Error(code) = self { Some(code) } else { None }
    }
}

impl From<Phenomenon> for Symptom {
    fn from(phenomenon: Phenomenon) -> Symptom {
        Symptom::Anomaly(AnomalyKind::plain(phenomenon))
    }
}

impl AnomalyKind {
    /// The phenomenon among reads and writes alone, with no process or real-time edge.
    pub const fn plain(phenomenon: Phenomenon) -> AnomalyKind {
        AnomalyKind { against: None, phenomenon }
    }

    /// Every kind that a scenario can show, the plain ones first.
    pub fn all() -> impl Iterator<Item = AnomalyKind> {
        let orders = [None, Some(ExternalOrder::Process), Some(ExternalOrder::RealTime)];
        let kinds = |against| Phenomenon::ALL.map(|phenomenon| AnomalyKind { against, phenomenon });
        orders.into_iter().flat_map(kinds)
    }
}

impl Phenomenon {
    /// Every phenomenon that a scenario can show, from the one that the weakest level forbids.
    pub const ALL: [Phenomenon; 8] = [
        Phenomenon::G0,
        Phenomenon::G1a,
        Phenomenon::G1b,
        Phenomenon::G1c,
        Phenomenon::GSingle,
        Phenomenon::G2Item,
        Phenomenon::G2,
        Phenomenon::NonSerializable,
    ];

    fn name(self) -> &'static str {
        match self {
            Phenomenon::G0 => "G0",
            Phenomenon::G1a => "G1a",
            Phenomenon::G1b => "G1b",
            Phenomenon::G1c => "G1c",
            Phenomenon::GSingle => "G-single",
            Phenomenon::GNonadjacent => "G-nonadjacent",
            Phenomenon::G2Item => "G2-item",
            Phenomenon::G2 => "G2",
            Phenomenon::NonSerializable => "non-serializable",
            Phenomenon::LostUpdate => "lost-update",
            Phenomenon::Internal => "internal",
            Phenomenon::FutureRead => "future-read",
            Phenomenon::GarbageRead => "garbage-read",
            Phenomenon::DuplicateElements => "duplicate-elements",
            Phenomenon::IncompatibleOrder => "incompatible-order",
            Phenomenon::CyclicVersions => "cyclic-versions",
        }
    }
}

impl Finding {
    /// Every finding.
    pub const ALL: [Finding; 3] =
        [Finding::AppliedTwice, Finding::FalseFailure, Finding::FalseSuccess];

    /// As in a header and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Finding::AppliedTwice => "applied-twice",
            Finding::FalseFailure => "false-failure",
            Finding::FalseSuccess => "false-success",
        }
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Symptom::Anomaly(kind) => kind.fmt(f),
            Symptom::Violation(invariant) => write!(f, "violation {invariant}"),
            Symptom::Finding(finding) => f.write_str(finding.name()),
            Symptom::Deadlock => f.write_str("deadlock"),
            Symptom::Error(code) => write!(f, "error {code}"),
            Symptom::AnyError => f.write_str("error"),
            Symptom::Stuck => f.write_str("stuck"),
            Symptom::Stall => f.write_str("stall"),
            Symptom::Exhausted => f.write_str("exhausted"),
            Symptom::AnyAnomaly => f.write_str("anomaly"),
            Symptom::UnretriedDeadlock => f.write_str("unretried-deadlock"),
            Symptom::OpenTransaction => f.write_str("open-transaction"),
            Symptom::Undecided => f.write_str("undecided"),
        }
    }
}

impl fmt::Display for AnomalyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.against {
            None => "",
            Some(ExternalOrder::Process) => "-process",
            Some(ExternalOrder::RealTime) => "-realtime",
        };
        f.pad(&format!("{}{suffix}", self.phenomenon.name()))
    }
}

impl Serialize for Symptom {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Symptom {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Symptom, D::Error> {
        let text = String::deserialize(deserializer)?;
        Symptom::parse(&text).ok_or_else(|| de::Error::custom(format!("unknown symptom `{text}`")))
    }
}

impl Serialize for AnomalyKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symptom_reads_back_from_its_name() {
        let named = [Symptom::Violation("On_Call".into()), Symptom::Error("40P01".into())];
        for symptom in AnomalyKind::all().map(Symptom::Anomaly).chain(named).chain(Symptom::GENERAL)
        {
            assert_eq!(Symptom::parse(&symptom.to_string()), Some(symptom));
        }
        assert_eq!(Symptom::parse("g2-ITEM"), Some(Phenomenon::G2Item.into()));
        assert_eq!(Symptom::parse("violation"), None);
    }

    #[test]
    fn a_deadlock_covers_each_servers_code_and_no_other() {
        let error = |code: &'static str| Symptom::Error(code.into());
        for code in ["40P01", "1213", "1467"] {
            assert!(Symptom::Deadlock.covers(&error(code)));
            assert_eq!(error(code).portable(), Symptom::Deadlock);
        }
        assert!(!Symptom::Deadlock.covers(&error("40001")));
        assert!(error("40p01").covers(&error("40P01")));
        assert!(Symptom::AnyError.covers(&error("23505")));
        assert!(!Symptom::AnyError.covers(&Symptom::Stuck));
    }
}

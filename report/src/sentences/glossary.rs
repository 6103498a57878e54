//! What the words of a report mean, for a reader who meets them for the first time.

use serde::Serialize;
use simdb_checker::anomaly::{EdgeKind, Familiar};
use simdb_checker::tasks::matrix::Prevention;
use simdb_models::error::ErrorClass;
use simdb_models::event::{LockMode, RecordExtent};
use simdb_models::sql::LockStrength;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Term {
    pub word: String,
    pub meaning: String,
}

/// Terms in the order in which they were met, each once.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Glossary(Vec<Term>);

impl Extend<Term> for Glossary {
    fn extend<T: IntoIterator<Item = Term>>(&mut self, terms: T) {
        for term in terms {
            if !self.0.iter().any(|known| known.word == term.word) {
                self.0.push(term);
            }
        }
    }
}

fn term(word: impl ToString, meaning: impl Into<String>) -> Term {
    Term { word: word.to_string(), meaning: meaning.into() }
}

pub fn serializable() -> Term {
    term(
        "serializable",
        "As if the transactions had run one after another, in some order. An anomaly is a run that is not.",
    )
}

pub fn edge(kind: EdgeKind) -> Term {
    let meaning = match kind {
        EdgeKind::WriteWrite => "Write, then write: the second overwrote what the first wrote.",
        EdgeKind::WriteRead | EdgeKind::PredicateWriteRead => {
            "Write, then read: the second saw what the first wrote."
        }
        EdgeKind::ReadWrite | EdgeKind::PredicateReadWrite => {
            "Read, then write: the second changed what the first read, and the first did not see that. \
             It is also called an anti-dependency."
        }
        EdgeKind::Process => "One client ran the first and then the second.",
        EdgeKind::RealTime => "The first committed before the second began.",
    };
    term(kind.label(), meaning)
}

pub fn anomaly(familiar: Familiar) -> Term {
    let meaning = match familiar {
        Familiar::DirtyWrite => "Two transactions overwrite each other's uncommitted writes.",
        Familiar::DirtyRead => "A transaction reads a value that is never committed.",
        Familiar::CircularInformationFlow => "Each transaction reads what the other wrote.",
        Familiar::LostUpdate => "A transaction overwrites a change that it did not see.",
        Familiar::WriteAfterStaleRead => {
            "A transaction reads a row, another changes it, and the first then writes it too."
        }
        Familiar::NonRepeatableRead => "A transaction reads one row twice, and gets two values.",
        Familiar::ReadSkew => "A transaction sees one part of another's work, and misses the rest.",
        Familiar::Phantom => "A row enters or leaves what a transaction has already searched.",
        Familiar::WriteSkew => {
            "Each transaction changes a row that the other read. They write different rows, so neither waits."
        }
        Familiar::PhantomWriteSkew => {
            "Each transaction changes what the other's search would have found, so there was no row to lock."
        }
        Familiar::ReadOnlyAnomaly => {
            "The writers alone are serializable, but a reader sees a state that their order never has."
        }
        Familiar::StaleRead => "A transaction misses a write that was committed before it began.",
        Familiar::SkipLockedView => "SKIP LOCKED leaves out busy rows, so it shows no one state.",
    };
    term(familiar.name(), meaning)
}

/// Only the errors that come of concurrency need more words than their own message.
pub fn error(code: &str) -> Option<Term> {
    let meaning = match (code, ErrorClass::of(code)) {
        ("1020", _) => {
            "MariaDB's \"record has changed since last read\": the row was changed after this transaction's \
             snapshot, so the transaction is rolled back. Run it again."
        }
        (_, ErrorClass::SerializationFailure) => {
            "PostgreSQL's serialization failure: to go on could give an anomaly, so the transaction fails. \
             Run it again."
        }
        (_, class) if class.is_deadlock() => {
            "A deadlock: transactions wait for each other in a cycle, so the server makes one, the victim, fail."
        }
        (_, ErrorClass::LockNotAvailable) => "A lock was not granted, at once or in time.",
        (_, ErrorClass::LostConnection) => {
            "The connection broke. If a COMMIT was under way, the client cannot tell whether it took effect."
        }
        ("23505" | "1062", _) => "A duplicate key: a unique index has this value already.",
        _ => return None,
    };
    Some(term(code, meaning))
}

/// The modes whose names do not explain them.
pub fn lock_mode(mode: LockMode) -> Option<Term> {
    let meaning = match mode {
        LockMode::Record { exclusive, extent } => {
            let strength = if exclusive { "An exclusive" } else { "A shared" };
            match extent {
                RecordExtent::Record => format!("{strength} lock on one index record."),
                RecordExtent::NextKey => {
                    format!("{strength} next-key lock: on an index record and the gap below it.")
                }
                RecordExtent::Gap => {
                    "A lock on the gap below an index record. It stops only inserts.".into()
                }
                RecordExtent::InsertIntention | RecordExtent::InsertIntentionAtEnd => {
                    "An insert's wish to enter a gap. It waits for others' locks on that gap.".into()
                }
            }
        }
        LockMode::Intention { .. } => {
            "A note on a table that some of its rows are locked. It stops only locks on the whole table.".into()
        }
        LockMode::Row(LockStrength::NoKeyUpdate) => {
            "The row lock of an UPDATE that changes no key. Other writers wait for it, and plain reads do not.".into()
        }
        LockMode::Row(LockStrength::KeyShare) => {
            "The row lock of a foreign-key check. It stops only deletes, changes of the key and FOR UPDATE.".into()
        }
        LockMode::Siread => {
            "A note of what a serializable transaction has read. It blocks nobody.".into()
        }
        _ => return None,
    };
    Some(term(mode, meaning))
}

/// How the engine keeps an anomaly from happening, to follow "is prevented".
pub fn prevention(how: &Prevention) -> String {
    match how {
        Prevention::Snapshot => "by a snapshot, which shows a reader the older version".into(),
        Prevention::Skip => "by SKIP LOCKED, which passes over the busy row".into(),
        Prevention::Wait => "by a wait for a lock".into(),
        Prevention::Stall => "by a wait behind a schema change".into(),
        Prevention::Deadlock => "by a deadlock, which ends one of the transactions".into(),
        Prevention::Error(code) => format!("by the error {code}"),
        Prevention::Other => "with no wait, error or snapshot".into(),
    }
}

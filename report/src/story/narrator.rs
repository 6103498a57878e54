//! Puts an engine's events into sentences. It knows no rule of any engine.

use simdb_models::event::{Event, EventKind, VictimReason};
use simdb_models::id::{ClientId, TableId, TxnId};
use simdb_models::sql::Timeout;
use simdb_models::value::Row;

use super::locks::Ledger;
use super::names::Names;
use crate::words::series;

/// How much a sentence tells, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Routine,
    Locks,
    /// Why the statement saw what it saw.
    Insight,
    /// Why it waits, or why a transaction fails. These are told without being asked for.
    Trouble,
}

pub struct Sentence {
    /// The client that it is said of. `None` if it names everybody that it is about.
    pub subject: Option<ClientId>,
    pub weight: Weight,
    pub text: String,
    /// The victim of the deadlock that it tells of.
    pub victim: Option<ClientId>,
}

pub struct Narrator<'a> {
    names: Names<'a>,
    pub ledger: Ledger<'a>,
}

impl<'a> Narrator<'a> {
    pub fn new(names: Names<'a>) -> Narrator<'a> {
        Narrator { names, ledger: Ledger::new(names) }
    }

    /// Words the events of one move. Each statement's locks make one sentence.
    pub fn tell(&mut self, events: &[Event]) -> Vec<Sentence> {
        let mut sentences = Vec::new();
        let mut locks_told = Vec::new();
        for event @ Event { origin, kind } in events {
            let told = match kind {
                EventKind::Locked { .. } if !locks_told.contains(origin) => {
                    locks_told.push(*origin);
                    self.ledger.takes(*origin, events).map(|text| (Weight::Locks, text))
                }
                _ => self.word(origin.client, kind),
            };
            let subject = match kind {
                EventKind::Deadlock { .. }
                | EventKind::Purged { .. }
                | EventKind::ReadWriteConflict { .. }
                | EventKind::DangerousStructure { .. } => None,
                _ => Some(origin.client),
            };
            let said_of =
                subject.map(|client| format!("{} ", self.names.client(client))).unwrap_or_default();
            sentences.extend(told.map(|(weight, text)| Sentence {
                subject,
                weight,
                text: said_of + &text,
                victim: if let EventKind::Deadlock { victim, .. } = kind {
                    Some(*victim)
                } else {
                    None
                },
            }));
            self.ledger.enter(event);
        }
        sentences
    }

    /// Most sentences lack their subject, which is the client that the event befell.
    fn word(&self, client: ClientId, kind: &EventKind) -> Option<(Weight, String)> {
        let names = self.names;
        let routine = |text: &str| Some((Weight::Routine, text.to_owned()));
        let insight = |text| Some((Weight::Insight, text));
        let trouble = |text| Some((Weight::Trouble, text));
        match kind {
            EventKind::Snapshot { whole_transaction: true } => {
                routine("takes the snapshot that the rest of its transaction reads from.")
            }
            EventKind::Snapshot { whole_transaction: false } => {
                routine("takes a new snapshot, for this statement alone.")
            }
            EventKind::OlderVersion { table, seen, newest, writer, committed } => {
                let writer = names.txn(*writer);
                let why =
                    if *committed { "committed after this snapshot" } else { "has not committed" };
                insight(format!("{}: {writer} {why}.", self.older(*table, seen, newest)?))
            }
            EventKind::UncommittedVersion { table, seen, writer } => insight(format!(
                "sees {}, which {} has not committed.",
                self.version(*table, seen),
                names.txn(*writer)
            )),
            EventKind::PastSnapshot { table, newest, writer } => insight(format!(
                "looks past its snapshot, at {}, which {} committed since.",
                self.version(*table, newest),
                names.txn(*writer)
            )),
            EventKind::ChangedSinceSnapshot { table, row, writer } => trouble(format!(
                "fails: {} changed {} and committed after the snapshot was taken.",
                names.txn(*writer),
                names.row(*table, row)
            )),
            EventKind::Rechecked { table, newest: None, writer, .. } => insight(format!(
                "passes over a row of {}, which {} deleted meanwhile.",
                names.table(*table).name,
                names.txn(*writer)
            )),
            EventKind::Rechecked { table, newest, writer, matches } => insight(format!(
                "tests WHERE again on {}, which {} committed meanwhile: it {}.",
                self.version(*table, newest),
                names.txn(*writer),
                if *matches { "still matches" } else { "no longer matches" }
            )),
            EventKind::Locked { .. } | EventKind::Unlocked { .. } => None,
            EventKind::Waits { wanted, why, blockers } => {
                trouble(self.ledger.wants(wanted, *why, blockers))
            }
            EventKind::PassedOver { wanted, holder, skip_locked } => insight(format!(
                "passes over {}, which {} has locked: {}.",
                self.ledger.objects(&[&wanted.object]),
                names.client(*holder),
                if *skip_locked { "SKIP LOCKED" } else { "its committed version does not match" }
            )),
            EventKind::Deadlock { cycle, victim, why } => {
                trouble(self.deadlock(cycle, *victim, why))
            }
            EventKind::TimedOut { timeout } => {
                let limit = match timeout {
                    Timeout::Lock => "a wait for a lock",
                    Timeout::MetadataLock => "a wait for a metadata lock",
                    Timeout::Statement => "a statement",
                    Timeout::Transaction => "a transaction",
                    Timeout::Session => "an idle session",
                };
                trouble(format!("stops waiting: the time limit on {limit} has run out."))
            }
            EventKind::Purged { table, index, key } => trouble(format!(
                "Purge removes the deleted record {} of {}.{index}, which makes its two gaps one.",
                names.key(key),
                names.table(*table).name
            )),
            EventKind::ReadWriteConflict { reader, writer, covered_by } => insight(format!(
                "SSI notes {0} -rw-> {1}: the read of {0} covers {2}, where {1} writes.",
                names.txn(*reader),
                names.txn(*writer),
                self.ledger.read_extent(covered_by)
            )),
            EventKind::DangerousStructure { reader, pivot, first_committer, victim } => {
                trouble(self.dangerous([*reader, *pivot, *first_committer], *victim))
            }
            EventKind::Inside { .. } => None,
            EventKind::Notice { level, message } => routine(&format!("is told {level}: {message}")),
            EventKind::ImplicitCommit => {
                insight("commits its open transaction first, as this statement always does.".into())
            }
            EventKind::TableEmptied { table } => trouble(format!(
                "finds no rows: {} was emptied or rewritten after the snapshot was taken.",
                names.table(*table).name
            )),
            EventKind::NewerThanView { table } => trouble(format!(
                "fails: {}, or the index that it reads, was built after the snapshot was taken.",
                names.table(*table).name
            )),
            EventKind::Doomed => trouble("fails: SSI has already doomed its transaction.".into()),
            EventKind::Ended { committed } => {
                let ending = if *committed { "commits" } else { "rolls back" };
                let frees = self.ledger.frees_any(client);
                routine(&format!("{ending}, which frees its locks.")).filter(|_| frees)
            }
        }
    }

    /// "test(1, 11)".
    fn version(&self, table: TableId, values: &Option<Row>) -> String {
        match values {
            Some(values) => self.names.version(table, values),
            None => format!("the deletion of a row of {}", self.names.table(table).name),
        }
    }

    fn older(&self, table: TableId, seen: &Option<Row>, newest: &Option<Row>) -> Option<String> {
        let names = self.names;
        Some(match (seen, newest) {
            (Some(seen), Some(newest)) if seen != newest => {
                let (seen, newest) = names.contrast(table, seen, newest);
                format!("sees {seen}, not {newest}")
            }
            (Some(seen), None) => format!("still sees the deleted {}", names.row(table, seen)),
            (None, Some(newest)) => format!("does not see the new {}", names.row(table, newest)),
            _ => return None,
        })
    }

    fn deadlock(&self, cycle: &[ClientId], victim: ClientId, why: &VictimReason) -> String {
        let name = |client: &ClientId| self.names.client(*client);
        let waits = cycle.iter().zip(cycle.iter().cycle().skip(1));
        let waits =
            waits.map(|(waiter, next)| format!("{} waits for {}", name(waiter), name(next)));
        let why = match why {
            VictimReason::FoundTheCycle => "its own deadlock check found the cycle".into(),
            VictimReason::LowestRank => {
                "DDL outranks other statements, and among equals the last to wait loses, unless MariaDB spares it as an earlier victim".into()
            }
            VictimReason::Lightest { weights } => {
                let weights = cycle.iter().zip(weights).map(|(c, w)| format!("{} {w}", name(c)));
                let weights = weights.collect::<Vec<_>>().join(", ");
                format!("none is lighter in undo records and locks ({weights})")
            }
        };
        format!("Deadlock: {}. The victim is {}: {why}.", series(waits, "and"), name(&victim))
    }

    fn dangerous(&self, chain: [TxnId; 3], victim: TxnId) -> String {
        let [reader, pivot, first] = chain.map(|txn| self.names.txn(txn));
        format!(
            "SSI finds {reader} -rw-> {pivot} -rw-> {first}, and {first} committed first: that \
             could be part of a cycle, so {} must fail.",
            self.names.txn(victim)
        )
    }
}

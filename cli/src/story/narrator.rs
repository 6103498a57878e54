//! Puts an engine's events into sentences. It knows no rule of any engine: it only remembers which
//! statement took each lock, so that a wait can point back at it.

use std::collections::HashMap;

use simdb_models::event::{Blocker, Event, EventKind, Lock, LockObject, LockReason, VictimReason};
use simdb_models::id::{ClientId, Origin, TableId, TxnId};
use simdb_models::value::Row;

use super::names::{Names, purpose};
use super::words::{first_few, series};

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
}

pub struct Narrator<'a> {
    names: Names<'a>,
    /// The statement that first took or asked for each lock of an open transaction, and why.
    taken: HashMap<ClientId, HashMap<Lock, (Origin, LockReason)>>,
}

impl<'a> Narrator<'a> {
    pub fn new(names: Names<'a>) -> Narrator<'a> {
        Narrator { names, taken: HashMap::new() }
    }

    /// Words the events of one move. Each statement's locks make one sentence.
    pub fn tell(&mut self, events: &[Event]) -> Vec<Sentence> {
        let mut sentences = Vec::new();
        let mut locks_told = Vec::new();
        for Event { origin, kind } in events {
            let told = match kind {
                EventKind::Locked { .. } if !locks_told.contains(origin) => {
                    locks_told.push(*origin);
                    self.locks(*origin, events).map(|text| (Weight::Locks, text))
                }
                _ => self.word(origin.client, kind),
            };
            let subject = match kind {
                EventKind::Deadlock { .. }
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
            }));
            self.remember(*origin, kind);
        }
        sentences
    }

    /// "the foreign-key check of step 3".
    pub fn source(&self, client: ClientId, lock: &Lock) -> Option<String> {
        let (origin, why) = self.taken.get(&client)?.get(lock)?;
        Some(format!("the {} of {}", purpose(*why), self.names.step(*origin)))
    }

    fn remember(&mut self, origin: Origin, kind: &EventKind) {
        let taken = self.taken.entry(origin.client).or_default();
        match kind {
            EventKind::Locked { lock, why } | EventKind::Waits { wanted: lock, why, .. } => {
                taken.entry(lock.clone()).or_insert((origin, *why));
            }
            EventKind::Unlocked { lock } => drop(taken.remove(lock)),
            EventKind::Ended { .. } => taken.clear(),
            _ => {}
        }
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
            EventKind::Rechecked { table, newest, writer, matches } => insight(format!(
                "tests WHERE again on {}, which {} committed meanwhile: it {}.",
                self.version(*table, newest),
                names.txn(*writer),
                if *matches { "still matches" } else { "no longer matches" }
            )),
            EventKind::Locked { .. } | EventKind::Unlocked { .. } => None,
            EventKind::Waits { wanted, why, blockers } => {
                trouble(self.wait(wanted, *why, blockers))
            }
            EventKind::PassedOver { wanted, holder, skip_locked } => insight(format!(
                "passes over {}, which {} has locked: {}.",
                names.object(&wanted.object),
                names.client(*holder),
                if *skip_locked { "SKIP LOCKED" } else { "its committed version does not match" }
            )),
            EventKind::Deadlock { cycle, victim, why } => {
                trouble(self.deadlock(cycle, *victim, why))
            }
            EventKind::ReadWriteConflict { reader, writer, covered_by } => insight(format!(
                "SSI notes {0} -rw-> {1}: the read of {0} covers {covered_by}, where {1} writes.",
                names.txn(*reader),
                names.txn(*writer)
            )),
            EventKind::DangerousStructure { reader, pivot, first_committer, victim } => {
                trouble(self.dangerous([*reader, *pivot, *first_committer], *victim))
            }
            EventKind::Doomed => trouble("fails: SSI has already doomed its transaction.".into()),
            EventKind::Ended { committed } => {
                let ending = if *committed { "commits" } else { "rolls back" };
                let held = self.taken.get(&client).into_iter().flat_map(HashMap::keys);
                match held.filter(|lock| !outlives_transaction(lock)).count() {
                    0 => None,
                    _ => routine(&format!("{ending}, which frees its locks.")),
                }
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

    /// The locks that one statement takes and keeps. The table locks that come with every
    /// statement are left out.
    fn locks(&self, statement: Origin, events: &[Event]) -> Option<String> {
        const MOST: usize = 3;
        let mut kept: Vec<(&Lock, LockReason)> = Vec::new();
        for event in events.iter().filter(|event| event.origin == statement) {
            match &event.kind {
                EventKind::Locked { lock, why } => kept.push((lock, *why)),
                EventKind::Unlocked { lock } => kept.retain(|(held, _)| *held != lock),
                _ => {}
            }
        }
        kept.retain(|(lock, why)| {
            !matches!(lock.object, LockObject::Table(_))
                || matches!(why, LockReason::Asked | LockReason::AutoIncrement)
                || outlives_transaction(lock)
        });
        kept.dedup();
        let group = |alike: &[(&Lock, LockReason)]| {
            let objects = alike.iter().map(|(lock, _)| self.names.object(&lock.object));
            let (lock, why) = alike[0];
            format!("{} on {}{}", lock.mode, series(first_few(objects, MOST), "and"), aside(why))
        };
        let alike =
            kept.chunk_by(|one, next| (&one.0.mode, aside(one.1)) == (&next.0.mode, aside(next.1)));
        let groups = first_few(alike.map(group), MOST);
        (!groups.is_empty()).then(|| format!("takes {}.", groups.join("; ")))
    }

    fn wait(&self, wanted: &Lock, why: LockReason, blockers: &[Blocker]) -> String {
        let blocker = |Blocker { client, lock, granted }: &Blocker| {
            let verb = if *granted { "holds" } else { "is ahead in the queue for" };
            let what = if lock.object == wanted.object {
                format!("{} on it", lock.mode)
            } else {
                self.names.lock(lock)
            };
            let source = self.source(*client, lock).map(|source| format!(", from {source}"));
            format!("{} {verb} {what}{}", self.names.client(*client), source.unwrap_or_default())
        };
        let blockers: Vec<_> = blockers.iter().map(blocker).collect();
        format!("wants {}{}: {}.", self.names.lock(wanted), aside(why), blockers.join("; "))
    }

    fn deadlock(&self, cycle: &[ClientId], victim: ClientId, why: &VictimReason) -> String {
        let name = |client: &ClientId| self.names.client(*client);
        let waits = cycle.iter().zip(cycle.iter().cycle().skip(1));
        let waits =
            waits.map(|(waiter, next)| format!("{} waits for {}", name(waiter), name(next)));
        let why = match why {
            VictimReason::FoundTheCycle => "its own deadlock check found the cycle".into(),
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

/// The purpose of a lock, if the statement does not spell that out.
fn aside(why: LockReason) -> String {
    use LockReason::{Asked, Inherited, Insert, Scan, SerializableRead, Write};
    match why {
        Asked | Write | Insert | Scan | SerializableRead => String::new(),
        Inherited => " (inherited from a neighbouring record)".into(),
        _ => format!(" (for its {})", purpose(why)),
    }
}

/// SSI's marks block nobody, and stay after the commit.
fn outlives_transaction(lock: &Lock) -> bool {
    lock.mode.eq_ignore_ascii_case("SIReadLock")
}

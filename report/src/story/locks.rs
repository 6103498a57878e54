//! Locks in the server's own words, each traced to the statement that took it.

use std::collections::{HashMap, HashSet};

use simdb_models::event::{Blocker, Event, EventKind, Lock, LockMode, LockObject, LockReason};
use simdb_models::id::{ClientId, Origin, TableId};
use simdb_models::inspection::{Inspection, LockState};
use simdb_models::value::Row;

use super::names::Names;
use crate::words::{first_few, series};

/// The most locks of one kind, and the most kinds, that a sentence names.
const MOST: usize = 3;

/// The statement that first took or asked for each lock of a client's transaction, and why.
pub struct Ledger<'a> {
    names: Names<'a>,
    taken: HashMap<ClientId, HashMap<Lock, (Origin, LockReason)>>,
    /// The clients whose entries are of a transaction that has ended. They stay until its next one
    /// locks, because InnoDB frees locks one by one, and SIREAD locks outlast the commit.
    ended: HashSet<ClientId>,
    /// What each client last waited for, and who was in its way.
    awaited: HashMap<ClientId, (Lock, Vec<Blocker>)>,
}

/// What a lock is on, as in "the `noun` `name` of `index`".
struct Place {
    noun: &'static str,
    name: String,
    index: Option<String>,
}

impl<'a> Ledger<'a> {
    pub fn new(names: Names<'a>) -> Ledger<'a> {
        Ledger { names, taken: HashMap::new(), ended: HashSet::new(), awaited: HashMap::new() }
    }

    pub fn enter(&mut self, Event { origin, kind }: &Event) {
        if let EventKind::Waits { wanted, blockers, .. } = kind {
            self.awaited.insert(origin.client, (wanted.clone(), blockers.clone()));
        }
        let taken = self.taken.entry(origin.client).or_default();
        match kind {
            EventKind::Locked { lock, why } | EventKind::Waits { wanted: lock, why, .. } => {
                if *why != LockReason::Inherited && self.ended.remove(&origin.client) {
                    taken.clear();
                }
                taken.entry(identity(lock)).or_insert((*origin, *why));
            }
            // A statement gives back only what it took itself.
            EventKind::Unlocked { lock }
                if taken.get(&identity(lock)).is_some_and(|(taker, _)| taker == origin) =>
            {
                taken.remove(&identity(lock));
            }
            EventKind::Ended { .. } => self.ended.extend([origin.client]),
            _ => {}
        }
    }

    /// The locks that explain the waits, each once. PostgreSQL's lock table is not enough for that: a
    /// statement there waits for a transaction, and not for the row or the key that it wants. It also
    /// locks each version of a row apart, which reads as the same lock twice.
    pub fn listed(&self, inside: &Inspection) -> Vec<LockState> {
        let mut locks = inside.locks.clone();
        if !self.names.0.server().is_postgres() {
            return locks;
        }
        for &(waiter, holder) in &inside.waits {
            let Some((wanted, blockers)) = self.awaited.get(&waiter) else { continue };
            locks.retain(|listed| listed.client != waiter || listed.granted);
            let held = blockers.iter().filter(|it| it.client == holder && it.granted);
            locks.extend(held.map(|it| LockState {
                client: holder,
                lock: it.lock.clone(),
                granted: true,
            }));
            locks.push(LockState { client: waiter, lock: wanted.clone(), granted: false });
        }
        let mut seen = HashSet::new();
        locks.retain(|it| seen.insert((it.client, it.granted, self.lock(&it.lock))));
        locks
    }

    pub fn frees_any(&self, client: ClientId) -> bool {
        let holds_any = self.taken.get(&client).is_some_and(|taken| !taken.keys().all(is_siread));
        holds_any && !self.ended.contains(&client)
    }

    /// "the foreign-key check of step 3".
    pub fn source(&self, client: ClientId, lock: &Lock) -> Option<String> {
        let (origin, why) = self.taken.get(&client)?.get(&identity(lock))?;
        Some(format!("the {} of {}", purpose(*why), self.names.step(*origin)))
    }

    /// "X,GAP on the gap (10, 20) of test.PRIMARY".
    pub fn lock(&self, lock: &Lock) -> String {
        let objects = self.objects(&[&lock.object]);
        if is_key_claim(lock) { objects } else { format!("{} on {objects}", lock.mode) }
    }

    /// "the records 1 and 2 of test.PRIMARY", for objects of one kind in one index.
    pub fn objects(&self, objects: &[&LockObject]) -> String {
        let names =
            series(first_few(objects.iter().map(|object| self.place(object).name), MOST), "and");
        let Place { noun, index, .. } = self.place(objects[0]);
        let noun = match (noun, objects.len()) {
            ("", _) => String::new(),
            (_, 1) => format!("the {noun} "),
            _ => format!("the {}s ", noun.replace(" and ", "s and ")),
        };
        format!("{noun}{names}{}", index.map(|index| format!(" of {index}")).unwrap_or_default())
    }

    /// The locks that one statement takes and keeps, without those that go without saying.
    pub fn takes(&self, statement: Origin, events: &[Event]) -> Option<String> {
        let mut kept: Vec<(&Lock, LockReason)> = Vec::new();
        for event in events.iter().filter(|event| event.origin == statement) {
            match &event.kind {
                EventKind::Locked { lock, why } if self.is_notable(lock, *why) => {
                    kept.push((lock, *why))
                }
                EventKind::Unlocked { lock } => kept.retain(|(held, _)| *held != lock),
                _ => {}
            }
        }
        kept.dedup();
        let kind = |(lock, why): &(&Lock, LockReason)| {
            let Place { noun, index, .. } = self.place(&lock.object);
            (lock.mode, noun, index, aside(*why))
        };
        let group = |alike: &[(&Lock, LockReason)]| {
            let objects: Vec<_> = alike.iter().map(|(lock, _)| &lock.object).collect();
            format!("{} on {}{}", alike[0].0.mode, self.objects(&objects), aside(alike[0].1))
        };
        let groups = first_few(kept.chunk_by(|one, next| kind(one) == kind(next)).map(group), MOST);
        (!groups.is_empty()).then(|| format!("takes {}.", groups.join("; ")))
    }

    pub fn wants(&self, wanted: &Lock, why: LockReason, blockers: &[Blocker]) -> String {
        let blocker = |Blocker { client, lock, granted }: &Blocker| {
            let verb = if *granted { "holds" } else { "is ahead in the queue for" };
            let what = match lock.object == wanted.object {
                true if is_key_claim(lock) => "it".into(),
                true => format!("{} on it", lock.mode),
                false => self.lock(lock),
            };
            let source = self.source(*client, lock).map(|source| format!(", from {source}"));
            format!("{} {verb} {what}{}", self.names.client(*client), source.unwrap_or_default())
        };
        let blockers: Vec<_> = blockers.iter().map(blocker).collect();
        format!("wants {}{}: {}.", self.lock(wanted), aside(why), blockers.join("; "))
    }

    fn place(&self, object: &LockObject) -> Place {
        let names = self.names;
        let table = |id: &TableId| names.table(*id).name.clone();
        let within = |id, index: &String| Some(format!("{}.{index}", table(id)));
        let end = |key: &Option<Row>, open: &str| match key {
            None => open.into(),
            Some(key) if key.is_empty() => "<another row>".into(),
            Some(key) => names.key(key),
        };
        let (noun, name, index) = match object {
            LockObject::Table(id) => ("table", table(id), None),
            LockObject::Row { table, row } => ("", names.row(*table, row), None),
            LockObject::Record { table, index, key } => {
                let noun = if names.0.server().is_postgres() { "unique key" } else { "record" };
                (noun, end(key, "supremum"), within(table, index))
            }
            LockObject::Gap { table, index, after, before, with_record } => {
                let (noun, bracket) = if *with_record && before.is_some() {
                    ("gap and record", ']')
                } else {
                    ("gap", ')')
                };
                (
                    noun,
                    format!("({}, {}{bracket}", end(after, "-∞"), end(before, "+∞")),
                    within(table, index),
                )
            }
            LockObject::Page { table: id, index } => {
                ("", "a page".into(), Some(index.clone().unwrap_or_else(|| table(id))))
            }
            LockObject::Advisory { key } => ("advisory key", key.clone(), None),
            LockObject::Sequence(id) => {
                ("sequence", names.0.schema.sequence(*id).name.clone(), None)
            }
            LockObject::VirtualTransaction(client) => {
                ("", format!("{}'s open transaction", names.client(*client)), None)
            }
            LockObject::Name(name) => ("name", name.clone(), None),
            LockObject::Definition(name) => ("definition", format!("of {name}"), None),
            LockObject::Named(name) => ("named lock", format!("'{name}'"), None),
            LockObject::Transaction(txn) => {
                ("", format!("{}'s transaction", names.txn(*txn)), None)
            }
        };
        Place { noun, name, index }
    }

    /// What a read covers, by the object of its SIREAD lock.
    pub fn read_extent(&self, object: &LockObject) -> String {
        let name = |table: &TableId| &self.names.table(*table).name;
        match object {
            LockObject::Row { table, row } => {
                let values = row.iter().map(|value| value.to_sql(self.names.0.server()));
                format!("the row ({}) of {}", values.collect::<Vec<_>>().join(", "), name(table))
            }
            LockObject::Page { table, index: None } => format!("a whole page of {}", name(table)),
            LockObject::Page { index: Some(index), .. } => {
                format!("a whole page of the index {index}")
            }
            LockObject::Table(table) => format!("the whole table {}", name(table)),
            other => self.objects(&[other]),
        }
    }

    /// Every statement locks its tables weakly, and every insert claims its keys.
    fn is_notable(&self, lock: &Lock, why: LockReason) -> bool {
        match lock.object {
            LockObject::Table(_) | LockObject::Definition(_) | LockObject::Sequence(_) => {
                use LockReason::{Asked, AutoIncrement, SchemaChange};
                is_siread(lock) || matches!(why, Asked | AutoIncrement | SchemaChange)
            }
            _ => !is_key_claim(lock),
        }
    }
}

/// A gap lock belongs to the record above it, and stays the same lock when the record below changes.
fn identity(lock: &Lock) -> Lock {
    let mut lock = lock.clone();
    if let LockObject::Gap { after, .. } = &mut lock.object {
        *after = None;
    }
    lock
}

/// PostgreSQL has no lock on an index entry: an insert waits for whoever wrote the same key.
fn is_key_claim(lock: &Lock) -> bool {
    lock.mode == LockMode::UniqueKey
}

/// SIREAD locks block nobody, and stay after the commit.
fn is_siread(lock: &Lock) -> bool {
    lock.mode == LockMode::Siread
}

/// The purpose of a lock, if the statement does not spell that out.
fn aside(why: LockReason) -> String {
    use LockReason::*;
    match why {
        Asked | Write | Insert | Scan | SerializableRead | SchemaChange | TableUse => String::new(),
        Inherited => " (inherited from a neighbouring record)".into(),
        _ => format!(" (for its {})", purpose(why)),
    }
}

/// The work for which a lock is taken, to follow "the" or "its".
fn purpose(why: LockReason) -> &'static str {
    match why {
        LockReason::Asked => "explicit lock",
        LockReason::Write => "write",
        LockReason::Insert => "insert",
        LockReason::Scan => "search",
        LockReason::SerializableRead => "serializable read",
        LockReason::DuplicateCheck => "duplicate-key check",
        LockReason::ForeignKeyCheck => "foreign-key check",
        LockReason::ForeignKeyAction => "foreign-key action",
        LockReason::AutoIncrement => "AUTO_INCREMENT",
        LockReason::Inherited => "inherited lock",
        LockReason::SafeSnapshot => "safe snapshot",
        LockReason::SchemaChange => "schema change",
        LockReason::OlderTransactions => "wait for older transactions",
        LockReason::TableUse => "use of the table",
    }
}

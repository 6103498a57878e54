//! The records of an index, and the versions of a row.
//!
//! DELETE removes nothing. It adds a version that says "deleted", and sets a *delete mark* on the
//! row's secondary entries; an UPDATE of an indexed column marks the old entry likewise. Purge would
//! remove them later, but is taken not to run, so a marked record can still be locked and still
//! bounds two gaps. Only undoing an insert removes a record.

use simdb_models::history::VersionId;
use simdb_models::id::{RowId, TxnId};
use simdb_models::shared::Shared;
use simdb_models::value::{Row, Value};
use smallvec::SmallVec;

use super::layout::{Edge, IndexLayout, Key};

/// The records of one index. A search state copies and hashes only those that were changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Records {
    /// As the setup left them, in order.
    initial: Shared<Vec<Record>>,
    /// In order. Each hides the initial record with the same key.
    changed: Vec<Shared<Record>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Record {
    /// As first written: 'a' stays when the row becomes 'A', so that locks can name the record by it.
    pub key: Key,
    pub marked: bool,
    /// Oldest first. A secondary entry has none.
    pub versions: SmallVec<[Version; 2]>,
    /// A rollback has put the setup's version back, and with it a writer id of 0.
    pub restored: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    /// A deletion keeps the values that the row had.
    pub values: Row,
    pub deleted: bool,
    /// `None` for the setup.
    pub writer: Option<TxnId>,
    /// The names under which the history knows this version.
    pub row: RowId,
    pub number: VersionId,
}

impl Version {
    pub fn live_values(&self) -> Option<&Row> {
        (!self.deleted).then_some(&self.values)
    }
}

impl Record {
    pub fn new(key: Key) -> Record {
        Record { key, marked: false, versions: SmallVec::new(), restored: false }
    }

    pub fn newest(&self) -> &Version {
        self.versions.last().expect("a clustered record has a version")
    }

    pub fn push(&mut self, version: Version) {
        (self.marked, self.restored) = (version.deleted, false);
        self.versions.push(version);
    }

    /// The newest version whose writer passes the test. The setup always does.
    pub fn newest_by(&self, accepts: impl Fn(TxnId) -> bool) -> Option<&Version> {
        self.versions.iter().rfind(|version| version.writer.is_none_or(&accepts))
    }
}

impl Records {
    pub fn get(&self, index: &IndexLayout, key: &[Value]) -> Option<&Record> {
        match self.find_changed(index, key) {
            Ok(at) => Some(&self.changed[at]),
            Err(_) => {
                let at = self.initial.binary_search_by(|record| index.compare(&record.key, key));
                Some(&self.initial[at.ok()?])
            }
        }
    }

    /// The first record above the edge. `None` is the supremum.
    pub fn above(&self, index: &IndexLayout, edge: &Edge) -> Option<&Record> {
        let (initial, changed) = self.count_below(index, edge);
        match (self.initial.get(initial), self.changed.get(changed)) {
            (Some(old), Some(new)) if index.compare(&old.key, &new.key).is_lt() => Some(old),
            (old, new) => new.map(|new| &**new).or(old),
        }
    }

    /// The last record below the edge.
    pub fn below(&self, index: &IndexLayout, edge: &Edge) -> Option<&Record> {
        let (initial, changed) = self.count_below(index, edge);
        match (self.initial[..initial].last(), self.changed[..changed].last()) {
            (Some(old), Some(new)) if index.compare(&old.key, &new.key).is_gt() => Some(old),
            (old, new) => new.map(|new| &**new).or(old),
        }
    }

    /// The record that a scan comes to from this edge.
    pub fn next(&self, index: &IndexLayout, edge: &Edge, backward: bool) -> Option<&Record> {
        if backward { self.below(index, edge) } else { self.above(index, edge) }
    }

    /// The records above the edge, in order.
    pub fn from<'r>(
        &'r self,
        index: &'r IndexLayout,
        edge: &Edge,
    ) -> impl Iterator<Item = &'r Record> + use<'r> {
        let (initial, changed) = self.count_below(index, edge);
        let mut initial = self.initial[initial..].iter().peekable();
        let mut changed = self.changed[changed..].iter().peekable();
        std::iter::from_fn(move || {
            let Some(new) = changed.peek() else { return initial.next() };
            let order = initial.peek().map(|old| index.compare(&old.key, &new.key));
            let old = initial.next_if(|_| order.is_some_and(|order| order.is_le()));
            old.filter(|_| order.is_some_and(|order| order.is_lt()))
                .or_else(|| changed.next().map(|new| &**new))
        })
    }

    pub fn all<'r>(&'r self, index: &'r IndexLayout) -> impl Iterator<Item = &'r Record> {
        self.from(index, &Edge::before(Key::default()))
    }

    /// The record with this key, which is added if there is none.
    pub fn edit(&mut self, index: &IndexLayout, key: &Key) -> &mut Record {
        let at = self.find_changed(index, key).unwrap_or_else(|at| {
            let record = self.get(index, key).cloned().unwrap_or_else(|| Record::new(key.clone()));
            self.changed.insert(at, Shared::new(record));
            at
        });
        self.changed[at].edit()
    }

    /// The records that have been written since the setup, in order.
    pub fn changed(&self) -> impl Iterator<Item = &Record> {
        self.changed.iter().map(|record| &**record)
    }

    /// Takes out a record that was inserted after the setup.
    pub fn remove(&mut self, index: &IndexLayout, key: &[Value]) {
        if let Ok(at) = self.find_changed(index, key) {
            self.changed.remove(at);
        }
    }

    /// Makes the live records the initial ones, as if purge had caught up with the setup.
    pub fn purge(&mut self, index: &IndexLayout) {
        let settle = |record: &Record| {
            let newest = record.versions.last().cloned();
            let versions = newest.map(|version| Version { writer: None, ..version });
            Record { versions: versions.into_iter().collect(), ..Record::new(record.key.clone()) }
        };
        let initial = self.all(index).filter(|record| !record.marked).map(settle).collect();
        *self = Records { initial: Shared::new(initial), changed: Vec::new() };
    }

    fn find_changed(&self, index: &IndexLayout, key: &[Value]) -> Result<usize, usize> {
        self.changed.binary_search_by(|record| index.compare(&record.key, key))
    }

    fn count_below(&self, index: &IndexLayout, edge: &Edge) -> (usize, usize) {
        (
            self.initial.partition_point(|record| index.is_below(&record.key, edge)),
            self.changed.partition_point(|record| index.is_below(&record.key, edge)),
        )
    }
}

/// Whether the two rows differ in the bytes that some field takes up. Such an update cannot be made
/// in place. Source: `row_upd_changes_field_size_or_external`.
pub fn changes_size(before: &[Value], after: &[Value]) -> bool {
    let size = |value: &Value| (!value.is_null()).then(|| value.as_bytes().map(<[u8]>::len));
    before.iter().zip(after).any(|(before, after)| size(before) != size(after))
}

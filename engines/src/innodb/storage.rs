//! The records of an index, and the versions of a row.
//!
//! InnoDB changes a row in place, in its clustered index. The record has two hidden columns: `DB_TRX_ID`,
//! the last transaction to write it, and `DB_ROLL_PTR`, the *roll pointer* to the undo record from which
//! the version before can be rebuilt. That version has a roll pointer too, and so on back. Transaction 5
//! inserts a row, 7 updates the indexed column `k`, and 9 deletes the row:
//!
//! ```text
//! clustered index                        undo log
//! [id 1, k 20, trx 9, delete-marked] ──▶ (k 20, trx 7) ──▶ (k 10, trx 5)
//!
//! index on k
//! [10, id 1, delete-marked]    marked by 7
//! [20, id 1, delete-marked]    inserted by 7, and marked by 9
//! ```
//! A plain read walks back along that chain to the first version that its view sees (see `read_view`). A
//! rollback applies the same undo records, newest first (see `undo`).
//!
//! DELETE removes nothing, because an older view may still need the row. It sets a *delete mark* on the
//! record and on the row's secondary entries. Those entries have no versions and no transaction id, so an
//! UPDATE of an indexed column marks the old entry and inserts a new one. *Purge* removes marked records
//! later, when no view can need them.
//!
//! # How the model differs
//!
//! - A record holds its versions whole, in a list. The roll pointer is the element before, and an undo
//!   record only says which record changed and how.
//! - The setup's delete marks are gone before the first step. Later ones go when `purge` takes them.
//!
//! Source: `btr_cur_del_mark_set_clust_rec`, `trx_undo_prev_version_build`, `row_upd_sec_index_entry`.

use simdb_models::history::VersionId;
use simdb_models::id::{RowId, TxnId};
use simdb_models::shared::Shared;
use simdb_models::value::{Row, Value};
use smallvec::SmallVec;

use super::layout::{Boundary, IndexLayout, Key};

/// The records of one index. All states share those that have not changed since the setup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Records {
    /// The records as the setup left them, in key order, without those that purge has removed.
    initial: Shared<Vec<Record>>,
    /// The records that have been written since, in key order. Each hides the initial one with its
    /// key.
    changed: Vec<Shared<Record>>,
}

/// A row in the clustered index, or an entry in a secondary one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Record {
    /// The key as it was first written. If an update changes only its case, it stays the same here,
    /// so that locks can go on naming the record by it.
    pub key: Key,
    pub delete_marked: bool,
    /// Oldest first. A secondary entry has none.
    pub versions: SmallVec<[Version; 2]>,
    /// A rollback has put the setup's version back, or DDL has built the table anew. Its `DB_TRX_ID` may
    /// then be 0.
    pub restored: bool,
}

/// A row as one write left it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    /// A deletion keeps the values that the row had.
    pub values: Row,
    pub deleted: bool,
    /// Its `DB_TRX_ID`. It is `None` for the setup, which every view sees.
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
        Record { key, delete_marked: false, versions: SmallVec::new(), restored: false }
    }

    pub fn newest(&self) -> &Version {
        self.versions.last().expect("a clustered record has a version")
    }

    pub fn push(&mut self, version: Version) {
        (self.delete_marked, self.restored) = (version.deleted, false);
        self.versions.push(version);
    }

    /// The newest version whose writer passes the test. The setup always does.
    pub fn newest_by(&self, accepts: impl Fn(TxnId) -> bool) -> Option<&Version> {
        self.versions.iter().rfind(|version| version.writer.is_none_or(&accepts))
    }
}

impl Records {
    /// An index that DDL has built from these records.
    pub fn of(index: &IndexLayout, mut records: Vec<Record>) -> Records {
        simdb_models::sort::by(&mut records, |left, right| index.compare(&left.key, &right.key));
        Records { initial: Shared::new(records), changed: Vec::new() }
    }

    /// Shows every version of every row as instant DDL says that it is to be read.
    pub fn change_values(&mut self, change: impl Fn(&Row) -> Row) {
        let records =
            self.initial.edit().iter_mut().chain(self.changed.iter_mut().map(Shared::edit));
        for version in records.flat_map(|record| &mut record.versions) {
            version.values = change(&version.values);
        }
    }

    pub fn get(&self, index: &IndexLayout, key: &[Value]) -> Option<&Record> {
        match self.find_changed(index, key) {
            Ok(at) => Some(&self.changed[at]),
            Err(_) => {
                let at = self.initial.binary_search_by(|record| index.compare(&record.key, key));
                Some(&self.initial[at.ok()?])
            }
        }
    }

    /// The first record above the boundary. `None` is the supremum.
    pub fn above(&self, index: &IndexLayout, boundary: &Boundary) -> Option<&Record> {
        let (initial, changed) = self.count_below(index, boundary);
        match (self.initial.get(initial), self.changed.get(changed)) {
            (Some(old), Some(new)) if index.compare(&old.key, &new.key).is_lt() => Some(old),
            (old, new) => new.map(|new| &**new).or(old),
        }
    }

    /// The last record below the boundary.
    pub fn below(&self, index: &IndexLayout, boundary: &Boundary) -> Option<&Record> {
        let (initial, changed) = self.count_below(index, boundary);
        match (self.initial[..initial].last(), self.changed[..changed].last()) {
            (Some(old), Some(new)) if index.compare(&old.key, &new.key).is_gt() => Some(old),
            (old, new) => new.map(|new| &**new).or(old),
        }
    }

    /// The record that a scan comes to from this boundary.
    pub fn next(
        &self,
        index: &IndexLayout,
        boundary: &Boundary,
        backward: bool,
    ) -> Option<&Record> {
        if backward { self.below(index, boundary) } else { self.above(index, boundary) }
    }

    /// The records above the boundary, in order.
    pub fn from<'r>(
        &'r self,
        index: &'r IndexLayout,
        boundary: &Boundary,
    ) -> impl Iterator<Item = &'r Record> + use<'r> {
        let (initial, changed) = self.count_below(index, boundary);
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
        self.from(index, &Boundary::before(Key::default()))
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

    /// Takes out a record that has been written since the setup.
    pub fn remove(&mut self, index: &IndexLayout, key: &[Value]) {
        if let Ok(at) = self.find_changed(index, key) {
            self.changed.remove(at);
        }
        if let Ok(at) = self.initial.binary_search_by(|record| index.compare(&record.key, key)) {
            self.initial.edit().remove(at);
        }
    }

    /// Makes the live records the initial ones, as if purge had caught up with the setup.
    pub fn purge(&mut self, index: &IndexLayout) {
        let settle = |record: &Record| {
            let newest = record.versions.last().cloned();
            let versions = newest.map(|version| Version { writer: None, ..version });
            Record { versions: versions.into_iter().collect(), ..Record::new(record.key.clone()) }
        };
        let initial = self.all(index).filter(|record| !record.delete_marked).map(settle).collect();
        *self = Records { initial: Shared::new(initial), changed: Vec::new() };
    }

    fn find_changed(&self, index: &IndexLayout, key: &[Value]) -> Result<usize, usize> {
        self.changed.binary_search_by(|record| index.compare(&record.key, key))
    }

    fn count_below(&self, index: &IndexLayout, boundary: &Boundary) -> (usize, usize) {
        (
            self.initial.partition_point(|record| index.is_below(&record.key, boundary)),
            self.changed.partition_point(|record| index.is_below(&record.key, boundary)),
        )
    }
}

/// Whether the two rows differ in the bytes that some field takes up. Such an update cannot be made
/// in place. Source: `row_upd_changes_field_size_or_external`.
pub fn changes_size(before: &[Value], after: &[Value]) -> bool {
    let size = |value: &Value| (!value.is_null()).then(|| value.as_bytes().map(<[u8]>::len));
    before.iter().zip(after).any(|(before, after)| size(before) != size(after))
}

//! A row is a chain of versions, and its locks are marks on them.
//!
//! An UPDATE marks the old version as overwritten and appends a new one. A DELETE only marks.
//! ```text
//! (1, 10) ─────────────▶ (1, 11) ─────────────▶ (1, 12)
//! t1 wrote, committed    t2 wrote, open         no mark
//!                        t3 FOR KEY SHARE       t3 FOR KEY SHARE
//! ```
//! The server leaves marks and dead versions for later readers to judge. Here they go as soon as
//! their transaction ends, so a mark is either open or a committed write.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use simdb_models::history::VersionId;
use simdb_models::id::{IndexId, RowId, TxnId};
use simdb_models::sql::LockStrength;
use simdb_models::value::Row;
use smallvec::SmallVec;

use super::{CommandId, Stamp, Xid};

/// Names a version, as the server's `ctid` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tid {
    pub row: RowId,
    /// Counts the row's updates.
    pub number: u32,
}

/// Oldest first, with consecutive numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Chain(pub(super) Vec<Version>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub number: u32,
    /// The version that its index entries point to: itself, unless a HOT update made it.
    pub root: u32,
    pub values: Row,
    /// `None` once every snapshot sees its creator.
    pub creator: Option<Stamp>,
    /// Sorted by id. At most one is a write.
    pub marks: SmallVec<[Mark; 1]>,
    pub in_history: VersionId,
    pub placement: Placement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark {
    pub xid: Xid,
    pub strength: LockStrength,
    /// `None` for a mere lock.
    pub write: Option<Overwrite>,
}

/// An UPDATE or DELETE of a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Overwrite {
    pub command: CommandId,
    /// What it made of the row.
    pub in_history: VersionId,
}

/// Where a version lies. Positions come from a counter, so they never tell two states apart: the
/// heap compares their order instead, and only where a scan can observe it.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub position: u32,
    pub root_position: u32,
    /// The index entries of its root.
    pub keys: Arc<Vec<(IndexId, Row)>>,
}

impl PartialEq for Placement {
    fn eq(&self, _: &Placement) -> bool {
        true
    }
}

impl Eq for Placement {}

impl Hash for Placement {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Version {
    /// Who updated or deleted it.
    pub fn overwrite(&self) -> Option<(Xid, Overwrite)> {
        self.marks.iter().find_map(|mark| Some((mark.xid, mark.write?)))
    }

    pub fn is_created_by(&self, txn: TxnId) -> bool {
        self.creator.is_some_and(|stamp| stamp.xid.txn == txn)
    }

    /// The strongest mode in which the transaction holds it.
    pub fn held_by(&self, txn: TxnId) -> Option<LockStrength> {
        self.marks.iter().filter(|mark| mark.xid.txn == txn).map(|mark| mark.strength).max()
    }

    /// Replaces a weaker mark of the same id.
    pub fn add_mark(&mut self, mark: Mark) {
        match self.marks.binary_search_by_key(&mark.xid, |known| known.xid) {
            Ok(at) => self.marks[at] = mark,
            Err(at) => self.marks.insert(at, mark),
        }
    }
}

impl Chain {
    pub fn versions(&self) -> &[Version] {
        &self.0
    }

    fn offset(&self, number: u32) -> usize {
        (number - self.0[0].number) as usize
    }

    pub fn version(&self, number: u32) -> &Version {
        &self.0[self.offset(number)]
    }

    pub fn version_mut(&mut self, number: u32) -> &mut Version {
        let at = self.offset(number);
        &mut self.0[at]
    }

    pub fn after(&self, number: u32) -> &[Version] {
        &self.0[self.offset(number) + 1..]
    }

    /// Who wrote the row last, and what: `None` for a deletion. Nothing once every snapshot sees it.
    pub fn last_write(&self) -> Option<(TxnId, Option<&Row>)> {
        let last = self.0.last()?;
        let deletion = last.overwrite().map(|(xid, _)| (xid.txn, None));
        deletion.or_else(|| Some((last.creator?.xid.txn, Some(&last.values))))
    }

    pub(super) fn hot_chain(&self, root: u32) -> impl Iterator<Item = &Version> {
        self.0.iter().filter(move |version| version.root == root)
    }

    /// Ends a committing transaction's locks, and says whether it wrote this row.
    pub(super) fn commit(&mut self, txn: TxnId) -> bool {
        let mut wrote = false;
        for version in &mut self.0 {
            version.marks.retain(|mark| mark.xid.txn != txn || mark.write.is_some());
            wrote |= version.is_created_by(txn) || version.held_by(txn).is_some();
        }
        wrote
    }

    /// Erases what `xid` did. Gives the versions that go, and the writes that the history must undo.
    pub(super) fn roll_back(&mut self, xid: Xid) -> (Vec<Version>, Vec<VersionId>) {
        let is_undone = |version: &Version| version.creator.is_some_and(|by| by.xid.is_within(xid));
        let mut writes = Vec::new();
        for version in &mut self.0 {
            writes.extend(is_undone(version).then_some(version.in_history));
            let overwrite = version.overwrite().filter(|(by, _)| by.is_within(xid));
            writes.extend(overwrite.map(|(_, write)| write.in_history));
            version.marks.retain(|mark| !mark.xid.is_within(xid));
        }
        let kept = self.0.iter().position(is_undone).unwrap_or(self.0.len());
        (self.0.split_off(kept), writes)
    }

    /// Every snapshot now sees `txn`. Gives the versions that nobody can see any more.
    pub(super) fn freeze(&mut self, txn: TxnId) -> Vec<Version> {
        for version in self.0.iter_mut().filter(|version| version.is_created_by(txn)) {
            version.creator = None;
        }
        let is_dead = |version: &Version| version.overwrite().is_some_and(|(by, _)| by.txn == txn);
        let dead = self.0.iter().rposition(is_dead).map_or(0, |last| last + 1);
        self.0.drain(..dead).collect()
    }
}

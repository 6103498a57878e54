//! Row versions: how an UPDATE leaves the old row in place for those who still need it.
//!
//! PostgreSQL never changes a row where it lies. Each version, or *tuple*, has a header that says which
//! transaction created it (`xmin`), which one deleted or replaced it (`xmax`), and where its successor
//! is (`ctid`). Transaction 100 inserts a row, 101 updates `v`, and 102 updates the indexed column `id`:
//!
//! ```text
//! index on id    position   xmin   xmax   ctid     id   v
//!     1 ───────▶    1       100    101    ─▶ 2      1   10
//!                   2       101    102    ─▶ 3      1   11    heap-only: it has no index entry
//!     5 ───────▶    3       102     -     itself    5   11
//! ```
//! A reader takes the one version whose `xmin` its snapshot sees and whose `xmax` it does not (see
//! `snapshot`). A DELETE sets `xmax` and adds no successor.
//!
//! 101 changed no indexed column, so its update is *HOT*: the new version gets no index entry, and a scan
//! reaches it by following `ctid` from position 1, the *root* of that HOT chain. 102 did change one, so
//! its version gets an entry in every index and is the root of a new HOT chain.
//!
//! `xmax` is also the row lock. SELECT … FOR UPDATE writes its id there with a flag that says "only
//! locked". When several transactions hold one version, `xmax` names a *MultiXact*, which is a list of
//! them with the mode of each. At most one member is an update.
//!
//! # How the model differs
//!
//! - A row's versions are one [`Chain`], oldest first, so `ctid` is simply the next in the list.
//! - `xmax` is always a list, as if it were a MultiXact.
//! - The server leaves ended transactions in the headers, and readers look up how they ended. Here a
//!   rollback removes its versions and its `xmax` at once, and a commit removes its mere locks. So a
//!   member of `xmax` is either still running or a committed write.
//! - The server leaves dead versions to page pruning and VACUUM. Here they go as soon as every snapshot
//!   sees the transaction that replaced them, and `xmin` is *frozen* at the same moment.
//! - A HOT update also needs room on the old version's page. Here only a large table can lack it.
//!
//! Source: `HeapTupleHeaderData`, `README.HOT`, `README.tuplock`.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use simdb_models::history::VersionId;
use simdb_models::id::{IndexId, RowId, TxnId};
use simdb_models::sql::LockStrength;
use simdb_models::value::Row;
use smallvec::SmallVec;

use super::{CommandId, Xid, Xmin};

/// Names a version, as the server's `ctid` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tid {
    pub row: RowId,
    /// How many updates of the row came before this version.
    pub number: u32,
}

/// The versions of one row, oldest first. Their numbers are consecutive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Chain(pub(super) Vec<Version>);

/// One version of a row, with its header.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub number: u32,
    /// The version that its index entries point to: itself, unless a HOT update made it.
    pub root: u32,
    pub values: Row,
    /// Who created it. `None` means frozen: every snapshot sees that transaction.
    pub xmin: Option<Xmin>,
    /// Who has locked, updated or deleted it, sorted by id. At most one of them has written.
    pub xmax: SmallVec<[XmaxMember; 1]>,
    /// The history's name for this version.
    pub in_history: VersionId,
    pub placement: Placement,
}

/// One transaction's lock on a version, or its update or deletion of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct XmaxMember {
    pub xid: Xid,
    pub strength: LockStrength,
    /// `None` for a mere lock.
    pub write: Option<Overwrite>,
}

/// An UPDATE or DELETE of a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Overwrite {
    /// The server's `cmax`.
    pub command: CommandId,
    /// The history's name for the new version, or for the deletion.
    pub in_history: VersionId,
    pub kind: OverwriteKind,
}

/// Why a version was overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OverwriteKind {
    Change,
    /// The row has gone to another partition, where no `ctid` can follow it.
    Move,
    /// DDL has copied the row to the table's new file. To the history it is the same version.
    Copy,
}

/// Where a version lies in the heap, and which index entries lead to it. That is no part of the
/// version's value, so any two placements are equal. The order of positions, which a scan can observe,
/// is compared with the heap as a whole.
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
        self.xmax.iter().find_map(|member| Some((member.xid, member.write?)))
    }

    pub fn is_created_by(&self, txn: TxnId) -> bool {
        self.xmin.is_some_and(|xmin| xmin.xid.txn == txn)
    }

    pub fn has_entry_in(&self, index: IndexId) -> bool {
        self.placement.keys.iter().any(|(of, _)| *of == index)
    }

    /// The strongest mode in which the transaction holds it.
    pub fn held_by(&self, txn: TxnId) -> Option<LockStrength> {
        self.xmax.iter().filter(|member| member.xid.txn == txn).map(|member| member.strength).max()
    }

    /// Replaces a weaker lock of the same id.
    pub fn add_to_xmax(&mut self, member: XmaxMember) {
        debug_assert!(
            member.write.is_none() || self.overwrite().is_none(),
            "a version is replaced once"
        );
        match self.xmax.binary_search_by_key(&member.xid, |known| known.xid) {
            Ok(at) => self.xmax[at] = member,
            Err(at) => self.xmax.insert(at, member),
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

    /// Who wrote the row last, and its values, which are `None` for a deletion. A frozen row has no
    /// last write.
    pub fn last_write(&self) -> Option<(TxnId, Option<&Row>)> {
        let last = self.0.last()?;
        let deletion = last.overwrite().map(|(xid, _)| (xid.txn, None));
        deletion.or_else(|| Some((last.xmin?.xid.txn, Some(&last.values))))
    }

    pub(super) fn hot_chain(&self, root: u32) -> impl Iterator<Item = &Version> {
        self.0.iter().filter(move |version| version.root == root)
    }

    /// Ends a committing transaction's locks, and says whether it wrote this row.
    pub(super) fn commit(&mut self, txn: TxnId) -> bool {
        let mut wrote = false;
        for version in &mut self.0 {
            version.xmax.retain(|member| member.xid.txn != txn || member.write.is_some());
            wrote |= version.is_created_by(txn) || version.held_by(txn).is_some();
        }
        wrote
    }

    /// Erases what `xid` did. Gives the versions that go, and the writes that the history must undo.
    pub(super) fn roll_back(&mut self, xid: Xid) -> (Vec<Version>, Vec<VersionId>) {
        let is_undone = |version: &Version| version.xmin.is_some_and(|by| by.xid.is_within(xid));
        let (mut writes, mut is_copied) = (Vec::new(), false);
        for version in &mut self.0 {
            writes.extend((is_undone(version) && !is_copied).then_some(version.in_history));
            let overwrite = version.overwrite().filter(|(by, _)| by.is_within(xid));
            is_copied = overwrite.is_some_and(|(_, write)| write.kind == OverwriteKind::Copy);
            writes.extend(overwrite.filter(|_| !is_copied).map(|(_, write)| write.in_history));
            version.xmax.retain(|member| !member.xid.is_within(xid));
        }
        let kept = self.0.iter().position(is_undone).unwrap_or(self.0.len());
        (self.0.split_off(kept), writes)
    }

    /// Every snapshot now sees `txn`. Gives the versions that nobody can see any more.
    pub(super) fn freeze(&mut self, txn: TxnId) -> Vec<Version> {
        for version in self.0.iter_mut().filter(|version| version.is_created_by(txn)) {
            version.xmin = None;
        }
        let is_dead = |version: &Version| version.overwrite().is_some_and(|(by, _)| by.txn == txn);
        let dead = self.0.iter().rposition(is_dead).map_or(0, |last| last + 1);
        self.0.drain(..dead).collect()
    }
}

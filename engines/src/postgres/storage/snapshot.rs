//! Snapshots: which row versions a statement sees.
//!
//! A snapshot is the answer, fixed at one moment, to "which transactions have committed?". The server
//! stores it as `xmin:xmax:xip_list`, which is what `pg_current_snapshot()` prints. Every id below the
//! snapshot's `xmin` has ended, none from its `xmax` on has, and the list has those between that are
//! still running. A transaction that has not ended is *concurrent*, and stays so for this snapshot even
//! after it commits.
//!
//! Each row version has an `xmin` and an `xmax` of its own, which name the transactions that created
//! and replaced it (see `chain`). A version is visible if its creator has committed and is not
//! concurrent, and the same cannot be said of one that replaced it:
//!
//! ```text
//! 101: UPDATE t SET v = 11 WHERE id = 1      old version: xmax = 101;  new version: xmin = 101
//! a:   SELECT v FROM t WHERE id = 1          takes 101:101:, to which 101 is concurrent; gets 10
//! 101: COMMIT
//! a:   SELECT v FROM t WHERE id = 1          REPEATABLE READ keeps that snapshot, and gets 10
//!                                            READ COMMITTED takes a new one, and gets 11
//! ```
//! A transaction sees its own writes, but only those of its earlier commands.
//!
//! # How the model differs
//!
//! Transaction ids are not numbers here, so a snapshot cannot hold a bound on them. The same fact is
//! stored with the commit: it notes which snapshots exist at that moment, and is concurrent to those.
//!
//! ```text
//! a:   takes a snapshot ─────────────────────────── releases it
//! 101:          writes ── commits                        │
//!                            └── invisible to a's ───────┴── visible to all, so it is frozen
//! ```
//! A rollback removes its versions at once, so there is no commit log to consult. A transaction that is
//! neither running nor a [`RecentCommit`] has committed, and every snapshot sees it.
//!
//! Source: `GetSnapshotData`, `XidInMVCCSnapshot`, `HeapTupleSatisfiesMVCC`.

use simdb_models::id::{ClientId, IndexId, RowId, TableId, TxnId};
use simdb_models::shared::Shared;

use super::{CommandId, Version, Xid};

/// Which of its snapshots a client means. They form a stack: a query that runs inside a statement, for
/// a routine or a foreign key, may take one of its own while the statement still needs the one below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u8);

impl Slot {
    /// That of the transaction, or at READ COMMITTED that of the client's statement.
    pub const ACTIVE: Slot = Slot(0);

    pub fn above(self) -> Slot {
        Slot(self.0 + 1)
    }
}

/// A set of snapshots.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Slots {
    /// A bit for each client's [`Slot::ACTIVE`].
    active: u128,
    /// The others, sorted.
    nested: Vec<(ClientId, Slot)>,
}

impl Slots {
    fn contains(&self, client: ClientId, slot: Slot) -> bool {
        match slot {
            Slot::ACTIVE => self.active & 1 << client.index() != 0,
            _ => self.nested.contains(&(client, slot)),
        }
    }

    fn insert(&mut self, client: ClientId, slot: Slot) {
        if slot == Slot::ACTIVE {
            self.active |= 1 << client.index();
        } else if let Err(at) = self.nested.binary_search(&(client, slot)) {
            self.nested.insert(at, (client, slot));
        }
    }

    fn remove(&mut self, client: ClientId, slot: Slot) {
        match slot {
            Slot::ACTIVE => self.active &= !(1 << client.index()),
            _ => self.nested.retain(|other| *other != (client, slot)),
        }
    }

    fn is_empty(&self) -> bool {
        self.active == 0 && self.nested.is_empty()
    }
}

/// The rows that a transaction has written or locked, sorted.
pub type Rows = Shared<Vec<(TableId, RowId)>>;

/// Which transactions are running, and which snapshots came before each recent commit. It does the
/// job of the server's ProcArray.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Transactions {
    /// In the order in which the ids were assigned, which on the server is the order of their numbers.
    pub running: Vec<Xid>,
    /// The snapshots that are in use.
    snapshots: Slots,
    /// The commits that some snapshot does not see, sorted by transaction.
    pub recent_commits: Vec<RecentCommit>,
}

/// A committed transaction that is concurrent to some snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecentCommit {
    pub txn: TxnId,
    /// The snapshots that were taken before it, and are still in use.
    invisible_to: Slots,
    /// The rows that it wrote.
    pub rows: Rows,
    hides: Vec<Hidden>,
}

/// What DDL takes away from the snapshots that do not see its commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hidden {
    /// The table has a new file, without the versions that they would show.
    Rows(TableId),
    /// The new index lacks the keys of some of those versions. Source: `indcheckxmin` in `README.HOT`.
    Index(TableId, IndexId),
}

impl RecentCommit {
    /// The snapshot no longer counts this transaction as running.
    pub fn reveal_to(&mut self, client: ClientId, slot: Slot) {
        self.invisible_to.remove(client, slot);
    }
}

impl Transactions {
    /// Gives out the next id.
    pub fn assign(&mut self, xid: Xid) {
        debug_assert!(!self.is_running(xid), "an id is assigned once");
        self.running.push(xid);
    }

    pub fn is_running(&self, xid: Xid) -> bool {
        self.running.contains(&xid)
    }

    pub fn is_open(&self, txn: TxnId) -> bool {
        self.is_running(Xid::top_level(txn))
    }

    /// Ends this id and those of the savepoints inside it.
    pub fn end(&mut self, xid: Xid) {
        self.running.retain(|other| !other.is_within(xid));
    }

    /// The commit stays invisible to the snapshots that exist now.
    pub fn record_commit(&mut self, txn: TxnId, rows: Rows, hides: Vec<Hidden>) {
        debug_assert!(
            !self.is_open(txn),
            "a transaction stops running before it counts as committed"
        );
        let at = self.recent_commits.partition_point(|other| other.txn < txn);
        let invisible_to = self.snapshots.clone();
        self.recent_commits.insert(at, RecentCommit { txn, invisible_to, rows, hides });
    }

    pub fn has_snapshot(&self, client: ClientId, slot: Slot) -> bool {
        self.snapshots.contains(client, slot)
    }

    /// The highest of the client's snapshots.
    pub fn top_snapshot(&self, client: ClientId) -> Option<Slot> {
        let nested = self.snapshots.nested.iter().rfind(|(owner, _)| *owner == client);
        let active = self.has_snapshot(client, Slot::ACTIVE).then_some(Slot::ACTIVE);
        nested.map(|(_, slot)| *slot).or(active)
    }

    pub fn take_snapshot(&mut self, client: ClientId, slot: Slot) {
        self.release_snapshot(client, slot);
        self.snapshots.insert(client, slot);
    }

    pub fn release_snapshot(&mut self, client: ClientId, slot: Slot) {
        self.snapshots.remove(client, slot);
        self.recent_commits.iter_mut().for_each(|commit| commit.reveal_to(client, slot));
    }

    /// Forgets one commit that every snapshot sees, and gives the rows that it wrote.
    pub fn pop_frozen(&mut self) -> Option<(TxnId, Rows)> {
        let at = self.recent_commits.iter().position(|commit| commit.invisible_to.is_empty())?;
        let RecentCommit { txn, rows, .. } = self.recent_commits.remove(at);
        Some((txn, rows))
    }

    /// Whether a snapshot taken now, outside any transaction, would show the version.
    pub fn is_current(&self, version: &Version) -> bool {
        version.xmin.is_none_or(|xmin| !self.is_running(xmin.xid))
            && version.overwrite().is_none_or(|(xid, _)| self.is_running(xid))
    }

    pub fn snapshot(&self, own: TxnId, slot: Slot, command: CommandId) -> Snapshot<'_> {
        Snapshot { transactions: self, own, slot, command }
    }
}

/// What one command of one transaction sees.
#[derive(Clone, Copy)]
pub struct Snapshot<'t> {
    transactions: &'t Transactions,
    own: TxnId,
    slot: Slot,
    command: CommandId,
}

impl Snapshot<'_> {
    /// Whether another transaction was still running, or had not begun, when this snapshot was
    /// taken.
    pub fn is_concurrent(&self, txn: TxnId) -> bool {
        let came_later = |commit: &RecentCommit| {
            commit.txn == txn && commit.invisible_to.contains(self.own.client(), self.slot)
        };
        txn != self.own
            && (self.transactions.is_open(txn)
                || self.transactions.recent_commits.iter().any(came_later))
    }

    /// Whether a concurrent transaction has committed DDL that hides this.
    pub fn lacks(&self, hidden: Hidden) -> bool {
        let mut commits = self.transactions.recent_commits.iter();
        commits.any(|commit| commit.hides.contains(&hidden) && self.is_concurrent(commit.txn))
    }

    /// A command never sees its own writes, or an UPDATE would meet its new rows again.
    fn sees(&self, txn: TxnId, command: CommandId) -> bool {
        if txn == self.own { command < self.command } else { !self.is_concurrent(txn) }
    }

    /// Whether the version is visible.
    pub fn shows(&self, version: &Version) -> bool {
        version.xmin.is_none_or(|xmin| self.sees(xmin.xid.txn, xmin.command))
            && !version.overwrite().is_some_and(|(xid, write)| self.sees(xid.txn, write.command))
    }
}

//! Snapshots: which writes a statement sees.
//!
//! The server's snapshot is a list of transaction ids, which are a clock. Here the list is turned
//! inside out: a transaction that commits notes which snapshots exist at that moment, and stays hidden
//! from them. Once the last of those is gone, everybody sees it and it is forgotten.
//! ```text
//! a: snapshot ──────────────────── release
//! b:      write ── commit             │
//!                    └ hidden from a ─┴─ frozen
//! ```
//! Writes that roll back are erased at once, so whatever is neither running nor hidden is visible.
//! Source: `GetSnapshotData`, `HeapTupleSatisfiesMVCC`.

use simdb_models::id::{ClientId, RowId, TableId, TxnId};
use simdb_models::shared::Shared;

use super::{CommandId, Version, Xid};

/// A client has at most two snapshots at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// That of the transaction, or at READ COMMITTED that of the statement.
    Main,
    /// That of a foreign-key query which must see past the transaction's.
    Latest,
}

/// A set of snapshots, with a bit for each client and slot.
type Slots = u128;

fn bit(client: ClientId, slot: Slot) -> Slots {
    1 << (2 * client.index() + slot as usize)
}

/// The rows that a transaction has written or locked, sorted.
pub type Rows = Shared<Vec<(TableId, RowId)>>;

/// The server's view of who is running, and of which commits each snapshot came before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Transactions {
    /// In the order in which the ids were assigned, which on the server is the order of their numbers.
    pub running: Vec<Xid>,
    snapshots: Slots,
    /// Sorted by transaction.
    pub hidden: Vec<HiddenCommit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HiddenCommit {
    pub txn: TxnId,
    /// The snapshots that were taken before it, and are still in use.
    from: Slots,
    /// The rows that it wrote.
    pub rows: Rows,
}

impl HiddenCommit {
    /// The snapshot no longer counts this transaction as running.
    pub fn reveal_to(&mut self, client: ClientId, slot: Slot) {
        self.from &= !bit(client, slot);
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

    /// Hides a commit from the snapshots that exist.
    pub fn hide(&mut self, txn: TxnId, rows: Rows) {
        debug_assert!(
            !self.is_open(txn),
            "a transaction stops running before it counts as committed"
        );
        let at = self.hidden.partition_point(|other| other.txn < txn);
        self.hidden.insert(at, HiddenCommit { txn, from: self.snapshots, rows });
    }

    pub fn has_snapshot(&self, client: ClientId, slot: Slot) -> bool {
        self.snapshots & bit(client, slot) != 0
    }

    pub fn take_snapshot(&mut self, client: ClientId, slot: Slot) {
        self.release_snapshot(client, slot);
        self.snapshots |= bit(client, slot);
    }

    pub fn release_snapshot(&mut self, client: ClientId, slot: Slot) {
        self.snapshots &= !bit(client, slot);
        self.hidden.iter_mut().for_each(|commit| commit.reveal_to(client, slot));
    }

    /// Forgets one commit that every snapshot sees, and gives the rows that it wrote.
    pub fn pop_frozen(&mut self) -> Option<(TxnId, Rows)> {
        let at = self.hidden.iter().position(|commit| commit.from == 0)?;
        let HiddenCommit { txn, rows, .. } = self.hidden.remove(at);
        Some((txn, rows))
    }

    /// Whether a snapshot taken now, outside any transaction, would show the version.
    pub fn is_current(&self, version: &Version) -> bool {
        version.creator.is_none_or(|stamp| !self.is_running(stamp.xid))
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
    /// Whether another transaction was still running, or had not begun, when this was taken.
    pub fn misses(&self, txn: TxnId) -> bool {
        let own = bit(self.own.client(), self.slot);
        let hides = |commit: &HiddenCommit| commit.txn == txn && commit.from & own != 0;
        txn != self.own
            && (self.transactions.is_open(txn) || self.transactions.hidden.iter().any(hides))
    }

    /// A command never sees its own writes, or an UPDATE would meet its new rows again.
    fn sees(&self, txn: TxnId, command: CommandId) -> bool {
        if txn == self.own { command < self.command } else { !self.misses(txn) }
    }

    pub fn shows(&self, version: &Version) -> bool {
        version.creator.is_none_or(|stamp| self.sees(stamp.xid.txn, stamp.command))
            && !version.overwrite().is_some_and(|(xid, write)| self.sees(xid.txn, write.command))
    }
}

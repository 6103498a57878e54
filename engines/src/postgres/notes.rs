//! The notes from which a move's [footprint](crate::footprint) is made. No rule depends on them.
//!
//! This file has the pieces of the state that moves can share, and what the end of a transaction touches.
//! `executor/notes.rs` has what a statement touches.

use simdb_models::id::{ClientId, IndexId, Origin, RowId, SequenceId, TableId, TxnId};
use simdb_models::sql::LockStrength;

use super::locks::{Mode, Tag};
use super::ssi::{SireadTarget, Ssi};
use super::state::State;
use super::storage::{Chain, Version};
use crate::footprint::{Notes, Thing, Touch, Use};

#[derive(Clone, Copy, Hash)]
pub enum Part {
    /// A row's `xmax`, its later versions and the queue for its tuple lock.
    Row(TableId, RowId),
    /// FOR KEY SHARE on a version of the row, which it can have even once that has been updated.
    LateHolders(TableId, RowId),
    /// Whether anybody asks for a shared lock on a row of the table.
    Sharing(TableId),
    Lock(Tag),
    Sequence(SequenceId),
    /// The order in which versions were appended.
    HeapOrder(TableId),
    XidOrder,
    /// When dead versions and entries go. Only SSI can tell.
    Pruning,
    /// What a SIREAD lock can be on. A read shares it, and a write adds to it.
    RowMarks(TableId, RowId),
    Marks(TableId, Coarse),
    /// The order in which readers took their SIREAD locks in a table.
    ReaderOrder(TableId),
    /// Which transactions had passed their commit check when each of the others began or committed.
    CommitOrder,
    /// The phases of all participants. One that notes a conflict shares it, and has the two ends to itself.
    Phases,
    Conflicts(ClientId),
    Doom(ClientId),
    /// Whether the client waits. Whoever wakes it also takes away its chance to time out.
    Wait(ClientId),
}

/// The targets of SIREAD locks that cover many rows.
#[derive(Clone, Copy, Hash)]
pub enum Coarse {
    HeapPage,
    Table,
    IndexPage(IndexId),
}

impl From<Part> for Thing {
    fn from(part: Part) -> Thing {
        let nobody = ClientId::default();
        let unnamed = |row: RowId| RowId { origin: Origin { client: nobody, ..row.origin }, ..row };
        match part {
            Part::Row(table, row) => Thing::of(row.origin.client, Part::Row(table, unnamed(row))),
            Part::LateHolders(table, row) => {
                Thing::of(row.origin.client, Part::LateHolders(table, unnamed(row)))
            }
            Part::RowMarks(table, row) => {
                Thing::of(row.origin.client, Part::RowMarks(table, unnamed(row)))
            }
            Part::Lock(Tag::Tuple(table, tid)) => Part::Row(table, tid.row).into(),
            Part::Conflicts(client) => Thing::of(client, Part::Conflicts(nobody)),
            Part::Wait(client) => Thing::of(client, Part::Wait(nobody)),
            Part::Doom(client) => Thing::of(client, Part::Doom(nobody)),
            // A check compares phases only along conflicts. The others decide only for how long SSI keeps what
            // can be part of no dangerous structure.
            Part::Phases | Part::CommitOrder => Thing::local(part),
            _ => Thing::new(part),
        }
    }
}

impl Part {
    pub fn marks(table: TableId, target: SireadTarget) -> Part {
        match target {
            SireadTarget::Version(tid) => Part::RowMarks(table, tid.row),
            SireadTarget::HeapPage => Part::Marks(table, Coarse::HeapPage),
            SireadTarget::Table => Part::Marks(table, Coarse::Table),
            SireadTarget::IndexPage(index) => Part::Marks(table, Coarse::IndexPage(index)),
        }
    }
}

/// Of taking or giving up this lock without a wait.
pub fn use_of_lock(tag: Tag, mode: Mode) -> Use {
    match tag {
        Tag::Table(_) | Tag::Sequence(_) if mode <= Mode::RowExclusive => Use::Shared,
        Tag::Advisory(_) if mode == Mode::Share => Use::Shared,
        _ => Use::Exclusive,
    }
}

/// Whether the transaction has inserted the row. Others can then come to it only by a key.
pub fn is_inserted_by(chain: &Chain, txn: TxnId) -> bool {
    chain.versions().first().is_none_or(|first| first.is_created_by(txn))
}

/// The strongest mode in which the transaction holds any version of the row.
pub fn held_by(chain: &Chain, txn: TxnId) -> Option<LockStrength> {
    chain.versions().iter().filter_map(|version| version.held_by(txn)).max()
}

/// The participant is about to be doomed or rolled back, and later writes will not meet its SIREAD locks. Two
/// that leave so commute, unless the last of them wakes a DEFERRABLE transaction.
pub fn note_dismissal(notes: &mut Notes, ssi: &Ssi, txn: TxnId) {
    let is_own = notes.mover() == Some(txn.client());
    let how = match (is_own && !ssi.is_awaited(txn), ssi.is_doomed(txn)) {
        (false, _) => Use::Exclusive,
        (true, false) => Use::Additive,
        (true, true) => Use::Recalls,
    };
    notes.uses(Part::Phases, how);
    if !is_own {
        notes.uses(Part::Doom(txn.client()), Use::Exclusive);
    }
    for lock in ssi.locks.iter().filter(|lock| lock.holder == txn) {
        notes.uses(Part::marks(lock.table, lock.target), Use::Shared);
    }
}

impl State {
    /// The client is about to commit, or to take back some or all of its work.
    pub(super) fn note_end(&mut self, client: ClientId, commits: bool) {
        if !self.notes.are_taken() {
            return;
        }
        let (txn, rows) = (self.transaction(client).id, self.transaction(client).rows.clone());
        let is_written = |version: &&Version| {
            version.is_created_by(txn) || version.overwrite().is_some_and(|(by, _)| by.txn == txn)
        };
        let undoes_under_ssi = !commits && self.ssi.has(txn);
        for &(table, row) in rows.iter() {
            let Some(chain) = self.heaps[table.index()].heap.chain(row) else { continue };
            for version in chain.versions().iter().filter(is_written) {
                self.notes.add(Touch::Changes(table, Some(version.values.clone())));
                if commits {
                    self.notes.add(Touch::Commits(table, Some(version.values.clone())));
                } else if undoes_under_ssi {
                    // A scan that comes afterwards no longer meets the write.
                    let has_entries = version.is_created_by(txn) && version.root == version.number;
                    let keys = version.placement.keys.iter().filter(|_| has_entries);
                    let pages = keys.map(|(index, _)| Coarse::IndexPage(*index));
                    for target in pages.chain([Coarse::Table]) {
                        self.notes.uses(Part::Marks(table, target), Use::Additive);
                    }
                    self.notes.uses(Part::RowMarks(table, row), Use::Additive);
                }
            }
            if !is_inserted_by(chain, txn) {
                let is_shared = held_by(chain, txn) <= Some(LockStrength::Share);
                let how = if is_shared { Use::Shared } else { Use::Exclusive };
                self.notes.uses(Part::Row(table, row), how);
            }
        }
        self.note_unlocking(client);
    }

    /// The client is about to give up locks of the lock manager, or its place in a queue.
    pub(super) fn note_unlocking(&mut self, client: ClientId) {
        if !self.notes.are_taken() {
            return;
        }
        for (tag, lock) in self.locks.iter() {
            for held in lock.holders.iter().filter(|held| held.client == client) {
                // Whoever wakes a waiter tells SSI of its own end only afterwards.
                let is_awaited = !lock.queue.is_empty();
                let how = if is_awaited { Use::Exclusive } else { use_of_lock(tag, held.mode) };
                self.notes.uses(Part::Lock(tag), how);
            }
            if lock.queue.iter().any(|request| request.client == client) {
                self.notes.uses(Part::Lock(tag), Use::Exclusive);
            }
        }
        self.notes.unguard();
    }

    /// The move depends on the order of transaction ids. A writer gets its id before it waits.
    pub(super) fn note_order_of_ids(&mut self) {
        self.notes.uses(Part::XidOrder, Use::Compares);
        self.notes.uses(Thing::waiting(), Use::Compares);
    }

    /// One that is doomed fails the check whatever the others do.
    pub(super) fn note_commit_check(&mut self, txn: TxnId) {
        match self.ssi.is_doomed(txn) {
            true => self.notes.uses(Part::Phases, Use::Recalls),
            false => self.note_change_of_phase(),
        }
    }

    /// A participant passes its commit check, or tells SSI that it has committed.
    pub(super) fn note_change_of_phase(&mut self) {
        self.notes.uses(Part::Phases, Use::Exclusive);
        self.notes.uses(Part::CommitOrder, Use::Exclusive);
    }
}

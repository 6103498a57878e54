//! The locks on one index, stored as InnoDB stores them.
//!
//! A *lock struct* is one transaction's locks of one mode and kind, on any number of records. An
//! index has one list of structs, and the queue on a record is the structs that contain it, in list
//! order. That matters twice: the order decides whom a waiter counts as its blocker, and the number
//! of structs goes into the weight that picks a deadlock's victim.

use simdb_models::id::ClientId;
use smallvec::{SmallVec, smallvec};

use super::{Kind, Mode, RecordLock, Spot};
use crate::innodb::flavor::{Flavor, Queueing, UpgradePasses};
use crate::innodb::layout::Page;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Queue {
    pub(super) structs: Vec<LockStruct>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LockStruct {
    pub owner: ClientId,
    /// Counts the owner's structs in all indexes. They are released newest first.
    pub serial: u16,
    pub mode: Mode,
    pub kind: Kind,
    /// A waiting struct has one spot.
    pub waiting: bool,
    /// Sorted. A struct that loses its last spot stays.
    pub spots: SmallVec<[Spot; 2]>,
}

impl LockStruct {
    pub fn new(owner: ClientId, serial: u16, lock: &RecordLock, waiting: bool) -> LockStruct {
        let (mode, kind, spots) = (lock.mode, lock.kind, smallvec![lock.spot.clone()]);
        LockStruct { owner, serial, mode, kind, waiting, spots }
    }

    pub fn has(&self, spot: &Spot) -> bool {
        self.spots.binary_search(spot).is_ok()
    }

    pub fn add(&mut self, spot: &Spot) {
        if let Err(at) = self.spots.binary_search(spot) {
            self.spots.insert(at, spot.clone());
        }
    }

    pub fn clear(&mut self, spot: &Spot) {
        if let Ok(at) = self.spots.binary_search(spot) {
            self.spots.remove(at);
        }
    }

    pub fn lock_on(&self, page: Page, spot: &Spot) -> RecordLock {
        RecordLock::new(page, spot.clone(), self.mode, self.kind)
    }
}

impl Queue {
    pub fn structs(&self) -> &[LockStruct] {
        &self.structs
    }

    /// The queue on one record, with each struct's position in the list.
    pub fn on<'q>(
        &'q self,
        spot: &'q Spot,
    ) -> impl DoubleEndedIterator<Item = (usize, &'q LockStruct)> {
        self.structs.iter().enumerate().filter(move |(_, lock)| lock.has(spot))
    }

    pub fn position_of_wait(&self, client: ClientId) -> Option<usize> {
        self.structs.iter().position(|lock| lock.waiting && lock.owner == client)
    }

    /// Whether the client has been granted as much. X covers S, and next-key covers both its parts.
    pub fn covers(&self, client: ClientId, spot: &Spot, mode: Mode, kind: Kind) -> bool {
        self.structs.iter().any(|held| {
            held.owner == client
                && !held.waiting
                && held.mode >= mode
                && (held.kind == kind || held.kind == Kind::NextKey)
                && held.has(spot)
        })
    }

    /// Whether the client wants exclusively a record that it holds already.
    pub(super) fn is_upgrade(&self, client: ClientId, wanted: &RecordLock) -> bool {
        wanted.mode == Mode::Exclusive
            && wanted.kind.holds_record()
            && wanted.spot != Spot::Supremum
            && self.covers(client, &wanted.spot, Mode::Shared, Kind::Record)
    }

    /// The position of the granted struct that a lock can join. Source: `lock_rec_add_to_queue`.
    pub(super) fn similar(
        &self,
        flavor: &Flavor,
        owner: ClientId,
        lock: &RecordLock,
    ) -> Option<usize> {
        let is_passed = |other: &LockStruct| {
            other.kind == Kind::Insert
                && flavor.upgrade_passes != UpgradePasses::Nobody
                && self.is_upgrade(owner, lock)
        };
        if flavor.queueing == Queueing::FirstCome
            && self.on(&lock.spot).any(|(_, other)| other.waiting && !is_passed(other))
        {
            return None;
        }
        self.structs.iter().position(|own| {
            own.owner == owner && !own.waiting && own.mode == lock.mode && own.kind == lock.kind
        })
    }

    /// Moves a struct towards the front of the list.
    pub fn move_to(&mut self, from: usize, to: usize) {
        self.structs[to..=from].rotate_right(1);
    }
}

//! Record locks: how InnoDB keeps others off the rows that a transaction has scanned, and new rows
//! out from between them.
//!
//! A row that does not exist yet cannot be locked, so each index record also guards the gap below
//! it. At REPEATABLE READ, `WHERE id > 15 FOR UPDATE` holds everything marked `=`:
//!
//! ```text
//! -----[10]=====[20]=====[30]=====[supremum]
//! ```
//! Inserting 5 succeeds. Inserting 12 waits, though 12 is outside the range: gaps lock whole.
//!
//! `queue` stores the locks, `request` takes them, `implicit` finds those that a writer holds without
//! storing them, `release` frees them and wakes the waiters, `inherit` follows records that come and
//! go, and `deadlock` breaks cycles.

mod deadlock;
mod implicit;
mod inherit;
mod queue;
mod release;
mod request;

pub use deadlock::{Wait, Waits};
pub use queue::{LockStruct, Queue};
pub use request::{Grant, WaitPolicy};

use super::layout::{IndexLayout, Key, Page, Side};
use super::storage::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    Shared,
    Exclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Record,
    /// The gap below the record.
    Gap,
    /// The record and the gap below it.
    NextKey,
    /// An insert that waits, or has waited, to enter the gap.
    Insert,
}

/// What a lock is on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Spot {
    /// Where the locks of a record are kept while an update moves it.
    Infimum,
    Record(Key),
    /// Of a large table's other records, the one next to the scenario's.
    Padding,
    /// The end of an index, which owns the last gap.
    Supremum,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecordLock {
    pub page: Page,
    pub spot: Spot,
    pub mode: Mode,
    pub kind: Kind,
}

/// `WAITS[wanted][other]`, once the modes clash. Lopsided on purpose: gap locks exist only to stop
/// inserts, and an insert stops nobody. Source: `lock_rec_has_to_wait`.
#[rustfmt::skip]
const WAITS: [[bool; 4]; 4] = [
    // other:      Record Gap    NextKey Insert
    /* Record  */ [true,  false, true,   false],
    /* Gap     */ [false, false, false,  false],
    /* NextKey */ [true,  false, true,   false],
    /* Insert  */ [false, true,  true,   false],
];

impl Kind {
    pub fn holds_record(self) -> bool {
        matches!(self, Kind::Record | Kind::NextKey)
    }

    pub fn holds_gap(self) -> bool {
        matches!(self, Kind::Gap | Kind::NextKey)
    }
}

impl Spot {
    /// The owner of the gap below this record. `None` is whatever follows the scenario's last.
    pub fn of(index: &IndexLayout, record: Option<&Record>) -> Spot {
        match record {
            Some(record) => Spot::Record(record.key.clone()),
            None if index.padding == Some(Side::After) => Spot::Padding,
            None => Spot::Supremum,
        }
    }

    pub fn key(&self) -> Option<&Key> {
        match self {
            Spot::Record(key) => Some(key),
            Spot::Infimum | Spot::Padding | Spot::Supremum => None,
        }
    }
}

impl RecordLock {
    pub fn new(page: Page, spot: Spot, mode: Mode, kind: Kind) -> RecordLock {
        // The supremum is nothing but a gap, so InnoDB stores both kinds alike.
        let kind = if spot == Spot::Supremum && kind == Kind::Gap { Kind::NextKey } else { kind };
        RecordLock { page, spot, mode, kind }
    }

    /// What a writer holds on each record that it changes.
    pub fn of_writer(page: Page, key: &Key) -> RecordLock {
        RecordLock::new(page, Spot::Record(key.clone()), Mode::Exclusive, Kind::Record)
    }

    /// The lock on a table's AUTO_INCREMENT counter, which queues as one on a record does.
    pub fn on_counter(page: Page) -> RecordLock {
        RecordLock::of_writer(page, &Key::default())
    }

    /// Whether this request must wait for another transaction's lock on the same spot.
    fn waits_for(&self, mode: Mode, kind: Kind) -> bool {
        self.mode.max(mode) == Mode::Exclusive
            && WAITS[self.kind as usize][kind as usize]
            && (self.spot != Spot::Supremum || self.kind == Kind::Insert)
    }
}

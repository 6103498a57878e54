//! A canonical order for the lock structs of an index.
//!
//! InnoDB keeps one list of structs for a whole index, so the list records the order in which even
//! unrelated rows were locked. The rules read the order of two structs in three cases only:
//!
//! - They have one owner, whose next lock joins the first that fits.
//! - One of them waits on a record that the other has, so they are in one queue.
//! - A third transaction could wait for both, and would take the first as its blocker. That may be only
//!   after purge has turned both into gap locks, which it does in list order.
//!
//! Any other two neighbours can change places with no effect. Of all the lists that such swaps can
//! reach, the canonical one is the least, by whether a struct waits and then by its owner.

use crate::innodb::lock::{LockStruct, Mode, Queue};

/// Which granted locks of two transactions one waiter may come to face.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holders {
    NeverTwo,
    /// Those that both hold a record, or both a gap.
    OfOneKind,
    /// Also one on a record and one on its gap, since purge may remove the record.
    OfAnyKind,
}

/// The queue in its canonical order, or `None` if it is in that order already.
///
/// Each struct in turn moves ahead of the greater ones among those that it is free to pass.
pub fn sorted(queue: &Queue, holders: Holders) -> Option<Queue> {
    let rank = |lock: &LockStruct| (lock.waiting, lock.owner);
    let mut sorted: Option<Queue> = None;
    for (at, lock) in queue.structs().iter().enumerate().skip(1) {
        let earlier = &sorted.as_ref().unwrap_or(queue).structs()[..at];
        let bound = earlier.iter().rposition(|other| order_matters(lock, other, holders));
        let mut free = bound.map_or(0, |bound| bound + 1)..at;
        if let Some(to) = free.find(|&to| rank(&earlier[to]) > rank(lock)) {
            sorted.get_or_insert_with(|| queue.clone()).move_to(at, to);
        }
    }
    sorted
}

fn order_matters(one: &LockStruct, other: &LockStruct, holders: Holders) -> bool {
    let waits_at =
        |waiter: &LockStruct, lock: &LockStruct| waiter.waiting && lock.has(&waiter.spots[0]);
    one.owner == other.owner
        || waits_at(one, other)
        || waits_at(other, one)
        || (holders != Holders::NeverTwo && can_block_together(one, other))
        || (holders == Holders::OfAnyKind && (one.kind.holds_gap() || other.kind.holds_gap()))
}

/// Whether both could be granted on one record, and a third transaction could wait for both at once.
fn can_block_together(one: &LockStruct, other: &LockStruct) -> bool {
    let shares_record = |lock: &LockStruct| lock.mode == Mode::Shared && lock.kind.holds_record();
    (shares_record(one) && shares_record(other)) || (one.kind.holds_gap() && other.kind.holds_gap())
}

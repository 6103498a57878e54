//! The moment before a deadlock is broken, which no frame of a replay shows.

use simdb_models::event::{Event, EventKind, Lock};
use simdb_models::inspection::{Inspection, LockState};

/// The engine with the locks and waits of these events, the last of which is a deadlock.
pub fn locked_up(mut inside: Inspection, events: &[Event]) -> Inspection {
    for Event { origin, kind } in events {
        let client = origin.client;
        let mut list = |lock: &Lock, granted| {
            inside.locks.retain(|it| it.client != client || (it.granted && it.lock != *lock));
            inside.locks.push(LockState { client, lock: lock.clone(), granted });
        };
        match kind {
            EventKind::Locked { lock, .. } => list(lock, true),
            EventKind::Waits { wanted, .. } => list(wanted, false),
            EventKind::Unlocked { lock } => {
                inside.locks.retain(|it| it.client != client || it.lock != *lock);
            }
            EventKind::Deadlock { cycle, .. } => {
                inside.waits.retain(|(waiter, _)| !cycle.contains(waiter));
                inside
                    .waits
                    .extend(cycle.iter().copied().zip(cycle.iter().copied().cycle().skip(1)));
            }
            _ => {}
        }
    }
    inside
}

//! What a search asks about a move besides its notes: the locks that guard it, and who can end a wait.

use simdb_models::id::ClientId;
use simdb_models::sql::LockStrength;

use crate::footprint::{Footprint, Guard, MOST_GUARDS, Notes, Touch, Use};
use crate::postgres::locks::{Mode, Tag};
use crate::postgres::notes::{Part, held_by, is_inserted_by};
use crate::postgres::session::Wait;
use crate::postgres::state::State;

/// How many of a transaction's rows are looked at for a guard.
const ROWS_SEARCHED: usize = 4 * MOST_GUARDS;

pub fn of_move(
    (state, client): (&mut State, ClientId),
    uses_ssi: bool,
    make_move: impl FnOnce(&mut State),
) -> Footprint {
    let snapshot = state.transactions.top_snapshot(client);
    state.notes = Notes::begin(client, guards(state, client));
    make_move(state);
    let mut footprint = state.notes.end();
    footprint.idle_wait.take_if(|_| uses_ssi);
    // Any work on a table, and the end of any snapshot, can have a part in when a version goes.
    if uses_ssi
        && (!footprint.touches.is_empty() || snapshot != state.transactions.top_snapshot(client))
    {
        footprint.touches.push(Touch::Uses(Part::Pruning.into(), Use::Joins));
    }
    footprint
}

/// FOR KEY SHARE is none, since an update can pass it.
fn guards(state: &State, client: ClientId) -> Vec<Guard> {
    let mut guards = Vec::new();
    for (tag, lock) in state.locks.iter().filter(|(tag, _)| matches!(tag, Tag::Advisory(_))) {
        let own = lock.holders.iter().filter(|held| held.client == client);
        if let Some(mode) = own.map(|held| held.mode).max() {
            guards.push(Guard { thing: Part::Lock(tag).into(), is_exclusive: mode != Mode::Share });
        }
    }
    let Some(txn) = &state.sessions.of(client).transaction else { return guards };
    let rows = txn.rows.iter().take(ROWS_SEARCHED).filter_map(|&(table, row)| {
        let chain = state.heap(table).chain(row).filter(|chain| !is_inserted_by(chain, txn.id))?;
        let strength = held_by(chain, txn.id).filter(|held| *held > LockStrength::KeyShare)?;
        let is_exclusive = strength > LockStrength::Share;
        Some(Guard { thing: Part::Row(table, row).into(), is_exclusive })
    });
    guards.extend(rows.take(MOST_GUARDS));
    guards
}

/// Only one who holds a lock already can get ahead in its queue.
pub fn blockers(state: &State, waiter: ClientId) -> Option<Vec<ClientId>> {
    match state.sessions.of(waiter).wait? {
        Wait::Xid(xid) => Some(vec![xid.txn.client()]),
        Wait::Speculation(txn) | Wait::Transaction(txn) => Some(vec![txn.client()]),
        Wait::Lock(tag) => {
            let lock = state.locks.get(tag)?;
            Some(lock.holders.iter().chain(&lock.queue).map(|request| request.client).collect())
        }
        Wait::SafeSnapshot => None,
    }
}

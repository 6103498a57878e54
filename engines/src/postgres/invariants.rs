//! What is true of the server between any two moves. Debug builds check all of it after each move, and
//! a failure is a bug in the model and never in a scenario.

use std::ops::Bound;

use simdb_models::id::{ClientId, RowId, TableId, TxnId};
use simdb_models::profile::Server;

use super::Postgres;
use super::locks::{Scope, Tag, strengths_conflict};
use super::session::{Activity, Wait};
use super::ssi::Phase;
use super::state::State;
use super::storage::{Chain, Slot, Tid, Version};
use crate::exec::index_key;
use crate::plan::KeyRange;

pub fn check(server: &Postgres, state: &State) {
    state.sessions.clients().for_each(|client| check_session(state, client));
    check_transactions(state);
    check_lock_table(state);
    check_ssi(state);
    for table in server.program.schema.table_ids() {
        for (&row, chain) in state.heap(table).changed() {
            check_chain(state, chain);
            for version in chain.versions() {
                check_row_locks(state, (table, row), version);
                check_index_entries(server, state, (table, row), version);
            }
        }
    }
}

/// Whether this is the transaction that its client is in.
fn is_current(state: &State, txn: TxnId) -> bool {
    state.sessions.of(txn.client()).transaction.as_ref().is_some_and(|own| own.id == txn)
}

fn check_session(state: &State, client: ClientId) {
    let session = state.sessions.of(client);
    match session.wait {
        Some(wait) => assert!(state.still_blocks(wait, client), "a waiter was not woken: {wait:?}"),
        None => assert!(!session.must_check, "only a waiter checks for a deadlock"),
    }
    if matches!(session.activity, Activity::Running(..)) {
        return;
    }
    assert!(session.wait.is_none() && session.row_wait.is_none(), "only a running statement waits");
    assert!(session.speculating.is_none(), "a speculative insertion outlived its statement");
    let top = state.transactions.top_snapshot(client);
    assert!(top <= Some(Slot::ACTIVE), "an inner query's snapshot outlived its statement");
    let keeps_snapshot =
        session.transaction.is_some() && session.characteristics().keeps_snapshot();
    assert!(keeps_snapshot || top.is_none(), "a snapshot outlived its use");
}

fn check_transactions(state: &State) {
    for xid in &state.transactions.running {
        assert!(is_current(state, xid.txn), "{xid:?} outlived its transaction");
        assert!(
            state.transactions.is_open(xid.txn),
            "a savepoint got its id before its transaction"
        );
    }
    for commit in &state.transactions.recent_commits {
        assert!(!is_current(state, commit.txn), "{:?} is both open and committed", commit.txn);
    }
}

fn check_lock_table(state: &State) {
    for (tag, lock) in state.locks.iter() {
        for held in &lock.holders {
            let session = state.sessions.of(held.client);
            assert!(
                !lock.holders.iter().any(|other| other.blocks(held)),
                "holders of {tag:?} conflict"
            );
            assert!(
                held.scope == Scope::Session || session.transaction.is_some(),
                "{tag:?} outlived its transaction"
            );
            assert!(
                !matches!(tag, Tag::Tuple(..)) || session.row_wait.is_some(),
                "{tag:?} outlived its wait"
            );
        }
        for (place, waiter) in lock.queue.iter().enumerate() {
            let mut ahead = lock.holders.iter().chain(&lock.queue[..place]);
            assert!(ahead.any(|other| other.blocks(waiter)), "nothing blocks a waiter for {tag:?}");
            assert_eq!(state.sessions.of(waiter.client).wait, Some(Wait::Lock(tag)));
        }
    }
}

fn check_ssi(state: &State) {
    let ssi = &state.ssi;
    assert!(ssi.participants.is_sorted_by(|one, next| one.txn < next.txn));
    assert!(ssi.locks.is_sorted_by_key(|lock| (lock.table, lock.target)));
    for lock in &ssi.locks {
        assert!(
            ssi.has(lock.holder) && !ssi.is_doomed(lock.holder),
            "{lock:?} outlived its holder"
        );
    }
    for participant in &ssi.participants {
        let txn = participant.txn;
        assert!(!participant.in_conflicts.contains(&txn), "{txn:?} conflicts with itself");
        for &other in participant
            .in_conflicts
            .iter()
            .chain(&participant.earlier_commits)
            .chain(&participant.awaited_writers)
        {
            assert!(ssi.has(other), "{txn:?} refers to {other:?}, which SSI has forgotten");
        }
        let is_leaving =
            state.sessions.of(txn.client()).pending_ssi_release.is_some_and(|(id, _)| id == txn);
        assert!(
            participant.phase == Phase::Committed || is_current(state, txn) || is_leaving,
            "SSI was not told that {txn:?} ended"
        );
    }
}

fn check_chain(state: &State, chain: &Chain) {
    for pair in chain.versions().windows(2) {
        let (old, new) = (&pair[0], &pair[1]);
        assert_eq!(new.number, old.number + 1, "a chain has a hole");
        assert!(new.root == old.root || new.root == new.number, "a HOT chain has a hole");
        let (updater, _) = old.overwrite().expect("a version with a successor was updated");
        assert_eq!(new.xmin.map(|by| by.xid), Some(updater), "xmin is not the xmax before it");
    }
    let writers = chain.versions().iter().flat_map(|version| {
        version.xmin.map(|by| by.xid).into_iter().chain(version.overwrite().map(|(xid, _)| xid))
    });
    let mut from_first_open = writers.skip_while(|&xid| !state.transactions.is_running(xid));
    if let Some(open) = from_first_open.next() {
        assert!(
            from_first_open.all(|xid| xid.txn == open.txn),
            "an uncommitted write was overwritten"
        );
    }
}

fn check_row_locks(state: &State, row: (TableId, RowId), version: &Version) {
    let members = || version.xmax.iter();
    let open = || members().filter(|member| state.transactions.is_running(member.xid));
    assert!(
        members().filter(|member| member.write.is_some()).count() <= 1,
        "{row:?} was updated twice"
    );
    for member in members().filter(|member| member.write.is_none()) {
        assert!(state.transactions.is_running(member.xid), "a lock on {row:?} outlived its holder");
    }
    for member in open() {
        let mut others = open().filter(|other| other.xid.txn != member.xid.txn);
        assert!(
            !others.any(|other| strengths_conflict(other.strength, member.strength)),
            "locks on {row:?} conflict"
        );
        let visited_at_end = &state.transaction(member.xid.txn.client()).rows;
        assert!(visited_at_end.contains(&row), "the lock on {row:?} would never be freed");
    }
}

/// A committed version can be reached through every index. An open statement may still be adding entries.
/// The entries that the setup made are not looked up again, which would make most of the cost.
fn check_index_entries(
    server: &Postgres,
    state: &State,
    (table, row): (TableId, RowId),
    version: &Version,
) {
    let is_open = version.xmin.is_some_and(|by| state.transactions.is_running(by.xid));
    // A new index has no entry for a version whose HOT chain has changed its key since.
    if is_open
        || server.catalogs.len() > 1
        || state.heap(table).is_from_setup(version.placement.root_position)
    {
        return;
    }
    let root = Some(Tid { row, number: version.root });
    for (id, index) in server.program.schema.table(table).numbered_indexes() {
        let key = index_key(Server::Postgres, index, &version.values).ok().flatten();
        let Some(key) = key.filter(|key| !key.is_empty()) else { continue };
        let range =
            KeyRange { prefix: key.to_vec(), lower: Bound::Unbounded, upper: Bound::Unbounded };
        let mut entries = state.heap(table).entries(id, &range);
        assert!(entries.any(|(_, entry)| entry.root == root), "{} lacks {key:?}", index.name);
    }
}

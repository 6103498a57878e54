//! The server's state in words that people read: locks as `pg_locks` would name them, and versions.

use simdb_models::event::{Blocker, Lock, LockMode, LockObject};
use simdb_models::id::{ClientId, RowId, TableId};
use simdb_models::inspection::{Inspection, LockState, RowVersions, VersionState};
use simdb_models::sort;
use simdb_models::sql::LockStrength;

use super::catalog::Catalog;
use super::executor::Key;
use super::locks::{AdvisoryKey, LockRequest, Mode, Tag, WaitGraph, queued_strength};
use super::session::Wait;
use super::ssi::{Safety, Siread, SireadTarget};
use super::state::State;
use super::storage::{Chain, CommandId, Slot, Tid, Version, Xid};

pub fn row_lock(state: &State, table: TableId, tid: Tid, strength: LockStrength) -> Lock {
    let row = state.heap(table).version(tid).values.clone();
    Lock { mode: LockMode::Row(strength), object: LockObject::Row { table, row } }
}

/// The lock by which `holder` has this version. One that an update carried over is named after the
/// version on which it was taken.
pub fn held_row_lock(state: &State, table: TableId, tid: Tid, holder: Xid) -> Lock {
    let chain = state.heap(table).chain_of(tid);
    let strength = chain.version(tid.number).held_by(holder.txn).unwrap_or(LockStrength::KeyShare);
    let carried = |version: &&Version| {
        strength == LockStrength::KeyShare && version.held_by(holder.txn).is_some()
    };
    let number = chain.versions().iter().find(carried).map_or(tid.number, |version| version.number);
    row_lock(state, table, Tid { number, ..tid }, strength)
}

/// An uncommitted unique key is no lock to the server, but others wait for it as for one.
pub fn key_lock(catalog: &Catalog, key: Key<'_>) -> Lock {
    let index = catalog.program.schema.table(key.table).index_at(key.index).name.clone();
    let object = LockObject::Record { table: key.table, index, key: Some(key.values.clone()) };
    Lock { mode: LockMode::UniqueKey, object }
}

pub fn managed_lock(state: &State, tag: Tag, mode: Mode) -> Lock {
    let object = match tag {
        Tag::Table(table) => LockObject::Table(table),
        Tag::Sequence(sequence) => LockObject::Sequence(sequence),
        Tag::Tuple(table, tid) => return row_lock(state, table, tid, queued_strength(mode)),
        Tag::Advisory(AdvisoryKey(key, None)) => LockObject::Advisory { key: key.to_string() },
        Tag::Advisory(AdvisoryKey(first, Some(second))) => {
            LockObject::Advisory { key: format!("{first}, {second}") }
        }
    };
    Lock { mode: LockMode::Heavyweight(mode), object }
}

/// Who keeps a request waiting. The holder of a tuple lock is only ahead in line: it has not got
/// the row yet.
pub fn lock_blockers(state: &State, tag: Tag, request: LockRequest) -> Vec<Blocker> {
    let Some(lock) = state.locks.get(tag) else { return Vec::new() };
    let holders = lock.holders.iter().map(|held| (held, !matches!(tag, Tag::Tuple(..))));
    let ahead = lock
        .queue
        .iter()
        .take_while(|other| other.client != request.client)
        .map(|other| (other, false));
    let blocker = |(other, granted): (&LockRequest, bool)| Blocker {
        client: other.client,
        lock: managed_lock(state, tag, other.mode),
        granted,
    };
    holders.chain(ahead).filter(|(other, _)| other.blocks(&request)).map(blocker).collect()
}

pub fn siread_lock(catalog: &Catalog, state: &State, Siread { table, target, .. }: Siread) -> Lock {
    Lock { mode: LockMode::Siread, object: siread_object(catalog, state, table, target) }
}

/// What a SIREAD lock on this target covers.
pub fn siread_object(
    catalog: &Catalog,
    state: &State,
    table: TableId,
    target: SireadTarget,
) -> LockObject {
    match target {
        SireadTarget::Version(tid) => {
            LockObject::Row { table, row: state.heap(table).version(tid).values.clone() }
        }
        SireadTarget::HeapPage => LockObject::Page { table, index: None },
        SireadTarget::Table => LockObject::Table(table),
        SireadTarget::IndexPage(index) => LockObject::Page {
            table,
            index: Some(catalog.program.schema.table(table).index_at(index).name.clone()),
        },
    }
}

pub fn inspect(catalog: &Catalog, state: &State) -> Inspection {
    let mut inspection = Inspection { catalog: state.catalog, ..Inspection::default() };
    for table in catalog.program.schema.table_ids() {
        let mut chains: Vec<_> =
            state.heap(table).chains().filter(|(_, chain)| !chain.versions().is_empty()).collect();
        sort::by_key(&mut chains, |(row, _)| {
            (row.origin.client != catalog.program.script.admin(), *row)
        });
        for (row, chain) in chains {
            inspection.rows.push(RowVersions {
                table,
                row,
                versions: versions(catalog, state, (table, row), chain),
            });
            inspection.locks.extend(row_locks(state, table, row, chain));
        }
    }
    for (tag, lock) in state.locks.iter() {
        let holders = lock.holders.iter().map(|held| (held, !matches!(tag, Tag::Tuple(..))));
        for (request, granted) in holders.chain(lock.queue.iter().map(|waiter| (waiter, false))) {
            inspection.locks.push(LockState {
                client: request.client,
                lock: managed_lock(state, tag, request.mode),
                granted,
            });
        }
    }
    let is_on_live_target = |lock: &&Siread| match lock.target {
        SireadTarget::Version(tid) => state.heap(lock.table).has(tid),
        _ => true,
    };
    for &lock in state.ssi.locks.iter().filter(is_on_live_target) {
        let client = lock.holder.client();
        inspection.locks.push(LockState {
            client,
            lock: siread_lock(catalog, state, lock),
            granted: true,
        });
    }
    inspection.locks.dedup();
    for waiter in state.sessions.clients() {
        inspection
            .waits
            .extend(blockers(state, waiter).into_iter().map(|blocker| (waiter, blocker)));
    }
    inspection
}

fn blockers(state: &State, waiter: ClientId) -> Vec<ClientId> {
    let mut blockers: Vec<ClientId> = WaitGraph::of(state).blockers(waiter).collect();
    if state.sessions.of(waiter).wait == Some(Wait::SafeSnapshot)
        && let Safety::Awaits(writers) = state.ssi.safety(state.transaction(waiter).id)
    {
        blockers.extend(writers.iter().map(|writer| writer.client()));
    }
    sort::ascending(&mut blockers);
    blockers.dedup();
    blockers
}

fn row_locks(state: &State, table: TableId, row: RowId, chain: &Chain) -> Vec<LockState> {
    let mut locks = Vec::new();
    for version in chain.versions() {
        for member in version.xmax.iter().filter(|member| state.transactions.is_running(member.xid))
        {
            let lock = row_lock(state, table, Tid { row, number: version.number }, member.strength);
            locks.push(LockState { client: member.xid.txn.client(), lock, granted: true });
        }
    }
    locks
}

fn versions(
    catalog: &Catalog,
    state: &State,
    (table, row): (TableId, RowId),
    chain: &Chain,
) -> Vec<VersionState> {
    let clients = || catalog.program.script.client_ids();
    let history = state.history.row(table, row);
    let describe = |version: &Version| {
        let recorded = || Some(history?.version(version.in_history)?.txn);
        let writer = version.xmin.map(|xmin| xmin.xid.txn).or_else(recorded);
        let committed = writer.is_none_or(|writer| !state.transactions.is_open(writer));
        let seen_by =
            clients().filter(|&client| next_select_sees(state, client, version)).collect();
        VersionState { values: Some(version.values.clone()), writer, committed, seen_by }
    };
    let mut versions: Vec<VersionState> = chain.versions().iter().map(describe).collect();
    if let Some((writer, None)) = chain.last_write() {
        let committed = !state.transactions.is_open(writer);
        let sees_a_version =
            |client: &ClientId| versions.iter().any(|version| version.seen_by.contains(client));
        let sees_deletion = |client: &ClientId| {
            !sees_a_version(client) && (committed || *client == writer.client())
        };
        let seen_by = clients().filter(sees_deletion).collect();
        versions.push(VersionState { values: None, writer: Some(writer), committed, seen_by });
    }
    versions
}

fn next_select_sees(state: &State, client: ClientId, version: &Version) -> bool {
    let session = state.sessions.of(client);
    let Some(txn) = &session.transaction else { return state.transactions.is_current(version) };
    let mut transactions = (*state.transactions).clone();
    if !txn.characteristics.keeps_snapshot() {
        transactions.take_snapshot(client, Slot::ACTIVE);
    }
    transactions.snapshot(txn.id, Slot::ACTIVE, CommandId::NEXT).shows(version)
}

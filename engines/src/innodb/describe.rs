//! Locks and versions for people to read, in the words of `performance_schema.data_locks`.

use std::collections::HashSet;

use simdb_models::event::{
    Blocker, EventKind, Lock, LockMode, LockObject, LockReason, RecordExtent,
};
use simdb_models::id::ClientId;
use simdb_models::inspection::{IndexEntries, Inspection, LockState, RowVersions, VersionState};

use super::Innodb;
use super::layout::{Boundary, IndexLayout, Key, Page, Side};
use super::lock::{Kind, Mode, RecordLock, Spot, Wait};
use super::state::State;
use super::storage::{Record, Version};

pub fn lock(model: &Innodb, state: &State, lock: &RecordLock) -> Lock {
    let (table, index) = model.layout.page(lock.page);
    let Some(layout) = index else {
        return Lock { mode: LockMode::AutoIncrement, object: LockObject::Table(table) };
    };
    let index = layout.name.clone();
    let padding = |side| (layout.padding == Some(side)).then(Key::default);
    let key =
        if lock.spot == Spot::Padding { Some(Key::default()) } else { lock.spot.key().cloned() };
    let is_lowest = lock.spot == Spot::Padding && layout.padding == Some(Side::Before);
    let extent = match lock.kind {
        Kind::Record => RecordExtent::Record,
        Kind::Gap => RecordExtent::Gap,
        Kind::NextKey => RecordExtent::NextKey,
        Kind::Insert if key.is_none() => RecordExtent::InsertIntentionAtEnd,
        Kind::Insert => RecordExtent::InsertIntention,
    };
    let object = if lock.kind == Kind::Record {
        LockObject::Record { table, index, key }
    } else {
        let top =
            lock.spot.key().cloned().map_or(Boundary::after(Key::default()), Boundary::before);
        let after = state.records(layout).below(layout, &top).map(|record| record.key.clone());
        let after = after.or_else(|| padding(Side::Before)).filter(|_| !is_lowest);
        let with_record = lock.kind == Kind::NextKey && key.is_some();
        LockObject::Gap { table, index, after, before: key, with_record }
    };
    Lock { mode: LockMode::Record { exclusive: lock.mode != Mode::Shared, extent }, object }
}

/// The client is about to queue for `wanted`.
pub fn wait(
    model: &Innodb,
    state: &State,
    client: ClientId,
    wanted: &RecordLock,
    why: LockReason,
) -> EventKind {
    let queue = state.queue(wanted.page).on(&wanted.spot).map(|(_, other)| other);
    let blockers = queue.filter(|other| other.blocks(client, wanted)).map(|other| Blocker {
        client: other.owner,
        lock: lock(model, state, &other.lock_on(wanted.page, &wanted.spot)),
        granted: !other.waiting,
    });
    EventKind::Waits { wanted: lock(model, state, wanted), why, blockers: blockers.collect() }
}

pub fn inspect(model: &Innodb, state: &State) -> Inspection {
    let entries = |index: &IndexLayout| IndexEntries {
        table: index.table,
        index: index.name.clone(),
        entries: state
            .records(index)
            .all(index)
            .map(|r| (r.key.clone(), r.delete_marked))
            .collect(),
    };
    let clustered = model.layout.indexes().filter(|index| index.clustered);
    Inspection {
        catalog: state.catalog,
        rows: clustered.flat_map(|index| rows(model, state, index)).collect(),
        indexes: model.layout.indexes().map(entries).collect(),
        locks: locks(model, state).into_iter().chain(state.metadata.locks()).collect(),
        waits: state
            .waits
            .all()
            .iter()
            .flat_map(|wait| blockers(state, wait))
            .chain(state.metadata.waits())
            .collect(),
    }
}

/// The one that the search for deadlocks follows, and then all others that hold a lock in the waiter's way.
fn blockers(state: &State, wait: &Wait) -> Vec<(ClientId, ClientId)> {
    let (queue, mut all) = (state.queue(wait.page), vec![(wait.client, wait.blocker)]);
    for own in queue.structs().iter().filter(|own| own.waiting && own.owner == wait.client) {
        let wanted = own.lock_on(wait.page, &own.spots[0]);
        for (_, held) in queue.on(&wanted.spot).filter(|(_, held)| !held.waiting) {
            let edge = (wait.client, held.owner);
            all.extend((held.blocks(wait.client, &wanted) && !all.contains(&edge)).then_some(edge));
        }
    }
    all
}

/// A record holds one row after another if its key was deleted and inserted again.
fn rows(model: &Innodb, state: &State, index: &IndexLayout) -> Vec<RowVersions> {
    let version_state = |record: &Record, version: &Version| {
        let finds_it = |client: &ClientId| {
            let found = record.newest_by(|writer| state.sees(*client, writer));
            found.is_some_and(|found| std::ptr::eq(found, version))
        };
        VersionState {
            values: version.live_values().cloned(),
            writer: version.writer,
            committed: version.writer.is_none_or(|writer| !state.is_open(writer)),
            seen_by: model.program.script.client_ids().filter(finds_it).collect(),
        }
    };
    let of_record = |record: &Record| -> Vec<RowVersions> {
        let lives = record.versions.chunk_by(|earlier, later| earlier.row == later.row);
        let versions = |life: &[Version]| life.iter().map(|v| version_state(record, v)).collect();
        lives
            .map(|life| RowVersions {
                table: index.table,
                row: life[0].row,
                versions: versions(life),
            })
            .collect()
    };
    state.records(index).all(index).flat_map(of_record).collect()
}

/// The stored locks, and then the implicit ones that nobody has run into yet.
fn locks(model: &Innodb, state: &State) -> Vec<LockState> {
    let (mut all, mut listed) = (Vec::new(), HashSet::new());
    let mut list = |client, held: RecordLock, granted| {
        if listed.insert((client, held.clone(), granted)) {
            all.push(LockState { client, lock: lock(model, state, &held), granted });
        }
    };
    for (page, queue) in (0..).map(Page).zip(state.queues.iter()) {
        // An insert that has entered its gap keeps its struct, but that stops nobody.
        for held in queue.structs().iter().filter(|held| held.waiting || held.kind != Kind::Insert)
        {
            held.spots
                .iter()
                .for_each(|spot| list(held.owner, held.lock_on(page, spot), !held.waiting));
        }
    }
    for txn in state.sessions.iter().filter_map(|session| session.txn.as_ref()) {
        for undo in &txn.undo {
            let (client, held) = (txn.id.client(), RecordLock::of_writer(undo.page, &undo.key));
            if !state.queue(undo.page).covers(client, &held.spot, held.mode, held.kind) {
                list(client, held, true);
            }
        }
    }
    all
}

//! What is true of the server between any two moves. Debug builds check all of it after each move, and
//! a failure is a bug in the model and never in a scenario.

use simdb_models::id::ClientId;

use super::Innodb;
use super::layout::{IndexLayout, Page};
use super::lock::{LockStruct, Mode, Spot};
use super::session::Activity;
use super::state::State;
use super::storage::Record;

pub fn check(model: &Innodb, state: &State) {
    state.sessions.clients().for_each(|client| check_session(state, client));
    state.metadata.check_invariants();
    for page in model.layout.pages() {
        for lock in state.queue(page).structs() {
            check_lock(state, page, lock);
        }
    }
    for index in model.layout.indexes() {
        for record in state.records(index).changed() {
            if index.clustered {
                check_versions(state, index, record);
                check_entries_of_row(model, state, index, record);
            } else {
                check_row_of_entry(model, state, index, record);
            }
        }
    }
}

fn check_session(state: &State, client: ClientId) {
    let session = state.sessions.of(client);
    if let Some(wait) = state.waits.of(client) {
        assert!(
            matches!(session.activity, Activity::Running(..)),
            "only a running statement waits"
        );
        assert_ne!(wait.blocker, client, "a transaction waits for itself");
        assert!(
            state.queue(wait.page).position_of_wait(client).is_some(),
            "a waiter is in no queue"
        );
    }
    let is_idle = matches!(session.activity, Activity::Idle | Activity::Replied(_));
    if is_idle && !session.keeps_view() {
        assert!(session.view().is_none(), "a read view outlived its statement");
    }
}

fn check_lock(state: &State, page: Page, lock: &LockStruct) {
    let session = state.sessions.of(lock.owner);
    let is_ending = matches!(session.activity, Activity::Ending(..));
    assert!(session.txn.is_some() || is_ending, "{lock:?} outlived its transaction");
    assert!(!lock.has(&Spot::Infimum), "{lock:?} was not moved back to its record");
    let queue = state.queue(page);
    if lock.waiting {
        let [spot] = &lock.spots[..] else { panic!("{lock:?} does not wait for one record") };
        assert_eq!(state.waits.of(lock.owner).map(|wait| wait.page), Some(page));
        let wanted = lock.lock_on(page, spot);
        let is_blocked = queue.on(spot).any(|(_, other)| other.blocks(lock.owner, &wanted));
        assert!(is_blocked, "nothing blocks {lock:?}");
    } else if lock.mode == Mode::Exclusive && lock.kind.holds_record() {
        // Gap locks never conflict with each other, and the supremum is only a gap.
        for spot in lock.spots.iter().filter(|spot| **spot != Spot::Supremum) {
            let mut granted = queue.on(spot).filter(|(_, other)| !other.waiting);
            let other =
                granted.find(|(_, other)| other.owner != lock.owner && other.kind.holds_record());
            assert!(other.is_none(), "{lock:?} was granted together with {other:?}");
        }
    }
}

fn check_versions(state: &State, index: &IndexLayout, row: &Record) {
    assert_eq!(
        row.delete_marked,
        row.newest().deleted,
        "the delete mark is not that of the newest version"
    );
    let writers = row.versions.iter().map(|version| version.writer);
    let mut from_first_open =
        writers.skip_while(|writer| writer.is_none_or(|writer| !state.is_open(writer)));
    let Some(Some(open)) = from_first_open.next() else { return };
    assert!(
        from_first_open.all(|writer| writer == Some(open)),
        "an uncommitted write was overwritten"
    );
    let mut undo = state.txn(open.client()).undo.iter();
    let can_undo =
        undo.rfind(|undo| undo.page == index.page && index.compare(&undo.key, &row.key).is_eq());
    assert!(can_undo.is_some(), "an uncommitted version of {:?} has no undo record", row.key);
}

/// A committed, live row has an unmarked entry in every secondary index. An open statement may still be
/// on its way through them.
fn check_entries_of_row(model: &Innodb, state: &State, clustered: &IndexLayout, row: &Record) {
    if row.delete_marked || has_open_writer(state, row) {
        return;
    }
    for index in model.layout.table(clustered.table).indexes.iter().filter(|index| !index.clustered)
    {
        let Ok(key) = index.key(model.server(), &row.newest().values, &row.key) else { continue };
        let entry = state.records(index).get(index, &key);
        assert!(entry.is_some_and(|entry| !entry.delete_marked), "{} lacks {key:?}", index.name);
    }
}

/// An entry leads to a row, and once that is committed the entry is marked unless the row still has it.
fn check_row_of_entry(model: &Innodb, state: &State, index: &IndexLayout, entry: &Record) {
    assert!(entry.versions.is_empty(), "a secondary entry has versions");
    let row = state.row(model.layout.clustered(index.table), &index.row_key(&entry.key));
    if !has_open_writer(state, row) {
        let is_live = model.has_entry(index, row, row.newest(), &entry.key);
        assert_ne!(
            entry.delete_marked, is_live,
            "{} has the wrong delete mark on {:?}",
            index.name, entry.key
        );
    }
}

fn has_open_writer(state: &State, row: &Record) -> bool {
    row.newest().writer.is_some_and(|writer| state.is_open(writer))
}

//! What a search asks about a move besides its notes: the locks that guard it, and who can end a wait.

use simdb_models::id::ClientId;

use crate::footprint::{Footprint, Guard, MOST_GUARDS, Notes, Touch, Use};
use crate::innodb::Innodb;
use crate::innodb::flavor::Queueing;
use crate::innodb::layout::Page;
use crate::innodb::lock::{Kind, Mode, Spot};
use crate::innodb::notes::Part;
use crate::innodb::state::State;

pub fn of_move(
    model: &Innodb,
    (state, client): (&mut State, ClientId),
    make_move: impl FnOnce(&mut State),
) -> Footprint {
    let (waits, names) = (state.waits.clone(), state.metadata.clone());
    state.notes = Notes::begin(client, guards(model, state, client));
    let checks = |state: &State| state.open_txn(client).is_some_and(|txn| txn.checks_duplicates);
    let was_checking = checks(state);
    make_move(state);
    // That decides whether it inherits a gap lock when somebody else removes a record.
    if checks(state) != was_checking {
        state.notes.uses(Part::Structs(client), Use::Shared);
    }
    if state.waits != waits {
        state.notes.uses(Part::Waits, Use::Exclusive);
    }
    if state.metadata != names {
        state.notes.uses(Part::NamedLocks, Use::Exclusive);
    }
    let has_view = state.sessions.of(client).view().is_some();
    let mut footprint = state.notes.end();
    // A view that is gone again by the end of the move holds nothing back.
    let is_opening = |touch: &Touch| matches!(touch, Touch::Opens(_));
    if has_view && footprint.touches.iter().any(is_opening) {
        footprint.touches.push(Touch::Uses(Part::OldestView.into(), Use::Shared));
    }
    let changes_locks = |touch: &Touch| {
        matches!(touch, Touch::Spans(_))
            || *touch == Touch::Uses(Part::Waits.into(), Use::Exclusive)
    };
    footprint.only_removes_records =
        client == model.program.script.admin() && !footprint.touches.iter().any(changes_locks);
    footprint
}

/// Whether purge could take the record away, and with it its locks.
fn may_be_purged(model: &Innodb, state: &State, page: Page, spot: &Spot) -> bool {
    let (Some(index), Some(key)) = (model.layout.page(page).1, spot.key()) else { return false };
    model.purged_indexes.contains(&page)
        && state.records(index).get(index, key).is_none_or(|record| record.delete_marked)
}

fn guards(model: &Innodb, state: &State, client: ClientId) -> Vec<Guard> {
    let structs = model.layout.pages().flat_map(|page| {
        let own = state.queue(page).structs().iter().filter(move |lock| lock.owner == client);
        own.filter(|lock| !lock.waiting && lock.kind.holds_record()).map(move |lock| (page, lock))
    });
    let guards = structs.flat_map(|(page, lock)| {
        let lasts =
            move |spot: &&Spot| spot.key().is_some() && !may_be_purged(model, state, page, spot);
        lock.spots.iter().filter(lasts).map(move |spot| Guard {
            thing: Part::Queue(page, spot).into(),
            is_exclusive: lock.mode == Mode::Exclusive,
        })
    });
    guards.take(MOST_GUARDS).collect()
}

pub fn blockers(model: &Innodb, state: &State, waiter: ClientId) -> Option<Vec<ClientId>> {
    let wait = state.waits.of(waiter)?;
    let queue = state.queue(wait.page);
    let wanted = &queue.structs()[queue.position_of_wait(waiter)?];
    let spot = wanted.spots.first()?;
    // An insert may stand at a record that anybody's rollback removes. With first-come queueing, any release
    // may find an old cycle.
    let is_open_to_all = wanted.kind == Kind::Insert
        || (model.flavor.queueing == Queueing::FirstCome && state.waits.may_lead_to_victim(waiter));
    if is_open_to_all || may_be_purged(model, state, wait.page, spot) {
        return None;
    }
    Some(queue.on(spot).map(|(_, lock)| lock.owner).chain([wait.blocker]).collect())
}

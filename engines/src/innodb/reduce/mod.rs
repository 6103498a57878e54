//! Which of InnoDB's states a search may treat as one.
//!
//! The lock manager records in what order locks were taken and waits began. `contention` finds out where
//! the program can observe those orders, and one pass after each move replaces the rest by a fixed order.
//!
//! | what is forgotten | when | where |
//! | --- | --- | --- |
//! | the order of two lock structs | no request can meet both | `queue` |
//! | the order and the age of waits | the server never reads them, or no three clients meet | here |
//!
//! This file also takes away yield points that cannot matter; see [`spare_rules`].

mod contention;
mod footprint;
mod queue;

use simdb_models::id::ClientId;
use simdb_models::profile::{AutoIncrementLocking, Settings};
use simdb_models::shared::fingerprint;

use self::contention::Contention;
use self::queue::Holders;
use super::Innodb;
use super::flavor::Queueing;
use super::lock::Waits;
use super::notes::Part;
use super::session::Activity;
use super::state::State;
use super::yield_points::YieldPoints;
use crate::footprint::{Footprint, Thing};
use crate::keys::{Counter, PrivateKeys};
use crate::levels::Levels;
use crate::reducer::Reducer;

pub struct InnodbReducer {
    contention: Contention,
}

impl InnodbReducer {
    /// First-come queueing reads only the lock queues, and never the order of waits. Contention-aware
    /// queueing searches for a deadlock from the latest waiter back. But unless three clients meet, only
    /// a new wait can close a cycle, and that wait is still last during its own move.
    ///
    /// A wait's age is only ever compared with twice the number of waiters, so greater ages are alike.
    fn forget_order_of_waits(&self, model: &Innodb, waits: &mut Waits) {
        let is_observed =
            model.flavor.queueing == Queueing::ContentionAware && self.contention.among_waiters;
        let oldest = if is_observed { 2 * model.program.script.admin().0 } else { 0 };
        waits.all_mut().iter_mut().for_each(|wait| wait.later_waits = wait.later_waits.min(oldest));
        if !is_observed {
            waits.all_mut().sort_unstable_by_key(|wait| wait.client);
        }
    }
}

impl Reducer for InnodbReducer {
    type Rules = Innodb;

    fn basic(model: &mut Innodb) -> Self {
        spare_rules(model);
        InnodbReducer { contention: Contention::of_any_statements(model) }
    }

    fn for_statements(model: &mut Innodb, keyed: &[bool]) -> Self {
        spare_rules(model);
        InnodbReducer { contention: Contention::of(model, keyed) }
    }

    /// The setup leaves no lock and no wait.
    fn after_setup(&self, _: &Innodb, _: &mut State) {}

    fn after_move(&self, model: &Innodb, state: &mut State, _: ClientId) {
        self.forget_order_of_waits(model, &mut state.waits);
        for page in model.layout.pages() {
            let (table, _) = model.layout.page(page);
            let holders = match self.contention.among_holders[table.index()] {
                false => Holders::NeverTwo,
                true if model.purged_indexes.contains(&page) => Holders::OfAnyKind,
                true => Holders::OfOneKind,
            };
            if let Some(sorted) = queue::sorted(state.queue(page), holders) {
                *state.queue_mut(page) = sorted;
            }
        }
    }

    fn forget_orders(
        &self,
        model: &Innodb,
        state: &mut State,
        is_compared: &dyn Fn(Thing) -> bool,
    ) {
        for page in model.layout.pages() {
            if let Some(sorted) = queue::sorted(state.queue(page), Holders::NeverTwo)
                && !is_compared(Part::StructOrder(page).into())
            {
                *state.queue_mut(page) = sorted;
            }
        }
        if model.tracks_age() && !is_compared(Part::Ages.into()) {
            for client in state.sessions.clients() {
                if state.open_txn(client).is_some_and(|txn| txn.has_id()) {
                    let txn = state.txn_mut(client);
                    (txn.older_writers, txn.recently_changed_indexes) = Default::default();
                }
            }
        }
    }

    fn footprint_of(
        &self,
        model: &Innodb,
        moving: (&mut State, ClientId),
        make_move: impl FnOnce(&mut State),
    ) -> Footprint {
        footprint::of_move(model, moving, make_move)
    }

    fn next_key(&self, model: &Innodb, state: &State, counter: Counter) -> Option<i64> {
        let Counter::AutoIncrement(table) = counter else { return None };
        let is_plain = |settings: Settings| {
            (settings.auto_increment_offset, settings.auto_increment_increment) == (1, 1)
                && settings.auto_increment_locking != Some(AutoIncrementLocking::Traditional)
        };
        let statements = model.program.statements.iter().map(|bound| bound.settings);
        let are_plain = statements.chain([model.program.profile.settings()]).all(is_plain);
        state.counters[table.index()].auto_increment.try_into().ok().filter(|_| are_plain)
    }

    fn private_keys<'s>(&self, state: &'s mut State) -> &'s mut PrivateKeys {
        &mut state.private_keys
    }

    fn progress(&self, state: &State, client: ClientId) -> (usize, u64) {
        match &state.sessions.of(client).activity {
            Activity::Running(_, progress) => (progress.log.calls(), fingerprint(progress)),
            Activity::Ending(_, _, tasks) => (usize::MAX, fingerprint(tasks)),
            _ => (0, 0),
        }
    }

    fn blockers(&self, model: &Innodb, state: &State, waiter: ClientId) -> Option<Vec<ClientId>> {
        footprint::blockers(model, state, waiter)
    }
}

/// Under its lock, a change that wakes or moves no waiter can be seen only by a reader at READ
/// UNCOMMITTED. With no such reader, it does not matter when the change is made.
fn spare_rules(model: &mut Innodb) {
    let has_dirty_readers = Levels::of_program(&model.program, model.level).may_read_uncommitted();
    model.yield_points = YieldPoints { quiet_changes: has_dirty_readers };
    model
        .later
        .iter_mut()
        .for_each(|later| later.yield_points = YieldPoints { quiet_changes: has_dirty_readers });
}

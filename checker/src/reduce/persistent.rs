//! Partial-order reduction by persistent sets (Godefroid, *Partial-Order Methods for the Verification
//! of Concurrent Systems*, 1996).
//!
//! Take a client, add each client whose *future* conflicts with its *next* action, and repeat for those
//! added. Whatever the clients outside the set go on to do commutes with the set's next actions, so
//! any run from here can be reordered to begin with one of these, and still end alike. Trying only
//! them therefore reaches every final state, and final states are all that is judged.
//!
//! A waiting client has no action, but it is added like any other. Its statement contends, which
//! brings in everybody who could wake it or make it a victim. The same covers a search by statement,
//! where an action includes the work of the statements that it wakes.

use simdb_engines::reduce::{Footprint, Footprints, Standing};
use smallvec::SmallVec;

use crate::client::Next;
use crate::schedule::{Action, ActionKind, Actions, Session, Simulation, World};

/// A bit for each client.
type Clients = u64;

pub(crate) struct Independence(Footprints);

impl Independence {
    /// `None` if no two actions can be shown to be independent. That is so with real-time edges, where
    /// the order of any COMMIT and any BEGIN is part of the result.
    pub fn of(simulation: &Simulation) -> Option<Independence> {
        let footprints = Footprints::of(simulation.engine(), &simulation.start().db);
        footprints.filter(|_| !simulation.edges().real_time).map(Independence)
    }

    /// Keeps the actions of the smallest persistent set.
    pub fn narrow(&self, simulation: &Simulation, world: &World, offered: &mut Actions) {
        if offered.len() < 2 || world.is_settling(simulation.script(), offered) {
            return;
        }
        let Some(rivals) = self.rivals(simulation, world) else { return };
        let contains = |set: Clients, action: &Action| set >> action.client.0 & 1 == 1;
        let sets = offered.iter().map(|action| closure(&rivals, 1 << action.client.0));
        let size = |set: &Clients| offered.iter().filter(|action| contains(*set, action)).count();
        if let Some(smallest) = sets.min_by_key(size) {
            offered.retain(|action| contains(smallest, action));
        }
    }

    /// Keeps only the turn of a client whose next action touches nothing, if there is one.
    ///
    /// This is all that is safe while purge may run. Any read view holds purge back, whatever table it
    /// is for, so even clients that share no row can affect each other through it.
    pub fn narrow_to_private(&self, simulation: &Simulation, world: &World, offered: &mut Actions) {
        if offered.len() < 2
            || world.is_settling(simulation.script(), offered)
            || world.has_fault_under_way()
        {
            return;
        }
        let is_private = |action: &&Action| {
            action.kind == ActionKind::Issue
                && !world.uses_clock(simulation, action.client).0
                && self.next_and_future(simulation, world, world.session(action.client)).0
                    == Footprint::default()
        };
        if let Some(&Action { client, .. }) = offered.iter().find(is_private) {
            offered.retain(|action| action.client == client);
        }
    }

    /// For each client, the others whose future conflicts with its next action. `None` while an
    /// injected fault is still to take effect.
    fn rivals(&self, simulation: &Simulation, world: &World) -> Option<SmallVec<[Clients; 16]>> {
        if world.has_fault_under_way() {
            return None;
        }
        let outlooks: SmallVec<[_; 8]> = world
            .sessions
            .iter()
            .map(|session| self.next_and_future(simulation, world, session))
            .collect();
        let clocks: SmallVec<[_; 8]> =
            simulation.script().client_ids().map(|id| world.uses_clock(simulation, id)).collect();
        let rivals = outlooks.iter().enumerate().map(|(client, (next, _))| {
            let others = outlooks.iter().enumerate().filter(|(other, _)| *other != client);
            let conflicting = others.filter(|(other, (_, future))| {
                next.conflicts_with(future) || (clocks[client].0 && clocks[*other].1)
            });
            conflicting.fold(0, |set, (other, _)| set | 1 << other)
        });
        Some(rivals.collect())
    }

    fn next_and_future(
        &self,
        simulation: &Simulation,
        world: &World,
        session: &Session,
    ) -> (Footprint, Footprint) {
        let (engine, client) = (simulation.engine(), &session.client);
        let standing = Standing::new(engine, &world.db, client.origin(), session.sent.is_some());
        let next = match client.next(simulation.script()) {
            Next::Send(_) => self.0.of_step(engine, &standing),
            Next::Rollback => self.0.of_rollback(&standing),
            Next::Skip(_) => Footprint::default(),
            Next::Done => return Default::default(),
        };
        (next, self.0.of_future(engine, &standing, client.earliest_position()))
    }
}

fn closure(rivals: &[Clients], mut set: Clients) -> Clients {
    let mut done = 0;
    while set != done {
        let client = (set & !done).trailing_zeros();
        done |= 1 << client;
        set |= rivals[client as usize];
    }
    set
}

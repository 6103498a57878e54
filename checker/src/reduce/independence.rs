//! What a search knows of its actions' footprints, and how it finds out that it knew too little.
//!
//! A next action is simply tried, which gives its exact footprint. A future is the footprints that have been
//! seen at the client's remaining steps. Those may be too few, and then the search may skip too much. But it
//! cannot do so unnoticed. Take a shortest run from a searched state to an action that was never seen. The
//! actions before it are known, so one of a persistent set's can be moved ahead of them, and the run goes on
//! from a searched state that is nearer the end. There the unknown action either comes as it was, or comes
//! changed. If it comes as it was, go on from there, and it is seen at last. If it comes changed, it is seen with
//! a touch that meets the one that was moved, and that shows the set to have been too small.
//!
//! So a search is repeated until what it has seen would change none of its choices. That last one is
//! complete. Futures stay fixed while one runs, so it visits the same states on any number of threads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32};

use crossbeam_utils::sync::ShardedLock;
use foldhash::HashMap;
use itertools::Itertools;
use simdb_engines::footprint::{Footprint, IdleWait, Thing};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::shared::fingerprint;
use simdb_models::sql::{Control, Statement};

use super::Symmetry;
use super::futures::{Futures, Reach};
use crate::client::Next;
use crate::schedule::{Action, Simulation, World};

const UNPOISONED: &str = "no thread panics while it holds the lock";

pub(crate) struct Independence {
    /// Each move reads it, so threads must not share one count of readers.
    knowledge: ShardedLock<Knowledge>,
    /// Whether a search has filled the futures from random runs.
    pub is_rehearsed: AtomicBool,
    /// A bit for each counter whose keys are private.
    private_keys: u32,
    /// Of those, the ones on whose order an action has depended.
    pub ordered_keys: AtomicU32,
}

struct Knowledge {
    futures: Futures,
    /// The actions that have been tried, by fingerprint.
    seen: HashMap<u64, Seen>,
    /// For each place, the least reach of any action that was learnt there.
    least: HashMap<Place, Arc<Outlook>>,
}

/// Where in a client's work an action comes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    client: ClientId,
    position: u16,
    /// The client sends its step, and does not skip it, roll back, or go on with it.
    sends_step: bool,
}

struct Seen {
    place: Place,
    footprint: Arc<Footprint>,
    outlook: Arc<Outlook>,
    is_learnt: bool,
}

/// How far the futures of others can meet an action, and how far a search has relied on that.
pub(crate) struct Outlook {
    pub(super) reach: Reach,
    /// By `ClientId`: the earliest position at which that client was left out of a set with this action.
    left_out: Box<[AtomicU16]>,
    /// The action only begins to wait for this client, and no action has been seen to depend on that.
    pub(super) idly_awaits: Option<ClientId>,
    /// That of the action itself. A guess has none, nor has a part of an action.
    pub(super) footprint: Option<Arc<Footprint>>,
    /// That of [`Footprint::before_poll`].
    pub before_poll: Option<Arc<Outlook>>,
    /// That of [`Footprint::apart_from_polls`].
    pub apart_from_polls: Option<Arc<Outlook>>,
}

impl Outlook {
    fn new(reach: Reach) -> Outlook {
        let left_out = reach.iter().map(|_| u16::MAX.into()).collect();
        let (idly_awaits, footprint, before_poll, apart_from_polls) = Default::default();
        Outlook { reach, left_out, idly_awaits, footprint, before_poll, apart_from_polls }
    }

    fn of(futures: &Futures, client: ClientId, footprint: &Arc<Footprint>) -> Arc<Outlook> {
        let is_unobserved = |wait: &IdleWait| {
            !wait.unless.into_iter().chain([Thing::waiting()]).any(|it| futures.is_compared(it))
        };
        let of_part = |part: Footprint| Arc::new(Outlook::new(futures.reach(client, &part)));
        Arc::new(Outlook {
            idly_awaits: footprint.idle_wait.filter(is_unobserved).map(|wait| wait.holder),
            footprint: Some(footprint.clone()),
            before_poll: footprint.before_poll().map(of_part),
            apart_from_polls: footprint.apart_from_polls().map(of_part),
            ..Outlook::new(futures.reach(client, footprint))
        })
    }

    pub(super) fn gives_up_lock(&self) -> bool {
        self.footprint.as_ref().is_some_and(|own| own.touches_before_release.is_some())
    }

    pub(super) fn leave_out(&self, client: ClientId, position: u16) {
        // Threads share this, so it is written only when it changes.
        if position < self.left_out[client.index()].load(Relaxed) {
            self.left_out[client.index()].fetch_min(position, Relaxed);
        }
    }

    /// Whether some client was left out that can meet the action, now that this is its outlook.
    fn was_too_short(&self, new: &Outlook) -> bool {
        let parts = [
            (&self.before_poll, &new.before_poll),
            (&self.apart_from_polls, &new.apart_from_polls),
        ];
        let mut parts = parts.into_iter().filter_map(|(old, new)| old.as_ref().zip(new.as_ref()));
        new.reach.iter().zip(&self.left_out).any(|(reach, left_at)| *reach > left_at.load(Relaxed))
            || parts.any(|(old, new)| old.was_too_short(new))
    }
}

impl Place {
    fn of(simulation: &Simulation, world: &World, client: ClientId) -> Place {
        let session = world.sessions.get(client.index());
        let position = session.map_or(0, |session| session.client.origin().position);
        let turn = session.and_then(|session| session.turn(simulation.script()));
        Place { client, position, sends_step: matches!(turn, Some(Next::Send(_))) }
    }
}

impl Independence {
    /// `None` if any action may reach any other. With real-time edges the order of any COMMIT and any BEGIN
    /// is part of the result, a fault ends a session with whatever it holds, and DDL and MySQL's LOCK TABLES
    /// take no notes.
    pub fn of(simulation: &Simulation, symmetry: Option<&Symmetry>) -> Option<Independence> {
        let (program, script) = (simulation.program(), simulation.script());
        let mut statements =
            program.steps.iter().flat_map(|step| program.reachable(step.statement));
        if simulation.edges().real_time
            || simulation.changes_schema
            || script.steps.iter().any(|step| step.fault.is_some())
            || statements.any(|one| matches!(one, Statement::Control(Control::HoldTables(_))))
        {
            return None;
        }
        let leader = |client| symmetry.map_or(client, |symmetry| symmetry.leader(client));
        let leaders = script.client_ids().chain([script.admin()]).map(leader).collect();
        let futures = Futures::new(program.server(), leaders);
        let knowledge = Knowledge { futures, seen: HashMap::default(), least: HashMap::default() };
        Some(Independence {
            knowledge: knowledge.into(),
            is_rehearsed: false.into(),
            private_keys: 0,
            ordered_keys: 0.into(),
        })
    }

    /// For a search in which so many counters are private.
    pub fn with_private_keys(self, counters: usize) -> Independence {
        Independence { private_keys: ((1_u64 << counters) - 1) as u32, ..self }
    }

    /// Takes the action. It fails if that depends on the order of private keys.
    pub fn apply(
        &self,
        simulation: &Simulation,
        world: &mut World,
        action: Action,
    ) -> Result<Arc<Outlook>, Diagnostic> {
        let place = Place::of(simulation, world, action.client);
        let footprint = world.apply_and_note(simulation, action)?;
        if let ordered @ 1.. = footprint.ordered_keys & self.private_keys {
            self.ordered_keys.fetch_or(ordered, Relaxed);
            return Err(Diagnostic::new("the order of generated keys matters"));
        }
        let key = fingerprint(&(place, &footprint));
        let (outlook, footprint) = {
            let knowledge = self.knowledge.read().expect(UNPOISONED);
            if let Some(seen) = knowledge.seen.get(&key) {
                return Ok(seen.outlook.clone());
            }
            let footprint = Arc::new(footprint);
            (Outlook::of(&knowledge.futures, place.client, &footprint), footprint)
        };
        let seen = Seen { place, footprint, outlook, is_learnt: false };
        let mut knowledge = self.knowledge.write().expect(UNPOISONED);
        Ok(knowledge.seen.entry(key).or_insert(seen).outlook.clone())
    }

    /// The best that the outlook of the client's next action is likely to be, without trying it.
    pub fn guess(
        &self,
        simulation: &Simulation,
        world: &World,
        client: ClientId,
    ) -> Option<Arc<Outlook>> {
        let turn = world.session(client).turn(simulation.script());
        if matches!(turn, Some(Next::Skip(_) | Next::Rollback)) {
            return None;
        }
        let place = Place::of(simulation, world, client);
        self.knowledge.read().expect(UNPOISONED).least.get(&place).cloned()
    }

    /// Makes the world equal to those that differ only in an order which no action has been seen to depend on.
    /// Up to the first that does, they all go on alike, so that action will be seen.
    pub fn forget_orders(&self, simulation: &Simulation, world: &mut World) {
        let futures = &self.knowledge.read().expect(UNPOISONED).futures;
        simulation.engine().forget_orders(&mut world.db, &|order| futures.is_compared(order));
    }

    /// Adds what has been seen to the futures. True if a search has skipped what it should have tried.
    pub fn learn(&self) -> bool {
        let Knowledge { futures, seen, least } = &mut *self.knowledge.write().expect(UNPOISONED);
        if seen.values().all(|one| one.is_learnt) {
            return false;
        }
        let new = seen.iter_mut().filter(|(_, one)| !one.is_learnt);
        let (mut has_grown, compared) = (false, futures.compared_count());
        for (_, one) in new.sorted_unstable_by_key(|(key, _)| **key) {
            one.is_learnt = true;
            has_grown |= futures.learn((one.place.client, one.place.position), &one.footprint);
        }
        for one in seen.values().filter(|_| has_grown) {
            futures.join_circles(one.place.client, &one.footprint);
        }
        let mut was_wrong = futures.compared_count() > compared;
        least.clear();
        for one in seen.values_mut() {
            if has_grown {
                let outlook = Outlook::of(futures, one.place.client, &one.footprint);
                was_wrong |= one.outlook.was_too_short(&outlook);
                one.outlook = outlook;
            }
            let own = &one.outlook.reach;
            let known = least.entry(one.place).or_insert_with(|| Outlook::new(own.clone()).into());
            if known.reach.iter().zip(own).any(|(known, own)| own < known) {
                let pairs = known.reach.iter().zip(own);
                *known = Outlook::new(pairs.map(|(known, own)| *known.min(own)).collect()).into();
            }
        }
        was_wrong
    }
}

//! Partial-order reduction by persistent sets (Godefroid, *Partial-Order Methods for the Verification
//! of Concurrent Systems*, 1996), over footprints that the search itself learns.
//!
//! Take a client, add each client whose *future* can meet its *next* action, and repeat for those added.
//! For one that waits, add those who can end its wait. Whatever the clients outside the set go on to do
//! commutes with the set's next actions, so any run from here can be reordered to begin with one of these,
//! and still end alike. Trying only them therefore reaches every final state, and final states are all that
//! is judged. `independence` says where the futures come from.
//!
//! An action that only begins a wait is *put off*: its client counts as waiting, and asks once the lock is free.
//! That spares the search each order of a queue. Were there a cycle of such waits, its clients would never ask.
//! So where nothing else can happen the waits begin after all, a deadlock check finds the cycle, and the search is
//! repeated with no wait put off.
//!
//! Purge is *lazy*. It can always wait, so in any run a purge can be moved back until it comes to an action that it
//! meets. One that meets no next action need not be tried yet.

use std::sync::Arc;

use simdb_engines::footprint::Footprint;
use simdb_models::id::ClientId;
use smallvec::{SmallVec, smallvec};

use super::Outlook;
use crate::schedule::{Action, Actions, Simulation, World};

/// A bit for each client, and one for purge.
type Clients = u128;

const EVERYBODY: Clients = Clients::MAX;

/// By `ClientId`: those of its next actions. A client with none is taken to meet whatever anybody does.
#[derive(Clone)]
pub(crate) struct Outlooks(SmallVec<[SmallVec<[Arc<Outlook>; 1]>; 8]>);

/// A state in which a search has to choose.
#[derive(Clone, Copy)]
pub(crate) struct Choice<'c> {
    pub simulation: &'c Simulation,
    pub world: &'c World,
    pub offered: &'c Actions,
    pub may_purge: bool,
    /// False if a wait can time out, or if a statement's moves are not apart.
    pub may_put_off_waits: bool,
}

impl Outlooks {
    pub fn unknown(world: &World) -> Outlooks {
        Outlooks(smallvec![SmallVec::new(); world.sessions.len() + 1])
    }

    pub fn is_known(&self, client: ClientId) -> bool {
        !self.0[client.index()].is_empty()
    }

    pub fn add(&mut self, client: ClientId, outlook: Arc<Outlook>) {
        self.0[client.index()].push(outlook);
    }

    pub fn forget(&mut self, client: ClientId) {
        self.0[client.index()].clear();
    }

    pub fn has_idle_wait(&self) -> bool {
        self.0.iter().flatten().any(|outlook| outlook.idly_awaits.is_some())
    }

    /// The client has taken its action. Those who awaited it may now have another.
    pub fn pass(&mut self, client: ClientId) {
        let own = std::mem::take(&mut self.0[client.index()]);
        if own.is_empty() || own.iter().any(|outlook| outlook.gives_up_lock()) {
            let awaits = |outlook: &Arc<Outlook>| outlook.idly_awaits == Some(client);
            self.0.iter_mut().filter(|other| other.iter().any(awaits)).for_each(SmallVec::clear);
        }
    }
}

impl Choice<'_> {
    /// Chooses the smallest persistent set, and gives its actions. Purge need never come, so no set begins
    /// with it.
    pub fn take_smallest_set(&self, outlooks: &Outlooks) -> Actions {
        let active = self.active(outlooks);
        let members = |set: Clients| {
            let set = if active == 0 { set } else { set & active };
            self.offered.iter().copied().filter(move |action| set & bit(action.client) != 0)
        };
        let is_first = |action: &&Action| !action.is_purge() && active & bit(action.client) != 0;
        let clients = self.offered.iter().filter(is_first);
        let sets = clients.map(|action| self.closure(outlooks, action.client, 0));
        let smallest = sets.min_by_key(|set| members(*set).count()).unwrap_or(EVERYBODY);
        let mut chosen: Actions = members(smallest).collect();
        if chosen.len() < self.offered.len() {
            self.rely_on(outlooks, smallest);
        }
        if chosen.iter().any(|action| action.is_purge()) {
            let mut is_due = self.due_purges(outlooks).into_iter();
            chosen.retain(|action| !action.is_purge() || is_due.next().unwrap_or(true));
        }
        chosen
    }

    /// For each purge on offer, whether it changes locks, or meets a next action or another purge that is due. It is
    /// empty if some action has not been tried.
    fn due_purges(&self, outlooks: &Outlooks) -> SmallVec<[bool; 8]> {
        let footprints = |client: ClientId| {
            outlooks.0[client.index()].iter().filter_map(|outlook| outlook.footprint.as_deref())
        };
        let script = self.simulation.script();
        let purges: SmallVec<[&Footprint; 8]> = footprints(script.admin()).collect();
        if !self.offered.iter().all(|action| outlooks.is_known(action.client)) {
            return SmallVec::new();
        }
        let mut is_due: SmallVec<[bool; 8]> =
            purges.iter().map(|purge| !purge.only_removes_records).collect();
        let mut unmatched: SmallVec<[&Footprint; 16]> =
            script.client_ids().flat_map(footprints).collect();
        unmatched.extend(purges.iter().copied().filter(|purge| !purge.only_removes_records));
        while let Some(next) = unmatched.pop() {
            for (purge, is_due) in purges.iter().zip(&mut is_due) {
                if !*is_due && next.meets_removal(purge) {
                    *is_due = true;
                    unmatched.push(purge);
                }
            }
        }
        is_due
    }

    /// Whether the client's actions are a persistent set by themselves.
    pub fn is_alone(&self, outlooks: &Outlooks, client: ClientId) -> bool {
        self.set_of_one(outlooks, client).is_some()
    }

    /// Chooses them if they are.
    pub fn take_alone(&self, outlooks: &Outlooks, client: ClientId) -> bool {
        self.set_of_one(outlooks, client).inspect(|set| self.rely_on(outlooks, *set)).is_some()
    }

    /// The same for one action of the client's, or a part of one.
    pub fn take_alone_with(&self, client: ClientId, outlook: &Arc<Outlook>) -> bool {
        let mut outlooks = Outlooks::unknown(self.world);
        outlooks.add(client, outlook.clone());
        self.take_alone(&outlooks, client)
    }

    /// It may also have clients that wait.
    fn set_of_one(&self, outlooks: &Outlooks, client: ClientId) -> Option<Clients> {
        let active = Some(self.active(outlooks)).filter(|active| active & bit(client) != 0)?;
        let others = active & !bit(client);
        Some(self.closure(outlooks, client, others)).filter(|set| set & others == 0)
    }

    /// Those who have an action that is not put off.
    fn active(&self, outlooks: &Outlooks) -> Clients {
        let clients = self.offered.iter().map(|action| action.client);
        let active = clients.filter(|client| self.put_off_for(outlooks, *client).is_none());
        active.fold(0, |set, client| set | bit(client))
    }

    /// The holder that the client would wait for, if its action is put off.
    fn put_off_for(&self, outlooks: &Outlooks, client: ClientId) -> Option<ClientId> {
        let [only] = &outlooks.0[client.index()][..] else { return None };
        let is_timed = || self.world.uses_clock(self.simulation, client).0;
        only.idly_awaits.filter(|_| self.may_put_off_waits && !is_timed())
    }

    /// Notes who is left out, so that a search is repeated if one of them turns out to belong in the set.
    fn rely_on(&self, outlooks: &Outlooks, set: Clients) {
        let script = self.simulation.script();
        let sessions = self.world.sessions.iter().filter(|session| !session.is_done(script));
        let clients = sessions.map(|one| (one.client.id, one.client.earliest_position()));
        let purge = self.may_purge.then_some((script.admin(), 0));
        for (outsider, position) in clients.chain(purge).filter(|(id, _)| set & bit(*id) == 0) {
            let members = script.client_ids().filter(|id| set & bit(*id) != 0);
            let relied_on = members.flat_map(|id| &outlooks.0[id.index()]);
            relied_on.for_each(|outlook| outlook.leave_out(outsider, position));
        }
    }

    /// It stops short once the set has one of the `unwanted`.
    fn closure(&self, outlooks: &Outlooks, first: ClientId, unwanted: Clients) -> Clients {
        let (mut set, mut done) = (bit(first), 0);
        while set != done && set != EVERYBODY && set & unwanted == 0 {
            let client = ClientId((set & !done).trailing_zeros() as u8);
            done |= bit(client);
            set |= self.rivals(outlooks, client);
        }
        set
    }

    /// Those who must be in any set that has this client.
    fn rivals(&self, outlooks: &Outlooks, client: ClientId) -> Clients {
        let Choice { simulation, world, .. } = *self;
        let (engine, script) = (simulation.engine(), simulation.script());
        if let Some(holder) = self.put_off_for(outlooks, client) {
            return bit(holder);
        }
        let mut rivals = 0;
        if engine.waiting(&world.db, client).is_some() {
            let Some(blockers) = engine.blockers(&world.db, client) else { return EVERYBODY };
            rivals = blockers.into_iter().fold(0, |set, blocker| set | bit(blocker));
        }
        if self.offered.iter().all(|action| action.client != client) {
            return rivals;
        }
        let own = &outlooks.0[client.index()];
        let reach = |other: ClientId| own.iter().map(|outlook| outlook.reach[other.index()]).max();
        // Any client may be the one that lets purge go ahead, by a commit or by the end of its view.
        if own.is_empty() || (self.may_purge && reach(script.admin()) > Some(0)) {
            return EVERYBODY;
        }
        let uses_clock = world.uses_clock(simulation, client).0;
        for session in world.sessions.iter().filter(|session| !session.is_done(script)) {
            let other = session.client.id;
            if reach(other) > Some(session.client.earliest_position())
                || (uses_clock && world.uses_clock(simulation, other).1)
            {
                rivals |= bit(other);
            }
        }
        rivals
    }
}

fn bit(client: ClientId) -> Clients {
    1 << client.0
}

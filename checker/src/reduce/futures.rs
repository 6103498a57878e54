//! What each client has been seen to touch, and at which of its steps.
//!
//! It answers one question about a footprint: up to which step can each other client still do something
//! that meets it? A touch that was made under a lock cannot meet one whose client holds that lock too, so
//! work under a lock that shuts out all rivals meets nothing (Lipton, *Reduction*, 1975).
//!
//! Say that b has been seen to update row 1 at position 2. Then a's update of that row has *reach* 3 for b: it
//! meets b's future until b has come to position 3, and from then on it can go first with no choice.

use foldhash::{HashMap, HashSet};
use simdb_engines::footprint::{Footprint, Guard, RowSearch, Thing, Touch, Use, View};
use simdb_models::id::{ClientId, TableId};
use simdb_models::profile::Server;
use simdb_models::shared::fingerprint;
use simdb_models::value::Row;
use smallvec::{SmallVec, smallvec};

/// Past so many sightings of one kind in one table or index, the next are taken for all of it. Otherwise
/// two statements that each go through a large table would be compared row against row.
const MOST_ON_A_SHELF: usize = 512;

/// By `ClientId`, with purge last: one more than the last position at which that client can meet a footprint.
pub(super) type Reach = SmallVec<[u16; 16]>;

pub(super) struct Futures {
    server: Server,
    /// By `ClientId`: the first of the clients that run the same steps. A search tries only some of the ways
    /// to name those, so what one of them does is taken to be done by each.
    leaders: Vec<ClientId>,
    /// By `ClientId`: one number for all the clients that meet, directly or through others.
    circles: Vec<ClientId>,
    shelves: HashMap<Shelf, Vec<Sighting>>,
    /// The searches that are made in each snapshot.
    searches: HashMap<View, Vec<RowSearch>>,
    /// The orders on which some move depends.
    compared: HashSet<Thing>,
    /// The reach of a touch that meets all others.
    busy: Reach,
    known: HashSet<u64>,
    /// Without any, circles do not matter.
    has_local_things: bool,
}

/// One touch, made by one client at one step under these locks.
#[derive(Hash)]
struct Sighting {
    touch: Touch,
    client: ClientId,
    position: u16,
    guards: Vec<Guard>,
}

/// Sightings of one kind, in one place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shelf {
    Uses(Thing),
    Opens(View),
    ReadsCommitted(TableId),
    Commits(TableId),
    Peeks(TableId),
    Changes(TableId),
    Spans(u16),
    Enters(u16),
    Everything,
}

impl Shelf {
    fn local_thing(self) -> Option<Thing> {
        match self {
            Shelf::Uses(thing) if thing.is_local => Some(thing),
            _ => None,
        }
    }

    fn of(touch: &Touch) -> Option<Shelf> {
        Some(match touch {
            Touch::Uses(_, Use::Compares) | Touch::ReadsAt(..) | Touch::Lasts => return None,
            Touch::Uses(thing, _) => Shelf::Uses(*thing),
            Touch::Opens(view) => Shelf::Opens(*view),
            Touch::ReadsCommitted(search) => Shelf::ReadsCommitted(search.table),
            Touch::Commits(table, _) => Shelf::Commits(*table),
            Touch::Peeks(search) => Shelf::Peeks(search.table),
            Touch::Changes(table, _) => Shelf::Changes(*table),
            Touch::Spans(span) => Shelf::Spans(span.index),
            Touch::Enters(span) => Shelf::Enters(span.index),
            Touch::Everything => Shelf::Everything,
        })
    }
}

impl Futures {
    /// `leaders` has the admin too, in whose name purge acts.
    pub fn new(server: Server, leaders: Vec<ClientId>) -> Futures {
        Futures {
            server,
            busy: smallvec![0; leaders.len()],
            circles: leaders.clone(),
            leaders,
            shelves: HashMap::default(),
            searches: HashMap::default(),
            compared: HashSet::default(),
            known: HashSet::default(),
            has_local_things: false,
        }
    }

    /// Takes in a move of this client at this position, and says whether any of it was new.
    pub fn learn(&mut self, (client, position): (ClientId, u16), footprint: &Footprint) -> bool {
        let (before, purge) = (self.known.len(), self.leaders[self.leaders.len() - 1]);
        for (touch, guards) in footprint.guarded_touches() {
            let (client, guards) = (self.leaders[client.index()], self.lasting(guards));
            self.add(Sighting { touch: self.renamed(touch), client, position, guards });
        }
        for touch in footprint.left_to_purge.iter().cloned() {
            self.add(Sighting { touch, client: purge, position: 0, guards: Vec::new() });
        }
        self.known.len() > before
    }

    fn add(&mut self, mut sighting: Sighting) {
        let shelf = Shelf::of(&sighting.touch);
        self.has_local_things |= shelf.and_then(Shelf::local_thing).is_some();
        let count = match sighting.touch {
            Touch::ReadsAt(view, _) => self.searches.get(&view).map(Vec::len),
            _ => shelf.and_then(|shelf| self.shelves.get(&shelf)).map(Vec::len),
        };
        let is_known = self.known.contains(&fingerprint(&sighting));
        if !is_known && count >= Some(MOST_ON_A_SHELF) {
            (sighting.touch, sighting.guards) = (sighting.touch.widened(), Vec::new());
        }
        if !self.known.insert(fingerprint(&sighting)) {
            return;
        }
        match (shelf, sighting.touch) {
            (Some(shelf), touch) => {
                let busy = &mut self.busy[sighting.client.index()];
                *busy = (*busy).max(sighting.position + 1);
                self.shelves.entry(shelf).or_default().push(Sighting { touch, ..sighting });
            }
            (None, Touch::ReadsAt(view, search)) => {
                let searches = self.searches.entry(view).or_default();
                searches.extend((!searches.contains(&search)).then_some(search));
            }
            (None, Touch::Uses(order, _)) => _ = self.compared.insert(order),
            (None, _) => {}
        }
    }

    /// Of a move of this client.
    pub fn reach(&self, client: ClientId, footprint: &Footprint) -> Reach {
        let mut reach: Reach = smallvec![0; self.leaders.len()];
        if !self.has_twin(client) {
            // Nothing raises this, so its own sightings are never compared.
            reach[client.index()] = u16::MAX;
        }
        for (touch, guards) in footprint.guarded_touches().filter(|(one, _)| !one.is_hindsight()) {
            let guards = &self.lasting(guards);
            let mut comparison = Comparison { futures: self, client, guards, reach: &mut reach };
            comparison.of(&self.renamed(touch));
        }
        self.leaders.iter().map(|leader| reach[leader.index()]).collect()
    }

    /// Puts the client into one circle with all those whom this move of its own can meet.
    pub fn join_circles(&mut self, client: ClientId, footprint: &Footprint) {
        let (own, clients) = (self.circles[client.index()], self.circles.len() - 1);
        if !self.has_local_things || self.circles[..clients].iter().all(|it| *it == own) {
            return;
        }
        let met = self.reach(client, footprint).into_iter().zip(self.circles.clone());
        for (_, other) in met.filter(|(reach, _)| *reach > 0) {
            self.circles.iter_mut().filter(|circle| **circle == other).for_each(|it| *it = own);
        }
    }

    /// Whether some move depends on this order.
    pub fn is_compared(&self, order: Thing) -> bool {
        self.compared.contains(&order)
    }

    pub fn compared_count(&self) -> usize {
        self.compared.len()
    }

    fn has_twin(&self, client: ClientId) -> bool {
        let leader = self.leaders[client.index()];
        self.leaders.iter().filter(|other| **other == leader).nth(1).is_some()
    }

    fn renamed(&self, touch: &Touch) -> Touch {
        let mut touch = touch.clone();
        match &mut touch {
            Touch::Uses(Thing { named_after: Some(client), .. }, _)
            | Touch::Opens(View { client, .. })
            | Touch::ReadsAt(View { client, .. }, _) => *client = self.leaders[client.index()],
            _ => {}
        }
        touch
    }

    /// The locks that keep their names when twins trade places.
    fn lasting(&self, guards: &[Guard]) -> Vec<Guard> {
        let lasts = |guard: &&Guard| guard.thing.named_after.is_none_or(|by| !self.has_twin(by));
        guards.iter().filter(lasts).copied().collect()
    }
}

/// Raises a reach by the sightings that one touch meets.
struct Comparison<'c> {
    futures: &'c Futures,
    client: ClientId,
    guards: &'c [Guard],
    reach: &'c mut Reach,
}

impl Comparison<'_> {
    fn of(&mut self, touch: &Touch) {
        let futures = self.futures;
        self.with(Shelf::Everything, |_| true);
        match touch {
            Touch::Uses(thing, how) => {
                let is_compared = futures.compared.contains(thing);
                self.with(Shelf::Uses(*thing), |other| {
                    matches!(other, Touch::Uses(_, other) if how.meets(*other, is_compared))
                });
            }
            Touch::Opens(view) => {
                for search in futures.searches.get(view).into_iter().flatten() {
                    self.with_writes(Shelf::Commits(search.table), search);
                }
            }
            Touch::ReadsCommitted(search) => self.with_writes(Shelf::Commits(search.table), search),
            Touch::Peeks(search) => self.with_writes(Shelf::Changes(search.table), search),
            Touch::Changes(table, row) => self.with_searches(Shelf::Peeks(*table), row.as_ref()),
            Touch::Commits(table, row) => {
                self.with_searches(Shelf::ReadsCommitted(*table), row.as_ref());
                let notices = |search: &RowSearch| {
                    search.table == *table && search.notices(futures.server, row.as_ref())
                };
                for (view, searches) in &futures.searches {
                    self.with(Shelf::Opens(*view), |_| searches.iter().any(notices));
                }
            }
            Touch::Spans(span) | Touch::Enters(span) => {
                let is_span = matches!(touch, Touch::Spans(_));
                let shelf = if is_span { Shelf::Enters } else { Shelf::Spans };
                self.with(shelf(span.index), |other| {
                    matches!(other, Touch::Spans(other) | Touch::Enters(other) if span.overlaps(other))
                });
            }
            Touch::Everything => {
                let pairs = self.reach.iter_mut().zip(&futures.busy);
                pairs.for_each(|(own, busy)| *own = (*own).max(*busy));
            }
            Touch::ReadsAt(..) | Touch::Lasts => {}
        }
    }

    fn with_writes(&mut self, shelf: Shelf, search: &RowSearch) {
        let server = self.futures.server;
        self.with(shelf, |write| {
            matches!(write, Touch::Commits(_, row) | Touch::Changes(_, row) if search.notices(server, row.as_ref()))
        });
    }

    fn with_searches(&mut self, shelf: Shelf, row: Option<&Row>) {
        let server = self.futures.server;
        self.with(shelf, |read| {
            matches!(read, Touch::ReadsCommitted(search) | Touch::Peeks(search) if search.notices(server, row))
        });
    }

    fn with(&mut self, shelf: Shelf, meets: impl Fn(&Touch) -> bool) {
        let is_local = shelf.local_thing().is_some_and(|thing| !self.futures.is_compared(thing));
        for other in self.futures.shelves.get(&shelf).into_iter().flatten() {
            let is_shut_out = |theirs: &Guard| self.guards.iter().any(|own| own.excludes(*theirs));
            let reach = self.reach[other.client.index()];
            let circle = |client: ClientId| self.futures.circles[client.index()];
            if reach <= other.position
                && (!is_local || circle(self.client) == circle(other.client))
                && !other.guards.iter().any(is_shut_out)
                && meets(&other.touch)
            {
                self.reach[other.client.index()] = other.position + 1;
            }
        }
    }
}

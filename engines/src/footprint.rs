//! What one move has touched of the state that clients share.
//!
//! An engine takes notes as it works: this row, in that mode; these keys; the rows that pass that test.
//! The notes keep one promise. *If two clients move one after the other, and no touch of one move meets a
//! touch of the other, then they could have moved in the other order, with the same touches, and nobody
//! could ever tell.* So a move must note what it looked for even where it found nothing, and one that takes
//! away another's next action must meet that client's earlier touches.
//!
//! [`Use::Recalls`] alone is one-sided: its move can always go earlier, though not always later.
//!
//! Two kinds of touch matter only in hindsight, and whoever compares footprints must know of the later one:
//!
//! | now | later | what then matters |
//! | --- | --- | --- |
//! | [`Touch::Opens`] a snapshot | [`Touch::ReadsAt`] it | its order against the commits of those rows |
//! | [`Use::Joins`] an order | [`Use::Compares`] places in it | the order of all who join |

mod notes;

use std::cmp::Ordering;
use std::hash::Hash;

use simdb_models::history::Predicate;
use simdb_models::id::{ClientId, TableId};
use simdb_models::profile::Server;
use simdb_models::shared::fingerprint;
use simdb_models::value::{Collation, Row, Value};
use smallvec::SmallVec;

pub(crate) use self::notes::Notes;
use crate::exec::evaluate_row;

/// The most locks that are listed as a move's guards. Leaving one out can only add conflicts.
pub(crate) const MOST_GUARDS: usize = 16;

/// The touches of one move.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Footprint {
    /// In the order in which they were made.
    pub touches: Vec<Touch>,
    /// Locks that the client held as the move began, and then those that it took.
    pub guards: Vec<Guard>,
    /// For each that it took, how many of the touches came before that.
    pub touches_before_guards: Vec<usize>,
    /// How many of the touches came before it gave up a lock. `None` if it gave up none.
    pub touches_before_release: Option<usize>,
    /// What purge will touch when it removes the delete marks that this move has set.
    pub left_to_purge: Vec<Touch>,
    /// A bit for each counter on the order of whose [private keys](crate::keys) the move depends.
    pub ordered_keys: u32,
    /// The wait that the move begins, if it does nothing else.
    pub idle_wait: Option<IdleWait>,
    /// It is a purge that passes no lock on and widens no locked gap. So it wakes nobody, and adds nothing to another purge.
    pub only_removes_records: bool,
}

/// A wait for a lock that another client has to itself. Unless some move compares [`Thing::waiting`], the waiter
/// might as well ask once that client has given up a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IdleWait {
    /// The client that has the lock.
    pub holder: ClientId,
    /// A further thing that no move may compare.
    pub unless: Option<Thing>,
}

/// One way of reaching another client, or of being reached.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Touch {
    /// It uses a lock, a counter, a queue or the like.
    Uses(Thing, Use),
    /// It takes a snapshot.
    Opens(View),
    /// It searches a snapshot that was taken before.
    ReadsAt(View, RowSearch),
    /// It searches what is committed now.
    ReadsCommitted(RowSearch),
    /// It commits a write from or to these values. `None` stands for any.
    Commits(TableId, Option<Row>),
    /// It searches the newest versions, committed or not.
    Peeks(RowSearch),
    /// It makes, takes back or commits such a write.
    Changes(TableId, Option<Row>),
    /// It depends on which records lie in a stretch of an index, or keeps new ones out of it.
    Spans(KeySpan),
    /// It puts a record into an index, or takes one out.
    Enters(KeySpan),
    /// It does something that a failure of its statement would not undo. That meets nothing.
    Lasts,
    /// It may meet any touch at all.
    Everything,
}

/// Names a piece of an engine's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thing {
    name: u64,
    /// The client after which it is named, if any. It is kept apart, so that clients can be renamed.
    pub named_after: Option<ClientId>,
    /// Its uses meet only among clients that also meet in other ways, directly or through others, unless some
    /// move compares it.
    pub is_local: bool,
}

/// How a [`Thing`] is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    /// It commutes with its like, as shared locks and reads do.
    Shared,
    /// It commutes with its like too, but not with `Shared`, as increments do.
    Additive,
    /// It commutes with nothing.
    Exclusive,
    /// It asks for a lock that it will not wait for.
    Tries,
    /// It writes under a lock that turns away every `Tries`, before and after.
    Rewrites,
    /// It looks at a flag that others may set, and then fails its statement at once. Within one statement,
    /// that failure is the same wherever it comes.
    Polls,
    /// It looks at such a flag, and goes on.
    Watches,
    /// It finds done what it would otherwise have done exclusively, and nobody can undo that. So it can go ahead
    /// of anything, but whoever did it cannot be put after it.
    Recalls,
    /// It takes the next place in an order. That commutes with its like unless somebody `Compares`.
    Joins,
    /// It depends on places that were taken before.
    Compares,
}

/// A lock that is held. Two clients cannot hold one thing at once if either holds it exclusively.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    /// What is locked.
    pub thing: Thing,
    /// False for a shared lock.
    pub is_exclusive: bool,
}

/// Names the snapshots of one step, or the one of the transaction that began there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The client that takes them.
    pub client: ClientId,
    /// The step's position among the client's own.
    pub position: u16,
}

/// The rows of a table that can make a difference to one search.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowSearch {
    /// The table that is searched.
    pub table: TableId,
    /// `None` if any row can.
    pub predicate: Option<Predicate>,
}

/// A stretch of an index, with both its ends. An end is a prefix of keys, so an empty one is open.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeySpan {
    /// Tells the index from all others.
    pub index: u16,
    pub(crate) low: Row,
    pub(crate) high: Row,
    /// For each part of the key, its collation and whether it descends.
    pub(crate) parts: SmallVec<[(Collation, bool); 4]>,
}

impl Footprint {
    /// Each touch, with the locks under which it was made.
    pub fn guarded_touches(&self) -> impl Iterator<Item = (&Touch, &[Guard])> {
        let guards = |at| match self.touches_before_release {
            Some(count) if at >= count => &[][..],
            _ => {
                let still_to_take = self.touches_before_guards.iter().filter(|count| at < **count);
                &self.guards[..self.guards.len() - still_to_take.count()]
            }
        };
        self.touches.iter().enumerate().map(move |(at, touch)| (touch, guards(at)))
    }

    /// Whether it commutes with whatever any client could do.
    pub fn is_inert(&self) -> bool {
        self.touches.iter().all(|touch| touch.is_hindsight() || *touch == Touch::Lasts)
    }

    /// Whether it meets a move that [only removes records](Footprint::only_removes_records).
    pub fn meets_removal(&self, removal: &Footprint) -> bool {
        let meet = |own: &Touch, other: &Touch| match (own, other) {
            (Touch::Uses(own, how), Touch::Uses(other, other_how)) => {
                own == other && other_how.meets(*how, true)
            }
            (Touch::Spans(own), Touch::Enters(other)) => {
                own.index == other.index && own.overlaps(other)
            }
            _ => *own == Touch::Everything,
        };
        self.touches.iter().any(|own| removal.touches.iter().any(|other| meet(own, other)))
    }

    /// Its touches up to the first poll, without those that only watch. `None` if it makes no poll, or if
    /// something [`Touch::Lasts`] before that.
    pub fn before_poll(&self) -> Option<Footprint> {
        let is_poll = |touch: &Touch| matches!(touch, Touch::Uses(_, Use::Polls));
        Footprint::of_undone(&self.touches[..self.touches.iter().position(is_poll)?])
    }

    /// Its other touches, if it polls or watches and nothing of it lasts.
    pub fn apart_from_polls(&self) -> Option<Footprint> {
        Footprint::of_undone(&self.touches).filter(|rest| rest.touches.len() < self.touches.len())
    }

    fn of_undone(touches: &[Touch]) -> Option<Footprint> {
        let is_other = |touch: &&Touch| !matches!(touch, Touch::Uses(_, Use::Polls | Use::Watches));
        let others = || touches.iter().filter(is_other).cloned().collect();
        (!touches.contains(&Touch::Lasts))
            .then(|| Footprint { touches: others(), ..Footprint::default() })
    }
}

impl Touch {
    /// Whether it only tells that an earlier touch mattered.
    pub fn is_hindsight(&self) -> bool {
        matches!(self, Touch::ReadsAt(..) | Touch::Uses(_, Use::Compares))
    }

    /// The touch of its kind that meets all that any in its table or index does.
    pub fn widened(&self) -> Touch {
        let any_row = |search: &RowSearch| RowSearch { table: search.table, predicate: None };
        let any_key =
            |span: &KeySpan| KeySpan { low: Row::default(), high: Row::default(), ..span.clone() };
        match self {
            Touch::ReadsAt(view, search) => Touch::ReadsAt(*view, any_row(search)),
            Touch::ReadsCommitted(search) => Touch::ReadsCommitted(any_row(search)),
            Touch::Peeks(search) => Touch::Peeks(any_row(search)),
            Touch::Commits(table, _) => Touch::Commits(*table, None),
            Touch::Changes(table, _) => Touch::Changes(*table, None),
            Touch::Spans(span) => Touch::Spans(any_key(span)),
            Touch::Enters(span) => Touch::Enters(any_key(span)),
            Touch::Uses(..) | Touch::Opens(_) | Touch::Lasts | Touch::Everything => self.clone(),
        }
    }
}

impl Thing {
    /// Who has begun to wait, and when. A deadlock depends on that.
    pub fn waiting() -> Thing {
        Thing::new("waiting")
    }

    pub(crate) fn new(name: impl Hash) -> Thing {
        Thing { name: fingerprint(&name), named_after: None, is_local: false }
    }

    pub(crate) fn local(name: impl Hash) -> Thing {
        Thing { is_local: true, ..Thing::new(name) }
    }

    /// One of which each client has its own.
    pub(crate) fn of(client: ClientId, name: impl Hash) -> Thing {
        Thing { named_after: Some(client), ..Thing::new(name) }
    }
}

impl Use {
    /// Whether this use cannot go ahead of the `other` use of its thing. `is_compared` if anybody ever
    /// `Compares` it.
    pub fn meets(self, other: Use, is_compared: bool) -> bool {
        use Use::{Additive, Compares, Joins, Polls, Recalls, Rewrites, Shared, Tries, Watches};
        match (self, other) {
            (Compares | Recalls, _) | (_, Compares) => false,
            (Joins, Joins) => is_compared,
            (Polls | Watches, Polls | Watches | Recalls) => false,
            (Shared, Shared) | (Additive, Additive) | (Tries, Rewrites) | (Rewrites, Tries) => {
                false
            }
            _ => true,
        }
    }
}

impl Guard {
    /// Whether two clients cannot hold the two at once.
    pub fn excludes(self, other: Guard) -> bool {
        self.thing == other.thing && (self.is_exclusive || other.is_exclusive)
    }
}

impl RowSearch {
    /// A search for one key, by a test from [`crate::plan::key_test`]. That finds no NULL, as an index can.
    pub(crate) fn for_key(table: TableId, predicate: Predicate) -> RowSearch {
        let has_null = predicate.arguments.iter().any(Value::is_null);
        RowSearch { table, predicate: (!has_null).then_some(predicate) }
    }

    /// Whether such a row of its table passes the test, or makes it fail.
    pub fn notices(&self, server: Server, row: Option<&Row>) -> bool {
        let (Some(Predicate { test, arguments }), Some(row)) = (&self.predicate, row) else {
            return true;
        };
        let mut passes = true;
        for condition in &test.conditions {
            let Ok(value) = evaluate_row(server, condition, row, arguments) else { return true };
            passes &= value.truth() == Some(true);
        }
        passes
    }
}

impl KeySpan {
    /// Whether two stretches of one index share a key.
    pub fn overlaps(&self, other: &KeySpan) -> bool {
        self.compare(&self.low, &other.high).is_le() && self.compare(&other.low, &self.high).is_le()
    }

    /// As far as the shorter key goes.
    fn compare(&self, left: &[Value], right: &[Value]) -> Ordering {
        let mut parts = self.parts.iter().zip(left.iter().zip(right));
        let differing = parts.find_map(|(&(collation, descends), (left, right))| {
            let order = left.compare(right, collation);
            order.is_ne().then(|| if descends { order.reverse() } else { order })
        });
        differing.unwrap_or(Ordering::Equal)
    }
}

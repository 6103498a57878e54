//! What a storage engine must offer to be searched.
//!
//! A server is a state machine with no clock and no threads. A client submits a request, which only
//! notes it. The server then lists the [`Move`]s that it could make next, and whoever drives it picks
//! one. Every race of the real server is a choice between moves.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use simdb_models::condition::{Need, Statistics};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::event::Events;
use simdb_models::history::History;
use simdb_models::id::{CatalogId, ClientId, TableId, TxnId};
use simdb_models::inspection::Inspection;
use simdb_models::program::Program;
use simdb_models::protocol::{Reply, Request};
use simdb_models::target::Level;
use simdb_models::value::Row;
use smallvec::SmallVec;

use crate::assumption::{AssumedPath, Assumption};

/// Where other clients may run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Granularity {
    /// Wherever a real server lets them. Any waiter in a cycle may be a deadlock's victim.
    #[default]
    Row,
    /// Only when the server has settled, so that each waiter has made its deadlock check.
    Statement,
}

/// One thing that the server does for one client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Move {
    /// The client whose session acts.
    pub client: ClientId,
    /// Which of the session's possible moves it is.
    pub kind: MoveKind,
}

/// Tells apart the things that can happen to one client next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MoveKind {
    /// The session goes on with its request.
    Run,
    /// PostgreSQL: the waiter's `deadlock_timeout` runs out, and it looks for a cycle of waits.
    CheckForDeadlock,
    /// InnoDB: the session goes on, but purge has got to the record that it stands on first.
    RunAfterPurge,
    /// MySQL: the session goes on to draw an AUTO_INCREMENT value, but somebody has opened the table first.
    RunAfterOpen,
    /// PostgreSQL: the session goes on, but finds no room for a new version on the old one's page.
    RunOnFullPage,
    /// The session's wait runs into its time limit, or into the server's if it has set none.
    /// No server lists it among its moves: any waiter can make it, and the driver says when.
    TimeOut,
    /// InnoDB: purge removes the delete mark that has this place among those that it may remove. It
    /// is no session's work, so the move's client is the admin.
    Purge(u16),
}

/// A schema change that gives up within this time holds others up only briefly, and is no stall. The tools for
/// migrations set limits of seconds; one of an hour is meant for the work, and protects nobody.
pub(crate) const BRIEF_WAIT: Duration = Duration::from_secs(60);

/// A session's wait for a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// How long it may last, if the session or the server limits that.
    pub limit: Option<Duration>,
    /// Whether the scenario has set a limit. A search then lets the wait time out unasked.
    pub is_limited_by_scenario: bool,
    /// It would go on but for a schema change that waits ahead of it in a queue.
    pub is_stalled: bool,
}

/// The moves that a server can make next, sorted by client.
pub type Moves = SmallVec<[Move; 8]>;

/// How far one move takes a statement that does not have to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// To the next point where another client could run.
    OneStep,
    /// As far as so many moves of one step, as long as its statement is at work. A statement is replayed
    /// for each move, so this is how a long one gets through in linear time.
    Steps(u16),
    /// To the first such point at which the server has a move for another client.
    WhileAlone,
    /// To its end.
    Unbroken,
}

impl Pace {
    /// Whether a move ends at a point where other clients could run.
    pub(crate) fn yields(self, another_can_move: impl FnOnce() -> bool) -> bool {
        match self {
            Pace::OneStep | Pace::Steps(_) => true,
            Pace::WhileAlone => another_can_move(),
            Pace::Unbroken => false,
        }
    }

    /// Counts off one of a statement's steps, if more than this one are left.
    pub(crate) fn strides_on(&mut self) -> bool {
        let Pace::Steps(left @ 2..) = self else { return false };
        *left -= 1;
        true
    }
}

/// The part of a server that no statement changes: the program, its plans and the default level.
pub(crate) trait Mechanism: Sized {
    /// Everything else. Two states that will behave alike should be equal.
    type State: Clone + Debug + Eq + Hash;

    /// Plans every statement as the server does right after the setup, and refuses those that cannot
    /// be modelled.
    fn new(program: Arc<Program>, level: Level) -> Result<Self, Diagnostic>;

    /// The same server under each set of plans that it may choose for tables of these `kinds`, with
    /// what that needs, the least demanding first. No two behave alike. The plans of `self` are among
    /// them, as `None`, if `kinds` has [`Statistics::Fresh`].
    ///
    /// `start` is what the setup left.
    fn plannings(
        &self,
        start: &Self::State,
        kinds: &[Statistics],
    ) -> Vec<Option<(Self, Vec<Need>)>>;

    /// Whether [`Mechanism::purges`] may ever list one.
    fn may_purge(&self) -> bool;

    /// How each step reaches each of its tables.
    fn assumed_paths(&self) -> Vec<AssumedPath>;

    /// What every result rests on besides the access paths.
    fn assumptions(&self) -> Vec<Assumption>;

    /// Empty tables, an idle session for each client and for the admin, and a history that keeps nothing.
    fn empty(&self) -> Self::State;

    /// Makes what the setup wrote the initial state, and starts this history.
    fn finish_setup(&self, state: &mut Self::State, history: History);

    /// Notes the request of a client that has none under way. Nothing happens until its first move.
    fn submit(&self, state: &mut Self::State, request: Request);

    /// The request of a statement that has yet to end.
    fn request_mut<'s>(
        &self,
        state: &'s mut Self::State,
        client: ClientId,
    ) -> Option<&'s mut Request>;

    /// Sorted. Empty when the server has settled: each request has its reply or waits for a lock.
    fn moves(&self, state: &Self::State, granularity: Granularity) -> Moves;

    /// What purge may do now, though it never has to.
    fn purges(&self, state: &Self::State) -> Moves;

    /// `None` unless the client's request waits for a lock.
    fn waiting(&self, state: &Self::State, client: ClientId) -> Option<Waiting>;

    /// Makes one of the moves that [`Mechanism::moves`] lists, or lets a waiter time out.
    fn advance(&self, state: &mut Self::State, next: Move, pace: Pace, events: &mut Events);

    /// Gives the reply if the request has ended, and leaves the session free for the next.
    fn take_reply(&self, state: &mut Self::State, client: ClientId) -> Option<Reply>;

    /// The client's open transaction, if it has one.
    fn transaction(&self, state: &Self::State, client: ClientId) -> Option<TxnId>;

    /// Drops the client's request, rolls back its transaction, and gives it a fresh session.
    fn disconnect(&self, state: &mut Self::State, client: ClientId, events: &mut Events);

    /// What a restart does once every client is disconnected: committed rows stay, counters may skip.
    fn restart(&self, state: &mut Self::State);

    /// The catalog that a new transaction would see.
    fn catalog(&self, _state: &Self::State) -> CatalogId {
        CatalogId::default()
    }

    /// The rows that a new transaction would see.
    fn committed_rows(&self, state: &Self::State, table: TableId) -> Vec<Row>;

    fn history<'s>(&self, state: &'s Self::State) -> &'s History;

    /// The versions, locks and waits, in words that people read.
    fn inspect(&self, state: &Self::State) -> Inspection;

    /// Panics if the state is one that no move should leave behind. Debug builds call it after each.
    fn check_invariants(&self, state: &Self::State);
}

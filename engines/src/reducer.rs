//! What an engine tells a search, so that the search can visit fewer states.
//!
//! An engine's rules keep everything that the real server keeps, such as the order of transaction ids
//! or of a lock queue. Often no statement of the program can observe such an order, and then two
//! states that differ only in it have the same futures. A [`Reducer`] works out beforehand what the
//! program can observe, and after each move it rewrites the state into one *canonical* form for all
//! that are alike. The search then finds them equal.
//!
//! Each engine's reducer is in its `reduce` folder. The rules never call it, though it may shorten the
//! engine's table of yield points before the run begins. It also makes a move's notes into its footprint.

use simdb_models::id::ClientId;

use crate::footprint::{Footprint, Thing};
use crate::keys::{Counter, PrivateKeys};
use crate::mechanism::Mechanism;

type State<R> = <<R as Reducer>::Rules as Mechanism>::State;

/// One engine's analysis of a program, and the canonical form of its states that follows from it.
pub(crate) trait Reducer: Sized {
    /// The engine whose states it rewrites.
    type Rules: Mechanism;

    /// The reducer that every run uses. It forgets only what no statement at all could observe, given
    /// the program's isolation levels and its number of clients.
    fn basic(rules: &mut Self::Rules) -> Self;

    /// The reducer that also forgets what this program's statements do not observe.
    ///
    /// `keyed` says, by `TableId`, in which tables no step inserts, deletes or changes an indexed
    /// column, and every step finds its row by the whole primary key.
    fn for_statements(rules: &mut Self::Rules, keyed: &[bool]) -> Self;

    /// Makes canonical the state that the setup has left.
    fn after_setup(&self, rules: &Self::Rules, state: &mut State<Self>);

    /// Makes the state canonical again after one move, or the lost connection, of this client.
    fn after_move(&self, rules: &Self::Rules, state: &mut State<Self>, client: ClientId);

    /// Puts each order that no move `Compares` into one fixed form. A search learns which those are as it
    /// goes, and may be wrong at first. So the result only tells states apart, and is never run.
    fn forget_orders(
        &self,
        rules: &Self::Rules,
        state: &mut State<Self>,
        is_compared: &dyn Fn(Thing) -> bool,
    );

    /// Lets `make_move` make a move of this client, and gives what it touched.
    fn footprint_of(
        &self,
        rules: &Self::Rules,
        moving: (&mut State<Self>, ClientId),
        make_move: impl FnOnce(&mut State<Self>),
    ) -> Footprint;

    /// The key that the counter gives next. `None` if its keys could not be [private](crate::keys).
    fn next_key(&self, rules: &Self::Rules, state: &State<Self>, counter: Counter) -> Option<i64>;

    fn private_keys<'s>(&self, state: &'s mut State<Self>) -> &'s mut PrivateKeys;

    /// How many calls the client's statement has made, and a fingerprint of what they gave. It leaves out the
    /// client's own name where it can, so that a search can sort identical clients by it.
    fn progress(&self, state: &State<Self>, client: ClientId) -> (usize, u64);

    /// For a client that waits: some clients, of whom one must move before its wait can end or be on a new
    /// cycle. `None` if anybody could bring that about.
    fn blockers(
        &self,
        rules: &Self::Rules,
        state: &State<Self>,
        waiter: ClientId,
    ) -> Option<Vec<ClientId>>;
}

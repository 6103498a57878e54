//! What an engine tells a search, so that the search can visit fewer states.
//!
//! An engine's rules keep everything that the real server keeps, such as the order of transaction ids
//! or of a lock queue. Often no statement of the program can observe such an order, and then two
//! states that differ only in it have the same futures. A [`Reducer`] works out beforehand what the
//! program can observe, and after each move it rewrites the state into one *canonical* form for all
//! that are alike. The search then finds them equal.
//!
//! Each engine's reducer is in its `reduce` folder. The rules never call it, though it may shorten the
//! engine's table of yield points before the run begins.

use simdb_models::id::ClientId;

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

    /// Whether the client's open transaction has a snapshot or read view that it keeps to its end. If
    /// so, later commits do not change what its plain reads give.
    fn keeps_snapshot(&self, state: &State<Self>, client: ClientId) -> bool;

    /// Whether a waiter can be affected by a transaction whose locks are all on other rows.
    fn unrelated_locks_affect_waiters(&self, rules: &Self::Rules) -> bool;
}

//! Generated keys that a search hands out client by client.
//!
//! Which client gets the next number of a sequence depends on the schedule, so three clients that insert two
//! rows each can end in 90 ways. If keys are only copied and compared for equality, those ways are alike. A
//! search then gives each client a *private* range of each such counter, far above any real key:
//!
//! ```text
//!   bit 30    29 … 25    24 … 18    17 … 0
//!     1       counter    client     draw
//! ```
//! The order of private keys is no real one. So wherever an index makes a move depend on it, the move says so
//! in its footprint, and the search starts again with real keys.

use simdb_models::id::{ClientId, SequenceId, TableId};
use simdb_models::shared::Shared;
use simdb_models::value::Value;

/// Real keys, and the constants that they meet, must stay well below this.
pub const FIRST_PRIVATE_KEY: i64 = 1 << 30;
/// How many counters can be private at once.
pub const MOST_COUNTERS: usize = 32;
const CLIENT_BITS: u32 = 7;
const DRAW_BITS: u32 = 18;

/// What generates keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Counter {
    /// One of PostgreSQL's sequences.
    Sequence(SequenceId),
    /// That of one of InnoDB's tables.
    AutoIncrement(TableId),
}

/// The private counters, each with how many keys every client has drawn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PrivateKeys(Option<Shared<Vec<Drawn>>>);

type Drawn = (Counter, Vec<i64>);

/// A private key without its draw: one client's range of one counter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Drawer(i64);

impl PrivateKeys {
    pub fn new(counters: &[Counter], clients: usize) -> PrivateKeys {
        debug_assert!(counters.len() <= MOST_COUNTERS && clients <= 1 << CLIENT_BITS);
        let undrawn = counters.iter().map(|counter| (*counter, vec![0; clients]));
        PrivateKeys(Some(Shared::new(undrawn.collect())))
    }

    pub fn has(&self, counter: Counter) -> bool {
        self.0.iter().any(|all| all.iter().any(|(own, _)| *own == counter))
    }

    /// The first of so many keys, and whether the client's range had room for them.
    pub fn draw(&mut self, counter: Counter, client: ClientId, count: i64) -> Option<(i64, bool)> {
        let at = self.0.as_ref()?.iter().position(|(own, _)| *own == counter)?;
        let drawn = &mut self.0.as_mut()?.edit()[at].1[client.index()];
        let range = ((at as i64) << CLIENT_BITS | i64::from(client.0)) << DRAW_BITS;
        let first = FIRST_PRIVATE_KEY | range | *drawn;
        *drawn += count;
        Some((first, *drawn < 1 << DRAW_BITS))
    }
}

impl Drawer {
    /// `None` if the value cannot be a private key.
    pub fn of(value: &Value) -> Option<Drawer> {
        match value {
            Value::Int(key) if (FIRST_PRIVATE_KEY..2 * FIRST_PRIVATE_KEY).contains(key) => {
                Some(Drawer((key - FIRST_PRIVATE_KEY) >> DRAW_BITS))
            }
            _ => None,
        }
    }

    /// A bit for the counter's position among the private ones.
    pub fn counter_bit(self) -> u32 {
        1 << (self.0 >> CLIENT_BITS)
    }
}

//! Gathers a move's footprint while the engine makes the move.

use simdb_models::id::ClientId;
use simdb_models::value::{Row, Value};

use super::{Footprint, Guard, IdleWait, KeySpan, MOST_GUARDS, Thing, Touch, Use};
use crate::keys::{Counter, Drawer, PrivateKeys};

/// Where an engine's state takes notes. It is empty between moves, and during those that nobody asks about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Notes(Option<Box<(ClientId, Footprint)>>);

impl Notes {
    /// For a move of this client.
    pub fn begin(client: ClientId, guards: Vec<Guard>) -> Notes {
        Notes(Some(Box::new((client, Footprint { guards, ..Footprint::default() }))))
    }

    pub fn end(&mut self) -> Footprint {
        self.0.take().map(|notes| notes.1).unwrap_or_default()
    }

    pub fn are_taken(&self) -> bool {
        self.0.is_some()
    }

    /// The client whose move is being noted.
    pub fn mover(&self) -> Option<ClientId> {
        self.0.as_ref().map(|notes| notes.0)
    }

    pub fn add(&mut self, touch: Touch) {
        if let Touch::Spans(KeySpan { low, high, .. }) = &touch {
            let common = low.iter().zip(high.iter()).take_while(|(low, high)| low == high).count();
            self.orders(low[common..].iter().chain(&high[common..]));
        }
        if let Some((_, Footprint { touches, .. })) = self.0.as_deref_mut()
            && touches.last() != Some(&touch)
        {
            touches.push(touch);
        }
    }

    pub fn uses(&mut self, thing: impl Into<Thing>, how: Use) {
        if self.are_taken() {
            self.add(Touch::Uses(thing.into(), how));
        }
    }

    /// It begins to wait for the holder of this lock. That is idle if it has touched nothing but these things.
    pub fn awaits(&mut self, wait: IdleWait, own: &[Thing]) {
        let is_own = |touch: &Touch| matches!(touch, Touch::Uses(thing, _) if own.contains(thing));
        if let Some((_, footprint)) = self.0.as_deref_mut()
            && footprint.touches.iter().all(|touch| touch.is_hindsight() || is_own(touch))
        {
            footprint.idle_wait = Some(wait);
        }
    }

    /// The first of so many private keys. `None` if the counter is not private, or if no notes are taken, since
    /// nothing would then tell when the order of such keys matters.
    pub fn draw(&mut self, keys: &mut PrivateKeys, counter: Counter, count: i64) -> Option<i64> {
        let (first, has_room) = keys.draw(counter, self.mover()?, count)?;
        // A range that is used up sends the search back to real keys.
        self.orders((!has_room).then_some(&Value::Int(first)));
        Some(first)
    }

    /// The move depends on where in an index these values lie.
    pub fn orders<'v>(&mut self, values: impl IntoIterator<Item = &'v Value>) {
        if let Some((_, footprint)) = self.0.as_deref_mut() {
            let drawers = values.into_iter().filter_map(Drawer::of);
            drawers.for_each(|drawer| footprint.ordered_keys |= drawer.counter_bit());
        }
    }

    /// It depends on which of two rows comes first. One client's keys are in their real order.
    pub fn orders_rows(&mut self, one: &Row, other: &Row) {
        let differs = |(one, other): &(&Value, &Value)| {
            Drawer::of(other).is_some_and(|other| Drawer::of(one) != Some(other))
        };
        self.orders(one.iter().zip(other.iter()).filter(differs).map(|(one, _)| one));
    }

    pub fn leave_to_purge(&mut self, touch: Touch) {
        if let Some((_, footprint)) = self.0.as_deref_mut() {
            footprint.left_to_purge.push(touch);
        }
    }

    /// The client has taken a lock. The move could not have come so far while a rival held that.
    pub fn guard(&mut self, thing: impl Into<Thing>, is_exclusive: bool) {
        let Some((_, footprint)) = self.0.as_deref_mut() else { return };
        let guard = Guard { thing: thing.into(), is_exclusive };
        if footprint.guards.len() < MOST_GUARDS && !footprint.guards.contains(&guard) {
            footprint.guards.push(guard);
            footprint.touches_before_guards.push(footprint.touches.len());
        }
    }

    /// The client has given up a lock, so what it touches from now on may be unguarded.
    pub fn unguard(&mut self) {
        if let Some((_, footprint)) = self.0.as_deref_mut() {
            footprint.touches_before_release.get_or_insert(footprint.touches.len());
        }
    }
}

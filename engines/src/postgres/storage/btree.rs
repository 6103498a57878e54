//! An index: keys in order, each pointing to the root of a HOT chain.
//!
//! It holds no visibility. A scan lists entries and then asks the heap about each.

use std::cmp::Ordering;
use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdSet;
use simdb_models::schema::Index;
use simdb_models::value::{Collation, Row, Value};

use super::Tid;
use crate::plan::KeyRange;

#[derive(Clone, Debug)]
pub(super) struct Btree {
    collations: Arc<[Collation]>,
    slots: OrdSet<Slot>,
}

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub key: Row,
    /// The root's position in the heap, which orders equal keys.
    pub position: u32,
    pub root: Option<Tid>,
    collations: Arc<[Collation]>,
}

/// Compares as far as the shorter key goes.
fn compare(collations: &[Collation], left: &[Value], right: &[Value]) -> Ordering {
    let pairs = left.iter().zip(right).zip(collations);
    let mut orderings = pairs.map(|((left, right), &collation)| left.compare(right, collation));
    orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

impl Btree {
    pub fn new(index: &Index) -> Btree {
        let collations = index.keys.iter().map(|key| key.expr.ty.collation()).collect();
        Btree { collations, slots: OrdSet::new() }
    }

    fn slot(&self, key: Row, position: u32, root: Option<Tid>) -> Slot {
        Slot { key, position, root, collations: self.collations.clone() }
    }

    /// An entry without a root is a dead one. Those have no position, so one stands for all of a key.
    pub fn insert(&mut self, key: Row, position: u32, root: Option<Tid>) {
        self.slots.insert(self.slot(key, position, root));
    }

    pub fn remove(&mut self, key: Row, position: u32) {
        self.slots.remove(&self.slot(key, position, None));
    }

    /// The entries from the start of the range to its end, both included whatever its bounds say.
    pub fn around<'t>(&'t self, range: &KeyRange) -> impl Iterator<Item = &'t Slot> + use<'t> {
        let key_at = |bound: &Bound<Value>| -> Row {
            match bound {
                Bound::Included(last) | Bound::Excluded(last) => {
                    range.prefix.iter().chain([last]).cloned().collect()
                }
                Bound::Unbounded => range.prefix.as_slice().into(),
            }
        };
        let (first, last) = (self.slot(key_at(&range.lower), 0, None), key_at(&range.upper));
        let from_first = self.slots.range(first..);
        from_first.take_while(move |slot| compare(&self.collations, &slot.key, &last).is_le())
    }
}

/// A prefix comes before the keys that start with it.
impl Ord for Slot {
    fn cmp(&self, other: &Slot) -> Ordering {
        compare(&self.collations, &self.key, &other.key)
            .then(self.key.len().cmp(&other.key.len()))
            .then(self.position.cmp(&other.position))
    }
}

impl PartialOrd for Slot {
    fn partial_cmp(&self, other: &Slot) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Slot {
    fn eq(&self, other: &Slot) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Slot {}

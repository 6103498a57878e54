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
    tuples: OrdSet<IndexTuple>,
}

#[derive(Clone, Debug)]
pub(super) struct IndexTuple {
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
        Btree { collations, tuples: OrdSet::new() }
    }

    fn tuple(&self, key: Row, position: u32, root: Option<Tid>) -> IndexTuple {
        IndexTuple { key, position, root, collations: self.collations.clone() }
    }

    /// An entry without a root is a dead one. Those have no position, so one stands for all of a key.
    pub fn insert(&mut self, key: Row, position: u32, root: Option<Tid>) {
        self.tuples.insert(self.tuple(key, position, root));
    }

    pub fn remove(&mut self, key: Row, position: u32) {
        self.tuples.remove(&self.tuple(key, position, None));
    }

    pub fn clear(&mut self) {
        self.tuples.clear();
    }

    /// The entries from the start of the range to its end, both included whatever its bounds say.
    pub fn around<'t>(
        &'t self,
        range: &KeyRange,
    ) -> impl Iterator<Item = &'t IndexTuple> + use<'t> {
        let key_at = |bound: &Bound<Value>| -> Row {
            match bound {
                Bound::Included(last) | Bound::Excluded(last) => {
                    range.prefix.iter().chain([last]).cloned().collect()
                }
                Bound::Unbounded => range.prefix.as_slice().into(),
            }
        };
        let (first, last) = (self.tuple(key_at(&range.lower), 0, None), key_at(&range.upper));
        let from_first = self.tuples.range(first..);
        from_first.take_while(move |tuple| compare(&self.collations, &tuple.key, &last).is_le())
    }
}

/// A prefix comes before the keys that start with it.
impl Ord for IndexTuple {
    fn cmp(&self, other: &IndexTuple) -> Ordering {
        compare(&self.collations, &self.key, &other.key)
            .then(self.key.len().cmp(&other.key.len()))
            .then(self.position.cmp(&other.position))
    }
}

impl PartialOrd for IndexTuple {
    fn partial_cmp(&self, other: &IndexTuple) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for IndexTuple {
    fn eq(&self, other: &IndexTuple) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for IndexTuple {}

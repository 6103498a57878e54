//! When two heaps count as equal.
//!
//! A version's position comes from a counter, so the same rows lie at other positions after almost any
//! other schedule. No rule reads a position except to sort by it, so only the order of positions is
//! compared, and only as far as some scan of the table can observe it:
//!
//! ```text
//! a updates row 1, then b updates row 2:   heap is  … (1, a) (2, b)
//! b updates row 2, then a updates row 1:   heap is  … (2, b) (1, a)
//! ```
//! A sequential scan that locks its rows tells these apart. A lookup by primary key does not.
//!
//! A scan that meets a dead index entry finds no version behind it, and goes on. The only effect is that
//! a transaction which SSI has doomed fails there, as it does in a heap that was ever written to. So
//! without SSI neither fact is compared.

use std::hash::{Hash, Hasher};

use crate::postgres::storage::{Heap, Tid, Version};

/// How much of the order in which versions were appended the program's scans can observe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeapOrder {
    #[default]
    Unobserved,
    /// That of the roots of HOT chains, which bitmap scans and equal index keys follow.
    Roots,
    /// That of all versions, which a sequential scan follows.
    Versions,
}

/// Who can observe that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OrderObserver {
    #[default]
    Nobody,
    /// The scans of steps, which note when they do.
    Scans,
    /// Also one that takes no notes, such as an invariant.
    Anybody,
}

/// A heap, with what of it goes into a state's hash and equality.
#[derive(Clone, Debug)]
pub struct ComparedHeap {
    pub heap: Heap,
    order: HeapOrder,
    compares_dead_entries: bool,
}

impl ComparedHeap {
    /// Compares all that any statement could observe.
    pub fn new(heap: Heap) -> ComparedHeap {
        ComparedHeap { heap, order: HeapOrder::Versions, compares_dead_entries: true }
    }

    pub(super) fn compare_by(&mut self, order: HeapOrder, dead_entries: bool) {
        (self.order, self.compares_dead_entries) = (order, dead_entries);
    }

    pub(super) fn compares_order(&self) -> bool {
        self.order != HeapOrder::Unobserved
    }

    pub(super) fn forget_order(&mut self) {
        self.order = HeapOrder::Unobserved;
    }

    /// What was appended since the setup, in order, as far as that can be observed.
    fn observed_order(&self) -> Vec<Tid> {
        if self.order == HeapOrder::Unobserved {
            return Vec::new();
        }
        let mut placed = Vec::new();
        for (&row, chain) in self.heap.changed() {
            for Version { number, root, placement, .. } in chain.versions() {
                placed.push((placement.root_position, Tid { row, number: *root }));
                if self.order == HeapOrder::Versions {
                    placed.push((placement.position, Tid { row, number: *number }));
                }
            }
        }
        placed.retain(|(position, _)| !self.heap.is_from_setup(*position));
        placed.sort_unstable();
        placed.dedup();
        placed.into_iter().map(|(_, tid)| tid).collect()
    }

    /// All that tells two states of one table apart. The setup's rows are the same in both.
    fn identity(&self) -> impl Eq + Hash {
        let heap = &self.heap;
        let dead = self.compares_dead_entries.then(|| (heap.dead_entries(), heap.is_used()));
        (heap.changed(), dead, self.observed_order())
    }
}

impl PartialEq for ComparedHeap {
    fn eq(&self, other: &ComparedHeap) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for ComparedHeap {}

impl Hash for ComparedHeap {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

//! The work that a statement does without taking a lock, and whether other clients may run before it.
//!
//! On the server they can run anywhere, and [`YieldPoints::all`] says so. The executor names each
//! such piece of work as it comes to it, and this table says whether the move ends there.

use simdb_models::id::TableId;

/// A piece of work that never waits.
#[derive(Clone, Copy)]
pub enum YieldPoint {
    /// A new row goes into the table's heap.
    HeapInsert(TableId),
    /// An entry that needs no unique check goes into an index.
    IndexInsert,
    /// An index scan follows its next entry into the heap.
    HeapFetch,
}

pub struct YieldPoints {
    /// By `TableId`.
    pub heap_insert: Vec<bool>,
    pub index_insert: bool,
    pub heap_fetch: bool,
}

impl YieldPoints {
    pub fn all(tables: usize) -> YieldPoints {
        YieldPoints { heap_insert: vec![true; tables], index_insert: true, heap_fetch: true }
    }

    pub fn contains(&self, point: YieldPoint) -> bool {
        match point {
            YieldPoint::HeapInsert(table) => self.heap_insert[table.index()],
            YieldPoint::IndexInsert => self.index_insert,
            YieldPoint::HeapFetch => self.heap_fetch,
        }
    }
}

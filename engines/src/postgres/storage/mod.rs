//! What is stored: row versions, index entries, and which transactions a snapshot sees.

mod btree;
mod chain;
mod heap;
mod snapshot;

pub use chain::{Chain, Mark, Overwrite, Tid, Version};
pub use heap::{Entry, Heap, HeapOrder};
pub use snapshot::{CommandId, Rows, Slot, Snapshot, Stamp, Transactions, Xid};

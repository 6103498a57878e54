//! What is stored: row versions, index entries, and which transactions a snapshot sees.

mod btree;
mod chain;
mod heap;
mod snapshot;
mod xid;

pub use chain::{Chain, Overwrite, OverwriteKind, Tid, Version, XmaxMember};
pub use heap::{Entry, Heap};
pub use snapshot::{Hidden, Rows, Slot, Snapshot, Transactions};
pub use xid::{CommandId, Xid, Xmin};

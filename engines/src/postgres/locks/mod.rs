//! The lock manager, and the detector that breaks its deadlocks.

mod deadlock;
mod modes;
mod table;

pub use deadlock::{Diagnosis, WaitGraph};
pub use modes::{Mode, queue_mode, queued_strength, strengths_conflict};
pub use table::{Acquired, AdvisoryKey, LockRequest, LockTable, Scope, Tag};

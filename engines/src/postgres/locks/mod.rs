//! The lock manager, and the detector that breaks its deadlocks.

mod deadlock;
mod modes;
mod table;

pub use deadlock::{Diagnosis, WaitGraph};
pub use modes::{Mode, mode_name, queue_mode, queued_strength, strength_name, strengths_conflict};
pub use table::{Acquired, AdvisoryKey, Claim, LockTable, Scope, Tag};

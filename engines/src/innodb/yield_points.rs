//! The changes that a statement makes under a lock which it already holds, and whether other clients
//! may run between them.
//!
//! On the server they can run anywhere, and [`YieldPoints::ALL`] says so. The rules name each such
//! change as they come to it, and this table says whether the move ends there.

/// A change that never waits.
#[derive(Clone, Copy)]
pub enum YieldPoint {
    /// A rollback has undone one record, which may have let waiters go on.
    Undo { woke_waiters: bool },
    /// A locked row is written. If its size changes, the record moves, and so do the locks on it.
    RowWrite { changes_size: bool },
}

pub struct YieldPoints {
    /// Whether the move also ends at a change that no waiter feels.
    pub quiet_changes: bool,
}

impl YieldPoints {
    pub const ALL: YieldPoints = YieldPoints { quiet_changes: true };

    pub fn contains(&self, point: YieldPoint) -> bool {
        match point {
            YieldPoint::Undo { woke_waiters } => woke_waiters || self.quiet_changes,
            YieldPoint::RowWrite { changes_size } => changes_size || self.quiet_changes,
        }
    }
}

//! Which lock modes conflict.

use simdb_models::sql::LockStrength;
pub use simdb_models::sql::TableLockMode as Mode;

const X: bool = true;
const O: bool = false;

/// Source: `LockConflicts`. Table, advisory and tuple locks all use these modes.
#[rustfmt::skip]
const CONFLICTS: [[bool; 8]; 8] = [
    /* AccessShare          */ [O, O, O, O, O, O, O, X],
    /* RowShare             */ [O, O, O, O, O, O, X, X],
    /* RowExclusive         */ [O, O, O, O, X, X, X, X],
    /* ShareUpdateExclusive */ [O, O, O, X, X, X, X, X],
    /* Share                */ [O, O, X, X, O, X, X, X],
    /* ShareRowExclusive    */ [O, O, X, X, X, X, X, X],
    /* Exclusive            */ [O, X, X, X, X, X, X, X],
    /* AccessExclusive      */ [X, X, X, X, X, X, X, X],
];

pub(super) fn conflict(left: Mode, right: Mode) -> bool {
    CONFLICTS[left as usize][right as usize]
}

/// The mode in which a row lock queues, which also decides what it conflicts with.
/// Source: `tupleLockExtraInfo`.
pub fn queue_mode(strength: LockStrength) -> Mode {
    match strength {
        LockStrength::KeyShare => Mode::AccessShare,
        LockStrength::Share => Mode::RowShare,
        LockStrength::NoKeyUpdate => Mode::Exclusive,
        LockStrength::Update => Mode::AccessExclusive,
    }
}

/// The row lock that is waited for in this mode.
pub fn queued_strength(mode: Mode) -> LockStrength {
    let strengths = [LockStrength::KeyShare, LockStrength::Share, LockStrength::NoKeyUpdate];
    strengths
        .into_iter()
        .find(|&strength| queue_mode(strength) == mode)
        .unwrap_or(LockStrength::Update)
}

pub fn strengths_conflict(left: LockStrength, right: LockStrength) -> bool {
    conflict(queue_mode(left), queue_mode(right))
}

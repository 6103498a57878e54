//! Which metadata locks keep which out. Source: MySQL, `MDL_lock::m_object_lock_strategy`.

use simdb_models::event::MetadataMode;

const O: bool = false;
const X: bool = true;

/// `GRANTED[wanted][held]`: whether the request must wait for another session's lock.
#[rustfmt::skip]
const GRANTED: [[bool; 8]; 8] = [
    // held:                    S  SR SW SU SRO SNW SNRW X
    /* SHARED               */ [O, O, O, O, O,  O,  O,   X],
    /* SHARED_READ          */ [O, O, O, O, O,  O,  X,   X],
    /* SHARED_WRITE         */ [O, O, O, O, X,  X,  X,   X],
    /* SHARED_UPGRADABLE    */ [O, O, O, X, O,  X,  X,   X],
    /* SHARED_READ_ONLY     */ [O, O, X, O, O,  O,  X,   X],
    /* SHARED_NO_WRITE      */ [O, O, X, X, O,  X,  X,   X],
    /* SHARED_NO_READ_WRITE */ [O, X, X, X, X,  X,  X,   X],
    /* EXCLUSIVE            */ [X, X, X, X, X,  X,  X,   X],
];

/// `PENDING[wanted][waiting]`: whether it must let a waiting request go first. Without this, a stream of
/// readers would starve DDL. Only LOCK TABLES … READ gives way to plain writers.
#[rustfmt::skip]
const PENDING: [[bool; 8]; 8] = [
    // waiting:                 S  SR SW SU SRO SNW SNRW X
    /* SHARED               */ [O, O, O, O, O,  O,  O,   X],
    /* SHARED_READ          */ [O, O, O, O, O,  O,  X,   X],
    /* SHARED_WRITE         */ [O, O, O, O, O,  X,  X,   X],
    /* SHARED_UPGRADABLE    */ [O, O, O, O, O,  O,  O,   X],
    /* SHARED_READ_ONLY     */ [O, O, X, O, O,  O,  X,   X],
    /* SHARED_NO_WRITE      */ [O, O, O, O, O,  O,  O,   X],
    /* SHARED_NO_READ_WRITE */ [O, O, O, O, O,  O,  O,   X],
    /* EXCLUSIVE            */ [O, O, O, O, O,  O,  O,   O],
];

pub fn conflicts(wanted: MetadataMode, held: MetadataMode) -> bool {
    GRANTED[wanted as usize][held as usize]
}

pub fn gives_way(wanted: MetadataMode, waiting: MetadataMode) -> bool {
    PENDING[wanted as usize][waiting as usize]
}

/// Whether `held` keeps out all that `wanted` would. Source: `MDL_ticket::has_stronger_or_equal_type`.
pub fn covers(held: MetadataMode, wanted: MetadataMode) -> bool {
    GRANTED[wanted as usize]
        .iter()
        .zip(GRANTED[held as usize])
        .all(|(wanted, held)| held || !wanted)
}

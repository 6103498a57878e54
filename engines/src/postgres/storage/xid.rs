//! The ids that a row version records: which transaction wrote it, and which of its commands.
//!
//! The server draws transaction ids from one counter. Here an id names a client's transaction, so that
//! it is the same in every schedule, and `snapshot` keeps the order in which ids were assigned.

use simdb_models::id::TxnId;

/// A transaction, or one of its savepoints, that has written or locked a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Xid {
    pub txn: TxnId,
    /// 0 for the transaction itself. A later savepoint has a higher number.
    pub sub: u32,
}

impl Xid {
    /// The id of the transaction itself, and not of a savepoint in it.
    pub fn top_level(txn: TxnId) -> Xid {
        Xid { txn, sub: 0 }
    }

    /// The number of a savepoint that the step at this position makes. `block` is 0 for SAVEPOINT, and
    /// counts the blocks with an EXCEPTION clause that the step has entered.
    pub fn savepoint_number(position: u16, block: u16) -> u32 {
        (u32::from(position) + 1) << 16 | u32::from(block)
    }

    /// Whether rolling back `outer` takes this id with it.
    pub fn is_within(self, outer: Xid) -> bool {
        self.txn == outer.txn && self.sub >= outer.sub
    }
}

/// Orders the commands of one transaction, so that each sees the writes of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommandId {
    /// The statement's position among its client's steps.
    pub position: u16,
    /// 0 for the statement itself; counts the queries that routines and foreign keys run for it.
    pub query: u32,
}

impl CommandId {
    /// Later than any that has run.
    pub const NEXT: CommandId = CommandId { position: u16::MAX, query: u32::MAX };

    pub fn is_nested(self) -> bool {
        self.query > 0
    }
}

/// The transaction and the command that created a version: the server's `xmin` and `cmin`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Xmin {
    pub xid: Xid,
    pub command: CommandId,
}

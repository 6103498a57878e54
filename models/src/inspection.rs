//! A look inside an engine between two moves: versions, locks and waits, for people to read.

use crate::event::Lock;
use crate::id::{ClientId, RowId, TableId, TxnId};
use crate::value::Row;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inspection {
    pub rows: Vec<RowVersions>,
    /// The entries of each index whose gaps can be locked.
    pub indexes: Vec<IndexEntries>,
    pub locks: Vec<LockState>,
    /// (waiter, the client that it waits for).
    pub waits: Vec<(ClientId, ClientId)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowVersions {
    pub table: TableId,
    pub row: RowId,
    /// Oldest first, without those that were rolled back.
    pub versions: Vec<VersionState>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionState {
    /// `None` for a deletion.
    pub values: Option<Row>,
    /// `None` for the setup.
    pub writer: Option<TxnId>,
    pub committed: bool,
    /// The clients whose next plain SELECT would find this version.
    pub seen_by: Vec<ClientId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexEntries {
    pub table: TableId,
    pub index: String,
    /// Each key in order, and whether it is delete-marked.
    pub entries: Vec<(Row, bool)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockState {
    pub client: ClientId,
    pub lock: Lock,
    pub granted: bool,
}

//! A look inside an engine between two moves: versions, locks and waits, for people to read.

use crate::event::Lock;
use crate::id::{CatalogId, ClientId, RowId, TableId, TxnId};
use crate::value::Row;

/// The state of an engine at one moment, in terms that all engines share.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inspection {
    /// The tables as the last committed DDL has left them.
    pub catalog: CatalogId,
    /// The version chain of each row.
    pub rows: Vec<RowVersions>,
    /// The entries of each index whose gaps can be locked.
    pub indexes: Vec<IndexEntries>,
    /// The locks that are held, and those that are waited for.
    pub locks: Vec<LockState>,
    /// The edges of the waits-for graph, as (waiter, the client that it waits for).
    pub waits: Vec<(ClientId, ClientId)>,
}

/// The version chain of one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowVersions {
    /// The table that holds the row.
    pub table: TableId,
    /// The row's name, which all of its versions share.
    pub row: RowId,
    /// Oldest first, without those that were rolled back.
    pub versions: Vec<VersionState>,
}

/// One version of a row, and who can see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionState {
    /// All the columns, or `None` for a deletion.
    pub values: Option<Row>,
    /// The transaction that wrote it, or `None` for the setup.
    pub writer: Option<TxnId>,
    /// Whether its writer has committed.
    pub committed: bool,
    /// The clients whose next plain SELECT would find this version.
    pub seen_by: Vec<ClientId>,
}

/// The contents of one index, which show where its gaps are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexEntries {
    /// The table that the index belongs to.
    pub table: TableId,
    /// The name of the index, as a [`Lock`] on it gives it.
    pub index: String,
    /// Each key in order, and whether it is delete-marked.
    pub entries: Vec<(Row, bool)>,
}

/// One entry of the server's lock table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockState {
    /// The client that holds the lock or asked for it.
    pub client: ClientId,
    /// Its mode, and what it is on.
    pub lock: Lock,
    /// False while the client waits for it.
    pub granted: bool,
}

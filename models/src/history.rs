//! Who wrote and who read which version of which row: all that the dependency graph is made from.
//!
//! Say that t1 reads row x as the setup left it, and t2 then updates x and commits. The history of
//! x gains version 1, by t2, and t1 has a read that tested x at version 0. So t1 missed t2's write,
//! and must come before t2 in any serial order: an rw edge. Had t1 tested version 1, the edge would
//! be wr, from t2 to t1. Two versions in a row give a ww edge between their writers.
//!
//! A history is part of the search state, so it is kept per row and per transaction and never as one
//! list of events. Schedules that differ only in the order of unrelated work have equal histories.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::id::{Origin, RowId, TableId, TxnId};
use crate::shared::{Shared, fingerprint};
use crate::sql::{Expr, SortKey};
use crate::value::Row;

/// The reads and writes of a run so far, in the sense of Adya's "Weak Consistency" (1999).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct History {
    /// Sorted by name.
    txns: Vec<Shared<TxnHistory>>,
    /// Only the rows that were written, sorted by table and name.
    rows: Shared<Vec<Shared<RowHistory>>>,
    detail: Detail,
}

/// How much a history keeps. Whatever it keeps tells more states apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Detail {
    /// For the setup, whose writes are the initial versions, and for reruns that need only results.
    #[default]
    Nothing,
    /// Every version and every read, which give the ww, wr and rw edges between transactions.
    Dependencies,
    /// Also which transactions had committed when each one began.
    RealTime,
}

/// One transaction's part of a history. Its writes are kept with their rows, in [`RowHistory`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TxnHistory {
    /// The transaction that this is about.
    pub id: TxnId,
    /// Whether it has ended, and how.
    pub fate: Fate,
    /// Its searches, in the order in which it made them.
    pub reads: Vec<Shared<Read>>,
    /// The position of the last statement that ran in it, among its client's steps.
    pub last_position: u16,
    /// The transactions that had committed when it began. Kept only at [`Detail::RealTime`].
    pub began_after: Vec<TxnId>,
}

/// How a transaction has ended, if it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    /// It has neither committed nor rolled back yet.
    Open,
    /// Its writes are permanent, whether or not its client has heard so.
    Committed,
    /// It was rolled back, by its client or by the server.
    Aborted,
}

/// Every version that one row has had. Their order gives the ww edges.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowHistory {
    /// The table that holds the row.
    pub table: TableId,
    /// The row's name, which a change of key does not alter.
    pub row: RowId,
    /// The values before the first step, or `None` if the setup did not make the row.
    pub initial: Option<Row>,
    /// In the order written. A writer holds the row to its end, so that is commit order too.
    pub versions: Vec<Version>,
}

/// What one INSERT, UPDATE or DELETE made of a row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    /// The transaction that wrote it.
    pub txn: TxnId,
    /// The statement that wrote it.
    pub origin: Origin,
    /// All the columns after the write, or `None` for a deletion.
    pub values: Option<Row>,
    /// Its statement, savepoint or transaction was rolled back.
    pub undone: bool,
}

/// Names a version of a row by counting the writes to that row, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VersionId(pub u16);

impl VersionId {
    /// The row as the setup left it, or its absence.
    pub const INITIAL: VersionId = VersionId(0);
}

/// One search of one table, which Adya calls a predicate read.
///
/// A search depends on the rows that it rejected as well as on those that it found: a write that
/// makes one of them match would have changed its result. That is how phantoms are seen.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Read {
    /// The statement that searched.
    pub origin: Origin,
    /// The table that it searched.
    pub table: TableId,
    /// What it looked for.
    pub predicate: Predicate,
    /// How much of the table it looked at. A LIMIT may stop it early.
    pub reach: Reach,
    /// The version at which it tested each row, sorted by row. A row that is not listed was tested
    /// at its initial version, as far as the predicate can tell.
    pub tested: Vec<Tested>,
    /// The rows that SKIP LOCKED passed over. Nothing was learned about them.
    pub skipped: Vec<RowId>,
}

/// One row as a search met it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tested {
    /// The row that was tested.
    pub row: RowId,
    /// The version that the search saw, which need not be the newest.
    pub version: VersionId,
    /// The row's values if it matched, which makes this an item read too.
    pub matched: Option<Row>,
}

/// Which rows a search looked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Predicate {
    /// The conditions, which every execution of the statement shares.
    pub test: Arc<RowTest>,
    /// The values of the test's variables.
    pub arguments: Row,
}

/// Conditions on `SourceId::ROW` and on variables, and on nothing else.
#[derive(Debug, PartialEq, Eq)]
pub struct RowTest {
    /// A row matches if all of these are true.
    pub conditions: Vec<Expr>,
    /// The order in which the search meets rows, if it follows an index.
    pub order: Vec<SortKey>,
    hash: u64,
}

/// How far a search went.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// To the end, so a matching row anywhere in the table would have been found.
    Everything,
    /// Up to this row, in the order of the test.
    Through(Row),
    /// Only the rows that are listed.
    Listed,
}

impl RowTest {
    /// Hashes the expressions once, so that hashing a state does not walk them again.
    pub fn new(conditions: Vec<Expr>, order: Vec<SortKey>) -> RowTest {
        RowTest { hash: fingerprint(&(&conditions, &order)), conditions, order }
    }
}

impl Hash for RowTest {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl RowHistory {
    /// The write that made this version, or `None` for the initial version.
    pub fn version(&self, id: VersionId) -> Option<&Version> {
        self.versions.get(usize::from(id.0).checked_sub(1)?)
    }

    /// The row's columns at this version, or `None` where the row does not exist.
    pub fn values(&self, id: VersionId) -> Option<&Row> {
        self.version(id).map_or(self.initial.as_ref(), |version| version.values.as_ref())
    }

    /// The versions that were not undone, oldest first.
    pub fn standing(&self) -> impl DoubleEndedIterator<Item = (VersionId, &Version)> {
        let numbered = self.versions.iter().enumerate();
        numbered.filter(|(_, version)| !version.undone).map(|(at, v)| (VersionId(at as u16 + 1), v))
    }
}

impl History {
    /// The history of a run in which nothing has happened yet.
    pub fn new(detail: Detail) -> History {
        History { detail, ..History::default() }
    }

    /// Whether it records anything. If not, an engine need not work out what it read.
    pub fn is_kept(&self) -> bool {
        self.detail != Detail::Nothing
    }

    /// Every transaction that has begun, sorted by name and not by time.
    pub fn txns(&self) -> impl Iterator<Item = &TxnHistory> {
        self.txns.iter().map(|txn| &**txn)
    }

    /// The transaction's record, or `None` if it has not begun or no history is kept.
    pub fn txn(&self, id: TxnId) -> Option<&TxnHistory> {
        Some(&self.txns[self.find_txn(id).ok()?])
    }

    /// Whether the transaction has committed so far.
    pub fn is_committed(&self, id: TxnId) -> bool {
        self.txn(id).is_some_and(|txn| txn.fate == Fate::Committed)
    }

    /// The rows that some step has written, sorted by table and name.
    pub fn rows(&self) -> impl Iterator<Item = &RowHistory> {
        self.rows.iter().map(|row| &**row)
    }

    /// The rows of one table that some step has written.
    pub fn rows_of(&self, table: TableId) -> impl Iterator<Item = &RowHistory> {
        let first = self.rows.partition_point(|row| row.table < table);
        self.rows[first..].iter().map(|row| &**row).take_while(move |row| row.table == table)
    }

    /// The row's versions, or `None` if no step has written it.
    pub fn row(&self, table: TableId, row: RowId) -> Option<&RowHistory> {
        Some(&self.rows[self.find_row(table, row).ok()?])
    }

    /// Notes that a transaction has begun. A second call changes nothing.
    pub fn begin(&mut self, id: TxnId) {
        let (true, Err(at)) = (self.is_kept(), self.find_txn(id)) else { return };
        let mut began_after = Vec::new();
        if self.detail == Detail::RealTime {
            began_after.extend(self.txns().filter(|t| t.fate == Fate::Committed).map(|t| t.id));
        }
        let last_position = id.0.position;
        let txn =
            TxnHistory { id, fate: Fate::Open, reads: Vec::new(), last_position, began_after };
        self.txns.insert(at, Shared::new(txn));
    }

    /// Adds a version. `before` is the row that it replaces and `after` is `None` for a deletion.
    pub fn write(
        &mut self,
        (txn, origin): (TxnId, Origin),
        (table, row): (TableId, RowId),
        before: Option<&Row>,
        after: Option<Row>,
    ) -> VersionId {
        if !self.is_kept() {
            return VersionId::INITIAL;
        }
        let at = self.find_row(table, row).unwrap_or_else(|at| {
            let first = RowHistory { table, row, initial: before.cloned(), versions: Vec::new() };
            self.rows.edit().insert(at, Shared::new(first));
            at
        });
        let versions = &mut self.rows.edit()[at].edit().versions;
        versions.push(Version { txn, origin, values: after, undone: false });
        VersionId(versions.len() as u16)
    }

    /// Takes back one write of a transaction that goes on.
    pub fn undo(&mut self, table: TableId, row: RowId, version: VersionId) {
        if let (Ok(at), Some(position)) = (self.find_row(table, row), version.0.checked_sub(1)) {
            self.rows.edit()[at].edit().versions[usize::from(position)].undone = true;
        }
    }

    /// Notes what a statement read. It is called when the statement ends, also if it failed.
    pub fn add_reads(&mut self, id: TxnId, reads: Vec<Read>) {
        if let (false, Ok(at)) = (reads.is_empty(), self.find_txn(id)) {
            self.txns[at].edit().reads.extend(reads.into_iter().map(Shared::new));
        }
    }

    /// Notes a commit. `last` is the statement that ends the transaction, or the lone statement
    /// that it consists of.
    pub fn commit(&mut self, id: TxnId, last: Origin) {
        if let Ok(at) = self.find_txn(id) {
            let txn = self.txns[at].edit();
            (txn.fate, txn.last_position) = (Fate::Committed, last.position);
        }
    }

    /// Undoes all of a transaction's writes. What it read can no longer matter, and is forgotten.
    pub fn abort(&mut self, id: TxnId) {
        let Ok(at) = self.find_txn(id) else { return };
        let txn = self.txns[at].edit();
        (txn.fate, txn.reads, txn.began_after) = (Fate::Aborted, Vec::new(), Vec::new());
        for at in 0..self.rows.len() {
            if self.rows[at].standing().any(|(_, version)| version.txn == id) {
                let versions = self.rows.edit()[at].edit().versions.iter_mut();
                versions.filter(|version| version.txn == id).for_each(|own| own.undone = true);
            }
        }
    }

    fn find_txn(&self, id: TxnId) -> Result<usize, usize> {
        self.txns.binary_search_by_key(&id, |txn| txn.id)
    }

    fn find_row(&self, table: TableId, row: RowId) -> Result<usize, usize> {
        self.rows.binary_search_by_key(&(table, row), |known| (known.table, known.row))
    }
}

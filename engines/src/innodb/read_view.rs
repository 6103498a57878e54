//! Read views: which version of a row a plain SELECT sees.
//!
//! InnoDB's read view notes the ids of the transactions that are active when it is made, and the next
//! id to be given out. It sees a version if the `DB_TRX_ID` on it is the reader's own, or is below that
//! next id and not among the active ones. If it does not, the reader follows the roll pointer to the
//! version before, and tests that (see `storage`).
//!
//! ```text
//! trx 7: UPDATE t SET v = 11 WHERE id = 1            not committed yet
//! a:     SELECT v FROM t WHERE id = 1                makes the view {active: 7, next: 8}, and gets 10
//! trx 7: COMMIT
//! trx 8: UPDATE t SET v = 12 WHERE id = 1; COMMIT
//! a:     SELECT v FROM t WHERE id = 1                8 is too new and 7 was active, so it gets 10
//! ```
//! That is REPEATABLE READ, where the first plain read makes the view and the transaction keeps it.
//! READ COMMITTED makes one for each statement, so its second SELECT gets 12. READ UNCOMMITTED makes
//! none, and takes the newest version.
//!
//! Locking reads and writes work on the newest version at every level. On MySQL they ignore the view,
//! which is why REPEATABLE READ can lose an update there. MariaDB, with `innodb_snapshot_isolation`,
//! tests the row against the view, and fails with error 1020 if the view does not see its version. At
//! SERIALIZABLE it has a locking statement make the view for that purpose.
//!
//! # How the model differs
//!
//! Transaction ids are not numbers here, so a view cannot compare them. It starts empty, and each writer
//! that commits later adds itself to it. A version is then visible unless its writer is still open or is
//! in that list, which gives the same answers. `State::sees` makes the whole test.
//!
//! Source: `ReadView::changes_visible`, `row_vers_build_for_consistent_read`.

use simdb_models::id::{TableId, TxnId};
use smallvec::SmallVec;

use super::layout::Page;

/// It sees its own transaction, and all that had committed when it was made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReadView {
    /// The writers that have committed since it was made, sorted.
    later_commits: SmallVec<[TxnId; 2]>,
    /// The indexes that DDL has built since, which it cannot read. Sorted.
    later_indexes: Vec<Page>,
    /// The tables of which DDL has committed a copy since, perhaps not yet in place. Sorted.
    later_copies: Vec<TableId>,
}

impl ReadView {
    pub fn note_commit(&mut self, writer: TxnId) {
        self.later_commits
            .insert(self.later_commits.partition_point(|known| *known < writer), writer);
    }

    pub fn note_build(&mut self, index: Page) {
        if let Err(at) = self.later_indexes.binary_search(&index) {
            self.later_indexes.insert(at, index);
        }
    }

    pub fn note_copy(&mut self, table: TableId) {
        if let Err(at) = self.later_copies.binary_search(&table) {
            self.later_copies.insert(at, table);
        }
    }

    pub fn is_older_than_copy(&self, table: TableId) -> bool {
        self.later_copies.contains(&table)
    }

    pub fn is_older_than(&self, index: Page) -> bool {
        self.later_indexes.contains(&index)
    }

    pub fn committed_since(&self, writer: TxnId) -> bool {
        self.later_commits.contains(&writer)
    }
}

//! What DDL leaves for the end of its transaction to publish or to undo.
//!
//! TRUNCATE and a rewriting ALTER TABLE give the table a new file, and the commit removes the old one
//! with all its versions. So they are not *MVCC-safe*: an older snapshot finds the table empty.
//!
//! ```text
//! a: SELECT 1                    REPEATABLE READ takes its snapshot, but no lock on t
//! m: ALTER TABLE t ALTER v TYPE bigint
//! a: SELECT * FROM t             no rows: the old versions are gone, and the new ones are m's
//! ```
//! # How the model differs
//!
//! There is one file. Such DDL deletes or replaces each row in it, so a rollback needs nothing new, and
//! the commit drops every version that has been replaced.

use std::sync::Arc;

use simdb_models::id::{CatalogId, ClientId, ColumnId, SequenceId, StatementId, TableId};
use simdb_models::value::Value;

use super::sequence::SequenceState;
use super::state::State;
use super::storage::{Hidden, Tid, Xid};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Alteration {
    /// The savepoint that it was made in.
    pub sub: u32,
    pub what: Altered,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Altered {
    /// This statement has changed the catalog.
    Catalog { statement: StatementId, bound_for: CatalogId },
    /// It has given a table, an index or a sequence this name. Others who want the name must wait.
    Name(Arc<str>),
    /// A rollback puts the sequence back to this.
    Counter(SequenceId, SequenceState),
    /// A rollback gives this version its value in this column back.
    Value((TableId, Tid, ColumnId), Value),
    /// Older snapshots must do without this.
    Hides(Hidden),
    /// The new rows of this materialized view are written as frozen, so every snapshot will show them.
    /// Source: `transientrel_startup`.
    Freezes(TableId),
}

impl State {
    pub(super) fn alter(&mut self, client: ClientId, what: Altered) {
        let txn = self.transaction_mut(client);
        txn.alterations.push(Alteration { sub: txn.innermost().sub, what });
    }

    pub(super) fn has_altered(&self, client: ClientId, what: &Altered) -> bool {
        self.transaction(client).alterations.iter().any(|own| own.what == *what)
    }

    /// The savepoint or transaction of another client that has made such an alteration.
    pub(super) fn rival(&self, client: ClientId, test: impl Fn(&Altered) -> bool) -> Option<Xid> {
        self.sessions.clients().filter(|&other| other != client).find_map(|other| {
            let txn = self.sessions.of(other).transaction.as_ref()?;
            let alteration = txn.alterations.iter().find(|one| test(&one.what))?;
            Some(Xid { txn: txn.id, sub: alteration.sub })
        })
    }

    /// Takes back those of this id and of the savepoints inside it.
    pub(super) fn undo_alterations(&mut self, xid: Xid) {
        let client = xid.txn.client();
        while self.transaction(client).alterations.last().is_some_and(|last| last.sub >= xid.sub) {
            match self.transaction_mut(client).alterations.pop().map(|undone| undone.what) {
                Some(Altered::Counter(sequence, counter)) => {
                    self.counters.edit()[sequence.index()] = counter
                }
                Some(Altered::Value((table, tid, column), value)) if self.heap(table).has(tid) => {
                    self.heap_mut(table).fill_column(tid, column, value)
                }
                _ => {}
            }
        }
    }

    /// Removes the old files of a transaction that commits, and gives what it hides.
    pub(super) fn commit_alterations(&mut self, client: ClientId) -> Vec<Hidden> {
        let txn = self.transaction(client);
        let (id, rows, mut all_hidden) = (txn.id, txn.rows.clone(), Vec::new());
        for alteration in txn.alterations.clone() {
            match alteration.what {
                Altered::Hides(hidden) => {
                    all_hidden.push(hidden);
                    if let Hidden::Rows(table) = hidden {
                        self.heap_mut(table).drop_replaced();
                    }
                }
                Altered::Freezes(table) => {
                    let own = rows.iter().filter(|(of, _)| *of == table);
                    own.for_each(|&(_, row)| self.heap_mut(table).freeze(row, id));
                }
                Altered::Catalog { .. }
                | Altered::Name(_)
                | Altered::Counter(..)
                | Altered::Value(..) => {}
            }
        }
        all_hidden
    }
}

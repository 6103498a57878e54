//! Building an index on a table that has rows.
//!
//! An entry leads to a whole HOT chain, whose versions may differ in a column that was not indexed until now.
//! It gets the key of the newest. The index is then of no use to the snapshots that show an older one.
//! Source: `heapam_index_build_range_scan`, `README.HOT`.

use simdb_models::id::{IndexId, TableId};
use simdb_models::schema::Index;
use simdb_models::sort;
use simdb_models::sql::ExprKind;
use simdb_models::value::Row;

use crate::exec::{ExecResult, Resumable};
use crate::postgres::alteration::Altered;
use crate::postgres::errors;
use crate::postgres::executor::exclusion::conflict;
use crate::postgres::executor::{Backend, Key, Tuple};
use crate::postgres::storage::{Hidden, Tid};

impl Backend<'_> {
    /// The lock on the table has kept out all other writers.
    pub(super) fn build_index(&mut self, table: TableId, index: IndexId) -> ExecResult<()> {
        self.fold_predicate(self.table(table).index_at(index))?;
        self.with_snapshot(true, |b| {
            let newest: Vec<Tuple> = b.step(|b| {
                let (mut versions, heap) = (b.all_versions(table), b.state.heap(table));
                let count = versions.len();
                versions.retain(|Tuple { tid, .. }| {
                    heap.hot_chain(Tid { number: heap.version(*tid).root, ..*tid }).last()
                        == Some(tid)
                });
                if versions.len() < count {
                    b.state.alter(b.client, Altered::Hides(Hidden::Index(table, index)));
                }
                b.state.heap_mut(table).clear_index(index);
                Ok(versions)
            })?;
            let live: Vec<Tuple> = b.once(|b| Ok(b.live_rows(table)))?;
            b.enter_rows(table, index, &newest, &live)
        })
    }

    /// The server computes a predicate that names no column at once, even for an empty table.
    /// Source: `CheckMutability`.
    pub(super) fn fold_predicate(&mut self, index: &Index) -> ExecResult<()> {
        let names_column = |kind: &ExprKind| matches!(kind, ExprKind::Column(..));
        match index.predicate.as_ref().filter(|predicate| !predicate.contains(names_column)) {
            Some(predicate) => self.value_on(&Row::default(), predicate).map(|_| ()),
            None => Ok(()),
        }
    }

    /// What the query's snapshot shows. SSI does not take it for a read.
    pub(super) fn live_rows(&self, table: TableId) -> Vec<Tuple> {
        let (mut versions, snapshot) = (self.all_versions(table), self.snapshot(table));
        versions.retain(|found| snapshot.shows(self.state.heap(table).version(found.tid)));
        versions
    }

    /// The key of each of these rows that the index holds.
    pub(super) fn keys_of(&mut self, index: &Index, rows: &[Tuple]) -> ExecResult<Vec<(Tid, Row)>> {
        let mut keys = Vec::new();
        for Tuple { tid, values, .. } in rows {
            keys.extend(
                self.index_key(index, values)?.filter(|key| !key.is_empty()).map(|key| (*tid, key)),
            );
        }
        Ok(keys)
    }

    /// Makes an entry for each of `rows`, unless the `live` ones break the index's constraint.
    pub(super) fn enter_rows(
        &mut self,
        table: TableId,
        index: IndexId,
        rows: &[Tuple],
        live: &[Tuple],
    ) -> ExecResult<()> {
        let definition = self.table(table).index_at(index);
        if definition.unique || !definition.exclusion.is_empty() {
            let mut keys: Vec<Row> =
                self.keys_of(definition, live)?.into_iter().map(|(_, key)| key).collect();
            keys.retain(|values| Key { table, index, values }.can_be_duplicate(definition));
            require_no_conflict(definition, keys)?;
        }
        let keys = self.keys_of(definition, rows)?;
        self.once(|b| {
            for (tid, key) in keys {
                if b.state.heap(table).has(tid) {
                    b.state.heap_mut(table).index_chain(index, key, tid);
                }
            }
            Ok(())
        })
    }
}

fn require_no_conflict(index: &Index, mut keys: Vec<Row>) -> ExecResult<()> {
    if index.unique {
        let compare = |left: &Row, right: &Row| {
            let parts = left.iter().zip(right.iter()).zip(&index.keys);
            let mut orders =
                parts.map(|((left, right), key)| left.compare(right, key.expr.ty.collation()));
            orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
        };
        sort::by(&mut keys, compare);
        let has_duplicate = keys.windows(2).any(|pair| compare(&pair[0], &pair[1]).is_eq());
        return if has_duplicate { Err(errors::not_unique(&index.name).into()) } else { Ok(()) };
    }
    for (at, key) in keys.iter().enumerate() {
        for other in &keys[..at] {
            if conflict(index, key, other)? {
                return Err(errors::not_exclusive(&index.name).into());
            }
        }
    }
    Ok(())
}

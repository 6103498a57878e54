//! What a table's indexes make of an update: whether it is HOT, and how strongly it locks.
//!
//! Source: `RelationGetIndexAttrBitmap`, `HeapDetermineColumnsInfo`.

use std::collections::BTreeSet;
use std::sync::Arc;

use simdb_models::history::RowTest;
use simdb_models::id::{ColumnId, IndexId, VariableId};
use simdb_models::schema::{Index, Table};
use simdb_models::sql::{Expr, ExprKind, LockStrength};
use simdb_models::value::Row;

use crate::plan::key_test;

pub struct Layout {
    /// The columns that any index mentions.
    indexed: BTreeSet<ColumnId>,
    /// The columns that a foreign key could point to.
    keys: BTreeSet<ColumnId>,
    /// For each index, how the history describes a search for one key.
    key_tests: Vec<Arc<RowTest>>,
}

fn differ(columns: &BTreeSet<ColumnId>, old: &Row, new: &Row) -> bool {
    columns.iter().any(|column| old[column.index()] != new[column.index()])
}

impl Layout {
    pub fn new(table: &Table) -> Layout {
        let (mut indexed, mut keys) = (BTreeSet::new(), BTreeSet::new());
        for (_, index) in table.numbered_indexes() {
            indexed.extend(&index.include);
            for expr in index.keys.iter().map(|key| &key.expr).chain(&index.predicate) {
                expr.walk(&mut |inner| indexed.extend(inner.as_column()));
            }
            let columns: Option<Vec<_>> =
                index.keys.iter().map(|key| key.expr.as_column()).collect();
            keys.extend(
                columns.filter(|_| index.unique && index.predicate.is_none()).into_iter().flatten(),
            );
        }
        let test = |index: &Index| {
            if !index.exclusion.is_empty() {
                return exclusion_test(index);
            }
            key_test(index.keys.iter().map(|key| key.expr.clone()), index.predicate.as_ref())
        };
        Layout { indexed, keys, key_tests: table.indexes.iter().map(test).collect() }
    }

    pub fn key_test(&self, index: IndexId) -> &Arc<RowTest> {
        &self.key_tests[index.index()]
    }

    pub fn is_indexed(&self, column: ColumnId) -> bool {
        self.indexed.contains(&column)
    }

    pub fn is_hot(&self, old: &Row, new: &Row) -> bool {
        !differ(&self.indexed, old, new)
    }

    /// A write that leaves every key as it is need not keep out foreign keys. No `new` is a DELETE.
    pub fn write_strength(&self, old: &Row, new: Option<&Row>) -> LockStrength {
        strength(new.is_none_or(|new| differ(&self.keys, old, new)))
    }

    /// For a lock that is taken before the new values are known. Source: `ExecUpdateLockMode`.
    pub fn strength_for(&self, updated: &[ColumnId]) -> LockStrength {
        strength(updated.iter().any(|column| self.keys.contains(column)))
    }
}

/// The rows that conflict with one whose elements are the test's variables.
fn exclusion_test(index: &Index) -> Arc<RowTest> {
    fn fill_in(expr: &mut Expr, sides: &[ExprKind; 2]) {
        match expr.as_column() {
            Some(side) => expr.kind = sides[side.index()].clone(),
            None => expr.operands_mut().into_iter().for_each(|operand| fill_in(operand, sides)),
        }
    }
    let conflicts = index.exclusion.iter().zip(0..).map(|(element, at)| {
        let mut condition = element.conflicts.clone();
        fill_in(&mut condition, &[ExprKind::Variable(VariableId(at)), element.expr.kind.clone()]);
        condition
    });
    Arc::new(RowTest::new(conflicts.chain(index.predicate.clone()).collect(), Vec::new()))
}

fn strength(changes_key: bool) -> LockStrength {
    if changes_key { LockStrength::Update } else { LockStrength::NoKeyUpdate }
}

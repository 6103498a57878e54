//! The items that one statement reads, locks and writes.
//!
//! An item is a row of a keyed table, or else a whole table together with all that foreign keys and partitioning tie to
//! it. Each item has a bit. When bits run out they are shared, which can only add conflicts.

use std::collections::HashMap;
use std::ops::BitOr;

use petgraph::unionfind::UnionFind;
use simdb_models::id::{StatementId, TableId};
use simdb_models::program::Program;
use simdb_models::sql::{Control, DataStatement, Effect, Expr, ExprKind, Statement};

use super::keyed::{Lookup, keyed_tables, tables_in};
use crate::engine::{Database, Engine};

pub(super) type Items = u128;

/// Sequences and advisory locks, which belong to no table.
const SERVER_WIDE: Items = 1;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Access {
    /// Includes `claims`.
    pub reads: Items,
    /// What it may lock or write. Includes `writes`.
    pub claims: Items,
    pub writes: Items,
    /// It may take a snapshot.
    pub snapshots: bool,
    /// It is no transaction control, so it commits nothing unless it stands alone.
    pub is_data: bool,
}

/// Says which bit stands for each item.
pub(super) struct ItemMap<'e> {
    program: &'e Program,
    /// By `TableId`.
    tables: Vec<Items>,
    /// The item of each statement that finds one known row of a keyed table.
    rows: HashMap<StatementId, Items>,
}

impl BitOr for Access {
    type Output = Access;

    fn bitor(self, other: Access) -> Access {
        Access {
            reads: self.reads | other.reads,
            claims: self.claims | other.claims,
            writes: self.writes | other.writes,
            snapshots: self.snapshots || other.snapshots,
            is_data: self.is_data && other.is_data,
        }
    }
}

impl<'e> ItemMap<'e> {
    pub fn new(engine: &'e Engine, start: &Database) -> ItemMap<'e> {
        let (program, keyed) = (engine.program(), keyed_tables(engine));
        let schema = &program.schema;
        let mut tied = UnionFind::<usize>::new(schema.tables.len());
        for (child, table) in schema.tables.iter().enumerate() {
            table.foreign_keys.iter().for_each(|key| _ = tied.union(child, key.parent.index()));
            table.partition.iter().for_each(|own| _ = tied.union(child, own.parent.index()));
        }
        let mut bits = HashMap::new();
        let mut bit = |item: (usize, Option<usize>)| -> Items {
            let next = 1 + bits.len() as u32 % (Items::BITS - 1);
            1 << *bits.entry(item).or_insert(next)
        };
        let mut tables: Vec<Items> =
            (0..keyed.len()).map(|at| bit((tied.find(at), None))).collect();
        let (mut rows, mut contents) = (HashMap::new(), HashMap::new());
        for step in &program.steps {
            let lookup = Lookup::of(program, step.statement);
            let Some(lookup) = lookup.filter(|lookup| keyed[lookup.table.index()]) else {
                continue;
            };
            let table = lookup.table;
            let contents =
                contents.entry(table).or_insert_with(|| engine.committed_rows(start, table));
            // A miss locks a gap, and a variable may name any row: both count as the whole table.
            if let Some(row) = lookup.find(program, contents) {
                let item = bit((table.index(), Some(row)));
                tables[table.index()] |= item;
                rows.insert(step.statement, item);
            }
        }
        ItemMap { program, tables, rows }
    }

    /// That of a step, with all that it sets off. With `reads_lock`, even a plain SELECT takes locks.
    pub fn access(&self, id: StatementId, reads_lock: bool) -> Access {
        // On InnoDB, whether a read in a routine locks depends on the statement that it runs for.
        let inner_reads_lock = reads_lock || !self.program.server().is_postgres();
        let inner = self.program.statements_of(id).into_iter().skip(1);
        inner.fold(self.own_access(id, reads_lock), |all, inner| {
            all | self.own_access(inner, inner_reads_lock)
        })
    }

    fn own_access(&self, id: StatementId, reads_lock: bool) -> Access {
        let data = match self.program.statement(id) {
            Statement::Data(data) => data,
            Statement::Control(Control::Begin { consistent_snapshot, .. }) => {
                return Access { snapshots: *consistent_snapshot, ..Access::default() };
            }
            Statement::Control(_) | Statement::Block(_) | Statement::SchemaChange(_) => {
                return Access::default();
            }
            // The server may get as far as its snapshot before it rejects the statement.
            Statement::Rejected(_) => return Access { snapshots: true, ..Access::default() },
        };
        let item = |table: TableId| *self.rows.get(&id).unwrap_or(&self.tables[table.index()]);
        let reads = tables_in(data).map(item).fold(0, BitOr::bitor);
        let writes = data.writes().map(|write| item(write.table)).fold(0, BitOr::bitor);
        let locks = reads_lock || writes != 0 || data.blocks().any(|block| !block.locks.is_empty());
        let outside = if self.has_effects(data) { SERVER_WIDE } else { 0 };
        let claims = outside | if locks { reads } else { 0 };
        Access { reads, claims, writes, snapshots: true, is_data: true }
    }

    fn has_effects(&self, data: &DataStatement) -> bool {
        let is_effect = |kind: &ExprKind| matches!(kind, ExprKind::Effect(effect, _) if !matches!(effect, Effect::Setting(_) | Effect::Call { .. }));
        let mut found = false;
        data.operations().for_each(|op| op.walk(&mut |expr: &Expr| found |= is_effect(&expr.kind)));
        let written =
            data.writes().map(|write| self.tables[write.table.index()]).fold(0, BitOr::bitor);
        let tables = self.program.schema.tables.iter().zip(&self.tables);
        let columns =
            tables.filter(|(_, item)| *item & written != 0).flat_map(|(table, _)| &table.columns);
        found
            || columns.flat_map(|column| &column.default).any(|default| default.contains(is_effect))
    }
}

//! The ids of tables, columns, indexes and sequences, which are the same in all of a program's catalogs.
//!
//! A name cannot give the id, since a migration drops one `orders` and renames another table to it. Each
//! thing is known by its [`Birth`], which is the statement that made it.

use std::collections::HashMap;

use simdb_models::id::{ColumnId, IndexId, SequenceId, TableId};
use simdb_models::schema::{Column, Index, IndexState, Schema, Sequence, Table};
use simdb_models::sql::ExprKind;

use super::Definitions;
use super::definition::TableDefinition;

/// Tells a table, a column, an index, a constraint or a sequence from all others. The default is none yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Birth {
    /// Those of the setup count from 1, and each text of DDL in the steps has a number after them.
    pub statement: usize,
    /// How often that text had changed the catalog before.
    pub repeat: usize,
    /// Counts what the statement made.
    pub ordinal: usize,
    /// For a part of a table, a hash of that table and of what the part is. One text can make different things
    /// in different catalogs, as when its table's name has gone to another.
    pub place: u64,
}

impl Birth {
    /// The birth of the next thing that the statement makes.
    pub(super) fn next(&mut self) -> Birth {
        self.ordinal += 1;
        *self
    }
}

/// An id for everything that exists in any of some catalogs.
#[derive(Default)]
pub struct Layout {
    ids: HashMap<Birth, u16>,
    /// A partition shares the ids of its parent's columns. This leads from it to the parent, and from each
    /// of its columns to the parent's.
    stands_for: HashMap<Birth, Birth>,
    /// For each table that stands for no other.
    columns: HashMap<Birth, u16>,
    indexes: HashMap<Birth, u16>,
    pub(super) tables: usize,
    pub(super) sequences: usize,
}

impl Layout {
    pub fn of(catalogs: &[&Definitions]) -> Layout {
        Layout::of_some(catalogs, |_| true)
    }

    /// Leaves out the tables that are not wanted.
    pub(super) fn of_some(
        catalogs: &[&Definitions],
        is_wanted: impl Fn(&TableDefinition) -> bool,
    ) -> Layout {
        let mut layout = Layout::default();
        for definitions in catalogs {
            for table in definitions.tables.values() {
                definitions.parent_of(table).into_iter().for_each(|it| layout.join(table, it));
            }
        }
        for definitions in catalogs {
            let tables = definitions.oldest_first().into_iter();
            tables.filter(|table| is_wanted(table)).for_each(|table| layout.add(table));
            for sequence in &definitions.sequences.all {
                layout.ids.entry(sequence.birth).or_insert_with(|| {
                    layout.sequences += 1;
                    layout.sequences as u16 - 1
                });
            }
        }
        layout
    }

    fn join(&mut self, partition: &TableDefinition, parent: &TableDefinition) {
        let columns = partition.columns.iter().filter_map(|column| {
            Some((column.birth, parent.columns[parent.position(&column.name)?].birth))
        });
        for (own, other) in columns.chain([(partition.birth, parent.birth)]) {
            let (own, other) = (self.root(own), self.root(other));
            if own != other {
                self.stands_for.insert(own, other);
            }
        }
    }

    fn root(&self, mut birth: Birth) -> Birth {
        while let Some(next) = self.stands_for.get(&birth) {
            birth = *next;
        }
        birth
    }

    fn add(&mut self, table: &TableDefinition) {
        let number = |count: &mut u16| std::mem::replace(count, *count + 1);
        self.ids.entry(table.birth).or_insert_with(|| {
            self.tables += 1;
            self.tables as u16 - 1
        });
        let family = self.root(table.birth);
        for column in &table.columns {
            let (birth, count) = (self.root(column.birth), self.columns.entry(family).or_default());
            self.ids.entry(birth).or_insert_with(|| number(count));
        }
        for index in table.indexes_in_order() {
            let count = self.indexes.entry(table.birth).or_default();
            self.ids.entry(index.birth).or_insert_with(|| number(count));
        }
    }

    pub(super) fn table(&self, birth: Birth) -> Option<TableId> {
        self.ids.get(&birth).copied().map(TableId)
    }

    pub(super) fn column(&self, birth: Birth) -> ColumnId {
        ColumnId(self.ids[&self.root(birth)])
    }

    pub(super) fn index(&self, birth: Birth) -> IndexId {
        IndexId(self.ids[&birth])
    }

    pub(super) fn index_if_known(&self, birth: Birth) -> Option<IndexId> {
        self.ids.get(&birth).copied().map(IndexId)
    }

    pub(super) fn sequence(&self, birth: Birth) -> SequenceId {
        SequenceId(self.ids[&birth])
    }

    /// How many columns and how many indexes the table has ids for.
    pub(super) fn size_of(&self, table: Birth) -> (usize, usize) {
        let count = |count: Option<&u16>| usize::from(count.copied().unwrap_or(0));
        (count(self.columns.get(&self.root(table))), count(self.indexes.get(&table)))
    }
}

/// Gives what is absent from a schema the name and the shape that it has where it exists, so that a report
/// can name it and an engine can lay out its storage.
pub fn describe_absent(schemas: &mut [&mut Schema]) {
    let Some(mut known) = schemas.first().map(|first| (**first).clone()) else { return };
    schemas.iter().for_each(|schema| learn(&mut known, schema));
    for schema in schemas {
        for (table, known) in schema.tables.iter_mut().zip(&known.tables) {
            if !table.exists {
                let Table { name, auto_increment_start, kind, .. } = known.clone();
                let (columns, indexes) = (known.columns.clone(), known.indexes.clone());
                *table = Table {
                    name,
                    auto_increment_start,
                    kind,
                    columns,
                    indexes,
                    ..Table::default()
                };
            }
            for (at, known) in known.columns.iter().enumerate() {
                if !table.column_order.contains(&ColumnId(at as u16)) {
                    table.columns[at] = Column::new(&known.name, known.ty.clone());
                }
            }
            for (at, known) in known.indexes.iter().enumerate() {
                if !table.index_order.contains(&IndexId(at as u16)) {
                    table.indexes[at] = absent(known);
                }
            }
        }
        for (sequence, known) in schema.sequences.iter_mut().zip(&known.sequences) {
            if !sequence.exists {
                *sequence = Sequence { name: String::new(), exists: false, ..*known };
            }
        }
    }
}

/// Adds what exists in `schema` and is not yet known.
fn learn(known: &mut Schema, schema: &Schema) {
    for (known, table) in known.tables.iter_mut().zip(&schema.tables).filter(|(_, it)| it.exists) {
        if !known.exists {
            known.clone_from(table);
        }
        for id in table.shown_columns() {
            if known.column(id).name.is_empty() {
                known.columns[id.index()] = table.column(id).clone();
            }
        }
        for (id, index) in table.numbered_indexes() {
            if known.index_at(id).state == IndexState::Absent {
                known.indexes[id.index()] = index.clone();
            }
        }
    }
    let sequences = known.sequences.iter_mut().zip(&schema.sequences);
    sequences.filter(|(known, _)| !known.exists).for_each(|(known, it)| known.clone_from(it));
}

/// The routines that another catalog's expressions call have other ids here, so those are left out.
fn absent(index: &Index) -> Index {
    let mut keys = index.keys.clone();
    keys.retain(|key| !key.expr.contains(|kind| matches!(kind, ExprKind::Effect(..))));
    let (predicate, exclusion, state) = (None, Vec::new(), IndexState::Absent);
    Index { keys, predicate, exclusion, state, ..index.clone() }
}

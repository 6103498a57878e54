//! Tables, with their indexes and constraints, as they stand when the setup has run.
//!
//! Expressions here name the table's own row as [`SourceId::ROW`](crate::id::SourceId::ROW).

use crate::id::{ColumnId, IndexId, SequenceId, TableId};
use crate::sql::Expr;
use crate::value::Type;

#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub tables: Vec<Table>,
    pub sequences: Vec<Sequence>,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    /// In the order in which this server's writes visit them. It includes those that the server
    /// makes by itself for constraints.
    pub indexes: Vec<Index>,
    pub checks: Vec<Check>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The foreign keys that point here, as (child, position in its `foreign_keys`), in the order
    /// in which the server handles them.
    pub referenced_by: Vec<(TableId, usize)>,
    /// The first value of the table's AUTO_INCREMENT column.
    pub auto_increment_start: i64,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub not_null: bool,
    /// Not yet converted to `ty`. A serial or identity column draws from its sequence here.
    pub default: Option<Expr>,
    /// MySQL's `ON UPDATE CURRENT_TIMESTAMP`.
    pub on_update: Option<Expr>,
    pub auto_increment: bool,
    /// `GENERATED ALWAYS AS IDENTITY`.
    pub always_generated: bool,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub name: String,
    /// Empty for a PostgreSQL index that is never searched, such as a GIN index. Its columns are in
    /// `include`, because changing one still rules out a HOT update.
    pub keys: Vec<IndexKey>,
    pub include: Vec<ColumnId>,
    pub primary: bool,
    pub unique: bool,
    pub deferral: Deferral,
    /// The WHERE of a partial index.
    pub predicate: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct IndexKey {
    pub expr: Expr,
    pub descending: bool,
    /// MySQL's `KEY (name(10))`. Longer values are refused, so it locks as a key on the whole
    /// column does, but the index neither covers the column nor gives its order.
    pub prefix: Option<u32>,
}

/// When a constraint is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Deferral {
    #[default]
    NotDeferrable,
    InitiallyImmediate,
    InitiallyDeferred,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub condition: Expr,
}

#[derive(Clone, Debug)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<ColumnId>,
    pub parent: TableId,
    pub parent_columns: Vec<ColumnId>,
    pub parent_index: IndexId,
    pub on_delete: ReferentialAction,
    pub on_update: ReferentialAction,
    pub deferral: Deferral,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ReferentialAction {
    #[default]
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

#[derive(Clone, Debug)]
pub struct Sequence {
    pub name: String,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
}

impl Schema {
    pub fn table(&self, id: TableId) -> &Table {
        &self.tables[id.index()]
    }

    pub fn sequence(&self, id: SequenceId) -> &Sequence {
        &self.sequences[id.index()]
    }

    pub fn table_ids(&self) -> impl Iterator<Item = TableId> + use<> {
        (0..self.tables.len() as u16).map(TableId)
    }
}

impl Table {
    pub fn column(&self, id: ColumnId) -> &Column {
        &self.columns[id.index()]
    }

    pub fn index_at(&self, id: IndexId) -> &Index {
        &self.indexes[id.index()]
    }

    pub fn numbered_indexes(&self) -> impl Iterator<Item = (IndexId, &Index)> {
        (0..).map(IndexId).zip(&self.indexes)
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.primary)
    }
}

//! Tables, with their indexes and constraints, as they stand in one catalog.
//!
//! Where DDL runs among the rows, each catalog lists every table, column, index and sequence that any of them
//! has, and says which exist in it. So ids mean the same in all, and a row always has its full width.
//!
//! Expressions here name the table's own row as [`SourceId::ROW`](crate::id::SourceId::ROW).

mod partition;
mod trigger;

pub use partition::{Partition, PartitionBound, Partitioning};
pub use trigger::{Timing, Trigger, TriggerEvent};

use crate::id::{ColumnId, IndexId, SequenceId, TableId};
use crate::sql::Expr;
use crate::value::{Field, RecordType, Type};

/// Everything that the setup defines and that statements can use.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    /// The tables, by [`TableId`].
    pub tables: Vec<Table>,
    /// The sequences, by [`SequenceId`], with those behind serial and identity columns.
    pub sequences: Vec<Sequence>,
}

/// The definition of a table. Its rows are in the engine's state.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The name that reports show.
    pub name: String,
    /// False if it is yet to be created, or has been dropped.
    pub exists: bool,
    /// The columns by [`ColumnId`], which is also their order in a row. One that does not exist has no
    /// default and no constraint.
    pub columns: Vec<Column>,
    /// The columns that exist, in the order of `*`.
    pub column_order: Vec<ColumnId>,
    /// The indexes by [`IndexId`], with those that the server makes by itself for constraints.
    pub indexes: Vec<Index>,
    /// The indexes that exist, in the order in which this server's writes visit them. That order decides
    /// which lock is taken first.
    pub index_order: Vec<IndexId>,
    /// The CHECK constraints that each written row must pass.
    pub checks: Vec<CheckConstraint>,
    /// The foreign keys of which this table is the child.
    pub foreign_keys: Vec<ForeignKey>,
    /// The foreign keys that point here, as (child, position in its `foreign_keys`), in the order
    /// in which the server handles them.
    pub referenced_by: Vec<(TableId, usize)>,
    /// The triggers that the scenario can set off. Those of one kind are in the order in which they fire.
    pub triggers: Vec<Trigger>,
    /// The first value of the table's AUTO_INCREMENT column.
    pub auto_increment_start: i64,
    /// PostgreSQL's UNLOGGED: a crash empties the table.
    pub unlogged: bool,
    /// PostgreSQL's `fillfactor`, if the table sets one: how full inserts make a page, in percent.
    pub fill_factor: Option<u8>,
    /// If the setup analyzes the table, how many statements of
    /// [`Program::setup`](crate::program::Program::setup) had run when it last did.
    pub analyzed_after: Option<usize>,
    /// Likewise for the last index that was built on the table once it could have rows.
    pub indexed_after: Option<usize>,
    /// Present if it is a partitioned table.
    pub partitioning: Option<Partitioning>,
    /// Present if it is a partition.
    pub partition: Option<Partition>,
    /// Whether it is a materialized view.
    pub kind: TableKind,
}

/// What has columns and a [`TableId`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TableKind {
    /// A table.
    #[default]
    Table,
    /// Only REFRESH writes to it.
    MaterializedView {
        /// False after WITH NO DATA, when it is an error to read it.
        is_populated: bool,
    },
}

/// A column, with all that decides which value a write stores in it.
#[derive(Clone, Debug)]
pub struct Column {
    /// The name that statements and messages use.
    pub name: String,
    /// The type that a value is converted to before it is stored.
    pub ty: Type,
    /// Whether storing NULL is an error.
    pub not_null: bool,
    /// The value when a write gives none, not yet converted to `ty`. A serial or identity column
    /// draws from its sequence here.
    pub default: Option<Expr>,
    /// MySQL's `ON UPDATE CURRENT_TIMESTAMP`.
    pub on_update: Option<Expr>,
    /// Whether it draws from the table's counter, as with MySQL's AUTO_INCREMENT.
    pub auto_increment: bool,
    /// `GENERATED ALWAYS AS IDENTITY`.
    pub always_generated: bool,
    /// `GENERATED ALWAYS AS (…)`. No statement can give such a column a value.
    pub generated: Option<Generated>,
}

/// How a generated column follows from the rest of its row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generated {
    /// Not yet converted to the column's type. It names no generated column that is shown after this one.
    pub expr: Expr,
    /// STORED, and not VIRTUAL.
    pub is_stored: bool,
}

/// An index, or the PRIMARY KEY or UNIQUE constraint that one enforces.
///
/// Indexes matter to isolation because a search locks what it passes in the index that it follows.
#[derive(Clone, Debug, Default)]
pub struct Index {
    /// The name that locks and duplicate-key errors show.
    pub name: String,
    /// What the entries are sorted by. It is empty for a PostgreSQL index that is never searched,
    /// such as a GIN index. The columns of that are in `include`, because changing one still rules
    /// out a HOT update.
    pub keys: Vec<IndexKey>,
    /// Columns that entries hold but are not sorted by, as after INCLUDE.
    pub include: Vec<ColumnId>,
    /// Whether it is the primary key.
    pub primary: bool,
    /// Whether two rows with equal keys are an error.
    pub unique: bool,
    /// When uniqueness is checked.
    pub deferral: Deferral,
    /// The WHERE of a partial index.
    pub predicate: Option<Expr>,
    /// NULLS NOT DISTINCT: keys with a NULL in the same place can be duplicates.
    pub nulls_not_distinct: bool,
    /// The elements of an exclusion constraint. Such an index has no `keys` and is not `unique`. Two rows
    /// that pass the `predicate` exclude each other if they conflict in every element.
    pub exclusion: Vec<ExclusionElement>,
    /// Its access method. Only a B-tree has `keys`.
    pub method: IndexMethod,
    /// How far it is in use.
    pub state: IndexState,
    /// In a partition, the index of the partitioned table that this one is a part of.
    pub parent_index: Option<IndexId>,
}

/// What follows USING in an index of PostgreSQL's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IndexMethod {
    /// The default, and all that InnoDB has.
    #[default]
    Btree,
    /// The usual one for an exclusion constraint.
    Gist,
    /// For arrays, JSON and text search.
    Gin,
    /// Such as hash and BRIN.
    Other,
}

/// `expression WITH operator` in an exclusion constraint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExclusionElement {
    /// What the index holds for a row. A row for which it is NULL conflicts with none.
    pub expr: Expr,
    /// The operator, as a condition on a row of two columns: this element of one row, and of the other.
    pub conflicts: Expr,
}

/// CREATE INDEX CONCURRENTLY takes an index down this list, and DROP INDEX CONCURRENTLY takes it up. One that
/// fails leaves it where it is. Source: PostgreSQL, `index_set_state_flags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum IndexState {
    /// It does not exist in this catalog.
    Absent,
    /// It has its name, but writes pass it by.
    Declared,
    /// Writes make entries, and it rejects duplicates, but no search uses it.
    Ready,
    /// It is in full use.
    #[default]
    Valid,
}

/// One part of an index's key.
#[derive(Clone, Debug)]
pub struct IndexKey {
    /// A column, or an expression such as `lower(email)`.
    pub expr: Expr,
    /// Whether larger values come first.
    pub descending: bool,
    /// MySQL's `KEY (name(10))`. Longer values are refused, so it locks as a key on the whole
    /// column does, but the index neither covers the column nor gives its order.
    pub prefix: Option<u32>,
}

/// When a constraint is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Deferral {
    /// At once, whatever SET CONSTRAINTS says.
    #[default]
    NotDeferrable,
    /// When the statement ends, unless SET CONSTRAINTS puts it off until COMMIT.
    InitiallyImmediate,
    /// At COMMIT, unless SET CONSTRAINTS brings it forward.
    InitiallyDeferred,
}

/// A CHECK constraint. It sees one row, so no concurrent transaction can break it.
#[derive(Clone, Debug)]
pub struct CheckConstraint {
    /// The name that the error shows.
    pub name: String,
    /// A row is rejected if this is false. Unknown passes.
    pub condition: Expr,
    /// The domain that it comes from, which the error then names in place of the table.
    pub domain: Option<String>,
}

/// The rule that each row of a child table has a parent row. Enforcing it takes locks on a table
/// that the statement does not name.
#[derive(Clone, Debug)]
pub struct ForeignKey {
    /// The name that errors show and that SET CONSTRAINTS takes.
    pub name: String,
    /// The child's columns that hold the parent's key.
    pub columns: Vec<ColumnId>,
    /// The table that is referred to.
    pub parent: TableId,
    /// The parent's columns, in the order of `columns`.
    pub parent_columns: Vec<ColumnId>,
    /// What happens to the children when their parent is deleted.
    pub on_delete: ReferentialAction,
    /// What happens to the children when their parent's key changes.
    pub on_update: ReferentialAction,
    /// When the rule is checked.
    pub deferral: Deferral,
    /// How many statements of [`Program::setup`](crate::program::Program::setup) ran before it was made.
    /// See [`Program::enforces`](crate::program::Program::enforces).
    pub created_after: usize,
}

/// What a foreign key does when a parent row that has children is deleted or changes its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ReferentialAction {
    /// It is an error if the children are still orphans when the constraint is checked.
    #[default]
    NoAction,
    /// It is an error, and the check cannot be deferred.
    Restrict,
    /// The children are deleted too, or take the new key.
    Cascade,
    /// The children's columns become NULL.
    SetNull,
    /// The children's columns take their defaults.
    SetDefault,
}

/// A PostgreSQL sequence. It stands outside transactions: a rollback gives no value back.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// The name that `nextval` takes.
    pub name: String,
    /// False if it is yet to be created, or has been dropped.
    pub exists: bool,
    /// The first value that it gives.
    pub start: i64,
    /// The step from one value to the next, which may be negative.
    pub increment: i64,
    /// The lowest value that it may give.
    pub min: i64,
    /// The highest value that it may give.
    pub max: i64,
    /// CYCLE: past one bound it goes on from the other, and does not fail.
    pub cycles: bool,
    /// A crash puts it back to its start.
    pub unlogged: bool,
}

impl Schema {
    /// The table that a bound statement names by this id.
    pub fn table(&self, id: TableId) -> &Table {
        &self.tables[id.index()]
    }

    /// The table that exists under this name.
    pub fn table_named(&self, name: &str) -> Option<TableId> {
        self.table_ids().find(|id| self.table(*id).exists && self.table(*id).name == name)
    }

    /// The table, and then its partitions at any depth, each before its own.
    pub fn with_partitions(&self, id: TableId) -> Vec<TableId> {
        let partitions = self.table(id).partitioning.iter().flat_map(|all| &all.partitions);
        [id].into_iter().chain(partitions.flat_map(|id| self.with_partitions(*id))).collect()
    }

    /// The sequence that a bound expression names by this id.
    pub fn sequence(&self, id: SequenceId) -> &Sequence {
        &self.sequences[id.index()]
    }

    /// The id of each table, in order.
    pub fn table_ids(&self) -> impl Iterator<Item = TableId> + use<> {
        (0..self.tables.len() as u16).map(TableId)
    }
}

impl Column {
    /// A column with no default and no constraint.
    pub fn new(name: &str, ty: Type) -> Column {
        Column {
            name: name.to_owned(),
            ty,
            not_null: false,
            default: None,
            on_update: None,
            auto_increment: false,
            always_generated: false,
            generated: None,
        }
    }
}

impl Table {
    /// The columns that `*` stands for, in its order.
    pub fn shown_columns(&self) -> impl Iterator<Item = ColumnId> {
        self.column_order.iter().copied()
    }

    /// Its defaults and generated columns, its CHECKs, and the keys and conditions of its indexes.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let defaults = self.columns.iter().flat_map(|column| &column.default);
        let keys = self.indexes.iter().flat_map(|index| &index.keys).map(|key| &key.expr);
        let predicates = self.indexes.iter().flat_map(|index| &index.predicate);
        let generated = self.columns.iter().flat_map(|column| &column.generated);
        let excluded = self.indexes.iter().flat_map(|index| &index.exclusion);
        defaults
            .chain(generated.map(|generated| &generated.expr))
            .chain(excluded.map(|element| &element.expr))
            .chain(self.checks.iter().map(|check| &check.condition))
            .chain(keys)
            .chain(predicates)
    }

    /// Those, and every other expression in it.
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        let mut all = Vec::from_iter(self.checks.iter_mut().map(|check| &mut check.condition));
        for column in &mut self.columns {
            all.extend(column.default.iter_mut().chain(&mut column.on_update));
            all.extend(column.generated.as_mut().map(|generated| &mut generated.expr));
        }
        for index in &mut self.indexes {
            all.extend(index.keys.iter_mut().map(|key| &mut key.expr).chain(&mut index.predicate));
            all.extend(index.exclusion.iter_mut().flat_map(|it| [&mut it.expr, &mut it.conflicts]));
        }
        all.extend(self.partitioning.iter_mut().flat_map(|partitioning| &mut partitioning.key));
        all.extend(self.partition.as_mut().map(|partition| &mut partition.condition));
        all
    }

    /// The type of a whole row, with a field for each of the [shown columns](Table::shown_columns).
    pub fn row_type(&self) -> Type {
        let field =
            |id| Field { name: self.column(id).name.clone(), ty: self.column(id).ty.clone() };
        let fields = self.shown_columns().map(field).collect();
        Type::Record(RecordType { name: self.name.clone(), fields }.into())
    }

    /// The column at this position of a row.
    pub fn column(&self, id: ColumnId) -> &Column {
        &self.columns[id.index()]
    }

    /// The index at this position of [`Table::indexes`].
    pub fn index_at(&self, id: IndexId) -> &Index {
        &self.indexes[id.index()]
    }

    /// Each index that exists, with its id, in the order in which writes visit them.
    pub fn numbered_indexes(&self) -> impl Iterator<Item = (IndexId, &Index)> {
        self.index_order.iter().map(|id| (*id, self.index_at(*id)))
    }

    /// The index of the primary key, if the table declares one.
    pub fn primary_key(&self) -> Option<&Index> {
        self.numbered_indexes().map(|(_, index)| index).find(|index| index.primary)
    }
}

//! Tables, with their indexes and constraints, as they stand when the setup has run.
//!
//! Expressions here name the table's own row as [`SourceId::ROW`](crate::id::SourceId::ROW).

mod trigger;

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
    /// The columns by [`ColumnId`], which is also their order in a row.
    pub columns: Vec<Column>,
    /// The indexes, in the order in which this server's writes visit them. That order decides which
    /// lock is taken first. It includes those that the server makes by itself for constraints.
    pub indexes: Vec<Index>,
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
}

/// An index, or the PRIMARY KEY or UNIQUE constraint that one enforces.
///
/// Indexes matter to isolation because a search locks what it passes in the index that it follows.
#[derive(Clone, Debug)]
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
    /// The first value that it gives.
    pub start: i64,
    /// The step from one value to the next, which may be negative.
    pub increment: i64,
    /// The lowest value that it may give.
    pub min: i64,
    /// The highest value that it may give.
    pub max: i64,
    /// A crash puts it back to its start.
    pub unlogged: bool,
}

impl Schema {
    /// The table that a bound statement names by this id.
    pub fn table(&self, id: TableId) -> &Table {
        &self.tables[id.index()]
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
        }
    }
}

impl Table {
    /// The columns that `*` stands for, in its order.
    pub fn shown_columns(&self) -> impl Iterator<Item = ColumnId> + use<> {
        (0..self.columns.len() as u16).map(ColumnId)
    }

    /// Its defaults, its CHECKs, and the keys and conditions of its indexes.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let defaults = self.columns.iter().flat_map(|column| &column.default);
        let keys = self.indexes.iter().flat_map(|index| &index.keys).map(|key| &key.expr);
        let predicates = self.indexes.iter().flat_map(|index| &index.predicate);
        defaults
            .chain(self.checks.iter().map(|check| &check.condition))
            .chain(keys)
            .chain(predicates)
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

    /// Each index with its id, in the order in which writes visit them.
    pub fn numbered_indexes(&self) -> impl Iterator<Item = (IndexId, &Index)> {
        (0..).map(IndexId).zip(&self.indexes)
    }

    /// The index of the primary key, if the table declares one.
    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.primary)
    }
}

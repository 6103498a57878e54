//! DDL as a step.
//!
//! Such a step leads from one catalog to another. The program is bound once for each catalog that its
//! steps can lead to, and tables, columns, indexes and sequences keep their ids from one to the next.
//!
//! ```text
//!             ADD COLUMN tier            CREATE INDEX ON users (tier)
//! catalog 0 ───────────────▶ catalog 1 ──────────────────────────────▶ catalog 2
//!     └─ here CREATE INDEX is rejected, once it has its lock on `users`
//! ```
//! A change says what is to be done to the rows. What each thing was and becomes is in the two catalogs.

use std::sync::Arc;
use std::time::Duration;

use super::{Expr, TableLockMode};
use crate::error::SqlError;
use crate::id::{CatalogId, ColumnId, IndexId, SequenceId, StatementId, TableId};

/// What a DDL statement does to the catalog that it is bound for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SchemaChange {
    /// The kind of statement, as PostgreSQL's reply names it: `ALTER TABLE`, `CREATE INDEX`.
    pub command: Arc<str>,
    /// The tables that it names or reaches, in the order in which PostgreSQL locks them.
    pub tables: Vec<NamedTable>,
    /// The error that it ends with once it has its locks. It then has no actions.
    pub rejection: Option<SqlError>,
    /// What it does, in order. It is empty if IF EXISTS or IF NOT EXISTS leaves nothing to do.
    pub actions: Vec<Action>,
    /// The names of the tables, indexes and sequences that it makes, or that it renames one to.
    pub new_names: Vec<Arc<str>>,
    /// What PostgreSQL says of it in notices, such as that it skips a table.
    pub notices: Vec<Arc<str>>,
    /// The catalog that it leaves if it succeeds.
    pub leads_to: CatalogId,
    /// Present in each stage of CREATE or DROP INDEX CONCURRENTLY.
    pub stage: Option<Stage>,
    /// MySQL's `ALGORITHM =`, unless that is DEFAULT.
    pub algorithm: Option<Algorithm>,
    /// MySQL's `LOCK =`, unless that is DEFAULT.
    pub lock: Option<AlterLock>,
    /// MariaDB's `WAIT n`, or zero for NOWAIT.
    pub wait: Option<Duration>,
}

/// A table's name in a statement. MySQL and MariaDB lock the name, whether or not a table has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamedTable {
    /// The name.
    pub name: Arc<str>,
    /// The table that has it before the statement runs.
    pub table: Option<TableId>,
    /// The lock that PostgreSQL takes. On any server, `AccessShare` is a read, `RowShare` a read FOR UPDATE
    /// or FOR SHARE, and `RowExclusive` a write. For MySQL's LOCK TABLES, `Share` is READ and `AccessExclusive`
    /// is WRITE.
    pub mode: TableLockMode,
    /// The statement is not about this table, but about one that a foreign key or LIKE ties to it.
    pub is_related: bool,
}

/// One of the three transactions of CREATE or DROP INDEX CONCURRENTLY.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    /// From 1 to 3.
    pub number: u8,
    /// The stage that follows once this one has committed. Its id is the same in every catalog.
    pub next: Option<StatementId>,
}

/// One thing that a DDL statement does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Something about this table.
    Table(TableId, TableAction),
    /// The sequence begins to exist.
    CreateSequence(SequenceId),
    /// ALTER SEQUENCE, and TRUNCATE … RESTART IDENTITY.
    AlterSequence {
        /// Which one.
        sequence: SequenceId,
        /// The next value that it gives, if it starts anew.
        restart: Option<i64>,
    },
    /// The sequence ceases to exist.
    DropSequence(SequenceId),
    /// A function, a procedure or a type is made, changed or dropped.
    Define,
}

/// What a DDL statement does to one table. A partition has actions of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TableAction {
    /// It begins to exist, empty, with all its indexes and constraints.
    Create,
    /// It ceases to exist.
    Drop,
    /// It gets another name.
    Rename,
    /// It is emptied, by TRUNCATE or by a REFRESH that is not concurrent.
    Truncate,
    /// These statements fill it, for CREATE TABLE … AS and for a materialized view. They are run in the
    /// catalog that the change leads to, in order and with one snapshot.
    Fill(Vec<StatementId>),
    /// Its rows are copied as they are: `ENGINE = InnoDB`, FORCE, SET LOGGED, VACUUM FULL.
    Rebuild,
    /// Each row gets the column's default, or its generated value.
    AddColumn {
        /// The new column.
        column: ColumnId,
        /// Whether PostgreSQL writes the table anew, because each row has a value of its own.
        rewrites: bool,
    },
    /// The column ceases to exist. Indexes that go with it have actions of their own.
    DropColumn(ColumnId),
    /// The column gets another name.
    RenameColumn(ColumnId),
    /// MySQL's FIRST or AFTER changes the order of the columns.
    MoveColumn(ColumnId),
    /// The column gets another type.
    Convert {
        /// Which one.
        column: ColumnId,
        /// Its new value, from the row as it was, not yet converted to the new type.
        value: Expr,
        /// False if each old value is a value of the new type as it stands, as when a `varchar` grows.
        rewrites: bool,
    },
    /// The column becomes NOT NULL, which each row must already be.
    SetNotNull(ColumnId),
    /// The column may be NULL from now on.
    DropNotNull(ColumnId),
    /// The column gets another default, or none.
    SetDefault(ColumnId),
    /// The index begins to exist, in the state that the next catalog gives it.
    AddIndex(IndexId),
    /// The index passes to the [state](crate::schema::IndexState) that the next catalog gives it.
    AdvanceIndex(IndexId),
    /// The index ceases to exist.
    DropIndex(IndexId),
    /// It has a new CHECK of this name. Unless that is NOT VALID, a `ValidateCheck` follows.
    AddCheck(Arc<str>),
    /// Each row must pass the CHECK that has this name in the next catalog.
    ValidateCheck(Arc<str>),
    /// It loses the CHECK of this name.
    DropCheck(Arc<str>),
    /// It has a new foreign key of this name. Unless that is NOT VALID, a `ValidateForeignKey` follows.
    AddForeignKey(Arc<str>),
    /// Each row must have a parent by the foreign key that has this name in the next catalog.
    ValidateForeignKey(Arc<str>),
    /// It loses the foreign key of this name.
    DropForeignKey(Arc<str>),
    /// Each row must belong here by the next catalog's [`Partition::condition`](crate::schema::Partition).
    /// It is asked of a table that is attached, and of a default partition that gets a sibling.
    ValidatePartition,
    /// MySQL's `AUTO_INCREMENT =`. The value is the next catalog's `auto_increment_start`.
    SetAutoIncrement,
    /// Only the catalog changes: a trigger, a comment, the name of an index, the set of its partitions.
    Redefine,
    /// MySQL's ALTER TABLE says of its columns only what is so already.
    Restate,
}

/// How MySQL and MariaDB carry out an ALTER TABLE, from the most work to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Algorithm {
    /// The server copies each row to a new table.
    Copy,
    /// InnoDB does the work, and may rebuild the table.
    Inplace,
    /// MariaDB's: in place, and with no rebuild.
    Nocopy,
    /// Only the catalog changes.
    Instant,
}

/// What an ALTER TABLE of MySQL or MariaDB keeps out while it works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AlterLock {
    /// Nothing.
    None,
    /// Writes.
    Shared,
    /// Reads and writes.
    Exclusive,
}

impl SchemaChange {
    /// What it does to each table, in order.
    pub fn table_actions(&self) -> impl Iterator<Item = (TableId, &TableAction)> {
        self.actions.iter().filter_map(|action| match action {
            Action::Table(table, action) => Some((*table, action)),
            _ => None,
        })
    }

    /// The statements that run on its behalf: its next stage, and those that fill a table.
    pub fn followers(&self) -> impl Iterator<Item = StatementId> {
        let fills = self.table_actions().flat_map(|(_, action)| match action {
            TableAction::Fill(statements) => &statements[..],
            _ => &[],
        });
        fills.copied().chain(self.stage.and_then(|stage| stage.next))
    }
}

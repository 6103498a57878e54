//! PostgreSQL's declarative partitions.
//!
//! A partitioned table holds no rows. Each of its partitions is a table with the same
//! [`ColumnId`](crate::id::ColumnId)s, and with its own copy of each index, CHECK and row trigger. A
//! foreign key is listed only where it was declared, and holds for the partitions of both its tables.

use crate::id::TableId;
use crate::sql::Expr;

/// How a partitioned table divides its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partitioning {
    /// The columns or expressions after PARTITION BY.
    pub key: Vec<Expr>,
    /// In the order of their bounds, with the default one last, as a scan visits them.
    pub partitions: Vec<TableId>,
}

/// A table's place under a partitioned one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// The partitioned table, which may itself be a partition.
    pub parent: TableId,
    /// The keys that it takes.
    pub bound: PartitionBound,
    /// True for just those of the parent's rows that belong here. It is never unknown.
    pub condition: Expr,
}

/// What follows FOR VALUES. Each expression is a literal of its key's type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PartitionBound {
    /// Any of these, of which one may be NULL.
    List(Vec<Expr>),
    /// From one key up to another, which is left out.
    Range {
        /// A value for each part of the key, or `None` for MINVALUE.
        from: Vec<Option<Expr>>,
        /// A value for each part of the key, or `None` for MAXVALUE.
        to: Vec<Option<Expr>>,
    },
    /// Those whose hash leaves this remainder. The `condition` of such a partition refuses the run.
    Hash {
        /// What the hash is divided by.
        modulus: u32,
        /// What is left.
        remainder: u32,
    },
    /// Those that no other partition takes.
    Default,
}

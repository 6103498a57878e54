//! Chooses access paths as the server does: by estimated cost.
//!
//! The path decides the order in which rows are locked and how much SSI takes to have been read, so a
//! verdict can hang on it. The server takes a table that was never analyzed for ten full pages, and
//! guesses each condition's selectivity from its shape. So its choice depends on the statement and on
//! the widths of the columns, and not on the rows. After ANALYZE a small table is one page, and nothing
//! beats reading all of it. In a large one, nothing beats an index.
//!
//! Every join runs as nested loops. A hash or merge join is one whose inner side is scanned only once.
//! Source: `costsize.c`, `selfuncs.c`, `indxpath.c`.

mod conditions;
mod cost;
mod estimate;
mod index;
mod join;
mod operator_index;
mod partitions;
mod rows;
mod scan;
mod statistics;

use std::sync::Arc;

use simdb_models::id::IndexId;
use simdb_models::schema::{Index, IndexState, Schema, Table};
use simdb_models::sql::{DataStatement, Expr, ExprKind, Select};

pub use self::partitions::{PartitionScan, Pruning, may_hold, scans};
pub use self::statistics::TableStatistics;
use crate::assumption::AccessMethod;
use crate::plan::{KeySearch, KeyTerm, Plan};

#[derive(Clone, Debug)]
pub struct Path {
    pub method: Method,
    /// Conditions on constants alone. Unless all hold, the planner knows that no row can match.
    pub premises: Vec<Expr>,
    /// The inner side of a join that is scanned once, and not for each outer row.
    pub is_materialized: bool,
    /// The inner side of a join that can have only one match.
    pub stops_at_match: bool,
    /// The position among the scan's conditions of an `IN (subquery)` that is the inner side of a
    /// nested loop, and so runs again for each row that passes the others.
    pub reruns: Option<usize>,
    /// The values of `IN (subquery)` that it looks up come out of a hash table, which drops repeats.
    /// Where there can be none, they come as the subquery gives them.
    pub hashes_values: bool,
    /// It looks for a `min` or `max`, which no NULL can be.
    pub skips_nulls: bool,
    /// The conditions fix a whole unique key.
    pub finds_one_key: bool,
    /// It follows a unique index on columns that cannot be NULL, or finds one key in it.
    pub has_unique_order: bool,
    pub needed: Needed,
    /// For a partitioned table, which has no rows of its own: the scans that are made one after another.
    pub partitions: Option<Arc<[PartitionScan]>>,
}

/// Which of the rows that a scan passes the result depends on. Only those count as read in the history,
/// so that an anomaly does not hang on whether an index spared the scan the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needed {
    All,
    /// Those that LIMIT takes after a sort.
    FirstSorted,
    /// That with the `min` or `max`.
    Extreme,
}

#[derive(Clone, Debug)]
pub enum Method {
    Seq,
    /// The entries that, in each group, some probe finds.
    Bitmap(Vec<Vec<Probe>>),
    /// An index-only scan is one too: no page is all-visible, so it fetches every row.
    Index {
        probe: Probe,
        backward: bool,
    },
}

/// A search of one index.
#[derive(Clone, Debug)]
pub struct Probe {
    pub index: IndexId,
    pub search: KeySearch,
    /// The conditions on keys past those of `search`, by position. They spare the heap a visit.
    pub later: Vec<(usize, KeySearch)>,
    /// For an index that is no B-tree, the conditions that it searches by, on `SourceId::ROW`.
    pub tests: Vec<Expr>,
}

impl Method {
    /// The subquery of `IN` whose values it looks up one by one, and their position in the index's key.
    pub fn driver(&self) -> Option<(usize, &Select)> {
        let Method::Index { probe, .. } = self else { return None };
        probe.search.equal.iter().enumerate().find_map(|(at, term)| match term {
            KeyTerm::Subquery(select) => Some((at, &**select)),
            _ => None,
        })
    }

    /// The indexes that it searches.
    pub fn indexes(&self) -> Vec<IndexId> {
        match self {
            Method::Seq => Vec::new(),
            Method::Bitmap(groups) => groups.iter().flatten().map(|probe| probe.index).collect(),
            Method::Index { probe, .. } => vec![probe.index],
        }
    }

    /// The node and the index, as EXPLAIN names them.
    pub fn explain(&self) -> (AccessMethod, Option<IndexId>) {
        match self {
            Method::Seq => (AccessMethod::SeqScan, None),
            Method::Bitmap(groups) => (AccessMethod::BitmapHeapScan, Some(groups[0][0].index)),
            Method::Index { probe, .. } => (AccessMethod::IndexScan, Some(probe.index)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Planner<'p> {
    schema: &'p Schema,
    /// By `TableId`.
    statistics: &'p [TableStatistics],
}

impl<'p> Planner<'p> {
    pub fn new(schema: &'p Schema, statistics: &'p [TableStatistics]) -> Planner<'p> {
        Planner { schema, statistics }
    }

    pub fn plan(self, statement: &DataStatement) -> Plan<Path> {
        let counts = rows::RowCounts::new(self, statement);
        Plan::new(statement, |block| join::plan_block(&counts, &conditions::rewritten(block)))
    }
}

/// The indexes that a plan may rely on, oldest first.
pub fn valid_indexes(table: &Table) -> impl Iterator<Item = (IndexId, &Index)> {
    table.numbered_indexes().filter(|(_, index)| index.state == IndexState::Valid)
}

/// Whether the planner can compute it. A client sends a variable's value as a literal.
pub fn is_constant(expr: &Expr) -> bool {
    !expr.contains(|kind| {
        matches!(kind, ExprKind::Column(..) | ExprKind::Effect(..) | ExprKind::Subquery(..))
    })
}

/// Whether running the block locks a row or calls a function with an effect, so that it matters how
/// often it runs.
pub fn leaves_marks(block: &Select) -> bool {
    let mut has_effect = false;
    block.walk(&mut |expr| has_effect |= matches!(expr.kind, ExprKind::Effect(..)));
    has_effect || block.blocks().iter().any(|inner| !inner.locks.is_empty())
}

//! What a result rests on besides the scenario: the access paths, and the conditions on the server.

use simdb_models::id::{StatementId, TableId};

/// How a statement is taken to reach the rows of one table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AssumedPath {
    /// The statement of one or more steps.
    pub statement: StatementId,
    /// The table that it reads.
    pub table: TableId,
    /// The name that the statement gives the table.
    pub alias: String,
    /// The kind of scan or lookup.
    pub method: AccessMethod,
    /// The index that it follows, as EXPLAIN names it.
    pub index: Option<String>,
}

/// A way to read a table: one of PostgreSQL's scan nodes, or one of MySQL's join types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMethod {
    /// PostgreSQL reads the whole heap.
    SeqScan,
    /// PostgreSQL follows an index, in the index's order.
    IndexScan,
    /// PostgreSQL collects rows from indexes, and reads them in the heap's order.
    BitmapHeapScan,
    /// InnoDB reads the whole clustered index.
    FullTableScan,
    /// InnoDB reads the whole of one index, for its order or because it covers the query.
    FullIndexScan,
    /// InnoDB looks up one constant unique key, while the statement is planned.
    Const,
    /// InnoDB looks up one unique key for each outer row.
    EqRef,
    /// InnoDB reads the entries that equal a key's prefix.
    Ref,
    /// InnoDB reads ranges of an index.
    Range,
    /// InnoDB reads several indexes, and takes the rows that all of them have, or that any has.
    IndexMerge,
}

impl AccessMethod {
    /// As EXPLAIN names it.
    pub fn name(self) -> &'static str {
        match self {
            AccessMethod::SeqScan => "Seq Scan",
            AccessMethod::IndexScan => "Index Scan",
            AccessMethod::BitmapHeapScan => "Bitmap Heap Scan",
            AccessMethod::FullTableScan => "ALL",
            AccessMethod::FullIndexScan => "index",
            AccessMethod::Const => "const",
            AccessMethod::EqRef => "eq_ref",
            AccessMethod::Ref => "ref",
            AccessMethod::Range => "range",
            AccessMethod::IndexMerge => "index_merge",
        }
    }
}

/// Something that a model takes to be true of its server, besides the access paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assumption {
    /// The scenario's rows share one page of each of PostgreSQL's tables and indexes.
    RelationsFitOnePage,
    /// VACUUM does not run, and no plan changes during a run.
    NoVacuum,
    /// PostgreSQL's hash tables give their keys in one of two orders, and EXISTS drives no join.
    TwoHashOrders,
    /// Tables are mostly tried as all of one kind.
    TablesAgeTogether,
    /// Nothing times out but a wait or a sleep, under a limit that the scenario sets.
    NoUnsetTimeout,
    /// PostgreSQL ends a session only in a wait, on which `transaction_timeout` is the shortest limit.
    NoSessionTimeout,
    /// No wait of InnoDB's runs into a limit that the scenario has not set.
    NoDefaultLockWaitTimeout,
    /// No session is ended for being idle, though the scenario limits that.
    NoIdleTimeout,
    /// In each of InnoDB's indexes, the scenario's rows are neighbours on one page.
    RowsShareOnePage,
    /// InnoDB's optimizer does not take this plan, though a statement that locks is open to it.
    PlanNotTaken(UntriedPlan),
}

/// A plan of MySQL or MariaDB that is not modelled. It gives the same rows as the model's, and locks others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UntriedPlan {
    /// A subquery's tables come at another place in the join, or its rows are stored.
    SubqueryStrategy,
    /// MariaDB finds a subquery too costly to bound a range by.
    RangeWithoutSubquery,
    /// A subquery on the right of a LEFT JOIN is merged into the join.
    MergedOuterJoin,
    /// An index is searched for the ranges of a negated condition.
    NegatedRanges,
    /// A skip scan or a loose index scan, which jump from one value of an index's first column to the next.
    SkipScan,
    /// Three indexes or more are intersected.
    WideIntersection,
}

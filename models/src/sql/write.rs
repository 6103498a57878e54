//! INSERT, UPDATE, DELETE and MERGE.
//!
//! A value to be stored is not yet converted to its column's type: that conversion has errors and
//! an order of its own, so the engine makes it.

use super::{Expr, Output, Select};
use crate::id::{ColumnId, IndexId, SourceId, TableId};

/// A change to the rows of one table, or on MySQL and MariaDB of several that are joined.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    /// The table that is changed.
    pub table: TableId,
    /// The row being changed. In RETURNING it is the row as written, or as it was before a DELETE.
    pub target: SourceId,
    /// Which rows change, and how.
    pub action: WriteAction,
    /// What each row that it inserts or updates must pass, if it writes through views.
    pub view_checks: Vec<ViewCheck>,
    /// The source by which RETURNING names OLD and NEW. Its two columns are those rows as records, or NULL
    /// where there is no such row.
    pub versions: Option<SourceId>,
    /// MySQL's IGNORE, which turns errors such as a duplicate key into warnings.
    pub ignore: bool,
    /// The columns of RETURNING, if it has that clause.
    pub returning: Option<Vec<Output>>,
    /// The changes to the other tables of `UPDATE a JOIN b` or `DELETE a, b`. Each has a copy of this
    /// one's block, which runs once for all of them.
    pub others: Vec<Write>,
}

/// The four kinds of write.
///
/// All but `Insert` find their rows with a query block that has no outputs, and has the target
/// among its FROM items.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WriteAction {
    /// INSERT, and MySQL's REPLACE.
    Insert {
        /// The columns that each row gives values for. The others take their defaults.
        columns: Vec<ColumnId>,
        /// Where the new rows come from.
        rows: InsertRows,
        /// What to do with a row whose key is taken.
        on_conflict: OnConflict,
    },
    /// UPDATE, which gives each row that it finds a new version.
    Update {
        /// Finds the rows to change.
        rows: Select,
        /// The assignments, as written.
        set: Vec<Assignment>,
    },
    /// DELETE, which removes each row that it finds.
    Delete {
        /// Finds the rows to remove.
        rows: Select,
    },
    /// MERGE, which chooses an action for each row of a source by whether the target has a match.
    Merge {
        /// `source LEFT JOIN target`, or an inner join if no clause inserts.
        rows: Select,
        /// The WHEN clauses. The first that applies to a row is carried out.
        clauses: Vec<MergeClause>,
    },
}

/// Where an INSERT gets its rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum InsertRows {
    /// A VALUES list, row by row. `None` is the keyword DEFAULT.
    Values(Vec<Vec<Option<Expr>>>),
    /// INSERT … SELECT, which reads as well as writes.
    Query(Box<Select>),
}

/// WITH CHECK OPTION: a row that is written through a view must then be in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ViewCheck {
    /// The view that the error names.
    pub view: String,
    /// The view's WHERE, on the write's target. Unlike a CHECK, it fails when it is unknown.
    pub condition: Expr,
}

/// One `column = value`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assignment {
    /// The target's column that is set.
    pub column: ColumnId,
    /// Its new value. `None` is the keyword DEFAULT.
    pub value: Option<Expr>,
}

/// What an INSERT does when a unique index already has the new row's key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OnConflict {
    /// It fails with a duplicate-key error, as a plain INSERT does.
    Fail,
    /// PostgreSQL's DO NOTHING: the new row is dropped.
    Nothing {
        /// The unique indexes on which a conflict is forgiven.
        arbiters: Vec<IndexId>,
        /// Without one, so is a conflict on an index that only a partition has.
        has_target: bool,
    },
    /// DO UPDATE or ON DUPLICATE KEY UPDATE: the row that has the key is changed instead.
    Update {
        /// The unique indexes on which a conflict leads to the update.
        arbiters: Vec<IndexId>,
        /// The source for the row that was not inserted: `EXCLUDED`, or `VALUES()`.
        proposed: SourceId,
        /// The changes to the row that has the key.
        set: Vec<Assignment>,
        /// The WHERE of DO UPDATE. A row that fails it is locked but not changed.
        filter: Option<Expr>,
    },
    /// MySQL's REPLACE: each row that is in the way gives place to the new one.
    Replace,
}

/// One `WHEN [NOT] MATCHED … THEN …`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MergeClause {
    /// Whether it is for source rows that have a match in the target.
    pub matched: bool,
    /// What follows AND, which the row must pass too.
    pub condition: Option<Expr>,
    /// What follows THEN.
    pub action: MergeAction,
}

/// What MERGE does about one row of its source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MergeAction {
    /// Inserts a row with these values, and with defaults in the other columns.
    Insert(Vec<Assignment>),
    /// Changes the matching row.
    Update(Vec<Assignment>),
    /// Removes the matching row.
    Delete,
    /// Leaves the target alone, and tries no later clause.
    Nothing,
}

impl Write {
    /// Itself and the [others](Write::others): one for each table that changes.
    pub fn parts(&self) -> impl Iterator<Item = &Write> {
        [self].into_iter().chain(&self.others)
    }

    /// The block that finds or supplies the rows.
    pub fn rows(&self) -> Option<&Select> {
        match &self.action {
            WriteAction::Insert { rows: InsertRows::Values(_), .. } => None,
            WriteAction::Insert { rows: InsertRows::Query(rows), .. } => Some(rows),
            WriteAction::Update { rows, .. }
            | WriteAction::Delete { rows }
            | WriteAction::Merge { rows, .. } => Some(rows),
        }
    }

    /// The expressions outside [`Write::rows`].
    pub fn expressions(&self) -> Vec<&Expr> {
        fn values(set: &[Assignment]) -> impl Iterator<Item = &Expr> {
            set.iter().flat_map(|assignment| &assignment.value)
        }
        let mut all = Vec::from_iter(self.view_checks.iter().map(|check| &check.condition));
        match &self.action {
            WriteAction::Insert { rows, on_conflict, .. } => {
                if let InsertRows::Values(rows) = rows {
                    all.extend(rows.iter().flatten().flatten());
                }
                if let OnConflict::Update { set, filter, .. } = on_conflict {
                    all.extend(values(set).chain(filter));
                }
            }
            WriteAction::Update { set, .. } => all.extend(values(set)),
            WriteAction::Delete { .. } => {}
            WriteAction::Merge { clauses, .. } => {
                for clause in clauses {
                    all.extend(&clause.condition);
                    if let MergeAction::Insert(set) | MergeAction::Update(set) = &clause.action {
                        all.extend(values(set));
                    }
                }
            }
        }
        all.extend(self.others.iter().flat_map(Write::expressions));
        all.extend(self.returning.iter().flatten().map(|output| &output.expr));
        all
    }
}

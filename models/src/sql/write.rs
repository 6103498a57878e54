//! INSERT, UPDATE, DELETE and MERGE.
//!
//! A value to be stored is not yet converted to its column's type: that conversion has errors and
//! an order of its own, so the engine makes it.

use super::{Expr, Output, Select};
use crate::id::{ColumnId, IndexId, SourceId, TableId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    pub table: TableId,
    /// The row being changed. In RETURNING it is the row as written, or as it was before a DELETE.
    pub target: SourceId,
    pub action: WriteAction,
    /// MySQL's IGNORE.
    pub ignore: bool,
    pub returning: Option<Vec<Output>>,
}

/// `rows` is a block without outputs that has the target among its FROM items.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WriteAction {
    Insert {
        columns: Vec<ColumnId>,
        rows: InsertRows,
        on_conflict: OnConflict,
    },
    Update {
        rows: Select,
        set: Vec<Assignment>,
    },
    Delete {
        rows: Select,
    },
    /// `rows` is `source LEFT JOIN target`, or an inner join if no clause inserts.
    Merge {
        rows: Select,
        clauses: Vec<MergeClause>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum InsertRows {
    /// `None` is the keyword DEFAULT.
    Values(Vec<Vec<Option<Expr>>>),
    Query(Box<Select>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assignment {
    pub column: ColumnId,
    /// `None` is the keyword DEFAULT.
    pub value: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OnConflict {
    Fail,
    /// PostgreSQL's DO NOTHING, on these unique indexes.
    Nothing {
        arbiters: Vec<IndexId>,
    },
    /// DO UPDATE or ON DUPLICATE KEY UPDATE. `proposed` is the row that was not inserted:
    /// `EXCLUDED`, or `VALUES()`.
    Update {
        arbiters: Vec<IndexId>,
        proposed: SourceId,
        set: Vec<Assignment>,
        filter: Option<Expr>,
    },
    Replace,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MergeClause {
    pub matched: bool,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MergeAction {
    Insert(Vec<Assignment>),
    Update(Vec<Assignment>),
    Delete,
    Nothing,
}

impl Write {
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
        let mut all = Vec::new();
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
        all.extend(self.returning.iter().flatten().map(|output| &output.expr));
        all
    }
}

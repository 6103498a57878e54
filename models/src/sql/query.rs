//! Queries. There is one shape, the query block: a UNION or a VALUES list is a FROM item of one.

use super::{AggregateFunction, Expr};
use crate::id::{CteId, IndexId, SelectId, SourceId, TableId};
use crate::value::Type;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Select {
    pub id: SelectId,
    pub from: Vec<FromItem>,
    /// The conjuncts of WHERE and of each inner join's ON.
    pub filter: Vec<Expr>,
    pub grouping: Option<Grouping>,
    pub outputs: Vec<Output>,
    /// Keeps the first row for each combination of these. Plain DISTINCT lists every output.
    pub distinct: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
    /// One for each table that a locking clause covers, in FROM order.
    pub locks: Vec<RowLock>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FromItem {
    pub source: SourceId,
    /// The alias, or else the table's name.
    pub name: String,
    pub relation: Relation,
    /// The conjuncts of ON, if this is the right side of a LEFT JOIN.
    pub left_join: Option<Vec<Expr>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Table {
        table: TableId,
        hint: IndexHint,
    },
    /// It may name sources to its left, as LATERAL does.
    Query(Box<Select>),
    Cte(CteId),
    Values(Vec<Vec<Expr>>),
    SetOperation {
        op: SetOperator,
        all: bool,
        left: Box<Select>,
        right: Box<Select>,
    },
    /// `generate_series` over integers.
    Series {
        start: Box<Expr>,
        stop: Box<Expr>,
        step: Box<Expr>,
    },
    /// One column for each array; the shorter ones are padded with NULL.
    Unnest(Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

/// MySQL's USE, FORCE and IGNORE INDEX.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct IndexHint {
    pub only: Option<Vec<IndexId>>,
    pub forced: bool,
    pub ignored: Vec<IndexId>,
}

/// After grouping, the FROM items stand on the group's first row, and `results` on a row with the
/// value of each aggregate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    pub aggregates: Vec<Aggregate>,
    pub results: SourceId,
    pub having: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    pub function: AggregateFunction,
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub order_by: Vec<SortKey>,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Output {
    /// The heading that the server gives the column.
    pub name: String,
    pub expr: Expr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowLock {
    pub source: SourceId,
    pub strength: LockStrength,
    pub when_busy: WhenBusy,
}

/// Weakest first. InnoDB has only `Share` and `Update`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockStrength {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WhenBusy {
    #[default]
    Wait,
    SkipLocked,
    NoWait,
}

impl FromItem {
    pub fn table(&self) -> Option<TableId> {
        match self.relation {
            Relation::Table { table, .. } => Some(table),
            _ => None,
        }
    }

    /// The query blocks that supply its rows.
    pub fn blocks(&self) -> Vec<&Select> {
        match &self.relation {
            Relation::Query(select) => vec![select],
            Relation::SetOperation { left, right, .. } => vec![left, right],
            _ => vec![],
        }
    }

    /// The expressions that supply its rows.
    pub fn arguments(&self) -> Vec<&Expr> {
        match &self.relation {
            Relation::Values(rows) => rows.iter().flatten().collect(),
            Relation::Series { start, stop, step } => vec![start, stop, step],
            Relation::Unnest(arrays) => arrays.iter().collect(),
            _ => vec![],
        }
    }
}

impl Select {
    /// The expressions of this block's own clauses.
    pub fn expressions(&self) -> Vec<&Expr> {
        let mut all = Vec::new();
        for item in &self.from {
            all.extend(item.arguments());
            all.extend(item.left_join.iter().flatten());
        }
        all.extend(&self.filter);
        if let Some(grouping) = &self.grouping {
            all.extend(grouping.keys.iter().chain(&grouping.having));
            for aggregate in &grouping.aggregates {
                all.extend(aggregate.arguments.iter().chain(&aggregate.filter));
                all.extend(aggregate.order_by.iter().map(|key| &key.expr));
            }
        }
        all.extend(self.outputs.iter().map(|output| &output.expr));
        all.extend(self.order_by.iter().map(|key| &key.expr));
        all.extend(self.distinct.iter().chain(&self.offset).chain(&self.limit));
        all
    }

    /// Visits every expression in this block and in the blocks inside it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        self.from.iter().flat_map(FromItem::blocks).for_each(|block| block.walk(visit));
        self.expressions().into_iter().for_each(|expr| expr.walk(visit));
    }

    pub fn lock_on(&self, source: SourceId) -> Option<RowLock> {
        self.locks.iter().copied().find(|lock| lock.source == source)
    }
}

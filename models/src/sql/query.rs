//! Queries. There is one shape, the query block: a UNION or a VALUES list is a FROM item of one.

use super::{AggregateFunction, Expr, Window};
use crate::id::{CteId, IndexId, SelectId, SourceId, TableId};
use crate::value::Type;

/// A query block: one SELECT with its clauses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Select {
    /// Tells this block from the statement's others, so that each can have a plan.
    pub id: SelectId,
    /// What it joins, as written. The engine chooses the order in which to read them.
    pub from: Vec<FromItem>,
    /// The conjuncts of WHERE and of each inner join's ON.
    pub filter: Vec<Expr>,
    /// Present if it has GROUP BY, HAVING or an aggregate.
    pub grouping: Option<Grouping>,
    /// The columns of its result.
    pub outputs: Vec<Output>,
    /// Keeps the first row for each combination of these. Plain DISTINCT lists every output.
    pub distinct: Vec<Expr>,
    /// The keys of ORDER BY, the most significant first.
    pub order_by: Vec<SortKey>,
    /// How many rows of the result to pass over.
    pub offset: Option<Expr>,
    /// The most rows to give. A search that stops early also reads and locks less.
    pub limit: Option<Expr>,
    /// One for each table that a locking clause covers, in FROM order.
    pub locks: Vec<RowLock>,
    /// What the client is told, if this block is a whole statement or a WITH query.
    pub reports: Reports,
}

/// What a query tells its client. A write to a view with INSTEAD OF triggers is a query that calls them
/// for each row, and is answered as a write is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Reports {
    /// Its rows.
    #[default]
    Rows,
    /// Only how many rows it has.
    Count,
    /// Both, as with RETURNING.
    RowsAndCount,
}

/// One table, or other supply of rows, in a FROM clause.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FromItem {
    /// What expressions call its current row.
    pub source: SourceId,
    /// The alias, or else the table's name.
    pub name: String,
    /// Where its rows come from.
    pub relation: Relation,
    /// The conjuncts of ON, if this is the right side of a LEFT JOIN.
    pub left_join: Option<Vec<Expr>>,
}

/// The things that can stand in a FROM clause.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    /// A stored table. Only this kind reads from the engine's storage.
    Table {
        /// Its position in the schema.
        table: TableId,
        /// What the statement says about which indexes to use.
        hint: IndexHint,
    },
    /// A subquery. It may name sources to its left, as LATERAL does.
    Query(Box<Select>),
    /// The result of a WITH query that runs at most once.
    Cte(CteId),
    /// A VALUES list, row by row.
    Values(Vec<Vec<Expr>>),
    /// UNION, INTERSECT or EXCEPT of two queries.
    SetOperation {
        /// Which of the three it is.
        op: SetOperator,
        /// With ALL, duplicate rows are kept.
        all: bool,
        /// The query before the operator.
        left: Box<Select>,
        /// The query after the operator.
        right: Box<Select>,
    },
    /// `generate_series` over integers.
    Series {
        /// The first number.
        start: Box<Expr>,
        /// The bound, which is included if a step lands on it.
        stop: Box<Expr>,
        /// The distance from one number to the next.
        step: Box<Expr>,
    },
    /// `unnest`, with one column for each array. The shorter ones are padded with NULL.
    Unnest(Vec<Expr>),
    /// All the rows of a query, each with the results of window functions after its own columns.
    Windows {
        /// The FROM, WHERE and GROUP BY of the query that has the calls.
        input: Box<Select>,
        /// In the order in which they sort the rows. They name the columns of this item's own source.
        windows: Vec<Window>,
    },
    /// A recursive WITH query: the rows of `start`, and then those of `step` until it gives no more.
    Recursive {
        /// The query before UNION.
        start: Box<Select>,
        /// The query after UNION, which runs once in each round.
        step: Box<Select>,
        /// With ALL, a row that has been seen before is kept.
        all: bool,
        /// The *working table*: the rows of the round before. It has one row, with an array for each
        /// column, which `step` unnests.
        previous: SourceId,
    },
    /// FULL JOIN, whose columns are those of both sides.
    FullJoin {
        /// The rows before the operator.
        left: Box<Select>,
        /// The rows after the operator.
        right: Box<Select>,
        /// The conjuncts of ON. They name the columns of this item's own source.
        on: Vec<Expr>,
    },
}

/// The ways to combine the rows of two queries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SetOperator {
    /// The rows of either.
    Union,
    /// The rows of both.
    Intersect,
    /// The rows of the left that the right does not have.
    Except,
}

/// MySQL's USE, FORCE and IGNORE INDEX.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct IndexHint {
    /// The indexes that USE or FORCE INDEX lists, if there is such a hint.
    pub only: Option<Vec<IndexId>>,
    /// With FORCE INDEX, the table is scanned only if none of those indexes can serve.
    pub forced: bool,
    /// The indexes that IGNORE INDEX rules out.
    pub ignored: Vec<IndexId>,
}

/// GROUP BY, with the aggregates that are computed for each group.
///
/// After grouping, the FROM items stand on the group's first row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grouping {
    /// Rows that agree on these form a group. With none, all rows form one group.
    pub keys: Vec<Expr>,
    /// Every aggregate call of the block, wherever it was written.
    pub aggregates: Vec<Aggregate>,
    /// The source whose columns are the values of `aggregates`, for the current group.
    pub results: SourceId,
    /// The condition that a group must pass.
    pub having: Option<Expr>,
}

/// One call of an aggregate function, such as `sum(amount)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    /// What it makes of the values.
    pub function: AggregateFunction,
    /// Evaluated on each row of the group.
    pub arguments: Vec<Expr>,
    /// Whether equal values count once.
    pub distinct: bool,
    /// The condition of `FILTER (WHERE …)`, which a row must pass to count.
    pub filter: Option<Expr>,
    /// The order in which it takes the rows, where the call gives one.
    pub order_by: Vec<SortKey>,
    /// The type of its result.
    pub ty: Type,
}

/// One column of a result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Output {
    /// The heading that the server gives the column.
    pub name: String,
    /// Gives the column's value for each row.
    pub expr: Expr,
}

/// One key of an ORDER BY, with the dialect's defaults written out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    /// The value that rows are sorted by.
    pub expr: Expr,
    /// Whether larger values come first.
    pub descending: bool,
    /// Whether NULL comes before every value, whatever the direction.
    pub nulls_first: bool,
}

/// What a locking clause such as FOR UPDATE asks for on one table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowLock {
    /// The FROM item whose rows are locked.
    pub source: SourceId,
    /// What the lock keeps others from doing.
    pub strength: LockStrength,
    /// What to do about a row that somebody else has locked.
    pub when_busy: WhenBusy,
}

/// The strengths of a row lock, weakest first. InnoDB has only `Share` and `Update`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockStrength {
    /// Keeps the row from being deleted or changing its key. A foreign key's check takes it.
    KeyShare,
    /// Keeps the row from changing at all. Many transactions can hold it at once.
    Share,
    /// Excludes all but `KeyShare`. An UPDATE that changes no key takes it.
    NoKeyUpdate,
    /// Excludes every other lock on the row.
    Update,
}

/// What a locking read does when another transaction holds a conflicting lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WhenBusy {
    /// It waits until the lock is free.
    #[default]
    Wait,
    /// It leaves the row out of its result, as the workers on a queue want.
    SkipLocked,
    /// It fails at once.
    NoWait,
}

/// Lists a relation's query blocks, by shared or by mutable reference.
macro_rules! blocks {
    ($relation:expr) => {
        match $relation {
            Relation::Query(only) | Relation::Windows { input: only, .. } => vec![only],
            Relation::SetOperation { left, right, .. }
            | Relation::Recursive { start: left, step: right, .. }
            | Relation::FullJoin { left, right, .. } => vec![left, right],
            _ => vec![],
        }
    };
}

/// Lists a relation's expressions in the same way.
macro_rules! arguments {
    ($relation:expr, $of_window:ident) => {
        match $relation {
            Relation::Values(rows) => rows.into_iter().flatten().collect(),
            Relation::Series { start, stop, step } => vec![start, stop, step],
            Relation::Unnest(all) | Relation::FullJoin { on: all, .. } => all.into_iter().collect(),
            Relation::Windows { windows, .. } => {
                windows.into_iter().flat_map(Window::$of_window).collect()
            }
            _ => vec![],
        }
    };
}

impl FromItem {
    /// The stored table, if that is what the item is.
    pub fn table(&self) -> Option<TableId> {
        match self.relation {
            Relation::Table { table, .. } => Some(table),
            _ => None,
        }
    }

    /// The query blocks that supply its rows.
    pub fn blocks(&self) -> Vec<&Select> {
        blocks!(&self.relation)
    }

    /// The same, for rewriting them in place.
    pub fn blocks_mut(&mut self) -> Vec<&mut Select> {
        blocks!(&mut self.relation)
    }

    /// The expressions that supply its rows.
    pub fn arguments(&self) -> Vec<&Expr> {
        arguments!(&self.relation, expressions)
    }

    /// The same, for rewriting them in place.
    pub fn arguments_mut(&mut self) -> Vec<&mut Expr> {
        arguments!(&mut self.relation, expressions_mut)
    }
}

/// Lists a block's own expressions, by shared or by mutable reference.
macro_rules! expressions {
    ($select:expr, $of_window:ident, $($borrow:tt)+) => {{
        let Select { from, filter, grouping, outputs, order_by, distinct, offset, limit, .. } =
            $select;
        let mut all = Vec::new();
        for FromItem { relation, left_join, .. } in from {
            all.extend::<Vec<$($borrow)+ Expr>>(arguments!(relation, $of_window));
            all.extend(left_join.into_iter().flatten());
        }
        all.extend(filter);
        if let Some(Grouping { keys, having, aggregates, .. }) = grouping {
            all.extend(keys.into_iter().chain(having));
            for Aggregate { arguments, filter, order_by, .. } in aggregates {
                all.extend(arguments.into_iter().chain(filter));
                all.extend(order_by.into_iter().map(|key| $($borrow)+ key.expr));
            }
        }
        all.extend(outputs.into_iter().map(|output| $($borrow)+ output.expr));
        all.extend(order_by.into_iter().map(|key| $($borrow)+ key.expr));
        all.extend(distinct.into_iter().chain(offset).chain(limit));
        all
    }};
}

impl Select {
    /// The expressions of this block's own clauses.
    pub fn expressions(&self) -> Vec<&Expr> {
        expressions!(self, expressions, &)
    }

    /// The same, for rewriting them in place.
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        expressions!(self, expressions_mut, &mut)
    }

    /// [Rewrites](Expr::rewrite) every expression in this block and in the blocks inside it.
    pub fn rewrite(&mut self, replace: &mut dyn FnMut(&Expr) -> Option<Expr>) {
        let inner = self.from.iter_mut().flat_map(FromItem::blocks_mut);
        inner.for_each(|block| block.rewrite(replace));
        self.expressions_mut().into_iter().for_each(|expr| expr.rewrite(replace));
    }

    /// Visits every expression in this block and in the blocks inside it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        self.from.iter().flat_map(FromItem::blocks).for_each(|block| block.walk(visit));
        self.expressions().into_iter().for_each(|expr| expr.walk(visit));
    }

    /// What this block's locking clauses ask for on a FROM item, if they cover it.
    pub fn lock_on(&self, source: SourceId) -> Option<RowLock> {
        self.locks.iter().copied().find(|lock| lock.source == source)
    }
}

//! Window functions: values that a row takes from the rows round it.

use super::{Aggregate, Expr, SortKey};

/// One `OVER (PARTITION BY … ORDER BY …)`, with all the calls that share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// A row sees only those that agree with it on these.
    pub partition_by: Vec<SortKey>,
    /// The order within a partition. Rows that tie are *peers*.
    pub order_by: Vec<SortKey>,
    /// Each adds one column to the row.
    pub calls: Vec<WindowCall>,
}

/// One call of a window function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowCall {
    /// What it computes.
    pub function: WindowFunction,
    /// An aggregate has none here, since it holds its own.
    pub arguments: Vec<Expr>,
    /// The first row of the frame, which is all that an aggregate or a `…_value` function sees.
    pub start: FrameEdge,
    /// The last row of the frame.
    pub end: FrameEdge,
}

/// What can stand before OVER.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WindowFunction {
    /// The row's place in its partition, from 1.
    RowNumber,
    /// The place of the first of its peers.
    Rank,
    /// The place of its group of peers among the groups.
    DenseRank,
    /// The rank, scaled to lie between 0 and 1.
    PercentRank,
    /// `cume_dist`: the share of the rows that come before it or are its peers.
    CumulativeDistribution,
    /// `ntile`. It takes the number of buckets.
    Bucket,
    /// Takes a value, how many rows back to look for it, and what to give if there is no such row.
    Lag,
    /// The same, looking ahead.
    Lead,
    /// `nth_value` and `first_value`. It takes a value and a place in the frame.
    NthValue,
    /// A value on the last row of the frame.
    LastValue,
    /// An aggregate of the frame's rows.
    Aggregate(Box<Aggregate>),
}

/// Where a frame begins or ends. A negative distance leads to rows before the current one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FrameEdge {
    /// UNBOUNDED: where the partition does.
    Partition,
    /// So many rows away.
    Rows(i64),
    /// So many groups of peers away. RANGE's CURRENT ROW is 0 of them.
    Groups(i64),
    /// Where the one sort key passes this value, which is computed from the current row's.
    Value(Expr),
}

/// Lists a window's expressions, by shared or by mutable reference.
macro_rules! expressions {
    ($window:expr, $($borrow:tt)+) => {{
        let Window { partition_by, order_by, calls } = $window;
        let keys = partition_by.into_iter().chain(order_by);
        let mut all = Vec::from_iter(keys.map(|key| $($borrow)+ key.expr));
        for WindowCall { function, arguments, start, end } in calls {
            all.extend(arguments);
            if let WindowFunction::Aggregate(aggregate) = function {
                let Aggregate { arguments, filter, .. } = $($borrow)+ **aggregate;
                all.extend(arguments.into_iter().chain(filter));
            }
            for edge in [start, end] {
                if let FrameEdge::Value(limit) = edge {
                    all.push(limit);
                }
            }
        }
        all
    }};
}

impl Window {
    /// The keys that the rows are sorted by before its calls are computed.
    pub fn sort_keys(&self) -> impl Iterator<Item = &SortKey> {
        self.partition_by.iter().chain(&self.order_by)
    }

    /// All that it evaluates.
    pub fn expressions(&self) -> Vec<&Expr> {
        expressions!(self, &)
    }

    /// The same, for rewriting them in place.
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        expressions!(self, &mut)
    }
}

//! Brings equal rows together: GROUP BY, aggregates and DISTINCT.

use std::cmp::Ordering;

use simdb_models::sort;
use simdb_models::sql::{Aggregate, Expr, Grouping, Select};
use simdb_models::value::{Collation, Row, Value};

use super::select::check_size;
use super::{
    ENOUGH, Each, ExecResult, Executor, Flow, MORE, Position, compare_keys, evaluate, holds,
};
use crate::scalar;

pub(super) fn values<'a, 'e>(
    x: &mut impl Executor<'a>,
    exprs: impl IntoIterator<Item = &'e Expr>,
) -> ExecResult<Row> {
    exprs.into_iter().map(|expr| evaluate(x, expr)).collect()
}

/// Stands for the order in which a hash table gives its keys, which depends on its size and on the
/// release. Between them these two put each pair of keys both ways round. Both go by the keys alone,
/// as a hash does, so statements that hash the same keys agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HashOrder {
    /// Also what a plan gives that sorts instead.
    Ascending,
    Descending,
}

impl HashOrder {
    /// Of two keys that compare so, which comes first.
    pub fn of(self, keys: Ordering) -> Ordering {
        if self == HashOrder::Ascending { keys } else { keys.reverse() }
    }
}

/// Rows that differ as SQL sees it: NULL equals NULL, and text compares by its collation.
pub(super) struct RowSet {
    collations: Vec<Collation>,
    sorted: Vec<Row>,
}

impl RowSet {
    pub fn new<'e>(columns: impl IntoIterator<Item = &'e Expr>) -> RowSet {
        let collations = columns.into_iter().map(|expr| expr.ty.collation()).collect();
        RowSet { collations, sorted: Vec::new() }
    }

    /// The row's rank among the others: `Ok` if it is there, and `Err` if it is not.
    pub fn find(&self, row: &[Value]) -> Result<usize, usize> {
        self.sorted.binary_search_by(|known| self.compare(known, row))
    }

    pub fn compare(&self, left: &[Value], right: &[Value]) -> Ordering {
        let pairs = left.iter().zip(right).zip(&self.collations);
        let mut orderings = pairs.map(|((left, right), collation)| left.compare(right, *collation));
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// False if it was there already.
    pub fn insert(&mut self, row: Row) -> bool {
        self.find(&row).map_err(|at| self.sorted.insert(at, row)).is_err()
    }
}

struct Group<Place> {
    first_row: Position<Place>,
    /// For each aggregate, the (sort key, arguments) of each row.
    inputs: Vec<Vec<(Row, Row)>>,
}

/// Binds each group that HAVING keeps, in the order of the keys or against it.
pub(super) fn for_each_group<'a, X: Executor<'a>>(
    x: &mut X,
    select: &Select,
    grouping: &Grouping,
    each: Each<'_, X>,
) -> ExecResult<Flow> {
    let mut groups = gather(x, select, grouping)?;
    if x.hash_order() == Some(HashOrder::Descending) {
        groups.reverse();
    }
    for group in groups {
        let aggregates = grouping.aggregates.iter().zip(group.inputs);
        let results = aggregates.map(|(aggregate, inputs)| finish(x, grouping, aggregate, inputs));
        let results = results.collect::<ExecResult<Row>>()?;
        x.frame().return_to(group.first_row);
        x.frame().bind(grouping.results, results, None);
        if holds(x, &grouping.having)? && each(x)?.is_break() {
            return Ok(ENOUGH);
        }
    }
    Ok(MORE)
}

fn gather<'a, X: Executor<'a>>(
    x: &mut X,
    select: &Select,
    grouping: &Grouping,
) -> ExecResult<Vec<Group<X::Place>>> {
    let new_group = |x: &mut X| Group {
        first_row: x.frame().position(select),
        inputs: vec![Vec::new(); grouping.aggregates.len()],
    };
    let (mut keys, mut groups, mut gathered) = (RowSet::new(&grouping.keys), Vec::new(), 0);
    let _ = x.join(select, &mut |x| {
        let key = values(x, &grouping.keys)?;
        let at = keys.find(&key).unwrap_or_else(|at| {
            keys.insert(key);
            groups.insert(at, new_group(x));
            at
        });
        for (aggregate, inputs) in grouping.aggregates.iter().zip(&mut groups[at].inputs) {
            if holds(x, &aggregate.filter)? {
                let key = values(x, aggregate.order_by.iter().map(|key| &key.expr))?;
                inputs.push((key, values(x, &aggregate.arguments)?));
            }
        }
        gathered += 1;
        check_size(gathered)?;
        Ok(if x.frame().plan.block(select).first_row_decides { ENOUGH } else { MORE })
    })?;
    // Without GROUP BY there is one group, even of no rows.
    if groups.is_empty() && grouping.keys.is_empty() {
        select.from.iter().for_each(|item| x.frame().unbind(item.source));
        groups.push(new_group(x));
    }
    Ok(groups)
}

fn finish<'a>(
    x: &mut impl Executor<'a>,
    grouping: &Grouping,
    aggregate: &Aggregate,
    mut inputs: Vec<(Row, Row)>,
) -> ExecResult<Value> {
    sort::by(&mut inputs, |(left, _), (right, _)| compare_keys(&aggregate.order_by, left, right));
    let mut arguments: Vec<Row> = inputs.into_iter().map(|(_, arguments)| arguments).collect();
    if aggregate.distinct {
        let mut seen = RowSet::new(&aggregate.arguments);
        arguments.retain(|row| seen.insert(row.clone()));
        // The servers find duplicates by sorting, which shows in a concatenation.
        if aggregate.order_by.is_empty() {
            arguments = seen.sorted;
            if x.frame().rules.server.is_postgres() {
                sort::by_key(&mut arguments, |row| row[0].is_null());
            }
        }
    }
    Ok(scalar::aggregate_of_group(x.frame().rules, grouping, aggregate, &arguments)?)
}

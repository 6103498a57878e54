//! Window functions. For each window in turn the rows are sorted and cut into partitions, and each call
//! adds a column. So the rows come out in the order of the last window.
//!
//! ```text
//! ORDER BY points      10   20   20   30
//! row_number()          1    2    3    4
//! rank()                1    2    2    4      the two 20s are peers
//! sum(points)          10   50   50   80      by default a frame ends with the row's last peer
//! ```
//! Source: PostgreSQL, `nodeWindowAgg.c` and `windowfuncs.c`.

use std::ops::Range;

use simdb_models::error::{Failure, SqlError};
use simdb_models::id::SourceId;
use simdb_models::sort;
use simdb_models::sql::{
    Aggregate, FrameEdge, Select, SortKey, Window, WindowCall, WindowFunction,
};
use simdb_models::value::{Float, Row, Value};

use super::group::values;
use super::{ExecResult, Executor, compare_keys, evaluate, holds, subquery_rows};
use crate::scalar;

/// An aggregate is computed afresh for each frame. This bounds the rows in all the frames of one call.
const MAX_FRAMED_ROWS: usize = 50_000_000;

/// The input's rows, each with the results of all the calls.
pub(super) fn rows<'a>(
    x: &mut impl Executor<'a>,
    source: SourceId,
    input: &Select,
    windows: &[Window],
) -> ExecResult<Vec<Row>> {
    let mut rows = subquery_rows(x, input, usize::MAX)?.to_vec();
    for window in windows {
        let keys = Vec::from_iter(window.sort_keys().cloned());
        let mut keyed = Vec::new();
        for row in rows.drain(..) {
            x.frame().bind(source, row.clone(), None);
            keyed.push((values(x, keys.iter().map(|key| &key.expr))?, row));
        }
        sort::by(&mut keyed, |(left, _), (right, _)| compare_keys(&keys, left, right));
        let together = |(left, _): &Keyed, (right, _): &Keyed| {
            compare_keys(&window.partition_by, left, right).is_eq()
        };
        for members in keyed.chunk_by(together) {
            let partition = Partition::new(source, members, &keys);
            let columns = window.calls.iter().map(|call| partition.column(x, call));
            let columns = columns.collect::<ExecResult<Vec<_>>>()?;
            rows.extend(members.iter().enumerate().map(|(at, (_, row))| {
                row.iter().chain(columns.iter().map(|column| &column[at])).cloned().collect::<Row>()
            }));
        }
    }
    Ok(rows)
}

/// A row after its sort keys.
type Keyed = (Row, Row);

struct Partition<'p> {
    source: SourceId,
    rows: &'p [Keyed],
    keys: &'p [SortKey],
    /// Where each group of peers begins, and then where the last one ends.
    groups: Vec<usize>,
}

impl<'p> Partition<'p> {
    fn new(source: SourceId, rows: &'p [Keyed], keys: &'p [SortKey]) -> Partition<'p> {
        let begins =
            |&at: &usize| at == 0 || compare_keys(keys, &rows[at - 1].0, &rows[at].0).is_ne();
        let groups = (0..rows.len()).filter(begins).chain([rows.len()]).collect();
        Partition { source, rows, keys, groups }
    }

    fn stand_on<'a>(&self, x: &mut impl Executor<'a>, at: usize) {
        x.frame().bind(self.source, self.rows[at].1.clone(), None);
    }

    fn group_of(&self, at: usize) -> usize {
        self.groups.partition_point(|start| *start <= at) - 1
    }

    /// The call's result on each row.
    fn column<'a>(&self, x: &mut impl Executor<'a>, call: &WindowCall) -> ExecResult<Vec<Value>> {
        match &call.function {
            WindowFunction::Aggregate(aggregate) => self.aggregated(x, call, aggregate),
            _ => (0..self.rows.len()).map(|at| self.value(x, call, at)).collect(),
        }
    }

    fn value<'a>(
        &self,
        x: &mut impl Executor<'a>,
        call: &WindowCall,
        at: usize,
    ) -> ExecResult<Value> {
        let (count, group) = (self.rows.len(), self.group_of(at));
        let place = |position: usize| Value::Int(position as i64 + 1);
        let share = |part: usize, whole: usize| {
            Float::new(part as f64 / whole.max(1) as f64, 64).map_or(Value::Null, Value::Float)
        };
        let argument = |x: &mut _, nth: usize, row: Option<usize>| {
            let Some(row) = row else { return Ok(Value::Null) };
            self.stand_on(x, row);
            evaluate(x, &call.arguments[nth])
        };
        Ok(match call.function {
            WindowFunction::RowNumber => place(at),
            WindowFunction::Rank => place(self.groups[group]),
            WindowFunction::DenseRank => place(group),
            WindowFunction::PercentRank => share(self.groups[group], count - 1),
            WindowFunction::CumulativeDistribution => share(self.groups[group + 1], count),
            WindowFunction::Bucket => positive(argument(x, 0, Some(0))?, ("22014", "ntile"))?
                .map_or(Value::Null, |buckets| place(bucket(at, count, buckets))),
            WindowFunction::Lag | WindowFunction::Lead => {
                let Some(distance) = argument(x, 1, Some(at))?.as_integer() else {
                    return Ok(Value::Null);
                };
                let ahead =
                    if call.function == WindowFunction::Lead { distance } else { -distance };
                match usize::try_from(at as i128 + ahead).ok().filter(|other| *other < count) {
                    None => argument(x, 2, Some(at))?,
                    other => argument(x, 0, other)?,
                }
            }
            WindowFunction::NthValue => {
                let nth = positive(argument(x, 1, Some(at))?, ("22016", "nth_value"))?;
                let mut frame = self.frame(x, call, at)?;
                argument(x, 0, nth.and_then(|nth| frame.nth(nth - 1)))?
            }
            WindowFunction::LastValue => {
                let last = self.frame(x, call, at)?.next_back();
                argument(x, 0, last)?
            }
            WindowFunction::Aggregate(_) => {
                unreachable!("an aggregate is computed for all rows at once")
            }
        })
    }

    fn aggregated<'a>(
        &self,
        x: &mut impl Executor<'a>,
        call: &WindowCall,
        aggregate: &Aggregate,
    ) -> ExecResult<Vec<Value>> {
        // For each row, how many of those before it passed FILTER.
        let (mut inputs, mut passed) = (Vec::new(), vec![0]);
        for at in 0..self.rows.len() {
            self.stand_on(x, at);
            if holds(x, &aggregate.filter)? {
                inputs.push(values(x, &aggregate.arguments)?);
            }
            passed.push(inputs.len());
        }
        let (mut results, mut last_frame, mut work) = (Vec::<Value>::new(), None, 0);
        for at in 0..self.rows.len() {
            let frame = self.frame(x, call, at)?;
            if last_frame.replace(frame.clone()) == Some(frame.clone()) {
                results.push(results[at - 1].clone());
                continue;
            }
            work += frame.len();
            if work > MAX_FRAMED_ROWS {
                let construct =
                    format!("a window whose frames hold more than {MAX_FRAMED_ROWS} rows");
                return Err(Failure::unmodelled(construct).into());
            }
            let framed = &inputs[passed[frame.start]..passed[frame.end]];
            results.push(scalar::aggregate(x.frame().rules, aggregate, framed)?);
        }
        Ok(results)
    }

    fn frame<'a>(
        &self,
        x: &mut impl Executor<'a>,
        call: &WindowCall,
        at: usize,
    ) -> ExecResult<Range<usize>> {
        let start = self.edge(x, &call.start, at, false)?;
        Ok(start..self.edge(x, &call.end, at, true)?.max(start))
    }

    /// The position of a frame's first row, or of the one after its last.
    fn edge<'a>(
        &self,
        x: &mut impl Executor<'a>,
        edge: &FrameEdge,
        at: usize,
        is_end: bool,
    ) -> ExecResult<usize> {
        let moved = |from: usize, distance: i64, last: usize| {
            (from as i128 + i128::from(distance) + i128::from(is_end)).clamp(0, last as i128)
                as usize
        };
        Ok(match edge {
            FrameEdge::Partition => usize::from(is_end) * self.rows.len(),
            FrameEdge::Rows(distance) => moved(at, *distance, self.rows.len()),
            FrameEdge::Groups(distance) => {
                self.groups[moved(self.group_of(at), *distance, self.groups.len() - 1)]
            }
            // A NULL key gives a NULL limit, and so a frame of its peers.
            FrameEdge::Value(limit) => {
                self.stand_on(x, at);
                let (limit, last) = ([evaluate(x, limit)?], self.keys.len() - 1);
                self.rows.partition_point(|(key, _)| {
                    let side = compare_keys(&self.keys[last..], &key[last..], &limit);
                    side.is_lt() || is_end && side.is_eq()
                })
            }
        })
    }
}

/// The binder has checked the constants that MySQL and MariaDB want, so the error is PostgreSQL's.
fn positive(
    value: Value,
    (code, function): (&'static str, &str),
) -> Result<Option<usize>, SqlError> {
    match value.as_integer() {
        Some(..=0) => {
            Err(SqlError::new(code, format!("argument of {function} must be greater than zero")))
        }
        number => Ok(number.map(|number| usize::try_from(number).unwrap_or(usize::MAX))),
    }
}

/// The first buckets each take one of the rows that are left over.
fn bucket(at: usize, rows: usize, buckets: usize) -> usize {
    let (size, larger) = (rows / buckets, rows % buckets);
    match at.checked_sub(larger * (size + 1)) {
        None => at / (size + 1),
        Some(rest) => larger + rest / size,
    }
}

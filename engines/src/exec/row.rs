//! What can be worked out from one row: its index keys, its CHECKs, the values that go into it.

use std::cmp::Ordering;
use std::sync::Arc;

use simdb_models::error::Failure;
use simdb_models::id::{ColumnId, SourceId, VariableId};
use simdb_models::profile::Server;
use simdb_models::protocol::Readings;
use simdb_models::schema::{CheckConstraint, Column, Index, Table};
use simdb_models::sql::{Effect, Expr, ExprKind, Moment, Select, SortKey};
use simdb_models::value::{Row, Value};

use super::expr::{Scope, value_of};
use super::{ExecResult, Executor, Stop, evaluate};
use crate::scalar::{self, Rules};

/// One row and some variables, with no server behind them.
struct OnRow<'r> {
    rules: Rules,
    row: &'r [Value],
    variables: &'r [Value],
    clock: Readings,
    /// The rows that `IN (subquery)` tests are looking at.
    candidates: Vec<(SourceId, Row)>,
}

impl Scope for OnRow<'_> {
    fn rules(&mut self) -> Rules {
        self.rules
    }

    fn variable(&mut self, variable: VariableId) -> Value {
        self.variables[variable.index()].clone()
    }

    fn clock(&mut self) -> Readings {
        self.clock
    }

    fn column(&mut self, source: SourceId, column: ColumnId) -> Value {
        let candidate = self.candidates.iter().find(|(bound, _)| *bound == source);
        candidate.map_or(self.row, |(_, row)| row)[column.index()].clone()
    }

    fn bind(&mut self, source: SourceId, row: Row) {
        self.candidates.retain(|(bound, _)| *bound != source);
        self.candidates.push((source, row));
    }

    /// In a history's predicate, a subquery is a stub whose number is the variable that holds its rows.
    fn subquery(&mut self, select: &Select, _enough: usize) -> ExecResult<Arc<[Row]>> {
        let as_row = |row: &Value| match row {
            Value::Array(values) => values.clone(),
            _ => Row::default(),
        };
        match self.variables.get(select.id.index()) {
            Some(Value::Array(rows)) if select.outputs.is_empty() => {
                Ok(rows.iter().map(as_row).collect())
            }
            _ => Err(Failure::unmodelled("a subquery here").into()),
        }
    }

    fn effect(&mut self, _effect: Effect, _arguments: &[Value]) -> ExecResult<Value> {
        Err(Failure::unmodelled("a function that uses the session here").into())
    }
}

fn evaluate_by(
    rules: Rules,
    expr: &Expr,
    row: &[Value],
    (variables, clock): (&[Value], Readings),
) -> Result<Value, Failure> {
    value_of(&mut OnRow { rules, row, variables, clock, candidates: Vec::new() }, expr).map_err(
        |stop| match stop {
            Stop::Failed(failure) => failure,
            Stop::Paused => unreachable!("nothing waits without a server"),
        },
    )
}

/// Evaluates an expression whose columns are all of this row.
pub fn evaluate_row(
    server: Server,
    expr: &Expr,
    row: &[Value],
    variables: &[Value],
) -> Result<Value, Failure> {
    evaluate_at(server, expr, row, (variables, Readings::default()))
}

/// The same for an expression that may read the clock.
pub(crate) fn evaluate_at(
    server: Server,
    expr: &Expr,
    row: &[Value],
    inputs: (&[Value], Readings),
) -> Result<Value, Failure> {
    evaluate_by(Rules { server, writing: false }, expr, row, inputs)
}

/// The row's key in an index, or `None` if a partial index leaves the row out.
pub(crate) fn index_key(
    server: Server,
    index: &Index,
    row: &[Value],
) -> Result<Option<Row>, Failure> {
    let value = |expr| evaluate_by(Rules { server, writing: true }, expr, row, Default::default());
    match &index.predicate {
        Some(predicate) if value(predicate)?.truth() != Some(true) => Ok(None),
        _ => index.keys.iter().map(|key| value(&key.expr)).collect::<Result<_, _>>().map(Some),
    }
}

/// The first CHECK that is false. One that is unknown passes.
pub(crate) fn failed_check<'t>(
    (server, clock): (Server, Readings),
    table: &'t Table,
    row: &[Value],
) -> Result<Option<&'t CheckConstraint>, Failure> {
    for check in &table.checks {
        let value =
            evaluate_by(Rules { server, writing: true }, &check.condition, row, (&[], clock))?;
        if value.truth() == Some(false) {
            return Ok(Some(check));
        }
    }
    Ok(None)
}

/// What goes into a column, in its type. `None` takes the column's default, or else NULL.
pub(crate) fn stored_value<'a>(
    x: &mut impl Executor<'a>,
    column: &Column,
    value: Option<&Expr>,
    row_number: usize,
) -> ExecResult<Value> {
    let Some(expr) = value.or(column.default.as_ref()) else { return Ok(Value::Null) };
    let value = evaluate_to_store(x, expr)?;
    Ok(scalar::store(x.frame().rules.server, value, &expr.ty, column, row_number)?)
}

/// Evaluates what a write is about to store. A `clock_timestamp()` in it gives the time of this move,
/// which may come after a wait.
pub(crate) fn evaluate_to_store<'a>(x: &mut impl Executor<'a>, expr: &Expr) -> ExecResult<Value> {
    fn write_in(expr: &mut Expr, now: Readings) {
        if expr.kind == ExprKind::Clock(Moment::Call) {
            expr.kind = ExprKind::Literal(now.timestamp(Moment::Call, &expr.ty));
        }
        expr.operands_mut().into_iter().for_each(|operand| write_in(operand, now));
    }
    if !expr.contains(|kind| *kind == ExprKind::Clock(Moment::Call)) {
        return evaluate(x, expr);
    }
    let delay = x.effect(Effect::CurrentTime, &[])?.as_integer().unwrap_or(0) as i64;
    let mut timed = expr.clone();
    write_in(&mut timed, Readings::at(x.frame().surroundings.clock.statement + delay));
    evaluate(x, &timed)
}

/// Compares the values of sort keys, as far as the shorter list goes.
pub(crate) fn compare_keys(order: &[SortKey], left: &[Value], right: &[Value]) -> Ordering {
    let by_key = |(key, (left, right)): (&SortKey, (&Value, &Value))| {
        let ascending = left.compare(right, key.expr.ty.collation());
        let reversed =
            if left.is_null() || right.is_null() { !key.nulls_first } else { key.descending };
        if reversed { ascending.reverse() } else { ascending }
    };
    let mut orderings = order.iter().zip(left.iter().zip(right)).map(by_key);
    orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

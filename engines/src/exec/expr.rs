//! Evaluates expressions, in SQL's three-valued logic.

use std::sync::Arc;

use simdb_models::error::SqlError;
use simdb_models::id::{ColumnId, SourceId, VariableId};
use simdb_models::profile::Server;
use simdb_models::protocol::Readings;
use simdb_models::sql::{Comparison, Effect, Expr, ExprKind, Select, SubqueryTest};
use simdb_models::value::{Collation, Row, Value};
use smallvec::SmallVec;

use super::select::test_on_rerun;
use super::{ExecResult, Executor, subquery_rows};
use crate::scalar::{self, Rules};

/// What an expression can ask of its surroundings.
pub(crate) trait Scope {
    fn rules(&mut self) -> Rules;
    fn variable(&mut self, variable: VariableId) -> Value;
    fn clock(&mut self) -> Readings;
    fn column(&mut self, source: SourceId, column: ColumnId) -> Value;
    fn bind(&mut self, source: SourceId, row: Row);
    /// The subquery's rows; it may stop after `enough` of them.
    fn subquery(&mut self, select: &Select, enough: usize) -> ExecResult<Arc<[Row]>>;
    /// Whether any row of the subquery passes the test, if it is run afresh for that.
    fn probe(&mut self, _select: &Select, _test: (SourceId, &Expr)) -> ExecResult<Option<Value>> {
        Ok(None)
    }
    fn effect(&mut self, effect: Effect, arguments: &[Value]) -> ExecResult<Value>;
}

struct InStatement<'x, X>(&'x mut X);

impl<'a, X: Executor<'a>> Scope for InStatement<'_, X> {
    fn rules(&mut self) -> Rules {
        self.0.frame().rules
    }

    fn variable(&mut self, variable: VariableId) -> Value {
        self.0.frame().variables[variable.index()].clone()
    }

    fn clock(&mut self) -> Readings {
        self.0.frame().surroundings.clock
    }

    fn column(&mut self, source: SourceId, column: ColumnId) -> Value {
        self.0.frame().column(source, column)
    }

    fn bind(&mut self, source: SourceId, row: Row) {
        self.0.frame().bind(source, row, None);
    }

    fn subquery(&mut self, select: &Select, enough: usize) -> ExecResult<Arc<[Row]>> {
        subquery_rows(self.0, select, enough)
    }

    fn probe(&mut self, select: &Select, test: (SourceId, &Expr)) -> ExecResult<Option<Value>> {
        self.0.probes(select)?.then(|| test_on_rerun(self.0, select, test)).transpose()
    }

    fn effect(&mut self, effect: Effect, arguments: &[Value]) -> ExecResult<Value> {
        self.0.effect(effect, arguments)
    }
}

/// The expression's value on the rows that are bound.
pub(crate) fn evaluate<'a>(x: &mut impl Executor<'a>, expr: &Expr) -> ExecResult<Value> {
    value_of(&mut InStatement(x), expr)
}

/// Whether every condition is true. It stops at the first that is not.
pub(crate) fn holds<'a, 'e>(
    x: &mut impl Executor<'a>,
    conditions: impl IntoIterator<Item = &'e Expr>,
) -> ExecResult<bool> {
    for condition in conditions {
        if evaluate(x, condition)?.truth() != Some(true) {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn value_of(scope: &mut impl Scope, expr: &Expr) -> ExecResult<Value> {
    Ok(match &expr.kind {
        ExprKind::Literal(value) => value.clone(),
        ExprKind::Variable(variable) => scope.variable(*variable),
        ExprKind::Clock(moment) => scope.clock().timestamp(*moment, &expr.ty),
        ExprKind::Column(source, column) => scope.column(*source, *column),
        ExprKind::Not(inner) => logical(value_of(scope, inner)?.truth().map(|truth| !truth)),
        ExprKind::And(all) => until(false, all.iter().map(|e| Ok(value_of(scope, e)?.truth())))?,
        ExprKind::Or(any) => until(true, any.iter().map(|e| Ok(value_of(scope, e)?.truth())))?,
        ExprKind::IsNull(inner) => Value::Bool(value_of(scope, inner)?.is_null()),
        ExprKind::Compare { op, left, right, collation } => {
            let left = value_of(scope, left)?;
            // Source: MySQL, `Arg_comparator::compare_int_signed` and its like.
            if left.is_null() && *op != Comparison::Same && !scope.rules().server.is_postgres() {
                return Ok(Value::Null);
            }
            logical(compare(*op, &left, &value_of(scope, right)?, *collation))
        }
        ExprKind::In { value, list, collation } => {
            let value = value_of(scope, value)?;
            let equal = |item: &Value| Ok(compare(Comparison::Equal, &value, item, *collation));
            let found_in = |item: &Expr| match value_of(scope, item)? {
                Value::Array(elements) => Ok(until(true, elements.iter().map(equal))?.truth()),
                item => equal(&item),
            };
            until(true, list.iter().map(found_in))?
        }
        ExprKind::Case { branches, otherwise } => {
            for (when, then) in branches {
                if value_of(scope, when)?.truth() == Some(true) {
                    return value_of(scope, then);
                }
            }
            value_of(scope, otherwise)?
        }
        ExprKind::Coalesce(candidates) => {
            let mut values = candidates.iter().map(|candidate| value_of(scope, candidate));
            values.find(|value| *value != Ok(Value::Null)).unwrap_or(Ok(Value::Null))?
        }
        ExprKind::Cast(inner, kind) => {
            let value = value_of(scope, inner)?;
            scalar::cast(scope.rules(), value, &inner.ty, &expr.ty, *kind)?
        }
        ExprKind::Call(function, arguments) => {
            let mut values = SmallVec::<[Value; 3]>::new();
            for argument in arguments {
                if values.last().is_some_and(Value::is_null)
                    && scalar::stops_at_null(scope.rules().server, *function, &expr.ty)
                {
                    return Ok(Value::Null);
                }
                values.push(value_of(scope, argument)?);
            }
            scalar::call(scope.rules(), *function, &values, expr)?
        }
        ExprKind::Effect(effect, arguments) => {
            let arguments = values_of(scope, arguments)?;
            scope.effect(*effect, &arguments)?
        }
        ExprKind::Subquery(test, select) => test_subquery(scope, test, select)?,
    })
}

fn values_of(scope: &mut impl Scope, exprs: &[Expr]) -> ExecResult<SmallVec<[Value; 3]>> {
    exprs.iter().map(|expr| value_of(scope, expr)).collect()
}

fn test_subquery(
    scope: &mut impl Scope,
    test: &SubqueryTest,
    select: &Select,
) -> ExecResult<Value> {
    match test {
        SubqueryTest::Exists => Ok(Value::Bool(!scope.subquery(select, 1)?.is_empty())),
        SubqueryTest::Scalar => match &*scope.subquery(select, 2)? {
            [] => Ok(Value::Null),
            [row] => Ok(row[0].clone()),
            _ => Err(more_than_one_row(scope.rules().server).into()),
        },
        SubqueryTest::Any { row: source, condition } => {
            if let Some(value) = scope.probe(select, (*source, condition))? {
                return Ok(value);
            }
            let rows = scope.subquery(select, usize::MAX)?;
            let test = |row: &Row| {
                scope.bind(*source, row.clone());
                Ok(value_of(scope, condition)?.truth())
            };
            until(true, rows.iter().map(test))
        }
    }
}

fn more_than_one_row(server: Server) -> SqlError {
    if server.is_postgres() {
        SqlError::new("21000", "more than one row returned by a subquery used as an expression")
    } else {
        SqlError::new("1242", "Subquery returns more than 1 row")
    }
}

fn compare(op: Comparison, left: &Value, right: &Value, collation: Collation) -> Option<bool> {
    let known = op == Comparison::Same || !(left.is_null() || right.is_null());
    known.then(|| op.accepts(left.compare(right, collation)))
}

/// OR stops at the first true and AND at the first false. Short of that, an unknown is contagious.
fn until(
    decisive: bool,
    operands: impl Iterator<Item = ExecResult<Option<bool>>>,
) -> ExecResult<Value> {
    let mut result = Some(!decisive);
    for operand in operands {
        match operand? {
            Some(truth) if truth == decisive => return Ok(Value::Bool(decisive)),
            Some(_) => {}
            None => result = None,
        }
    }
    Ok(logical(result))
}

fn logical(truth: Option<bool>) -> Value {
    truth.map_or(Value::Null, Value::Bool)
}

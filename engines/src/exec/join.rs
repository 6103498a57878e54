//! FROM and WHERE, as nested loops in the order of the plan.

use std::collections::BTreeMap;

use simdb_models::error::SqlError;
use simdb_models::id::{CteId, SourceId};
use simdb_models::sort;
use simdb_models::sql::{
    Expr, ExprKind, FromItem, Operation, Relation, Reports, Select, SetOperator,
};
use simdb_models::value::{Row, Value};

use super::group::{RowSet, values};
use super::select::{check_size, cte_rows};
use super::{ENOUGH, Each, ExecResult, Executor, Flow, MORE};
use super::{evaluate, for_each_row, holds, project, subquery_rows};
use super::{recursion, window};
use crate::plan::{JoinStep, is_correlated};

/// Receives a row that is in no table.
pub(super) type Emit<'f, X> = &'f mut dyn FnMut(&mut X, Row) -> ExecResult<Flow>;

/// Binds each combination of rows that the block's FROM and WHERE give.
pub(crate) fn nested_loops<'a, X: Executor<'a>>(
    x: &mut X,
    block: &Select,
    each: Each<'_, X>,
) -> ExecResult<Flow> {
    let plan = x.frame().plan.block(block);
    if !holds(x, &plan.precondition)? {
        return Ok(MORE);
    }
    join_from(x, block, &plan.steps, each)
}

/// Whether the rows that are bound now still make a row of the block. A LEFT JOIN whose ON no longer
/// holds loses its right side.
pub(crate) fn still_matches<'a>(x: &mut impl Executor<'a>, block: &Select) -> ExecResult<bool> {
    for step in &x.frame().plan.block(block).steps {
        if x.frame().binding(step.source).is_some() && !holds(x, &step.filter)? {
            if !step.optional {
                return Ok(false);
            }
            x.frame().unbind(step.source);
        }
        if !holds(x, &step.afterwards)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn join_from<'a, X: Executor<'a>>(
    x: &mut X,
    block: &Select,
    steps: &'a [JoinStep<X::Path>],
    each: Each<'_, X>,
) -> ExecResult<Flow> {
    let Some((step, rest)) = steps.split_first() else { return each(x) };
    let mut go_on = |x: &mut X| match holds(x, &step.afterwards)? {
        true => join_from(x, block, rest, each),
        false => Ok(MORE),
    };
    let mut matched = false;
    let mut on_match = |x: &mut X| {
        matched = true;
        go_on(x)
    };
    let flow = match &step.access {
        Some(access) => x.scan(block, step, access, &mut on_match)?,
        None => produce(x, block, &block.from[step.item], step.materialize, &mut |x, row| {
            x.frame().bind(step.source, row, None);
            if holds(x, &step.filter)? { on_match(x) } else { Ok(MORE) }
        })?,
    };
    if step.optional && !matched {
        x.frame().unbind(step.source);
        return go_on(x);
    }
    Ok(flow)
}

/// The rows of a FROM item that is not a table.
fn produce<'a, X: Executor<'a>>(
    x: &mut X,
    block: &Select,
    item: &FromItem,
    materialize: bool,
    emit: Emit<'_, X>,
) -> ExecResult<Flow> {
    match &item.relation {
        Relation::Table { .. } => unreachable!("the plan gives every table an access path"),
        Relation::Query(select) => block_rows(x, select, materialize, emit),
        Relation::Cte(cte)
            if !materialize
                && block.limit.is_some()
                && let Some(query) = unread_cte(x, *cte) =>
        {
            // PostgreSQL runs a WITH query only as far as it is read. Source: `CteScanNext`.
            let mut given = Vec::new();
            let flow = block_rows(x, query, false, &mut |x, row| {
                given.push(row.clone());
                emit(x, row)
            })?;
            x.frame().ctes[cte.index()] = Some(given.into());
            Ok(flow)
        }
        Relation::Cte(cte) => {
            let rows = cte_rows(x, *cte)?;
            emit_all(x, rows.iter().cloned(), emit)
        }
        Relation::Values(rows) => {
            let rows = rows.iter().map(|row| values(x, row)).collect::<ExecResult<Vec<_>>>()?;
            emit_all(x, rows, emit)
        }
        Relation::SetOperation { op: SetOperator::Union, all: true, left, right } => {
            if block_rows(x, left, materialize, emit)?.is_break() {
                return Ok(ENOUGH);
            }
            block_rows(x, right, materialize, emit)
        }
        Relation::SetOperation { op, all, left, right } => {
            let rows = combine(x, *op, *all, left, right)?;
            emit_all(x, rows, emit)
        }
        Relation::Series { start, stop, step } => {
            let rows = series(x, [start, stop, step])?;
            emit_all(x, rows, emit)
        }
        Relation::Unnest(arrays) => {
            let arrays = function_results(x, item.source, arrays)?;
            emit_all(x, unnest(&arrays), emit)
        }
        Relation::Windows { input, windows } => {
            let rows = window::rows(x, item.source, input, windows)?;
            emit_all(x, rows, emit)
        }
        Relation::Recursive { start, step, all, previous } => {
            recursion::for_each(x, [start, step], *all, *previous, emit)
        }
        Relation::FullJoin { left, right, on } => {
            let rows = full_join(x, item.source, [left, right], on)?;
            emit_all(x, rows, emit)
        }
    }
}

/// The WITH query, if it locks rows or has other effects, has not run yet, and is named only once.
fn unread_cte<'a>(x: &mut impl Executor<'a>, cte: CteId) -> Option<&'a Select> {
    let statement = x.frame().statement;
    let Operation::Query(query) = &statement.ctes[cte.index()] else { return None };
    let mut leaves_marks = query.blocks().iter().any(|block| !block.locks.is_empty());
    query.walk(&mut |expr| leaves_marks |= matches!(expr.kind, ExprKind::Effect(..)));
    let items = statement.blocks().flat_map(|block| &block.from);
    let is_named_once = items.filter(|item| item.relation == Relation::Cte(cte)).count() == 1;
    let is_unread = x.frame().ctes[cte.index()].is_none() && query.reports == Reports::Rows;
    (leaves_marks && is_named_once && is_unread).then_some(query)
}

/// A function in FROM is called once, however often a join comes back to it, unless it is passed another
/// item's columns. Source: PostgreSQL, `ExecReScanFunctionScan`.
fn function_results<'a>(
    x: &mut impl Executor<'a>,
    source: SourceId,
    calls: &[Expr],
) -> ExecResult<Row> {
    if let Some((_, results)) = x.frame().functions.iter().find(|(known, _)| *known == source) {
        return Ok(results.clone());
    }
    let results = values(x, calls)?;
    if !calls.iter().any(names_outer_row) {
        x.frame().functions.push((source, results.clone()));
    }
    Ok(results)
}

fn names_outer_row(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Column(..) => true,
        ExprKind::Subquery(_, select) if is_correlated(select) => true,
        _ => expr.operands().into_iter().any(names_outer_row),
    }
}

/// Each left row with its partners or with NULLs, and then the right rows that had no partner.
fn full_join<'a>(
    x: &mut impl Executor<'a>,
    source: SourceId,
    [left, right]: [&Select; 2],
    on: &[Expr],
) -> ExecResult<Vec<Row>> {
    let nulls = |side: &Select| vec![Value::Null; side.outputs.len()];
    let joined = |one: &[Value], other: &[Value]| Row::from([one, other].concat());
    let others = subquery_rows(x, right, usize::MAX)?;
    let (mut rows, mut has_partner) = (Vec::new(), vec![false; others.len()]);
    for one in subquery_rows(x, left, usize::MAX)?.iter() {
        let before = rows.len();
        for (other, has_partner) in others.iter().zip(&mut has_partner) {
            let row = joined(one, other);
            x.frame().bind(source, row.clone(), None);
            if holds(x, on)? {
                *has_partner = true;
                rows.push(row);
            }
        }
        rows.extend((rows.len() == before).then(|| joined(one, &nulls(right))));
        check_size(rows.len())?;
    }
    let alone = others.iter().zip(has_partner).filter(|(_, has_partner)| !has_partner);
    rows.extend(alone.map(|(other, _)| joined(&nulls(left), other)));
    Ok(rows)
}

pub(super) fn emit_all<X>(
    x: &mut X,
    rows: impl IntoIterator<Item = Row>,
    emit: Emit<'_, X>,
) -> ExecResult<Flow> {
    for row in rows {
        if emit(x, row)?.is_break() {
            return Ok(ENOUGH);
        }
    }
    Ok(MORE)
}

fn block_rows<'a, X: Executor<'a>>(
    x: &mut X,
    select: &Select,
    materialize: bool,
    emit: Emit<'_, X>,
) -> ExecResult<Flow> {
    if materialize {
        let rows = subquery_rows(x, select, usize::MAX)?;
        return emit_all(x, rows.iter().cloned(), emit);
    }
    for_each_row(x, select, &mut |x| {
        let row = project(x, &select.outputs)?;
        emit(x, row)
    })
}

/// UNION, INTERSECT and EXCEPT, which read both sides before they give a row.
fn combine<'a>(
    x: &mut impl Executor<'a>,
    op: SetOperator,
    all: bool,
    left: &Select,
    right: &Select,
) -> ExecResult<Vec<Row>> {
    let new_set = || RowSet::new(left.outputs.iter().map(|output| &output.expr));
    let mut rows = subquery_rows(x, left, usize::MAX)?.to_vec();
    let others = subquery_rows(x, right, usize::MAX)?;
    if op == SetOperator::Union {
        rows.extend(others.iter().cloned());
    }
    if !all {
        let mut seen = new_set();
        rows.retain(|row| seen.insert(row.clone()));
    }
    if op != SetOperator::Union {
        let mut kinds = new_set();
        others.iter().for_each(|row| _ = kinds.insert(row.clone()));
        let mut unpaired = BTreeMap::<_, usize>::new();
        others.iter().for_each(|row| *unpaired.entry(kinds.find(row)).or_default() += 1);
        rows.retain(|row| {
            let partner = unpaired.get_mut(&kinds.find(row)).filter(|count| **count > 0);
            partner.map(|count| *count -= 1).is_some() == (op == SetOperator::Intersect)
        });
    }
    if let Some(order) = x.hash_order() {
        let set = new_set();
        sort::by(&mut rows, |left, right| order.of(set.compare(left, right)));
    }
    Ok(rows)
}

fn series<'a>(x: &mut impl Executor<'a>, bounds: [&Expr; 3]) -> ExecResult<Vec<Row>> {
    let [start, stop, step] = bounds;
    let (Value::Int(start), Value::Int(stop), Value::Int(step)) =
        (evaluate(x, start)?, evaluate(x, stop)?, evaluate(x, step)?)
    else {
        return Ok(Vec::new());
    };
    if step == 0 {
        return Err(SqlError::new("22023", "step size cannot equal zero").into());
    }
    let strides = (i128::from(stop) - i128::from(start)) / i128::from(step);
    check_size(usize::try_from(strides.max(0)).unwrap_or(usize::MAX))?;
    let numbers = std::iter::successors(Some(start), |number| number.checked_add(step));
    let within = |number: &i64| if step > 0 { *number <= stop } else { *number >= stop };
    Ok(numbers.take_while(within).map(|number| Row::from([Value::Int(number)])).collect())
}

fn unnest(arrays: &[Value]) -> impl Iterator<Item = Row> {
    fn elements(array: &Value) -> &[Value] {
        if let Value::Array(elements) = array { elements } else { &[] }
    }
    let longest = arrays.iter().map(|array| elements(array).len()).max().unwrap_or(0);
    (0..longest).map(move |at| {
        arrays.iter().map(|array| elements(array).get(at).cloned().unwrap_or(Value::Null)).collect()
    })
}

//! One query block, from its joined rows to its result: group, sort, distinct, lock, limit, project.

use std::sync::Arc;

use simdb_models::error::{Failure, SqlError};
use simdb_models::id::{CteId, SourceId};
use simdb_models::protocol::Answer;
use simdb_models::sort;
use simdb_models::sql::{Expr, ExprKind, Operation, Output, Reports, Select, SubqueryTest};
use simdb_models::value::{Row, Value};

use super::group::{RowSet, for_each_group, values};
use super::{ENOUGH, Each, ExecResult, Executor, Flow, MORE, compare_keys, evaluate, holds};

/// The most rows that a statement may gather in one place.
pub(super) const MAX_ROWS: usize = 1_000_000;

pub(super) fn check_size(rows: usize) -> ExecResult<()> {
    if rows > MAX_ROWS {
        return Err(Failure::unmodelled(format!("a result of more than {MAX_ROWS} rows")).into());
    }
    Ok(())
}

/// Runs the frame's statement.
pub(crate) fn run_statement<'a>(x: &mut impl Executor<'a>) -> ExecResult<Answer> {
    let statement = x.frame().statement;
    let rows_wanted = x.frame().rows_wanted;
    let answer = run_operation(x, &statement.body, rows_wanted)?;
    // A WITH query that writes runs even if nothing reads it, the last one first.
    // Source: PostgreSQL, `ExecPostprocessPlan`.
    for (at, cte) in statement.ctes.iter().enumerate().rev() {
        if !matches!(cte, Operation::Query(select) if select.reports == Reports::Rows) {
            cte_rows(x, CteId(at as u16))?;
        }
    }
    Ok(answer)
}

fn run_operation<'a>(
    x: &mut impl Executor<'a>,
    operation: &'a Operation,
    enough: usize,
) -> ExecResult<Answer> {
    match operation {
        Operation::Query(select) if select.reports == Reports::Rows => {
            Ok(Answer { rows: Some(collect(x, select, enough)?), affected: None })
        }
        Operation::Query(select) => {
            let rows = collect(x, select, usize::MAX)?;
            let affected = Some(rows.len() as u64);
            Ok(Answer { rows: (select.reports != Reports::Count).then_some(rows), affected })
        }
        Operation::Write(write) => x.write(write),
    }
}

pub(super) fn cte_rows<'a>(x: &mut impl Executor<'a>, cte: CteId) -> ExecResult<Arc<[Row]>> {
    if let Some(rows) = &x.frame().ctes[cte.index()] {
        return Ok(rows.clone());
    }
    let operation = &x.frame().statement.ctes[cte.index()];
    let rows = run_operation(x, operation, usize::MAX)?.rows.unwrap_or_default();
    Ok(x.frame().ctes[cte.index()].insert(rows).clone())
}

/// Up to `enough` rows of a subquery. One that names no outer row runs once, when first needed.
pub(crate) fn subquery_rows<'a>(
    x: &mut impl Executor<'a>,
    select: &Select,
    enough: usize,
) -> ExecResult<Arc<[Row]>> {
    let frame = x.frame();
    if let Some(rows) = &frame.subqueries[select.id.index()]
        && !frame.plan.block(select).correlated
    {
        return Ok(rows.clone());
    }
    let rows = collect(x, select, enough)?;
    Ok(x.frame().subqueries[select.id.index()].insert(rows).clone())
}

/// Tests `IN (subquery)` as the inner side of a nested loop does: it runs the subquery afresh, as far
/// as the first row that matches. The rows of all its runs are kept, for a re-check and the history.
pub(crate) fn holds_on_rerun<'a>(x: &mut impl Executor<'a>, test: &Expr) -> ExecResult<bool> {
    let ExprKind::Subquery(SubqueryTest::Any { row, condition }, select) = &test.kind else {
        return holds(x, [test]);
    };
    Ok(test_on_rerun(x, select, (*row, condition))?.truth() == Some(true))
}

/// The same in three-valued logic, for a `condition` on the subquery's `row`.
pub(super) fn test_on_rerun<'a>(
    x: &mut impl Executor<'a>,
    select: &Select,
    (row, condition): (SourceId, &Expr),
) -> ExecResult<Value> {
    let mut given = x.frame().subqueries[select.id.index()].as_deref().unwrap_or_default().to_vec();
    let mut is_unknown = false;
    let flow = for_each_row(x, select, &mut |x| {
        let values = project(x, &select.outputs)?;
        if !given.contains(&values) {
            given.push(values.clone());
        }
        x.frame().bind(row, values, None);
        let truth = evaluate(x, condition)?.truth();
        is_unknown |= truth.is_none();
        Ok(if truth == Some(true) { ENOUGH } else { MORE })
    })?;
    x.frame().subqueries[select.id.index()] = Some(given.into());
    Ok(if is_unknown && flow.is_continue() { Value::Null } else { Value::Bool(flow.is_break()) })
}

pub(super) fn collect<'a>(
    x: &mut impl Executor<'a>,
    select: &Select,
    enough: usize,
) -> ExecResult<Arc<[Row]>> {
    let mut rows = Vec::new();
    let _ = for_each_row(x, select, &mut |x| {
        rows.push(project(x, &select.outputs)?);
        check_size(rows.len())?;
        Ok(if rows.len() < enough { MORE } else { ENOUGH })
    })?;
    Ok(rows.into())
}

pub(crate) fn project<'a>(x: &mut impl Executor<'a>, outputs: &[Output]) -> ExecResult<Row> {
    values(x, outputs.iter().map(|output| &output.expr))
}

/// Binds each row of the block's result in turn. It breaks only if `each` did.
pub(crate) fn for_each_row<'a, X: Executor<'a>>(
    x: &mut X,
    select: &Select,
    each: Each<'_, X>,
) -> ExecResult<Flow> {
    let mut to_skip = row_count(x, select.offset.as_ref(), ("OFFSET", "2201X"))?.unwrap_or(0);
    let mut to_give = row_count(x, select.limit.as_ref(), ("LIMIT", "2201W"))?.unwrap_or(u64::MAX);
    if to_give == 0 {
        return Ok(MORE);
    }
    let mut seen = RowSet::new(&select.distinct);
    let mut wanted = MORE;
    let _ = for_each_sorted(x, select, &mut |x| {
        let repeated = !select.distinct.is_empty() && !seen.insert(values(x, &select.distinct)?);
        if repeated || !x.lock(select)? {
            return Ok(MORE);
        }
        if to_skip > 0 {
            to_skip -= 1;
            return Ok(MORE);
        }
        to_give -= 1;
        wanted = each(x)?;
        Ok(if to_give == 0 { ENOUGH } else { wanted })
    })?;
    Ok(wanted)
}

fn row_count<'a>(
    x: &mut impl Executor<'a>,
    clause: Option<&Expr>,
    (name, negative): (&str, &'static str),
) -> ExecResult<Option<u64>> {
    let Some(clause) = clause else { return Ok(None) };
    match (evaluate(x, clause)?, x.frame().rules.server.is_postgres()) {
        (Value::Int(count @ 0..), _) => Ok(Some(count as u64)),
        (Value::Null, true) => Ok(None),
        (Value::Int(_), true) => {
            Err(SqlError::new(negative, format!("{name} must not be negative")).into())
        }
        _ => Err(Failure::unmodelled(format!("this value of {name}")).into()),
    }
}

/// Whether it has a plain DISTINCT, on values that can be computed twice. DISTINCT ON never hashes.
pub(crate) fn may_hash_distinct(select: &Select) -> bool {
    let has_effect = |expr: &Expr| expr.contains(|kind| matches!(kind, ExprKind::Effect(..)));
    !select.distinct.is_empty()
        && select.distinct.iter().eq(select.outputs.iter().map(|output| &output.expr))
        && !select.distinct.iter().any(has_effect)
}

fn for_each_sorted<'a, X: Executor<'a>>(
    x: &mut X,
    select: &Select,
    each: Each<'_, X>,
) -> ExecResult<Flow> {
    let unsorted = |x: &mut X, each: Each<'_, X>| match &select.grouping {
        Some(grouping) => for_each_group(x, select, grouping, each),
        None => x.join(select, each),
    };
    let hash_order = x.hash_order().filter(|_| may_hash_distinct(select));
    if (select.order_by.is_empty() && hash_order.is_none())
        || x.frame().plan.block(select).presorted
    {
        return unsorted(x, each);
    }
    let hashed = if hash_order.is_some() { &select.distinct[..] } else { &[] };
    let mut rows = Vec::new();
    let _ = unsorted(x, &mut |x| {
        let key = values(x, select.order_by.iter().map(|key| &key.expr))?;
        rows.push((key, values(x, hashed)?, x.frame().position(select)));
        check_size(rows.len()).map(|()| MORE)
    })?;
    if let Some(order) = hash_order {
        let set = RowSet::new(hashed);
        sort::by(&mut rows, |(_, left, _), (_, right, _)| order.of(set.compare(left, right)));
    }
    sort::by(&mut rows, |(left, ..), (right, ..)| compare_keys(&select.order_by, left, right));
    for (.., position) in rows {
        x.frame().return_to(position.clone());
        if each(x)?.is_break() {
            x.stop_after_sort(select, position);
            return Ok(ENOUGH);
        }
    }
    Ok(MORE)
}

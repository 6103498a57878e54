//! Questions about what a bound statement can do.

use simdb_models::id::{StatementId, StepId};
use simdb_models::program::Program;
use simdb_models::sql::{Control, DataStatement, Effect, Expr, ExprKind, Operation, Statement};

/// Whether it reads or writes a table. Only then does its result say something about the order of
/// transactions.
pub(crate) fn touches_rows(data: &DataStatement) -> bool {
    data.writes().next().is_some()
        || data.blocks().flat_map(|block| &block.from).any(|item| item.table().is_some())
}

/// The same for all that a statement sets off. DDL counts too.
pub(crate) fn may_touch_rows(program: &Program, id: StatementId) -> bool {
    program.reachable(id).any(|statement| match statement {
        Statement::Data(data) => touches_rows(data),
        other => matches!(other, Statement::SchemaChange(_)),
    })
}

/// Whether it writes to a table, or may set off something that does.
pub(crate) fn may_write(program: &Program, id: StatementId) -> bool {
    program.reachable(id).filter_map(Statement::as_data).any(|data| data.writes().next().is_some())
}

/// Whether it is DDL, or may run some.
pub(crate) fn is_schema_change(program: &Program, id: StatementId) -> bool {
    program.reachable(id).any(|statement| matches!(statement, Statement::SchemaChange(_)))
}

/// Whether it is a CALL or a DO block that may end its transaction, and go on in a new one.
pub(crate) fn restarts_transaction(program: &Program, id: StatementId) -> bool {
    let ends = |statement: &Statement| {
        matches!(statement, Statement::Control(Control::Commit { .. } | Control::Rollback { .. }))
    };
    matches!(program.statement(id), Statement::Block(_)) && program.reachable(id).any(ends)
}

/// Whether the step has an ORDER BY. If not, the order of its rows is no part of an outcome.
pub(crate) fn orders_rows(program: &Program, step: StepId) -> bool {
    let id = program.step(step).statement;
    let bodies = program.catalogs().filter_map(|catalog| catalog.statement(id).as_data());
    bodies
        .map(|data| &data.body)
        .any(|body| matches!(body, Operation::Query(select) if !select.order_by.is_empty()))
}

/// Whether it has an aggregate such as `string_agg` or `json_agg` with no ORDER BY.
pub(crate) fn lists_in_any_order(program: &Program, id: StatementId) -> bool {
    let blocks =
        program.reachable(id).filter_map(Statement::as_data).flat_map(DataStatement::blocks);
    let mut aggregates =
        blocks.flat_map(|block| &block.grouping).flat_map(|grouping| &grouping.aggregates);
    aggregates
        .any(|aggregate| aggregate.function.depends_on_order() && aggregate.order_by.is_empty())
}

/// Whether any expression in the statement, or in what it sets off, has an effect that passes the test.
pub(crate) fn has_effect(program: &Program, id: StatementId, test: fn(Effect) -> bool) -> bool {
    let mut found = false;
    for operation in
        program.reachable(id).filter_map(Statement::as_data).flat_map(|data| data.operations())
    {
        operation.walk(&mut |expr| {
            found |= matches!(expr.kind, ExprKind::Effect(effect, _) if test(effect))
        });
    }
    found
}

/// Whether a step, or the DEFAULT of any column, can draw a random uuid.
pub(crate) fn draws_uuids(program: &Program) -> bool {
    calls(program, |effect| matches!(effect, Effect::RandomUuid | Effect::TimeOrderedUuid))
}

/// Whether a step, or the definition of any table, has an effect that passes the test.
pub(crate) fn calls(program: &Program, test: fn(Effect) -> bool) -> bool {
    let is_call = |kind: &ExprKind| matches!(kind, ExprKind::Effect(effect, _) if test(*effect));
    let tables = program.catalogs().flat_map(|catalog| &catalog.schema.tables);
    let mut steps = program.steps.iter().map(|step| step.statement);
    tables.flat_map(|table| table.expressions()).any(|expr| expr.contains(is_call))
        || steps.any(|id| has_effect(program, id, test))
}

/// Visits each expression of each statement, in every catalog.
pub(crate) fn walk_statements<'p>(program: &'p Program, visit: &mut dyn FnMut(&'p Expr)) {
    let statements = program.catalogs().flat_map(|catalog| &catalog.statements);
    let data = statements.filter_map(|bound| bound.statement.as_data());
    data.flat_map(DataStatement::operations).for_each(|operation| operation.walk(visit));
}

//! Questions about what a bound statement can do.

use simdb_models::id::StepId;
use simdb_models::program::Program;
use simdb_models::sql::{DataStatement, Effect, ExprKind, Operation, Statement};

/// Whether it reads or writes a table. Only then does its result say something about the order of
/// transactions.
pub(crate) fn touches_rows(data: &DataStatement) -> bool {
    data.writes().next().is_some()
        || data.blocks().flat_map(|block| &block.from).any(|item| item.table().is_some())
}

/// Whether the step has an ORDER BY. If not, the order of its rows is no part of an outcome.
pub(crate) fn orders_rows(program: &Program, step: StepId) -> bool {
    let body = program.statement(program.step(step).statement).as_data().map(|data| &data.body);
    matches!(body, Some(Operation::Query(select)) if !select.order_by.is_empty())
}

/// Whether any of its expressions has an effect that passes the test.
pub(crate) fn has_effect(statement: &Statement, test: fn(Effect) -> bool) -> bool {
    let mut found = false;
    for operation in statement.as_data().into_iter().flat_map(|data| data.operations()) {
        operation.walk(&mut |expr| {
            found |= matches!(expr.kind, ExprKind::Effect(effect, _) if test(effect))
        });
    }
    found
}

/// Whether one of these statements, or the DEFAULT of any column, can draw a random uuid.
pub(crate) fn draws_uuids<'p>(
    program: &'p Program,
    mut statements: impl Iterator<Item = &'p Statement>,
) -> bool {
    let is_random = |kind: &ExprKind| matches!(kind, ExprKind::Effect(Effect::RandomUuid, _));
    let columns = program.schema.tables.iter().flat_map(|table| &table.columns);
    columns.flat_map(|column| &column.default).any(|default| default.contains(is_random))
        || statements.any(|statement| has_effect(statement, |effect| effect == Effect::RandomUuid))
}

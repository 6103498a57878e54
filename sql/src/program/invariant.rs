//! An invariant must give a truth value. A balance of -60 is not one, though MySQL takes it for true.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Invariant;
use simdb_models::sql::{
    AggregateFunction, DataStatement, Expr, ExprKind, Function, Relation, Select, Statement,
    SubqueryTest,
};
use simdb_models::value::{Type, Value};

pub fn check(invariant: &Invariant, statement: &Statement) -> Result<(), Diagnostic> {
    let is_condition = match statement {
        // It fails on the server, which is a violation.
        Statement::Rejected(_) => true,
        Statement::Control(_) | Statement::SchemaChange(_) | Statement::Block(_) => false,
        Statement::Data(data) => {
            matches!(data.body.outputs(), Some([only]) if is_truth_value(&only.expr, data))
        }
    };
    if is_condition {
        return Ok(());
    }
    let name = &invariant.name;
    let message = format!("the invariant `{name}` must give one column, which is true or false");
    Err(Diagnostic::at(&invariant.sql.span, message).with_help(
        "compare the value with something, as in `SELECT min(balance) >= 0 FROM accounts`",
    ))
}

/// MySQL's BOOLEAN is TINYINT, and its truth values are numbers that come from conditions.
fn is_truth_value(expr: &Expr, statement: &DataStatement) -> bool {
    let is_one = |expr: &Expr| is_truth_value(expr, statement);
    let is_branch = |expr: &Expr| {
        matches!(expr.kind, ExprKind::Literal(Value::Null | Value::Int(0 | 1))) || is_one(expr)
    };
    match (&expr.ty, &expr.kind) {
        (Type::Bool | Type::Int { bits: 8, .. } | Type::Bit { width: 1 }, _) => true,
        (ty, _) if !matches!(ty, Type::Int { bits: 64, .. }) => false,
        (_, ExprKind::Cast(operand, _)) => is_one(operand),
        (_, ExprKind::Case { branches, otherwise }) => {
            branches.iter().all(|(_, result)| is_branch(result)) && is_branch(otherwise)
        }
        (
            _,
            ExprKind::Coalesce(all) | ExprKind::Call(Function::Least | Function::Greatest, all),
        ) => all.iter().any(is_one) && all.iter().all(is_branch),
        (_, ExprKind::Subquery(SubqueryTest::Scalar, select)) => is_one(&select.outputs[0].expr),
        (_, &ExprKind::Column(source, column)) => statement.blocks().any(|block| {
            let output = |select: &Select| is_one(&select.outputs[column.index()].expr);
            let grouping = block.grouping.as_ref().filter(|grouping| grouping.results == source);
            let aggregate = grouping.map(|grouping| &grouping.aggregates[column.index()]);
            let item = block.from.iter().find(|item| item.source == source);
            match (aggregate, item.map(|item| &item.relation)) {
                (Some(aggregate), _) => {
                    matches!(aggregate.function, AggregateFunction::Min | AggregateFunction::Max)
                        && aggregate.arguments.iter().all(is_one)
                }
                (_, Some(Relation::Query(select))) => output(select),
                (_, Some(Relation::SetOperation { left, right, .. })) => {
                    output(left) && output(right)
                }
                _ => false,
            }
        }),
        _ => false,
    }
}

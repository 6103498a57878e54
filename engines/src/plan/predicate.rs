//! Turns a scan's conditions into a test that needs nothing but a row.
//!
//! The dependency graph asks whether versions written later would have matched, long after the
//! statement has ended. So whatever a condition takes from elsewhere (a variable, an outer row, the rows
//! of a subquery) becomes an argument, whose value is kept with the read. A condition with a subquery on
//! the row itself is left out: every row that gets as far as that subquery counts as read.

use std::sync::Arc;

use simdb_models::history::RowTest;
use simdb_models::id::{ColumnId, SelectId, SourceId, VariableId};
use simdb_models::sql::{Comparison, Expr, ExprKind, Moment, Select, SortKey, SubqueryTest};
use simdb_models::value::Type;

/// Where the value of one of a test's variables comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// One of the client's variables.
    Variable(VariableId),
    /// A reading of the clock, of this type.
    Clock(Moment, Type),
    /// A column of another row that is bound while the scan runs.
    Column(SourceId, ColumnId),
    /// The rows that a subquery gave.
    Subquery(SelectId),
}

/// The test for a scan of `source` with this filter, and where its arguments come from.
pub fn row_test(
    source: SourceId,
    filter: &[Expr],
    order: Vec<SortKey>,
) -> (Arc<RowTest>, Vec<Argument>) {
    let mut arguments = Vec::new();
    let conditions = filter.iter().filter_map(|condition| {
        let mut condition = condition.clone();
        detach(&mut condition, source, &mut Vec::new(), &mut arguments).map(|()| condition)
    });
    (Arc::new(RowTest::new(conditions.collect(), order)), arguments)
}

/// `None` if the expression cannot do without the statement. `local` lists the rows of the `IN
/// (subquery)` tests around it.
fn detach(
    expr: &mut Expr,
    source: SourceId,
    local: &mut Vec<SourceId>,
    arguments: &mut Vec<Argument>,
) -> Option<()> {
    let mut number = |argument| {
        arguments.push(argument);
        arguments.len() as u16 - 1
    };
    match &mut expr.kind {
        ExprKind::Effect(..) => return None,
        ExprKind::Column(named, _) if *named == source => *named = SourceId::ROW,
        ExprKind::Column(named, column) if !local.contains(named) => {
            expr.kind = ExprKind::Variable(VariableId(number(Argument::Column(*named, *column))));
        }
        ExprKind::Variable(variable) => {
            *variable = VariableId(number(Argument::Variable(*variable)))
        }
        ExprKind::Clock(moment) => {
            let reading = Argument::Clock(*moment, expr.ty.clone());
            expr.kind = ExprKind::Variable(VariableId(number(reading)));
        }
        ExprKind::Subquery(test, select) => {
            let mut names_the_row = false;
            select.walk(&mut |inner| {
                names_the_row |=
                    matches!(inner.kind, ExprKind::Column(named, _) if named == source);
            });
            if names_the_row {
                return None;
            }
            **select =
                Select { id: SelectId(number(Argument::Subquery(select.id))), ..Select::default() };
            if let SubqueryTest::Any { row, .. } = test {
                local.push(*row);
            }
        }
        _ => {}
    }
    expr.operands_mut()
        .into_iter()
        .try_for_each(|operand| detach(operand, source, local, arguments))
}

/// The test of a unique or foreign-key check: each of `keys` equals the argument in its position, and
/// the predicate of a partial index holds.
pub(crate) fn key_test(
    keys: impl IntoIterator<Item = Expr>,
    partial: Option<&Expr>,
) -> Arc<RowTest> {
    let equal = |(key, position): (Expr, u16)| {
        let wanted = Expr { kind: ExprKind::Variable(VariableId(position)), ty: key.ty.clone() };
        let (op, collation) = (Comparison::Equal, key.ty.collation());
        Expr::condition(ExprKind::Compare { op, left: key.into(), right: wanted.into(), collation })
    };
    let conditions = keys.into_iter().zip(0..).map(equal).chain(partial.cloned());
    Arc::new(RowTest::new(conditions.collect(), Vec::new()))
}

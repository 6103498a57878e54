//! The first place where two traces of one scenario part.

use itertools::Itertools;
use simdb_models::error::ErrorClass;
use simdb_models::id::StepId;
use simdb_models::program::Program;
use simdb_models::sort;
use simdb_models::sql::{Expr, ExprKind, Operation, Select};
use simdb_models::trace::{StepTrace, TextRow, Trace};

use crate::statements::may_touch_rows;

/// Which of a trace's facts count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    /// The order of issue, and who waited until when.
    pub timing: bool,
    /// Row counts, final tables and invariants. A file without them may also lack a step's rows.
    pub effects: bool,
    /// What only one server or level would say: exact error codes, and rows that come from no table.
    pub dialect: bool,
    /// The file cannot tell MySQL from MariaDB.
    pub either_innodb: bool,
}

impl Scope {
    /// Every fact counts.
    pub const WHOLE: Scope =
        Scope { timing: true, effects: true, dialect: true, either_innodb: false };
    /// For clients that ran freely.
    pub const RESULTS: Scope = Scope { timing: false, ..Scope::WHOLE };
}

/// The first fact in which a recorded trace is not the predicted one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Difference {
    /// A step ended in another way. Both sides hold only the facts that were in scope.
    Step {
        /// How many steps agreed before it.
        agreed: usize,
        /// The step on each side.
        sides: Box<Sides<StepTrace>>,
    },
    /// The table of this name ended with other rows, which are sorted. `None` is no such table.
    Table(String, Sides<Option<Vec<TextRow>>>),
    /// Other invariants were broken. The names are sorted.
    Invariants(Sides<Vec<String>>),
    /// The steps were issued in another order.
    Order(Sides<Vec<usize>>),
}

/// One fact, as the server gave it and as the model did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sides<T> {
    /// What the server gave.
    pub recorded: T,
    /// What the model gave.
    pub predicted: T,
}

impl Difference {
    /// The step's number, unless the traces part only after the last.
    pub fn step(&self) -> Option<usize> {
        if let Difference::Step { sides, .. } = self { Some(sides.predicted.step) } else { None }
    }

    /// How far the traces agree. Of several predicted runs, the nearest is the one where this is
    /// greatest.
    pub fn agreement(&self) -> impl Ord + use<> {
        if let Difference::Step { agreed, .. } = self { *agreed } else { usize::MAX }
    }
}

impl<T> Sides<T> {
    /// The same part of both sides.
    pub fn map<U>(&self, fact: impl Fn(&T) -> U) -> Sides<U> {
        Sides { recorded: fact(&self.recorded), predicted: fact(&self.predicted) }
    }

    fn if_unequal(self) -> Option<Sides<T>>
    where
        T: PartialEq,
    {
        (self.recorded != self.predicted).then_some(self)
    }
}

pub(super) fn first(
    program: &Program,
    predicted: &Trace,
    recorded: &Trace,
    scope: Scope,
) -> Option<Difference> {
    let traces = Sides { recorded, predicted };
    let numbers = recorded.order.iter().copied().chain(1..=predicted.steps.len()).unique();
    for (agreed, number) in numbers.enumerate() {
        let steps = traces.map(|trace| &trace.steps[number - 1]);
        if !same_step(program, steps.predicted, steps.recorded, scope) {
            let sides = Box::new(steps.map(|step| in_scope(step, scope)));
            return Some(Difference::Step { agreed, sides });
        }
    }
    let effects = scope.effects.then(|| in_effects(&traces)).flatten();
    let order = || traces.map(|trace| trace.order.clone()).if_unequal().filter(|_| scope.timing);
    effects.or_else(|| order().map(Difference::Order))
}

fn in_effects(traces: &Sides<&Trace>) -> Option<Difference> {
    for name in traces.recorded.tables.keys().chain(traces.predicted.tables.keys()).unique() {
        let rows = traces.map(|trace| Some(sort::sorted(trace.tables.get(name)?.clone())));
        if let Some(rows) = rows.if_unequal() {
            return Some(Difference::Table(name.clone(), rows));
        }
    }
    let violated = traces.map(|trace| sort::sorted(trace.violated.clone()));
    violated.if_unequal().map(Difference::Invariants)
}

fn in_scope(step: &StepTrace, scope: Scope) -> StepTrace {
    StepTrace {
        affected: step.affected.filter(|_| scope.effects),
        waited_until: step.waited_until.filter(|_| scope.timing),
        ..step.clone()
    }
}

fn same_step(program: &Program, own: &StepTrace, seen: &StepTrace, scope: Scope) -> bool {
    let id = program.step(StepId(own.step as u16 - 1)).statement;
    let data = program.catalogs().find_map(|catalog| catalog.statement(id).as_data());
    let same_rows = match (&own.rows, &seen.rows, data.map(|data| &data.body)) {
        _ if !scope.dialect && !may_touch_rows(program, id) => true,
        (_, None, _) if !scope.effects => true,
        (Some(own), Some(seen), Some(Operation::Query(select))) => {
            sorted(own) == sorted(seen) && in_same_order(program, select, own, seen)
        }
        (own, seen, _) => own.as_deref().map(sorted) == seen.as_deref().map(sorted),
    };
    let class =
        |code: &String| (ErrorClass::of(code).is_deadlock(), ErrorClass::of(code).is_retryable());
    let same_error = match scope.dialect {
        true => own.error == seen.error,
        false => own.error.as_ref().map(class) == seen.error.as_ref().map(class),
    };
    (own.status, own.attempt) == (seen.status, seen.attempt)
        && same_rows
        && same_error
        && (!scope.effects || own.affected == seen.affected)
        && (!scope.timing || own.waited_until == seen.waited_until)
}

/// Compares as much of the order as ORDER BY fixes: all of it if the keys include a primary key, and
/// else that of the leading keys that are in the result.
fn in_same_order(program: &Program, select: &Select, own: &[TextRow], seen: &[TextRow]) -> bool {
    let is_sorted_by = |kind: ExprKind| select.order_by.iter().any(|key| key.expr.kind == kind);
    let identifies_rows = |item: &simdb_models::sql::FromItem| {
        let key = item.table().and_then(|table| program.schema.table(table).primary_key());
        let column =
            |expr: &Expr| expr.as_column().map(|column| ExprKind::Column(item.source, column));
        key.is_some_and(|index| {
            index.keys.iter().all(|key| column(&key.expr).is_some_and(is_sorted_by))
        })
    };
    if select.from.iter().all(identifies_rows) {
        return own == seen;
    }
    let position = |key: &Expr| select.outputs.iter().position(|output| output.expr == *key);
    // Text that differs can tie under a collation.
    let exact =
        select.order_by.iter().take_while(|key| key.expr.ty.collation() == Default::default());
    let columns = exact.map_while(|key| position(&key.expr)).collect_vec();
    own.iter().zip(seen).all(|(own, seen)| columns.iter().all(|&at| own.get(at) == seen.get(at)))
}

fn sorted(rows: &[TextRow]) -> Vec<&TextRow> {
    sort::sorted(rows)
}

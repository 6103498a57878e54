//! The first place where two traces of one scenario part.

use std::fmt;

use itertools::Itertools;
use simdb_models::error::ErrorClass;
use simdb_models::id::StepId;
use simdb_models::program::Program;
use simdb_models::sql::{Expr, ExprKind, Operation, Select};
use simdb_models::trace::{Status, StepTrace, TextRow, Trace};

use crate::anomaly::touches_rows;

/// Which of a trace's facts count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    /// The order of issue, and who waited until when.
    pub timing: bool,
    /// Row counts, final tables and invariants.
    pub effects: bool,
    /// What only one server or level would say: exact error codes, and rows that come from no table.
    pub dialect: bool,
    /// The file cannot tell MySQL from MariaDB.
    pub either_innodb: bool,
}

impl Scope {
    pub const WHOLE: Scope =
        Scope { timing: true, effects: true, dialect: true, either_innodb: false };
    /// For clients that ran freely.
    pub const RESULTS: Scope = Scope { timing: false, ..Scope::WHOLE };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// The step's number, unless the traces part only after the last.
    pub step: Option<usize>,
    /// Such as `step 5 (t2)` or `table accounts`.
    pub place: String,
    pub recorded: String,
    pub predicted: String,
    /// How many steps agreed before it.
    pub agreed: usize,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: the server gave {}, and the model {}",
            self.place, self.recorded, self.predicted
        )
    }
}

pub(super) fn first(
    program: &Program,
    predicted: &Trace,
    recorded: &Trace,
    scope: Scope,
) -> Option<Difference> {
    let numbers = recorded.order.iter().copied().chain(1..=predicted.steps.len()).unique();
    for (agreed, number) in numbers.enumerate() {
        let (own, seen) = (&predicted.steps[number - 1], &recorded.steps[number - 1]);
        if !same_step(program, own, seen, scope) {
            let place = format!("step {number} ({})", own.client);
            let (recorded, predicted) = (describe(seen, scope), describe(own, scope));
            return Some(Difference { step: Some(number), place, recorded, predicted, agreed });
        }
    }
    let (place, recorded, predicted_text) = after_the_steps(predicted, recorded, scope)?;
    Some(Difference {
        step: None,
        place,
        recorded,
        predicted: predicted_text,
        agreed: predicted.steps.len(),
    })
}

/// The (place, recorded, predicted) of a difference in what the run as a whole gave.
fn after_the_steps(
    predicted: &Trace,
    recorded: &Trace,
    scope: Scope,
) -> Option<(String, String, String)> {
    let mut facts = Vec::new();
    let mut add = |place: String, fact: &dyn Fn(&Trace) -> String| {
        facts.push((place, fact(recorded), fact(predicted)))
    };
    if scope.effects {
        for name in recorded.tables.keys().chain(predicted.tables.keys()).unique() {
            let (own, seen) = (predicted.tables.get(name), recorded.tables.get(name));
            if own.map(|rows| sorted(rows)) != seen.map(|rows| sorted(rows)) {
                let show = |rows: Option<&Vec<TextRow>>| {
                    rows.map_or("no such table".to_owned(), |rows| show_rows(sorted(rows)))
                };
                return Some((format!("table {name}"), show(seen), show(own)));
            }
        }
        add("the broken invariants".to_owned(), &|trace| {
            format!("[{}]", trace.violated.iter().sorted().join(", "))
        });
    }
    if scope.timing {
        add("the order of the steps".to_owned(), &|trace| trace.order.iter().join(","));
    }
    facts.into_iter().find(|(_, recorded, predicted)| recorded != predicted)
}

fn same_step(program: &Program, own: &StepTrace, seen: &StepTrace, scope: Scope) -> bool {
    let data = program.statement(program.step(StepId(own.step as u16 - 1)).statement).as_data();
    let same_rows = match (&own.rows, &seen.rows, data.map(|data| &data.body)) {
        _ if !scope.dialect && !data.is_some_and(touches_rows) => true,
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
    rows.iter().sorted().collect()
}

fn show_rows<'r>(rows: impl IntoIterator<Item = &'r TextRow>) -> String {
    let show = |row: &TextRow| {
        format!("({})", row.iter().map(|value| value.as_deref().unwrap_or("NULL")).join(", "))
    };
    Some(rows.into_iter().map(show).join(" "))
        .filter(|text| !text.is_empty())
        .unwrap_or("no rows".to_owned())
}

fn describe(step: &StepTrace, scope: Scope) -> String {
    let mut parts = Vec::new();
    parts.extend(step.rows.as_ref().map(show_rows));
    parts.extend(step.affected.filter(|_| scope.effects).map(|count| format!("{count} affected")));
    parts.extend(step.error.as_ref().map(|code| format!("error {code}")));
    match step.status {
        Status::Ok if parts.is_empty() => parts.push("ok".to_owned()),
        Status::Error if step.error.is_none() => parts.push("an error".to_owned()),
        Status::Ok | Status::Error => {}
        Status::Skipped => parts.push("a skipped step".to_owned()),
        Status::Stuck => parts.push("a wait that never ends".to_owned()),
        Status::NotRun => parts.push("a step that never ran".to_owned()),
    }
    parts.extend(
        step.waited_until
            .filter(|_| scope.timing)
            .map(|until| format!("after waiting for step {until}")),
    );
    parts.extend(step.attempt.map(|attempt| format!("on attempt {attempt}")));
    parts.join(" ")
}

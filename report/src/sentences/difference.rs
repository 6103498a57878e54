//! Where a real server's run parts from the model's.

use simdb_checker::trace::verification::{PathDifference, Regime};
use simdb_checker::trace::{Difference, Sides};
use simdb_models::trace::{Status, StepTrace, TextRow};

use crate::words::{count, row};

/// "step 5 (t2): the server gave 1 affected, and the model error 40001".
pub fn sentence(difference: &Difference) -> String {
    let Sides { recorded, predicted } = sides(difference);
    format!("{}: the server gave {recorded}, and the model {predicted}", place(difference))
}

/// "step 3 reads t by Seq Scan, and the model assumes Index Scan on t_pkey".
pub fn path(PathDifference { step, table, assumed, chosen }: &PathDifference) -> String {
    format!("step {step} reads {table} by {chosen}, and the model assumes {assumed}")
}

/// "MySQL 8.4.2 as it comes".
pub fn server_under(server: &str, regime: Regime) -> String {
    match regime {
        Regime::Idle => server.to_owned(),
        Regime::AsIs => format!("{server} as it comes"),
        Regime::Padded(rows) => format!("{server} with {} of padding", count(rows as usize, "row")),
    }
}

pub fn place(difference: &Difference) -> String {
    match difference {
        Difference::Step { sides, .. } => {
            format!("step {} ({})", sides.predicted.step, sides.predicted.client)
        }
        Difference::Table(name, _) => format!("table {name}"),
        Difference::Invariants(_) => "the broken invariants".into(),
        Difference::Order(_) => "the order of the steps".into(),
    }
}

/// What each side gave there.
pub fn sides(difference: &Difference) -> Sides<String> {
    match difference {
        Difference::Step { sides, .. } => sides.map(step),
        Difference::Table(_, sides) => {
            sides.map(|found| found.as_deref().map_or("no such table".into(), all_rows))
        }
        Difference::Invariants(sides) => sides.map(|names| format!("[{}]", names.join(", "))),
        Difference::Order(sides) => {
            sides.map(|order| order.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
        }
    }
}

/// The difference may be in any row, so none is left out.
fn all_rows(rows: &[TextRow]) -> String {
    if rows.is_empty() {
        "no rows".into()
    } else {
        rows.iter().map(row).collect::<Vec<_>>().join(" ")
    }
}

fn step(step: &StepTrace) -> String {
    let mut parts = Vec::new();
    parts.extend(step.rows.as_deref().map(all_rows));
    parts.extend(step.affected.map(|count| format!("{count} affected")));
    parts.extend(step.error.as_ref().map(|code| format!("error {code}")));
    match step.status {
        Status::Ok if parts.is_empty() => parts.push("ok".to_owned()),
        Status::Error if step.error.is_none() => parts.push("an error".to_owned()),
        Status::Ok | Status::Error => {}
        Status::Skipped => parts.push("a skipped step".to_owned()),
        Status::Stuck => parts.push("a wait that never ends".to_owned()),
        Status::NotRun => parts.push("a step that never ran".to_owned()),
    }
    parts.extend(step.waited_until.map(|until| format!("after waiting for step {until}")));
    parts.extend(step.attempt.map(|attempt| format!("on attempt {attempt}")));
    parts.join(" ")
}

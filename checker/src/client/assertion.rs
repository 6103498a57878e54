//! `assert` and `group`, judged on a finished trace by Monastery's rules.
//!
//! Monastery's client answers the rest of a failed transaction itself: each step with an error,
//! and the closing COMMIT or ROLLBACK with success. A trace shows those steps as skipped.

use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_models::id::StepId;
use simdb_models::script::{Branch, Expected, Role, Script, Step};
use simdb_models::trace::{Status, TextRow, Trace};

/// The verdict on one assertion or one group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub subject: Subject,
    pub holds: bool,
    /// What the file asks for, in words or in the syntax of `assert`.
    pub expected: String,
    /// What happened, likewise.
    pub found: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Step(StepId),
    Group(String),
}

/// How a step ended, as an assertion sees it.
#[derive(Clone, Copy, PartialEq)]
enum Ending<'t> {
    Rows(&'t [TextRow]),
    Error,
    /// It waits for ever, or stands behind a step that does.
    Unfinished,
    /// The client chose not to send it, so nothing is asked of it.
    Declined,
}

/// The assertions in file order, and then the groups. The trace must be of this script.
pub fn check_assertions(script: &Script, trace: &Trace) -> Vec<Check> {
    let steps: Vec<(&Step, Ending)> = script.steps.iter().zip(endings(script, trace)).collect();
    let assertions = steps.iter().zip(0..).filter_map(|((step, ending), id)| {
        let assertion = step.assertion.as_ref().filter(|_| *ending != Ending::Declined)?;
        Some(Check {
            subject: Subject::Step(StepId(id)),
            holds: assertion.branches.iter().any(|branch| ending.meets(&branch.expected)),
            expected: assertion.to_string(),
            found: ending.describe(),
        })
    });
    let groups = script.steps.iter().filter_map(|step| step.group.as_ref()).unique().map(|name| {
        let members = steps.iter().filter(|(step, _)| step.group.as_ref() == Some(name));
        check_group(name, &members.copied().collect::<Vec<_>>())
    });
    assertions.chain(groups).collect()
}

fn endings<'t>(script: &Script, trace: &'t Trace) -> Vec<Ending<'t>> {
    // By client: the step that opened its transaction, and whether that transaction has failed.
    let mut transactions: Vec<Option<(&Step, bool)>> = vec![None; script.clients.len()];
    let steps = script.steps.iter().zip(&trace.steps);
    let endings = steps.map(|(step, result)| {
        let transaction = &mut transactions[step.client.index()];
        if step.role == Role::Begin && result.status != Status::Skipped {
            transaction.get_or_insert((step, false));
        }
        let closes = transaction.is_some_and(|(begin, _)| step.closes(begin));
        let failed = transaction.is_some_and(|(_, failed)| failed);
        if closes {
            *transaction = None;
        } else if result.status == Status::Error && !step.continue_on_error {
            *transaction = transaction.map(|(begin, _)| (begin, true));
        }
        match result.status {
            Status::Ok => Ending::Rows(result.rows.as_deref().unwrap_or_default()),
            Status::Error => Ending::Error,
            Status::Skipped if failed && closes => Ending::Rows(&[]),
            Status::Skipped if failed => Ending::Error,
            Status::Skipped => Ending::Declined,
            Status::Stuck | Status::NotRun => Ending::Unfinished,
        }
    });
    endings.collect()
}

/// A group with no labels asks that some member fails, whichever the server picks as its victim.
/// One with labels asks that a single label explains every member that has an assertion.
fn check_group(name: &str, members: &[(&Step, Ending)]) -> Check {
    let subject = Subject::Group(name.to_owned());
    let asserting =
        || members.iter().filter_map(|(step, ending)| Some((step.assertion.as_ref()?, ending)));
    let branches = asserting().flat_map(|(assertion, _)| &assertion.branches);
    let labels: BTreeSet<&String> = branches.filter_map(|branch| branch.label.as_ref()).collect();
    if labels.is_empty() {
        let errors = members.iter().filter(|(_, ending)| *ending == Ending::Error).count();
        let found = format!("{errors} of {} steps failed", members.len());
        return Check { subject, holds: errors > 0, expected: "at least one error".into(), found };
    }
    let explains = |label: &String| {
        asserting().filter(|(_, ending)| **ending != Ending::Declined).all(|(assertion, ending)| {
            let mut branches = assertion.branches.iter();
            branches.any(|Branch { label: own, expected }| {
                own.as_ref().is_none_or(|own| own == label) && ending.meets(expected)
            })
        })
    };
    let fitting = labels.iter().filter(|label| explains(label)).join(", ");
    Check {
        subject,
        holds: !fitting.is_empty(),
        expected: format!("one label that fits every step, of {}", labels.iter().join(", ")),
        found: if fitting.is_empty() { "none fits".into() } else { fitting },
    }
}

impl Ending<'_> {
    fn meets(self, expected: &Expected) -> bool {
        match (self, expected) {
            (Ending::Error, Expected::Error) | (Ending::Rows(_), Expected::Ok) => true,
            (Ending::Rows(found), Expected::Rows(wanted)) => {
                let found =
                    found.iter().map(|row| row.iter().map(|v| spelling(cell(v))).collect_vec());
                let wanted = wanted.iter().map(|row| row.iter().map(|v| spelling(v)).collect_vec());
                found.sorted().eq(wanted.sorted())
            }
            _ => false,
        }
    }

    fn describe(self) -> String {
        match self {
            Ending::Rows(rows) => {
                let mut rows =
                    rows.iter().map(|row| format!("{{{}}}", row.iter().map(cell).join(", ")));
                format!("({})", rows.join(", "))
            }
            Ending::Error => "error".into(),
            Ending::Unfinished | Ending::Declined => "no result".into(),
        }
    }
}

fn cell(value: &Option<String>) -> &str {
    value.as_deref().unwrap_or("NULL")
}

/// PostgreSQL sends a boolean as `t` or `f`, and Monastery's driver spells it out.
fn spelling(value: &str) -> &str {
    match value {
        "t" => "true",
        "f" => "false",
        other => other,
    }
}

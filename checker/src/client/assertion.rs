//! `assert` and `group`, judged on a finished trace by Monastery's rules.
//!
//! Monastery's client answers the rest of a failed transaction itself: each step with an error,
//! and the closing COMMIT or ROLLBACK with success. A trace shows those steps as skipped.

use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_models::boundaries::Boundaries;
use simdb_models::id::StepId;
use simdb_models::script::{Assertion, Branch, Expected, Role, Script, Step};
use simdb_models::trace::{Status, TextRow, Trace};
use simdb_models::value::{WrittenTime, parse_clock};

/// The verdict on one assertion or one group, with what it was judged by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AssertionResult {
    /// The `assert` of one step.
    Step {
        /// The step that it stands on.
        step: StepId,
        /// What the file asks for.
        assertion: Assertion,
        /// How the step ended, as an `assert` would say it. `None` if it never finished.
        found: Option<Expected>,
        /// Whether that is one of the things asked for.
        holds: bool,
    },
    /// A group with no labels asks that some member fails, whichever the server picks as its victim.
    AnyFails {
        /// The group's name.
        group: String,
        /// How many of its steps failed.
        failed: usize,
        /// How many steps it has.
        members: usize,
    },
    /// A group with labels asks that a single label explains every member that has an assertion.
    OneLabelFits {
        /// The group's name.
        group: String,
        /// The labels of its assertions, sorted.
        labels: Vec<String>,
        /// Those of them that explain every member.
        fitting: Vec<String>,
    },
}

impl AssertionResult {
    /// Whether the run did what the file asks.
    pub fn holds(&self) -> bool {
        match self {
            AssertionResult::Step { holds, .. } => *holds,
            AssertionResult::AnyFails { failed, .. } => *failed > 0,
            AssertionResult::OneLabelFits { fitting, .. } => !fitting.is_empty(),
        }
    }
}

/// How a step ended, as an assertion sees it.
#[derive(Clone, Copy, PartialEq)]
enum StepEnd<'t> {
    Rows(&'t [TextRow]),
    Error,
    /// It waits for ever, or stands behind a step that does.
    Unfinished,
    /// The client chose not to send it, so nothing is asked of it.
    Declined,
}

/// The assertions in file order, and then the groups. The trace must be of this script.
pub fn check_assertions(script: &Script, trace: &Trace) -> Vec<AssertionResult> {
    let steps: Vec<(&Step, StepEnd)> = script.steps.iter().zip(endings(script, trace)).collect();
    let assertions = steps.iter().zip(0..).filter_map(|((step, ending), id)| {
        let assertion = step.assertion.as_ref().filter(|_| *ending != StepEnd::Declined)?;
        Some(AssertionResult::Step {
            step: StepId(id),
            assertion: assertion.clone(),
            found: ending.as_asserted(),
            holds: assertion.branches.iter().any(|branch| ending.meets(&branch.expected)),
        })
    });
    let groups = script.steps.iter().filter_map(|step| step.group.as_ref()).unique().map(|name| {
        let members = steps.iter().filter(|(step, _)| step.group.as_ref() == Some(name));
        check_group(name, &members.copied().collect::<Vec<_>>())
    });
    assertions.chain(groups).collect()
}

/// Those of the checks that do not hold.
pub fn failed_assertions(script: &Script, trace: &Trace) -> Vec<AssertionResult> {
    check_assertions(script, trace).into_iter().filter(|check| !check.holds()).collect()
}

/// Whether an assertion or an invariant of the file does not hold in this run.
pub fn fails(script: &Script, trace: &Trace) -> bool {
    !trace.violated.is_empty() || !failed_assertions(script, trace).is_empty()
}

fn endings<'t>(script: &Script, trace: &'t Trace) -> Vec<StepEnd<'t>> {
    // By client: where it stands, and whether its transaction has failed.
    let mut clients = vec![(Boundaries::default(), false); script.clients.len()];
    let steps = script.steps.iter().zip(&trace.steps);
    let endings = steps.map(|(step, result)| {
        let (boundaries, has_failed) = &mut clients[step.client.index()];
        let failed = *has_failed;
        if step.role != Role::Begin || result.status != Status::Skipped {
            boundaries.pass(step);
        }
        let closes = !boundaries.is_open();
        let fails = result.status == Status::Error && !step.continue_on_error;
        *has_failed = !closes && (failed || fails);
        match result.status {
            Status::Ok => StepEnd::Rows(result.rows.as_deref().unwrap_or_default()),
            Status::Error => StepEnd::Error,
            Status::Skipped if failed && closes => StepEnd::Rows(&[]),
            Status::Skipped if failed => StepEnd::Error,
            Status::Skipped => StepEnd::Declined,
            Status::Stuck | Status::NotRun => StepEnd::Unfinished,
        }
    });
    endings.collect()
}

fn check_group(name: &str, members: &[(&Step, StepEnd)]) -> AssertionResult {
    let group = name.to_owned();
    let asserting =
        || members.iter().filter_map(|(step, ending)| Some((step.assertion.as_ref()?, ending)));
    let branches = asserting().flat_map(|(assertion, _)| &assertion.branches);
    let labels: BTreeSet<&String> = branches.filter_map(|branch| branch.label.as_ref()).collect();
    if labels.is_empty() {
        let failed = members.iter().filter(|(_, ending)| *ending == StepEnd::Error).count();
        return AssertionResult::AnyFails { group, failed, members: members.len() };
    }
    let explains = |label: &String| {
        asserting().filter(|(_, ending)| **ending != StepEnd::Declined).all(
            |(assertion, ending)| {
                let mut branches = assertion.branches.iter();
                branches.any(|Branch { label: own, expected }| {
                    own.as_ref().is_none_or(|own| own == label) && ending.meets(expected)
                })
            },
        )
    };
    let labels = labels.into_iter().cloned().collect_vec();
    let fitting = labels.iter().filter(|label| explains(label)).cloned().collect();
    AssertionResult::OneLabelFits { group, labels, fitting }
}

impl StepEnd<'_> {
    fn meets(self, expected: &Expected) -> bool {
        match (self, expected) {
            (StepEnd::Error, Expected::Error) | (StepEnd::Rows(_), Expected::Ok) => true,
            (StepEnd::Rows(found), Expected::Rows(wanted)) => {
                let mut unmet = wanted.iter().collect_vec();
                let meets_one = |row: &TextRow| {
                    let is_written = |wanted: &&Vec<String>| {
                        row.len() == wanted.len()
                            && row.iter().zip(*wanted).all(|(v, wanted)| is_spelt(cell(v), wanted))
                    };
                    unmet.iter().position(is_written).map(|at| unmet.remove(at)).is_some()
                };
                found.len() == wanted.len() && found.iter().all(meets_one)
            }
            _ => false,
        }
    }

    fn as_asserted(self) -> Option<Expected> {
        let row = |row: &TextRow| row.iter().map(|value| cell(value).to_owned()).collect();
        match self {
            StepEnd::Rows(rows) => Some(Expected::Rows(rows.iter().map(row).collect())),
            StepEnd::Error => Some(Expected::Error),
            StepEnd::Unfinished | StepEnd::Declined => None,
        }
    }
}

fn cell(value: &Option<String>) -> &str {
    value.as_deref().unwrap_or("NULL")
}

/// Whether `wanted` is the server's text, or what Monastery's `formatValue` makes of the Go value that its
/// driver reads from that text.
fn is_spelt(sent: &str, wanted: &str) -> bool {
    let hex = || wanted.bytes().map(|byte| format!("{byte:02x}")).join("");
    let has_exponent = wanted.contains("e+") || wanted.contains("e-");
    sent == wanted
        || matches!((sent, wanted), ("t", "true") | ("f", "false") | ("true", "t") | ("false", "f"))
        || sent.strip_prefix("\\x").is_some_and(|bytes| bytes == hex())
        || has_exponent && wanted.parse::<f64>().is_ok_and(|number| sent.parse() == Ok(number))
        || is_in_rfc_3339(sent, wanted)
}

/// A date is then its midnight, and a time of day lies in the year 0.
fn is_in_rfc_3339(sent: &str, wanted: &str) -> bool {
    let clock = |text| parse_clock(text).ok().map(|(micros, _)| micros);
    match (wanted.split_once('T'), WrittenTime::parse(wanted)) {
        (Some(("0000-01-01", time)), _) => {
            time.strip_suffix('Z').and_then(clock).is_some_and(|time| clock(sent) == Some(time))
        }
        (Some(_), Ok(time)) if time.offset.is_some() => {
            WrittenTime::parse(sent).is_ok_and(|sent| sent.utc() == time.utc())
        }
        _ => false,
    }
}

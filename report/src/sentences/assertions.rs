//! What an `assert` or a `group` asks for, and what a run gave it.

use simdb_checker::client::AssertionResult;
use simdb_models::script::Branch;

/// "step 3: expected ok, but found error".
pub fn failure(check: &AssertionResult) -> String {
    format!("{}: expected {}, but found {}", subject(check), expected(check), found(check))
}

pub fn subject(check: &AssertionResult) -> String {
    match check {
        AssertionResult::Step { step, .. } => format!("step {}", step.number()),
        AssertionResult::AnyFails { group, .. } | AssertionResult::OneLabelFits { group, .. } => {
            format!("group {group}")
        }
    }
}

/// In words, or in the syntax of `assert`.
pub fn expected(check: &AssertionResult) -> String {
    match check {
        AssertionResult::Step { assertion, .. } => assertion.to_string(),
        AssertionResult::AnyFails { .. } => "at least one error".into(),
        AssertionResult::OneLabelFits { labels, .. } => {
            format!("one label that fits every step, of {}", labels.join(", "))
        }
    }
}

/// In words, or in the syntax of `assert`.
pub fn found(check: &AssertionResult) -> String {
    match check {
        AssertionResult::Step { found: Some(found), .. } => {
            Branch { label: None, expected: found.clone() }.to_string()
        }
        AssertionResult::Step { found: None, .. } => "no result".into(),
        AssertionResult::AnyFails { failed, members, .. } => {
            format!("{failed} of {members} steps failed")
        }
        AssertionResult::OneLabelFits { fitting, .. } if fitting.is_empty() => "none fits".into(),
        AssertionResult::OneLabelFits { fitting, .. } => fitting.join(", "),
    }
}

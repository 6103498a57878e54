//! What an `assert` or a `group` asks for, and what a run gave it.

use simdb_checker::client::Check;
use simdb_models::script::Branch;

/// "step 3: expected ok, but found error".
pub fn failure(check: &Check) -> String {
    format!("{}: expected {}, but found {}", subject(check), expected(check), found(check))
}

pub fn subject(check: &Check) -> String {
    match check {
        Check::Step { step, .. } => format!("step {}", step.number()),
        Check::AnyFails { group, .. } | Check::OneLabelFits { group, .. } => {
            format!("group {group}")
        }
    }
}

/// In words, or in the syntax of `assert`.
pub fn expected(check: &Check) -> String {
    match check {
        Check::Step { assertion, .. } => assertion.to_string(),
        Check::AnyFails { .. } => "at least one error".into(),
        Check::OneLabelFits { labels, .. } => {
            format!("one label that fits every step, of {}", labels.join(", "))
        }
    }
}

/// In words, or in the syntax of `assert`.
pub fn found(check: &Check) -> String {
    match check {
        Check::Step { found: Some(found), .. } => {
            Branch { label: None, expected: found.clone() }.to_string()
        }
        Check::Step { found: None, .. } => "no result".into(),
        Check::AnyFails { failed, members, .. } => format!("{failed} of {members} steps failed"),
        Check::OneLabelFits { fitting, .. } if fitting.is_empty() => "none fits".into(),
        Check::OneLabelFits { fitting, .. } => fitting.join(", "),
    }
}
